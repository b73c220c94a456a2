"""One sensor's input as the user specified it: where it is stored, and how to read it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from ..core.job import Job, to_path_list
from ..core.redaction import redact_secrets
from .products import find_snap_data_directory
from .uris import format_uri, get_file_name, get_stem, to_local_path


@dataclass(frozen=True)
class RasterSource:
    modality: str  # one of `MODALITIES`
    uris: tuple[str, ...]  # one raster or product, or one file per band
    band_numbers: Sequence[int] | None = None  # from 1; None selects bands automatically
    displayed_bands: Sequence[int] | None = None  # those of the QGIS renderer
    scale: str = "auto"  # one of `SAR_SCALES`
    layer_name: str | None = None

    @classmethod
    def list_from_job(cls, job: Job) -> list[Self]:
        """Return the job's sources, optical first."""
        sources = []
        if job.optical:
            uris = tuple(to_path_list(job.optical))
            sources.append(
                cls(
                    "optical",
                    uris,
                    job.optical_bands,
                    job.displayed_bands,
                    layer_name=job.optical_name,
                )
            )
        if job.sar:
            uris = tuple(to_path_list(job.sar))
            band_numbers = None if job.sar_band is None else [job.sar_band]
            sources.append(
                cls("sar", uris, band_numbers, scale=job.sar_scale, layer_name=job.sar_name)
            )
        return sources

    @property
    def name(self) -> str:
        """Identifies the source in messages; contains no credentials."""
        return format_uri(self.uris[0])

    @property
    def redacted_file_names(self) -> list[str]:
        """File names without a directory or a URL query, for records that are passed on."""
        return [get_file_name(uri) for uri in self.uris]

    @property
    def display_name(self) -> str:
        return redact_secrets(self.layer_name) if self.layer_name else get_stem(self.uris[0])


def read_file_versions(uris: Sequence[str]) -> list[tuple[str, int, int]]:
    """Return the path, size and modification time of each local file, products expanded."""
    paths = list(filter(None, map(to_local_path, uris)))
    paths += filter(None, list(map(find_snap_data_directory, paths)))
    files = {file for path in paths for file in (path, *path.rglob("*"))}
    return sorted(
        (str(file), (status := file.stat()).st_size, status.st_mtime_ns)
        for file in files
        if file.is_file()
    )
