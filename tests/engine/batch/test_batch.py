import csv
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import rasterio.shutil
from http_server import RangeServer
from rasterio import Affine
from support import RecordingFeedback, run_cli

from dbf_plugin import DbfYoloError, Feedback, Job, detect
from dbf_plugin.batch.run import run_batch
from dbf_plugin.core.batch_job import BatchJob
from dbf_plugin.core.formats import get_journal_path
from dbf_plugin.core.locking import lock_output
from dbf_plugin.vector.coverage import read_coverage
from dbf_plugin.vector.table import read_table
from dbf_plugin.vector.writer import write_table


@pytest.fixture
def crop(demo):
    return demo.optical.with_pixels(demo.optical.pixels[:, :96, :96])


def run_rows(directory, *rows, feedback=None, **settings):
    (directory / "pairs.csv").write_text("\n".join(["optical,sar", *map(str, rows)]))
    job = BatchJob(directory / "out", directory / "pairs.csv", **settings)
    return run_batch(job, feedback or Feedback())


def execute_sql(path, sql):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(sql)


def read_summary(directory):
    with (directory / "summary.csv").open(encoding="utf-8-sig") as file:
        return {row["name"]: row for row in csv.DictReader(file)}


def read_statuses(directory):
    return [row["status"] for row in read_summary(directory).values()]


def test_batch_isolates_failures_merges_duplicates_and_skips_finished_pairs(demo, tmp_path):
    distant_path = demo.optical.with_transform(Affine.translation(3200, 0)).save(
        tmp_path / "far.tif"
    )
    pair_cells = f"{demo.optical_path},{demo.sar_path}"
    (tmp_path / "pairs.csv").write_text(
        f"optical,sar,name\n{pair_cells},../a\n{pair_cells},../A\n=late.tif,\nfar.tif,\n"
    )
    output_directory = tmp_path / "out"
    options = {"pairs": tmp_path / "pairs.csv", "output": output_directory}

    assert run_cli("batch", **options) == 1
    assert read_statuses(output_directory) == ["done", "done", "failed", "done"]
    assert "does not exist" in read_summary(output_directory)["_late"]["message"]
    assert read_summary(output_directory)["_A-2"]["oil_tank"] == str(demo.result.counts["oil_tank"])
    expected = demo.result.targets + detect(Job(distant_path)).targets
    assert sorted(read_table(output_directory / "merged.gpkg").get_column("lon")) == sorted(
        target.lon for target in expected
    )

    demo.optical.save(tmp_path / "=late.tif")
    assert run_cli("batch", **options) == 0
    assert read_statuses(output_directory) == ["skipped", "skipped", "done", "skipped"]
    demo.optical.save(distant_path)
    assert (
        run_cli("batch", **options) == 1
        and "--overwrite" in read_summary(output_directory)["far"]["message"]
    )
    assert "far" in read_table(output_directory / "merged.gpkg").get_column("pair")
    assert run_cli("batch", "--overwrite", **options) == 0
    assert read_statuses(output_directory) == ["skipped"] * 3 + ["done"]
    reviewed = shutil.copy(
        Path(__file__).parents[1] / "stored" / "reviewed-format-1.gpkg",
        output_directory / "merged.gpkg",
    )
    assert run_cli("batch", **options) == 1 and "review" in read_table(reviewed).columns


def test_interrupt_cancels_running_pair_and_keeps_journal(demo, tmp_path):
    journal_path = get_journal_path(tmp_path / "out/pairs/large.gpkg")

    class InterruptingFeedback(Feedback):
        def progress(self, done, total):
            if journal_path.exists():
                raise KeyboardInterrupt

    demo.optical.with_pixels(np.tile(demo.optical.pixels, (9, 9))).save(tmp_path / "large.tif")
    with pytest.raises(KeyboardInterrupt):
        run_rows(tmp_path, "large.tif", feedback=InterruptingFeedback())
    assert journal_path.exists() and not (tmp_path / "out/pairs/large.gpkg").exists()


