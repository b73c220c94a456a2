import time

import pytest
import torch

from dbf_plugin.geometry.footprints import PARAMETER_COUNT
from dbf_plugin.training.assigner import BatchBoxes
from dbf_plugin.training.batches import Batch
from dbf_plugin.training.replay import FLIP_AXES, interleave_replays

CPU = torch.device("cpu")


def build_block_batch(value):
    pixels = torch.zeros(1, 32, 64, 4, dtype=torch.uint8)
    pixels[:, 3:9, 5:25] = value
    boxes = BatchBoxes(
        torch.tensor([0]),
        torch.tensor([1]),
        torch.tensor([[5.0, 3, 25, 9]]),
        torch.zeros(1, PARAMETER_COUNT),
    )
    return Batch(pixels, boxes, boxes, pixels[:, None, ..., 0])


@pytest.mark.parametrize("axes", FLIP_AXES)
def test_flip_applies_to_pixels_boxes_and_occlusion(axes):
    original = build_block_batch(1)
    batch = original.flip_axes(axes)
    block_pixels = batch.pixels[0, ..., 0].nonzero().flip(1)
    block = [*block_pixels.amin(0).tolist(), *(block_pixels.amax(0) + 1).tolist()]
    assert batch.ground_truth.boxes_xyxy.tolist() == batch.ignored.boxes_xyxy.tolist() == [block]
    assert original.ground_truth.boxes_xyxy.tolist() == [[5, 3, 25, 9]] != [block]
    assert torch.equal(batch.occlusion[:, 0], batch.pixels[..., 0])


def test_replays_are_unique_and_loader_errors_propagate():
    def generate_slow_batches():
        for value in (1, 2, 3):
            yield build_block_batch(value)
            time.sleep(0.2)
        raise ValueError("bad image")

    signatures = []
    with pytest.raises(ValueError, match="bad image"):
        for batch in interleave_replays(generate_slow_batches(), CPU, seed=0):
            signatures.append((int(batch.pixels.max()), *batch.ground_truth.boxes_xyxy[0].tolist()))
    assert len(signatures) == len(set(signatures)) > 3
