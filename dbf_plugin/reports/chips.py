"""Optical and SAR chips around targets, with the stretch and registration of detection."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from html import escape
from pathlib import Path

import cv2
import numpy as np
import shapely
from pyproj import CRS

from ..arrays import Array
from ..core.classes import Color
from ..core.errors import DbfYoloError
from ..core.provenance import Provenance
from ..geometry.crs import Projection
from ..geometry.grid import Window
from ..preprocessing.imagery import Imagery, open_imagery
from ..preprocessing.sensor import SensorReader
from ..raster.dates import read_acquisition_date
from ..vector.table import Table
from .imagery import RasterPaths, locate_imagery
from .page import MODALITY_TITLES
from .svg import build_path_data, format_color, format_length, render_image, round_scale_length

RESOLUTION_M = 5.0
MIN_CHIP_PX, MAX_CHIP_PX = 80, 320
CONTEXT_FACTOR = 1.3
MAX_REDUCTION = 32
VIEW_SIZE = 200  # a chip's width in SVG units
POINT_RADIUS_PX = 4
# The network's optical encoding reserves its upper range for cloud, so land looks dark.
DISPLAY_GAINS = {"optical": 1.2, "sar": 1.0}


@dataclass
class ChipRenderer:
    imagery: Imagery | None
    notices: list[str]

    @property
    def is_available(self) -> bool:
        return self.imagery is not None

    def render_figures(self, geometries: Array, crs: CRS, color: Color) -> str:
        return "".join(self.render_by_modality(geometries, crs, color).values())

    def render_by_modality(
        self, geometries: Array, crs: CRS, color: Color, caption_suffix: str = ""
    ) -> dict[str, str]:
        """Return a `<figure>` for each sensor that has data around `geometries`."""
        if self.imagery is None:
            return {}
        grid = self.imagery.layout.grid
        projection = Projection(crs, grid.crs)
        pixels = shapely.transform(geometries, lambda xy: grid.to_pixels(projection.forward(xy)))
        if not np.isfinite(shapely.bounds(pixels)).all():
            return {}
        is_flat = shapely.area(pixels) == 0
        pixels[is_flat] = shapely.buffer(pixels[is_flat], POINT_RADIUS_PX)
        bounds = shapely.total_bounds(pixels).reshape(2, 2)
        size_px = max(MIN_CHIP_PX, CONTEXT_FACTOR * np.ptp(bounds, axis=0).max())
        origin = bounds.mean(0) - size_px / 2
        outlines = shapely.transform(pixels, lambda xy: (xy - origin) * VIEW_SIZE / size_px)
        overlay = (
            f'<path d="{build_path_data(outlines)}" fill="none" stroke="{format_color(color)}" '
            f'stroke-width=".8"/>{_render_scale_bar(size_px * grid.resolution_m)}'
        )
        image_px = int(min(2 * size_px, MAX_CHIP_PX))
        steps = (np.arange(image_px) + 0.5) * size_px / image_px
        positions = origin + np.stack(np.meshgrid(steps, steps), 2)
        figures = {}
        for modality, title in MODALITY_TITLES.items():
            if (image := self.sample_image(modality, positions)) is not None:
                caption = escape(title + caption_suffix)
                figures[modality] = (
                    f'<figure><svg viewBox="0 0 {VIEW_SIZE} {VIEW_SIZE}" role="img" '
                    f'aria-label="{caption}">{render_image(image, VIEW_SIZE, VIEW_SIZE)}{overlay}'
                    f"</svg><figcaption>{caption}</figcaption></figure>"
                )
        return figures

    def sample_image(self, modality: str, positions: Array) -> Array | None:
        """Sample a sensor at (height, width, 2) `positions` in grid pixels; None without data."""
        reader: SensorReader | None = getattr(self.imagery, modality, None)
        if reader is None or not np.isfinite(positions).all():
            return None
        corners = positions[[0, 0, -1, -1], [0, -1, 0, -1]]
        window = Window.from_box(np.concatenate([corners.min(0) - 2, corners.max(0) + 2]))
        reduction = 2 ** int(np.log2(max(1, window.width / positions.shape[1])))
        if reduction > MAX_REDUCTION:
            return None
        try:
            patch = reader.read_patch(window, reduction)
        except DbfYoloError as error:
            if (notice := f"Some chips are left out: {error}") not in self.notices:
                self.notices.append(notice)
            return None
        if patch is None:
            return None
        coordinates = ((positions - window[:2]) / reduction - 0.5).astype(np.float32)
        image = cv2.convertScaleAbs(
            patch.downsample(1, cv2.INTER_CUBIC), alpha=DISPLAY_GAINS[modality]
        )
        map_x, map_y = cv2.split(coordinates)
        chip: Array = np.atleast_3d(cv2.remap(image, map_x, map_y, cv2.INTER_LINEAR))
        return chip


def _render_scale_bar(width_m: float) -> str:
    length_m = round_scale_length(width_m / 3)
    return (
        f'<g transform="translate(8 {VIEW_SIZE - 10})" fill="#fff" stroke="#000" '
        f'paint-order="stroke" stroke-width="2"><rect height="2" '
        f'width="{length_m / width_m * VIEW_SIZE:.1f}"/><text y="-4" font-size="12">'
        f"{format_length(length_m)}</text></g>"
    )


@contextmanager
def open_chip_renderer(
    table: Table, optical: RasterPaths = None, sar: RasterPaths = None, search_beside: bool = True
) -> Iterator[ChipRenderer]:
    """Open the imagery of the result `table`. A fault in specified imagery raises an error; one in
    located imagery becomes a notice."""
    directory = Path(table.name).parent if search_beside else None
    job, notices = locate_imagery(table.provenance, directory, optical, sar)
    with ExitStack() as resources:
        imagery = None
        if job:
            if wkt := table.provenance.get("searched"):  # a basemap requires an extent
                extent = shapely.from_wkt(wkt).bounds
                job = replace(job, extent=extent, extent_crs="EPSG:4326", aoi=None)
            try:
                imagery = open_imagery(job, RESOLUTION_M, resources, lambda _: None)
                _validate_dates(imagery, table.provenance)
            except DbfYoloError as error:
                if optical or sar:
                    raise
                imagery = None
                notices.append(f"Chips are left out: {error}")
        yield ChipRenderer(imagery, notices)


def _validate_dates(imagery: Imagery, provenance: Provenance) -> None:
    for raster in imagery.rasters:
        expected = provenance.get("inputs", {}).get(raster.source.modality, {}).get("date")
        if expected and (date := read_acquisition_date(raster)) and date.isoformat() != expected:
            raise DbfYoloError(
                f"{raster.source.display_name} is of {date}, but the result is of {expected}; "
                "specify the imagery that was searched."
            )
