"""Groups items into acquisitions: the tiles or slices of one satellite pass."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from urllib.parse import urlsplit

import shapely

from ..core.errors import DbfYoloError
from ..core.fetch_job import DateRange, ListPairsJob, parse_date_range
from ..core.results import Feedback
from ..raster.stac_item import RGB_BANDS, StacItem
from .area import Area
from .search import HTTP_SCHEMES, SENTINEL_COLLECTIONS, search_items

MAX_TIME_GAP = timedelta(minutes=5)
# EW and WV, the other Sentinel-1 modes, are too coarse or too small.
SAR_MODES = ("IW", "SM", None)
COVERAGE_DECIMALS = 2


class NoImageryError(DbfYoloError):
    """The catalogue has no usable image of the area in the date range."""


@dataclass(frozen=True, eq=False)
class Acquisition:
    """One product of a pass. `fallback` is the next best product of the same pass."""

    time: datetime
    items: list[StacItem]  # by descending coverage
    footprint: shapely.Geometry  # within the area
    fallback: "Acquisition | None" = None

    @property
    def id(self) -> str:
        return f"{self.time:%Y%m%dT%H%M}"

    @property
    def date(self) -> date:
        return self.time.date()

    @property
    def polarization(self) -> str:
        return self.items[0].polarization or ""

    @property
    def is_terrain_corrected(self) -> bool:
        return self.items[0].is_terrain_corrected

    @property
    def sar_product(self) -> str:
        return "RTC" if self.is_terrain_corrected else "GRD"


@dataclass(frozen=True)
class SearchResult:
    area: Area
    date_range: DateRange
    optical: list[Acquisition]
    sar: list[Acquisition]


def search_acquisitions(job: ListPairsJob, area: Area, feedback: Feedback) -> SearchResult:
    date_range = parse_date_range(job.date)
    items = search_items(job.catalog, area, date_range)
    optical_items = [item for item in items if item.is_optical]
    sar_items = [
        item
        for item in items
        if item.polarization and item.properties.get("sar:instrument_mode") in SAR_MODES
    ]
    optical = _group_by_pass(filter(_is_downloadable, optical_items), area)
    sar = _group_by_pass(filter(_is_downloadable, sar_items), area)
    if optical_items and not optical:
        raise NoImageryError(
            f"The optical images of {job.catalog} require credentials; use a catalogue whose "
            "assets are COGs with HTTP URLs."
        )
    if not optical:
        raise NoImageryError(
            f"{job.catalog} has no optical image of the area from {date_range}; widen the date "
            "range, and check the area's location and CRS.",
            cli_hint="--date FIRST/LAST",
        )
    if sar_items and not sar:
        feedback.note(
            "The catalogue's SAR images require credentials, so only optical images are offered."
        )
    elif not sar:
        feedback.note(
            f"No SAR image covers the area from {date_range}, so only optical images are offered; "
            "widen the date range to get a pair."
        )
    return SearchResult(area, date_range, optical, sar)


def _is_downloadable(item: StacItem) -> bool:
    asset = item.assets[item.polarization or RGB_BANDS[0]]
    return urlsplit(asset.href).scheme in (*HTTP_SCHEMES, "file")


def _group_by_pass(items: Iterable[StacItem], area: Area) -> list[Acquisition]:
    passes: list[list[StacItem]] = []
    for item in sorted(items, key=lambda item: item.acquisition_time):
        if not passes or item.acquisition_time - passes[-1][-1].acquisition_time > MAX_TIME_GAP:
            passes.append([])
        passes[-1].append(item)
    return [_build_acquisition(pass_items, area) for pass_items in passes]


def _build_acquisition(items: list[StacItem], area: Area) -> Acquisition:
    def compute_coverage(footprint: shapely.Geometry) -> float:
        return float(round(footprint.area / area.polygon.area, COVERAGE_DECIMALS))

    def get_rank(product: Acquisition) -> tuple[float, bool, int]:
        collection = product.items[0].collection
        index = (*SENTINEL_COLLECTIONS, collection).index(collection)
        return -compute_coverage(product.footprint), not product.is_terrain_corrected, index

    # Of two versions of a tile, the later processed has the greater id.
    items_by_product = defaultdict(list)
    for item in sorted(
        items,
        key=lambda item: (compute_coverage(area.intersect_footprint(item)), item.id),
        reverse=True,
    ):
        items_by_product[item.collection, item.polarization, item.is_terrain_corrected].append(item)
    products = [
        Acquisition(
            items[0].acquisition_time,
            product_items,
            shapely.union_all([area.intersect_footprint(item) for item in product_items]),
        )
        for product_items in items_by_product.values()
    ]
    acquisition, *better_products = sorted(products, key=get_rank, reverse=True)
    for product in better_products:
        acquisition = replace(product, fallback=acquisition)
    return acquisition
