"""Measures how well `compare` tells change from no change, and times the inventory commands."""

import argparse
import resource
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from subprocess import DEVNULL, run

import cv2
import numpy as np
import rasterio
import shapely
from pyproj import CRS
from rasterio import Affine, features

from dbf_plugin.arrays import Array
from dbf_plugin.core.classes import CLASS_NAMES, TANK
from dbf_plugin.core.inventory_jobs import NEW, REMOVED, UNOBSERVED, CompareJob
from dbf_plugin.core.job import Job
from dbf_plugin.core.results import Feedback
from dbf_plugin.detection.pipeline import run_detection
from dbf_plugin.geometry.crs import WGS84
from dbf_plugin.geometry.polygons import build_circle
from dbf_plugin.inventory.compare_task import compare_results
from dbf_plugin.inventory.result import read_result
from dbf_plugin.vector.table import Table, read_table
from dbf_plugin.vector.writer import write_table

SHIFT_PX = (1.7, -1.2)
PAINTED_TANK_STEP = 5  # every fifth tank is painted out, whatever its score
SHADOW_PX = 2
TARGET_COUNTS = (5_000, 50_000)
# Takes an image (height, width, band), its modality, transform and CRS; returns a new image.
Edit = Callable[[Array, str, Affine, CRS], Array]


def detect(
    optical: Path, sar: Path, output: Path, model: Path | None, cloud_mask: Path | None = None
) -> Path:
    job = Job(optical, sar, output, model=model, cloud_mask=cloud_mask)
    run_detection(job, Feedback())
    return output


def compare(before: Path, after: Path) -> Table:
    job = CompareJob(before, after, after.with_name("changes.gpkg"), overwrite=True)
    return read_table(compare_results(job, Feedback()).layer_uri)


def print_false_changes(title: str, pairs: list[tuple[Path, Path]]) -> None:
    counts = Counter(change for pair in pairs for change in compare(*pair).columns["change"])
    changed_count = counts[NEW] + counts[REMOVED]
    print(
        f"{title}: {changed_count} of {counts.total()} reported changed "
        f"({changed_count / max(counts.total(), 1):.1%}), {counts[UNOBSERVED]} unobserved"
    )


def measure_cities(data: Path, directory: Path, model: Path | None) -> None:
    """Count every change as false, although a few may be real."""
    pairs = []
    for optical in sorted((data / "open/cities").glob("*_optical_t1.tif")):
        city = optical.name.partition("_")[0]
        sar = min(optical.parent.glob(f"{city}_sar_*_t1.tif"))
        before, after = (
            detect(
                optical.with_name(optical.name.replace("_t1", date)),
                sar.with_name(sar.name.replace("_t1", date)),
                directory / f"{city}{date}.gpkg",
                model,
            )
            for date in ("_t1", "_t2")
        )
        pairs.append((before, after))
    print_false_changes(f"{len(pairs)} cities on two dates", pairs)


def write_second_date(source: Path, directory: Path, edit: Edit | None) -> tuple[Path, Path]:
    """Apply `edit` to the pair in `source`, then shift it, change its tone and add noise."""
    directory.mkdir()
    rng, paths = np.random.default_rng(0), []
    for modality in ("optical", "sar"):
        with rasterio.open(source / f"{modality}.tif") as raster:
            stored, profile = raster.read().transpose(1, 2, 0), raster.profile
        image = stored.astype(np.float32)
        if edit:
            image = edit(image, modality, profile["transform"], CRS(profile["crs"]))
        matrix = np.column_stack([np.eye(2), SHIFT_PX])
        image = np.atleast_3d(
            cv2.warpAffine(
                image, matrix, image.shape[1::-1], None, cv2.INTER_CUBIC, cv2.BORDER_REFLECT
            )
        ).clip(0)
        median = np.median(image)
        gains = rng.uniform(0.85, 1.0, image.shape[2])
        image = median * gains * (image / median) ** 0.85
        image *= rng.normal(1, 0.03 if modality == "optical" else 0.1, image.shape)
        if stored.dtype.kind != "f":
            image = image.round().clip(1, np.iinfo(stored.dtype).max)
        paths.append(directory / f"{modality}.tif")
        with rasterio.open(paths[-1], "w", **profile) as raster:
            raster.write(image.astype(stored.dtype).transpose(2, 0, 1))
    return paths[0], paths[1]


