"""Reads the coverage that is stored with a result or an export."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ..core.formats import COVERAGE_FIELDS, COVERAGE_LAYER, get_coverage_uri, is_geopackage
from .ogr_reader import list_layer_names
from .table import Table, read_table


def read_coverage(table: Table) -> Table | None:
    """Return the coverage of a table from `read_table`, in its CRS, or None if it has none."""
    path = Path(table.name)
    uri = get_coverage_uri(path)
    if is_geopackage(path):
        is_readable = path.is_file() or table.name.startswith(("/vsizip/", "/vsitar/"))
        if not is_readable or COVERAGE_LAYER not in list_layer_names(table.name):
            return None
    elif not Path(uri).is_file():
        return None
    coverage = read_table(uri)
    if coverage.row_count and coverage.get_column("sensors") is None:  # a user's own layer
        return None
    columns = {
        name: np.full(coverage.row_count, None)
        if (values := coverage.get_column(name)) is None
        else values.astype(object)
        for name, _ in COVERAGE_FIELDS
    }
    return replace(coverage, columns=columns, provenance={}).to_crs(table.crs)
