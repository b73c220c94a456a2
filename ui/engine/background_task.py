"""Runs a function in a worker thread and delivers its callbacks in the GUI thread.

QgsTask is unsuitable: before QGIS 3.26 it cannot be hidden, so the plan task, which runs on each
form change, would appear in the task manager. It also has no channel for messages or previews.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

from qgis.core import QgsProcessingFeedback
from qgis.PyQt.QtCore import Qt, pyqtSignal

Callback = Callable[[Any], None]


class BackgroundTask(QgsProcessingFeedback):
    """Starts on construction, and passes itself to `function` as the feedback object.

    `on_finished` receives the function's return value, or the exception that it raised.
    """

    _callback_posted = pyqtSignal(object)
    _active_tasks: ClassVar[set[BackgroundTask]] = set()

    def __init__(
        self,
        function: Callable[[BackgroundTask], object],
        on_finished: Callback,
        on_message: Callable[[str], None] | None = None,
        on_progress: Callable[[float], None] | None = None,
    ) -> None:
        super().__init__()
        self._on_message, self._is_aborted = on_message, False
        self._callback_posted.connect(self._dispatch_callback, Qt.ConnectionType.QueuedConnection)
        if on_progress:
            self.progressChanged.connect(
                partial(self.post_callback, on_progress), Qt.ConnectionType.DirectConnection
            )
        self._thread = threading.Thread(
            target=self._run_function, args=(function, on_finished), daemon=True
        )
        self._active_tasks.add(self)
        self._thread.start()

    @classmethod
    def abort_all(cls) -> None:
        """Abort every active task and join its thread."""
        for task in list(cls._active_tasks):
            task.abort()
            task._thread.join()

    def abort(self) -> None:
        """Cancel the task and discard its pending and future callbacks."""
        self._is_aborted = True
        self.cancel()

    def post_callback(self, callback: Callback, argument: object) -> None:
        """Queue `callback(argument)` for the GUI thread."""
        self._callback_posted.emit((callback, argument))

    def pushInfo(self, info: str) -> None:
        if self._on_message:
            self.post_callback(self._on_message, info)

    def _run_function(
        self, function: Callable[[BackgroundTask], object], on_finished: Callback
    ) -> None:
        try:
            result = function(self)
        except Exception as error:
            result = error.with_traceback(None)  # its frames reference this thread's layers
        self.post_callback(on_finished, result)
        self._callback_posted.emit(None)  # sentinel: the thread is exiting

    def _dispatch_callback(self, call: tuple[Callback, object] | None) -> None:
        if call is None:
            self._thread.join()
            self._active_tasks.discard(self)
        elif not self._is_aborted:
            callback, argument = call
            callback(argument)
