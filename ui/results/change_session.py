"""Finds the outputs of comparisons in the project, and reviews one of them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

from qgis.core import (
    QgsFeature,
    QgsFeatureRequest,
    QgsMapLayer,
    QgsProject,
    QgsVectorLayer,
)

from ...dbf_plugin.core.errors import DbfYoloError
from ...dbf_plugin.core.formats import is_geopackage
from ...dbf_plugin.core.inventory_jobs import CHANGE_LEGEND, NEW, REMOVED, UNOBSERVED
from ...dbf_plugin.core.provenance import COMPARISON_KEY, Provenance, is_same_run
from ...dbf_plugin.core.review import ACCEPTED, REJECTED, normalize_term
from .decisions import DEFAULT_WRITE_ERROR
from .files import get_layer_path, invalidate_cached_connections, read_provenance
from .review_queue import ReviewQueue

CHANGE_FIELDS = {"class", "change", "reason", "review"}
EPOCHS = ("before", "after")


def list_change_layers() -> list[QgsVectorLayer]:
    """List the change layers in layer tree order."""
    layers = (node.layer() for node in QgsProject.instance().layerTreeRoot().findLayers())
    return [layer for layer in layers if has_changes(layer)]


def has_changes(layer: QgsMapLayer | None) -> bool:
    if not isinstance(layer, QgsVectorLayer) or not layer.isValid() or not layer.isSpatial():
        return False
    return set(layer.fields().names()) >= CHANGE_FIELDS


def read_comparison(layer: QgsVectorLayer) -> Provenance:
    """Return an empty record if the layer has none: its changes can still be reviewed."""
    with suppress(DbfYoloError):
        return dict(read_provenance(layer).get(COMPARISON_KEY, {}))
    return {}


def find_change_layer(provenance: Provenance) -> QgsVectorLayer | None:
    """Return the topmost change layer that compares the run of `provenance` with another."""
    for layer in list_change_layers():
        comparison = read_comparison(layer)
        if any(is_same_run(provenance, comparison.get(epoch, {})) for epoch in EPOCHS):
            return layer
    return None


def get_decision(change: QgsFeature) -> str:
    """Return ACCEPTED, REJECTED or ""."""
    term = normalize_term(str(change["review"]))
    return term if term in (ACCEPTED, REJECTED) else ""


class ChangeSession(ReviewQueue):
    """A cursor over new and removed targets. Methods raise OSError if a write fails."""

    def __init__(self, layer: QgsVectorLayer) -> None:
        super().__init__(layer)
        comparison = read_comparison(layer)
        self.epochs: dict[str, Provenance] = {epoch: comparison.get(epoch, {}) for epoch in EPOCHS}
        self.shift_m: list[float] = comparison.get("shift_m") or [0, 0]
        self.notes: list[str] = comparison.get("notes", [])
        self._path = get_layer_path(layer) if layer.providerType() == "ogr" else None
        if self._path and is_geopackage(self._path):
            # Enter WAL mode now; the first decision would invalidate a render in progress.
            layer.dataProvider().enterUpdateMode()
            invalidate_cached_connections(self._path)
        self.refresh_counts()
        self._undo_stack: list[dict[int, object]] = []

    def refresh_counts(self) -> None:
        """Count by `change`. As in the report, rejected changes are left out."""
        self.counts = self._count_changes(self._list_changes(list(CHANGE_LEGEND)))

    def rebuild_queue(self, include_unobserved: bool, include_decided: bool) -> None:
        values = [NEW, REMOVED, *([UNOBSERVED] if include_unobserved else [])]
        ranked_ids = sorted(
            (values.index(change["change"]), change.id())
            for change in self._list_changes(values)
            if include_decided or not get_decision(change)
        )
        self.feature_ids, self.index = [feature_id for _, feature_id in ranked_ids], 0

    def record_decision(self, decision: str) -> None:
        """Decide the selected features or, without a selection, the current one."""
        feature_ids = sorted(self.layer.selectedFeatureIds()) or [self.feature_ids[self.index]]
        previous = {change.id(): change["review"] for change in self.layer.getFeatures(feature_ids)}
        self._write_reviews(dict.fromkeys(feature_ids, decision))
        self._undo_stack.append(previous)
        self.layer.removeSelection()
        self._move_to_cursor(feature_ids)
        self.move_cursor(len(feature_ids))

    @property
    def can_undo(self) -> bool:
        return bool(self._undo_stack)

    def undo_edit(self) -> None:
        self._write_reviews(self._undo_stack[-1])
        self._return_to_targets(list(self._undo_stack.pop()))

    @staticmethod
    def _count_changes(changes: Iterable[QgsFeature]) -> Counter[str]:
        return Counter(str(c["change"]) for c in changes if get_decision(c) != REJECTED)

    def _list_changes(self, values: list[str]) -> list[QgsFeature]:
        literals = ", ".join(f"'{value}'" for value in values)
        request = QgsFeatureRequest().setFilterExpression(f'"change" IN ({literals})')
        request.setFlags(QgsFeatureRequest.Flag.NoGeometry)
        request.setSubsetOfAttributes(["change", "review"], self.layer.fields())
        return list(self.layer.getFeatures(request))

    def _write_reviews(self, reviews: dict[int, object]) -> None:
        provider = self.layer.dataProvider()
        field_index = provider.fields().indexOf("review")
        values = {feature_id: {field_index: review} for feature_id, review in reviews.items()}
        previous_counts = self._count_changes(self.layer.getFeatures(list(reviews)))
        if not provider.changeAttributeValues(values):
            raise OSError(provider.lastError() or DEFAULT_WRITE_ERROR)
        if self._path:
            invalidate_cached_connections(self._path)
        self.layer.reload()
        self.layer.triggerRepaint()
        self.counts.subtract(previous_counts)
        self.counts.update(self._count_changes(self.layer.getFeatures(list(reviews))))
