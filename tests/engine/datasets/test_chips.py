import numpy as np
import pytest
import shapely
from safetensors.torch import load_file
from support import run_cli, write_layer

from dbf_plugin import detect
from dbf_plugin.core.classes import CLASS_NAMES, TANK
from dbf_plugin.core.model import open_model
from dbf_plugin.datasets.chips import read_chips
from dbf_plugin.raster.geotiff import NORTH, WEST


@pytest.fixture
def polygons(scene):
    return [shapely.Polygon(label.vertices * (10, -10) + (WEST, NORTH)) for label in scene.labels]


def run_export(demo, scene, directory, geometries, **columns):
    class_column = {"class": [CLASS_NAMES[label.class_id] for label in scene.labels]}
    labels = write_layer(directory / "labels.gpkg", geometries, **class_column, **columns)
    images = {"optical": demo.optical_path, "sar": demo.sar_path}
    return run_cli("exportchips", **images, labels=labels, output=directory / "chips")


def get_tank_map_centers(chips, ignored=False):
    return [
        np.array(chip.name.split("_"), float) + label.box.reshape(2, 2).mean(0) * (5, -5)
        for chip in chips
        for label in chip.labels
        if label.class_id == TANK and label.ignored == ignored
    ]


def test_chips_are_split_spatially_and_boxes_match_targets(demo, scene, polygons, tmp_path):
    assert run_export(demo, scene, tmp_path, polygons) == 0
    train, test = (read_chips(tmp_path / "chips", split) for split in ("train", "test"))
    assert train and test and not {chip.name for chip in train} & {chip.name for chip in test}
    assert all(chip.optical.shape[:2] == chip.sar.shape[:2] for chip in train + test)
    centers = shapely.union_all(shapely.centroid(polygons))
    exported_centers = get_tank_map_centers(train + test)
    assert (
        len(exported_centers) >= 12
        and np.median(shapely.distance(shapely.points(exported_centers), centers)) < 1
    )
    assert run_export(demo, scene, tmp_path, polygons) == 1  # the directory is no longer empty


def test_review_yields_labels_hard_negatives_and_ignored_labels(demo, scene, polygons, tmp_path):
    tanks = [i for i, label in enumerate(scene.labels) if label.class_id == TANK]
    review = [
        {tanks[0]: "rejected", tanks[1]: None}.get(i, "accepted") for i in range(len(polygons))
    ]
    assert run_export(demo, scene, tmp_path, polygons, review=review) == 0
    chips = [chip for split in ("train", "test") for chip in read_chips(tmp_path / "chips", split)]
    assert sum(len(chip.hard_negatives) for chip in chips) == 1
    labeled, ignored = (
        shapely.multipoints(get_tank_map_centers(chips, flag)) for flag in (False, True)
    )
    assert [polygons[i].intersects(labeled) for i in tanks[:2]] == [False, False]
    assert [polygons[i].intersects(ignored) for i in tanks[:2]] == [False, True]


def test_chip_export_masks_unprocessed_area(demo, tmp_path):
    east = WEST + 3100  # through the tank farm
    detect(demo.build_job(output=tmp_path / "west.gpkg", extent=(WEST, NORTH - 3200, east, NORTH)))
    (tmp_path / "chips/.dbf-yolo-of-a-cancelled-export").mkdir(parents=True)
    assert (
        run_cli(
            "exportchips",
            optical=demo.optical_path,
            labels=tmp_path / "west.gpkg",
            output=tmp_path / "chips",
        )
        == 0
    )
    chips = [chip for split in ("train", "test") for chip in read_chips(tmp_path / "chips", split)]
    east_edges = [
        int(chip.name.split("_")[0]) + 5 * np.flatnonzero(chip.optical.any((0, 2))).max()
        for chip in chips
    ]
    assert max(east_edges) == pytest.approx(east, abs=15)


def test_point_labels_are_rejected(demo, scene, polygons, tmp_path, capsys):
    assert run_export(demo, scene, tmp_path, shapely.centroid(polygons)) == 1
    assert "contains points" in capsys.readouterr().err and not (tmp_path / "chips").exists()


def test_fine_tuning_resumes_bundled_model_and_reports_ap50(
    demo, scene, polygons, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr("dbf_plugin.training.batches.CALIBRATION_BATCH_COUNT", 2)
    run_export(demo, scene, tmp_path, polygons)
    model = tmp_path / "tuned"
    assert run_cli("train", data=tmp_path / "chips", output=model, steps=2, batch=2) == 0
    assert "AP50 on the held-out part" in capsys.readouterr().out
    tuned = detect(demo.build_job(model=model))
    assert tuned.counts["oil_tank"] >= 10 and tuned.provenance["model"]["name"] == "tuned"
    # Statistics of one site would make the model forget every other.
    before, after = (load_file(x.weights_path) for x in (open_model(), open_model(model)))
    changed_names = [name for name in before if not before[name].equal(after[name])]
    assert changed_names and not [name for name in changed_names if ".running_" in name]
