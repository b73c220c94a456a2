import math
from dataclasses import replace

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from pyproj import CRS
from result_files import build_box, build_table, build_tank, write_result

from dbf_plugin.core.errors import DbfYoloError
from dbf_plugin.core.inventory_jobs import SitesJob
from dbf_plugin.core.results import Feedback
from dbf_plugin.geometry.crs import WGS84
from dbf_plugin.inventory.sites import assign_site_ids, build_site_table
from dbf_plugin.inventory.sites_task import write_sites
from dbf_plugin.vector.table import read_table


def get_site_ids(targets):
    return assign_site_ids(build_table(targets)).columns["site_id"].tolist()


@pytest.mark.parametrize("epsg", [32631, 4326, 3857])
def test_sites_are_measured_in_meters_in_any_crs(epsg):
    targets = [
        build_tank(0),
        build_tank(180),
        build_tank(1000),
        build_box("port", 0, 500, 300, 700),
        build_box("port", 400, 500, 600, 700),
        build_box("bridge", 0, 0, 100, 10),
    ]
    sites = build_site_table(assign_site_ids(build_table(targets).to_crs(CRS.from_epsg(epsg))))
    fields = sites.columns
    assert fields["site_type"].tolist() == ["tank_farm", "harbor"]
    assert fields["count"].tolist() == [2, 2]
    assert fields["roof_m2"][0] == round(2 * math.pi * 20**2)
    assert fields["max_diam_m"][0] == 40
    assert fields["ground_m2"] == pytest.approx([180 * 40 + math.pi * 20**2, 600 * 200], rel=0.005)


@settings(max_examples=15)
@given(st.lists(st.tuples(st.integers(0, 12), st.integers(0, 12), st.sampled_from([30, 90]))))
def test_farms_are_the_components_of_buffered_tanks(cells):
    # No gap on this lattice is within 1 m of the limit of 150 m.
    tanks = [build_tank(x * 67, y * 67, diameter_m) for x, y, diameter_m in cells]
    circles = [tank["geometry"].centroid.buffer(tank["diameter_m"] / 2 + 75, 64) for tank in tanks]
    site_ids = np.array(get_site_ids(tanks), object)
    for component in shapely.get_parts(shapely.union_all(circles)):
        mask = shapely.intersects(component, circles)
        if mask.sum() == 1:
            assert site_ids[mask][0] is None
        else:
            assert ((site_ids == site_ids[mask][0]) == mask).all()


def test_farm_spans_the_antimeridian():
    points = shapely.points([[179.9995, 10], [-179.9995, 10]])
    table = replace(build_table([build_tank(0)] * 2), geometries=points, crs=WGS84)
    sites = build_site_table(assign_site_ids(table))
    assert sites.columns["count"].tolist() == [2]
    assert sites.geometries[0].area < 1e-5


def test_rejection_splits_a_farm_and_the_larger_part_keeps_its_id():
    tanks = [build_tank(x, site_id="TF-OLD") for x in range(0, 900, 150)]
    tanks[2]["review"] = "Rejected"
    site_ids = get_site_ids(tanks)
    assert site_ids[2:] == [None, "TF-OLD", "TF-OLD", "TF-OLD"]
    assert site_ids[0] == site_ids[1] not in (None, "TF-OLD")


def test_task_adds_a_layer_to_the_result_and_follows_the_filter(tmp_path):
    tanks = [build_tank(0), build_tank(60), build_tank(120, score=0.2, target_id="low")]
    path = write_result(tmp_path / "result.gpkg", tanks)
    result = write_sites(SitesJob(path, path), Feedback())
    assert result.summary == "Wrote 1 tank farm, 0 harbours to result.gpkg."
    assert read_table(result.layer_uri).columns["count"].tolist() == [2]
    job = SitesJob(path, path, confidence=0.1, members=tmp_path / "members.shp", overwrite=True)
    result = write_sites(job, Feedback())
    (site_id,) = read_table(result.layer_uri).columns["site_id"]
    assert read_table(result.members_uri).columns["site_id"].tolist() == [site_id] * 3
    assert result.changed_site_ids["low"] == site_id
    assert read_table(path).row_count == 3


@pytest.mark.parametrize("suffix", [".gpkg", ".shp", ".geojson", ".csv", ".kml"])
@pytest.mark.parametrize("tank_count", [0, 2])
def test_task_writes_every_format(tmp_path, suffix, tank_count):
    path = write_result(tmp_path / "result.gpkg", [build_tank(0), build_tank(60)][:tank_count])
    result = write_sites(SitesJob(path, tmp_path / f"sites{suffix}"), Feedback())
    assert result.counts == {"tank_farm": tank_count // 2, "harbor": 0}
    assert (tmp_path / f"sites{suffix}").exists()


def test_task_refuses_a_layer_that_is_no_result(tmp_path):
    path = write_result(tmp_path / "result.gpkg", [build_tank(0), build_tank(60)])
    output = tmp_path / "sites.gpkg"
    write_sites(SitesJob(path, output), Feedback())
    with pytest.raises(DbfYoloError, match="is not a detection result"):
        write_sites(SitesJob(output, tmp_path / "other.gpkg"), Feedback())
