"""The loss against a per-cell reference implementation of the paper's equations 19 to 23."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from dbf_plugin.geometry.footprints import PARAMETER_COUNT, encode_deck
from dbf_plugin.network.head import BIN_COUNT, BIN_OFFSET, Head
from dbf_plugin.training.assigner import BatchBoxes, assign_targets, compute_candidate_mask
from dbf_plugin.training.loss import CLASS_WEIGHTS, compute_gate_loss, compute_head_loss


@pytest.fixture(scope="module")
def prediction():
    torch.manual_seed(0)
    with torch.no_grad():
        output = Head((8, 8, 8), 3, torch.nn.ReLU, False)(
            [torch.randn(2, 8, n, n) for n in (8, 4, 2)]
        )
    return output._replace(class_logits=torch.randn_like(output.class_logits))


def build_boxes(*rows):
    table = torch.tensor(rows, dtype=torch.float32).reshape(-1, 6)
    return BatchBoxes(
        table[:, 0].long(),
        table[:, 1].long(),
        table[:, 2:],
        torch.full((len(table), PARAMETER_COUNT), torch.nan),
    )


def compute_reference_ciou(predicted, target):
    (predicted_width, predicted_height), (target_width, target_height) = (
        predicted[2:] - predicted[:2],
        target[2:] - target[:2],
    )
    intersection_area = max(0, min(predicted[2], target[2]) - max(predicted[0], target[0])) * max(
        0, min(predicted[3], target[3]) - max(predicted[1], target[1])
    )
    iou = intersection_area / (
        predicted_width * predicted_height + target_width * target_height - intersection_area
    )
    center_distance = math.dist((predicted[:2] + predicted[2:]) / 2, (target[:2] + target[2:]) / 2)
    diagonal = math.dist(np.minimum(predicted, target)[:2], np.maximum(predicted, target)[2:])
    aspect = (
        4
        / math.pi**2
        * (math.atan(target_width / target_height) - math.atan(predicted_width / predicted_height))
        ** 2
    )
    return iou - (center_distance / diagonal) ** 2 - aspect * aspect / (1 - iou + aspect)


@pytest.mark.parametrize("top_k", [1, 10])
def test_head_loss_matches_reference_equations(prediction, top_k):
    truth = build_boxes((0, 2, 10, 12, 19, 20), (0, 1, 20, 5, 60, 50), (1, 0, 3, 30, 40, 41))
    positives = assign_targets(prediction, prediction.decode_boxes(), truth, top_k)
    target_scores, box_sum, dfl_sum = np.zeros(prediction.class_logits.shape), 0, 0
    for target, cell, weight in zip(*(values.tolist() for values in positives), strict=True):
        image, class_id, target_box = (values[target].numpy() for values in truth[:3])
        target_scores[image, class_id, cell] = weight
        weight *= CLASS_WEIGHTS[class_id]
        exponentials = np.exp(prediction.ltrb_logits[image, :, :, cell].numpy())
        probabilities = exponentials / exponentials.sum(1, keepdims=True)
        center, stride = np.tile(prediction.centers[:, cell], 2), prediction.strides[cell].item()
        signed_strides = np.array([-1, -1, 1, 1]) * stride
        box_sum += weight * (
            1
            - compute_reference_ciou(
                center + signed_strides * (probabilities @ np.arange(BIN_COUNT) - BIN_OFFSET),
                target_box,
            )
        )
        for edge_index, y in enumerate((target_box - center) / signed_strides + BIN_OFFSET):
            left, right_bin = math.floor(y), math.floor(y) + 1
            likelihood = (right_bin - y) * np.log(probabilities[edge_index, left]) + (
                y - left
            ) * np.log(probabilities[edge_index, right_bin])
            dfl_sum -= weight * likelihood / 4
    scores = 1 / (1 + np.exp(-prediction.class_logits.numpy()))
    cross_entropy = -(target_scores * np.log(scores) + (1 - target_scores) * np.log(1 - scores))
    class_sum, total = (
        terms.sum((0, 2)) @ CLASS_WEIGHTS for terms in (cross_entropy, target_scores)
    )
    expected = np.array([7.5 * box_sum, 0.5 * class_sum, 1.5 * dfl_sum]) / max(total, 1)

    np.testing.assert_allclose(
        compute_head_loss(prediction, truth, build_boxes(), top_k)[:3], expected, rtol=1e-4
    )


def test_assignment_takes_the_best_aligned_cells_inside_the_box(prediction):
    target_box = np.array([10.0, 14, 50, 45])
    predicted = prediction.decode_boxes()
    alignment = {
        cell: prediction.class_logits[0, 1, cell].sigmoid().item() ** 0.5
        * compute_reference_ciou(predicted[0, :, cell].numpy(), target_box) ** 6
        for cell, (x, y) in enumerate(prediction.centers.T)
        if 10 < x < 50 and 14 < y < 45
    }
    selected_cells = assign_targets(
        prediction, predicted, build_boxes((0, 1, *target_box)), 5
    ).cell_indices
    assert set(selected_cells.tolist()) == set(sorted(alignment, key=alignment.get)[-5:])


@given(x=st.floats(0, 58), y=st.floats(0, 58))
def test_subcell_tank_gets_one_positive(prediction, x, y):
    positives = assign_targets(
        prediction, prediction.decode_boxes(), build_boxes((0, 2, x, y, x + 6, y + 6)), 1
    )
    assert len(positives.cell_indices) == 1 and positives.weights[0] > 0


@given(y=st.floats(0, 58))
def test_thin_bridge_has_stride_32_candidate(prediction, y):
    candidate_mask = compute_candidate_mask(torch.tensor([[-170, y, 230, y + 6]]), prediction)[0]
    assert 32 in prediction.strides[candidate_mask]


def test_cell_is_assigned_to_at_most_one_target(prediction):
    positives = assign_targets(
        prediction,
        prediction.decode_boxes(),
        build_boxes((0, 1, 8, 8, 40, 40), (0, 0, 12, 8, 44, 40)),
        10,
    )
    assert len(set(positives.cell_indices.tolist())) == len(positives.cell_indices)
    assert set(positives.target_indices.tolist()) == {0, 1}


def test_ignored_box_masks_gradient_of_its_class_only(prediction):
    logits = prediction.class_logits.clone().requires_grad_()
    compute_head_loss(
        prediction._replace(class_logits=logits),
        build_boxes(),
        build_boxes((1, 2, 0, 0, 64, 64)),
        10,
    ).sum().backward()
    assert logits.grad.any(2).tolist() == [[True, True, True], [True, True, False]]


@pytest.mark.parametrize(
    ("occlusion", "sar", "valid_gate", "invalid_gate"),
    [(1, 0.5, 0.95, 0.5), (0, 0.5, 0.3, 0.9), (1, 0, 0.05, 0.5)],
)
def test_gate_loss_favors_unoccluded_modality(occlusion, sar, valid_gate, invalid_gate):
    def compute_loss(gate):
        planes = (torch.full((1, 1, 16, 16), float(value)) for value in (occlusion, sar))
        return compute_gate_loss([torch.full((1, 1, 2, 2), gate)], *planes)

    assert compute_loss(valid_gate) == 0 and compute_loss(invalid_gate) > 0.2


def test_only_cells_near_the_deck_are_assigned_to_a_diagonal_bridge(prediction):
    deck = torch.from_numpy(encode_deck(np.array([1, 1]), 4)).float()
    truth = build_boxes((0, 0, 0, 0, 64, 64))._replace(footprints=deck[None])
    cells = assign_targets(prediction, prediction.decode_boxes(), truth, 1000).cell_indices
    x, y = prediction.centers[:, cells]
    assert 0 < len(cells) < len(prediction.strides) / 2
    assert ((x - y).abs() <= prediction.strides[cells]).all()


def test_footprint_loss_vanishes_at_the_label_and_skips_unknown_parameters(prediction):
    deck = torch.from_numpy(encode_deck(np.array([1, 1]), 4)).float()
    truth = build_boxes((0, 0, 0, 0, 64, 64))._replace(footprints=deck[None])
    exact = deck.nan_to_num(7)[None, :, None].expand(2, -1, len(prediction.strides))
    exact_loss, wrong_loss = (
        compute_head_loss(prediction._replace(footprints=footprints), truth, build_boxes(), 10)[3]
        for footprints in (exact, -exact)
    )
    assert exact_loss == 0 < wrong_loss
