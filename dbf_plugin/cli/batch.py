"""Run detection on many image pairs, and merge their targets."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..core.batch_job import BatchJob
from ..core.errors import IncompleteBatchError
from .arguments import (
    add_area_arguments,
    add_model_arguments,
    add_preprocessing_arguments,
    add_score_arguments,
    build_job,
)
from .terminal import TerminalFeedback


def add_arguments(parser: ArgumentParser) -> None:
    add_argument = parser.add_argument
    add_argument(
        "--pairs",
        type=Path,
        metavar="CSV",
        help="with the columns optical, sar and, optionally, name; or a fetched directory",
    )
    add_argument(
        "--optical", type=Path, metavar="DIRECTORY", help="optical images, instead of --pairs"
    )
    add_argument(
        "--sar", type=Path, metavar="DIRECTORY", help="SAR images, paired by footprint and date"
    )
    add_argument("--output", type=Path, required=True, metavar="DIRECTORY", help="for the results")
    add_argument(
        "--overwrite",
        action="store_true",
        help="replace results whose inputs or settings differ, and edited files",
    )
    add_argument("--scheduler", metavar="ADDRESS", help="run on the Dask cluster at this address")
    add_score_arguments(parser)
    add_preprocessing_arguments(parser)
    add_area_arguments(parser)
    add_model_arguments(parser)


def run_command(arguments: Namespace) -> None:
    from ..batch.run import run_batch

    result = run_batch(build_job(BatchJob, arguments), TerminalFeedback())
    print(result.summary)
    if result.failed_count:
        raise IncompleteBatchError(
            f"{result.failed_count:,} of the pairs failed; {result.summary_path} lists the errors."
        )
