"""A dry run of a detection job: its inputs, area and tile count, without inference."""

from contextlib import ExitStack
from dataclasses import replace

from ..core.job import Job
from ..core.model import open_model
from ..core.results import Feedback
from ..core.task_results import PlanResult
from ..preprocessing.imagery import open_imagery


def plan_detection(job: Job, feedback: Feedback) -> PlanResult:
    """Validate the inputs as a run does. Notes go into the summary, not to `feedback`."""
    resolution_m = open_model(job.model).description.resolution_m
    lines: list[str] = []
    with ExitStack() as resources:
        imagery = open_imagery(replace(job, align=False), resolution_m, resources, lines.append)
    layout = imagery.layout
    tiles, processed_area = layout.list_tiles(), layout.processed_area
    area_km2 = processed_area.area * resolution_m**2 / 1e6
    area_text = f"{area_km2:,.1f} km²"
    if imagery.optical and imagery.sar:
        overlap_fraction = processed_area.intersection(layout.overlap).area / processed_area.area
        area_text += f", {overlap_fraction:.0%} under both images,"
    lines.append(f"{area_text} in {len(tiles):,} tile{'s' * (len(tiles) != 1)}.")
    pixel_count = sum(tile.window.width * tile.window.height for tile in tiles)
    return PlanResult("\n".join(lines), pixel_count / 1e6, area_km2)
