"""Computes the common grid of a job's rasters, and the area to process on it."""

from dataclasses import dataclass

import numpy as np
import shapely

from ..arrays import Array
from ..core.errors import InvalidSettingError, NoOverlapError
from ..geometry.boxes import expand_boxes
from ..geometry.crs import WGS84, Projection, compute_geodesic_distance_m
from ..geometry.grid import Grid, Window
from ..geometry.tiles import Tile, split_into_tiles
from ..raster.data_extent import find_data_boxes
from ..raster.georeference import Georeference
from ..raster.reader import Raster
from ..raster.uris import is_remote
from ..vector.aoi import AreaOfInterest

# One UTM grid stays within 0.3% of true scale over this span; a Sentinel-1 scene spans 300 km.
MAX_SPAN_KM = 1000
MAX_SPAN_M = MAX_SPAN_KM * 1000
CONTEXT_PX = 128
FOOTPRINT_SEGMENT_COUNT = 16
# Prevents rounding error from adding a row of cells where a raster ends on a cell boundary.
BOUNDS_TOLERANCE_PX = 0.05


@dataclass(frozen=True)
class Layout:
    """Geometries are in grid pixels. Except on a basemap, `bounds` is independent of the AOI."""

    grid: Grid
    bounds: Window
    overlap: shapely.Geometry
    processed_area: shapely.Geometry
    # The parts that can hold data, where a mosaic is known to be empty elsewhere.
    data_area: shapely.Geometry | None = None

    def list_tiles(self) -> list[Tile]:
        """Return the tiles whose cores intersect or nearly touch `processed_area` and data."""
        tiles = split_into_tiles(self.bounds)
        cores = shapely.box(*np.array([tile.core for tile in tiles]).T)
        keep_mask = shapely.dwithin(self.processed_area, cores, CONTEXT_PX / 8)
        if self.data_area is not None:
            data_mask = keep_mask & shapely.dwithin(self.data_area, cores, CONTEXT_PX / 2)
            data_mask[keep_mask.argmax()] |= not data_mask.any()  # a run needs at least one tile
            keep_mask = data_mask
        return [tile for tile, is_kept in zip(tiles, keep_mask, strict=True) if is_kept]

    def get_source_window(self, raster: Raster) -> tuple[Array, Array]:
        """Return the start and stop (x, y) to sample.

        That is all the data of a local scene, `bounds` on a basemap, and the surroundings of
        `processed_area` in a remote raster.
        """
        georeference = raster.georeference
        size = georeference.size
        if is_remote(raster.bands[0].uri):
            box = expand_boxes(np.array(self.processed_area.bounds), CONTEXT_PX)
        elif _is_basemap(raster):
            box = np.array(self.bounds)
        elif (boxes := _find_data_boxes(raster)) is not None:
            return boxes[:, :2].min(0).astype(int), np.ceil(boxes[:, 2:].max(0)).astype(int)
        else:
            return np.zeros(2, int), size
        vertices = self.grid.to_map(shapely.get_coordinates(shapely.box(*box)))
        projection = Projection(self.grid.crs, georeference.crs)
        pixels = georeference.to_pixels(projection.forward(vertices))
        start = np.clip(pixels.min(0), 0, size - 1).astype(int)
        return start, np.clip(pixels.max(0), start + 1, size).astype(int)


