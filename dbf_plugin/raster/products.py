"""Finds the image files in a Sentinel or SNAP product, a ZIP or a directory of bands."""

import re
import zipfile
from pathlib import Path

from ..core.errors import UnusableRasterError
from .band_names import (
    BAND_NUMBER_PATTERN,
    COLOR_PATTERN,
    OPTICAL_BAND_PATTERN,
    POLARIZATION_PATTERN,
    SCL_PATTERN,
    compile_token,
    get_band_number,
    get_blue_number,
    get_color,
    split_tokens,
    strip_scene_name,
)
from .uris import ARCHIVE_PATTERN, format_uri, get_stem, get_suffix, is_remote, split_open_options

IMAGE_SUFFIXES = {".tif", ".tiff", ".jp2", ".img"}
MANIFEST_PATTERN = re.compile(r"MTD_MSIL..\.xml|manifest\.safe")
ZARR_METADATA_FILES = ("zarr.json", ".zgroup", ".zarray")
# Masks, macOS resource forks and 20 m or 60 m copies also have band names.
AUXILIARY_FILE_PATTERN = re.compile(r"^(MSK_|\._)|_[26]0m$")
RESOLUTION_PATTERN = compile_token("[126]0m")
MAX_BAND_FILE_COUNT = 8


def list_image_files(uri: str, modality: str) -> list[str]:
    """Return the images of a product that `modality` can use, or `[uri]` for any other URI."""
    images = _list_product_images(uri)
    if images is None:
        return [uri]
    if len(images) == 1:
        return images
    images = [image for image in images if not AUXILIARY_FILE_PATTERN.search(get_stem(image))]
    if modality == "optical":
        band_paths = _filter_optical_files(images, get_stem(uri))
    else:
        band_paths = [image for image in images if POLARIZATION_PATTERN.search(get_stem(image))]
    if not 0 < len(band_paths) <= MAX_BAND_FILE_COUNT:
        raise UnusableRasterError(
            f"{format_uri(uri)} does not contain the band files of exactly one scene of this "
            f"sensor ({len(band_paths)} candidates); specify the image files directly."
        )
    return band_paths


def find_scl_file(product_uri: str, band_uri: str) -> str | None:
    """Return the file that is named like `band_uri`, with SCL for the band; finest first."""
    images = _list_product_images(product_uri)
    if images is None:
        path = Path(split_open_options(band_uri)[0])
        if match := ARCHIVE_PATTERN.match(band_uri):
            images = _list_product_images(match[1]) or []
        elif not is_remote(band_uri) and path.is_file():
            directories = path.parent, path.absolute().parent.parent / "R20m"
            images = sorted(
                str(file)
                for directory in directories
                for file in directory.glob("*[Ss][Cc][Ll]*")
                if file.suffix.lower() in IMAGE_SUFFIXES
            )
    scene_tokens = _get_scene_tokens(band_uri)
    matches = [
        image
        for image in images or []
        if SCL_PATTERN.search(get_stem(image)) and _get_scene_tokens(image) == scene_tokens
    ]
    return matches[0] if matches else None


def find_snap_data_directory(path: Path) -> Path | None:
    """Return the directory of ENVI bands that belongs to a BEAM-DIMAP header."""
    if path.suffix.lower() != ".dim" or not path.is_file():
        return None
    match = re.search(rb'DATA_FILE_PATH href="([^"/\\]+\.data)[/\\]', path.read_bytes())
    if not match:  # SPOT's DIMAP, which GDAL reads
        return None
    stated_directory = path.parent / match[1].decode(errors="surrogateescape")
    return stated_directory if stated_directory.is_dir() else path.with_suffix(".data")


def _get_scene_tokens(uri: str) -> list[str]:
    stem = get_stem(uri)
    patterns = SCL_PATTERN, BAND_NUMBER_PATTERN, COLOR_PATTERN, compile_token("tci|raw")
    for pattern in (*patterns, RESOLUTION_PATTERN):
        stem = pattern.sub("", stem)
    return split_tokens(stem)


def _filter_optical_files(images: list[str], product_name: str) -> list[str]:
    """Keep the visible bands, or every numbered band if the numbering does not identify them."""
    stems = [get_stem(image) for image in images]
    labels = strip_scene_name(stems, OPTICAL_BAND_PATTERN)
    colors = {image: get_color(label) for image, label in zip(images, labels, strict=True)}
    numbers = {
        image: number
        for image, label in zip(images, labels, strict=True)
        if (number := get_band_number(label)) is not None
    }
    if len(set(colors.values()) - {None}) == 3 or not numbers:
        return [image for image, color in colors.items() if color]
    blue_number = get_blue_number(set(numbers.values()), " ".join([product_name, *stems]))
    return [
        image
        for image, number in numbers.items()
        if blue_number is None or 0 <= number - blue_number <= 2
    ]


def _list_product_images(uri: str) -> list[str] | None:
    """Return None if `uri` is a single raster."""
    if is_remote(uri):
        return None
    path_text, member_prefix = split_open_options(uri)[0], ""
    if match := ARCHIVE_PATTERN.match(path_text):
        member_prefix = path_text[match.end() :].strip("}/")
        if MANIFEST_PATTERN.fullmatch(member_prefix.rpartition("/")[2]):
            member_prefix = member_prefix.rpartition("/")[0]
        if get_suffix(match[1]) != ".zip" or get_suffix(member_prefix) not in ("", ".safe"):
            return None
        path_text = match[1]
    path = Path(path_text)
    try:
        if MANIFEST_PATTERN.fullmatch(path.name) and path.is_file():
            path = path.parent
        if data_directory := find_snap_data_directory(path):
            members = [file.as_posix() for file in data_directory.iterdir()]
        elif any((path / name).exists() for name in ZARR_METADATA_FILES):
            return None
        elif path.is_dir():
            members = [file.as_posix() for file in path.rglob("*")]
        elif path.suffix.lower() == ".zip":
            with zipfile.ZipFile(path) as archive:
                members = [
                    f"/vsizip/{path.resolve().as_posix()}/{name}"
                    for name in archive.namelist()
                    if name.startswith(member_prefix)
                ]
        else:
            return None
    except (OSError, zipfile.BadZipFile) as error:
        raise UnusableRasterError(
            f"{format_uri(uri)} cannot be opened ({error}); check the path, or download the file "
            "again."
        ) from error
    return sorted(name for name in members if get_suffix(name) in IMAGE_SUFFIXES)
