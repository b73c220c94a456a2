"""The fetch task: chooses a pair, downloads it, and writes the output directory."""

import math
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from ..arrays import Array
from ..core.errors import OVERWRITE_HINT, UnwritableOutputError
from ..core.fetch_job import FetchJob, FetchResult
from ..core.locking import lock_output
from ..core.results import Feedback
from ..core.staging import WORKSPACE_PREFIX, stage_files
from ..preprocessing.cloud_mask import SCL_CLOUD_CLASSES
from ..raster.stac_access import AccessDeniedError, UrlSigner
from ..raster.stac_item import RGB_BANDS
from . import output
from .acquisitions import Acquisition, NoImageryError, SearchResult, search_acquisitions
from .area import Area, PixelGrid, read_area
from .clouds import Composite, fill_clouds, measure_cloud_cover, read_scl
from .download import Block, Cog, Downloader, MissingAssetError, map_in_threads
from .mosaic import Encoding, read_mosaic
from .pairs import (
    PIXELS_PER_KM2,
    Pair,
    describe_pair,
    find_acquisitions,
    format_refusal_note,
    rank_pairs,
    select_accessible_sar,
)

CACHE_DIRECTORY_NAME = f"{WORKSPACE_PREFIX}download"
GRD_PIXEL_SIZE_M = 10
PROGRESS_STEP_COUNT = 100
# Three optical bands, SCL and SAR, with the excess of whole blocks over the area.
EXPECTED_SAMPLES_PER_PIXEL = 6
MIN_REPORTED_FRACTION = 0.005

SarImage = tuple[Acquisition, PixelGrid, output.NamedBand]


@dataclass
class DownloadProgress:
    """The block count is not known in advance, so progress is relative to an estimate."""

    feedback: Feedback
    expected_sample_count: float
    sample_count: int = 0

    def add_block(self, block: Block) -> None:
        self.sample_count += block.window.width * block.window.height * len(block.cog.scales)
        step = int(PROGRESS_STEP_COUNT * self.sample_count / self.expected_sample_count)
        self.feedback.progress(min(step, PROGRESS_STEP_COUNT - 1), PROGRESS_STEP_COUNT)


def fetch_pair(job: FetchJob, feedback: Feedback) -> FetchResult:
    area, directory = read_area(job), Path(job.output).absolute()
    directory.mkdir(parents=True, exist_ok=True)
    with lock_output(directory / output.PAIR_LIST_FILE_NAME):
        return _download_pair(job, area, directory, feedback)


def _download_pair(job: FetchJob, area: Area, directory: Path, feedback: Feedback) -> FetchResult:
    file_names = (output.OPTICAL_FILE_NAME, output.SAR_FILE_NAME, output.PAIR_LIST_FILE_NAME)
    paths = [directory / name for name in file_names]
    if not job.overwrite and (existing := [path for path in paths if path.exists()]):
        raise UnwritableOutputError(
            f"{existing[0]} already exists; choose another directory.", cli_hint=OVERWRITE_HINT
        )
    search = search_acquisitions(job, area, feedback)
    downloader = Downloader(UrlSigner(job.catalog), directory / CACHE_DIRECTORY_NAME)
    pair = _choose_pair(job, search, downloader, feedback)

    sample_count = math.prod(area.compute_size_km()) * PIXELS_PER_KM2 * EXPECTED_SAMPLES_PER_PIXEL
    downloader = replace(downloader, on_block=DownloadProgress(feedback, sample_count).add_block)
    composite = _read_optical(downloader, area, pair.optical)
    if job.fill_clouds:
        fill_clouds(downloader, composite, search.optical)
    # The statistics and overviews of a replaced image would be applied to the new one.
    sidecar_paths = [Path(f"{path}{suffix}") for path in paths for suffix in (".aux.xml", ".ovr")]
    obsolete_paths = [*paths, *sidecar_paths] if job.overwrite else []
    sar_image = _read_sar(downloader, area, pair.sar, feedback) if pair.sar else None
    pair = replace(pair, sar=sar_image[0]) if sar_image else pair
    candidate = describe_pair(pair, search)
    with stage_files(directory, obsolete_paths) as staging_directory:
        output.write_optical(staging_directory, composite)
        if sar_image:
            output.write_sar(staging_directory, *sar_image)
        output.write_pair_list(staging_directory, candidate["id"], sar_image is not None)
    shutil.rmtree(downloader.cache_directory, ignore_errors=True)
    feedback.progress(PROGRESS_STEP_COUNT, PROGRESS_STEP_COUNT)
    optical_path, sar_path, pair_list_path = map(str, paths)
    return FetchResult(
        _format_summary(composite, sar_image, area, directory),
        candidate,
        optical_path,
        sar_path if sar_image else None,
        pair_list_path,
        [str(acquisition.date) for acquisition in composite.acquisitions],
    )


