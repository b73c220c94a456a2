"""Stored formats must open in every release. The files in stored/ are never rewritten."""

import hashlib
import io
import json
import shutil
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save
from support import ROOT, run_cli

from dbf_plugin import DbfYoloError, detect
from dbf_plugin.backends.torch_backend import load_network
from dbf_plugin.core.classes import BRIDGE, PORT
from dbf_plugin.core.model import (
    GRAPH_FILE,
    INT8_GRAPH_FILE,
    SCREEN_GRAPH_FILE,
    WEIGHTS_FILE,
    open_model,
)
from dbf_plugin.datasets.chips import read_chips
from dbf_plugin.datasets.pack import read_pack
from dbf_plugin.network.detector import DbfYolo
from dbf_plugin.vector.table import read_table

STORED = Path(__file__).with_name("stored")


def extract_model(commit, output_directory):
    """Extract the bundled model of `commit`; weights are too large to store a second time."""
    command = ["git", "-C", ROOT]
    if (
        not shutil.which("git")
        or subprocess.run([*command, "cat-file", "-e", commit], capture_output=True).returncode
    ):
        pytest.skip(f"commit {commit} is not in the git history")
    archive_bytes = subprocess.check_output(
        [*command, "archive", "--format=zip", "-0", commit, "models"]
    )
    with zipfile.ZipFile(io.BytesIO(archive_bytes)) as archive:
        archive.extractall(output_directory)
    return output_directory / "models"


@pytest.mark.parametrize(("format_version", "commit"), [(1, "a980165"), (2, "b33349b")])
def test_released_model_loads_and_detects(demo, tmp_path, format_version, commit):
    model = open_model(extract_model(commit, tmp_path))
    stored = json.loads((model.directory / "model.json").read_bytes())
    assert stored["format_version"] == format_version
    assert (model.int8_graph_path is not None) == (format_version == 2)
    network = DbfYolo(model.description.architecture, 3)
    network.load_state_dict(load_file(model.weights_path), strict=True)
    assert detect(demo.build_job(model=model.directory)).counts["oil_tank"] >= 15


@pytest.mark.parametrize(
    ("format_version", "expected_thresholds"), [(1, (0.3, 0.3, 0.3)), (2, (0.4, 0.25, 0.45))]
)
def test_model_description_opens_without_git_history(tmp_path, format_version, expected_thresholds):
    """A digest of the weights' keys and shapes substitutes for the weights."""
    stored = json.loads((STORED / f"model-format-{format_version}.json").read_bytes())
    file_names = [WEIGHTS_FILE, GRAPH_FILE, *[INT8_GRAPH_FILE] * (format_version == 2)]
    for file_name in file_names:
        (tmp_path / file_name).touch()
    stored["sha256"] = dict.fromkeys(file_names, hashlib.sha256().hexdigest())
    (tmp_path / "model.json").write_text(json.dumps(stored))
    description = open_model(tmp_path).description
    assert (description.resolution_m, description.thresholds) == (5, expected_thresholds)
    tensors = DbfYolo(description.architecture, 3).state_dict()
    shapes = sorted((name, tuple(tensor.shape)) for name, tensor in tensors.items())
    assert hashlib.sha256(repr(shapes).encode()).hexdigest().startswith("4fe1d6449971f926")


def test_screened_model_of_format_3_opens_and_runs_everywhere(demo, tmp_path):
    directory = extract_model("fdd0030", tmp_path)
    expected = detect(demo.build_job(model=directory))
    weights = load_file(directory / WEIGHTS_FILE) | {"screen.body.merge.0.weight": torch.ones(1)}
    (directory / WEIGHTS_FILE).write_bytes(save(weights))
    (directory / SCREEN_GRAPH_FILE).write_bytes(b"a graph with other inputs")
    stored = json.loads((directory / "model.json").read_bytes())
    stored["architecture"]["screen"], stored["screening_threshold"] = True, 0.1
    for name in (WEIGHTS_FILE, SCREEN_GRAPH_FILE):
        stored["sha256"][name] = hashlib.sha256((directory / name).read_bytes()).hexdigest()
    (directory / "model.json").write_text(json.dumps(stored))
    assert load_network(open_model(directory)).screen is None
    assert detect(demo.build_job(model=directory)).targets == expected.targets


