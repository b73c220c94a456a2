"""Settings persisted in the user's QGIS profile."""

from __future__ import annotations

from pathlib import Path
from typing import TypeVar

from qgis.core import QgsSettings

ValueT = TypeVar("ValueT", str, bool, int, float)


def read_setting(key: str, default: ValueT) -> ValueT:
    value: ValueT = QgsSettings().value(f"dbf_yolo/{key}", default, type=type(default))
    return value


def write_setting(key: str, value: object) -> None:
    QgsSettings().setValue(f"dbf_yolo/{key}", value)


def list_recent_models() -> list[str]:
    """List the registered model directories that still exist, most recent first."""
    directories = read_setting("models", "").splitlines()
    return [directory for directory in directories if Path(directory).is_dir()]


def add_recent_model(directory: str) -> None:
    write_setting("models", "\n".join(dict.fromkeys([directory, *list_recent_models()])))
