"""Where each class can be observed, and the statement of where it could not."""

from __future__ import annotations

from dataclasses import dataclass

from .classes import TARGET_CLASSES
from .sensors import Sensors

CLEAR, CLOUD = "clear", "cloud"  # the values of the `visibility` field
MIN_REPORTED_KM2 = 0.05


def is_observable(class_name: str, sensors: str, visibility: str | None) -> bool:
    """Take the `sensors` and `visibility` fields of a coverage region."""
    if sensors != Sensors.SAR.field_value and visibility != CLOUD:
        return True
    return sensors != Sensors.OPTICAL.field_value and any(
        target_class.is_resolved_by_sar
        for target_class in TARGET_CLASSES
        if target_class.name == class_name
    )


@dataclass(frozen=True)
class Observation:
    """Areas in km². The provenance stores these fields under "observation"."""

    area_km2: float  # all that was processed, nodata included
    cloud_km2: float
    nodata_km2: float  # where neither sensor has data
    unobserved_km2: dict[str, float]  # by class name

    def is_fully_unobserved(self, class_name: str) -> bool:
        unobserved_km2 = self.unobserved_km2.get(class_name, 0)
        return unobserved_km2 > 0 and self.area_km2 - unobserved_km2 < MIN_REPORTED_KM2

    def format_sentences(self) -> list[str]:
        """State the area under cloud, and each class's unobserved area."""
        sentences = [
            f"Under cloud: {format_km2(self.cloud_km2)} of {format_km2(self.area_km2)} km²."
        ]
        if self.nodata_km2 >= MIN_REPORTED_KM2:
            sentences.append(f"No data: {format_km2(self.nodata_km2)} km².")
        for target_class in TARGET_CLASSES:
            if (area_km2 := self.unobserved_km2.get(target_class.name, 0)) >= MIN_REPORTED_KM2:
                sentences.append(
                    f"{target_class.title}: not observable on {format_km2(area_km2)} km²."
                )
        return sentences


def format_km2(area_km2: float) -> str:
    return f"{area_km2:,.{0 if area_km2 >= 9.95 or area_km2 < MIN_REPORTED_KM2 else 1}f}"
