from contextlib import ExitStack

import numpy as np
import pytest
import rasterio
from affine import Affine

from dbf_plugin.preprocessing.imagery import open_raster
from dbf_plugin.preprocessing.radiometry import BLOCK_SIZE_PX
from dbf_plugin.preprocessing.sampling import sample_blocks
from dbf_plugin.raster.geotiff import write_geotiff
from dbf_plugin.raster.source import RasterSource


def count_sampled_blocks(path):
    with ExitStack() as resources:
        raster = open_raster(RasterSource("optical", (str(path),)), resources)
        return len(sample_blocks(raster, np.zeros(2, int), raster.georeference.size))


def test_narrow_raster_is_sampled_completely(tmp_path):
    pixels = np.random.default_rng(0).integers(1, 250, (1280, 320, 3), np.uint8)
    path = write_geotiff(tmp_path / "strip.tif", pixels, 10)
    assert count_sampled_blocks(path) == 1280 * 320 // BLOCK_SIZE_PX**2


@pytest.mark.parametrize("size_px", [2600, 40_000], ids=["overview", "metadata"])
def test_small_scene_in_empty_mosaic_is_sampled_completely(tmp_path, size_px):
    pixels = np.random.default_rng(0).integers(1, 250, (1, 152, 152), np.uint8)
    profile = {"crs": "EPSG:32611", "transform": Affine(10, 0, 370000, 0, -10, 3750000)}
    profile |= {"dtype": "uint8", "tiled": True, "sparse_ok": True}
    with rasterio.open(tmp_path / "a.tif", "w", "GTiff", size_px, size_px, 1, **profile) as raster:
        raster.write(pixels, window=((320, 472), (320, 472)))
    assert count_sampled_blocks(tmp_path / "a.tif") == (152 // BLOCK_SIZE_PX) ** 2
