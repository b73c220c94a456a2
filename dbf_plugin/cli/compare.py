"""Find the new and removed targets between the results of two dates."""

from argparse import ArgumentParser, Namespace

from ..core.formats import VECTOR_FORMATS
from ..core.inventory_jobs import CompareJob
from ..core.results import Feedback
from ..core.tasks import COMPARE
from .arguments import build_job


def add_arguments(parser: ArgumentParser) -> None:
    add_argument = parser.add_argument
    add_argument("--before", required=True, metavar="FILE", help="the result of the earlier date")
    add_argument("--after", required=True, metavar="FILE", help="the result of the later date")
    add_argument(
        "--output", required=True, metavar="FILE", help=f"one of {' '.join(VECTOR_FORMATS)}"
    )
    add_argument(
        "--confidence", type=float, help="score threshold from 0 to 1 (default: each run's)"
    )
    add_argument(
        "--assume-comparable",
        action="store_true",
        help="report changes despite different models, weak scores or unrecorded cloud",
    )
    add_argument("--overwrite", action="store_true", help="replace an existing output")


def run_command(arguments: Namespace) -> None:
    print(COMPARE.run(build_job(CompareJob, arguments), Feedback()).summary)
