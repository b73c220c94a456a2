"""Decides whether each target of one date is unchanged, changed or unobserved on the other."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..arrays import Array
from ..core.classes import CLASS_NAMES, TARGET_CLASSES
from ..core.inventory_jobs import UNCHANGED, UNOBSERVED
from ..core.job import MIN_SAVED_SCORE
from ..vector.attributes import get_detected_class_ids, get_scores
from ..vector.traces import read_traces
from .matching import NO_MATCH, Pairs
from .projection import LocalMercator
from .result import FilteredResult, append_hidden_rows
from .shapes import Shapes
from .visibility import Visibility, is_inside

# An absence only shows that the score fell below the lowest one that the other result saved. It
# counts if that is a drop of at least this much, which an unchanged target rarely has.
MIN_SCORE_DROP = 0.3
UNCHANGED_REASONS = ("matched", "low_score")
CHANGED_REASONS = ("no_trace", "rejected", "digitized")


@dataclass(frozen=True)
class Epoch:
    """The result of one date, in the comparison's projection."""

    result: FilteredResult
    shapes: Shapes
    scores: Array
    score_floors: Array  # by class id: the lowest score that the result can hold
    visibility: Visibility
    exported_class_ids: list[int]

    @classmethod
    def from_result(cls, result: FilteredResult, projection: LocalMercator) -> Self:
        exported = result.table.provenance.get("exported", {})
        exported_ids = [CLASS_NAMES.index(name) for name in exported.get("classes", CLASS_NAMES)]
        if exported.get("per_class"):  # the layers share one provenance, which lists all classes
            exported_ids = np.unique(result.class_ids).tolist()
        if traces := read_traces(result.table):
            result, floors = append_hidden_rows(result, traces.to_table()), traces.min_scores
        else:  # without provenance, only the layer's own scores give a bound
            floors = np.full(len(CLASS_NAMES), np.fmin.reduce(get_scores(result.table), initial=1))
        table = result.table
        return cls(
            result,
            Shapes.from_table(table, projection),
            get_scores(table),
            floors,
            Visibility.from_table(table, projection),
            exported_ids,
        )

    @property
    def model_checksum(self) -> str | None:
        checksum: str | None = self.result.table.provenance.get("model", {}).get("sha256")
        return checksum


@dataclass(frozen=True)
class Assessment:
    """Per row of one epoch; `reasons` is None for a row that does not pass the filter."""

    reasons: Array
    counterparts: Array  # the row of the other epoch, or `NO_MATCH`

    def get_changes(self, changed_value: str) -> Array:
        changes = np.full(len(self.reasons), UNOBSERVED, object)
        changes[np.isin(self.reasons, UNCHANGED_REASONS)] = UNCHANGED
        changes[np.isin(self.reasons, CHANGED_REASONS)] = changed_value
        return changes


