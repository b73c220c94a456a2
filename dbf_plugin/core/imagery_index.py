"""A per-user index from results to their imagery, because a result names no directory."""

from __future__ import annotations

import hashlib
import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from .errors import DbfYoloError
from .job import Job, to_json, to_path_list
from .provenance import Provenance
from .redaction import redact_secrets
from .staging import stage_files

STATE_DIRECTORY_VARIABLE = "DBF_YOLO_STATE_DIRECTORY"
PROVENANCE_KEY = "imagery_id"
MODALITY_SETTINGS = ("optical", "sar")
READER_SETTINGS = (
    "optical_bands",
    "displayed_bands",
    "sar_band",
    "sar_scale",
    "align",
    "allow_coarse",
)


def record_imagery(job: Job) -> str:
    """Store the job's imagery settings, and return the id for its provenance."""
    all_settings = json.loads(to_json(job))
    settings = {name: all_settings[name] for name in READER_SETTINGS}
    for name in MODALITY_SETTINGS:
        settings[name] = [
            str(Path(uri).absolute()) if _read_version(uri) else redact_secrets(uri)
            for uri in to_path_list(all_settings[name] or [])
        ]
    imagery_id = _compute_id(settings)
    # Without a writable home directory, a report only needs its imagery specified.
    with suppress(OSError, RuntimeError):
        directory = _get_index_directory()
        directory.mkdir(parents=True, exist_ok=True)
        with stage_files(directory) as staging_directory:
            (staging_directory / f"{imagery_id}.json").write_text(json.dumps(settings), "ascii")
    return imagery_id


def read_imagery_job(provenance: Provenance) -> Job | None:
    """Return None if the run was another user's, or if its local files moved or changed."""
    imagery_id = str(provenance.get(PROVENANCE_KEY))
    if re.fullmatch("[0-9a-f]+", imagery_id):
        with suppress(OSError, RuntimeError, ValueError, TypeError, KeyError, DbfYoloError):
            settings = json.loads((_get_index_directory() / f"{imagery_id}.json").read_bytes())
            if _compute_id(settings) == imagery_id:
                return Job(
                    **settings | {name: settings[name] or None for name in MODALITY_SETTINGS}
                )
    return None


def _compute_id(settings: dict[str, Any]) -> str:
    versions = [_read_version(uri) for name in MODALITY_SETTINGS for uri in settings[name]]
    return hashlib.sha256(json.dumps([settings, versions]).encode()).hexdigest()[:32]


def _read_version(uri: str) -> tuple[int, int] | None:
    """Return None unless `uri` is a local path. A product's directory counts as unchanged."""
    try:
        status = Path(uri).stat()
    except OSError:
        return None
    return (0, 0) if Path(uri).is_dir() else (status.st_size, status.st_mtime_ns)


def _get_index_directory() -> Path:
    if directory := os.environ.get(STATE_DIRECTORY_VARIABLE):
        return Path(directory, "imagery")
    root = os.environ.get("LOCALAPPDATA") or os.environ.get("XDG_STATE_HOME")
    return Path(root or Path.home() / ".local" / "state", "dbf-yolo", "imagery")
