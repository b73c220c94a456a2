"""Runs the installer in a thread of QGIS, because QGIS's Python may not start as a child."""

from __future__ import annotations

import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from qgis.core import QgsBlockingNetworkRequest, QgsProcessingFeedback
from qgis.PyQt.QtCore import QEventLoop, QUrl
from qgis.PyQt.QtNetwork import QNetworkRequest

from ...dbf_plugin.core.errors import translate_errors
from ...dbf_plugin.core.installer import install_engine
from ...dbf_plugin.core.installer_host import InstallerHost
from ...dbf_plugin.core.results import Feedback
from ...dbf_plugin.core.task_jobs import InstallJob
from ...dbf_plugin.core.task_results import TaskResult
from ...dbf_plugin.core.virtual_environment import mark_as_owned
from .interpreter import (
    find_base_python,
    get_configured_python,
    get_environment_directory,
    get_wheel_directory,
)
from .process import raise_if_cancelled, start_cancellable_process


class _QgisAdapter(Feedback):
    """Gives the installer QGIS's progress reporting, cancellation and network stack."""

    def __init__(self, feedback: QgsProcessingFeedback) -> None:
        self._feedback = feedback

    def note(self, message: str) -> None:
        self._feedback.pushInfo(message)

    def progress(self, done: int, total: int) -> None:
        self._feedback.setProgress(100 * done / total)

    @contextmanager
    def start_process(self, command: Sequence[str]) -> Iterator[subprocess.Popen[str]]:
        with start_cancellable_process(command, self._feedback) as process:
            yield process
        raise_if_cancelled(self._feedback)

    def read_url(self, url: str) -> bytes:
        QEventLoop()  # gives this Python thread the event dispatcher that Qt's timers need
        request = QgsBlockingNetworkRequest()
        error_code = request.get(QNetworkRequest(QUrl(url)), True, self._feedback)
        raise_if_cancelled(self._feedback)
        if error_code != QgsBlockingNetworkRequest.ErrorCode.NoError:
            raise OSError(request.errorMessage())
        return bytes(request.reply().content())


def run_installation(with_torch: bool, feedback: QgsProcessingFeedback) -> TaskResult:
    """Block until the engine is installed. An interpreter that the user chose is not replaced."""
    adapter = _QgisAdapter(feedback)
    host = InstallerHost(
        find_base_python(), not get_configured_python(), adapter.start_process, adapter.read_url
    )
    environment = get_environment_directory()
    with translate_errors():
        mark_as_owned(environment)
    job = InstallJob(environment, with_torch, get_wheel_directory() or None)
    return install_engine(job, adapter, host)
