import json
import sqlite3
import sys
import zipfile
from contextlib import closing

import pytest
import shapely
from support import build_square, run_cli, write_layer

from dbf_plugin import DbfYoloError
from dbf_plugin.vector.table import read_table


@pytest.mark.parametrize(
    "text",
    [
        "lon,lat,class\n-118.5,33.25,port\n",
        "\ufeffLongitude;Latitude;Class\r\n-118,5;33,25;port\r\n;;\r\n",
        "Survey of ports\n\nclass\tLat (deg)\tLong\nport\t33.25 N\t118.5° W\n",
        'sep=,\n"X", "Y", "class",\n"\N{MINUS SIGN}118.5", 33.25, port\n',
        "WKT,class,lon,lat\nPOINT (-118.5 33.25),port,,\n",
    ],
)
def test_csv_as_users_save_it(tmp_path, text):
    (tmp_path / "a.csv").write_bytes(text.encode())
    table = read_table(tmp_path / "a.csv")
    assert table.geometries.tolist() == [shapely.Point(-118.5, 33.25)]
    assert table.get_column("class").tolist() == ["port"] and table.crs.to_epsg() == 4326


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (b"lon,lat\n1,2\n,3\n", "Line 3 .* column 'lon'"),
        (b"lon,lat\n33.8,-118.3\n", "Line 2 .* check their order"),
        (b"x,y\n500000,3200000\n", "projected coordinates"),
        (b"lon,lat\n-118,3,33,8\n", "4 values for 2 columns"),
        (b"WKT\nPOLYGON ((0 0\n", "a WKT geometry"),
        (b"name,class\na,port\n", "no header row"),
        (b"lon,lat,name\n1,2,caf\xe9\n", "not UTF-8"),
    ],
)
def test_ambiguous_csv_is_refused_with_its_cause(tmp_path, content, expected_message):
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(DbfYoloError, match=expected_message):
        read_table(tmp_path / "a.csv")


@pytest.mark.parametrize(
    "change",
    [
        {"type": "feature"},
        {"geometry": {"type": "Polygon", "coordinates": "none"}},
        {"geometry": {"type": "Polgon", "coordinates": [[[0, 0], [1, 0], [1, 1], [0, 0]]]}},
    ],
)
def test_unreadable_geojson_feature_is_refused(tmp_path, change):
    path = write_layer(tmp_path / "a.geojson", [build_square(0), build_square(100), None])
    assert read_table(path).row_count == 2
    document = json.loads(path.read_text())
    document["features"][0] |= change
    path.write_text(json.dumps(document))
    with pytest.raises(DbfYoloError, match="1 of the 2 features"):
        read_table(path)


def test_truncated_shapefile_is_refused(tmp_path):
    path = write_layer(tmp_path / "a.shp", [build_square(0), build_square(100)], note=["a", "b"])
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(DbfYoloError, match="is truncated"):
        read_table(path)


def test_corrupt_geopackage_geometry_is_refused(tmp_path):
    path = write_layer(tmp_path / "a.gpkg", [build_square(0), build_square(100), None])
    assert read_table(path).row_count == 2
    with closing(sqlite3.connect(path)) as connection, connection:
        for (name,) in connection.execute(
            "SELECT name FROM sqlite_master WHERE type = 'trigger'"
        ).fetchall():
            connection.execute(f'DROP TRIGGER "{name}"')
        connection.execute("UPDATE a SET geom = substr(geom, 1, 60) WHERE fid = 1")
    with pytest.raises(DbfYoloError, match="cannot be read"):
        read_table(path)


@pytest.mark.parametrize(
    ("options", "expected_notes"),
    [
        ("|layerid=0", "abc"),
        ("|layername=a|geometrytype=Polygon", "ab"),
        ("|layername=a|subset=\"note\" || 'x' = 'bx'", "b"),
        ("|subset=SELECT * FROM a WHERE note = 'a'", "a"),
        ("|option:LIST_ALL_TABLES=NO|layername=a", "abc"),
    ],
)
def test_qgis_source_options_apply(tmp_path, options, expected_notes):
    shapes = [build_square(0), build_square(100), shapely.Point(500_000, 3_200_000)]
    path = write_layer(tmp_path / "a.gpkg", shapes, note=list("abc"))
    assert "".join(read_table(f"{path}{options}").columns["note"]) == expected_notes


def test_layer_in_an_archive(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(write_layer(tmp_path / "a.gpkg", [build_square(0)]), "a!.gpkg")
    table = read_table(f"/vsizip/{tmp_path}/a.zip/a!.gpkg|layername=a")
    assert table.geometries.tolist() == [build_square(0)]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems require Unicode file names")
@pytest.mark.parametrize("suffix", [".gpkg", ".shp"])
def test_latin1_paths(tmp_path, suffix):
    source = write_layer(tmp_path / "a.gpkg", [build_square(0)], **{"class": ["port"]})
    path = tmp_path / "caf\udce9" / f"caf\udce9{suffix}"
    path.parent.mkdir()
    for flags in ([], ["--overwrite"]):
        assert run_cli("export", *flags, targets=source, output=path) == 0
    assert read_table(path).geometries[0].equals(build_square(0))


@pytest.mark.parametrize(
    ("row", "expected_area"),
    [
        ("-118.5;33.125;2,541", 2541),
        ("-118,5;33,125;2.541", 2541),
        ("-118,5;33,125;2,541", 2.541),
        ("-118.5;33.125;1\N{NO-BREAK SPACE}002\N{NO-BREAK SPACE}541.5", 1_002_541.5),
    ],
)
def test_csv_thousands_separator_follows_the_decimal_mark(tmp_path, row, expected_area):
    (tmp_path / "a.csv").write_bytes(f"lon;lat;area_m2\n{row}".encode())
    table = read_table(tmp_path / "a.csv")
    assert table.geometries.tolist() == [shapely.Point(-118.5, 33.125)]
    assert table.columns["area_m2"].tolist() == [expected_area]
