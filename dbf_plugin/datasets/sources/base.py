"""The interface of a training source."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from enum import Enum, auto
from pathlib import Path
from typing import ClassVar, NamedTuple

from ..scene import Scene

SENTINEL_PIXEL_M = 10.0


class Split(Enum):
    TRAIN = auto()
    VALIDATION = auto()
    EXCLUDED = auto()


class LazyScene(NamedTuple):
    name: str  # as in the label files, so unique across sources
    read: Callable[[], Scene | None]  # None if the image turns out to be unlabeled


class TrainingSource(ABC):
    """One dataset under the data root."""

    name: ClassVar[str]  # stored in `Scene.source` and in a model's `training_data`
    credit: ClassVar[str]
    terms: ClassVar[str]
    relative_path: ClassVar[str]

    def __init__(self, data_root: Path) -> None:
        self.path = data_root / self.relative_path

    @abstractmethod
    def get_split(self, scene_name: str) -> Split: ...

    @abstractmethod
    def iterate_scenes(self) -> Iterator[LazyScene]:
        """Yield every scene in a fixed order. `read` is valid until the iterator advances."""

    def read_scenes(self, split: Split) -> list[Scene]:
        """Read the images of only the scenes in `split`."""
        scenes = (
            scene.read() for scene in self.iterate_scenes() if self.get_split(scene.name) is split
        )
        return [scene for scene in scenes if scene]
