"""Selects the reader for a dataset by its directory layout."""

from pathlib import Path

from ..core.errors import UnusableTrainingDataError
from .chips import MANIFEST_FILE, read_chips
from .pack import read_pack
from .scene import Scene
from .yolo import read_paired_dataset, read_single_sensor_dataset


def read_scenes(
    path: Path, labels_directory: Path, pixel_m: float, is_sar: bool, held_out: bool
) -> list[Scene]:
    split = "test" if held_out else "train"
    if (path / MANIFEST_FILE).is_file():
        return read_chips(path, split)
    if (path / "rgb").is_dir():
        return read_paired_dataset(path, split, pixel_m)
    if (path / "images").is_dir():
        return read_single_sensor_dataset(path, is_sar, pixel_m)
    if path.is_file() and not held_out:
        return read_pack(path)
    if path.is_dir():
        from .open_data import list_present_sources, read_open_data  # imports GDAL

        if list_present_sources(path):
            return read_open_data(path, labels_directory, held_out)
    raise UnusableTrainingDataError(
        f"{path} is not a dataset with a {split} split; specify a directory in a layout that "
        "docs/training.md lists."
    )
