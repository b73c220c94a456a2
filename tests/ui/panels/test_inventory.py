"""From two dates to a report, in the dock."""

import re
import shutil

import processing
import pytest
from desktop import (
    add_raster,
    click_on_map,
    open_targets,
    press_review_keys,
    run_detection,
    save_screenshot,
    wait_for_task,
    wait_until,
    zoom_to_layer,
)
from osgeo import gdal
from qgis.core import QgsGeometry, QgsProcessingException, QgsProject, QgsVectorLayer
from qgis.PyQt.QtCore import QTimer
from qgis.PyQt.QtTest import QTest
from qgis.PyQt.QtWidgets import QApplication
from sample_results import SOUTH, WEST, write_result

# Three tanks in a row, of which the middle one joins the other two.
FARM_TARGETS = (
    ("T-1", "oil_tank", 0.9, "TF-1", 100, 200),
    ("T-2", "oil_tank", 0.8, "TF-1", 200, 200),
    ("T-3", "oil_tank", 0.5, "TF-1", 350, 200),
    ("T-4", "oil_tank", 0.7, "TF-1", 500, 200),
    ("T-5", "oil_tank", 0.6, "TF-1", 600, 200),
    ("T-6", "oil_tank", 0.85, "TF-1", 100, 300),
)


def read_sites(panel):
    wait_until(lambda: not panel.sites_toggle.is_updating)
    assert not panel.sites_toggle.error_label.text()
    layer = panel.current_result.find_sites_layer()
    return {site["site_id"]: site["count"] for site in layer.getFeatures()}


def test_sites_follow_review_and_filter(dock, tmp_path):
    panel = dock.detect_page.result_panel
    panel.open_result(path := write_result(tmp_path / "result.gpkg", targets=FARM_TARGETS))
    panel.filter_panel.slider.setValue(99)
    QTest.qWait(50)
    panel.sites_toggle.checkbox.click()
    assert read_sites(panel) == {}
    panel.filter_panel.reset_button.click()
    QTest.qWait(50)
    assert read_sites(panel) == {"TF-1": 6}

    press_review_keys(dock, "r")  # T-3, which splits the farm
    sites = read_sites(panel)
    [new_id] = set(sites) - {"TF-1"}
    assert sites == {"TF-1": 3, new_id: 2}
    site_ids = {tank["target_id"]: tank["site_id"] for tank in open_targets(path).getFeatures()}
    assert site_ids["T-4"] == site_ids["T-5"] == new_id
    assert dock.review_page.buttons["S"].text() == "Accept site: 2 (S)"

    dock.tabs.setCurrentIndex(0)
    panel.filter_panel.slider.setValue(82)
    QTest.qWait(50)
    assert read_sites(panel) == {"TF-1": 2}
    assert panel.sites_toggle.checkbox.text() == "Sites: 1 tank farm, 0 harbours"
    save_screenshot("sites")

    project = QgsProject.instance()
    assert project.write(str(tmp_path / "project.qgz"))
    project.clear()
    assert project.read(str(tmp_path / "project.qgz"))
    wait_until(panel.sites_toggle.checkbox.isChecked)
    [layer] = project.mapLayersByName("Sites")
    assert [site["count"] for site in layer.getFeatures()] == [2]
    panel.sites_toggle.checkbox.click()
    QTest.qWait(50)
    assert not project.mapLayersByName("Sites") and not panel.sites_toggle.is_updating


