"""Tells a time series, whose dates must stay apart, from a mosaic of adjoining scenes."""

from collections.abc import Callable

import numpy as np
import shapely

from ..arrays import Array
from ..core.provenance import Provenance
from ..core.sensors import MODALITIES
from .merged_coverage import parse_processed_area

# Adjoining Sentinel-2 tiles share a tenth of their area.
MIN_REPEATED_FRACTION = 0.25


def get_result_date(provenance: Provenance) -> str | None:
    """Return the optical image's date, or else the SAR image's."""
    inputs = provenance.get("inputs", {})
    return next(filter(None, (inputs.get(name, {}).get("date") for name in MODALITIES)), None)


def is_time_series(records: list[Provenance]) -> bool:
    """Return whether two results of different dates cover the same ground."""
    dates = np.array([get_result_date(record) or "" for record in records])
    return _has_repeat(records, lambda index, others: dates[others] != dates[index])


def has_undated_repeat(records: list[Provenance]) -> bool:
    """Return whether two results without a date cover the same ground."""
    undated_records = [record for record in records if not get_result_date(record)]
    return _has_repeat(undated_records, lambda index, others: others != index)


def _has_repeat(records: list[Provenance], is_comparable: Callable[[int, Array], Array]) -> bool:
    areas = np.array([parse_processed_area(record) for record in records], object)
    tree = shapely.STRtree(areas)
    for index, area in enumerate(areas):
        neighbors = tree.query(area)
        others = areas[neighbors[is_comparable(index, neighbors)]]
        smaller_areas = np.minimum(area.area, shapely.area(others))
        if (
            shapely.area(shapely.intersection(area, others)) > MIN_REPEATED_FRACTION * smaller_areas
        ).any():
            return True
    return False
