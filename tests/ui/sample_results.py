"""Writes small results with known targets, so that a test does not depend on the model."""

import json

from osgeo import ogr, osr

WEST, SOUTH = 500_000, 3_197_000  # on the central meridian of the demo scene's UTM zone
THRESHOLDS = {"bridge": 0.25, "port": 0.5, "oil_tank": 0.4}
CLEAR_OBSERVATION = {
    "area_km2": 4.0,
    "cloud_km2": 0.0,
    "nodata_km2": 0.0,
    "unobserved_km2": dict.fromkeys(THRESHOLDS, 0.0),
}
# target_id, class, score, site_id, and the offset of the center from (WEST, SOUTH)
TARGETS = (
    ("T-1", "oil_tank", 0.45, "TF-1", 200, 200),
    ("T-2", "oil_tank", 0.9, "TF-1", 300, 200),
    ("T-3", "oil_tank", 0.7, "TF-1", 400, 200),
    ("T-4", "oil_tank", 0.3, "TF-1", 500, 200),
    ("T-5", "oil_tank", 0.6, "TF-2", 200, 800),
    ("T-6", "oil_tank", 0.65, "TF-2", 300, 800),
    ("B-1", "bridge", 0.5, None, 800, 500),
    ("P-1", "port", 0.35, None, 800, 800),
)
MEASURES = ("width_m", "height_m", "lon", "lat", "length_m", "bearing", "diameter_m", "area_m2")


def write_result(path, observation=CLEAR_OBSERVATION, targets=TARGETS):
    dataset = ogr.GetDriverByName("GPKG").CreateDataSource(str(path))
    (crs := osr.SpatialReference()).ImportFromEPSG(32626)
    layer = dataset.CreateLayer("targets", crs, ogr.wkbPolygon)
    for name in ("target_id", "class", "site_id"):
        layer.CreateField(ogr.FieldDefn(name, ogr.OFTString))
    for name in ("score", *MEASURES):
        layer.CreateField(ogr.FieldDefn(name, ogr.OFTReal))
    for *values, x, y in targets:
        feature = ogr.Feature(layer.GetLayerDefn())
        for name, value in zip(("target_id", "class", "score", "site_id"), values, strict=True):
            feature[name] = value
        feature["diameter_m"] = 40.0 if feature["class"] == "oil_tank" else None
        feature["lon"], feature["lat"], feature["area_m2"] = x, y, 1257.0
        feature.SetGeometry(ogr.CreateGeometryFromWkt(f"POINT({WEST + x} {SOUTH + y})").Buffer(20))
        layer.CreateFeature(feature)
    provenance = {
        "format_version": 1,
        "model": {"name": "sample", "sha256": "0123456789"},
        "thresholds": THRESHOLDS,
        **({"observation": observation} if observation else {}),
    }
    layer.SetMetadataItem("DBF_YOLO_RUN", json.dumps(provenance))
    return path
