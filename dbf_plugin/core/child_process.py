"""Starts and kills child processes, isolated from the host application's environment."""

from __future__ import annotations

import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

# An allow-list, because QGIS's launchers export variables that redirect a child to QGIS's own
# Python, GDAL and PROJ: PYTHONHOME, PYTHONEXECUTABLE, GDAL_DATA, PROJ_DATA and others.
ALLOWED_VARIABLES = {
    "system": r"PATH|HOME|USER|LOGNAME|TMPDIR|TE?MP|TZ|LANG|LC_\w+|XDG_\w+|LD_LIBRARY_PATH",
    "windows": (
        r"SYSTEM(ROOT|DRIVE)|WINDIR|COMSPEC|PATHEXT|(LOCAL)?APPDATA|USER(NAME|PROFILE|DOMAIN)|"
        r"HOME(DRIVE|PATH)|PROGRAM(DATA|FILES.*|W6432)|ALLUSERSPROFILE|COMPUTERNAME|"
        r"NUMBER_OF_PROCESSORS|PROCESSOR_\w+|WINE\w+"
    ),
    "network": r"(HTTPS?|ALL|NO)_PROXY|SSL_CERT_(FILE|DIR)|(CURL|REQUESTS)_CA_BUNDLE|NETRC",
    "gdal": r"GDAL_(?!DATA$|DRIVER_PATH$|PYTHON_)\w+|(CPL|VSI|OGR|GTIFF)_\w+|SHAPE_\w+",
    "storage": r"(AWS|AZURE|GOOGLE|GS|OSS|SWIFT|CDSE|EARTHDATA|PC_SDK)_\w+|PG[A-Z]+",
    "compute": r"(CUDA|NVIDIA|HIP|HSA|ROCR|PYTORCH|ORT|OMP|MKL|OPENBLAS|DASK|DBF_YOLO)_\w+",
    # Only where packages come from; PIP_TARGET and its like would install outside the environment.
    "installer": (
        r"PIP_((EXTRA_)?INDEX_URL|NO_INDEX|FIND_LINKS|TRUSTED_HOST|(CLIENT_)?CERT|PROXY|RETRIES|"
        r"(DEFAULT_)?TIMEOUT|CONFIG_FILE|(NO_)?CACHE_DIR)|"
        r"UV_(PYTHON_(INSTALL_MIRROR|DOWNLOADS_JSON_URL)|HTTP_\w+)"
    ),
}
ALLOWED_PATTERN = re.compile("|".join(ALLOWED_VARIABLES.values()), re.IGNORECASE)
CREATION_FLAGS = getattr(subprocess, "CREATE_NO_WINDOW", 0)


def build_child_environment(overrides: Mapping[str, str]) -> dict[str, str]:
    """Return the allowed variables. An override replaces its name in either letter case."""
    overridden_names = {name.upper() for name in overrides}
    inherited = {
        name: value
        for name, value in os.environ.items()
        if ALLOWED_PATTERN.fullmatch(name) and name.upper() not in overridden_names
    }
    return {**inherited, "PYTHONUTF8": "1", **overrides}


@contextmanager
def start_process(
    command: Sequence[str], variables: Mapping[str, str] | None = None
) -> Iterator[subprocess.Popen[str]]:
    """Yield a process with stderr merged into stdout, and kill its tree on exit."""
    # The command is an argument list, and no shell interprets it.
    process = subprocess.Popen(  # nosec B603
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=build_child_environment(variables or {}),
        encoding="utf-8",
        errors="replace",
        start_new_session=True,
        creationflags=CREATION_FLAGS,
    )
    with process, _track_descendants(process):
        try:
            yield process
        finally:
            kill_process_tree(process)


if sys.platform == "win32":
    import ctypes
    from ctypes.wintypes import HANDLE

    PROCESS_SET_QUOTA_AND_TERMINATE = 0x0101
    _kernel32 = ctypes.WinDLL("kernel32")
    _kernel32.CreateJobObjectW.restype = _kernel32.OpenProcess.restype = HANDLE
    _jobs_by_pid: dict[int, HANDLE] = {}

    @contextmanager
    def _track_descendants(process: subprocess.Popen[str]) -> Iterator[None]:
        """Put `process` in a job object, which its descendants inherit."""
        job = _jobs_by_pid[process.pid] = HANDLE(_kernel32.CreateJobObjectW(None, None))
        handle = HANDLE(_kernel32.OpenProcess(PROCESS_SET_QUOTA_AND_TERMINATE, False, process.pid))
        _kernel32.AssignProcessToJobObject(job, handle)
        _kernel32.CloseHandle(handle)
        try:
            yield
        finally:
            _kernel32.CloseHandle(_jobs_by_pid.pop(process.pid))

    def kill_process_tree(process: subprocess.Popen[str]) -> None:
        """Kill a process from `start_process` and its descendants, such as data loader workers."""
        if job := _jobs_by_pid.get(process.pid):
            _kernel32.TerminateJobObject(job, 1)
        process.kill()  # in case it could not be assigned to the job

else:

    @contextmanager
    def _track_descendants(process: subprocess.Popen[str]) -> Iterator[None]:
        yield  # the new session's process group contains them

    def kill_process_tree(process: subprocess.Popen[str]) -> None:
        """Kill a process from `start_process` and its descendants, such as data loader workers."""
        with suppress(ProcessLookupError, PermissionError):  # it has already exited
            os.killpg(process.pid, signal.SIGKILL)


def read_output(command: Sequence[str], timeout_s: float = 10) -> str:
    """Return a short command's stdout. Raises `OSError` or `subprocess.SubprocessError`."""
    return subprocess.check_output(  # nosec B603
        command,
        stdin=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=build_child_environment({}),
        encoding="utf-8",
        errors="replace",
        timeout=timeout_s,
        creationflags=CREATION_FLAGS,
    )
