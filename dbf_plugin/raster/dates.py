"""Reads a raster's acquisition date from its metadata or file name, or per pixel."""

import re
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import date

from pyproj import CRS

from ..arrays import Array
from ..core.errors import UnusableRasterError
from .class_reader import ClassReader
from .files import Band
from .reader import Raster
from .uris import format_uri, get_file_name

# TIFFTAG_DATETIME is excluded: it records when the file was written.
ACQUISITION_TAG_PATTERN = re.compile(
    r"ACQUISITION_?(START_)?(DATE|TIME)|SENSING_?(START|TIME|DATE)|PRODUCT_START_TIME"
    r"|DATE_ACQUIRED|ZERO_DOPPLER_START_TIME|^DATETIME$",
    re.IGNORECASE,
)
DATE_PATTERN = r"((?:19|20)\d\d)[-:/_.]?(0[1-9]|1[0-2])[-:/_.]?(0[1-9]|[12]\d|3[01])"
NAME_DATE_PATTERN = re.compile(rf"(?<!\d){DATE_PATTERN}(?=(?:\d{{6}})?(?!\d))")
# These products name the sensing date first, and the processing date after it.
PRODUCT_NAME_PATTERN = re.compile(r"S[12][A-D]|T\d\d[A-Z]{3}|L[CEOT]0\d|OPERA", re.IGNORECASE)
DATE_INDEX_BAND = "DATE_INDEX"
SOURCE_DATES_TAG = "SOURCE_DATES"


@dataclass(frozen=True)
class DateReader:
    """The dates of a composite: a pixel value of n means the nth of `dates`, counted from 1."""

    reader: ClassReader
    dates: dict[float, date]

    def read_dates(self, points: Array) -> list[date | None]:
        return [self.dates.get(value) for value in self.reader.read_points(points).tolist()]


def open_date_reader(bands: list[Band], crs: CRS, resources: ExitStack) -> DateReader | None:
    band = next((band for band in bands if band.name == DATE_INDEX_BAND), None)
    if band is None:
        return None
    try:
        dates = list(map(date.fromisoformat, band.dataset.tags()[SOURCE_DATES_TAG].split(",")))
    except (KeyError, ValueError) as error:
        raise UnusableRasterError(
            f"{format_uri(band.uri)} has a {DATE_INDEX_BAND} band but no valid {SOURCE_DATES_TAG} "
            "tag; use the file as it was fetched."
        ) from error
    return DateReader(ClassReader(band, crs, resources), dict(enumerate(dates, 1)))


def read_acquisition_date(raster: Raster) -> date | None:
    band = raster.bands[0]
    if band.acquisition_date:
        return band.acquisition_date
    for tag, value in (band.dataset.tags() | band.dataset.tags(ns="IMAGERY")).items():
        match = re.match(DATE_PATTERN, value) if ACQUISITION_TAG_PATTERN.search(tag) else None
        if match and (tag_date := _build_date(match)):
            return tag_date
    name_dates = (parse_name_date(get_file_name(uri)) for uri in (raster.source.uris[0], band.uri))
    return next(filter(None, name_dates), None)


def parse_name_date(file_name: str) -> date | None:
    """Return None if the name has several dates, as a composite of a period does."""
    dates = list(filter(None, map(_build_date, NAME_DATE_PATTERN.finditer(file_name))))
    is_unambiguous = len(set(dates)) == 1 or PRODUCT_NAME_PATTERN.match(file_name)
    return dates[0] if dates and is_unambiguous else None


def _build_date(match: re.Match[str]) -> date | None:
    with suppress(ValueError):  # such as 31 February
        return date(*map(int, match.groups()))
    return None
