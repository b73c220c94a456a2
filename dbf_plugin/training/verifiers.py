"""Trains the verifiers on the candidates of a trained detector."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from ..backends.torch_backend import TorchBackend
from ..core.classes import BRIDGE, PORT
from ..datasets.scene import Scene
from ..network.detector import DbfYolo
from .bridge_verifier import compute_bridge_loss
from .candidates import (
    AUGMENTED_SOURCE,
    Candidate,
    CandidatePool,
    detect_candidates,
    iterate_sensor_variants,
    label_candidates,
    list_displaced_bridges,
    list_simulated_bridges,
    list_simulated_roads,
    list_visible_tanks,
)
from .optimizer import minimize_loss
from .port_verifier import fit_port_classifier
from .sampler import Sampler
from .schedule import Schedule
from .tank_verifier import compute_tank_loss

MINING_TIME_FRACTION, BRIDGE_TIME_FRACTION, TANK_TIME_FRACTION = 0.35, 0.45, 0.2
BATCH_SIZE = 64
# More passes over a few candidates would make a verifier forget every other target.
MAX_EPOCH_COUNT = 40
# The detector's own samples add simulated targets, cloud and simulated SAR.
AUGMENTED_SIZE_PX, AUGMENTED_SAMPLING_WEIGHT, MAX_AUGMENTED_COUNT = 288, 0.2, 5000

Network = TypeVar("Network", bound=nn.Module)


def train_verifiers(
    network: DbfYolo,
    scenes: list[Scene],
    sampler: Sampler,
    schedule: Schedule,
    device: torch.device,
) -> None:
    """Spend `schedule` on collecting the detector's candidates, and then on learning them."""
    rng, backend = np.random.default_rng(schedule.seed), TorchBackend(network, device)
    mining = schedule.scale_minutes(MINING_TIME_FRACTION)
    bridges: list[Candidate] = []
    ports: list[Candidate] = []
    tanks: list[Candidate] = []
    for _, scene in zip(mining.iterate_steps(), _draw_scenes(rng, scenes, sampler), strict=False):
        detections = detect_candidates(backend, scene, sampler.resolution_m)
        bridges += label_candidates(scene, detections, BRIDGE)
        bridges += list_displaced_bridges(scene, rng)
        tanks += list_visible_tanks(scene, detections, rng)
        if schedule.simulate:
            bridges += list_simulated_bridges(scene)
        if scene.source != AUGMENTED_SOURCE:  # a port's view would span several crops of a mosaic
            ports += label_candidates(scene, detections, PORT)
    if schedule.simulate:
        bridges += list_simulated_roads(bridges)
    if network.port_verifier and ports:
        fit_port_classifier(network.port_verifier.cpu(), ports, rng)
    if network.verifier:
        fitting = schedule.scale_minutes(BRIDGE_TIME_FRACTION)
        fit_verifier(network.verifier, compute_bridge_loss, bridges, fitting)
    if network.tank_verifier:
        fitting = schedule.scale_minutes(TANK_TIME_FRACTION)
        fit_verifier(network.tank_verifier, compute_tank_loss, tanks, fitting)


def fit_verifier(
    verifier: Network,
    compute_loss: Callable[[Network, Sequence[Candidate], Generator], Tensor],
    candidates: Sequence[Candidate],
    schedule: Schedule,
) -> None:
    """Run on the CPU, because rendering the views would leave a GPU idle."""
    # With one outcome only, the verifier would learn to give that outcome to everything.
    if len({candidate.is_target for candidate in candidates}) < 2:
        return
    rng, pool = np.random.default_rng(schedule.seed), CandidatePool(candidates)
    max_steps = MAX_EPOCH_COUNT * len(candidates) // BATCH_SIZE + 1
    minimize_loss(
        verifier.cpu(),
        lambda: compute_loss(verifier, pool.draw_candidates(rng, BATCH_SIZE), rng),
        replace(schedule, steps=min(schedule.steps or max_steps, max_steps)),
    )


def _draw_scenes(rng: Generator, scenes: list[Scene], sampler: Sampler) -> Iterator[Scene]:
    """Yield each scene once in random order, with SAR alone too, between augmented samples."""
    for count, index in enumerate(rng.permutation(len(scenes))):
        yield from iterate_sensor_variants(scenes[index])
        if count < MAX_AUGMENTED_COUNT:
            crop, occlusion = sampler.draw_sample(rng, AUGMENTED_SIZE_PX, rng.random())
            yield Scene(
                "",
                AUGMENTED_SOURCE,
                sampler.resolution_m,
                crop.optical,
                crop.sar,
                crop.labels,
                is_network_input=True,
                cloud_mask=(255 * occlusion).astype(np.uint8) if occlusion.max() > 0.5 else None,
                sampling_weight=AUGMENTED_SAMPLING_WEIGHT,
            )
