"""Selects the rows of the truth and of the result that an evaluation compares."""

from dataclasses import replace

import numpy as np
import shapely

from ..arrays import Array
from ..core.errors import UnusableLayerError
from ..core.review import ACCEPTED, REJECTED
from ..core.task_jobs import EvaluateJob
from ..geometry.crs import WGS84
from ..vector.attributes import compute_filter_mask, get_class_ids, get_decision_mask, get_scores
from ..vector.table import Table


def filter_truth(truth: Table, job: EvaluateJob) -> tuple[Table, Array]:
    """Return the rows that pass the review filter, and their class ids."""
    class_ids = get_class_ids(truth, job.class_field, job.single_class)
    keep_mask = compute_filter_mask(truth, class_ids)
    if not keep_mask.any():
        raise UnusableLayerError(
            f"{truth.name} holds no targets; truth must contain at least one feature that passes "
            "the review filter."
        )
    # An export is a deliberate selection, and is only flagged in the summary.
    if truth.provenance and "exported" not in truth.provenance and find_unreviewed(truth).all():
        raise UnusableLayerError(
            f"{truth.name} is a detection result that has not been reviewed, so it is no ground "
            "truth; review it first, or specify surveyed targets."
        )
    return truth.select_rows(keep_mask), class_ids[keep_mask]


def find_unreviewed(truth: Table) -> Array:
    """Return a mask of the rows that a model detected and no review decided."""
    is_result = bool(truth.provenance) or truth.get_column("sar_share") is not None
    is_decided = get_decision_mask(truth, ACCEPTED) | get_decision_mask(truth, REJECTED)
    mask: Array = is_result & np.isfinite(get_scores(truth)) & ~is_decided
    return mask


def select_model_output(targets: Table) -> Table:
    """Drop the targets digitized in a review, and restore the detected box of redrawn ones."""
    if targets.get_column("score") is None and targets.row_count:
        raise UnusableLayerError(
            f"{targets.name} has no field 'score'; targets must be a detection result, so check "
            "that targets and truth are not swapped."
        )
    targets = targets.select_rows(np.isfinite(get_scores(targets)))
    if (box_wkts := targets.get_column("found_box")) is not None:
        boxes = shapely.from_wkt(
            np.array([wkt or None for wkt in box_wkts], object), on_invalid="ignore"
        )
        boxes = Table(targets.name, boxes, {}, WGS84).to_crs(targets.crs).geometries
        geometries = np.where(shapely.is_missing(boxes), targets.geometries, boxes)
        targets = replace(targets, geometries=geometries)
    if not shapely.area(targets.geometries).all():
        raise UnusableLayerError(
            f"{targets.name} holds points or lines; targets must be the detected polygons."
        )
    return targets
