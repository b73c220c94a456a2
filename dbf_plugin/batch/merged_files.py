"""Writes a batch's merged result: one file, or for a time series one for each date."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np
import shapely

from ..core.appearance import CLASS_LEGEND, build_qml
from ..core.batch_job import MERGED_STEM, PAIRS_DIRECTORY, BatchJob
from ..core.errors import UnusableLayerError
from ..core.formats import TARGETS_LAYER
from ..core.layer_uri import build_layer_uri
from ..core.locking import lock_output
from ..inventory.identifiers import assign_target_ids
from ..inventory.sites import assign_site_ids
from ..vector.attributes import compute_filter_mask, count_by_class, get_class_ids
from ..vector.carry_over import carry_over_decisions, select_decisions
from ..vector.table import Table, read_table
from ..vector.writer import translate_write_errors, write_table
from .manifest import Manifest
from .merging import merge_results
from .pair_run import PairFiles, PairReport
from .summary import describe_result
from .time_series import get_result_date, has_undated_repeat, is_time_series


def write_merged_files(
    reports: list[PairReport], job: BatchJob, directory: Path, manifest: Manifest
) -> tuple[list[Path], list[str]]:
    """Return the paths, the latest date last, and the lines that describe them."""
    reports = [report for report in reports if report.counts]
    if not reports:
        return [], []
    records = [report.provenance for report in reports]
    is_split = is_time_series(records)
    reports_by_date = defaultdict(list)
    for report in reports:
        date = (get_result_date(report.provenance) or "") if is_split else ""
        reports_by_date[date].append(report)

    lines, merged_paths = [], []
    dates = sorted(set(filter(None, map(get_result_date, records))))
    if is_split:
        lines.append("The pairs cover the same ground on several dates, so each has its own file.")
    elif len(dates) > 1:
        lines.append(f"The pairs form a mosaic of dates from {dates[0]} to {dates[-1]}.")
    if has_undated_repeat(records):
        lines.append("Some pairs cover the same ground and have no date; they are merged as one.")
    for date, date_reports in sorted(reports_by_date.items()):
        suffix = f"_{date or 'undated'}" if is_split else ""
        merged_paths.append(path := directory / f"{MERGED_STEM}{suffix}.gpkg")
        with lock_output(path):
            lines += _write_merged_file(date_reports, path, job, manifest)
    for path in manifest.list_paths():
        if path.suffix == ".gpkg" and path not in merged_paths:
            lines += _delete_outdated_file(path, manifest)
    return merged_paths, lines


def _write_merged_file(
    reports: list[PairReport], path: Path, job: BatchJob, manifest: Manifest
) -> list[str]:
    pairs_directory = path.parent / PAIRS_DIRECTORY
    merged, coverage = merge_results(
        [PairFiles(pairs_directory, report.pair.file_name).result for report in reports],
        job.keep_low_scores,
    )
    lines, carried_count = [], 0
    previous = _read_previous_result(path)
    # The decisions in an unedited file came from the pairs, which may have changed them since.
    is_edited = previous is not None and not manifest.is_unedited(path)
    if previous and is_edited and (decision_count := select_decisions(previous).row_count):
        area = shapely.union_all(coverage.geometries)
        merged, carried_count = carry_over_decisions(
            merged, _select_current_dates(previous, reports), area
        )
        lines.append(f"Review decisions carried over: {carried_count} of {decision_count}.")
    merged = assign_site_ids(assign_target_ids(merged, previous))
    with manifest.record_write(path, job.overwrite):
        write_table(merged, path, TARGETS_LAYER, None, build_qml("class", CLASS_LEGEND), coverage)
    if carried_count:
        manifest.mark_as_edited(path)
    class_ids = get_class_ids(merged)
    counts = count_by_class(class_ids[compute_filter_mask(merged, class_ids)])
    return [describe_result(counts, merged.provenance, path), *lines]


def _read_previous_result(path: Path) -> Table | None:
    with suppress(UnusableLayerError):
        table = read_table(build_layer_uri(path, TARGETS_LAYER))
        get_class_ids(table)  # raises unless the layer holds targets
        return table
    return None


def _select_current_dates(previous: Table, reports: list[PairReport]) -> Table:
    """Drop the rows of optical dates that the batch no longer has; a decision holds for one."""
    dates = {get_result_date(report.provenance) for report in reports}
    if (values := previous.get_column("opt_date")) is None:
        return previous
    return previous.select_rows(np.array([not date or date in dates for date in values], bool))


def _delete_outdated_file(path: Path, manifest: Manifest) -> list[str]:
    """An edited file is kept, and from then on belongs to the user."""
    is_kept = path.exists() and not manifest.is_unedited(path)
    if not is_kept:
        with translate_write_errors(path):
            path.unlink(missing_ok=True)
    manifest.forget_path(path)
    return [f"{path} is outdated, and was kept because it has been edited."] if is_kept else []
