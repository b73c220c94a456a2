from pathlib import Path

import numpy as np
import pytest
import shapely
from support import build_square
from synthetic_result import UTM, build_deck, write_synthetic_result

from dbf_plugin.batch.merged_coverage import union_regions
from dbf_plugin.batch.merging import merge_results
from dbf_plugin.batch.summary import describe_result
from dbf_plugin.core.formats import TARGET_FIELDS


def test_review_decision_applies_to_overlapping_pairs(tmp_path):
    squares = [build_square(x) for x in (0, 100, 200)]
    review = {
        "class": ["bridge", "bridge", "port"],
        "review": ["rejected", "accepted", "accepted"],
        "found_as": ["bridge"] * 3,
    }
    table, _ = merge_results(
        [
            write_synthetic_result(tmp_path / "a.gpkg", squares, "bridge", [0.1] * 3, **review),
            write_synthetic_result(tmp_path / "b.gpkg", squares, "bridge", [0.9] * 3),
        ]
    )
    assert list(table.columns["class"]) == ["bridge", "port"]
    assert list(table.columns["pair"]) == ["a", "a"]
    assert list(table.columns["review"]) == ["accepted"] * 2


def test_parallel_diagonal_bridges_stay_two(tmp_path):
    def write_bridges(name, x_offset, scores):
        decks = [build_deck((x + x_offset, 0), (x + x_offset + 400, 400)) for x in (0, 60)]
        return write_synthetic_result(tmp_path / name, decks, "bridge", scores, bearing=[45, 45])

    table, _ = merge_results(
        [write_bridges("a.gpkg", 0, [0.9, 0.5]), write_bridges("b.gpkg", 14, [0.6, 0.8])]
    )
    assert list(table.columns["score"]) == [0.9, 0.8]
    assert list(table.columns["bearing"]) == [45, 45]
    assert shapely.area(table.to_crs(UTM).geometries) == pytest.approx(4000 * 2**0.5, rel=1e-4)


def test_merged_ports_do_not_overlap(tmp_path):
    paths = [
        write_synthetic_result(
            tmp_path / f"{x}.gpkg", [build_square(x, 0, 400)], "port", [score], area_m2=[160_000]
        )
        for x, score in ((0, 0.5), (300, 0.9))
    ]
    table, _ = merge_results(paths)
    assert not shapely.intersects(*table.geometries)
    assert table.columns["area_m2"] == pytest.approx([160_000, 120_000], rel=1e-3)


def test_coverage_takes_the_best_condition_and_counts_ground_once(tmp_path):
    cloud = [(build_square(0, 0, 2000), "both", "cloud")]
    clear = [(build_square(1000, 0, 2000), "optical", "clear")]
    table, coverage = merge_results(
        [
            write_synthetic_result(tmp_path / "a.gpkg", [], "port", [], cloud),
            write_synthetic_result(tmp_path / "b.gpkg", [], "port", [], clear),
        ]
    )
    assert list(coverage.columns["visibility"]) == ["clear", "cloud"]
    observation = table.provenance["observation"]
    assert (observation["area_km2"], observation["cloud_km2"]) == pytest.approx((6, 2), abs=0.01)
    expected = {"bridge": 0, "port": 0, "oil_tank": 2}
    assert observation["unobserved_km2"] == pytest.approx(expected, abs=0.01)


def test_result_of_an_earlier_release_is_merged_with_unknown_cloud(tmp_path):
    stored_path = Path(__file__).parents[1] / "stored" / "reviewed-format-1.gpkg"
    new_path = write_synthetic_result(
        tmp_path / "new.gpkg", [build_square(-900)], "oil_tank", [0.9], diameter_m=[50]
    )
    table, _ = merge_results([stored_path, new_path])
    assert {name for name, _ in TARGET_FIELDS} <= set(table.columns)
    is_new = table.columns["pair"] == "new"
    assert list(table.columns["diameter_m"][is_new]) == [50]
    assert (~is_new).any() and np.isnan(table.columns["diameter_m"][~is_new]).all()
    assert "cloud is unknown" in describe_result({"port": 0}, table.provenance, tmp_path)


def test_regions_are_united_across_the_antimeridian():
    regions = [shapely.box(179, 0, 181, 1), shapely.box(-180.5, 0, -178, 1)]
    assert union_regions(regions).area == 3
