"""COG URLs and STAC items, served on loopback."""

import json
from datetime import date

import numpy as np
import pytest
from catalog_server import CatalogServer
from http_server import Fault, RangeServer
from raster_support import (
    RGB,
    VH,
    VV,
    assert_selected,
    open_job,
    read_selected_planes,
    write_raster,
)

from dbf_plugin.core.errors import UnusableRasterError
from dbf_plugin.raster.dates import read_acquisition_date
from dbf_plugin.raster.uris import strip_tokens

QUERY = "sig=head.SECRET.tail"


@pytest.fixture
def server(tmp_path):
    with RangeServer(tmp_path) as server:
        yield server


def write_item(directory, planes_by_key, **band_fields):
    assets = {}
    for key, plane in planes_by_key.items():
        write_raster(directory / f"{key}.tif", [plane], driver="COG")
        assets[key] = {"href": f"{key}.tif", "raster:bands": [band_fields if key != "scl" else {}]}
    properties = {"datetime": "2021-06-04T10:30:00Z"}
    item = {"type": "Feature", "id": "scene", "properties": properties, "assets": assets}
    (directory / "item.json").write_text(json.dumps(item))
    return directory / "item.json"


@pytest.mark.parametrize("prefix", ["", "/vsicurl/"])
def test_signed_band_urls_leak_no_token(prefix, server, tmp_path):
    server.required_query = QUERY
    base_url = prefix + server.url.replace("//", "//user:SECRET@")
    urls = []
    for name, plane in zip(("B04", "B03", "B02"), RGB, strict=True):
        write_raster(tmp_path / f"{name}.tif", [plane], driver="COG")
        urls.append(f"{base_url}/{name}.tif?{QUERY}")
    assert_selected(RGB, urls[::-1])
    with open_job(urls) as (imagery, notes):
        [raster] = imagery.rasters
        assert notes == ["Optical: bands B04, B03, B02 at 10 m."]
        assert raster.name == f"{prefix}{server.url}/B04.tif"
        assert raster.source.display_name == "B04"


def test_refused_url_is_reported_without_its_token(server):
    server.required_query = "sig=other"
    with pytest.raises(UnusableRasterError, match=r"403.*access token") as error:
        read_selected_planes(f"{server.url}/a.tif?{QUERY}")
    assert "SECRET" not in str(error.value)


def test_only_the_requested_area_is_downloaded(server, tmp_path):
    """The strip is 120 km long, and normalization reads about 10 km around each tile."""
    # Textured like land: white noise would start the wider search for land.
    values = np.random.default_rng(0).integers(100, 3000, (1, 64, 3072)).repeat(4, 1).repeat(4, 2)
    options = {"driver": "COG", "blocksize": 128, "compress": "none"}
    path = write_raster(tmp_path / "a.tif", values, dtype="u2", **options)
    extent = (460_000, 4_998_000, 461_000, 4_999_000)
    with open_job(f"{server.url}/a.tif", extent=extent) as (imagery, _):
        assert all(imagery.optical.read_patch(tile.window) for tile in imagery.layout.list_tiles())
    assert server.count_sent_bytes() < path.stat().st_size / 3
    assert not any(request.path.endswith("/") for request in server.requests)


@pytest.mark.parametrize("skip_count", [0, 1, 2])
def test_rate_limited_request_is_retried(skip_count, server, tmp_path, caplog):
    planes = np.tile(RGB, (1, 2, 2))
    write_raster(tmp_path / "a.tif", planes, driver="COG", blocksize=128, compress="none")
    server.faults.append(Fault("a.tif", 429, skip_count=skip_count))
    assert_selected(planes, f"{server.url}/a.tif?{QUERY}")
    assert "429" in caplog.text and "SECRET" not in caplog.text


@pytest.mark.parametrize("is_remote", [False, True])
def test_optical_item(is_remote, server, tmp_path):
    planes = np.array(RGB)
    planes[:, 5, 5] = 7
    assets = dict(zip(("red", "green", "blue", "scl"), [*planes, np.full_like(VH, 9)], strict=True))
    path = write_item(tmp_path, assets, scale=1e-4, offset=-0.1, nodata=7)
    uri = f"{server.url}/item.json" if is_remote else path
    server.faults.append(Fault("item.json", 429, headers={"Retry-After": 0}))
    assert_selected(np.where(planes == 7, 0, planes), uri)
    with open_job(uri) as (imagery, _):
        assert read_acquisition_date(imagery.rasters[0]) == date(2021, 6, 4)
        assert imagery.cloud_mask.read_cells(imagery.layout.bounds).min() == 1


def test_sar_item_provides_polarization_and_scale(server, tmp_path):
    vv, vh = 1000 * (10 * np.log10([VV, VH]) + 50)
    write_item(tmp_path, {"vv": vv, "vh": vh}, scale=0.001, offset=-50)
    with open_job(None, f"{server.url}/item.json") as (_, notes):
        assert notes == ["SAR: band VH at 10 m, read as decibels."]
    with pytest.raises(UnusableRasterError, match="no red, green and blue assets"):
        read_selected_planes(f"{server.url}/item.json")


def test_missing_item_is_reported(server):
    with pytest.raises(UnusableRasterError, match=r"as a STAC item \(HTTP 404\)"):
        read_selected_planes(f"{server.url}/collections/a/items/b?{QUERY}")


@pytest.mark.parametrize(
    ("uri", "expected"),
    [
        ("https://me:pw@example.org/a.tif?st=1&se=2&sp=r&sig=x%26y", "https://example.org/a.tif"),
        ("https://example.org/a?scene=7&X-Amz-Signature=x", "https://example.org/a?scene=7"),
        ("/vsicurl?url=http%3A//example.org/a%3Ftoken%3Dx", "/vsicurl?url=http://example.org/a"),
        ("data/a?token=1.tif", "data/a?token=1.tif"),
    ],
)
def test_strip_tokens_keeps_what_selects_the_image(uri, expected):
    assert strip_tokens(uri) == expected


def test_item_of_a_catalog_that_requires_tokens(tmp_path):
    optical = write_raster(tmp_path / "optical.tif", RGB)
    sar = write_raster(tmp_path / "sar.tif", [VH])
    with CatalogServer(tmp_path / "served") as server:
        server.add_pair(optical, sar, "2021-06-04")
        server.start_api()
        urls = [
            f"{server.catalog_url}/collections/{item['collection']}/items/{item['id']}"
            for item in server.items
        ]
        assert_selected([*RGB, VH], *urls)
        with open_job(*urls) as (imagery, notes):
            names = [raster.source.display_name for raster in imagery.rasters]
        assert names == [item["id"] for item in server.items]
        assert server.tokens and not any(token in str(notes) for token in server.tokens)
