import re
from collections import Counter

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from support import RecordingFeedback, build_square, run_cli, write_layer
from synthetic_result import build_deck, write_synthetic_result

from dbf_plugin import DbfYoloError
from dbf_plugin.core.classes import TANK
from dbf_plugin.core.task_jobs import EvaluateJob
from dbf_plugin.datasets.annotations import Label
from dbf_plugin.datasets.scene import Scene
from dbf_plugin.evaluation.layers import evaluate_layers
from dbf_plugin.evaluation.metrics import compute_average_precision, count_matches
from dbf_plugin.geometry.detections import Detections
from dbf_plugin.geometry.polygons import build_rectangle
from dbf_plugin.vector.table import read_table

TRUTH_POLYGONS = [build_square(x) for x in (0, 200, 400, 600)]


def write_targets(directory, geometries, scores, class_name="oil_tank", **columns):
    return write_layer(
        directory / "targets.gpkg",
        geometries,
        score=scores,
        **{"class": [class_name] * len(geometries)},
        **columns,
    )


def compute_metrics(targets, truth, class_name="oil_tank", **settings):
    job = EvaluateJob(targets, truth, single_class=class_name, **settings)
    return evaluate_layers(job, RecordingFeedback()).metrics[class_name]


@pytest.fixture
def targets(tmp_path):
    """Three true positives (one with a low score), a false positive, and a box out of extent."""
    return write_targets(
        tmp_path, [build_square(x) for x in (0, 200, 100, 400, 9000)], [0.9, 0.8, 0.7, 0.2, 0.9]
    )


def test_evaluate_writes_metrics_matches_and_report(targets, tmp_path, capsys):
    truth = write_layer(
        tmp_path / "<b>truth.geojson", TRUTH_POLYGONS, Type=["Oil tanks", "tank", "2", "oil_tank"]
    )
    matches, report = tmp_path / "matches.gpkg", tmp_path / "report.html"
    options = {"class_field": "type", "confidence": 0.5, "output": matches, "report": report}
    assert run_cli("evaluate", targets=targets, truth=truth, **options) == 0
    expected_ap = (51 + 25 * 3 / 4) / 101
    assert (
        f"Precision 0.667, Recall 0.500, F1 0.571, AP50 {expected_ap:.3f}"
        in capsys.readouterr().out
    )
    table = read_table(matches)
    assert Counter(table.get_column("outcome")) == {"hit": 2, "miss": 2, "false_alarm": 1}
    [false_positive] = table.geometries[table.get_column("outcome") == "false_alarm"]
    assert false_positive.hausdorff_distance(build_square(100)) < 0.5
    page = report.read_text()
    assert "&lt;b&gt;truth" in page and page.count("<polyline") == 2


def test_extent_limits_evaluation(targets, tmp_path):
    truth = write_layer(tmp_path / "truth.gpkg", TRUTH_POLYGONS)
    metrics = compute_metrics(targets, truth, extent=build_square(170, -100, 330).bounds)
    assert (metrics["precision"], metrics["recall"]) == (1, 1)


def test_truth_can_be_points_or_lines(targets, tmp_path):
    metrics = compute_metrics(
        targets, write_layer(tmp_path / "points.gpkg", shapely.centroid(TRUTH_POLYGONS))
    )
    assert (metrics["precision"], metrics["recall"], metrics["ap50"]) == (0.75, 0.75, None)
    decks = shapely.linestrings(shapely.bounds(TRUTH_POLYGONS).reshape(-1, 2, 2))
    bridges = write_targets(tmp_path, TRUTH_POLYGONS[:1], [0.9], "bridge")
    assert (
        compute_metrics(bridges, write_layer(tmp_path / "lines.gpkg", decks), "bridge")["recall"]
        == 0.25
    )


def test_review_edits_are_not_credited_to_model(tmp_path):
    reviewed = write_targets(
        tmp_path, TRUTH_POLYGONS[:3], [0.9, 0.9, np.nan], found_as=[None, "port", None]
    )
    assert (
        compute_metrics(reviewed, write_layer(tmp_path / "truth.gpkg", TRUTH_POLYGONS))["recall"]
        == 0.25
    )


