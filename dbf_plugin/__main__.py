"""The entry point of `python -m dbf_plugin`."""

import sys

from .cli.main import main

sys.exit(main())
