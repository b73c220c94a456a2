import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pyogrio
import pytest
from pyproj import CRS
from support import build_square, write_layer

from dbf_plugin import DbfYoloError
from dbf_plugin.vector import geopackage
from dbf_plugin.vector.table import Table, read_table
from dbf_plugin.vector.writer import write_table

TABLE = Table(
    "targets",
    np.array([build_square(0), build_square(1000)]),
    {"note": np.array(["a", "b"], object)},
    CRS("EPSG:32626"),
    {"format_version": 1},
)


@pytest.fixture
def path(tmp_path):
    crs = "+proj=laea +lat_0=10 +lon_0=10"
    return write_layer(tmp_path / "wells.gpkg", [build_square(0)], crs, depth=[1.0])


def test_edit_committed_during_a_save_is_kept(path, monkeypatch):
    original_write = pyogrio.raw.write

    def write_then_edit(*arguments, **options):
        original_write(*arguments, **options)
        with closing(sqlite3.connect(path)) as connection, connection:
            connection.execute("CREATE TABLE notes AS SELECT 'kept' AS text")

    monkeypatch.setattr(pyogrio.raw, "write", write_then_edit)
    write_table(TABLE, path)
    assert "notes" in geopackage.list_table_names(path)


@pytest.mark.parametrize("crs", ["EPSG:32626", "+proj=laea +lat_0=50 +lon_0=-20"])
def test_replaced_layer_has_its_crs_index_and_provenance(path, crs):
    wells_crs = read_table(path).crs
    write_table(replace(TABLE.select_rows([0]), provenance={"format_version": 1, "old": 1}), path)
    write_table(replace(TABLE, crs=CRS(crs)), path)
    table = read_table(path)
    assert table.crs.equals(CRS(crs)) and read_table(f"{path}|layername=wells").crs == wells_crs
    assert table.provenance == TABLE.provenance
    # GDAL's triggers must maintain the copied index and count.
    wkb = np.array([build_square(1010).wkb], object)
    options = {"crs": crs, "geometry_type": "Polygon", "append": True}
    pyogrio.raw.write(path, wkb, [np.array(["c"], object)], ["note"], layer="targets", **options)
    assert sorted(pyogrio.raw.read(path, "targets", bbox=build_square(1000).bounds)[3][0]) == [
        *"bc"
    ]
    assert pyogrio.read_info(path, "targets")["features"] == 3
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA foreign_key_check").fetchall() == []
        assert connection.execute("SELECT count(*) FROM gpkg_metadata").fetchone() == (1,)


def test_open_transaction_fails_the_save_and_changes_nothing(path, monkeypatch):
    monkeypatch.setattr(geopackage, "LOCK_TIMEOUT_S", 0)
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        with pytest.raises(DbfYoloError, match="another program is editing it"):
            write_table(TABLE, path)
    assert "targets" not in geopackage.list_table_names(path)
