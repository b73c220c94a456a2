import os
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

import processing
import pytest
from desktop import (
    DATA_DIRECTORY,
    REPOSITORY_ROOT,
    drag_on_map,
    get_result_layers,
    list_engine_pids,
    read_targets,
    run_cli,
    run_detection,
    save_screenshot,
    wait_for_task,
    zoom_to_layer,
)
from qgis.core import (
    QgsProcessingException,
    QgsProject,
    QgsRasterLayer,
    QgsRasterMinMaxOrigin,
    QgsReferencedRectangle,
    QgsSettings,
)
from qgis.PyQt.QtCore import QDate
from qgis.utils import iface

DATE = "2024-06-01"


@contextmanager
def serve_catalog(directory, optical, sar):
    """Yield the URL of a loopback catalogue, whose tokens start with "secret"."""
    script = REPOSITORY_ROOT / "tests/engine/catalog_server.py"
    command = [os.environ["DBF_YOLO_PYTHON"], script, directory, optical, sar, DATE]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env={}, text=True) as server:
        url = server.stdout.readline().strip()
        assert url.startswith("http://127.0.0.1:")  # an empty URL would select the default
        yield url


@pytest.fixture(scope="module")
def image_paths(request):
    if DATA_DIRECTORY.is_dir():
        return [DATA_DIRECTORY / "long-beach" / name for name in ("optical.tif", "sar.tif")]
    demo = request.getfixturevalue("demo")
    return [demo.optical, demo.sar]


@pytest.fixture(scope="module")
def catalog_url(image_paths, tmp_path_factory):
    with serve_catalog(tmp_path_factory.mktemp("catalog"), *image_paths) as url:
        yield url


def search_pairs(panel):
    panel.search_button.click()
    return wait_for_task(panel.monitor)


def load_pair(panel):
    panel.load_button.click()
    return wait_for_task(panel.monitor)


def test_drawn_rectangle_and_date_give_same_detections_as_local_files(
    dock, image_paths, catalog_url, tmp_path
):
    optical_path, sar_path = image_paths
    run_cli("detect", "--optical", optical_path, "--sar", sar_path, "--output", tmp_path / "a.gpkg")
    expected, project = read_targets(tmp_path / "a.gpkg"), QgsProject.instance()
    assert expected
    iface.newProject(False)  # replaces the welcome page with the map
    panel, run_form = dock.detect_page.fetch_panel, dock.detect_page.form
    panel.form.catalog.setText(catalog_url)
    panel.form.directory.setFilePath(str(tmp_path / "снимки"))
    panel.group_box.setCollapsed(False)
    assert "sends the area and the dates to 127.0.0.1" in panel.form.privacy_label.text()

    reference = QgsRasterLayer(str(optical_path))
    zoom_to_layer(reference, reference.extent().buffered(1000))
    run_form.area_picker.draw_button.click()
    assert "No area is drawn" in search_pairs(panel)
    drag_on_map(reference.extent().buffered(100))
    panel.form.date.setDate(QDate(2023, 6, 1))
    assert not list_engine_pids("listpairs")
    assert "widen the date range" in search_pairs(panel)
    assert not panel.load_button.isVisible()

    panel.form.date.setDate(QDate(2024, 6, 3))
    assert search_pairs(panel) == "Found 1 pair from 2024-05-24 to 2024-06-13."
    optical_line, sar_line, area_line = panel.pair_list.currentItem().text().splitlines()
    assert optical_line == f"Optical {DATE}, cloud 0% of tile"
    assert sar_line == f"SAR {DATE}, same day, ascending"
    assert re.fullmatch(r"Covers \d\d%, ~\d+ MB, RTC VH", area_line)
    save_screenshot("fetch-list")
    assert not dock.tabs.currentWidget().horizontalScrollBar().isVisible()
    assert load_pair(panel).startswith(f"Saved optical imagery of {DATE} and RTC SAR of {DATE}.")
    layers = [run_form.optical.currentLayer(), run_form.sar.currentLayer()]
    assert [layer.name() for layer in layers] == [f"Optical {DATE}", f"SAR {DATE} RTC VH"]
    assert run_detection(dock).startswith("Finished")
    save_screenshot("fetch-result")
    assert read_targets(*get_result_layers()) == expected

    layer_count = project.count()
    panel.group_box.setCollapsed(False)
    assert load_pair(panel).startswith("Loaded the previous download.")
    assert project.count() == layer_count
    panel.group_box.setCollapsed(False)
    panel.fill_checkbox.click()
    assert load_pair(panel).startswith("Saved")
    panel.fill_checkbox.setChecked(False)
    assert len(list((tmp_path / "снимки").iterdir())) == 2
    assert run_form.optical.currentLayer() is not layers[0]

    # A list describes one area.
    run_form.area_picker.draw_button.click()
    drag_on_map(reference.extent())
    assert not panel.pair_list.count()

    panel.form.range_checkbox.click()
    panel.form.end_date.setDate(QDate(2024, 6, 2))
    assert "earlier date first" in search_pairs(panel)
    panel.form.range_checkbox.click()

    panel.form.catalog.setText(catalog_url.replace("://", "://user:secret@"))
    assert "secret" not in search_pairs(panel)
    assert QgsSettings().value("dbf_yolo/catalog") == catalog_url
    assert project.write(str(tmp_path / "project.qgs"))
    for path in filter(Path.is_file, tmp_path.rglob("*")):
        assert b"sig=secret" not in path.read_bytes()
    panel.group_box.setCollapsed(True)


def test_fetch_algorithm_lists_and_loads_pair(image_paths, catalog_url, tmp_path):
    reference = QgsRasterLayer(str(image_paths[0]))
    extent = reference.extent()
    extent.scale(0.1)
    parameters = {"DATE": DATE, "CATALOG": catalog_url, "OUTPUT": str(tmp_path / "pair")}
    with pytest.raises(QgsProcessingException, match="either an extent or polygons"):
        processing.run("dbfyolo:fetch", parameters)
    parameters["EXTENT"] = QgsReferencedRectangle(extent, reference.crs())
    pair_id = processing.run("dbfyolo:fetch", {**parameters, "LIST": True})["PAIR_ID"]
    assert pair_id == "20240601T1200_20240601T1200"
    assert not (tmp_path / "pair" / "optical.tif").exists()

    outputs = processing.runAndLoadResults("dbfyolo:fetch", {**parameters, "PAIR": pair_id})
    layers = {layer.name(): layer for layer in QgsProject.instance().mapLayers().values()}
    assert {name: layer.source() for name, layer in layers.items()} == {
        f"Optical {DATE}": outputs["OPTICAL"],
        f"SAR {DATE} RTC VH": outputs["SAR"],
    }
    for layer in layers.values():
        assert extent.buffered(20).contains(layer.extent())
        assert layer.extent().contains(extent.buffered(-1))
        limits = layer.renderer().minMaxOrigin().limits()
        assert limits == QgsRasterMinMaxOrigin.Limits.CumulativeCut
    with pytest.raises(QgsProcessingException, match="already exists"):
        processing.run("dbfyolo:fetch", parameters)
