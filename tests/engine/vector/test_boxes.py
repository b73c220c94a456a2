from dataclasses import replace

import numpy as np
import pytest
import shapely
from pyproj import CRS

from dbf_plugin.detection.outputs import build_target_table
from dbf_plugin.vector.boxes import build_upright_boxes


@pytest.mark.parametrize("crs", ["EPSG:32626", "EPSG:4326", "EPSG:3857"])
def test_rebuilt_boxes_equal_the_detected_corners(demo, crs):
    table = build_target_table(demo.result)
    table = replace(table, geometries=shapely.centroid(table.geometries).copy()).to_crs(CRS(crs))
    boxes = replace(table, geometries=build_upright_boxes(table)).to_crs(CRS(demo.result.crs))
    expected = shapely.polygons([target.corners for target in demo.result.targets])
    assert len(expected) and shapely.hausdorff_distance(boxes.geometries, expected).max() < 0.1


def test_moved_or_unmeasured_geometry_gets_its_envelope(demo):
    table = build_target_table(demo.result).select_rows(np.arange(2))
    table.geometries[0] = shapely.Point(600_000, 3_000_000).buffer(20)
    table.columns["width_m"][1] = np.nan
    assert shapely.equals(build_upright_boxes(table), shapely.envelope(table.geometries)).all()
