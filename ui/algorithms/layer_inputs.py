"""Snapshots of vector layer parameters, which the engine receives as one GeoPackage."""

from __future__ import annotations

import json
from pathlib import Path

from qgis.core import (
    QgsCoordinateTransform,
    QgsCoordinateTransformContext,
    QgsDataProvider,
    QgsFeatureRequest,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProject,
    QgsProviderRegistry,
    QgsRectangle,
    QgsReferencedRectangle,
    QgsVectorLayer,
    QgsVectorLayerFeatureSource,
)

from ...dbf_plugin.core.classes import CLASS_NAMES
from ...dbf_plugin.core.formats import COVERAGE_LAYER, TARGETS_LAYER, is_geopackage
from ...dbf_plugin.core.layer_uri import build_layer_uri
from ...dbf_plugin.core.provenance import get_provenance_path
from ..results.files import get_layer_path, open_coverage, open_layer, read_provenance
from ..results.filters import build_class_condition
from ..results.result_group import ResultGroup, get_layer_role
from ..results.vector_io import collect_attribute_fields, remap_attributes, write_layer
from .base import Parameters, TempWorkspace


class LayerInput:
    """Passes a result unfiltered, with its thresholds, because AP requires the low scores."""

    def __init__(
        self,
        layers: list[QgsVectorLayer],
        file_stem: str,
        is_whole_result: bool = False,
        transform_context: QgsCoordinateTransformContext | None = None,
    ) -> None:
        """With `is_whole_result`, pass all of the first layer's result, whatever its filter."""
        self.name = ", ".join(layer.name() for layer in layers)
        results = [ResultGroup.from_layer(layer) for layer in layers]
        if is_whole_result:
            layers, results = [_open_whole_result(layers[0], results[0])], results[:1]
            self.name = results[0].title if results[0] else self.name
        self._layers = layers  # they must outlive their feature sources
        self.crs, self._fields = layers[0].crs(), collect_attribute_fields(*layers)
        self._file_name = f"{file_stem}.gpkg"
        self._transform_context = transform_context or QgsProject.instance().transformContext()
        self.paths = [
            get_layer_path(layer).resolve() for layer in layers if layer.providerType() == "ogr"
        ]
        records = [
            {**read_provenance(layer), "thresholds": result.thresholds}
            if result
            else read_provenance(layer)
            for layer, result in zip(layers, results)
        ]
        if any(record != records[0] for record in records):
            raise QgsProcessingException(
                f"{self.name} have different provenance; choose the layers of one result, or "
                "merge them first."
            )
        self.provenance = records[0]
        self.class_names = [get_layer_role(layer) for layer in layers] if all(results) else None
        self._coverage = open_coverage(layers[0]) if self.provenance else None
        if self._coverage is not None:
            self._coverage_source = QgsVectorLayerFeatureSource(self._coverage)
            self._coverage_fields = collect_attribute_fields(self._coverage)
        # The clones must outlive their feature sources.
        self._unfiltered_layers = [
            _clone_unfiltered(layer, result) for layer, result in zip(layers, results)
        ]
        self._sources = [
            QgsVectorLayerFeatureSource(layer if unfiltered_layer is None else unfiltered_layer)
            for layer, unfiltered_layer in zip(layers, self._unfiltered_layers)
        ]

    @classmethod
    def from_parameter(
        cls,
        algorithm: QgsProcessingAlgorithm,
        parameters: Parameters,
        name: str,
        context: QgsProcessingContext,
        is_whole_result: bool = False,
    ) -> LayerInput:
        candidates = algorithm.parameterAsLayerList(parameters, name, context)
        layers = [
            layer for layer in candidates if isinstance(layer, QgsVectorLayer) and layer.isValid()
        ]
        value = parameters.get(name)
        if not layers or len(layers) < (len(value) if isinstance(value, list) else 1):
            raise QgsProcessingException(algorithm.invalidSourceError(parameters, name))
        return cls(layers, name.lower(), is_whole_result, context.transformContext())

    def measure_extent(self) -> QgsReferencedRectangle:
        """Call this in the main thread."""
        extent = QgsRectangle()
        for layer in self._layers:
            if not layer.extent().isNull():
                transform = QgsCoordinateTransform(layer.crs(), self.crs, self._transform_context)
                extent.combineExtentWith(transform.transformBoundingBox(layer.extent()))
        return QgsReferencedRectangle(extent, self.crs)

    def record_omitted_classes(self) -> None:
        """Mark a choice of class layers as an export, so that no other class is counted as 0."""
        if self.class_names:
            exported = self.provenance.get("exported", {})
            names = [n for n in exported.get("classes", CLASS_NAMES) if n in self.class_names]
            self.provenance = {**self.provenance, "exported": {**exported, "classes": names}}

    def write_file(self, workspace: TempWorkspace) -> Path:
        path = workspace.get_path(self._file_name, self.name)
        request = QgsFeatureRequest().setDestinationCrs(self.crs, self._transform_context)
        features = [
            feature
            for source in self._sources
            for feature in remap_attributes(source.getFeatures(request), self._fields)
        ]
        write_layer(path, TARGETS_LAYER, features, self._fields, self.crs)
        if self._coverage is not None:
            fields = self._coverage_fields
            regions = remap_attributes(self._coverage_source.getFeatures(request), fields)
            write_layer(path, COVERAGE_LAYER, regions, fields, self.crs)
        if "format_version" in self.provenance:
            get_provenance_path(path).write_text(json.dumps(self.provenance), "utf-8")
        return path


def _open_whole_result(layer: QgsVectorLayer, result: ResultGroup | None) -> QgsVectorLayer:
    if result:
        if result.is_being_edited:
            raise QgsProcessingException(f"{result.title} is being edited; stop editing it first.")
        return open_layer(result.path)
    if layer.providerType() == "ogr" and is_geopackage(path := get_layer_path(layer)):
        # For a bare path, QGIS opens the first layer, which may be another.
        parts = QgsProviderRegistry.instance().decodeUri("ogr", layer.source())
        if not parts.get("layerName") and (targets := open_layer(path)).isValid():
            return targets
    if layer.subsetString():
        layer = layer.clone()
        layer.setSubsetString("")
    return layer


def _clone_unfiltered(layer: QgsVectorLayer, result: ResultGroup | None) -> QgsVectorLayer | None:
    """Return None unless `layer` is a class layer without unsaved edits or a custom filter."""
    class_name = get_layer_role(layer)
    if (
        not result
        or class_name not in CLASS_NAMES
        or layer.isModified()
        or result.has_custom_filter(layer)
    ):
        return None
    unfiltered_layer = layer.clone()  # preserves virtual and joined fields
    source = (
        f"{build_layer_uri(result.path, TARGETS_LAYER)}|subset={build_class_condition(class_name)}"
    )
    unfiltered_layer.setDataSource(source, layer.name(), "ogr", QgsDataProvider.ProviderOptions())
    return unfiltered_layer
