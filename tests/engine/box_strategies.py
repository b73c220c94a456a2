"""Hypothesis strategies for boxes and detections, dense enough that they often overlap."""

import numpy as np
from hypothesis import strategies as st

from dbf_plugin.core.classes import BRIDGE
from dbf_plugin.geometry.detections import Detections
from dbf_plugin.geometry.footprints import PARAMETER_COUNT


@st.composite
def draw_box(draw):
    origin = np.array(draw(st.tuples(*[st.integers(0, 60)] * 2)), float)
    return np.concatenate([origin, origin + draw(st.tuples(*[st.integers(1, 30)] * 2))])


@st.composite
def draw_detections(draw):
    row = st.tuples(
        draw_box(), st.floats(0.01, 1), st.integers(0, 1), st.integers(1, 3), st.floats(0, 1)
    )
    rows = draw(st.lists(row, max_size=40))
    if not rows:
        return Detections.create_empty()
    footprints = np.tile(np.linspace(0.1, 1, PARAMETER_COUNT), (len(rows), 1))
    footprints[[class_id == BRIDGE for _, _, class_id, *_ in rows]] = np.nan
    return Detections(
        *map(np.array, zip(*rows, strict=True)), footprints, np.zeros((len(rows), 4), bool)
    )
