"""The interface between the pipeline and an inference backend."""

from typing import NamedTuple, Protocol

from ..arrays import Array
from ..preprocessing.patch import NetworkInput


class NetworkOutput(NamedTuple):
    """The output for one window. Cells that score below `MIN_SCORE` may be omitted."""

    boxes_xyxy: Array  # 4, cells; in window pixels
    scores: Array  # classes, cells
    sar_weights: Array  # 1, height / 8, width / 8
    footprints: Array | None = None  # PARAMETER_COUNT, cells


class Backend(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def stream_count(self) -> int:
        """The number of threads that should call the backend concurrently."""

    def __call__(self, network_input: NetworkInput) -> NetworkOutput: ...
