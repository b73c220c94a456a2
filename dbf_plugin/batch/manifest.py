"""Records what a batch wrote, so that a rerun can tell its own files from the user's."""

import hashlib
import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from ..core.errors import OVERWRITE_HINT, UnwritableOutputError
from ..core.formats import REVIEW_FIELDS
from ..core.staging import stage_files
from ..vector.writer import translate_write_errors

MANIFEST_FILE = ".batch.json"
PENDING = "pending"  # in place of a digest, while the file is being written
EDITED = "edited"  # in place of a digest, if the file holds decisions that exist nowhere else


class Manifest:
    """The digest of the summary and of each merged file, by file name."""

    def __init__(self, directory: Path) -> None:
        self._path = directory / MANIFEST_FILE
        self._digests: dict[str, str] = read_record(self._path)

    def list_paths(self) -> list[Path]:
        return [self._path.parent / Path(name).name for name in self._digests]

    def is_unedited(self, path: Path) -> bool:
        recorded_digest = self._digests.get(path.name)
        if recorded_digest is None:
            return False
        try:
            if recorded_digest == PENDING:  # the previous batch was killed
                return not _has_review_fields(path)
            return recorded_digest == _compute_digest(path)
        except sqlite3.DatabaseError:
            return False

    def validate_replaceable(self, path: Path, overwrite: bool) -> None:
        if path.exists() and not overwrite and not self.is_unedited(path):
            cause = (
                "has been edited since the last batch"
                if path.name in self._digests
                else "already exists, and is not recorded as a batch's output"
            )
            raise UnwritableOutputError(
                f"{path} {cause}; rename it, or choose another output directory.", OVERWRITE_HINT
            )

    @contextmanager
    def record_write(self, path: Path, overwrite: bool) -> Iterator[None]:
        """Validate `path` again, because the user may have edited it while the pairs ran."""
        self.validate_replaceable(path, overwrite)
        previous_digests = self._digests
        write_record(self._path, previous_digests | {path.name: PENDING})
        try:
            yield
            self._digests = previous_digests | {path.name: _compute_digest(path)}
        except Exception:
            write_record(self._path, previous_digests)
            raise
        write_record(self._path, self._digests)

    def mark_as_edited(self, path: Path) -> None:
        self._digests[path.name] = EDITED
        write_record(self._path, self._digests)

    def forget_path(self, path: Path) -> None:
        del self._digests[path.name]
        write_record(self._path, self._digests)


def read_record(path: Path) -> dict[str, Any]:
    """Return an empty record if the file is missing or holds no JSON object."""
    with suppress(FileNotFoundError, ValueError, TypeError):
        return dict(json.loads(path.read_bytes()))
    return {}


def write_record(path: Path, record: dict[str, Any]) -> None:
    with translate_write_errors(path), stage_files(path.parent) as staging_directory:
        (staging_directory / path.name).write_text(json.dumps(record), "ascii")


def _compute_digest(path: Path) -> str:
    """Hash a GeoPackage's rows, because QGIS changes its bytes merely by opening it."""
    if path.suffix != ".gpkg":
        return hashlib.sha256(path.read_bytes()).hexdigest()
    digest = hashlib.sha256()
    with closing(sqlite3.connect(path)) as connection:
        for (name,) in connection.execute("SELECT table_name FROM gpkg_contents ORDER BY 1"):
            quoted_name = name.replace('"', '""')
            for row in connection.execute(f'SELECT * FROM "{quoted_name}"'):  # nosec B608
                # The dock adds empty review fields to a result that it opens.
                cells = [(index, value) for index, value in enumerate(row) if value is not None]
                digest.update(repr((name, cells)).encode())
    return digest.hexdigest()


def _has_review_fields(path: Path) -> bool:
    if path.suffix != ".gpkg":
        return False
    with closing(sqlite3.connect(path)) as connection:
        columns = connection.execute("SELECT name FROM pragma_table_info('targets')").fetchall()
    return (REVIEW_FIELDS[0].name,) in columns
