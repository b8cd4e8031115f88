"""All use of Snakemake's private attributes and log messages."""

import json
import logging
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from snakemake.logging import logger

from kdelib.errors import KdelibError
from kdelib.workflow.console import Console

JOB_EVENTS = {"job_info", "job_started", "job_finished", "group_info", "progress"}
VERBOSE_LOG_PATTERN = re.compile(
    "Select jobs|Using shell|Rules claiming|Provided cores|Group jobs:|Elapsed time|Shutting down"
    "|Updating checkpoint|DAG of jobs will be updated"
)
EXISTING_OUTPUT_PATTERN = re.compile(r"Warning: the following output files of rule \w*result_files")
"""Snakemake's warning that the files which `publish` has just written already exist."""
JOB_FAILED_MESSAGE = "kdelib's job stopped; the cause is given last."
FAILURE_LOG_PATTERN = re.compile(
    f"{re.escape(JOB_FAILED_MESSAGE)}"
    "|Exiting because a job|At least one job did not|Restored previous|Cannot restore"
)
FORCERUN_VARIABLE = "KDELIB_FORCERUN"
"""Passes the values of `--forcerun` to the subprocesses of jobs, which Snakemake does not."""


class SnakemakeAdapter:
    """Wraps the undocumented interface of a Snakefile's `workflow` object."""

    def __init__(self, workflow: Any) -> None:
        self._workflow = workflow
        self.is_module = bool(workflow.modifier.skip_configfile)
        self.is_main_process = bool(workflow.is_main_process)
        self.is_cluster_job = bool(workflow.remote_exec)
        if self.is_module and workflow.modifier.path_modifier.replace_prefix("a") != "a":
            raise KdelibError("A module's prefix is not supported. Set output in its config.")
        if workflow.storage_settings.default_storage_provider:
            raise KdelibError(
                "--default-storage-provider is not supported, because the results are replaced by "
                "renames on a file system. Run without it, and upload the results afterwards."
            )

    @property
    def config_paths(self) -> list[Path]:
        """The files from `--configfile` or `configfile:`; by default, config.yaml."""
        paths = self._workflow.overwrite_configfiles or self._workflow.configfiles
        return list(map(Path, paths or ["config.yaml"]))

    @property
    def config_overrides(self) -> dict[str, Any]:
        """The values from `--config`."""
        return dict(self._workflow.config_settings.config)

    @property
    def core_count(self) -> int:
        """The value of `--cores`; by default, 1."""
        return int(self._workflow.resource_settings.cores or 1)

    @property
    def is_dry_run(self) -> bool:
        """Whether `--dry-run` is set."""
        return bool(self._workflow.dryrun)

    @property
    def is_scheduling_jobs(self) -> bool:
        """False in a dry run, a report or a job's subprocess."""
        return bool(self.is_main_process and self._workflow.executor_plugin and not self.is_dry_run)

    def force_job(self, output_path: Path) -> None:
        """Force the job that writes `output_path` to run.

        Snakemake's rerun triggers use mtimes and its metadata, so they miss a file replaced by an
        older one, and any edit in a copied project.
        """
        if self.is_main_process:
            self._workflow.dag.forcefiles.add(str(output_path))

    def is_named_by_forcerun(self, *names: str) -> bool:
        """Return whether `--forcerun` lists any of `names`, each a rule or a file."""
        return not set(names).isdisjoint(json.loads(os.environ.get(FORCERUN_VARIABLE, "[]")))

    def override_settings(self) -> None:
        """Set the options that a profile cannot. They exist only once the DAG is being built."""
        dag_settings = self._workflow.dag_settings
        if self.is_main_process:
            os.environ[FORCERUN_VARIABLE] = json.dumps(list(map(str, dag_settings.forcerun)))
        if not self.is_module:  # artifacts are written atomically, so rerunning needs no prompt
            dag_settings.force_incomplete = True
        # The default profile's rate limit per 0 seconds means no limit. Left set, it makes the
        # scheduler busy-wait and starve the jobs.
        settings = self._workflow.scheduling_settings
        if settings and getattr(settings.max_jobs_per_timespan, "timespan", None) == 0:
            settings.max_jobs_per_timespan = None

    def label_graph_by_names(self, cache_directory: Path) -> None:
        """In `--dag`, label the jobs that write to `cache_directory` with all but their digests.

        Snakemake would show the digests, and omit the wildcards that a job shares with its inputs.
        """
        dag = self._workflow.dag
        get_default_wildcards = dag.new_wildcards

        def get_shown_wildcards(job: Any) -> set[tuple[str, str]]:
            if not any(Path(path).is_relative_to(cache_directory) for path in job.output):
                return get_default_wildcards(job)
            return {item for item in job.wildcards.items() if item[0] not in ("digest", "key")}

        dag.new_wildcards = get_shown_wildcards

    def preserve_output_times(self, output_path: Path) -> None:
        """Make the mtimes of the outputs of the job that writes `output_path` decide what follows.

        Snakemake would touch all of those outputs, and run every job downstream of any of them.
        """
        dag = self._workflow.dag
        check_and_touch_output = dag.check_and_touch_output
        finish = dag.finish

        async def check_output(job: Any, **options: Any) -> None:
            if str(output_path) in job.output:
                options |= {"no_touch": True, "check_output_mtime": False}
            await check_and_touch_output(job, **options)

        async def finish_and_reschedule(job: Any, **options: Any) -> bool:
            has_ready_jobs = await finish(job, **options)
            if str(output_path) not in job.output:
                return has_ready_jobs
            downstream_jobs = [other for other in dag.bfs(dag.depending, job) if other is not job]
            # A checkpoint must run once it is scheduled, since its end expands the DAG.
            has_checkpoint = any(other.is_checkpoint for other in downstream_jobs)
            if has_checkpoint or all(other.is_norun for other in downstream_jobs):
                return has_ready_jobs
            for other in downstream_jobs:
                dag.reason(other).updated_input_run.clear()
            await dag.postprocess()  # as after a checkpoint
            return True

        dag.check_and_touch_output = check_output
        dag.finish = finish_and_reschedule

    def add_interrupt_callback(self, callback: Callable[[], None]) -> None:
        """Call `callback` when Snakemake logs a Ctrl-C, before it waits for the running jobs.

        A signal handler is unsuitable: asyncio handles Ctrl-C safely only with Python's default.
        """
        _add_log_callback("Terminating processes on user request", callback)

    def add_report_callback(self, callback: Callable[[], None]) -> None:
        """Call `callback` under `--report`, after the DAG is built and before any file is read."""
        _add_log_callback("Creating report", callback)

    def attach_console(self, console: Console) -> None:
        """Replace job records by the bar of `console`. The log file and `--verbose` show all."""

        def filter_record(record: logging.LogRecord) -> bool:
            fields = vars(record)
            text = str(record.msg)
            event = str(getattr(fields.get("event"), "value", ""))
            if EXISTING_OUTPUT_PATTERN.match(text):
                return False
            # A dry run exists to list the jobs, and an enclosing workflow controls its terminal.
            if self.is_module or self.is_dry_run:
                return True
            if event == "progress":
                console.update_progress(fields["done"], fields["total"])
            if console.has_errors and (event == "job_error" or FAILURE_LOG_PATTERN.search(text)):
                return False
            return event not in JOB_EVENTS and not VERBOSE_LOG_PATTERN.match(text)

        for handler in logger.handlers:
            if handler.name == "DefaultStreamHandler" and not logger.isEnabledFor(logging.DEBUG):
                handler.filters.insert(0, filter_record)


def _add_log_callback(message_prefix: str, callback: Callable[[], None]) -> None:
    def detect_message(record: logging.LogRecord) -> bool:
        if str(record.msg).startswith(message_prefix):
            callback()
        return True

    logger.addFilter(detect_message)
