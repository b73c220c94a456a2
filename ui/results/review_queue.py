"""The order in which a review visits features."""

from __future__ import annotations

from qgis.core import QgsFeature, QgsFeatureRequest, QgsGeometry, QgsVectorLayer

from ...dbf_plugin.core.classes import CLASS_NAMES, PORT


class ReviewQueue:
    """Decided features remain in the queue, so that the cursor can return to them."""

    def __init__(self, layer: QgsVectorLayer) -> None:
        self.layer = layer
        self.feature_ids: list[int] = []
        self.index = 0  # len(feature_ids) at the end of the queue

    def get_current_target(self) -> QgsFeature | None:
        while self.index < len(self.feature_ids):
            target = self.layer.getFeature(self.feature_ids[self.index])
            if target.isValid():
                return target
            del self.feature_ids[self.index]  # deleted since the queue was built
        return None

    def move_cursor(self, offset: int) -> None:
        self.index = min(max(self.index + offset, 0), len(self.feature_ids))

    def select_target_at(self, area: QgsGeometry) -> bool:
        """Review the nearest displayed target in `area`. Ports rank last: they contain others."""
        request = QgsFeatureRequest(area.boundingBox())
        targets = [
            target
            for layer in self._list_displayed_layers()
            for target in layer.getFeatures(request)
            if target.geometry().intersects(area)
        ]

        def rank_target(target: QgsFeature) -> tuple[bool, float, float]:
            geometry, is_port = target.geometry(), target["class"] == CLASS_NAMES[PORT]
            return is_port, geometry.distance(area.centroid()), geometry.area()

        if targets:
            self._move_to_cursor([min(targets, key=rank_target).id()])
        return bool(targets)

    def _list_displayed_layers(self) -> list[QgsVectorLayer]:
        return [self.layer]

    def _move_to_cursor(self, feature_ids: list[int]) -> None:
        """Reorder the queue so that `feature_ids` come next, and no other target is skipped."""
        moved_ids = set(feature_ids)
        before, after = (
            [feature_id for feature_id in part if feature_id not in moved_ids]
            for part in (self.feature_ids[: self.index], self.feature_ids[self.index :])
        )
        self.feature_ids, self.index = [*before, *feature_ids, *after], len(before)

    def _return_to_targets(self, feature_ids: list[int]) -> None:
        if len(feature_ids) == 1 and feature_ids[0] in self.feature_ids:
            self.index = self.feature_ids.index(feature_ids[0])
        else:
            self._move_to_cursor(feature_ids)