def assess_targets(
    own: Epoch, other: Epoch, pairs: Pairs, offsets: Array, assume_comparable: bool
) -> Assessment:
    """`pairs` run from `own` to `other`, and `offsets` move the rows of `own` onto `other`."""
    result, row_count = own.result, len(own.scores)
    class_ids = result.class_ids[pairs.first]
    is_same_class = class_ids == other.result.class_ids[pairs.second]
    # Reclassifying a detection rejects it as the class that the model found.
    was_same_class = class_ids == get_detected_class_ids(other.result.table)[pairs.second]
    is_denied = np.where(is_same_class, other.result.is_rejected[pairs.second], was_same_class)
    traces, everything = pairs.select(is_same_class & ~is_denied), np.ones(len(other.scores), bool)
    matches = traces.find_nearest(row_count, other.result.keep_mask)
    low_matches = traces.find_nearest(row_count, everything)
    rejections = pairs.select(is_denied).find_nearest(row_count, everything)
    # The model found the original class of a reclassified target on both dates.
    own_detected_ids = get_detected_class_ids(result.table)[pairs.first]
    is_conflict = ~is_same_class & (own_detected_ids == other.result.class_ids[pairs.second])
    conflicts = pairs.select(is_conflict).find_nearest(row_count, ~other.result.is_rejected)

    reasons = np.full(row_count, None, object)
    counterparts = np.full(row_count, NO_MATCH)
    is_open = result.keep_mask.copy()
    for reason, rows, condition in (
        ("matched", matches, True),
        ("low_score", low_matches, True),
        ("rejected", rejections, result.is_accepted),
        # A false alarm recurs on every date, and an analyst often reviews only one of them.
        ("review_conflict", rejections, True),
        ("review_conflict", conflicts, True),
    ):
        mask = is_open & (rows != NO_MATCH) & condition
        reasons[mask], counterparts[mask], is_open[mask] = reason, rows[mask], False

    # A target that is rejected because cloud hides it has not been removed.
    is_absent = is_open | (reasons == "rejected")
    absences = _explain_absences(own, other, is_absent, offsets[is_absent], assume_comparable)
    is_confirmed = ~is_open[is_absent] & ~np.isin(absences, ("no_data", "cloud", "sensor_missing"))
    reasons[is_absent] = np.where(is_confirmed, "rejected", absences)
    return Assessment(reasons, counterparts)


def _explain_absences(
    own: Epoch, other: Epoch, mask: Array, offsets: Array, assume_comparable: bool
) -> Array:
    """Return the reason for each row of `mask`, none of which has a trace in `other`."""
    shapes = own.shapes.select_rows(mask)
    moved, class_ids, scores = shapes.translate(offsets), shapes.class_ids, own.scores[mask]
    is_accepted, here, there = own.result.is_accepted[mask], own.visibility, other.visibility

    is_resolved_by_sar = np.array([c.is_resolved_by_sar for c in TARGET_CLASSES])[class_ids]
    is_cloudy_here, has_optical_here = here.is_near_cloud(shapes), is_inside(here.optical, shapes)
    # SAR alone misses many targets that clear optical data shows, so it only checks its own finds.
    needs_optical = ~is_resolved_by_sar | (has_optical_here & ~is_cloudy_here)
    is_optical_usable = is_inside(there.optical, moved)
    is_cloudy_there = there.is_near_cloud(moved)
    is_sar_usable = ~needs_optical & is_inside(there.sar, moved)
    # Unless an analyst accepted it, a tank that its own date could not show may be a false alarm.
    is_doubtful = ~is_resolved_by_sar & ~is_accepted

    exported = other.result.table.provenance.get("exported", {})
    floors = other.score_floors[class_ids]
    is_small_drop = ~(scores - floors >= MIN_SCORE_DROP)  # also true without a score
    lacks_low_scores = floors > MIN_SAVED_SCORE
    is_strict = not assume_comparable
    conditions: dict[str, Array | bool] = {
        "no_data": ~is_inside(there.data, moved),
        "cloud": (is_cloudy_there & ~is_sar_usable) | (is_doubtful & is_cloudy_here),
        "sensor_missing": ~(is_optical_usable | is_sar_usable) | (is_doubtful & ~has_optical_here),
        "not_exported": ~np.isin(class_ids, other.exported_class_ids)
        | (is_strict and exported.get("accepted_only", False)),
        "different_model": is_strict and own.model_checksum != other.model_checksum,
        "unknown_coverage": is_strict
        & (not there.has_coverage or (not there.has_cloud_record) & ~is_sar_usable),
        "low_scores_missing": is_strict & is_small_drop & lacks_low_scores,
        "weak_detection": is_strict & is_small_drop & ~is_accepted & ~np.isnan(scores),
        "digitized": np.isnan(scores),
    }
    masks = [np.broadcast_to(condition, len(scores)) for condition in conditions.values()]
    return np.select(masks, list(conditions), "no_trace").astype(object)
