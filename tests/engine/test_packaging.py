import json
import os
import subprocess
import sys
import zipfile

import pyogrio
import pytest
from support import ROOT

from dbf_plugin.core.installer import read_requirements
from dbf_plugin.core.model import open_model
from dbf_plugin.core.version import __version__


def test_wheel_detects_outside_the_checkout_without_torch(demo, tmp_path):
    site_directory = tmp_path / "site"
    subprocess.run(
        [
            sys.executable,
            "-m",
            "pip",
            "install",
            "-q",
            "--no-deps",
            "--target",
            site_directory,
            ROOT,
        ],
        check=True,
    )
    (site_directory / "torch.py").write_text("raise SystemExit('detection imported torch')")
    environment = {**os.environ, "PYTHONPATH": str(site_directory)}
    inputs = ["--optical", demo.optical_path, "--sar", demo.sar_path, "--device", "cpu"]
    run_options = {
        "cwd": tmp_path,
        "env": environment,
        "check": True,
        "capture_output": True,
        "text": True,
    }

    subprocess.run(
        [site_directory / "bin/dbf-yolo", "detect", *inputs, "--output", "out.gpkg"], **run_options
    )

    assert pyogrio.read_info(tmp_path / "out.gpkg")["features"] == len(demo.result.targets)
    script = "from dbf_plugin.core.model import open_model; print(open_model().directory)"
    assert subprocess.run([sys.executable, "-c", script], **run_options).stdout.startswith(
        str(site_directory)
    )


@pytest.mark.parametrize("arguments", [["demo", "demo"], ["doctor"]], ids=str)
def test_no_telemetry_is_written_to_the_home_directory(arguments, tmp_path):
    (home := tmp_path / "home").mkdir()
    command = [sys.executable, "-m", "dbf_plugin", *arguments]
    subprocess.run(command, cwd=tmp_path, env={"HOME": str(home)}, check=True)
    assert not list(home.rglob(".onnxruntime"))


@pytest.fixture(scope="module")
def zip_path(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("zip")
    subprocess.run([sys.executable, ROOT / "scripts/build_zip.py", output_directory], check=True)
    return output_directory / f"dbf_yolo-{__version__}.zip"


def test_zip_provides_requirements_without_tomllib(zip_path, tmp_path):
    with zipfile.ZipFile(zip_path) as archive:
        archive.extractall(tmp_path)
    script = (
        "import json, sys; sys.modules['tomllib'] = None\n"
        "from dbf_yolo.dbf_plugin.core.installer import read_requirements\n"
        "print(json.dumps([read_requirements(False), read_requirements(True)]))"
    )
    output = subprocess.check_output([sys.executable, "-S", "-c", script], cwd=tmp_path)
    assert json.loads(output) == [read_requirements(False), read_requirements(True)]


def test_zip_has_the_qgis_plugin_repository_layout(zip_path):
    names = zipfile.ZipFile(zip_path).namelist()
    assert zip_path.stat().st_size < 25_000_000
    assert {name.split("/")[0] for name in names} == {"dbf_yolo"}
    assert {"dbf_yolo/__init__.py", "dbf_yolo/metadata.txt", "dbf_yolo/LICENSE"} <= set(names)
    assert not [name for name in names if name.endswith((".pyc", ".so"))]


def test_model_in_zip_equals_the_bundled_model(zip_path, tmp_path):
    with zipfile.ZipFile(zip_path) as archive:
        archive.extractall(tmp_path)
    model, bundled = open_model(tmp_path / "dbf_yolo/models"), open_model()
    assert (model.description, model.checksum) == (bundled.description, bundled.checksum)


def test_scan_reports_findings_that_are_not_annotated(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from scripts.build_zip import annotate_assertions
    from scripts.scan_zip import scan_zip

    digest = open_model().checksum
    with zipfile.ZipFile(tmp_path / "plugin.zip", "w") as archive:
        archive.writestr("plain.py", "assert value\n")
        source = f'assert (\n    value\n)  # comment\neval(value)\ndigest = "{digest}"\n'
        archive.writestr("annotated.py", annotate_assertions(source))
    locations = {finding.split(": ")[0] for finding in scan_zip(tmp_path / "plugin.zip")}
    assert locations == {"./plain.py:1", "./annotated.py:4", "annotated.py:5"}


def test_demo_writes_a_geopackage_and_a_png(tmp_path):
    subprocess.run([sys.executable, "-m", "dbf_plugin", "demo", tmp_path], check=True)
    assert pyogrio.read_info(tmp_path / "demo-targets.gpkg")["features"] > 15
    assert (tmp_path / "demo-targets.png").read_bytes().startswith(b"\x89PNG")
