"""The mapping between a raster's pixels and map coordinates. Points are arrays of (n, 2)."""

import threading

import numpy as np
import rasterio
import shapely
from pyproj import CRS
from pyproj.exceptions import ProjError
from rasterio.control import GroundControlPoint
from rasterio.transform import GCPTransformer

from ..arrays import Array
from ..core.errors import UnusableRasterError
from ..geometry.crs import (
    WGS84,
    Projection,
    compute_geodesic_distance_m,
    get_wrap_period,
    unwrap_x,
)
from .zarr_crs import read_zarr_crs

MIN_CONTROL_POINT_COUNT = 3
# A pixel of 500 m is 0.005 degrees, and no overhead image has pixels of 5 mm.
MAX_DEGREE_PIXEL_SIZE = 0.005
MAX_DEGREE_COORDINATES = (360, 90)


class Georeference:
    """An affine transform or, for a raster that has only control points, a thin-plate spline."""

    def __init__(self, name: str, dataset: rasterio.DatasetReader) -> None:
        self.size = np.array([dataset.width, dataset.height])
        self._affine = dataset.transform
        control_points, control_crs = dataset.gcps
        has_affine = not (self._affine.is_identity or self._affine.is_degenerate)
        has_control_points = len(control_points) >= MIN_CONTROL_POINT_COUNT
        crs = dataset.crs if has_affine else has_control_points and control_crs
        if not crs and has_affine:
            crs = WGS84 if _has_cf_degree_axes(dataset) else read_zarr_crs(dataset)
        if not crs and dataset.rpcs:
            raise UnusableRasterError(
                f"{name} is positioned only by RPCs, so terrain displaces its pixels; orthorectify "
                "it first, for example with gdalwarp -rpc -to RPC_DEM=dem.tif."
            )
        georeferencing_error = UnusableRasterError(
            f"{name} has no usable georeferencing; assign its CRS and position, for example "
            "with QGIS's Georeferencer or gdal_edit."
        )
        if not crs:
            raise georeferencing_error
        self.crs = CRS.from_wkt(crs.to_wkt())
        if has_affine:
            self._validate_units(name)
        try:
            to_wgs84 = Projection(self.crs, WGS84)
        except ProjError as error:
            raise georeferencing_error from error
        self.wrap_period = get_wrap_period(self.crs)
        self._lock = threading.Lock()
        self._spline = None if has_affine else self._fit_spline(control_points)

        center_and_neighbors = self.to_map(self.size / 2 + np.array([(0, 0), (1, 0), (0, 1)]))
        self.center_x = float(center_and_neighbors[0, 0])
        center, *neighbors = to_wgs84.forward(center_and_neighbors)
        self.center_degrees: Array = center
        # The ground size of the center pixel, along a row and along a column.
        self.pixel_m = np.array([compute_geodesic_distance_m(center, point) for point in neighbors])
        if not (self.pixel_m > 0).all():
            raise georeferencing_error

    def to_map(self, pixels: Array) -> Array:
        if self._spline is None:
            return np.stack(self._affine @ tuple(pixels.T), 1)
        with self._lock:
            return np.stack(self._spline.xy(pixels[:, 1], pixels[:, 0], offset="ul"), 1)

    def to_pixels(self, points: Array) -> Array:
        x, y = unwrap_x(points, self.center_x, self.wrap_period).T
        if self._spline is None:
            return np.stack(~self._affine @ (x, y), 1)
        with self._lock:
            return np.stack(self._spline.rowcol(x, y, op=np.positive)[::-1], 1)

    def compute_footprint_ring(self, segment_count: int) -> Array:
        """Return the raster's border in its own CRS, with `segment_count` per long edge."""
        border = shapely.box(0, 0, *self.size).segmentize(self.size.max() / segment_count)
        return self.to_map(shapely.get_coordinates(border))

    def _validate_units(self, name: str) -> None:
        """Reject degrees that are labeled with a projected CRS, and the reverse."""
        center = np.array(self._affine @ tuple(self.size / 2))
        could_be_degrees = (abs(center) <= MAX_DEGREE_COORDINATES).all()
        pixel_size = abs(self._affine.determinant) ** 0.5
        if self.crs.is_projected and could_be_degrees and pixel_size < MAX_DEGREE_PIXEL_SIZE:
            units, example = "degrees", "probably EPSG:4326"
        elif self.crs.is_geographic and abs(center).max() > 2 * MAX_DEGREE_COORDINATES[0]:
            units, example = "meters or feet", "such as its UTM zone"
        else:
            return
        raise UnusableRasterError(
            f"{name} has the CRS {self.crs.name}, but its coordinates ({center[0]:.7g}, "
            f"{center[1]:.7g}) are in {units}; assign its true CRS, {example}."
        )

    def _fit_spline(self, control_points: list[GroundControlPoint]) -> GCPTransformer:
        """The spline interpolates every point, whereas an affine fit can err by kilometers."""
        # Duplicate points make the spline's linear system singular.
        points = list({(round(p.row), round(p.col)): p for p in control_points}.values())
        coordinates = unwrap_x(
            np.array([(p.x, p.y) for p in points]), points[0].x, self.wrap_period
        )
        unwrapped_points = [
            GroundControlPoint(point.row, point.col, *xy)
            for point, xy in zip(points, coordinates, strict=True)
        ]
        return GCPTransformer(unwrapped_points, tps=True)


def _has_cf_degree_axes(dataset: rasterio.DatasetReader) -> bool:
    """NetCDF files on a longitude and latitude grid usually state no CRS."""
    return {"degrees_east", "degrees_north"} <= set(dataset.tags().values())
