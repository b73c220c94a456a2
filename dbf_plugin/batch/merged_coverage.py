"""The coverage of overlapping results. Geometries are in WGS 84, cut at the antimeridian."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import shapely

from ..core.classes import CLASS_NAMES
from ..core.formats import COVERAGE_LAYER
from ..core.observation import CLEAR, CLOUD, Observation, is_observable
from ..core.provenance import Provenance
from ..geometry.crs import WGS84, WGS84_ELLIPSOID
from ..vector.table import Table

# The `sensors` and `visibility` that win where results overlap, best first. Optical coverage of
# unknown visibility is from release 0.3.0.
CONDITIONS = (
    ("both", CLEAR),
    ("optical", CLEAR),
    ("both", None),
    ("optical", None),
    ("both", CLOUD),
    ("sar", None),
    ("optical", CLOUD),
)
MIN_PART_AREA_DEGREES2 = 1e-9  # about 10 m²; smaller parts are slivers of the overlay


def parse_processed_area(provenance: Provenance) -> shapely.Geometry:
    return union_regions([shapely.from_wkt(provenance.get("searched") or "POLYGON EMPTY")])


def union_regions(geometries: Iterable[shapely.Geometry]) -> shapely.Geometry:
    parts = []
    for geometry in map(shapely.make_valid, geometries):
        if geometry.bounds[0] < -180 or geometry.bounds[2] > 180:
            world = shapely.box(-180, -90, 180, 90)
            parts += [shapely.affinity.translate(geometry, x) & world for x in (-360, 0, 360)]
        else:
            parts.append(geometry)
    return _select_polygons(shapely.union_all(parts))


def merge_coverage(coverages: list[Table]) -> Table:
    """Return disjoint regions, each with the best condition under which it was processed."""
    geometries_by_condition = defaultdict(list)
    for coverage in coverages:
        for geometry, sensors, visibility in zip(
            coverage.to_crs(WGS84).geometries,
            coverage.columns["sensors"],
            coverage.columns["visibility"],
            strict=True,
        ):
            geometries_by_condition[sensors, visibility].append(geometry)
    rows, covered_area = [], shapely.MultiPolygon()
    for condition in CONDITIONS:
        area = union_regions(geometries_by_condition[condition])
        if not (region := _select_polygons(area - covered_area)).is_empty:
            rows.append((region, *condition))
            covered_area |= area
    geometries, sensors, visibility = np.array(rows, object).reshape(-1, 3).T
    return Table(COVERAGE_LAYER, geometries, {"sensors": sensors, "visibility": visibility}, WGS84)


def measure_merged_observation(
    coverage: Table, processed_area: shapely.Geometry, max_nodata_km2: float
) -> Observation:
    """`max_nodata_km2` is the sum over the results, which excludes the slivers along edges."""
    areas_km2 = np.array([_measure_km2(region) for region in coverage.geometries])
    nodata_km2 = np.clip(_measure_km2(processed_area) - areas_km2.sum(), 0, max_nodata_km2)
    conditions = list(zip(coverage.columns["sensors"], coverage.columns["visibility"], strict=True))

    def sum_km2(mask: Iterable[bool], extra_km2: float = 0) -> float:
        return round(float(areas_km2[np.fromiter(mask, bool)].sum() + extra_km2), 3)

    return Observation(
        round(float(areas_km2.sum() + nodata_km2), 3),
        sum_km2(visibility == CLOUD for _, visibility in conditions),
        round(float(nodata_km2), 3),
        {
            name: sum_km2((not is_observable(name, *item) for item in conditions), nodata_km2)
            for name in CLASS_NAMES
        },
    )


def _measure_km2(geometry: shapely.Geometry) -> float:
    oriented = shapely.orient_polygons(geometry)
    return float(WGS84_ELLIPSOID.geometry_area_perimeter(oriented)[0]) / 1e6


def _select_polygons(geometry: shapely.Geometry) -> shapely.Geometry:
    parts = shapely.get_parts(shapely.get_parts(geometry))
    return shapely.MultiPolygon(list(parts[shapely.area(parts) > MIN_PART_AREA_DEGREES2]))
