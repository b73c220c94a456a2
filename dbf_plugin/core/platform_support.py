"""Which of the engine's libraries this machine can run, determined before any download."""

from __future__ import annotations

import platform
import shutil
import subprocess
from dataclasses import dataclass
from functools import cache

from .child_process import read_output
from .errors import InstallationError

MIN_PYTHON_VERSION = (3, 11)
# macOS 14. The kernel's version is used because old Python builds report every macOS as 10.16.
MIN_DARWIN_VERSION = 23
# The limits of torch's CUDA 13 builds.
MIN_COMPUTE_CAPABILITY = 7.5
MIN_DRIVER_VERSION = 580
TORCH_VERSION = "2.16.0"
TORCH_INDEX_OPTION = "--extra-index-url=https://download.pytorch.org/whl"
# PyPI's torch has CUDA on Linux. pip prefers this index's build, and takes PyPI's if it must.
LINUX_CPU_OPTIONS = (f"{TORCH_INDEX_OPTION}/cpu", f"torch=={TORCH_VERSION}")
# PyPI's torch has no CUDA on Windows, so it must not be substituted.
WINDOWS_CUDA_OPTIONS = (f"{TORCH_INDEX_OPTION}/cu132", f"torch=={TORCH_VERSION}+cu132")
CUDA_TORCH_MB = 3000
CPU_TORCH_MB = 250


@dataclass(frozen=True)
class TorchBuild:
    description: str
    download_mb: int
    pip_options: tuple[str, ...] = ()


def get_platform() -> tuple[str, str]:
    """Return the operating system and the native architecture, "arm64" or e.g. "x86_64"."""
    system, machine = platform.system(), platform.machine().lower()
    if system == "Windows":
        return system, "x86_64"  # Windows on Arm emulates it, and more wheels are built for it
    # Under Rosetta, only the kernel's version string reveals Apple silicon.
    is_arm = machine in ("arm64", "aarch64") or (
        system == "Darwin" and "ARM64" in platform.version()
    )
    return system, "arm64" if is_arm else machine


def get_max_python_version(system: str, machine: str) -> tuple[int, int]:
    """Return the newest Python for which ONNX Runtime has a wheel."""
    return (3, 13) if (system, machine) == ("Darwin", "x86_64") else (3, 14)


def validate_operating_system() -> None:
    if platform.system() == "Darwin" and int(platform.release().split(".")[0]) < MIN_DARWIN_VERSION:
        raise InstallationError(
            "The engine's libraries require macOS 14 (Sonoma) or later; update macOS."
        )


def select_torch_build() -> TorchBuild:
    """Return the smallest build that uses this machine's GPU. Raises if torch has no build."""
    validate_operating_system()
    system, machine = get_platform()
    if system == "Darwin":
        if machine != "arm64":
            raise InstallationError(
                "PyTorch has no build for Intel Macs, so fine-tuning requires another computer; "
                "detection runs on the CPU."
            )
        return TorchBuild("to detect on the Apple GPU and to fine-tune the model", CPU_TORCH_MB)
    if reason := _explain_missing_cuda():
        description = f"to fine-tune the model on the CPU ({reason})"
        options = LINUX_CPU_OPTIONS if system == "Linux" else ()
        return TorchBuild(description, CPU_TORCH_MB, options)
    options = WINDOWS_CUDA_OPTIONS if system == "Windows" else ()
    return TorchBuild("to detect on the GPU and to fine-tune the model", CUDA_TORCH_MB, options)


def _explain_missing_cuda() -> str | None:
    executable = shutil.which("nvidia-smi")
    if not executable:
        return "no NVIDIA driver was found"
    try:
        capability, driver_version, name = _query_best_gpu(executable)
    except (OSError, ValueError, subprocess.SubprocessError):  # old drivers lack compute_cap
        return f"the NVIDIA driver reports no GPU, or is older than version {MIN_DRIVER_VERSION}"
    if capability < MIN_COMPUTE_CAPABILITY:
        return (
            f"the {name} has compute capability {capability}, and PyTorch requires "
            f"{MIN_COMPUTE_CAPABILITY}"
        )
    if driver_version < MIN_DRIVER_VERSION:
        return (
            f"to use the {name}, first update the NVIDIA driver from version {driver_version} to "
            f"{MIN_DRIVER_VERSION} or later"
        )
    return None


@cache
def _query_best_gpu(executable: str) -> tuple[float, int, str]:
    """Return the highest compute capability, the driver's major version and that GPU's name."""
    query = ["--query-gpu=compute_cap,driver_version,name", "--format=csv,noheader"]
    rows = (line.split(", ", 2) for line in read_output([executable, *query]).splitlines())
    return max(
        (float(capability), int(driver.split(".")[0]), name) for capability, driver, name in rows
    )
