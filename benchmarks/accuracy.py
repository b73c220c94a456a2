"""Prints the model card's tables: python -m benchmarks.accuracy DATA DEVICE [MODEL]."""

import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely
from rasterio import features

from dbf_plugin.backends.selection import open_backend
from dbf_plugin.core import observation
from dbf_plugin.core.classes import BRIDGE, BRIDGE_MARGIN_M, PORT, TANK
from dbf_plugin.core.model import Model, open_model
from dbf_plugin.core.process_settings import count_usable_cores
from dbf_plugin.core.results import Result
from dbf_plugin.datasets.label_files import read_label_records
from dbf_plugin.datasets.open_data import read_open_data
from dbf_plugin.datasets.scene import CLEAR, CLOUD, Scene
from dbf_plugin.datasets.yolo import read_single_sensor_dataset
from dbf_plugin.evaluation.metrics import compute_average_precision, count_matches, match_detections
from dbf_plugin.evaluation.predictions import (
    add_simulated_cloud,
    convert_targets,
    detect_in_scene,
    run_on_scene,
    to_scene_pixels,
)
from dbf_plugin.geometry.boxes import contains_boxes
from dbf_plugin.geometry.detections import Detections
from dbf_plugin.geometry.footprints import decode_decks

from .repeats import count_distinct_targets

LABELS_DIRECTORY = Path(__file__).resolve().parent.parent / "labels"
BACKGROUND_PAIR_NAMES = ("216", "262", "270")  # pairs with almost no targets
# Pixel size in meters, and whether the images are SAR.
EXTERNAL_DATASETS = {
    "airbus-tanks": (4, False),
    "nwpu-bridges": (4, False),
    "rsar-bridges": (10, True),
}
# The title and class of each row, and the runs that it pools.
ROWS = (
    ("Bridges, rivers", BRIDGE, ["rivers"]),
    ("Bridges, ports and EuroSAT", BRIDGE, ["ports", "eurosat"]),
    ("Bridges, pairs", BRIDGE, ["pairs", "fusion VH", "cities"]),
    (
        "Bridges, pairs, optical alone",
        BRIDGE,
        ["pairs optical", "fusion VH optical", "cities optical"],
    ),
    (
        "Bridges, pairs, simulated overcast",
        BRIDGE,
        ["pairs cloud", "fusion VH cloud", "cities cloud"],
    ),
    ("Bridges, pairs, SAR alone", BRIDGE, ["pairs sar", "fusion VH sar", "cities sar"]),
    ("Bridges, fusion pairs, VH", BRIDGE, ["fusion VH"]),
    ("Bridges, fusion pairs, VV", BRIDGE, ["fusion VV"]),
    ("Bridges, fusion pairs, VH alone", BRIDGE, ["fusion VH sar"]),
    ("Bridges, fusion pairs, VV alone", BRIDGE, ["fusion VV sar"]),
    ("Bridges, NWPU", BRIDGE, ["nwpu-bridges"]),
    ("Bridges, RSAR, SAR alone", BRIDGE, ["rsar-bridges"]),
    ("Ports, optical", PORT, ["ports", "eurosat", "pairs", "cities", "normalized", "rivers"]),
    ("Ports, VH alone", PORT, ["dssdd VH"]),
    ("Ports, VV alone", PORT, ["dssdd VV"]),
    ("Tanks, pairs", TANK, ["pairs"]),
    ("Tanks, pairs, optical alone", TANK, ["pairs optical"]),
    ("Tanks, pairs, SAR alone", TANK, ["pairs sar"]),
    ("Tanks, all sites", TANK, ["ports", "eurosat", "pairs", "cities", "fusion VH", "rivers"]),
    ("Tanks, Airbus", TANK, ["airbus-tanks"]),
)
CLEAR_SKY_RUNS = ("ports", "pairs", "cities", "normalized", "fusion VH", "rivers")


class Run(NamedTuple):
    scene: Scene
    detections: Detections
    result: Result | None  # None for a scene that is already normalized


