"""Interprets the names of bands and of band files."""

import re
from collections.abc import Iterable, Sequence
from itertools import takewhile


def compile_token(pattern: str) -> re.Pattern[str]:
    """Match `pattern` as a whole token. Unlike with \\b, an underscore is a delimiter."""
    return re.compile(rf"(?<![a-z0-9])({pattern})(?![a-z0-9])", re.IGNORECASE)


COLORS = ("red", "green", "blue")
COLOR_PATTERN = compile_token("|".join(COLORS))
INVISIBLE_PATTERN = compile_token(
    r"infra.?red|(red.?)?edge\d?|far.?red|(n|sw)ir\d*|coastal|aerosol|(deep|ultra).?blue|yellow"
)
BAND_NUMBER_PATTERN = compile_token(r"b(\d\d?)(a?)")
OPTICAL_BAND_PATTERN = re.compile(
    "|".join(p.pattern for p in (COLOR_PATTERN, INVISIBLE_PATTERN, BAND_NUMBER_PATTERN)), re.I
)
SCL_PATTERN = compile_token("scl|(quality.)?scene.?classification(.map)?")
ANCILLARY_PATTERN = compile_token(
    r"\w*mask|msk|qa|quality|flags?|(inc|incidence)(.?angle)?\w*(?<=angle)|inc|incidence|angle|lia"
    r"|zenith|azimuth|layover|dem|elevation|noise|coh|coherence|phase|ratio|diff|index|count"
    r"|std|stddev|stdev|variance|uncertainty|alpha"
)
POLARIZATION_PATTERN = compile_token("vv|vh|hh|hv")
CROSS_POLARIZATION_PATTERN = compile_token("vh|hv")
QUADRATURE_PATTERN = compile_token("i|q|real|imag|imaginary")
SAR_QUANTITY_PATTERN = compile_token("(sigma|gamma|beta).?0|amplitude|intensity|power|db")
# Sentinel-2 and Landsat 8 and 9 number blue 2; earlier Landsat satellites number it 1.
BLUE_IS_2_PATTERN = compile_token(r"s2[a-d]?|sentinel.?2|t\d\d[a-z]{3}|l[co]0?[89]")
BLUE_IS_1_PATTERN = compile_token(r"l[te]0?[457]")


def split_tokens(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.lower())


def strip_scene_name(names: Sequence[str], band_pattern: re.Pattern[str]) -> list[str]:
    """Remove the words that all `names` share at both ends, unless they are the band's name.

    This keeps a site such as Red_River, or a product type such as VV+VH, from naming a band.
    """
    word_lists = [split_tokens(name) for name in names]
    start = _count_shared_words(word_lists)
    stop_count = _count_shared_words(words[start:][::-1] for words in word_lists)
    labels = [" ".join(words[start : len(words) - stop_count]) for words in word_lists]
    return labels if any(map(band_pattern.search, labels)) else list(names)


def _count_shared_words(word_lists: Iterable[list[str]]) -> int:
    columns = zip(*word_lists, strict=False)
    return len(list(takewhile(lambda words: len(set(words)) == 1, columns)))


def get_color(name: str) -> str | None:
    """Return the visible color that `name` states. "Red edge" and "red/green" state none."""
    colors = {color.lower() for color in COLOR_PATTERN.findall(name)}
    is_qualified = INVISIBLE_PATTERN.search(name) or ANCILLARY_PATTERN.search(name)
    return colors.pop() if len(colors) == 1 and not is_qualified else None


def get_band_number(name: str) -> float | None:
    """Return 4 for B4 or B04, and 8.5 for B8A."""
    match = BAND_NUMBER_PATTERN.search(name)
    if not match or ANCILLARY_PATTERN.search(name):
        return None
    return int(match[2]) + 0.5 * bool(match[3])


def get_blue_number(numbers: set[float], scene_name: str) -> int | None:
    """Return the number of the blue band, or None if satellites with these bands disagree."""
    if BLUE_IS_1_PATTERN.search(scene_name):
        return 1
    last_number = max(numbers, default=0)
    has_sentinel2_gaps = last_number > 8 or (last_number == 8 and len(numbers) < 8)
    is_blue_2 = 1 not in numbers or has_sentinel2_gaps or BLUE_IS_2_PATTERN.search(scene_name)
    return 2 if is_blue_2 else None


def is_backscatter_name(name: str) -> bool:
    """Exclude masks, angles, ratios of two polarizations, and the parts of a complex value."""
    polarizations = {match.lower() for match in POLARIZATION_PATTERN.findall(name)}
    is_other = ANCILLARY_PATTERN.search(name) or QUADRATURE_PATTERN.search(name)
    return len(polarizations) < 2 and not is_other
