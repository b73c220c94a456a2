"""The "Find imagery" panel: lists a catalogue's pairs, and loads one into the run form."""

from __future__ import annotations

from functools import partial

from qgis.core import QgsProcessingException, QgsProject, QgsRasterLayer, QgsReferencedRectangle
from qgis.gui import QgsCollapsibleGroupBoxBasic, QgsMapCanvas
from qgis.PyQt.QtWidgets import QCheckBox, QListWidget, QPushButton, QWidget

from ...dbf_plugin.core.fetch_job import (
    CandidatePair,
    FetchResult,
    ListPairsResult,
    format_pair_cells,
)
from ..algorithms.fetched_layers import apply_percentile_stretch, get_layer_names
from .area_picker import MAP_VIEW
from .fetch_form import FetchForm
from .fetch_query import FetchQuery
from .run_form import RunForm
from .task_monitor import TaskMonitor
from .widgets import create_column

MAX_VISIBLE_ROW_COUNT = 4


class FetchPanel(QWidget):
    def __init__(self, run_form: RunForm, canvas: QgsMapCanvas) -> None:
        super().__init__()
        self._run_form, self._canvas = run_form, canvas
        self._query: FetchQuery | None = None
        self._pairs: list[CandidatePair] = []
        self.form, self.monitor = FetchForm(), TaskMonitor()
        self.search_button = QPushButton("Search", clicked=self._start_search)
        self.pair_list = QListWidget(
            accessibleName="Candidate pairs, best first", alternatingRowColors=True, wordWrap=True
        )
        self.fill_checkbox = QCheckBox("Fill cloud from other dates")
        self.fill_checkbox.setToolTip(
            "Tanks cannot be detected under cloud. Replace it from the nearest clear date in the "
            "range; each target records its own date."
        )
        self.load_button = QPushButton("Load pair", clicked=self._start_download)
        self._pair_controls = QWidget()
        pair_widgets = (self.pair_list, self.fill_checkbox, self.load_button)
        create_column(self._pair_controls, *pair_widgets, with_margins=False)
        self._controls = QWidget()
        create_column(
            self._controls, self.form, self.search_button, self._pair_controls, with_margins=False
        )
        self.group_box = QgsCollapsibleGroupBoxBasic("Find imagery")
        create_column(self.group_box, self._controls)
        self.group_box.setCollapsed(True)
        create_column(self, self.group_box, self.monitor, with_margins=False)

        self.pair_list.itemDoubleClicked.connect(self.load_button.click)
        self.form.query_changed.connect(self._discard_search)
        run_form.area_picker.mode.currentTextChanged.connect(self._discard_search)
        run_form.area_picker.changed.connect(self._on_area_changed)
        self._show_pairs(None)

    def set_start_enabled(self, is_enabled: bool) -> None:
        self._controls.setEnabled(is_enabled)

    def reset_state(self) -> None:
        self.monitor.abort_task()
        self._show_pairs(None)

    def _on_area_changed(self) -> None:
        """Panning keeps the list, which describes the map view at the time of the search."""
        if self._run_form.area_picker.mode.currentText() != MAP_VIEW:
            self._discard_search()

    def _discard_search(self) -> None:
        """Discard the list, and abort a search in progress. A download continues."""
        is_downloading = self.monitor.is_busy and bool(self._pairs)
        if self._query is not None and not is_downloading:
            self.monitor.abort_task()
        self._query = None
        self._show_pairs(None)

    def _start_search(self) -> None:
        self._discard_search()
        map_view = QgsReferencedRectangle(
            self._canvas.extent(), self._canvas.mapSettings().destinationCrs()
        )
        try:
            area_parameters = self._run_form.area_picker.get_parameters() or {"EXTENT": map_view}
            self._query = FetchQuery(area_parameters, self.form.get_date(), self.form.get_catalog())
        except QgsProcessingException as error:
            self.monitor.show_status(str(error))
            return
        self.form.save_catalog()
        self.monitor.start_task("Searching…", self._query.list_pairs, self._show_pairs)

    def _show_pairs(self, result: ListPairsResult | None) -> None:
        self._pairs = result.pairs if result else []
        self.pair_list.clear()
        self.pair_list.addItems(map(_format_pair, self._pairs))
        self.pair_list.setCurrentRow(0)
        self._pair_controls.setVisible(bool(self._pairs))
        if row_count := min(len(self._pairs), MAX_VISIBLE_ROW_COUNT):
            # The extra half row shows that the list scrolls, and leaves room for wrapped text.
            row_height_px = self.pair_list.sizeHintForRow(0)
            self.pair_list.setFixedHeight(round((row_count + 0.5) * row_height_px))

    def _start_download(self) -> None:
        assert self._query is not None
        fetch_pair = partial(
            self._query.fetch_pair,
            self._pairs[self.pair_list.currentRow()],
            self.fill_checkbox.isChecked(),
            self.form.get_directory(),
        )
        self.monitor.start_task("Downloading…", fetch_pair, self._add_layers)

    def _add_layers(self, result: FetchResult | None) -> None:
        if not result:
            return
        optical_name, sar_name = get_layer_names(result)
        if result.sar:  # added first, so that the optical layer is drawn above it
            self._run_form.sar.setLayer(_add_layer(result.sar, sar_name))
        else:
            self._run_form.sar.setCurrentIndex(0)
        self._run_form.optical.setLayer(_add_layer(result.optical, optical_name))
        self.group_box.setCollapsed(True)


def _add_layer(path: str, name: str) -> QgsRasterLayer:
    """Return the project's layer of `path`, adding it if necessary."""
    project = QgsProject.instance()
    for layer in project.mapLayers().values():
        if layer.source() == path:
            return layer
    layer = QgsRasterLayer(path, name)
    apply_percentile_stretch(layer)
    return project.addMapLayer(layer)


def _format_pair(pair: CandidatePair) -> str:
    optical, sar, day_count, cloud, orbit, product, coverage, size = format_pair_cells(pair)
    interval = {"0": "same day", "1": "1 day apart"}.get(day_count, f"{day_count} days apart")
    sar_parts = (f"SAR {sar}", interval, orbit) if pair["sar_date"] else ("No SAR image",)
    return "\n".join(
        (
            f"Optical {optical}, cloud {'unknown' if cloud == '-' else cloud}",
            ", ".join(part for part in sar_parts if part != "-"),
            f"Covers {coverage}, {size}" + (f", {product}" if pair["sar_date"] else ""),
        )
    )
