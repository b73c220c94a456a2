"""Edits a GeoPackage with SQLite: styles, and the replacement of layers in one transaction."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from ..core.formats import COVERAGE_LAYER

# The table from which QGIS loads a GeoPackage's styles.
CREATE_STYLE_TABLE_SQL = """
CREATE TABLE IF NOT EXISTS layer_styles (
    id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL, f_table_catalog TEXT, f_table_schema TEXT,
    f_table_name TEXT, f_geometry_column TEXT, styleName TEXT, styleQML TEXT, styleSLD TEXT,
    useAsDefault BOOLEAN, description TEXT, owner TEXT, ui TEXT, update_time DATETIME
)
"""
# Each has rows that describe a layer, in a column `table_name`.
REGISTRY_TABLES = ("gpkg_contents", "gpkg_geometry_columns", "gpkg_extensions", "gpkg_ogr_contents")
METADATA_TABLES = ("gpkg_metadata", "gpkg_metadata_reference")
FIRST_CUSTOM_SRS_ID = 100_000
LOCK_TIMEOUT_S = 10


def has_content(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def list_table_names(path: Path) -> list[str]:
    """Return the lowercase names of the layers and tables, or none if the file is new."""
    if not has_content(path):
        return []
    with closing(sqlite3.connect(path, timeout=LOCK_TIMEOUT_S)) as connection:
        names = connection.execute(
            "SELECT table_name FROM gpkg_contents "
            "UNION SELECT name FROM sqlite_master WHERE type IN ('table', 'view')"
        )
        return [name.lower() for (name,) in names]


def has_foreign_coverage(path: Path) -> bool:
    """Return whether a layer of the user's has the name that results use for their coverage."""
    if not has_content(path):
        return False
    with closing(sqlite3.connect(path, timeout=LOCK_TIMEOUT_S)) as connection:
        columns = _list_columns(connection, "main", COVERAGE_LAYER)
    return bool(columns) and "sensors" not in columns


def store_styles(path: Path, styles: dict[str, str]) -> None:
    """Make each QML in `styles` the default style of the layer that is its key."""
    with closing(sqlite3.connect(path)) as connection, connection:
        _insert_styles(connection, styles)


def replace_layers(
    source_path: Path, path: Path, styles: dict[str, str], obsolete_names: Sequence[str] = ()
) -> None:
    """Copy the layers of `source_path`, which GDAL has just created, into `path`, all or none.

    No other table is read or written, so other programs may have the file open and edit it.
    """
    with closing(sqlite3.connect(path, timeout=LOCK_TIMEOUT_S, isolation_level=None)) as connection:
        connection.execute("ATTACH ? AS source", [str(source_path)])
        connection.execute("BEGIN IMMEDIATE")
        # GDAL maintains gpkg_ogr_contents only in files that have it.
        for name in ("gpkg_geometry_columns", "gpkg_extensions", *METADATA_TABLES):
            if not _has_table(connection, "main", name):
                _copy_definitions(connection, "table", name)
                _copy_registry_rows(connection, "gpkg_extensions", name)
        for name in obsolete_names:
            _drop_layer(connection, name)
        layers = "SELECT table_name, srs_id FROM source.gpkg_geometry_columns ORDER BY rowid"
        for name, srs_id in connection.execute(layers).fetchall():
            _drop_layer(connection, name)
            _copy_layer(connection, name, _copy_crs(connection, srs_id))
        _insert_styles(connection, styles)
        connection.execute("COMMIT")  # closing the connection rolls back otherwise


def _quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _has_table(connection: sqlite3.Connection, schema: str, name: str) -> bool:
    return bool(_list_columns(connection, schema, name))


def _list_columns(connection: sqlite3.Connection, schema: str, name: str) -> list[str]:
    rows = connection.execute("SELECT name FROM pragma_table_info(?, ?)", [name, schema])
    return [column for (column,) in rows]


def _copy_definitions(connection: sqlite3.Connection, object_type: str, table_name: str) -> None:
    query = "SELECT sql FROM source.sqlite_master WHERE type = ? AND tbl_name = ?"
    has_counts = _has_table(connection, "main", "gpkg_ogr_contents")
    for (sql,) in connection.execute(query, [object_type, table_name]).fetchall():
        if has_counts or "gpkg_ogr_contents" not in sql:
            connection.execute(sql)


def _copy_rows(
    connection: sqlite3.Connection,
    table_name: str,
    condition: tuple[str, object] | None = None,
    **expressions: str,
) -> int | None:
    """Copy the rows with a (column, value), replacing columns by `expressions`.

    Return the last new row id.
    """
    columns = _list_columns(connection, "main", table_name)
    values = dict.fromkeys(columns, "NULL")
    values |= {
        column: _quote(column)
        for column in _list_columns(connection, "source", table_name)
        if column in columns
    }
    values |= {column: expressions[column] for column in columns if column in expressions}
    table = _quote(table_name)
    sql = f"INSERT INTO main.{table} SELECT {', '.join(values.values())} FROM source.{table}"  # nosec B608
    if condition:
        return connection.execute(f"{sql} WHERE {condition[0]} = ?", condition[1:]).lastrowid
    return connection.execute(sql).lastrowid


