"""The `report` task: writes the inventory of a result as HTML, and its tables as CSV or XLSX."""

from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from ..core.classes import CLASS_NAMES
from ..core.errors import UnusableLayerError
from ..core.inventory_jobs import ReportJob, ReportResult
from ..core.observation import format_km2
from ..core.provenance import COMPARISON_KEY, Provenance, get_observation, is_same_run
from ..core.results import Feedback, format_counts
from ..core.staging import stage_files
from ..inventory.result import project_searched_area
from ..vector.attributes import count_by_class, get_thresholds
from ..vector.guard import guard_outputs
from ..vector.table import Table
from ..vector.writer import translate_write_errors
from .chips import ChipRenderer, open_chip_renderer
from .inventory_page import InventoryPage
from .inventory_tables import CHANGES_TABLE_NAME, TABLE_NAMES, Inventory, build_tables
from .overview_map import STYLESHEET
from .page import describe_provenance, render_page, validate_report_path
from .tables import list_table_paths, write_tables

STEP_COUNT = 3


def write_report(job: ReportJob, feedback: Feedback) -> ReportResult:
    path = Path(job.output)
    validate_report_path(path, job.overwrite)
    table_names = [*TABLE_NAMES, *([CHANGES_TABLE_NAME] if job.changes else [])]
    table_paths = [
        file for name in job.tables for file in list_table_paths(Path(name), table_names)
    ]
    inputs = [job.targets, job.changes]
    with guard_outputs([path, *table_paths], inputs=inputs, overwrite=job.overwrite):
        inventory = Inventory.from_job(job)
        feedback.progress(1, STEP_COUNT)
        facts = _describe_inventory(inventory, job)
        tables = build_tables(inventory, facts)
        with ExitStack() as resources:
            renderer = resources.enter_context(
                open_chip_renderer(inventory.targets, job.optical, job.sar)
            )
            change_renderers = _open_change_renderers(inventory, job, renderer, resources)
            page = InventoryPage(inventory, tables, job, renderer, change_renderers)
            page.notes += _describe_omissions(inventory.targets.provenance)
            html = render_page(job.title, facts, page.render_body(), STYLESHEET)
        feedback.progress(2, STEP_COUNT)

        # No file is replaced until all are complete.
        with translate_write_errors(path), ExitStack() as stages:
            directories = {
                directory: stages.enter_context(stage_files(directory))
                for directory in {file.parent for file in (path, *table_paths)}
            }
            (directories[path.parent] / path.name).write_text(html, "utf-8")
            for table_path in map(Path, job.tables):
                write_tables(
                    directories[table_path.parent] / table_path.name, list(tables.values())
                )
        feedback.progress(STEP_COUNT, STEP_COUNT)

    provenance = inventory.targets.provenance
    exported_classes = provenance.get("exported", {}).get("classes", CLASS_NAMES)
    observation = get_observation(provenance)
    counts = format_counts(
        {
            name: count
            for name, count in count_by_class(inventory.shapes.class_ids).items()
            if count
            or (
                name in exported_classes
                and not (observation and observation.is_fully_unobserved(name))
            )
        }
    )
    return ReportResult(
        summary=" ".join([f"Wrote {path.name}: {counts or 'no targets'}.", *page.notes]),
        path=str(path),
        table_paths=list(map(str, table_paths)),
        chip_count=page.chip_count,
        notes=page.notes,
    )


def _describe_inventory(inventory: Inventory, job: ReportJob) -> dict[str, str]:
    table = inventory.result.table
    thresholds = dict(zip(CLASS_NAMES, get_thresholds(table, job.confidence).tolist(), strict=True))
    facts = describe_provenance({**table.provenance, "thresholds": thresholds})
    if observation := inventory.observation:
        facts["Ground searched"] = f"{format_km2(observation.area_km2)} km²"
    elif (area := project_searched_area(table, inventory.projection)) is not None:
        area_m2 = inventory.projection.measure_areas_m2(np.array([area]))[0]
        facts["Ground searched"] = f"{format_km2(area_m2 / 1e6)} km²"
    result = inventory.result
    facts["Review"] = (
        f"{result.is_accepted.sum():,} of {result.keep_mask.sum():,} listed targets accepted; "
        f"{result.is_rejected.sum():,} rejected and left out"
    )
    facts["Report"] = f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC, from {Path(table.name).name}"
    return facts


def _describe_omissions(provenance: Provenance) -> list[str]:
    notes = []
    if provenance.get("partial"):
        notes.append("The detection was not finished, so this inventory is incomplete.")
    exported = provenance.get("exported", {})
    if omitted := [
        name for name in CLASS_NAMES if name not in exported.get("classes", CLASS_NAMES)
    ]:
        notes.append(f"The result is an export without the class {' or '.join(omitted)}.")
    if exported.get("accepted_only"):
        notes.append("The result is an export of accepted targets only.")
    return notes


def _open_change_renderers(
    inventory: Inventory, job: ReportJob, renderer: ChipRenderer, resources: ExitStack
) -> dict[str, ChipRenderer]:
    """Return the renderers of "before" and "after"; `renderer` is that of the result's own date."""
    if inventory.changes is None:
        return {}
    comparison, provenance = (
        inventory.changes.provenance[COMPARISON_KEY],
        inventory.targets.provenance,
    )
    for own_epoch, other_epoch in (("after", "before"), ("before", "after")):
        if is_same_run(comparison[own_epoch], provenance):
            other = replace(inventory.targets, provenance=comparison[other_epoch])
            # A file beside the result cannot be both dates' imagery.
            search_beside = not _list_file_names(other) & _list_file_names(inventory.targets)
            other_renderer = resources.enter_context(
                open_chip_renderer(other, job.other_optical, job.other_sar, search_beside)
            )
            renderers = {own_epoch: renderer, other_epoch: other_renderer}
            return {epoch: renderers[epoch] for epoch in ("before", "after")}
    raise UnusableLayerError(
        f"{inventory.changes.name} does not compare {inventory.targets.name} with another date; "
        "compare that result again."
    )


def _list_file_names(table: Table) -> set[str]:
    inputs = table.provenance.get("inputs", {})
    return {name for record in inputs.values() for name in record["files"]}
