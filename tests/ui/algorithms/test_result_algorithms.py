"""The export, evaluate, exportchips and train algorithms, on the dock's result layers."""

import processing
import pytest
from desktop import (
    press_review_keys,
    read_targets,
    run_qgis_process,
    save_screenshot,
    write_truth,
)
from osgeo import gdal
from qgis.core import (
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProject,
    QgsVectorLayer,
    QgsWkbTypes,
)
from qgis.PyQt.QtCore import QTimer
from qgis.PyQt.QtTest import QTest
from qgis.PyQt.QtWidgets import QApplication, QPushButton
from qgis.utils import iface
from sample_results import write_result


def get_result_path(demo):
    return str(demo.optical.with_name("demo-targets.gpkg"))


def test_export_writes_styled_point_layer_per_class(demo, layers, tmp_path):
    options = {"PER_CLASS": True, "POINTS": True, "CRS": "EPSG:3857"}
    outputs = processing.run(
        "dbfyolo:export", {"TARGETS": layers, "OUTPUT": str(tmp_path / "out.gpkg"), **options}
    )
    exported_layers = [QgsVectorLayer(source) for source in outputs["LAYERS"]]
    assert read_targets(*exported_layers) == demo.expected and outputs["COUNT"] == len(
        demo.expected
    )
    assert {(layer.crs().authid(), layer.wkbType()) for layer in exported_layers} == {
        ("EPSG:3857", QgsWkbTypes.Type.Point)
    }
    assert [layer.renderer().categories()[0].label() for layer in exported_layers] == [
        "Bridges",
        "Ports",
        "Oil tanks",
    ]


def test_export_applies_custom_filter(demo, layers, tmp_path):
    layers[2].setSubsetString(f"{layers[2].subsetString()} AND score > 0.7")
    processing.run("dbfyolo:export", {"TARGETS": layers[2:], "OUTPUT": str(tmp_path / "a.shp")})
    assert read_targets(tmp_path / "a.shp") == [
        target for target in demo.expected if target[0] == "oil_tank" and target[3] > 0.7
    ]


def test_export_runs_in_qgis_process(demo, tmp_path):
    process = run_qgis_process(
        "run",
        "dbfyolo:export",
        "--",
        f"TARGETS={get_result_path(demo)}",
        f"OUTPUT={tmp_path}/a.geojson",
    )
    assert process.returncode == 0, process.stderr
    assert read_targets(tmp_path / "a.geojson") == demo.expected


def test_evaluate_applies_confidence_and_styles_output(demo, layers, tmp_path):
    inputs = {
        "TARGETS": layers,
        "TRUTH": [write_truth(get_result_path(demo), tmp_path)],
        "REPORT": str(tmp_path / "r.html"),
    }
    outputs = processing.runAndLoadResults(
        "dbfyolo:evaluate", {**inputs, "OUTPUT": "TEMPORARY_OUTPUT"}
    )
    assert [outputs[f"OIL_TANK_{name}"] for name in ("PRECISION", "RECALL", "AP50")] == [1, 1, 1]
    matches = QgsProject.instance().mapLayer(outputs["OUTPUT"])
    assert {feature["outcome"] for feature in matches.getFeatures()} == {"hit"}
    assert matches.renderer().classAttribute() == "outcome"
    assert "<svg" in (tmp_path / "r.html").read_text()
    high_confidence_outputs = processing.run("dbfyolo:evaluate", {**inputs, "CONFIDENCE": 0.99})
    assert (
        high_confidence_outputs["OIL_TANK_RECALL"],
        high_confidence_outputs["OIL_TANK_AP50"],
    ) == (0, 1)
    with pytest.raises(QgsProcessingException, match=r"^truth.* has no field 'category'"):
        processing.run("dbfyolo:evaluate", {**inputs, "CLASS_FIELD": "category"})


def test_reviewed_result_exports_chips(demo, dock, layers, tmp_path):
    press_review_keys(dock, *"a" * len(demo.expected))
    images = {"OPTICAL": str(demo.optical), "SAR": str(demo.sar)}
    chips = processing.run(
        "dbfyolo:exportchips", {**images, "LABELS": layers, "OUTPUT": str(tmp_path / "chips")}
    )
    assert chips["TRAIN_COUNT"] and chips["TEST_COUNT"]


def test_menu_opens_dialogs_with_result_layers(dock, layers):
    preselected_counts = []

    def record_and_close_dialogs():
        windows = QApplication.topLevelWidgets()
        for dialog in [
            window for window in windows if window.isVisible() and hasattr(window, "algorithm")
        ]:
            try:
                save_screenshot(f"dialog-{dialog.algorithm().name()}", dialog)
                wrappers = dialog.mainWidget().wrappers
                names = {"TARGETS", "LABELS"} & wrappers.keys()
                preselected_counts.append([len(wrappers[name].parameterValue()) for name in names])
            finally:
                dialog.close()

    (poll_timer := QTimer(timeout=record_and_close_dialogs)).start(300)
    for action in dock.detect_page.result_panel.action_bar.more_button.menu().actions():
        action.trigger()
    poll_timer.stop()
    assert preselected_counts == [[3], [3], [], [3], [3], [], []]


def test_missing_engine_is_one_sentence_with_install_button(dock, monkeypatch, tmp_path):
    monkeypatch.delenv("DBF_YOLO_PYTHON")
    parameters = {
        "TARGETS": [str(write_result(tmp_path / "result.gpkg"))],
        "OUTPUT": str(tmp_path / "out.shp"),
    }
    feedback = QgsProcessingFeedback()
    with pytest.raises(QgsProcessingException, match="not installed"):
        processing.run("dbfyolo:export", parameters, feedback=feedback)
    assert "Traceback" not in feedback.textLog()
    dock.hide()
    QTest.qWait(30)
    iface.messageBar().currentItem().findChild(QPushButton).click()
    assert dock.detect_page.install_panel.button.isVisible()
    iface.messageBar().clearWidgets()


def test_evaluate_does_not_replace_its_truth(tmp_path):
    result, truth = str(write_result(tmp_path / "result.gpkg")), str(tmp_path / "truth.shp")
    gdal.VectorTranslate(truth, result)
    with pytest.raises(QgsProcessingException, match="is also an input"):
        processing.run("dbfyolo:evaluate", {"TARGETS": [result], "TRUTH": [truth], "OUTPUT": truth})
