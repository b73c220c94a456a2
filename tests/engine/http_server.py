"""A loopback HTTP server that serves a directory with byte ranges, and injects faults."""

import re
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit


@dataclass
class Request:
    method: str
    path: str
    query: str
    headers: dict
    body: bytes
    status: int = 0
    sent_byte_count: int = 0


@dataclass
class Response:
    status: int = 200
    body: bytes = b""
    headers: dict = field(default_factory=dict)


@dataclass
class Fault:
    """Applies to `count` requests whose path contains `path_part`, after `skip_count` of them.

    It returns `status` with `headers` or, if `status` is None, closes the connection after half
    of the body.
    """

    path_part: str
    status: int | None = None
    count: float = 1
    skip_count: int = 0
    headers: dict = field(default_factory=dict)
    method: str | None = None


class RangeServer(ThreadingHTTPServer):
    """A context manager. Override `build_response` to add routes."""

    def __init__(self, directory):
        super().__init__(("127.0.0.1", 0), RequestHandler)
        self.directory = Path(directory).resolve()
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.faults = []
        self.required_query = None  # if set, a file request with another query gets 403
        self.lock = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception_info):
        self.shutdown()
        self.server_close()

    def count_sent_bytes(self, path_part=""):
        return sum(entry.sent_byte_count for entry in self.requests if path_part in entry.path)

    def take_fault(self, request):
        with self.lock:
            for fault in self.faults:
                if fault.path_part not in request.path or fault.count <= 0:
                    continue
                if fault.method not in (None, request.method):
                    continue
                if fault.skip_count:
                    fault.skip_count -= 1
                    continue
                fault.count -= 1
                return fault
        return None

    def build_response(self, request):
        if self.required_query not in (None, request.query):
            return Response(403)
        path = (self.directory / request.path.lstrip("/")).resolve()
        if not (path.is_relative_to(self.directory) and path.is_file()):
            return Response(404)
        size, headers = path.stat().st_size, {"Accept-Ranges": "bytes"}
        match = re.fullmatch(r"bytes=(\d+)-(\d*)", request.headers.get("range", ""))
        if not match:
            return Response(200, path.read_bytes(), headers)
        first, last = int(match[1]), min(int(match[2] or size), size - 1)
        if first >= size:
            return Response(416)
        with path.open("rb") as file:
            file.seek(first)
            body = file.read(last - first + 1)
        return Response(206, body, headers | {"Content-Range": f"bytes {first}-{last}/{size}"})


class RequestHandler(BaseHTTPRequestHandler):
    def handle_request(self):
        url = urlsplit(self.path, allow_fragments=False)
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        request = Request(self.command, unquote(url.path), url.query, headers, body)
        fault = self.server.take_fault(request)
        if fault and fault.status:
            response = Response(fault.status, headers=fault.headers)
        else:
            response = self.server.build_response(request)
        body = b"" if self.command == "HEAD" else response.body
        body = body[: len(body) // 2] if fault else body
        request.status, request.sent_byte_count = response.status, len(body)
        self.server.requests.append(request)
        with suppress(ConnectionError):
            self.send_response(response.status)
            for name, value in {"Content-Length": len(response.body), **response.headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

    do_GET = do_HEAD = do_POST = handle_request

    def log_message(self, *arguments):
        pass
