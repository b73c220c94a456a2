"""Lists the files that a pair's images refer to, whose change makes its result outdated."""

import warnings
from contextlib import suppress
from pathlib import Path

import rasterio
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from ..core.job import Job, to_path_list

# QGIS writes statistics and overviews beside a raster that it merely displays.
CACHE_SUFFIXES = (".aux.xml", ".ovr")


def list_indirect_files(job: Job) -> list[str]:
    """Return sidecar files, and the sources of VRTs at any depth."""
    pending = [path for image in (job.optical, job.sar) if image for path in to_path_list(image)]
    files = set(pending)
    while pending:
        path = Path(pending.pop())
        if path.is_file():
            new_files = set(_list_dataset_files(path)) - files
            files |= new_files
            pending += [file for file in new_files if file.lower().endswith(".vrt")]
    return sorted(file for file in files if not file.lower().endswith(CACHE_SUFFIXES))


def _list_dataset_files(path: Path) -> list[str]:
    # Detection reports an unreadable image.
    with (
        suppress(RasterioError, UnicodeError),
        warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
        rasterio.open(path) as dataset,
    ):
        return list(dataset.files)
    return []
