"""Report library versions, the selected device, and why no GPU is in use."""

from argparse import ArgumentParser, Namespace

from ..core.errors import InstallationError
from ..core.task_jobs import DiagnosticsJob
from ..core.tasks import DOCTOR
from .terminal import TerminalFeedback


def add_arguments(parser: ArgumentParser) -> None:
    """This command takes no arguments."""


def run_command(arguments: Namespace) -> None:
    result = DOCTOR.run(DiagnosticsJob(), TerminalFeedback())
    print(result.summary)
    if not result.is_ready:
        raise InstallationError("A library that detection requires is missing; reinstall DBF-YOLO.")
