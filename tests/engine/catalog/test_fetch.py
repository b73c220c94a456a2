import json
import math
import subprocess
import sys
import time
from dataclasses import asdict
from datetime import timedelta

import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
from affine import Affine
from catalog_server import CatalogServer
from http_server import Fault, RangeServer
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp
from rasterio.transform import array_bounds
from rasterio.warp import transform, transform_geom
from support import ROOT, RecordingFeedback, run_cli, write_layer

from dbf_plugin import Job, detect
from dbf_plugin.batch.pair_list import read_pairs
from dbf_plugin.catalog import download, search
from dbf_plugin.catalog.clouds import CLOUD_MARGIN_PX
from dbf_plugin.catalog.fetch import fetch_pair
from dbf_plugin.catalog.pairs import list_pairs
from dbf_plugin.core.errors import DbfYoloError, InvalidSettingError
from dbf_plugin.core.fetch_job import FetchJob, ListPairsJob
from dbf_plugin.core.locking import lock_output

CRS = "EPSG:32631"
WEST, NORTH, SIZE_PX = 500_000, 5_000_000, 256
EXTENT = (WEST, NORTH - 10 * SIZE_PX, WEST + 10 * SIZE_PX, NORTH)
GENERATOR = np.random.default_rng(0)
RGB = GENERATOR.integers(1, 3000, (3, SIZE_PX, SIZE_PX), np.uint16)  # reflectance * 10000
BACKSCATTER = GENERATOR.uniform(0.01, 1, (SIZE_PX, SIZE_PX)).astype(np.float32)
BEST_PAIR, CLOUDY_PAIR = "20240606T1030_20240607T1730", "20240601T1030_20240607T1730"


def build_transform(column=0, row=0, pixel_m=10):
    return Affine(pixel_m, 0, WEST + 10 * column, 0, -pixel_m, NORTH - 10 * row)


def add_optical(server, name, date, pixels, scl, baseline, column=0, **properties):
    rasters = {
        key: (band, CRS, build_transform(column))
        for key, band in zip(("B04", "B03", "B02"), pixels, strict=True)
    }
    rasters["SCL"] = (scl, CRS, build_transform(column, pixel_m=20))
    properties["s2:processing_baseline"] = baseline
    server.add_item(name, "sentinel-2-l2a", f"{date}T10:30:00Z", rasters, properties, blocksize=128)


def compute_grd_amplitude(x, y):
    return 100 + (x - WEST + 2000) / 2 + (NORTH - y + 2000)


