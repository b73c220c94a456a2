import threading

import processing
from desktop import (
    TANK_FARM_BOUNDS,
    add_raster,
    filter_to_tank_farm,
    read_targets,
    run_qgis_process,
    wait_until,
)
from osgeo import gdal
from processing.gui.BatchAlgorithmDialog import BatchAlgorithmDialog
from qgis.core import (
    QgsApplication,
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsGeometry,
    QgsMultiBandColorRenderer,
    QgsProcessingContext,
    QgsProcessingModelAlgorithm,
    QgsProcessingModelChildAlgorithm,
    QgsProcessingModelChildParameterSource,
    QgsProcessingModelOutput,
    QgsProject,
    QgsRasterRange,
    QgsRectangle,
    QgsVectorLayer,
)
from qgis.PyQt.QtTest import QTest
from qgis.utils import iface

DETECT = "dbfyolo:detect"


def build_parameters(pair, **overrides):
    return {
        "OPTICAL": str(pair.optical),
        "SAR": str(pair.sar),
        "OUTPUT": "TEMPORARY_OUTPUT",
        **overrides,
    }


def run_detect_algorithm(pair, **overrides):
    return read_targets(processing.run(DETECT, build_parameters(pair, **overrides))["OUTPUT"])


def test_qgis_process_matches_cli(pair, tmp_path):
    output = tmp_path / "out.shp"
    process = run_qgis_process(
        "run", DETECT, "--", f"OPTICAL={pair.optical}", f"SAR={pair.sar}", f"OUTPUT={output}"
    )
    assert process.returncode == 0, process.stderr
    assert read_targets(output) == pair.expected


def test_qgis_process_reports_engine_error(demo, tmp_path):
    process = run_qgis_process(
        "run", DETECT, "--", f"SAR={demo.optical}", f"OUTPUT={tmp_path / 'out.gpkg'}"
    )
    assert (
        process.returncode != 0
        and "not swapped" in process.stderr
        and "Traceback" not in process.stderr
    )


def test_toolbox_dialog_loads_styled_layer(demo):
    optical, sar = demo.add_to_project()
    dialog = processing.createAlgorithmDialog(DETECT, {"OPTICAL": optical, "SAR": sar})
    dialog.show()
    dialog.runButton().click()
    wait_until(lambda: QgsProject.instance().mapLayersByName("Targets"))
    [layer] = QgsProject.instance().mapLayersByName("Targets")
    dialog.close()
    assert read_targets(layer) == demo.expected
    assert [category.label() for category in layer.renderer().categories()] == [
        "Bridges",
        "Ports",
        "Oil tanks",
    ]


def test_batch_continues_after_failed_row(demo, tmp_path):
    algorithm = QgsApplication.processingRegistry().createAlgorithmById(DETECT)
    dialog = BatchAlgorithmDialog(algorithm, iface.mainWindow())
    panel = dialog.mainWidget()
    while panel.batchRowCount() < 5:
        panel.addRow()
    for row, sar in enumerate([demo.sar, demo.optical, *[demo.sar] * 3]):
        for wrapper, path in zip(panel.wrappers[row], (demo.optical, sar), strict=False):
            wrapper.setParameterValue(str(path), QgsProcessingContext())
        output = panel.tblParameters.cellWidget(row + 1, panel.parameter_to_column["OUTPUT"])
        output.setValue(str(tmp_path / f"{row}.shp"))
    dialog.runButton().click()
    wait_until(lambda: (tmp_path / "4.shp").exists() and dialog.runButton().isEnabled())
    dialog.close()
    assert [read_targets(tmp_path / f"{row}.shp") for row in (0, 2, 3, 4)] == [demo.expected] * 4
    assert not (tmp_path / "1.shp").exists()


def test_algorithm_chains_in_graphical_model(demo):
    source, model = QgsProcessingModelChildParameterSource, QgsProcessingModelAlgorithm("centroids")
    detect_step, centroid_step = (
        QgsProcessingModelChildAlgorithm(name) for name in (DETECT, "native:centroids")
    )
    detect_step.setChildId("detect")
    for name, path in (("OPTICAL", demo.optical), ("SAR", demo.sar)):
        detect_step.addParameterSources(name, [source.fromStaticValue(str(path))])
    centroid_step.setChildId("centroids")
    centroid_step.addParameterSources("INPUT", [source.fromChildOutput("detect", "OUTPUT")])
    output = QgsProcessingModelOutput("points")
    output.setChildId("centroids")
    output.setChildOutputName("OUTPUT")
    centroid_step.setModelOutputs({"points": output})
    for child in (detect_step, centroid_step):
        model.addChildAlgorithm(child)
    model.updateDestinationParameters()
    [name] = [parameter.name() for parameter in model.destinationParameterDefinitions()]
    assert read_targets(processing.run(model, {name: "TEMPORARY_OUTPUT"})[name]) == demo.expected


