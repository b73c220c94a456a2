"""The public result types of a detection run, and its progress callbacks."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .observation import Observation


@dataclass(frozen=True)
class Target:
    """One detected target. `lon` and `lat` are in WGS 84.

    `corners` are those of its upright box, and `footprint` is its outline, both in the result's
    CRS. A measure that does not apply to the class, or that the model lacks, is None.
    """

    kind: str
    score: float
    corners: tuple[tuple[float, float], ...]
    width_m: float
    height_m: float
    lon: float
    lat: float
    sensors: str
    sar_share: float | None
    footprint: tuple[tuple[float, float], ...]
    length_m: float | None
    bearing: float | None
    diameter_m: float | None
    area_m2: float
    target_id: str | None = None
    site_id: str | None = None


@dataclass(frozen=True)
class CoverageRegion:
    """The area processed under one condition. `wkt` is in the result's CRS."""

    wkt: str
    sensors: str
    visibility: str | None  # None without optical data


@dataclass(frozen=True)
class Result:
    """Targets by descending score. `crs` is WKT, and `device` names the inference backend."""

    targets: list[Target]
    crs: str
    device: str
    counts: dict[str, int]
    coverage: dict[str, str]  # the area processed with "optical", "sar" and "both", as WKT
    coverage_regions: list[CoverageRegion]
    observation: Observation
    provenance: dict[str, Any] = field(compare=False)

    def summary(self) -> str:
        counts = {
            class_name: count
            for class_name, count in self.counts.items()
            if count or not self.observation.is_fully_unobserved(class_name)
        }
        sentences = self.observation.format_sentences()
        return " ".join(
            [f"Found {format_counts(counts) or 'nothing'} on {self.device}.", *sentences]
        )


def format_counts(counts: Mapping[str, int]) -> str:
    """Format counts by class name, as in "1 bridge, 2 oil tanks"."""
    return ", ".join(
        f"{count:,} {class_name.replace('_', ' ')}{'' if count == 1 else 's'}"
        for class_name, count in counts.items()
    )


class Feedback:
    """Subclass this to monitor a run. An exception raised from any method aborts the run."""

    wants_previews = False

    def note(self, message: str) -> None:
        """Receive a message about an input that was recognized or a setting that was inferred."""

    def progress(self, done: int, total: int) -> None:
        """Receive the completed and total step counts; in detection, a step is a tile."""

    def preview(self, partial_result: Result) -> None:
        """Receive the targets added since the last call. Boxes on tile seams may still change."""
