"""Exports labeled imagery as paired training chips, with a spatial train/test split."""

import shutil
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import rasterio
import shapely
from rasterio import features

from ..arrays import Array
from ..core.classes import BRIDGE, BRIDGE_MARGIN_M
from ..core.errors import NoOverlapError, UnusableLayerError, UnwritableOutputError
from ..core.model import open_model
from ..core.results import Feedback
from ..core.review import ACCEPTED, REJECTED
from ..core.staging import WORKSPACE_PREFIX, stage_files
from ..core.task_jobs import ChipsJob
from ..core.task_results import ChipsResult
from ..geometry.grid import CELL_PX, Window
from ..preprocessing.imagery import Imagery, open_imagery
from ..preprocessing.layout import Layout
from ..preprocessing.patch import read_network_input
from ..vector.aoi import read_processed_area
from ..vector.attributes import (
    compute_filter_mask,
    get_class_ids,
    get_decision_mask,
    get_scores,
    project_to_grid,
)
from ..vector.table import Table, read_table
from ..vector.writer import translate_write_errors
from .annotations import Label, clip_labels, convert_to_labels
from .chips import write_chip, write_manifest
from .scene import Scene

# The larger size contains a whole port; a small area needs the smaller one to be split.
CHIP_SIZES_PX = (512, 256)
MIN_CHIP_COUNT = 12


class _Split(NamedTuple):
    """Whatever lies wholly east (axis 0) or south (axis 1) of `position` is held out."""

    axis: int
    position: int

    def is_held_out(self, boxes: Array) -> Array:
        return np.asarray(boxes[:, self.axis] >= self.position)


def export_chips(job: ChipsJob, feedback: Feedback) -> ChipsResult:
    output = Path(job.output)
    with translate_write_errors(output):
        for stale_workspace in output.glob(f"{WORKSPACE_PREFIX}*"):  # left by a canceled export
            shutil.rmtree(stale_workspace)
        if output.exists() and any(output.iterdir()):
            raise UnwritableOutputError(f"{output} is not empty; choose a new directory.")
    resolution_m = open_model(job.imagery.model).description.resolution_m
    with ExitStack() as resources:
        imagery = open_imagery(job.imagery, resolution_m, resources, feedback.note)
        layout, table = imagery.layout, read_table(job.labels)
        has_area = job.imagery.extent is not None or job.imagery.aoi is not None
        # Only the area that the run processed can have been reviewed.
        if not has_area and (run_area := read_processed_area(table)):
            reviewed_area = layout.processed_area.intersection(
                run_area.project_to_grid(layout.grid, layout.processed_area)
            )
            layout = replace(layout, processed_area=reviewed_area)
            imagery = replace(imagery, layout=layout)
        labels, is_detected, hard_negatives = _read_labels(table, job, layout)
        boxes = shapely.box(*np.array([label.box for label in labels]).T)
        target_boxes = boxes[[not label.ignored for label in labels]]
        annotated_points = np.concatenate([shapely.centroid(target_boxes), hard_negatives])
        split = _choose_split(shapely.bounds(target_boxes), job)
        windows = _select_windows(layout, None if has_area else annotated_points, split)
        test_mask = split.is_held_out(windows)
        is_test_target = split.is_held_out(shapely.bounds(target_boxes))
        detected_fraction = float(np.mean(is_detected[is_test_target]))

        chip_polygons = shapely.box(*windows.T)
        label_index, hard_negative_index = shapely.STRtree(boxes), shapely.STRtree(hard_negatives)
        training_label_indices = set(label_index.query(chip_polygons[~test_mask])[1].tolist())
        entries: dict[str, object] = {}
        with translate_write_errors(output):
            output.mkdir(parents=True, exist_ok=True)
            with stage_files(output) as staging_directory:
                for chip_number, (bounds, chip_polygon, is_test) in enumerate(
                    zip(windows, chip_polygons, test_mask, strict=True), 1
                ):
                    # A target that straddles the split is trained on: ignore it in test chips.
                    chip_labels = [
                        replace(labels[i], ignored=True)
                        if is_test and i in training_label_indices
                        else labels[i]
                        for i in sorted(label_index.query(chip_polygon))
                    ]
                    points = shapely.get_coordinates(
                        hard_negatives[hard_negative_index.query(chip_polygon)]
                    )
                    if chip := _read_chip(imagery, Window(*bounds.tolist()), chip_labels, points):
                        entries[chip.name] = write_chip(
                            staging_directory, "test" if is_test else "train", chip
                        )
                    feedback.progress(chip_number, len(windows))
                write_manifest(
                    staging_directory,
                    resolution_m,
                    layout.grid.crs.to_string(),
                    entries,
                    detected_fraction,
                )
                train_count, test_count = (
                    len(list(staging_directory.glob(f"rgb/images/{split}/*")))
                    for split in ("train", "test")
                )
    return ChipsResult(
        f"Saved {train_count:,} training and {test_count:,} held-out chips, "
        f"with {len(target_boxes):,} targets ({is_test_target.mean():.0%} held out), in {output}.",
        train_count,
        test_count,
    )


