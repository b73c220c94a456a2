"""Opens and validates a job's rasters, and co-registers them on one grid."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import date
from functools import partial
from os import fspath
from typing import Protocol

import numpy as np

from ..arrays import Array
from ..core.errors import UnusableRasterError
from ..core.job import MAX_PAIRED_SAR_PIXEL_SIZE_M, MAX_PIXEL_SIZE_M, Job
from ..geometry.grid import Grid, Window
from ..raster.bands import SWAP_REMEDY
from ..raster.dates import DateReader, open_date_reader
from ..raster.environment import create_gdal_environment
from ..raster.reader import Raster
from ..raster.source import RasterSource
from ..raster.source_bands import open_source_bands, select_bands
from ..vector.aoi import get_requested_areas
from .cloud_mask import open_product_mask, open_user_mask
from .layout import Layout, compute_layout
from .registration import MAX_SHIFT_M, MIN_SHIFT_M, estimate_offset
from .sampling import sample_blocks
from .sar_scale import apply_scale_tags, build_linearizer, estimate_speckle
from .sensor import SensorReader

Note = Callable[[str], None]
# Two single-band inputs are considered swapped above this ratio of optical to SAR speckle.
SWAPPED_SPECKLE_RATIO = 2.0


class CloudMaskReader(Protocol):
    def read_cells(self, window: Window) -> Array:
        """Return 1 for cloud, 0 for clear and NaN for unknown, per cell of `FINEST_CELL_PX`."""

    def list_files(self) -> list[str]: ...


@dataclass(frozen=True)
class Imagery:
    optical: SensorReader | None
    sar: SensorReader | None
    layout: Layout
    rasters: list[Raster]  # optical first; the output uses the CRS of the first
    cloud_mask: CloudMaskReader | None = None
    optical_dates: DateReader | None = None

    def read_optical_dates(self, points: Array) -> list[date | None]:
        """Return the date at each of the (n, 2) grid pixels; None stands for the raster's date."""
        if self.optical_dates is None:
            return [None] * len(points)
        return self.optical_dates.read_dates(self.layout.grid.to_map(points))

    def list_files(self) -> list[str]:
        """Return the files that are read, including sidecars and the sources of a VRT."""
        datasets = [band.dataset for raster in self.rasters for band in raster.bands]
        mask_files = self.cloud_mask.list_files() if self.cloud_mask else []
        return [file for dataset in datasets for file in dataset.files] + mask_files


def open_imagery(job: Job, resolution_m: float, resources: ExitStack, note: Note) -> Imagery:
    """Return readers for the job's sensors, which stay open until `resources` closes."""
    resources.enter_context(create_gdal_environment())
    bands_by_source = [
        (source, open_source_bands(source, resources)) for source in RasterSource.list_from_job(job)
    ]
    rasters = [Raster(source, select_bands(source, bands)) for source, bands in bands_by_source]
    optical_raster = rasters[0] if job.optical else None
    sar_raster = rasters[-1] if job.sar else None
    if optical_raster and sar_raster:
        _validate_distinct_bands(optical_raster, sar_raster)
    areas = get_requested_areas(job, rasters[0].georeference.crs)
    layout = compute_layout(rasters, areas, resolution_m)
    if not job.allow_coarse:
        _validate_pixel_sizes(rasters, note)
    cloud_mask = optical_dates = None
    if optical_raster:
        _, bands = bands_by_source[0]
        optical_dates = open_date_reader(bands, layout.grid.crs, resources)
        cloud_mask = (
            open_user_mask(fspath(job.cloud_mask), layout, resources, note)
            if job.cloud_mask
            else open_product_mask(optical_raster, bands, layout.grid, resources, note)
        )
    elif job.cloud_mask:
        note("Cloud mask: not used, because there is no optical image.")

    pool = resources.enter_context(ThreadPoolExecutor(len(rasters)))
    samples = pool.map(
        lambda raster: sample_blocks(raster, *layout.get_source_window(raster)), rasters
    )
    blocks = dict(zip(rasters, samples, strict=True))

    optical_future = sar = None
    if optical_raster:
        optical_blocks = blocks[optical_raster]
        if not optical_raster.source.band_numbers:
            sar_blocks = blocks[sar_raster] if sar_raster else None
            _validate_optical_statistics(optical_raster, optical_blocks, sar_blocks)
        # Normalization removes a positive gain and an offset that all bands share.
        tags = {(band.scale, band.offset) for band in optical_raster.bands}
        needs_tags = len(tags) > 1 or optical_raster.bands[0].scale < 0
        linearize = partial(apply_scale_tags, bands=optical_raster.bands if needs_tags else [])
        optical_future = pool.submit(
            SensorReader, optical_raster, layout.grid, optical_blocks, linearize
        )
        note(f"Optical: {_describe_bands(optical_raster)}.")
    if sar_raster:
        sar = _create_sar_reader(sar_raster, layout.grid, blocks[sar_raster], note)
    optical = optical_future.result() if optical_future else None
    for reader in filter(None, (optical, sar)):
        resources.callback(reader.clear_cache)
    if optical and sar and job.align:
        note(_register_sar(optical, sar, layout))
    return Imagery(optical, sar, layout, rasters, cloud_mask, optical_dates)


