"""The set of sensors that have valid data at a location, as a bitmask."""

from enum import IntFlag

MODALITIES = ("optical", "sar")


class Sensors(IntFlag):
    NONE = 0
    OPTICAL = 1
    SAR = 2
    BOTH = 3

    @property
    def field_value(self) -> str:
        """The value stored in the `sensors` field."""
        return str(self.name).lower()
