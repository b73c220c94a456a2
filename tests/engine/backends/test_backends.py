import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import torch
from support import RecordingFeedback, compute_agreement_f1, requires_cuda

from dbf_plugin import Feedback, detect
from dbf_plugin.backends import selection
from dbf_plugin.backends.onnx_backend import Float32Backend, Int8Backend
from dbf_plugin.backends.torch_backend import MAX_BATCH_SIZE, TorchBackend, load_network
from dbf_plugin.core.classes import BRIDGE, BRIDGE_MARGIN_M
from dbf_plugin.core.model import open_model
from dbf_plugin.detection import pipeline
from dbf_plugin.preprocessing.patch import NetworkInput, Patch

CPU = torch.device("cpu")


def crop_network_input(scene, x, y, width=128, height=96):
    crops = (image[y : y + height // 2, x : x + width // 2] for image in (scene.optical, scene.sar))
    return NetworkInput(
        *(Patch.from_image(crop.copy(), width, height) for crop in crops), (height, width)
    )


def test_torch_matches_onnx_runtime(demo):
    result, reference = (
        detect(demo.build_job(device=name)) for name in ("torch-cpu", "cpu-float32")
    )
    assert (result.device, reference.device) == ("CPU (torch)", "CPU (ONNX Runtime, float32)")
    actual, expected = (
        sorted(r.targets, key=lambda t: (t.kind, t.lat + t.lon * 9)) for r in (result, reference)
    )
    assert [t.kind for t in actual] == [t.kind for t in expected]
    np.testing.assert_allclose([t.score for t in actual], [t.score for t in expected], atol=0.002)
    np.testing.assert_allclose([t.corners for t in actual], [t.corners for t in expected], atol=0.5)


@pytest.mark.parametrize("overrides", [{}, {"sar": None}, {"optical": None}], ids=str)
def test_int8_matches_float32(pair, overrides):
    result, reference = (
        detect(pair.build_job(device=name, confidence=0.2, **overrides))
        for name in ("cpu", "cpu-float32")
    )
    assert result.device == "CPU (ONNX Runtime, int8)"
    assert compute_agreement_f1(result.targets, reference.targets) >= 0.9


@requires_cuda
@pytest.mark.parametrize("overrides", [{}, {"sar": None}, {"optical": None}], ids=str)
def test_cuda_matches_cpu(pair, overrides):
    result, reference = (
        detect(pair.build_job(device=name, confidence=0.2, **overrides))
        for name in ("cuda", "cpu-float32")
    )
    assert result.device == f"{torch.cuda.get_device_name()} (torch)"
    assert compute_agreement_f1(result.targets, reference.targets) >= 0.97


def test_sparse_boxes_match_dense_boxes_at_tile_edge(scene):
    model, network_input = open_model(), crop_network_input(scene, 277, 152)
    boxes, scores, sar_weights, _ = Int8Backend(model.int8_graph_path)(network_input)
    dense_boxes, dense_scores, dense_weights, _ = Float32Backend(model.graph_path)(network_input)
    expected_boxes = dense_boxes[:, dense_scores.max(0) > 0.3].T
    assert expected_boxes.min() < 4 and boxes.shape[1] < dense_boxes.shape[1]
    assert np.abs(expected_boxes[:, None] - boxes.T).max(2).min(1).max() < 1
    assert scores.max() == pytest.approx(dense_scores.max(), abs=0.05)
    # The int8 error depends on the weights. With the bundled model, its mean is 0.0036, and one
    # cell of 192 exceeds 0.03, at 0.032.
    weight_errors = np.abs(sar_weights - dense_weights)
    assert weight_errors.mean() < 0.005 and weight_errors.max() < 0.035


def test_int8_bridge_footprints_match_float32_and_the_simulated_decks(demo, scene):
    decks = [label.vertices for label in scene.labels if label.class_id == BRIDGE]
    east, south = np.array([deck[1] - deck[0] for deck in decks]).T
    int8, float32 = (
        sorted((t for t in result.targets if t.kind == "bridge"), key=lambda t: -t.lat)
        for result in (demo.result, detect(demo.build_job(device="cpu-float32")))
    )
    assert [t.bearing for t in int8] == pytest.approx([t.bearing for t in float32], abs=2)
    assert [t.bearing for t in int8] == pytest.approx(np.degrees(np.arctan2(east, -south)), abs=5)
    expected_lengths_m = np.hypot(east, south) * scene.pixel_m - 2 * BRIDGE_MARGIN_M
    assert [t.length_m for t in int8] == pytest.approx(expected_lengths_m, rel=0.15)


def test_int8_products_cannot_overflow_without_vnni():
    tensors = map(
        onnx.numpy_helper.to_array, onnx.load(open_model().int8_graph_path).graph.initializer
    )
    max_weight = max(np.abs(t.astype(int)).max() for t in tensors if t.dtype == np.int8)
    assert 0 < 2 * 255 * max_weight < 2**15


@pytest.mark.parametrize("device_capacity", [MAX_BATCH_SIZE, 2])
def test_torch_batches_equal_shapes_and_routes_outputs(scene, device_capacity, monkeypatch):
    backend, batch_sizes = TorchBackend(load_network(open_model()), CPU), []
    network_inputs = [
        crop_network_input(scene, 240 + 5 * i, 150, width=128 if i % 4 else 96) for i in range(16)
    ]
    expected_outputs, infer = list(map(backend, network_inputs)), backend.infer

    def infer_with_limited_memory(pixels):
        batch_sizes.append(len(pixels))
        time.sleep(0.3 * (len(batch_sizes) == 1))
        if len(pixels) > device_capacity:
            raise torch.OutOfMemoryError
        return infer(pixels)

    monkeypatch.setattr(backend, "infer", infer_with_limited_memory)
    with ThreadPoolExecutor(len(network_inputs)) as pool:
        batched_outputs = list(pool.map(backend, network_inputs))
    assert (
        sum(size for size in batch_sizes if size <= device_capacity) == len(network_inputs)
        and 2 < max(batch_sizes) <= MAX_BATCH_SIZE
    )
    for actual, expected in zip(batched_outputs, expected_outputs, strict=True):
        for actual_array, expected_array in zip(actual, expected, strict=True):
            np.testing.assert_allclose(actual_array, expected_array, atol=0.01)


def test_half_precision_matches_float32(demo):
    model = open_model()
    backend = TorchBackend(load_network(model), CPU)
    job = demo.build_job(
        optical=demo.optical.with_pixels(demo.optical.pixels[:, :220, 250:380]).save(
            demo.optical_path.with_name("farm.tif")
        ),
        sar=None,
    )
    float32_targets = pipeline.run_detection(job, Feedback(), (model, backend)).targets
    backend.uses_half_precision = True
    float16_targets = pipeline.run_detection(job, Feedback(), (model, backend)).targets
    assert (
        len(float16_targets) > 10
        and float16_targets != float32_targets
        and compute_agreement_f1(float16_targets, float32_targets) == 1
    )


def test_torch_is_not_imported_without_nvidia_driver(monkeypatch):
    monkeypatch.setattr(selection, "NVIDIA_DRIVER_LIBRARY", "no-such-driver")
    monkeypatch.setattr(selection, "_get_torch_version", lambda: "2.16.0")
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setitem(sys.modules, "dbf_plugin.backends.torch_backend", None)
    notes = []
    assert "int8" in selection.open_backend(open_model(), "auto", 1000, notes.append).name
    assert not notes


def test_failing_device_falls_back_to_cpu_with_note(demo, monkeypatch):
    def raise_out_of_memory(self, pixels):
        raise RuntimeError("CUDA out of memory")

    monkeypatch.setattr(TorchBackend, "infer", raise_out_of_memory)
    result = detect(demo.build_job(device="torch-cpu"), feedback := RecordingFeedback())
    assert "out of memory" in feedback.text and result.device == "CPU (ONNX Runtime, int8)"
    # The job began on a device that does not screen.
    assert result.targets == detect(demo.build_job(exhaustive=True)).targets
