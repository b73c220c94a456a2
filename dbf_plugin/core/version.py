"""The release number, and the check on stored format versions."""

from __future__ import annotations

from .errors import DbfYoloError

__version__ = "0.8.1"


def validate_format_version(
    stored_version: int, max_version: int, subject: object, error_type: type[DbfYoloError]
) -> None:
    """Raise `error_type` if `subject` was written by a newer release."""
    if stored_version > max_version:
        raise error_type(
            f"{subject} has format version {stored_version}, but this release reads up to "
            f"{max_version}; update DBF-YOLO."
        )
