"""Runs each unfinished pair, then writes the summary and the merged result."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from ..backends.selection import open_backend
from ..core.batch_job import MERGED_STEM, PAIRS_DIRECTORY, SUMMARY_FILE, BatchJob, BatchResult
from ..core.locking import lock_output
from ..core.model import Model, open_model
from ..core.process_settings import count_usable_cores
from ..core.results import Feedback
from ..raster.environment import create_gdal_environment
from ..vector.guard import reject_inputs_as_outputs
from ..vector.writer import translate_write_errors
from .cluster import DaskCluster
from .manifest import Manifest
from .merged_files import write_merged_files
from .pair_list import URI_PATTERN, Pair, read_pairs
from .pair_run import DONE, FAILED, SKIPPED, PairFiles, PairReport, assign_file_names, run_pair
from .pairing import pair_directories
from .summary import write_summary

# The client opens every pair, even one whose tiles run on a cluster.
MAX_CONCURRENT_PAIRS = 8
STEPS_PER_PAIR = 100
PROGRESS_INTERVAL_S = 0.2


class _SharedProgress:
    """The steps that the pairs' threads have completed, for the main thread to report."""

    def __init__(self, pair_count: int) -> None:
        self.step_counts = [0] * pair_count
        self.is_canceled = False


class _PairFeedback(Feedback):
    def __init__(self, shared: _SharedProgress, pair_index: int) -> None:
        self._shared, self._pair_index = shared, pair_index

    def progress(self, done: int, total: int) -> None:
        if self._shared.is_canceled:
            raise KeyboardInterrupt
        self._shared.step_counts[self._pair_index] = STEPS_PER_PAIR * done // max(total, 1)


def run_batch(job: BatchJob, feedback: Feedback) -> BatchResult:
    directory = Path(job.output).absolute()
    pairs_directory, summary_path = directory / PAIRS_DIRECTORY, directory / SUMMARY_FILE
    model = open_model(job.model)
    if job.pairs:
        pairs = read_pairs(Path(job.pairs))
    else:
        optical, sar = (Path(path) if path else None for path in (job.optical, job.sar))
        pairs = pair_directories(optical, sar, directory)
    with translate_write_errors(directory):
        directory.mkdir(parents=True, exist_ok=True)

    with lock_output(summary_path):
        manifest = Manifest(directory)
        pairs = assign_file_names(pairs, pairs_directory)
        _reject_inputs_as_outputs(job, pairs, directory)
        for path in (summary_path, directory / f"{MERGED_STEM}.gpkg", *manifest.list_paths()):
            manifest.validate_replaceable(path, job.overwrite)
        with translate_write_errors(pairs_directory):
            pairs_directory.mkdir(exist_ok=True)
        reports = _run_pairs(pairs, job, model, pairs_directory, feedback)
        with manifest.record_write(summary_path, job.overwrite):
            write_summary(reports, summary_path)
        merged_paths, lines = write_merged_files(reports, job, directory, manifest)
    feedback.progress(_count_steps(pairs), _count_steps(pairs))

    counts = Counter(report.status for report in reports)
    statuses = ", ".join(f"{counts[status]:,} {status}" for status in (DONE, SKIPPED, FAILED))
    return BatchResult(
        "\n".join([f"Pairs: {statuses}.", *lines]),
        [str(path) for path in merged_paths],
        str(summary_path),
        counts[DONE],
        counts[SKIPPED],
        counts[FAILED],
    )


def _reject_inputs_as_outputs(job: BatchJob, pairs: list[Pair], directory: Path) -> None:
    outputs = [directory / SUMMARY_FILE, *directory.glob(f"{MERGED_STEM}*.gpkg")]
    outputs += [PairFiles(directory / PAIRS_DIRECTORY, pair.file_name).result for pair in pairs]
    images = [image for pair in pairs for image in (pair.optical, pair.sar)]
    geopackages = [image for image in images if str(image).lower().endswith(".gpkg")]
    reject_inputs_as_outputs(outputs, [job.pairs, job.aoi, *geopackages])


def _count_steps(pairs: list[Pair]) -> int:
    return (STEPS_PER_PAIR + 1) * len(pairs)  # the last step of each pair is its merge


def _run_pairs(
    pairs: list[Pair], job: BatchJob, model: Model, pairs_directory: Path, feedback: Feedback
) -> list[PairReport]:
    # Dask workers have their own working directory.
    is_local_aoi = job.aoi and not URI_PATTERN.match(str(job.aoi))
    template_job = replace(
        job.build_detection_job(pairs[0].optical, pairs[0].sar),
        model=job.model and model.directory,
        aoi=Path(str(job.aoi)).absolute() if is_local_aoi else job.aoi,
    )
    reports, shared = [], _SharedProgress(len(pairs))
    with ExitStack() as resources:
        cluster = DaskCluster(job.scheduler, resources) if job.scheduler else None
        backend = cluster or open_backend(model, job.device, count_usable_cores(), feedback.note)
        # With at least two threads, one pair's I/O overlaps with another's inference.
        thread_count = cluster.thread_count if cluster else max(2, count_usable_cores() // 2)
        pool = ThreadPoolExecutor(min(thread_count, MAX_CONCURRENT_PAIRS))
        resources.enter_context(create_gdal_environment())
        resources.callback(pool.shutdown, wait=not cluster, cancel_futures=True)
        resources.callback(setattr, shared, "is_canceled", True)

        def run_indexed_pair(index: int) -> PairReport:
            pair_feedback = _PairFeedback(shared, index)
            report = run_pair(
                pairs[index], template_job, pairs_directory, (model, backend), pair_feedback
            )
            shared.step_counts[index] = STEPS_PER_PAIR
            return report

        for future in [pool.submit(run_indexed_pair, index) for index in range(len(pairs))]:
            while wait([future], PROGRESS_INTERVAL_S).not_done:
                feedback.progress(sum(shared.step_counts), _count_steps(pairs))
            reports.append(report := future.result())
            message = "" if report.status == SKIPPED else report.message
            feedback.note(f"{report.pair.file_name}: {report.status}. {message}".strip())
            feedback.progress(sum(shared.step_counts), _count_steps(pairs))
    return reports
