"""Writes tables to vector files atomically, with their style, provenance and coverage."""

import json
import shutil
import sqlite3
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from ..arrays import Array
from ..core.appearance import build_coverage_qml
from ..core.errors import UnwritableOutputError
from ..core.formats import (
    COVERAGE_LAYER,
    TARGETS_LAYER,
    VECTOR_FORMATS,
    VectorFormat,
    get_coverage_sidecar_path,
    is_geopackage,
    list_shapefile_parts,
)
from ..core.provenance import METADATA_KEY, get_provenance_path
from ..core.staging import stage_files
from ..geometry.crs import WGS84
from . import geopackage
from .csv_reader import escape_csv_formulas
from .table import Table

SHAPEFILE_NAME_BYTES, SHAPEFILE_TEXT_BYTES = 10, 254


class Layer(NamedTuple):
    table: Table
    path: Path
    name: str = TARGETS_LAYER
    geometry_type: str | None = None  # inferred by default
    style: str | None = None  # QML


def write_table(
    table: Table,
    path: Path,
    layer_name: str = TARGETS_LAYER,
    geometry_type: str | None = None,
    style: str | None = None,
    coverage: Table | None = None,
) -> None:
    write_layers([Layer(table, path, layer_name, geometry_type, style)], coverage)


def write_layers(layers: Sequence[Layer], coverage: Table | None = None) -> None:
    """Write in one transaction per GeoPackage, and one per directory of other files.

    `coverage` is stored with each file: as a layer in a GeoPackage, or else as a sidecar.
    """
    transactions = defaultdict(list)
    for layer in layers:
        transactions[layer.path if is_geopackage(layer.path) else layer.path.parent].append(layer)
    for group in transactions.values():
        path = group[0].path
        # GDAL writes under fixed names, because pyogrio misreads "!" and rejects non-UTF-8 paths.
        with translate_write_errors(path), tempfile.TemporaryDirectory() as temp_directory:
            write_group = _write_geopackage if is_geopackage(path) else _write_files
            write_group(group, coverage, Path(temp_directory))


def build_coverage_layer(coverage: Table, path: Path) -> Layer:
    return Layer(coverage, path, COVERAGE_LAYER, "MultiPolygon", build_coverage_qml())


def infer_geometry_type(geometries: Array) -> str:
    type_ids = set(shapely.get_type_id(geometries).tolist())
    for name in ("Polygon", "Point", "LineString"):
        single, multi = (
            shapely.GeometryType[f"{prefix}{name.upper()}"] for prefix in ("", "MULTI")
        )
        if type_ids <= {single, multi}:
            return f"Multi{name}" if multi in type_ids else name
    return "Unknown"


@contextmanager
def translate_write_errors(path: Path) -> Iterator[None]:
    """Re-raise file system, SQLite and GDAL errors as `UnwritableOutputError` about `path`."""
    try:
        yield
    except (OSError, sqlite3.Error, DataSourceError, DataLayerError) as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
            raise UnwritableOutputError(
                f"{path} cannot be written, because another program is editing it; save those "
                "edits and try again."
            ) from error
        reason = getattr(error, "strerror", None) or " ".join(str(error).split())[-200:]
        raise UnwritableOutputError(
            f"{path} cannot be written ({reason}); choose a new file in a writable directory with "
            "free space."
        ) from error


def get_vector_format(path: Path) -> VectorFormat:
    if path.suffix.lower() not in VECTOR_FORMATS:
        raise UnwritableOutputError(
            f"{path} does not end in a known extension; use one of {', '.join(VECTOR_FORMATS)}."
        )
    return VECTOR_FORMATS[path.suffix.lower()]


def _write_geopackage(layers: list[Layer], coverage: Table | None, temp_directory: Path) -> None:
    path, temp_path = layers[0].path, temp_directory / "layers.gpkg"
    if coverage is not None and all(layer.name != COVERAGE_LAYER for layer in layers):
        layers = [*layers, build_coverage_layer(coverage, path)]
    for layer in layers:
        _write_features(layer, temp_path)
    styles = {layer.name: layer.style for layer in layers if layer.style}
    layer_names = {layer.name for layer in layers}
    # An unfinished run's sidecar would take precedence over the new targets' own provenance.
    stale_files = [get_provenance_path(path)] if TARGETS_LAYER in layer_names else []
    if geopackage.has_content(path):
        # The replaced targets' coverage does not describe the new ones.
        is_replacement = TARGETS_LAYER in layer_names & set(geopackage.list_table_names(path))
        is_obsolete = is_replacement and not geopackage.has_foreign_coverage(path)
        geopackage.replace_layers(temp_path, path, styles, [COVERAGE_LAYER] if is_obsolete else [])
        for file in stale_files:
            file.unlink(missing_ok=True)
        return
    geopackage.store_styles(temp_path, styles)
    with stage_files(path.parent, stale_files) as staging_directory:
        shutil.copyfile(temp_path, staging_directory / path.name)