def measure_long_beach(data: Path, directory: Path, model: Path | None) -> Path:
    source = data / "long-beach"
    before = detect(source / "optical.tif", source / "sar.tif", directory / "before.gpkg", model)
    result = read_result(before)
    tanks = result.table.select_rows(result.keep_mask & (result.class_ids == TANK))
    painted = tanks.select_rows(np.arange(0, tanks.row_count, PAINTED_TANK_STEP))

    mask_path = directory / "cloud_mask.tif"

    def detect_second_date(name: str, edit: Edit | None = None) -> Path:
        optical, sar = write_second_date(source, directory / name, edit)
        return detect(optical, sar, directory / f"{name}.gpkg", model)

    def paint_out_tanks(
        method: str, image: Array, _modality: str, transform: Affine, crs: CRS
    ) -> Array:
        """Cover each tank and its shadow: by inpainting, or with a disc of the ground's median."""

        def rasterize(table: Table) -> Array:
            geometries = table.to_crs(crs).geometries
            mask: Array = features.rasterize(geometries, image.shape[:2], transform=transform)
            return mask.astype(np.uint8)

        def dilate(mask: Array, radius_px: int) -> Array:
            kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius_px + 1,) * 2)
            return cv2.dilate(mask.astype(np.uint8), kernel) > 0

        all_mask, painted_mask = rasterize(tanks), rasterize(painted)
        is_ground, is_other_tank = ~dilate(all_mask, SHADOW_PX), all_mask > painted_mask
        if method == "inpainting":
            mask = dilate(painted_mask, SHADOW_PX) & ~is_other_tank
            # All tanks are inpainted, so that a neighbor's roof does not bleed into the fill.
            filled = cv2.inpaint(
                image.astype(np.uint8), (~is_ground).astype(np.uint8), 3, cv2.INPAINT_TELEA
            )
            return np.where(mask[..., None], np.atleast_3d(filled), image)
        label_count, labels = cv2.connectedComponents(painted_mask)
        edited = image.copy()
        for label in range(1, label_count):
            ground = image[dilate(labels == label, 5 * SHADOW_PX) & is_ground]
            edited[dilate(labels == label, SHADOW_PX) & ~is_other_tank] = np.median(ground, axis=0)
        return edited

    def add_cloud(image: Array, modality: str, transform: Affine, crs: CRS) -> Array:
        """Cover the western half of the tanks, with an edge that fades over 30 pixels."""
        if modality == "sar":
            return image
        points = shapely.get_coordinates(shapely.centroid(tanks.to_crs(crs).geometries))
        edge_column = (np.median(points[:, 0]) - transform.c) / transform.a
        noise = np.random.default_rng(1).normal(size=(24, 24))
        texture = cv2.resize(noise, image.shape[1::-1], interpolation=cv2.INTER_CUBIC)
        opacity = ((edge_column - np.arange(image.shape[1]) + 15 * texture) / 30 + 0.5).clip(0, 1)
        with rasterio.open(
            mask_path, "w", "GTiff", *image.shape[1::-1], 1, crs, transform, "uint8"
        ) as raster:
            raster.write((opacity > 0.5).astype(np.uint8), 1)
        cloud = np.percentile(image, 99.5) * (1 + 0.05 * texture)
        clouded: Array = image + opacity[..., None] * (cloud[..., None] - image)
        return clouded.astype(np.float32)

    print_false_changes("Long Beach, perturbed", [(before, detect_second_date("perturbed"))])
    painted_ids = painted.columns["target_id"].astype(str)
    for method in ("disc", "inpainting"):
        after = detect_second_date(method, partial(paint_out_tanks, method))
        changes = compare(before, after).columns
        is_painted = np.isin(changes["id_bef"].astype(str), painted_ids)
        removed_count = (changes["change"][is_painted] == REMOVED).sum()
        print(
            f"Tanks painted out by {method}: {removed_count} of {painted.row_count} reported "
            f"removed; {dict(Counter(changes['reason'][is_painted]))}"
        )
    pair = write_second_date(source, directory / "cloudy", add_cloud)
    for name, cloud_mask in (("detected", None), ("specified", mask_path)):
        after = detect(*pair, directory / f"cloud_{name}.gpkg", model, cloud_mask)
        counts = Counter(compare(before, after).columns["change"])
        print(f"Half of the tanks under simulated cloud, mask {name}: {dict(counts)}")
    return before


