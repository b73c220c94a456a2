"""Builds the provenance record of a detection run."""

import json
from datetime import UTC, datetime

from ..core.imagery_index import PROVENANCE_KEY, record_imagery
from ..core.job import MIN_SAVED_SCORE, Job, to_json
from ..core.model import Model
from ..core.provenance import FORMAT_VERSION, Provenance
from ..core.redaction import redact_secrets
from ..core.review import resolve_thresholds
from ..core.version import __version__
from ..geometry.crs import WGS84
from ..preprocessing.imagery import Imagery
from ..raster.dates import read_acquisition_date
from ..raster.uris import to_printable
from .targets import project_to_wkt

RECORDED_SETTINGS = (
    "confidence",
    "optical_bands",
    "sar_band",
    "sar_scale",
    "align",
    "allow_coarse",
    "exhaustive",
    "keep_low_scores",
)


def build_provenance(job: Job, model: Model, imagery: Imagery, notes: list[str]) -> Provenance:
    """The record shares the list `notes`, so notes that are appended later are stored too."""
    inputs = {}
    for raster in imagery.rasters:
        date = read_acquisition_date(raster)
        inputs[raster.source.modality] = {
            "name": to_printable(redact_secrets(raster.source.display_name)),
            "files": list(map(redact_secrets, raster.source.redacted_file_names)),
            "date": date and date.isoformat(),
        }
    settings, layout = json.loads(to_json(job)), imagery.layout
    center_lon = imagery.rasters[0].georeference.center_degrees[0]
    processed_area = layout.processed_area.simplify(1)
    return {
        "format_version": FORMAT_VERSION,
        "software": f"DBF-YOLO {__version__}",
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "model": {
            "name": to_printable(model.directory.name) if job.model else "bundled",
            "sha256": model.checksum,
            "thresholds": get_model_thresholds(model),
        },
        "inputs": inputs,
        "settings": {name: settings[name] for name in RECORDED_SETTINGS},
        "thresholds": get_model_thresholds(model, job.confidence),
        "min_scores": get_min_scores(job, model),
        "grid_epsg": layout.grid.crs.to_epsg(),
        PROVENANCE_KEY: record_imagery(job) if job.output else None,
        "notes": notes,
        "searched": project_to_wkt(processed_area, layout.grid, WGS84, center_lon),
        "partial": False,
    }


def get_min_scores(job: Job, model: Model) -> dict[str, float]:
    """Return the lowest score that the run saves as a target, by class name."""
    if job.keep_low_scores:
        return get_trace_floors(job, model)
    return get_model_thresholds(model, job.confidence)


def get_trace_floors(job: Job, model: Model) -> dict[str, float]:
    """Return the lowest score that the run detects, by class name."""
    thresholds = get_model_thresholds(model, job.confidence)
    return {name: min(threshold, MIN_SAVED_SCORE) for name, threshold in thresholds.items()}


def get_model_thresholds(model: Model, confidence: float | None = None) -> dict[str, float]:
    """Return the effective thresholds by class name, in the order of the model's class ids."""
    defaults = dict(zip(model.description.classes, model.description.thresholds, strict=True))
    thresholds = resolve_thresholds(defaults, confidence)
    return {class_name: thresholds[class_name] for class_name in defaults}
