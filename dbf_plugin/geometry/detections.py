"""A set of detections as parallel arrays, in the pixels of one grid or image."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import shapely
from numpy.typing import ArrayLike

from ..arrays import Array
from .boxes import compute_box_areas, compute_box_centers
from .footprints import LOG_WIDTH, Decks, create_unknown_parameters, decode_decks


@dataclass(frozen=True, eq=False)
class Detections:
    boxes_xyxy: Array
    scores: Array
    class_ids: Array
    sensors: Array  # `Sensors` bitmasks
    sar_weights: Array  # the mean fusion gate, written as `sar_share`
    footprints: Array  # rows of `geometry.footprints`
    truncated_sides: Array  # a mask like `boxes_xyxy`, of the sides at a window's edge

    @classmethod
    def from_boxes(cls, boxes_xyxy: ArrayLike, scores: ArrayLike, class_ids: ArrayLike) -> Self:
        """Create detections whose sensors are not known yet."""
        boxes = np.array(boxes_xyxy, float).reshape(-1, 4)
        count = len(boxes)
        return cls(
            boxes,
            np.array(scores, float),
            np.array(class_ids, int),
            np.zeros(count, int),
            np.zeros(count),
            create_unknown_parameters(count),
            np.zeros((count, 4), bool),
        )

    @classmethod
    def create_empty(cls) -> Self:
        return cls.from_boxes([], [], [])

    @classmethod
    def concatenate(cls, parts: Iterable[Self]) -> Self:
        columns = zip(*(vars(part).values() for part in (cls.create_empty(), *parts)), strict=True)
        return cls(*map(np.concatenate, columns))

    @classmethod
    def from_columns(cls, columns: dict[str, list[Any]]) -> Self:
        """Invert `to_columns`."""
        if not columns["scores"]:
            return cls.create_empty()
        return cls(**{name: np.array(values) for name, values in columns.items()})

    def to_columns(self) -> dict[str, list[Any]]:
        """Return JSON-serializable lists by field name."""
        return {name: values.tolist() for name, values in vars(self).items()}

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, selection: Array | slice) -> Self:
        """Select by a mask, an index array or a slice."""
        return type(self)(*(values[selection] for values in vars(self).values()))

    @property
    def centers(self) -> Array:
        return compute_box_centers(self.boxes_xyxy)

    @property
    def box_areas(self) -> Array:
        return compute_box_areas(self.boxes_xyxy)

    def has_footprint(self, class_id: int) -> Array:
        """Return a mask of the detections of this class whose footprint is known."""
        mask: Array = (self.class_ids == class_id) & ~np.isnan(self.footprints[:, LOG_WIDTH])
        return mask

    def to_decks(self) -> Decks:
        """All detections must be bridges with a footprint."""
        return decode_decks(self.boxes_xyxy, self.footprints)

    def to_polygons(self) -> Array:
        polygons: Array = shapely.box(*self.boxes_xyxy.T)
        return polygons

    def filter_by_score(self, thresholds: Array) -> Self:
        """Keep the detections that reach their class's threshold."""
        min_scores: Array = thresholds[self.class_ids]
        return self[self.scores >= min_scores]

    def translate(self, offset_xy: ArrayLike) -> Self:
        return replace(self, boxes_xyxy=self.boxes_xyxy + np.tile(offset_xy, 2))

    def scale(self, factors_xy: ArrayLike) -> Self:
        """Footprints are exact only if both factors are equal."""
        footprints = self.footprints.copy()
        footprints[:, LOG_WIDTH] += np.log(np.asarray(factors_xy)).mean()
        boxes = self.boxes_xyxy * np.tile(factors_xy, 2)
        return replace(self, boxes_xyxy=boxes, footprints=footprints)
