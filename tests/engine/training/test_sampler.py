import cv2
import numpy as np
import shapely
from hypothesis import assume, given
from hypothesis import strategies as st

from dbf_plugin.core.classes import BRIDGE, PORT, TANK
from dbf_plugin.datasets.annotations import Label, clip_labels
from dbf_plugin.datasets.scene import Scene
from dbf_plugin.geometry.polygons import build_circle, build_rectangle, build_strip
from dbf_plugin.training.crops import sample_crop
from dbf_plugin.training.pools import CROSSING
from dbf_plugin.training.sampler import Sampler
from dbf_plugin.training.visibility import ignore_distorted_tank, ignore_low_contrast_bridge


@given(seed=st.integers(0, 10**6), zoom=st.floats(1, 2.5), anisotropy=st.floats(0.74, 1.35))
def test_label_follows_object_under_affine_augmentation(seed, zoom, anisotropy):
    image = np.full((200, 240, 3), 40, np.uint8)
    cv2.circle(image, (130, 90), 4, (255,) * 3, -1)
    label = Label(TANK, build_circle(np.array([130.5, 90.5]), 9))
    scene = Scene("spot", "test", 10, image, None, [label])

    crop = sample_crop(
        np.random.default_rng(seed), scene, label.box, np.array([96, 80]), zoom, False, anisotropy
    )

    assume(crop.labels[0].box.min() > 1 and (crop.labels[0].box[2:] < (95, 79)).all())
    bright_pixels = np.argwhere(crop.optical[..., 1] > 150)[:, ::-1] + 0.5
    assert np.abs(bright_pixels.mean(0) - crop.labels[0].vertices.mean(0)).max() < 0.4


def test_bridges_are_simulated_at_crossings():
    image = np.random.default_rng(0).integers(90, 160, (200, 200, 3), np.uint8)
    image[:, 90:110] = 20
    scene = Scene("river", "test", 10, image, None, crossings=[np.array([[90, 100], [110, 100.0]])])
    sampler, rng = Sampler([scene], 5, simulate=True), np.random.default_rng(0)
    sampler.pools[False] = {CROSSING: sampler.pools[False][CROSSING]}
    sampler.simulate = False
    crops = [sampler._sample_mosaic_crop(rng, np.array([128, 128]), False) for _ in range(10)]
    decks = [
        (shapely.Polygon(crop.labels[0].vertices), crop.focus.mean(0))
        for crop in crops
        if crop.labels
    ]
    assert len(decks) > 6 and all(
        deck.distance(shapely.Point(midpoint)) < 5 for deck, midpoint in decks
    )
    assert CROSSING not in Sampler([scene], 5, simulate=False).pools[False]


def test_samples_cover_all_modality_combinations_and_classes(scene):
    sampler, rng = Sampler([scene], 5, simulate=True), np.random.default_rng(0)
    samples = [sampler.draw_sample(rng, 256, quantile)[0] for quantile in np.linspace(0, 0.99, 60)]
    assert {(s.optical.any(), s.sar.any()) for s in samples} == {
        (True, False),
        (True, True),
        (False, True),
    }
    labels = [label for sample in samples for label in sample.labels]
    assert {label.class_id for label in labels if not label.ignored} == {0, 1, 2}
    assert all(label.box.min() > -0.01 and label.box.max() < 256.01 for label in labels)


def test_clipped_port_filling_image_is_ignored():
    ports = [Label(PORT, build_rectangle(-10, 0, right, 100)) for right in (50, 90)]
    assert [port.ignored for port in clip_labels(ports, np.array([100, 100]))] == [False, True]


def test_low_contrast_bridge_is_ignored():
    deck = Label(BRIDGE, build_strip(np.array([5.0, 20]), np.array([35.0, 20]), 4, 1.6))
    water = np.full((40, 40, 3), 60, np.uint8)
    assert ignore_low_contrast_bridge(deck, water).ignored
    water[18:22] = 100
    assert not ignore_low_contrast_bridge(deck, water).ignored


def test_rotated_chip_is_padded_with_nodata():
    chip = Scene("chip", "test", 10, np.full((64, 64, 3), 90, np.uint8), None)
    valid_fractions = []
    for seed in range(20):
        rng, center = np.random.default_rng(seed), np.array([32.0, 32])
        crop = sample_crop(rng, chip, center, np.array([128, 128]), 2, False)
        valid_fractions.append(crop.optical.all(2).mean())
    assert 0.5 < min(valid_fractions) < 0.85 and max(valid_fractions) == 1


def test_small_or_elongated_tank_is_ignored():
    circle = build_circle(np.zeros(2), 10)
    polygons = [circle, circle[:15], build_rectangle(0, 0, 9, 6), circle * 0.4, circle * (1, 1.5)]
    ignored = [ignore_distorted_tank(Label(TANK, polygon)).ignored for polygon in polygons]
    assert ignored == [False, False, False, True, True]
