"""The registry of engine tasks. To add one, define its job and its result, and register it here."""

from __future__ import annotations

from dataclasses import dataclass
from importlib import import_module
from typing import Any, Generic, TypeVar

from . import batch_job, fetch_job
from . import inventory_jobs as inventory
from . import task_jobs as jobs
from . import task_results as results
from .job import Job
from .results import Feedback

JobT = TypeVar("JobT")
ResultT = TypeVar("ResultT", bound=results.TaskResult)

TASKS: dict[str, Task[Any, Any]] = {}


@dataclass(frozen=True)
class Task(Generic[JobT, ResultT]):
    """`handler` names a function of (job, feedback) as "module:function".

    It is imported only when the task runs, so each task loads only its own libraries.
    """

    name: str
    job_type: type[JobT]
    result_type: type[ResultT]
    handler: str

    def __post_init__(self) -> None:
        TASKS[self.name] = self

    def parse_job(self, settings: dict[str, Any]) -> JobT:
        """Invert `to_json`. A job nests a detection job in its field `imagery`."""
        if "imagery" in settings:
            settings = {**settings, "imagery": Job(**settings["imagery"])}
        return self.job_type(**settings)

    def run(self, job: JobT, feedback: Feedback) -> ResultT:
        module_name, function_name = self.handler.split(":")
        module = import_module(f"..{module_name}", __package__)
        result: ResultT = getattr(module, function_name)(job, feedback)
        return result


DETECT = Task("detect", Job, results.DetectResult, "detection.pipeline:run_detect_task")
PLAN = Task("plan", Job, results.PlanResult, "detection.plan:plan_detection")
EXPORT = Task("export", jobs.ExportJob, results.ExportResult, "detection.export:export_targets")
EVALUATE = Task(
    "evaluate", jobs.EvaluateJob, results.EvaluateResult, "evaluation.layers:evaluate_layers"
)
EXPORT_CHIPS = Task(
    "exportchips", jobs.ChipsJob, results.ChipsResult, "datasets.chip_export:export_chips"
)
TRAIN = Task("train", jobs.TrainJob, results.TrainResult, "training.run:run_training")
DEMO = Task("demo", jobs.DemoJob, results.DemoResult, "simulation.demo_scene:write_demo_pair")
DOCTOR = Task(
    "doctor", jobs.DiagnosticsJob, results.DiagnosticsResult, "diagnostics:run_diagnostics"
)
BATCH = Task("batch", batch_job.BatchJob, batch_job.BatchResult, "batch.run:run_batch")
SITES = Task("sites", inventory.SitesJob, inventory.SitesResult, "inventory.sites_task:write_sites")
COMPARE = Task(
    "compare",
    inventory.CompareJob,
    inventory.CompareResult,
    "inventory.compare_task:compare_results",
)
REPORT = Task(
    "report", inventory.ReportJob, inventory.ReportResult, "reports.report_task:write_report"
)
LIST_PAIRS = Task(
    "listpairs", fetch_job.ListPairsJob, fetch_job.ListPairsResult, "catalog.pairs:list_pairs"
)
FETCH = Task("fetch", fetch_job.FetchJob, fetch_job.FetchResult, "catalog.fetch:fetch_pair")
