"""Evaluate a result against a truth layer, or a model on the held-out split of a dataset."""

from argparse import ArgumentParser, Namespace

from ..core.errors import InvalidSettingError
from ..core.model import open_model
from ..core.task_jobs import EvaluateJob
from ..core.tasks import EVALUATE
from .arguments import (
    add_area_arguments,
    add_class_arguments,
    add_data_arguments,
    add_model_arguments,
    build_job,
)
from .terminal import TerminalFeedback

# The options of the --data mode. All others belong to the --targets mode.
MODEL_OPTIONS = {"data", "labels", "pixel_size", "sar_images", "model", "device"}


def add_arguments(parser: ArgumentParser) -> None:
    add_argument = parser.add_argument
    add_argument("--targets", metavar="FILE", help="the result to evaluate")
    add_argument("--truth", metavar="FILE", help="polygons, points, or lines for bridges")
    add_argument(
        "--confidence",
        type=float,
        help="score threshold for precision and recall (default: the run's)",
    )
    add_argument(
        "--output",
        metavar="FILE",
        help="save the true positives, false positives and false negatives",
    )
    add_argument("--report", metavar="HTML", help="save a report with precision-recall curves")
    add_argument("--overwrite", action="store_true", help="replace existing outputs")
    add_class_arguments(parser)
    add_area_arguments(parser)
    add_data_arguments(parser, required=False)
    add_model_arguments(parser)


def run_command(arguments: Namespace) -> None:
    if arguments.targets and arguments.truth and not arguments.data:
        _reject_options(arguments, MODEL_OPTIONS, "--targets")
        print(EVALUATE.run(build_job(EvaluateJob, arguments), TerminalFeedback()).summary)
    elif arguments.data:
        _reject_options(arguments, set(vars(arguments)) - MODEL_OPTIONS, "--data")
        _evaluate_model(arguments)
    else:
        raise InvalidSettingError("evaluate requires either --targets and --truth, or --data.")


def _reject_options(arguments: Namespace, option_names: set[str], mode: str) -> None:
    """Raise if any of `option_names` differs from its default."""
    flags = [
        f"--{name.replace('_', '-')}"
        for name, default in _parse_defaults().items()
        if name in option_names and getattr(arguments, name) != default
    ]
    if flags:
        raise InvalidSettingError(
            f"evaluate {mode} does not take {', '.join(flags)}; omit "
            f"{'them' if len(flags) > 1 else 'it'}."
        )


def _parse_defaults() -> dict[str, object]:
    parser = ArgumentParser()
    add_arguments(parser)
    return vars(parser.parse_args([]))


def _evaluate_model(arguments: Namespace) -> None:
    from ..backends.selection import open_backend
    from ..datasets.registry import read_scenes
    from ..evaluation.markdown_report import TABLE_HEADER, format_score_row
    from ..evaluation.predictions import detect_in_scene

    model = open_model(arguments.model)
    backend = open_backend(model, arguments.device, 1, print)
    scenes = read_scenes(
        arguments.data, arguments.labels, arguments.pixel_size, arguments.sar_images, True
    )
    scene_detections = [(scene, detect_in_scene(scene, model, backend)) for scene in scenes]
    print(TABLE_HEADER)
    for class_id, class_name in enumerate(model.description.classes):
        print(format_score_row(class_name, scene_detections, class_id, model.description))
