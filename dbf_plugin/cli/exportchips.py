"""Export training chips from imagery and a reviewed or digitized layer."""

from argparse import ArgumentParser, Namespace

from ..core.job import Job
from ..core.task_jobs import ChipsJob
from ..core.tasks import EXPORT_CHIPS
from .arguments import add_area_arguments, add_class_arguments, add_imagery_arguments, build_job
from .terminal import TerminalFeedback


def add_arguments(parser: ArgumentParser) -> None:
    add_imagery_arguments(parser)
    add_argument = parser.add_argument
    add_argument(
        "--labels", required=True, metavar="FILE", help="a reviewed result, or digitized polygons"
    )
    add_argument("--output", required=True, metavar="DIRECTORY", help="a new or empty directory")
    add_argument(
        "--held-out",
        type=float,
        default=ChipsJob.held_out,
        metavar="FRACTION",
        help="of the targets, held out for testing (default: %(default)s)",
    )
    add_class_arguments(parser)
    add_area_arguments(parser)


def run_command(arguments: Namespace) -> None:
    job = build_job(ChipsJob, arguments, imagery=build_job(Job, arguments, output=None))
    print(EXPORT_CHIPS.run(job, TerminalFeedback()).summary)