def add_grd(server):
    """Add a rotated, curved swath whose values are a linear function of the map coordinates."""

    def to_map(column, row):
        x, y = build_transform(-60, -20) @ Affine.rotation(-10) @ (column, row)
        return x + 100 * np.sin(row / 80), y

    rows, columns = np.mgrid[:400, :400] + 0.5
    pixels = compute_grd_amplitude(*to_map(columns, rows)).round().astype(np.uint16)
    rows, columns = np.mgrid[:401:40, :401:40].reshape(2, -1)
    degrees = transform(CRS, "EPSG:4326", *to_map(columns, rows))
    gcps = [GroundControlPoint(*point) for point in zip(rows, columns, *degrees, strict=True)]
    footprint = shapely.multipoints(np.transpose(degrees)).convex_hull
    rasters = {"vh": (pixels, "EPSG:4326", gcps)}
    properties = {"sat:orbit_state": "ascending"}
    server.add_item("grd", "sentinel-1-grd", "2024-06-07T17:30:00Z", rasters, properties, footprint)


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    with CatalogServer(tmp_path_factory.mktemp("catalog")) as server:
        clear = np.full((SIZE_PX // 2,) * 2, 4, np.uint8)
        cloudy, partly_cloudy = clear.copy(), clear.copy()
        cloudy[:64], partly_cloudy[:32] = 9, 8
        # The tile's stated cloud cover contradicts that of the area.
        add_optical(server, "a", "2024-06-01", RGB + 1000, cloudy, "05.10", **{"eo:cloud_cover": 1})
        add_optical(server, "b", "2024-06-03", RGB + 1003, partly_cloudy, "05.10")
        # Two overlapping tiles, with and without the offset of 1000.
        add_optical(server, "west", "2024-06-06", RGB[..., :160] + 1006, clear[:, :80], "05.10")
        add_optical(server, "east", "2024-06-06", RGB[..., 128:] + 6, clear[:, 64:], "03.01", 128)
        for index, (first_row, last_row) in enumerate([(0, 160), (100, 256)]):
            pixels = BACKSCATTER[first_row:last_row].copy()
            pixels[140 if index == 0 else len(pixels) :] = -32768
            rasters = {key: (pixels, CRS, build_transform(row=first_row)) for key in ("vv", "vh")}
            timestamp = f"2024-06-07T17:30:{25 * index:02}Z"
            properties = {"sat:orbit_state": "ascending", "sar:instrument_mode": "IW"}
            server.add_item(
                f"slice{index}", "sentinel-1-rtc", timestamp, rasters, properties, nodata=-32768
            )
        add_grd(server)
        rasters = {"hv": (BACKSCATTER, CRS, build_transform())}
        properties = {"sar:instrument_mode": "EW"}
        server.add_item("coarse", "sentinel-1-grd", "2024-06-06T06:00:00Z", rasters, properties)
        server.start_api()
        yield server


@pytest.fixture
def server(shared_server, monkeypatch):
    monkeypatch.setattr(download, "RETRY_DELAY_SECONDS", 0)
    shared_server.reset_state()
    return shared_server


def build_settings(server, **changes):
    settings = {"date": "2024-06-01/2024-06-10", "extent": EXTENT, "extent_crs": CRS}
    return settings | {"catalog": server.catalog_url} | changes


def run_fetch(server, directory, feedback=None, **changes):
    job = FetchJob(output=directory, **build_settings(server, **changes))
    return fetch_pair(job, feedback or RecordingFeedback())


def run_listing(server, feedback=None, **changes):
    job = ListPairsJob(**build_settings(server, **changes))
    return list_pairs(job, feedback or RecordingFeedback()).pairs


def read_reflectance(path):
    with rasterio.open(path) as dataset:
        return np.round((dataset.read((1, 2, 3)) * dataset.scales[0] + dataset.offsets[0]) * 1e4)


def assert_is_best_pair(result):
    np.testing.assert_array_equal(read_reflectance(result.optical), RGB + 6)
    with rasterio.open(result.sar) as dataset:
        np.testing.assert_array_equal(dataset.read(1), BACKSCATTER)


def test_listing_ranks_pairs_by_cloud_over_area_across_pages(server, monkeypatch):
    monkeypatch.setattr(search, "PAGE_SIZE", 2)
    server.inserts_empty_page = True
    pairs = run_listing(server)
    assert [pair["cloud_fraction"] for pair in pairs] == pytest.approx([0, 0.25, 0.5])
    assert pairs[0] == {
        "id": BEST_PAIR,
        "optical_date": "2024-06-06",
        "sar_date": "2024-06-07",
        "days_apart": 1,
        "cloud_fraction": 0,
        "is_cloud_measured": True,
        "coverage_fraction": pytest.approx(1, abs=0.001),
        "orbit_direction": "ascending",
        "sar_product": "RTC",
        "polarization": "VH",
        "estimated_byte_count": pytest.approx(SIZE_PX**2 * 10.25, rel=0.01),
    }
    assert sum(request.path.endswith("/search") for request in server.requests) >= 5
    assert server.count_sent_bytes("/B0") == 0


def test_listing_measures_cloud_inside_polygon(server, tmp_path):
    triangle = shapely.Polygon([EXTENT[:2], (EXTENT[2], EXTENT[1]), (WEST, NORTH)])
    write_layer(tmp_path / "aoi.gpkg", [triangle], CRS)
    pairs = run_listing(server, extent=None, aoi=tmp_path / "aoi.gpkg")
    assert pairs[-1]["cloud_fraction"] == pytest.approx(0.25, abs=0.01)


def test_fetch_mosaics_tiles_and_slices_exactly(server, tmp_path):
    result = run_fetch(server, tmp_path)
    assert_is_best_pair(result)
    with rasterio.open(result.optical) as optical, rasterio.open(result.sar) as sar:
        assert optical.descriptions + sar.descriptions == ("red", "green", "blue", "SCL", "VH")
        assert ColorInterp.alpha not in optical.colorinterp
        assert (optical.read(4) == 4).all()
        assert optical.transform == sar.transform == build_transform()
        assert optical.tags()["ACQUISITION_DATE"] == "2024-06-06"
        assert sar.tags()["ACQUISITION_DATE"] == "2024-06-07"
    assert {path.name for path in tmp_path.iterdir()} == {"optical.tif", "sar.tif", "pairs.csv"}
    (pair,) = read_pairs(tmp_path / "pairs.csv")
    assert (str(pair.optical), str(pair.sar)) == (result.optical, result.sar)
    assert json.loads(json.dumps(asdict(result)))["pair"]["id"] == BEST_PAIR
    assert not any(b"secret" in path.read_bytes() for path in tmp_path.iterdir())


def test_cloud_fill_uses_nearest_clear_date(server, tmp_path):
    result = run_fetch(server, tmp_path, pair=CLOUDY_PAIR, fill_clouds=True)
    assert result.optical_dates == ["2024-06-01", "2024-06-03", "2024-06-06"]
    with rasterio.open(result.optical) as dataset:
        assert dataset.descriptions[3:] == ("SCL", "DATE_INDEX")
        assert dataset.tags()["SOURCE_DATES"].split(",") == result.optical_dates
        scl, date_indexes = dataset.read((4, 5))
    assert (scl == 4).all()
    assert (date_indexes == np.repeat([3, 2, 1], [64, 69, 123])[:, None]).all()
    expected = RGB + np.choose(date_indexes - 1, [0, 3, 6])
    np.testing.assert_array_equal(read_reflectance(result.optical), expected)


@pytest.mark.parametrize(
    ("refused_path", "pair"),
    [("/token/sentinel-1-rtc", None), ("/data/sentinel-1-rtc", BEST_PAIR)],
)
def test_refused_rtc_falls_back_to_georeferenced_grd(server, tmp_path, refused_path, pair):
    server.faults.append(Fault(refused_path, 403, math.inf))
    feedback = RecordingFeedback()
    result = run_fetch(server, tmp_path, feedback, pair=pair)
    assert (result.pair["id"], result.pair["sar_product"]) == (BEST_PAIR, "GRD")
    assert "not terrain-corrected" in feedback.text
    with rasterio.open(result.sar) as dataset:
        rows, columns = np.mgrid[:SIZE_PX, :SIZE_PX] + 0.5
        expected = compute_grd_amplitude(*dataset.transform @ (columns, rows))
        np.testing.assert_allclose(dataset.read(1), expected, atol=5)  # half a pixel


@pytest.mark.parametrize(
    "fault",
    [
        Fault("/search"),
        Fault("west/B04", method="GET"),
        Fault("west/B04", method="GET", skip_count=1),
        Fault("slice0/vh", 503, count=2),
        Fault("/token/", 429),
    ],
    ids=["truncated search", "truncated header", "truncated block", "503", "429 for token"],
)
def test_fetch_recovers_from_transient_fault(server, tmp_path, fault):
    server.faults.append(fault)
    assert_is_best_pair(run_fetch(server, tmp_path, pair=BEST_PAIR))
    assert fault.count == 0


@pytest.mark.parametrize("path_part", ["/search", "slice1/vh"])
def test_retry_waits_for_retry_after(server, tmp_path, monkeypatch, path_part):
    delays = []
    monkeypatch.setattr(time, "sleep", delays.append)
    server.faults.append(Fault(path_part, 429, count=4, headers={"Retry-After": 37}))
    assert_is_best_pair(run_fetch(server, tmp_path, pair=BEST_PAIR))
    assert 37 in delays


def test_expired_token_is_renewed(server, tmp_path):
    class ExpiringFeedback(RecordingFeedback):
        def progress(self, done, total):
            if not self.steps:
                server.tokens.clear()
            super().progress(done, total)

    assert_is_best_pair(run_fetch(server, tmp_path, ExpiringFeedback(), pair=BEST_PAIR))
    assert any(request.status == 403 for request in server.requests)


@pytest.mark.parametrize(("lifetime_minutes", "is_renewed"), [(45, False), (1, True)])
def test_token_is_cached_until_near_expiry(server, lifetime_minutes, is_renewed):
    server.token_lifetime = timedelta(minutes=lifetime_minutes)
    run_listing(server)
    assert (list(server.tokens.values()).count("sentinel-2-l2a") > 1) == is_renewed


def test_failed_fetch_leaves_no_output_or_token_and_resumes(server, tmp_path, capfd, caplog):
    server.faults.append(Fault("/data/sentinel-1", 403, math.inf))
    caplog.set_level("DEBUG")
    with pytest.raises(DbfYoloError, match=r"refused \(HTTP 403\)") as error_info:
        run_fetch(server, tmp_path, pair=BEST_PAIR)
    assert "secret" not in f"{error_info.value} {capfd.readouterr()} {caplog.text}"
    assert [path.name for path in tmp_path.iterdir()] == [".dbf-yolo-download"]
    assert not any(b"secret" in path.read_bytes() for path in tmp_path.glob("*/*"))
    server.reset_state()
    assert_is_best_pair(run_fetch(server, tmp_path, pair=BEST_PAIR))
    ranges = [request.headers.get("range") for request in server.requests if "/B0" in request.path]
    assert set(ranges) <= {None, "bytes=0-16383", "bytes=0-32767"}  # only the headers


def test_partial_coverage_is_reported_and_cropped(server, tmp_path):
    extent = (*EXTENT[:2], WEST + 20 * SIZE_PX, NORTH)
    result = run_fetch(server, tmp_path, extent=extent, pair=BEST_PAIR)
    assert "The optical image covers only 50% of the area." in result.summary
    np.testing.assert_array_equal(read_reflectance(result.optical), RGB + 6)


def test_items_without_files_are_skipped_and_reported(server, tmp_path):
    server.faults += [Fault(path, 404, math.inf) for path in ("/west/", "/slice0/")]
    result = run_fetch(server, tmp_path, pair=BEST_PAIR)
    np.testing.assert_array_equal(read_reflectance(result.optical), RGB[..., 128:] + 6)
    assert "The optical image covers only 50% of the area." in result.summary
    assert "The SAR image covers only 61% of the area." in result.summary  # 156 of 256 rows
    server.faults.append(Fault("/slice1/", 404, math.inf))
    result = run_fetch(server, tmp_path, pair=BEST_PAIR, overwrite=True)
    assert result.pair["sar_product"] == "GRD"


def test_concurrent_fetch_into_one_directory_is_refused(server, tmp_path):
    with lock_output(tmp_path / "pairs.csv"), pytest.raises(DbfYoloError, match="Another run"):
        run_fetch(server, tmp_path)


def test_existing_output_requires_overwrite(server, tmp_path):
    (tmp_path / "sar.tif").write_text("previous")
    with pytest.raises(DbfYoloError, match="already exists"):
        run_fetch(server, tmp_path)
    assert not server.requests
    feedback = RecordingFeedback()
    result = run_fetch(server, tmp_path, feedback, date="2024-06-03/2024-06-03", overwrite=True)
    assert "No SAR image" in feedback.text
    assert result.sar is None
    assert not (tmp_path / "sar.tif").exists()


@pytest.mark.parametrize("is_remote", [False, True])
def test_static_catalog_matches_api(server, tmp_path, is_remote):
    server.requires_token = False
    path = server.write_static_catalog()
    catalog = f"{server.url}/catalog.json" if is_remote else str(path)
    assert_is_best_pair(run_fetch(server, tmp_path, catalog=catalog))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"extent": (3, 45, 4, 46), "extent_crs": None}, "above the limit of 2500 km²"),
        ({"extent_crs": None}, "not a location on Earth"),
        ({"date": "01/06/2024"}, "must be YYYY-MM-DD"),
        ({"date": "2024-02-30"}, "must be YYYY-MM-DD"),
        ({"date": "2024-06-02/2024-06-01"}, "earlier date first"),
        ({"extent": None}, "one of aoi and extent"),
    ],
)
def test_invalid_job_is_refused_before_any_request(server, tmp_path, changes, message):
    with pytest.raises(InvalidSettingError, match=message):
        run_fetch(server, tmp_path / "output", **changes)
    assert not server.requests
    assert not (tmp_path / "output").exists()


