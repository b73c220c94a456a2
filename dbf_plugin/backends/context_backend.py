"""Runs the cloud, screening and verifier networks on the CPU."""

import threading
from functools import cache, lru_cache, partial
from pathlib import Path

from ..arrays import Array
from ..core.model import CLOUD_GRAPH_FILE, Model, get_bundled_model_directory
from .onnx_backend import open_session


class ContextBackend:
    """Loads its graph on first use, because a small scene seldom needs every verifier."""

    def __init__(self, graph_path: Path, thread_count: int, is_int8: bool) -> None:
        self._get_session = cache(partial(open_session, graph_path, thread_count, is_int8))
        self._lock = threading.Lock()

    def __call__(self, **inputs: Array) -> tuple[Array, ...]:
        with self._lock:
            session = self._get_session()
        return tuple(session.run(None, inputs))


@lru_cache(maxsize=1)
def open_cloud_backend() -> ContextBackend:
    return ContextBackend(get_bundled_model_directory() / CLOUD_GRAPH_FILE, 1, is_int8=False)


@lru_cache(maxsize=2)
def open_screen_backend(model: Model, thread_count: int) -> ContextBackend:
    """The checksum in `model` invalidates the cache when a model is retrained in place."""
    assert model.screen_graph_path is not None
    return ContextBackend(model.screen_graph_path, thread_count, is_int8=True)


@lru_cache(maxsize=6)
def open_verifier_backend(_model: Model, graph_path: Path) -> ContextBackend:
    """`_model` is only a part of the cache key."""
    return ContextBackend(graph_path, 1, is_int8=False)
