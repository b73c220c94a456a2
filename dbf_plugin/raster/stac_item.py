"""Parses a STAC item into the assets that detection needs. Imports only the standard library."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urljoin

from ..core.errors import UnusableRasterError

RGB_BANDS = ("red", "green", "blue")
SCL_BAND = "scl"
# In order of preference: the bundled model was trained on cross-polarized backscatter.
POLARIZATIONS = ("vh", "hv", "vv", "hh")
# Lowercase asset keys: Earth Search's, Planetary Computer's and Copernicus Data Space's.
ASSET_KEYS = {
    "red": ("red", "b04", "b04_10m"),
    "green": ("green", "b03", "b03_10m"),
    "blue": ("blue", "b02", "b02_10m"),
    SCL_BAND: ("scl", "scl_20m"),
    **{polarization: (polarization,) for polarization in POLARIZATIONS},
}
SENTINEL2_SCALE = 0.0001
SENTINEL2_OFFSET = -0.1
FIRST_BASELINE_WITH_OFFSET = 4.0
AZURE_BLOB_PATTERN = re.compile(r"https://(\w+)\.blob\.core\.windows\.net/([\w-]+)/")
REMOTE_URL_PATTERN = re.compile(r"[a-z][a-z0-9]+://(?!/)|//", re.IGNORECASE)


@dataclass(frozen=True)
class StacAsset:
    """One band: value = stored value * scale + offset. `None` defers to the file's metadata."""

    href: str
    band_index: int = 1
    scale: float | None = None
    offset: float | None = None
    nodata: float | None = None


@dataclass(frozen=True)
class StacItem:
    id: str
    collection: str | None
    acquisition_time: datetime  # in UTC
    geometry: Mapping[str, Any] | None  # GeoJSON, in WGS 84
    assets: Mapping[str, StacAsset]  # by the keys of ASSET_KEYS
    properties: Mapping[str, Any]

    @property
    def is_optical(self) -> bool:
        return all(band in self.assets for band in RGB_BANDS)

    @property
    def polarization(self) -> str | None:
        """The key of the preferred SAR asset, or `None` if the item has none."""
        return next((name for name in POLARIZATIONS if name in self.assets), None)

    @property
    def is_terrain_corrected(self) -> bool:
        return "rtc" in re.split(r"[-_]", f"{self.collection}_{self.id}".lower())

    def get_token_scope(self, href: str) -> str | None:
        """Return the path under Planetary Computer's token API that signs `href`.

        A token is valid for one storage container, and a collection's token is that of only its
        default container (microsoft/PlanetaryComputer#295).
        """
        match = AZURE_BLOB_PATTERN.match(href)
        return "/".join(match.groups()) if match else self.collection


def parse_stac_item(document: Mapping[str, Any], item_url: str = "") -> StacItem:
    """`item_url`, a URL or a path, is the base of relative hrefs; the default is the self link."""
    try:
        properties = document["properties"]
        base_url = item_url or next(
            (link["href"] for link in document.get("links", ()) if link["rel"] == "self"), ""
        )
        time = datetime.fromisoformat(properties.get("datetime") or properties["start_datetime"])
        assets = {
            band: _parse_asset(*match, properties, base_url, band)
            for band in ASSET_KEYS
            if (match := _find_asset(document["assets"], band))
        }
        return StacItem(
            document["id"],
            document.get("collection"),
            time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC),
            document.get("geometry"),
            assets,
            properties,
        )
    except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        raise UnusableRasterError(
            f"{item_url or 'The document'} is not a valid STAC item ({type(error).__name__}: "
            f"{error}); specify an item with an id, a datetime and assets."
        ) from error


def _find_asset(assets: Mapping[str, Any], band: str) -> tuple[Mapping[str, Any], int] | None:
    """Return the asset and the 1-based index of `band`, by common name or else by asset key.

    The common name decides first because B04 is not red on every satellite.
    """
    by_key = {key.lower(): asset for key, asset in assets.items()}
    keyed_assets = [by_key[key] for key in ASSET_KEYS[band] if key in by_key]
    for asset in keyed_assets:
        if _get_common_names(asset) in ([], [None], [band]):
            return asset, 1
    named_assets = [
        asset
        for asset in assets.values()
        if band in _get_common_names(asset)
        and not {"overview", "thumbnail"} & set(asset.get("roles", ()))
    ]
    if not named_assets:
        return None
    asset = min(named_assets, key=lambda candidate: "data" not in candidate.get("roles", ()))
    return asset, _get_common_names(asset).index(band) + 1


def _get_common_names(asset: Mapping[str, Any]) -> list[str | None]:
    bands = asset.get("eo:bands") or asset.get("bands") or ()
    return [band.get("common_name", band.get("eo:common_name")) for band in bands]


def _parse_asset(
    asset: Mapping[str, Any],
    band_index: int,
    properties: Mapping[str, Any],
    base_url: str,
    band: str,
) -> StacAsset:
    # STAC 1.0 states these fields in raster:bands; 1.1 in bands or on the asset, with a prefix.
    bands = asset.get("raster:bands") or asset.get("bands")
    fields = {**asset, **(bands[band_index - 1] if bands else {})}
    scale, offset, nodata = (
        None if (value := fields.get(name, fields.get(f"raster:{name}"))) is None else float(value)
        for name in ("scale", "offset", "nodata")
    )
    baseline = properties.get("s2:processing_baseline")
    if band in RGB_BANDS and baseline and scale is None:  # Planetary Computer states none of them
        has_offset = float(baseline) >= FIRST_BASELINE_WITH_OFFSET
        scale, offset, nodata = SENTINEL2_SCALE, SENTINEL2_OFFSET if has_offset else 0.0, 0.0
    # Earth Search's older collection subtracts the offset from the pixels but still states it,
    # and the flag is often false where it should be true (Element84/earth-search#66, #71).
    if band in RGB_BANDS and "earthsearch:boa_offset_applied" in properties:
        offset = 0.0
    return StacAsset(_resolve_href(asset["href"], base_url), band_index, scale, offset, nodata)


def _resolve_href(href: str, base_url: str) -> str:
    resolved = urljoin(base_url, href)
    if REMOTE_URL_PATTERN.match(base_url) and not REMOTE_URL_PATTERN.match(resolved):
        raise ValueError(f"the href {href} of a remote item is not a remote URL")
    return resolved
