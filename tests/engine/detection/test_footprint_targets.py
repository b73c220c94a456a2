from dataclasses import replace

import numpy as np
import pytest
import rasterio
import shapely
from pyproj import Geod, Transformer

from dbf_plugin.core.classes import BRIDGE, PORT, TANK
from dbf_plugin.core.sensors import Sensors
from dbf_plugin.datasets.annotations import Label
from dbf_plugin.detection.calibration import ScoreCalibration
from dbf_plugin.detection.nms import merge_cell_predictions, non_max_suppression
from dbf_plugin.detection.targets import georeference_targets
from dbf_plugin.geometry.detections import Detections
from dbf_plugin.geometry.grid import Grid
from dbf_plugin.geometry.polygons import build_circle, build_rectangle, build_strip
from dbf_plugin.raster.georeference import Georeference

# Far from its zone's central meridian, where grid north is 2.5 degrees from true north.
LON, LAT = 11.9, 60.0
GRID = Grid.from_lon_lat(LON, LAT, 5)
ORIGIN = GRID.to_pixels(np.array(Transformer.from_crs(4326, GRID.crs).transform(LAT, LON)))
GEOD = Geod(ellps="WGS84")


def build_bridge(start, end):
    """A deck of 20 m, with the margin that the network predicts."""
    return Label(BRIDGE, build_strip(np.array(start, float), np.array(end, float), 4, 1.6))


def build_detections(labels, scores):
    detections = Detections.from_boxes(
        [label.box for label in labels], scores, [label.class_id for label in labels]
    )
    footprints = np.nan_to_num([label.encode_footprint() for label in labels], nan=1)
    return replace(detections, footprints=footprints, sensors=np.full(len(labels), 3))


@pytest.fixture
def locate_targets(tmp_path):
    transform = rasterio.Affine(1e-4, 0, LON, 0, -1e-4, LAT)
    with rasterio.open(tmp_path / "a.tif", "w", "GTiff", 9, 9, 1, 4326, transform, "uint8") as file:
        georeference = Georeference("a.tif", file)
    area = shapely.Point(ORIGIN).buffer(1e4)
    return lambda detections: georeference_targets(
        detections.translate(ORIGIN), area, GRID, georeference
    )


def test_parallel_diagonal_bridges_stay_two():
    labels = [build_bridge((0, 0), (60, 60)), build_bridge((8, -8), (68, 52))]
    labels.append(build_bridge((1, 0), (59, 60)))
    detections = build_detections(labels, [0.9, 0.8, 0.7])
    assert merge_cell_predictions(detections).scores.tolist() == [0.9, 0.8]
    boxes_only = Detections.from_boxes(detections.boxes_xyxy, detections.scores, [BRIDGE] * 3)
    assert len(non_max_suppression(boxes_only)) == 1


@pytest.mark.parametrize(
    ("scores", "expected_scores"),
    [
        ([0.9, 0.5, 0.8], [0.9, 0.8]),
        ([0.9, 0.7, 0.8], [0.9, 0.8, 0.7]),
        ([0.9, 0.8, 0.5], [0.9, 0.8, 0.5]),
    ],
)
def test_only_a_weak_deck_between_two_parallel_bridges_is_dropped(scores, expected_scores):
    labels = [build_bridge((offset, -offset), (60 + offset, 60 - offset)) for offset in (0, 9, 18)]
    assert non_max_suppression(build_detections(labels, scores)).scores.tolist() == expected_scores


def test_parts_of_a_long_bridge_are_joined(locate_targets):
    parts = [build_bridge((0, 0), (160, 120)), build_bridge((100, 75), (320, 240))]
    [target] = locate_targets(merge_cell_predictions(build_detections(parts, [0.8, 0.6])))
    assert target.length_m == pytest.approx(2000, abs=5)


def test_bridge_bearing_is_from_true_north(locate_targets):
    [target] = locate_targets(build_detections([build_bridge((0, 0), (0, 100))], [0.9]))
    assert target.bearing == pytest.approx((LON - 9) * np.sin(np.radians(LAT)), abs=0.1)
    assert (target.length_m, target.diameter_m) == (pytest.approx(500, abs=0.5), None)
    assert target.area_m2 == pytest.approx(500 * 20, rel=0.002)


def test_tank_is_a_circle_with_its_ellipsoidal_area(locate_targets):
    [target] = locate_targets(build_detections([Label(TANK, build_circle(np.zeros(2), 12))], [0.9]))
    assert (target.diameter_m, target.length_m, target.bearing) == (60, None, None)
    radii_m = [GEOD.inv(target.lon, target.lat, *vertex)[2] for vertex in target.footprint]
    assert radii_m == pytest.approx([30] * len(radii_m), abs=0.05)
    assert target.area_m2 == pytest.approx(
        GEOD.polygon_area_perimeter(*zip(*target.footprint, strict=True))[0], abs=1
    )