def test_errors_name_remedy(server, tmp_path, monkeypatch):
    with pytest.raises(DbfYoloError, match="2022-12-22 to 2023-01-11; widen the date range"):
        run_listing(server, date="2023-01-01")
    with pytest.raises(DbfYoloError, match="list the pairs again"):
        run_fetch(server, tmp_path, pair="20240606T1030_20240101T0000")
    with pytest.raises(DbfYoloError, match=r"HTTP 403.*check its URL"):
        run_listing(server, catalog=f"{server.url}/missing.json")
    server.faults.append(Fault("/search", 504, count=6))
    monkeypatch.setattr(time, "sleep", lambda _: None)
    with pytest.raises(DbfYoloError, match=r"HTTP 504.*try again later"):
        run_listing(server)
    server.requires_token = False
    with pytest.raises(DbfYoloError, match="did not return STAC JSON"):
        run_listing(server, catalog=f"{server.url}/items.json")


def test_mosaic_spans_antimeridian_and_utm_zones(tmp_path):
    with CatalogServer(tmp_path / "catalog") as server:
        for crs, west, east, value in (
            ("EPSG:32660", 179.97, 180, 2000),
            ("EPSG:32601", -180, -179.97, 3000),
        ):
            footprint = shapely.box(west, 9.99, east, 10.02)
            left, *_, top = shapely.geometry.shape(transform_geom(4326, crs, footprint)).bounds
            raster = (np.full((340, 340), value, np.uint16), crs, Affine(10, 0, left, 0, -10, top))
            rasters = dict.fromkeys(("red", "green", "blue"), raster)
            item = server.add_item(crs[5:], "other", "2024-06-01T22:00:00Z", rasters, {}, footprint)
        server.add_item("sar", "other", "2024-06-01T06:00:00Z", {"vv": raster}, {}, footprint)
        server.items[-1]["assets"]["vv"]["href"] = "s3://bucket/vv.tif"
        item["properties"]["eo:cloud_cover"] = 10
        server.start_api()
        feedback, extent = RecordingFeedback(), (179.99, 10, 180.01, 10.01)
        result = run_fetch(server, tmp_path / "out", feedback, extent=extent, extent_crs=None)
    assert "SAR images require credentials" in feedback.text
    assert result.pair["coverage_fraction"] == pytest.approx(1)
    with rasterio.open(result.optical) as dataset:
        pixels = dataset.read(1)
    assert pixels.shape == pytest.approx((112, 221), abs=3)
    assert (pixels[:, :100] == 2000).all()
    assert (pixels[:, -100:] == 3000).all()
    assert pixels.all()


