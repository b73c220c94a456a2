"""Converts detections and coverage from grid pixels to map coordinates."""

import math
from collections import defaultdict
from itertools import pairwise

import numpy as np
import shapely
from pyproj import CRS

from ..arrays import Array
from ..core.classes import BRIDGE, CLASS_NAMES
from ..core.results import CoverageRegion, Target
from ..core.sensors import Sensors
from ..geometry.crs import WGS84, WGS84_ELLIPSOID, Projection, get_wrap_period, unwrap_x
from ..geometry.detections import Detections
from ..geometry.grid import Grid
from ..geometry.tiles import TILE_PX
from ..raster.georeference import Georeference
from .coverage import CONDITIONS
from .footprints import build_footprints

# Indices into (x1, y1, x2, y2), counterclockwise on the map from the southwest vertex.
VERTEX_INDICES = [[0, 3], [2, 3], [2, 1], [0, 1]]


def georeference_targets(
    detections: Detections, area: shapely.Geometry, grid: Grid, georeference: Georeference
) -> list[Target]:
    """Return the targets centered in `area`, in `georeference.crs` and with geodesic measures."""
    polygons, axes = build_footprints(detections, grid.resolution_m)
    keep_mask = shapely.intersects_xy(area, *detections.centers.T) & ~shapely.is_empty(polygons)
    detections, polygons, axes = detections[keep_mask], polygons[keep_mask], axes[keep_mask]
    to_output, to_wgs84 = Projection(grid.crs, georeference.crs), Projection(grid.crs, WGS84)

    def project_rings(rings: Array) -> list[tuple[tuple[float, float], ...]]:
        points, indices = shapely.get_coordinates(rings, return_index=True)
        points = to_output.forward(grid.to_map(points))
        vertices = list(
            map(tuple, unwrap_x(points, georeference.center_x, georeference.wrap_period).tolist())
        )
        offsets = indices.searchsorted(np.arange(len(rings) + 1)).tolist()
        return [tuple(vertices[start : stop - 1]) for start, stop in pairwise(offsets)]

    def measure_segments(segments: Array) -> tuple[Array, Array]:
        """Return the azimuth and the length of each pair of points."""
        starts, ends = (to_wgs84.forward(grid.to_map(segments[:, end])).T for end in (0, 1))
        azimuths, _, lengths_m = WGS84_ELLIPSOID.inv(*starts, *ends)
        return azimuths, lengths_m

    corners = detections.boxes_xyxy[:, VERTEX_INDICES]
    widths_m, heights_m = (measure_segments(corners[:, [0, end]])[1] for end in (1, 3))
    azimuths, axis_lengths_m = measure_segments(axes)
    is_bridge = detections.class_ids == BRIDGE
    # The box gives the grid's areal scale at the target.
    areas_m2 = shapely.area(polygons) * widths_m * heights_m / detections.box_areas
    columns = (
        [CLASS_NAMES[class_id] for class_id in detections.class_ids],
        detections.scores.tolist(),
        project_rings(shapely.linearrings(corners)),
        _round_values(widths_m, 1),
        _round_values(heights_m, 1),
        *to_wgs84.forward(grid.to_map(detections.centers)).round(7).T.tolist(),
        [Sensors(bitmask).field_value for bitmask in detections.sensors.tolist()],
        _round_values(detections.sar_weights, 2),
        # Clockwise in pixels is counterclockwise on the map.
        project_rings(shapely.orient_polygons(polygons, exterior_cw=True)),
        _round_values(np.where(is_bridge, axis_lengths_m, np.nan), 1),
        _round_values(np.where(is_bridge, np.round(azimuths, 1) % 180, np.nan), 1),
        _round_values(np.where(is_bridge, np.nan, axis_lengths_m), 1),
        _round_values(areas_m2, 0),
    )
    return [Target(*row) for row in zip(*columns, strict=True)]


def _round_values(values: Array, digits: int) -> list[float | None]:
    return [None if math.isnan(value) else value for value in np.round(values, digits).tolist()]


def georeference_coverage(
    geometries: Array, grid: Grid, georeference: Georeference
) -> tuple[dict[str, str], list[CoverageRegion]]:
    """Convert one geometry per entry of `CONDITIONS`: to WKT by sensors, and to regions."""

    def project(geometry: shapely.Geometry) -> str:
        return project_to_wkt(geometry, grid, georeference.crs, georeference.center_x)

    regions, geometries_by_sensors = [], defaultdict(list)
    for (sensors, visibility), geometry in zip(CONDITIONS.values(), geometries, strict=True):
        if geometry.area:
            regions.append(CoverageRegion(project(geometry), sensors, visibility))
            geometries_by_sensors[sensors].append(geometry)
    wkt_by_sensors = {
        sensors: project(shapely.union_all(parts))
        for sensors, parts in geometries_by_sensors.items()
    }
    return wkt_by_sensors, regions


def project_to_wkt(geometry: shapely.Geometry, grid: Grid, crs: CRS, center_x: float) -> str:
    """Project the polygons of `geometry` from grid pixels to `crs`, unwrapped around `center_x`."""
    parts = shapely.get_parts(geometry)
    polygons = shapely.multipolygons(parts[shapely.area(parts) > 0]).segmentize(TILE_PX)
    projection, period = Projection(grid.crs, crs), get_wrap_period(crs)
    projected = shapely.transform(
        polygons, lambda points: unwrap_x(projection.forward(grid.to_map(points)), center_x, period)
    )
    return str(shapely.to_wkt(projected, 7))
