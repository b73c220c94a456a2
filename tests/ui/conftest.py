import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import pyplugin_installer
import pytest
from desktop import (
    DATA_DIRECTORY,
    REPOSITORY_ROOT,
    TANK_FARM_BOUNDS,
    add_raster,
    get_result_layers,
    read_targets,
    run_cli,
    run_detection,
)
from osgeo import gdal
from qgis import utils
from qgis.core import QgsApplication, QgsProject, QgsSettings
from qgis.PyQt.QtWidgets import QAction, QDockWidget


@dataclass
class ImagePair:
    optical: Path
    sar: Path
    expected: list  # the CLI's detections

    def add_to_project(self):
        sar = add_raster(self.sar, "sar")
        return add_raster(self.optical, "optical"), sar


@pytest.fixture(scope="session", autouse=True)
def installed_plugin(tmp_path_factory):
    os.environ["DBF_YOLO_STATE_DIRECTORY"] = str(tmp_path_factory.mktemp("state"))
    archive = max(
        REPOSITORY_ROOT.glob("dist/dbf_yolo-*.zip"), key=lambda path: path.stat().st_mtime
    )
    load_errors = []
    with pytest.MonkeyPatch.context() as patch:
        # QGIS shows a load error in a modal dialog, which would block until the timeout.
        patch.setattr(utils, "showException", lambda *details, **_: load_errors.append(details[1]))
        pyplugin_installer.instance().installFromZipFile(str(archive))
    assert not load_errors
    QgsSettings().sync()
    assert "dbf_yolo" in utils.plugins
    utils.iface.mainWindow().resize(1280, 860)
    QgsApplication.setUITheme(os.environ.get("DBF_YOLO_THEME", "default"))


@pytest.fixture(autouse=True)
def clean_project(monkeypatch):
    """Reset the project, and fail the test if a Qt slot raised, which pytest cannot observe."""
    slot_exceptions = []
    monkeypatch.setattr(sys, "excepthook", lambda *exc_info: slot_exceptions.append(exc_info))
    yield
    QgsProject.instance().clear()
    # Decisions from previous runs on the same raster would carry over.
    shutil.rmtree(Path(QgsApplication.qgisSettingsDirPath(), "dbf_yolo/results"), True)
    assert not slot_exceptions


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    directory = tmp_path_factory.mktemp("demo") / "снимки 港"
    run_cli("demo", directory)
    return ImagePair(
        directory / "demo-optical.tif",
        directory / "demo-sar.tif",
        read_targets(directory / "demo-targets.gpkg"),
    )


@pytest.fixture(scope="session", params=["demo", "long-beach"])
def pair(request, tmp_path_factory):
    if request.param == "demo":
        return request.getfixturevalue("demo")
    if not DATA_DIRECTORY.is_dir():
        pytest.skip("DBF_YOLO_DATA has no real imagery")
    optical, sar = DATA_DIRECTORY / "long-beach/optical.tif", DATA_DIRECTORY / "long-beach/sar.tif"
    output = tmp_path_factory.mktemp("long-beach") / "out.gpkg"
    run_cli("detect", "--optical", optical, "--sar", sar, "--output", output)
    return ImagePair(optical, sar, read_targets(output))


@pytest.fixture(scope="session")
def tank_farm(demo, tmp_path_factory):
    """A small crop of the demo pair, for tests that run the engine more than once."""
    directory, (west, south, east, north) = tmp_path_factory.mktemp("farm"), TANK_FARM_BOUNDS
    paths = [directory / "optical.tif", directory / "sar.tif"]
    for path, source in zip(paths, (demo.optical, demo.sar), strict=True):
        window = [west - 300, north + 300, east + 300, south - 300]
        gdal.Translate(str(path), str(source), projWin=window)
    output = directory / "targets.gpkg"
    run_cli("detect", "--optical", paths[0], "--sar", paths[1], "--output", output)
    pair = ImagePair(*paths, read_targets(output))
    assert pair.expected
    return pair


@pytest.fixture
def dock():
    action = utils.iface.mainWindow().findChild(QAction, "dbfYoloDetectTargets")
    utils.iface.pluginToolBar().widgetForAction(action).click()
    dock = utils.plugins["dbf_yolo"].dock
    if viewer := utils.iface.mainWindow().findChild(QDockWidget, "ResultsViewer"):
        viewer.hide()  # Processing opens it above the dock
    dock.tabs.setCurrentIndex(0)
    dock.detect_page.form.area_picker.mode.setCurrentIndex(0)
    dock.detect_page.result_panel.filter_panel.reset_button.click()
    dock.review_page.include_decided_checkbox.setChecked(False)
    dock.engine_page.changed.emit()
    return dock


@pytest.fixture
def layers(demo, dock):
    """The class layers of a finished run on the demo pair."""
    demo.add_to_project()
    run_detection(dock)
    return get_result_layers()