def test_20_km_fetch_moves_at_most_twice_compressed_bytes(tmp_path):
    """The area straddles 5 by 5 blocks of 512 pixels, the most that it can."""
    pixels = np.tile(RGB[0] // 32 + 1000, (12, 12))
    pixels += np.random.default_rng(0).integers(0, 8, pixels.shape, np.uint16)
    options = {"blocksize": 512, "overviews": "NONE", "level": 1}
    with CatalogServer(tmp_path / "catalog") as server:
        rasters = {"B04": (pixels, CRS, build_transform(-300, -300))}
        item = server.add_item("a", "sentinel-2-l2a", "2024-06-01T10:30:00Z", rasters, **options)
        path = server.directory / "data/sentinel-2-l2a/a/B04.tif"
        for key in ("B03", "B02", "vh"):
            path.with_stem(key).hardlink_to(path)
            item["assets"][key] = {"href": item["assets"]["B04"]["href"].replace("B04", key)}
        server.start_api()
        run_fetch(server, tmp_path / "out", extent=(WEST, NORTH - 20_000, WEST + 20_000, NORTH))
    area_byte_count = 4 * path.stat().st_size * 2000**2 / pixels.size
    assert 1 <= server.count_sent_bytes() / area_byte_count <= 2


def test_requests_use_proxy_from_environment(server, tmp_path):
    server.requires_token = False
    server.write_static_catalog()
    with RangeServer(server.directory) as proxy:
        command = [sys.executable, "-m", "dbf_plugin", "fetch", "--date=2024-06-06", "--extent"]
        command += [*map(str, EXTENT), f"--extent-crs={CRS}", f"--output={tmp_path}"]
        command += [f"--catalog={server.url}/catalog.json"]
        subprocess.run(command, env={"http_proxy": proxy.url}, cwd=ROOT, check=True)
    assert proxy.count_sent_bytes("catalog.json")
    assert proxy.count_sent_bytes("B04.tif")
    assert not server.requests


def test_cli_lists_pairs(server, capsys):
    options = {"catalog": server.catalog_url, "date": "2024-06-05", "extent_crs": CRS}
    assert run_cli("fetch", "--list", "--extent", *EXTENT, **options) == 0
    expected = f"{BEST_PAIR} 2024-06-06 2024-06-07 1 0% ascending RTC VH 100% ~1 MB"
    assert capsys.readouterr().out.splitlines()[1].split() == expected.split()
    assert run_cli("fetch", "--extent", *EXTENT, **options) == 1
    assert "--output" in capsys.readouterr().err


def test_fetched_pair_gives_same_detections_as_its_files(pair, tmp_path):
    def describe_targets(result):
        return [(target.kind, target.score, target.lon, target.lat) for target in result.targets]

    with rasterio.open(pair.optical_path) as dataset, CatalogServer(tmp_path / "data") as server:
        server.add_pair(pair.optical_path, pair.sar_path, "2024-06-01")
        server.start_api()
        area = {"extent": dataset.bounds, "extent_crs": dataset.crs.to_string()}
        fetched = run_fetch(server, tmp_path / "out", **area)
    expected = describe_targets(pair.result)
    assert expected
    assert describe_targets(detect(Job(fetched.optical, fetched.sar))) == expected


def test_targets_under_filled_cloud_have_fill_date(demo, tmp_path):
    image = demo.optical
    height = image.pixels.shape[1]
    with CatalogServer(tmp_path / "data") as server:
        for date, cloudy_row_count in (("2024-06-01", height // 2), ("2024-06-04", 0)):
            pixels, scl = image.pixels.clip(1), np.full(image.pixels.shape[1:], 4, np.uint8)
            pixels[:, :cloudy_row_count], scl[:cloudy_row_count] = 255, 9
            layers = zip(("red", "green", "blue", "scl"), (*pixels, scl), strict=True)
            rasters = {key: (layer, image.crs, image.transform) for key, layer in layers}
            server.add_item(date, "sentinel-2-l2a", f"{date}T10:30:00Z", rasters)
        server.start_api()
        extent = array_bounds(*scl.shape, image.transform)
        settings = {"extent": extent, "extent_crs": image.crs.to_string(), "fill_clouds": True}
        fetched = run_fetch(server, tmp_path / "out", pair="20240601T1030", **settings)
    detect(Job(fetched.optical, demo.sar_path, tmp_path / "targets.geojson"))
    metadata, _, _, columns = pyogrio.raw.read(tmp_path / "targets.geojson")
    fields = dict(zip(metadata["fields"], columns, strict=True))
    _, y = transform("EPSG:4326", image.crs, fields["lon"], fields["lat"])
    _, fill_edge_y = image.transform @ (0, height // 2 + CLOUD_MARGIN_PX)
    expected = np.where(np.array(y) > fill_edge_y, "2024-06-04", "2024-06-01").tolist()
    assert len(set(expected)) == 2
    assert list(map(str, fields["opt_date"])) == expected
