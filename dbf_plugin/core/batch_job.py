"""The settings and the result of a batch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from .errors import InvalidSettingError
from .job import FilePath, Job
from .task_results import TaskResult

MERGED_STEM, SUMMARY_FILE, PAIRS_DIRECTORY = "merged", "summary.csv", "pairs"
_BATCH_FIELDS = ("output", "pairs", "optical", "sar", "scheduler")


@dataclass(frozen=True)
class BatchJob:
    """`output`, `optical` and `sar` are directories. The fields after `scheduler` are `Job`'s."""

    output: FilePath
    pairs: FilePath | None = None
    optical: FilePath | None = None
    sar: FilePath | None = None
    scheduler: str | None = None
    overwrite: bool = False
    confidence: float | None = None
    model: FilePath | None = None
    device: str = Job.device
    extent: Sequence[float] | None = None
    extent_crs: str | None = None
    aoi: FilePath | None = None
    optical_bands: Sequence[int] | None = None
    sar_band: int | None = None
    sar_scale: str = Job.sar_scale
    align: bool = Job.align
    allow_coarse: bool = Job.allow_coarse
    keep_low_scores: bool = Job.keep_low_scores
    exhaustive: bool = Job.exhaustive

    def __post_init__(self) -> None:
        if bool(self.pairs) == bool(self.optical or self.sar):
            raise InvalidSettingError(
                "A batch requires either a pair list, or directories of optical and SAR images.",
                cli_hint="--pairs, or --optical and --sar",
            )
        self.build_detection_job(self.pairs or self.optical, self.sar)  # validates the settings

    def build_detection_job(self, optical: FilePath | None, sar: FilePath | None) -> Job:
        settings = {name: value for name, value in vars(self).items() if name not in _BATCH_FIELDS}
        return Job(optical, sar, **settings)


@dataclass(frozen=True)
class BatchResult(TaskResult):
    """A failed pair is counted here, and does not fail the task."""

    merged_paths: list[str]  # one GeoPackage; for a time series one per date, the latest last
    summary_path: str
    done_count: int
    skipped_count: int
    failed_count: int
