"""Converts fields and writes QGIS features to a GeoPackage."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransformContext,
    QgsFeature,
    QgsFeatureRequest,
    QgsField,
    QgsFields,
    QgsVectorFileWriter,
    QgsVectorLayer,
    QgsWkbTypes,
)
from qgis.PyQt.QtCore import QMetaType, QVariant

from ...dbf_plugin.core.formats import Field
from .geodesy import repair_crs

STRING_TYPE, DOUBLE_TYPE = (
    (QMetaType.Type.QString, QMetaType.Type.Double)
    if Qgis.QGIS_VERSION_INT >= 33800
    else (QVariant.String, QVariant.Double)
)


def to_qgs_fields(schema: Iterable[Field]) -> QgsFields:
    fields = QgsFields()
    for name, is_text in schema:
        fields.append(QgsField(name, STRING_TYPE if is_text else DOUBLE_TYPE))
    return fields


def collect_attribute_fields(*layers: QgsVectorLayer) -> QgsFields:
    """Return the union of the layers' fields, excluding the GeoPackage primary key."""
    fields = QgsFields()
    for field in (field for layer in layers for field in layer.fields()):
        if field.name().lower() != "fid":
            fields.append(QgsField(field))  # QgsFields ignores a duplicate name
    return fields


def remap_attributes(features: Iterable[QgsFeature], fields: QgsFields) -> list[QgsFeature]:
    """Convert `features`, which must share one schema, to `fields`. Missing values are NULL."""
    remapped_features, indices = [], None
    for feature in features:
        indices = indices or [feature.fieldNameIndex(name) for name in fields.names()]
        values = [*feature.attributes(), None]  # a missing field has index -1
        feature.setFields(fields)
        feature.setAttributes([values[index] for index in indices])
        remapped_features.append(feature)
    return remapped_features


def copy_layer(
    layer: QgsVectorLayer,
    path: Path,
    layer_name: str,
    crs: QgsCoordinateReferenceSystem | None = None,
) -> None:
    """Copy polygons to a GeoPackage, in `crs` if it is given. Raises OSError on failure."""
    crs = layer.crs() if crs is None else crs
    request = QgsFeatureRequest().setDestinationCrs(crs, QgsCoordinateTransformContext())
    fields = collect_attribute_fields(layer)
    features = remap_attributes(layer.getFeatures(request), fields)
    for feature in features:
        geometry = feature.geometry()
        geometry.convertToMultiType()
        feature.setGeometry(geometry)
    write_layer(path, layer_name, features, fields, crs, QgsWkbTypes.Type.MultiPolygon)


def write_layer(
    path: Path,
    layer_name: str,
    features: list[QgsFeature],
    fields: QgsFields,
    crs: QgsCoordinateReferenceSystem,
    geometry_type: QgsWkbTypes.Type = QgsWkbTypes.Type.Unknown,
) -> None:
    """Create or replace one layer of a GeoPackage. Raises OSError on failure."""
    options = QgsVectorFileWriter.SaveVectorOptions()
    options.layerName = layer_name
    if path.exists():
        options.actionOnExistingFile = (
            QgsVectorFileWriter.ActionOnExistingFile.CreateOrOverwriteLayer
        )
    writer = QgsVectorFileWriter.create(
        str(path), fields, geometry_type, repair_crs(crs), QgsCoordinateTransformContext(), options
    )
    has_failed = writer.hasError() or not writer.addFeatures(features) or not writer.flushBuffer()
    error_message = writer.errorMessage()
    del writer  # closes the file
    if has_failed:
        raise OSError(error_message)
