"""Runs a detection job. The dock, Processing, the CLI and the Python API all call this module."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import asdict, replace
from datetime import date
from typing import Protocol, runtime_checkable

import numpy as np

from ..arrays import Array
from ..backends.base import Backend
from ..backends.context_backend import open_cloud_backend, open_screen_backend
from ..backends.onnx_backend import Int8Backend
from ..backends.selection import open_backend, resolve_device
from ..core.classes import CLASS_NAMES
from ..core.job import Job
from ..core.model import Model, open_model
from ..core.redaction import redact_secrets
from ..core.results import Feedback, Result
from ..core.task_results import DetectResult
from ..geometry.crs import WGS84, Projection
from ..geometry.detections import Detections
from ..geometry.tiles import Tile
from ..preprocessing.imagery import Imagery, open_imagery
from ..raster.uris import to_printable
from ..vector.traces import TRACES_KEY
from .calibration import ScoreCalibration
from .clouds import CloudDetector
from .coverage import measure_observation, union_coverage
from .journal import Journal
from .nms import non_max_suppression
from .outputs import build_trace_record, guard_job_outputs, save_result
from .previews import PreviewThrottle
from .refinement import refine_boxes
from .run_record import build_provenance, get_min_scores, get_trace_floors
from .screening import MIN_SCREENED_AREA_PX, Screener
from .targets import georeference_coverage, georeference_targets
from .tile_detector import TileDetector, TileResult
from .verification import open_verifiers


@runtime_checkable
class Cluster(Protocol):
    """Runs detection on remote workers, and yields the results in the order of `tiles`."""

    name: str

    def detect_tiles(
        self, job: Job, model: Model, imagery: Imagery, tiles: list[Tile]
    ) -> Iterator[TileResult]: ...


def build_tile_detector(job: Job, model: Model, imagery: Imagery, backend: Backend) -> TileDetector:
    description = model.description
    thresholds = np.array(list(get_trace_floors(job, model).values()))
    bounds = imagery.layout.bounds
    screener = None
    is_screened = not job.exhaustive and bounds.width * bounds.height > MIN_SCREENED_AREA_PX
    # Only int8 reuses the screen's features, and a GPU is faster on whole tiles of one shape.
    if is_screened and model.screen_graph_path and isinstance(backend, Int8Backend):
        screen_backend = open_screen_backend(model, backend.thread_count)
        screener = Screener(screen_backend, description.screening_threshold)
    return TileDetector(
        imagery.optical,
        imagery.sar,
        backend,
        thresholds,
        bounds,
        CloudDetector(open_cloud_backend(), imagery.cloud_mask),
        screener,
        ScoreCalibration.from_description(description),
        open_verifiers(model),
    )


def run_detect_task(job: Job, feedback: Feedback) -> DetectResult:
    result = run_detection(job, feedback)
    return DetectResult(result.summary(), result.counts, result.provenance)


def run_detection(
    job: Job, feedback: Feedback, loaded: tuple[Model, Backend | Cluster] | None = None
) -> Result:
    """Run `job` and write its outputs. Pass `loaded` to reuse a model and backend across jobs."""
    with guard_job_outputs(job):
        return _detect_and_save(job, feedback, loaded)


def _detect_and_save(
    job: Job, feedback: Feedback, loaded: tuple[Model, Backend | Cluster] | None
) -> Result:
    model = loaded[0] if loaded else open_model(job.model)
    min_scores = np.array(list(get_min_scores(job, model).values()))
    notes: list[str] = []

    def record_note(message: str) -> None:
        notes.append(to_printable(redact_secrets(message)))
        feedback.note(notes[-1])

    def build_result(detections: Detections, tile_coverages: Sequence[Array]) -> Result:
        grid, area = layout.grid, layout.processed_area
        detections = detections.filter_by_score(min_scores)
        targets = georeference_targets(detections, area, grid, georeference)
        class_counts = Counter(target.kind for target in targets)
        coverage = union_coverage(tile_coverages, area)
        return Result(
            targets,
            georeference.crs.to_wkt(),
            backend.name,
            {class_name: class_counts[class_name] for class_name in CLASS_NAMES},
            *georeference_coverage(coverage, grid, georeference),
            measure_observation(coverage, area, grid.resolution_m),
            provenance,
        )

    with ExitStack() as resources:
        imagery = open_imagery(job, model.description.resolution_m, resources, record_note)
        layout, georeference = imagery.layout, imagery.rasters[0].georeference
        tiles = layout.list_tiles()
        if loaded:
            backend = loaded[1]
        else:
            device = resolve_device(job.device, len(tiles))
            backend = open_backend(model, device, len(tiles), record_note)
        record_note(f"Device: {backend.name}.")
        provenance = build_provenance(job, model, imagery, notes)

        journal = Journal(job, model, imagery)
        pending_tiles = [tile for tile in tiles if tile.core not in journal.results_by_core]
        completed_count = len(tiles) - len(pending_tiles)
        if completed_count:
            record_note(f"Resuming: {completed_count} of {len(tiles)} tiles were already finished.")
        feedback.progress(completed_count, len(tiles))
        detect_tiles = _open_tile_runner(model, imagery, backend, resources)
        tile_results = detect_tiles(job, pending_tiles)
        previews = PreviewThrottle(lambda *update: feedback.preview(build_result(*update)))
        add_preview = previews.add_tile if feedback.wants_previews else lambda _: None
        for tile_result in journal.results_by_core.values():
            add_preview(tile_result)
        for tile, tile_result in zip(pending_tiles, tile_results, strict=True):
            journal.record_tile(tile.core, tile_result)
            add_preview(tile_result)
            completed_count += 1
            feedback.progress(completed_count, len(tiles))
        previews.flush()

        detections, coverages = zip(
            *(journal.results_by_core[tile.core] for tile in tiles), strict=True
        )
        unscreened_job = replace(job, exhaustive=True)
        refined = refine_boxes(
            Detections.concatenate(detections),
            lambda passes: (x.detections for x in detect_tiles(unscreened_job, passes)),
            layout.bounds,
        )
        merged = non_max_suppression(refined)
        result = build_result(merged, coverages)
        if not job.keep_low_scores:
            provenance[TRACES_KEY] = build_trace_record(
                merged, layout.grid, get_trace_floors(job, model), provenance["thresholds"]
            )
        optical_dates = _read_optical_dates(result, imagery)

    provenance["observation"] = asdict(result.observation)
    result = save_result(result, job, optical_dates, record_note)
    journal.delete_file()
    return result


def _open_tile_runner(
    model: Model, imagery: Imagery, backend: Backend | Cluster, resources: ExitStack
) -> Callable[[Job, list[Tile]], Iterator[TileResult]]:
    """Return a function that runs tiles in parallel, and yields their results in order."""
    if isinstance(backend, Cluster):
        return lambda job, tiles: backend.detect_tiles(job, model, imagery, tiles)
    pool = ThreadPoolExecutor(backend.stream_count)
    resources.callback(pool.shutdown, cancel_futures=True)
    return lambda job, tiles: pool.map(
        build_tile_detector(job, model, imagery, backend).detect_tile, tiles
    )


def _read_optical_dates(result: Result, imagery: Imagery) -> Sequence[date | None]:
    if imagery.optical_dates is None:
        return ()
    grid = imagery.layout.grid
    centers = np.array([(target.lon, target.lat) for target in result.targets]).reshape(-1, 2)
    return imagery.read_optical_dates(grid.to_pixels(Projection(WGS84, grid.crs).forward(centers)))
