"""Small synthetic rasters, and a way to open them without running the network."""

from contextlib import ExitStack, contextmanager

import cv2
import numpy as np
from affine import Affine
from support import Image

from dbf_plugin import Job
from dbf_plugin.preprocessing.imagery import open_imagery

TRANSFORM = Affine(10, 0, 400_000, 0, -10, 5_000_000)
SIZE_PX = 96


def build_texture(seed, sigma_px=1.5, size_px=SIZE_PX):
    noise = np.random.default_rng(seed).normal(size=(size_px, size_px))
    noise = cv2.GaussianBlur(noise, (0, 0), sigma_px)
    return noise / noise.std()


def build_power(seed, mean):
    """Speckle of about four looks, as in Sentinel-1 GRD, on a common background."""
    speckle = np.random.default_rng(seed).gamma(4.4, 1 / 4.4, (SIZE_PX, SIZE_PX))
    return mean * speckle * np.exp(0.5 * build_texture(0, 6))


RED, GREEN, BLUE = (
    np.round(1500 + gain * build_texture(0) + 20 * build_texture(gain)) for gain in (300, 220, 150)
)
RGB = [RED, GREEN, BLUE]
INFRARED = np.round(3000 + 400 * build_texture(1))
VH, VV = build_power(2, 0.02), build_power(3, 0.1)


def write_raster(path, planes, names=None, dtype="f4", transform=TRANSFORM, tags=None, **options):
    """`tags` are dataset attributes, such as scales."""
    attributes = ({"descriptions": names} if names else {}) | (tags or {})
    image = Image(np.array(planes).astype(dtype), options.pop("crs", "EPSG:32633"), transform)
    return image.save(path, options.pop("driver", "GTiff"), attributes, **options)


@contextmanager
def open_job(*inputs, **settings):
    """Yield the imagery and the notes."""
    notes = []
    with ExitStack() as resources:
        yield open_imagery(Job(*inputs, align=False, **settings), 5, resources, notes.append), notes


def read_selected_planes(*inputs, **settings):
    """Return the stored values of the selected bands, optical first."""
    with open_job(*inputs, **settings) as (imagery, _):
        windows = [r.read_window(np.zeros(2, int), r.georeference.size) for r in imagery.rasters]
    return np.concatenate([window.values.transpose(2, 0, 1) for window in windows])


def assert_selected(expected_planes, *inputs, **settings):
    np.testing.assert_allclose(read_selected_planes(*inputs, **settings), expected_planes, 1e-6)
