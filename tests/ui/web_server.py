"""Serves one raster as XYZ tiles and as WMS on loopback, and prints its port.

It runs in a separate process, because QGIS holds the GIL while it waits for a response.
"""

import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlparse

from rasterio import open as open_raster
from rasterio.enums import Resampling
from rasterio.io import MemoryFile
from rasterio.transform import from_bounds
from rasterio.vrt import WarpedVRT

MERCATOR_HALF_EXTENT_M = 20037508.342789244
CAPABILITIES = """<WMT_MS_Capabilities version="1.1.1" xmlns:xlink="http://www.w3.org/1999/xlink">
<Capability><Request><GetMap><Format>image/png</Format><DCPType><HTTP><Get>
<OnlineResource xlink:href="http://127.0.0.1:{port}/wms?"/></Get></HTTP></DCPType></GetMap></Request>
<Layer><Name>scene</Name><Title>scene</Title><SRS>EPSG:3857</SRS>
<LatLonBoundingBox minx="-180" miny="-80" maxx="180" maxy="80"/>
</Layer></Capability></WMT_MS_Capabilities>"""


def render_png(bounds, width, height):
    grid = {
        "crs": "EPSG:3857",
        "transform": from_bounds(*bounds, width, height),
        "width": width,
        "height": height,
    }
    with (
        open_raster(sys.argv[1]) as source,
        WarpedVRT(source, add_alpha=True, resampling=Resampling.cubic, **grid) as warped,
    ):
        pixels = warped.read()
    with MemoryFile() as file:
        with file.open(driver="PNG", count=4, dtype="uint8", **grid) as image:
            image.write(pixels)
        return file.read()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url, content_type = urlparse(self.path), "image/png"
        query = {key.upper(): value for key, value in parse_qsl(url.query)}
        if url.path != "/wms":
            zoom, x, y = map(int, url.path.split("/")[1:])
            tile_size_m = 2 * MERCATOR_HALF_EXTENT_M / 2**zoom
            west, north = (
                x * tile_size_m - MERCATOR_HALF_EXTENT_M,
                MERCATOR_HALF_EXTENT_M - y * tile_size_m,
            )
            body = render_png((west, north - tile_size_m, west + tile_size_m, north), 256, 256)
        elif query["REQUEST"] == "GetMap":
            body = render_png(
                map(float, query["BBOX"].split(",")), int(query["WIDTH"]), int(query["HEIGHT"])
            )
        else:
            body, content_type = (
                CAPABILITIES.format(port=self.server.server_port).encode(),
                "text/xml",
            )
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


with HTTPServer(("127.0.0.1", 0), Handler) as server:
    print(server.server_port, flush=True)
    server.serve_forever()
