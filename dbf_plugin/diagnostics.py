"""Reports on and verifies the engine's installation, even if it is broken."""

import importlib
import os
import platform
import sys
import tempfile
from pathlib import Path

from .core.errors import TORCH_MODULES, DbfYoloError
from .core.imagery_index import STATE_DIRECTORY_VARIABLE
from .core.job import Job
from .core.model import open_model
from .core.platform_support import MIN_COMPUTE_CAPABILITY, MIN_DRIVER_VERSION
from .core.results import Feedback
from .core.task_jobs import DemoJob, DiagnosticsJob
from .core.task_results import DiagnosticsResult
from .core.tasks import DEMO, DETECT
from .core.version import __version__

ENGINE_MODULES = (
    "cv2",
    "faster_coco_eval",
    "numpy",
    "onnxruntime",
    "pyogrio",
    "pyproj",
    "rasterio",
    "shapely",
)
# Their DLLs can be missing from a virtual environment on Windows.
STANDARD_MODULES = ("sqlite3", "ssl")


def run_diagnostics(job: DiagnosticsJob, feedback: Feedback) -> DiagnosticsResult:
    lines = [
        f"DBF-YOLO {__version__}",
        f"Python {platform.python_version()} at {sys.executable}",
        platform.platform(),
    ]
    failed_modules = []
    for name in STANDARD_MODULES + ENGINE_MODULES + TORCH_MODULES:
        try:
            module = importlib.import_module(name)
            if name not in STANDARD_MODULES:
                lines.append(f"{name} {module.__version__}")
        except Exception as error:  # a native library can raise any exception on import
            is_absent = isinstance(error, ModuleNotFoundError) and error.name == name
            lines.append(f"{name}: {'not installed' if is_absent else f'does not load ({error})'}")
            failed_modules.append(name)
    is_ready = set(failed_modules) <= set(TORCH_MODULES)
    if is_ready:
        lines += _describe_engine("torch" not in failed_modules)
    return DiagnosticsResult("\n".join(lines), is_ready)


def verify_engine(with_torch: bool) -> str | None:
    """Detect on the demo scene, and return the failure, if any. Call it in a new process."""
    try:
        for name in STANDARD_MODULES + ENGINE_MODULES + TORCH_MODULES * with_torch:
            importlib.import_module(name)
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
            os.environ[STATE_DIRECTORY_VARIABLE] = directory
            optical_path, sar_path = DEMO.run(DemoJob(directory), Feedback()).paths
            job = Job(optical_path, sar_path, Path(directory, "targets.gpkg"), device="cpu")
            counts = DETECT.run(job, Feedback()).counts
    except Exception as error:  # a native library can raise any exception
        return " ".join(f"{type(error).__name__}: {error}".split())
    return None if any(counts.values()) else "no target was detected in the demo scene"


def _describe_engine(has_torch: bool) -> list[str]:
    import rasterio

    from .backends.selection import open_backend
    from .core.process_settings import count_usable_cores

    lines = [f"GDAL {rasterio.__gdal_version__}", f"{count_usable_cores()} CPU cores"]
    try:
        model = open_model()
    except DbfYoloError as error:
        return [*lines, str(error)]
    device = open_backend(model, "auto", 1, lines.append).name
    lines += [f"Bundled model {model.checksum[:12]}", f"Device: {device}"]
    if device.startswith("CPU"):
        lines.append(f"No GPU is in use, because {_explain_missing_gpu(has_torch)}.")
    return lines


def _explain_missing_gpu(has_torch: bool) -> str:
    if not has_torch:
        return "torch is not installed or does not load; install GPU support"
    import torch

    from .backends.selection import has_nvidia_driver

    if torch.cuda.is_available() or torch.backends.mps.is_available():
        return "torch failed on it, as stated above"
    if sys.platform == "darwin":
        return "torch finds no Apple GPU; it needs Apple silicon and an arm64 Python"
    if torch.version.cuda is None:
        return (
            f"torch {torch.__version__} was built without CUDA; a CUDA build requires compute "
            f"capability {MIN_COMPUTE_CAPABILITY} and NVIDIA driver {MIN_DRIVER_VERSION}"
        )
    if not has_nvidia_driver():
        return "no NVIDIA driver was found; install one, if the machine has an NVIDIA GPU"
    return (
        f"the NVIDIA driver reports no device for CUDA {torch.version.cuda}; update the driver, "
        "and check CUDA_VISIBLE_DEVICES"
    )