def list_cases(data_directory: Path, validation: list[Scene]) -> dict[str, list[Scene]]:
    cases: dict[str, list[Scene]] = {}
    for scene in validation:
        name = "normalized" if scene.is_network_input else scene.source
        name += f" {scene.polarization}" if scene.source in ("fusion", "dssdd") else ""
        variants = {name: scene}
        if scene.optical is not None and scene.sar is not None:
            variants[f"{name} sar"] = replace(scene, optical=None)
            if name != "fusion VV":
                variants[f"{name} optical"] = replace(scene, sar=None)
                variants[f"{name} cloud"] = add_simulated_cloud(scene)
        for key, variant in variants.items():
            cases.setdefault(key, []).append(variant)
    for name, (pixel_m, is_sar) in EXTERNAL_DATASETS.items():
        cases[name] = read_single_sensor_dataset(
            data_directory / "evaluation" / name, is_sar, pixel_m
        )
    return cases


def create_runner(model: Model, device: str) -> Callable[[Iterable[Scene]], list[Run]]:
    backend = open_backend(model, device, count_usable_cores(), print)

    def run_scene(scene: Scene) -> Run:
        if scene.is_network_input:
            return Run(scene, detect_in_scene(scene, model, backend), None)
        result = run_on_scene(scene, model, backend, confidence=0)
        return Run(scene, convert_targets(result.targets, scene), result)

    return lambda scenes: list(ThreadPoolExecutor(count_usable_cores()).map(run_scene, scenes))


def print_detection_table(runs: dict[str, list[Run]], thresholds: tuple[float, ...]) -> None:
    print(
        "| Case | Instances | Distinct | Recall | Precision | F1 | AP30 | AP50 |\n"
        + "|---" * 8
        + "|"
    )
    for title, class_id, names in ROWS:
        pooled = [run[:2] for name in names for run in runs[name]]
        [counts] = count_matches(pooled, class_id, [thresholds[class_id]])
        figures = [counts.recall, counts.precision, counts.f1]
        figures += list(compute_average_precision(pooled, class_id, [0.3, 0.5]))
        scenes = [scene for scene, _ in pooled]
        distinct_count = (
            "" if names[0] in EXTERNAL_DATASETS else count_distinct_targets(scenes, class_id)
        )
        print(
            f"| {title} | {counts.instance_count} | {distinct_count} |",
            *(f"{value:.2f} |" for value in figures),
        )


def print_false_positives(runs: dict[str, list[Run]], thresholds: tuple[float, ...]) -> None:
    print("\n| Ground without targets | km² | False positives per 100 km² |\n|---|---|---|")
    backgrounds = {
        "Three pairs": [run for run in runs["pairs"] if run.scene.name in BACKGROUND_PAIR_NAMES],
        "EuroSAT": [run for run in runs["eurosat"] if not run.scene.labels],
        "Rivers": [run for run in runs["rivers"] if not run.scene.labels],
    }
    for title, background in backgrounds.items():
        area_km2 = sum(run.scene.size.prod() * run.scene.pixel_m**2 for run in background) / 1e6
        count = sum(
            count_matches([run[:2] for run in background], class_id, [threshold])[0].false_positives
            for class_id, threshold in enumerate(thresholds)
        )
        print(f"| {title} | {area_km2:,.0f} | {100 * count / area_km2:.1f} |")


def print_breakwaters(runs: list[Run], threshold: float) -> None:
    records, is_reported = read_label_records(LABELS_DIRECTORY), []
    for scene, detections, _ in runs:
        false_bridges = detections[match_detections(scene, detections, BRIDGE).false_positives]
        centers = false_bridges.centers[false_bridges.scores >= threshold]
        is_reported += [
            contains_boxes(box, centers).any()
            for record_type, box in records.get(scene.name, [])
            if record_type == "breakwater"
        ]
    print(
        f"\nBreakwaters and jetties reported as bridges: {sum(is_reported)} of {len(is_reported)}"
    )


