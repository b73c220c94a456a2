"""What the selection of optical bands and of the SAR band have in common."""

from collections.abc import Sequence

from rasterio.enums import ColorInterp

from ..core.errors import UnusableRasterError
from .band_names import ANCILLARY_PATTERN, SCL_PATTERN
from .band_statistics import is_categorical
from .files import Band
from .source import RasterSource

SWAP_REMEDY = "check that the optical and SAR inputs are not swapped"
MAX_LISTED_BAND_COUNT = 12
# A band count above this is not sampled, since no rule selects from it by statistics.
MAX_SAMPLED_BAND_COUNT = 6


def select_by_number(
    source: RasterSource, bands: list[Band], band_numbers: Sequence[int]
) -> list[Band]:
    for band_number in band_numbers:
        if not 1 <= band_number <= len(bands):
            raise UnusableRasterError(
                f"{source.name} has no band {band_number}; choose from 1 to {len(bands)}."
            )
    return [bands[band_number - 1] for band_number in band_numbers]


def exclude_ancillary(bands: list[Band]) -> list[Band]:
    """Remove alpha bands, masks and class rasters, unless no other band would remain."""
    bands = [
        band
        for band in bands
        if band.color_interpretation != ColorInterp.alpha
        and not (ANCILLARY_PATTERN.search(band.name) or SCL_PATTERN.search(band.name))
    ] or bands
    if not 1 < len(bands) <= MAX_SAMPLED_BAND_COUNT:
        return bands
    return [band for band in bands if not is_categorical(band)] or bands


def format_choices(choices: list[Band], bands: list[Band]) -> str:
    """List `choices` by their numbers in `bands`, as in "1 (VV), 3 (VH)"."""
    labels = [
        f"{bands.index(band) + 1} ({band.name})" if band.name else str(bands.index(band) + 1)
        for band in choices[:MAX_LISTED_BAND_COUNT]
    ]
    return ", ".join(labels + ["..."] * (len(choices) > MAX_LISTED_BAND_COUNT))
