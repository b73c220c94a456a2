"""The image pairs of a batch, and the CSV file that lists them."""

import csv
import io
import re
from dataclasses import dataclass
from pathlib import Path

from ..core.errors import InvalidSettingError
from ..core.sensors import MODALITIES
from ..raster.uris import format_uri, get_stem

DELIMITERS = ",;\t|"
PAIR_LIST_FILE = "pairs.csv"  # as written by the fetch command
# A URL, a GDAL virtual path or a sub-dataset name, which pathlib would corrupt.
URI_PATTERN = re.compile(r'[a-zA-Z][\w+]+:[/"]|/vsi\w+[/?]|[A-Z][A-Z0-9_]+:')


@dataclass(frozen=True)
class Pair:
    name: str
    optical: Path | str | None  # a string is a URI
    sar: Path | str | None
    extent: tuple[float, ...] | None = None  # in the optical image's CRS
    error_message: str = ""  # if set, the pair fails without being run
    file_name: str = ""  # the stem of its result, unique in the batch

    @property
    def redacted_images(self) -> list[str]:
        """The optical and the SAR image without credentials; empty for a missing image."""
        return [format_uri(str(image or "")) for image in (self.optical, self.sar)]


def read_pairs(path: Path) -> list[Pair]:
    """Read a CSV whose image paths are absolute, or relative to its directory.

    `path` may also be a directory that the fetch command wrote, or the parent of several.
    """
    if path.is_dir():
        paths = list(path.glob(PAIR_LIST_FILE)) or sorted(path.glob(f"*/{PAIR_LIST_FILE}"))
        if not paths:
            raise InvalidSettingError(
                f"{path} contains no {PAIR_LIST_FILE}; specify a CSV file or a fetched directory."
            )
        return [pair for list_path in paths for pair in read_pairs(list_path)]
    try:
        header, rows = _parse_csv(path.read_text("utf-8-sig"), path)
    except (UnicodeDecodeError, csv.Error) as error:
        raise InvalidSettingError(f"{path} is not UTF-8 text; save it as 'CSV UTF-8'.") from error
    pairs = []
    for line_number, row in rows:
        if any(row[len(header) :]):
            raise InvalidSettingError(
                f"Line {line_number} of {path} has more cells than the header; quote any path "
                "that contains the delimiter."
            )
        cells = {column: cell for column, cell in zip(header, row, strict=False) if cell}
        if image_cells := [cells[modality] for modality in MODALITIES if modality in cells]:
            optical, sar = (
                _resolve_image(cell, path.parent) if cell else None
                for cell in map(cells.get, MODALITIES)
            )
            default_name = get_stem(image_cells[0])
            pairs.append(Pair(cells.get("name", default_name), optical, sar))
    if not pairs:
        raise InvalidSettingError(f"{path} lists no images; add a line for each pair.")
    return pairs


def _resolve_image(cell: str, directory: Path) -> Path | str:
    return cell if URI_PATTERN.match(cell) else (directory / Path(cell).expanduser()).absolute()


def _parse_csv(text: str, path: Path) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """Return the header and the rows below it with their line numbers.

    Comments, repeated headers and lines above the header are skipped.
    """
    for delimiter in DELIMITERS:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        rows = [(reader.line_num, list(map(_unquote_cell, row))) for row in reader]
        rows = [(line, row) for line, row in rows if row and not row[0].startswith("# ")]
        for index, (_, row) in enumerate(rows):
            header = [cell.lower() for cell in row]
            if all(header.count(modality) == 1 for modality in MODALITIES):
                return header, [(line, cells) for line, cells in rows[index + 1 :] if cells != row]
    raise InvalidSettingError(
        f"{path} has no header with one column 'optical' and one 'sar'; add both, and leave a cell "
        "empty for a missing image."
    )


def _unquote_cell(cell: str) -> str:
    """Remove the quotes that Windows adds to a copied path."""
    return re.sub(r'^"(.*)"$', r"\1", cell.strip())