def open_raster(source: RasterSource, resources: ExitStack) -> Raster:
    """Open the bands of `source` that its modality requires."""
    return Raster(source, select_bands(source, open_source_bands(source, resources)))


def _validate_distinct_bands(optical: Raster, sar: Raster) -> None:
    if [(band.uri, band.index) for band in optical.bands] == [
        (sar.bands[0].uri, sar.bands[0].index)
    ]:
        raise UnusableRasterError(
            f"{sar.name} was specified as both optical and SAR; omit the missing sensor."
        )


def _validate_pixel_sizes(rasters: list[Raster], note: Note) -> None:
    """SAR may be coarser when it is paired, because the optical image then resolves the targets."""
    for raster, max_pixel_m in zip(
        rasters, (MAX_PIXEL_SIZE_M, MAX_PAIRED_SAR_PIXEL_SIZE_M), strict=False
    ):
        pixel_m = raster.georeference.pixel_m.max()
        if pixel_m > max_pixel_m:
            raise UnusableRasterError(
                f"{raster.name} has pixels of {pixel_m:.0f} m, coarser than the model's limit of "
                f"{MAX_PIXEL_SIZE_M} m; use finer imagery, or allow coarse pixels.",
                cli_hint="--allow-coarse",
            )
        if pixel_m > MAX_PIXEL_SIZE_M:
            note(
                f"SAR: pixels of {pixel_m:.0f} m are too coarse to use alone; expect missed "
                "targets under cloud and outside the optical image."
            )


def _validate_optical_statistics(raster: Raster, blocks: Array, sar_blocks: Array | None) -> None:
    """Reject a single band that has negative (decibel) values, or more speckle than the SAR."""
    if blocks.shape[3] > 1:
        return
    is_negative = np.median(apply_scale_tags(blocks, raster.bands)) < -1 or np.median(blocks) < 0
    sar_speckle = 0 if sar_blocks is None else estimate_speckle(sar_blocks)
    if 0 < SWAPPED_SPECKLE_RATIO * sar_speckle < estimate_speckle(blocks) or is_negative:
        raise UnusableRasterError(
            f"{raster.name} was specified as optical but looks like SAR; {SWAP_REMEDY}, or "
            "confirm its band.",
            cli_hint="--optical-bands 1",
        )


def _create_sar_reader(raster: Raster, grid: Grid, blocks: Array, note: Note) -> SensorReader:
    linearize, scale = build_linearizer(raster.bands[0], blocks, raster.source.scale)
    reader = SensorReader(raster, grid, blocks, linearize)
    note(f"SAR: {_describe_bands(raster)}, read as {'decibels' if scale == 'db' else scale}.")
    return reader


def _describe_bands(raster: Raster) -> str:
    names = ", ".join(band.name.partition(",")[0] or str(band.index) for band in raster.bands)
    plural_suffix = "s" if len(raster.bands) > 1 else ""
    return f"band{plural_suffix} {names} at {raster.georeference.pixel_m.mean():.3g} m"


def _register_sar(optical: SensorReader, sar: SensorReader, layout: Layout) -> str:
    """Set `sar.offset_m` if the estimate is reliable and in range, and return a log message."""
    offset_m = estimate_offset(optical, sar, layout.overlap)
    if offset_m is None:
        return "Registration: no clear match between the images; no shift applied."
    distance_m = np.hypot(*offset_m)
    if distance_m < MIN_SHIFT_M:
        return f"Registration: the images agree to {distance_m:.0f} m; no shift applied."
    if distance_m > MAX_SHIFT_M + 2 * MIN_SHIFT_M:
        return f"Registration: {distance_m:.0f} m apart is too far to correct; no shift applied."
    # Rounded to whole pixels, so that a grid-aligned image stays aligned.
    sar.offset_m = (offset_m / layout.grid.resolution_m).round() * layout.grid.resolution_m
    return f"Registration: moved the SAR image {format_shift(-sar.offset_m)}."


def format_shift(shift_m: Array) -> str:
    """Describe an (east, north) vector, as in "45 m west and 10 m north"."""
    directions = ("west", "east"), ("south", "north")
    return " and ".join(
        f"{abs(distance_m):.0f} m {names[distance_m > 0]}"
        for distance_m, names in zip(shift_m.tolist(), directions, strict=True)
        if distance_m
    )
