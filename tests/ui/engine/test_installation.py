"""Engine installation from the dock. These tests download the engine's libraries."""

import base64
import os
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

import pytest
from desktop import (
    DATA_DIRECTORY,
    add_raster,
    export_from_dock,
    get_result_layers,
    list_engine_pids,
    press_review_keys,
    read_targets,
    run_detection,
    run_qgis_process,
    save_screenshot,
    wait_for_task,
    wait_until,
    zoom_to_layer,
)
from qgis.core import QgsApplication, QgsProcessingContext, QgsSettings
from qgis.PyQt.QtWidgets import QApplication

PROXY_AUTHORIZATION = f"Basic {base64.b64encode(b'me:p@ss word').decode()}"


class RefusingHandler(BaseHTTPRequestHandler):
    def refuse_request(self):
        self.server.requests.append((self.path, self.headers["Proxy-Authorization"]))
        if self.command != "CONNECT" or self.headers["Proxy-Authorization"]:
            self.send_error(403)
            return
        # Qt, which downloads pip for Debian's Python, sends credentials only after a challenge.
        self.send_response(407)
        self.send_header("Proxy-Authenticate", 'Basic realm="proxy"')
        self.send_header("Content-Length", "0")
        self.send_header("Connection", "close")
        self.end_headers()

    do_CONNECT = do_GET = do_HEAD = refuse_request


@pytest.fixture
def proxy():
    """Set a proxy in QGIS's options that records each request and forwards none."""
    with ThreadingHTTPServer(("127.0.0.1", 0), RefusingHandler) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever).start()
        for key, value in {
            "Enabled": True,
            "Type": "HttpProxy",
            "Host": "127.0.0.1",
            "Port": server.server_port,
            "User": "me",
            "Password": "p@ss word",
        }.items():
            QgsSettings().setValue(f"proxy/proxy{key}", value)
        yield server
        QgsSettings().remove("proxy")
        server.shutdown()


def list_pip_pids():
    command = ["pgrep", "-P", str(os.getpid()), "-f", "pip install --require-virtualenv"]
    return subprocess.run(command, capture_output=True).stdout.split()


@pytest.fixture
def dock_without_engine(demo, dock, monkeypatch):
    monkeypatch.delenv("DBF_YOLO_PYTHON")
    dock.engine_page.changed.emit()
    yield dock
    dock.engine_page.wheels.setFilePath("")
    for environment in Path(QgsApplication.qgisSettingsDirPath()).glob("dbf_yolo/engine-*"):
        shutil.rmtree(environment)


def test_install_detect_review_and_export(demo, dock_without_engine, tmp_path):
    dock, panel = dock_without_engine, dock_without_engine.detect_page.install_panel
    assert panel.isVisible() and " MB " in panel.description_label.text()
    assert not dock.detect_page.run_button.isEnabled() and not list_engine_pids("")
    save_screenshot("install-offer")

    dock.engine_page.wheels.setFilePath(str(tmp_path))
    panel.button.click()
    assert (
        "contains no wheels" in wait_for_task(panel.monitor) and panel.button.text() == "Try again"
    )
    save_screenshot("install-failed")
    dock.engine_page.wheels.setFilePath("")
    panel.button.click()
    wait_until(lambda: "Fetching" in panel.monitor.log_label.text() or not panel.monitor.is_busy)
    assert list_pip_pids()
    save_screenshot("installing")
    panel.monitor.cancel_button.click()
    assert wait_for_task(panel.monitor, 10) == "Cancelled." and not list_pip_pids()
    panel.button.click()
    assert wait_for_task(panel.monitor, 400) == "" and not panel.isVisible()

    for modality in ("sar", "optical"):
        real_path = DATA_DIRECTORY / f"long-beach/{modality}.tif"
        zoom_to_layer(
            add_raster(real_path if real_path.exists() else getattr(demo, modality), modality)
        )
    assert run_detection(dock).startswith("Finished")
    detections = sorted(read_targets(*get_result_layers()), key=lambda target: target[3])
    press_review_keys(dock, "r", "a")
    save_screenshot("review-real")
    dock.tabs.setCurrentIndex(0)
    export_from_dock(dock, tmp_path / "reviewed.shp")
    assert read_targets(tmp_path / "reviewed.shp") == sorted(detections[1:])

    dock.tabs.setCurrentIndex(dock.tabs.count() - 1)
    dock.engine_page.diagnose_button.click()
    wait_for_task(dock.engine_page.monitor)
    report = QApplication.clipboard().text()
    assert report.startswith("QGIS 3") and "dbf_yolo/engine-" in report
    assert "because torch is not installed" in report
    save_screenshot("engine")


