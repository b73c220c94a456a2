"""The engine as a child process of QGIS: a job as JSON on stdin, events as JSON lines on stdout."""

from __future__ import annotations

import json
import sys
from dataclasses import asdict, astuple

from .core.errors import DbfYoloError, MissingLibraryError, translate_errors
from .core.process_settings import configure_engine_process
from .core.results import Feedback, Result
from .core.task_results import Preview
from .core.tasks import TASKS


def emit_event(event: str, **payload: object) -> None:
    print(json.dumps({"event": event, **payload}), flush=True)


class EventFeedback(Feedback):
    def __init__(self, wants_previews: bool) -> None:
        self.wants_previews = wants_previews

    def note(self, message: str) -> None:
        emit_event("note", message=message)

    def progress(self, done: int, total: int) -> None:
        emit_event("progress", done=done, total=total)

    def preview(self, partial_result: Result) -> None:
        from .detection.outputs import build_target_table

        table = build_target_table(partial_result)
        columns = [[geometry.wkt for geometry in table.geometries]]
        columns += [values.tolist() for values in table.columns.values()]
        preview = Preview(
            [list(row) for row in zip(*columns, strict=True)],
            [list(astuple(region)) for region in partial_result.coverage_regions],
            partial_result.crs,
            partial_result.provenance,
        )
        emit_event("preview", preview=vars(preview))


def main(task_name: str, *flags: str) -> None:
    """Run one task; the flag --previews enables preview events.

    If QGIS exits, the next event fails on the closed pipe, so no orphan process remains.
    """
    configure_engine_process()
    task = TASKS[task_name]
    try:
        with translate_errors():
            job = task.parse_job(json.loads(sys.stdin.read()))
            result = task.run(job, EventFeedback("--previews" in flags))
    except MissingLibraryError as error:
        emit_event("missing", message=str(error))
    except DbfYoloError as error:
        emit_event("error", message=str(error))
    else:
        emit_event("done", result=asdict(result))
