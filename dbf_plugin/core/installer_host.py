"""How the installer runs commands and downloads files. QGIS substitutes cancellable versions."""

from __future__ import annotations

import hashlib
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from .child_process import start_process

# The last lines of a failed command's output state the cause.
ERROR_LINE_COUNT = 2
# An interpreter that fails at startup prints these after the cause.
STACK_DUMP_PREFIXES = ("Current thread ", "<no Python frame>")


def read_url(url: str) -> bytes:
    import urllib.request  # imported lazily, because QGIS loads this module at startup

    # Every URL is a constant with the https scheme.
    with urllib.request.urlopen(url, timeout=60) as response:  # nosec B310
        content: bytes = response.read()
    return content


@dataclass(frozen=True)
class InstallerHost:
    """With `can_fetch_python`, a standalone Python replaces an unsuitable `base_python`."""

    base_python: str = sys.executable
    can_fetch_python: bool = True
    start_process: Callable[[Sequence[str]], AbstractContextManager[subprocess.Popen[str]]] = (
        start_process
    )
    read_url: Callable[[str], bytes] = read_url

    def run_command(
        self, command: Sequence[str | Path], on_line: Callable[[str], None] = lambda line: None
    ) -> str:
        """Return the last line of the output. Raises `OSError` if the command fails."""
        last_lines: deque[str] = deque(maxlen=ERROR_LINE_COUNT)
        with self.start_process([str(argument) for argument in command]) as process:
            assert process.stdin and process.stdout
            process.stdin.close()
            for line in filter(None, map(str.strip, process.stdout)):
                if not line.startswith(STACK_DUMP_PREFIXES):
                    last_lines.append(line)
                on_line(line)
            exit_status = process.wait()
        if exit_status:
            raise OSError(" ".join(last_lines) or f"{command[0]} exited with status {exit_status}")
        return last_lines[-1] if last_lines else ""

    def download_wheel(self, pinned_url: str, directory: Path) -> Path:
        """`pinned_url` ends in "#sha256=DIGEST", like a link in a package index."""
        url, _, digest = pinned_url.partition("#sha256=")
        path, content = directory / url.rpartition("/")[2], self.read_url(url)
        if hashlib.sha256(content).hexdigest() != digest:
            raise OSError(f"the downloaded {path.name} does not match its SHA-256 checksum")
        path.write_bytes(content)
        return path
