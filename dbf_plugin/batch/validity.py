"""Samples where images have data, because a SAR scene's extent includes its nodata collar."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np

from ..arrays import Array
from ..core.errors import DbfYoloError
from ..geometry.crs import WGS84, Projection
from ..preprocessing.imagery import open_raster
from ..raster.reader import Raster
from ..raster.source import RasterSource

SAMPLES_PER_AXIS = 10
SAMPLE_SIZE_PX = 8


def open_any_band(path: Path, modality: str, resources: ExitStack) -> Raster:
    # An explicit band skips automatic band selection, which rejects an ambiguous stack.
    return open_raster(RasterSource(modality, (str(path),), band_numbers=[1]), resources)


class ValiditySampler:
    """Caches its samples, because the optical images of a time series share their points."""

    def __init__(self) -> None:
        self._sar_masks: dict[tuple[Path, bytes], Array] = {}

    def measure_valid_fractions(self, optical_path: Path, sar_paths: list[Path]) -> Iterator[float]:
        """Yield the fraction of the optical image's data on which each SAR image has data."""
        with ExitStack() as resources:
            georeference = open_any_band(optical_path, "optical", resources).georeference
            pixels = (np.indices([SAMPLES_PER_AXIS] * 2).reshape(2, -1).T + 0.5) / SAMPLES_PER_AXIS
            points = georeference.to_map(pixels * georeference.size)
        points = Projection(georeference.crs, WGS84).forward(points)
        optical_mask = _sample_valid_mask(optical_path, "optical", points)
        for sar_path in sar_paths:
            key = (sar_path, points.tobytes())
            if key not in self._sar_masks:
                self._sar_masks[key] = _sample_valid_mask(sar_path, "sar", points)
            yield float((self._sar_masks[key] & optical_mask).sum() / max(optical_mask.sum(), 1))


def _sample_valid_mask(path: Path, modality: str, points_degrees: Array) -> Array:
    """Return whether the image has data at each point; it has none where it is unreadable."""
    valid_mask = np.zeros(len(points_degrees), bool)
    with suppress(DbfYoloError), ExitStack() as resources:
        raster = open_any_band(path, modality, resources)
        georeference = raster.georeference
        pixels = georeference.to_pixels(Projection(WGS84, georeference.crs).forward(points_degrees))
        for index in np.flatnonzero(((pixels >= 0) & (pixels < georeference.size)).all(1)):
            start = pixels[index].astype(int)
            stop = np.minimum(start + SAMPLE_SIZE_PX, georeference.size)
            valid_mask[index] = raster.read_window(start, stop).valid_mask.any()
    return valid_mask
