"""Training scenes in one compact ZIP that loads without GDAL, for transfer to a GPU machine."""

import json
import zipfile
from pathlib import Path

import cv2
import numpy as np

from ..core.errors import UnusableTrainingDataError
from ..core.staging import stage_files
from .annotations import Label
from .images import decode_image
from .scene import Scene

INDEX_FILE = "scenes.json"
BAND_COUNTS = {"optical": 3, "sar": 1}
# Of WebP. It is equal for all scenes, so that compression artifacts do not predict a class.
QUALITY = 80
MASK_NAMES = ("water_mask", "cloud_mask")


def write_pack(scenes: list[Scene], path: Path) -> None:
    with (
        stage_files(path.parent) as staging_directory,
        zipfile.ZipFile(staging_directory / path.name, "w") as archive,
    ):
        entries = []
        for scene_index, scene in enumerate(map(Scene.to_training_input, scenes)):
            for mask_name in MASK_NAMES:
                if (mask := getattr(scene, mask_name)) is not None:
                    encoded = cv2.imencode(".png", mask, [cv2.IMWRITE_PNG_COMPRESSION, 6])[1]
                    archive.writestr(f"{scene_index}.{mask_name}", encoded.tobytes())
            for modality in BAND_COUNTS:
                if (image := getattr(scene, modality)) is not None:
                    encoded = cv2.imencode(
                        ".webp", image[..., ::-1], [cv2.IMWRITE_WEBP_QUALITY, QUALITY]
                    )[1]
                    archive.writestr(f"{scene_index}.{modality}", encoded.tobytes())
            entries.append(
                {
                    "name": scene.name,
                    "source": scene.source,
                    "pixel_m": scene.pixel_m,
                    "boxes_only": scene.boxes_only,
                    "is_network_input": scene.is_network_input,
                    "sampling_weight": scene.sampling_weight,
                    "labels": [
                        (
                            label.class_id,
                            label.vertices.round(2).tolist(),
                            bool(label.ignored),
                            label.is_box,
                        )
                        for label in scene.labels
                    ],
                    "lookalikes": [focus.tolist() for focus in scene.hard_negatives],
                    "crossings": [endpoints.tolist() for endpoints in scene.crossings],
                }
            )
        archive.writestr(INDEX_FILE, json.dumps(entries), zipfile.ZIP_DEFLATED)


def read_pack(path: Path) -> list[Scene]:
    scenes = []
    try:
        with zipfile.ZipFile(path) as archive:
            members = set(archive.namelist())
            for scene_index, entry in enumerate(json.loads(archive.read(INDEX_FILE))):
                for modality, band_count in BAND_COUNTS.items():
                    member = f"{scene_index}.{modality}"
                    entry[modality] = (
                        decode_image(archive.read(member), band_count, str(path))
                        if member in members
                        else None
                    )
                for mask_name in MASK_NAMES:
                    if (member := f"{scene_index}.{mask_name}") in members:
                        entry[mask_name] = decode_image(archive.read(member), 1, str(path))[..., 0]
                entry["labels"] = [
                    Label(class_id, np.array(vertices), ignored, *(is_box or [entry["boxes_only"]]))
                    for class_id, vertices, ignored, *is_box in entry["labels"]
                ]
                entry["hard_negatives"] = list(map(np.array, entry.pop("lookalikes", [])))
                entry["crossings"] = list(np.array(entry.get("crossings", [])))
                scenes.append(Scene(**entry))
    except (zipfile.BadZipFile, KeyError, ValueError) as error:
        raise UnusableTrainingDataError(
            f"{path} is not a training pack ({error}); create the pack again.",
            cli_hint="with 'dbf-yolo pack'",
        ) from error
    return scenes
