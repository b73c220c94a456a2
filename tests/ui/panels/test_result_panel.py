"""The dock's result and what the map shows must agree, and no count may mislead."""

import processing
import pytest
from desktop import (
    add_raster,
    export_from_dock,
    get_result_layers,
    open_targets,
    press_review_keys,
    read_targets,
    run_detection,
    save_screenshot,
    zoom_to_layer,
)
from osgeo import gdal
from qgis.core import QgsProject, QgsRenderContext
from qgis.PyQt.QtTest import QTest
from sample_results import CLEAR_OBSERVATION, TARGETS, write_result


@pytest.fixture
def panel(dock):
    return dock.detect_page.result_panel


def get_count_text(panel, class_name="oil_tank"):
    return panel.filter_panel.class_checkboxes[class_name].text().replace("\n", " ")


@pytest.mark.parametrize(
    ("unobserved_km2", "expected"),
    [
        (0, "Oil tanks: 0"),
        (1.5, "Oil tanks: 0; not observable on 1.5 km²"),
        (4, "Oil tanks: not observable on 4.0 km²"),
        (None, "Oil tanks: 0 (cloud not recorded)"),
    ],
)
def test_zero_is_plain_only_where_class_was_observable(panel, tmp_path, unobserved_km2, expected):
    observation = {**CLEAR_OBSERVATION, "unobserved_km2": {"oil_tank": unobserved_km2}}
    path = tmp_path / "result.gpkg"
    panel.open_result(write_result(path, unobserved_km2 is not None and observation, TARGETS[-2:]))
    assert get_count_text(panel) == expected
    assert panel.summary.model_label.text() == "Model: sample (01234567)"
    assert get_result_layers()[0].attributeAliases()["height_m"] == "Extent north-south (m)"


def test_cloud_is_stated_and_drawn_in_new_saved_and_exported_results(
    tank_farm, dock, panel, tmp_path
):
    mask = gdal.Translate(
        str(tmp_path / "mask.tif"), str(tank_farm.optical), bandList=[1], noData="none"
    )
    pixels = mask.ReadAsArray() * 0
    pixels[:, : mask.RasterXSize // 2] = 1
    mask.GetRasterBand(1).WriteArray(pixels)
    mask = None
    mask_layer = add_raster(tmp_path / "mask.tif", "mask")
    optical, _ = tank_farm.add_to_project()
    zoom_to_layer(optical)
    dock.detect_page.form.advanced_options.cloud_mask.setLayer(mask_layer)
    assert "may be incomplete" in run_detection(dock)
    save_screenshot("cloud")

    cloud_km2 = panel.current_result.provenance["observation"]["cloud_km2"]
    assert cloud_km2 == pytest.approx(optical.extent().area() / 2e6, rel=0.1)
    texts = (panel.summary.observation_label.text(), get_count_text(panel))
    assert f"Under cloud: {cloud_km2:.1f} of" in texts[0]
    assert f"rely on SAR alone on {cloud_km2:.1f} km²" in texts[0]
    assert texts[1].endswith(f"; not observable on {cloud_km2:.1f} km²")

    export_from_dock(dock, tmp_path / "out.shp")
    project = QgsProject.instance()
    project.write(str(tmp_path / "saved.qgz"))
    for reopen in (
        lambda: project.read(str(tmp_path / "saved.qgz")),
        lambda: panel.open_result(tmp_path / "out.shp"),
    ):
        project.clear()
        reopen()
        QTest.qWait(30)
        assert (panel.summary.observation_label.text(), get_count_text(panel)) == texts
        [coverage] = project.mapLayersByName("Coverage")
        assert "Under cloud" in list_drawn_categories(coverage)


def list_drawn_categories(layer):
    renderer, context = layer.renderer().clone(), QgsRenderContext()
    renderer.startRender(context, layer.fields())
    keys = set()
    for feature in layer.getFeatures():
        context.expressionContext().setFeature(feature)
        keys |= renderer.legendKeysForFeature(feature, context)
    renderer.stopRender(context)
    return [item.label() for item in renderer.legendSymbolItems() if item.ruleKey() in keys]


def test_processing_gives_no_tank_count_from_sar_alone(tank_farm):
    parameters = {"SAR": str(tank_farm.sar), "OUTPUT": "memory:", "EXHAUSTIVE": True}
    outputs = processing.run("dbfyolo:detect", {**parameters, "CONFIDENCE": 0.99})
    assert outputs["OIL_TANK_COUNT"] is None and outputs["BRIDGE_COUNT"] == 0
    assert outputs["OIL_TANK_UNOBSERVED_KM2"] == pytest.approx(1.7 * 1.35, rel=0.05)
    assert outputs["BRIDGE_UNOBSERVED_KM2"] == outputs["CLOUD_KM2"] == 0


def test_raising_confidence_never_adds_targets(panel, tmp_path):
    panel.open_result(write_result(tmp_path / "result.gpkg"))
    slider, shown = panel.filter_panel.slider, {}
    default_targets = set(read_targets(*get_result_layers()))
    assert slider.value() == 25
    for position in (26, 40, 55, 24, 15, 5):
        slider.setValue(position)
        QTest.qWait(30)
        shown[position] = set(read_targets(*get_result_layers()))
    assert shown[55] < shown[40] <= shown[26] == default_targets == shown[24] < shown[15]
    assert len(shown[5]) == len(TARGETS)


def test_dock_follows_result_that_map_shows(panel, tmp_path):
    paths = [write_result(tmp_path / f"{name}.gpkg") for name in ("first", "second")]
    for path in paths:
        panel.action_bar.monitor.show_status("Exported")
        panel.open_result(path)
    assert not panel.action_bar.monitor.status_label.text()
    second, first = QgsProject.instance().layerTreeRoot().findGroups()
    assert second.isVisible() and not first.isVisible()

    first.setName("renamed")
    first.setItemVisibilityChecked(True)
    QTest.qWait(30)
    assert panel.summary.map_label.text().endswith("not counted or exported: first.")
    second.setItemVisibilityChecked(False)
    QTest.qWait(30)
    assert panel.current_result.path == paths[0] and not panel.summary.map_label.text()
    first.setItemVisibilityChecked(False)
    QTest.qWait(30)
    assert not panel.action_bar.export_button.isEnabled()


def test_loaded_shapefile_opens_for_review_and_keeps_decisions(dock, panel, tmp_path):
    path = tmp_path / "row.shp"
    gdal.VectorTranslate(str(path), str(write_result(tmp_path / "result.gpkg")))
    for expected_count in (len(TARGETS), len(TARGETS) - 1):
        QgsProject.instance().clear()
        QgsProject.instance().addMapLayer(open_targets(path)).setName("row")
        QTest.qWait(30)
        assert panel.combo_box.itemText(0) == "Open layer: row"
        panel.combo_box.activated.emit(0)
        assert len(read_targets(*get_result_layers())) == expected_count
        press_review_keys(dock, "r")
    assert "review" not in open_targets(path).fields().names()


def test_rerun_keeps_ids_of_reviewed_targets(tank_farm, dock):
    def read_reviewed():
        layer = open_targets(dock.detect_page.result_panel.current_result.path)
        return {(f["target_id"], f["site_id"]) for f in layer.getFeatures("review = 'accepted'")}

    zoom_to_layer(tank_farm.add_to_project()[0])
    run_detection(dock)
    press_review_keys(dock)
    save_screenshot("review-site")
    press_review_keys(dock, "s")
    reviewed = read_reviewed()
    run_detection(dock)
    assert read_reviewed() == reviewed and len(reviewed) > 1