def test_model_of_format_4_opens_with_its_screen_and_no_verifier(demo, tmp_path):
    model = open_model(extract_model("85835ca", tmp_path))
    assert model.screen_graph_path and load_network(model).verifier is None
    assert detect(demo.build_job(model=model.directory)).counts["oil_tank"] >= 15


def test_model_of_format_5_opens_with_its_bridge_verifier_alone(demo, tmp_path):
    model = open_model(extract_model("c1c3984", tmp_path))
    assert model.verifier_graph_paths[BRIDGE] and list(load_network(model).verifiers) == [BRIDGE]
    assert detect(demo.build_job(model=model.directory)).counts["bridge"] == 3


def test_model_of_format_6_opens_without_a_tank_verifier(demo, tmp_path):
    model = open_model(extract_model("d2aa16c", tmp_path))
    assert list(load_network(model).verifiers) == [BRIDGE, PORT]
    counts = detect(demo.build_job(model=model.directory)).counts
    assert counts == {"bridge": 3, "port": 1, "oil_tank": 15}


def test_pack_of_format_1_opens():
    [scene] = read_pack(STORED / "pack-format-1.zip")
    assert (scene.name, scene.source, scene.pixel_m) == ("stored", "test", 10)
    assert scene.boxes_only and scene.is_network_input
    # WebP is lossy.
    np.testing.assert_allclose(scene.optical, np.full((32, 48, 3), (200, 100, 50)), atol=3)
    np.testing.assert_allclose(scene.sar, np.full((32, 48, 1), 70), atol=3)
    assert [(label.class_id, label.box.tolist(), label.ignored) for label in scene.labels] == [
        (2, [8, 16, 24, 30], False),
        (0, [30, 0, 40, 10], True),
    ]
    assert np.array_equal(scene.hard_negatives, [[5, 6]])
    assert np.array_equal(scene.crossings, [[[1, 2], [3, 4]]])


def test_reviewed_layer_of_format_1_exports(tmp_path):
    reviewed_path = shutil.copy(STORED / "reviewed-format-1.gpkg", tmp_path)
    assert run_cli("export", targets=reviewed_path, output=tmp_path / "out.gpkg") == 0
    table = read_table(tmp_path / "out.gpkg")
    assert list(zip(*map(table.get_column, ("class", "review", "found_as")), strict=True)) == [
        ("bridge", None, None),
        ("port", "accepted", "bridge"),
        ("bridge", "accepted", None),
    ]
    assert table.provenance["inputs"]["sar"]["files"] == ["demo-sar.tif"]


def test_chips_of_format_1_open():
    [chip] = read_chips(STORED / "chips-format-1", "train")
    assert (chip.pixel_m, chip.optical[0, 0].tolist(), chip.sar[0, 0, 0]) == (5, [200, 100, 50], 70)
    assert [(label.class_id, label.box.tolist(), label.ignored) for label in chip.labels] == [
        (2, [8, 16, 24, 32], False),
        (0, [40, 0, 60, 10], True),
    ]
    assert chip.hard_negatives[0].tolist() == [50, 50]


def test_newer_chip_and_result_formats_are_rejected(tmp_path):
    for name in ("chips.json", "a.gpkg.provenance.json"):
        (tmp_path / name).write_text('{"format_version": 2}')
    with pytest.raises(DbfYoloError, match="update DBF-YOLO"):
        read_chips(tmp_path, "train")
    with pytest.raises(DbfYoloError, match="update DBF-YOLO"):
        read_table(shutil.copy(STORED / "reviewed-format-1.gpkg", tmp_path / "a.gpkg"))
