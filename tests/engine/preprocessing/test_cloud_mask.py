"""Stated cloud masks and per-pixel dates are read on the common grid."""

import shutil
from datetime import date

import numpy as np
import pytest
import rasterio
from affine import Affine
from raster_support import RGB, SIZE_PX, TRANSFORM, open_job, write_raster
from support import Image

from dbf_plugin.core.errors import NoOverlapError, UnusableRasterError

# 96 pixels of 10 m are 24 cells of 40 m. The north-west quarter is cloud.
EXPECTED_CELLS = np.pad(np.ones((12, 12)), (0, 12))
IS_CLOUD = np.kron(EXPECTED_CELLS, np.ones((4, 4)))
SCL = np.where(IS_CLOUD, 8 + np.arange(SIZE_PX) % 2, np.resize([3, 4, 6, 10, 11], SIZE_PX))


def read_cells(optical, **settings):
    with open_job(optical, **settings) as (imagery, notes):
        return imagery.cloud_mask.read_cells(imagery.layout.bounds), notes


def write_20_m_scl(path):
    return write_raster(path, [SCL[::2, ::2]], dtype="u1", transform=TRANSFORM @ Affine.scale(2))


@pytest.fixture
def optical(tmp_path):
    return write_raster(tmp_path / "optical.tif", RGB)


@pytest.mark.parametrize(
    ("values", "nodata"), [(IS_CLOUD, None), (IS_CLOUD * 255, None), (IS_CLOUD, 0), (SCL, 0)]
)
def test_mask_encodings(optical, values, nodata, tmp_path):
    mask = write_raster(tmp_path / "mask.tif", [values], dtype="u1", nodata=nodata)
    cells, notes = read_cells(optical, cloud_mask=mask)
    np.testing.assert_array_equal(cells, EXPECTED_CELLS)
    encoding = "SCL classes 8 and 9" if values is SCL else "nonzero pixels"
    assert f"Cloud mask: {encoding} of mask.tif." in notes


def test_mask_in_another_crs(optical, tmp_path):
    image = Image(IS_CLOUD[None].astype("u1"), "EPSG:32633", TRANSFORM).reproject("EPSG:4326")
    cells, _ = read_cells(optical, cloud_mask=image.save(tmp_path / "mask.tif"))
    np.testing.assert_array_equal(cells, EXPECTED_CELLS)


def test_cells_without_mask_data_are_unknown(optical, tmp_path):
    values = np.where(np.arange(SIZE_PX) < 8, 255, IS_CLOUD)[:80]
    mask = write_raster(tmp_path / "mask.tif", [values], dtype="u1", nodata=255)
    expected = EXPECTED_CELLS.copy()
    expected[20:] = expected[:, :2] = np.nan
    np.testing.assert_array_equal(read_cells(optical, cloud_mask=mask)[0], expected)


@pytest.mark.parametrize("values", [SCL % 5, IS_CLOUD * 4, SCL / 11, SCL * 9])
def test_ambiguous_mask_is_rejected(optical, values, tmp_path):
    with pytest.raises(UnusableRasterError, match="do not identify cloud"):
        read_cells(optical, cloud_mask=write_raster(tmp_path / "mask.tif", [values]))


def test_mask_of_another_area_is_rejected(optical, tmp_path):
    transform = TRANSFORM @ Affine.translation(500, 0)
    with pytest.raises(NoOverlapError, match="cloud mask"):
        read_cells(optical, cloud_mask=write_raster(tmp_path / "m.tif", [SCL], transform=transform))


@pytest.mark.parametrize("form", ["directory", "zip", "band_files"])
def test_scl_of_a_product_is_used(form, tmp_path):
    product = tmp_path / "S2A.SAFE"
    band_files = [
        write_raster(product / f"R10m/T33TVK_20210604_{name}_10m.tif", [plane])
        for name, plane in zip(("B04", "B03", "B02"), RGB, strict=True)
    ]
    write_20_m_scl(product / "R20m/T33TVK_20210604_SCL_20m.tif")
    archive = shutil.make_archive(tmp_path / "product", "zip", product)
    cells, notes = read_cells(
        {"directory": product, "zip": archive, "band_files": band_files}[form]
    )
    np.testing.assert_array_equal(cells, EXPECTED_CELLS)
    assert "Cloud mask: SCL classes 8 and 9 of T33TVK_20210604_SCL_20m.tif." in notes


def test_scl_of_another_scene_is_ignored(tmp_path):
    write_20_m_scl(tmp_path / "site_20210609_SCL.tif")
    with open_job(write_raster(tmp_path / "site_20210604.tif", RGB)) as (imagery, _):
        assert imagery.cloud_mask is None
    write_20_m_scl(tmp_path / "site_20210604_SCL.tif")
    np.testing.assert_array_equal(read_cells(tmp_path / "site_20210604.tif")[0], EXPECTED_CELLS)


def test_fetched_stack_provides_cloud_and_dates(tmp_path):
    names = ["red", "green", "blue", "SCL", "DATE_INDEX"]
    path = write_raster(tmp_path / "optical.tif", [*RGB, SCL, IS_CLOUD + 1], names, "u2", nodata=0)
    with rasterio.open(path, "r+") as raster:
        raster.update_tags(SOURCE_DATES="2024-06-01,2024-06-06")
    np.testing.assert_array_equal(read_cells(path)[0], EXPECTED_CELLS)
    with open_job(path) as (imagery, _):
        points = np.array(imagery.layout.bounds[:2]) + np.array([(95, 95), (97, 95), (-5, 0)])
        assert imagery.read_optical_dates(points) == [date(2024, 6, 6), date(2024, 6, 1), None]
