"""A feature sink parameter whose features the engine writes."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path
from typing import ClassVar

from qgis.core import (
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingLayerPostProcessorInterface,
    QgsProcessingOutputLayerDefinition,
    QgsProviderRegistry,
    QgsVectorLayer,
)

from ...dbf_plugin.core.formats import TARGETS_LAYER, VECTOR_FORMATS, is_geopackage
from ...dbf_plugin.core.layer_uri import build_layer_uri
from ...dbf_plugin.core.provenance import Provenance
from ..results.files import PROVENANCE_PROPERTY, open_layer, read_provenance
from ..results.renderers import apply_qml
from ..results.vector_io import collect_attribute_fields, remap_attributes
from .base import Parameters, TempWorkspace, reject_input_as_output
from .parameters import is_set


class VectorOutput:
    """The engine writes supported formats directly; other sinks are copied from a GeoPackage."""

    def __init__(
        self,
        algorithm: QgsProcessingAlgorithm,
        parameters: Parameters,
        name: str,
        context: QgsProcessingContext,
        workspace: TempWorkspace,
    ) -> None:
        self._algorithm, self._parameters = algorithm, parameters
        self._name, self._context = name, context
        value = parameters.get(name)
        if isinstance(value, QgsProcessingOutputLayerDefinition):
            value = value.sink.staticValue()
        is_file = not str(value).startswith(("memory:", "ogr:"))
        self._is_direct = is_file and Path(str(value)).suffix.lower() in VECTOR_FORMATS
        self.path: Path | None = None
        if self._is_direct:
            self._destination = str(algorithm.parameterAsOutputLayer(parameters, name, context))
            self.path = Path(self._destination)
        elif is_set(parameters, name):
            self.path = workspace.get_path(f"{name}-output.gpkg")

    @property
    def exists(self) -> bool:
        """QGIS asks only about this path, so a new file must not replace another's sidecars."""
        return self.path is not None and self.path.exists()

    def get_required_path(self) -> Path:
        if self.path is None:
            raise QgsProcessingException(f"{self._name} is empty; choose an output file.")
        return self.path

    def reject_inputs(self, input_paths: Iterable[Path]) -> None:
        """Allow an input's GeoPackage, which keeps its other layers."""
        if self.path and not is_geopackage(self.path):
            reject_input_as_output(self.path, input_paths)

    def read_provenance(self, layer_name: str = TARGETS_LAYER) -> Provenance | None:
        """Return the record that a sink would lose; a direct output stores its own."""
        if self.path is None or self._is_direct:
            return None
        return read_provenance(open_layer(self.path, layer_name))

    def publish_layer(
        self, layer_name: str, qml: str, provenance: Provenance | None = None
    ) -> Parameters:
        """Return the output value, and attach the style and provenance for loading."""
        if self.path is None:
            return {}
        context = self._context
        destination = (
            self._qualify_destination(layer_name)
            if self._is_direct
            else self._fill_sink(self.path, layer_name)
        )
        if (
            provenance
            and (memory_layer := context.temporaryLayerStore().mapLayer(destination)) is not None
        ):
            memory_layer.setCustomProperty(PROVENANCE_PROPERTY, json.dumps(provenance))
        if context.willLoadLayerOnCompletion(destination):
            context.layerToLoadOnCompletionDetails(destination).setPostProcessor(
                StylePostProcessor.create_retained(qml)
            )
        return {self._name: destination}

    def _qualify_destination(self, layer_name: str) -> str:
        """Add `layer_name` for a multi-layer GeoPackage, or QGIS would open its first layer."""
        path = self._destination
        if (
            not path.lower().endswith(".gpkg")
            or len(QgsProviderRegistry.instance().querySublayers(path)) < 2
        ):
            return path
        layer_uri, pending_layers = (
            build_layer_uri(path, layer_name),
            self._context.layersToLoadOnCompletion(),
        )
        if details := pending_layers.pop(path, None):
            self._context.setLayersToLoadOnCompletion({**pending_layers, layer_uri: details})
        return layer_uri

    def _fill_sink(self, path: Path, layer_name: str) -> str:
        layer = open_layer(path, layer_name)
        fields = collect_attribute_fields(layer)
        sink, destination = self._algorithm.parameterAsSink(
            self._parameters, self._name, self._context, fields, layer.wkbType(), layer.crs()
        )
        if sink is None or not sink.addFeatures(remap_attributes(layer.getFeatures(), fields)):
            raise QgsProcessingException(
                self._algorithm.invalidSinkError(self._parameters, self._name)
            )
        return str(destination)


class StylePostProcessor(QgsProcessingLayerPostProcessorInterface):
    _instances: ClassVar[list[StylePostProcessor]] = []
    qml = ""

    @classmethod
    def create_retained(cls, qml: str) -> StylePostProcessor:
        """Keep a reference, because QGIS does not prevent collection of the Python wrapper."""
        cls._instances.append(cls())
        cls._instances[-1].qml = qml
        return cls._instances[-1]

    def postProcessLayer(
        self, layer: QgsVectorLayer, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> None:
        apply_qml(layer, self.qml)
