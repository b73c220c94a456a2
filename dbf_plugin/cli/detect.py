"""Detect bridges, ports and oil tanks."""

from argparse import ArgumentParser, Namespace

from .. import detect
from ..core.formats import VECTOR_FORMATS
from ..core.job import Job
from .arguments import (
    add_area_arguments,
    add_imagery_arguments,
    add_model_arguments,
    add_score_arguments,
    build_job,
)
from .terminal import TerminalFeedback


def add_arguments(parser: ArgumentParser) -> None:
    add_imagery_arguments(parser)
    add_argument = parser.add_argument
    add_argument(
        "--output", required=True, metavar="FILE", help=f"one of {' '.join(VECTOR_FORMATS)}"
    )
    add_argument("--coverage", metavar="FILE", help="also save the coverage as a file of its own")
    add_argument(
        "--overwrite", action="store_true", help="replace an existing output, keeping its review"
    )
    add_argument(
        "--cloud-mask", metavar="RASTER", help="1 or 255 for cloud, or a Sentinel-2 SCL band"
    )
    add_score_arguments(parser)
    add_area_arguments(parser)
    add_model_arguments(parser)


def run_command(arguments: Namespace) -> None:
    job = build_job(Job, arguments)
    print(f"{detect(job, TerminalFeedback()).summary()} Saved as {job.output}")