def write_large_results(template_path: Path, directory: Path, target_count: int) -> list[Path]:
    """Write two dates of simulated farms around the real result, so that reports read imagery."""
    template = read_table(template_path)
    utm = CRS.from_epsg(32611)
    rng = np.random.default_rng(0)
    origin = shapely.get_coordinates(template.to_crs(utm).geometries).min(0)
    # Sites of 25 targets on a 700 m grid; one in ten consists of bridges, and one in 20 of ports.
    site_indices, member_indices = np.divmod(np.arange(target_count), 25)
    site_cells = np.stack(np.divmod(site_indices, int((target_count / 25) ** 0.5)), 1)
    centers = origin + 700 * site_cells + 90 * np.stack(np.divmod(member_indices, 5), 1)
    class_ids = np.select([site_indices % 10 == 1, site_indices % 20 == 2], [0, 1], TANK)
    diameters_m = rng.uniform(30, 70, target_count)
    columns = {name: np.resize(values, target_count) for name, values in template.columns.items()}
    columns |= {
        "class": np.array(CLASS_NAMES, object)[class_ids],
        "score": rng.uniform(0.5, 1, target_count),
        "diameter_m": np.where(class_ids == TANK, diameters_m, np.nan),
        "target_id": np.array([f"T-{index}" for index in range(target_count)], object),
        "site_id": np.full(target_count, None, object),
    }
    area = shapely.multipoints(centers).envelope.buffer(500, join_style="mitre")
    regions = {"sensors": np.array(["both"], object), "visibility": np.array(["clear"], object)}
    coverage = Table("coverage", np.array([shapely.multipolygons([area])]), regions, utm)
    provenance = {**template.provenance, "searched": coverage.to_crs(WGS84).geometries[0].wkt}
    paths = []
    for name, shift_m in (("before", 0), ("after", 12)):
        vertices = diameters_m[:, None, None] * build_circle(np.zeros(2), 1) + shift_m
        polygons = shapely.polygons(centers[:, None] + vertices)
        table = replace(
            template, geometries=polygons, columns=columns, crs=utm, provenance=provenance
        )
        paths.append(directory / f"{name}_{target_count}.gpkg")
        table = table.select_rows(rng.random(target_count) > 0.01)
        write_table(table, paths[-1], coverage=coverage)
    return paths


def time_command(title: str, *arguments: object) -> None:
    def get_cpu_seconds() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    start_cpu, start_time = get_cpu_seconds(), time.perf_counter()
    command = [sys.executable, "-m", "dbf_plugin", *map(str, arguments), "--overwrite"]
    run(command, check=True, stdout=DEVNULL)
    wall_s, cpu_s = time.perf_counter() - start_time, get_cpu_seconds() - start_cpu
    print(f"{title}: {wall_s:.1f} s wall, {cpu_s:.1f} s CPU")


def measure_times(template_path: Path, directory: Path) -> None:
    changes, report = directory / "changes.gpkg", directory / "report.html"
    for count in TARGET_COUNTS:
        before, after = write_large_results(template_path, directory, count)
        report_arguments = ["report", "--targets", after, "--output", report]
        for title, arguments in {
            "sites": ["sites", "--targets", after, "--output", directory / "sites.gpkg"],
            "compare": ["compare", "--before", before, "--after", after, "--output", changes],
            "report": report_arguments,
            "report with changes": [*report_arguments, "--changes", changes],
            "report with XLSX": [*report_arguments, "--tables", directory / "tables.xlsx"],
        }.items():
            time_command(f"{count:,} simulated targets, {title}", *arguments)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory with long-beach and open/cities")
    parser.add_argument("--model", type=Path, help="default: the bundled model")
    parser.add_argument("--output", type=Path, help="a new directory in which to keep the results")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temp_directory:
        directory = arguments.output or Path(temp_directory)
        directory.mkdir(exist_ok=True)
        template_path = measure_long_beach(arguments.data, directory, arguments.model)
        measure_cities(arguments.data, directory, arguments.model)
        measure_times(template_path, directory)


if __name__ == "__main__":
    main()
