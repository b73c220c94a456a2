"""Filter expressions for a targets layer, valid both as SQL and as QGIS expressions."""

from __future__ import annotations

from qgis.core import QgsVectorLayer

from ...dbf_plugin.core.job import MIN_SAVED_SCORE
from ...dbf_plugin.core.review import (
    ACCEPTED,
    REJECTED,
    build_decision_condition,
    build_filter_sql,
)


def adjust_thresholds(defaults: dict[str, float], confidence: float | None) -> dict[str, float]:
    """Return the thresholds for a slider position. None of them falls as `confidence` rises.

    The slider starts at the lowest default. Above it, a class keeps its default until
    `confidence` reaches it; below it, all thresholds fall in proportion to `MIN_SAVED_SCORE`.
    """
    start = min(defaults.values())
    if confidence is None:
        return defaults
    if confidence >= start or start <= MIN_SAVED_SCORE:
        return {name: max(default, confidence) for name, default in defaults.items()}
    fraction = (confidence - MIN_SAVED_SCORE) / (start - MIN_SAVED_SCORE)
    return {
        name: round(MIN_SAVED_SCORE + fraction * (default - MIN_SAVED_SCORE), 3)
        for name, default in defaults.items()
    }


def list_review_values(layer: QgsVectorLayer) -> list[object]:
    """List the distinct `review` values of an unfiltered layer.

    Case variants of both decisions are always included, so that a filter saved in a project also
    matches those that are typed into the attribute table later.
    """
    variants = [case(term) for term in (ACCEPTED, REJECTED) for case in (str.title, str.upper)]
    return [*layer.uniqueValues(layer.fields().indexOf("review")), *variants]


def build_class_condition(class_name: str) -> str:
    return f"\"class\" = '{class_name}'"


def build_subset_string(class_name: str, threshold: float, review_values: list[object]) -> str:
    return f"{build_class_condition(class_name)} AND {build_filter_sql(threshold, review_values)}"


def build_unrecorded_subset_string(class_name: str, threshold: float) -> str:
    """Return the subset string in projects saved by 0.3.0, which do not record it separately."""
    review = "lower(trim(coalesce(\"review\", '')))"
    return (
        f"{build_class_condition(class_name)} AND ({review} = 'accepted' OR "
        f"({review} NOT IN ('accepted', 'rejected') AND coalesce(\"score\", 1) >= {threshold}))"
    )


def build_queue_expression(
    thresholds: dict[str, float], include_decided: bool, review_values: list[object]
) -> str:
    """Select the undecided targets that reach `thresholds`, and optionally all decided ones."""
    decision_clause = (
        f"OR {build_decision_condition(REJECTED, review_values).sql}"
        if include_decided
        else f"AND NOT {build_decision_condition(ACCEPTED, review_values).sql}"
    )
    conditions = [
        f"({build_class_condition(class_name)} AND "
        f"({build_filter_sql(threshold, review_values)} {decision_clause}))"
        for class_name, threshold in thresholds.items()
    ]
    return " OR ".join(conditions) or "FALSE"