def test_installation_uses_qgis_proxy(dock_without_engine, proxy):
    panel = dock_without_engine.detect_page.install_panel
    panel.button.click()
    wait_until(lambda: any(request[1] for request in proxy.requests) or not panel.monitor.is_busy)
    panel.monitor.cancel_button.click()
    assert "ss word" not in unquote(wait_for_task(panel.monitor))
    assert proxy.requests[-1][1] == PROXY_AUTHORIZATION


@pytest.mark.parametrize("is_excluded", [False, True])
def test_remote_raster_is_requested_through_qgis_proxy(dock, proxy, is_excluded):
    """The server is also the raster's host. A request to a proxy has an absolute URL."""
    from dbf_yolo.dbf_plugin.core.job import Job
    from dbf_yolo.dbf_plugin.core.tasks import PLAN
    from dbf_yolo.ui.engine.process import run_engine

    url = f"http://127.0.0.1:{proxy.server_port}/optical.tif"
    QgsSettings().setValue("proxy/noProxyUrls", [url] if is_excluded else [])
    monitor = dock.engine_page.monitor
    monitor.start_task("", lambda task: run_engine(PLAN, Job(f"/vsicurl/{url}"), task))
    message = wait_for_task(monitor)
    assert "optical.tif" in message and "ss word" not in unquote(message)
    assert (("/optical.tif", None) if is_excluded else (url, PROXY_AUTHORIZATION)) in proxy.requests


def test_unsuitable_python_starts_the_standalone_download(
    dock_without_engine, monkeypatch, tmp_path
):
    """uv is given an empty catalog; tests/engine installs a Python from a mirror."""
    (tmp_path / "downloads.json").write_text("{}")
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS_JSON_URL", str(tmp_path / "downloads.json"))
    monkeypatch.setattr("dbf_yolo.ui.engine.installation.find_base_python", lambda: "false")
    panel = dock_without_engine.detect_page.install_panel
    panel.button.click()
    assert "No download found" in wait_for_task(panel.monitor)


def test_fine_tuning_without_torch_offers_install(dock_without_engine, tmp_path):
    dock = dock_without_engine
    algorithm = QgsApplication.processingRegistry().createAlgorithmById("dbfyolo:train")
    is_valid, message = algorithm.checkParameterValues(
        {"DATA": str(tmp_path)}, QgsProcessingContext()
    )
    assert not is_valid and message.startswith("Fine-tuning requires PyTorch; press Install")

    actions = dock.detect_page.result_panel.action_bar.more_button.menu().actions()
    next(action for action in actions if action.data() == "train").trigger()
    assert dock.engine_page.torch_panel.button.isVisible()
    save_screenshot("install-torch")


def test_qgis_process_reports_install_command(demo, dock_without_engine, tmp_path):
    process = run_qgis_process(
        "run", "dbfyolo:detect", "--", f"SAR={demo.sar}", f"OUTPUT={tmp_path}/a.shp"
    )
    assert process.returncode and "install_engine.py" in process.stderr


def test_missing_interpreter_reports_error(demo, dock, monkeypatch):
    monkeypatch.setenv("DBF_YOLO_PYTHON", "/no/such/python")
    demo.add_to_project()
    assert run_detection(dock).startswith("/no/such/python cannot be started")
