"""Counts the detections that screening keeps: python -m benchmarks.screening DATA [MODEL]."""

import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from dbf_plugin.backends.selection import open_backend
from dbf_plugin.core.classes import CLASS_NAMES
from dbf_plugin.core.model import open_model
from dbf_plugin.core.process_settings import count_usable_cores
from dbf_plugin.datasets.open_data import read_open_data
from dbf_plugin.datasets.scene import Scene
from dbf_plugin.evaluation.metrics import match_detections
from dbf_plugin.evaluation.predictions import convert_targets, run_on_scene
from dbf_plugin.geometry.boxes import compute_containment

from .accuracy import LABELS_DIRECTORY, list_cases

MIN_CONTAINMENT = 0.5
RIVER_VIEW_INTERVAL = 3  # each location is in about three views
CONDITIONS = {
    "Both sensors": ("pairs", "fusion VH", "cities"),
    "Optical alone": ("pairs optical", "ports", "rivers"),
    "SAR alone": ("pairs sar", "fusion VH sar", "cities sar", "dssdd VH"),
    "Simulated cloud": ("pairs cloud", "fusion VH cloud", "cities cloud"),
}


def print_retention(cases: dict[str, list[Scene]], model_path: str | None) -> None:
    model = open_model(model_path)
    backend = open_backend(model, "cpu", count_usable_cores(), print)

    def count_detections(scene: Scene) -> Counter[tuple[int, bool, bool]]:
        """Count by class id, whether it matches a label, and whether the default run has it."""
        exhaustive, screened = (
            convert_targets(run_on_scene(scene, model, backend, exhaustive=flag).targets, scene)
            for flag in (True, False)
        )
        containment = compute_containment(exhaustive.boxes_xyxy[:, None], screened.boxes_xyxy)
        is_same_class = exhaustive.class_ids[:, None] == screened.class_ids
        is_kept = np.any((containment > MIN_CONTAINMENT) & is_same_class, 1)
        is_true = np.zeros(len(exhaustive), bool)
        for class_id in range(len(CLASS_NAMES)):
            is_true[match_detections(scene, exhaustive, class_id).true_positives] = True
        columns = (exhaustive.class_ids, is_true, is_kept)
        return Counter(zip(*(column.tolist() for column in columns), strict=True))

    print("| Condition | Class | Detections kept | True positives kept |\n" + "|---" * 4 + "|")
    for title, names in CONDITIONS.items():
        scenes = [
            scene
            for name in names
            for scene in cases[name][:: RIVER_VIEW_INTERVAL if name == "rivers" else 1]
        ]
        with ThreadPoolExecutor(count_usable_cores()) as pool:
            counts = sum(pool.map(count_detections, scenes), Counter[tuple[int, bool, bool]]())
        for class_id, name in enumerate(CLASS_NAMES):
            true_kept, true_lost = counts[class_id, True, True], counts[class_id, True, False]
            kept = true_kept + counts[class_id, False, True]
            lost = true_lost + counts[class_id, False, False]
            print(
                f"| {title} | {name} | {kept} of {kept + lost} | "
                f"{true_kept} of {true_kept + true_lost} |",
                flush=True,
            )


if __name__ == "__main__":
    data_directory = Path(sys.argv[1])
    validation = read_open_data(data_directory / "open", LABELS_DIRECTORY, validation=True)
    print_retention(list_cases(data_directory, validation), next(iter(sys.argv[2:]), None))
