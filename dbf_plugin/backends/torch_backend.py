"""Batched inference with torch, in half precision on CUDA."""

from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue
from typing import NamedTuple

import torch
from safetensors.torch import load_file
from torch import Tensor

from ..core.errors import DeviceUnavailableError
from ..core.model import MIN_SCORE, Model
from ..network.detector import DbfYolo, split_sensors
from ..preprocessing.patch import NetworkInput
from .base import NetworkOutput
from .torch_resampling import resample_on_device

MAX_BATCH_SIZE = 8


def load_network(model: Model) -> DbfYolo:
    network = DbfYolo(model.description.architecture, len(model.description.classes))
    weights = load_file(model.weights_path)
    if not network.screen:  # `open_model` drops the screen of format 3
        weights = {name: weights[name] for name in weights if not name.startswith("screen.")}
    network.load_state_dict(weights)
    return network.eval()


def select_device(requested: str) -> torch.device:
    """Map an entry of `DEVICES` to a torch device; "auto" prefers CUDA, then MPS."""
    availability = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    device_type = (
        next(filter(availability.get, availability))
        if requested == "auto"
        else requested.removeprefix("torch-").removesuffix("-float32")
    )
    if not availability[device_type]:
        raise DeviceUnavailableError(
            f"torch {torch.__version__} finds no {device_type} device; install a build of torch "
            "for your GPU, or set device to auto."
        )
    return torch.device(device_type)


class _Request(NamedTuple):
    pixels: Tensor
    future: Future[NetworkOutput]


class TorchBackend:
    """Calling threads upload and enqueue their inputs; one thread batches those of equal shape."""

    def __init__(self, network: DbfYolo, device: torch.device) -> None:
        self._network = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._device, self._batch_size = device, MAX_BATCH_SIZE
        is_cuda = device.type == "cuda"
        self.uses_half_precision = is_cuda
        self.stream_count = 2 * MAX_BATCH_SIZE if is_cuda else 2
        device_name = torch.cuda.get_device_name(device) if is_cuda else device.type.upper()
        self.name = f"{device_name} (torch)"
        self._queues_by_shape: dict[tuple[int, int], SimpleQueue[_Request]] = {}
        # A single thread, because cuDNN caches its execution plans per thread.
        self._executor = ThreadPoolExecutor(1)

    def __call__(self, network_input: NetworkInput) -> NetworkOutput:
        request = _Request(resample_on_device(self._device, network_input), Future())
        queue = self._queues_by_shape.setdefault(network_input.shape, SimpleQueue())
        queue.put(request)
        self._executor.submit(self._run_next_batch, queue)
        return request.future.result()

    def _run_next_batch(self, queue: SimpleQueue[_Request]) -> None:
        if requests := [queue.get() for _ in range(min(queue.qsize(), self._batch_size))]:
            self._run_batch(requests)

    def _run_batch(self, requests: list[_Request]) -> None:
        """Resolve every future. If a batch fails, halve the batch size and retry each request."""
        try:
            outputs = self.infer(torch.stack([request.pixels for request in requests]))
        except Exception as error:
            if len(requests) == 1:
                requests[0].future.set_exception(error)
                return
        else:
            for request, output in zip(requests, outputs, strict=True):
                request.future.set_result(output)
            return
        # Retried outside the except block, whose traceback holds the failed batch's memory.
        self._batch_size = len(requests) // 2
        for request in requests:
            self._run_batch([request])

    @torch.inference_mode()
    def infer(self, pixels: Tensor) -> list[NetworkOutput]:
        """Run a batch, and copy to the host only the cells that reach `MIN_SCORE`."""
        with torch.autocast(self._device.type, torch.float16, enabled=self.uses_half_precision):
            boxes, scores, sar_weights, *footprints = self._network(
                *split_sensors(pixels.to(self._device))
            )
        image_indices, cell_indices = (scores.amax(1) >= MIN_SCORE).nonzero().unbind(1)
        host_indices = image_indices.cpu().numpy()
        cell_values = [
            tensor[image_indices, :, cell_indices].cpu().numpy()
            for tensor in (boxes, scores, *footprints)
        ]
        outputs = []
        for index, weights in enumerate(sar_weights.float().cpu().numpy()):
            image_boxes, image_scores, *rest = (
                values[host_indices == index].T for values in cell_values
            )
            outputs.append(NetworkOutput(image_boxes, image_scores, weights, *rest))
        return outputs
