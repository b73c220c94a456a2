"""The area that an evaluation covers, and where in it each class was observable."""

import numpy as np
import shapely

from ..arrays import Array
from ..core.classes import CLASS_NAMES
from ..core.observation import is_observable
from ..core.sensors import Sensors
from ..core.task_jobs import EvaluateJob
from ..geometry.boxes import expand_boxes
from ..geometry.crs import WGS84
from ..geometry.grid import Grid
from ..preprocessing.layout import MAX_SPAN_KM
from ..vector.aoi import AreaOfInterest, get_requested_areas, read_processed_area
from ..vector.attributes import project_to_grid
from ..vector.table import Table

TRUTH_MARGIN_M = 100


def build_local_grid(table: Table) -> tuple[Grid, shapely.Geometry]:
    """Return a grid of 1 m pixels at the first feature, and the square in which it is usable."""
    first_row = table.select_rows(np.array([0])).to_crs(WGS84)
    lon, lat = shapely.get_coordinates(first_row.geometries)[0]
    grid = Grid.from_lon_lat(lon, lat, 1)
    center = project_to_grid(first_row, grid)[0].centroid
    return grid, shapely.buffer(center, MAX_SPAN_KM * 1000).envelope


def compute_evaluation_area(
    job: EvaluateJob,
    targets: Table,
    grid: Grid,
    grid_domain: shapely.Geometry,
    truth_geometries: Array,
) -> tuple[shapely.Geometry, str]:
    """Return the area that is both fully labeled and processed, and its name for messages."""
    clip_areas = get_requested_areas(job, targets.crs)
    area, area_name = grid_domain, "the requested area"
    if not clip_areas:
        is_in_domain = shapely.intersects(grid_domain, truth_geometries)
        area = shapely.geometrycollections(truth_geometries[is_in_domain])
        if not area.is_empty:
            area = shapely.box(*expand_boxes(np.array(area.bounds), TRUTH_MARGIN_M))
        area_name = "the truth's extent"
    if processed_area := read_processed_area(targets):
        clip_areas.append(processed_area)
        area_name = f"the processed part of {area_name}"
    for clip_area in clip_areas:
        area = area.intersection(clip_area.project_to_grid(grid, grid_domain))
    shapely.prepare(area)
    return area, area_name


def compute_observable_area(
    class_id: int,
    targets: Table,
    coverage: Table | None,
    grid: Grid,
    grid_domain: shapely.Geometry,
) -> shapely.Geometry:
    """Return the area in grid pixels. Without coverage, only the run's sensors are known."""
    class_name = CLASS_NAMES[class_id]
    if coverage is None:
        is_sar_only = list(targets.provenance.get("inputs", ())) == ["sar"]
        sensors = Sensors.SAR if is_sar_only else Sensors.BOTH
        return (
            grid_domain
            if is_observable(class_name, sensors.field_value, None)
            else shapely.Polygon()
        )
    conditions = zip(coverage.columns["sensors"], coverage.columns["visibility"], strict=True)
    mask = np.array([is_observable(class_name, *condition) for condition in conditions], bool)
    regions = shapely.union_all(coverage.geometries[mask])
    return AreaOfInterest(coverage.name, regions, coverage.crs).project_to_grid(grid, grid_domain)
