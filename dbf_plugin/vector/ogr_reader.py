"""Reads one layer with GDAL, honoring the options of a QGIS layer URI."""

import json
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj import CRS

from ..arrays import Array
from ..core.errors import UnusableLayerError
from ..core.formats import COVERAGE_LAYER, TARGETS_LAYER
from ..core.layer_uri import LayerUri, build_layer_uri, is_local_file
from ..raster.uris import to_printable

GEOMETRY_DIMENSIONS = {"polygon": 2, "surface": 2, "line": 1, "curve": 1, "point": 0}


class OgrLayer(NamedTuple):
    geometries: Array  # None for a feature without one, or of another type than requested
    columns: dict[str, Array]
    crs: CRS
    field_types: dict[str, str]
    metadata: dict[str, str]


def read_ogr_layer(uri: LayerUri, is_aoi: bool) -> OgrLayer:
    path, options = uri
    open_options = {
        name.removeprefix("option:").upper(): value
        for name, value in options.items()
        if name.startswith("option:")
    }
    subset = options.get("subset", "").strip() or None
    # GDAL's warnings may quote a URL with its token.
    with _open_gdal_path(path) as gdal_path, warnings.catch_warnings(action="ignore"):
        layer_name = _select_layer(uri, gdal_path, is_aoi)
        is_query = subset is not None and subset.lower().startswith("select ")
        selection = {"sql": subset} if is_query else {"layer": layer_name, "where": subset}
        schema, _, wkb, columns = pyogrio.raw.read(
            gdal_path,
            columns=[] if is_aoi and not subset else None,
            force_2d=True,
            datetime_as_string=True,
            **selection,
            **open_options,
        )
        info = pyogrio.read_info(gdal_path, layer_name, **open_options)
        if info["driver"] == "GPKG" and wkb is not None and not subset and not all(wkb):
            # A corrupt geometry is read as null, but is not null in SQL.
            condition = f'"{info["geometry_name"]}" IS NOT NULL'
            if not all(pyogrio.raw.read(gdal_path, layer_name, where=condition)[2]):
                raise DataLayerError("a geometry is corrupt")
    if wkb is None:
        raise UnusableLayerError(f"{path} holds no geometries; specify a layer of geometries.")
    geometries = shapely.from_wkb(wkb, on_invalid="fix")
    if not subset:
        _validate_feature_count(path, info, wkb, geometries)
    if not schema["crs"]:
        raise UnusableLayerError(f"{path} has no CRS; assign one, or use a format that stores one.")
    for type_name, dimension in GEOMETRY_DIMENSIONS.items():
        if type_name in options.get("geometrytype", "").lower():
            geometries = np.where(shapely.get_dimensions(geometries) == dimension, geometries, None)
            break
    return OgrLayer(
        geometries,
        dict(zip(schema["fields"], columns, strict=True)),
        CRS(schema["crs"]),
        dict(zip(schema["fields"], map(str, schema["dtypes"]), strict=True)),
        info["layer_metadata"] or {},
    )


def list_layer_names(path: str) -> list[str]:
    with _open_gdal_path(path) as gdal_path:
        return [name for name, _ in pyogrio.list_layers(gdal_path)]


def select_layer_name(uri: LayerUri, is_aoi: bool) -> str:
    """Return the name of the layer that `read_ogr_layer` reads."""
    with _open_gdal_path(uri.path) as gdal_path:
        return _select_layer(uri, gdal_path, is_aoi)


@contextmanager
def _open_gdal_path(path: str) -> Iterator[str]:
    """Yield a path that pyogrio accepts for `path`, and translate its errors."""
    try:
        if to_printable(path) != path:  # pyogrio requires UTF-8; POSIX file names need not be
            with tempfile.TemporaryDirectory() as temp_directory:
                source = Path(path).absolute()
                for file in source.parent.iterdir():
                    if file.stem == source.stem:
                        Path(temp_directory, to_printable(file.name)).symlink_to(file)
                yield str(Path(temp_directory, to_printable(source.name)))
        else:  # pyogrio parses "!" as an archive separator, except in a virtual file system path
            yield f"/vsisubfile/0,{path}" if "!" in path and is_local_file(path) else path
    except (DataSourceError, DataLayerError, ValueError) as error:
        raise UnusableLayerError(
            f"{path} cannot be read as a vector file ({str(error).rstrip('.')}); use a format "
            "such as GeoPackage or GeoJSON."
        ) from error


def _validate_feature_count(path: str, info: dict[str, Any], wkb: Array, geometries: Array) -> None:
    """Raise if a feature or its geometry was skipped, which GDAL does without an error."""
    read_count = int((~shapely.is_missing(geometries)).sum())
    expected_count = sum(value is not None for value in wkb) + max(info["features"] - len(wkb), 0)
    if info["driver"] == "GeoJSON" and is_local_file(path):
        try:
            document = json.loads(Path(path).read_text("utf-8-sig", "replace"), strict=False)
        except ValueError as error:
            raise UnusableLayerError(f"{path} is not valid JSON ({error}); correct it.") from error
        if isinstance(document, dict) and isinstance(document.get("features"), list):
            expected_count = sum(
                not (isinstance(feature, dict) and feature.get("geometry", True) is None)
                for feature in document["features"]
            )
    if Path(path).suffix.lower() == ".shp" and is_local_file(path):
        with Path(path).open("rb") as file:  # the header states the length in 16-bit words
            if Path(path).stat().st_size < 2 * int.from_bytes(file.read(28)[24:]):
                raise UnusableLayerError(f"{path} is truncated; copy or export it again.")
    if read_count < expected_count:
        raise UnusableLayerError(
            f"{expected_count - read_count} of the {expected_count} features in {path} cannot be "
            "read; correct their type and geometry, or export the layer again."
        )


def _select_layer(uri: LayerUri, gdal_path: str, is_aoi: bool) -> str:
    """Return the layer that `uri` names, or else the one suitable layer."""
    path, options = uri
    if layer_name := options.get("layername"):
        return layer_name
    layers = pyogrio.list_layers(gdal_path)
    if "layerid" in options:
        if not 0 <= (index := int(options["layerid"])) < len(layers):
            raise UnusableLayerError(f"{path} has no layerid {index}; specify a layername.")
        return str(layers[index][0])
    names: list[str] = [
        name
        for name, geometry_type in layers
        if geometry_type and not (is_aoi and _is_point_or_line(geometry_type))
    ]
    if not is_aoi and TARGETS_LAYER in names:
        return TARGETS_LAYER
    # Output layers may share a GeoPackage with the layer in question.
    for output_layer in (COVERAGE_LAYER, TARGETS_LAYER):
        names = [name for name in names if name != output_layer] or names
    if len(names) > 1:
        raise UnusableLayerError(
            f"{path} holds several layers ({', '.join(names)}); specify one, as in "
            f"'{build_layer_uri(path, names[0])}'."
        )
    if not names:
        expected = "polygons" if is_aoi else "geometries"
        raise UnusableLayerError(f"{path} holds no {expected}; specify a layer of {expected}.")
    return names[0]


def _is_point_or_line(geometry_type: str) -> bool:
    return "Point" in geometry_type or "Line" in geometry_type
