"""A report's tables, and their HTML, CSV and XLSX forms."""

import csv
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ..arrays import Array
from ..core.errors import UnwritableOutputError
from ..vector.csv_reader import escape_csv_formulas
from .page import render_notice, render_table

MAX_HTML_ROW_COUNT = 1000
MAX_SHEET_ROW_COUNT = 1_048_575  # Excel's limit, less the header


class Column(NamedTuple):
    title: str
    values: Array
    decimals: int | None = None  # None for text

    def to_cells(self) -> list[str | float | None]:
        if self.decimals is None:
            return list(self.values.tolist())
        numbers = self.values.astype(float).round(self.decimals).tolist()
        return [None if math.isnan(x) else x if self.decimals else int(x) for x in numbers]


@dataclass(frozen=True)
class ReportTable:
    """Text columns come first."""

    name: str
    columns: Sequence[Column]

    @property
    def row_count(self) -> int:
        return len(self.columns[0].values)

    def select_rows(self, selection: Array | slice) -> "ReportTable":
        columns = [column._replace(values=column.values[selection]) for column in self.columns]
        return ReportTable(self.name, columns)

    def render_html(self) -> str:
        """Render up to `MAX_HTML_ROW_COUNT` rows, without the columns that are empty."""
        columns = [
            column
            for column in self.select_rows(slice(MAX_HTML_ROW_COUNT)).columns
            if set(column.to_cells()) != {None}
        ]
        texts = [[_format_cell(cell, c.decimals) for cell in c.to_cells()] for c in columns]
        html = render_table(
            [column.title for column in columns],
            zip(*texts, strict=True),
            sum(column.decimals is None for column in columns),
        )
        if self.row_count > MAX_HTML_ROW_COUNT:
            html += render_notice(
                f"The first {MAX_HTML_ROW_COUNT:,} of {self.row_count:,} rows are shown; the CSV "
                "and XLSX tables have all."
            )
        return html


def _format_cell(cell: str | float | None, decimals: int | None) -> str:
    if cell is None:
        return "\N{EN DASH}"
    return cell if isinstance(cell, str) else f"{cell:,.{decimals}f}"


def list_table_paths(path: Path, table_names: Sequence[str]) -> list[Path]:
    """Return the workbook `path`, or one CSV file per table, named after `path`."""
    if path.suffix.lower() not in (".csv", ".xlsx"):
        raise UnwritableOutputError(f"tables must end in .csv or .xlsx, got {path}.")
    if path.suffix.lower() == ".xlsx":
        return [path]
    return [path.with_stem(f"{path.stem}_{name}") for name in table_names]


def write_tables(path: Path, tables: Sequence[ReportTable]) -> None:
    if path.suffix.lower() == ".xlsx":
        _write_workbook(path, tables)
        return
    paths = list_table_paths(path, [table.name for table in tables])
    for table_path, table in zip(paths, tables, strict=True):
        # Excel reads a CSV file as UTF-8 only if it has a byte order mark.
        with table_path.open("w", encoding="utf-8-sig", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(column.title for column in table.columns)
            columns = [
                escape_csv_formulas(column.values) if column.decimals is None else column.to_cells()
                for column in table.columns
            ]
            writer.writerows(zip(*columns, strict=True))


def _write_workbook(path: Path, tables: Sequence[ReportTable]) -> None:
    from xlsxwriter import Workbook

    if (row_count := max(table.row_count for table in tables)) > MAX_SHEET_ROW_COUNT:
        raise UnwritableOutputError(
            f"A table has {row_count:,} rows, more than a worksheet holds; export it as CSV."
        )
    with path.open("wb") as file, Workbook(file, {"constant_memory": True}) as workbook:
        header_format = workbook.add_format({"bold": True})
        for table in tables:
            sheet = workbook.add_worksheet(table.name.replace("_", " ").capitalize())
            for index, column in enumerate(table.columns):
                samples = column.values[:100] if column.decimals is None else ["0" * 10]
                width = max(len(str(text)) for text in [column.title, *samples]) + 4
                sheet.set_column(index, index, min(width, 100))
                sheet.write_string(0, index, column.title, header_format)
            sheet.freeze_panes(1, 0)
            sheet.autofilter(0, 0, table.row_count, len(table.columns) - 1)
            # `write_string` never turns text into a formula or a link.
            writers = [
                sheet.write_string if column.decimals is None else sheet.write_number
                for column in table.columns
            ]
            rows = zip(*(column.to_cells() for column in table.columns), strict=True)
            for row_index, cells in enumerate(rows, 1):
                for index, cell in enumerate(cells):
                    if cell is not None:
                        writers[index](row_index, index, cell)
