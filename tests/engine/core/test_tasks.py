import inspect
from importlib import import_module

import pytest

from dbf_plugin.core.job import Job
from dbf_plugin.core.tasks import EXPORT_CHIPS, TASKS


@pytest.mark.parametrize("task", TASKS.values(), ids=list(TASKS))
def test_handler_resolves_and_has_the_registered_types(task):
    module_name, function_name = task.handler.split(":")
    handler = getattr(import_module(f"dbf_plugin.{module_name}"), function_name)
    signature = inspect.signature(handler, eval_str=True)
    job_parameter, _ = signature.bind("job", "feedback").arguments
    assert signature.parameters[job_parameter].annotation is task.job_type
    assert signature.return_annotation is task.result_type


def test_parse_job_builds_the_nested_detection_job():
    settings = {"imagery": {"optical": "a.tif"}, "labels": "labels.gpkg", "output": "chips"}
    assert EXPORT_CHIPS.parse_job(settings).imagery == Job(optical="a.tif")
