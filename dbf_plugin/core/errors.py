"""Errors that a user can act on. Each message names the input, the cause and the remedy."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from .redaction import redact_secrets

TORCH_MODULES = ("torch", "safetensors", "onnx")
OVERWRITE_HINT = "or replace it with --overwrite"


class DbfYoloError(Exception):
    """Base class of every error that the engine raises deliberately.

    The message suits every interface. `cli_hint` names the relevant command-line option, and is
    shown only in a terminal.
    """

    def __init__(self, message: str, cli_hint: str | None = None) -> None:
        super().__init__(redact_secrets(message))
        self.cli_hint = cli_hint

    def format_for_cli(self) -> str:
        return f"{str(self).rstrip('.')} ({self.cli_hint})." if self.cli_hint else str(self)


class InvalidSettingError(DbfYoloError):
    """A setting is missing, out of range or inconsistent with another."""


class UnusableRasterError(DbfYoloError):
    """A raster cannot be read, georeferenced or used as the specified sensor."""


class UnusableLayerError(DbfYoloError):
    """A vector layer cannot be read, or lacks a required field or geometry type."""


class NoOverlapError(DbfYoloError):
    """The inputs and the area of interest do not intersect."""


class UnusableModelError(DbfYoloError):
    """A model is missing, corrupt or in a newer format."""


class UnwritableOutputError(DbfYoloError):
    """An output cannot be written to the requested path."""


class DeviceUnavailableError(DbfYoloError):
    """The requested device, or its library, is absent or has failed."""


class UnusableTrainingDataError(DbfYoloError):
    """Training images or labels are missing or malformed."""


class IncompleteBatchError(DbfYoloError):
    """Some pairs of a batch failed; the others are saved."""


class InstallationError(DbfYoloError):
    """The engine's libraries could not be installed."""


class MissingLibraryError(DbfYoloError):
    """A task imports a library that is not installed."""


@contextmanager
def translate_errors() -> Iterator[None]:
    """Re-raise file system and import errors as `DbfYoloError`, for an entry point to report."""
    try:
        yield
    except OSError as error:
        raise DbfYoloError(
            f"{error}; check the path, its permissions and the free disk space."
        ) from error
    except ModuleNotFoundError as error:
        requirement = ".[train]" if error.name in TORCH_MODULES else "."
        raise MissingLibraryError(
            f"This task requires {error.name}, which is not installed.",
            cli_hint=f"run 'pip install \"{requirement}\"' in DBF-YOLO's directory",
        ) from error
