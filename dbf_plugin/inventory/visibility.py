"""Where one result had data, clear optical data and SAR."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import shapely

from ..arrays import Array
from ..core.observation import CLOUD
from ..core.sensors import Sensors
from ..vector.coverage import read_coverage
from ..vector.table import Table
from .projection import LocalMercator
from .result import project_searched_area
from .shapes import Shapes

# A target this close to the edge of the data is truncated, or centered outside it on one date.
DATA_MARGIN_M = 20.0
# Coverage has cells of 40 m, and the thin edge of a cloud extends beyond its mask.
CLOUD_MARGIN_M = 100.0
SEAM_TOLERANCE_M = 0.5  # closes the slivers that reprojection leaves between regions


@dataclass(frozen=True)
class Visibility:
    """Projected areas. Without coverage, each input is assumed to fill the processed area."""

    searched: shapely.Geometry | None  # None if the result records no area at all
    data: shapely.Geometry | None
    optical: shapely.Geometry | None
    sar: shapely.Geometry | None
    cloud: shapely.Geometry
    has_coverage: bool
    has_cloud_record: bool

    @classmethod
    def from_table(cls, table: Table, projection: LocalMercator) -> Self:
        searched = project_searched_area(table, projection)
        if (coverage := read_coverage(table)) is None:
            inputs = table.provenance.get("inputs")
            optical, sar = (
                shapely.Polygon() if inputs and modality not in inputs else searched
                for modality in ("optical", "sar")
            )
            return cls(searched, searched, optical, sar, shapely.Polygon(), False, False)
        regions = shapely.make_valid(projection.project(coverage.geometries, coverage.crs))
        sensors, visibility = coverage.columns["sensors"], coverage.columns["visibility"]
        has_optical = sensors != Sensors.SAR.field_value

        def unite(mask: Array) -> shapely.Geometry:
            return shapely.union_all(regions[mask], grid_size=SEAM_TOLERANCE_M).buffer(
                SEAM_TOLERANCE_M, join_style="mitre"
            )

        data = unite(np.ones(len(regions), bool))
        has_sar = sensors != Sensors.OPTICAL.field_value
        return cls(
            data if searched is None else searched,
            data,
            data if has_optical.all() else unite(has_optical),
            data if has_sar.all() else unite(has_sar),
            shapely.multipolygons(shapely.get_parts(regions[visibility == CLOUD])),
            True,
            bool(visibility[has_optical].astype(bool).all()),
        )

    def is_near_cloud(self, shapes: Shapes) -> Array:
        tree = shapely.STRtree(shapes.geometries)
        clouds = shapely.get_parts(self.cloud)
        distances = CLOUD_MARGIN_M * shapes.scales + shapes.radii
        cloud_indices, rows = tree.query(clouds, "dwithin", distances.max(initial=0))
        shapely.prepare(clouds)
        is_near = shapely.dwithin(clouds[cloud_indices], shapes.geometries[rows], distances[rows])
        return np.isin(np.arange(len(distances)), rows[is_near])


def is_inside(area: shapely.Geometry | None, shapes: Shapes) -> Array:
    """Return whether `area` holds each target and `DATA_MARGIN_M` around it; True if unknown."""
    if area is None:
        return np.ones(len(shapes.radii), bool)
    shapely.prepare(area)
    margins = shapes.radii + DATA_MARGIN_M * shapes.scales
    mask: Array = shapely.contains(area, shapely.buffer(shapes.geometries, margins, quad_segs=2))
    return mask
