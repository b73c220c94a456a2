import json

import pytest
from support import DATA

from dbf_plugin.core.errors import UnusableRasterError
from dbf_plugin.raster.stac_item import StacAsset, parse_stac_item

REAL_ITEMS = DATA.parent / "stac"
requires_real_items = pytest.mark.skipif(not REAL_ITEMS.is_dir(), reason="no recorded STAC items")
ITEM_URL = "https://example.org/items/a.json"


def parse_real_item(name):
    return parse_stac_item(json.loads((REAL_ITEMS / f"{name}.json").read_text()))


def parse_assets(assets, **properties):
    properties["datetime"] = "2024-06-01T23:30:00-02:00"
    return parse_stac_item({"id": "a", "properties": properties, "assets": assets}, ITEM_URL)


@requires_real_items
@pytest.mark.parametrize(
    ("name", "date", "offset"),
    [
        ("earth-search-s2-c1-l2a", "2025-07-31", -0.1),
        ("earth-search-s2-l2a", "2025-07-31", 0),
        ("planetary-s2-l2a", "2019-01-01", 0),
    ],
)
def test_real_optical_item(name, date, offset):
    item = parse_real_item(name)
    assert (str(item.acquisition_time.date()), item.polarization) == (date, None)
    for band, token in {"red": "B04", "green": "B03", "blue": "B02"}.items():
        asset = item.assets[band]
        assert token in asset.href.rpartition("/")[2]
        assert (asset.scale, asset.offset, asset.nodata) == (0.0001, offset, 0)
    assert "SCL" in item.assets["scl"].href
    assert item.assets["scl"].scale is None


@requires_real_items
@pytest.mark.parametrize(
    ("name", "polarization"),
    [("cdse-s1-grd", "vh"), ("earth-search-s1-grd", "hh"), ("planetary-s1-grd", "hv")],
)
def test_real_sar_item(name, polarization):
    item = parse_real_item(name)
    assert item.polarization == polarization
    assert item.assets[polarization].href.endswith(".tiff")
    assert not item.is_optical
    assert not item.is_terrain_corrected


def test_token_scope_is_storage_container_of_asset():
    item = parse_assets({})
    href = "https://sentinel1euwestrtc.blob.core.windows.net/sentinel1-grd-rtc/GRD/iw-vh.rtc.tiff"
    assert item.get_token_scope(href) == "sentinel1euwestrtc/sentinel1-grd-rtc"
    assert item.get_token_scope(ITEM_URL) is None


def test_baseline_implies_offset_and_time_is_utc():
    item = parse_assets({"B04": {"href": "b04.tif"}}, **{"s2:processing_baseline": "04.00"})
    assert item.assets == {
        "red": StacAsset("https://example.org/items/b04.tif", 1, 0.0001, -0.1, 0)
    }
    assert str(item.acquisition_time) == "2024-06-02 01:30:00+00:00"


def test_common_name_takes_precedence_over_asset_key():
    bands = [{"eo:common_name": "blue"}, {"eo:common_name": "red", "raster:scale": 2}]
    near_infrared = {"href": "nir.tif", "eo:bands": [{"common_name": "nir"}]}
    item = parse_assets({"B04": near_infrared, "image": {"href": "/image.tif", "bands": bands}})
    assert item.assets["red"] == StacAsset("https://example.org/image.tif", 2, 2)


@pytest.mark.parametrize("assets", [None, {"vh": {}}, {"vh": {"href": "file:///data/vh.tif"}}])
def test_invalid_item_is_refused(assets):
    with pytest.raises(UnusableRasterError, match="not a valid STAC item"):
        parse_assets(assets)