def test_extent_and_aoi_select_same_targets(demo):
    left, bottom, right, top = TANK_FARM_BOUNDS
    area = QgsVectorLayer("Polygon?crs=EPSG:32626", "area", "memory")
    feature = QgsFeature()
    feature.setGeometry(QgsGeometry.fromRect(QgsRectangle(*TANK_FARM_BOUNDS)))
    area.dataProvider().addFeatures([feature])
    assert run_detect_algorithm(demo, AOI=area) == filter_to_tank_farm(demo.expected)
    assert run_detect_algorithm(
        demo, EXTENT=f"{left},{right},{bottom},{top} [EPSG:32626]"
    ) == filter_to_tank_farm(demo.expected)


def test_aoi_crs_survives_exit_of_thread_that_cached_it(demo):
    expected = filter_to_tank_farm(demo.expected)
    QgsCoordinateReferenceSystem.invalidateCache()
    barrier = threading.Barrier(2, timeout=30)

    def cache_crs():
        QgsCoordinateReferenceSystem("EPSG:32626")
        barrier.wait()
        barrier.wait()

    (thread := threading.Thread(target=cache_crs)).start()
    barrier.wait()
    area = QgsVectorLayer("Polygon?crs=EPSG:32626", "area", "memory")
    area.crs().hasAxisInverted()  # uses the PROJ object from this thread too
    barrier.wait()
    thread.join()
    QTest.qWait(300)  # the PROJ context is destroyed after join returns
    feature = QgsFeature()
    feature.setGeometry(QgsGeometry.fromRect(QgsRectangle(*TANK_FARM_BOUNDS)))
    area.dataProvider().addFeatures([feature])
    assert run_detect_algorithm(demo, AOI=area) == expected


def test_output_preserves_other_geopackage_layers(demo, tmp_path):
    path = str(tmp_path / "project.gpkg")
    processing.run("native:polygonfromlayerextent", {"INPUT": str(demo.sar), "OUTPUT": path})
    processing.runAndLoadResults(DETECT, build_parameters(demo, OUTPUT=path))
    assert read_targets(*QgsProject.instance().mapLayers().values()) == demo.expected
    assert QgsVectorLayer(f"{path}|layername=project").featureCount() == 1


def test_renderer_selects_bands_of_unlabeled_stack(demo, tmp_path):
    path = str(tmp_path / "stack.tif")
    gdal.Translate(
        path,
        str(demo.optical),
        options="-b 2 -b 3 -b 3 -b 2 -b 1 -colorinterp " + ",".join(["undefined"] * 5),
    )
    layer = add_raster(path, "stack")
    layer.setRenderer(QgsMultiBandColorRenderer(layer.dataProvider(), 5, 4, 3))
    assert run_detect_algorithm(demo, OPTICAL=layer) == demo.expected
    assert (
        run_detect_algorithm(demo, OPTICAL=add_raster(path, "again"), OPTICAL_BANDS=[5, 4, 3])
        == demo.expected
    )


def test_layer_nodata_combines_with_source_nodata(demo, tmp_path):
    image = gdal.Translate(
        str(tmp_path / "nodata.tif"), str(demo.sar), noData=-7, outputType=gdal.GDT_Int16
    )
    pixels = image.ReadAsArray()
    pixels[:, :100], pixels[:, -100:] = -7, 999
    image.GetRasterBand(1).WriteArray(pixels)
    image = None
    layer = add_raster(tmp_path / "nodata.tif", "sar")
    layer.dataProvider().setUserNoDataValue(1, [QgsRasterRange(999, 999)])
    coverage = processing.run(DETECT, {"SAR": layer, "OUTPUT": "memory:", "COVERAGE": "memory:"})[
        "COVERAGE"
    ]
    assert abs(coverage.extent().width() - (layer.extent().width() - 2000)) < 100


def test_layer_crs_overrides_source_crs(demo, tmp_path):
    path = str(tmp_path / "mislabelled.tif")
    gdal.Translate(path, str(demo.sar), outputSRS="EPSG:32630")
    layer = add_raster(path, "sar")
    layer.setCrs(QgsCoordinateReferenceSystem("EPSG:32626"))
    assert run_detect_algorithm(demo, SAR=layer) == demo.expected
