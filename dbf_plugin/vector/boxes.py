"""Rebuilds the upright boxes of targets, whose geometries are footprints."""

from dataclasses import replace

import numpy as np
import shapely
from pyproj import CRS, Proj

from ..arrays import Array
from ..geometry.crs import WGS84, Projection, get_wrap_period, unwrap_x
from .attributes import get_numbers
from .table import Table

BOX_FIELDS = ("lon", "lat", "width_m", "height_m")


def build_upright_boxes(table: Table) -> Array:
    """Return polygons in `table.crs` that are aligned with the run's UTM zone, or the local one.

    A row gets its geometry's envelope if its `BOX_FIELDS` are null or no longer cover its centroid.
    """
    fields = np.stack([get_numbers(table, name) for name in BOX_FIELDS], 1)
    table = replace(table, columns={})
    centroids = shapely.get_coordinates(shapely.centroid(table.geometries))
    lon, lat = Projection(table.crs, WGS84).forward(centroids).T
    local_codes = np.where(lat >= 0, 32601, 32701) + (lon + 180) % 360 // 6
    epsg_codes = np.full(table.row_count, table.provenance.get("grid_epsg") or local_codes, int)
    boxes = np.empty(table.row_count, object)
    for epsg_code in np.unique(epsg_codes).tolist():
        mask = epsg_codes == epsg_code
        zone = table.select_rows(mask).to_crs(CRS.from_epsg(epsg_code))
        zone = replace(zone, geometries=_build_utm_boxes(zone, fields[mask]))
        boxes[mask] = zone.to_crs(table.crs).geometries
    points, row_indices = shapely.get_coordinates(boxes, return_index=True)
    points = unwrap_x(points, centroids[row_indices, 0], get_wrap_period(table.crs))
    unwrapped: Array = shapely.set_coordinates(boxes, points)
    return unwrapped


def _build_utm_boxes(table: Table, fields: Array) -> Array:
    centers = Projection(WGS84, table.crs).forward(fields[:, :2])
    scales = Proj(table.crs).get_factors(*fields[:, :2].T).meridional_scale
    half_sizes = fields[:, 2:] * np.reshape(scales, (-1, 1)) / 2
    centroids = shapely.get_coordinates(shapely.centroid(table.geometries))
    with np.errstate(invalid="ignore"):
        is_current = (abs(centroids - centers) <= half_sizes).all(1) & np.isfinite(fields).all(1)
        bounds = np.hstack([centers - half_sizes, centers + half_sizes])
    bounds = np.where(is_current[:, None], bounds, shapely.bounds(table.geometries))
    boxes: Array = shapely.box(*bounds.T)
    return boxes
