"""Opens every band of a `RasterSource`: a file, band files, a product or a STAC item."""

from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from .band_names import compile_token
from .band_statistics import is_categorical, sample_pixels
from .files import Band, open_bands, validate_same_grid
from .optical_bands import select_optical_bands
from .products import list_image_files
from .sar_bands import select_sar_band
from .source import RasterSource
from .stac_bands import is_stac_item, open_item_bands
from .uris import get_stem

DATA_MASK_PATTERN = compile_token("data.?mask")


def open_source_bands(source: RasterSource, resources: ExitStack) -> list[Band]:
    """With one file per band, band names include the file stem."""
    uris = [path for uri in source.uris for path in list_image_files(uri, source.modality)]
    bands = []
    for uri in uris:
        if is_stac_item(uri):
            bands += open_item_bands(uri, source.modality, resources)
            continue
        file_bands = open_bands(uri, resources)
        mask_band = next((b for b in file_bands[1:] if DATA_MASK_PATTERN.search(b.name)), None)
        if len(uris) > 1 and len(file_bands) == 2 and _is_data_mask(*file_bands):
            file_bands, mask_band = file_bands[:1], file_bands[1]
        if len(uris) > 1 and len(file_bands) == 1:
            file_bands = [replace(b, name=f"{b.name} {get_stem(uri)}".strip()) for b in file_bands]
        bands += [
            replace(band, mask_index=mask_band.index)
            if mask_band and mask_band.dataset is band.dataset
            else band
            for band in file_bands
        ]
    return bands


def select_bands(source: RasterSource, bands: list[Band]) -> list[Band]:
    """Return the bands that the modality of `source` requires."""
    if source.modality != "optical":
        return [select_sar_band(source, bands)]
    selected = select_optical_bands(source, bands)
    validate_same_grid(selected)
    return selected


def _is_data_mask(band: Band, second_band: Band) -> bool:
    """Sentinel Hub adds a second band to each band file, which is nonzero where it has data."""
    values, mask_values = sample_pixels([band, second_band])
    is_set_on_data = np.count_nonzero(mask_values[values != 0]) >= np.count_nonzero(values) / 2
    return bool(is_set_on_data) and is_categorical(second_band)
