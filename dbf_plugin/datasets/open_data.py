"""Reads the training sources under a data root, and applies the project's labels to them."""

from pathlib import Path

from .label_files import apply_label_records, read_label_records
from .scene import Scene
from .sources import SOURCE_TYPES
from .sources.base import Split, TrainingSource


def list_present_sources(directory: Path) -> list[TrainingSource]:
    sources = [source_type(directory) for source_type in SOURCE_TYPES]
    return [source for source in sources if source.path.exists()]


def read_open_data(directory: Path, labels_directory: Path, validation: bool) -> list[Scene]:
    records = read_label_records(labels_directory)
    split = Split.VALIDATION if validation else Split.TRAIN
    scenes = [
        scene for source in list_present_sources(directory) for scene in source.read_scenes(split)
    ]
    for scene in scenes:
        apply_label_records(scene, records.get(scene.name, []))
    return scenes
