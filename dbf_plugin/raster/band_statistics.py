"""Small samples and statistics that identify a band whose name does not."""

import numpy as np
from rasterio.errors import RasterioError
from rasterio.windows import Window

from ..arrays import Array
from .files import Band, build_read_error

THUMBNAIL_PX = 48
TEXTURE_WINDOW_PX = 48
TEXTURE_WINDOW_COUNT = 5
# A mask or a class raster has at most this many values; SCL has 12.
MAX_CLASS_COUNT = 12
MIN_CLASS_FRACTION = 0.85


def sample_pixels(bands: list[Band]) -> Array:
    """Return (bands, pixels) values of the thumbnail pixels that are valid in every band."""
    thumbnails = np.stack([_read_square(band, THUMBNAIL_PX) for band in bands])
    samples: Array = thumbnails[:, _get_valid_mask(thumbnails)]
    return samples if samples.size else np.zeros((len(bands), 1))


def read_texture_windows(band: Band, reference: Band) -> list[Array]:
    """Return full-resolution windows of `band`, at positions where `reference` has data.

    Overviews are unsuitable: they smooth speckle, and interpolate between classes.
    """
    thumbnail = _read_square(reference, THUMBNAIL_PX)
    cells = np.argwhere(_get_valid_mask(thumbnail[None]))
    if not len(cells):
        cells = np.array([[THUMBNAIL_PX // 2] * 2])
    shape = np.array(band.dataset.shape)
    size_px = min(TEXTURE_WINDOW_PX, *shape.tolist())
    indices = (np.arange(TEXTURE_WINDOW_COUNT) + 0.37) * len(cells) / TEXTURE_WINDOW_COUNT
    centers = (cells[indices.astype(int)] + 0.5) * shape / THUMBNAIL_PX
    origins = np.clip(centers - size_px / 2, 0, shape - size_px).astype(int).tolist()
    return [_read_square(band, size_px, Window(x, y, size_px, size_px)) for y, x in origins]


def is_categorical(band: Band) -> bool:
    """Return whether `band` is a mask or a class raster, at full resolution and overall."""
    values = np.array(read_texture_windows(band, band))
    if len(np.unique(values[np.isfinite(values)])) > MAX_CLASS_COUNT:
        return False
    # The windows may all lie on calm water. Overviews may interpolate along class boundaries.
    thumbnail = _read_square(band, THUMBNAIL_PX)
    counts = np.sort(np.unique(np.nan_to_num(thumbnail), return_counts=True)[1])
    return bool(counts[-MAX_CLASS_COUNT:].sum() >= MIN_CLASS_FRACTION * THUMBNAIL_PX**2)


def measure_roughness(windows: list[Array]) -> float:
    """Return the median second difference of pixel ranks: about 0.5 for noise, 0 for a ramp."""
    ranks = [to_ranks(window) for window in windows if np.isfinite(window).all()]
    differences = [np.median(np.abs(np.diff(rank, 2, axis))) for rank in ranks for axis in (0, 1)]
    return float(np.mean(differences)) if differences else np.nan


def correlate_ranks(first: Array, second: Array) -> float:
    """Return Spearman's correlation, or 0 if either input is constant."""
    if not (np.ptp(first) and np.ptp(second)):
        return 0.0
    return float(np.corrcoef(to_ranks(first), to_ranks(second))[0, 1])


def to_ranks(values: Array) -> Array:
    return np.searchsorted(np.sort(values, None), values) / values.size


def _get_valid_mask(thumbnails: Array) -> Array:
    return np.asarray(np.isfinite(thumbnails).all(0) & thumbnails.any(0))


def _read_square(band: Band, size_px: int, window: Window | None = None) -> Array:
    """Return physical values, with NaN for nodata."""
    try:
        values = band.dataset.read(
            band.index, window=window, out_shape=(size_px, size_px), masked=True
        )
    except RasterioError as error:
        raise build_read_error(band.uri, error) from error
    values = abs(values) if np.iscomplexobj(values) else values
    return np.asarray(np.ma.filled(values.astype(float), np.nan) * band.scale + band.offset)
