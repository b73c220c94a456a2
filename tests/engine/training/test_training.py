import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from support import requires_cuda

from dbf_plugin import detect
from dbf_plugin.backends.selection import open_backend
from dbf_plugin.backends.torch_backend import load_network
from dbf_plugin.cli.main import main
from dbf_plugin.core.model import Architecture, ModelDescription, open_model
from dbf_plugin.datasets.pack import read_pack
from dbf_plugin.datasets.yolo import read_paired_dataset
from dbf_plugin.network.detector import DbfYolo, split_sensors
from dbf_plugin.preprocessing.patch import NetworkInput, Patch
from dbf_plugin.training import batches
from dbf_plugin.training.batches import BatchDataset, build_calibration_batches
from dbf_plugin.training.export import save_model
from dbf_plugin.training.loss import compute_detection_loss
from dbf_plugin.training.optimizer import Optimizer
from dbf_plugin.training.sampler import Sampler

SHORT_RUN_ARGUMENTS = ["--steps", "2", "--batch", "2", "--device", "cpu"]


@pytest.fixture
def ogsod(scene, tmp_path):
    rows = [
        (
            label.class_id,
            *(label.box[:2] + label.box[2:]) / 2 / scene.size,
            *(label.box[2:] - label.box[:2]) / scene.size,
        )
        for label in scene.labels
    ]
    for modality, image in (("rgb", scene.optical[..., ::-1]), ("sar", scene.sar)):
        for split in ("train", "test"):
            for subdirectory in ("images", "labels"):
                (tmp_path / modality / subdirectory / split).mkdir(parents=True)
            cv2.imwrite(str(tmp_path / modality / "images" / split / "a.png"), image)
            np.savetxt(tmp_path / modality / "labels" / split / "a.txt", rows, "%g")
    return tmp_path


def test_network_overfits_one_batch(scene):
    torch.manual_seed(0)
    batch = BatchDataset(Sampler([scene], 5, simulate=False), 2, seed=1)[0]
    network = DbfYolo(Architecture(one_to_one=True), 3).to(memory_format=torch.channels_last)
    optimizer, losses = Optimizer(network, torch.float32), []
    for _ in range(25):
        loss = compute_detection_loss(
            network.compute_training_outputs(*split_sensors(batch.pixels))[0],
            batch.ground_truth,
            batch.ignored,
        ).sum()
        optimizer.step([torch.autograd.grad(loss, optimizer.parameters)], 0.003)
        losses.append(loss.item())
    assert losses[-1] < 0.6 * losses[0]


def test_paper_preset_trains_and_backends_agree(ogsod):
    output = ogsod / "model"
    assert (
        main(
            [
                "train",
                "--data",
                str(ogsod),
                "--output",
                str(output),
                "--preset",
                "paper",
                "--no-agd",
                *SHORT_RUN_ARGUMENTS,
            ]
        )
        == 0
    )
    model = open_model(output)
    assert model.description.architecture == Architecture("silu", agd=False, one_to_one=True)
    pixels = np.random.default_rng(0).integers(1, 255, (96, 160, 4), np.uint8)
    network_input = NetworkInput(
        *(Patch.from_image(i.copy(), 160, 96) for i in np.dsplit(pixels, [3])), (96, 160)
    )
    backend = open_backend(model, "cpu", 1, print)
    assert "float32" in backend.name  # SiLU models have no int8 graph
    with torch.no_grad():
        expected_outputs = load_network(model)(*split_sensors(torch.from_numpy(pixels[None])))
    for actual, expected in zip(backend(network_input)[:3], expected_outputs, strict=True):
        np.testing.assert_allclose(actual, expected[0], atol=1e-3)


def test_int8_graph_is_saved_for_ablation_and_removed_on_overwrite(scene, tmp_path):
    description = ModelDescription(Architecture(sgm=False, multiscale=False))
    network = DbfYolo(description.architecture, 3).eval()
    pixels = torch.randint(1, 255, (1, 64, 96, 4), dtype=torch.uint8)
    save_model(network, description, tmp_path, [pixels])
    network_input = NetworkInput(None, Patch.from_image(scene.sar, 96, 64), (64, 96))
    backend = open_backend(open_model(tmp_path), "cpu", 1, print)
    assert "int8" in backend.name and backend(network_input).sar_weights.shape == (1, 8, 12)
    save_model(network, description, tmp_path)
    assert open_model(tmp_path).int8_graph_path is None and len(list(tmp_path.iterdir())) == 3