def test_rerun_after_a_kill_between_two_writes_needs_no_overwrite(crop, tmp_path):
    crop.save(tmp_path / "a.tif")
    run_rows(tmp_path, "a.tif")
    (tmp_path / "out/pairs/.a.done").rename(tmp_path / "out/pairs/.a.pending")
    (tmp_path / "out/.batch.json").write_text(
        '{"summary.csv": "pending", "merged.gpkg": "pending"}'
    )
    assert run_rows(tmp_path, "a.tif").skipped_count == 1


@pytest.mark.parametrize("name", ["summary.csv", "merged.gpkg"])
def test_file_of_the_user_is_not_replaced(demo, tmp_path, name):
    (tmp_path / "out/pairs").mkdir(parents=True)
    (tmp_path / "out" / name).write_text("user data")
    with pytest.raises(DbfYoloError, match="already exists"):
        run_rows(tmp_path, demo.optical_path)
    assert (tmp_path / "out" / name).read_text() == "user data"


def test_edited_outputs_are_not_replaced_but_opened_ones_are(demo, tmp_path):
    run_rows(tmp_path, demo.optical_path)
    merged_path, summary_path = tmp_path / "out/merged.gpkg", tmp_path / "out/summary.csv"
    execute_sql(merged_path, "PRAGMA journal_mode = WAL")
    execute_sql(merged_path, "ALTER TABLE targets ADD COLUMN review TEXT")
    assert run_rows(tmp_path, demo.optical_path).skipped_count == 1

    content = summary_path.read_bytes()
    summary_path.write_bytes(content + b"my note")
    with pytest.raises(DbfYoloError, match=r"summary\.csv has been edited"):
        run_rows(tmp_path, demo.optical_path)
    summary_path.write_bytes(content)
    execute_sql(merged_path, "DELETE FROM targets WHERE fid = 1")
    with pytest.raises(DbfYoloError, match=r"merged\.gpkg has been edited"):
        run_rows(tmp_path, demo.optical_path)


def test_review_of_the_merged_file_survives_every_rerun(demo, tmp_path):
    run_rows(tmp_path, demo.optical_path)
    merged_path = tmp_path / "out/merged.gpkg"
    table = read_table(merged_path)
    table.columns["review"] = np.array(["rejected", *[None] * (table.row_count - 1)], object)
    write_table(table, merged_path)
    for _ in range(2):
        with pytest.raises(DbfYoloError, match="has been edited"):
            run_rows(tmp_path, demo.optical_path)
        run_rows(tmp_path, demo.optical_path, overwrite=True)
        columns = read_table(merged_path).columns
        rejected_ids = columns["target_id"][columns["review"] == "rejected"]
        assert list(rejected_ids) == [table.columns["target_id"][0]]


def test_pair_list_is_never_an_output(demo, tmp_path):
    content = f"optical,sar\n{demo.optical_path},"
    (tmp_path / "summary.csv").write_text(content)
    assert run_cli("batch", "--overwrite", pairs=tmp_path / "summary.csv", output=tmp_path) == 1
    assert (tmp_path / "summary.csv").read_text() == content


def test_second_batch_on_one_directory_is_refused(demo, tmp_path):
    (tmp_path / "out").mkdir()
    with (
        lock_output(tmp_path / "out/summary.csv"),
        pytest.raises(DbfYoloError, match="Another run"),
    ):
        run_rows(tmp_path, demo.optical_path, overwrite=True)


def test_pair_keeps_its_result_when_a_row_is_added_above(crop, tmp_path):
    crop.save(tmp_path / "north/image.tif")
    crop.with_transform(Affine.translation(0, 96)).save(tmp_path / "south/image.tif")
    run_rows(tmp_path, "north/image.tif")
    run_rows(tmp_path, "south/image.tif", "north/image.tif")
    statuses = {name: row["status"] for name, row in read_summary(tmp_path / "out").items()}
    assert statuses == {"image-2": "done", "image": "skipped"}

    result = run_rows(tmp_path, "missing/image.tif")
    assert result.failed_count == 1 and read_summary(tmp_path / "out")["image"]["port"] == ""


