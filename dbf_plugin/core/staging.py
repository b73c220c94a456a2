"""Atomic output: files are written in a hidden directory beside their destination, then moved."""

from __future__ import annotations

import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

WORKSPACE_PREFIX = ".dbf-yolo-"


@contextmanager
def stage_files(directory: Path, obsolete_files: Sequence[Path] = ()) -> Iterator[Path]:
    """Yield an empty directory whose files then replace those in `directory`, all or none.

    `obsolete_files` are deleted in the same transaction.
    """
    # Not tempfile: on Windows its directories have private ACLs, which moved files keep.
    workspace = directory / f"{WORKSPACE_PREFIX}{secrets.token_hex(6)}"
    workspace.mkdir()
    with ExitStack() as cleanup:
        cleanup.callback(shutil.rmtree, workspace, ignore_errors=True)
        staging_directory, backup_directory = workspace / "new", workspace / "old"
        staging_directory.mkdir()
        backup_directory.mkdir()
        yield staging_directory
        moves = [(file, directory / file.name) for file in sorted(staging_directory.iterdir())]
        # A single rename is atomic; several need backups to roll back.
        if len(moves) > 1 or any(file.is_file() for file in obsolete_files):
            replaced = dict.fromkeys([*(destination for _, destination in moves), *obsolete_files])
            backups = [(file, backup_directory / file.name) for file in replaced if file.is_file()]
            moves = backups + moves
        completed_moves: list[tuple[Path, Path]] = []
        try:
            for source, destination in moves:
                source.replace(destination)
                completed_moves.append((source, destination))
        except BaseException:
            for source, destination in reversed(completed_moves):
                destination.replace(source)
            raise
