"""Prints a task's notes to stdout, and its progress to stderr if that is a terminal."""

import sys

from ..core.results import Feedback


class TerminalFeedback(Feedback):
    def note(self, message: str) -> None:
        print(message, flush=True)

    def progress(self, done: int, total: int) -> None:
        if sys.stderr.isatty():
            print(f"{done / total:4.0%}", end="\r", file=sys.stderr)
