"""Training chips: OGSOD's layout, plus chips.json for footprints and what is not a label."""

import json
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from ..arrays import Array
from ..core.errors import UnusableTrainingDataError
from ..core.version import validate_format_version
from ..geometry.boxes import compute_bounding_box
from ..geometry.polygons import build_rectangle
from .annotations import Label
from .scene import Scene
from .yolo import read_paired_dataset

MANIFEST_FILE = "chips.json"
FORMAT_VERSION = 1


def write_chip(directory: Path, split: str, chip: Scene) -> dict[str, object]:
    """Write the chip's images and labels, and return its manifest entry."""
    assert chip.optical is not None and chip.sar is not None
    targets = [label for label in chip.labels if not label.ignored]
    corners = np.reshape([label.box for label in targets], (-1, 2, 2)) / chip.size
    rows = np.hstack([corners.mean(1), corners[:, 1] - corners[:, 0]]).tolist()
    lines = "".join(
        f"{label.class_id} {x:.6f} {y:.6f} {width:.6f} {height:.6f}\n"
        for label, (x, y, width, height) in zip(targets, rows, strict=True)
    )
    for modality_directory, image in (("rgb", chip.optical[..., ::-1]), ("sar", chip.sar)):
        for subdirectory, suffix, content in (
            ("images", "png", cv2.imencode(".png", image)[1].tobytes()),
            ("labels", "txt", lines.encode()),
        ):
            (directory / modality_directory / subdirectory / split).mkdir(
                parents=True, exist_ok=True
            )
            (
                directory / modality_directory / subdirectory / split / f"{chip.name}.{suffix}"
            ).write_bytes(content)
    return {
        "ignored": [
            [label.class_id, *label.box.round(1).tolist()] for label in chip.labels if label.ignored
        ],
        "footprints": [label.vertices.round(2).tolist() for label in targets if not label.is_box],
        "lookalikes": [point.round(1).tolist() for point in chip.hard_negatives],
    }


def write_manifest(
    directory: Path, pixel_m: float, crs: str, chips: dict[str, object], detected_fraction: float
) -> None:
    """`detected_fraction` of the held-out labels are a model's unedited detections."""
    manifest = {
        "format_version": FORMAT_VERSION,
        "pixel_m": pixel_m,
        "crs": crs,
        "chips": chips,
        "detected_fraction": detected_fraction,
    }
    (directory / MANIFEST_FILE).write_text(json.dumps(manifest), "utf-8")


def read_detected_fraction(directory: Path) -> float:
    return float(json.loads((directory / MANIFEST_FILE).read_bytes()).get("detected_fraction", 0))


def _attach_footprint(label: Label, footprints: list[Array]) -> Label:
    """Match by box, so that a label whose YOLO line was edited stays a box."""
    for vertices in footprints:
        if np.abs(compute_bounding_box(vertices) - label.box).max() < 0.1:
            return replace(label, vertices=vertices, is_box=False)
    return label


def read_chips(directory: Path, split: str) -> list[Scene]:
    path = directory / MANIFEST_FILE
    try:
        manifest = json.loads(path.read_bytes())
        validate_format_version(
            manifest["format_version"], FORMAT_VERSION, path, UnusableTrainingDataError
        )
        chips = read_paired_dataset(directory, split, float(manifest["pixel_m"]))
        for chip in chips:
            entry = manifest["chips"].get(chip.name, {"ignored": [], "lookalikes": []})
            footprints = [np.array(ring, float) for ring in entry.get("footprints", [])]
            chip.labels = [_attach_footprint(label, footprints) for label in chip.labels]
            chip.boxes_only = not footprints or any(label.is_box for label in chip.labels)
            chip.labels += [
                Label(class_id, build_rectangle(*box), True) for class_id, *box in entry["ignored"]
            ]
            chip.hard_negatives = list(np.array(entry["lookalikes"], float))
    except (ValueError, KeyError, TypeError) as error:
        raise UnusableTrainingDataError(
            f"{path} is corrupt ({error}); export the chips again."
        ) from error
    for chip in chips:
        chip.source, chip.is_network_input = "chips", True
        chip.optical, chip.sar = (
            image if image is not None and image.any() else None
            for image in (chip.optical, chip.sar)
        )
    return chips