def compute_layout(
    rasters: list[Raster], areas: list[AreaOfInterest], resolution_m: float
) -> Layout:
    """A basemap, which spans more than `MAX_SPAN_KM`, is clipped to a square around `areas`."""
    basemaps = [raster for raster in rasters if _is_basemap(raster)]
    scenes = [raster for raster in rasters if raster not in basemaps]
    if basemaps:
        center, radius_m = _compute_bounding_circle(areas, basemaps[0])
    else:
        center, radius_m = scenes[0].georeference.center_degrees, 0
    grid = Grid.from_lon_lat(center[0], center[1], resolution_m)
    raster_names = " and ".join(raster.name for raster in rasters)

    footprints = [_project_footprint(raster.georeference, grid, center) for raster in scenes]
    data_area = None if basemaps else _compute_data_area(scenes, footprints, grid)
    if basemaps:
        center_px = grid.to_pixels(Projection(WGS84, grid.crs).forward(center[None]))[0]
        radius_px = 1.1 * radius_m / resolution_m + CONTEXT_PX
        clip_box = shapely.Point(center_px).buffer(radius_px).envelope
        footprints = [footprint.intersection(clip_box) for footprint in footprints] + [clip_box]
    overlap, union = shapely.intersection_all(footprints), shapely.union_all(footprints)
    if not overlap.area:
        raise NoOverlapError(
            f"{raster_names} do not overlap; choose two images of the same area, and check their "
            "CRSs."
        )
    processed_area = union
    for area in areas:
        processed_area = processed_area.intersection(area.project_to_grid(grid, union))
        if not processed_area.area:
            raise NoOverlapError(
                f"{area.name} lies outside {raster_names}; choose an area on the imagery, and "
                "check its CRS."
            )
    shapely.prepare(processed_area)
    bounds = Window.from_box(expand_boxes(np.array(union.bounds), -BOUNDS_TOLERANCE_PX))
    return Layout(grid, bounds, overlap, processed_area, data_area)


def _is_basemap(raster: Raster) -> bool:
    return bool((raster.georeference.size * raster.georeference.pixel_m).max() > MAX_SPAN_M)


def _compute_bounding_circle(areas: list[AreaOfInterest], basemap: Raster) -> tuple[Array, float]:
    """Return the center in degrees and radius in meters of the first area within `MAX_SPAN_M`."""
    for area in areas:
        *vertices, center = area.get_corners_degrees()
        radius_m = np.max([compute_geodesic_distance_m(center, vertex) for vertex in vertices])
        if radius_m < MAX_SPAN_M / 2:
            return center, float(radius_m)
    raise InvalidSettingError(
        f"{basemap.name} spans more than the limit of {MAX_SPAN_KM} km; specify a smaller area "
        "to process.",
        cli_hint="--extent or --aoi",
    )


def _find_data_boxes(raster: Raster) -> Array | None:
    return find_data_boxes(raster.bands[0].dataset, raster.bands[0].index)


def _compute_data_area(
    rasters: list[Raster], footprints: list[shapely.Geometry], grid: Grid
) -> shapely.Geometry | None:
    boxes_by_raster = list(map(_find_data_boxes, rasters))
    if all(boxes is None for boxes in boxes_by_raster):
        return None
    parts = []
    for raster, footprint, boxes in zip(rasters, footprints, boxes_by_raster, strict=True):
        if boxes is None or footprint.is_empty:
            parts.append(footprint)
            continue
        georeference = raster.georeference
        max_segment_px = georeference.size.max() / FOOTPRINT_SEGMENT_COUNT
        polygons = shapely.segmentize(shapely.box(*boxes.T), max_segment_px)
        points = georeference.to_map(shapely.get_coordinates(polygons))
        points_px = grid.to_pixels(Projection(georeference.crs, grid.crs).forward(points))
        parts.extend(shapely.set_coordinates(polygons, points_px))
    data_area = shapely.union_all(shapely.make_valid(parts))
    shapely.prepare(data_area)
    return data_area


def _project_footprint(
    georeference: Georeference, grid: Grid, center_degrees: Array
) -> shapely.Geometry:
    """Return the footprint in grid pixels; it is empty if the raster is too distant to project."""
    if compute_geodesic_distance_m(center_degrees, georeference.center_degrees) > 1.5 * MAX_SPAN_M:
        return shapely.Polygon()
    ring = georeference.compute_footprint_ring(FOOTPRINT_SEGMENT_COUNT)
    ring_px = grid.to_pixels(Projection(georeference.crs, grid.crs).forward(ring))
    return shapely.make_valid(shapely.Polygon(ring_px))
