"""The record of a run's model, inputs and settings, as stored with its result."""

from __future__ import annotations

import json
from dataclasses import fields
from pathlib import Path
from typing import Any

from .errors import UnusableLayerError
from .observation import Observation
from .version import validate_format_version

Provenance = dict[str, Any]
FORMAT_VERSION = 1
# A GeoPackage stores the record in its layer metadata, under this key.
METADATA_KEY = "DBF_YOLO_RUN"
COMPARISON_KEY = "comparison"  # in the provenance of a change layer
RUN_KEYS = ("imagery_id", "created", "inputs")  # a review or an export changes none of them


def get_provenance_path(vector_path: Path) -> Path:
    """Return the sidecar file that stores the record for formats other than GeoPackage."""
    return vector_path.with_name(f"{vector_path.name}.provenance.json")


def get_observation(provenance: Provenance) -> Observation | None:
    """Return None for an unfinished run, and for a release that did not assess cloud."""
    if not (record := provenance.get("observation")):
        return None
    return Observation(*(record[field.name] for field in fields(Observation)))


def parse_provenance(text: str | bytes | None, layer_name: object) -> Provenance:
    """Return an empty record if `text` is empty."""
    if not text:
        return {}
    try:
        record = dict(json.loads(text))
        validate_format_version(
            record["format_version"], FORMAT_VERSION, layer_name, UnusableLayerError
        )
    except (ValueError, KeyError, TypeError) as error:
        raise UnusableLayerError(
            f"The provenance of {layer_name} is corrupt ({error}); copy or export it again."
        ) from error
    return record


def is_same_run(first: Provenance, second: Provenance) -> bool:
    return bool(first) and all(first.get(key) == second.get(key) for key in RUN_KEYS)
