"""Reads patches from an image in memory that is already normalized."""

from dataclasses import dataclass

from ..arrays import Array
from ..geometry.grid import CELL_PX, Window
from .patch import Patch


@dataclass(frozen=True)
class ChipReader:
    """`image` is scaled to fill `bounds`."""

    image: Array
    bounds: Window

    def read_patch(self, window: Window) -> Patch | None:
        patch = Patch.from_image(self.image, self.bounds.width, self.bounds.height)
        return patch.crop(*self.bounds.get_slices(window, CELL_PX))
