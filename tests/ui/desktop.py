"""Helpers that drive the QGIS window, qgis_process and the CLI."""

import os
import shutil
import subprocess
import time
from pathlib import Path

from osgeo import gdal
from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsPointXY,
    QgsProject,
    QgsRasterLayer,
    QgsRectangle,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QPoint, Qt, QTimer
from qgis.PyQt.QtTest import QTest
from qgis.PyQt.QtWidgets import QFileDialog, QLineEdit
from qgis.utils import iface

REPOSITORY_ROOT = Path(__file__).resolve().parents[2]
DATA_DIRECTORY = Path(
    os.environ.get("DBF_YOLO_DATA", REPOSITORY_ROOT.parent / "shared" / "data")
).resolve()
TANK_FARM_BOUNDS = (502_600, 3_197_900, 503_700, 3_198_650)


def wait_until(condition, timeout_s=90):
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline, f"timed out after {timeout_s} s"
        QTest.qWait(10)


def run_cli(*arguments):
    python = os.environ["DBF_YOLO_PYTHON"]
    environment = {"DBF_YOLO_STATE_DIRECTORY": os.environ["DBF_YOLO_STATE_DIRECTORY"]}
    command = [python, "-m", "dbf_plugin", *map(str, arguments)]
    subprocess.run(command, check=True, env=environment, cwd=REPOSITORY_ROOT)


def add_raster(source, name, provider="gdal"):
    layer = QgsRasterLayer(str(source), name, provider)
    assert layer.isValid()
    return QgsProject.instance().addMapLayer(layer)


def open_targets(path):
    layer = QgsVectorLayer(f"{path}|layername=targets") if str(path).endswith(".gpkg") else None
    return layer if layer is not None and layer.isValid() else QgsVectorLayer(str(path))


def read_targets(*sources):
    """Return sorted (class, lon, lat, score) tuples from layers or paths."""
    layers = [
        source if isinstance(source, QgsVectorLayer) else open_targets(source) for source in sources
    ]
    assert all(layer.isValid() for layer in layers)
    features = (feature for layer in layers for feature in layer.getFeatures())
    return sorted(
        (
            feature["class"],
            round(feature["lon"], 7),
            round(feature["lat"], 7),
            round(feature["score"], 4),
        )
        for feature in features
    )


def list_engine_pids(task="detect"):
    """List the child processes that are running `task`; an empty name matches every task."""
    pgrep_command = ["pgrep", "-P", str(os.getpid()), "-f", f"engine_main.py {task}"]
    return subprocess.run(pgrep_command, capture_output=True, text=True).stdout.split()


def run_qgis_process(*arguments):
    # Debian's wrapper script passes an option that its own qgis_process rejects.
    executable = shutil.which("qgis_process")
    executable = shutil.which(f"{executable}.bin") or executable
    subprocess.run([executable, "plugins", "enable", "dbf_yolo"], capture_output=True)
    return subprocess.run([executable, *map(str, arguments)], capture_output=True, text=True)


def wait_for_task(monitor, timeout_s=90):
    wait_until(lambda: not monitor.is_busy, timeout_s)
    QTest.qWait(30)
    return monitor.status_label.text()


def run_detection(dock):
    dock.tabs.setCurrentIndex(0)
    dock.detect_page.run_button.click()
    return wait_for_task(dock.detect_page.monitor)


def get_result_layers():
    """Return the class layers of the topmost result."""
    groups = QgsProject.instance().layerTreeRoot().findGroups()
    return [node.layer() for group in groups[:1] for node in group.findLayers()[:3]]


def export_from_dock(dock, path):
    action_bar = dock.detect_page.result_panel.action_bar

    def accept_dialog():
        dialog = action_bar.findChildren(QFileDialog)[-1]
        dialog.findChild(QLineEdit).setText(str(path))
        dialog.accept()

    QTimer.singleShot(0, accept_dialog)
    action_bar.export_button.click()
    return wait_for_task(action_bar.monitor)


def to_canvas_position(x, y):
    pixel = iface.mapCanvas().getCoordinateTransform().transform(QgsPointXY(x, y))
    return QPoint(round(pixel.x()), round(pixel.y()))


def click_on_map(x, y, button=Qt.MouseButton.LeftButton):
    QTest.mouseClick(iface.mapCanvas().viewport(), button, pos=to_canvas_position(x, y))


def drag_on_map(box):
    """Drag from the southwest corner to the northeast corner."""
    viewport, button = iface.mapCanvas().viewport(), Qt.MouseButton.LeftButton
    QTest.mousePress(viewport, button, pos=to_canvas_position(box.xMinimum(), box.yMinimum()))
    QTest.mouseRelease(viewport, button, pos=to_canvas_position(box.xMaximum(), box.yMaximum()))


def zoom_to_layer(layer, box=None):
    QTest.qWait(100)  # QGIS zooms to a project's first layer
    iface.mapCanvas().setDestinationCrs(layer.crs())
    iface.mapCanvas().setExtent(box or layer.extent())


def press_review_keys(dock, *keys):
    dock.tabs.setCurrentIndex(1)
    for key in keys:
        QTest.keyClick(dock.review_page, key)
    QTest.qWait(30)


def save_screenshot(name, window=None):
    """Save to the directory in DBF_YOLO_SCREENSHOTS, if it is set."""
    if directory := os.environ.get("DBF_YOLO_SCREENSHOTS"):
        QTest.qWait(1200)
        (window or iface.mainWindow()).grab().save(f"{directory}/{name}.png")


def filter_to_tank_farm(detections):
    crs_pair = (QgsCoordinateReferenceSystem(f"EPSG:{code}") for code in (4326, 32626))
    to_utm, farm_extent = (
        QgsCoordinateTransform(*crs_pair, QgsProject.instance()),
        QgsRectangle(*TANK_FARM_BOUNDS),
    )
    selected = [
        target
        for target in detections
        if farm_extent.contains(to_utm.transform(QgsPointXY(*target[1:3])))
    ]
    assert len(selected) >= 10
    return selected


def write_truth(result_uri, directory):
    """Copy a result's classes and footprints to a layer that is not a result."""
    path = str(directory / "truth.gpkg")
    source = str(result_uri).partition("|")[0]
    gdal.VectorTranslate(path, source, options="-nomd -select class -nln truth targets")
    return path
