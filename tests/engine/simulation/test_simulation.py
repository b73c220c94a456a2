from pathlib import Path

import numpy as np
import pytest
from support import Image

from dbf_plugin.core.classes import BRIDGE, TANK
from dbf_plugin.core.results import Feedback
from dbf_plugin.core.task_jobs import DemoJob
from dbf_plugin.core.tasks import DEMO
from dbf_plugin.datasets.annotations import Label
from dbf_plugin.datasets.scene import Scene
from dbf_plugin.geometry.polygons import build_circle, build_strip
from dbf_plugin.preprocessing.radiometry import decode_brightness, encode_brightness
from dbf_plugin.simulation.canvas import Canvas
from dbf_plugin.simulation.sar import synthesize_sar
from dbf_plugin.simulation.vegetation import draw_vegetation
from dbf_plugin.simulation.water import segment_water
from dbf_plugin.training.sampler import Sampler
from dbf_plugin.training.visibility import ignore_lone_tanks

RIVER, DARK_ROOF = np.s_[:, 85:115], np.s_[20:40, 20:40]
DECK = build_strip(np.array([85.0, 100]), np.array([115.0, 100]), 4, 1)


def build_river_scene(**annotations):
    """Build a river bisected by a road, and a dark roof of the river's color."""
    image = np.random.default_rng(0).integers(90, 160, (200, 200, 3), np.uint8)
    image[RIVER] = image[DARK_ROOF] = 20
    image[98:102] = 140
    return Scene("river", "test", 10, image, None, **annotations)


def test_demo_task_writes_the_optical_and_sar_images(scene, tmp_path):
    result = DEMO.run(DemoJob(tmp_path / "demo"), Feedback())
    assert [Path(path).name for path in result.paths] == ["demo-optical.tif", "demo-sar.tif"]
    for path, expected in zip(result.paths, (scene.optical, scene.sar), strict=True):
        np.testing.assert_array_equal(Image.open(path).pixels.transpose(1, 2, 0), expected)


def test_water_mask_is_limited_to_the_seeded_component():
    water = segment_water(build_river_scene(crossings=[np.array([[85.0, 50], [115, 50]])]))
    assert water[:98, 85:115].min() == 255
    water[:98, 85:115] = 0
    assert not water.any()


def test_bridge_label_seeds_water_on_both_sides():
    water = segment_water(build_river_scene(labels=[Label(BRIDGE, DECK)]))
    assert (water[[50, 100, 150], 100] == (255, 0, 255)).all()
    assert not segment_water(build_river_scene()).any()


def test_synthetic_sar_has_dark_water_and_bright_targets():
    rng, land = np.random.default_rng(0), encode_brightness(np.ones((200, 200, 3)))
    water = np.zeros((200, 200), np.uint8)
    water[RIVER] = 255
    labels = [Label(BRIDGE, DECK), Label(TANK, build_circle(np.array([160.0, 40]), 10))]

    images = [synthesize_sar(rng, land, water, labels, land[..., :1].copy()) for _ in range(20)]

    backscatter = np.mean([decode_brightness(sar)[..., 0] for sar in images], 0)
    river, background = backscatter[:80, 92:108].mean(), backscatter[:, :70].mean()
    assert np.min(images) > 0 and river < 0.4 * background
    assert backscatter[99:101, 92:108].mean() > 4 * river
    assert backscatter[38:42, 156:164].mean() > 1.5 * background


def test_sampler_synthesizes_sar_only_when_simulate_is_set(scene):
    scenes = [scene, build_river_scene(labels=[Label(BRIDGE, DECK)])]
    sampler, rng = Sampler(scenes, 5, simulate=True), np.random.default_rng(0)
    crops = [sampler._sample_mosaic_crop(rng, np.array([128, 128]), True) for _ in range(30)]
    synthesized = [crop for crop in crops if crop.water_mask is not None]
    assert 3 < len(synthesized) < 27 and all(
        ((crop.sar > 0) == (crop.optical > 0)).all() for crop in synthesized
    )
    assert not Sampler(scenes, 5, simulate=False).synthetic_sar_pools


@pytest.mark.parametrize("seed", range(5))
def test_vegetation_darkens_part_of_the_image_and_adds_no_label(seed):
    canvas, land = (
        Canvas(np.random.default_rng(seed), 128, 96),
        encode_brightness(np.ones((96, 128, 3))),
    )
    draw_vegetation(canvas)
    optical, _ = canvas.composite(land, land[..., :1].copy(), is_sharp=False)
    assert 0.1 < (optical.mean(2) < 0.9 * land.mean()).mean() < 0.8 and not canvas.labels


def test_only_isolated_tanks_are_ignored_under_cloud():
    centers = [(20, 20), (35, 20), (20, 35), (35, 35), (120, 20), (120, 120)]
    tanks = [Label(TANK, build_circle(np.array(center, float), 8)) for center in centers]
    occlusion_mask = np.zeros((150, 150), np.float32)
    occlusion_mask[:75] = 1
    assert [t.ignored for t in ignore_lone_tanks(tanks, occlusion_mask)] == [0, 0, 0, 0, 1, 0]
