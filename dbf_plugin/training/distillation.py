"""Trains a model's port verifier anew, by distillation from DINOv2.

python -m dbf_plugin.training.distillation DATA LABELS MODEL OUTPUT MINUTES
"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from ..backends.selection import open_backend
from ..backends.torch_backend import load_network
from ..core.classes import PORT
from ..core.model import open_model
from ..datasets.registry import read_scenes
from ..geometry.views import PORT_VIEW_PX
from ..network.port_verifier import FEATURE_CHANNELS, STRIDE, PortVerifierNet, pool_features
from .batches import build_calibration_batches
from .candidates import (
    Candidate,
    CandidatePool,
    detect_candidates,
    iterate_sensor_variants,
    label_candidates,
)
from .export import save_model
from .optimizer import minimize_loss
from .port_verifier import BATCH_SIZE, compute_port_loss, render_port_view
from .schedule import Schedule

# The first six layers tell ports from other ground as well as all twelve do.
TEACHER_NAME, TEACHER_LAYER_COUNT, TEACHER_VIEW_PX = "facebook/dinov2-small", 6, 112
TEACHER_REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"  # pragma: allowlist secret
TEACHER_MEAN, TEACHER_SIGMA = 0.45, 0.225
TEACHER_TIME_FRACTION = 0.5
# The student learns this many principal components, partly whitened.
COMPONENT_COUNT, WHITENING_EXPONENT, MAX_ANALYZED_VIEW_COUNT = 96, 0.6, 6000
CLASSIFICATION_WEIGHT, LEARNING_RATE = 0.15, 0.004

Teacher = Callable[[Tensor], Tensor]  # from uint8 views to (batch, channels, rows, columns)


def load_teacher() -> Teacher:
    from transformers import AutoModel

    network = AutoModel.from_pretrained(
        TEACHER_NAME, revision=TEACHER_REVISION, num_hidden_layers=TEACHER_LAYER_COUNT
    )

    def encode_views(views: Tensor) -> Tensor:
        planes = (views.permute(0, 3, 1, 2) / 255 - TEACHER_MEAN) / TEACHER_SIGMA
        tokens: Tensor = network(planes).last_hidden_state[:, 1:]  # without the class token
        return torch.unflatten(tokens.mT, 2, (TEACHER_VIEW_PX // network.config.patch_size, -1))

    return encode_views


def distill_port_verifier(
    teacher: Teacher, candidates: Sequence[Candidate], schedule: Schedule
) -> PortVerifierNet:
    """The teacher is slow, so its views are stored and the student passes over them many times."""
    rng = np.random.default_rng(schedule.seed)
    teaching = schedule.scale_minutes(TEACHER_TIME_FRACTION)
    drawn, views, targets = _run_teacher(teacher, CandidatePool(candidates), rng, teaching)
    verifier, projection = PortVerifierNet(), nn.Conv2d(FEATURE_CHANNELS, COMPONENT_COUNT, 1)

    def compute_loss() -> Tensor:
        indices = rng.integers(len(drawn), size=schedule.batch_size).tolist()
        axes = [axis for axis in (1, 2) if rng.random() < 0.5]
        features = verifier.encode_views(views[indices].flip(axes))
        expected = targets[indices].flip(axes).permute(0, 3, 1, 2).float()
        logits = verifier.classify(pool_features(features))
        loss = functional.mse_loss(projection(features), expected)
        return loss + CLASSIFICATION_WEIGHT * compute_port_loss(logits, [drawn[i] for i in indices])

    fitting = schedule.scale_minutes(1 - TEACHER_TIME_FRACTION)
    minimize_loss(nn.ModuleList([verifier, projection]), compute_loss, fitting)
    return verifier


@torch.no_grad()
def _run_teacher(
    teacher: Teacher, pool: CandidatePool, rng: Generator, schedule: Schedule
) -> tuple[list[Candidate], Tensor, Tensor]:
    """Return candidates, the student's view of each, and its channels-last target features."""
    drawn, student_views, features = [], [], []
    for _ in schedule.iterate_steps():
        drawn += (batch := pool.draw_candidates(rng, schedule.batch_size))
        views = [render_port_view(rng, candidate, TEACHER_VIEW_PX) for candidate in batch]
        student_views += [
            cv2.resize(view, (PORT_VIEW_PX,) * 2, interpolation=cv2.INTER_AREA) for view in views
        ]
        maps = teacher(torch.from_numpy(np.stack(views)))
        maps = functional.adaptive_avg_pool2d(maps, PORT_VIEW_PX // STRIDE)
        features.append(maps.permute(0, 2, 3, 1).half())
    return drawn, torch.from_numpy(np.stack(student_views)), _reduce_channels(torch.cat(features))


def _reduce_channels(features: Tensor) -> Tensor:
    """Return the principal components of the last axis, with a mean variance of 1."""
    rows = features[:MAX_ANALYZED_VIEW_COUNT].flatten(0, 2).float()
    _, singular_values, components = torch.pca_lowrank(rows, COMPONENT_COUNT)
    mean, basis = rows.mean(0), components / singular_values**WHITENING_EXPONENT
    basis /= ((rows - mean) @ basis).std()
    return torch.cat([((part - mean) @ basis).half() for part in torch.split(features, BATCH_SIZE)])


def main(data: Path, labels: Path, model_path: Path, output: Path, minutes: float) -> None:
    teacher, model = load_teacher(), open_model(model_path)
    backend, resolution_m = open_backend(model, "auto", 1, print), model.description.resolution_m
    scenes = [x.to_training_input() for x in read_scenes(data, labels, 10, False, held_out=False)]
    candidates = [
        candidate
        for scene in scenes
        for variant in iterate_sensor_variants(scene)
        for candidate in label_candidates(
            variant, detect_candidates(backend, variant, resolution_m), PORT
        )
    ]
    network = load_network(model)
    schedule = Schedule(minutes, None, BATCH_SIZE, LEARNING_RATE, simulate=False, seed=0)
    network.port_verifier = distill_port_verifier(teacher, candidates, schedule)
    architecture = replace(network.architecture, port_verifier=True)
    description = replace(model.description, architecture=architecture)
    save_model(network, description, output, build_calibration_batches(scenes, resolution_m))


if __name__ == "__main__":
    data, labels, model_path, output = map(Path, sys.argv[1:5])
    main(data, labels, model_path, output, float(sys.argv[5]))
