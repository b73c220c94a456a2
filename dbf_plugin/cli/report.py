"""Write a result's inventory as one HTML file, and its tables as CSV or XLSX."""

from argparse import ArgumentParser, Namespace

from ..core.inventory_jobs import ReportJob
from ..core.results import Feedback
from ..core.tasks import REPORT
from .arguments import build_job
from .sites import add_site_arguments


def add_arguments(parser: ArgumentParser) -> None:
    add_site_arguments(parser)
    add_argument = parser.add_argument
    add_argument("--output", required=True, metavar="FILE", help="an .html file")
    add_argument("--changes", metavar="FILE", help="the output of compare, to include")
    add_argument(
        "--tables",
        nargs="+",
        default=ReportJob.tables,
        metavar="FILE",
        help="an .xlsx workbook, or NAME.csv for one NAME_TABLE.csv file per table",
    )
    add_argument("--title", default=ReportJob.title, help="default: %(default)s")
    for modality, title in (("optical", "optical"), ("sar", "SAR")):
        for prefix, owner in (("", "the result's"), ("other-", "the other date's")):
            add_argument(
                f"--{prefix}{modality}",
                nargs="+",
                metavar="RASTER",
                help=f"{owner} {title} imagery, if it has moved",
            )
    add_argument(
        "--max-chips",
        type=int,
        default=ReportJob.max_chips,
        metavar="N",
        help="the most sites, bridges and changes to picture (default: %(default)s)",
    )
    add_argument("--overwrite", action="store_true", help="replace existing outputs")


def run_command(arguments: Namespace) -> None:
    print(REPORT.run(build_job(ReportJob, arguments), Feedback()).summary)