def print_footprint_errors(runs: list[Run], thresholds: tuple[float, ...]) -> None:
    """Compare each true positive with the nearest label of its class."""
    errors: dict[str, list[float]] = {"Bearing, degrees": [], "Length, %": [], "Diameter, m": []}
    for scene, detections, result in runs:
        for class_id in (BRIDGE, TANK) if result else ():
            labels = [x for x in scene.labels if x.class_id == class_id and not x.ignored]
            for index in match_detections(scene, detections, class_id).true_positives:
                if not result or detections.scores[index] < thresholds[class_id]:
                    continue
                target, center = result.targets[index], detections.centers[index]
                label = min(labels, key=lambda x: np.hypot(*x.vertices.mean(0) - center))
                if target.diameter_m:
                    diameter_m = np.ptp(label.vertices, axis=0).mean() * scene.pixel_m
                    errors["Diameter, m"].append(abs(target.diameter_m - diameter_m))
                elif target.length_m and target.bearing is not None:
                    deck = decode_decks(label.box[None], label.encode_footprint()[None])
                    east, south = deck.directions[0]
                    difference = target.bearing - np.degrees(np.arctan2(east, -south))
                    errors["Bearing, degrees"].append(abs((difference + 90) % 180 - 90))
                    length_m = deck.lengths[0] * scene.pixel_m - 2 * BRIDGE_MARGIN_M
                    errors["Length, %"].append(100 * abs(target.length_m / length_m - 1))
    print("\n| Measure | True positives | Median error |\n|---|---|---|")
    for title, values in errors.items():
        print(f"| {title} | {len(values)} | {np.median(values or np.nan):.1f} |")


def print_cloud_agreement(title: str, runs: list[Run]) -> None:
    """A scene without a cloud mask is clear."""
    marked_km2, total_km2 = np.zeros(2), np.zeros(2)
    for scene, _, result in runs:
        if result:
            shape = tuple(scene.size[::-1])
            clouds = [
                shapely.transform(
                    shapely.from_wkt(region.wkt), partial(to_scene_pixels, scene=scene)
                )
                for region in result.coverage_regions
                if region.visibility == observation.CLOUD
            ]
            is_marked = features.rasterize(clouds, shape) if clouds else np.zeros(shape)
            truth = np.full(shape, CLEAR) if scene.cloud_mask is None else scene.cloud_mask
            for index, value in enumerate((CLOUD, CLEAR)):
                marked_km2[index] += is_marked[truth == value].sum() * scene.pixel_m**2 / 1e6
                total_km2[index] += np.sum(truth == value) * scene.pixel_m**2 / 1e6
    for name, marked, total in zip(("Thick cloud", "Clear"), marked_km2, total_km2, strict=True):
        if total:
            print(f"{name} marked as cloud, {title}: {marked / total:.1%} of {total:,.1f} km²")


def print_tables(runs: dict[str, list[Run]], thresholds: tuple[float, ...]) -> None:
    clear_sky_runs = [run for name in CLEAR_SKY_RUNS for run in runs[name]]
    print_detection_table(runs, thresholds)
    print_false_positives(runs, thresholds)
    print_breakwaters(clear_sky_runs + runs["dssdd VH"], thresholds[BRIDGE])
    print_footprint_errors(clear_sky_runs, thresholds)
    print()
    print_cloud_agreement("fusion pairs", runs["fusion VH"])
    print_cloud_agreement("pairs, ports and cities", runs["pairs"] + runs["ports"] + runs["cities"])


def main(data_directory: Path, device: str, model_path: str | None) -> None:
    model = open_model(model_path)
    validation = read_open_data(data_directory / "open", LABELS_DIRECTORY, validation=True)
    run_scenes = create_runner(model, device)
    cases = list_cases(data_directory, validation)
    print_tables({name: run_scenes(cases[name]) for name in cases}, model.description.thresholds)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], sys.argv[3] if len(sys.argv) > 3 else None)
