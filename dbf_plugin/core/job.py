"""The settings of a detection run, and their validation."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from os import PathLike, fspath
from typing import Any, Union

from .errors import InvalidSettingError

FilePath = Union[str, "PathLike[str]"]

FLOAT32_DEVICE = "cpu-float32"
DEVICES = ("auto", "cpu", "cuda", "mps", "torch-cpu", FLOAT32_DEVICE)
SAR_SCALES = ("auto", "amplitude", "power", "db")
MAX_PIXEL_SIZE_M = 25
# Admits 30 m terrain-corrected products, such as OPERA's, beside an optical image.
MAX_PAIRED_SAR_PIXEL_SIZE_M = 35
MIN_SAVED_SCORE = 0.05


@dataclass(frozen=True)
class Job:
    """One detection run. Either raster is optional; docs/reference.md explains each setting."""

    optical: FilePath | Sequence[FilePath] | None = None
    sar: FilePath | Sequence[FilePath] | None = None
    output: FilePath | None = None
    confidence: float | None = None
    model: FilePath | None = None
    device: str = DEVICES[0]
    overwrite: bool = False
    extent: Sequence[float] | None = None
    extent_crs: str | None = None
    aoi: FilePath | None = None
    optical_bands: Sequence[int] | None = None
    displayed_bands: Sequence[int] | None = None
    sar_band: int | None = None
    sar_scale: str = SAR_SCALES[0]
    align: bool = True
    allow_coarse: bool = False
    coverage: FilePath | None = None
    keep_low_scores: bool = False
    optical_name: str | None = None
    sar_name: str | None = None
    cloud_mask: FilePath | None = None
    exhaustive: bool = False

    def __post_init__(self) -> None:
        if not self.optical and not self.sar:
            raise InvalidSettingError("No imagery was specified; set optical, sar or both.")
        validate_confidence(self.confidence)
        for name, value, choices in (
            ("device", self.device, DEVICES),
            ("sar_scale", self.sar_scale, SAR_SCALES),
        ):
            if value not in choices:
                raise InvalidSettingError(
                    f"{name} must be one of {', '.join(choices)}, got {value!r}."
                )
        if self.optical_bands is not None and len(self.optical_bands) not in (1, 3):
            raise InvalidSettingError(
                "optical_bands must list three bands (red, green, blue) or one, got "
                f"{len(self.optical_bands)}."
            )
        validate_extent(self.extent)


def to_json(job: Any) -> str:
    return json.dumps(asdict(job), default=fspath)


def to_path_list(paths: FilePath | Sequence[FilePath]) -> list[str]:
    return (
        [fspath(paths)] if isinstance(paths, (str, PathLike)) else [fspath(path) for path in paths]
    )


def validate_confidence(confidence: float | None) -> None:
    if confidence is not None and not 0 <= confidence <= 1:
        raise InvalidSettingError(f"confidence must be from 0 to 1, got {confidence:g}.")


def validate_extent(extent: Sequence[float] | None) -> None:
    if extent is None:
        return
    is_finite = len(extent) == 4 and all(map(math.isfinite, extent))
    if not (is_finite and extent[0] < extent[2] and extent[1] < extent[3]):
        raise InvalidSettingError(
            f"extent must satisfy xmin < xmax and ymin < ymax, got {list(extent)}."
        )
