import copy

import pytest
import torch
from support import RecordingFeedback

from dbf_plugin import DbfYoloError
from dbf_plugin.backends.torch_backend import load_network
from dbf_plugin.core.classes import BRIDGE, TANK
from dbf_plugin.core.model import open_model
from dbf_plugin.core.task_jobs import TrainJob
from dbf_plugin.geometry.footprints import PARAMETER_COUNT
from dbf_plugin.network.detector import split_sensors
from dbf_plugin.network.screen import Screen
from dbf_plugin.preprocessing.patch import NetworkInput, Patch
from dbf_plugin.training.assigner import BatchBoxes
from dbf_plugin.training.batches import Batch
from dbf_plugin.training.run import run_training
from dbf_plugin.training.screening import (
    ScreenTrainer,
    build_example,
    calibrate_screening_threshold,
    compute_screening_loss,
)

THRESHOLDS = (0.4, 0.4, 0.4)


@pytest.fixture(scope="module")
def network():
    return load_network(open_model())


@pytest.fixture(scope="module")
def tank_farm(scene):
    """The demo's tank farm, as a batch of one."""
    image = scene.to_training_input()
    patches = (Patch.from_image(x[128:256, 256:384], 256, 256) for x in (image.optical, image.sar))
    return torch.from_numpy(NetworkInput(*patches, (256, 256)).to_pixels()[None])


def build_batch(pixels, boxes_xyxy=()):
    """The boxes are bridges in the first image."""
    indices = torch.zeros(len(boxes_xyxy), dtype=torch.long)
    footprints = torch.full((len(indices), PARAMETER_COUNT), torch.nan)
    labels = BatchBoxes(indices, indices, torch.tensor(boxes_xyxy).reshape(-1, 4), footprints)
    return Batch(pixels, labels, None, None)


def test_label_that_the_detector_misses_is_a_target_of_the_screen(network):
    blank = torch.full((1, 64, 64, 4), 100, dtype=torch.uint8)
    with torch.no_grad():
        heads, _, levels = network.compute_training_outputs(*split_sensors(blank))
    batch = build_batch(blank, [[16.0, 24, 40, 32]])
    targets = build_example(batch, levels, heads[0], THRESHOLDS).targets
    assert (targets > 0.5).nonzero().tolist() == [[0, BRIDGE, 3, column] for column in (2, 3, 4)]


def test_new_screen_learns_the_cells_of_the_detector(network, tank_farm):
    with torch.no_grad():
        heads, _, levels = network.compute_training_outputs(*split_sensors(tank_farm))
    example = build_example(build_batch(tank_farm), levels, heads[0], THRESHOLDS)
    *inputs, targets = (tensor.float() for tensor in example)
    assert 15 <= (targets[0, TANK] > 0.7).sum() < 0.2 * targets[0, TANK].numel()
    torch.manual_seed(0)
    screen = Screen(3).to(memory_format=torch.channels_last)
    initial_loss, trainer = compute_screening_loss(screen(*inputs), targets), ScreenTrainer(screen)
    for _ in range(15):
        trainer.train_on_example(example, 0.003)
    assert compute_screening_loss(screen(*inputs), targets) < 0.3 * initial_loss


def test_threshold_falls_for_targets_that_the_screen_does_not_know(network, tank_farm):
    """A fine-tuned detector may find what its screen has not learned; that must still run."""
    untrained = copy.deepcopy(network)
    untrained.screen = Screen(3).eval()
    assert calibrate_screening_threshold(network, THRESHOLDS, [tank_farm]) > 0.3
    assert calibrate_screening_threshold(untrained, THRESHOLDS, [tank_farm]) < 0.03


def test_threshold_is_0_without_detections_to_calibrate_on(network):
    blank = torch.full((1, 64, 64, 4), 100, dtype=torch.uint8)
    assert calibrate_screening_threshold(network, (1, 1, 1), [blank]) == 0


def test_screen_is_rejected_for_a_network_without_int8(tmp_path):
    job = TrainJob(tmp_path, tmp_path / "model", preset="paper", screen=True)
    with pytest.raises(DbfYoloError, match="requires the relu activation"):
        run_training(job, RecordingFeedback())
