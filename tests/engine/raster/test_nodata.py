from contextlib import ExitStack

import numpy as np
import pytest

from dbf_plugin.preprocessing.imagery import open_raster
from dbf_plugin.raster.geotiff import write_geotiff
from dbf_plugin.raster.nodata import detect_untagged_nodata
from dbf_plugin.raster.source import RasterSource

FILLS = [
    ("i2", -32767),
    ("i2", -10000),
    ("i2", -1),
    ("u2", 12345),
    ("u2", 65535),
    ("u1", 0),
    ("u1", 128),
    ("u1", 255),
    ("i4", 2**31 - 1),
    ("f4", -99999),
    ("f8", 0.5),
    ("f4", np.nan),
]


def generate_ground(dtype, size_px=240):
    return np.random.default_rng(0).integers(1, 120, (size_px, size_px, 3)).astype(dtype)


def detect_nodata(pixels, pixel_m=10):
    return detect_untagged_nodata(list(pixels.transpose(2, 0, 1).copy()), pixel_m)


@pytest.mark.parametrize(("dtype", "fill"), FILLS)
def test_fill_is_masked_exactly_in_every_window(tmp_path, dtype, fill):
    pixels = generate_ground(dtype)
    y, x = np.indices(pixels.shape[:2])
    fill_mask = x + y / 5 > 150
    pixels[fill_mask] = fill
    path = write_geotiff(tmp_path / "a.tif", pixels, 10)
    with ExitStack() as resources:
        raster = open_raster(RasterSource("optical", (str(path),)), resources)
        starts = np.random.default_rng(0).integers(0, 230, (12, 2))
        for start, stop in [*zip(starts, starts + 10, strict=True), ((0, 0), (240, 240))]:
            valid_mask = raster.read_window(np.array(start), np.array(stop)).valid_mask
            assert np.array_equal(valid_mask, ~fill_mask[start[1] : stop[1], start[0] : stop[0]])


def test_downsampled_read_excludes_pixels_mixed_with_fill(tmp_path):
    pixels = generate_ground("i2")
    pixels[:, 101:] = -32767
    path = write_geotiff(tmp_path / "a.tif", pixels, 10)
    with ExitStack() as resources:
        raster = open_raster(RasterSource("optical", (str(path),)), resources)
        values, valid_mask = raster.read_window(np.zeros(2, int), raster.georeference.size, 2)
    assert valid_mask[:, :50].all()
    assert values[valid_mask].min() > 0


@pytest.mark.parametrize(
    ("dtype", "value", "shape", "pixel_m"),
    [
        pytest.param("u1", 255, (40, 100), 10, id="saturated_roof"),
        pytest.param("u1", 255, (78, 100), 5, id="saturated_roof_on_fine_pixels"),
        pytest.param("u2", 4095, (30, 60), 10, id="saturated_12_bit_roof"),
        pytest.param("u1", 0, (12, 60), 10, id="shadow"),
        pytest.param("u1", 17, (60, 200), 10, id="calm_river"),
        pytest.param("f4", -30, (30, 200), 10, id="river_at_noise_floor"),
    ],
)
def test_small_constant_region_is_valid(dtype, value, shape, pixel_m):
    pixels = generate_ground(dtype)
    pixels[20 : 20 + shape[0], 20 : 20 + shape[1]] = value
    assert not detect_nodata(pixels, pixel_m).any()


def test_lake_with_one_level_of_noise_is_valid():
    pixels = np.full((240, 240, 3), 17, np.uint8)
    pixels[..., 2] += np.random.default_rng(0).random((240, 240)) < 0.02
    assert not detect_nodata(pixels).any()


@pytest.mark.parametrize("fill", [0, -32767])
@pytest.mark.parametrize("index", [np.s_[101, 30:95], np.s_[30:95, 101], np.s_[50:63, 71:84]])
def test_sliver_or_small_patch_of_extreme_value_is_masked(fill, index):
    pixels = generate_ground("i2")
    pixels[index] = fill
    assert np.array_equal(detect_nodata(pixels), pixels[..., 0] == fill)
