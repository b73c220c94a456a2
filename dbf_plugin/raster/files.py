"""Opens raster files with GDAL, and lists their bands."""

import re
import warnings
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import date

import rasterio
from rasterio.enums import ColorInterp
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from ..core.errors import UnusableRasterError
from ..core.redaction import redact_secrets
from .environment import get_access_options
from .uris import format_uri, get_suffix, is_remote, split_open_options, to_gdal_path, to_local_path

# These formats store each band as a variable, which GDAL lists as a sub-dataset.
VARIABLE_DRIVERS = ("netCDF", "Zarr", "HDF5")
MAX_VARIABLE_COUNT = 200
SELF_CONTAINED_SUFFIXES = (".tif", ".tiff", ".jp2", "")


@dataclass(frozen=True)
class Band:
    dataset: rasterio.DatasetReader
    index: int  # from 1, as in rasterio
    name: str
    uri: str  # opens `dataset` again; may contain credentials
    scale: float = 1.0  # physical value = stored value * scale + offset
    offset: float = 0.0
    mask_index: int | None = None  # a band of `dataset` in which 0 marks nodata
    acquisition_date: date | None = None  # stated by a STAC item

    @property
    def color_interpretation(self) -> ColorInterp:
        return self.dataset.colorinterp[self.index - 1]

    @property
    def dtype(self) -> str:
        return str(self.dataset.dtypes[self.index - 1])

    @property
    def is_complex(self) -> bool:
        return self.dtype.startswith("complex")

    @property
    def is_scaled(self) -> bool:
        return (self.scale, self.offset) != (1, 0)

    @property
    def pixel_grid(self) -> tuple[object, ...]:
        return self.dataset.shape, self.dataset.crs, self.dataset.transform


def open_bands(uri: str, resources: ExitStack) -> list[Band]:
    """Return the bands of one file, or of all its variables."""
    dataset = resources.enter_context(open_dataset(uri))
    if dataset.count:
        return _list_bands(dataset, uri, dataset.tags(1).get("NETCDF_VARNAME", ""))
    tags = dataset.tags(ns="SUBDATASETS")
    subdataset_uris = [value for key, value in tags.items() if key.endswith("_NAME")]
    if dataset.driver not in VARIABLE_DRIVERS or not 0 < len(subdataset_uris) <= MAX_VARIABLE_COUNT:
        example = f", such as {format_uri(subdataset_uris[0])}" if subdataset_uris else ""
        raise UnusableRasterError(
            f"{format_uri(uri)} contains no bands; specify one of its sub-datasets or image "
            f"files{example}."
        )
    variables = {name: resources.enter_context(open_dataset(name)) for name in subdataset_uris}
    # The smaller variables are coordinates, coarse bands and downsampled copies.
    max_size = max(variable.width * variable.height for variable in variables.values())
    return [
        band
        for name, variable in variables.items()
        if variable.width * variable.height == max_size
        for band in _list_bands(variable, name, _get_variable_name(variable, name))
    ]


def open_dataset(uri: str) -> rasterio.DatasetReader:
    try:
        if is_remote(uri) and get_suffix(uri) in SELF_CONTAINED_SUFFIXES:
            # Probing for sidecar files would cost a dozen requests.
            dataset = _open_with_options(uri, GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR")
            if dataset.crs or dataset.gcps[0]:
                return dataset
            dataset.close()
        return _open_with_options(uri)
    except RasterioError as error:
        local_path = to_local_path(uri)
        if local_path and not local_path.exists():
            raise UnusableRasterError(
                f"{format_uri(uri)} does not exist; check the path."
            ) from error
        raise build_read_error(uri, error) from error


def build_read_error(uri: str, error: Exception) -> UnusableRasterError:
    reason = " ".join(str(error.__cause__ or error).split()).rstrip(".")
    remedy = (
        "it may be truncated or corrupt, so copy or export it again"
        if to_local_path(uri)
        else "check the URL, its access token and the network connection"
    )
    return UnusableRasterError(
        f"{format_uri(uri)} cannot be read as a raster ({reason}); {remedy}."
    )


def validate_same_grid(bands: list[Band]) -> None:
    for band in bands:
        if band.pixel_grid != bands[0].pixel_grid:
            raise UnusableRasterError(
                f"{format_uri(band.uri)} is not on the same grid as {format_uri(bands[0].uri)}; "
                "specify band files of one scene and one resolution."
            )


def _get_variable_name(variable: rasterio.DatasetReader, uri: str) -> str:
    """GDAL calls its variables Band1, Band2 and so on, and keeps a band's name in long_name."""
    name = re.split("[:/]", uri)[-1]
    long_name = variable.tags(1).get("long_name", "")
    is_named = long_name and not long_name.startswith("GDAL Band Number")
    return str(long_name) if is_named and re.fullmatch(r"Band\d+", name) else name


def _open_with_options(uri: str, **gdal_options: str) -> rasterio.DatasetReader:
    path, open_options = split_open_options(uri)
    with (
        rasterio.Env(**get_access_options() | gdal_options),
        warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
    ):
        return rasterio.open(to_gdal_path(path), **open_options)


def _list_bands(dataset: rasterio.DatasetReader, uri: str, variable_name: str) -> list[Band]:
    columns = dataset.indexes, dataset.descriptions, dataset.scales, dataset.offsets
    return [
        Band(dataset, index, redact_secrets(description or variable_name), uri, scale or 1, offset)
        for index, description, scale, offset in zip(*columns, strict=True)
    ]
