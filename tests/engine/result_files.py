"""Writes small results with known targets, coverage and provenance, without running a model."""

import numpy as np
import shapely
from pyproj import CRS

from dbf_plugin.core.classes import CLASS_NAMES
from dbf_plugin.geometry.crs import WGS84
from dbf_plugin.vector.table import Table
from dbf_plugin.vector.writer import write_table

UTM = CRS.from_epsg(32631)
ORIGIN = np.array([500_000, 5_000_000])
AREA = shapely.box(-1000, -1000, 3000, 3000)
CLEAR = [(AREA, "both", "clear")]


def build_tank(x, y=0, diameter_m=40, **fields):
    circle = shapely.Point(x, y).buffer(diameter_m / 2, quad_segs=6)
    return {"geometry": circle, "class": "oil_tank", "diameter_m": diameter_m, **fields}


def build_box(class_name, *bounds, **fields):
    return {"geometry": shapely.box(*bounds), "class": class_name, **fields}


def build_table(targets, shift=(0, 0), provenance=None):
    rows = [{"score": 0.9, **target} for target in targets]
    names = dict.fromkeys(["class", "score", *(name for row in rows for name in row)])
    names.pop("geometry", None)
    number_fields = ("score", "diameter_m", "length_m", "bearing")
    columns = {
        name: np.array([row.get(name) for row in rows], float if name in number_fields else object)
        for name in names
    }
    geometries = np.array([row["geometry"] for row in rows], object)
    geometries = shapely.transform(geometries, lambda points: points + ORIGIN + shift)
    return Table("targets", geometries, columns, UTM, provenance or {})


def write_result(path, targets, regions=CLEAR, shift=(0, 0), crs=UTM, **provenance):
    """`regions` are (polygon, sensors, visibility) rows; None stores no coverage."""
    searched = build_table([{"geometry": AREA}], shift).to_crs(WGS84).geometries[0]
    record = {
        "format_version": 1,
        "created": path.stem,
        "model": {"name": "bundled", "sha256": "a"},
        "inputs": {
            modality: {"name": modality, "files": [f"{path.stem}_{modality}.tif"], "date": None}
            for modality in ("optical", "sar")
        },
        "thresholds": dict.fromkeys(CLASS_NAMES, 0.45),
        "min_scores": dict.fromkeys(CLASS_NAMES, 0.05),
        "searched": searched.wkt,
        **provenance,
    }
    coverage = regions and build_table(
        [dict(zip(("geometry", "sensors", "visibility"), row, strict=True)) for row in regions],
        shift,
    )
    write_table(build_table(targets, shift, record).to_crs(crs), path, coverage=coverage)
    return path
