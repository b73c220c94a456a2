"""Runs an engine task in a child process, which isolates its native libraries from QGIS."""

from __future__ import annotations

import json
import subprocess
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from qgis.core import QgsProcessingException, QgsProcessingFeedback
from qgis.PyQt.QtCore import Qt

from ...dbf_plugin.core.child_process import kill_process_tree, start_process
from ...dbf_plugin.core.job import to_json
from ...dbf_plugin.core.redaction import redact_secrets
from ...dbf_plugin.core.task_results import Preview
from ...dbf_plugin.core.tasks import TRAIN, JobT, ResultT, Task
from ..paths import PLUGIN_DIRECTORY
from .interpreter import INTERPRETER_VARIABLE, build_engine_missing_error, find_engine_python
from .proxy import get_proxy_variables


class CancelledError(Exception):
    """The user cancelled the task."""


def run_engine(
    task: Task[JobT, ResultT],
    job: JobT,
    feedback: QgsProcessingFeedback,
    on_preview: Callable[[Preview], None] | None = None,
) -> ResultT:
    """Block until `task` ends, and return its result.

    Raises CancelledError if `feedback` is cancelled, and QgsProcessingException on failure.
    """
    python, requires_torch = find_engine_python(), task.name == TRAIN.name
    if not python:
        raise build_engine_missing_error(requires_torch)
    output_tail: deque[str] = deque(maxlen=3)
    command = [python, str(PLUGIN_DIRECTORY / "engine_main.py"), task.name]
    if on_preview:
        command.append("--previews")
    with ExitStack() as stack:
        try:
            process = stack.enter_context(start_cancellable_process(command, feedback))
        except OSError as error:
            raise QgsProcessingException(
                f"{python} cannot be started ({error.strerror}); set another Python interpreter on "
                f"the dock's Engine tab, or in {INTERPRETER_VARIABLE}."
            ) from error
        assert process.stdin and process.stdout
        with suppress(OSError), process.stdin:  # an early exit is reported below
            process.stdin.write(to_json(job))
        for line in process.stdout:
            if not line.startswith('{"event"') or not line.endswith("\n"):
                output_tail.append(line.strip())
            elif (event := json.loads(line))["event"] == "done":
                return task.result_type(**event["result"])
            elif event["event"] == "preview" and on_preview:
                on_preview(Preview(**event["preview"]))
            else:
                _handle_event(event, feedback, requires_torch)
    raise_if_cancelled(feedback)
    raise QgsProcessingException(
        f"The engine ({python}) stopped unexpectedly: "
        f"{redact_secrets(' '.join(output_tail)) or 'it may have run out of memory'}"
    )


def raise_if_cancelled(feedback: QgsProcessingFeedback) -> None:
    if feedback.isCanceled():
        raise CancelledError


@contextmanager
def start_cancellable_process(
    command: Sequence[str], feedback: QgsProcessingFeedback
) -> Iterator[subprocess.Popen[str]]:
    """Yield a process that uses QGIS's proxy, and is killed when `feedback` is cancelled."""
    with start_process(command, get_proxy_variables()) as process:
        # This thread is blocked on stdout, so the slot must run in the cancelling thread.
        connection = feedback.canceled.connect(
            lambda: kill_process_tree(process), Qt.ConnectionType.DirectConnection
        )
        try:
            raise_if_cancelled(feedback)
            yield process
        finally:
            feedback.canceled.disconnect(connection)


def _handle_event(
    event: dict[str, Any], feedback: QgsProcessingFeedback, requires_torch: bool
) -> None:
    if event["event"] == "note":
        feedback.pushInfo(event["message"])
    elif event["event"] == "progress":
        feedback.setProgress(100 * event["done"] / event["total"])
    elif event["event"] == "missing":
        raise build_engine_missing_error(requires_torch)
    else:
        raise QgsProcessingException(event["message"])
