import os
import signal
import time

import pytest
from desktop import (
    add_raster,
    get_result_layers,
    list_engine_pids,
    read_targets,
    run_detection,
    save_screenshot,
    wait_for_task,
    wait_until,
    zoom_to_layer,
)
from osgeo import gdal
from qgis import utils
from qgis.core import QgsApplication, QgsProject
from qgis.PyQt.QtCore import QEvent
from qgis.PyQt.QtTest import QTest


def start_suspended_run(dock, condition=lambda: True):
    """Run the engine in 20 ms slices until `condition` holds, and return its pid.

    The process is left suspended, so the run cannot finish before the test interrupts it.
    """
    dock.detect_page.run_button.click()
    wait_until(list_engine_pids)
    [engine_pid] = map(int, list_engine_pids())

    def run_time_slice():
        os.kill(engine_pid, signal.SIGCONT)
        time.sleep(0.02)
        os.kill(engine_pid, signal.SIGSTOP)

    run_time_slice()
    wait_until(lambda: condition() or run_time_slice())
    return engine_pid


def list_group_titles():
    return [group.name() for group in QgsProject.instance().layerTreeRoot().findGroups()]


@pytest.fixture
def large_mosaic(demo, tmp_path):
    tile_paths = [str(tmp_path / f"{index}.vrt") for index in range(16)]
    west, pixel_size, _, north, _, _ = (image := gdal.Open(str(demo.optical))).GetGeoTransform()
    width, height = pixel_size * image.RasterXSize, pixel_size * image.RasterYSize
    for index, tile_path in enumerate(tile_paths):
        left, top = west + index % 4 * width, north - index // 4 * height
        gdal.Translate(tile_path, image, outputBounds=[left, top, left + width, top - height])
    gdal.BuildVRT(str(tmp_path / "wide.vrt"), tile_paths)
    zoom_to_layer(add_raster(tmp_path / "wide.vrt", "wide"))


def test_cancel_keeps_partial_result_and_next_run_resumes(large_mosaic, dock):
    start_suspended_run(
        dock, lambda: dock.detect_page.monitor.progress_bar.value() > 15 and list_group_titles()
    )
    save_screenshot("running")
    result_panel = dock.detect_page.result_panel
    assert "Under cloud: " in result_panel.summary.observation_label.text()
    assert not dock.detect_page.run_button.isEnabled()
    dock.detect_page.monitor.cancel_button.click()
    assert wait_for_task(dock.detect_page.monitor, 10).startswith(
        "Cancelled. The partial result was saved"
    )
    [title], partial_targets = list_group_titles(), read_targets(*get_result_layers())
    assert title.endswith("(partial)") and partial_targets and not list_engine_pids()
    save_screenshot("cancelled")
    assert result_panel.summary.observation_label.text().startswith("Partial result")
    assert " so far" in result_panel.filter_panel.class_checkboxes["oil_tank"].text()

    assert (
        run_detection(dock).startswith("Finished")
        and "Resuming" in dock.detect_page.monitor.log_label.text()
    )
    assert "partial" not in list_group_titles()[0] and len(
        read_targets(*get_result_layers())
    ) > len(partial_targets)


def test_cancel_before_first_tile_adds_no_result(demo, dock):
    demo.add_to_project()
    start_suspended_run(dock)
    dock.detect_page.monitor.cancel_button.click()
    assert (
        wait_for_task(dock.detect_page.monitor, 10) == "Cancelled."
        and not list_engine_pids()
        and not list_group_titles()
    )


def test_engine_crash_is_reported(demo, dock):
    demo.add_to_project()
    os.kill(start_suspended_run(dock), signal.SIGKILL)
    assert "stopped unexpectedly" in wait_for_task(dock.detect_page.monitor)


def test_run_finishes_after_all_layers_are_removed(large_mosaic, dock):
    engine_pid = start_suspended_run(dock, list_group_titles)
    QgsProject.instance().removeAllMapLayers()
    os.kill(engine_pid, signal.SIGCONT)
    assert (
        wait_for_task(dock.detect_page.monitor).startswith("Finished")
        and len(read_targets(*get_result_layers())) > 200
    )


def test_closing_project_aborts_run(large_mosaic, dock):
    start_suspended_run(dock, list_group_titles)
    QgsProject.instance().clear()
    wait_until(lambda: not list_engine_pids(), 10)
    QTest.qWait(200)
    assert dock.detect_page.run_button.isEnabled() and not list_group_titles()


def test_unload_kills_engine_and_persists_settings(large_mosaic, dock):
    dock.detect_page.form.advanced_options.device.setCurrentText("cpu")
    start_suspended_run(dock, list_group_titles)
    assert utils.unloadPlugin("dbf_yolo")
    QgsApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    QTest.qWait(100)
    assert (
        not list_engine_pids("")
        and QgsApplication.processingRegistry().providerById("dbfyolo") is None
    )
    QgsProject.instance().clear()
    assert utils.loadPlugin("dbf_yolo") and utils.startPlugin("dbf_yolo")
    utils.plugins["dbf_yolo"].show_dock()
    assert (
        utils.plugins["dbf_yolo"].dock.detect_page.form.advanced_options.device.currentText()
        == "cpu"
    )
