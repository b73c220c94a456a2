"""Reads a stated cloud mask: the user's raster, or Sentinel-2's scene classification (SCL)."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
import shapely

from ..arrays import Array
from ..core.errors import NoOverlapError, UnusableRasterError
from ..geometry.grid import FINEST_CELL_PX, Grid, Window
from ..raster.band_names import SCL_PATTERN
from ..raster.class_reader import ClassReader
from ..raster.files import Band, open_bands
from ..raster.products import find_scl_file
from ..raster.reader import Raster
from ..raster.uris import format_uri, get_file_name
from .layout import Layout

SCL_CLOUD_CLASSES = (8, 9)
# 0 is nodata and 1 is defective. Thin cirrus (10) and shadow (3) leave targets visible.
SCL_CLEAR_CLASSES = (2, 3, 4, 5, 6, 7, 10, 11)
MAX_SCL_CLASS = 11
# Fmask and CloudSEN12 use the values up to this one, with other meanings.
MAX_SHARED_CLASS = 4
SAMPLES_PER_CELL_EDGE = 2
AREA_SEGMENT_PX = 4096
SAMPLE_WINDOW_PX = 256
SAMPLE_WINDOWS_PER_AXIS = 8


@dataclass(frozen=True)
class CloudMask:
    reader: ClassReader
    grid: Grid
    is_scl: bool

    def read_cells(self, window: Window) -> Array:
        """Return 1 for cloud, 0 for clear and NaN for unknown, per cell of `FINEST_CELL_PX`."""
        step = FINEST_CELL_PX / SAMPLES_PER_CELL_EDGE
        columns = np.arange(window.left + step / 2, window.right, step)
        rows = np.arange(window.top + step / 2, window.bottom, step)
        points = self.grid.to_map(np.stack(np.meshgrid(columns, rows), 2).reshape(-1, 2))
        shape = (-1, SAMPLES_PER_CELL_EDGE, window.width // FINEST_CELL_PX, SAMPLES_PER_CELL_EDGE)
        values = self.reader.read_points(points).reshape(shape)
        if self.is_scl:
            is_cloud = np.isin(values, SCL_CLOUD_CLASSES)
            is_clear = np.isin(values, SCL_CLEAR_CLASSES)
        else:
            # A nodata tag of 0 is what rasterizing cloud polygons leaves on clear ground.
            is_cloud, is_clear = (values > 0) & (values != self.reader.nodata), values == 0
            # The sample that chose the encoding may have missed other values.
            if not _is_binary(np.unique(values[is_cloud])):
                raise _build_ambiguity_error(self.reader, np.unique(values[is_cloud | is_clear]))
        cloud_counts, clear_counts = is_cloud.sum((1, 3)), is_clear.sum((1, 3))
        return np.where(cloud_counts + clear_counts, cloud_counts >= clear_counts, np.nan)

    def list_files(self) -> list[str]:
        return list(self.reader.dataset.files)


def open_user_mask(
    uri: str, layout: Layout, resources: ExitStack, note: Callable[[str], None]
) -> CloudMask:
    bands = open_bands(uri, resources)
    scl_band = _find_scl_band(bands)
    if len(bands) > 1 and not scl_band:
        raise UnusableRasterError(
            f"The cloud mask {format_uri(uri)} has {len(bands)} bands and none is named SCL; "
            "specify a raster with one band."
        )
    reader = ClassReader(scl_band or bands[0], layout.grid.crs, resources)
    area = shapely.transform(
        layout.processed_area.envelope.segmentize(AREA_SEGMENT_PX),
        lambda points: np.nan_to_num(
            reader.to_pixels(layout.grid.to_map(points)), posinf=0, neginf=0
        ),
    )
    area = area.envelope.intersection(shapely.box(0, 0, *reader.georeference.size))
    if not area.area:
        raise NoOverlapError(
            f"The cloud mask {reader.name} does not overlap the area to process; choose the mask "
            "of this image, and check its CRS."
        )
    is_scl = bool(scl_band)
    if not is_scl:
        values = _sample_values(reader, shapely.get_coordinates(area))
        is_scl = _has_scl_classes(values, bool(SCL_PATTERN.search(get_file_name(uri))))
        if not is_scl and not _is_binary(values[values != 0]):
            raise _build_ambiguity_error(reader, values)
    note(_describe_mask(get_file_name(uri), is_scl))
    return CloudMask(reader, layout.grid, is_scl)


def open_product_mask(
    optical: Raster,
    bands: list[Band],
    grid: Grid,
    resources: ExitStack,
    note: Callable[[str], None],
) -> CloudMask | None:
    """Return the SCL among `bands` (all those of the optical input) or in a file beside them."""
    band = _find_scl_band(bands)
    if not band and (uri := find_scl_file(optical.source.uris[0], optical.bands[0].uri)):
        band = open_bands(uri, resources)[0]
    if not band:
        return None
    note(_describe_mask(get_file_name(band.uri), is_scl=True))
    return CloudMask(ClassReader(band, grid.crs, resources), grid, is_scl=True)


def _describe_mask(file_name: str, is_scl: bool) -> str:
    encoding = "SCL classes 8 and 9" if is_scl else "nonzero pixels"
    return f"Cloud mask: {encoding} of {file_name}."


def _find_scl_band(bands: list[Band]) -> Band | None:
    return next((band for band in bands if SCL_PATTERN.search(band.name)), None)


def _sample_values(reader: ClassReader, pixels: Array) -> Array:
    """Return the distinct valid values in windows spread over the bounding box of `pixels`."""
    size = reader.georeference.size
    start = np.clip(pixels.min(0) - SAMPLE_WINDOW_PX, 0, size - 1).astype(int)
    stop = np.clip(pixels.max(0) + SAMPLE_WINDOW_PX, start + 1, size).astype(int)
    steps = np.maximum((stop - start) // SAMPLE_WINDOWS_PER_AXIS + 1, SAMPLE_WINDOW_PX)
    origins = np.stack(np.meshgrid(*map(np.arange, start, stop, steps)), 2).reshape(-1, 2)
    windows = (reader.read_window(xy, np.minimum(xy + SAMPLE_WINDOW_PX, stop)) for xy in origins)
    values = np.unique(np.concatenate([np.unique(window) for window in windows])).astype(float)
    return np.asarray(values[np.isfinite(values) & (values != reader.nodata)])


def _has_scl_classes(values: Array, is_named_scl: bool) -> bool:
    if not np.isin(values, range(MAX_SCL_CLASS + 1)).all():
        return False
    is_two_level = len(values) == 2 and values[0] == 0
    if is_named_scl:
        return not (is_two_level and values[1] == 1)
    return bool(values.max(initial=0) > MAX_SHARED_CLASS) and not is_two_level


def _is_binary(nonzero_values: Array) -> bool:
    """Allow one value for cloud, unless it could also be a class."""
    return len(nonzero_values) <= 1 and bool(
        ((nonzero_values == 1) | (nonzero_values > MAX_SCL_CLASS)).all()
    )


def _build_ambiguity_error(reader: ClassReader, values: Array) -> UnusableRasterError:
    listed_values = ", ".join([f"{value:g}" for value in values[:6]] + ["..."] * (len(values) > 6))
    return UnusableRasterError(
        f"The cloud mask {reader.name} has the values {listed_values}, which do not identify "
        "cloud; specify a mask with 1 for cloud and 0 for clear, or a Sentinel-2 SCL band."
    )
