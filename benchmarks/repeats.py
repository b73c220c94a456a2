"""Counts the distinct targets of validation scenes, whose views recur shifted and mirrored."""

from collections.abc import Iterable
from itertools import combinations

import cv2
import numpy as np

from dbf_plugin.arrays import Array
from dbf_plugin.datasets.scene import Scene

PATCH_PX = 40
# Two labels of one target differ by up to this fraction of its size, or by MIN_SHIFT_PX.
SHIFT_FRACTION, MIN_SHIFT_PX = 0.3, 3
MIN_CORRELATION = 0.7


def count_distinct_targets(scenes: Iterable[Scene], class_id: int) -> int:
    targets = [
        (scene, label.box)
        for scene in scenes
        for label in scene.labels
        if label.class_id == class_id and not label.ignored
    ]
    templates, regions = [], []
    for scene, box in targets:
        patch = _read_patch(scene, box, 0)
        templates.append(
            [np.rot90(x, turns).copy() for x in (patch, patch.T) for turns in range(4)]
        )
        shift_px = max(MIN_SHIFT_PX, round(SHIFT_FRACTION * (box[2:] - box[:2]).max()))
        regions.append(_read_patch(scene, box, shift_px))
    groups = [{index} for index in range(len(targets))]
    for first, second in combinations(range(len(targets)), 2):
        merged = groups[first] | groups[second]
        scenes = [targets[index][0] for index in merged]
        if (
            groups[first] is not groups[second]
            and len({scene.source for scene in scenes}) == 1
            and len(set(map(id, scenes))) == len(scenes)  # keeps twin bridges apart
            and any(
                cv2.matchTemplate(regions[first], x, cv2.TM_CCOEFF_NORMED).max() > MIN_CORRELATION
                for x in templates[second]
            )
        ):
            for index in merged:
                groups[index] = merged
    return len({min(group) for group in groups})


def _read_patch(scene: Scene, box: Array, margin_px: int) -> Array:
    """Return the detail around the center of `box`; any two rivers correlate at a coarse scale."""
    image = scene.optical if scene.optical is not None else scene.sar
    assert image is not None
    size_px = PATCH_PX + 2 * margin_px
    gray = np.nan_to_num(image[..., 0].astype(np.float32))
    patch = cv2.getRectSubPix(gray, (size_px, size_px), ((box[:2] + box[2:]) / 2 - 0.5).tolist())
    detail: Array = cv2.GaussianBlur(patch, (0, 0), 1) - cv2.GaussianBlur(patch, (0, 0), 3)
    return detail
