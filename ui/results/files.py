"""Locates and opens the GeoPackages that store results."""

from __future__ import annotations

import hashlib
import os
import re
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from osgeo import gdal
from qgis.core import QgsProviderRegistry, QgsVectorLayer

from ...dbf_plugin.core.formats import REVIEW_FIELDS, TARGETS_LAYER, get_coverage_uri
from ...dbf_plugin.core.layer_uri import build_layer_uri
from ...dbf_plugin.core.provenance import (
    METADATA_KEY,
    Provenance,
    get_provenance_path,
    parse_provenance,
)
from ..paths import get_profile_directory
from .vector_io import to_qgs_fields

# The layer custom property that stores the provenance of a memory layer.
PROVENANCE_PROPERTY = "dbf_yolo/provenance"


def create_result_path(raster_uri: str) -> Path:
    """Return a new path in the profile, so that saved projects can reference it.

    Runs on the same `raster_uri` share a directory, which this function creates.
    """
    # A query that follows a file name is an access token, which changes between runs.
    stable_uri = re.sub(r"(://[^?]+/[^?/]+\.(?:tiff?|jp2|vrt))\?.*", r"\1", raster_uri)
    digest = hashlib.sha256(stable_uri.encode()).hexdigest()[:12]
    directory = get_profile_directory("results") / digest
    directory.mkdir(parents=True, exist_ok=True)
    return directory / f"targets-{datetime.now():%Y%m%d-%H%M%S-%f}.gpkg"


def open_layer(path: Path, layer_name: str = TARGETS_LAYER, title: str = "") -> QgsVectorLayer:
    return QgsVectorLayer(
        build_layer_uri(path, layer_name), title, "ogr", QgsVectorLayer.LayerOptions(False)
    )


def open_coverage(targets_layer: QgsVectorLayer) -> QgsVectorLayer | None:
    """Open the coverage that is stored with `targets_layer`, if there is one."""
    if targets_layer.providerType() != "ogr":
        return None
    uri = get_coverage_uri(get_layer_path(targets_layer))
    layer = QgsVectorLayer(uri, "", "ogr", QgsVectorLayer.LayerOptions(False))
    return layer if layer.isValid() else None


def open_for_review(path: Path) -> QgsVectorLayer:
    """Open the targets layer and add any missing review fields. Raises OSError on failure."""
    layer = open_layer(path)
    if not layer.isValid() or not {"class", "score"} <= set(layer.fields().names()):
        raise OSError(
            f"{path} has no '{TARGETS_LAYER}' layer with 'class' and 'score' fields; "
            "select a DBF-YOLO result."
        )
    missing = [field for field in REVIEW_FIELDS if field.name not in layer.fields().names()]
    if missing and not layer.dataProvider().addAttributes(to_qgs_fields(missing).toList()):
        raise OSError(f"{path} is not writable; copy it to a writable directory.")
    layer.updateFields()
    return layer


def invalidate_cached_connections(path: Path) -> None:
    """Update the file's modification time, so that QGIS discards its pooled connections.

    A write or a new subset string switches a GeoPackage to WAL mode, after which connections
    opened earlier fail.
    """
    for file in (path, path.with_name(f"{path.name}-wal")):
        with suppress(OSError):
            os.utime(file, (time.time(),) * 2)


def get_layer_path(layer: QgsVectorLayer) -> Path:
    return Path(QgsProviderRegistry.instance().decodeUri("ogr", layer.source())["path"])


def read_provenance(layer: QgsVectorLayer) -> Provenance:
    """Read the custom property, else the sidecar file, else the GeoPackage metadata."""
    text = layer.customProperty(PROVENANCE_PROPERTY)
    if not text and layer.providerType() == "ogr" and layer.isValid():
        path = get_layer_path(layer)
        if (sidecar_path := get_provenance_path(path)).is_file():
            text = sidecar_path.read_bytes()
        elif path.suffix.lower() == ".gpkg" and path.is_file():
            name = QgsProviderRegistry.instance().decodeUri("ogr", layer.source())["layerName"]
            dataset = gdal.OpenEx(str(path), gdal.OF_VECTOR)
            text = dataset.GetLayer(str(name) if name else 0).GetMetadataItem(METADATA_KEY)
    return parse_provenance(text, layer.name())
