"""An in-memory vector layer, and its reader."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
import shapely
from pyproj import CRS
from pyproj.exceptions import ProjError

from ..arrays import Array
from ..core.errors import UnusableLayerError
from ..core.job import FilePath
from ..core.layer_uri import is_local_file, parse_layer_uri
from ..core.provenance import METADATA_KEY, Provenance, get_provenance_path, parse_provenance
from ..core.redaction import redact_secrets
from ..geometry.crs import Projection, get_wrap_period, unwrap_x
from .csv_reader import read_csv
from .ogr_reader import OgrLayer, read_ogr_layer

CSV_SUFFIXES = (".csv", ".tsv", ".txt")


@dataclass(frozen=True)
class Table:
    name: str  # the file path, for a table that was read from a file
    geometries: Array
    columns: dict[str, Array]
    crs: CRS
    provenance: Provenance = field(default_factory=dict)
    field_types: dict[str, str] = field(default_factory=dict)  # in the file, as NumPy dtypes

    @property
    def row_count(self) -> int:
        return len(self.geometries)

    def select_rows(self, selection: Array) -> Self:
        """Select by a mask or an index array."""
        columns = {name: values[selection] for name, values in self.columns.items()}
        return replace(self, geometries=self.geometries[selection], columns=columns)

    def get_column(self, field_name: str) -> Array | None:
        """Look up `field_name` case-insensitively, because some formats change its case."""
        for name, values in self.columns.items():
            if name.lower() == field_name.lower():
                return values
        return None

    def to_crs(self, crs: CRS) -> Self:
        """Reproject to `crs`. A geometry that crosses the antimeridian stays contiguous."""
        if crs == self.crs:
            return self
        try:
            projection = Projection(self.crs, crs)
        except ProjError as error:
            raise UnusableLayerError(
                f"{self.name} cannot be reprojected from {self.crs.name} to {crs.name}; check "
                "both CRSs."
            ) from error
        points, row_indices = shapely.get_coordinates(self.geometries, return_index=True)
        points = projection.forward(points)
        first_vertex_x = points[row_indices.searchsorted(row_indices), 0]
        points = unwrap_x(points, first_vertex_x, get_wrap_period(crs))
        return replace(
            self, geometries=shapely.set_coordinates(self.geometries.copy(), points), crs=crs
        )


def read_table(uri: FilePath, is_aoi: bool = False) -> Table:
    """Read a path or a QGIS layer URI, skipping features whose geometry is null.

    With `is_aoi`, the default layer is the file's polygon layer, and fields may be omitted.
    """
    layer_uri = parse_layer_uri(uri)
    path, is_local = layer_uri.path, is_local_file(layer_uri.path)
    if is_local and Path(path).suffix.lower() in CSV_SUFFIXES:
        if "subset" in layer_uri.options:
            raise UnusableLayerError(f"{path} is a CSV with a subset; save the subset as a file.")
        layer = OgrLayer(*read_csv(Path(path)), field_types={}, metadata={})
    else:
        layer = read_ogr_layer(layer_uri, is_aoi)
    if not np.isfinite(shapely.get_coordinates(layer.geometries)).all():
        raise UnusableLayerError(
            f"{path} has NaN or infinite coordinates; correct or delete those features."
        )
    provenance_json: str | bytes | None = layer.metadata.get(METADATA_KEY)
    if is_local and is_local_file(sidecar_path := get_provenance_path(Path(path))):
        provenance_json = sidecar_path.read_bytes()
    table = Table(
        path if is_local else redact_secrets(path),
        shapely.make_valid(layer.geometries),
        layer.columns,
        layer.crs,
        parse_provenance(provenance_json, path),
        layer.field_types,
    )
    return table.select_rows(shapely.get_num_coordinates(layer.geometries) > 0)
