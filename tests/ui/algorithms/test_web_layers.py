import os
import subprocess

import processing
import pytest
from desktop import REPOSITORY_ROOT, read_targets
from qgis.core import QgsProcessingException, QgsRasterLayer

URI_TEMPLATES = {
    "xyz": "type=xyz&zmin=0&zmax=15&url=http://127.0.0.1:{}/%7Bz%7D/%7Bx%7D/%7By%7D",
    "wms": "crs=EPSG:3857&format=image/png&layers=scene&styles=&url=http://127.0.0.1:{}/wms",
}


@pytest.fixture(params=URI_TEMPLATES)
def basemap(request, demo):
    server_command = [
        os.environ["DBF_YOLO_PYTHON"],
        REPOSITORY_ROOT / "tests/ui/web_server.py",
        demo.optical,
    ]
    with subprocess.Popen(server_command, stdout=subprocess.PIPE, env={}) as server:
        try:
            yield QgsRasterLayer(
                URI_TEMPLATES[request.param].format(int(server.stdout.readline())), "basemap", "wms"
            )
        finally:
            server.kill()


def test_basemap_is_fetched_over_sar_extent(demo, basemap):
    parameters = {"OPTICAL": basemap, "SAR": str(demo.sar), "OUTPUT": "memory:"}
    layer = processing.run("dbfyolo:detect", parameters)["OUTPUT"]
    detections = read_targets(layer)
    is_matched = [
        any(
            class_name == detected_class
            and abs(lon - x) + abs(lat - y) < 1e-3 / (1 if class_name == "port" else 4)
            for detected_class, x, y, _ in detections
        )
        for class_name, lon, lat, _ in demo.expected
    ]
    assert is_matched.count(False) <= 1 and len(detections) <= len(is_matched) + 1
    assert {feature["sensors"] for feature in layer.getFeatures()} == {"both"}


def test_global_basemap_exceeds_area_limit(basemap):
    with pytest.raises(QgsProcessingException, match="over the limit"):
        processing.run("dbfyolo:detect", {"OPTICAL": basemap, "OUTPUT": "memory:"})
