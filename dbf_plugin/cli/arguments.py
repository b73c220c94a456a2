"""Arguments that several commands share."""

import inspect
import math
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from ..core.classes import CLASS_NAMES
from ..core.job import DEVICES, MAX_PIXEL_SIZE_M, MIN_SAVED_SCORE, SAR_SCALES, Job
from ..core.task_jobs import TrainJob

JobT = TypeVar("JobT")


def build_job(job_type: type[JobT], arguments: Namespace, **overrides: Any) -> JobT:
    """Set each field of `job_type` from the argument of the same name; ignore other arguments."""
    field_names = inspect.signature(job_type).parameters
    settings = {name: value for name, value in vars(arguments).items() if name in field_names}
    return job_type(**settings | overrides)


def parse_positive_float(text: str) -> float:
    with suppress(ValueError):
        if 0 < (value := float(text)) < math.inf:
            return value
    raise ArgumentTypeError(f"must be a finite number greater than 0, got {text}")


def add_imagery_arguments(parser: ArgumentParser) -> None:
    add_argument = parser.add_argument
    add_argument(
        "--optical",
        nargs="+",
        metavar="RASTER",
        help="a raster, a Sentinel-2 product, or band files",
    )
    add_argument(
        "--sar", nargs="+", metavar="RASTER", help="a SAR raster; either sensor may be omitted"
    )
    add_preprocessing_arguments(parser)


def add_preprocessing_arguments(parser: ArgumentParser) -> None:
    add_argument = parser.add_argument
    add_argument(
        "--optical-bands",
        type=int,
        nargs="+",
        metavar="N",
        help="red, green and blue, or one grayscale band",
    )
    add_argument("--sar-band", type=int, metavar="N", help="default: the cross-polarized band")
    add_argument(
        "--sar-scale", choices=SAR_SCALES, default=Job.sar_scale, help="how SAR values are stored"
    )
    add_argument(
        "--no-align", dest="align", action="store_false", help="disable SAR-to-optical registration"
    )
    add_argument(
        "--allow-coarse", action="store_true", help=f"accept pixel sizes above {MAX_PIXEL_SIZE_M} m"
    )


def add_area_arguments(parser: ArgumentParser) -> None:
    add_argument = parser.add_argument
    add_argument(
        "--extent",
        type=float,
        nargs=4,
        metavar=("XMIN", "YMIN", "XMAX", "YMAX"),
        help="restrict processing to this extent",
    )
    add_argument("--extent-crs", metavar="CRS", help="the extent's CRS (default: the input's)")
    add_argument("--aoi", metavar="FILE", help="restrict processing to these polygons")


def add_model_arguments(parser: ArgumentParser) -> None:
    add_argument = parser.add_argument
    add_argument("--model", metavar="DIRECTORY", help="default: the bundled model")
    add_argument(
        "--device",
        choices=DEVICES,
        default=Job.device,
        help="auto selects a GPU if torch finds one",
    )


def add_score_arguments(parser: ArgumentParser) -> None:
    add_argument = parser.add_argument
    add_argument(
        "--confidence",
        type=float,
        help="score threshold from 0 to 1 (default: the model's per-class thresholds)",
    )
    add_argument(
        "--exhaustive", action="store_true", help="run the detector everywhere, without screening"
    )
    add_argument(
        "--keep-low-scores",
        action="store_true",
        help=f"save scores down to {MIN_SAVED_SCORE}, for review or evaluation",
    )


def add_class_arguments(parser: ArgumentParser) -> None:
    add_argument = parser.add_argument
    add_argument(
        "--class-field",
        default="class",
        metavar="FIELD",
        help="the field with the class (default: class)",
    )
    add_argument(
        "--single-class",
        choices=CLASS_NAMES,
        help="the class of every label, instead of --class-field",
    )


def add_data_arguments(parser: ArgumentParser, required: bool = True) -> None:
    add_argument = parser.add_argument
    add_argument(
        "--data", type=Path, required=required, help="labeled imagery; see docs/training.md"
    )
    add_argument(
        "--labels",
        type=Path,
        default=TrainJob.labels,
        help="the label directory of the open imagery (default: %(default)s)",
    )
    add_argument(
        "--pixel-size",
        type=parse_positive_float,
        default=TrainJob.pixel_size,
        metavar="METERS",
        help="of images without georeferencing (default: %(default)s)",
    )
    add_argument(
        "--sar-images",
        action="store_true",
        help="read a single images directory as SAR instead of optical",
    )
