import os
import platform

import pytest
from support import RecordingFeedback

from dbf_plugin.core.errors import InstallationError
from dbf_plugin.core.installer import install_engine
from dbf_plugin.core.platform_support import (
    get_max_python_version,
    get_platform,
    select_torch_build,
)
from dbf_plugin.core.task_jobs import InstallJob

SONOMA_RELEASE = "23.6.0"


@pytest.fixture
def set_platform(monkeypatch):
    def apply(system, machine, release=SONOMA_RELEASE, version=""):
        values = {"system": system, "machine": machine, "release": release, "version": version}
        for name, value in values.items():
            monkeypatch.setattr(platform, name, lambda value=value: value)

    return apply


@pytest.mark.parametrize(
    ("machine", "release", "with_torch", "message"),
    [
        ("arm64", "22.6.0", False, "require macOS 14"),
        ("x86_64", "22.6.0", False, "require macOS 14"),
        ("x86_64", SONOMA_RELEASE, True, "no build for Intel Macs"),
    ],
)
def test_unsupported_mac_is_refused_before_any_download(
    set_platform, tmp_path, machine, release, with_torch, message
):
    set_platform("Darwin", machine, release)
    with pytest.raises(InstallationError, match=message) as error:
        install_engine(InstallJob(tmp_path, with_torch), RecordingFeedback())
    assert "network" not in str(error.value) and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("kernel", "expected_machine", "expected_python"),
    [("RELEASE_ARM64_T6000", "arm64", (3, 14)), ("RELEASE_X86_64", "x86_64", (3, 13))],
)
def test_rosetta_is_distinguished_from_an_intel_mac(
    set_platform, kernel, expected_machine, expected_python
):
    set_platform("Darwin", "x86_64", version=f"Darwin Kernel Version 23.6.0: root:xnu/{kernel}")
    assert get_platform() == ("Darwin", expected_machine)
    assert get_max_python_version(*get_platform()) == expected_python


@pytest.mark.skipif(os.name == "nt", reason="nvidia-smi is simulated with a shell script")
@pytest.mark.parametrize("system", ["Linux", "Windows"])
@pytest.mark.parametrize(
    ("report", "reason"),
    [
        (None, "no NVIDIA driver"),
        ("6.1, 580.95.05, NVIDIA GeForce GTX 1080", "GTX 1080 has compute capability 6.1"),
        ("8.6, 552.44, NVIDIA GeForce RTX 3060", "update the NVIDIA driver from version 552"),
        ('Field "compute_cap" is not a valid field to query.', "older than version 580"),
        ("7.5, 580.95.05, Tesla T4", None),
        ("6.1, 581.15, Quadro P620\n12.0, 581.15, NVIDIA GeForce RTX 5070", None),
    ],
)
def test_cuda_build_is_selected_only_for_a_supported_gpu(
    set_platform, monkeypatch, tmp_path, system, report, reason
):
    set_platform(system, "x86_64")
    monkeypatch.setenv("PATH", str(tmp_path))
    if report:
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{report}'\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
    build = select_torch_build()
    variant = build.pip_options[0].rpartition("/")[2] if build.pip_options else "pypi"
    if reason:
        assert reason in build.description and build.download_mb < 300
        assert variant == {"Linux": "cpu", "Windows": "pypi"}[system]
    else:
        assert variant == {"Linux": "pypi", "Windows": "cu132"}[system]
