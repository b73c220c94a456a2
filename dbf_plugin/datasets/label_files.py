"""The project's label files: one `SCENE TYPE values` record per line (see labels/README.md)."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..arrays import Array
from ..core.classes import BRIDGE, BRIDGE_MARGIN_M, PORT, TANK
from ..core.errors import UnusableTrainingDataError
from ..geometry.boxes import contains_boxes
from ..geometry.polygons import build_circle, build_rectangle, build_strip
from .annotations import Label, is_small_tank
from .scene import Scene

IGNORE_RECORD_CLASS_IDS = {"ignore_bridge": BRIDGE, "ignore_port": PORT, "ignore_tank": TANK}
VALUE_COUNTS = {
    "tank": [3],
    "bridge": [5],
    "port": range(6, 100, 2),
    "not_tank": [2],
    "negative": [4],
    "breakwater": [4],
    "crossing": [4],
    **{record_type: [4] for record_type in IGNORE_RECORD_CLASS_IDS},
}
LabelRecord = tuple[str, Array]


def read_label_records(directory: Path) -> dict[str, list[LabelRecord]]:
    """Return the records of every label file in `directory`, by scene name."""
    paths = sorted(directory.glob("*.txt"))
    if not paths:
        raise UnusableTrainingDataError(
            f"{directory} contains no label files; specify the repository's labels directory.",
            cli_hint="with --labels",
        )
    records = defaultdict(list)
    for path in paths:
        for line_number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
            if not (tokens := line.partition("#")[0].split()):
                continue
            try:
                scene_name, record_type, *values = tokens
                if len(values) not in VALUE_COUNTS[record_type]:
                    raise ValueError
                records[scene_name].append((record_type, np.array(values, dtype=float)))
            except (ValueError, KeyError):
                raise UnusableTrainingDataError(
                    f"Line {line_number} of {path} ({line.strip()!r}) is not a label; "
                    "write it as labels/README.md describes."
                ) from None
    return records


def build_tank_label(center: Array, diameter_px: float, pixel_m: float) -> Label:
    return Label(
        TANK, build_circle(center, diameter_px), ignored=is_small_tank(TANK, diameter_px * pixel_m)
    )


def apply_label_records(scene: Scene, records: list[LabelRecord]) -> None:
    """Apply corrections to the scene's existing labels, then add the new ones."""
    for record_type, values in records:
        if record_type == "not_tank":
            scene.labels = [
                label for label in scene.labels if not contains_boxes(label.box, values)
            ]
            scene.hard_negatives.append(values)
        elif record_type == "ignore_tank":
            scene.labels = [
                replace(label, ignored=True)
                if contains_boxes(values, label.vertices.mean(0))
                else label
                for label in scene.labels
            ]
    for record_type, values in records:
        if record_type == "tank":
            scene.labels.append(build_tank_label(values[:2], values[2], scene.pixel_m))
        elif record_type == "bridge":
            deck = build_strip(values[:2], values[2:4], values[4], BRIDGE_MARGIN_M / scene.pixel_m)
            scene.labels.append(Label(BRIDGE, deck))
        elif record_type == "port":
            scene.labels.append(Label(PORT, values.reshape(-1, 2)))
        elif record_type in ("negative", "breakwater"):
            scene.hard_negatives.append(values)
        elif record_type == "crossing":
            scene.crossings.append(values.reshape(2, 2))
        elif record_type in IGNORE_RECORD_CLASS_IDS:
            scene.labels.append(
                Label(IGNORE_RECORD_CLASS_IDS[record_type], build_rectangle(*values), ignored=True)
            )
