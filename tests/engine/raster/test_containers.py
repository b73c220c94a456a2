"""Products, containers, path notations and mosaics are opened, or rejected with the cause."""

import json
import os
import shutil
import sys
from datetime import date

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from affine import Affine
from raster_support import (
    RGB,
    SIZE_PX,
    TRANSFORM,
    VH,
    VV,
    assert_selected,
    open_job,
    read_selected_planes,
    write_raster,
)
from rasterio.rpc import RPC

from dbf_plugin.core.errors import UnusableRasterError
from dbf_plugin.preprocessing.imagery import format_shift
from dbf_plugin.raster.dates import parse_name_date
from dbf_plugin.raster.source import read_file_versions

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")


def test_snap_header_opens_its_data_directory(tmp_path):
    for name, plane in (("Sigma0_VV", VV), ("Sigma0_VH", VH), ("localIncidenceAngle", VV)):
        write_raster(tmp_path / f"product.data/{name}.img", [plane], [name], driver="ENVI")
    header = tmp_path / "product.dim"
    header.write_text('<Dimap_Document><DATA_FILE_PATH href="product.data/Sigma0_VH.hdr"/>')
    assert_selected([VH], None, header)
    assert any(path.endswith("VH.img") for path, *_ in read_file_versions([str(header)]))


@pytest.mark.parametrize(("name", "driver"), [("cube.nc", "netCDF"), ("cube.zarr", "Zarr")])
def test_variables_are_read_as_bands(name, driver, tmp_path):
    rasterio.shutil.copy(write_raster(tmp_path / "a.tif", RGB), tmp_path / name, driver=driver)
    assert_selected(RGB, tmp_path / name)


def test_netcdf_variables_are_selected_by_name(tmp_path):
    source = write_raster(tmp_path / "a.tif", [*RGB[::-1], VV, VH])
    with rasterio.open(source, "r+") as raster:
        for index, name in enumerate(("blue", "green", "red", "vv", "vh"), 1):
            raster.update_tags(index, long_name=name)
    rasterio.shutil.copy(source, tmp_path / "cube.nc", driver="netCDF")
    assert_selected([*RGB, VH], tmp_path / "cube.nc", tmp_path / "cube.nc")