def test_ports_do_not_overlap_and_the_higher_score_keeps_the_shared_area(locate_targets):
    labels = [Label(PORT, build_rectangle(x, 0, x + 100, 100)) for x in (0, 70)]
    first, second = locate_targets(build_detections(labels, [0.9, 0.5]))
    assert not shapely.Polygon(first.footprint).intersects(shapely.Polygon(second.footprint))
    assert (first.area_m2, second.area_m2) == pytest.approx((250_000, 175_000), rel=0.005)


def test_port_that_others_mostly_cover_is_dropped_and_not_left_as_a_sliver(locate_targets):
    labels = [Label(PORT, build_rectangle(x, 0, x + 100, 100)) for x in (0, 110, 55)]
    targets = locate_targets(build_detections(labels, [0.9, 0.8, 0.7]))
    assert [target.score for target in targets] == [0.9, 0.8]


def test_model_without_a_footprint_head_gives_upright_boxes(locate_targets):
    detections = Detections.from_boxes([(0, 0, 40, 20)], [0.9], [BRIDGE])
    [target] = locate_targets(replace(detections, sensors=np.array([1])))
    assert set(target.footprint) == set(target.corners)
    assert (target.length_m, target.bearing) == (None, None)


def test_threshold_of_the_observing_sensors_maps_to_the_class_threshold():
    detections = Detections.from_boxes(
        np.zeros((5, 4)), [0.2, 0.2, 0.6, 0.1, 0.25], [0, 0, 0, 2, 0]
    )
    observers = np.array([Sensors.SAR, Sensors.OPTICAL, Sensors.SAR, Sensors.SAR, Sensors.BOTH])
    calibration = ScoreCalibration(
        (0.4, 0.3, 0.4), {Sensors.SAR: (0.2, 0.3, 0.8), Sensors.BOTH: (0.25, 0.3, 0.4)}
    )
    rescaled = calibration.rescale_scores(detections, observers)
    assert rescaled.scores.round(4).tolist() == [0.4, 0.2, 0.7, 0.05, 0.4]


@pytest.mark.parametrize(("whole_score", "expected_width"), [(0.65, 200), (0.3, 60)])
def test_part_of_a_port_takes_the_shape_of_a_whole_that_scores_alike(whole_score, expected_width):
    labels = [Label(PORT, build_rectangle(left, 0, 200, 100)) for left in (140, 0)]
    kept = non_max_suppression(build_detections(labels, [0.7, whole_score]))
    assert kept.scores.tolist() == [0.7]
    assert kept.boxes_xyxy.tolist() == [[200 - expected_width, 0, 200, 100]]


def test_two_parts_of_a_port_become_one_whole():
    labels = [Label(PORT, build_rectangle(x, 0, x + 90, 100)) for x in (0, 110)]
    labels.append(Label(PORT, build_rectangle(0, 0, 200, 100)))
    kept = non_max_suppression(build_detections(labels, [0.7, 0.68, 0.65]))
    assert kept.boxes_xyxy.tolist() == [[0, 0, 200, 100]]


@pytest.mark.parametrize(("score", "expected_count"), [(0.3, 1), (0.5, 2)])
def test_weak_fragment_across_a_strong_bridge_is_suppressed_in_its_window(score, expected_count):
    decks = [build_strip(np.zeros(2), np.full(2, 100), 8), build_rectangle(60, 20, 90, 28)]
    detections = build_detections([Label(BRIDGE, deck) for deck in decks], [0.9, score])
    assert len(merge_cell_predictions(detections)) == expected_count
    assert len(non_max_suppression(detections)) == 2


def test_port_in_the_box_of_another_but_outside_its_outline_is_kept():
    diagonal = Label(PORT, build_strip(np.zeros(2), np.full(2, 200), 60))
    labels = [diagonal, Label(PORT, build_rectangle(160, 0, 200, 40))]
    assert len(non_max_suppression(build_detections(labels, [0.9, 0.5]))) == 2


@pytest.mark.parametrize(("offset", "expected_count"), [(2.5, 1), (5, 2)])
def test_two_boxes_on_one_tank_are_one_and_touching_tanks_are_two(offset, expected_count):
    labels = [Label(TANK, build_circle(np.full(2, x), 7)) for x in (0.0, offset)]
    assert len(non_max_suppression(build_detections(labels, [0.9, 0.8]))) == expected_count
