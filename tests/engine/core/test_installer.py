"""An installation from PyPI is tested through the dock, in tests/ui."""

import hashlib
import json
import os
import platform
import shutil
import subprocess
import sys
import sysconfig
import threading
import tomllib
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest
from support import ROOT, RecordingFeedback, run_cli

from dbf_plugin import DbfYoloError
from dbf_plugin.core import installer
from dbf_plugin.core.installer import RECEIPT_FILE, install_engine, is_installed, read_requirements
from dbf_plugin.core.installer_host import InstallerHost
from dbf_plugin.core.platform_support import get_max_python_version, get_platform
from dbf_plugin.core.task_jobs import InstallJob
from dbf_plugin.core.virtual_environment import (
    DLL_HOOK_FILE,
    create_environment,
    get_python_path,
    probe_environment,
)

requires_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses shell scripts")


def write_script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


@pytest.fixture
def set_libraries(tmp_path, monkeypatch):
    """Replace the requirements with one small wheel that links to this interpreter's libraries."""

    def build_wheel(extra_files):
        files = {
            "libraries.pth": ascii(sysconfig.get_path("purelib")).join(
                ["import sys; sys.path.append(", ")"]
            ),
            "libraries-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: libraries\nVersion: 1",
            "libraries-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true",
            "libraries-1.dist-info/RECORD": "",
        }
        with zipfile.ZipFile(tmp_path / "libraries-1-py3-none-any.whl", "w") as archive:
            for name, content in (files | extra_files).items():
                archive.writestr(name, content)

    monkeypatch.setattr(installer, "read_requirements", lambda with_torch: ["libraries"])
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", tmp_path.as_uri())
    return build_wheel


@pytest.fixture
def unsuitable_python(tmp_path):
    """Like the Python of QGIS on macOS, it cannot find its standard library."""
    return write_script(tmp_path / "python", f'PYTHONHOME=/absent exec "{sys.executable}" -c pass')


@pytest.fixture
def python_mirror(tmp_path, monkeypatch):
    """Serve uv an archive that wraps this interpreter, and yield the requested paths."""
    major, minor = get_max_python_version(*get_platform())
    root, name = tmp_path / "mirror", f"python{major}.{minor}"
    write_script(root / "python/bin" / name, f'exec "{sys._base_executable}" "$@"')
    (library := root / "python/lib" / name).mkdir(parents=True)
    (library / "_sysconfigdata__linux.py").write_text(
        "# system configuration generated and used by the sysconfig module\nbuild_time_vars = {}\n"
    )
    archive = Path(shutil.make_archive(root / "python", "gztar", root, "python"))
    requested_paths = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requested_paths.append(self.path)

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=root)) as server:
        download = {
            "name": "cpython",
            "arch": {"family": platform.machine(), "variant": None},
            "os": "linux",
            "libc": "gnu",
            "major": major,
            "minor": minor,
            "patch": 0,
            "prerelease": "",
            "variant": None,
            "url": f"http://127.0.0.1:{server.server_port}/{archive.name}",
            "sha256": hashlib.sha256(archive.read_bytes()).hexdigest(),
        }
        (root / "downloads.json").write_text(json.dumps({"cpython": download}))
        monkeypatch.setenv("UV_PYTHON_DOWNLOADS_JSON_URL", os.fspath(root / "downloads.json"))
        threading.Thread(target=server.serve_forever).start()
        yield requested_paths
        server.shutdown()


def test_checkout_requirements_match_pyproject():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert read_requirements(False) == project["dependencies"]
    assert set(read_requirements(True)) > {
        *project["dependencies"],
        *project["optional-dependencies"]["gpu"],
    }


def test_failed_installation_raises_and_is_not_recorded(tmp_path):
    (tmp_path / "unrelated-1.0-py3-none-any.whl").touch()
    with pytest.raises(DbfYoloError, match=r"could not be installed|no pip wheel"):
        install_engine(
            InstallJob(tmp_path / "engine", wheel_directory=tmp_path), RecordingFeedback()
        )
    assert get_python_path(tmp_path / "engine").exists() and not is_installed(tmp_path / "engine")


