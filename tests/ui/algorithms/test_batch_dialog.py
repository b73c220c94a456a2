"""Every algorithm in Processing's batch dialog, with its optional outputs blank."""

import re
import shutil
from pathlib import Path

import processing
import pytest
from desktop import (
    get_result_layers,
    list_engine_pids,
    open_targets,
    read_targets,
    run_detection,
    wait_until,
    write_truth,
)
from osgeo import gdal
from processing.core.ProcessingResults import resultsList
from processing.gui.BatchAlgorithmDialog import BatchAlgorithmDialog
from processing.tools.dataobjects import createContext
from qgis.core import QgsApplication, QgsProcessingFeedback, QgsProject
from qgis.PyQt.QtTest import QTest
from qgis.PyQt.QtWidgets import QTextEdit
from qgis.utils import iface
from sample_results import write_result


def create_algorithm(name):
    return QgsApplication.processingRegistry().createAlgorithmById(f"dbfyolo:{name}")


def read_log(dialog):
    """Read the widget, because copying the log can crash Qt's off-screen clipboard."""
    return dialog.findChild(QTextEdit, "txtLog").toPlainText()


def run_batch_row(name, inputs, output=""):
    """Return the dialog's log. Only OUTPUT can be filled in."""
    dialog = BatchAlgorithmDialog(create_algorithm(name), iface.mainWindow())
    dialog.show()  # a hidden dialog deletes itself when it finishes
    panel = dialog.mainWidget()
    panel.checkLoadLayersOnCompletion.setChecked(True)
    for parameter, value in inputs.items():
        wrapper = panel.wrappers[0][panel.parameter_to_column[parameter]]
        wrapper.setParameterValue(value, createContext())
    for definition in dialog.algorithm().destinationParameterDefinitions():
        cell = panel.tblParameters.cellWidget(1, panel.parameter_to_column[definition.name()])
        if hasattr(cell, "setTemporaryOutput"):
            cell.setTemporaryOutput(False)
        cell.setValue(str(output) if definition.name() == "OUTPUT" else "")
    dialog.runButton().click()
    assert not dialog.messageBar().items(), dialog.messageBar().currentItem().text()
    wait_until(lambda: "Batch execution completed" in read_log(dialog), 300)
    text = read_log(dialog)
    dialog.close()
    assert "correctly executed" in text and "not correctly generated" not in text, text
    return text


@pytest.fixture
def result_path(tank_farm):
    return str(tank_farm.optical.with_name("targets.gpkg")) + "|layername=targets"


def test_detect_row_appears_in_dock(tank_farm, dock, tmp_path):
    inputs = {"OPTICAL": str(tank_farm.optical), "SAR": str(tank_farm.sar)}
    run_batch_row("detect", inputs, tmp_path / "row.shp")
    assert read_targets(*QgsProject.instance().mapLayers().values()) == tank_farm.expected
    QTest.qWait(30)
    panel = dock.detect_page.result_panel
    panel.combo_box.activated.emit(0)
    assert panel.summary.observation_label.text().startswith("Under cloud: ")


def test_export_row_writes_boxes(tank_farm, result_path, tmp_path):
    run_batch_row("export", {"TARGETS": [result_path], "BOXES": True}, tmp_path / "row.shp")
    assert read_targets(tmp_path / "row.shp") == tank_farm.expected
    for feature in open_targets(tmp_path / "row.shp").getFeatures():
        box_area = feature["width_m"] * feature["height_m"]
        assert feature.geometry().area() == pytest.approx(box_area, rel=0.01)


def test_evaluate_row_needs_no_output(tank_farm, result_path, tmp_path):
    log = run_batch_row(
        "evaluate", {"TARGETS": [result_path], "TRUTH": [write_truth(result_path, tmp_path)]}
    )
    assert "Recall 1.000" in log and not QgsProject.instance().mapLayers()


