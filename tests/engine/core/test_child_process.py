import json
import os
import socket
import sys
import venv
from pathlib import Path

import pytest

from dbf_plugin.core.child_process import build_child_environment, kill_process_tree, start_process
from dbf_plugin.core.virtual_environment import get_python_path

CONNECT_SCRIPT = "import socket, sys; socket.create_connection(('127.0.0.1', sys.argv[1])).recv(1)"


def test_child_inherits_only_allowed_variables(monkeypatch):
    allowed = ["AWS_PROFILE", "GDAL_HTTP_TIMEOUT", "CUDA_VISIBLE_DEVICES", "PIP_INDEX_URL"]
    removed = ["PYTHONHOME", "PYTHONPATH", "PYTHONEXECUTABLE", "__PYVENV_LAUNCHER__", "PIP_TARGET"]
    removed += ["GDAL_DATA", "GDAL_DRIVER_PATH", "PROJ_DATA", "PROJ_LIB", "UNKNOWN_VARIABLE"]
    for name in allowed + removed:
        monkeypatch.setenv(name, "1")
    script = "import json, os; print(json.dumps(list(os.environ)))"
    with start_process([sys.executable, "-c", script]) as process:
        names = set(json.loads(process.stdout.read()))
    assert names >= set(allowed) and not names & set(removed)


def test_override_replaces_variable_in_either_case(monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "inherited")
    environment = build_child_environment({"https_proxy": "override"})
    assert environment["https_proxy"] == "override" and "HTTPS_PROXY" not in environment


def test_pythonexecutable_does_not_redirect_a_virtual_environment(tmp_path, monkeypatch):
    venv.create(tmp_path)
    command = [str(get_python_path(tmp_path)), "-c", "import sys; print(sys.prefix)"]
    monkeypatch.setenv("PYTHONEXECUTABLE", sys._base_executable)

    def get_prefix(variables):
        with start_process(command, variables) as process:
            return Path(process.stdout.read().strip())

    assert get_prefix({}) == tmp_path
    assert get_prefix({"PYTHONEXECUTABLE": os.environ["PYTHONEXECUTABLE"]}) != tmp_path


@pytest.mark.parametrize("depth", [1, 2])
def test_kill_ends_descendants(depth):
    """A process's connection closes when it ends."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(60)
        command = [sys.executable, "-c", CONNECT_SCRIPT, str(server.getsockname()[1])]
        if depth == 2:
            script = "import subprocess, sys; subprocess.run(sys.argv[1:])"
            command = [sys.executable, "-c", script, *command]
        with start_process(command) as process, server.accept()[0] as connection:
            kill_process_tree(process)
            connection.settimeout(20)
            try:
                assert connection.recv(1) == b""
            except ConnectionResetError:  # Windows resets the connection instead of closing it
                assert process.wait(20)
