"""Builds and measures the footprint that a reviewer draws, in the local UTM zone."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsGeometry,
    QgsPointXY,
    QgsProject,
    QgsVector,
)

from ...dbf_plugin.core.classes import BRIDGE, CLASS_NAMES, TANK
from .geodesy import WGS84_CRS, create_distance_calculator, find_utm_crs, transform_geometry

# The number of points that completes a shape. A port's outline takes any number.
POINT_COUNTS = {CLASS_NAMES[BRIDGE]: 3, CLASS_NAMES[TANK]: 2}
CLASS_MEASURE_FIELDS = ("length_m", "bearing", "diameter_m")
CIRCLE_VERTEX_COUNT = 64
MIN_DECK_WIDTH_M = 5.0


class Footprint(NamedTuple):
    class_name: str
    geometry: QgsGeometry
    crs: QgsCoordinateReferenceSystem
    axis: Sequence[QgsPointXY]  # the ends of a deck or of a diameter


def build_footprint(
    class_name: str, points: Sequence[QgsPointXY], crs: QgsCoordinateReferenceSystem
) -> Footprint:
    """Take a deck's two ends and a point on its edge, a diameter's ends, or a port's vertices."""
    utm_crs = find_utm_crs(points[0], crs)
    to_utm = QgsCoordinateTransform(crs, utm_crs, QgsProject.instance())
    ring = points = [to_utm.transform(point) for point in points]
    if class_name in POINT_COUNTS and len(points) > 1 and points[0] != points[1]:
        start, end = points[:2]
        if class_name == CLASS_NAMES[TANK]:
            radius = (end - start) / 2
            angles = (2 * math.pi * i / CIRCLE_VERTEX_COUNT for i in range(CIRCLE_VERTEX_COUNT))
            ring = [start + radius + radius.rotateBy(angle) for angle in angles]
        else:
            normal: QgsVector = (end - start).normalized().perpVector()
            offset = normal * max(abs((points[-1] - start) * normal), MIN_DECK_WIDTH_M / 2)
            ring = [start - offset, end - offset, end + offset, start + offset]
    return Footprint(class_name, QgsGeometry.fromPolygonXY([ring]), utm_crs, points[:2])


def measure_footprint(footprint: Footprint) -> dict[str, float | None]:
    """Return every measure field, on the ellipsoid. The box is upright in the UTM zone."""
    class_name, geometry, crs, axis = footprint
    calculator = create_distance_calculator(crs, QgsProject.instance().transformContext())
    box = geometry.boundingBox()
    x, y = box.center().x(), box.center().y()
    center = transform_geometry(
        QgsGeometry.fromPointXY(box.center()), crs, QgsCoordinateReferenceSystem(WGS84_CRS)
    ).asPoint()
    width_m = calculator.measureLine(QgsPointXY(box.xMinimum(), y), QgsPointXY(box.xMaximum(), y))
    height_m = calculator.measureLine(QgsPointXY(x, box.yMinimum()), QgsPointXY(x, box.yMaximum()))
    measures: dict[str, float | None] = {
        "width_m": round(width_m, 1),
        "height_m": round(height_m, 1),
        "lon": round(center.x(), 7),
        "lat": round(center.y(), 7),
        "area_m2": float(round(calculator.measureArea(geometry))),
        **dict.fromkeys(CLASS_MEASURE_FIELDS),
    }
    if class_name == CLASS_NAMES[BRIDGE]:
        measures["length_m"] = round(calculator.measureLine(*axis), 1)
        measures["bearing"] = round(math.degrees(calculator.bearing(*axis)) % 180, 1) % 180
    elif class_name == CLASS_NAMES[TANK]:
        measures["diameter_m"] = round(calculator.measureLine(*axis), 1)
    return measures
