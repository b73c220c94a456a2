"""The polygon of each detection: a bridge's deck, a tank's circle or a port's outline."""

from typing import NamedTuple

import numpy as np
import shapely

from ..arrays import Array
from ..core.classes import BRIDGE, BRIDGE_MARGIN_M, PORT, TANK
from ..geometry.detections import Detections
from ..geometry.footprints import decode_outlines
from ..geometry.polygons import build_circle

MIN_DECK_WIDTH_M = 10
# Keeps adjoining ports disjoint after reprojection.
PORT_GAP_PX = 0.1
# A port with less of its outline left is a duplicate of those that cover it.
MIN_REMAINING_FRACTION = 0.6


class Footprints(NamedTuple):
    """In grid pixels. An empty polygon marks a port that others cover."""

    polygons: Array
    axes: Array  # count, 2 ends, 2; a bridge's center line or a tank's diameter, else NaN


def build_footprints(detections: Detections, resolution_m: float) -> Footprints:
    """Detections come by descending score. One without footprint parameters keeps its box."""
    polygons, axes = detections.to_polygons(), np.full((len(detections), 2, 2), np.nan)
    boxes, parameters = detections.boxes_xyxy, detections.footprints
    is_bridge, is_port, is_tank = map(detections.has_footprint, (BRIDGE, PORT, TANK))

    # The network is trained on decks with a margin on every side.
    decks = detections[is_bridge].to_decks()
    margin_px = 2 * BRIDGE_MARGIN_M / resolution_m
    widths = np.maximum(decks.widths - margin_px, MIN_DECK_WIDTH_M / resolution_m)
    decks = decks._replace(widths=widths, lengths=np.maximum(decks.lengths - margin_px, widths))
    polygons[is_bridge] = shapely.polygons(decks.to_vertices())
    axes[is_bridge] = decks.to_segments()

    centers = detections.centers[is_tank, None]
    diameters = (boxes[is_tank, 2:] - boxes[is_tank, :2]).mean(1)[:, None, None]
    polygons[is_tank] = shapely.polygons(centers + diameters * build_circle(np.zeros(2), 1))
    axes[is_tank] = centers + diameters * np.array([(-0.5, 0), (0.5, 0)])

    outlines = shapely.polygons(decode_outlines(boxes[is_port], parameters[is_port]))
    polygons[is_port] = remove_overlaps(outlines)
    return Footprints(polygons, axes)


def remove_overlaps(outlines: Array) -> Array:
    """Subtract from each outline those before it, and keep its largest part that has no hole."""
    outlines = outlines.copy()
    tree = shapely.STRtree(outlines.copy())
    for index, outline in enumerate(outlines):
        neighbors = tree.query(outline, "intersects")
        if len(neighbors := neighbors[neighbors < index]):
            occupied = shapely.union_all(outlines[neighbors]).buffer(
                PORT_GAP_PX, join_style="mitre"
            )
            parts = [part for part in shapely.get_parts(outline - occupied) if not part.interiors]
            parts = [part for part in parts if part.area >= MIN_REMAINING_FRACTION * outline.area]
            outlines[index] = max(parts, key=shapely.area, default=shapely.Polygon())
    return outlines
