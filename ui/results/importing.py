"""Makes any saved or loaded result reviewable, by copying it to a GeoPackage where needed."""

from __future__ import annotations

import hashlib
import json
from pathlib import Path

from qgis.core import QgsMapLayer, QgsProject, QgsProviderRegistry, QgsVectorLayer, QgsWkbTypes

from ...dbf_plugin.core.formats import COVERAGE_LAYER, TARGETS_LAYER, is_geopackage
from ...dbf_plugin.core.provenance import get_provenance_path
from ..paths import get_profile_directory
from .files import get_layer_path, open_coverage, open_layer, read_provenance
from .result_group import get_layer_role
from .vector_io import copy_layer

REQUIRED_FIELDS = {"class", "score"}
# These tell a result from other layers of the project, such as those of an evaluation.
RESULT_FIELDS, OTHER_FIELDS = {"lon", "lat"}, {"outcome", "change"}


def list_plain_results() -> list[QgsVectorLayer]:
    """List the project's target layers outside result groups, such as Processing's outputs."""
    layers = (node.layer() for node in QgsProject.instance().layerTreeRoot().findLayers())
    return [layer for layer in layers if _is_result_layer(layer) and not get_layer_role(layer)]


def open_plain_result(path: Path) -> QgsVectorLayer:
    """Raises OSError unless `path` holds the footprints of a result."""
    layer = open_layer(path, TARGETS_LAYER if is_geopackage(path) else "", path.stem)
    if not layer.isValid() or not _has_targets(layer):
        raise OSError(
            f"{path.name} has no polygon layer of targets with 'class' and 'score' fields; "
            "select a DBF-YOLO result that was not exported as points."
        )
    return layer


def find_reviewable_path(layer: QgsVectorLayer) -> Path | None:
    """Return the layer's file, if review decisions can be written to it."""
    if layer.providerType() != "ogr" or not is_geopackage(path := get_layer_path(layer)):
        return None
    name = QgsProviderRegistry.instance().decodeUri("ogr", layer.source()).get("layerName")
    is_targets = name == TARGETS_LAYER if name else open_layer(path).isValid()
    return path if is_targets and path.is_file() else None


def copy_to_profile(layer: QgsVectorLayer) -> Path:
    """Return a GeoPackage copy, which is reused with its review while the features are the same.

    Raises OSError if it cannot be written.
    """
    provenance = read_provenance(layer)
    digest = hashlib.sha256(json.dumps([layer.source(), provenance]).encode())
    for feature in layer.getFeatures():
        digest.update(bytes(feature.geometry().asWkb()) + str(feature.attributes()).encode())
    path = get_profile_directory("results") / digest.hexdigest()[:12] / "targets.gpkg"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        temp_path = path.with_name("incomplete.gpkg")
        copy_layer(layer, temp_path, TARGETS_LAYER)
        if (coverage := open_coverage(layer)) is not None:
            copy_layer(coverage, temp_path, COVERAGE_LAYER, crs=layer.crs())
        if provenance:
            get_provenance_path(path).write_text(json.dumps(provenance), "utf-8")
        temp_path.replace(path)
    return path


def _has_targets(layer: QgsVectorLayer) -> bool:
    is_point = layer.geometryType() == QgsWkbTypes.GeometryType.PointGeometry
    return layer.isSpatial() and not is_point and set(layer.fields().names()) >= REQUIRED_FIELDS


def _is_result_layer(layer: QgsMapLayer | None) -> bool:
    if not isinstance(layer, QgsVectorLayer) or not layer.isValid() or not _has_targets(layer):
        return False
    names = set(layer.fields().names())
    return names >= RESULT_FIELDS and not names & OTHER_FIELDS
