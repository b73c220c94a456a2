"""Pack training data into one small file that loads without GDAL."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..core.errors import UnwritableOutputError
from .arguments import add_data_arguments


def add_arguments(parser: ArgumentParser) -> None:
    add_data_arguments(parser)
    parser.add_argument("--output", type=Path, required=True, metavar="ZIP")


def run_command(arguments: Namespace) -> None:
    from ..datasets.pack import write_pack
    from ..datasets.registry import read_scenes

    if arguments.output.exists():
        raise UnwritableOutputError(
            f"{arguments.output} already exists; delete it, or specify another output path."
        )
    scenes = read_scenes(
        arguments.data, arguments.labels, arguments.pixel_size, arguments.sar_images, False
    )
    write_pack(scenes, arguments.output)
    print(f"Saved {arguments.output.stat().st_size / 1e6:.1f} MB as {arguments.output}")
