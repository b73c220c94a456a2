import numpy as np
import pytest
import shapely
from support import DATA, Image, requires_real_data

from dbf_plugin import Job, detect
from dbf_plugin.core.observation import Observation
from dbf_plugin.detection.coverage import (
    encode_conditions,
    measure_observation,
    trace_coverage,
    union_coverage,
)
from dbf_plugin.geometry.grid import Window
from dbf_plugin.simulation.clouds import generate_cloud_opacity


def test_unobserved_area_follows_the_sensors_and_the_cloud():
    # Six strips of 1 by 2 km: both, both under cloud, optical, optical under cloud, SAR, nodata.
    optical, sar, cloud = (
        np.tile(np.array(strips, bool).repeat(25), (50, 1))
        for strips in ([1, 1, 1, 1, 0, 0], [1, 1, 0, 0, 1, 0], [0, 1, 0, 1, 1, 0])
    )
    window = Window(0, 0, 1200, 400)
    tile_coverage = trace_coverage(encode_conditions(optical, sar, cloud), window)
    area = shapely.box(*window)
    observation = measure_observation(union_coverage([tile_coverage], area), area, 5)
    assert observation == Observation(12, 4, 2, {"bridge": 4, "port": 4, "oil_tank": 8})
    assert "Oil tanks: not observable on 8.0 km²." in observation.format_sentences()


def test_sar_alone_never_reports_a_plain_zero_for_tanks(demo):
    result = detect(demo.build_job(optical=None, confidence=1))
    assert "0 oil tanks" not in result.summary() and "0 bridges" in result.summary()
    assert "Oil tanks: not observable on 14 km²." in result.summary()
    assert result.provenance["observation"]["unobserved_km2"] == pytest.approx(
        {"bridge": 0, "port": 0, "oil_tank": 14.336}
    )


def test_network_marks_the_demo_cloud_and_not_the_white_tanks(demo):
    regions = demo.result.coverage_regions
    cloud = shapely.union_all([shapely.from_wkt(r.wkt) for r in regions if r.visibility == "cloud"])
    assert cloud.contains(shapely.Point(500_000 + 230 * 5, 3_200_000 - 100 * 5))
    assert not cloud.intersects(shapely.box(502_700, 3_198_000, 503_600, 3_198_550))
    assert demo.result.observation.cloud_km2 == pytest.approx(cloud.area / 1e6, abs=0.001)
    assert shapely.from_wkt(demo.result.coverage["both"]).contains(cloud)


@requires_real_data
def test_network_marks_small_clouds_that_are_darker_than_white_roofs(tmp_path):
    image = Image.open(DATA / "long-beach/optical.tif")
    opacity = generate_cloud_opacity(np.random.default_rng(3), image.pixels.shape[1:], 0.4)
    clouded = image.with_pixels(image.pixels * (1 - opacity) + 225 * opacity, np.uint8)
    regions = detect(Job(clouded.save(tmp_path / "clouded.tif"))).coverage_regions
    cloud = shapely.union_all([shapely.from_wkt(r.wkt) for r in regions if r.visibility == "cloud"])
    rows, columns = np.argwhere(opacity > 0.9)[::100].T
    assert shapely.contains_xy(cloud, *image.transform @ (columns, rows)).mean() > 0.8
