import numpy as np
import pytest

from dbf_plugin.preprocessing.radiometry import (
    decode_brightness,
    encode_brightness,
    estimate_stretch,
    split_into_blocks,
)


def normalize_land(land, backgrounds):
    stretch = estimate_stretch(split_into_blocks(np.vstack([land, *backgrounds])))
    return encode_brightness(stretch.to_brightness(land)).astype(int)


@pytest.mark.parametrize("level", [(20, 31, 38), 250], ids=["sea", "cloud"])
@pytest.mark.parametrize("background_ratio", [9, 99])
def test_stretch_is_robust_to_dominant_sea_or_cloud(scene, level, background_ratio):
    land = scene.optical[128:]
    background = np.random.default_rng(0).normal(level, 0.7, land.shape).astype(np.uint8)
    assert (
        np.abs(
            normalize_land(land, [background] * background_ratio) - normalize_land(land, [])
        ).mean()
        < 8
    )


def test_brightness_encoding_round_trips_and_reserves_nodata():
    values = np.arange(1, 255, dtype=np.uint8).reshape(-1, 1, 1)
    assert np.array_equal(encode_brightness(decode_brightness(values)), values)
    assert encode_brightness(np.array([-5.0, 1e30])).tolist() == [1, 255]
