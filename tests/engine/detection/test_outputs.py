import json
from dataclasses import replace
from datetime import date

import numpy as np
import pytest
import shapely
from support import build_square

from dbf_plugin import detect
from dbf_plugin.core.formats import VECTOR_FORMATS
from dbf_plugin.core.imagery_index import read_imagery_job, record_imagery
from dbf_plugin.core.provenance import parse_provenance
from dbf_plugin.detection.outputs import build_target_table, save_result
from dbf_plugin.vector.coverage import read_coverage
from dbf_plugin.vector.table import read_table
from dbf_plugin.vector.writer import write_table


def save_demo(demo, path, result=None):
    notes = []
    saved = save_result(result or demo.result, demo.build_job(output=path), (), notes.append)
    return saved, notes


def write_review(demo, path):
    """Reject row 0, reclassify row 1, redraw row 2, and add one target inside and one outside."""
    save_demo(demo, path)
    table = read_table(path)
    table = table.select_rows(np.r_[: table.row_count, 0, 0])
    columns = table.columns
    for name in ("review", "found_as", "note"):
        columns[name] = np.full(table.row_count, None)
    columns["review"][[0, 1, 2, -2, -1]] = ["Rejected", *["accepted"] * 4]
    columns["found_as"][1] = columns["class"][1]
    columns["class"][1] = "port" if columns["class"][1] != "port" else "bridge"
    columns["note"][2] = "checked on site"
    columns["score"][-2:], columns["target_id"][-2:] = np.nan, None
    table.geometries[2] = table.geometries[2].buffer(5, 1)
    corner = shapely.from_wkt(demo.result.coverage_regions[0].wkt).representative_point()
    table.geometries[-2:] = [corner.buffer(1, 1), build_square(90_000)]
    columns["class"][-2:] = "oil_tank"
    write_table(table, path)
    return table


@pytest.mark.parametrize("suffix", VECTOR_FORMATS)
def test_every_result_has_its_coverage_and_ids(demo, tmp_path, suffix):
    result, _ = save_demo(demo, tmp_path / f"a{suffix}")
    table = read_table(tmp_path / f"a{suffix}")
    target_ids = [target.target_id for target in result.targets]
    assert all(target_ids) and sorted(set(target_ids)) == sorted(table.columns["target_id"])
    coverage = read_coverage(table).to_crs(build_target_table(result).crs)
    regions = result.coverage_regions
    assert coverage.columns["visibility"].tolist() == [region.visibility for region in regions]
    expected_areas = [shapely.from_wkt(region.wkt).area for region in regions]
    np.testing.assert_allclose(shapely.area(coverage.geometries), expected_areas, rtol=1e-3)


@pytest.mark.parametrize("suffix", [".gpkg", ".shp"])
def test_overwrite_carries_over_decisions_and_ids(demo, tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    reviewed = write_review(demo, path)
    for expected_note in ("4 of 5", "4 of 4"):
        _, notes = save_demo(demo, path)
        assert notes == [f"Review decisions carried over: {expected_note}."]
        table = read_table(path)
        for name in ("review", "class", "note"):
            assert table.columns[name].tolist() == reviewed.columns[name][:-1].tolist()
        assert (table.columns["target_id"][:-1] == reviewed.columns["target_id"][:-2]).all()
        assert shapely.equals(table.geometries, reviewed.geometries[:-1]).all()
        assert np.flatnonzero(table.columns["found_box"]).tolist() == [2]
        assert table.columns["found_as"][1] == demo.result.targets[1].kind


def test_decisions_on_another_date_are_not_carried_over(demo, tmp_path):
    write_review(demo, tmp_path / "a.gpkg")
    inputs = {"optical": {"name": "later", "files": ["later.tif"], "date": "2030-01-01"}}
    result = replace(demo.result, provenance={**demo.result.provenance, "inputs": inputs})
    _, notes = save_demo(demo, tmp_path / "a.gpkg", result)
    assert "other imagery: 5" in notes[0]
    assert "review" not in read_table(tmp_path / "a.gpkg").columns


def test_composite_gives_each_target_its_own_date(demo):
    table = build_target_table(demo.result, [date(2024, 5, 6), None])
    raster_date = demo.result.provenance["inputs"]["optical"]["date"]
    assert table.columns["opt_date"][:2].tolist() == ["2024-05-06", raster_date]


def test_imagery_is_found_again_until_it_changes(demo, tmp_path):
    optical_path = demo.optical.save(tmp_path / "optical.tif")
    job = demo.build_job(optical=optical_path, sar=None, output=tmp_path / "a.fgb", align=False)
    detect(replace(job, optical_name="B04.tif?token=MADEUP caf\udce9"))
    text = (tmp_path / "a.fgb.provenance.json").read_text()
    assert "MADEUP" not in text and json.dumps(str(tmp_path))[1:-1] not in text
    assert read_table(job.output).columns["opt_layer"][0] == "B04.tif caf\ufffd"
    found = read_imagery_job(parse_provenance(text, "a"))
    assert (found.optical, found.sar, found.align) == ([str(optical_path)], None, False)
    optical_path.write_bytes(b"another scene")
    assert read_imagery_job(parse_provenance(text, "a")) is None


def test_imagery_index_stores_no_token(demo):
    imagery_id = record_imagery(demo.build_job(optical="https://u:pw@example.com/a.tif?sig=x"))
    assert read_imagery_job({"imagery_id": imagery_id}).optical == ["https://example.com/a.tif"]
