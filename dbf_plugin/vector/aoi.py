"""Areas of interest: a job's extent and polygon layer, and the processed area of a result."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import shapely
from pyproj import CRS
from pyproj.exceptions import ProjError

from ..arrays import Array
from ..core.errors import InvalidSettingError
from ..core.job import FilePath
from ..geometry.crs import WGS84, Projection, get_wrap_period, unwrap_x
from ..geometry.grid import Grid
from .crs_setting import parse_crs_setting
from .table import Table, read_table

# Straight edges curve when reprojected, so an envelope is first split into this many segments.
DENSIFY_SEGMENT_COUNT = 200


class AreaSettings(Protocol):
    @property
    def extent(self) -> Sequence[float] | None: ...
    @property
    def extent_crs(self) -> str | None: ...
    @property
    def aoi(self) -> FilePath | None: ...


@dataclass(frozen=True)
class AreaOfInterest:
    name: str  # the subject of error messages
    geometry: shapely.Geometry
    crs: CRS

    def get_corners_degrees(self) -> Array:
        """Return the envelope's vertices followed by its center, in WGS 84."""
        vertices = shapely.get_coordinates(self.geometry.envelope)
        return self._build_projection(WGS84).forward(np.vstack([vertices, vertices[:4].mean(0)]))

    def project_to_grid(self, grid: Grid, clip_area: shapely.Geometry) -> shapely.Geometry:
        """Return the geometry in grid pixels.

        It is first clipped to the envelope of `clip_area` (in grid pixels), because the grid's
        projection is undefined for distant points.
        """
        projection, period = self._build_projection(grid.crs), get_wrap_period(self.crs)
        ring_px = shapely.get_coordinates(_densify_geometry(clip_area.envelope))
        ring = projection.inverse(grid.to_map(ring_px))
        if not np.isfinite(ring).all():
            return shapely.Polygon()
        ring = unwrap_x(ring, ring[0, 0], period)
        envelopes = [
            shapely.Polygon(ring + (x_offset, 0)).envelope for x_offset in {-period, 0, period}
        ]
        clipped = _densify_geometry(self.geometry.intersection(shapely.union_all(envelopes)))
        return shapely.make_valid(
            shapely.transform(clipped, lambda points: grid.to_pixels(projection.forward(points)))
        )

    def _build_projection(self, target_crs: CRS) -> Projection:
        try:
            return Projection(self.crs, target_crs)
        except ProjError as error:
            raise InvalidSettingError(
                f"{self.name} cannot be transformed from {self.crs.name} to {target_crs.name}; "
                "assign it a geographic or projected CRS."
            ) from error


def get_requested_areas(job: AreaSettings, default_crs: CRS) -> list[AreaOfInterest]:
    """Return `job.extent` and `job.aoi`, if set. `default_crs` replaces an unset `extent_crs`."""
    areas = []
    if job.extent is not None:
        crs = parse_crs_setting("extent_crs", job.extent_crs) if job.extent_crs else default_crs
        areas.append(
            AreaOfInterest(f"The extent {list(job.extent)}", shapely.box(*job.extent), crs)
        )
    if job.aoi is not None:
        areas.append(_read_aoi_layer(job.aoi))
    return areas


def read_processed_area(table: Table) -> AreaOfInterest | None:
    """Return the processed area from the table's provenance, if it has one."""
    if not (wkt := table.provenance.get("searched")):
        return None
    return AreaOfInterest(table.name, shapely.make_valid(shapely.from_wkt(wkt)), WGS84)


def _read_aoi_layer(uri: FilePath) -> AreaOfInterest:
    table = read_table(uri, is_aoi=True)
    geometry = shapely.union_all(table.geometries[shapely.area(table.geometries) > 0])
    if geometry.is_empty:
        raise InvalidSettingError(f"{table.name} holds no polygons; aoi must be a polygon layer.")
    return AreaOfInterest(table.name, geometry, table.crs)


def _densify_geometry(geometry: shapely.Geometry) -> shapely.Geometry:
    if not geometry.area:
        return shapely.Polygon()
    return geometry.segmentize(geometry.envelope.length / DENSIFY_SEGMENT_COUNT)
