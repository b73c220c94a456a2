"""Rescales scores by the sensors that observe a target, so that one threshold serves a class."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..arrays import Array
from ..core.model import ModelDescription
from ..core.sensors import Sensors
from ..geometry.detections import Detections


@dataclass(frozen=True)
class ScoreCalibration:
    """A piecewise linear map for each class, from its sensors' threshold to the optical one."""

    thresholds: tuple[float, ...]
    thresholds_by_sensors: dict[Sensors, tuple[float, ...]]

    @classmethod
    def from_description(cls, description: ModelDescription) -> Self:
        by_sensors = {
            Sensors.SAR: description.sar_thresholds,
            Sensors.BOTH: description.pair_thresholds,
        }
        return cls(description.thresholds, {key: x for key, x in by_sensors.items() if x})

    def rescale_scores(self, detections: Detections, observers: Array) -> Detections:
        """`observers` are each detection's `Sensors`, without the optical one under cloud."""
        scores = detections.scores.copy()
        for sensors, sources in self.thresholds_by_sensors.items():
            for class_id, (source, target) in enumerate(zip(sources, self.thresholds, strict=True)):
                mask = (observers == sensors) & (detections.class_ids == class_id)
                scores[mask] = np.interp(scores[mask], (0, source, 1), (0, target, 1))
        return replace(detections, scores=scores)
