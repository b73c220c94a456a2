import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dbf_plugin.core.classes import BRIDGE
from dbf_plugin.datasets.annotations import Label
from dbf_plugin.geometry.footprints import decode_decks
from dbf_plugin.geometry.polygons import build_strip
from dbf_plugin.geometry.views import VIEW_PX, compute_view_corners, warp_view


@given(st.floats(0, np.pi), st.floats(20, 120))
def test_deck_of_any_bearing_is_horizontal_and_centered_in_its_detail_view(angle, length):
    half_vector = length / 2 * np.array([np.cos(angle), np.sin(angle)])
    label = Label(BRIDGE, build_strip(150 - half_vector, 150 + half_vector, 5))
    image = np.zeros((300, 300), np.uint8)
    cv2.fillPoly(image, [((label.vertices - 0.5) * 16).round().astype(np.int32)], 255, shift=4)
    decks = decode_decks(label.box[None], label.encode_footprint()[None])
    [corners] = compute_view_corners(decks.to_segments(), 5)
    moments = cv2.moments(warp_view(image, corners[0]))
    center = np.array([moments["m10"], moments["m01"]]) / moments["m00"] + 0.5
    np.testing.assert_allclose(center, VIEW_PX / 2, atol=0.7)
    assert moments["mu20"] > 5 * moments["mu02"] and abs(moments["mu11"]) < 0.1 * moments["mu20"]


def test_view_of_whole_pixels_reproduces_them_and_is_0_outside_the_image():
    image = np.random.default_rng(0).integers(1, 255, (30, 40, 3), np.uint8)
    corners = 2 * VIEW_PX * np.array([(0.0, 0), (1, 0), (0, 1), (1, 1)])
    view = warp_view(image.repeat(2, 0).repeat(2, 1), corners)
    assert np.array_equal(view[:30], image) and not view[30:].any()


@pytest.mark.parametrize("pixel_m", [4, 10])
def test_views_cover_the_same_ground_at_any_resolution(pixel_m):
    [corners] = compute_view_corners(np.array([[(0, 0), (100, 0)]]) / pixel_m, pixel_m)
    np.testing.assert_allclose(np.ptp(corners, axis=1) * pixel_m, [(270, 210), (800, 800)])
