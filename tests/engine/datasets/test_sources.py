from zipfile import ZipFile

import cv2
import numpy as np
import pytest
from support import ROOT

from dbf_plugin.core.errors import UnusableTrainingDataError
from dbf_plugin.datasets.registry import read_scenes
from dbf_plugin.datasets.sources import SOURCE_TYPES
from dbf_plugin.datasets.sources.base import Split
from dbf_plugin.datasets.sources.eurosat import EuroSat
from dbf_plugin.datasets.sources.rivers import Rivers


@pytest.fixture
def data_root(tmp_path):
    """Only EuroSAT is present, and its one validation chip is corrupt."""
    image = cv2.imencode(".png", np.ones((8, 8, 3), np.uint8))[1].tobytes()
    with ZipFile(tmp_path / "eurosat.zip", "w") as archive:
        for name, content in (
            ("River_4", b""),
            ("River_5", image),
            ("SeaLake_4", image),
            ("SeaLake_5", image),
        ):
            archive.writestr(f"{name}.png", content)
    return tmp_path


def test_absent_sources_are_skipped_and_only_the_requested_split_is_read(data_root):
    scenes = read_scenes(data_root, ROOT / "labels", 10, False, False)
    assert [scene.name for scene in scenes] == ["River_5", "SeaLake_5"]
    with pytest.raises(UnusableTrainingDataError, match="River_4"):
        read_scenes(data_root, ROOT / "labels", 10, False, True)


def test_excluded_scenes_are_in_neither_split(data_root):
    class FilteredEuroSat(EuroSat):
        def get_split(self, scene_name):
            return Split.EXCLUDED if "River" in scene_name else super().get_split(scene_name)

    source = FilteredEuroSat(data_root)
    assert [scene.name for scene in source.read_scenes(Split.TRAIN)] == ["SeaLake_5"]
    assert source.read_scenes(Split.VALIDATION) == []


def test_river_mask_of_0_and_1_is_scaled_to_255_and_yields_crossings(tmp_path):
    mask = np.zeros((64, 64), np.uint8)
    mask[:, 20:32] = 1
    for name, image in (("x_train/7.jpg", mask[..., None].repeat(3, 2)), ("y_train/7.png", mask)):
        path = tmp_path / Rivers.relative_path / name
        path.parent.mkdir(parents=True)
        cv2.imwrite(str(path), image)
    [scene] = Rivers(tmp_path).read_scenes(Split.TRAIN)
    assert np.array_equal(scene.water_mask, 255 * mask)
    assert len(scene.crossings) >= 4
    for start, end in scene.crossings:
        np.testing.assert_allclose(sorted((start[0], end[0])), (20, 32), atol=1)
        assert abs(end[1] - start[1]) < 6


@pytest.mark.parametrize(
    ("source_name", "training", "validation", "excluded"),
    [
        ("pairs", "088 100", "073 199 213 216 262 270", ""),
        ("ports", "genoa", "gdynia busan", ""),
        ("eurosat", "River_5", "River_4 Highway_8", "SeaLake_4 AnnualCrop_8"),
        ("cities", "pisa venice", "bordeaux calais", ""),
        ("rivers", "375 440 1884 2041", "392 438 886 954 2827 2982", "376 391 439 1885 2040"),
        (
            "fusion",
            "city_49 city_70 river_39 river_50",
            "city_50 city_69 coastline_10 coastline_19",
            "city_3 city_5 river_40 river_49",
        ),
        ("dssdd", "0190", "0000 0189", "0744 0935"),
    ],
)
def test_validation_and_reserved_scenes_are_not_trained_on(
    source_name, training, validation, excluded, tmp_path
):
    [source] = (source(tmp_path) for source in SOURCE_TYPES if source.name == source_name)
    prefix = f"{source_name}-" if source_name in ("rivers", "fusion", "dssdd") else ""
    for split, names in zip(Split, (training, validation, excluded), strict=True):
        assert all(source.get_split(prefix + name) is split for name in names.split())