def test_zarr_as_written_by_xarray(tmp_path):
    centers = np.arange(SIZE_PX) * 10.0 + 5
    arrays = {
        name: (plane, ["y", "x"], {})
        for name, plane in zip(("B04", "B03", "B02"), RGB, strict=True)
    } | {
        "x": (400_000 + centers, ["x"], {}),
        "y": (5_000_000 - centers, ["y"], {}),
        "spatial_ref": (np.zeros(()), [], {"crs_wkt": rasterio.CRS.from_epsg(32633).to_wkt()}),
    }
    layout = {"zarr_format": 2, "dtype": "<f8", "order": "C"}
    layout |= dict.fromkeys(("compressor", "filters", "fill_value"))
    for name, (values, dimensions, attributes) in arrays.items():
        (directory := tmp_path / name).mkdir()
        shapes = {"shape": values.shape, "chunks": values.shape}
        (directory / ".zarray").write_text(json.dumps(layout | shapes))
        (directory / ".zattrs").write_text(
            json.dumps({"_ARRAY_DIMENSIONS": dimensions} | attributes)
        )
        (directory / (".".join("0" * values.ndim) or "0")).write_bytes(values.tobytes())
    (tmp_path / ".zgroup").write_text('{"zarr_format": 2}')
    assert_selected(RGB, tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems require Unicode file names")
def test_latin1_path_is_read_with_its_sidecars(tmp_path):
    write_raster(tmp_path / "plain/a.img", RGB, driver="ENVI")
    stem = os.fsdecode(b"caf\xe9")
    directory = (tmp_path / "plain").rename(tmp_path / stem)
    for suffix in (".img", ".hdr"):
        (directory / f"a{suffix}").rename(directory / f"{stem}{suffix}")
    assert_selected(RGB, directory / f"{stem}.img")
    with open_job(directory / f"{stem}.img") as (imagery, _):
        assert imagery.rasters[0].source.display_name == "caf\ufffd"
        assert len(read_file_versions(imagery.list_files())) == 2


@pytest.mark.parametrize("member", ["", "/bands", "/stack.tif"])
def test_vsizip_paths(member, tmp_path):
    write_raster(tmp_path / "files/stack.tif", RGB)
    for name, plane in zip(("B04", "B03", "B02"), RGB, strict=True):
        write_raster(tmp_path / f"files/bands/{name}.tif", [plane])
    archive = shutil.make_archive(tmp_path / "a", "zip", tmp_path / "files")
    assert_selected(RGB, f"/vsizip/{archive}{member}")
    assert [path for path, *_ in read_file_versions([f"/vsizip/{archive}{member}"])] == [archive]


def test_qgis_open_options_are_applied(tmp_path):
    path = write_raster(tmp_path / "a.tif", RGB)
    (tmp_path / "a.tfw").write_text("10\n0\n0\n-10\n410005\n4999995\n")
    for suffix, expected_x in (
        ("", 400_480),
        ("|option:GEOREF_SOURCES=WORLDFILE,INTERNAL", 410_480),
    ):
        with open_job(f"{path}{suffix}") as (imagery, _):
            assert imagery.rasters[0].georeference.center_x == expected_x
            assert imagery.rasters[0].source.redacted_file_names == ["a.tif"]


def test_30_m_sar_is_accepted_only_beside_optical(tmp_path):
    sar = write_raster(tmp_path / "sar.tif", [VH], transform=TRANSFORM @ Affine.scale(3))
    with open_job(write_raster(tmp_path / "a.tif", RGB), sar) as (_, notes):
        assert "30 m are too coarse to use alone" in notes[0]
    with pytest.raises(UnusableRasterError, match="limit of 25 m"):
        read_selected_planes(None, sar)


def test_rpc_only_image_is_rejected(tmp_path):
    one, along, up = np.eye(20)[:3].tolist()
    rpcs = RPC(0, 100, 45, 0.01, one, up, 48, 48, 14, 0.01, one, along, 48, 48)
    path = write_raster(tmp_path / "a.tif", RGB, crs=None, transform=None, rpcs=rpcs)
    with pytest.raises(UnusableRasterError, match="orthorectify"):
        read_selected_planes(path)


@pytest.mark.parametrize(
    ("crs", "transform", "units"),
    [
        ("EPSG:32611", Affine(9e-5, 0, -118.3, 0, -9e-5, 33.9), "degrees"),
        ("EPSG:3857", Affine(9e-5, 0, 151.2, 0, -9e-5, -33.9), "degrees"),
        ("EPSG:4326", TRANSFORM, "meters"),
    ],
)
def test_crs_that_contradicts_the_coordinates_is_rejected(crs, transform, units, tmp_path):
    with pytest.raises(UnusableRasterError, match=f"are in {units}.*assign its true CRS"):
        read_selected_planes(write_raster(tmp_path / "a.tif", RGB, crs=crs, transform=transform))


@pytest.mark.parametrize("form", ["sparse", "compressed", "vrt"])
def test_empty_parts_of_a_mosaic_have_no_tiles(form, tmp_path):
    size_px, origins = 4608, [(100, 100), (3700, 4200)]
    path = tmp_path / "mosaic.tif"
    if form == "vrt":
        write_raster(tmp_path / "a.tif", RGB[:1], dtype="u2")
        size = f'xSize="{SIZE_PX}" ySize="{SIZE_PX}"'
        sources = "".join(
            '<SimpleSource><SourceFilename relativeToVRT="1">a.tif</SourceFilename>'
            f'<SrcRect xOff="0" yOff="0" {size}/><DstRect xOff="{x}" yOff="{y}" {size}/>'
            "</SimpleSource>"
            for x, y in origins
        )
        (path := tmp_path / "mosaic.vrt").write_text(
            f'<VRTDataset rasterXSize="{size_px}" rasterYSize="{size_px}"><SRS>EPSG:32633</SRS>'
            f"<GeoTransform>{str(TRANSFORM.to_gdal())[1:-1]}</GeoTransform>"
            f'<VRTRasterBand dataType="UInt16">{sources}</VRTRasterBand></VRTDataset>'
        )
    else:
        options = {"tiled": True, "compress": "deflate", "sparse_ok": form == "sparse"}
        with rasterio.open(
            path, "w", "GTiff", size_px, size_px, 1, "EPSG:32633", TRANSFORM, "uint16", **options
        ) as raster:
            for x, y in origins:
                raster.write(RGB[0].astype("u2"), 1, window=((y, y + SIZE_PX), (x, x + SIZE_PX)))
    with open_job(path) as (imagery, _):
        cores = np.array([tile.core for tile in imagery.layout.list_tiles()])
        corners = [TRANSFORM @ (x + d, y + d) for x, y in origins for d in (0, SIZE_PX)]
        for point in imagery.layout.grid.to_pixels(np.array(corners)):
            assert ((cores[:, :2] <= point) & (point < cores[:, 2:])).all(1).any()
    assert len(cores) <= 8  # of 100


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("site_20210604.tif", date(2021, 6, 4)),
        ("2021-06-04-00_00_2021-06-04-23_59_B04.tiff", date(2021, 6, 4)),
        ("site 2021_06_04.tif", date(2021, 6, 4)),
        ("site_20210604103021.tif", date(2021, 6, 4)),
        ("S2A_MSIL2A_20210604T103021_N0300_R108_T32TQM_20230101T000000.zip", date(2021, 6, 4)),
        ("LC08_L2SP_041036_20210604_20210614_02_T1_SR_B4.TIF", date(2021, 6, 4)),
        ("median_20210601_20210831.tif", None),
        ("order_1202106049.tif", None),
        ("site_20210231.tif", None),
    ],
)
def test_date_in_file_name(name, expected):
    assert parse_name_date(name) == expected


@pytest.mark.parametrize(
    ("shift_m", "expected"), [((-45, 10), "45 m west and 10 m north"), ((-0.0, -30), "30 m south")]
)
def test_shift_is_described_by_direction(shift_m, expected):
    assert format_shift(np.array(shift_m)) == expected
