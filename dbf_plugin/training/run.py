"""The training task: reads the data, builds or resumes a network, and trains it."""

from dataclasses import replace
from pathlib import Path

import torch

from ..backends.torch_backend import load_network, select_device
from ..core.errors import OVERWRITE_HINT, InvalidSettingError, UnwritableOutputError
from ..core.model import DESCRIPTION_FILE, PRESETS, Model, ModelDescription, open_model
from ..core.results import Feedback
from ..core.task_jobs import TrainJob
from ..core.task_results import TrainResult
from ..datasets.chips import MANIFEST_FILE, read_detected_fraction
from ..datasets.registry import read_scenes
from ..datasets.scene import Scene
from ..network.detector import DbfYolo
from ..network.screen import Screen
from .loop import train_network
from .schedule import Schedule

DEFAULT_LEARNING_RATE, FINE_TUNING_LEARNING_RATE = 0.003, 0.0001
ARCHITECTURE_SETTINGS = ("activation", "sgm", "multiscale", "agd")


def run_training(job: TrainJob, feedback: Feedback) -> TrainResult:
    data, output = Path(job.data), Path(job.output)
    if (output / DESCRIPTION_FILE).exists() and not job.overwrite:
        raise UnwritableOutputError(
            f"{output} already contains a model; choose another directory.", cli_hint=OVERWRITE_HINT
        )

    def read_split(held_out: bool) -> list[Scene]:
        return read_scenes(data, Path(job.labels), job.pixel_size, job.sar_images, held_out)

    torch.manual_seed(job.seed)
    is_chips = (data / MANIFEST_FILE).is_file()
    initial_model = open_model(job.resume) if job.resume or (is_chips and not job.preset) else None
    description, network = _build_network(job, initial_model)
    if job.screen and not description.architecture.supports_int8:
        raise InvalidSettingError(
            "A screen requires the relu activation and AGD; remove the screen setting."
        )
    if job.screen and not network.screen:
        network.architecture = replace(network.architecture, screen=True)
        description, network.screen = (
            replace(description, architecture=network.architecture),
            Screen(len(description.classes)),
        )
    device, scenes = select_device(job.device), read_split(held_out=False)
    score_before = None
    if initial_model and (is_chips or (data / "rgb").is_dir() or (data / "images").is_dir()):
        # Detection requires GDAL, which training from a pack must not import.
        from . import fine_tuning

        if missing_classes := fine_tuning.add_pseudo_labels(scenes, initial_model, job.device):
            feedback.note(
                f"No labels for {' or '.join(missing_classes)}; using the model's detections."
            )
        if (data / "rgb/images/test").is_dir():
            test_scenes = read_split(held_out=True)
            score_before = fine_tuning.score_model(test_scenes, initial_model, job.device)

    sources = {*description.training_data, *(scene.source for scene in scenes)}
    sources |= {"simulated"} if job.simulate else set()
    description = replace(description, training_data=tuple(sorted(sources)))
    is_fine_tuning = bool(initial_model and is_chips)
    rate = job.rate or (FINE_TUNING_LEARNING_RATE if is_fine_tuning else DEFAULT_LEARNING_RATE)
    schedule = Schedule(
        job.minutes, job.steps, job.batch, rate, job.simulate, job.seed, is_fine_tuning
    )
    output.mkdir(parents=True, exist_ok=True)
    feedback.note(f"Training on {device.type} with {len(scenes):,} scenes.")
    train_network(network, description, scenes, schedule, device, output, feedback)
    if not (score_before and score_before.ap50_by_class):
        return TrainResult(f"Saved as {output}")
    result = fine_tuning.compare_scores(
        score_before,
        fine_tuning.score_model(test_scenes, open_model(output), job.device),
        read_detected_fraction(data) if is_chips else 0,
    )
    return replace(result, summary=f"{result.summary} Saved as {output}")


def _build_network(job: TrainJob, initial_model: Model | None) -> tuple[ModelDescription, DbfYolo]:
    overrides = {
        name: value for name in ARCHITECTURE_SETTINGS if (value := getattr(job, name)) is not None
    }
    if initial_model and overrides:
        raise InvalidSettingError(
            f"The architecture of {initial_model.directory} is fixed, but the job sets "
            f"{', '.join(overrides)}; remove these settings, or start from a preset.",
            cli_hint="with --preset",
        )
    if initial_model:
        return initial_model.description, load_network(initial_model)
    preset = PRESETS[job.preset or "bundled"]
    architecture = replace(preset.architecture, **overrides)
    if not architecture.supports_int8:
        architecture = architecture.remove_int8_heads()
    description = replace(preset, architecture=architecture)
    network = DbfYolo(description.architecture, len(description.classes))
    if network.port_verifier:  # its encoder is distilled, which this training does not repeat
        network.port_verifier = load_network(open_model()).port_verifier
    return description, network
