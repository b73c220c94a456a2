"""Group a result's tanks into tank farms, and its ports into harbours."""

from argparse import ArgumentParser, Namespace

from ..core.formats import VECTOR_FORMATS
from ..core.inventory_jobs import PORT_GAP_M, TANK_GAP_M, SitesJob
from ..core.tasks import SITES
from .arguments import build_job
from .terminal import TerminalFeedback


def add_arguments(parser: ArgumentParser) -> None:
    add_site_arguments(parser)
    add_argument = parser.add_argument
    add_argument(
        "--output", required=True, metavar="FILE", help=f"one of {' '.join(VECTOR_FORMATS)}"
    )
    add_argument("--members", metavar="FILE", help="also write the targets, with their site ids")
    add_argument("--overwrite", action="store_true", help="replace an existing output")


def add_site_arguments(parser: ArgumentParser) -> None:
    add_argument = parser.add_argument
    add_argument("--targets", required=True, metavar="FILE", help="a result, reviewed or not")
    add_argument(
        "--confidence", type=float, help="score threshold from 0 to 1 (default: the run's)"
    )
    add_argument(
        "--accepted-only", action="store_true", help="use only targets accepted in a review"
    )
    for name, default in (("tank", TANK_GAP_M), ("port", PORT_GAP_M)):
        add_argument(
            f"--{name}-gap",
            type=float,
            default=default,
            metavar="METERS",
            help=f"the largest gap between two {name}s of one site (default: %(default)g)",
        )


def run_command(arguments: Namespace) -> None:
    print(SITES.run(build_job(SitesJob, arguments), TerminalFeedback()).summary)
