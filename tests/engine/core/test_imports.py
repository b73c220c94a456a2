import ast
import sys

import pytest
from support import ROOT


@pytest.mark.parametrize(
    "path", sorted((ROOT / "dbf_plugin/core").glob("*.py")), ids=lambda path: path.name
)
def test_core_imports_only_the_standard_library(path):
    """Walk the syntax tree, so that imports inside functions are checked too."""
    module_names = set()
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            module_names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level <= 1, f"line {node.lineno} imports from outside core"
            if node.level == 0:
                module_names.add(node.module)
    assert not {name.partition(".")[0] for name in module_names} - sys.stdlib_module_names