def test_chips_row_fills_in_training_row(demo, dock, tmp_path):
    labels = write_truth(demo.optical.with_name("demo-targets.gpkg"), tmp_path)
    inputs = {"OPTICAL": str(demo.optical), "SAR": str(demo.sar), "LABELS": [labels]}
    run_batch_row("exportchips", inputs, tmp_path / "chips")
    algorithm = create_algorithm("train")
    assert algorithm.parameterDefinition("DATA").defaultValueForGui() == str(tmp_path / "chips")
    assert "tuned-" in run_batch_row("train", {"MINUTES": 0.01})

    model_combo_box = dock.detect_page.form.advanced_options.model
    model_combo_box.showPopup()
    model_combo_box.hidePopup()
    model_combo_box.setCurrentIndex(1)
    demo.add_to_project()
    run_detection(dock)
    model_combo_box.setCurrentIndex(0)
    assert dock.detect_page.result_panel.summary.model_label.text().startswith("Model: tuned-")


def test_sites_row_outlines_tank_farms(tmp_path):
    run_batch_row(
        "sites", {"TARGETS": [str(write_result(tmp_path / "in.gpkg"))]}, tmp_path / "s.shp"
    )
    [layer] = QgsProject.instance().mapLayers().values()
    assert {site["site_id"]: site["count"] for site in layer.getFeatures()} == {
        "TF-1": 3,
        "TF-2": 2,
    }
    assert layer.renderer().classAttribute() == "site_type"


def test_compare_row_feeds_report_row(tank_farm, result_path, tmp_path):
    bare_path, changes_path = result_path.partition("|")[0], tmp_path / "changes.gpkg"
    log = run_batch_row("compare", {"BEFORE": bare_path, "AFTER": result_path}, changes_path)
    assert re.search(rf"UNCHANGED_COUNT\W+{len(tank_farm.expected)}\b", log)
    inputs = {"TARGETS": [result_path], "CHANGES": str(changes_path), "TITLE": "<Depot>"}
    run_batch_row("report", inputs, tmp_path / "report.html")
    html = (tmp_path / "report.html").read_text("utf-8")
    assert str(tmp_path / "report.html") in [item.filename for item in resultsList.getResults()]
    assert "&lt;Depot&gt;" in html and "data:image" in html and "nchanged" in html
    assert not [*tmp_path.glob("*.xlsx"), *tmp_path.glob("*.csv")]


def test_batch_row_opens_in_dock_and_rerun_skips_pairs(tank_farm, dock, tmp_path):
    inputs = {"AOI": str(tmp_path / "area.gpkg")}
    for name, source in (("OPTICAL", tank_farm.optical), ("SAR", tank_farm.sar)):
        (directory := tmp_path / name).mkdir()
        inputs[name] = str(Path(shutil.copy(source, directory)).parent)
    coverage = str(tank_farm.optical.with_name("targets.gpkg"))
    gdal.VectorTranslate(inputs["AOI"], coverage, options="-nomd -nln area coverage")
    feedback, panel = QgsProcessingFeedback(), dock.detect_page.result_panel
    feedback.progressChanged.connect(feedback.cancel)
    parameters = {**inputs, "OUTPUT": str(tmp_path / "cancelled")}
    assert not processing.run("dbfyolo:batch", parameters, feedback=feedback)
    assert not list_engine_pids("batch") and panel.current_result is None

    run_batch_row("batch", inputs, tmp_path / "out")
    wait_until(lambda: panel.current_result, 5)
    assert panel.current_result.path == tmp_path / "out" / "merged.gpkg"
    assert len(read_targets(*get_result_layers())) == len(tank_farm.expected)

    dock.tabs.setCurrentIndex(1)  # the pair's images are not in the project
    chips = dock.review_page.target_view.chip_views.values()
    wait_until(lambda: all(chip.pixmap() and not chip.pixmap().isNull() for chip in chips), 20)

    outputs = processing.run("dbfyolo:batch", {**inputs, "OUTPUT": str(tmp_path / "out")})
    assert (outputs["DONE_COUNT"], outputs["SKIPPED_COUNT"]) == (0, 1)
    QTest.qWait(100)
    assert panel.combo_box.count() == 1
    assert len(read_targets(*get_result_layers())) == len(tank_farm.expected)