def test_changed_requirements_invalidate_the_installation(tmp_path):
    for path in (get_python_path(tmp_path), tmp_path / DLL_HOOK_FILE):
        path.parent.mkdir(parents=True)
        path.touch()
    for receipt, expected in (
        (read_requirements(False), True),
        (read_requirements(False)[1:], False),
    ):
        (tmp_path / RECEIPT_FILE).write_text(json.dumps(receipt))
        assert is_installed(tmp_path) == expected and not is_installed(tmp_path, with_torch=True)


def test_nonempty_directory_is_rejected_and_unmodified(tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    process = subprocess.run(
        [sys.executable, ROOT / "install_engine.py", tmp_path], capture_output=True, text=True
    )
    assert process.returncode == 1 and "neither empty nor a virtual environment" in process.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]


def test_library_that_does_not_load_fails_the_installation(set_libraries, tmp_path):
    set_libraries({"rasterio.py": "raise ImportError('DLL load failed')"})
    host = InstallerHost(can_fetch_python=False)
    with pytest.raises(DbfYoloError, match=r"test detection failed: .*DLL load failed"):
        install_engine(InstallJob(tmp_path / "engine"), RecordingFeedback(), host)
    assert not is_installed(tmp_path / "engine")


@requires_linux
def test_standalone_python_replaces_an_unsuitable_one(
    set_libraries, python_mirror, unsuitable_python, tmp_path
):
    set_libraries({})
    environment, feedback = tmp_path / "engine 引擎", RecordingFeedback()

    install_engine(InstallJob(environment), feedback, InstallerHost(unsuitable_python))

    assert is_installed(environment) and python_mirror == ["/python.tar.gz"]
    assert "No module named 'encodings'" in feedback.text and "test detection" in feedback.text
    assert not list(environment.rglob("uv*.whl"))


@requires_linux
def test_standalone_python_is_not_fetched_for_a_foreign_environment(unsuitable_python, tmp_path):
    (environment := tmp_path / "mine").mkdir()
    for name in ("pyvenv.cfg", "thesis.txt"):
        (environment / name).write_text("mine")
    with pytest.raises(DbfYoloError, match=r"cannot run the engine .* specify another Python"):
        install_engine(
            InstallJob(environment), RecordingFeedback(), InstallerHost(unsuitable_python)
        )
    assert sorted(path.name for path in environment.iterdir()) == ["pyvenv.cfg", "thesis.txt"]


def test_corrupt_download_is_rejected(tmp_path):
    host = InstallerHost(str(tmp_path / "absent"), read_url=lambda url: b"<html>Sign in</html>")
    with pytest.raises(DbfYoloError, match="does not match its SHA-256 checksum"):
        install_engine(InstallJob(tmp_path / "engine"), RecordingFeedback(), host)


@pytest.mark.skipif(
    not Path(sys.base_prefix, "../../bin/sqlite3.dll").exists(), reason="requires OSGeo4W's layout"
)
def test_environment_finds_osgeo4w_dlls(tmp_path):
    host, command = InstallerHost(), [get_python_path(tmp_path), "-c", "import sqlite3"]
    create_environment(tmp_path, sys.executable, host)
    with pytest.raises(OSError, match="DLL load failed"):
        host.run_command(command)
    probe_environment(tmp_path, False, host)
    host.run_command(command)


def test_doctor_reports_the_device_and_the_reason(capsys):
    assert run_cli("doctor") == 0
    report = capsys.readouterr().out
    assert "onnxruntime 1." in report and ("Device: CPU" in report) == ("because" in report)


def test_doctor_reports_a_missing_library(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "rasterio", None)
    assert run_cli("doctor") == 1
    assert "rasterio: not installed" in capsys.readouterr().out