def write_later_date(pair, directory, center, radius_m=150):
    """Copy `pair` under the same names, with a square of uniform ground around `center`."""
    paths = [directory / source.name for source in (pair.optical, pair.sar)]
    for path, source in zip(paths, (pair.optical, pair.sar), strict=True):
        dataset = gdal.Translate(str(path), str(source))
        west, pixel_m, _, north, *_ = dataset.GetGeoTransform()
        column, row = int((center.x() - west) / pixel_m), int((north - center.y()) / pixel_m)
        radius_px = int(radius_m / pixel_m)
        for number in range(1, dataset.RasterCount + 1):
            pixels = (band := dataset.GetRasterBand(number)).ReadAsArray()
            window = pixels[
                max(row - radius_px, 0) : row + radius_px,
                max(column - radius_px, 0) : column + radius_px,
            ]
            window[:] = sorted(pixels.ravel())[pixels.size // 2]
            band.WriteArray(pixels)
        dataset = None
    return paths


def write_report_from_dock(panel, path):
    def run_dialog():
        dialog = QApplication.activeModalWidget() or next(
            widget for widget in QApplication.topLevelWidgets() if hasattr(widget, "runButton")
        )
        dialog.setParameters({"OUTPUT": str(path), "TABLES": str(path.with_suffix(".csv"))})
        dialog.algorithmFinished.connect(lambda: QTimer.singleShot(0, dialog.close))
        dialog.runButton().click()

    QTimer.singleShot(200, run_dialog)
    panel.action_bar.report_button.click()
    return path.read_text("utf-8")


def test_changes_are_reviewed_with_both_dates_and_reported(tank_farm, dock, tmp_path):
    panel, page = dock.detect_page.result_panel, dock.changes_page
    before_optical, _ = tank_farm.add_to_project()
    run_detection(dock)
    tanks = panel.current_result.get_class_layers()["oil_tank"].getFeatures()
    tank = max(tanks, key=lambda feature: feature["score"])
    center = tank.geometry().centroid().asPoint()
    optical, sar = write_later_date(tank_farm, tmp_path, center)
    dock.detect_page.form.sar.setLayer(add_raster(sar, "sar"))
    dock.detect_page.form.optical.setLayer(after_optical := add_raster(optical, "optical"))
    run_detection(dock)

    dock.tabs.setCurrentIndex(2)
    page.form.compare_button.click()
    assert wait_for_task(page.form.monitor) == ""
    session, view = page.session, page.change_view
    zoom_to_layer(session.layer)
    click_on_map(center.x(), center.y())
    wait_until(lambda: session.get_current_target()["target_id"] == tank["target_id"], 5)
    assert view.heading_label.text() == "Removed oil tank"
    before, after = session.epochs.values()
    assert view.imagery.find_for_date(before, after, "optical", QgsGeometry()) is before_optical
    assert view.imagery.find_for_date(after, before, "optical", QgsGeometry()) is after_optical
    wait_until(
        lambda: all(
            chip.pixmap() and not chip.pixmap().isNull() for chip in view.chip_views.values()
        )
    )
    save_screenshot("changes")

    def read_rejected_ids():
        saved = QgsVectorLayer(session.layer.source())
        return [c["target_id"] for c in saved.getFeatures() if c["review"] == "rejected"]

    removed_count = session.counts["removed"]
    QTest.keyClick(page, "r")
    assert read_rejected_ids() == [tank["target_id"]]
    assert f" {removed_count - 1} removed," in page.summary_label.text()
    QTest.keyClick(page, "u")
    assert not read_rejected_ids() and session.counts["removed"] == removed_count
    QTest.keyClick(page, "a")

    dock.tabs.setCurrentIndex(0)
    html = write_report_from_dock(panel, tmp_path / "report.html")
    assert f"{tank['target_id']} No trace accepted" in re.sub("(<[^>]*>)+", " ", html)
    assert "data:image" in html and "chips are left out" not in html
    assert tank["target_id"] in (tmp_path / "report_changes.csv").read_text("utf-8-sig")

    dock.tabs.setCurrentIndex(2)
    QgsProject.instance().removeMapLayer(session.layer.id())
    QTest.qWait(50)
    assert page.session is None and not page.buttons["A"].isEnabled()


def test_batch_time_series_is_compared_with_each_dates_chips(tank_farm, dock, tmp_path):
    names = [f"optical_{date}.tif" for date in ("20260301", "20270301")]
    for name in names:
        shutil.copy(tank_farm.optical, tmp_path / name)
    (tmp_path / "pairs.csv").write_text("optical,sar\n" + "".join(f"{name},\n" for name in names))
    processing.run(
        "dbfyolo:batch", {"PAIRS": str(tmp_path / "pairs.csv"), "OUTPUT": str(tmp_path / "out")}
    )
    QTest.qWait(100)
    dock.tabs.setCurrentIndex(2)
    page = dock.changes_page
    page.form.compare_button.click()
    assert wait_for_task(page.form.monitor) == ""
    assert page.session.layer.name() == "Changes, 2026-03-01 to 2027-03-01"
    center = next(page.session.layer.getFeatures()).geometry().centroid()  # in WGS 84
    before, after = page.session.epochs.values()
    sources = [
        page.change_view.imagery.find_for_date(*epochs, "optical", center).source()
        for epochs in ((before, after), (after, before))
    ]
    assert sources == [str(tmp_path / name) for name in names]


def test_comparison_ignores_layer_filters_and_protects_inputs(dock, tmp_path):
    path = write_result(tmp_path / "result.gpkg")
    dock.detect_page.result_panel.open_result(path)
    bridges = dock.detect_page.result_panel.current_result.get_class_layers()["bridge"]
    filtered = open_targets(write_result(tmp_path / "other.gpkg"))
    filtered.setSubsetString("score > 0.8")
    outputs = processing.run(
        "dbfyolo:compare", {"BEFORE": filtered, "AFTER": bridges, "OUTPUT": "TEMPORARY_OUTPUT"}
    )
    counts = [outputs[f"{name}_COUNT"] for name in ("NEW", "REMOVED", "UNOBSERVED", "UNCHANGED")]
    assert counts == [0, 0, 0, 6]
    assert "comparison" in outputs["OUTPUT"].customProperty("dbf_yolo/provenance")

    with pytest.raises(QgsProcessingException, match="is also an input"):
        processing.run(
            "dbfyolo:sites", {"TARGETS": [bridges], "OUTPUT": "memory:", "MEMBERS": str(path)}
        )
    assert open_targets(path).extent().contains(WEST + 800, SOUTH + 800)
