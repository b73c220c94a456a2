"""Matches earlier review decisions to the targets of a new run, in any geometry library."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

# A target takes these from its decision, together with the reviewed geometry.
COPIED_FIELDS = (
    *("class", "width_m", "height_m", "lon", "lat", "length_m", "bearing", "diameter_m", "area_m2"),
    *("review", "review_at", "review_id"),
)
# Relative to the smaller shape, because a reviewer may have redrawn a fragment as the whole target.
MIN_OVERLAP_FRACTION = 0.5


class Decision(NamedTuple):
    class_name: str
    detected_class: str | None  # `found_as`; None for a target that the reviewer added
    is_accepted: bool
    is_redrawn: bool  # `found_box` is set
    area: float

    @property
    def is_digitized(self) -> bool:
        return self.is_redrawn or not self.detected_class


class Overlap(NamedTuple):
    """A new target that may intersect a decision's geometry."""

    target_index: int
    class_name: str
    area: float
    intersection_area: float


def match_decisions(
    decisions: Sequence[Decision], list_overlaps: Callable[[int], Iterable[Overlap]]
) -> tuple[dict[int, int], list[int]]:
    """Return the decision index by target index, and the accepted decisions to add as targets.

    `list_overlaps` takes an index into `decisions`, which are ordered newest first.
    """
    matches: dict[int, int] = {}
    additions = []
    for index, decision in sorted(enumerate(decisions), key=lambda item: item[1].is_digitized):
        target_index = _select_target(decision, list_overlaps(index))
        if target_index is not None and target_index not in matches:
            matches[target_index] = index
        elif decision.is_accepted and (target_index is None or decision.is_digitized):
            additions.append(index)
    return matches, additions


def _select_target(decision: Decision, overlaps: Iterable[Overlap]) -> int | None:
    """Rank overlapping targets by whether they have the originally detected class, then by IoU."""
    ranks = {
        overlap.target_index: (
            overlap.class_name == decision.detected_class,
            overlap.intersection_area / (decision.area + overlap.area - overlap.intersection_area),
        )
        for overlap in overlaps
        if overlap.class_name in (decision.detected_class, decision.class_name)
        and overlap.intersection_area > MIN_OVERLAP_FRACTION * min(decision.area, overlap.area)
    }
    return max(ranks, key=ranks.__getitem__, default=None)
