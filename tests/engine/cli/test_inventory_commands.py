from result_files import build_tank, write_result
from support import run_cli


def test_sites_compare_and_report_chain(tmp_path, capsys):
    before = write_result(tmp_path / "before.gpkg", [build_tank(0), build_tank(100)])
    after = write_result(tmp_path / "after.gpkg", [build_tank(x) for x in (0, 100, 1000)])
    assert run_cli("sites", targets=after, output=after, tank_gap=900) == 0
    assert run_cli("compare", before=before, after=after, output=after) == 0
    report, tables = tmp_path / "report.html", tmp_path / "tables.csv"
    assert run_cli("report", targets=after, changes=after, output=report, tables=tables) == 0
    output = capsys.readouterr().out
    assert "Wrote 1 tank farm, 0 harbours" in output
    assert "New: 1 oil tank. Removed: none. Unchanged: 2 oil tanks." in output
    assert (tmp_path / "tables_changes.csv").read_text("utf-8-sig").count("\nnew,") == 1

    assert run_cli("report", targets=after, output=report) == 1
    assert "already exists" in capsys.readouterr().err
