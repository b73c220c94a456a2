import subprocess
import sys

import pytest
from support import build_square, run_cli, write_layer

from dbf_plugin import DbfYoloError, Feedback, detect
from dbf_plugin.core.locking import lock_output
from dbf_plugin.vector.guard import LayerOutput, guard_outputs
from dbf_plugin.vector.table import read_table

HOLD_LOCK_SCRIPT = """
import pathlib, sys
from dbf_plugin.core.locking import lock_output
with lock_output(pathlib.Path(sys.argv[1])):
    print("locked", flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def targets_path(tmp_path):
    return write_layer(tmp_path / "targets.gpkg", [build_square(0)], **{"class": ["port"]})


@pytest.mark.parametrize(
    "name", ["site.prj", "site.dbf", "site.qix", "site.shp.provenance.json", "site.cpg"]
)
def test_sidecar_is_not_replaced_without_overwrite(targets_path, tmp_path, capsys, name):
    (tmp_path / name).write_text("user data")
    assert run_cli("export", targets=targets_path, output=tmp_path / "site.shp") == 1
    assert f"{name} already exists" in capsys.readouterr().err
    assert (tmp_path / name).read_text() == "user data"
    assert not (tmp_path / "site.shp").exists()


def test_style_of_another_file_is_kept(targets_path, tmp_path):
    (tmp_path / "site.qml").write_text("user style")
    assert run_cli("export", targets=targets_path, output=tmp_path / "site.geojson") == 0
    assert (tmp_path / "site.qml").read_text() == "user style"


def test_sidecars_of_a_deleted_result_do_not_block_its_name(tmp_path):
    (tmp_path / "a.fgb.provenance.json").write_text('{"format_version": 1}')
    (tmp_path / "a.fgb.coverage.geojson").write_text("{}")
    output = LayerOutput(tmp_path / "a.fgb")
    with guard_outputs([output], [], overwrite=False):
        (tmp_path / "a.fgb.provenance.json").unlink()
    with pytest.raises(DbfYoloError, match="geojson already exists"):
        guard_outputs([output], [], overwrite=False).__enter__()


@pytest.mark.parametrize(
    ("input_name", "output_name"),
    [("a.geojson", "a.geojson"), ("a.geojson", "link.geojson"), ("a.asc", "a.shp")],
)
def test_input_is_never_an_output(tmp_path, input_name, output_name):
    for name in (input_name, "a.prj"):
        (tmp_path / name).write_text("user data")
    (tmp_path / "link.geojson").hardlink_to(tmp_path / input_name)
    guard = guard_outputs([LayerOutput(tmp_path / output_name)], [tmp_path / input_name], True)
    with pytest.raises(DbfYoloError, match="the input itself"), guard:
        pass


@pytest.mark.parametrize("name", ["area.geojson", "coverage.gpkg", "targets.gpkg"])
def test_aoi_is_never_replaced(demo, tmp_path, name):
    path = write_layer(tmp_path / name, [build_square(0, -500, 500)], note=["user data"])
    with pytest.raises(DbfYoloError, match="the input itself"):
        detect(demo.build_job(aoi=path, output=path, overwrite=True))
    assert read_table(path).columns["note"].tolist() == ["user data"]


def test_users_layer_named_coverage_is_never_replaced(targets_path, tmp_path, capsys):
    path = write_layer(tmp_path / "coverage.gpkg", [build_square(0)], crop=["wheat"])
    assert run_cli("export", "--overwrite", targets=targets_path, output=path) == 1
    assert "not part of a result" in capsys.readouterr().err
    assert read_table(path).columns["crop"].tolist() == ["wheat"]


def test_second_run_on_one_output_is_refused_while_the_first_runs(demo, tmp_path):
    job = demo.build_job(output=tmp_path / "out.gpkg", overwrite=True)

    class StartSecondRun(Feedback):
        def progress(self, done, total):
            detect(job)

    with pytest.raises(DbfYoloError, match="Another run is writing"):
        detect(job, StartSecondRun())


def test_lock_excludes_other_processes_and_dies_with_its_holder(tmp_path):
    path = tmp_path / "out.gpkg"
    command = [sys.executable, "-c", HOLD_LOCK_SCRIPT, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline().strip() == b"locked"
        with pytest.raises(DbfYoloError, match="Another run"), lock_output(path):
            pass
        holder.kill()
    with lock_output(path):
        pass
    assert not list(tmp_path.iterdir())
