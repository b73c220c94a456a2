"""The training loop: a time or step budget, weight averaging and periodic checkpoints."""

import copy
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor, nn

from ..core.model import ModelDescription
from ..core.process_settings import count_usable_cores
from ..core.results import Feedback
from ..datasets.scene import Scene
from ..network.detector import DbfYolo, split_sensors
from .batches import Batch, BatchDataset, build_calibration_batches
from .export import save_model
from .loss import compute_detection_loss, compute_gate_loss
from .optimizer import Optimizer, start_training
from .replay import interleave_replays
from .sampler import Sampler
from .schedule import Schedule
from .screening import ScreeningExample, ScreenTrainer, build_example, calibrate_screening_threshold
from .verifiers import train_verifiers

VERIFIER_TIME_FRACTION = 0.2
MAX_AVERAGING_STEPS = 500
# The layers are too small for intra-op parallelism, so a CPU runs two batches concurrently.
CPU_STREAM_COUNT = 2
LOSS_NAMES = ("box", "class", "dfl", "footprint")
REPORT_INTERVAL_S = 60
SAVE_INTERVAL_S = 300


def train_network(
    network: DbfYolo,
    description: ModelDescription,
    scenes: list[Scene],
    schedule: Schedule,
    device: torch.device,
    output_directory: Path,
    feedback: Feedback,
) -> None:
    scenes = [scene.to_training_input() for scene in scenes]
    # A checkpoint screens nothing, because its threshold is not calibrated.
    max_screening_threshold = description.screening_threshold or 1.0
    description = replace(description, screening_threshold=0)
    pair_thresholds = description.pair_thresholds or description.thresholds
    lowest_thresholds = tuple(map(min, description.thresholds, pair_thresholds))
    start_training(network, device, schedule)
    averaged_network = copy.deepcopy(network).eval()
    current_tensors, averaged_tensors = (
        [t for t in n.state_dict().values() if t.is_floating_point()]
        for n in (network, averaged_network)
    )
    precision = torch.bfloat16 if _has_fast_bfloat16(device) else torch.float32
    verifiers = network.verifiers.values()
    detector_layers = nn.ModuleList(
        m for m in network.children() if m not in (network.screen, *verifiers)
    )
    optimizer = Optimizer(detector_layers, precision)
    screen_trainer = ScreenTrainer(network.screen) if network.screen else None
    sampler = Sampler(scenes, description.resolution_m, schedule.simulate)
    # Offset the seed so that a resumed run draws new samples.
    dataset = BatchDataset(sampler, schedule.batch_size, schedule.seed + description.samples_seen)
    if device.type == "cpu":
        stream_count, loader = CPU_STREAM_COUNT, dataset.create_loader(1, pin_memory=False)
    else:
        new_batches = dataset.create_loader(
            max(1, count_usable_cores() - 2), pin_memory=device.type == "cuda"
        )
        stream_count, loader = 1, interleave_replays(new_batches, device, schedule.seed)
    thread_count = max(1, torch.get_num_threads() // stream_count)
    executor = ThreadPoolExecutor(
        stream_count, initializer=torch.set_num_threads, initargs=(thread_count,)
    )
    parameters = optimizer.parameters

    def compute_gradients(batch: Batch) -> tuple[Tensor, Sequence[Tensor], ScreeningExample | None]:
        optical, sar = split_sensors(batch.pixels)
        with torch.autocast(device.type, torch.bfloat16, enabled=precision == torch.bfloat16):
            heads, gates, optical_levels = network.compute_training_outputs(optical, sar)
        terms = compute_detection_loss(heads, batch.ground_truth, batch.ignored)
        example = None
        if screen_trainer:
            example = build_example(batch, optical_levels, heads[-1], lowest_thresholds)
        loss = (terms.sum() + compute_gate_loss(gates, batch.occlusion / 255, sar)) / stream_count
        return (
            terms.detach(),
            torch.autograd.grad(loss, parameters, materialize_grads=True),
            example,
        )

    start_time = report_time = save_time = time.monotonic()
    sample_count = 0
    losses: list[Tensor] = []
    verifier_fraction = VERIFIER_TIME_FRACTION if verifiers else 0
    detector_schedule = schedule.scale_minutes(1 - verifier_fraction)
    for step, progress in detector_schedule.iterate_steps():
        feedback.progress(int(100 * (1 - verifier_fraction) * progress), 100)
        step_batches = [next(loader) for _ in range(stream_count)]
        terms, gradients, examples = zip(
            *executor.map(compute_gradients, step_batches), strict=True
        )
        learning_rate = schedule.compute_learning_rate(step, progress)
        optimizer.step(gradients, learning_rate)
        if screen_trainer:
            for example in examples:
                screen_trainer.train_on_example(example, learning_rate)
        torch._foreach_lerp_(
            averaged_tensors, current_tensors, 1 / min(1 + step / 15, MAX_AVERAGING_STEPS)
        )
        sample_count += sum(len(batch.pixels) for batch in step_batches)
        losses += terms

        now = time.monotonic()
        if now - report_time > REPORT_INTERVAL_S:
            means = zip(LOSS_NAMES, torch.stack(losses).mean(0).tolist(), strict=True)
            feedback.note(
                f"{progress:4.0%}  step {step}  {sample_count / (now - start_time):.1f} samples/s  "
                + "  ".join(f"{name} {value:.2f}" for name, value in means)
            )
            report_time, losses = now, []
        if now - save_time > SAVE_INTERVAL_S:
            save_model(
                averaged_network, _add_samples_seen(description, sample_count), output_directory
            )
            save_time = now
    description = _add_samples_seen(description, sample_count)
    save_model(averaged_network, description, output_directory)
    if verifiers:
        feedback.note("Training the verifiers.")
        verifier_schedule = schedule.scale_minutes(verifier_fraction)
        train_verifiers(averaged_network, scenes, sampler, verifier_schedule, device)
    if description.architecture.supports_int8:
        feedback.note("Calibrating.")
        batches = build_calibration_batches(scenes, description.resolution_m)
        averaged_network.cpu()
        if averaged_network.screen:
            threshold = calibrate_screening_threshold(averaged_network, lowest_thresholds, batches)
            description = replace(
                description, screening_threshold=min(threshold, max_screening_threshold)
            )
        save_model(averaged_network, description, output_directory, batches)


def _add_samples_seen(description: ModelDescription, sample_count: int) -> ModelDescription:
    return replace(description, samples_seen=description.samples_seen + sample_count)


def _has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())
