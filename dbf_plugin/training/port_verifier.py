"""Fits the port verifier's last layer, and renders its views with augmentation."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from ..arrays import Array
from ..geometry.views import PORT_VIEW_PX, compute_port_corners, warp_view
from ..network.port_verifier import PortVerifierNet, pool_features
from .augmentation import jitter_color, jitter_sar_scale
from .candidates import Candidate, CandidatePool
from .crops import Crop, apply_random_tone, build_rotation

VIEWS_PER_CANDIDATE, MAX_VIEW_COUNT, BATCH_SIZE = 8, 4096, 64
# Of a normal prior around the initial weights, which a few ports must not overturn.
PRIOR_SIGMA = 0.1
AXIS_ALIGNED_PROBABILITY = 0.4


def fit_port_classifier(
    verifier: PortVerifierNet, candidates: Sequence[Candidate], rng: Generator
) -> None:
    """The encoder stays as it is; `distillation` trains it."""
    view_count = min(VIEWS_PER_CANDIDATE * len(candidates), MAX_VIEW_COUNT)
    drawn = CandidatePool(candidates).draw_candidates(rng, view_count)
    views = torch.from_numpy(np.stack([render_port_view(rng, x, PORT_VIEW_PX) for x in drawn]))
    with torch.no_grad():
        batches = map(verifier.eval().encode_views, torch.split(views, BATCH_SIZE))
        features = torch.cat(list(map(pool_features, batches)))
    parameters = list(verifier.classify.parameters())
    initial_values = torch.nn.utils.parameters_to_vector(parameters).detach()
    optimizer = torch.optim.LBFGS(parameters, line_search_fn="strong_wolfe")

    def compute_loss() -> Tensor:
        optimizer.zero_grad()
        change = torch.nn.utils.parameters_to_vector(parameters) - initial_values
        loss = len(candidates) * compute_port_loss(verifier.classify(features), drawn)
        loss = loss + change.square().sum() / (2 * PRIOR_SIGMA**2)
        torch.autograd.backward(loss)
        return loss

    optimizer.step(compute_loss)  # type: ignore[no-untyped-call]


def compute_port_loss(logits: Tensor, candidates: Sequence[Candidate]) -> Tensor:
    """Return the mean cross-entropy of the logits for the sensor that each view shows."""
    is_sar, is_target = torch.tensor([(x.scene.optical is None, x.is_target) for x in candidates]).T
    selected_logits = torch.where(is_sar, logits[:, 1], logits[:, 0])
    return functional.binary_cross_entropy_with_logits(selected_logits, is_target.float())


def render_port_view(rng: Generator, candidate: Candidate, view_px: int) -> Array:
    """Return the optical view if the scene has one, and otherwise the SAR view in three bands."""
    scene, is_sar = candidate.scene, candidate.scene.optical is None
    image, table = scene.sar if is_sar else scene.optical, scene.brightness_tables[is_sar]
    assert image is not None and table is not None
    view = warp_view(image, _sample_corners(rng, candidate.segment, scene.pixel_m), view_px)
    view = apply_random_tone(rng, view, table, 0.05)
    crop = Crop(view, view, [])
    if is_sar:
        if rng.random() < 0.2:
            jitter_sar_scale(rng, crop)
        return crop.sar.repeat(3, 2)
    if rng.random() < 0.4:
        jitter_color(rng, crop)
    return crop.optical


def _sample_corners(rng: Generator, diagonal: Array, pixel_m: float) -> Array:
    """Perturb the box like a detector's error, and rotate and mirror it."""
    size = diagonal[1] - diagonal[0]
    center = diagonal.mean(0) + rng.normal(0, 0.06, 2) * size
    size = size * np.exp(rng.normal(0, 0.1) + rng.normal(0, 0.08, 2))
    is_aligned = rng.random() < AXIS_ALIGNED_PROBABILITY
    rotation = build_rotation(np.pi / 2 * (rng.integers(4) if is_aligned else rng.uniform(0, 4)))
    # The box of the inscribed ellipse after the rotation.
    half_size = np.sqrt(rotation**2 @ size**2) / 2
    [offsets] = compute_port_corners(np.concatenate([-half_size, half_size])[None], pixel_m)
    corners: Array = center + (offsets * (rng.choice([-1, 1]), 1)) @ rotation
    return corners
