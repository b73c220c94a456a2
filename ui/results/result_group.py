"""A result in the project: a layer tree group with one layer per class and a coverage layer."""

from __future__ import annotations

import json
from functools import cached_property
from pathlib import Path

from qgis.core import (
    QgsDefaultValue,
    QgsGraduatedSymbolRenderer,
    QgsLayerTreeLayer,
    QgsMapLayer,
    QgsProject,
    QgsVectorLayer,
)

from ...dbf_plugin.core.appearance import CLASS_TITLES, build_coverage_qml
from ...dbf_plugin.core.classes import CLASS_NAMES
from ...dbf_plugin.core.formats import COVERAGE_LAYER
from ...dbf_plugin.core.inventory_jobs import SITES_LAYER
from ...dbf_plugin.core.provenance import Provenance
from ...dbf_plugin.core.review import resolve_thresholds
from .files import get_layer_path, invalidate_cached_connections, open_layer, read_provenance
from .filters import (
    adjust_thresholds,
    build_subset_string,
    build_unrecorded_subset_string,
    list_review_values,
)
from .renderers import (
    apply_field_aliases,
    apply_qml,
    create_class_renderer,
    create_sar_share_renderer,
)

# Custom properties of layer tree nodes. "Paste Style" would overwrite those of a layer.
ROLE_PROPERTY = "dbf_yolo/role"
TITLE_PROPERTY = "dbf_yolo/title"
CONFIDENCE_PROPERTY = "dbf_yolo/confidence"
THRESHOLDS_PROPERTY = "dbf_yolo/thresholds"
SUBSET_PROPERTY = "dbf_yolo/subset"
OWNER_PROPERTY = "dbf_yolo/owner"  # of the Sites layer: the id of a class layer of its result


def get_layer_role(layer: QgsMapLayer) -> str:
    """Return a class name, COVERAGE_LAYER or SITES_LAYER for a result layer, and else ""."""
    return _get_node_property(layer, ROLE_PROPERTY)


