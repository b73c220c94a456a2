"""A labeled image pair in memory, as used by training and evaluation."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ..arrays import Array
from ..geometry.grid import Window
from ..preprocessing.chip_reader import ChipReader
from ..preprocessing.radiometry import (
    build_identity_table,
    decode_brightness,
    estimate_stretch,
    normalize_image,
    split_into_blocks,
)
from .annotations import Label

CLEAR, UNCERTAIN, CLOUD = 0, 128, 255  # the values of a cloud mask


@dataclass
class Scene:
    """Images are (height, width, bands), as stored by their source; float SAR is in decibels."""

    name: str
    source: str
    pixel_m: float
    optical: Array | None
    sar: Array | None
    labels: list[Label] = field(default_factory=list)
    hard_negatives: list[Array] = field(default_factory=list)  # points or boxes
    crossings: list[Array] = field(default_factory=list)  # endpoints across unbridged water
    boxes_only: bool = False  # labels are axis-aligned boxes, which rotation would enlarge
    is_network_input: bool = False  # already normalized as part of a larger raster; 0 is nodata
    water_mask: Array | None = None  # 0 for land to 255 for water
    cloud_mask: Array | None = None
    polarization: str = ""
    sampling_weight: float = 1  # below 1 where several scenes show the same ground

    def to_training_input(self) -> "Scene":
        """Normalize images that are not uint8, since augmentation uses lookup tables."""
        if all(image is None or image.dtype == np.uint8 for image in (self.optical, self.sar)):
            return self
        return self.to_network_input()

    def to_network_input(self) -> "Scene":
        if self.is_network_input:
            return self
        optical = (
            None
            if self.optical is None
            else normalize_image(self.optical, self.optical.any(2), self.pixel_m)
        )
        sar = None
        if self.sar is not None:
            is_linear = self.sar.dtype == np.uint8
            amplitude = self.sar if is_linear else 10 ** (np.nan_to_num(self.sar) / 20)
            sar = normalize_image(amplitude, np.isfinite(self.sar[..., 0]), self.pixel_m)
        return replace(self, optical=optical, sar=sar, is_network_input=True)

    def create_readers(
        self, resolution_m: float
    ) -> tuple[ChipReader | None, ChipReader | None, Window]:
        """Return the optical and SAR readers of a network input, and the window that they fill."""
        bounds = Window.from_box(np.array([0, 0, *self.size * (self.pixel_m / resolution_m)]))
        optical, sar = (
            None if image is None else ChipReader(image, bounds)
            for image in (self.optical, self.sar)
        )
        return optical, sar, bounds

    @property
    def size(self) -> Array:
        """Width and height."""
        image = self.optical if self.optical is not None else self.sar
        assert image is not None
        return np.array(image.shape[1::-1])

    @cached_property
    def label_bounding_circles(self) -> tuple[Array, Array]:
        """The center and radius of each label's bounding circle."""
        boxes = np.array([label.box for label in self.labels]).reshape(-1, 2, 2)
        return boxes.mean(1), np.linalg.norm(np.diff(boxes, axis=1), axis=2) / 2

    @cached_property
    def brightness_tables(self) -> list[Array | None]:
        """Lookup tables from byte value to brightness: optical, then SAR."""
        return [
            None if image is None else self._build_brightness_table(image)
            for image in (self.optical, self.sar)
        ]

    def _build_brightness_table(self, image: Array) -> Array:
        values = build_identity_table(image.shape[2])
        if self.is_network_input:
            return decode_brightness(values.astype(np.uint8))
        return estimate_stretch(split_into_blocks(image)).to_brightness(values)
