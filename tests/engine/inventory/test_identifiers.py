import numpy as np
from pyproj import CRS
from result_files import build_box, build_table, build_tank

from dbf_plugin.inventory.identifiers import assign_target_ids, encode_geohashes

FARM = [build_tank(x, y) for x in range(0, 300, 60) for y in (0, 60)]


def get_ids(table, previous=None):
    return assign_target_ids(table, previous).columns["target_id"].tolist()


def test_geohash_matches_published_example():
    assert encode_geohashes(np.array([[10.40744, 57.64911]])) == ["U4PRUYDQ"]


def test_ids_are_independent_of_order_crs_and_low_scores():
    expected = get_ids(build_table(FARM))
    assert get_ids(build_table(FARM[::-1]).to_crs(CRS.from_epsg(3857))) == expected[::-1]
    with_duplicate = get_ids(build_table([build_tank(0, score=0.1), *FARM]))
    assert with_duplicate == [f"{expected[0]}-2", *expected]


def test_stored_ids_are_kept_and_copies_get_new_ones():
    ids = get_ids(build_table([build_tank(x, target_id="mine") for x in (0, 100)]))
    assert ids[0] == "mine"
    assert ids[1].startswith("T-")


def test_ids_carry_over_across_a_shift_larger_than_half_the_tank_spacing():
    previous = assign_target_ids(build_table(FARM))
    shifted = build_table([*FARM, build_box("bridge", 0, 0, 90, 10)], shift=(40, -10))
    ids = get_ids(shifted, previous)
    assert ids[:-1] == previous.columns["target_id"].tolist()
    assert ids[-1].startswith("B-")


def test_empty_table_gets_the_field():
    assert get_ids(build_table([]), build_table(FARM)) == []