class ResultGroup:
    """Looks up its layers on each access, because the user can remove them at any time."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def from_layer(cls, layer: QgsMapLayer | None) -> ResultGroup | None:
        if layer is not None and (owner_id := _get_node_property(layer, OWNER_PROPERTY)):
            layer = QgsProject.instance().mapLayer(owner_id)
        has_role = layer is not None and layer.isValid() and get_layer_role(layer)
        return cls(path) if has_role and (path := get_layer_path(layer)).is_file() else None

    @classmethod
    def list_in_project(cls) -> list[ResultGroup]:
        """List the results in layer tree order."""
        results = (cls.from_layer(node.layer()) for node in _list_result_nodes())
        results_by_path = {result.path: result for result in results if result}
        return [result for result in results_by_path.values() if result.get_class_layers()]

    @classmethod
    def add_to_project(
        cls, path: Path, title: str, raster_layer_ids: dict[str, str], confidence: float | None
    ) -> ResultGroup:
        """Load the GeoPackage at `path`. `raster_layer_ids` is keyed by modality."""
        # Enter WAL mode now; the first subset string would invalidate the other layers.
        update_layer = open_layer(path)
        update_layer.dataProvider().enterUpdateMode()
        layers = {name: open_layer(path, title=CLASS_TITLES[name]) for name in CLASS_NAMES}
        for class_name, layer in layers.items():
            layer.setRenderer(create_class_renderer(class_name))
            apply_field_aliases(layer)
            layer.setDefaultValueDefinition(
                layer.fields().indexOf("class"), QgsDefaultValue(f"'{class_name}'")
            )
        result = cls(path)
        result.provenance = read_provenance(next(iter(layers.values())))
        result._review_values = list_review_values(update_layer)
        if (coverage_layer := open_layer(path, COVERAGE_LAYER, "Coverage")).isValid():
            apply_qml(coverage_layer, build_coverage_qml())
            layers[COVERAGE_LAYER] = coverage_layer
        if result.provenance.get("partial"):
            title += " (partial)"
        project = QgsProject.instance()
        group = project.layerTreeRoot().insertGroup(0, title)
        for role, layer in layers.items():
            node = group.addLayer(project.addMapLayer(layer, False))
            node.setExpanded(role == COVERAGE_LAYER)  # the legend explains the cloud hatch
            node.setCustomProperty(ROLE_PROPERTY, role)
            node.setCustomProperty(TITLE_PROPERTY, title)
            for modality, layer_id in raster_layer_ids.items():
                node.setCustomProperty(f"dbf_yolo/{modality}", layer_id)
        result.apply_confidence(confidence)
        return result

    def add_sites_layer(self, layer: QgsVectorLayer) -> None:
        """Insert `layer` below the class layers."""
        owner = list(self._get_class_nodes().values())[-1]
        group = owner.parent()
        node = group.insertLayer(
            group.children().index(owner) + 1, QgsProject.instance().addMapLayer(layer, False)
        )
        for key in owner.customProperties():  # `_get_property` reads the topmost node
            node.setCustomProperty(key, owner.customProperty(key))
        node.setCustomProperty(ROLE_PROPERTY, SITES_LAYER)
        node.setCustomProperty(OWNER_PROPERTY, owner.layerId())

    def find_sites_layer(self) -> QgsVectorLayer | None:
        layers = (node.layer() for node in self._list_nodes())
        return next((layer for layer in layers if get_layer_role(layer) == SITES_LAYER), None)

    def remove_from_project(self) -> None:
        for node in self._list_nodes():
            group = node.parent()
            QgsProject.instance().removeMapLayer(node.layerId())
            if group.parent() is not None and not group.children():
                group.parent().removeChildNode(group)

    @property
    def is_visible(self) -> bool:
        return any(node.isVisible() for node in self._get_class_nodes().values())

    def set_visible(self, is_visible: bool) -> None:
        """Toggle the result's group, or its layers if the user has moved them among others."""
        nodes = self._list_nodes()
        was_visible, layer_ids = self.is_visible, {node.layerId() for node in nodes}
        for node in nodes:
            group = node.parent()
            is_own_group = group.parent() is not None and set(group.findLayerIds()) <= layer_ids
            if not is_visible:
                (group if is_own_group else node).setItemVisibilityChecked(False)
            elif not was_visible:
                (group if is_own_group else node).setItemVisibilityCheckedParentRecursive(True)

    def list_selected_ids(self) -> list[int]:
        """List the features selected with QGIS's tools, among those that the map shows."""
        layers = self.get_class_layers()
        return [
            feature.id()
            for class_name in self.list_visible_classes()
            if layers[class_name].selectedFeatureCount()
            for feature in layers[class_name].getSelectedFeatures()
        ]

    def clear_selection(self) -> None:
        for layer in self.get_class_layers().values():
            layer.removeSelection()

    def get_class_layers(self) -> dict[str, QgsVectorLayer]:
        return {class_name: node.layer() for class_name, node in self._get_class_nodes().items()}

    @cached_property
    def provenance(self) -> Provenance:
        return read_provenance(next(iter(self.get_class_layers().values())))

    @property
    def title(self) -> str:
        return self._get_property(TITLE_PROPERTY)

    @property
    def confidence(self) -> float | None:
        """The slider's position, or None if each class uses its default threshold."""
        text = self._get_property(CONFIDENCE_PROPERTY)
        return float(text) if text else None

    @property
    def thresholds(self) -> dict[str, float]:
        if text := self._get_property(THRESHOLDS_PROPERTY):
            return dict(json.loads(text))
        # Projects saved by 0.3.0 apply one confidence to all classes.
        return resolve_thresholds(self.provenance.get("thresholds", {}), self.confidence)

    @property
    def default_thresholds(self) -> dict[str, float]:
        return resolve_thresholds(self.provenance.get("thresholds", {}), None)

    @property
    def min_scores(self) -> dict[str, float]:
        """The lowest score that was saved, by class name; 0 if it is not recorded."""
        return resolve_thresholds(self.provenance.get("min_scores") or {}, None)

    @property
    def is_being_edited(self) -> bool:
        """Whether a layer is in edit mode, which locks its subset and may change its fields."""
        return any(layer.isEditable() for layer in self.get_class_layers().values())

    def get_input_layer(self, modality: str) -> QgsMapLayer | None:
        """Return the layer that the run read, if it is still in the project."""
        return QgsProject.instance().mapLayer(self._get_property(f"dbf_yolo/{modality}"))

    def find_raster_layer(self, modality: str) -> QgsMapLayer | None:
        """Find the input layer by its id or, in another project, by its name."""
        project = QgsProject.instance()
        name = self.provenance.get("inputs", {}).get(modality, {}).get("name", "")
        layer = self.get_input_layer(modality)
        return layer if layer is not None else next(iter(project.mapLayersByName(name)), None)

    def has_custom_filter(self, layer: QgsVectorLayer) -> bool:
        """Return whether the user has changed the subset string of a class layer."""
        class_name = get_layer_role(layer)
        expected = _get_node_property(layer, SUBSET_PROPERTY) or build_unrecorded_subset_string(
            class_name, self.thresholds[class_name]
        )
        return bool(layer.subsetString() != expected)

    def apply_confidence(self, confidence: float | None) -> None:
        thresholds = adjust_thresholds(self.default_thresholds, confidence)
        thresholds = {name: max(thresholds[name], low) for name, low in self.min_scores.items()}
        for node in self._list_nodes():
            node.setCustomProperty(CONFIDENCE_PROPERTY, str(confidence or ""))
            node.setCustomProperty(THRESHOLDS_PROPERTY, json.dumps(thresholds))
        for class_name, node in self._get_class_nodes().items():
            self._apply_subset(class_name, node)
        self.reload_layers()

    def refresh_filter(self) -> None:
        """Include new spellings of a decision after an edit session. Custom filters are kept."""
        self._review_values = list_review_values(open_layer(self.path))
        for class_name, node in self._get_class_nodes().items():
            if not self.has_custom_filter(node.layer()):
                self._apply_subset(class_name, node)

    def list_visible_classes(self) -> list[str]:
        visible_nodes = (node for node in self._list_nodes() if node.itemVisibilityChecked())
        roles = {node.customProperty(ROLE_PROPERTY) for node in visible_nodes}
        return [class_name for class_name in CLASS_NAMES if class_name in roles]

    def set_class_visible(self, class_name: str, is_visible: bool) -> None:
        for node in self._list_nodes():
            if node.customProperty(ROLE_PROPERTY) == class_name:
                node.setItemVisibilityChecked(is_visible)

    @property
    def has_sar_share_style(self) -> bool:
        renderers = (layer.renderer() for layer in self.get_class_layers().values())
        return any(isinstance(renderer, QgsGraduatedSymbolRenderer) for renderer in renderers)

    def set_sar_share_style(self, is_enabled: bool) -> None:
        for class_name, layer in self.get_class_layers().items():
            layer.setRenderer(
                create_sar_share_renderer() if is_enabled else create_class_renderer(class_name)
            )
            layer.triggerRepaint()
        for node in self._list_nodes():
            node.setExpanded(is_enabled or node.customProperty(ROLE_PROPERTY) == COVERAGE_LAYER)

    def reload_layers(self) -> None:
        """Call after writing to the file or changing a subset string."""
        invalidate_cached_connections(self.path)
        if (sites_layer := self.find_sites_layer()) is not None:
            invalidate_cached_connections(get_layer_path(sites_layer))
        for node in self._list_nodes():
            node.layer().reload()
            node.layer().updateExtents()
            node.layer().triggerRepaint()

    @cached_property
    def _review_values(self) -> list[object]:
        return list_review_values(open_layer(self.path))

    def _apply_subset(self, class_name: str, node: QgsLayerTreeLayer) -> None:
        subset = build_subset_string(class_name, self.thresholds[class_name], self._review_values)
        if node.layer().setSubsetString(subset):  # fails in edit mode
            node.setCustomProperty(SUBSET_PROPERTY, node.layer().subsetString())

    def _get_class_nodes(self) -> dict[str, QgsLayerTreeLayer]:
        """Return the topmost node of each class."""
        nodes = {node.customProperty(ROLE_PROPERTY): node for node in self._list_nodes()[::-1]}
        return {class_name: nodes[class_name] for class_name in CLASS_NAMES if class_name in nodes}

    def _list_nodes(self) -> list[QgsLayerTreeLayer]:
        return [
            node
            for node in _list_result_nodes()
            if (result := self.from_layer(node.layer())) and result.path == self.path
        ]

    def _get_property(self, key: str) -> str:
        return next((str(node.customProperty(key) or "") for node in self._list_nodes()), "")


def _get_node_property(layer: QgsMapLayer, key: str) -> str:
    node = QgsProject.instance().layerTreeRoot().findLayer(layer.id())
    return "" if node is None else str(node.customProperty(key) or "")


def _list_result_nodes() -> list[QgsLayerTreeLayer]:
    nodes = QgsProject.instance().layerTreeRoot().findLayers()
    return [node for node in nodes if node.customProperty(ROLE_PROPERTY)]
