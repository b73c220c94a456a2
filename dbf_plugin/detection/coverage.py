"""The area that was processed with each combination of sensors, in clear sky and under cloud."""

import threading
from collections.abc import Iterable

import numpy as np
import shapely
from rasterio import Affine, features

from ..arrays import Array
from ..core.classes import CLASS_NAMES
from ..core.observation import CLEAR, CLOUD, Observation, is_observable
from ..core.sensors import Sensors
from ..geometry.grid import FINEST_CELL_PX, Window

CLOUD_BIT = 4  # beside the `Sensors` bits of a cell's condition
# The `sensors` and `visibility` of each condition. Without optical data, cloud is unknown.
CONDITIONS = {
    Sensors.OPTICAL.value: (Sensors.OPTICAL.field_value, CLEAR),
    Sensors.SAR.value: (Sensors.SAR.field_value, None),
    Sensors.BOTH.value: (Sensors.BOTH.field_value, CLEAR),
    Sensors.OPTICAL.value | CLOUD_BIT: (Sensors.OPTICAL.field_value, CLOUD),
    Sensors.BOTH.value | CLOUD_BIT: (Sensors.BOTH.field_value, CLOUD),
}

# `features.shapes` changes the global warning filters, which is not thread-safe.
_polygonize_lock = threading.Lock()


def encode_conditions(optical_mask: Array, sar_mask: Array, cloud_mask: Array) -> Array:
    """Return the key of `CONDITIONS` for each cell, or 0 for nodata."""
    conditions: Array = np.uint8(Sensors.OPTICAL) * optical_mask + np.uint8(Sensors.SAR) * sar_mask
    conditions += np.uint8(CLOUD_BIT) * (cloud_mask & optical_mask)
    return conditions


def trace_coverage(conditions: Array, window: Window) -> Array:
    """Polygonize the finest cells of `window`, in grid pixels, for each of `CONDITIONS`."""
    cell_to_grid = Affine(FINEST_CELL_PX, 0, window.left, 0, FINEST_CELL_PX, window.top)
    regions = [(shapely.box(*window), conditions[0, 0])]
    if np.ptp(conditions):
        with _polygonize_lock:
            shapes = list(features.shapes(conditions, transform=cell_to_grid))
        regions = [(shapely.geometry.shape(geojson), value) for geojson, value in shapes]
    return np.array(
        [
            shapely.MultiPolygon([polygon for polygon, value in regions if value == condition])
            for condition in CONDITIONS
        ]
    )


def union_coverage(tile_coverages: Iterable[Array], processed_area: shapely.Geometry) -> Array:
    """Return one geometry per entry of `CONDITIONS`, clipped to `processed_area`."""
    unions = shapely.union_all(list(tile_coverages), axis=0)
    geometries: Array = shapely.intersection(unions, processed_area)
    return geometries


def measure_observation(
    coverage: Array, processed_area: shapely.Geometry, resolution_m: float
) -> Observation:
    """`coverage` is the result of `union_coverage`."""
    km2_per_pixel = resolution_m**2 / 1e6
    areas_km2 = dict(zip(CONDITIONS.values(), shapely.area(coverage) * km2_per_pixel, strict=True))
    nodata_px = processed_area.area - shapely.area(coverage).sum()
    # Cells cannot follow a raster's oblique edge, and leave slivers along it.
    is_sliver = nodata_px < processed_area.length * FINEST_CELL_PX / 4
    nodata_km2 = 0.0 if is_sliver else nodata_px * km2_per_pixel

    def sum_km2(values: Iterable[float]) -> float:
        return round(float(sum(values)), 3)

    return Observation(
        sum_km2([nodata_km2, *areas_km2.values()]),
        sum_km2(km2 for (_, visibility), km2 in areas_km2.items() if visibility == CLOUD),
        sum_km2([nodata_km2]),
        {
            name: sum_km2(
                [
                    nodata_km2,
                    *(km2 for key, km2 in areas_km2.items() if not is_observable(name, *key)),
                ]
            )
            for name in CLASS_NAMES
        },
    )
