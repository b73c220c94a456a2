"""What each task returns to its caller. Every field is JSON-serializable."""

from __future__ import annotations

from dataclasses import dataclass

from .provenance import Provenance


@dataclass(frozen=True)
class TaskResult:
    summary: str


@dataclass(frozen=True)
class DetectResult(TaskResult):
    counts: dict[str, int]
    provenance: Provenance


@dataclass(frozen=True)
class PlanResult(TaskResult):
    megapixels: float
    area_km2: float


@dataclass(frozen=True)
class ExportResult(TaskResult):
    target_count: int
    layer_uris: list[str]


@dataclass(frozen=True)
class EvaluateResult(TaskResult):
    metrics: dict[str, dict[str, float | None]]  # by class name, then by metric name


@dataclass(frozen=True)
class ChipsResult(TaskResult):
    train_count: int
    test_count: int


@dataclass(frozen=True)
class TrainResult(TaskResult):
    ap50_before: float | None = None
    ap50_after: float | None = None


@dataclass(frozen=True)
class DemoResult(TaskResult):
    paths: list[str]


@dataclass(frozen=True)
class DiagnosticsResult(TaskResult):
    is_ready: bool


@dataclass(frozen=True)
class Preview:
    """Part of a running detection. A row is a WKT geometry followed by its field values."""

    target_rows: list[list[object]]
    coverage_rows: list[list[object]]
    crs: str
    provenance: Provenance
