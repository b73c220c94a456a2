import processing
import pytest
from desktop import get_result_layers, read_targets, write_truth
from qgis.core import QgsProject, edit
from qgis.PyQt.QtTest import QTest

# The subset string that release 0.3.0 saved in projects.
SUBSET_0_3_0 = (
    "\"class\" = '{}' AND (lower(trim(coalesce(\"review\", ''))) = 'accepted' OR "
    "(lower(trim(coalesce(\"review\", ''))) NOT IN ('accepted', 'rejected') "
    'AND coalesce("score", 1) >= 0.99))'
)


@pytest.mark.parametrize("spelling", ["Rejected", " rejected."])
def test_layer_and_export_both_exclude_typed_rejection(demo, dock, layers, tmp_path, spelling):
    tanks = layers[2]
    with edit(tanks):
        feature_id = next(tanks.getFeatures()).id()
        tanks.changeAttributeValue(feature_id, tanks.fields().indexOf("review"), spelling)
    QTest.qWait(30)
    output = tmp_path / "out.shp"
    processing.run("dbfyolo:export", {"TARGETS": layers, "OUTPUT": str(output)})
    assert read_targets(*layers) == read_targets(output)
    assert len(read_targets(output)) == len(demo.expected) - 1


@pytest.mark.parametrize("is_saved_by_0_3_0", [False, True])
def test_evaluate_reads_low_scores_in_reloaded_project(
    demo, dock, layers, tmp_path, is_saved_by_0_3_0
):
    project = QgsProject.instance()
    dock.detect_page.result_panel.filter_panel.slider.setValue(99)
    QTest.qWait(50)
    if is_saved_by_0_3_0:
        for class_name, layer in zip(("bridge", "port", "oil_tank"), layers, strict=True):
            layer.setSubsetString(SUBSET_0_3_0.format(class_name))
            project.layerTreeRoot().findLayer(layer.id()).removeCustomProperty("dbf_yolo/subset")
        for node in project.layerTreeRoot().findLayers():
            node.removeCustomProperty("dbf_yolo/thresholds")
    project.write(str(tmp_path / "saved.qgz"))
    project.clear()
    project.read(str(tmp_path / "saved.qgz"))
    truth = write_truth(demo.optical.with_name("demo-targets.gpkg"), tmp_path)
    outputs = processing.run("dbfyolo:evaluate", {"TARGETS": get_result_layers(), "TRUTH": [truth]})
    assert (outputs["OIL_TANK_RECALL"], outputs["OIL_TANK_AP50"]) == (0, 1)
