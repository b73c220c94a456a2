"""Coordinate transformations, geodesic distances and antimeridian unwrapping."""

import math

import numpy as np
from pyproj import CRS, Geod, Transformer

from ..arrays import Array

WGS84 = CRS.from_epsg(4326)
WGS84_ELLIPSOID = Geod(ellps="WGS84")
# Prefixes of PROJ's method names.
MERCATOR_METHODS = ("Mercator", "Popular Visualisation Pseudo Mercator")


class Projection:
    """Transforms (n, 2) points between two CRSs. Points outside the domain become infinite."""

    def __init__(self, source: CRS, target: CRS) -> None:
        self._transformer = Transformer.from_crs(source, target, always_xy=True)

    def forward(self, points: Array) -> Array:
        return np.stack(self._transformer.transform(*points.T), 1)

    def inverse(self, points: Array) -> Array:
        return np.stack(
            self._transformer.transform(points[:, 0], points[:, 1], direction="INVERSE"), 1
        )


def compute_geodesic_distance_m(first_degrees: Array, second_degrees: Array) -> float:
    """Return the distance between two (longitude, latitude) points on the WGS 84 ellipsoid."""
    return float(WGS84_ELLIPSOID.inv(*first_degrees, *second_degrees)[2])


def get_wrap_period(crs: CRS) -> float:
    """Return the period of the x axis in CRS units, or 0 if the axis is not periodic."""
    unit_factor = crs.axis_info[0].unit_conversion_factor
    if crs.is_geographic:
        return math.tau / unit_factor
    method = crs.coordinate_operation.method_name if crs.coordinate_operation else ""
    return math.tau * WGS84_ELLIPSOID.a / unit_factor if method.startswith(MERCATOR_METHODS) else 0


def unwrap_x(points: Array, reference_x: float | Array, period: float) -> Array:
    """Shift x by whole periods toward `reference_x`, for continuity across the antimeridian."""
    if period:
        points = points.copy()
        period_counts = np.nan_to_num((reference_x - points[..., 0]) / period, posinf=0, neginf=0)
        points[..., 0] += period * period_counts.round()
    return points
