"""Downloads the blocks of COGs in parallel, into a directory from which a later run resumes."""

import hashlib
import math
import os
import time
import uuid
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
from http import HTTPStatus
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

import numpy as np
import rasterio
import requests
from affine import Affine
from pyproj import CRS
from rasterio.control import GroundControlPoint
from rasterio.errors import RasterioError
from rasterio.windows import Window

from ..arrays import Array
from ..raster.environment import create_gdal_environment
from ..raster.stac_access import (
    REFUSAL_STATUSES,
    TIMEOUT_SECONDS,
    AccessDeniedError,
    CatalogError,
    UrlSigner,
    create_session,
)
from ..raster.stac_item import StacItem
from .search import HTTP_SCHEMES, to_path_or_url

InputT = TypeVar("InputT")
OutputT = TypeVar("OutputT")

THREAD_COUNT = 8
ATTEMPT_COUNT = 4
RETRY_DELAY_SECONDS = 0.25
MIN_BLOCK_HEIGHT_PX = 128  # groups the strips of an untiled file


class MissingAssetError(CatalogError):
    """An item refers to a file that does not exist."""


@dataclass(frozen=True)
class Cog:
    """The header of an asset's file. It has either `gcps` or a `transform`, in `crs`."""

    item: StacItem
    href: str
    shape: tuple[int, int]
    block_shape: tuple[int, int]
    dtype: str
    nodata: float | None
    scales: tuple[float, ...]
    offsets: tuple[float, ...]
    crs: CRS
    transform: Affine
    gcps: list[GroundControlPoint]


@dataclass(frozen=True)
class Block:
    cog: Cog
    row: int
    column: int

    @property
    def window(self) -> Window:
        height, width = self.cog.block_shape
        return Window(self.column * width, self.row * height, width, height).crop(*self.cog.shape)


def map_in_threads(
    function: Callable[[InputT], OutputT],
    inputs: Iterable[InputT],
    on_completed: Callable[[InputT], None] = lambda _: None,
) -> list[OutputT]:
    """`on_completed` runs in the calling thread. Any exception cancels the pending calls."""
    executor = ThreadPoolExecutor(THREAD_COUNT)
    try:
        futures = {executor.submit(function, value): value for value in inputs}
        for future in as_completed(futures):
            future.result()
            on_completed(futures[future])
        return [future.result() for future in futures]
    finally:
        executor.shutdown(cancel_futures=True)


@dataclass(frozen=True)
class Downloader:
    """`on_block` receives each block when it is in `cache_directory`."""

    signer: UrlSigner
    cache_directory: Path
    on_block: Callable[[Block], None] = lambda _: None
    # GDAL caches failures and truncated responses by URL. A new fragment, which is not sent to
    # the server, bypasses that cache; rasterio.cache would require rasterio 1.5 and Python 3.12.
    url_fragments: dict[str, str] = field(default_factory=dict)

    def read_header(self, item: StacItem, band: str) -> Cog:
        href = item.assets[band].href

        def build_cog(dataset: rasterio.DatasetReader) -> Cog:
            # A GRD file's control points take precedence: its transform is only approximate.
            gcps, gcp_crs = dataset.gcps
            if not (crs := gcp_crs if gcps else dataset.crs):
                raise CatalogError(f"{href} is not georeferenced; choose another pair.")
            height, width = dataset.block_shapes[0]
            return Cog(
                item,
                href,
                dataset.shape,
                (height * math.ceil(MIN_BLOCK_HEIGHT_PX / height), width),
                dataset.dtypes[0],
                dataset.nodata,
                dataset.scales,
                dataset.offsets,
                CRS.from_wkt(crs.to_wkt()),
                dataset.transform,
                gcps,
            )

        return self._read_with_retries(item, href, build_cog)

    def download_blocks(self, blocks: Iterable[Block]) -> None:
        unique_blocks = {self._get_block_path(block): block for block in blocks}
        map_in_threads(self._download_block, unique_blocks.values(), self.on_block)

    def load_block(self, block: Block) -> Array:
        """Return the (bands, height, width) pixels of a downloaded block."""
        pixels: Array = np.load(self._get_block_path(block))
        return pixels

    def _get_block_path(self, block: Block) -> Path:
        cog = block.cog
        key = f"{cog.item.id} {cog.href.partition('?')[0]} {cog.shape} {cog.block_shape}"
        digest = hashlib.sha256(key.encode()).hexdigest()[:16]
        return self.cache_directory / f"{digest}-{block.row}-{block.column}.npy"

    def _download_block(self, block: Block) -> None:
        path = self._get_block_path(block)
        if path.exists():
            return
        pixels = self._read_with_retries(
            block.cog.item, block.cog.href, lambda dataset: dataset.read(window=block.window)
        )
        self.cache_directory.mkdir(parents=True, exist_ok=True)
        partial_path = path.with_suffix(".partial")
        with partial_path.open("wb") as file:
            np.save(file, pixels)
            file.flush()
            os.fsync(file.fileno())
        partial_path.replace(path)

    def _read_with_retries(
        self, item: StacItem, href: str, read: Callable[[rasterio.DatasetReader], OutputT]
    ) -> OutputT:
        """Open the file anew for each read, so that its token is current.

        GDAL's own retries are disabled because they ignore Retry-After. Its exceptions are not
        chained because they quote the token.
        """
        is_remote, refusal_count = urlsplit(href).scheme in HTTP_SCHEMES, 0
        for attempt_index in range(ATTEMPT_COUNT):
            url = self.signer.sign_url(href, item.get_token_scope(href))
            fragment = self.url_fragments.get(href, "")
            path = f"/vsicurl/{url}{fragment}" if is_remote else to_path_or_url(href)
            try:
                with (
                    create_gdal_environment(),
                    rasterio.Env(GDAL_HTTP_MAX_RETRY=0, GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR"),
                    rasterio.open(path, driver="GTiff") as dataset,
                ):
                    return read(dataset)
            except RasterioError:
                self.url_fragments[href] = f"#{uuid.uuid4().hex}"
            if not is_remote:
                raise MissingAssetError(f"{path} is not a readable GeoTIFF; choose another pair.")
            time.sleep(RETRY_DELAY_SECONDS * 2**attempt_index)
            status = _request_status(url)
            if status == HTTPStatus.NOT_FOUND:
                raise MissingAssetError(f"{href} does not exist (HTTP 404); choose another pair.")
            if status in REFUSAL_STATUSES:
                if refusal_count or url == href:
                    raise AccessDeniedError(
                        f"Access to {href} was refused (HTTP {status}); use a catalogue that "
                        "allows anonymous downloads."
                    )
                refusal_count += 1
                self.signer.invalidate_token(url)
        raise CatalogError(
            f"{href} could not be read as a GeoTIFF in {ATTEMPT_COUNT} attempts; check the network "
            "connection, then repeat the fetch, which resumes where it stopped."
        )


def _request_status(url: str) -> int | None:
    """Return the HTTP status, which GDAL does not expose, after waiting out any Retry-After."""
    try:
        with (
            create_session() as session,
            session.get(
                url, headers={"Range": "bytes=0-0"}, timeout=TIMEOUT_SECONDS, stream=True
            ) as response,
        ):
            return response.status_code
    except requests.RequestException:
        return None
