"""Selects the backscatter band of SAR input."""

import numpy as np

from ..core.errors import UnusableRasterError
from .band_names import (
    CROSS_POLARIZATION_PATTERN,
    OPTICAL_BAND_PATTERN,
    POLARIZATION_PATTERN,
    SAR_QUANTITY_PATTERN,
    is_backscatter_name,
    split_tokens,
    strip_scene_name,
)
from .band_statistics import correlate_ranks, measure_roughness, read_texture_windows, sample_pixels
from .bands import (
    MAX_SAMPLED_BAND_COUNT,
    SWAP_REMEDY,
    exclude_ancillary,
    format_choices,
    select_by_number,
)
from .files import Band
from .source import RasterSource

# In order of preference: the bundled model was trained on VH.
PREFERRED_POLARIZATIONS = (CROSS_POLARIZATION_PATTERN, POLARIZATION_PATTERN)
# Relative to the roughest band: an angle or a height has no speckle, and is below the first
# ratio; the two polarizations of one image have the same speckle, and are above the second.
MAX_SMOOTH_RATIO = 0.3
MIN_SPECKLED_RATIO = 0.7
MIN_POLARIZATION_CORRELATION = 0.5
# The median of two polarizations differs by at most 20 dB.
MAX_POLARIZATION_RATIO = 100


def select_sar_band(source: RasterSource, bands: list[Band]) -> Band:
    if source.band_numbers:
        return select_by_number(source, bands, source.band_numbers)[0]
    labels = [band.name for band in bands]
    if len({band.uri for band in bands}) > 1:
        labels = strip_scene_name(labels, POLARIZATION_PATTERN)
    label_by_band = {
        band: label for band, label in zip(bands, labels, strict=True) if is_backscatter_name(label)
    }
    if not label_by_band:
        raise UnusableRasterError(
            f"{source.name} has no band that is named as backscatter; export its amplitude or "
            f"intensity, or choose the SAR band from {format_choices(bands, bands)}.",
            cli_hint="--sar-band",
        )
    for pattern in PREFERRED_POLARIZATIONS:
        if matches := [band for band, label in label_by_band.items() if pattern.search(label)]:
            # Names that differ only in the quantity, such as Sigma0_VH_db, are of one image.
            images = {tuple(split_tokens(SAR_QUANTITY_PATTERN.sub("", b.name))) for b in matches}
            if len(images) > 1 or len({band.name for band in matches}) < len(matches):
                raise _build_ambiguity_error(source, matches, bands)
            return matches[0]
    candidates = [
        band
        for band, label in label_by_band.items()
        if label == f"b{band.index}" or not OPTICAL_BAND_PATTERN.search(label)
    ]
    return _select_by_statistics(source, candidates or list(label_by_band), bands)


def _select_by_statistics(source: RasterSource, candidates: list[Band], bands: list[Band]) -> Band:
    candidates = exclude_ancillary(candidates)
    if len(candidates) == 1:
        return candidates[0]
    samples = sample_pixels(candidates[:3])
    if (samples == samples[0]).all():  # a grayscale image saved as RGB
        return candidates[0]
    if len(candidates) <= MAX_SAMPLED_BAND_COUNT:
        roughness = np.array(
            [measure_roughness(read_texture_windows(band, candidates[0])) for band in candidates]
        )
        ratios = np.nan_to_num(roughness / max(roughness.max(), 1e-9), nan=1)
        if (is_speckled := ratios > MAX_SMOOTH_RATIO).any():
            candidates = [band for band, keep in zip(candidates, is_speckled, strict=True) if keep]
            ratios = ratios[is_speckled]
        if len(candidates) == 1:
            return candidates[0]
        if len(candidates) == 2:
            samples = sample_pixels(candidates)
            medians = np.median(samples, 1)
            is_related = (
                ratios.min() > MIN_SPECKLED_RATIO
                or correlate_ranks(*samples) > MIN_POLARIZATION_CORRELATION
            )
            has_one_scale = medians.max() < 0 or (
                0 < medians.max() <= MAX_POLARIZATION_RATIO * medians.min()
            )
            if not (is_related and has_one_scale):
                raise _build_ambiguity_error(source, candidates, bands)
            return candidates[int(medians.argmin())]  # cross-polarized backscatter is the weaker
    raise UnusableRasterError(
        f"{source.name} was specified as SAR but is a color image of {len(candidates)} bands; "
        f"{SWAP_REMEDY}, or choose the SAR band.",
        cli_hint="--sar-band",
    )


def _build_ambiguity_error(
    source: RasterSource, candidates: list[Band], bands: list[Band]
) -> UnusableRasterError:
    return UnusableRasterError(
        f"{source.name} has {len(candidates)} bands that could be the backscatter; choose the SAR "
        f"band from {format_choices(candidates, bands)}.",
        cli_hint="--sar-band",
    )
