import json
from dataclasses import replace

import numpy as np
import pyogrio
import pytest
import shapely
from pyproj import Transformer
from rasterio import Affine
from support import DATA, RecordingFeedback, compute_agreement_f1, requires_real_data

from dbf_plugin import Job, detect
from dbf_plugin.backends.selection import open_backend
from dbf_plugin.core.model import open_model
from dbf_plugin.evaluation.metrics import count_matches
from dbf_plugin.evaluation.predictions import detect_in_scene


def test_demo_scene_recall_and_false_positives(scene):
    model = open_model()
    scene_detections = [
        (scene, detect_in_scene(scene, model, open_backend(model, "cpu", 1, print)))
    ]
    for class_id, threshold in enumerate(model.description.thresholds):
        [counts] = count_matches(scene_detections, class_id, [threshold])
        assert counts.recall >= 0.9 and counts.false_positives <= 1, (class_id, counts)


@requires_real_data
def test_long_beach_detects_all_classes_and_mapped_tanks(long_beach):
    assert all(long_beach.result.counts.values())
    buildings = json.loads(
        (DATA / "open/sentinel-pairs/mapped/round_buildings.geojson").read_bytes()
    )
    to_map = Transformer.from_crs(4326, long_beach.result.crs, always_xy=True)
    large_tanks = [
        f["geometry"] for f in buildings["features"] if f["properties"]["diameter_m"] >= 30
    ]
    x, y = to_map.transform(
        *np.array([shapely.geometry.shape(g).centroid.coords[0] for g in large_tanks]).T
    )
    column, row = ~long_beach.optical.transform @ (x, y)
    is_in_scene = (column > 0) & (column < 1024) & (row > 0) & (row < 2048)
    tanks = shapely.union_all(
        [shapely.Polygon(t.corners) for t in long_beach.result.targets if t.kind == "oil_tank"]
    )
    is_detected = shapely.contains_xy(tanks, x[is_in_scene], y[is_in_scene])
    assert len(is_detected) > 250 and is_detected.mean() >= 0.6


@pytest.mark.parametrize(("modality", "omitted_modality"), [("optical", "sar"), ("sar", "optical")])
def test_single_sensor_detection(demo, modality, omitted_modality):
    result = detect(demo.build_job(**{omitted_modality: None}))
    assert result.counts["bridge"] >= 2
    assert {target.sensors for target in result.targets} == {modality}


def test_confidence_overrides_all_class_thresholds(demo):
    all_targets = detect(demo.build_job(confidence=0.02)).targets
    description = open_model().description
    default_thresholds = dict(zip(description.classes, description.thresholds, strict=True))
    assert [t for t in all_targets if t.score >= default_thresholds[t.kind]] == demo.result.targets
    # Sites are formed from the targets that remain.
    assert [replace(t, site_id=None) for t in detect(demo.build_job(confidence=0.7)).targets] == [
        replace(t, site_id=None) for t in all_targets if t.score >= 0.7
    ]


def test_sizes_are_ground_meters_in_mercator(demo, tmp_path):
    result = detect(Job(demo.optical.reproject("EPSG:3857").save(tmp_path / "mercator.tif")))
    tank = next(target for target in result.targets if target.kind == "oil_tank")
    ground_size_m = np.ptp(tank.corners, axis=0) * np.cos(np.radians(tank.lat))
    assert (tank.width_m, tank.height_m) == pytest.approx(ground_size_m, rel=0.01)


def test_sensors_field_lists_sensors_with_valid_data(demo, tmp_path):
    west = demo.sar.with_pixels(demo.sar.pixels[..., :200]).save(tmp_path / "west.tif")
    class_sensor_pairs = {(t.kind, t.sensors) for t in detect(demo.build_job(sar=west)).targets}
    assert class_sensor_pairs == {("bridge", "both"), ("port", "optical"), ("oil_tank", "optical")}


