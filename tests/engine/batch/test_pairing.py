import numpy as np
import pytest
import rasterio.shutil
from rasterio import Affine

from dbf_plugin import DbfYoloError
from dbf_plugin.batch.pair_list import read_pairs
from dbf_plugin.batch.pairing import pair_directories


@pytest.mark.parametrize(
    "text",
    [
        "optical,sar\na b.tif,c.tif",
        "\ufeffMy survey\r\n\r\n SAR ; Optical ;notes\r\nc.tif; a b.tif;x,y\r\n;;\r\n",
        'optical\tsar\n"""a b.tif"""\tc.tif\n# comment\tz.tif\n',
    ],
)
def test_pair_list_accepts_csv_dialects(tmp_path, text):
    (tmp_path / "pairs.csv").write_text(text, "utf-8")
    [pair] = read_pairs(tmp_path / "pairs.csv")
    assert (pair.optical, pair.sar) == (tmp_path / "a b.tif", tmp_path / "c.tif")


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (b"a.tif,b.tif", "no header"),
        (b"optical,sar\na,b.tif,c.tif", "Line 2"),
        (b"optical,sar\n\xe9,", "UTF-8"),
    ],
)
def test_malformed_pair_list_is_rejected(tmp_path, content, expected_message):
    (tmp_path / "pairs.csv").write_bytes(content)
    with pytest.raises(DbfYoloError, match=expected_message):
        read_pairs(tmp_path / "pairs.csv")


def test_directories_are_paired_by_overlap_then_date(demo, tmp_path):
    def save_shifted(image, name, x_offset_px=0):
        return image.with_transform(Affine.translation(x_offset_px, 0)).save(tmp_path / name)

    paired_optical = save_shifted(demo.optical, "o/S2A_20240310T100000.tif")
    unpaired_optical, undated_optical = (
        save_shifted(demo.optical, "o/alone.tif", 9000),
        save_shifted(demo.optical, "o/undated.tif"),
    )
    nearest_sar = demo.sar.reproject("EPSG:4326", 1).save(tmp_path / "s/S1A_20240307T050000.tif")
    save_shifted(demo.sar, "s/S1A_20240320T050000.tif")
    save_shifted(demo.sar, "s/S1A_20240310T050000.tif", 400)
    (tmp_path / "s/broken.tif").write_text("not an image")
    pairs = pair_directories(tmp_path / "o", tmp_path / "s", tmp_path / "out")
    assert [(pair.optical, pair.sar) for pair in pairs[:3]] == [
        (paired_optical, nearest_sar),
        (unpaired_optical, None),
        (undated_optical, None),
    ]
    assert [bool(pair.error_message) for pair in pairs] == [False, False, True, True]


@pytest.mark.parametrize(
    "uri",
    [
        "http://127.0.0.1/a//B04.tif?token=x/y.z",
        "/vsicurl/http://127.0.0.1/B04.tif?token=x",
        "s3://bucket/B04.tif",
        "/vsizip//data/a.zip/B04.tif",
    ],
)
def test_pair_list_keeps_uris_unchanged(tmp_path, uri):
    (tmp_path / "pairs.csv").write_text(f"optical,sar\n{uri},")
    [pair] = read_pairs(tmp_path)
    assert (pair.name, pair.optical) == ("B04", uri)


def test_fetched_directories_are_read_as_they_are(tmp_path):
    for name in ("june", "may"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "pairs.csv").write_text(f"name,optical,sar\n{name},optical.tif,sar.tif")
    june, may = read_pairs(tmp_path)
    assert (june.sar, may.optical) == (tmp_path / "june/sar.tif", tmp_path / "may/optical.tif")
    assert pair_directories(tmp_path / "may", tmp_path / "may", tmp_path / "out") == [may]


def test_sar_image_without_data_on_the_optical_image_is_not_selected(demo, tmp_path):
    demo.optical.save(tmp_path / "o/S2A_20240310T100000.tif")
    collar = np.concatenate([np.zeros_like(demo.sar.pixels), demo.sar.pixels], 2)
    demo.sar.with_pixels(collar).save(tmp_path / "s/S1A_20240311T050000.tif", nodata=0)
    expected = demo.sar.save(tmp_path / "s/S1A_20240315T050000.tif")
    demo.sar.save(tmp_path / "s/S1A_20240320T050000.tif")
    [pair] = pair_directories(tmp_path / "o", tmp_path / "s", tmp_path / "out")
    assert pair.sar == expected


def test_directory_lists_each_product_once(demo, tmp_path):
    demo.sar.save(tmp_path / "plain.tif")
    directory = tmp_path / "s"
    demo.sar.save(directory / "snap.data/Sigma0_VH.img", "ENVI")
    (directory / "snap.dim").write_text('<DATA_FILE_PATH href="snap.data/Sigma0_VH.hdr"/>')
    rasterio.shutil.copy(tmp_path / "plain.tif", directory / "cube.nc", driver="netCDF")
    rasterio.shutil.copy(tmp_path / "plain.tif", directory / "store.zarr", driver="Zarr")
    (directory / "out").mkdir()
    pairs = pair_directories(None, directory, directory / "out")
    assert [(pair.name, pair.error_message) for pair in pairs] == [
        (name, "") for name in ("cube", "snap", "store")
    ]
