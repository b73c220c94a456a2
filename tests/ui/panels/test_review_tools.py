"""Clicks, selections, sites and drawing in the Review tab."""

import math

import pytest
from desktop import (
    click_on_map,
    drag_on_map,
    get_result_layers,
    open_targets,
    press_review_keys,
    zoom_to_layer,
)
from qgis.core import QgsCoordinateReferenceSystem, QgsRectangle, QgsReferencedRectangle
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtTest import QTest
from qgis.utils import iface
from sample_results import SOUTH, WEST, write_result

VIEW = QgsRectangle(WEST, SOUTH, WEST + 1000, SOUTH + 1000)


@pytest.fixture
def page(dock, tmp_path):
    dock.detect_page.result_panel.open_result(write_result(tmp_path / "result.gpkg"))
    press_review_keys(dock)
    iface.actionPan().trigger()
    zoom_to_layer(get_result_layers()[0], VIEW)
    return dock.review_page


def read_decisions(page):
    features = open_targets(page.session.result.path).getFeatures('"review" IS NOT NULL')
    return {feature["target_id"]: feature["review"] for feature in features}


def get_current_id(page):
    return page.session.get_current_target()["target_id"]


def click_at(x, y, *button):
    click_on_map(WEST + x, SOUTH + y, *button)


def test_click_reviews_target_and_keys_work_on_map(page):
    click_at(300, 800)
    QTest.qWait(30)
    assert get_current_id(page) == "T-6"
    QTest.keyClick(iface.mapCanvas(), "r")
    assert read_decisions(page) == {"T-6": "rejected"}
    assert get_current_id(page) == "T-1"  # the click skipped nothing


def test_map_keys_are_ignored_outside_review_tab(page, dock):
    dock.tabs.setCurrentIndex(0)
    QTest.keyClick(iface.mapCanvas(), "r")
    assert not read_decisions(page)


def test_site_key_decides_undecided_members_that_pass_filter(page, dock):
    click_at(400, 200)
    QTest.qWait(30)
    press_review_keys(dock, "r")
    assert page.buttons["S"].text() == "Accept site: 2 (S)"
    press_review_keys(dock, "s")
    assert read_decisions(page) == {"T-1": "accepted", "T-2": "accepted", "T-3": "rejected"}
    assert get_current_id(page) == "B-1" and not page.buttons["X"].isEnabled()
    press_review_keys(dock, "u")
    assert read_decisions(page) == {"T-3": "rejected"} and get_current_id(page) in ("T-1", "T-2")


def test_key_decides_selection_and_one_undo_reverts_it(page, dock):
    bridges, _, tanks = get_result_layers()
    bridges.selectAll()
    tanks.selectByExpression("site_id = 'TF-2'")
    QTest.qWait(30)
    assert page.buttons["R"].text() == "Reject 3 selected (R)"
    press_review_keys(dock, "r")
    assert read_decisions(page) == dict.fromkeys(("B-1", "T-5", "T-6"), "rejected")
    assert get_current_id(page) == "T-1" and page.buttons["R"].text() == "Reject (R)"
    press_review_keys(dock, "u")
    assert not read_decisions(page)


@pytest.mark.parametrize("map_crs", ["EPSG:32626", "EPSG:4326"])
def test_redrawn_tank_is_circle_in_any_map_crs(page, dock, map_crs):
    canvas, utm = iface.mapCanvas(), QgsCoordinateReferenceSystem("EPSG:32626")
    press_review_keys(dock, "d")
    canvas.setDestinationCrs(QgsCoordinateReferenceSystem(map_crs))
    canvas.setReferencedExtent(QgsReferencedRectangle(VIEW.scaled(0.2), utm))
    diagonal = QgsRectangle(WEST + 470, SOUTH + 460, WEST + 530, SOUTH + 540)
    drag_on_map(canvas.mapSettings().layerExtentToOutputExtent(get_result_layers()[0], diagonal))
    tank = page.session.get_current_target()
    for name in ("diameter_m", "width_m", "height_m"):
        assert tank[name] == pytest.approx(100, abs=1.5)
    assert tank["area_m2"] == pytest.approx(math.pi * 50**2, rel=0.03)
    assert (tank["lon"], tank["lat"]) == pytest.approx((-26.995, 28.906), abs=1e-3)
    assert (tank["target_id"], tank["site_id"]) == ("T-1", "TF-1")


def test_bridge_is_drawn_along_its_deck(page, dock):
    press_review_keys(dock, "d", "1")
    drag_on_map(QgsRectangle(WEST + 100, SOUTH + 100, WEST + 400, SOUTH + 500))
    click_at(250 + 16, 300 - 12)  # 20 m from the center line
    bridge = page.session.get_current_target()
    assert (bridge["class"], bridge["found_as"]) == ("bridge", "oil_tank")
    assert bridge["length_m"] == pytest.approx(500, abs=4)
    assert bridge["bearing"] == pytest.approx(math.degrees(math.atan2(3, 4)), abs=0.5)
    assert bridge["area_m2"] == pytest.approx(500 * 40, rel=0.1)
    assert not bridge["diameter_m"] and not bridge["site_id"]


def test_port_is_drawn_as_outline_that_does_not_cross_itself(page, dock):
    def draw_outline(*vertices):
        for vertex in vertices:
            click_at(*vertex)
        click_at(*vertices[0], Qt.MouseButton.RightButton)

    press_review_keys(dock, "n", "2")
    draw_outline((100, 100), (500, 400), (500, 100), (100, 500))
    assert "crosses itself" in page.message_label.text() and not read_decisions(page)
    draw_outline((100, 100), (500, 100), (500, 300), (300, 300), (300, 500), (100, 500))
    port = page.session.get_current_target()
    assert port["class"] == "port" and port["target_id"].startswith("M-")
    assert port["area_m2"] == pytest.approx(3 * 200**2, rel=0.02)


def test_changed_class_drops_measures_of_previous_class(page, dock):
    press_review_keys(dock, "1", Qt.Key.Key_Left)
    assert not page.session.get_current_target()["diameter_m"]
    press_review_keys(dock, "u")
    assert page.session.get_current_target()["diameter_m"] == 40


def test_chips_fill_dock(page):
    chips_area = sum(view.width() * view.height() for view in page.target_view.chip_views.values())
    assert chips_area > 0.35 * page.width() * page.height()
