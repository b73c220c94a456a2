"""Fetches a standalone CPython with uv, for a QGIS whose own Python cannot host the engine."""

from __future__ import annotations

import tempfile
import zipfile
from pathlib import Path

from .installer_host import InstallerHost
from .platform_support import get_max_python_version, get_platform

# uv contains the checksum of each Python that it downloads.
UV_WHEEL_URLS = {
    ("Darwin", "x86_64"): "https://files.pythonhosted.org/packages/6a/0d/98fb4da2ceb7c3d6dbf37c366fe60a25bfbabf38f3ffb97f8ea3555ac23d/uv-0.14.1-py3-none-macosx_10_12_x86_64.whl#sha256=4547970fe8d4abd15e4e6b0f7df27d1e1d2fd10279501b04c965d84578d15d53",
    ("Darwin", "arm64"): "https://files.pythonhosted.org/packages/50/72/f66fb4a716e362b96c8b25d49a7eb8277a8d58ade4ec0d5bd647daafefcd/uv-0.14.1-py3-none-macosx_11_0_arm64.whl#sha256=af572daf13d1b8c83e5cb89e44ce5fd59e38df33a7a65945f9714e7b762f2912",
    ("Linux", "arm64"): "https://files.pythonhosted.org/packages/4d/90/acd30959150be1a57cc35eb5d97e47abcdbd26877adbf2e6c5b2a7e4e521/uv-0.14.1-py3-none-manylinux2014_aarch64.manylinux_2_17_aarch64.musllinux_1_1_aarch64.whl#sha256=d96f7c0386aa907fbbfe95ab1a5ae3842e822c34b3ce0a5b7f0de0ef5ff178b3",
    ("Linux", "x86_64"): "https://files.pythonhosted.org/packages/15/9f/dc610a9aea502173be20fa8a5e1f0464f04db589eff638a5f0736ee29c8d/uv-0.14.1-py3-none-manylinux2014_x86_64.manylinux_2_17_x86_64.whl#sha256=95742d9e737d89a0e196341fa93908a31714da6a1f1473dfac493e2ff2860c32",
    ("Windows", "x86_64"): "https://files.pythonhosted.org/packages/0f/a9/930e960d7fa57a5df554d8043ab675161e6f3b976457b6b93ecdc1b19296/uv-0.14.1-py3-none-win_amd64.whl#sha256=e3a5aa95b90f52e58ce0b9ae0bb35651c576b5ac3086ac761ef08170efb6c469",
}  # fmt: skip
# Nothing outside the installation directory is read or changed. The system's certificates include
# that of a corporate proxy.
UV_OPTIONS = ("--no-bin", "--no-registry", "--no-cache", "--no-config", "--system-certs")


def fetch_standalone_python(directory: Path, host: InstallerHost) -> Path:
    """Install CPython below `directory`, and return its executable. Raises `OSError`."""
    system, machine = get_platform()
    if (system, machine) not in UV_WHEEL_URLS:
        raise OSError(f"there is no standalone Python for {system} on {machine}")
    version = "{}.{}".format(*get_max_python_version(system, machine))
    directory.mkdir(parents=True, exist_ok=True)
    # Not the system's temporary directory, which may be mounted without execute permission.
    with tempfile.TemporaryDirectory(dir=directory) as temp_directory:
        wheel = host.download_wheel(UV_WHEEL_URLS[system, machine], Path(temp_directory))
        uv_path = _extract_uv(wheel)
        host.run_command(
            [uv_path, "python", "install", version, "--install-dir", directory, *UV_OPTIONS]
        )
    executable_name = "python.exe" if system == "Windows" else f"bin/python{version}"
    for executable in directory.glob(f"cpython-{version}.*/{executable_name}"):
        return executable
    raise OSError(f"uv installed no Python {version} in {directory}")


def _extract_uv(wheel: Path) -> Path:
    with zipfile.ZipFile(wheel) as archive:
        name = next(name for name in archive.namelist() if name.endswith(("/uv", "/uv.exe")))
        path = Path(archive.extract(name, wheel.parent))
    path.chmod(0o700)
    return path