def _read_labels(table: Table, job: ChipsJob, layout: Layout) -> tuple[list[Label], Array, Array]:
    """Return the labels, which of the unignored are unedited detections, and the rejected centers.

    A review's undecided targets are ignored.
    """
    class_ids, geometries = (
        get_class_ids(table, job.class_field, job.single_class),
        project_to_grid(table, layout.grid),
    )
    if (shapely.get_dimensions(geometries) == 0).any():
        raise UnusableLayerError(
            f"{table.name} contains points, which have no size; draw each target as a polygon."
        )
    accepted, rejected = get_decision_mask(table, ACCEPTED), get_decision_mask(table, REJECTED)
    is_review = bool((accepted | rejected).any())
    is_inside = shapely.intersects(layout.processed_area, geometries)
    is_deck = np.zeros(table.row_count, bool)
    if (lengths := table.get_column("length_m")) is not None:  # a deck, which lacks the margin
        is_deck = np.isfinite(np.array(lengths, float)) & (class_ids == BRIDGE)
        margin_px = BRIDGE_MARGIN_M / layout.grid.resolution_m
        geometries[is_deck] = shapely.buffer(geometries[is_deck], margin_px, join_style="mitre")
    is_detected = np.isfinite(get_scores(table))
    if (detected_boxes := table.get_column("found_box")) is not None:
        is_detected &= ~detected_boxes.astype(bool)
    rows = np.flatnonzero(is_inside & compute_filter_mask(table, class_ids))
    labels = convert_to_labels(
        geometries[rows], class_ids[rows], layout.grid.resolution_m, is_deck[rows]
    )
    for index in np.flatnonzero(is_review & ~accepted[rows]):
        labels[index] = replace(labels[index], ignored=True)
    if all(label.ignored for label in labels):
        raise NoOverlapError(
            f"{table.name} has no {'accepted ' * is_review}targets on the imagery within the area; "
            "accept or draw some (tanks under 30 m are ignored), and check the CRSs."
        )
    is_detected = is_detected[rows][[not label.ignored for label in labels]]
    return labels, is_detected, shapely.centroid(geometries[is_inside & rejected])


def _select_windows(layout: Layout, annotated_points: Array | None, split: _Split) -> Array:
    """Tile the processed area, keeping only chips with `annotated_points` if there are any."""
    bounds = Window.from_box(np.array(layout.processed_area.bounds))
    for size_px in CHIP_SIZES_PX:
        origin = list(bounds[:2])
        origin[split.axis] -= (
            origin[split.axis] - split.position
        ) % size_px  # an edge on the split
        x, y = np.meshgrid(
            np.arange(origin[0], bounds.right, size_px),
            np.arange(origin[1], bounds.bottom, size_px),
        )
        windows = np.stack([x, y, x + size_px, y + size_px], 2).reshape(-1, 4)
        chip_polygons = shapely.box(*windows.T)
        keep_mask = shapely.intersects(
            layout.processed_area, shapely.buffer(chip_polygons, -1, join_style="mitre")
        )
        if annotated_points is not None:
            keep_mask &= np.isin(
                np.arange(len(chip_polygons)),
                shapely.STRtree(chip_polygons).query(annotated_points)[1],
            )
        if keep_mask.sum() >= MIN_CHIP_COUNT:
            break
    selected_windows: Array = windows[keep_mask]
    return selected_windows


def _choose_split(target_boxes: Array, job: ChipsJob) -> _Split:
    """Return the line that holds out the fraction of targets nearest to `job.held_out`."""
    candidates = []
    for axis in (0, 1):
        starts = np.sort(target_boxes[:, axis])
        positions = np.unique(starts // CELL_PX).astype(int) * CELL_PX
        fractions = 1 - starts.searchsorted(positions) / len(starts)
        candidates += [
            # Of equally good lines, one across the longer axis separates the sets better.
            (round(abs(fraction - job.held_out), 2), -np.ptp(starts), _Split(axis, position))
            for position, fraction in zip(positions.tolist(), fractions, strict=True)
            if fraction < 1
        ]
    if not candidates:
        raise UnusableLayerError(
            f"The targets of {job.labels} lie within {CELL_PX} pixels of each other, so none can "
            "be held out; label an area that is at least 2 km across."
        )
    return min(candidates)[-1]


def _read_chip(
    imagery: Imagery, window: Window, labels: list[Label], hard_negatives: Array
) -> Scene | None:
    pixels, origin = (
        read_network_input(imagery.optical, imagery.sar, window).to_pixels(),
        np.array(window[:2]),
    )
    # Mask unlabeled pixels outside the area, so that they are not trained as background.
    to_grid = rasterio.Affine.translation(*origin)
    pixels[features.geometry_mask([imagery.layout.processed_area], pixels.shape[:2], to_grid)] = 0
    if not pixels.any():
        return None
    translated_labels = [replace(label, vertices=label.vertices - origin) for label in labels]
    west, north = imagery.layout.grid.to_map(origin)
    return Scene(
        f"{west:.0f}_{north:.0f}",
        "chips",
        imagery.layout.grid.resolution_m,
        pixels[..., :3],
        pixels[..., 3:],
        clip_labels(translated_labels, np.array([window.width, window.height])),
        list(hard_negatives - origin),
    )
