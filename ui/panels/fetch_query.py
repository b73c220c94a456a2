"""A snapshot of the "Find imagery" form, and the engine tasks that it runs."""

from __future__ import annotations

import hashlib
import json
from dataclasses import replace
from pathlib import Path

from qgis.core import QgsProcessingFeedback

from ...dbf_plugin.core.fetch_job import (
    CandidatePair,
    FetchJob,
    FetchResult,
    ListPairsJob,
    ListPairsResult,
)
from ...dbf_plugin.core.job import to_json
from ...dbf_plugin.core.redaction import redact_secrets
from ...dbf_plugin.core.tasks import FETCH, LIST_PAIRS
from ..algorithms.base import Parameters, create_workspace
from ..algorithms.fetch import FetchAlgorithm, read_area
from ..engine.process import run_engine
from .job_builder import create_project_context

DIGEST_LENGTH = 8


class FetchQuery:
    """Created in the main thread; its methods are safe to call from any thread."""

    def __init__(self, area_parameters: Parameters, date: str, catalog: str) -> None:
        algorithm = FetchAlgorithm()
        algorithm.initAlgorithm()
        self._area = read_area(algorithm, area_parameters, create_project_context())
        self._date, self._catalog = date, catalog

    def list_pairs(self, feedback: QgsProcessingFeedback) -> ListPairsResult:
        with create_workspace() as workspace:
            area_settings = self._area.build_job_settings(workspace)
            job = ListPairsJob(self._date, catalog=self._catalog, **area_settings)
            return run_engine(LIST_PAIRS, job, feedback)

    def fetch_pair(
        self,
        pair: CandidatePair,
        fill_clouds: bool,
        parent_directory: Path,
        feedback: QgsProcessingFeedback,
    ) -> FetchResult:
        """Download into the pair's own directory, or return the result that is already there."""
        directory = parent_directory / self._get_directory_name(pair, fill_clouds)
        result_path = directory / "fetch.json"
        if result := _read_result(result_path):
            return replace(result, summary=f"Loaded the previous download. {result.summary}")
        with create_workspace() as workspace:
            job = FetchJob(
                self._date,
                catalog=self._catalog,
                output=directory,
                pair=pair["id"],
                fill_clouds=fill_clouds,
                overwrite=True,  # the remaining files of a partly deleted download
                **self._area.build_job_settings(workspace),
            )
            result = run_engine(FETCH, job, feedback)
            # The path is too long for the dock; the layers' tooltips show it.
            result = replace(result, summary=result.summary.replace(f" in {directory}", ""))
            result_path.write_text(to_json(result), "utf-8")
            return result

    def _get_directory_name(self, pair: CandidatePair, fill_clouds: bool) -> str:
        """The name depends on all that determines the pixels, so an interrupted fetch resumes."""
        bounds = self._area.bounds
        assert bounds is not None
        key = (
            bounds.toString(16),
            bounds.crs().toWkt(),
            redact_secrets(self._catalog),
            pair["sar_product"],
            fill_clouds and self._date,
        )
        return f"{pair['id']}-{hashlib.sha256(repr(key).encode()).hexdigest()[:DIGEST_LENGTH]}"


def _read_result(path: Path) -> FetchResult | None:
    """Return None unless the stored result is valid, and its images are still beside it."""
    try:
        result = FetchResult(**json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError):
        return None
    image_paths = map(Path, filter(None, (result.optical, result.sar)))
    is_complete = all(image.parent == path.parent and image.exists() for image in image_paths)
    return result if is_complete else None
