"""A loopback catalogue in Planetary Computer's layout: a rustac STAC API, tokens and signed COGs.

As a process: `python catalog_server.py DIRECTORY OPTICAL SAR DATE` publishes the two rasters under
DATE, prints the catalogue's URL, and serves until its stdin is closed.
"""

import json
import socket
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import parse_qs, quote

import rasterio
import shapely
from http_server import RangeServer, Response
from rasterio.transform import array_bounds
from rasterio.warp import transform_geom

API_PATH = "/api/stac/v1"
TOKEN_PATH = "/api/sas/v1/token/"
STARTUP_TIMEOUT_SECONDS = 60


class CatalogServer(RangeServer):
    """Add items, then call `start_api`. `catalog_url` is the API's root."""

    def __init__(self, directory):
        Path(directory).mkdir(parents=True, exist_ok=True)
        super().__init__(directory)
        self.catalog_url = self.url + API_PATH
        self.items = []
        self.api_process = None
        self.reset_state()

    def reset_state(self):
        self.requests, self.faults = [], []
        self.tokens = {}  # collection by token; clear it to expire them
        self.token_lifetime = timedelta(minutes=45)
        self.requires_token = True
        self.inserts_empty_page = False

    def __exit__(self, *exception_info):
        if self.api_process:
            self.api_process.kill()
            self.api_process.wait()
        super().__exit__(*exception_info)

    def add_item(
        self, item_id, collection, timestamp, rasters, properties=None, footprint=None, **options
    ):
        """`rasters` maps each asset key to its 2-D pixels, CRS and transform (or GCPs).

        `options` are those of the COG driver. The item is returned, and may be edited.
        """
        assets = {}
        for key, (pixels, crs, georeference) in rasters.items():
            path = self.directory / "data" / collection / item_id / f"{key}.tif"
            path.parent.mkdir(parents=True, exist_ok=True)
            profile = {"gcps" if isinstance(georeference, list) else "transform": georeference}
            profile |= {"crs": crs, "dtype": pixels.dtype, "compress": "deflate", **options}
            with rasterio.open(path, "w", "COG", *pixels.shape[::-1], 1, **profile) as dataset:
                dataset.write(pixels, 1)
            assets[key] = {"href": f"{self.url}/{path.relative_to(self.directory).as_posix()}"}
            if footprint is None:
                bounds = shapely.box(*array_bounds(*pixels.shape, georeference))
                footprint = shapely.geometry.shape(transform_geom(crs, "EPSG:4326", bounds))
        item = {
            "type": "Feature",
            "stac_version": "1.0.0",
            "id": item_id,
            "collection": collection,
            "geometry": shapely.geometry.mapping(footprint),
            "bbox": footprint.bounds,
            "properties": {"datetime": timestamp, **(properties or {})},
            "assets": assets,
            "links": [],
        }
        self.items.append(item)
        return item

    def add_pair(self, optical_path, sar_path, date):
        """Publish an RGB raster as Sentinel-2, and the first band of a SAR raster as RTC."""
        for path, keys, collection, properties in (
            (optical_path, ("B04", "B03", "B02"), "sentinel-2-l2a", {"eo:cloud_cover": 0}),
            (sar_path, ("vh",), "sentinel-1-rtc", {"sat:orbit_state": "ascending"}),
        ):
            with rasterio.open(path) as dataset:
                rasters = {
                    key: (dataset.read(index), dataset.crs, dataset.transform)
                    for index, key in enumerate(keys, 1)
                }
            timestamp = f"{date}T12:00:00Z"
            self.add_item(f"{collection}-{date}", collection, timestamp, rasters, properties)

    def write_static_catalog(self):
        """Return the path of a catalog.json whose items have relative asset hrefs."""
        for item in self.items:
            text = json.dumps(item).replace(f"{self.url}/", "")
            (self.directory / f"{item['id']}.json").write_text(text)
        links = [{"rel": "item", "href": f"{item['id']}.json"} for item in self.items]
        catalog = {"type": "Catalog", "stac_version": "1.0.0", "id": "static", "links": links}
        (self.directory / "catalog.json").write_text(json.dumps(catalog))
        return self.directory / "catalog.json"

    def start_api(self):
        items_path = self.directory / "items.json"
        items_path.write_text(json.dumps({"type": "FeatureCollection", "features": self.items}))
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.api_port = probe.getsockname()[1]
        command = [Path(sys.executable).with_name("rustac"), "serve", items_path]
        command += ["--create-collections", "--addr", f"127.0.0.1:{self.api_port}"]
        self.api_process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
        while self.api_process.poll() is None and time.monotonic() < deadline:
            with socket.socket() as client:
                if client.connect_ex(("127.0.0.1", self.api_port)) == 0:
                    return
            time.sleep(0.05)
        raise RuntimeError("rustac did not start")

    def build_response(self, request):
        if request.path.startswith(API_PATH):
            return self.forward_to_api(request)
        if request.path.startswith(TOKEN_PATH):
            token = f"secret{time.monotonic_ns()}"
            self.tokens[token] = request.path.removeprefix(TOKEN_PATH)
            expiry = f"{datetime.now(UTC) + self.token_lifetime:%Y-%m-%dT%H:%M:%SZ}"
            return build_json_response({"token": f"sig={token}", "msft:expiry": expiry})
        collection = self.tokens.get(parse_qs(request.query).get("sig", [None])[0])
        if self.requires_token and not request.path.startswith(f"/data/{collection}/"):
            return Response(403)
        return super().build_response(request)

    def forward_to_api(self, request):
        if self.inserts_empty_page and request.path.endswith("/search"):
            self.inserts_empty_page = False
            link = {"rel": "next", "method": request.method}
            link["href"] = f"{self.url}{request.path}?{request.query}"
            link["body"] = json.loads(request.body or "{}")
            return build_json_response({"features": [], "links": [link]})
        connection = HTTPConnection("127.0.0.1", self.api_port)
        path = quote(request.path.removeprefix(API_PATH)) or "/"
        headers = {"Content-Type": "application/json"}
        connection.request(request.method, f"{path}?{request.query}", request.body, headers)
        response = connection.getresponse()
        text = response.read().decode()
        connection.close()
        text = text.replace(f"http://127.0.0.1:{self.api_port}", self.catalog_url)
        return Response(response.status, text.encode(), headers)


def build_json_response(document):
    return Response(200, json.dumps(document).encode(), {"Content-Type": "application/json"})


if __name__ == "__main__":
    with CatalogServer(sys.argv[1]) as server:
        server.add_pair(*sys.argv[2:])
        server.start_api()
        print(server.catalog_url, flush=True)
        sys.stdin.read()
