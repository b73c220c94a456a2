import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pyogrio
import pytest
import shapely
from pyproj import CRS, Transformer

from dbf_plugin import DbfYoloError, detect
from dbf_plugin.core.formats import VECTOR_FORMATS
from dbf_plugin.detection.outputs import build_target_table, save_result
from dbf_plugin.vector.writer import write_table

# In another process, as QGIS is: two copies of SQLite in one process release each other's locks.
HOLD_OPEN_SCRIPT = """
import sqlite3, sys
connection = sqlite3.connect(sys.argv[1])
connection.executescript("PRAGMA journal_mode=WAL; CREATE TABLE notes AS SELECT 'kept' AS text")
print(flush=True)
sys.stdin.read()
print(*connection.execute("SELECT text FROM notes").fetchone())
"""


def write_result(result, path):
    write_table(build_target_table(result), path)


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.mark.parametrize("suffix", VECTOR_FORMATS)
def test_every_format_stores_the_targets(demo, tmp_path, suffix):
    path = tmp_path / f"цели 港 #1!{suffix}"
    write_result(demo.result, path)
    for file in list(tmp_path.iterdir()):  # pyogrio parses "!" as an archive separator
        file.rename(tmp_path / f"plain{file.suffix}")
    path = tmp_path / f"plain{suffix}"
    schema, _, wkb, columns = pyogrio.raw.read(path)
    assert len(wkb) == len(demo.result.targets)
    if suffix == ".kml":  # reading its fields requires the optional LIBKML driver
        assert path.read_text().count('<SimpleData name="class">') == len(wkb)
        return
    table = dict(zip(schema["fields"], columns, strict=True))
    assert {"class", "score", "width_m", "height_m", "lon", "lat", "sensors"} <= table.keys()
    assert sorted(table["class"]) == sorted(target.kind for target in demo.result.targets)
    crs = CRS(schema["crs"] or 4326)
    assert crs.to_epsg() == (4326 if suffix in (".geojson", ".csv") else 32626)
    to_result_crs = Transformer.from_crs(crs, demo.result.crs, always_xy=True).transform
    geometries = shapely.transform(shapely.from_wkb(wkb), to_result_crs, interleaved=False)
    expected = build_target_table(demo.result).geometries
    assert shapely.hausdorff_distance(geometries[:, None], expected).min(0).max() < 0.02


@pytest.mark.parametrize("suffix", VECTOR_FORMATS)
def test_empty_result_writes_valid_layer(demo, tmp_path, suffix):
    job = demo.build_job(output=tmp_path / f"none{suffix}")
    save_result(replace(demo.result, targets=[]), job, (), print)
    assert len(pyogrio.raw.read(job.output, 0)[2]) == 0


@pytest.mark.parametrize("suffix", VECTOR_FORMATS)
def test_output_can_be_replaced(demo, tmp_path, suffix):
    for count in (3, 2):
        write_result(
            replace(demo.result, targets=demo.result.targets[:count]), tmp_path / f"a{suffix}"
        )
    assert len(pyogrio.raw.read(tmp_path / f"a{suffix}")[2]) == 2


def test_shapefile_write_creates_sidecars_and_removes_stale_index(demo, tmp_path):
    (tmp_path / "a.qix").write_text("stale spatial index")
    write_result(demo.result, tmp_path / "a.shp")
    assert sorted(read_files(tmp_path)) == [
        "a.cpg",
        "a.dbf",
        "a.prj",
        "a.shp",
        "a.shp.provenance.json",
        "a.shx",
    ]
    assert (tmp_path / "a.cpg").read_text() == "UTF-8"


def test_geopackage_write_preserves_other_layers_while_open(demo, tmp_path):
    path = tmp_path / "project.gpkg"
    point = shapely.to_wkb([shapely.Point(1, 2)])
    pyogrio.raw.write(path, point, [], [], layer="wells", crs="EPSG:4326", geometry_type="Point")
    command = [sys.executable, "-c", HOLD_OPEN_SCRIPT, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as editor:
        editor.stdout.readline()
        detect(demo.build_job(output=path))
        with pytest.raises(DbfYoloError, match="already exists"):
            detect(demo.build_job(output=path))
        optical_result = detect(demo.build_job(output=path, overwrite=True, sar=None))
        assert editor.communicate()[0].strip() == b"kept"
    assert pyogrio.read_info(path, layer="wells")["features"] == 1
    assert pyogrio.read_info(path, layer="targets")["features"] == len(optical_result.targets)


@pytest.mark.parametrize("suffix", VECTOR_FORMATS)
def test_full_disk_preserves_previous_output(demo, tmp_path, suffix):
    path = tmp_path / f"out{suffix}"
    write_result(demo.result, path)
    resource = pytest.importorskip("resource")
    original_files, limits = read_files(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    previous_handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, limits[1]))
    try:
        with pytest.raises(DbfYoloError, match="cannot be written"):
            write_result(replace(demo.result, targets=demo.result.targets * 300), path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, previous_handler)
    assert read_files(tmp_path) == original_files


def test_locked_sidecar_preserves_previous_shapefile(demo, tmp_path, monkeypatch):
    write_result(demo.result, tmp_path / "a.shp")
    original_files, original_replace = read_files(tmp_path), Path.replace

    def fail_on_last_sidecar(source, destination):
        if source.parts[-2:] == ("new", "a.shx"):
            raise PermissionError("in use")
        return original_replace(source, destination)

    monkeypatch.setattr(Path, "replace", fail_on_last_sidecar)
    with pytest.raises(DbfYoloError, match="in use"):
        write_result(replace(demo.result, targets=[]), tmp_path / "a.shp")
    assert read_files(tmp_path) == original_files
