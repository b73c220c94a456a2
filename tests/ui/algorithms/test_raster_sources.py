"""Layer sources in notations that only QGIS understands, and layers from its STAC browser."""

import base64
import os
import subprocess
import zipfile
from pathlib import Path

import processing
import pytest
from desktop import REPOSITORY_ROOT, add_raster, get_result_layers, read_targets, run_detection
from osgeo import gdal
from qgis.core import QgsApplication, QgsAuthMethodConfig, QgsCoordinateReferenceSystem, QgsProject

SECRET = "s3cr3t-t0ken"
# A separate process, because QGIS holds the GIL while it waits for a response.
SERVER_SCRIPT = """
import sys
from http_server import RangeServer, Response

class Server(RangeServer):
    def build_response(self, request):
        if sys.argv[2] not in (request.query, request.headers.get("authorization")):
            return Response(401, headers={"WWW-Authenticate": 'Basic realm="test"'})
        return super().build_response(request)

server = Server(sys.argv[1])
print(server.url, flush=True)
server.serve_forever()
"""


@pytest.fixture
def serve_directory():
    processes = []

    def start_server(directory, credential):
        command = [os.environ["DBF_YOLO_PYTHON"], "-c", SERVER_SCRIPT, directory, credential]
        cwd = REPOSITORY_ROOT / "tests/engine"
        processes.append(subprocess.Popen(command, stdout=subprocess.PIPE, env={}, cwd=cwd))
        return processes[-1].stdout.readline().decode().strip()

    yield start_server
    QgsProject.instance().clear()
    for process in processes:
        process.kill()
        process.communicate()


def assert_secret_is_absent(dock):
    assert SECRET not in dock.detect_page.monitor.log_label.text()
    assert SECRET not in dock.detect_page.result_panel.current_result.title
    directories = (QgsApplication.qgisSettingsDirPath(), os.environ["DBF_YOLO_STATE_DIRECTORY"])
    results, state = Path(directories[0], "dbf_yolo/results"), Path(directories[1])
    files = [path for path in (*results.rglob("*"), *state.rglob("*")) if path.is_file()]
    assert files and not [path for path in files if SECRET.encode() in path.read_bytes()]


def test_zipped_source_and_open_option(tank_farm, tmp_path):
    with zipfile.ZipFile(tmp_path / "scene.zip", "w") as archive:
        archive.write(tank_farm.optical, "optical.tif")
    # Only the open option selects the world file, which holds the true position.
    image = gdal.Translate(
        str(tmp_path / "sar.tif"), str(tank_farm.sar), creationOptions=["TFW=YES"]
    )
    image = None
    world_file = (tmp_path / "sar.tfw").read_text()
    image = gdal.Open(str(tmp_path / "sar.tif"), gdal.GA_Update)
    image.SetGeoTransform((0, 10, 0, 0, 0, -10))
    image = None
    (tmp_path / "sar.tfw").write_text(world_file)
    parameters = {
        "OPTICAL": add_raster(f"/vsizip/{tmp_path}/scene.zip/optical.tif", "optical"),
        "SAR": add_raster(f"{tmp_path}/sar.tif|option:GEOREF_SOURCES=WORLDFILE,INTERNAL", "sar"),
        "OUTPUT": "memory:",
    }
    assert (
        read_targets(processing.run("dbfyolo:detect", parameters)["OUTPUT"]) == tank_farm.expected
    )


def test_authcfg_is_expanded_for_engine_only(tank_farm, dock, serve_directory, tmp_path):
    manager, config = QgsApplication.authManager(), QgsAuthMethodConfig("Basic")
    assert manager.setMasterPassword("master", True)
    config.setName("test")
    config.setConfigMap({"username": "analyst", "password": SECRET})
    assert manager.storeAuthenticationConfig(config)[0]
    credential = base64.b64encode(f"analyst:{SECRET}".encode()).decode()
    url = serve_directory(tank_farm.optical.parent, f"Basic {credential}")
    for name in ("optical", "sar"):
        add_raster(f"/vsicurl/{url}/{name}.tif authcfg='{config.id()}'", name)
    assert run_detection(dock).startswith("Finished")
    assert read_targets(*get_result_layers()) == tank_farm.expected
    assert_secret_is_absent(dock)
    QgsProject.instance().write(str(tmp_path / "saved.qgs"))
    assert SECRET not in (tmp_path / "saved.qgs").read_text()


def test_band_layers_of_stac_item_are_read_together(tank_farm, dock, serve_directory, tmp_path):
    (tmp_path / "S2B_ITEM").mkdir()
    url = serve_directory(tmp_path, f"sig={SECRET}")
    for index, name in ((3, "B02"), (2, "B03"), (1, "B04")):
        path = tmp_path / f"S2B_ITEM/{name}.tif"
        gdal.Translate(str(path), str(tank_farm.optical), options=f"-b {index} -colorinterp gray")
        add_raster(f"/vsicurl/{url}/S2B_ITEM/{name}.tif?sig={SECRET}", f"{name}.tif?sig={SECRET}")
    add_raster(tank_farm.sar, "sar")
    assert run_detection(dock).startswith("Finished")
    assert read_targets(*get_result_layers()) == tank_farm.expected
    assert "S2B_ITEM" in dock.detect_page.result_panel.current_result.title
    assert_secret_is_absent(dock)


def test_signed_url_with_layer_override_is_written_to_no_vrt(tank_farm, serve_directory, tmp_path):
    from dbf_yolo.ui.algorithms.raster_inputs import RasterInput

    url = serve_directory(tank_farm.sar.parent, f"sig={SECRET}")
    layer = add_raster(f"/vsicurl/{url}/sar.tif?sig={SECRET}", "sar")
    assert RasterInput(layer).is_file
    layer.setCrs(QgsCoordinateReferenceSystem("EPSG:32627"))
    assert not RasterInput(layer).is_file
