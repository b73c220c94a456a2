"""The table of pairs, and the statement of what a result holds and could not observe."""

import csv
from pathlib import Path

import numpy as np

from ..core.classes import CLASS_NAMES
from ..core.observation import Observation
from ..core.provenance import Provenance, get_observation
from ..core.redaction import redact_secrets
from ..core.results import format_counts
from ..core.staging import stage_files
from ..vector.csv_reader import escape_csv_formulas
from ..vector.writer import translate_write_errors
from .pair_run import PairReport
from .time_series import get_result_date

NOT_OBSERVABLE, UNKNOWN = "not observable", "unknown"
AREA_COLUMNS = ("area_km2", "cloud_km2", *(f"{name}_unobserved_km2" for name in CLASS_NAMES))
COLUMNS = ("name", "status", *CLASS_NAMES, "optical", "sar", "message", "date", *AREA_COLUMNS)


def write_summary(reports: list[PairReport], path: Path) -> None:
    with (
        translate_write_errors(path),
        stage_files(path.parent) as staging_directory,
        (staging_directory / path.name).open(
            "w", encoding="utf-8-sig", errors="backslashreplace", newline=""
        ) as file,
    ):
        rows = (escape_csv_formulas(np.array(_build_row(report), object)) for report in reports)
        csv.writer(file).writerows([COLUMNS, *rows])


def describe_result(counts: dict[str, int], provenance: Provenance, path: Path) -> str:
    observation = get_observation(provenance)
    observed_counts = format_counts(_omit_unobserved(counts, observation))
    sentences = (
        observation.format_sentences()
        if observation
        else ["The area under cloud is unknown, because an earlier release wrote some pairs."]
    )
    return " ".join([f"{path}: {observed_counts or 'nothing observable'}.", *sentences])


def _build_row(report: PairReport) -> list[object]:
    observation = get_observation(report.provenance)
    counts = _omit_unobserved(report.counts, observation)
    areas: list[object] = [UNKNOWN if report.counts else ""] * len(AREA_COLUMNS)
    if observation:
        unobserved_km2 = (observation.unobserved_km2[name] for name in CLASS_NAMES)
        areas = [observation.area_km2, observation.cloud_km2, *unobserved_km2]
    return [
        report.pair.file_name,
        report.status,
        *(counts.get(name, NOT_OBSERVABLE if report.counts else "") for name in CLASS_NAMES),
        *report.pair.redacted_images,
        redact_secrets(report.message),
        get_result_date(report.provenance) or "",
        *areas,
    ]


def _omit_unobserved(counts: dict[str, int], observation: Observation | None) -> dict[str, int]:
    return {
        name: count
        for name, count in counts.items()
        if count or not (observation and observation.is_fully_unobserved(name))
    }
