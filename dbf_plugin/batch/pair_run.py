"""Runs one pair of a batch, unless its result is up to date."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..backends.base import Backend
from ..core.errors import DbfYoloError, translate_errors
from ..core.job import Job
from ..core.model import Model
from ..core.provenance import Provenance
from ..core.results import Feedback
from ..detection.fingerprint import compute_fingerprint
from ..detection.pipeline import Cluster, run_detection
from ..raster.environment import create_gdal_environment
from ..vector.attributes import compute_filter_mask, count_by_class, get_class_ids
from ..vector.table import read_table
from .dependencies import list_indirect_files
from .manifest import read_record, write_record
from .pair_list import Pair

DONE, SKIPPED, FAILED = "done", "skipped", "failed"
MAX_NAME_LENGTH = 150


@dataclass(frozen=True)
class PairReport:
    """The counts and the provenance are from the result file, and are empty without one."""

    pair: Pair
    status: str
    message: str = ""
    counts: dict[str, int] = field(default_factory=dict)
    provenance: Provenance = field(default_factory=dict)


class PairFiles:
    """A pair's result, and the records of the run that wrote it and of one in progress."""

    def __init__(self, pairs_directory: Path, name: str) -> None:
        self.result = pairs_directory / f"{name}.gpkg"
        self.record = pairs_directory / f".{name}.done"
        self.pending_record = pairs_directory / f".{name}.pending"

    def read_creation_time(self) -> str | None:
        with suppress(DbfYoloError):
            return read_table(self.result).provenance.get("created")
        return None

    def recover_record(self) -> None:
        """Complete a run that was killed between writing its result and its record."""
        pending = read_record(self.pending_record)
        if pending and self.read_creation_time() not in (None, pending["replaces"]):
            self.pending_record.replace(self.record)


def assign_file_names(pairs: list[Pair], pairs_directory: Path) -> list[Pair]:
    """Rename the pairs to portable file names that are unique, ignoring case.

    A pair keeps the name of its previous result, wherever it now stands in the list.
    """
    recorded_names: dict[tuple[str, ...], list[str]] = {}
    for path in sorted([*pairs_directory.glob(".*.done"), *pairs_directory.glob(".*.pending")]):
        if record := read_record(path):
            recorded_names.setdefault((record["name"], *record["images"]), []).append(path.stem[1:])
    names: dict[int, str] = {}
    used_names = set()
    for index, pair in enumerate(pairs):
        for name in recorded_names.get((pair.name, *pair.redacted_images), ()):
            if name.casefold() not in used_names:
                names[index] = name
                used_names.add(name.casefold())
                break
    collision_counts: Counter[str] = Counter()
    for index, pair in enumerate(pairs):
        if index not in names:
            stem = re.sub(r"[^\w.-]+", "_", pair.name).strip(".")[:MAX_NAME_LENGTH] or "pair"
            names[index] = stem
            while names[index].casefold() in used_names:
                collision_counts[stem] += 1
                names[index] = f"{stem}-{collision_counts[stem] + 1}"
            used_names.add(names[index].casefold())
    return [replace(pair, file_name=names[index]) for index, pair in enumerate(pairs)]


def run_pair(
    pair: Pair,
    template_job: Job,
    pairs_directory: Path,
    loaded: tuple[Model, Backend | Cluster],
    feedback: Feedback,
) -> PairReport:
    files = PairFiles(pairs_directory, pair.file_name)
    if pair.error_message:
        return _build_failure_report(pair, pair.error_message, files)
    job = replace(template_job, optical=pair.optical, sar=pair.sar, output=files.result)
    if pair.extent and not job.extent:
        job = replace(job, extent=pair.extent, extent_crs=None)
    try:
        with translate_errors():
            files.recover_record()
            with create_gdal_environment():
                fingerprint = compute_fingerprint(job, loaded[0], list_indirect_files(job))
            is_current = read_record(files.record).get("fingerprint") == fingerprint
            if is_current and files.result.exists():
                return _build_report(pair, SKIPPED, files)
            record = {
                "name": pair.name,
                "images": pair.redacted_images,
                "fingerprint": fingerprint,
                "replaces": files.read_creation_time(),
            }
            write_record(files.pending_record, record)
            run_detection(job, feedback, loaded)
            files.pending_record.replace(files.record)
            return _build_report(pair, DONE, files)
    except DbfYoloError as error:
        files.pending_record.unlink(missing_ok=True)
        return _build_failure_report(pair, error.format_for_cli(), files)


def _build_report(pair: Pair, status: str, files: PairFiles) -> PairReport:
    table = read_table(files.result)
    class_ids = get_class_ids(table)
    counts = count_by_class(class_ids[compute_filter_mask(table, class_ids)])
    notes = " ".join(table.provenance.get("notes", ()))
    return PairReport(pair, status, notes, counts, table.provenance)


def _build_failure_report(pair: Pair, message: str, files: PairFiles) -> PairReport:
    """Include the previous result only if it is of the same optical image, or else SAR image."""
    image = next(filter(None, pair.redacted_images))
    with suppress(DbfYoloError):
        report = _build_report(pair, FAILED, files)
        if record := read_record(files.record):
            is_same_image = image == next(filter(None, record["images"]))
        else:  # release 0.3.0 recorded only file names
            inputs = report.provenance.get("inputs", {}).values()
            has_record = files.record.exists()
            is_same_image = has_record and any(Path(image).name in item["files"] for item in inputs)
        if is_same_image:
            return replace(report, message=f"{message} Its previous result is merged.")
    return PairReport(pair, FAILED, message)
