import itertools

import pytest
import torch

from dbf_plugin.core.model import Architecture
from dbf_plugin.network.detector import DbfYolo


def count_parameters(*modules):
    return sum(p.numel() for module in modules for p in module.parameters())


def test_layer_parameter_counts_match_yolov10n():
    network = DbfYolo(Architecture(), 3)
    backbone, neck = network.optical, network.neck
    layers = [*backbone.p3, *backbone.p4, *backbone.p5, *list(neck.children())[1:]]
    assert [count_parameters(layer) for layer in layers] == [
        *(464, 4_672, 7_360, 18_560, 49_664, 9_856, 197_632, 36_096, 460_288, 164_608, 249_728),
        *(148_224, 37_248, 36_992, 123_648, 18_048, 282_624),
    ]
    assert 4.9e6 < count_parameters(network) < 5.3e6


def test_each_ablation_runs_and_has_a_distinct_parameter_count():
    parameter_counts = set()
    for switches in itertools.product([True, False], repeat=3):
        network = DbfYolo(Architecture("relu", *switches), 3).eval()
        boxes, scores, sar_weight = network(torch.rand(1, 3, 64, 96), torch.rand(1, 1, 64, 96))
        assert (boxes.shape, scores.shape) == ((1, 4, 126), (1, 3, 126))
        assert sar_weight.shape == (1, 1, 8, 12)
        parameter_counts.add(count_parameters(network))
    assert len(parameter_counts) == 8


@pytest.mark.parametrize(
    ("name", "activation_type"), [("relu", torch.nn.ReLU), ("silu", torch.nn.SiLU)]
)
def test_activation_setting_applies_to_every_layer(name, activation_type):
    module_types = {type(module) for module in DbfYolo(Architecture(name), 3).modules()}
    assert module_types & {torch.nn.ReLU, torch.nn.SiLU} == {activation_type}


def test_skipping_nodata_images_in_training_matches_inference():
    torch.manual_seed(0)
    network = DbfYolo(Architecture(), 3)
    optical, sar = torch.rand(3, 3, 64, 64), torch.rand(3, 1, 64, 64)
    optical[0], sar[1] = 0, 0
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
    network.compute_training_outputs(optical, sar)  # initializes the batch norm statistics
    expected = network.eval().compute_training_outputs(optical, sar)[0][0].class_logits
    network.training = True  # only the root module, so that batch norm statistics stay fixed
    torch.testing.assert_close(
        network.compute_training_outputs(optical, sar)[0][0].class_logits,
        expected,
        atol=1e-3,
        rtol=0,
    )
    assert (expected[0] - expected[1]).abs().max() > 0.1
