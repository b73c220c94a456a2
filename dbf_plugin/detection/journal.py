"""A log of completed tiles beside the output, from which an interrupted run resumes."""

import json
from contextlib import suppress
from pathlib import Path

import shapely

from ..core.formats import get_journal_path
from ..core.job import Job
from ..core.model import Model
from ..core.staging import stage_files
from ..geometry.detections import Detections
from ..geometry.grid import Window
from ..preprocessing.imagery import Imagery
from ..vector.writer import translate_write_errors
from .fingerprint import compute_fingerprint
from .tile_detector import TileResult


class Journal:
    """A header that identifies the run, then one JSON line per tile.

    If the job has no output, the results are held in memory only.
    """

    def __init__(self, job: Job, model: Model, imagery: Imagery) -> None:
        self.results_by_core: dict[Window, TileResult] = {}
        self._output = Path(job.output) if job.output else None
        if self._output is None:
            return
        self._path = get_journal_path(self._output)
        header = _build_header(job, model, imagery)
        lines = []
        with suppress(OSError):
            # Text after the last newline is an incomplete write.
            lines = self._path.read_text("ascii", "replace").split("\n")[:-1]
        if lines[:1] == [header]:
            with suppress(ValueError):
                for line in lines[1:]:
                    core, columns, coverage_wkts = json.loads(line)
                    self.results_by_core[Window(*core)] = TileResult(
                        Detections.from_columns(columns), shapely.from_wkt(coverage_wkts)
                    )
        # Written now, so that a read-only directory or a full disk fails before inference.
        with (
            translate_write_errors(self._output),
            stage_files(self._output.parent) as staging_directory,
        ):
            valid_lines = [header, *lines[1 : 1 + len(self.results_by_core)], ""]
            (staging_directory / self._path.name).write_text("\n".join(valid_lines), "ascii")

    def record_tile(self, core: Window, result: TileResult) -> None:
        self.results_by_core[core] = result
        if self._output:
            entry = [core, result.detections.to_columns(), shapely.to_wkt(result.coverage).tolist()]
            with (
                translate_write_errors(self._output),
                self._path.open("a", encoding="ascii") as file,
            ):
                print(json.dumps(entry), file=file)

    def delete_file(self) -> None:
        if self._output:
            self._path.unlink(missing_ok=True)


def _build_header(job: Job, model: Model, imagery: Imagery) -> str:
    """Include the bounds, which can change with files that the fingerprint omits (a .prj)."""
    return json.dumps(
        [compute_fingerprint(job, model, imagery.list_files()), imagery.layout.bounds]
    )
