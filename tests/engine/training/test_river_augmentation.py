import numpy as np

from dbf_plugin.core.classes import BRIDGE
from dbf_plugin.datasets.annotations import Label
from dbf_plugin.geometry.polygons import build_rectangle
from dbf_plugin.training.river_augmentation import augment_river


def test_augmentation_changes_water_and_decks_but_not_land_or_nodata():
    water_mask = np.zeros((96, 96), np.uint8)
    water_mask[32:64] = 255
    optical = np.where(water_mask[..., None], 30, 120).repeat(3, 2).astype(np.uint8)
    optical[32:64, 46:50], optical[:, :8] = 200, 0
    labels = [Label(BRIDGE, build_rectangle(44, 32, 52, 64))]
    rng = np.random.default_rng(0)
    images = np.array([augment_river(rng, optical, water_mask, labels) for _ in range(40)])
    assert (images[:, :24] == optical[:24]).all() and not images[:, :, :8].any()
    assert images[:, :, 8:].all()
    water, decks = images[:, 48, 20].mean(1), images[:, 48, 48].mean(1)
    assert (decks < water - 30).any() and (decks > water + 30).any()
