"""Result layers edited with QGIS's own tools."""

import pytest
from desktop import (
    export_from_dock,
    press_review_keys,
    read_targets,
)
from qgis.core import QgsField, QgsGeometry, QgsRectangle, QgsVectorLayer, QgsVectorLayerUtils, edit
from qgis.PyQt.QtCore import QVariant
from qgis.PyQt.QtTest import QTest
from qgis.PyQt.QtXml import QDomDocument


def test_pasted_style_preserves_layer_class(demo, dock, layers, tmp_path):
    layers[2].exportNamedStyle(style := QDomDocument())
    layers[0].importNamedStyle(style)
    export_from_dock(dock, tmp_path / "out.shp")
    assert read_targets(tmp_path / "out.shp") == demo.expected


def test_digitized_target_is_visible_and_edit_mode_disables_controls(dock, layers):
    tanks, slider = layers[2], dock.detect_page.result_panel.filter_panel.slider
    initial_count = tanks.featureCount()
    press_review_keys(dock)
    with edit(tanks):
        geometry = QgsGeometry.fromRect(QgsRectangle(500_100, 3_197_000, 500_150, 3_197_050))
        tanks.addFeature(QgsVectorLayerUtils.createFeature(tanks, geometry))
        tanks.deleteAttribute(tanks.fields().indexOf("sar_date"))
        QTest.qWait(30)
        assert (
            not slider.isEnabled()
            and "stop editing" in dock.review_page.target_view.heading_label.text()
        )
    QTest.qWait(30)
    assert slider.isEnabled() and tanks.featureCount() == initial_count + 1
    press_review_keys(dock, "a")
    assert dock.review_page.position_label.text().startswith("2 of")


@pytest.mark.filterwarnings("ignore:QgsField constructor")
def test_export_includes_virtual_field(dock, layers, tmp_path):
    layers[1].addExpressionField('"width_m" * 2', QgsField("twice", QVariant.Double))
    export_from_dock(dock, tmp_path / "out.gpkg")
    exported = QgsVectorLayer(str(tmp_path / "out.gpkg"))
    port = next(exported.getFeatures("\"class\" = 'port'"))
    assert port["twice"] == 2 * port["width_m"]


def test_deleted_result_file_is_deselected(dock, layers):
    dock.detect_page.result_panel.current_result.path.unlink()
    dock.detect_page.result_panel.filter_panel.slider.setValue(60)
    QTest.qWait(50)
    assert dock.detect_page.result_panel.current_result is None
