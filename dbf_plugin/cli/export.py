"""Export a result's targets to another format, with their style, provenance and coverage."""

from argparse import ArgumentParser, Namespace

from ..core.classes import CLASS_NAMES
from ..core.formats import VECTOR_FORMATS
from ..core.task_jobs import ExportJob
from ..core.tasks import EXPORT
from .arguments import build_job
from .terminal import TerminalFeedback


def add_arguments(parser: ArgumentParser) -> None:
    add_argument = parser.add_argument
    add_argument("--targets", required=True, metavar="FILE", help="a result, reviewed or not")
    add_argument(
        "--output", required=True, metavar="FILE", help=f"one of {' '.join(VECTOR_FORMATS)}"
    )
    add_argument(
        "--per-class", action="store_true", help="a file, or a GeoPackage layer, for each class"
    )
    add_geometry = parser.add_mutually_exclusive_group().add_argument
    add_geometry("--points", action="store_true", help="center points instead of footprints")
    add_geometry("--boxes", action="store_true", help="upright boxes instead of footprints")
    add_argument("--crs", help="default: the input's")
    add_argument(
        "--confidence", type=float, help="score threshold from 0 to 1 (default: the run's)"
    )
    add_argument(
        "--classes", nargs="+", choices=CLASS_NAMES, default=CLASS_NAMES, help="default: all"
    )
    add_argument(
        "--accepted-only", action="store_true", help="export only targets accepted in a review"
    )
    add_argument("--overwrite", action="store_true", help="replace an existing output")


def run_command(arguments: Namespace) -> None:
    print(EXPORT.run(build_job(ExportJob, arguments), TerminalFeedback()).summary)
