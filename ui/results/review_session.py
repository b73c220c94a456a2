"""A cursor over a result's targets, in ascending order of score."""

from __future__ import annotations

from qgis.core import QgsFeature, QgsVectorLayer

from ...dbf_plugin.core.classes import CLASS_NAMES, TANK
from ...dbf_plugin.core.review import ACCEPTED
from .decisions import DecisionStore, get_attribute
from .footprints import Footprint
from .result_group import ResultGroup
from .review_queue import ReviewQueue


class ReviewSession(ReviewQueue):
    """Methods raise OSError if the result's file cannot be written."""

    def __init__(self, result: ResultGroup) -> None:
        self.result, self.store = result, DecisionStore(result.path)
        super().__init__(self.store.layer)
        self._query: object = None
        self.last_class_name = CLASS_NAMES[TANK]

    def update_queue(self, include_decided: bool) -> bool:
        """Rebuild the queue if the filter has changed, and return whether it was rebuilt."""
        query = (self._get_visible_thresholds(), include_decided)
        if query == self._query:
            return False
        self.feature_ids = self.store.list_ids_by_score(*query)
        self.index, self._query = 0, query
        return True

    def get_current_target(self) -> QgsFeature | None:
        if (target := super().get_current_target()) is not None:
            self.last_class_name = target["class"]
        return target

    def list_site_ids(self) -> list[int]:
        """List the current target and its site's undecided ones; nothing if it has no site."""
        target = self.get_current_target()
        if target is None or not (site_id := get_attribute(target, "site_id")):
            return []
        members = self.store.list_ids_by_score(self._get_visible_thresholds(), False, str(site_id))
        return list(dict.fromkeys([target.id(), *members]))

    def record_decision(self, decision: str, class_name: str | None = None) -> None:
        """Decide the selected targets or, without a selection, the current one."""
        feature_ids = self.result.list_selected_ids() or [self.feature_ids[self.index]]
        self._decide_targets(feature_ids, decision, class_name)

    def record_site_decision(self, decision: str) -> None:
        self._decide_targets(self.list_site_ids(), decision)

    def redraw_target(self, footprint: Footprint) -> None:
        feature_id = self.feature_ids[self.index]
        self.store.record_decision([feature_id], ACCEPTED, footprint.class_name, footprint)

    def add_target(self, footprint: Footprint) -> None:
        self.feature_ids.insert(self.index, self.store.add_target(footprint))

    def undo_edit(self) -> None:
        self._return_to_targets(self.store.undo_edit())

    def _decide_targets(
        self, feature_ids: list[int], decision: str, class_name: str | None = None
    ) -> None:
        self.store.record_decision(feature_ids, decision, class_name)
        self.result.clear_selection()
        self._move_to_cursor(feature_ids)
        self.move_cursor(len(feature_ids))

    def _list_displayed_layers(self) -> list[QgsVectorLayer]:
        layers = self.result.get_class_layers()
        return [layers[class_name] for class_name in self.result.list_visible_classes()]

    def _get_visible_thresholds(self) -> dict[str, float]:
        thresholds = self.result.thresholds
        return {name: thresholds[name] for name in self.result.list_visible_classes()}
