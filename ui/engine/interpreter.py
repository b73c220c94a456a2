"""Selects the Python interpreter that runs the engine."""

from __future__ import annotations

import hashlib
import os
import shlex
import subprocess
import sys
from pathlib import Path

from qgis.core import QgsProcessingException

from ...dbf_plugin.core.child_process import read_output
from ...dbf_plugin.core.errors import TORCH_MODULES, InstallationError
from ...dbf_plugin.core.installer import is_installed
from ...dbf_plugin.core.platform_support import select_torch_build
from ...dbf_plugin.core.virtual_environment import get_python_path
from ..paths import PLUGIN_DIRECTORY, get_profile_directory
from ..settings import read_setting

INTERPRETER_VARIABLE = "DBF_YOLO_PYTHON"
FIND_MODULES_SCRIPT = (
    "import importlib.util, sys; print(all(map(importlib.util.find_spec, sys.argv[1:])))"
)


class EngineMissingError(QgsProcessingException):
    """The libraries that a task requires are not installed."""


def get_configured_python() -> str:
    return _normalize_path(os.environ.get(INTERPRETER_VARIABLE) or read_setting("python", ""))


def get_wheel_directory() -> str:
    return _normalize_path(read_setting("wheels", ""))


def find_base_python() -> str:
    """Return the interpreter that creates the virtual environment.

    On Windows and macOS, `sys.executable` is the QGIS binary and cannot be used.
    """
    prefix, executable_directory = Path(sys.base_prefix), Path(sys.executable).parent
    versioned_name = "python{}.{}".format(*sys.version_info)
    candidates = (
        prefix / "python.exe",  # OSGeo4W, the Windows installer and conda
        prefix / "bin" / versioned_name,  # Linux and conda
        executable_directory / "bin" / "python3",  # QGIS 3 on macOS
        executable_directory / "python",  # QGIS 3.44.5 and later on macOS
    )
    existing_paths = (str(path) for path in candidates if path.is_file())
    return get_configured_python() or next(existing_paths, "python3")


def get_environment_directory() -> Path:
    """Return the virtual environment's path, which is unique to the base interpreter."""
    digest = hashlib.sha256(os.fsencode(find_base_python())).hexdigest()[:8]
    return get_profile_directory(f"engine-{digest}")


def find_engine_python() -> str:
    """Return the virtual environment's interpreter, else the configured one, else ""."""
    directory = get_environment_directory()
    return str(get_python_path(directory)) if is_installed(directory) else get_configured_python()


def has_training_libraries() -> bool:
    """Takes about 50 ms for a configured interpreter, and does not import torch."""
    directory = get_environment_directory()
    if is_installed(directory):
        return is_installed(directory, with_torch=True)
    if not (python := get_configured_python()):
        return False
    try:
        return read_output([python, "-c", FIND_MODULES_SCRIPT, *TORCH_MODULES]).strip() == "True"
    except (OSError, subprocess.SubprocessError):
        return True  # running the task reports why the interpreter does not start


def build_engine_missing_error(with_torch: bool) -> EngineMissingError:
    """Return an error whose message includes the installation command."""
    if with_torch:
        try:
            select_torch_build()
        except InstallationError as error:
            return EngineMissingError(str(error))
    arguments = [
        find_base_python(),
        str(PLUGIN_DIRECTORY / "install_engine.py"),
        str(get_environment_directory()),
    ]
    if with_torch:
        arguments.append("--torch")
    if wheel_directory := get_wheel_directory():
        arguments += ["--wheels", wheel_directory]
    command = subprocess.list2cmdline(arguments) if os.name == "nt" else shlex.join(arguments)
    remedy = (
        "Fine-tuning requires PyTorch; press Install on the DBF-YOLO dock's Engine tab"
        if with_torch
        else "DBF-YOLO's engine is not installed; press Install in the dock"
    )
    return EngineMissingError(f"{remedy}, or run: {command}")


def _normalize_path(text: str) -> str:
    """Expand "~" and strip the quotes that Windows Explorer's "Copy as path" adds."""
    return os.path.expanduser(text.strip().strip('"'))  # noqa: PTH111
