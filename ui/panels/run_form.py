"""The input form of a detection run."""

from __future__ import annotations

import re
from pathlib import PurePath

from qgis.core import QgsMapLayer, QgsProject, QgsRasterLayer
from qgis.gui import QgsMapCanvas
from qgis.PyQt.QtCore import pyqtSignal
from qgis.PyQt.QtWidgets import QFormLayout, QWidget

from ...dbf_plugin.core.redaction import redact_secrets
from ..algorithms.raster_sources import COLOR_ROLES, find_asset_role, get_gdal_uri
from ..results.result_group import ResultGroup
from .advanced_options import AdvancedOptions
from .area_picker import AreaPicker
from .job_builder import JobBuilder
from .widgets import create_raster_combo_box

SAR_NAME_PATTERN = re.compile(
    r"(?<![a-z])(sar|radar|s1[a-d]?|sentinel.?1|vv|vh|hh|hv|(sigma|gamma)0)(?![a-z])", re.IGNORECASE
)


class RunForm(QWidget):
    changed = pyqtSignal()

    def __init__(self, canvas: QgsMapCanvas) -> None:
        super().__init__()
        # Connect before the combo boxes do, because they would select the next raster.
        QgsProject.instance().layersWillBeRemoved["QStringList"].connect(
            self._deselect_removed_layers
        )
        self.optical, self.sar = create_raster_combo_box("None"), create_raster_combo_box("None")
        self._combo_boxes = {"optical": self.optical, "sar": self.sar}
        self.area_picker, self.advanced_options = AreaPicker(canvas), AdvancedOptions()
        layout = QFormLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addRow("Optical layer", self.optical)
        layout.addRow("SAR layer", self.sar)
        layout.addRow("Area", self.area_picker)
        layout.addRow(self.advanced_options)

        self.optical.layerChanged.connect(self.advanced_options.set_optical_layer)
        self.sar.layerChanged.connect(self.advanced_options.set_sar_layer)
        for signal in (
            self.optical.layerChanged,
            self.sar.layerChanged,
            self.area_picker.changed,
            self.advanced_options.changed,
        ):
            signal.connect(self.changed)
        project = QgsProject.instance()
        project.layersAdded.connect(self._autoselect_layers)
        project.readProject.connect(self._restore_layers)
        self._autoselect_layers(list(project.mapLayers().values()))
        self._restore_layers()

    def create_job_builder(self) -> JobBuilder:
        """Snapshot the form. Raises QgsProcessingException if an input is invalid."""
        raster_parameters = {
            modality.upper(): combo_box.currentLayer()
            for modality, combo_box in self._combo_boxes.items()
        }
        return JobBuilder(
            {
                **raster_parameters,
                **self.area_picker.get_parameters(),
                **self.advanced_options.get_parameters(),
            }
        )

    @property
    def has_imagery(self) -> bool:
        return any(combo_box.currentLayer() is not None for combo_box in self._combo_boxes.values())

    def _autoselect_layers(self, layers: list[QgsMapLayer]) -> None:
        for layer in layers:
            combo_box = self._combo_boxes.get(_infer_modality(layer))
            if combo_box is not None and combo_box.currentLayer() is None:
                combo_box.setLayer(layer)

    def _deselect_removed_layers(self, layer_ids: list[str]) -> None:
        for combo_box in (self.optical, self.sar, self.advanced_options.cloud_mask):
            if combo_box.currentLayer() is not None and combo_box.currentLayer().id() in layer_ids:
                combo_box.setCurrentIndex(0)

    def _restore_layers(self) -> None:
        """Select the input layers of the project's topmost result."""
        for result in ResultGroup.list_in_project()[:1]:
            for modality, combo_box in self._combo_boxes.items():
                combo_box.setLayer(result.find_raster_layer(modality))
                combo_box.setCurrentIndex(max(combo_box.currentIndex(), 0))


def _infer_modality(layer: QgsMapLayer) -> str:
    """Return "optical", "sar", or "" for other layers such as basemaps and elevation models."""
    if not isinstance(layer, QgsRasterLayer) or layer.providerType() != "gdal":
        return ""
    file_name = PurePath(redact_secrets(get_gdal_uri(layer.source()))).name
    if SAR_NAME_PATTERN.search(f"{redact_secrets(layer.name())} {file_name} {layer.bandName(1)}"):
        return "sar"
    return "optical" if layer.bandCount() >= 3 or find_asset_role(layer) in COLOR_ROLES else ""
