"""Parses the command line, runs the subcommand, and maps errors to an exit status."""

import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from io import TextIOWrapper

from ..core.errors import DbfYoloError, translate_errors
from ..core.process_settings import configure_engine_process
from ..core.version import __version__
from . import (
    batch,
    compare,
    demo,
    detect,
    doctor,
    evaluate,
    export,
    exportchips,
    fetch,
    pack,
    report,
    sites,
    train,
)

COMMANDS = {
    command.__name__.rpartition(".")[2]: command
    for command in (
        fetch,
        detect,
        batch,
        export,
        sites,
        report,
        compare,
        evaluate,
        exportchips,
        train,
        pack,
        demo,
        doctor,
    )
}
SIGINT_EXIT_STATUS = 130


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        "dbf-yolo", description="Detect bridges, ports and oil tanks in optical and SAR imagery."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True)
    for name, command in COMMANDS.items():
        command.add_arguments(
            subparsers.add_parser(name, help=command.__doc__, description=command.__doc__)
        )
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    configure_engine_process()
    try:
        with translate_errors():
            COMMANDS[arguments.command].run_command(arguments)
    except DbfYoloError as error:
        print(f"dbf-yolo: {error.format_for_cli()}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return SIGINT_EXIT_STATUS
    return 0
