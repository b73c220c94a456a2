"""Download a Sentinel-2 and Sentinel-1 pair of an area from a STAC catalogue."""

from argparse import ArgumentParser, Namespace

from ..core.fetch_job import (
    SINGLE_DATE_RADIUS_DAYS,
    FetchJob,
    ListPairsJob,
    format_pair_table,
)
from ..core.tasks import FETCH, LIST_PAIRS
from .arguments import build_job
from .terminal import TerminalFeedback


def add_arguments(parser: ArgumentParser) -> None:
    area_group = parser.add_mutually_exclusive_group(required=True)
    area_group.add_argument("--aoi", metavar="FILE", help="the area, as a polygon layer")
    area_group.add_argument(
        "--extent",
        type=float,
        nargs=4,
        metavar=("XMIN", "YMIN", "XMAX", "YMAX"),
        help="the area, as a rectangle",
    )
    add_argument = parser.add_argument
    add_argument("--extent-crs", metavar="CRS", help="the extent's CRS (default: EPSG:4326)")
    add_argument(
        "--date",
        required=True,
        metavar="DATE[/DATE]",
        help=f"YYYY-MM-DD; a single date searches {SINGLE_DATE_RADIUS_DAYS} days before and after",
    )
    add_argument("--output", metavar="DIRECTORY", help="required, except with --list")
    add_argument(
        "--catalog",
        default=ListPairsJob.catalog,
        metavar="URL",
        help="a STAC API or a static catalogue (default: Planetary Computer)",
    )
    add_argument("--list", action="store_true", help="list the candidate pairs, best first")
    add_argument("--pair", metavar="ID", help="a pair from --list (default: the best)")
    add_argument(
        "--fill-clouds", action="store_true", help="replace cloud from the nearest clear date"
    )
    add_argument("--overwrite", action="store_true", help="replace a previously fetched pair")


def run_command(arguments: Namespace) -> None:
    if arguments.list:
        result = LIST_PAIRS.run(build_job(ListPairsJob, arguments), TerminalFeedback())
        print(format_pair_table(result.pairs), result.summary, sep="\n")
    else:
        print(FETCH.run(build_job(FetchJob, arguments), TerminalFeedback()).summary)
