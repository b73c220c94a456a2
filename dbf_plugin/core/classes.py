"""The target classes. A class id is an index into `TARGET_CLASSES`."""

from __future__ import annotations

from dataclasses import dataclass

Color = tuple[int, int, int]
# Smaller tanks are ignored in training and evaluation.
MIN_TANK_DIAMETER_M = 30.0
# Added around a deck in training and evaluation: one pixel is too thin to match by overlap.
BRIDGE_MARGIN_M = 8.0


@dataclass(frozen=True)
class TargetClass:
    name: str
    title: str
    color: Color  # distinguishable with color-vision deficiency
    aliases: tuple[str, ...]  # accepted in users' layers, besides the name and the id
    match_iou: float | None  # for a true positive; None if any overlap with the label matches
    loss_weight: float  # tanks outnumber the others about ten to one
    min_visible_fraction: float  # a label cropped below this is ignored
    is_resolved_by_sar: bool = True  # Sentinel-1 blurs a tank to a spot like any building's


TARGET_CLASSES = (
    TargetClass("bridge", "Bridges", (255, 221, 0), (), None, 1.5, 0.4),
    TargetClass("port", "Ports", (0, 200, 255), ("harbor", "harbour", "marina"), 0.3, 2.0, 0.5),
    TargetClass(
        "oil_tank", "Oil tanks", (255, 64, 64), ("tank", "storage_tank"), 0.5, 1.0, 0.6, False
    ),
)
BRIDGE, PORT, TANK = range(len(TARGET_CLASSES))
CLASS_NAMES = tuple(target_class.name for target_class in TARGET_CLASSES)
