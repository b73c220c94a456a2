"""The Sites layer of a result group. Its file is in the profile, because it is derived data."""

from __future__ import annotations

import uuid
from collections.abc import Mapping
from pathlib import Path

from qgis.core import QgsFeatureRequest, QgsVectorLayer

from ...dbf_plugin.core.appearance import build_qml
from ...dbf_plugin.core.inventory_jobs import SITE_LEGEND, SITES_LAYER
from ..paths import get_profile_directory
from .decisions import DEFAULT_WRITE_ERROR, insert_features
from .files import open_layer
from .renderers import apply_qml
from .result_group import ResultGroup
from .vector_io import collect_attribute_fields, copy_layer, remap_attributes


def update_sites_layer(result: ResultGroup, sites_path: Path) -> None:
    """Replace the layer's features, and add the layer if needed. Raises OSError on failure."""
    source = open_layer(sites_path, SITES_LAYER)
    if (layer := result.find_sites_layer()) is None:
        result.add_sites_layer(_create_sites_layer(source))
        return
    features = remap_attributes(source.getFeatures(), collect_attribute_fields(layer))
    for feature in features:
        geometry = feature.geometry()
        geometry.convertToMultiType()
        feature.setGeometry(geometry)
    if not layer.dataProvider().truncate():
        raise OSError(layer.dataProvider().lastError() or DEFAULT_WRITE_ERROR)
    insert_features(layer, remap_attributes(features, layer.fields()))


def write_site_ids(result: ResultGroup, site_ids: Mapping[str, str | None]) -> None:
    """Set `site_id` by `target_id`, so that a review decides the site that the map shows.

    Hidden targets keep theirs, which restores a site's id when they pass the filter again.
    """
    for layer in result.get_class_layers().values() if site_ids else ():
        field_index = layer.fields().indexOf("site_id")
        if field_index < 0 or "target_id" not in layer.fields().names():  # saved by 0.3.0
            continue
        request = QgsFeatureRequest().setFlags(QgsFeatureRequest.Flag.NoGeometry)
        values = {
            target.id(): {field_index: site_ids[target_id]}
            for target in layer.getFeatures(request)
            if (target_id := str(target["target_id"])) in site_ids
        }
        if values and not layer.dataProvider().changeAttributeValues(values):
            raise OSError(layer.dataProvider().lastError() or DEFAULT_WRITE_ERROR)


def _create_sites_layer(source: QgsVectorLayer) -> QgsVectorLayer:
    path = get_profile_directory("results") / "sites" / f"{uuid.uuid4().hex}.gpkg"
    path.parent.mkdir(parents=True, exist_ok=True)
    copy_layer(source, path, SITES_LAYER)
    layer = open_layer(path, SITES_LAYER, "Sites")
    layer.setReadOnly(True)  # the next update would discard an edit
    apply_qml(layer, build_qml("site_type", SITE_LEGEND))
    return layer
