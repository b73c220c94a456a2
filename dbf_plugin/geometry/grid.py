"""The metric grid that both sensors are resampled to."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from ..arrays import Array
from .boxes import contains_boxes

if TYPE_CHECKING:
    from pyproj import CRS

# The network's coarsest stride. Windows start on multiples of it, so all share one cell grid.
CELL_PX = 32
FINEST_CELL_PX = 8


class Window(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int

    @property
    def width(self) -> int:
        return self.right - self.left

    @property
    def height(self) -> int:
        return self.bottom - self.top

    def contains(self, other: "Window") -> bool:
        return bool(contains_boxes(np.array(self), np.array(other)))

    def get_slices(self, inner: "Window", cell_px: int = 1) -> tuple[slice, slice]:
        """Return the rows and columns of `inner` in an array of this window's cells."""
        left, top, right, bottom = (np.subtract(inner, self[:2] * 2) // cell_px).tolist()
        return slice(top, bottom), slice(left, right)

    @classmethod
    def from_box(cls, box: Array) -> Self:
        """Return the smallest cell-aligned window that contains `box`."""
        cells = np.concatenate([np.floor(box[:2] / CELL_PX), np.ceil(box[2:] / CELL_PX)])
        return cls(*(cells.astype(int) * CELL_PX).tolist())


@dataclass(frozen=True)
class Grid:
    """North-up pixels from a UTM zone's origin, independent of the source CRS and transform."""

    crs: "CRS"
    resolution_m: float

    @classmethod
    def from_lon_lat(cls, lon: float, lat: float, resolution_m: float) -> Self:
        """Create the grid of the UTM zone that contains the point."""
        from pyproj import CRS  # training from a pack imports this module without pyproj

        zone = int((lon + 180) % 360 // 6) + 1
        return cls(CRS.from_epsg((32600 if lat >= 0 else 32700) + zone), resolution_m)

    def to_map(self, pixels: Array) -> Array:
        return pixels * (self.resolution_m, -self.resolution_m)

    def to_pixels(self, points: Array) -> Array:
        return points / (self.resolution_m, -self.resolution_m)
