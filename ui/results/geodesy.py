"""CRS handling, WGS 84 coordinates and ellipsoidal sizes of QGIS geometries."""

from __future__ import annotations

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsCoordinateTransformContext,
    QgsDistanceArea,
    QgsGeometry,
    QgsPointXY,
    QgsVectorLayer,
)

WGS84_CRS, WGS84_ELLIPSOID = "EPSG:4326", "EPSG:7030"


def repair_crs(crs: QgsCoordinateReferenceSystem) -> QgsCoordinateReferenceSystem:
    """Return `crs`, recreated if it is valid but has lost its definition.

    QGIS frees the PROJ object of a cached CRS when the thread that created it exits, for example
    after a Processing run. The CRS then serializes to empty WKT.
    """
    if not crs.isValid() or crs.toWkt():
        return crs
    QgsCoordinateReferenceSystem.invalidateCache()
    return QgsCoordinateReferenceSystem(crs.authid())


def transform_geometry(
    geometry: QgsGeometry,
    source_crs: QgsCoordinateReferenceSystem,
    destination_crs: QgsCoordinateReferenceSystem,
) -> QgsGeometry:
    transformed = QgsGeometry(geometry)
    transformed.transform(
        QgsCoordinateTransform(source_crs, destination_crs, QgsCoordinateTransformContext())
    )
    return transformed


def to_wgs84_wkt(geometry: QgsGeometry, crs: QgsCoordinateReferenceSystem) -> str:
    return str(transform_geometry(geometry, crs, QgsCoordinateReferenceSystem(WGS84_CRS)).asWkt(7))


def create_distance_calculator(
    crs: QgsCoordinateReferenceSystem, transform_context: QgsCoordinateTransformContext
) -> QgsDistanceArea:
    calculator = QgsDistanceArea()
    calculator.setSourceCrs(crs, transform_context)
    calculator.setEllipsoid(WGS84_ELLIPSOID)
    return calculator


def find_utm_crs(
    point: QgsPointXY, crs: QgsCoordinateReferenceSystem
) -> QgsCoordinateReferenceSystem:
    wgs84 = QgsCoordinateReferenceSystem(WGS84_CRS)
    position = transform_geometry(QgsGeometry.fromPointXY(point), crs, wgs84).asPoint()
    zone = int((position.x() + 180) % 360 // 6) + 1
    return QgsCoordinateReferenceSystem(f"EPSG:{(32600 if position.y() >= 0 else 32700) + zone}")


def to_layer_crs(
    geometry: QgsGeometry, crs: QgsCoordinateReferenceSystem, layer: QgsVectorLayer
) -> QgsGeometry:
    """Transform a polygon. Longitudes stay continuous with the layer's at the antimeridian."""
    transformed = transform_geometry(geometry, crs, layer.crs())
    if not layer.crs().isGeographic():
        return transformed
    [ring] = transformed.asPolygon()
    center_x = layer.extent().center().x() if layer.featureCount() else ring[0].x()
    points = [QgsPointXY(p.x() + 360 * round((center_x - p.x()) / 360), p.y()) for p in ring]
    return QgsGeometry.fromPolygonXY([points])
