"""A conformal projection for measuring between targets, whatever the extent of their layer."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import shapely
from pyproj import CRS

from ..arrays import Array
from ..core.errors import UnusableLayerError
from ..geometry.crs import WGS84, WGS84_ELLIPSOID, Projection
from ..vector.table import Table

MAX_LATITUDE = 85.0


@dataclass(frozen=True)
class LocalMercator:
    """North-up, with true scale at `center_lat`. One UTM zone cannot hold a merged batch."""

    crs: CRS
    center_lat: float

    @classmethod
    def from_degrees(cls, points_degrees: Array) -> Self:
        lon = lat = 0.0
        if len(points_degrees):
            lon = float(np.angle(np.exp(1j * np.radians(points_degrees[:, 0])).sum(), deg=True))
            lat = float(np.clip(np.median(points_degrees[:, 1]), -MAX_LATITUDE, MAX_LATITUDE))
        return cls(CRS(proj="merc", lon_0=lon, lat_ts=lat, datum="WGS84"), lat)

    def project(self, geometries: Array, crs: CRS) -> Array:
        projected: Array = shapely.transform(geometries, Projection(crs, self.crs).forward)
        return projected

    def to_degrees(self, points: Array) -> Array:
        return Projection(self.crs, WGS84).forward(points)

    def get_scale(self, lat: Array) -> Array:
        """Return the map units per meter on the ground, at each latitude."""
        scale: Array = _get_parallel_radius(self.center_lat) / _get_parallel_radius(lat)
        return scale

    def measure_areas_m2(self, geometries: Array) -> Array:
        """Measure each part at its own latitude; `geometries` are in this projection."""
        parts, indices = shapely.get_parts(geometries, return_index=True)
        areas = shapely.area(parts)
        parts, indices, areas = parts[areas > 0], indices[areas > 0], areas[areas > 0]
        scales = self.get_scale(self.to_degrees(get_centers(parts))[:, 1])
        return np.bincount(indices, areas / scales**2, len(geometries)).astype(float)


def _get_parallel_radius(lat: Array | float) -> Array:
    radians = np.radians(lat)
    return np.asarray(np.cos(radians) / np.sqrt(1 - WGS84_ELLIPSOID.es * np.sin(radians) ** 2))


def get_centers(geometries: Array) -> Array:
    """Return the (x, y) center of each geometry's bounding box."""
    bounds: Array = shapely.bounds(geometries)
    centers: Array = (bounds[:, :2] + bounds[:, 2:]) / 2
    return centers


def get_centers_degrees(table: Table) -> Array:
    """Return each row's (longitude, latitude) from its geometry, which a review may have moved."""
    centers = Projection(table.crs, WGS84).forward(get_centers(table.geometries))
    if not (np.isfinite(centers).all() and (np.abs(centers[:, 1]) < 90).all()):
        raise UnusableLayerError(
            f"{table.name} has coordinates outside the domain of {table.crs.name}; check its CRS."
        )
    centers[:, 0] = (centers[:, 0] + 180) % 360 - 180
    return centers
