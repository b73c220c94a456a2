"""The settings of every task other than detection."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from .classes import CLASS_NAMES
from .errors import InvalidSettingError
from .job import DEVICES, FilePath, Job, validate_confidence, validate_extent


@dataclass(frozen=True)
class ExportJob:
    targets: FilePath
    output: FilePath
    per_class: bool = False
    points: bool = False
    crs: str | None = None
    confidence: float | None = None
    classes: Sequence[str] = CLASS_NAMES
    accepted_only: bool = False
    overwrite: bool = False
    boxes: bool = False

    def __post_init__(self) -> None:
        validate_confidence(self.confidence)
        if self.points and self.boxes:
            raise InvalidSettingError("points and boxes are both set; choose one geometry.")


@dataclass(frozen=True)
class EvaluateJob:
    targets: FilePath
    truth: FilePath
    class_field: str = "class"
    single_class: str | None = None
    extent: Sequence[float] | None = None
    extent_crs: str | None = None
    aoi: FilePath | None = None
    confidence: float | None = None
    output: FilePath | None = None
    report: FilePath | None = None
    overwrite: bool = False
    truth_name: str | None = None

    def __post_init__(self) -> None:
        validate_confidence(self.confidence)
        validate_extent(self.extent)


@dataclass(frozen=True)
class ChipsJob:
    imagery: Job
    labels: FilePath
    output: FilePath
    class_field: str = "class"
    single_class: str | None = None
    held_out: float = 0.25

    def __post_init__(self) -> None:
        if not 0 < self.held_out < 1:
            raise InvalidSettingError(
                f"held_out must be between 0 and 1 exclusive, got {self.held_out:g}."
            )


@dataclass(frozen=True)
class TrainJob:
    """An architecture switch or `rate` of None is derived from `resume` or `preset`."""

    data: FilePath
    output: FilePath
    overwrite: bool = False
    resume: FilePath | None = None
    preset: str | None = None
    activation: str | None = None
    sgm: bool | None = None
    multiscale: bool | None = None
    agd: bool | None = None
    minutes: float = 10
    steps: int | None = None
    batch: int = 12
    rate: float | None = None
    simulate: bool = True
    seed: int = 0
    device: str = DEVICES[0]
    labels: FilePath = "labels"
    pixel_size: float = 10
    sar_images: bool = False
    screen: bool = False


@dataclass(frozen=True)
class DemoJob:
    directory: FilePath


@dataclass(frozen=True)
class DiagnosticsJob:
    """Diagnostics take no settings."""


@dataclass(frozen=True)
class InstallJob:
    directory: FilePath
    with_torch: bool = False
    wheel_directory: FilePath | None = None
