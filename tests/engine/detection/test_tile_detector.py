from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from dbf_plugin.backends.base import NetworkOutput
from dbf_plugin.core.sensors import Sensors
from dbf_plugin.detection.calibration import ScoreCalibration
from dbf_plugin.detection.clouds import CloudDetector
from dbf_plugin.detection.nms import non_max_suppression
from dbf_plugin.detection.refinement import find_truncated_sides, refine_boxes
from dbf_plugin.detection.tile_detector import TileDetector
from dbf_plugin.geometry.detections import Detections
from dbf_plugin.geometry.grid import Window
from dbf_plugin.geometry.tiles import split_into_tiles
from dbf_plugin.preprocessing.patch import Patch


class RectangleReader:
    """A patch reader whose image is one bright rectangle on a uniform background."""

    def __init__(self, box):
        self.box, self.background = np.array(box), 1

    def read_patch(self, window):
        image = np.full((window.height, window.width, 1), self.background, np.uint8)
        left, top, right, bottom = np.maximum(self.box - (window.left, window.top) * 2, 0)
        image[top:bottom, left:right] = 255
        return Patch.from_image(image, window.width, window.height)


def build_output(box, score=0.9):
    return NetworkOutput(np.array([box], float).T, np.array([[score]]), np.zeros((1, 256, 256)))


def detect_rectangle(network_input):
    x, y, width, height = cv2.boundingRect((network_input.to_pixels()[..., 0] > 1).view(np.uint8))
    return build_output([x, y, x + width, y + height])


def detect_all_tiles(detector):
    def run_tiles(tiles):
        return [detector.detect_tile(tile).detections for tile in tiles]

    detections = Detections.concatenate(run_tiles(split_into_tiles(detector.bounds)))
    return non_max_suppression(refine_boxes(detections, run_tiles, detector.bounds))


def test_box_half_on_nodata_in_both_sensors_is_dropped():
    reader, bounds = RectangleReader([100, 100, 140, 140]), Window(0, 0, 256, 256)
    output = build_output([80, 100, 120, 140])
    detector = TileDetector(reader, reader, lambda _: output, np.array([0.5]), bounds)
    assert len(detect_all_tiles(detector)) == 1
    reader.background = 0
    assert len(detect_all_tiles(detector)) == 0


def test_score_that_calibration_lowers_below_the_minimum_is_not_reported():
    reader, bounds = RectangleReader([100, 100, 140, 140]), Window(0, 0, 256, 256)
    output = build_output([100, 100, 140, 140], score=0.015)
    detector = TileDetector(None, reader, lambda _: output, np.zeros(1), bounds)
    assert len(detect_all_tiles(detector)) == 1
    calibration = ScoreCalibration((0.3,), {Sensors.SAR: (0.9,)})
    assert len(detect_all_tiles(replace(detector, calibration=calibration))) == 0


@pytest.mark.parametrize(
    ("has_sar", "is_cloudy", "expected_score"),
    [(True, False, 0.32), (True, True, 0.4), (False, True, 0.2)],
)
def test_pair_under_cloud_is_calibrated_as_sar_alone(has_sar, is_cloudy, expected_score):
    reader, bounds = RectangleReader([100, 100, 140, 140]), Window(0, 0, 256, 256)
    output = build_output([100, 100, 140, 140], score=0.2)
    detector = TileDetector(
        reader,
        reader if has_sar else None,
        lambda _: output,
        np.zeros(1),
        bounds,
        CloudDetector(lambda pixels: [np.full((1, 1, 32, 32), float(is_cloudy))]),
        calibration=ScoreCalibration((0.4,), {Sensors.SAR: (0.2,), Sensors.BOTH: (0.25,)}),
    )
    assert detect_all_tiles(detector).scores.tolist() == [expected_score]


def test_shorter_box_from_refinement_pass_does_not_truncate_target():
    box, bounds = [800, 100, 1120, 120], Window(0, 0, 1920, 256)

    def truncate_in_wide_windows(network_input):
        output = detect_rectangle(network_input)
        if 560 < network_input.shape[1] < 900:
            left, top, _, bottom = output.boxes_xyxy[:, 0]
            return build_output([left, top, left + 100, bottom], score=0.45)
        return output

    reader = RectangleReader(box)
    detector = TileDetector(reader, None, truncate_in_wide_windows, np.array([0.3]), bounds)
    np.testing.assert_allclose(detect_all_tiles(detector).boxes_xyxy, [box])


def test_refinement_extends_only_the_truncated_side_and_shares_its_pass():
    windows, boxes = [], np.array([[900, 500, 990, 560], [940, 510, 990, 530]], float)
    truncated = Detections.from_boxes(boxes, [0.9, 0.8], [1, 0])
    bounds = Window(0, 0, 1920, 1920)
    truncated.truncated_sides[:] = find_truncated_sides(boxes, Window(0, 0, 992, 992), bounds)

    def run_tiles(tiles):
        windows.extend(tile.window for tile in tiles)
        return [Detections.from_boxes(boxes + (0, 0, 40, 0), [0.9, 0.8], [1, 0])]

    refined = refine_boxes(truncated, run_tiles, bounds)
    assert refined.boxes_xyxy[:, 2].tolist() == [1030, 1030]
    assert windows == [Window(832, 448, 1152, 608)]


def test_target_on_the_corner_of_four_tiles_is_refined_once():
    box, bounds, shapes = [890, 890, 1030, 1030], Window(0, 0, 1920, 1920), []

    def record_shape(network_input):
        shapes.append(network_input.shape)
        return detect_rectangle(network_input)

    detector = TileDetector(RectangleReader(box), None, record_shape, np.array([0.5]), bounds)
    np.testing.assert_allclose(detect_all_tiles(detector).boxes_xyxy, [box])
    assert len(shapes) == len(split_into_tiles(bounds)) + 1


@settings(max_examples=40)
@given(*[st.integers(520, 1000)] * 2, *[st.integers(6, 440)] * 2)
@example(760, 760, 400, 400)
@example(957, 957, 6, 6)
def test_target_across_seams_yields_one_complete_box(x, y, width, height):
    box, bounds = [x, y, x + width, y + height], Window(0, 0, 1920, 1920)
    detector = TileDetector(RectangleReader(box), None, detect_rectangle, np.array([0.5]), bounds)
    np.testing.assert_allclose(detect_all_tiles(detector).boxes_xyxy, [box])
