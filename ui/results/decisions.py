"""Writes each review decision to the result's GeoPackage immediately, with an undo stack."""

from __future__ import annotations

import uuid
from collections.abc import Mapping, Sequence
from datetime import datetime, timezone
from pathlib import Path

from qgis.core import QgsExpression, QgsFeature, QgsFeatureRequest, QgsVectorLayer

from ...dbf_plugin.core.review import ACCEPTED
from .files import open_for_review
from .filters import build_queue_expression, list_review_values
from .footprints import CLASS_MEASURE_FIELDS, Footprint, measure_footprint
from .geodesy import to_layer_crs, to_wgs84_wkt

SOURCE_FIELDS = ("opt_layer", "opt_date", "sar_layer", "sar_date")
DEFAULT_WRITE_ERROR = "the file may be read-only or locked"


class DecisionStore:
    """Methods raise OSError if the file cannot be written."""

    def __init__(self, path: Path) -> None:
        self.layer = open_for_review(path)
        # Each entry holds the previous state of the edited features, or the id of an added one.
        self._undo_stack: list[list[QgsFeature] | int] = []

    def list_ids_by_score(
        self, thresholds: dict[str, float], include_decided: bool, site_id: str | None = None
    ) -> list[int]:
        """List the features to review, of the classes in `thresholds`, by ascending score."""
        expression = build_queue_expression(
            thresholds, include_decided, list_review_values(self.layer)
        )
        if site_id:
            expression = f'({expression}) AND "site_id" = {QgsExpression.quotedString(site_id)}'
        request = QgsFeatureRequest().setFilterExpression(expression)
        request.setFlags(QgsFeatureRequest.Flag.NoGeometry)
        request.setSubsetOfAttributes(["score"], self.layer.fields())
        features = self.layer.getFeatures(request)
        scores_and_ids = sorted((feature["score"] or 1.0, feature.id()) for feature in features)
        return [feature_id for _, feature_id in scores_and_ids]

    def record_decision(
        self,
        feature_ids: Sequence[int],
        decision: str,
        class_name: str | None = None,
        footprint: Footprint | None = None,
    ) -> None:
        """Decide all `feature_ids` as one undoable edit."""
        originals = list(self.layer.getFeatures(list(feature_ids)))
        features = list(map(QgsFeature, originals))
        for feature in features:
            if feature["score"]:
                feature["found_as"] = feature["found_as"] or feature["class"]
                if footprint is not None and not feature["found_box"]:
                    feature["found_box"] = to_wgs84_wkt(feature.geometry(), self.layer.crs())
            self._set_decision(feature, decision, class_name, footprint)
        update_features(self.layer, features)
        self._undo_stack.append(originals)

    def add_target(self, footprint: Footprint) -> int:
        """Insert an accepted target and return its feature id."""
        feature = QgsFeature(self.layer.fields())
        for template in self.layer.getFeatures(QgsFeatureRequest().setLimit(1)):
            set_attributes(feature, {name: get_attribute(template, name) for name in SOURCE_FIELDS})
        self._set_decision(feature, ACCEPTED, footprint.class_name, footprint)
        set_attributes(feature, {"target_id": f"M-{feature['review_id'][:8].upper()}"})
        [feature_id] = insert_features(self.layer, [feature])
        self._undo_stack.append(feature_id)
        return feature_id

    @property
    def can_undo(self) -> bool:
        return bool(self._undo_stack)

    def undo_edit(self) -> list[int]:
        """Revert the last edit and return the ids of the affected features."""
        edit = self._undo_stack[-1]
        if not isinstance(edit, int):
            update_features(self.layer, edit)
        elif not self.layer.dataProvider().deleteFeatures([edit]):
            raise OSError(self.layer.dataProvider().lastError())
        self._undo_stack.pop()
        return [edit] if isinstance(edit, int) else [feature.id() for feature in edit]

    def _set_decision(
        self,
        feature: QgsFeature,
        decision: str,
        class_name: str | None,
        footprint: Footprint | None,
    ) -> None:
        feature["review"] = decision
        feature["review_at"] = datetime.now(timezone.utc).isoformat(timespec="milliseconds")
        feature["review_id"] = feature["review_id"] or uuid.uuid4().hex
        if class_name and class_name != feature["class"]:
            # The measures and the site of the previous class do not apply to the new one.
            set_attributes(feature, dict.fromkeys((*CLASS_MEASURE_FIELDS, "site_id")))
            feature["class"] = class_name
        if footprint is not None:
            feature.setGeometry(to_layer_crs(footprint.geometry, footprint.crs, self.layer))
            set_attributes(feature, measure_footprint(footprint))


def get_attribute(feature: QgsFeature, name: str) -> object:
    """Return None for a missing field: older results lack some, and users may delete any."""
    return feature[name] if feature.fieldNameIndex(name) >= 0 else None


def set_attributes(feature: QgsFeature, values: Mapping[str, object]) -> None:
    """Skip the fields that `feature` lacks."""
    for name, value in values.items():
        if feature.fieldNameIndex(name) >= 0:
            feature[name] = value


def update_features(layer: QgsVectorLayer, features: list[QgsFeature]) -> None:
    """Write the geometry and every attribute except the primary key, at index 0."""
    attributes = {
        feature.id(): dict(enumerate(feature.attributes()[1:], 1)) for feature in features
    }
    geometries = {feature.id(): feature.geometry() for feature in features}
    if not layer.dataProvider().changeFeatures(attributes, geometries):
        raise OSError(layer.dataProvider().lastError() or DEFAULT_WRITE_ERROR)


def insert_features(layer: QgsVectorLayer, features: list[QgsFeature]) -> list[int]:
    succeeded, inserted_features = layer.dataProvider().addFeatures(features)
    if not succeeded:
        raise OSError(layer.dataProvider().lastError() or DEFAULT_WRITE_ERROR)
    return [feature.id() for feature in inserted_features]