def _copy_registry_rows(
    connection: sqlite3.Connection, registry: str, table_name: str, **expressions: str
) -> None:
    if _has_table(connection, "main", registry) and _has_table(connection, "source", registry):
        _copy_rows(connection, registry, ("table_name", table_name), **expressions)


def _drop_layer(connection: sqlite3.Connection, name: str) -> None:
    query = "SELECT column_name FROM main.gpkg_geometry_columns WHERE lower(table_name) = lower(?)"
    for (column,) in connection.execute(query, [name]).fetchall():
        connection.execute(f"DROP TABLE IF EXISTS main.{_quote(f'rtree_{name}_{column}')}")
    connection.execute(f"DROP TABLE IF EXISTS main.{_quote(name)}")
    if _has_table(connection, "main", "gpkg_metadata_reference"):
        connection.execute(
            "DELETE FROM main.gpkg_metadata WHERE id IN (SELECT md_file_id FROM "
            "main.gpkg_metadata_reference GROUP BY 1 HAVING sum(lower(table_name) IS lower(?)) "
            "= count(*))",
            [name],
        )
    for registry in (*REGISTRY_TABLES, "gpkg_metadata_reference", "gpkg_data_columns"):
        if _has_table(connection, "main", registry):
            sql = f"DELETE FROM main.{registry} WHERE lower(table_name) = lower(?)"  # nosec B608
            connection.execute(sql, [name])


def _copy_crs(connection: sqlite3.Connection, srs_id: int) -> int:
    """Return the destination's id for the source's CRS. Custom CRSs are numbered per file."""
    match = connection.execute(
        "SELECT old.srs_id FROM main.gpkg_spatial_ref_sys old, source.gpkg_spatial_ref_sys new "
        "WHERE new.srs_id = ? AND (old.definition = new.definition OR new.organization = 'EPSG' "
        "AND upper(old.organization) = 'EPSG' "
        "AND old.organization_coordsys_id = new.organization_coordsys_id)",
        [srs_id],
    ).fetchone()
    if match:
        return int(match[0])
    used_ids = [
        row[0] for row in connection.execute("SELECT srs_id FROM main.gpkg_spatial_ref_sys")
    ]
    new_id = max(*used_ids, FIRST_CUSTOM_SRS_ID) + 1 if srs_id in used_ids else srs_id
    _copy_rows(
        connection,
        "gpkg_spatial_ref_sys",
        ("srs_id", srs_id),
        srs_id=str(new_id),
        definition_12_063="'undefined'",
    )
    return new_id


def _copy_layer(connection: sqlite3.Connection, name: str, srs_id: int) -> None:
    def replace_srs_id(blob: bytes | None) -> bytes | None:
        """A geometry's header has its byte order in byte 3, and its CRS in bytes 4 to 7."""
        if blob is None:
            return None
        packed_id = srs_id.to_bytes(4, "little" if blob[3] & 1 else "big", signed=True)
        return blob[:4] + packed_id + blob[8:]

    connection.create_function("replace_srs_id", 1, replace_srs_id)
    _copy_definitions(connection, "table", name)
    _copy_rows(connection, name, geom="replace_srs_id(geom)")
    if _has_table(connection, "source", index_name := f"rtree_{name}_geom"):
        _copy_definitions(connection, "table", index_name)
        _copy_rows(connection, index_name)
    _copy_definitions(connection, "trigger", name)  # last, because they call GDAL's functions
    for registry in REGISTRY_TABLES:
        _copy_registry_rows(connection, registry, name, srs_id=str(srs_id))
    if _has_table(connection, "source", "gpkg_metadata_reference"):
        query = "SELECT md_file_id FROM source.gpkg_metadata_reference WHERE table_name = ?"
        for (metadata_id,) in connection.execute(query, [name]).fetchall():
            new_id = _copy_rows(connection, "gpkg_metadata", ("id", metadata_id), id="NULL")
            condition = ("md_file_id", metadata_id)
            _copy_rows(connection, "gpkg_metadata_reference", condition, md_file_id=str(new_id))


def _insert_styles(connection: sqlite3.Connection, styles: dict[str, str]) -> None:
    for layer_name, style in styles.items():
        connection.execute(CREATE_STYLE_TABLE_SQL)
        connection.execute(
            "INSERT OR IGNORE INTO gpkg_contents (table_name, data_type, identifier) "
            "VALUES ('layer_styles', 'attributes', 'layer_styles')"
        )
        connection.execute(
            "UPDATE layer_styles SET useAsDefault = 0 WHERE f_table_name = ?", [layer_name]
        )
        connection.execute(
            "DELETE FROM layer_styles WHERE f_table_name = ? AND styleName = 'DBF-YOLO'",
            [layer_name],
        )
        connection.execute(
            "INSERT INTO layer_styles (f_table_catalog, f_table_schema, f_table_name, "
            "f_geometry_column, styleName, styleQML, useAsDefault) "
            "VALUES ('', '', ?, 'geom', 'DBF-YOLO', ?, 1)",
            [layer_name, style],
        )
