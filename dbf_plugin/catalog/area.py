"""The requested area, and the pixel grids that cover it."""

import math
from dataclasses import dataclass

import numpy as np
import shapely
from affine import Affine
from pyproj import CRS
from pyproj.exceptions import ProjError
from rasterio.features import geometry_mask

from ..arrays import Array
from ..core.errors import InvalidSettingError
from ..core.fetch_job import MAX_AREA_KM2, MAX_SIDE_KM, ListPairsJob
from ..geometry.crs import WGS84, Projection, compute_geodesic_distance_m, unwrap_x
from ..raster.stac_item import StacItem
from ..vector.aoi import get_requested_areas

WORLD = shapely.box(-180, -90, 180, 90)
LONGITUDE_SHIFTS = (-360, 0, 360)
DENSIFY_SEGMENT_COUNT = 64
# Rounding in a projection must not add a row of pixels to an extent on pixel edges.
PIXEL_TOLERANCE = 0.01
MAX_PIXEL_COUNT = 60_000_000


@dataclass(frozen=True)
class PixelGrid:
    crs: CRS
    transform: Affine
    shape: tuple[int, int]


@dataclass(frozen=True)
class Area:
    """`polygon` is in degrees; across the antimeridian, its longitudes continue past 180."""

    polygon: shapely.Geometry

    @property
    def utm_crs(self) -> CRS:
        center = self.polygon.envelope.centroid
        zone = int((center.x + 180) // 6) % 60 + 1
        return CRS.from_epsg((32600 if center.y >= 0 else 32700) + zone)

    def compute_size_km(self) -> tuple[float, float]:
        """Return the width and height of the bounding rectangle."""
        west, south, east, north = self.polygon.bounds
        parallel = np.column_stack([np.linspace(west, east, 9), np.full(9, (south + north) / 2)])
        width_m = sum(map(compute_geodesic_distance_m, parallel[:-1], parallel[1:]))
        height_m = compute_geodesic_distance_m(np.array([west, south]), np.array([west, north]))
        return width_m / 1000, height_m / 1000

    def get_search_boxes(self) -> list[tuple[float, ...]]:
        """Return the bounding box, split at the antimeridian."""
        parts = (
            shapely.affinity.translate(self.polygon.envelope, shift) & WORLD
            for shift in LONGITUDE_SHIFTS
        )
        return [part.bounds for part in parts if part.area]

    def intersect_footprint(self, item: StacItem) -> shapely.Geometry:
        if not item.geometry:
            return shapely.Polygon()
        footprint = shapely.make_valid(shapely.geometry.shape(item.geometry))
        return shapely.union_all(
            [shapely.affinity.translate(footprint, x) & self.polygon for x in LONGITUDE_SHIFTS]
        )

    def build_grid(self, crs: CRS, transform: Affine) -> PixelGrid:
        """Return the smallest grid that covers the area and is aligned with `transform`."""
        pixels = apply_transform(~transform, shapely.get_coordinates(self._project(crs)))
        left, top = np.floor(pixels.min(0) + PIXEL_TOLERANCE)
        right, bottom = np.ceil(pixels.max(0) - PIXEL_TOLERANCE)
        height, width = max(int(bottom - top), 1), max(int(right - left), 1)
        if height * width > MAX_PIXEL_COUNT:
            raise InvalidSettingError(
                f"The area is {width} by {height} pixels in this imagery, above the limit of "
                f"{MAX_PIXEL_COUNT / 1e6:.0f} megapixels; fetch it in smaller parts."
            )
        return PixelGrid(crs, transform @ Affine.translation(left, top), (height, width))

    def build_utm_grid(self, pixel_size_m: float) -> PixelGrid:
        return self.build_grid(self.utm_crs, Affine.scale(pixel_size_m, -pixel_size_m))

    def rasterize_polygon(self, grid: PixelGrid) -> Array:
        mask: Array = geometry_mask(
            [self._project(grid.crs)], grid.shape, grid.transform, all_touched=True, invert=True
        )
        return mask

    def _project(self, crs: CRS) -> shapely.Geometry:
        return shapely.transform(self.polygon, Projection(WGS84, crs).forward)


def apply_transform(transform: Affine, points: Array) -> Array:
    matrix = np.reshape(transform[:6], (2, 3))
    return np.asarray(points @ matrix[:, :2].T + matrix[:, 2])


def read_area(job: ListPairsJob) -> Area:
    """Read the job's area, and enforce the size limits."""
    (requested,) = get_requested_areas(job, WGS84)
    geometry = requested.geometry
    geometry = geometry.segmentize(geometry.envelope.length / DENSIFY_SEGMENT_COUNT)
    try:
        degrees = Projection(requested.crs, WGS84).forward(shapely.get_coordinates(geometry))
    except ProjError:
        degrees = np.full((1, 2), np.inf)
    if not (abs(degrees) <= (360, 90)).all():
        raise InvalidSettingError(
            f"{requested.name} is not a location on Earth in {requested.crs.name}; specify its "
            "CRS, and list x (longitude) before y (latitude).",
            cli_hint="--extent-crs" if job.extent else None,
        )
    degrees = unwrap_x(degrees, degrees[0, 0], 360)
    area = Area(shapely.make_valid(shapely.set_coordinates(geometry, degrees)))
    size_km = area.compute_size_km()
    if math.prod(size_km) > MAX_AREA_KM2 or max(size_km) > MAX_SIDE_KM:
        raise InvalidSettingError(
            f"{requested.name} spans {size_km[0]:.0f} by {size_km[1]:.0f} km, above the limit of "
            f"{MAX_AREA_KM2} km² and {MAX_SIDE_KM} km a side; fetch it in smaller parts."
        )
    return area
