import csv
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pyogrio
import pytest
import rasterio
from result_files import ORIGIN, UTM, build_box, build_tank, write_result

from dbf_plugin.core.errors import DbfYoloError
from dbf_plugin.core.inventory_jobs import CompareJob, ReportJob
from dbf_plugin.core.results import Feedback
from dbf_plugin.inventory.compare_task import compare_results
from dbf_plugin.reports.report_task import write_report

TARGETS = [
    build_tank(0, review="accepted"),
    build_tank(100, diameter_m=60),
    build_tank(200, review="rejected"),
    build_tank(2000, target_id="=1+1<b>"),
    build_box("port", 0, 500, 400, 700),
    build_box("bridge", 500, 1000, 820, 1015, length_m=320, bearing=90),
]


def write_imagery(result_path):
    transform = rasterio.Affine(20, 0, ORIGIN[0] - 1000, 0, -20, ORIGIN[1] + 3000)
    for modality, band_count in (("optical", 3), ("sar", 1)):
        path = result_path.with_name(f"{result_path.stem}_{modality}.tif")
        with rasterio.open(
            path, "w", "GTiff", 200, 200, band_count, UTM, transform, "uint8"
        ) as file:
            file.write(np.random.default_rng(0).integers(40, 200, (band_count, 200, 200), np.uint8))


def run_report(targets, **settings):
    output = targets.with_name("report.html")
    result = write_report(ReportJob(targets, output, overwrite=True, **settings), Feedback())
    return result, output.read_text("utf-8")


@pytest.fixture
def result_path(tmp_path):
    return write_result(tmp_path / "after.gpkg", TARGETS)


def test_report_is_self_contained_with_chips_and_measures(result_path):
    write_imagery(result_path)
    result, html = run_report(result_path, title="<i>Title</i>")
    assert (result.chip_count, result.notes) == (3, [])
    assert html.count("data:image/jpeg") == 1 + 3 * 2
    assert not re.search(r'(href|src)="(?!data:)|<i>|<b>', html)
    assert str(result_path.parent) not in html
    assert "2 oil tanks up to 60 m" in html
    assert "320 m long, bearing 090°" in html
    assert "1 of 5 listed targets accepted; 1 rejected" in html

    result, html = run_report(result_path, max_chips=2)
    assert result.chip_count == 2
    assert "Chips are limited to 2 of 3" in html


def test_moved_imagery_is_stated_and_can_be_specified(result_path, tmp_path):
    write_imagery(result_path)
    moved = (tmp_path / "after_optical.tif").rename(tmp_path / "moved.tif")
    (tmp_path / "after_sar.tif").unlink()
    result, html = run_report(result_path)
    assert result.chip_count == 0
    assert "has moved or is not on this computer" in html
    result, html = run_report(result_path, optical=moved)
    assert (result.chip_count, len(result.notes)) == (3, 1)


def test_tables_keep_numbers_and_text(result_path, tmp_path):
    run_report(result_path, tables=[tmp_path / "tables.csv", tmp_path / "tables.xlsx"])
    with (tmp_path / "tables_tanks.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [row["Diameter (m)"] for row in rows] == ["60", "40", "40"]
    assert rows[2]["Target"] == "'=1+1<b>"
    schema, _, _, columns = pyogrio.raw.read(tmp_path / "tables.xlsx", "Tanks")
    fields = dict(zip(schema["fields"], columns, strict=True))
    assert fields["Diameter (m)"].tolist() == [60, 40, 40]
    assert fields["Target"][2] == "=1+1<b>"
    with ZipFile(tmp_path / "tables.xlsx") as workbook:
        assert not any(b"<f>" in workbook.read(name) for name in workbook.namelist())


def test_changes_have_both_dates_and_follow_their_review(result_path, tmp_path):
    before = write_result(tmp_path / "before.gpkg", [*TARGETS, build_tank(900, 2000)])
    for path in (before, result_path):
        write_imagery(path)
    changes = tmp_path / "changes.gpkg"
    compare_results(CompareJob(before, result_path, changes), Feedback())
    _, html = run_report(result_path, changes=changes)
    assert "Removed oil tank" in html
    assert "SAR, before</figcaption>" in html
    assert "Optical, after</figcaption>" in html

    with closing(sqlite3.connect(changes)) as connection, connection:
        # GeoPackage triggers name these functions, although an attribute update calls none.
        for name in ("IsEmpty", "MinX", "MaxX", "MinY", "MaxY"):
            connection.create_function(f"ST_{name}", 1, lambda _: 0)
        connection.execute("UPDATE changes SET review = 'rejected' WHERE change = 'removed'")
    _, html = run_report(result_path, changes=changes)
    assert "Removed oil tank" not in html

    with pytest.raises(DbfYoloError, match="does not compare"):
        run_report(write_result(tmp_path / "third.gpkg", TARGETS), changes=changes)
    with pytest.raises(DbfYoloError, match="is not a change layer"):
        run_report(result_path, changes=before)
    assert (tmp_path / "report.html").read_text("utf-8") == html


def test_result_without_targets(tmp_path):
    result, html = run_report(write_result(tmp_path / "empty.gpkg", []))
    assert "0 bridges, 0 ports, 0 oil tanks" in result.summary
    assert "North arrow" in html


def test_result_of_format_1(tmp_path):
    stored = Path(__file__).parents[1] / "stored/reviewed-format-1.gpkg"
    _, html = run_report(Path(shutil.copy(stored, tmp_path)))
    assert "does not record cloud" in html
