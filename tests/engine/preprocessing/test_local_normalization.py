"""The stretch at a location depends only on the similar land around it."""

from contextlib import ExitStack

import cv2
import numpy as np
import pytest
from support import compute_agreement_f1

from dbf_plugin import Job, detect
from dbf_plugin.geometry.grid import Window
from dbf_plugin.preprocessing.imagery import open_imagery
from dbf_plugin.preprocessing.radiometry import (
    encode_brightness,
    estimate_stretch,
    normalize_image,
    normalize_window,
    split_into_blocks,
)
from dbf_plugin.preprocessing.stretch_field import StretchField
from dbf_plugin.raster.geotiff import write_geotiff

SIZE_PX = 330  # not a multiple of the cell size, so that a seam crosses cells


def generate_noise(sigma, width=SIZE_PX, seed=0):
    noise = np.random.default_rng(seed).normal(size=(SIZE_PX, width)).astype(np.float32)
    noise = cv2.GaussianBlur(noise, (0, 0), sigma)
    return (noise / noise.std())[..., None]


def generate_land(width=SIZE_PX):
    """Reflectance with structure at several scales."""
    noise = sum(generate_noise(sigma, width, seed) for seed, sigma in enumerate((1, 2, 5)))
    return 300 + 900 * np.exp(0.25 * noise)


def generate_speckled_water(width):
    return 300 + 150 * np.abs(generate_noise(0.7, width, 5) + 1j * generate_noise(0.7, width, 6))


def normalize(values, pixel_m=10):
    return normalize_image(values, np.ones(values.shape[:2], bool), pixel_m).astype(int)


NEIGHBORS = {
    "snow": lambda: 500 + 7000 * np.clip(0.7 + 0.5 * generate_noise(1.5), 0, 1),
    "desert": lambda: 4000 + 200 * generate_noise(2),
    "cloud": lambda: 7000 + 600 * generate_noise(15),
    "sea": lambda: generate_speckled_water(SIZE_PX),
    "brighter_seam": lambda: 3 * generate_land()[::-1],
    "darker_seam": lambda: generate_land()[::-1] / 3,
}


@pytest.mark.parametrize("name", NEIGHBORS)
def test_neighbor_does_not_change_land(name):
    land = generate_land()
    actual = normalize(np.hstack([land, NEIGHBORS[name]()]))[:, :SIZE_PX]
    # 8 levels are a 10% change in brightness. The last 640 m blend with the neighbor.
    assert np.abs(actual - normalize(land))[:, :-64].mean() < 8


def test_uniform_land_is_close_to_single_stretch():
    land = generate_land()
    expected = encode_brightness(estimate_stretch(split_into_blocks(land)).to_brightness(land))
    assert np.abs(normalize(land) - expected).mean() < 8


def test_result_is_invariant_to_gain_and_offset():
    land = generate_land()
    assert np.abs(normalize(land / 1e4 + 0.1) - normalize(land)).mean() < 1


def test_wide_cloud_stays_bright_and_wide_sea_dark():
    cloud, sea = 7000 + 600 * generate_noise(15, 2500), generate_speckled_water(2500)
    image = normalize(np.hstack([cloud, generate_land(), sea]))
    assert image[:, :2500].min() > 220
    assert np.abs(image[:, 2500:-2500] - normalize(generate_land())).mean() < 8
    assert image[:, -2500:].mean(0).max() < 40


@pytest.mark.parametrize("shape", [(1, 1, 3), (5, 70, 1), (64, 64, 3)])
@pytest.mark.parametrize("pixel_m", [1, 10])
def test_zero_is_reserved_for_nodata(shape, pixel_m):
    values = np.random.default_rng(0).uniform(0, 1, shape)
    valid_mask = np.ones(shape[:2], bool)
    valid_mask[:, 40:], values[:, 40:] = False, np.nan
    image = normalize_image(values, valid_mask, pixel_m)
    assert image.dtype == np.uint8
    assert np.array_equal(image > 0, np.broadcast_to(valid_mask[..., None], shape))


def test_window_matches_whole_image_and_reads_only_nearby():
    values = generate_land(4000) * np.linspace(1, 4, 4000, dtype=np.float32)[:, None]
    valid_mask, expected = np.ones(values.shape[:2], bool), normalize(values)
    for left, top in np.random.default_rng(0).integers(0, (3900, 230), (6, 2)):
        columns = []

        def read_window(start, stop, columns=columns):
            columns.extend([start[1], stop[1]])
            window = tuple(map(slice, start, stop))
            return values[window], valid_mask[window]

        field = StretchField(read_window, values.shape, pytest.fail)
        window = np.s_[top : top + 100, left : left + 100]
        start = np.array([top, left])
        actual = normalize_window(values[window], valid_mask[window], field, start, 1)
        assert np.array_equal(actual, expected[window])
        assert np.abs(np.array(columns) - left - 50).max() < 1400


def test_detection_input_matches_training_input(tmp_path):
    values = np.hstack([generate_land(), NEIGHBORS["snow"]()]) * (1, 0.9, 0.7)
    values = values.astype(np.uint16)
    job = Job(write_geotiff(tmp_path / "a.tif", values, 10))
    with ExitStack() as resources:
        imagery = open_imagery(job, 5, resources, print)
        left, top, right, bottom = imagery.layout.bounds
        patch = imagery.optical.read_patch(Window(left - 32, top - 32, right + 32, bottom + 32))
    assert np.array_equal(patch.image, normalize(values))


@pytest.mark.parametrize("modality", ["optical", "sar"])
def test_brighter_half_of_mosaic_preserves_detections(demo, modality, tmp_path):
    image = getattr(demo, modality)
    pixels = image.pixels.astype(np.uint16) * 12
    mosaic = image.with_pixels(np.concatenate([pixels, 3 * pixels[..., ::-1]], 2))
    _, height, width = pixels.shape
    extent = (*image.transform @ (0, height), *image.transform @ (width, 0))
    job = demo.build_job(extent=extent, **{modality: mosaic.save(tmp_path / "a.tif")})
    assert compute_agreement_f1(detect(job).targets, demo.result.targets) >= 0.9
