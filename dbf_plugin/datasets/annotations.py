"""Polygon labels: their type, clipping to an image, and conversion from vector geometry."""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
import shapely
from shapely import GeometryType

from ..arrays import Array
from ..core.classes import BRIDGE_MARGIN_M, MIN_TANK_DIAMETER_M, PORT, TANK, TARGET_CLASSES
from ..geometry.boxes import compute_bounding_box
from ..geometry.footprints import create_unknown_parameters, encode_deck, encode_outline
from ..geometry.polygons import build_rectangle

# A clipped port that fills more of the image shows too little water to be distinguishable.
MAX_PORT_FILL_FRACTION = 0.6
MIN_BOX_FILL_FRACTION = 0.9


@dataclass(frozen=True)
class Label:
    """A polygon in pixels, so that its box stays tight under rotation.

    An ignored label marks an area where its class is neither a positive nor a negative.
    """

    class_id: int
    vertices: Array
    ignored: bool = False
    is_box: bool = False  # the vertices are an upright box, not the footprint

    @cached_property
    def box(self) -> Array:
        return compute_bounding_box(self.vertices)

    @cached_property
    def geometry(self) -> shapely.Geometry:
        left, top, right, bottom = self.box.tolist()
        is_point = left == right and top == bottom
        return shapely.Point(left, top) if is_point else shapely.polygons(self.vertices)

    def encode_footprint(self) -> Array:
        """Return the parameters that the footprint head learns; NaN where they do not apply."""
        if self.is_box or self.ignored or self.class_id == TANK:
            unknown: Array = create_unknown_parameters(1)[0]
            return unknown
        if self.class_id == PORT:
            return encode_outline(self.vertices)
        corners = cv2.boxPoints(cv2.minAreaRect(self.vertices.astype(np.float32)))
        across, along = sorted(np.diff(corners[:3], axis=0), key=lambda edge: np.hypot(*edge))
        return encode_deck(along, float(np.hypot(*across)))

    @property
    def is_round_tank(self) -> bool:
        """Distinguish a circular tank from an ignore region, which has at most 8 vertices."""
        return self.class_id == TANK and len(self.vertices) > 8


def is_small_tank(class_id: float, diameter_m: float) -> bool:
    return bool(class_id == TANK and diameter_m < MIN_TANK_DIAMETER_M)


def clip_labels(labels: list[Label], size: Array) -> list[Label]:
    image_polygon = build_rectangle(0, 0, *size).astype(np.float32)
    clipped, (width, height) = [], size.tolist()
    for label in labels:
        left, top, right, bottom = label.box.tolist()
        if left >= 0 and top >= 0 and right <= width and bottom <= height:
            clipped.append(label)
        elif left < width and top < height and right > 0 and bottom > 0:
            hull = cv2.convexHull(label.vertices.astype(np.float32))
            area, vertices = cv2.intersectConvexConvex(hull, image_polygon)
            if area > 1:
                min_fraction = TARGET_CLASSES[label.class_id].min_visible_fraction
                is_truncated = area < min_fraction * cv2.contourArea(hull)
                is_truncated |= (
                    label.class_id == PORT
                    and np.ptp(vertices, 0).prod() > MAX_PORT_FILL_FRACTION * size.prod()
                )
                clipped.append(
                    replace(
                        label,
                        vertices=vertices.reshape(-1, 2),
                        ignored=label.ignored or is_truncated,
                    )
                )
    return clipped


def convert_to_labels(
    geometries: Array, class_ids: Array, pixel_m: float, is_deck: Array | bool = False
) -> list[Label]:
    """Convert geometries in pixels. A line is a bridge deck; a point gives a zero-area label."""
    polygons, type_ids = geometries.copy(), shapely.get_type_id(geometries)
    is_point = np.isin(type_ids, (GeometryType.POINT, GeometryType.MULTIPOINT))
    is_line = ~is_point & (shapely.area(geometries) == 0)
    polygons[is_line] = shapely.buffer(
        geometries[is_line], 1.5 * BRIDGE_MARGIN_M / pixel_m, quad_segs=16, cap_style="square"
    )
    needs_hull = shapely.get_type_id(polygons) != GeometryType.POLYGON
    polygons[needs_hull] = shapely.convex_hull(polygons[needs_hull])
    rings = shapely.get_exterior_ring(polygons)
    rings[is_point] = shapely.centroid(geometries[is_point])
    vertices = np.split(shapely.get_coordinates(rings), shapely.get_num_coordinates(rings).cumsum())
    sizes = np.diff(shapely.bounds(rings).reshape(-1, 2, 2), axis=1)[:, 0]
    # A box stays nearly upright when it is reprojected. A deck that is as upright is its own box.
    is_box = shapely.area(polygons) > MIN_BOX_FILL_FRACTION * sizes.prod(1)
    is_box &= ~(is_line | is_deck)
    diameters_m = (sizes.mean(1) * pixel_m).tolist()
    return [
        Label(class_id, vertices[i].repeat(4, 0))
        if is_point[i]
        else Label(class_id, vertices[i], is_small_tank(class_id, diameters_m[i]), bool(is_box[i]))
        for i, class_id in enumerate(class_ids.tolist())
    ]
