"""Copies review decisions from previous runs on the same raster into a new result."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

from qgis.core import (
    QgsCoordinateTransformContext,
    QgsFeature,
    QgsFeatureRequest,
    QgsGeometry,
    QgsVectorLayer,
)

from ...dbf_plugin.core.carry_over import COPIED_FIELDS, Decision, Overlap, match_decisions
from ...dbf_plugin.core.formats import COVERAGE_LAYER, REVIEW_FIELDS
from ...dbf_plugin.core.review import ACCEPTED, normalize_term
from .decisions import (
    SOURCE_FIELDS,
    get_attribute,
    insert_features,
    set_attributes,
    update_features,
)
from .files import open_for_review, open_layer
from .footprints import CLASS_MEASURE_FIELDS
from .geodesy import to_wgs84_wkt

DECISION_FIELDS = ("class", "review", "review_at", "review_id")
ID_FIELDS = ("target_id", "site_id")


def carry_over_decisions(path: Path) -> int:
    """Return the number of decisions applied to the result at `path`. Raises OSError."""
    layer, coverage_layer = open_for_review(path), open_layer(path, COVERAGE_LAYER)
    features = _read_latest_decisions(path, layer)
    decisions = list(map(_to_decision, features))
    matches, added_indices = match_decisions(
        decisions, lambda index: _list_overlaps(features[index].geometry(), layer)
    )
    updated = [layer.getFeature(feature_id) for feature_id in matches]
    for target, index in zip(updated, matches.values()):
        _apply_decision(features[index], decisions[index], target, layer)
    processed_areas = [feature.geometry() for feature in coverage_layer.getFeatures()]
    added = []
    for source in (features[index] for index in added_indices):
        if any(area.intersects(source.geometry().centroid()) for area in processed_areas):
            added.append(target := QgsFeature(layer.fields()))
            target.setGeometry(source.geometry())
            _copy_fields(source, target, (*COPIED_FIELDS, *SOURCE_FIELDS, *ID_FIELDS))
    update_features(layer, updated)
    insert_features(layer, added)
    return len(updated) + len(added)


def _read_latest_decisions(path: Path, layer: QgsVectorLayer) -> list[QgsFeature]:
    """Return the latest decision for each `review_id` in the sibling files, newest first."""
    request = QgsFeatureRequest().setFilterExpression('"review_id" IS NOT NULL')
    request.setDestinationCrs(layer.crs(), QgsCoordinateTransformContext())
    decisions = []
    for previous_layer in map(open_layer, set(path.parent.glob("*.gpkg")) - {path}):
        if {field.name for field in REVIEW_FIELDS} <= set(previous_layer.fields().names()):
            decisions += previous_layer.getFeatures(request)
    latest_by_id: dict[str, QgsFeature] = {}
    for decision in sorted(decisions, key=lambda feature: str(feature["review_at"]), reverse=True):
        latest_by_id.setdefault(decision["review_id"], decision)
    return list(latest_by_id.values())


def _to_decision(feature: QgsFeature) -> Decision:
    return Decision(
        feature["class"],
        feature["found_as"] or None,
        normalize_term(str(feature["review"])) == ACCEPTED,
        bool(feature["found_box"]),
        feature.geometry().area(),
    )


def _list_overlaps(geometry: QgsGeometry, layer: QgsVectorLayer) -> Iterator[Overlap]:
    for target in layer.getFeatures(geometry.boundingBox()):
        intersection_area = geometry.intersection(target.geometry()).area()
        yield Overlap(target.id(), target["class"], target.geometry().area(), intersection_area)


def _apply_decision(
    source: QgsFeature, decision: Decision, target: QgsFeature, layer: QgsVectorLayer
) -> None:
    target["found_as"] = target["class"]
    # A site's id comes from the new run, like those of the site's undecided members.
    if decision.class_name != target["class"]:
        set_attributes(target, dict.fromkeys((*CLASS_MEASURE_FIELDS, "site_id")))
    if get_attribute(source, "target_id"):
        _copy_fields(source, target, ["target_id"])
    # A box detected by a release without footprints must not replace the new footprint.
    if not decision.is_digitized and not get_attribute(source, "area_m2"):
        _copy_fields(source, target, DECISION_FIELDS)
        return
    if not target.geometry().equals(source.geometry()):
        target["found_box"] = to_wgs84_wkt(target.geometry(), layer.crs())
    target.setGeometry(source.geometry())
    _copy_fields(source, target, COPIED_FIELDS)


def _copy_fields(source: QgsFeature, target: QgsFeature, names: Iterable[str]) -> None:
    set_attributes(target, {name: get_attribute(source, name) for name in names})