@settings(max_examples=8)
@given(st.integers(0, 999))
def test_partitioned_metrics_equal_unpartitioned_metrics(tmp_path_factory, seed):
    directory, rng = tmp_path_factory.mktemp("partitions"), np.random.default_rng(seed)
    truth_origins = rng.uniform(0, 2500, (300, 2))
    detected_origins = (
        np.concatenate([truth_origins[:250] + rng.normal(0, 8, (250, 2)), truth_origins[:50] + 30])
        + 50
    )
    truth_origins, scores = truth_origins + 50, rng.random(300)
    scene = Scene(
        "all",
        "test",
        1,
        np.zeros((2700, 2700, 1), np.uint8),
        None,
        [Label(TANK, build_rectangle(*origin, *origin + 50)) for origin in truth_origins],
    )
    boxes = np.hstack([detected_origins, detected_origins + 50])
    detections = Detections.from_boxes(boxes, scores, [TANK] * len(boxes))

    metrics = compute_metrics(
        write_targets(directory, [build_square(*origin) for origin in detected_origins], scores),
        write_layer(directory / "truth.gpkg", [build_square(*origin) for origin in truth_origins]),
    )
    assert metrics["f1"] == pytest.approx(
        count_matches([(scene, detections)], TANK, [0])[0].f1, abs=0.005
    )
    assert metrics["ap50"] == pytest.approx(
        compute_average_precision([(scene, detections)], TANK, [0.5])[0], abs=0.01
    )


@pytest.mark.parametrize(
    ("columns", "expected_message"),
    [
        ({"category": ["tank"] * 4}, "has no field 'class'"),
        ({"class": ["silo"] * 4}, "the class 'silo'"),
    ],
)
def test_missing_or_unknown_class_is_rejected(targets, tmp_path, capsys, columns, expected_message):
    truth = write_layer(tmp_path / "truth.gpkg", TRUTH_POLYGONS, **columns)
    assert run_cli("evaluate", targets=targets, truth=truth) == 1
    assert expected_message in capsys.readouterr().err


@pytest.mark.parametrize("truth_type", ["footprint", "box", "line", "point"])
@pytest.mark.parametrize("end", [(400, 400), (400, 0)])
def test_bridge_footprint_matches_every_type_of_truth(tmp_path, truth_type, end):
    deck = build_deck((0, 0), end)
    line = shapely.LineString(np.add([(0, 0), end], (500_000, 3_200_000)))
    geometry = {"footprint": deck, "box": deck.envelope, "line": line, "point": line.centroid}
    shifted_deck = shapely.affinity.translate(deck, 0, 7)
    metrics = compute_metrics(
        write_targets(tmp_path, [shifted_deck], [0.9], "bridge"),
        write_layer(tmp_path / "truth.gpkg", [geometry[truth_type]]),
        "bridge",
    )
    assert (metrics["f1"], metrics["ap50"]) == (1, None if truth_type == "point" else 1)


@pytest.mark.parametrize("to_truth", [lambda deck: deck, shapely.centroid])
def test_parallel_diagonal_bridge_is_no_hit(tmp_path, to_truth):
    metrics = compute_metrics(
        write_targets(tmp_path, [build_deck((0, 0), (400, 400))], [0.9], "bridge"),
        write_layer(tmp_path / "truth.gpkg", [to_truth(build_deck((80, 0), (480, 400)))]),
        "bridge",
    )
    assert metrics["recall"] == 0


def test_round_tanks_match_box_truth(tmp_path):
    circles = shapely.buffer(shapely.centroid(TRUTH_POLYGONS), 25)
    truth = write_layer(tmp_path / "truth.gpkg", TRUTH_POLYGONS)
    assert compute_metrics(write_targets(tmp_path, circles, [0.9] * 4), truth)["ap50_95"] == 1


