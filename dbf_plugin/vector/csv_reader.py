"""Reads a CSV of WKT geometries or of points, as this software or a spreadsheet saves it."""

import csv
import io
import re
import unicodedata
from pathlib import Path

import numpy as np
import shapely
from pyproj import CRS
from pyproj.exceptions import CRSError

from ..arrays import Array
from ..core.errors import UnusableLayerError
from ..core.formats import TARGET_FIELDS
from ..core.provenance import get_provenance_path
from ..geometry.crs import WGS84

DELIMITERS = ",;\t|"
FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")
NUMERIC_FIELDS = {name for name, is_text in TARGET_FIELDS if not is_text}
# The accepted names of the geometry's columns, by priority.
GEOMETRY_COLUMNS = (
    (("wkt", "geometry", "geom"),),
    (("lon", "long", "lng", "longitude"), ("lat", "latitude")),
    (("x", "easting"), ("y", "northing")),
)
NULL_VALUES = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-")
# A mark before exactly three digits may separate thousands, unless the number starts with 0.
DECIMAL_MARK_PATTERN = re.compile(r"([.,])(?:\d{1,2}|\d{4,})(?![\d.,])|(?<![\d.,])0([.,])\d")
NUMBER_PATTERN = re.compile(r"([+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:E[+-]?\d+)?)\s*°?\s*([NSEW]?)")


def read_csv(path: Path) -> tuple[Array, dict[str, Array], CRS]:
    """Return the geometries, the columns and the CRS, which is WGS 84 unless a .prj states one."""
    try:
        header, geometry_indices, rows = _read_rows(path)
    except UnicodeDecodeError as error:
        raise UnusableLayerError(f"{path} is not UTF-8 text; save it as CSV UTF-8.") from error
    except csv.Error as error:
        raise UnusableLayerError(f"{path} is not a valid CSV ({error}); save it again.") from error

    def build_value_error(line_number: int, index: int, expected: str) -> UnusableLayerError:
        return UnusableLayerError(
            f"Line {line_number} of {path} has {rows[line_number][index][:40]!r} in the column "
            f"{header[index]!r}, but {expected} is expected; correct or delete that line."
        )

    numeric_indices = [index for index, name in enumerate(header) if name.lower() in NUMERIC_FIELDS]
    numeric_indices += geometry_indices if len(geometry_indices) > 1 else []
    group_mark = _infer_group_mark([row[i] for row in rows.values() for i in numeric_indices])

    def parse_numbers(index: int, is_required: bool) -> Array:
        numbers = []
        for line_number, row in rows.items():
            number = _parse_number(row[index], group_mark)
            if number is None and (is_required or row[index].strip().lower() not in NULL_VALUES):
                raise build_value_error(line_number, index, "a decimal number")
            numbers.append(number)
        return np.array(numbers, float)

    is_wkt = len(geometry_indices) == 1
    if is_wkt:
        texts = np.array([row[geometry_indices[0]].strip() for row in rows.values()], object)
        geometries = shapely.force_2d(shapely.from_wkt(texts, on_invalid="ignore"))
        for line_number, geometry in zip(rows, geometries, strict=True):
            if geometry is None:
                raise build_value_error(line_number, geometry_indices[0], "a WKT geometry")
    else:
        geometries = shapely.points(*(parse_numbers(index, True) for index in geometry_indices))
    columns = {
        name: parse_numbers(index, False)
        if name.lower() in NUMERIC_FIELDS
        else np.array([_unescape_formula(row[index]) or None for row in rows.values()], object)
        for index, name in enumerate(header)
        if name and not (is_wkt and index in geometry_indices)
    }
    is_degrees = _normalize_name(header[geometry_indices[0]]) in GEOMETRY_COLUMNS[1][0]
    crs = WGS84 if is_degrees else _read_crs(path)
    # A longitude may continue past the antimeridian.
    is_outside = (abs(shapely.bounds(geometries)) > (360, 90, 360, 90)).any(1)
    if crs.is_geographic and is_outside.any():
        raise UnusableLayerError(
            f"Line {list(rows)[is_outside.argmax()]} of {path} is not a longitude and a latitude "
            "in degrees; check their order, or save projected coordinates as a GeoPackage."
        )
    return geometries, columns, crs


