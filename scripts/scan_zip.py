"""Build the ZIP and run the QGIS plugin repository's blocking checks: Bandit and detect-secrets."""

import json
import subprocess
import sys
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from .build_zip import build_zip

# The repository blocks on any finding, at any severity. These are the rules that it disables.
BANDIT_ARGUMENTS = ("bandit", "--recursive", ".", "--format=json", "--quiet", "--skip=B404")
SECRETS_ARGUMENTS = (
    "detect_secrets",
    "scan",
    "--all-files",
    "--no-verify",  # verification would send each candidate to its service
    "--disable-plugin=IPPublicDetector",
    r"--exclude-files=metadata\.txt",
    ".",
)


def scan_zip(zip_path: Path) -> list[str]:
    """Return the findings as "path:line: message"."""
    with tempfile.TemporaryDirectory() as directory, ThreadPoolExecutor() as executor:
        with zipfile.ZipFile(zip_path) as archive:
            archive.extractall(directory)
        bandit_report, secrets_report = executor.map(
            _run_scanner, (BANDIT_ARGUMENTS, SECRETS_ARGUMENTS), (directory, directory)
        )
    findings = [f"{error['filename']}: {error['reason']}" for error in bandit_report["errors"]]
    findings += [
        f"{issue['filename']}:{issue['line_number']}: {issue['test_id']} {issue['issue_text']}"
        for issue in bandit_report["results"]
    ]
    findings += [
        f"{path}:{secret['line_number']}: {secret['type']}"
        for path, secrets in secrets_report["results"].items()
        for secret in secrets
    ]
    return findings


def _run_scanner(arguments: tuple[str, ...], directory: str) -> Any:
    process = subprocess.run([sys.executable, "-m", *arguments], cwd=directory, capture_output=True)
    if not process.stdout:  # Bandit's exit status does not distinguish a failure from a finding
        raise RuntimeError(f"{arguments[0]} wrote no report: {process.stderr.decode()}")
    return json.loads(process.stdout)


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        findings = scan_zip(build_zip(Path(directory)))
    if findings:
        sys.exit("\n".join(findings))
    print("Bandit and detect-secrets have no findings in the ZIP.")


if __name__ == "__main__":
    main()
