import sys

import pytest
from desktop import (
    TANK_FARM_BOUNDS,
    add_raster,
    drag_on_map,
    export_from_dock,
    filter_to_tank_farm,
    get_result_layers,
    read_targets,
    run_detection,
    save_screenshot,
    wait_for_task,
    wait_until,
    zoom_to_layer,
)
from qgis.core import QgsFeature, QgsGeometry, QgsProject, QgsRectangle, QgsVectorLayer
from qgis.PyQt.QtTest import QTest


def test_dock_detections_and_export_match_cli(pair, dock, tmp_path):
    optical, sar = pair.add_to_project()
    zoom_to_layer(optical)
    form = dock.detect_page.form
    assert (form.optical.currentLayer(), form.sar.currentLayer()) == (optical, sar)
    assert not dock.detect_page.result_panel.action_bar.export_button.isEnabled()
    assert run_detection(dock).startswith("Finished")

    layers = get_result_layers()
    assert [layer.name() for layer in layers] == ["Bridges", "Ports", "Oil tanks"]
    assert all(layer.featureCount() and layer.crs() == optical.crs() for layer in layers)
    assert len({layer.renderer().symbol().color().name() for layer in layers}) == 3
    assert read_targets(*layers) == pair.expected
    assert len(QgsProject.instance().layerTreeRoot().findGroups()) == 1
    [coverage] = QgsProject.instance().mapLayersByName("Coverage")
    assert "both" in {feature["sensors"] for feature in coverage.getFeatures()}
    counts = [f"{layer.name()}: {len(read_targets(layer))}" for layer in layers]
    assert [
        checkbox.text().partition(";")[0]
        for checkbox in dock.detect_page.result_panel.filter_panel.class_checkboxes.values()
    ] == counts
    assert "Device: " in dock.detect_page.monitor.log_label.text()
    assert not {"torch", "onnxruntime", "rasterio"} & sys.modules.keys()

    assert export_from_dock(dock, tmp_path / "цели").startswith("Exported")
    assert read_targets(tmp_path / "цели.shp") == pair.expected
    assert (tmp_path / "цели.cpg").read_text() == "UTF-8"
    exported = QgsVectorLayer(str(tmp_path / "цели.shp"))
    assert exported.crs() == optical.crs() and len(exported.renderer().categories()) == 3
    save_screenshot(f"result-{pair.optical.stem}")


def test_demo_loads_and_plan_tracks_form(dock):
    save_screenshot("empty")
    dock.detect_page.demo_button.click()
    assert wait_for_task(dock.detect_page.monitor) == "The demo scene is simulated."
    plan_label = dock.detect_page.plan_label.label
    wait_until(lambda: "About" in plan_label.text())
    assert all(
        word in plan_label.text() for word in ("bands", "amplitude", "100% under both", "tile")
    )
    save_screenshot("plan")
    dock.detect_page.form.advanced_options.setCollapsed(False)
    dock.detect_page.form.advanced_options.sar_scale.setCurrentText("power")
    wait_until(lambda: "power" in plan_label.text())
    save_screenshot("advanced")
    dock.detect_page.form.advanced_options.setCollapsed(True)


@pytest.mark.parametrize("pair", ["long-beach"], indirect=True)  # the demo has no low scores
def test_low_confidence_shows_targets_below_default_thresholds(pair, dock):
    pair.add_to_project()
    assert run_detection(dock).startswith("Finished")
    default_targets = read_targets(*get_result_layers())
    dock.detect_page.result_panel.filter_panel.slider.setValue(5)
    wait_until(lambda: set(read_targets(*get_result_layers())) > set(default_targets), 5)


