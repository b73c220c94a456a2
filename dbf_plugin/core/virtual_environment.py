"""Creates the engine's virtual environment, and checks that its interpreter is usable."""

from __future__ import annotations

import json
import os
import shutil
from pathlib import Path

from .errors import InstallationError
from .installer_host import InstallerHost
from .platform_support import MIN_PYTHON_VERSION, get_max_python_version, get_platform

# Marks a directory whose contents the installer may delete.
OWNERSHIP_FILE = "created-by-dbf-yolo"
STANDALONE_DIRECTORY = "standalone"
# OSGeo4W keeps the DLLs of sqlite3 and ssl in its bin directory. It registers that directory in
# the base interpreter's site-packages, which a virtual environment does not load.
DLL_HOOK_FILE = "Lib/site-packages/osgeo4w-dlls.pth"
DLL_HOOK = (
    "import os, sys; "
    "directory = os.path.abspath(os.path.join(sys.base_prefix, '..', '..', 'bin')); "
    "os.path.isfile(os.path.join(directory, 'sqlite3.dll')) and os.add_dll_directory(directory)\n"
)
PROBE_SCRIPT = """
import ctypes, importlib.util, json, platform, sqlite3, ssl, sys
spec = importlib.util.find_spec("ensurepip")
print(json.dumps([sys.version_info[:2], platform.machine(), sys.prefix, spec and spec.origin]))
"""


class UnsuitablePythonError(Exception):
    """An interpreter cannot host the engine, although another might."""


def get_python_path(environment: Path) -> Path:
    return environment / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def is_complete(environment: Path) -> bool:
    has_dll_hook = os.name != "nt" or (environment / DLL_HOOK_FILE).exists()
    return has_dll_hook and get_python_path(environment).exists()


def mark_as_owned(environment: Path) -> None:
    environment.mkdir(parents=True, exist_ok=True)
    (environment / OWNERSHIP_FILE).touch()


def is_owned(environment: Path) -> bool:
    return (environment / OWNERSHIP_FILE).exists()


def prepare_directory(environment: Path) -> None:
    """Accept a new or empty directory, or a virtual environment."""
    if not environment.is_dir() or not any(environment.iterdir()):
        mark_as_owned(environment)
    elif not is_owned(environment) and not (environment / "pyvenv.cfg").exists():
        raise InstallationError(
            f"{environment} is neither empty nor a virtual environment; specify a new directory."
        )


def create_environment(environment: Path, base_python: str | Path, host: InstallerHost) -> None:
    """Replace an owned environment, except for its standalone Python."""
    for path in list(environment.iterdir()) if is_owned(environment) else []:
        if path.is_symlink() or path.is_file():
            if path.name != OWNERSHIP_FILE:
                path.unlink()
        elif path.name != STANDALONE_DIRECTORY:
            shutil.rmtree(path)
    try:
        host.run_command([base_python, "-I", "-m", "venv", "--without-pip", environment])
    except OSError as error:
        raise UnsuitablePythonError(f"it cannot create a virtual environment: {error}") from error


def probe_environment(environment: Path, with_torch: bool, host: InstallerHost) -> Path | None:
    """Raise `UnsuitablePythonError`, or return the pip wheel that the interpreter bundles."""
    try:
        if os.name == "nt":
            (environment / DLL_HOOK_FILE).write_text(DLL_HOOK, "ascii")
        report = host.run_command([get_python_path(environment), "-I", "-c", PROBE_SCRIPT])
        version, machine, prefix, ensurepip_path = json.loads(report)
    except (OSError, ValueError) as error:
        raise UnsuitablePythonError(f"its virtual environment does not start: {error}") from error
    system, native_machine = get_platform()
    max_version = get_max_python_version(system, machine)
    if not MIN_PYTHON_VERSION <= tuple(version) <= max_version:
        raise UnsuitablePythonError(
            "it is version {}.{}, and the engine requires {}.{} to {}.{}".format(
                *version, *MIN_PYTHON_VERSION, *max_version
            )
        )
    if Path(prefix).resolve() != environment.resolve():
        raise UnsuitablePythonError(f"its virtual environment would install into {prefix}")
    if with_torch and system == "Darwin" and machine != native_machine:
        raise UnsuitablePythonError("it is an Intel build, for which PyTorch has no wheel")
    wheels = Path(ensurepip_path).parent.glob("_bundled/pip-*.whl") if ensurepip_path else ()
    return next(iter(wheels), None)
