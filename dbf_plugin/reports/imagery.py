"""Locates the imagery of a result, which stores only the names of its files."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..core.imagery_index import read_imagery_job
from ..core.job import FilePath, Job, to_path_list
from ..core.provenance import Provenance
from .page import MODALITY_TITLES

RasterPaths = FilePath | Sequence[FilePath] | None
BAND_SETTINGS = ("optical_bands", "sar_band", "sar_scale", "align")


def locate_imagery(
    provenance: Provenance, directory: Path | None, optical: RasterPaths, sar: RasterPaths
) -> tuple[Job | None, list[str]]:
    """Return a job that reads the imagery, and a notice for each input that was not found.

    An input that is not specified is looked up in this computer's index, then in `directory`.
    """
    indexed_job = read_imagery_job(provenance)
    paths, notices = {"optical": optical, "sar": sar}, []
    for modality, title in MODALITY_TITLES.items():
        if paths[modality] or not (record := provenance.get("inputs", {}).get(modality)):
            continue
        if not record["files"]:
            notices.append(
                f"{title} chips are left out, because the result is merged from {record['name']}."
            )
            continue
        candidates = [
            to_path_list(getattr(indexed_job, modality, None) or []),
            [str(directory.absolute() / Path(name).name) for name in record["files"]]
            if directory
            else [],
        ]
        paths[modality] = next((uris for uris in candidates if _are_present(uris)), None)
        if not paths[modality]:
            notices.append(
                f"{title} imagery '{record['name']}' has moved or is not on this computer, so "
                "its chips are left out; put it beside the result to include them."
            )
    if not any(paths.values()):
        return None, notices or ["The result names no imagery, so chips are left out."]
    if indexed_job:
        job = replace(indexed_job, optical=paths["optical"], sar=paths["sar"], cloud_mask=None)
    else:
        settings = provenance.get("settings", {})
        recorded = {name: settings[name] for name in BAND_SETTINGS if name in settings}
        job = Job(paths["optical"], paths["sar"], **recorded)
    return replace(job, allow_coarse=True), notices


def _are_present(uris: list[str]) -> bool:
    """Only opening a URL or another GDAL dataset name shows whether it exists."""
    return bool(uris) and all(
        uri.startswith("/vsi") or not Path(uri).is_absolute() or Path(uri).exists() for uri in uris
    )
