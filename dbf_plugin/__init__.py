"""DBF-YOLO detects bridges, ports and oil tanks in optical and SAR imagery."""

from __future__ import annotations

import os

from .core.errors import DbfYoloError
from .core.job import Job
from .core.results import Feedback, Result, Target
from .core.version import __version__

__all__ = ["DbfYoloError", "Feedback", "Job", "Result", "Target", "__version__", "detect"]

# ONNX Runtime otherwise sends telemetry with a persistent device id before its API can disable it.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def detect(job: Job, feedback: Feedback | None = None) -> Result:
    """Run `job`, and write its targets if `job.output` is set.

    Raises `DbfYoloError` on invalid input.
    """
    # Imported lazily: QGIS imports this package, and must not load the engine's libraries.
    from .detection.pipeline import run_detection

    return run_detection(job, feedback or Feedback())
