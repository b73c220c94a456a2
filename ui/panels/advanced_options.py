"""The collapsible group of advanced detection settings."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from qgis.core import QgsRasterLayer
from qgis.gui import QgsCollapsibleGroupBoxBasic, QgsRasterBandComboBox
from qgis.PyQt.QtCore import pyqtSignal
from qgis.PyQt.QtWidgets import QCheckBox, QComboBox, QFileDialog, QFormLayout

from ...dbf_plugin.core.job import DEVICES, MAX_PIXEL_SIZE_M, SAR_SCALES, Job
from ..algorithms.base import Parameters
from ..settings import add_recent_model, list_recent_models, read_setting, write_setting
from .widgets import create_icon_button, create_raster_combo_box, create_row, limit_width


class ModelComboBox(QComboBox):
    def __init__(self) -> None:
        super().__init__()
        self.populate_models(read_setting("model", ""))

    def populate_models(self, selected_directory: str) -> None:
        self.blockSignals(True)
        self.clear()
        self.addItem("Bundled", "")
        for directory in list_recent_models():
            self.addItem(Path(directory).name, directory)
        self.setCurrentIndex(max(self.findData(selected_directory), 0))
        self.blockSignals(False)
        if self.currentData() != read_setting("model", ""):
            self.currentIndexChanged.emit(self.currentIndex())

    def showPopup(self) -> None:
        self.populate_models(self.currentData())  # dbfyolo:train may have added one
        super().showPopup()


class AdvancedOptions(QgsCollapsibleGroupBoxBasic):
    """Bands, cloud mask and SAR scale are reset with their layer; the rest is persisted."""

    changed = pyqtSignal()

    def __init__(self) -> None:
        super().__init__("Advanced")
        self.model, self.device, self.sar_scale = (
            limit_width(ModelComboBox()),
            QComboBox(),
            QComboBox(),
        )
        self.device.addItems(DEVICES)
        self.device.setCurrentText(read_setting("device", Job.device))
        self.sar_scale.addItems(SAR_SCALES)
        self.sar_band, *self.optical_bands = band_combo_boxes = [
            limit_width(QgsRasterBandComboBox()) for _ in range(4)
        ]
        self.align = QCheckBox(
            "Correct a shift between the images", checked=read_setting("align", Job.align)
        )
        self.allow_coarse = QCheckBox(
            f"Accept pixels over {MAX_PIXEL_SIZE_M} m",
            checked=read_setting("allow_coarse", Job.allow_coarse),
        )

        self.exhaustive = QCheckBox(
            "Search all ground (slower)", checked=read_setting("exhaustive", Job.exhaustive)
        )
        self.export_boxes = QCheckBox(
            "Export upright boxes, not footprints", checked=read_setting("export_boxes", False)
        )
        self.export_boxes.toggled.connect(partial(write_setting, "export_boxes"))
        self.cloud_mask = create_raster_combo_box("auto")

        form = QFormLayout(self)
        browse_button = create_icon_button(
            "mActionFileOpen.svg", "Select a model folder", self._browse_for_model
        )
        form.addRow("Model", create_row(self.model, browse_button))
        form.addRow("Device", self.device)
        for title, combo_box in zip(
            ("Red", "Green", "Blue", "SAR"), (*self.optical_bands, self.sar_band)
        ):
            combo_box.setShowNotSetOption(True, "auto")
            form.addRow(f"{title} band", combo_box)
        form.addRow("SAR scale", self.sar_scale)
        form.addRow("Cloud mask", self.cloud_mask)
        self.cloud_mask.layerChanged.connect(self.changed)
        for combo_box in (self.model, self.device, self.sar_scale, *band_combo_boxes):
            combo_box.currentIndexChanged.connect(self._save_settings)
        for checkbox in (self.align, self.allow_coarse, self.exhaustive):
            form.addRow(checkbox)
            checkbox.toggled.connect(self._save_settings)
        form.addRow(self.export_boxes)
        self.setCollapsed(True)

    def set_optical_layer(self, layer: QgsRasterLayer | None) -> None:
        self.cloud_mask.setCurrentIndex(0)
        for combo_box in self.optical_bands:
            combo_box.setLayer(layer)
            combo_box.setCurrentIndex(0)

    def set_sar_layer(self, layer: QgsRasterLayer | None) -> None:
        self.sar_band.setLayer(layer)
        for combo_box in (self.sar_band, self.sar_scale):
            combo_box.setCurrentIndex(0)

    def get_parameters(self) -> Parameters:
        return {
            "MODEL": self.model.currentData(),
            "DEVICE": self.device.currentIndex(),
            "OPTICAL_BANDS": [
                combo_box.currentBand()
                for combo_box in self.optical_bands
                if combo_box.currentBand() > 0
            ],
            "SAR_BAND": self.sar_band.currentBand(),
            "SAR_SCALE": self.sar_scale.currentIndex(),
            "ALIGN": self.align.isChecked(),
            "ALLOW_COARSE": self.allow_coarse.isChecked(),
            "CLOUD_MASK": self.cloud_mask.currentLayer(),
            "EXHAUSTIVE": self.exhaustive.isChecked(),
        }

    def _browse_for_model(self) -> None:
        if directory := QFileDialog.getExistingDirectory(self, "Select a model folder"):
            add_recent_model(directory)
            self.model.populate_models(directory)

    def _save_settings(self) -> None:
        write_setting("model", self.model.currentData())
        write_setting("device", self.device.currentText())
        write_setting("align", self.align.isChecked())
        write_setting("allow_coarse", self.allow_coarse.isChecked())
        write_setting("exhaustive", self.exhaustive.isChecked())
        self.changed.emit()
