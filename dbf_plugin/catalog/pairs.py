"""Pairs optical with SAR acquisitions, and ranks the pairs."""

import math
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from ..core.errors import InvalidSettingError
from ..core.fetch_job import CandidatePair, ListPairsJob, ListPairsResult
from ..core.results import Feedback
from ..raster.stac_access import AccessDeniedError, UrlSigner
from .acquisitions import Acquisition, SearchResult, search_acquisitions
from .area import read_area
from .clouds import CloudCover, measure_cloud_cover
from .download import Downloader, MissingAssetError, map_in_threads

# A pair's cost is in fractions of the area under cloud: a day apart equals 1% of cloud.
COST_PER_DAY = 0.01
UNCOVERED_AREA_COST = 2
UNKNOWN_CLOUD_COST = 0.5
GRD_COST = 0.05
COPOLARIZATION_COST = 0.1
PIXELS_PER_KM2 = 10_000
BYTES_PER_PIXEL = {"optical": 6.25, "RTC": 4, "GRD": 2}  # uncompressed


@dataclass(frozen=True)
class Pair:
    optical: Acquisition
    sar: Acquisition | None
    cloud_cover: CloudCover


def list_pairs(job: ListPairsJob, feedback: Feedback) -> ListPairsResult:
    search = search_acquisitions(job, read_area(job), feedback)
    with TemporaryDirectory() as cache_directory:
        downloader = Downloader(UrlSigner(job.catalog), Path(cache_directory))
        progress_counter = count(1)
        cloud_covers = map_in_threads(
            partial(measure_cloud_cover, downloader, search.area),
            search.optical,
            lambda _: feedback.progress(next(progress_counter), len(search.optical)),
        )
        sar = select_accessible_sar(downloader, search.sar, feedback)
    pairs = [describe_pair(pair, search) for pair in rank_pairs(search, cloud_covers, sar)]
    noun = "pair" if len(pairs) == 1 else "pairs"
    return ListPairsResult(f"Found {len(pairs)} {noun} from {search.date_range}.", pairs)


def select_accessible_sar(
    downloader: Downloader, acquisitions: list[Acquisition], feedback: Feedback
) -> list[Acquisition]:
    """Replace each product whose collection refuses access by its fallback, if it has one."""
    is_accessible: dict[str | None, bool] = {}

    def select_product(product: Acquisition | None) -> Acquisition | None:
        if product is None:
            return None
        item = product.items[0]
        if item.collection not in is_accessible:
            try:
                downloader.read_header(item, product.polarization)
                is_accessible[item.collection] = True
            except MissingAssetError:
                return select_product(product.fallback)
            except AccessDeniedError:
                is_accessible[item.collection] = False
                feedback.note(format_refusal_note(product))
        return product if is_accessible[item.collection] else select_product(product.fallback)

    return list(filter(None, map(select_product, acquisitions)))


def format_refusal_note(product: Acquisition) -> str:
    consequence = (
        "using GRD, which is not terrain-corrected and may be displaced in hills"
        if product.fallback and not product.fallback.is_terrain_corrected
        else "its SAR images are not used"
    )
    return f"{product.items[0].collection or 'The SAR product'} is not accessible; {consequence}."


def rank_pairs(
    search: SearchResult, cloud_covers: list[CloudCover], sar: list[Acquisition]
) -> list[Pair]:
    """Return each optical acquisition with its best SAR of each orbit direction, best first."""

    def get_cost(pair: Pair) -> float:
        return _compute_cost(describe_pair(pair, search), pair, search)

    pairs: list[Pair] = []
    for optical, cloud_cover in zip(search.optical, cloud_covers, strict=True):
        candidates = [
            Pair(optical, acquisition, cloud_cover)
            for acquisition in sar
            if (optical.footprint & acquisition.footprint).area
        ]
        best_by_direction: dict[str | None, Pair] = {}
        for pair in sorted(candidates, key=get_cost):
            best_by_direction.setdefault(_get_orbit_direction(pair.sar), pair)
        pairs += best_by_direction.values() or [Pair(optical, None, cloud_cover)]
    return sorted(pairs, key=lambda pair: (pair.sar is None, get_cost(pair)))


def find_acquisitions(pair_id: str, search: SearchResult) -> tuple[Acquisition, list[Acquisition]]:
    """Return the optical acquisition that `pair_id` names, and its SAR acquisition if any."""
    optical_id, _, sar_id = pair_id.partition("_")
    optical = [acquisition for acquisition in search.optical if acquisition.id == optical_id]
    sar = [acquisition for acquisition in search.sar if acquisition.id == sar_id]
    if not optical or (sar_id and not sar):
        raise InvalidSettingError(
            f"The pair {pair_id} is not in the catalogue for this area from {search.date_range}; "
            "list the pairs again with the same area and date.",
            cli_hint="--list",
        )
    return optical[0], sar


def describe_pair(pair: Pair, search: SearchResult) -> CandidatePair:
    optical, sar, polygon = pair.optical, pair.sar, search.area.polygon
    pixel_count = math.prod(search.area.compute_size_km()) * PIXELS_PER_KM2
    byte_count = pixel_count * BYTES_PER_PIXEL["optical"] * optical.footprint.area / polygon.area
    footprint, sar_product = optical.footprint, None
    if sar:
        footprint &= sar.footprint
        sar_product = sar.sar_product
        byte_count += pixel_count * BYTES_PER_PIXEL[sar_product] * sar.footprint.area / polygon.area
    return CandidatePair(
        id=f"{optical.id}_{sar.id}" if sar else optical.id,
        optical_date=str(optical.date),
        sar_date=str(sar.date) if sar else None,
        days_apart=abs((sar.date - optical.date).days) if sar else None,
        cloud_fraction=pair.cloud_cover.fraction,
        is_cloud_measured=pair.cloud_cover.is_measured,
        coverage_fraction=min(footprint.area / polygon.area, 1.0),
        orbit_direction=_get_orbit_direction(sar),
        sar_product=sar_product,
        polarization=sar.polarization.upper() if sar else None,
        estimated_byte_count=round(byte_count),
    )


def _get_orbit_direction(sar: Acquisition | None) -> str | None:
    direction = str(sar.items[0].properties.get("sat:orbit_state")).lower() if sar else None
    return direction if direction in ("ascending", "descending") else None


def _compute_cost(candidate: CandidatePair, pair: Pair, search: SearchResult) -> float:
    day_count = candidate["days_apart"] or 0
    if search.date_range.preferred:
        day_count += abs((pair.optical.date - search.date_range.preferred).days)
    cloud_fraction = candidate["cloud_fraction"]
    return (
        (UNKNOWN_CLOUD_COST if cloud_fraction is None else cloud_fraction)
        + UNCOVERED_AREA_COST * (1 - candidate["coverage_fraction"])
        + COST_PER_DAY * day_count
        + GRD_COST * (candidate["sar_product"] == "GRD")
        + COPOLARIZATION_COST * (candidate["polarization"] in ("VV", "HH"))
    )
