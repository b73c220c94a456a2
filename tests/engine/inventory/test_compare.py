import pytest
import shapely
from pyproj import CRS
from result_files import AREA, build_box, build_tank, write_result

from dbf_plugin.core.classes import CLASS_NAMES
from dbf_plugin.core.errors import NoOverlapError
from dbf_plugin.core.inventory_jobs import CompareJob
from dbf_plugin.core.results import Feedback
from dbf_plugin.inventory.compare_task import compare_results
from dbf_plugin.vector.table import read_table

TANK, BRIDGE = build_tank(0), build_box("bridge", 0, 0, 200, 15)
NO_LOW_SCORES = {"min_scores": dict.fromkeys(CLASS_NAMES, 0.45)}


def build_cloud(*bounds):
    cloud = shapely.box(*bounds)
    return {"regions": [(cloud, "both", "cloud"), (AREA - cloud, "both", "clear")]}


def compare(directory, before, after, before_options=None, after_options=None, **settings):
    job = CompareJob(
        write_result(directory / "before.gpkg", before, **before_options or {}),
        write_result(directory / "after.gpkg", after, **after_options or {}),
        directory / "changes.gpkg",
        **settings,
    )
    result = compare_results(job, Feedback())
    fields = read_table(result.layer_uri).columns
    return result, sorted(zip(fields["change"], fields["reason"], strict=True))


ABSENCES = {
    "clear": (TANK, {}, "no_trace"),
    "cloud": (TANK, build_cloud(-500, -500, 500, 500), "cloud"),
    "cloud_edge": (TANK, build_cloud(90, -500, 500, 500), "cloud"),
    "distant_cloud": (TANK, build_cloud(200, -500, 500, 500), "no_trace"),
    "bridge_under_cloud": (BRIDGE, build_cloud(-500, -500, 500, 500), "cloud"),
    "sar_only": (TANK, {"regions": [(AREA, "sar", None)]}, "sensor_missing"),
    "data_edge": (TANK, {"regions": [(shapely.box(-30, -99, 99, 99), "both", "clear")]}, "no_data"),
    "no_visibility": (TANK, {"regions": [(AREA, "both", None)]}, "unknown_coverage"),
    "no_coverage": (TANK, {"regions": None}, "unknown_coverage"),
    "other_model": (TANK, {"model": {"sha256": "b"}}, "different_model"),
    "marginal_score": (build_tank(0, score=0.5), NO_LOW_SCORES, "low_scores_missing"),
    "high_score": (TANK, NO_LOW_SCORES, "no_trace"),
    "high_threshold": (TANK, {"min_scores": dict.fromkeys(CLASS_NAMES, 0.8)}, "low_scores_missing"),
    "class_left_out": (TANK, {"exported": {"classes": ["port"]}}, "not_exported"),
    "accepted_only": (TANK, {"exported": {"accepted_only": True}}, "not_exported"),
}


@pytest.mark.parametrize(("target", "options", "reason"), ABSENCES.values(), ids=ABSENCES)
def test_absence_is_a_removal_only_where_it_was_observable(tmp_path, target, options, reason):
    _, rows = compare(tmp_path, [target], [], after_options=options)
    assert rows == [("removed" if reason == "no_trace" else "unobserved", reason)]


@pytest.mark.parametrize(
    ("case", "expected"), [("other_model", "new"), ("no_coverage", "new"), ("cloud", "unobserved")]
)
def test_assume_comparable_does_not_override_known_cloud(tmp_path, case, expected):
    target, options, _ = ABSENCES[case]
    _, rows = compare(tmp_path, [], [target], options, assume_comparable=True)
    assert [change for change, _ in rows] == [expected]


def test_sar_checks_a_bridge_that_sar_found(tmp_path):
    sar_only = {"regions": [(AREA, "sar", None)]}
    assert compare(tmp_path, [BRIDGE], [], sar_only, sar_only)[1] == [("removed", "no_trace")]


def test_unreviewed_tank_in_its_own_cloud_is_not_new(tmp_path):
    _, rows = compare(tmp_path, [], [TANK], after_options=build_cloud(-99, -99, 99, 99))
    assert rows == [("unobserved", "cloud")]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ({}, {"score": 0.06}, [("unchanged", "low_score")]),
        ({"review": "accepted"}, {"review": "rejected"}, [("removed", "rejected")]),
        ({"review": "rejected"}, {}, [("unobserved", "review_conflict")]),
        ({"review": "rejected"}, {"review": "rejected"}, []),
        ({"review": "accepted", "score": None}, {}, [("unchanged", "matched")]),
        ({"class": "port", "found_as": "oil_tank"}, {}, [("unobserved", "review_conflict")] * 2),
    ],
)
def test_low_scores_and_reviews(tmp_path, before, after, expected):
    assert compare(tmp_path, [TANK | before], [TANK | after])[1] == expected


def test_shift_is_measured_across_crss_and_neighbors_are_not_confused(tmp_path):
    farm = [build_tank(x, y) for x in range(0, 300, 55) for y in (0, 55, 110)]
    options = {"shift": (35, -20), "crs": CRS.from_epsg(4326)}
    result, _ = compare(tmp_path, farm[1:], farm[:7] + farm[8:], after_options=options)
    assert result.shift_m == pytest.approx([35, -20], abs=0.2)
    assert result.summary == (
        "New: 1 oil tank. Removed: 1 oil tank. Unchanged: 16 oil tanks. Unobserved: none."
    )


def test_port_that_is_split_differently_is_unchanged(tmp_path):
    halves = [build_box("port", 0, 0, 300, 200), build_box("port", 500, 0, 900, 200)]
    _, rows = compare(tmp_path, [build_box("port", 0, 0, 800, 250)], halves)
    assert rows == [("unchanged", "matched")] * 2


def test_disjoint_results_leave_the_previous_output(tmp_path):
    output = tmp_path / "changes.gpkg"
    compare(tmp_path, [TANK], [])
    content = output.read_bytes()
    distant = write_result(tmp_path / "distant.gpkg", [TANK], shift=(50_000, 0))
    with pytest.raises(NoOverlapError, match="do not overlap"):
        compare_results(
            CompareJob(tmp_path / "before.gpkg", distant, output, overwrite=True), Feedback()
        )
    assert output.read_bytes() == content
