"""The CPU core count, and the settings of an engine process."""

import atexit
import ctypes
import gc
import os
import platform
import sys

# At the default, importing the libraries triggers dozens of collections that free nothing.
GC_ALLOCATION_THRESHOLD = 100_000
# glibc's `mallopt` parameters, and the largest values that its dynamic adjustment would reach.
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
MALLOC_THRESHOLDS_BYTES = {M_TRIM_THRESHOLD: 64 * 2**20, M_MMAP_THRESHOLD: 32 * 2**20}


def count_usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def configure_engine_process() -> None:
    """Call this in an engine process before it imports NumPy or OpenCV."""
    gc.set_threshold(GC_ALLOCATION_THRESHOLD)
    atexit.register(_skip_final_collections)
    # These thread pools would only spin while tiles run in parallel.
    for name in ("OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ.setdefault(name, "1")
    # On a busy machine, torch's threads would spin at each barrier while their peers await a core.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


def retain_freed_memory() -> None:
    """Undo Dask's `MALLOC_TRIM_THRESHOLD_`, with which every image is mapped and zeroed anew."""
    if platform.libc_ver()[0] == "glibc":
        for parameter, value in MALLOC_THRESHOLDS_BYTES.items():
            ctypes.CDLL(None).mallopt(parameter, value)


def _skip_final_collections() -> None:
    """All files are closed by now. Torch's extensions would report their objects as leaks."""
    if "torch" not in sys.modules:
        gc.freeze()
