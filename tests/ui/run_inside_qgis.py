"""Runs pytest inside the QGIS desktop at startup. Select tests with PYTEST_ADDOPTS="-k NAME"."""

import os
import sys

from qgis.PyQt.QtCore import QTimer


def run_tests():
    exit_code = 1
    try:
        sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
        sys.path.append(os.path.abspath(".venv/pytest-for-qgis"))  # noqa: PTH100
        import pytest

        exit_code = pytest.main(
            ["-q", "-p", "no:cacheprovider", "-o", "pythonpath=tests/ui", "tests/ui"]
        )
    finally:
        sys.stdout.flush()
        os._exit(exit_code)


QTimer.singleShot(0, run_tests)
