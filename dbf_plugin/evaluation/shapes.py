"""Makes footprints, boxes, lines and points comparable. Coordinates are in meters."""

from dataclasses import dataclass

import numpy as np
import shapely

from ..arrays import Array
from ..core.classes import BRIDGE, BRIDGE_MARGIN_M
from ..datasets.annotations import Label, convert_to_labels
from ..geometry.detections import Detections

# The width that `convert_to_labels` gives a line. A deck one pixel wide would miss by an offset
# of one pixel.
MIN_DECK_WIDTH_M = 3 * BRIDGE_MARGIN_M


@dataclass(frozen=True, eq=False)
class PolygonDetections(Detections):
    """Detections that are matched by the polygons of a layer instead of their boxes."""

    polygons: Array

    def to_polygons(self) -> Array:
        return self.polygons


def build_detections(polygons: Array, scores: Array, class_ids: Array) -> PolygonDetections:
    polygons = _widen_decks(polygons, class_ids)
    boxes = Detections.from_boxes(shapely.bounds(polygons), scores, class_ids)
    return PolygonDetections(**vars(boxes), polygons=polygons)


def build_labels(geometries: Array, class_ids: Array) -> list[Label]:
    return convert_to_labels(_widen_decks(geometries, class_ids), class_ids, 1)


def _widen_decks(geometries: Array, class_ids: Array) -> Array:
    geometries = geometries.copy()
    is_deck = (class_ids == BRIDGE) & (shapely.area(geometries) > 0)
    corners = shapely.get_coordinates(shapely.oriented_envelope(geometries[is_deck]))
    widths = np.linalg.norm(np.diff(corners.reshape(-1, 5, 2), axis=1), axis=2).min(1)
    margins = np.maximum(MIN_DECK_WIDTH_M - widths, 0) / 2
    geometries[is_deck] = shapely.buffer(geometries[is_deck], margins, join_style="mitre")
    return geometries
