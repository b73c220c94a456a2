"""Writes results with chosen targets, dates and coverage, without running the model."""

import numpy as np
import shapely
from pyproj import CRS
from support import build_square

from dbf_plugin.core.classes import CLASS_NAMES
from dbf_plugin.geometry.crs import WGS84
from dbf_plugin.vector.table import Table
from dbf_plugin.vector.writer import write_table

UTM = CRS("EPSG:32626")
CLEAR_REGION = (build_square(-1000, -1000, 3000), "both", "clear")


def build_deck(start, end, width_m=10):
    return shapely.LineString(np.add([start, end], (500_000, 3_200_000))).buffer(
        width_m / 2, cap_style="flat"
    )


def write_synthetic_result(
    path, geometries, class_name, scores, regions=(CLEAR_REGION,), min_score=0.05, **fields
):
    """Each region is a geometry with its `sensors` and `visibility`."""
    fields = {"class": [class_name] * len(geometries), "score": scores} | fields
    columns = {
        name: np.array(values, object if {str, type(None)} & set(map(type, values)) else float)
        for name, values in fields.items()
    }
    areas, sensors, visibility = np.array(regions, object).T
    coverage = Table("coverage", areas, {"sensors": sensors, "visibility": visibility}, UTM)
    provenance = {
        "format_version": 1,
        "software": "DBF-YOLO",
        "created": "2024-07-01T00:00:00+00:00",
        "model": {"name": "bundled", "sha256": "0" * 64},
        "inputs": {"optical": {"name": "optical", "files": ["optical.tif"], "date": None}},
        "settings": {},
        "thresholds": dict.fromkeys(CLASS_NAMES, 0.3),
        "min_scores": dict.fromkeys(CLASS_NAMES, min_score),
        "notes": [],
        "searched": shapely.union_all(coverage.to_crs(WGS84).geometries).wkt,
        "observation": {"area_km2": 9, "cloud_km2": 0, "nodata_km2": 0, "unobserved_km2": {}},
    }
    table = Table("targets", np.array(geometries, object), columns, UTM, provenance)
    write_table(table, path, coverage=coverage)
    return path
