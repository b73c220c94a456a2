"""Detects the scale of SAR values (amplitude, power or decibels), and converts to amplitude."""

import re
from collections.abc import Callable

import numpy as np

from ..arrays import Array
from ..raster.files import Band

SCALE_PATTERNS = {
    "db": re.compile(r"(?<![a-z])db(?![a-z])|decibel", re.IGNORECASE),
    "amplitude": re.compile("amplitude", re.IGNORECASE),
    "power": re.compile("intensity|power", re.IGNORECASE),
}
# Calibrated values are in power unless their name or sign shows otherwise.
CALIBRATED_PATTERN = re.compile(r"(sigma|gamma|beta).?(0|nought|naught)", re.IGNORECASE)
# The log-domain standard deviation of speckle is about 0.2 for amplitude, and twice that for power.
MIN_POWER_SPECKLE = 0.27
MAX_DECIBEL_SPECKLE = 0.06
# As calibrated amplitude this is -20 dB, below the 95th percentile of any scene.
MIN_AMPLITUDE_P95 = 0.1


def estimate_speckle(blocks: Array) -> float:
    """Return the log-domain standard deviation of homogeneous blocks, where speckle dominates."""
    gray_blocks = blocks.astype(np.float32).mean(3)
    positive_blocks = gray_blocks[(gray_blocks > 0).all((1, 2))]
    deviations = np.log(positive_blocks).std((1, 2))
    nonzero_deviations = deviations[deviations > 1e-4]
    return float(np.percentile(nonzero_deviations, 20)) if len(nonzero_deviations) else 0.0


def apply_scale_tags(values: Array, bands: list[Band]) -> Array:
    """Convert stored values, with one of `bands` per index of the last axis, to physical ones."""
    if not any(band.is_scaled for band in bands):
        return values
    scales, offsets = np.array([(band.scale, band.offset) for band in bands], np.float32).T
    return np.asarray(values.astype(np.float32) * scales + offsets)


def build_linearizer(band: Band, blocks: Array, scale: str) -> tuple[Callable[[Array], Array], str]:
    """Return the conversion of stored values to amplitude, and `scale` with "auto" resolved."""
    blocks = apply_scale_tags(blocks, [band])
    if scale == "auto":
        scale = detect_sar_scale(band, blocks)
    db_step = estimate_decibel_step(blocks)
    return lambda values: to_amplitude(apply_scale_tags(values, [band]), scale, db_step), scale


def detect_sar_scale(band: Band, blocks: Array) -> str:
    """Return "amplitude", "power" or "db", from the data type, metadata and statistics.

    `blocks` hold physical values: the scale and offset tags are already applied.
    """
    if blocks.dtype == np.uint8 or band.is_complex:
        return "amplitude"
    if np.median(blocks) < 0 or (blocks < -1).mean() > 0.05:
        return "db"
    for scale, pattern in SCALE_PATTERNS.items():
        if pattern.search(f"{band.name} {band.dataset.units[band.index - 1] or ''}"):
            return scale
    if blocks.dtype.kind != "f":
        return "amplitude"
    if CALIBRATED_PATTERN.search(band.name) and np.median(blocks) < 1:
        return "power"
    speckle, p95 = estimate_speckle(blocks), np.percentile(blocks, 95)
    if speckle < MAX_DECIBEL_SPECKLE and 15 < p95 < 100:
        return "db"
    return "power" if speckle > MIN_POWER_SPECKLE or p95 < MIN_AMPLITUDE_P95 else "amplitude"


def estimate_decibel_step(blocks: Array) -> float:
    """Return the decibels per stored unit, assuming that a scene spans 6 to 60 dB.

    Integer files may store tenths or hundredths of a decibel.
    """
    span = np.ptp(np.percentile(blocks, [1, 99]))
    return (
        1.0 if blocks.dtype.kind == "f" or span < 60 else float(10 ** -np.floor(np.log10(span / 6)))
    )


def to_amplitude(values: Array, scale: str, db_step: float) -> Array:
    if scale == "db":
        decibels = np.minimum(values.astype(np.float32) * db_step, 200)
        values = np.exp(decibels * np.float32(np.log(10) / 20))
    elif scale == "power":
        values = np.sqrt(values.astype(np.float32).clip(0))
    return values
