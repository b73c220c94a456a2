import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import PurePosixPath, PureWindowsPath
from urllib.parse import quote

import pyogrio
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st

from dbf_plugin import DbfYoloError
from dbf_plugin.core.redaction import redact_secrets
from dbf_plugin.vector.table import read_table

SECRET = "MADEUP"
padding = st.text("aZ09-._~%+/=&:,;'()@!*$", max_size=6)
secrets = st.builds(f"{{}}{SECRET}{{}}".format, padding, padding)


@pytest.fixture(scope="module")
def host():
    """Respond with the status in the path, and a body that is no geospatial format."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(int(self.path[1:4]) if self.path[1:4].isdigit() else 404)
            self.send_header("Content-Length", "4")
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(b"II*\0")

        do_HEAD = do_GET

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@given(
    secrets,
    st.sampled_from(["", "/vsicurl/", "/vsizip//vsicurl/"]),
    st.sampled_from(["a.tif", "scene", "", "a@2x.tif"]),
    st.sampled_from([str, PurePosixPath, PureWindowsPath]),
    st.sampled_from(["{}", "'{}' is unknown.", "Reading {}: failed", "({})"]),
)
def test_query_and_password_are_removed(secret, prefix, name, to_path, sentence):
    for url in (f"example.com:8/{name}?a=1&sig={secret}", f"user:x{secret}@example.com:8/a.tif"):
        redacted = redact_secrets(sentence.format(to_path(f"{prefix}https://{url}")))
        assert SECRET not in redacted and "example.com:8" in redacted
        assert redact_secrets(redacted) == redacted


@pytest.mark.parametrize(
    "text",
    [
        f"B04?token={SECRET}",
        f"/vsicurl?url={quote(f'https://example.com/a.tif?sig={SECRET}', '')}",
        f"PG:dbname=a password='x {SECRET}' user=b",
        f"/vsis3/a/b.gpkg|credential:AWS_SECRET_ACCESS_KEY={SECRET}|layername=a",
    ],
)
def test_other_notations_are_redacted(text):
    assert SECRET not in redact_secrets(text)


@pytest.mark.parametrize("text", ["C:/scenes@2024/a.tif", "Is it VV? Set sar_band=1.", "a@b.tif"])
def test_ordinary_text_is_unchanged(text):
    assert redact_secrets(text) == text


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("status", [200, 403, 404])
@pytest.mark.parametrize("prefix", ["", "/vsicurl/"])
def test_gdal_messages_are_redacted(host, status, prefix):
    url = f"{prefix}http://user:{SECRET}@{host}/{status}/a.tif?sig=a.{SECRET}%2Fb.c"
    for open_url in (rasterio.open, pyogrio.read_info):
        with pytest.raises((OSError, RuntimeError)) as raised:
            open_url(url)
        assert SECRET not in redact_secrets(str(raised.value))
    with pytest.raises(DbfYoloError, match=f"{host}/{status}/a.tif cannot be read") as raised:
        read_table(url)
    assert SECRET not in str(raised.value)