def test_truth_on_unobservable_ground_is_not_missed(tmp_path):
    regions = [
        (build_square(-700, -500, 1000), "both", "clear"),
        (build_square(300, -500, 1000), "both", "cloud"),
    ]
    targets = write_synthetic_result(
        tmp_path / "targets.gpkg", TRUTH_POLYGONS[:1], "oil_tank", [0.9], regions
    )
    classes = {"class": ["oil_tank"] * 4 + ["port"]}
    truth = write_layer(tmp_path / "truth.gpkg", [*TRUTH_POLYGONS, build_square(800)], **classes)
    job = EvaluateJob(targets, truth, output=tmp_path / "matches.gpkg")
    result = evaluate_layers(job, RecordingFeedback())
    assert (result.metrics["oil_tank"]["recall"], result.metrics["port"]["recall"]) == (0.5, 0)
    assert "2 not observable" in result.summary
    outcomes = Counter(read_table(job.output).get_column("outcome"))
    assert outcomes == {"hit": 1, "miss": 2, "unobserved": 2}

    clouded_truth = write_layer(tmp_path / "clouded.gpkg", TRUTH_POLYGONS[2:])
    assert set(compute_metrics(targets, clouded_truth).values()) == {None}


def test_report_has_the_best_threshold_and_lists_errors(targets, tmp_path):
    truth, report = write_layer(tmp_path / "truth.gpkg", TRUTH_POLYGONS), tmp_path / "report.html"
    compute_metrics(targets, truth, confidence=0.5, report=report)
    page = report.read_text()
    cells = re.findall(r"<td[^>]*>([^<]*)", page.partition("Best thresholds")[2])
    assert cells[1:3] == ["0.20", "0.750"]
    assert "Misses (2)" in page and "False alarms (1)" in page and "score 0.70" in page


def test_unreviewed_detections_are_no_ground_truth(targets, tmp_path):
    def write_truth(name, **fields):
        return write_synthetic_result(
            tmp_path / name, TRUTH_POLYGONS, "oil_tank", [0.9] * 4, **fields
        )

    with pytest.raises(DbfYoloError, match="has not been reviewed"):
        compute_metrics(targets, write_truth("unreviewed.gpkg"))
    truth = write_truth("partial.gpkg", review=["accepted", "rejected", None, None])
    summary = evaluate_layers(EvaluateJob(targets, truth), RecordingFeedback()).summary
    assert "2 of the truth's 3 targets are unreviewed" in summary


def test_confidence_below_the_saved_scores_is_rejected(tmp_path):
    targets = write_synthetic_result(
        tmp_path / "targets.gpkg", TRUTH_POLYGONS, "oil_tank", [0.9] * 4, min_score=0.3
    )
    truth = write_layer(tmp_path / "truth.gpkg", TRUTH_POLYGONS)
    with pytest.raises(DbfYoloError, match="confidence"):
        compute_metrics(targets, truth, confidence=0.1)


def test_truth_is_never_an_output(targets, tmp_path):
    truth = write_layer(tmp_path / "truth.geojson", TRUTH_POLYGONS)
    content = truth.read_bytes()
    with pytest.raises(DbfYoloError, match="input"):
        compute_metrics(targets, truth, output=truth, overwrite=True)
    assert truth.read_bytes() == content


@pytest.mark.parametrize(
    ("options", "flag"),
    [
        ({"targets": "a.gpkg", "truth": "b.gpkg", "model": "model"}, "--model"),
        ({"targets": "a.gpkg", "truth": "b.gpkg", "pixel_size": 5}, "--pixel-size"),
        ({"data": "data", "confidence": 0.5}, "--confidence"),
        ({"data": "data", "class_field": "type"}, "--class-field"),
    ],
)
def test_flag_of_the_other_mode_is_rejected(capsys, options, flag):
    assert run_cli("evaluate", **options) == 1
    assert f"does not take {flag};" in capsys.readouterr().err
