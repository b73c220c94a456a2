"""Review decisions, and the rule that combines them with the score threshold.

The engine evaluates the rule on NumPy masks, and QGIS on SQL conditions.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from .classes import CLASS_NAMES

ACCEPTED, REJECTED = "accepted", "rejected"

Condition = TypeVar("Condition", bound=Any)


def normalize_term(text: str) -> str:
    """Remove case, separators, a trailing period or ".0", and a plural "s" from a typed value."""
    lowercase = unicodedata.normalize("NFKC", text).lower()
    return re.sub(r"[\s_-]|\.0?\s*$", "", lowercase).removesuffix("s")


def passes_filter(
    is_accepted: Condition, is_rejected: Condition, is_below_threshold: Condition
) -> Condition:
    """Keep accepted targets at any score, and undecided ones that reach their threshold."""
    keep: Condition = is_accepted | ~(is_below_threshold | is_rejected)
    return keep


@dataclass(frozen=True)
class SqlCondition:
    """A SQL condition that is never NULL, so that negation matches NumPy's."""

    sql: str

    def __or__(self, other: SqlCondition) -> SqlCondition:
        return SqlCondition(f"({self.sql} OR {other.sql})")

    def __invert__(self) -> SqlCondition:
        return SqlCondition(f"(NOT {self.sql})")


def build_decision_condition(decision: str, review_values: Iterable[object]) -> SqlCondition:
    """Match every spelling of `decision` among the distinct values of the `review` field."""
    spellings = {decision} | {
        value
        for value in review_values
        if isinstance(value, str) and normalize_term(value) == decision
    }
    # A spelling differs from the decision only in case and separators, so it holds no quote.
    literals = ", ".join(f"'{spelling}'" for spelling in sorted(spellings))
    return SqlCondition(f'("review" IS NOT NULL AND "review" IN ({literals}))')


def build_filter_sql(threshold: float, review_values: Iterable[object]) -> str:
    """Return `passes_filter` as SQL. A target without a score is not below any threshold."""
    values = list(review_values)
    return passes_filter(
        build_decision_condition(ACCEPTED, values),
        build_decision_condition(REJECTED, values),
        SqlCondition(f'("score" IS NOT NULL AND "score" < {float(threshold)!r})'),
    ).sql


def resolve_thresholds(defaults: dict[str, float], confidence: float | None) -> dict[str, float]:
    """Return the threshold by class name: `confidence` if set, else the default, else 0."""
    return {
        name: defaults.get(name, 0.0) if confidence is None else confidence for name in CLASS_NAMES
    }
