import sqlite3
from contextlib import closing

import processing
import pytest
from desktop import (
    click_on_map,
    drag_on_map,
    export_from_dock,
    get_result_layers,
    press_review_keys,
    read_targets,
    run_detection,
    save_screenshot,
    wait_until,
    write_truth,
    zoom_to_layer,
)
from qgis.core import QgsGeometry, QgsProject, QgsRectangle
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtTest import QTest
from qgis.utils import iface

BACKGROUND_EXTENT = QgsRectangle(500_200, 3_197_000, 500_300, 3_197_080)


@pytest.fixture
def review_queue(demo, dock):
    zoom_to_layer(demo.add_to_project()[0])
    run_detection(dock)
    press_review_keys(dock)
    return sorted(demo.expected, key=lambda target: target[3])


def read_saved_decisions(dock):
    """Read through a separate connection, which sees only committed data."""
    query = "SELECT review, class, found_as, round(score, 4) FROM targets WHERE review NOT NULL"
    with closing(sqlite3.connect(dock.detect_page.result_panel.current_result.path)) as connection:
        return set(connection.execute(query))


def draw_missed_target(dock):
    press_review_keys(dock, "n", "3")
    zoom_to_layer(get_result_layers()[0], BACKGROUND_EXTENT.scaled(3))
    drag_on_map(BACKGROUND_EXTENT)


def draw_over_box(dock, box):
    """Draw a footprint that covers `box`, with the tool of the current target's class."""
    class_name = dock.review_page.session.get_current_target()["class"]
    corners = [(point.x(), point.y()) for point in QgsGeometry.fromRect(box).asPolygon()[0]]
    if class_name == "port":
        for corner in corners[:4]:
            click_on_map(*corner)
        click_on_map(*corners[0], Qt.MouseButton.RightButton)
        return
    drag_on_map(box)
    if class_name == "bridge":
        click_on_map(box.xMinimum(), box.yMaximum())


def test_keys_save_decisions_in_ascending_score_order(review_queue, dock):
    (
        (first_class, *_, first_score),
        (second_class, *_, second_score),
        (third_class, *_, third_score),
    ) = review_queue[:3]
    wait_until(
        lambda: all(
            chip_view.pixmap() for chip_view in dock.review_page.target_view.chip_views.values()
        ),
        10,
    )
    box = dock.review_page.session.get_current_target().geometry().boundingBox()
    assert iface.mapCanvas().extent().center().distance(box.center()) < 1
    save_screenshot("review")
    press_review_keys(dock, "r", "a", "2")
    decisions = {
        ("rejected", first_class, first_class, first_score),
        ("accepted", second_class, second_class, second_score),
    }
    assert read_saved_decisions(dock) == {
        *decisions,
        ("accepted", "port", third_class, third_score),
    }
    assert review_queue[0] not in read_targets(*get_result_layers())
    assert dock.review_page.position_label.text().startswith(f"4 of {len(review_queue)}")
    press_review_keys(dock, "u")
    assert read_saved_decisions(dock) == decisions
    press_review_keys(dock, "u", "u", "u", Qt.Key.Key_Right, Qt.Key.Key_Left)
    assert not read_saved_decisions(dock) and read_targets(*get_result_layers()) == sorted(
        review_queue
    )
    assert dock.review_page.position_label.text().startswith("1 of")


def test_undo_reverts_redraw_and_add(review_queue, dock):
    box = dock.review_page.session.get_current_target().geometry().boundingBox().buffered(30)
    press_review_keys(dock, "d", "3")
    drag_on_map(box)
    assert dock.review_page.session.get_current_target()["found_box"]
    draw_missed_target(dock)
    press_review_keys(dock, "1")
    assert ("accepted", "bridge", None, None) in read_saved_decisions(dock)
    press_review_keys(dock, "u", "u", "u")
    assert not read_saved_decisions(dock) and read_targets(*get_result_layers()) == sorted(
        review_queue
    )


def test_decisions_persist_across_project_reload_and_rerun(review_queue, dock, tmp_path):
    press_review_keys(dock, "r", "2")
    draw_missed_target(dock)
    decisions, project = read_saved_decisions(dock), QgsProject.instance()
    project.write(str(tmp_path / "saved.qgz"))
    project.clear()
    project.read(str(tmp_path / "saved.qgz"))
    wait_until(
        lambda: dock.review_page.position_label.text().startswith(f"1 of {len(review_queue) - 2}:"),
        5,
    )
    previous_path = dock.detect_page.result_panel.current_result.path
    run_detection(dock)
    assert dock.detect_page.result_panel.current_result.path != previous_path
    assert read_saved_decisions(dock) == decisions and len(decisions) == 3
    assert "carried over: 3" in dock.detect_page.monitor.log_label.text()


def test_result_reopens_without_saved_project(review_queue, dock):
    press_review_keys(dock, "r")
    path = dock.detect_page.result_panel.current_result.path
    QgsProject.instance().clear()
    dock.detect_page.result_panel.open_result(path)
    assert read_targets(*get_result_layers()) == sorted(review_queue[1:])


def test_export_applies_decisions_at_any_confidence(review_queue, dock, tmp_path):
    press_review_keys(dock, "a", *[Qt.Key.Key_Right] * (len(review_queue) - 2), "r")
    assert dock.review_page.target_view.heading_label.text() == "No more targets to review."
    save_screenshot("review-ended")
    dock.tabs.setCurrentIndex(0)
    dock.detect_page.result_panel.filter_panel.slider.setValue(99)
    QTest.qWait(50)
    export_from_dock(dock, tmp_path / "out.shp")
    accepted, *undecided, _rejected = review_queue
    expected = [accepted, *(target for target in undecided if target[3] >= 0.99)]
    assert read_targets(tmp_path / "out.shp") == sorted(expected)


def test_target_added_over_rejected_target_carries_over(review_queue, dock):
    box = dock.review_page.session.get_current_target().geometry().boundingBox().buffered(10)
    press_review_keys(dock, "n")
    draw_over_box(dock, box)
    press_review_keys(dock, Qt.Key.Key_Right, "r")
    decisions = read_saved_decisions(dock)
    for _ in range(2):
        run_detection(dock)
        assert read_saved_decisions(dock) == decisions and len(decisions) == 2


def test_evaluation_uses_detected_box_of_redrawn_target(demo, review_queue, dock, tmp_path):
    truth = write_truth(demo.optical.with_name("demo-targets.gpkg"), tmp_path)

    def compute_ap_values():
        outputs = processing.run(
            "dbfyolo:evaluate", {"TARGETS": get_result_layers(), "TRUTH": [truth]}
        )
        return {value for name, value in outputs.items() if name.endswith("AP50_95")}

    box = dock.review_page.session.get_current_target().geometry().boundingBox().scaled(1.8)
    press_review_keys(dock, "d")
    draw_over_box(dock, box)
    assert read_saved_decisions(dock) and compute_ap_values() == {1}
    run_detection(dock)
    assert read_saved_decisions(dock) and compute_ap_values() == {1}
