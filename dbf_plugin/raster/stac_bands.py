"""Opens the assets of a STAC item, given by URL or as a file, as bands."""

import json
import re
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import rasterio
import rasterio.shutil
from rasterio.io import MemoryFile

from ..core.errors import UnusableRasterError
from .bands import SWAP_REMEDY
from .files import Band, open_bands
from .stac_item import POLARIZATIONS, RGB_BANDS, SCL_BAND, StacAsset, StacItem, parse_stac_item
from .uris import HTTP_PATTERN, format_uri, get_suffix

ITEM_SUFFIXES = (".json", ".geojson")
API_ITEM_PATTERN = re.compile(r"/collections/[^/]+/items/[^/]+/?$")


def is_stac_item(uri: str) -> bool:
    return get_suffix(uri) in ITEM_SUFFIXES or bool(API_ITEM_PATTERN.search(format_uri(uri)))


def open_item_bands(uri: str, modality: str, resources: ExitStack) -> list[Band]:
    """Return red, green, blue and any SCL, or the item's polarizations, the preferred first."""
    from .stac_access import UrlSigner  # imports requests

    uri = uri.removeprefix("/vsicurl/")
    item = read_item(uri)
    is_optical = modality == "optical"
    if not (item.is_optical if is_optical else item.polarization):
        expected_assets = "red, green and blue assets" if is_optical else "polarization asset"
        raise UnusableRasterError(f"{format_uri(uri)} has no {expected_assets}; {SWAP_REMEDY}.")
    keys: Sequence[str] = (*RGB_BANDS, SCL_BAND) if is_optical else POLARIZATIONS
    signer, acquisition_date = UrlSigner(uri), item.acquisition_time.date()
    bands = []
    for key in filter(item.assets.__contains__, keys):
        asset = item.assets[key]
        band = _open_asset(
            asset, signer.sign_url(asset.href, item.get_token_scope(asset.href)), resources
        )
        name = key if key in RGB_BANDS else key.upper()
        bands.append(replace(band, name=name, acquisition_date=acquisition_date))
    return bands


def read_item(uri: str) -> StacItem:
    from .stac_access import TIMEOUT_SECONDS, create_session

    try:
        if not HTTP_PATTERN.match(uri):
            path = Path(uri).absolute()
            return parse_stac_item(json.loads(path.read_bytes()), path.as_posix())
        with create_session() as session:
            response = session.get(uri, timeout=TIMEOUT_SECONDS)
        if response.ok:
            return parse_stac_item(response.json(), response.url)
        reason = f"HTTP {response.status_code}"
    except (OSError, ValueError) as error:  # the errors of requests are OSErrors
        reason = type(error).__name__  # its message may quote the query
    raise UnusableRasterError(
        f"{format_uri(uri)} cannot be read as a STAC item ({reason}); check the path or URL, and "
        "its access token."
    )


def _open_asset(asset: StacAsset, url: str, resources: ExitStack) -> Band:
    bands = open_bands(url, resources)
    if asset.band_index > len(bands):
        raise UnusableRasterError(
            f"{format_uri(url)} has no band {asset.band_index}, which its STAC item lists; specify "
            "the image files directly."
        )
    band = bands[asset.band_index - 1]
    file_nodata = band.dataset.nodata
    if asset.nodata is not None and not (
        np.isnan(asset.nodata) or asset.nodata == file_nodata  # NaN is always nodata
    ):
        vrt_path = resources.enter_context(MemoryFile(ext=".vrt")).name
        rasterio.shutil.copy(band.dataset, vrt_path, driver="VRT")
        with rasterio.open(vrt_path, "r+") as vrt:
            vrt.nodata = asset.nodata
        band = open_bands(vrt_path, resources)[asset.band_index - 1]
    return replace(
        band,
        uri=url,
        scale=band.scale if asset.scale is None else asset.scale,
        offset=band.offset if asset.offset is None else asset.offset,
    )
