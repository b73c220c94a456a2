"""The training sources. To add one, subclass `TrainingSource` in a new module and list it here."""

from .base import TrainingSource
from .cities import Cities
from .dssdd import Dssdd
from .eurosat import EuroSat
from .fusion import Fusion
from .rivers import Rivers
from .sen12 import Sen12
from .sentinel_pairs import SentinelPairs
from .sentinel_ports import SentinelPorts

# The order determines which samples a seed draws.
SOURCE_TYPES: tuple[type[TrainingSource], ...] = (
    SentinelPairs,
    SentinelPorts,
    EuroSat,
    Sen12,
    Cities,
    Rivers,
    Fusion,
    Dssdd,
)
