"""Box arithmetic, with shapely as the reference."""

import numpy as np
import pytest
import shapely
from box_strategies import draw_box
from hypothesis import given
from hypothesis import strategies as st

from dbf_plugin.geometry import boxes


@given(draw_box(), draw_box())
def test_overlap_measures_match_shapely(first, second):
    first_polygon, second_polygon = shapely.box(*first), shapely.box(*second)
    intersection_area = (first_polygon & second_polygon).area
    assert boxes.compute_intersection_areas(first, second) == intersection_area
    assert boxes.compute_iou(first, second) == pytest.approx(
        intersection_area / (first_polygon | second_polygon).area
    )
    assert boxes.compute_containment(first, second) == pytest.approx(
        intersection_area / min(first_polygon.area, second_polygon.area)
    )


@given(draw_box(), draw_box(), st.integers(0, 40))
def test_expansion_and_containment_match_shapely(outer, inner, margin):
    expanded = boxes.expand_boxes(outer, margin)
    polygon = shapely.box(*outer).buffer(margin, join_style="mitre")
    assert tuple(expanded) == pytest.approx(polygon.bounds)
    assert boxes.contains_boxes(expanded, inner) == shapely.box(*expanded).covers(
        shapely.box(*inner)
    )
    assert boxes.contains_boxes(expanded, inner[:2]) == shapely.box(*expanded).covers(
        shapely.Point(inner[:2])
    )


@given(st.lists(draw_box(), min_size=1))
def test_bounding_box_matches_shapely(box_list):
    points = np.reshape(box_list, (-1, 2))
    assert tuple(boxes.compute_bounding_box(points)) == shapely.MultiPoint(points).bounds
