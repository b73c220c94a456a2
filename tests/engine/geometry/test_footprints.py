import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from dbf_plugin.core.classes import BRIDGE, PORT
from dbf_plugin.datasets.annotations import Label
from dbf_plugin.geometry.footprints import decode_decks, decode_outlines, get_mirror_mapping
from dbf_plugin.geometry.polygons import build_strip

L_SHAPE = np.array([(0, 0), (100, 0), (100, 60), (60, 60), (60, 100), (0, 100)], float)


def build_deck(angle, length, width):
    half = np.array([np.cos(angle), np.sin(angle)]) * length / 2
    return Label(BRIDGE, build_strip(500 - half, 500 + half, width))


@given(st.floats(0, np.pi), st.floats(15, 400), st.floats(4, 12))
def test_deck_is_recovered_from_its_box_and_parameters(angle, length, width):
    label = build_deck(angle, length, width)
    decks = decode_decks(label.box[None], label.encode_footprint()[None])
    assert (decks.lengths[0], decks.widths[0]) == pytest.approx((length, width), abs=0.05)
    decoded, expected = shapely.Polygon(decks.to_vertices()[0]), shapely.Polygon(label.vertices)
    assert decoded.hausdorff_distance(expected) < 0.05


def test_box_corrects_the_axis_of_a_long_deck():
    label, skewed = build_deck(np.radians(30), 300, 6), build_deck(np.radians(36), 300, 6)
    x, y = decode_decks(label.box[None], skewed.encode_footprint()[None]).directions[0]
    assert np.degrees(np.arctan2(y, x)) == pytest.approx(30, abs=0.5)


def test_outline_follows_a_concave_port():
    label = Label(PORT, L_SHAPE)
    decoded = shapely.Polygon(decode_outlines(label.box[None], label.encode_footprint()[None])[0])
    expected = shapely.Polygon(L_SHAPE)
    assert not decoded.contains(shapely.Point(85, 85))
    assert decoded.intersection(expected).area / decoded.union(expected).area > 0.9


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("label", [build_deck(0.5, 80, 7), Label(PORT, L_SHAPE * (1, 0.7))])
def test_mirrored_parameters_equal_those_of_the_mirrored_label(label, axis):
    mirrored = Label(label.class_id, label.vertices * np.where(np.arange(2) == axis, -1, 1))
    order, signs = get_mirror_mapping(axis)
    np.testing.assert_allclose(
        label.encode_footprint()[order] * signs, mirrored.encode_footprint(), atol=1e-4
    )


def test_upright_box_has_no_footprint_to_learn():
    assert np.isnan(Label(PORT, L_SHAPE, is_box=True).encode_footprint()).all()
