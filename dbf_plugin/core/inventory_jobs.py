"""The settings, results and layer schemas of the sites, compare and report tasks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from .appearance import Legend
from .errors import InvalidSettingError
from .job import FilePath, validate_confidence
from .results import format_counts
from .task_results import TaskResult

SITES_LAYER, CHANGES_LAYER = "sites", "changes"

TANK_FARM, HARBOR = "tank_farm", "harbor"  # the values of the `site_type` field
SITE_LEGEND: Legend = {
    TANK_FARM: ("Tank farms", (255, 140, 0)),
    HARBOR: ("Harbours", (0, 114, 255)),
}
SITE_FIELD_ALIASES = {
    "count": "Targets",
    "accepted": "Accepted targets",
    "roof_m2": "Tank roof area (m²)",
    "max_diam_m": "Largest diameter (m)",
    "ground_m2": "Ground area (m²)",
}
# The largest distance between the edges of two neighbors in one site.
TANK_GAP_M, PORT_GAP_M = 150.0, 200.0
MAX_GAP_M = 1000.0  # the number of neighbor pairs grows with the square of the gap

NEW, REMOVED, UNCHANGED, UNOBSERVED = "new", "removed", "unchanged", "unobserved"
CHANGE_LEGEND: Legend = {
    NEW: ("New", (0, 220, 140)),
    REMOVED: ("Removed", (255, 60, 200)),
    UNOBSERVED: ("Unobserved", (255, 190, 60)),
    UNCHANGED: ("Unchanged", (170, 170, 170)),
}
# The values of the `reason` field, which explains `change`.
REASON_DESCRIPTIONS = {
    "matched": "Found on both dates",
    "low_score": "Found on the other date, below the threshold",
    "no_trace": "No trace",
    "rejected": "Rejected on the other date",
    "digitized": "Digitized, no trace",
    "no_data": "The other date has no data there",
    "cloud": "In or near cloud on one date",
    "sensor_missing": "One date lacks the sensor that shows it",
    "unknown_coverage": "The other result does not record its cloud or coverage",
    "not_exported": "The other result is an export that leaves such targets out",
    "different_model": "The two results come from different models",
    "low_scores_missing": "The other result was saved without low scores",
    "weak_detection": "Its score is too low for its absence on the other date to count",
    "review_conflict": "Rejected on the other date, and not reviewed on this one",
}

MAX_CHIP_COUNT = 200


def validate_gaps(tank_gap: float, port_gap: float) -> None:
    for name, gap_m in (("tank_gap", tank_gap), ("port_gap", port_gap)):
        if not 0 <= gap_m <= MAX_GAP_M:
            raise InvalidSettingError(f"{name} must be from 0 to {MAX_GAP_M:g} m, got {gap_m:g}.")


@dataclass(frozen=True)
class SitesJob:
    """`output` may be the GeoPackage of `targets`, which then gains the layer `sites`."""

    targets: FilePath
    output: FilePath
    confidence: float | None = None
    accepted_only: bool = False
    tank_gap: float = TANK_GAP_M
    port_gap: float = PORT_GAP_M
    members: FilePath | None = None  # also write the filtered targets, with their current ids
    overwrite: bool = False

    def __post_init__(self) -> None:
        validate_confidence(self.confidence)
        validate_gaps(self.tank_gap, self.port_gap)


@dataclass(frozen=True)
class SitesResult(TaskResult):
    counts: dict[str, int]  # by site type
    layer_uri: str
    members_uri: str | None
    # By `target_id`, where the stored `site_id` is out of date; the input is never modified.
    changed_site_ids: dict[str, str | None]


@dataclass(frozen=True)
class CompareJob:
    """With `assume_comparable`, an absence counts as a change even if the models differ, or if
    a result lacks low scores or a record of its cloud."""

    before: FilePath
    after: FilePath
    output: FilePath
    confidence: float | None = None
    assume_comparable: bool = False
    overwrite: bool = False

    def __post_init__(self) -> None:
        validate_confidence(self.confidence)


@dataclass(frozen=True)
class CompareResult(TaskResult):
    counts: dict[str, dict[str, int]]  # by change, then by class name
    shift_m: list[float] | None  # east and north, from before to after; None if not measurable
    notes: list[str]
    layer_uri: str


@dataclass(frozen=True)
class ReportJob:
    """Imagery that is not specified is located from the provenance of `targets` or `changes`."""

    targets: FilePath
    output: FilePath
    changes: FilePath | None = None
    tables: Sequence[FilePath] = ()  # an .xlsx workbook, or a .csv name for one file per table
    title: str = "Target inventory"
    confidence: float | None = None
    accepted_only: bool = False
    tank_gap: float = TANK_GAP_M
    port_gap: float = PORT_GAP_M
    optical: FilePath | Sequence[FilePath] | None = None
    sar: FilePath | Sequence[FilePath] | None = None
    other_optical: FilePath | Sequence[FilePath] | None = None  # of the other date in `changes`
    other_sar: FilePath | Sequence[FilePath] | None = None
    max_chips: int = MAX_CHIP_COUNT
    overwrite: bool = False

    def __post_init__(self) -> None:
        validate_confidence(self.confidence)
        validate_gaps(self.tank_gap, self.port_gap)
        if self.max_chips < 0:
            raise InvalidSettingError(f"max_chips must be at least 0, got {self.max_chips}.")


@dataclass(frozen=True)
class ReportResult(TaskResult):
    path: str
    table_paths: list[str]
    chip_count: int  # the sites, bridges and changes that are pictured
    notes: list[str]


def format_site_counts(counts: Mapping[str, int]) -> str:
    return format_counts(
        {SITE_LEGEND[name][0].lower().removesuffix("s"): count for name, count in counts.items()}
    )
