import json
from dataclasses import replace

import numpy as np
import pyogrio
import pytest
import shapely
from support import build_square, run_cli, write_layer

from dbf_plugin import detect
from dbf_plugin.core.formats import VECTOR_FORMATS
from dbf_plugin.vector.coverage import read_coverage
from dbf_plugin.vector.table import read_table
from dbf_plugin.vector.writer import write_table


@pytest.fixture(scope="module")
def result_path(demo, tmp_path_factory):
    path = tmp_path_factory.mktemp("run") / "run.gpkg"
    detect(demo.build_job(output=path, coverage=path, keep_low_scores=True, optical_name="=1+1"))
    return path


@pytest.fixture
def reviewed_path(tmp_path):
    return write_layer(
        tmp_path / "reviewed.gpkg",
        [build_square(100 * index) for index in range(5)],
        score=[0.9, 0.9, 0.1, 0.1, np.nan],
        review=[None, "Rejected ", None, "ACCEPTED", "accepted"],
        note=list("abcde"),
        **{"class": ["oil_tank"] * 4 + ["port"]},
    )


@pytest.mark.parametrize("suffix", [".gpkg", ".shp"])
def test_export_applies_stored_thresholds_and_copies_provenance(demo, tmp_path, suffix):
    scores = sorted(target.score for target in demo.result.targets)
    result_path = tmp_path / "run.gpkg"
    confidence = scores[len(scores) // 2]
    detect(demo.build_job(output=result_path, confidence=confidence, keep_low_scores=True))
    assert run_cli("export", targets=result_path, output=tmp_path / f"out{suffix}") == 0
    table = read_table(tmp_path / f"out{suffix}")
    assert sorted(table.get_column("score")) == [score for score in scores if score >= confidence]
    assert table.row_count < read_table(result_path).row_count
    assert table.provenance["model"] == demo.result.provenance["model"]
    assert str(demo.sar_path.parent) not in json.dumps(table.provenance)


@pytest.mark.parametrize(
    ("flags", "expected_notes"),
    [
        (["--confidence=0.5"], "ade"),
        (["--confidence=0.1"], "acde"),
        (["--accepted-only"], "de"),
        (["--classes=port"], "e"),
        (["--classes=bridge"], ""),
    ],
)
def test_review_decision_overrides_confidence(reviewed_path, tmp_path, flags, expected_notes):
    assert run_cli("export", *flags, targets=reviewed_path, output=tmp_path / "out.shp") == 0
    assert "".join(read_table(tmp_path / "out.shp").get_column("note")) == expected_notes


def test_per_class_export_writes_reprojected_points(demo, result_path, tmp_path):
    flags = ("--per-class", "--points", "--crs=EPSG:4326")
    assert run_cli("export", *flags, targets=result_path, output=tmp_path / "out.shp") == 0
    for class_name, count in demo.result.counts.items():
        table = read_table(tmp_path / f"out_{class_name}.shp")
        assert table.row_count == count and (tmp_path / f"out_{class_name}.qml").exists()
        centers = np.stack([table.get_column("lon"), table.get_column("lat")], 1)
        np.testing.assert_allclose(
            shapely.get_coordinates(table.geometries), centers, atol=1e-6, rtol=0
        )


def test_per_class_export_writes_one_geopackage_layer_per_class(demo, result_path, tmp_path):
    assert run_cli("export", "--per-class", targets=result_path, output=tmp_path / "out.gpkg") == 0
    for class_name, count in demo.result.counts.items():
        assert pyogrio.read_info(tmp_path / "out.gpkg", class_name)["features"] == count


def test_csv_escapes_formulas_and_kml_has_styles(result_path, tmp_path):
    for name in ("out.csv", "out.kml"):
        assert run_cli("export", targets=result_path, output=tmp_path / name) == 0
    assert ",'=1+1," in (tmp_path / "out.csv").read_text()
    assert "<color>ff4040ff</color>" in (tmp_path / "out.kml").read_text().lower()


@pytest.mark.parametrize(
    ("output", "flag", "expected_message"),
    [
        ("reviewed.gpkg", "--overwrite", "the input itself"),
        ("out.shp", "--crs=EPSG:0", "is unknown"),
        ("out.geojson", "--crs=EPSG:3857", "always WGS 84"),
    ],
)
def test_invalid_export_fails_without_writing(
    reviewed_path, tmp_path, capsys, output, flag, expected_message
):
    original_bytes = reviewed_path.read_bytes()
    assert run_cli("export", flag, targets=reviewed_path, output=tmp_path / output) == 1
    assert expected_message in capsys.readouterr().err
    assert (
        list(tmp_path.iterdir()) == [reviewed_path] and reviewed_path.read_bytes() == original_bytes
    )


@pytest.mark.parametrize("suffix", VECTOR_FORMATS)
def test_footprints_ids_and_coverage_survive_every_format(result_path, tmp_path, suffix):
    source = read_table(result_path)
    coverage = read_coverage(source)
    circles = shapely.buffer(shapely.centroid(source.geometries), 4, quad_segs=6)
    write_table(replace(source, geometries=circles), tmp_path / "in.gpkg", coverage=coverage)
    output = tmp_path / f"out{suffix}"
    assert run_cli("export", targets=tmp_path / "in.gpkg", output=output, confidence=0) == 0
    table = read_table(output).to_crs(source.crs)
    order, source_order = (np.argsort(each.columns["target_id"]) for each in (table, source))
    for name in ("target_id", "score", "opt_layer"):
        assert table.columns[name][order].tolist() == source.columns[name][source_order].tolist()
    assert shapely.hausdorff_distance(table.geometries[order], circles[source_order]).max() < 0.02
    assert read_coverage(table).columns["sensors"].tolist() == coverage.columns["sensors"].tolist()


def test_boxes_replace_footprints(tmp_path):
    circle = shapely.Point(500_000, 3_200_000).buffer(20)
    source = write_layer(tmp_path / "in.gpkg", [circle], **{"class": ["oil_tank"]})
    assert run_cli("export", "--boxes", targets=source, output=tmp_path / "out.shp") == 0
    assert read_table(tmp_path / "out.shp").geometries[0].equals(circle.envelope)
    assert 'field="height_m" name="Extent north-south (m)"' in (tmp_path / "out.qml").read_text()


@pytest.mark.parametrize("floors", [{"min_scores": {"port": 0.4}}, {}])
def test_confidence_below_the_saved_scores_is_refused(tmp_path, capsys, floors):
    source = write_layer(tmp_path / "in.fgb", [build_square(0)], score=[0.9], **{"class": ["port"]})
    provenance = {"format_version": 1, "thresholds": {"port": 0.4}, **floors}
    (tmp_path / "in.fgb.provenance.json").write_text(json.dumps(provenance))
    assert run_cli("export", targets=source, output=tmp_path / "a.shp", confidence=0.1) == 1
    assert "complete only from a score of 0.4" in capsys.readouterr().err
    assert run_cli("export", targets=source, output=tmp_path / "a.shp", confidence=0.6) == 0
    assert run_cli("export", targets=tmp_path / "a.shp", output=tmp_path / "b.shp", confidence=0.5)


def test_summary_states_unobservable_classes_in_place_of_zero(tmp_path, capsys):
    source = write_layer(tmp_path / "in.fgb", [build_square(0)], **{"class": ["port"]})
    areas = {"area_km2": 38, "cloud_km2": 38, "nodata_km2": 0, "unobserved_km2": {"oil_tank": 38}}
    provenance = {"format_version": 1, "observation": areas}
    (tmp_path / "in.fgb.provenance.json").write_text(json.dumps(provenance))
    assert run_cli("export", targets=source, output=tmp_path / "a.shp") == 0
    assert capsys.readouterr().out == (
        "Exported 0 bridges, 1 port to a.shp. Under cloud: 38 of 38 km². "
        "Oil tanks: not observable on 38 km².\n"
    )


@pytest.mark.parametrize(
    ("field", "text", "is_stored"),
    [("note", "é" * 127, True), ("note", "é" * 128, False), ("inspector_1", "a", False)],
)
def test_shapefile_export_never_truncates(tmp_path, capsys, field, text, is_stored):
    columns = {"class": ["port", "bridge"], field: ["", text]}
    source = write_layer(tmp_path / "in.gpkg", [build_square(0), build_square(99)], **columns)
    status = run_cli("export", targets=source, output=tmp_path / "out.shp")
    if is_stored:
        assert read_table(tmp_path / "out.shp").columns[field][1] == text
    else:
        assert status == 1 and repr(field) in capsys.readouterr().err
        assert list(tmp_path.iterdir()) == [source]


def test_users_fields_keep_their_types(tmp_path):
    values = [
        np.array(["port"] * 2, object),
        np.array([7, 0]),
        np.array(["2024-05-06", "NaT"], "M8[D]"),
    ]
    pyogrio.raw.write(
        tmp_path / "in.gpkg",
        shapely.to_wkb([build_square(0), build_square(900)]),
        values,
        ["class", "berths", "visited"],
        [None, np.array([False, True]), None],
        crs="EPSG:32626",
        geometry_type="Polygon",
    )
    assert run_cli("export", targets=tmp_path / "in.gpkg", output=tmp_path / "out.gpkg") == 0
    table = read_table(tmp_path / "out.gpkg")
    assert [table.field_types[name] for name in ("berths", "visited")] == ["int64", "datetime64[D]"]
    np.testing.assert_equal(table.columns["berths"], [7, np.nan])
    assert table.columns["visited"].tolist() == ["2024-05-06", None]


def test_result_serves_as_an_aoi_despite_its_coverage_layer(result_path):
    expected = read_table(result_path).geometries
    assert shapely.equals(read_table(result_path, is_aoi=True).geometries, expected).all()