def test_screen_is_added_to_a_model_without_one(ogsod, demo, monkeypatch):
    monkeypatch.setattr(batches, "CALIBRATION_BATCH_COUNT", 2)
    network, description = load_network(open_model()), open_model().description
    network.screen = network.verifier = network.port_verifier = network.tank_verifier = None
    architecture = description.architecture.remove_int8_heads()
    description = replace(description, architecture=architecture, screening_threshold=0)
    save_model(network, description, ogsod / "old")
    paths = [f"--data={ogsod}", f"--resume={ogsod / 'old'}", f"--output={ogsod / 'new'}"]
    (ogsod / "rgb/images/test").rename(ogsod / "unused")  # skips the held-out scores
    assert main(["train", *paths, "--screen", *SHORT_RUN_ARGUMENTS]) == 0
    model = open_model(ogsod / "new")
    assert model.screen_graph_path and not any(model.verifier_graph_paths)
    assert detect(demo.build_job(model=model.directory)).counts["oil_tank"] >= 10


def test_calibration_covers_missing_modality(scene):
    for missing_modality in ("optical", "sar"):
        for pixels in build_calibration_batches([replace(scene, **{missing_modality: None})], 5):
            assert pixels[..., 0].any() and pixels[..., 3].any()


def test_training_resumes_from_pack_without_gdal(ogsod, demo, capsys):
    pack, output, bundled = ogsod / "pack.zip", ogsod / "model", open_model()
    assert main(["pack", "--data", str(ogsod), "--output", str(pack)]) == 0
    arguments = [
        "train",
        "--data",
        str(pack),
        "--output",
        str(output),
        "--resume",
        str(bundled.directory),
        *SHORT_RUN_ARGUMENTS,
    ]
    script = (
        "import sys; sys.modules.update(rasterio=None, pyogrio=None, pyproj=None); "
        "from dbf_plugin.training import batches; batches.CALIBRATION_BATCH_COUNT = 2; "
        "import dbf_plugin.__main__"
    )
    subprocess.run([sys.executable, "-c", script, *arguments], check=True)

    assert open_model(output).description.samples_seen > bundled.description.samples_seen
    assert all(open_model(output).verifier_graph_paths)
    result = detect(demo.build_job(model=output))
    assert result.counts["oil_tank"] >= 10 and "int8" in result.device
    assert main(arguments) == 1
    assert "already contains a model" in capsys.readouterr().err
    [packed], [original] = read_pack(pack), read_paired_dataset(ogsod, "train", 10)
    assert np.abs(packed.optical.astype(int) - original.optical).mean() < 4
    np.testing.assert_allclose(
        [label.box for label in packed.labels], [label.box for label in original.labels], atol=0.01
    )


@requires_cuda
def test_cuda_trained_model_detects_on_cpu(ogsod, demo):
    output, bundled = ogsod / "model", open_model()
    path_arguments = [f"--data={ogsod}", f"--output={output}", f"--resume={bundled.directory}"]
    assert main(["train", *path_arguments, "--steps=20", "--rate=0.0005", "--device=cuda"]) == 0
    assert open_model(output).weights_path.read_bytes() != bundled.weights_path.read_bytes()
    result = detect(demo.build_job(model=output, device="cpu"))
    assert result.counts["oil_tank"] >= 10 and "int8" in result.device


def test_evaluate_scores_the_held_out_split(ogsod, capsys):
    assert main(["evaluate", "--data", str(ogsod)]) == 0
    cells = capsys.readouterr().out.splitlines()[-1].split("|")
    assert cells[1:3] == [" oil_tank ", " 15 (indicative) "] and float(cells[7]) > 0.9


@pytest.mark.parametrize(
    "line", ["3 0.5 0.5 0.1 0.1", "0 120 80 20 20", "0 0,5 0,5 0,1 0,1", "0 0.5"]
)
def test_invalid_label_error_names_file_and_line(ogsod, line, capsys):
    (ogsod / "rgb/labels/test/a.txt").write_text(
        f"\ufeff0 0.5 0.5 0.1 0.1\r\n\r\n{line}\r\n", "utf-8"
    )
    assert main(["evaluate", "--data", str(ogsod)]) == 1
    assert f"Line 3 of {ogsod / 'rgb/labels/test/a.txt'}" in capsys.readouterr().err
