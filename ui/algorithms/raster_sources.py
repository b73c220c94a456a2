"""Translates the source of a QGIS raster layer, and finds the other assets of a STAC item."""

from __future__ import annotations

import re

from qgis.core import QgsMapLayer, QgsProject, QgsRasterLayer

from ...dbf_plugin.core.redaction import redact_secrets

COLOR_ROLES = ("red", "green", "blue")
CLOUD_ROLE = "scl"
SENTINEL_2_ROLES = {"b04": "red", "b03": "green", "b02": "blue"}
# The end of a file name, such as B04.tif, T11SLT_20240601_B04_10m.tif or red.tif.
ASSET_PATTERN = re.compile(
    r"(?<![a-z0-9])(b0[234]|red|green|blue|scl)(?:_\d0m)?\.(?:tiff?|jp2)$", re.IGNORECASE
)


def get_gdal_uri(source: str) -> str:
    """Remove the suffixes that only QGIS understands."""
    return re.split(r"\|(?:option|credential):| authcfg=", source)[0]


def find_asset_role(layer: QgsMapLayer) -> str:
    """Return one of `COLOR_ROLES` or `CLOUD_ROLE` for a file that holds one band, else ""."""
    return _parse_asset(layer)[1]


def find_item_assets(
    layer: QgsRasterLayer, project: QgsProject | None
) -> dict[str, QgsRasterLayer]:
    """Return by role the project's layers of the scene that `layer` is one color of.

    QGIS's STAC browser adds one layer per band. The result is empty unless all colors are loaded.
    """
    scene, role = _parse_asset(layer)
    if role not in COLOR_ROLES or project is None:
        return {}
    assets = {}
    for candidate in (*project.mapLayers().values(), layer):
        candidate_scene, candidate_role = _parse_asset(candidate)
        has_same_grid = candidate_role == CLOUD_ROLE or (
            candidate_role and candidate.width() == layer.width()
        )
        if candidate_scene == scene and has_same_grid:
            assets[candidate_role] = candidate
    return assets if set(COLOR_ROLES) <= assets.keys() else {}


def get_scene_name(layer: QgsRasterLayer) -> str:
    """Return the part of the asset's path that precedes the band, such as the item's id."""
    return re.split(r"[/\\]", _parse_asset(layer)[0].rstrip("/\\_-. "))[-1]


def _parse_asset(layer: QgsMapLayer) -> tuple[str, str]:
    """Return the path before the band's name, without a resolution directory, and the role."""
    is_gdal = isinstance(layer, QgsRasterLayer) and layer.providerType() == "gdal"
    if not is_gdal or not layer.isValid() or layer.bandCount() != 1:
        return "", ""
    uri = redact_secrets(get_gdal_uri(layer.source()))
    if not (match := ASSET_PATTERN.search(uri)):
        return "", ""
    band_name = match[1].lower()
    scene = re.sub(r"[/\\]R\d0m(?=[/\\])", "", uri[: match.start()])
    return scene, SENTINEL_2_ROLES.get(band_name, band_name)
