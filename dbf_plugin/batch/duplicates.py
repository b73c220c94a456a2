"""Finds the targets that overlapping pairs both report, by their true shapes."""

import numpy as np
import shapely

from ..arrays import Array
from ..core.classes import BRIDGE_MARGIN_M
from ..detection.footprints import remove_overlaps
from ..detection.nms import DUPLICATE_CONTAINMENT, DUPLICATE_IOU
from ..geometry.crs import WGS84_ELLIPSOID

METERS_PER_DEGREE = np.radians(WGS84_ELLIPSOID.a)
# A thin deck loses most of its overlap to a shift of one pixel between two images.
DUPLICATE_DECK_CONTAINMENT = 0.3


def select_distinct_targets(
    geometries: Array, class_ids: Array, pair_ids: Array, is_deck: Array
) -> Array:
    """Return a mask of the rows that duplicate no kept row before them, of another pair.

    `geometries` are in degrees. The targets of one pair are distinct already.
    """
    latitudes = np.radians(shapely.get_y(shapely.centroid(geometries)))
    polygons = shapely.transform(geometries, _project_to_mercator)
    margins = BRIDGE_MARGIN_M / np.cos(latitudes[is_deck])
    polygons[is_deck] = shapely.buffer(polygons[is_deck], margins, join_style="mitre")
    first, second = shapely.STRtree(polygons).query(polygons)
    is_candidate = (first < second) & (class_ids[first] == class_ids[second])
    is_candidate &= pair_ids[first] != pair_ids[second]
    first, second = first[is_candidate], second[is_candidate]
    overlaps = shapely.area(shapely.intersection(polygons[first], polygons[second]))
    areas = shapely.area(polygons)
    min_containment = np.where(
        is_deck[first] & is_deck[second], DUPLICATE_DECK_CONTAINMENT, DUPLICATE_CONTAINMENT
    )
    is_duplicate = overlaps > DUPLICATE_IOU * (areas[first] + areas[second] - overlaps)
    is_duplicate |= overlaps > min_containment * np.minimum(areas[first], areas[second])
    keep_mask = np.ones(len(geometries), bool)
    for first_index, second_index in zip(first[is_duplicate], second[is_duplicate], strict=True):
        if keep_mask[first_index]:  # final, because the query is sorted by `first`
            keep_mask[second_index] = False
    return keep_mask


def trim_overlaps(outlines: Array) -> Array:
    """Subtract from each outline, in degrees, those before it. One may become empty."""
    first, second = shapely.STRtree(outlines).query(outlines, "intersects")
    indices = np.unique(first[first != second])
    scaled = shapely.transform(outlines[indices], lambda points: points * METERS_PER_DEGREE)
    trimmed = outlines.copy()
    trimmed[indices] = shapely.transform(
        remove_overlaps(scaled), lambda points: points / METERS_PER_DEGREE
    )
    return trimmed


def _project_to_mercator(points: Array) -> Array:
    """Mercator preserves shapes locally, wherever on Earth the pairs are."""
    lon, lat = np.radians(points).T
    projected: Array = WGS84_ELLIPSOID.a * np.stack([lon, np.arcsinh(np.tan(lat))], 1)
    return projected