def _write_files(layers: list[Layer], coverage: Table | None, temp_directory: Path) -> None:
    coverage_path = temp_directory / "coverage.geojson"
    if coverage is not None:
        _write_features(build_coverage_layer(coverage, coverage_path), coverage_path)
    stale_files = [
        file
        for path in (layer.path for layer in layers)
        for file in (
            get_provenance_path(path),
            get_coverage_sidecar_path(path),
            *list_shapefile_parts(path),
        )
    ]
    with stage_files(layers[0].path.parent, stale_files) as staging_directory:
        for index, layer in enumerate(layers):
            staged_path = staging_directory / layer.path.name
            temp_path = temp_directory / str(index) / (layer.name + layer.path.suffix.lower())
            temp_path.parent.mkdir()
            _write_features(layer, temp_path)
            for file in temp_path.parent.iterdir():
                is_main = file == temp_path
                shutil.copyfile(
                    file, staged_path if is_main else staged_path.with_suffix(file.suffix)
                )
            # A style that exists without this file belongs to another one with the same stem.
            if layer.style and (layer.path.exists() or not layer.path.with_suffix(".qml").exists()):
                staged_path.with_suffix(".qml").write_text(layer.style, "utf-8")
            if provenance := layer.table.provenance:
                get_provenance_path(staged_path).write_text(json.dumps(provenance, indent=2))
            if coverage is not None and layer.name != COVERAGE_LAYER:
                shutil.copyfile(coverage_path, get_coverage_sidecar_path(staged_path))


def _validate_shapefile_limits(table: Table, path: Path) -> None:
    """GDAL would truncate the name or the text."""
    for name, values in table.columns.items():
        if len(name.encode()) > SHAPEFILE_NAME_BYTES:
            problem = f"field name {name!r}, which exceeds {SHAPEFILE_NAME_BYTES} bytes; rename it"
        elif values.dtype.kind in "OU" and any(
            len(str(value).encode()) > SHAPEFILE_TEXT_BYTES for value in values
        ):
            problem = f"text over {SHAPEFILE_TEXT_BYTES} bytes in the field {name!r}; shorten it"
        else:
            continue
        raise UnwritableOutputError(
            f"The shapefile {path} cannot store the {problem}, or choose a GeoPackage (.gpkg)."
        )


def _restore_field_type(values: Array, field_type: str) -> tuple[Array, Array | None]:
    """Return the values and their null mask. GDAL's nullable integers are read as floats."""
    if np.ma.isMaskedArray(values):
        return np.ma.getdata(values), np.ma.getmaskarray(values)
    if field_type.startswith(("int", "bool")) and values.dtype.kind == "f":
        return np.nan_to_num(values).astype(field_type), np.isnan(values)
    if field_type == "datetime64[D]" and values.dtype == object:
        return values.astype(field_type), None
    return values, None


def _write_features(layer: Layer, temp_path: Path) -> None:
    """Write `layer` to `temp_path`, and verify its feature count."""
    vector_format = get_vector_format(temp_path)
    table = layer.table.to_crs(WGS84) if vector_format.requires_wgs84 else layer.table
    if vector_format.driver == "ESRI Shapefile":
        _validate_shapefile_limits(table, layer.path)
    columns, null_masks, names = [], [], list(table.columns)
    for name, values in table.columns.items():
        values, null_mask = _restore_field_type(values, table.field_types.get(name, ""))
        is_csv_text = vector_format.driver == "CSV" and values.dtype == object
        columns.append(escape_csv_formulas(values) if is_csv_text else values)
        null_masks.append(null_mask)
    if vector_format.driver == "CSV":
        names = escape_csv_formulas(np.array(names, object)).tolist()
    geometry_type = layer.geometry_type or infer_geometry_type(table.geometries)
    has_metadata = is_geopackage(temp_path) and table.provenance
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # GDAL's warnings; its errors still raise
        pyogrio.raw.write(
            str(temp_path),
            shapely.to_wkb(table.geometries),
            columns,
            names,
            null_masks,
            layer=layer.name,
            driver=vector_format.driver,
            geometry_type=geometry_type,
            promote_to_multi=geometry_type.startswith("Multi"),
            crs=table.crs.to_wkt(),
            encoding="UTF-8",
            dataset_options=vector_format.dataset_options,
            layer_options=vector_format.layer_options,
            layer_metadata={METADATA_KEY: json.dumps(table.provenance)} if has_metadata else None,
        )
        if table.row_count:  # some drivers do not report a full disk
            written_layer = layer.name if is_geopackage(temp_path) else 0
            _, _, written_wkb, _ = pyogrio.raw.read(str(temp_path), written_layer)
            if len(written_wkb) != table.row_count:
                raise OSError(f"only {len(written_wkb)} of {table.row_count} features were written")
