"""Selects the backend for a device setting, and falls back to the CPU if torch fails."""

import ctypes
import importlib.metadata
import sys
import threading
from collections.abc import Callable

from ..core.errors import DeviceUnavailableError
from ..core.job import FLOAT32_DEVICE
from ..core.model import Model
from ..core.process_settings import count_usable_cores
from ..preprocessing.patch import NetworkInput
from .base import Backend, NetworkOutput
from .onnx_backend import Float32Backend, Int8Backend

# Estimates of one tile on a fast core, and of importing torch and initializing a GPU. The first
# is low, so that "auto" errs towards the CPU, and is never slower than it.
CPU_TILE_S, TORCH_STARTUP_S = 0.12, 6
NVIDIA_DRIVER_LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"


class FallbackBackend:
    """Uses `primary` until it raises `RuntimeError`, which includes running out of memory."""

    def __init__(self, primary: Backend, open_fallback: Callable[[Exception], Backend]) -> None:
        self._primary = self._active = primary
        self._open_fallback = open_fallback
        self._lock = threading.Lock()

    @property
    def name(self) -> str:
        return self._active.name

    @property
    def stream_count(self) -> int:
        return self._active.stream_count

    def __call__(self, network_input: NetworkInput) -> NetworkOutput:
        if self._active is self._primary:
            try:
                return self._primary(network_input)
            except RuntimeError as error:
                with self._lock:
                    if self._active is self._primary:
                        self._active = self._open_fallback(error)
        return self._active(network_input)


def resolve_device(device: str, tile_count: int) -> str:
    """Replace "auto" by "cpu" for a job that the CPU finishes before torch could start."""
    stream_count = min(count_usable_cores(), Int8Backend.MAX_STREAM_COUNT)
    is_small_job = tile_count * CPU_TILE_S / stream_count < TORCH_STARTUP_S
    return "cpu" if device == "auto" and is_small_job else device


def open_backend(
    model: Model, device: str, tile_count: int, note: Callable[[str], None]
) -> Backend:
    """Open a backend for up to `tile_count` concurrent tiles; fewer tiles get more threads each."""

    def open_cpu_backend() -> Backend:
        if model.int8_graph_path and device != FLOAT32_DEVICE:
            return Int8Backend(model.int8_graph_path, tile_count)
        return Float32Backend(model.graph_path, tile_count)

    def open_fallback(error: Exception) -> Backend:
        reason, backend = str(error).strip().partition("\n")[0], open_cpu_backend()
        note(f"torch failed ({reason}); continuing on the {backend.name}.")
        return backend

    torch_version = _get_torch_version()
    if device.startswith("cpu") or (device == "auto" and not _may_have_gpu(torch_version)):
        return open_cpu_backend()
    if torch_version is None:
        raise DeviceUnavailableError(
            f"device {device} requires torch, which is not installed; run "
            "'pip install torch safetensors', or set device to auto."
        )
    try:
        from .torch_backend import TorchBackend, load_network, select_device

        torch_device = select_device(device)
        if device == "auto" and torch_device.type == "cpu":
            return open_cpu_backend()
        return FallbackBackend(TorchBackend(load_network(model), torch_device), open_fallback)
    except (ImportError, OSError, RuntimeError) as error:
        return open_fallback(error)


def has_nvidia_driver() -> bool:
    try:
        ctypes.CDLL(NVIDIA_DRIVER_LIBRARY)
    except OSError:
        return False
    return True


def _may_have_gpu(torch_version: str | None) -> bool:
    """Rule out a GPU without importing torch, which takes seconds."""
    if torch_version is None or torch_version.endswith("+cpu"):
        return False
    return sys.platform == "darwin" or "+rocm" in torch_version or has_nvidia_driver()


def _get_torch_version() -> str | None:
    try:
        return importlib.metadata.version("torch")
    except importlib.metadata.PackageNotFoundError:
        return None