def _choose_pair(
    job: FetchJob, search: SearchResult, downloader: Downloader, feedback: Feedback
) -> Pair:
    measure = partial(measure_cloud_cover, downloader, search.area)
    if job.pair:
        optical, sar = find_acquisitions(job.pair, search)
        return Pair(optical, sar[0] if sar else None, measure(optical))
    cloud_covers = map_in_threads(
        measure, search.optical, lambda _: feedback.progress(0, PROGRESS_STEP_COUNT)
    )
    sar = select_accessible_sar(downloader, search.sar, feedback)
    return rank_pairs(search, cloud_covers, sar)[0]


def _read_first_headers(
    downloader: Downloader, acquisition: Acquisition, bands: Sequence[str]
) -> list[Cog]:
    """Return the headers of the first item whose files exist."""
    for item in acquisition.items[:-1]:
        with suppress(MissingAssetError):
            return map_in_threads(partial(downloader.read_header, item), bands)
    return map_in_threads(partial(downloader.read_header, acquisition.items[-1]), bands)


def _read_acquisition(
    downloader: Downloader, area: Area, acquisition: Acquisition, bands: Sequence[str]
) -> tuple[PixelGrid, dict[str, Encoding], Array, Array]:
    """Read `bands` in the grid and encoding of the first item, whose pixels are thus unchanged."""
    cogs = _read_first_headers(downloader, acquisition, bands)
    item = cogs[0].item
    encodings = {
        band: Encoding.from_asset(item.assets[band], cog)
        for band, cog in zip(bands, cogs, strict=True)
    }
    grid = (
        area.build_utm_grid(GRD_PIXEL_SIZE_M)
        if cogs[0].gcps
        else area.build_grid(cogs[0].crs, cogs[0].transform)
    )
    pixels, valid_mask = read_mosaic(
        downloader, acquisition.items, encodings, grid, np.ones(grid.shape, bool)
    )
    if not valid_mask.any():
        raise NoImageryError(
            f"{item.id} has only nodata in the area; choose another pair.",
            cli_hint="--list, then --pair",
        )
    return grid, encodings, pixels, valid_mask


def _read_optical(downloader: Downloader, area: Area, acquisition: Acquisition) -> Composite:
    grid, encodings, pixels, valid_mask = _read_acquisition(
        downloader, area, acquisition, RGB_BANDS
    )
    scl = read_scl(downloader, acquisition, grid, valid_mask)
    return Composite(grid, encodings, pixels, scl, valid_mask.astype(np.uint8), [acquisition])


def _read_sar(
    downloader: Downloader, area: Area, acquisition: Acquisition, feedback: Feedback
) -> SarImage:
    band = acquisition.polarization
    try:
        grid, encodings, pixels, _ = _read_acquisition(downloader, area, acquisition, [band])
    except (AccessDeniedError, MissingAssetError):
        if not acquisition.fallback:
            raise
        feedback.note(format_refusal_note(acquisition))
        return _read_sar(downloader, area, acquisition.fallback, feedback)
    return acquisition, grid, (band.upper(), pixels[0], encodings[band])


def _format_summary(
    composite: Composite, sar_image: SarImage | None, area: Area, directory: Path
) -> str:
    sar_text, sar_fraction = "", 1.0
    if sar_image:
        sar, grid, (_, pixels, encoding) = sar_image
        sar_text = f" and {sar.sar_product} SAR of {sar.date}"
        sar_fraction = encoding.compute_valid_mask(pixels)[area.rasterize_polygon(grid)].mean()
    optical_date = composite.acquisitions[0].date
    sentences = [f"Saved optical imagery of {optical_date}{sar_text} in {directory}."]
    area_mask = area.rasterize_polygon(composite.grid)
    if len(composite.acquisitions) > 1:
        filled_fraction = (composite.date_indexes[area_mask] > 1).mean()
        dates = ", ".join(str(acquisition.date) for acquisition in composite.acquisitions[1:])
        sentences.append(f"{filled_fraction:.0%} of the area was filled from {dates}.")
    cloud_fraction = np.isin(composite.scl[area_mask], SCL_CLOUD_CLASSES).mean()
    if cloud_fraction > MIN_REPORTED_FRACTION:
        sentences.append(f"Cloud covers {cloud_fraction:.0%} of the area.")
    for name, fraction in (
        ("optical", (composite.date_indexes[area_mask] > 0).mean()),
        ("SAR", sar_fraction),
    ):
        if fraction < 1 - MIN_REPORTED_FRACTION:
            sentences.append(f"The {name} image covers only {fraction:.0%} of the area.")
    return " ".join(sentences)
