import json

import numpy as np
import shapely
from box_strategies import draw_detections
from hypothesis import given
from hypothesis import strategies as st

from dbf_plugin.geometry.detections import Detections


def assert_identical(actual, expected):
    for name, values in vars(expected).items():
        np.testing.assert_array_equal(getattr(actual, name), values, strict=True)


@given(draw_detections())
def test_json_round_trip_preserves_values_and_dtypes(detections):
    columns = json.loads(json.dumps(detections.to_columns()))
    assert_identical(Detections.from_columns(columns), detections)


@given(draw_detections(), st.integers(0, 40))
def test_concatenate_inverts_slicing(detections, index):
    assert_identical(Detections.concatenate([detections[:index], detections[index:]]), detections)


@given(draw_detections(), st.tuples(*[st.sampled_from([0, 0.5, 1])] * 2))
def test_filter_by_score_applies_inclusive_class_thresholds(detections, thresholds):
    pairs = zip(detections.scores, detections.class_ids, strict=True)
    keep_mask = np.array([score >= thresholds[class_id] for score, class_id in pairs], bool)
    assert_identical(detections.filter_by_score(np.array(thresholds)), detections[keep_mask])


@given(draw_detections(), st.tuples(*[st.integers(1, 9)] * 2), st.tuples(*[st.integers(-9, 9)] * 2))
def test_scale_and_translate_match_shapely(detections, factors, offset):
    expected = shapely.transform(detections.to_polygons(), lambda xy: xy * factors + offset)
    actual = detections.scale(factors).translate(offset)
    assert shapely.equals(actual.to_polygons(), expected).all()
    np.testing.assert_array_equal(actual.box_areas, shapely.area(expected))
    np.testing.assert_allclose(actual.centers, shapely.get_coordinates(shapely.centroid(expected)))
