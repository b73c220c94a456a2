from dataclasses import replace

import numpy as np
import pytest
import shapely
from result_files import build_box, build_tank, write_result
from support import run_cli

from dbf_plugin import detect
from dbf_plugin.batch.merging import merge_results
from dbf_plugin.core.errors import UnusableLayerError
from dbf_plugin.core.formats import VECTOR_FORMATS
from dbf_plugin.core.inventory_jobs import CompareJob
from dbf_plugin.core.results import Feedback
from dbf_plugin.inventory.compare_task import compare_results
from dbf_plugin.vector.table import read_table
from dbf_plugin.vector.traces import TRACES_KEY, read_traces
from dbf_plugin.vector.writer import write_table

TARGETS = [*(build_tank(x, score=0.6) for x in (0, 150, 300)), build_box("bridge", 0, 200, 200, 15)]
RUN_RECORD = {"software": "DBF-YOLO", "settings": {}}
EXPECTED_REASONS = ["low_score", "review_conflict", "no_trace", "low_score"]


@pytest.fixture
def paths(tmp_path):
    """The later date has a low-score tank and bridge, a rejected tank, and lacks one tank."""
    after = [
        TARGETS[0] | {"score": 0.06},
        TARGETS[1] | {"review": "rejected"},
        TARGETS[3] | {"score": 0.1},
    ]
    return (
        write_result(tmp_path / "a.gpkg", TARGETS, **RUN_RECORD),
        write_result(tmp_path / "b.gpkg", after, **RUN_RECORD),
    )


def compare(before, after):
    job = CompareJob(before, after, before.with_name("changes.gpkg"))
    return read_table(compare_results(job, Feedback()).layer_uri)


def test_default_result_stores_low_scores_outside_its_targets(demo, tmp_path):
    confidence = float(np.median([target.score for target in demo.result.targets]))
    job = demo.build_job(output=tmp_path / "default.gpkg", confidence=confidence)
    result = detect(job)
    detect(full_job := replace(job, output=tmp_path / "full.gpkg", keep_low_scores=True))
    table, full = read_table(job.output), read_table(full_job.output)
    is_low = full.columns["score"] < confidence
    assert table.row_count == len(result.targets) == sum(result.counts.values()) == sum(~is_low)

    traces = read_traces(table)
    assert traces.min_scores.tolist() == [0.05] * 3
    assert traces.scores.tolist() == full.columns["score"][is_low].tolist() != []
    centers = shapely.centroid(traces.to_table().to_crs(full.crs).geometries)
    assert shapely.distance(centers, shapely.centroid(full.geometries[is_low])).max() < 0.5


@pytest.mark.parametrize("suffix", VECTOR_FORMATS)
def test_export_keeps_traces(paths, tmp_path, suffix):
    output = tmp_path / f"export{suffix}"
    assert run_cli("export", targets=paths[1], output=output) == 0
    changes = compare(paths[0], output)
    assert changes.columns["reason"].tolist() == EXPECTED_REASONS
    assert changes.columns["score_aft"][[0, 3]].tolist() == [0.06, 0.1]
    assert TRACES_KEY not in changes.provenance["comparison"]["after"]


def test_second_export_adds_the_scores_below_its_confidence(paths, tmp_path):
    first, second = tmp_path / "first.gpkg", tmp_path / "second.gpkg"
    assert run_cli("export", targets=paths[0], output=first) == 0
    assert run_cli("export", targets=first, output=second, confidence=0.99) == 0
    assert compare(paths[0], second).columns["reason"].tolist() == ["low_score"] * 4


def test_per_class_export_does_not_remove_other_classes(paths, tmp_path):
    assert run_cli("export", "--per-class", targets=paths[0], output=tmp_path / "out.shp") == 0
    changes = compare(paths[0], tmp_path / "out_bridge.shp")
    assert sorted(changes.columns["reason"]) == ["matched", *["not_exported"] * 3]


def test_merged_result_keeps_traces(paths, tmp_path):
    export_path = tmp_path / "export.gpkg"
    assert run_cli("export", targets=paths[1], output=export_path) == 0
    empty_path = write_result(tmp_path / "empty.gpkg", [], **RUN_RECORD)
    merged, coverage = merge_results([export_path, empty_path])
    assert merged.row_count == 0
    write_table(merged, tmp_path / "merged.gpkg", coverage=coverage)
    changes = compare(paths[0], tmp_path / "merged.gpkg")
    assert changes.columns["reason"].tolist() == EXPECTED_REASONS


def test_corrupt_traces_are_refused(paths):
    table = read_table(paths[0])
    with pytest.raises(UnusableLayerError, match="is corrupt"):
        read_traces(replace(table, provenance=table.provenance | {TRACES_KEY: {"rows": "AAAA"}}))
