"""Install the engine's libraries into a virtual environment, like the dock's Install button."""

import sys
from argparse import ArgumentParser
from importlib import import_module


def main() -> None:
    # Imported by name: dbf_plugin is top-level here, but a subpackage when QGIS loads it.
    installer, task_jobs, errors, terminal = (
        import_module(f"dbf_plugin.{name}")
        for name in ("core.installer", "core.task_jobs", "core.errors", "cli.terminal")
    )
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("directory", help="path of the virtual environment")
    parser.add_argument("--torch", action="store_true", help="add GPU support and training")
    parser.add_argument("--wheels", metavar="DIRECTORY", help="install offline from these wheels")
    arguments = parser.parse_args()
    job = task_jobs.InstallJob(arguments.directory, arguments.torch, arguments.wheels)
    try:
        result = installer.install_engine(job, terminal.TerminalFeedback())
    except errors.DbfYoloError as error:
        sys.exit(error.format_for_cli())
    print(result.summary)


if __name__ == "__main__":
    main()
