"""Installation of the engine's libraries into a private virtual environment."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path

from .errors import InstallationError
from .installer_host import InstallerHost
from .job import FilePath
from .platform_support import select_torch_build, validate_operating_system
from .redaction import redact_secrets
from .results import Feedback
from .standalone_python import fetch_standalone_python
from .task_jobs import InstallJob
from .task_results import TaskResult
from .virtual_environment import (
    STANDALONE_DIRECTORY,
    UnsuitablePythonError,
    create_environment,
    get_python_path,
    is_complete,
    is_owned,
    prepare_directory,
    probe_environment,
)

PLUGIN_DIRECTORY = Path(__file__).resolve().parents[2]
# Written by the ZIP build, because Python 3.9 and 3.10 have no tomllib.
REQUIREMENTS_FILE = "requirements.json"
RECEIPT_FILE = "installed.json"
ENGINE_MB = 200
# For a Python that comes without pip or ensurepip, as Debian's does.
PIP_WHEEL_URL = "https://files.pythonhosted.org/packages/81/58/267b69da183283de67d6f1567dca30b7725f556a5a96451a096e426097e4/pip-26.3.1-py3-none-any.whl#sha256=5a08f47025d7d2502ca1434017098ba9ad26ab253cbfde8065aa4accc0d22afb"
PIP_OPTIONS = (
    "--require-virtualenv",
    "--no-user",
    "--only-binary=:all:",
    "--no-input",
    "--progress-bar=off",
    "--disable-pip-version-check",
)
VERIFY_SCRIPT = """
import sys
sys.path.insert(0, sys.argv[1])
from dbf_plugin.diagnostics import verify_engine
sys.exit(verify_engine(with_torch=sys.argv[2] == "True"))
"""
DOWNLOAD_PATTERN = re.compile(
    r"(?:Downloading|Using cached|Processing) (?:.*[/\\])?([\w.]+)-\S+\.whl"
    r"(?: \(([\d.]+) ([MG])B\))?(?: |$)"
)


def read_project_requirements() -> dict[str, list[str]]:
    """Return the requirement groups "engine" and "torch" from pyproject.toml."""
    import tomllib

    project = tomllib.loads((PLUGIN_DIRECTORY / "pyproject.toml").read_text("utf-8"))["project"]
    extras = project["optional-dependencies"]
    torch_requirements = [*extras["gpu"], *extras["train"]]
    return {
        "engine": project["dependencies"],
        "torch": [name for name in torch_requirements if not name.startswith(project["name"])],
    }


def read_requirements(with_torch: bool) -> list[str]:
    """Read `REQUIREMENTS_FILE` in an installed plugin, and pyproject.toml in a checkout."""
    path = PLUGIN_DIRECTORY / REQUIREMENTS_FILE
    groups = json.loads(path.read_bytes()) if path.is_file() else read_project_requirements()
    return [*groups["engine"], *(groups["torch"] if with_torch else [])]


def is_installed(environment: Path, with_torch: bool = False) -> bool:
    """Also False if a plugin update has changed the requirements."""
    try:
        installed_requirements = set(json.loads((environment / RECEIPT_FILE).read_bytes()))
    except (OSError, ValueError):
        return False
    return is_complete(environment) and set(read_requirements(with_torch)) <= installed_requirements


def install_engine(
    job: InstallJob, feedback: Feedback, host: InstallerHost | None = None
) -> TaskResult:
    """Safe to retry after a failure or a kill, because `RECEIPT_FILE` is written last."""
    host = host or InstallerHost()
    environment = Path(job.directory).absolute()
    validate_operating_system()
    if job.wheel_directory and not any(Path(job.wheel_directory).glob("*.whl")):
        raise InstallationError(
            f"{job.wheel_directory} contains no wheels; fill it with 'pip download', or omit it."
        )
    installation = _Installation(environment, job, feedback, host)
    try:
        prepare_directory(environment)
        try:
            installation.install_on(host.base_python, can_reuse=True)
        except UnsuitablePythonError as error:
            # Wheels are specific to a Python version, and imply that there is no network.
            if job.wheel_directory or not host.can_fetch_python or not is_owned(environment):
                raise
            installation.install_on_standalone_python(str(error))
    except UnsuitablePythonError as error:
        raise InstallationError(
            f"{installation.base_python} cannot run the engine ({error}); specify another Python."
        ) from error
    except OSError as error:
        raise InstallationError(
            f"The engine could not be installed in {environment} ({error}); check the network and "
            "the free disk space and retry, or specify a wheel directory."
        ) from error
    return TaskResult(f"The engine is installed{', with PyTorch' * installation.with_torch}.")


class _Installation:
    def __init__(
        self, environment: Path, job: InstallJob, feedback: Feedback, host: InstallerHost
    ) -> None:
        self._environment, self._feedback, self._host = environment, feedback, host
        self._wheel_directory = job.wheel_directory
        self._python = get_python_path(environment)
        self.base_python: FilePath = host.base_python
        self.with_torch = job.with_torch or is_installed(environment, True)
        self._torch_build = select_torch_build() if self.with_torch else None
        self._downloaded_mb = 0.0

    def install_on(self, base_python: str | Path, can_reuse: bool) -> None:
        self.base_python = base_python
        self._feedback.note("Creating the environment.")
        if not is_installed(self._environment):
            (self._environment / RECEIPT_FILE).unlink(missing_ok=True)
        bundled_pip_wheel = self._prepare_environment(base_python, can_reuse)
        requirements = read_requirements(self.with_torch)
        self._run_pip(bundled_pip_wheel or self._obtain_pip_wheel(), requirements)
        self._verify_engine()
        (self._environment / RECEIPT_FILE).write_text(json.dumps(requirements), "utf-8")

    def install_on_standalone_python(self, reason: str) -> None:
        self._feedback.note(
            redact_secrets(f"Fetching a standalone Python, to replace {self.base_python}: {reason}")
        )
        try:
            python = fetch_standalone_python(self._environment / STANDALONE_DIRECTORY, self._host)
        except OSError as error:
            raise InstallationError(
                f"{self.base_python} cannot run the engine ({reason}), and a standalone Python "
                f"could not be fetched ({error}); check the network, or specify another Python."
            ) from error
        self.install_on(python, can_reuse=False)

    def _prepare_environment(self, base_python: str | Path, can_reuse: bool) -> Path | None:
        """Reuse the environment if it still starts. Return the pip wheel that Python bundles."""
        if can_reuse and self._python.exists():
            try:
                return probe_environment(self._environment, self.with_torch, self._host)
            except UnsuitablePythonError:
                if not is_owned(self._environment):
                    raise
        create_environment(self._environment, base_python, self._host)
        return probe_environment(self._environment, self.with_torch, self._host)

    def _obtain_pip_wheel(self) -> Path:
        if not self._wheel_directory:
            return self._host.download_wheel(PIP_WHEEL_URL, self._environment)
        for wheel in Path(self._wheel_directory).glob("pip-*.whl"):
            return wheel
        raise InstallationError(
            f"{self._wheel_directory} contains no pip wheel; add it with 'pip download pip'."
        )

    def _run_pip(self, pip_wheel: Path, requirements: list[str]) -> None:
        source_options = self._torch_build.pip_options if self._torch_build else ()
        if self._wheel_directory:
            source_options = ("--no-index", "--find-links", os.fspath(self._wheel_directory))
        self._downloaded_mb = 0.0
        pip_command: list[str | Path] = [self._python, "-u", pip_wheel / "pip", "install"]
        self._host.run_command(
            [*pip_command, *PIP_OPTIONS, *source_options, *requirements], self._report_pip_progress
        )

    def _report_pip_progress(self, line: str) -> None:
        if download := DOWNLOAD_PATTERN.match(line):
            expected_mb = ENGINE_MB + (self._torch_build.download_mb if self._torch_build else 0)
            self._feedback.note(f"Fetching {download[1]}.")
            self._feedback.progress(int(80 * min(self._downloaded_mb / expected_mb, 1)), 100)
            self._downloaded_mb += float(download[2] or 0) * (1000 if download[3] == "G" else 1)
        elif line.startswith("Installing collected"):
            self._feedback.note("Unpacking.")
            self._feedback.progress(85, 100)

    def _verify_engine(self) -> None:
        self._feedback.note("Running a test detection.")
        self._feedback.progress(95, 100)
        arguments = [str(PLUGIN_DIRECTORY), str(self.with_torch)]
        try:
            self._host.run_command([self._python, "-I", "-c", VERIFY_SCRIPT, *arguments])
        except OSError as error:
            if self.with_torch and is_installed(self._environment):  # do not replace what works
                raise InstallationError(
                    f"PyTorch was installed but does not work ({error}); retry, or specify "
                    "another Python."
                ) from error
            raise UnsuitablePythonError(f"the test detection failed: {error}") from error
