from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings
from support import DATA, Image, requires_real_data

from dbf_plugin import Job, Result, detect
from dbf_plugin.raster.geotiff import write_geotiff
from dbf_plugin.simulation.demo_scene import build_demo_scene

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@dataclass
class Pair:
    optical_path: Path
    sar_path: Path
    optical: Image
    sar: Image
    result: Result

    @classmethod
    def from_files(cls, optical, sar):
        return cls(optical, sar, Image.open(optical), Image.open(sar), detect(Job(optical, sar)))

    def build_job(self, **changes):
        return Job(**{"optical": self.optical_path, "sar": self.sar_path, **changes})


@pytest.fixture(scope="session", autouse=True)
def state_directory(tmp_path_factory):
    """Keep the imagery index out of the developer's home directory."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("DBF_YOLO_STATE_DIRECTORY", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(scope="session")
def cuda_device():
    """A fixture, so that tests that need no torch also run where it is not installed."""
    if not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("torch finds no CUDA device")


@pytest.fixture(scope="session")
def scene():
    return build_demo_scene()


@pytest.fixture(scope="session")
def demo(scene, tmp_path_factory):
    directory = tmp_path_factory.mktemp("demo")
    optical = write_geotiff(directory / "optical.tif", scene.optical, scene.pixel_m)
    return Pair.from_files(optical, write_geotiff(directory / "sar.tif", scene.sar, scene.pixel_m))


@pytest.fixture(scope="session")
def long_beach():
    return Pair.from_files(DATA / "long-beach/optical.tif", DATA / "long-beach/sar.tif")


@pytest.fixture(
    scope="session", params=["demo", pytest.param("long_beach", marks=requires_real_data)]
)
def pair(request):
    return request.getfixturevalue(request.param)
