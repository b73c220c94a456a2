"""The jobs and results of the two catalogue tasks: listing candidate pairs, and fetching one."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from typing import TypedDict

from .errors import InvalidSettingError
from .job import FilePath, validate_extent
from .task_results import TaskResult

DEFAULT_CATALOG = "https://planetarycomputer.microsoft.com/api/stac/v1"
# More than half of Sentinel-1's 12-day repeat cycle, so that a single date finds a SAR image.
SINGLE_DATE_RADIUS_DAYS = 10
MAX_RANGE_DAYS = 366
MAX_AREA_KM2 = 2500
MAX_SIDE_KM = 100
DATE_RANGE_PATTERN = re.compile(r"\d{4}-\d\d-\d\d(/\d{4}-\d\d-\d\d)?")


@dataclass(frozen=True)
class DateRange:
    first: date
    last: date  # inclusive
    preferred: date | None = None

    def __str__(self) -> str:
        return f"{self.first} to {self.last}"


def parse_date_range(text: str) -> DateRange:
    """Parse DATE or DATE/DATE. A single date is the preferred date of a range around it."""
    date_range = None
    if DATE_RANGE_PATTERN.fullmatch(text.strip()):
        with suppress(ValueError, OverflowError):
            first, *rest = map(date.fromisoformat, text.strip().split("/"))
            radius = timedelta(SINGLE_DATE_RADIUS_DAYS)
            date_range = (
                DateRange(first, rest[0])
                if rest
                else DateRange(first - radius, first + radius, first)
            )
    if date_range is None:
        raise InvalidSettingError(
            f"date must be YYYY-MM-DD or YYYY-MM-DD/YYYY-MM-DD, got {text!r}."
        )
    if not 0 <= (date_range.last - date_range.first).days < MAX_RANGE_DAYS:
        raise InvalidSettingError(
            f"date must list the earlier date first and span at most {MAX_RANGE_DAYS} days, got "
            f"{text}."
        )
    return date_range


@dataclass(frozen=True)
class ListPairsJob:
    """The area is either `aoi`, or `extent` in `extent_crs` (default: WGS 84)."""

    date: str
    aoi: FilePath | None = None
    extent: Sequence[float] | None = None
    extent_crs: str | None = None
    catalog: str = DEFAULT_CATALOG

    def __post_init__(self) -> None:
        if (self.aoi is None) == (self.extent is None):
            raise InvalidSettingError("Exactly one of aoi and extent must be set.")
        validate_extent(self.extent)
        parse_date_range(self.date)


@dataclass(frozen=True)
class FetchJob(ListPairsJob):
    """`pair` is the `id` of a listed pair; the default is the best. `output` is a directory."""

    output: FilePath = ""
    pair: str | None = None
    fill_clouds: bool = False
    overwrite: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.output:
            raise InvalidSettingError(
                "No output directory was specified; set output.",
                cli_hint="--output, or --list to download nothing",
            )


class CandidatePair(TypedDict):
    """Dates are YYYY-MM-DD in UTC. The SAR fields are `None` if no SAR image is available."""

    id: str
    optical_date: str
    sar_date: str | None
    days_apart: int | None
    cloud_fraction: float | None
    is_cloud_measured: bool  # over the area; otherwise the fraction is that of the whole tile
    coverage_fraction: float  # of the area, by every image of the pair
    orbit_direction: str | None  # of the SAR image: ascending or descending
    sar_product: str | None  # RTC or GRD
    polarization: str | None
    estimated_byte_count: int


@dataclass(frozen=True)
class ListPairsResult(TaskResult):
    pairs: list[CandidatePair]  # best first, and never empty


@dataclass(frozen=True)
class FetchResult(TaskResult):
    pair: CandidatePair
    optical: str
    sar: str | None
    pair_list: str  # the CSV file for a batch
    optical_dates: list[str]  # the pair's date, then the dates that filled cloud


PAIR_COLUMNS = ("Optical", "SAR", "Days apart", "Cloud", "Orbit", "Product", "Coverage", "Download")


def format_pair_cells(pair: CandidatePair) -> list[str]:
    """Return the text for each of `PAIR_COLUMNS`."""
    cloud_suffix = "" if pair["is_cloud_measured"] else " of tile"
    cells = (
        pair["optical_date"],
        pair["sar_date"],
        pair["days_apart"],
        None if pair["cloud_fraction"] is None else f"{pair['cloud_fraction']:.0%}{cloud_suffix}",
        pair["orbit_direction"],
        pair["sar_product"] and f"{pair['sar_product']} {pair['polarization']}",
        f"{pair['coverage_fraction']:.0%}",
        f"~{max(pair['estimated_byte_count'] / 1e6, 1):.0f} MB",
    )
    return ["-" if cell is None else str(cell) for cell in cells]


def format_pair_table(pairs: list[CandidatePair]) -> str:
    rows = [["Pair", *PAIR_COLUMNS], *([pair["id"], *format_pair_cells(pair)] for pair in pairs)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
