"""QGIS's notation for one layer of a vector file: PATH|layername=NAME, and further options."""

from __future__ import annotations

import os.path
import re
from os import fspath
from typing import NamedTuple

from .job import FilePath

SEPARATOR = "|layername="
# Only these start an option, because a POSIX file name or a subset may also contain "|".
OPTION_PATTERN = re.compile(
    r"\|(layername|layerid|subset|geometrytype|uniqueGeometryType|option:\w+|credential:\w+)=",
    re.IGNORECASE,
)


class LayerUri(NamedTuple):
    path: str
    options: dict[str, str]  # by lowercase name


def build_layer_uri(path: FilePath, layer_name: str | None) -> str:
    return f"{fspath(path)}{SEPARATOR}{layer_name}" if layer_name else fspath(path)


def parse_layer_uri(uri: FilePath) -> LayerUri:
    path, *parts = OPTION_PATTERN.split(fspath(uri))
    return LayerUri(path, dict(zip(map(str.lower, parts[::2]), parts[1::2])))


def split_layer_uri(uri: FilePath) -> tuple[str, str | None]:
    """Return the path and the layer name, if there is one."""
    path, options = parse_layer_uri(uri)
    return path, options.get("layername") or None


def is_local_file(path: FilePath) -> bool:
    """Before Python 3.14, `Path.is_file` raises for a URL longer than a file name may be."""
    return os.path.isfile(path)  # noqa: PTH113
