"""Interprets a table's fields: class, score, review decision and the resulting filter."""

from collections.abc import Sequence

import numpy as np
import shapely

from ..arrays import Array
from ..core.classes import CLASS_NAMES, TARGET_CLASSES
from ..core.errors import InvalidSettingError, UnusableLayerError
from ..core.job import MIN_SAVED_SCORE
from ..core.review import ACCEPTED, REJECTED, normalize_term, passes_filter, resolve_thresholds
from ..geometry.grid import Grid
from .table import Table

CLASS_IDS_BY_TERM = {
    normalize_term(term): class_id
    for class_id, target_class in enumerate(TARGET_CLASSES)
    for term in (str(class_id), target_class.name, *target_class.aliases)
}
NULL_TERMS = ("", "none", "nan")


def get_class_ids(
    table: Table, class_field: str = "class", single_class: str | None = None
) -> Array:
    """Return each row's class id, from `single_class` if it is set, else from `class_field`."""
    if single_class or not table.row_count:
        return np.full(table.row_count, CLASS_NAMES.index(single_class or CLASS_NAMES[0]))
    if (values := table.get_column(class_field)) is None:
        raise UnusableLayerError(
            f"{table.name} has no field {class_field!r} (fields: "
            f"{', '.join(table.columns) or 'none'}); specify the class field, or a single class "
            "for the whole layer."
        )
    unique_values, inverse_indices = np.unique(values.astype(str), return_inverse=True)
    class_ids = []
    for value in unique_values.tolist():
        term = normalize_term(value)
        if term not in CLASS_IDS_BY_TERM:
            description = "an empty class" if term in NULL_TERMS else f"the class {value!r}"
            raise UnusableLayerError(
                f"{table.name} has {description} in the field {class_field!r}; use one of "
                f"{', '.join(CLASS_NAMES)}, or filter out those rows."
            )
        class_ids.append(CLASS_IDS_BY_TERM[term])
    return np.array(class_ids)[inverse_indices]


def get_detected_class_ids(table: Table) -> Array:
    """Return the class ids that the model predicted, before any reclassification in a review."""
    class_ids, detected_names = get_class_ids(table), table.get_column("found_as")
    for class_id, class_name in enumerate(CLASS_NAMES):
        class_ids[detected_names == class_name] = class_id
    return class_ids


def get_scores(table: Table) -> Array:
    """Return each row's score; NaN where it has none, as for a digitized target."""
    return get_numbers(table, "score")


def get_numbers(table: Table, field_name: str) -> Array:
    """Return a field as floats; NaN where it is null or absent."""
    values = table.get_column(field_name)
    try:
        return np.full(table.row_count, np.nan) if values is None else values.astype(float)
    except ValueError as error:
        raise UnusableLayerError(
            f"{table.name} has a non-numeric value in the field {field_name!r} ({error}); "
            "correct or clear it."
        ) from error


def get_decision_mask(table: Table, decision: str) -> Array:
    """Return whether each row's `review` field is a spelling of `decision`."""
    if (values := table.get_column("review")) is None:
        return np.zeros(table.row_count, bool)
    unique_values, inverse_indices = np.unique(values.astype(str), return_inverse=True)
    is_match = [normalize_term(value) == decision for value in unique_values.tolist()]
    mask: Array = np.array(is_match, bool)[inverse_indices]
    return mask


def get_thresholds(table: Table, confidence: float | None = None) -> Array:
    """Return the threshold by class id: `confidence` if set, else the one in the provenance."""
    thresholds = resolve_thresholds(table.provenance.get("thresholds", {}), confidence)
    return np.array(list(thresholds.values()))


def get_saved_score_floors(table: Table) -> Array | None:
    """Return the lowest score that was saved, by class id; None without provenance."""
    if min_scores := table.provenance.get("min_scores"):
        return np.array(list(resolve_thresholds(min_scores, None).values()))
    if not table.provenance.get("thresholds"):
        return None
    # Earlier releases did not record it, but an undecided score below its threshold reveals it.
    thresholds = get_thresholds(table)
    is_low = get_scores(table) < thresholds[get_detected_class_ids(table)]
    has_low_scores = (is_low & ~get_decision_mask(table, ACCEPTED)).any()
    return np.minimum(thresholds, MIN_SAVED_SCORE) if has_low_scores else thresholds


def validate_confidence_is_saved(
    table: Table, confidence: float | None, class_names: Sequence[str] = CLASS_NAMES
) -> None:
    """Raise if targets that reach `confidence` were left out when `table` was saved."""
    if confidence is None or (floors := get_saved_score_floors(table)) is None:
        return
    floor = max((floors[CLASS_NAMES.index(name)] for name in class_names), default=0)
    if floor > max(confidence, MIN_SAVED_SCORE):
        raise InvalidSettingError(
            f"confidence is {confidence:g}, but {table.name} is complete only from a score of "
            f"{floor:g}; raise confidence to that, or detect again and keep the low scores.",
            cli_hint="with --keep-low-scores",
        )


def compute_filter_mask(table: Table, class_ids: Array, confidence: float | None = None) -> Array:
    """Evaluate `passes_filter` for each row."""
    is_below_threshold: Array = get_scores(table) < get_thresholds(table, confidence)[class_ids]
    return passes_filter(
        get_decision_mask(table, ACCEPTED), get_decision_mask(table, REJECTED), is_below_threshold
    )


def count_by_class(class_ids: Array) -> dict[str, int]:
    counts = np.bincount(class_ids, minlength=len(CLASS_NAMES))
    return dict(zip(CLASS_NAMES, counts.tolist(), strict=True))


def project_to_grid(table: Table, grid: Grid) -> Array:
    """Return the geometries in grid pixels; empty where the grid's projection is undefined."""
    geometries: Array = shapely.transform(table.to_crs(grid.crs).geometries, grid.to_pixels)
    geometries[~np.isfinite(shapely.bounds(geometries)).all(1)] = shapely.Polygon()
    return geometries
