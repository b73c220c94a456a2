"""`build_job` ignores an argument that matches no field, so a misnamed flag would do nothing."""

import ast
import inspect
from argparse import ArgumentParser
from dataclasses import fields

import pytest

from dbf_plugin.cli.main import COMMANDS


def find_unused_arguments(command, parser):
    """Return the arguments that are neither read by `command` nor a field of a job it builds."""
    used_names = {"help"}
    for node in ast.walk(ast.parse(inspect.getsource(command))):
        match node:
            case ast.Attribute(value=ast.Name("arguments"), attr=name):
                used_names.add(name)
            case ast.Call(func=ast.Name("build_job"), args=[ast.Name(job_type_name), _]):
                field_names = {field.name for field in fields(getattr(command, job_type_name))}
                used_names |= field_names - {keyword.arg for keyword in node.keywords}
    return {action.dest for action in parser._actions} - used_names


@pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
def test_every_argument_reaches_a_job_field_or_is_read(command):
    parser = ArgumentParser()
    command.add_arguments(parser)
    assert find_unused_arguments(command, parser) == set()
    parser.add_argument("--misnamed")
    assert find_unused_arguments(command, parser) == {"misnamed"}
