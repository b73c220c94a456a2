"""Identifies a run by everything that its detections depend on, for resuming and skipping."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace

from ..core.job import FLOAT32_DEVICE, Job, to_json, to_path_list
from ..core.layer_uri import split_layer_uri
from ..core.model import DESCRIPTION_FILE, Model
from ..core.version import __version__
from ..raster.source import RasterSource, read_file_versions
from ..raster.uris import strip_tokens

URI_SETTINGS = ("optical", "sar", "cloud_mask", "aoi")


def compute_fingerprint(job: Job, model: Model, indirect_files: Sequence[str] = ()) -> str:
    """Hash the release, the settings, the model and the versions of the input files.

    `indirect_files` are files that the inputs refer to, such as the sources of a VRT.
    """
    paths = [uri for source in RasterSource.list_from_job(job) for uri in source.uris]
    paths += [split_layer_uri(uri)[0] for uri in (job.aoi, job.cloud_mask) if uri]
    # Only cpu-float32 is chosen for its results; the other devices are interchangeable.
    device = job.device if job.device == FLOAT32_DEVICE else Job.device
    settings = replace(job, overwrite=False, device=device, output=None, coverage=None)
    # A renewed token selects the same image.
    uris = {
        name: [strip_tokens(uri) for uri in to_path_list(getattr(job, name) or [])]
        for name in URI_SETTINGS
    }
    state = (
        __version__,
        json.loads(to_json(settings)) | uris,
        (model.directory / DESCRIPTION_FILE).read_bytes(),
        read_file_versions([*paths, *indirect_files]),
    )
    return hashlib.sha256(repr(state).encode()).hexdigest()
