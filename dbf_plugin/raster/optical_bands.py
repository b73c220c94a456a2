"""Selects the red, green and blue bands of optical input."""

import re

import numpy as np
from rasterio.enums import ColorInterp

from ..core.errors import UnusableRasterError
from .band_names import (
    COLORS,
    INVISIBLE_PATTERN,
    OPTICAL_BAND_PATTERN,
    POLARIZATION_PATTERN,
    get_band_number,
    get_blue_number,
    get_color,
    split_tokens,
    strip_scene_name,
)
from .band_statistics import correlate_ranks, sample_pixels
from .bands import SWAP_REMEDY, exclude_ancillary, format_choices, select_by_number
from .files import Band
from .source import RasterSource
from .uris import get_file_name

RGB_INTERPRETATIONS = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)
# The RGB band numbers of an unnamed Sentinel-2 stack, by its band count.
SENTINEL2_STACK_BANDS = {10: (3, 2, 1), 12: (4, 3, 2), 13: (4, 3, 2)}
# Adjacent visible bands correlate at 0.9 or more; vegetation decorrelates red and infrared.
MAX_INFRARED_CORRELATION = 0.7
# Satellites number their bands from blue, so the reverse order needs a margin of evidence.
NUMBERED_RED_FIRST_RATIO = 1.1


def select_optical_bands(source: RasterSource, bands: list[Band]) -> list[Band]:
    """Return the red, green and blue bands, or one grayscale band.

    Metadata takes precedence over `source.displayed_bands`, which may be a false-color composite.
    """
    if source.band_numbers:
        return select_by_number(source, bands, source.band_numbers)
    labels = strip_scene_name([band.name for band in bands], OPTICAL_BAND_PATTERN)
    label_by_band = dict(zip(bands, labels, strict=True))
    number_by_band = _get_band_numbers(label_by_band)
    candidates = _match_colors(label_by_band)
    if not all(candidates):
        candidates = _match_numbers(source, number_by_band) or candidates
    if all(len(matches) == 1 for matches in candidates):
        return [matches[0] for matches in candidates]
    if any(POLARIZATION_PATTERN.search(band.name) or band.is_complex for band in bands):
        raise UnusableRasterError(
            f"{source.name} was specified as optical but contains SAR bands; {SWAP_REMEDY}."
        )

    interpretations = [band.color_interpretation for band in bands]
    if all(color in interpretations for color in RGB_INTERPRETATIONS):
        selected = [bands[interpretations.index(color)] for color in RGB_INTERPRETATIONS]
    elif source.displayed_bands:
        return select_by_number(source, bands, source.displayed_bands)
    elif all(candidates) or (len(number_by_band) > 1 and not _ends_with_infrared(number_by_band)):
        raise _build_ambiguity_error(source, bands)
    else:
        selected = _select_by_count(source, bands)
    if len(selected) > 1 and any(
        INVISIBLE_PATTERN.search(label_by_band[band])
        or get_color(label_by_band[band]) not in (color, None)
        for band, color in zip(selected, COLORS, strict=True)
    ):
        raise _build_ambiguity_error(source, bands)
    return selected


def _get_band_numbers(label_by_band: dict[Band, str]) -> dict[Band, float]:
    """Omit b1, b2, b3 and so on in order, which are positions and not a satellite's names."""
    if all(band.name == f"b{band.index}" for band in label_by_band):
        return {}
    numbers = {band: get_band_number(label) for band, label in label_by_band.items()}
    return {band: number for band, number in numbers.items() if number is not None}


def _match_colors(label_by_band: dict[Band, str]) -> list[list[Band]]:
    """Return the candidates for each color. "Green" is preferred to a longer "Green I"."""
    candidates = []
    for color in COLORS:
        matches = [band for band, label in label_by_band.items() if get_color(label) == color]
        words = {
            band: {word for word in split_tokens(label_by_band[band]) if not re.search(r"\d", word)}
            for band in matches
        }
        candidates.append([a for a in matches if not any(words[b] < words[a] for b in matches)])
    return candidates


def _match_numbers(source: RasterSource, number_by_band: dict[Band, float]) -> list[list[Band]]:
    names = [get_file_name(source.uris[0]), *(band.name for band in number_by_band)]
    blue_number = get_blue_number(set(number_by_band.values()), " ".join(names))
    if blue_number is None:
        return []
    return [
        [band for band, number in number_by_band.items() if number == blue_number + step]
        for step in (2, 1, 0)
    ]


def _ends_with_infrared(number_by_band: dict[Band, float]) -> bool:
    """Return whether the bands are B1 to B4, and B4 is infrared and not Sentinel-2's red."""
    if list(number_by_band.values()) != [1, 2, 3, 4]:
        return False
    *visible_samples, last_samples = sample_pixels(list(number_by_band))
    correlations = [correlate_ranks(samples, last_samples) for samples in visible_samples]
    return min(correlations[0], correlations[2]) < MAX_INFRARED_CORRELATION and (
        correlations[2] < correlate_ranks(*visible_samples[1:]) - 0.15
    )


def _select_by_count(source: RasterSource, bands: list[Band]) -> list[Band]:
    if len(bands) in SENTINEL2_STACK_BANDS and not any(get_color(band.name) for band in bands):
        return select_by_number(source, bands, SENTINEL2_STACK_BANDS[len(bands)])
    image_bands = bands if len(bands) == 3 and not bands[2].name else exclude_ancillary(bands)
    if len(image_bands) in (1, 3):
        return image_bands
    if len(image_bands) == 4:
        return image_bands[:3] if _is_red_first(image_bands) else image_bands[2::-1]
    if any(OPTICAL_BAND_PATTERN.search(band.name) for band in bands):
        raise _build_ambiguity_error(source, bands)
    raise UnusableRasterError(
        f"{source.name} has {len(bands)} bands and none is marked red, green or blue; "
        f"{SWAP_REMEDY}, or choose the optical bands.",
        cli_hint="--optical-bands",
    )


def _is_red_first(bands: list[Band]) -> bool:
    """Distinguish RGBN from BGRN: cloud-free land has more variance in red than in blue."""
    samples = sample_pixels([bands[0], bands[2]])
    brightness = samples.sum(0)
    cloud_threshold = min(np.percentile(brightness, 95), 3 * np.percentile(brightness, 25))
    clear_mask = brightness <= max(cloud_threshold, np.percentile(brightness, 25))
    first_std, third_std = samples[:, clear_mask].std(1)
    is_numbered = bands[0].name != "b1" and get_band_number(bands[0].name) == 1
    return bool(first_std >= third_std * (NUMBERED_RED_FIRST_RATIO if is_numbered else 1))


def _build_ambiguity_error(source: RasterSource, bands: list[Band]) -> UnusableRasterError:
    return UnusableRasterError(
        f"The band names of {source.name} do not identify one red, one green and one blue band; "
        f"choose the optical bands from {format_choices(bands, bands)}.",
        cli_hint="--optical-bands",
    )
