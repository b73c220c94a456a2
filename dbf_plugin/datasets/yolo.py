"""Images with YOLO text labels: OGSOD's paired layout, or one sensor's images/ and labels/."""

from pathlib import Path

import numpy as np

from ..core.classes import CLASS_NAMES
from ..core.errors import UnusableTrainingDataError
from ..geometry.polygons import build_rectangle
from .annotations import Label, is_small_tank
from .images import decode_image
from .scene import Scene

IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp"}


def read_paired_dataset(directory: Path, split: str, pixel_m: float) -> list[Scene]:
    """Read {rgb,sar}/{images,labels}/SPLIT. Labels are shared, and may be under either one."""
    optical, sar = (
        _list_images(directory / modality / "images" / split) for modality in ("rgb", "sar")
    )
    if unpaired_names := sorted(optical.keys() ^ sar.keys()):
        raise UnusableTrainingDataError(
            f"{(optical | sar)[unpaired_names[0]]} has no counterpart from the other sensor; "
            "add it, or remove this image."
        )
    label_directories = [directory / modality / "labels" / split for modality in ("rgb", "sar")]
    labels = _list_label_files(label_directories[::-1])
    return [
        _read_scene(name, optical[name], sar[name], labels.get(name), pixel_m) for name in optical
    ]


def read_single_sensor_dataset(directory: Path, is_sar: bool, pixel_m: float) -> list[Scene]:
    labels = _list_label_files([directory / "labels"])
    return [
        _read_scene(
            name, None if is_sar else path, path if is_sar else None, labels.get(name), pixel_m
        )
        for name, path in _list_images(directory / "images").items()
    ]


def _list_images(directory: Path) -> dict[str, Path]:
    images = {
        p.stem: p for p in sorted(directory.glob("[!.]*")) if p.suffix.lower() in IMAGE_SUFFIXES
    }
    if not images:
        raise UnusableTrainingDataError(
            f"{directory} contains no images; check the dataset layout."
        )
    return images


def _list_label_files(directories: list[Path]) -> dict[str, Path]:
    files = {
        p.stem: p
        for directory in directories
        for p in directory.glob("*")
        if p.suffix.lower() == ".txt"
    }
    if not files:
        raise UnusableTrainingDataError(
            f"{directories[-1]} contains no label files; check the dataset layout."
        )
    return files


def _read_scene(
    name: str, optical: Path | None, sar: Path | None, label_path: Path | None, pixel_m: float
) -> Scene:
    images = [
        decode_image(path.read_bytes(), band_count, str(path)) if path else None
        for path, band_count in ((optical, 3), (sar, 1))
    ]
    if len({image.shape[:2] for image in images if image is not None}) > 1:
        raise UnusableTrainingDataError(
            f"{optical} and {sar} differ in size; resample them to one grid."
        )
    scene = Scene(name, "yolo", pixel_m, images[0], images[1], boxes_only=True)
    lines = label_path.read_text("utf-8-sig", "replace").splitlines() if label_path else []
    for line_number, line in enumerate(lines, 1):
        if tokens := line.partition("#")[0].split():
            try:
                scene.labels.append(_parse_label(tokens, scene))
            except ValueError:
                raise UnusableTrainingDataError(
                    f"Line {line_number} of {label_path} ({line.strip()[:60]!r}) is not a label; "
                    "write UTF-8 lines of "
                    f"a class from 0 to {len(CLASS_NAMES) - 1}, then center x, center y, width and "
                    "height from 0 to 1."
                ) from None
    return scene


def _parse_label(tokens: list[str], scene: Scene) -> Label:
    class_id, x, y, width, height = map(float, tokens)
    if class_id not in range(len(CLASS_NAMES)) or not all(
        -0.01 <= value <= 1.01 for value in (x, y, width, height)
    ):
        raise ValueError
    center, size = np.array([(x, y), (width, height)]) * scene.size
    is_ignored = is_small_tank(class_id, size.mean() * scene.pixel_m)
    return Label(
        int(class_id),
        build_rectangle(*(center - size / 2), *(center + size / 2)),
        is_ignored,
        is_box=True,
    )
