"""A layer's targets in one metric projection."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import shapely

from ..arrays import Array
from ..core.classes import TANK
from ..vector.attributes import get_class_ids, get_numbers
from ..vector.table import Table
from .projection import LocalMercator, get_centers, get_centers_degrees


@dataclass(frozen=True)
class Shapes:
    """One row per target, in map units. A tank is its center point, with a radius.

    Distances between points are far cheaper than between circles, and most targets are tanks.
    """

    class_ids: Array
    geometries: Array
    centers: Array
    radii: Array  # 0 where the geometry is a footprint
    scales: Array  # map units per meter

    @classmethod
    def from_table(cls, table: Table, projection: LocalMercator) -> Self:
        class_ids = get_class_ids(table)
        is_tank = class_ids == TANK
        geometries = table.geometries.copy()
        geometries[is_tank] = shapely.points(get_centers(geometries[is_tank]))
        geometries = projection.project(geometries, table.crs)
        scales = projection.get_scale(get_centers_degrees(table)[:, 1])

        diameters_m = get_numbers(table, "diameter_m")
        is_unmeasured = is_tank & np.isnan(diameters_m)
        bounds = shapely.bounds(projection.project(table.geometries[is_unmeasured], table.crs))
        extents_m = (bounds[:, 2:] - bounds[:, :2]).mean(1) / scales[is_unmeasured]
        # The stored box does not grow with the rotation between two projections.
        stored_extents_m = (get_numbers(table, "width_m") + get_numbers(table, "height_m"))[
            is_unmeasured
        ] / 2
        diameters_m[is_unmeasured] = np.where(stored_extents_m > 0, stored_extents_m, extents_m)
        radii = np.where(is_tank, diameters_m / 2 * scales, 0)
        return cls(class_ids, geometries, get_centers(geometries), radii, scales)

    @property
    def diameters_m(self) -> Array:
        diameters_m: Array = np.where(self.radii > 0, 2 * self.radii / self.scales, np.nan)
        return diameters_m

    @property
    def areas_m2(self) -> Array:
        areas: Array = shapely.area(self.geometries) + np.pi * self.radii**2
        areas_m2: Array = np.where(areas > 0, areas / self.scales**2, np.nan)
        return areas_m2

    def select_rows(self, selection: Array) -> Self:
        return type(self)(*(getattr(self, field.name)[selection] for field in fields(self)))

    def translate(self, offsets: Array) -> Self:
        """Move each row by its (x, y) offset."""
        points, indices = shapely.get_coordinates(self.geometries, return_index=True)
        geometries = shapely.set_coordinates(self.geometries.copy(), points + offsets[indices])
        return replace(self, geometries=geometries, centers=self.centers + offsets)


def get_text_column(table: Table, field_name: str) -> Array:
    """Return a copy of the field as strings, with None where it is empty or absent."""
    if (values := table.get_column(field_name)) is None:
        return np.full(table.row_count, None, object)
    # NaN, which is unequal to itself, is the null of a numeric field.
    texts = [str(value) if value and value == value else None for value in values.tolist()]
    return np.array(texts, object)


def set_column(table: Table, field_name: str, values: Array) -> Table:
    """Replace the field in place, whatever its case, or append it."""
    name = next((name for name in table.columns if name.lower() == field_name), field_name)
    return replace(table, columns={**table.columns, name: values})