def test_changed_source_of_a_nested_vrt_is_detected(crop, tmp_path):
    crop.save(tmp_path / "source.tif")
    rasterio.shutil.copy(tmp_path / "source.tif", tmp_path / "inner.vrt", driver="VRT")
    outer_xml = (tmp_path / "inner.vrt").read_text().replace("source.tif", "inner.vrt")
    (tmp_path / "outer.vrt").write_text(outer_xml)
    run_rows(tmp_path, "outer.vrt")
    (tmp_path / "source.tif.aux.xml").write_text("<PAMDataset/>")
    assert run_rows(tmp_path, "outer.vrt").skipped_count == 1
    crop.with_pixels(crop.pixels[:, ::-1]).save(tmp_path / "source.tif")
    assert run_rows(tmp_path, "outer.vrt", overwrite=True).done_count == 1


def test_urls_are_read_and_their_tokens_are_not_stored(crop, tmp_path):
    crop.save(tmp_path / "served/a.tif")
    feedback = RecordingFeedback()
    with RangeServer(tmp_path / "served") as server:
        server.required_query = "token=SECRET"
        rows = [f"{server.url}/{name}.tif?token=SECRET" for name in ("a", "missing")]
        run_rows(tmp_path, *rows, f"/vsicurl/{rows[0]}", feedback=feedback)
    assert read_statuses(tmp_path / "out") == ["done", "failed", "done"]
    files = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert not any(b"SECRET" in path.read_bytes() or "SECRET" in path.name for path in files)
    assert "SECRET" not in feedback.text


def test_unobservable_class_is_not_reported_as_zero(demo, tmp_path):
    feedback = RecordingFeedback()
    result = run_rows(tmp_path, f",{demo.sar_path}", feedback=feedback)
    row = read_summary(tmp_path / "out")["sar"]
    assert row["oil_tank"] == "not observable"
    assert float(row["oil_tank_unobserved_km2"]) == float(row["area_km2"]) > 0
    assert "Oil tanks: not observable on" in result.summary and "0 oil tanks" not in result.summary
    assert list(read_coverage(read_table(result.merged_paths[0])).columns["sensors"]) == ["sar"]
    assert feedback.steps == sorted(feedback.steps) and feedback.steps[-1] == (101, 101)


def test_time_series_has_one_merged_file_per_date(crop, tmp_path):
    first = crop.save(tmp_path / "S2A_20240310T100000.tif")
    adjoining = crop.with_transform(Affine.translation(90, 0)).save(
        tmp_path / "S2A_20240315T100000.tif"
    )
    repeat = crop.save(tmp_path / "S2B_20240315T100000.tif")
    result = run_rows(tmp_path, first, adjoining)
    assert "mosaic of dates from 2024-03-10 to 2024-03-15" in result.summary
    assert [Path(path).name for path in result.merged_paths] == ["merged.gpkg"]

    paths = list(map(Path, run_rows(tmp_path, first, adjoining, repeat).merged_paths))
    assert paths == sorted((tmp_path / "out").glob("merged*"))
    dates = [read_table(path).provenance["inputs"]["optical"]["date"] for path in paths]
    assert dates == ["2024-03-10", "2024-03-15"]
    assert [path.stem for path in paths] == [f"merged_{date}" for date in dates]


def test_site_ids_span_pairs_and_target_ids_are_kept(demo, tmp_path):
    whole = detect(Job(demo.optical_path))
    tank_x = [np.mean(t.corners, 0)[0] for t in whole.targets if t.kind == "oil_tank"]
    column = int((np.median(tank_x) - demo.optical.transform.c) / demo.optical.transform.a)
    demo.optical.with_pixels(demo.optical.pixels[:, :, : column + 8]).save(tmp_path / "west.tif")
    east = demo.optical.with_pixels(demo.optical.pixels[:, :, column - 8 :])
    east.with_transform(Affine.translation(column - 8, 0)).save(tmp_path / "east.tif")
    columns = read_table(run_rows(tmp_path, "west.tif", "east.tif").merged_paths[0]).columns
    site_ids = {}
    for name in ("west", "east"):
        is_in_pair = columns["pair"] == name
        pair_ids = read_table(tmp_path / f"out/pairs/{name}.gpkg").columns["target_id"]
        assert set(columns["target_id"][is_in_pair]) <= set(pair_ids)
        site_ids[name] = set(columns["site_id"][is_in_pair]) - {None}
    assert site_ids["west"] & site_ids["east"]