def test_extent_and_aoi_filter_targets_without_changing_them(pair, tmp_path):
    lons, lats = np.array([(t.lon, t.lat) for t in pair.result.targets]).T
    extent = (np.median(lons) + 1e-5, lats.min() - 1, lons.max() + 1, np.median(lats) + 1e-5)

    def list_targets(result):
        """A site that the area cuts has other members, and so another id."""
        return [replace(target, site_id=None) for target in result.targets]

    expected = [t for t in list_targets(pair.result) if t.lon > extent[0] and t.lat < extent[3]]
    assert 0 < len(expected) < len(pair.result.targets)
    assert list_targets(detect(pair.build_job(extent=extent, extent_crs="EPSG:4326"))) == expected

    mercator = shapely.box(
        *Transformer.from_crs(4326, 3857, always_xy=True).transform_bounds(*extent)
    )
    aoi = tmp_path / "area.shp"
    pyogrio.raw.write(
        aoi, shapely.to_wkb([mercator]), [], [], crs="EPSG:3857", geometry_type="Polygon"
    )
    for file in list(tmp_path.iterdir()):
        file.rename(file.with_stem("area!"))
    aoi = aoi.with_stem("area!")
    assert list_targets(detect(pair.build_job(aoi=aoi))) == expected


def test_global_extent_selects_entire_scene(demo):
    assert (
        detect(demo.build_job(extent=(-180, -90, 180, 90), extent_crs="EPSG:4326")).targets
        == demo.result.targets
    )


def test_detection_across_antimeridian(demo, tmp_path):
    east_edge = Transformer.from_crs(4326, 32660, always_xy=True).transform(180, 29)
    transform = Affine(10, 0, east_edge[0] - 3100, 0, -10, east_edge[1])
    optical, sar = (
        replace(i, crs="EPSG:32660", transform=transform) for i in (demo.optical, demo.sar)
    )
    west, north = Transformer.from_crs(32660, 4326, always_xy=True).transform(
        transform.c, transform.f
    )
    wgs84_image = replace(
        optical, crs="EPSG:4326", transform=Affine(1.027e-4, 0, west, 0, -9.02e-5, north)
    )
    for path in (wgs84_image.save(tmp_path / "wgs84.tif"), optical.save(tmp_path / "utm.tif")):
        result = detect(Job(path, output=tmp_path / "out.geojson", overwrite=True))
        tanks = [t for t in result.targets if t.kind == "oil_tank"]
        assert len(tanks) >= 14 and {np.sign(t.lon) for t in tanks} == {-1, 1}
        assert all(30 < t.width_m < 100 and abs(t.lon) <= 180 for t in tanks)
        assert (
            shapely.area(shapely.from_wkb(pyogrio.raw.read(tmp_path / "out.geojson")[2])).max()
            < 1e-3
        )
    fused_result = detect(
        Job(
            path,
            sar.save(tmp_path / "sar.tif"),
            extent=(-180, 28, -179, 30),
            extent_crs="EPSG:4326",
        )
    )
    assert fused_result.targets and all(
        t.lon < 0 and t.sensors == "both" for t in fused_result.targets
    )


@pytest.mark.parametrize("shift", [(6, -4), (-11, 15)])
def test_registration_corrects_shifted_sar(pair, tmp_path, shift):
    shifted = pair.sar.with_transform(Affine.translation(*shift)).save(tmp_path / "shifted.tif")
    result = detect(pair.build_job(sar=shifted), feedback := RecordingFeedback())
    assert "moved the SAR image" in feedback.text
    assert compute_agreement_f1(result.targets, pair.result.targets) >= 0.93


def test_registration_skips_uncorrelated_images(demo, tmp_path):
    noise = np.random.default_rng(0).gamma(16, 5, demo.sar.pixels.shape)
    detect(
        demo.build_job(sar=demo.sar.with_pixels(noise, np.uint8).save(tmp_path / "noise.tif")),
        feedback := RecordingFeedback(),
    )
    assert "no clear match" in feedback.text


class InterruptingFeedback(RecordingFeedback):
    def progress(self, done, total):
        if done == 2:
            raise KeyboardInterrupt


def test_resume_requires_same_inputs_and_settings(demo, tmp_path):
    large_image = demo.optical.with_pixels(np.tile(demo.optical.pixels, 3))
    job = Job(
        large_image.save(tmp_path / "large.tif"), output=tmp_path / "out.gpkg", overwrite=True
    )

    def interrupt_and_rerun(next_job, before_rerun=lambda: None):
        with pytest.raises(KeyboardInterrupt):
            detect(job, InterruptingFeedback())
        before_rerun()
        return detect(next_job, feedback := RecordingFeedback()), feedback.steps[0]

    assert interrupt_and_rerun(job) == (detect(job), (2, 3))
    assert interrupt_and_rerun(replace(job, confidence=0.5))[1] == (0, 3)
    assert interrupt_and_rerun(job, lambda: large_image.save(job.optical))[1] == (0, 3)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["large.tif", "out.gpkg"]
