"""Invalid input gives a one-line error and exit status 1, and preserves the existing output."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from rasterio import Affine

from dbf_plugin.cli.main import main
from dbf_plugin.core.model import get_bundled_model_directory

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")


def write_file(path, content):
    path.write_bytes(content)
    return path


def write_modified_model(directory, name, modify_bytes):
    model = shutil.copytree(get_bundled_model_directory(), directory / "bad-model")
    write_file(model / name, modify_bytes((model / name).read_bytes()))
    return model


def write_global_vrt(directory):
    size = 2**23
    return write_file(
        directory / "bad.vrt",
        f'<VRTDataset rasterXSize="{size}" rasterYSize="{size}"><SRS>EPSG:3857</SRS>'
        "<GeoTransform>-20037508, 4.777, 0, 20037508, 0, -4.777</GeoTransform>"
        '<VRTRasterBand dataType="Byte" band="1"/></VRTDataset>'.encode(),
    )


OPTIONS_BY_CAUSE = {
    "as both optical and SAR": lambda demo, directory: dict.fromkeys(
        ("optical", "sar"), demo.sar.save(directory / "bad.tif")
    ),
    "does not exist": lambda demo, directory: {"optical": directory / "bad.tif"},
    "cannot be read as a raster": lambda demo, directory: {
        "sar": write_file(directory / "bad.tif", b"not an image")
    },
    "truncated": lambda demo, directory: {
        "optical": write_file(directory / "bad.tif", demo.optical_path.read_bytes()[:200_000])
    },
    "no usable georeferencing": lambda demo, directory: {
        "sar": replace(demo.sar, crs=None, transform=None).save(directory / "bad.tif")
    },
    "do not overlap": lambda demo, directory: {
        "sar": demo.sar.with_transform(Affine.translation(900, 0)).save(directory / "bad.tif")
    },
    "check their CRSs": lambda demo, directory: {
        "sar": replace(demo.sar, crs="EPSG:32750").save(directory / "bad.tif")
    },
    "not swapped": lambda demo, directory: {
        "optical": demo.sar_path,
        "sar": demo.optical.save(directory / "bad.tif"),
    },
    "looks like SAR": lambda demo, directory: {
        "optical": demo.sar.with_pixels(demo.sar.pixels / 10 - 30).save(directory / "bad.tif")
    },
    "limit of 25 m": lambda demo, directory: {
        "sar": demo.sar.with_transform(Affine.scale(4)).save(directory / "bad.tif")
    },
    "limit of 1000 km": lambda demo, directory: {"optical": write_global_vrt(directory)},
    "no image data": lambda demo, directory: {
        "sar": demo.sar.with_pixels(demo.sar.pixels * np.nan).save(directory / "bad.tif")
    },
    "none is marked red": lambda demo, directory: {
        "optical": demo.optical.with_pixels(np.tile(demo.optical.pixels, (2, 1, 1)), float).save(
            directory / "bad.tif"
        )
    },
    "no band 7": lambda demo, directory: {
        "sar": demo.sar.save(directory / "bad.tif"),
        "sar-band": 7,
    },
    "download the file again": lambda demo, directory: {
        "optical": write_file(directory / "bad.zip", b"PK")
    },
    "as a vector file": lambda demo, directory: {
        "aoi": write_file(directory / "bad.geojson", b"{")
    },
    "holds no polygons": lambda demo, directory: {
        "aoi": write_file(directory / "bad.geojson", b'{"type":"Point","coordinates":[0,0]}')
    },
    "lies outside": lambda demo, directory: {
        "aoi": write_file(
            directory / "bad.geojson",
            b'{"type":"Polygon","coordinates":[[[0,0],[1,0],[1,1],[0,0]]]}',
        )
    },
    "not a complete model": lambda demo, directory: {"model": directory / "bad-model"},
    "is corrupt": lambda demo, directory: {
        "model": write_modified_model(
            directory, "model.safetensors", lambda data: data[:-9] + bytes(8) + b"x"
        )
    },
    "update DBF-YOLO": lambda demo, directory: {
        "model": write_modified_model(
            directory, "model.json", lambda data: data.replace(b'version": ', b'version": 9')
        )
    },
    "known extension": lambda demo, directory: {"output": directory / "bad.xlsx"},
    "directory does not exist": lambda demo, directory: {"output": directory / "bad" / "out.shp"},
    "not a database": lambda demo, directory: {
        "output": write_file(directory / "bad.gpkg", b"someone's notes" * 99)
    },
}


@pytest.mark.parametrize("cause", OPTIONS_BY_CAUSE)
def test_invalid_input_reports_cause_and_preserves_output(demo, tmp_path, capfd, cause):
    existing_output = write_file(tmp_path / "out.geojson", b"previous")
    options = {
        "optical": demo.optical_path,
        "sar": demo.sar_path,
        "output": existing_output,
        **OPTIONS_BY_CAUSE[cause](demo, tmp_path),
    }
    initial_files = set(tmp_path.iterdir())

    assert (
        main(["detect", "--overwrite", *(f"--{name}={value}" for name, value in options.items())])
        == 1
    )

    [message] = capfd.readouterr().err.splitlines()
    assert cause in message and str(tmp_path / "bad") in message and "; " in message
    assert existing_output.read_bytes() == b"previous" and set(tmp_path.iterdir()) == initial_files


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "No imagery"),
        (["--sar=a", "--confidence=50"], "from 0 to 1"),
        (["--sar=a"], "--overwrite"),
    ],
)
def test_invalid_settings_report_cause_and_preserve_output(tmp_path, capfd, arguments, cause):
    existing_output = write_file(tmp_path / "out.csv", b"previous")
    assert main(["detect", f"--output={existing_output}", *arguments]) == 1
    assert cause in capfd.readouterr().err and existing_output.read_bytes() == b"previous"