def test_slider_and_class_toggles_filter_layers_and_export(demo, dock, tmp_path):
    demo.add_to_project()
    run_detection(dock)
    filter_panel = dock.detect_page.result_panel.filter_panel
    filter_panel.slider.setValue(70)
    high_score_targets = [target for target in demo.expected if target[3] >= 0.7]
    wait_until(lambda: read_targets(*get_result_layers()) == high_score_targets, 5)
    tanks = [target for target in high_score_targets if target[0] == "oil_tank"]
    assert (
        filter_panel.class_checkboxes["oil_tank"].text().split(";")[0] == f"Oil tanks: {len(tanks)}"
    )
    assert tanks

    for class_name in ("bridge", "port"):
        filter_panel.class_checkboxes[class_name].click()
    filter_panel.sar_share_checkbox.click()
    assert len(get_result_layers()[2].renderer().ranges()) == 3
    export_from_dock(dock, tmp_path / "tanks.gpkg")
    assert read_targets(tmp_path / "tanks.gpkg") == tanks
    save_screenshot("filtered")
    filter_panel.reset_button.click()
    wait_until(lambda: read_targets(*get_result_layers()) == demo.expected, 5)


def test_area_modes_restrict_detection(demo, dock):
    optical, _ = demo.add_to_project()
    area_picker, farm_extent = dock.detect_page.form.area_picker, QgsRectangle(*TANK_FARM_BOUNDS)
    tanks = filter_to_tank_farm(demo.expected)

    zoom_to_layer(optical, QgsRectangle(502_700, 3_198_000, 503_600, 3_198_600))
    area_picker.mode.setCurrentText("Current map view")
    run_detection(dock)
    assert set(tanks) <= set(read_targets(*get_result_layers())) < set(demo.expected)

    zoom_to_layer(optical)
    area_picker.draw_button.click()
    assert run_detection(dock).startswith("No area is drawn")
    drag_on_map(farm_extent)
    run_detection(dock)
    assert read_targets(*get_result_layers()) == tanks
    groups = QgsProject.instance().layerTreeRoot().findGroups()
    assert [group.isVisible() for group in groups] == [True, False]
    save_screenshot("drawn")

    polygons = QgsProject.instance().addMapLayer(
        QgsVectorLayer("Polygon?crs=EPSG:32626", "areas", "memory")
    )
    features = [QgsFeature(), QgsFeature()]
    for feature, extent in zip(features, (farm_extent, optical.extent()), strict=True):
        feature.setGeometry(QgsGeometry.fromRect(extent))
    polygons.dataProvider().addFeatures(features)
    area_picker.mode.setCurrentText("Selected polygons")
    assert run_detection(dock).startswith("No polygons are selected")
    polygons.selectByIds([1])
    assert (
        run_detection(dock).startswith("Finished") and read_targets(*get_result_layers()) == tanks
    )


def test_saved_project_restores_result_filter_and_inputs(demo, dock, tmp_path):
    add_raster(demo.optical, "another")
    optical, _ = demo.add_to_project()
    dock.detect_page.form.optical.setLayer(optical)
    dock.detect_page.result_panel.filter_panel.slider.setValue(60)
    run_detection(dock)
    project, export_button = (
        QgsProject.instance(),
        dock.detect_page.result_panel.action_bar.export_button,
    )
    project.write(str(tmp_path / "saved.qgz"))
    project.clear()
    assert not export_button.isEnabled()
    dock.detect_page.result_panel.filter_panel.reset_button.click()
    QTest.qWait(30)
    project.read(str(tmp_path / "saved.qgz"))
    wait_until(export_button.isEnabled, 5)
    assert read_targets(*get_result_layers()) == [
        target for target in demo.expected if target[3] >= 0.6
    ]
    assert dock.detect_page.result_panel.filter_panel.slider.value() == 60
    assert dock.detect_page.form.optical.currentLayer().name() == "optical"
    dock.detect_page.result_panel.filter_panel.reset_button.click()
    wait_until(lambda: read_targets(*get_result_layers()) == demo.expected, 5)
    assert sum(layer.featureCount() for layer in get_result_layers()) == len(demo.expected)


def test_removing_input_layer_clears_selection(demo, dock):
    optical, _ = demo.add_to_project()
    QgsProject.instance().removeMapLayer(optical)
    assert dock.detect_page.form.optical.currentLayer() is None


def test_invalid_inputs_report_errors(demo, dock):
    assert run_detection(dock).startswith("No imagery was specified")
    add_raster(demo.optical, "sar")
    assert (
        run_detection(dock).endswith("not swapped, or choose the SAR band.")
        and not get_result_layers()
    )
    save_screenshot("refusal")