def escape_csv_formulas(values: Array) -> Array:
    """Prefix an apostrophe to each string that a spreadsheet would evaluate as a formula."""
    escaped = [
        f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_PREFIXES) else value
        for value in values
    ]
    return np.array(escaped, object)


def _unescape_formula(text: str) -> str:
    return text[1:] if text[:1] == "'" and text[1:].startswith(FORMULA_PREFIXES) else text


def _read_rows(path: Path) -> tuple[list[str], list[int], dict[int, list[str]]]:
    """Return the header, the indices of its geometry columns, and the rows by line number.

    The header is the first row that names a geometry, so that titles above it are skipped.
    """
    text = path.read_text("utf-8-sig")
    for delimiter in DELIMITERS:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        for raw_header in reader:
            if geometry_indices := _find_geometry_columns(raw_header):
                break
        else:
            continue
        header = [name.strip() for name in raw_header]
        names = [name.lower() for name in header if name]
        if duplicate := next((name for name in names if names.count(name) > 1), None):
            raise UnusableLayerError(f"{path} has two columns named {duplicate!r}; rename one.")
        rows = {}
        for row in reader:
            if not "".join(row).strip() or row == raw_header:
                continue
            if "".join(row[len(header) :]).strip():
                raise UnusableLayerError(
                    f"Line {reader.line_num} of {path} has {len(row)} values for {len(header)} "
                    f"columns; quote values that contain {delimiter!r}."
                )
            rows[reader.line_num] = row + [""] * (len(header) - len(row))
        return header, geometry_indices, rows
    raise UnusableLayerError(
        f"{path} has no header row with the columns lon and lat, or WKT; add or rename them."
    )


def _normalize_name(name: str) -> str:
    """Remove a unit or a datum, as in "Longitude (deg)" or "lat_dd"."""
    return re.sub(r"[\s_]*([(\[].*|[\s_](dd|deg|degrees|wgs_?84))$", "", name.strip().lower())


def _find_geometry_columns(row: list[str]) -> list[int]:
    names = [_normalize_name(name) for name in row]
    for axes in GEOMETRY_COLUMNS:
        indices = [
            index
            for aliases in axes
            for index in [names.index(alias) for alias in aliases if alias in names][:1]
        ]
        if len(indices) == len(axes):
            return indices
    return []


def _infer_group_mark(texts: list[str]) -> str:
    """Return the thousands separator: the mark that unambiguous values do not use for decimals."""
    decimal_marks = {
        match[1] or match[2] for text in texts if (match := DECIMAL_MARK_PATTERN.search(text))
    }
    return ({",", "."} - decimal_marks).pop() if len(decimal_marks) == 1 else " "


def _parse_number(text: str, group_mark: str) -> float | None:
    """Accept grouped digits, a decimal comma, a typographic minus and a hemisphere letter."""
    text = unicodedata.normalize("NFKC", text).strip().removeprefix("'")
    text = text.replace("\N{MINUS SIGN}", "-").upper()
    text = re.sub(rf"(?<=\d)[ {group_mark}](?=\d{{3}}(?!\d))", "", text)
    if not (match := NUMBER_PATTERN.fullmatch(text)):
        return None
    number = float(match[1].replace(",", "."))
    return -abs(number) if match[2] in ("S", "W") else number


def _read_crs(path: Path) -> CRS:
    """Use a .prj only if no other data set has the same stem, since it may belong to that one."""
    prj_path = path.with_suffix(".prj")
    is_shared = any(path.with_suffix(suffix).exists() for suffix in (".shp", ".asc"))
    if is_shared or not prj_path.is_file() or get_provenance_path(path).is_file():
        return WGS84
    try:
        return CRS(prj_path.read_text("utf-8-sig", "replace"))
    except CRSError as error:
        raise UnusableLayerError(f"{prj_path} is not a CRS; correct or delete it.") from error
