"""The interface of the Snakefile: each rule's inputs, outputs, resources and action."""

import atexit
import gc
import threading
import time
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from snakemake.exceptions import WorkflowError
from snakemake.io import report

from kdelib.errors import KdelibError
from kdelib.workflow import execution, resources
from kdelib.workflow.artifacts import Job, write_text_atomically
from kdelib.workflow.console import Console
from kdelib.workflow.inputs import InputFile
from kdelib.workflow.manifest import MANIFEST_FILE
from kdelib.workflow.plan import CACHE_ROOT, Plan, load_plan, validate_local_inputs
from kdelib.workflow.publishing import Publisher, recover_results
from kdelib.workflow.report import build_report_entries
from kdelib.workflow.snakemake_adapter import JOB_FAILED_MESSAGE, SnakemakeAdapter

STALE_RUN_MESSAGE = "kdelib: The config, data or code changed during the run. Run again."


class WorkflowContext:
    """The plan, console and worker pool of a run, from a Snakefile's `workflow` and `config`."""

    def __init__(self, workflow: Any, config: Mapping[str, Any]) -> None:
        try:
            self.snakemake = SnakemakeAdapter(workflow)
            if self.snakemake.is_main_process:
                recover_results(CACHE_ROOT)  # first, so that an invalid config cannot prevent it
            self.plan = _load_workflow_plan(self.snakemake, config)
        except (KdelibError, OSError) as error:
            raise SystemExit(f"kdelib: {_describe_error(error)}") from None
        spool_path = self.plan.cache_directory / "messages"
        self._console = Console(spool_path, self.snakemake.is_main_process)
        self._pool = execution.WorkerPool()
        self._read_lock = threading.Lock()
        self._run_task_once = cache(self._pool.run_task)
        self._configure_run_once = cache(self._configure_run)
        self._is_up_to_date = False
        if self.snakemake.is_main_process:
            atexit.register(self._console.flush_messages)
            self.snakemake.attach_console(self._console)
            self.snakemake.add_interrupt_callback(execution.kill_workers)

    # Declarations, which the Snakefile evaluates when it is parsed.

    def get_cache_path(self, pattern: str) -> str:
        """Return the path of `pattern`, which may have wildcards, in the cache directory."""
        return (self.plan.cache_directory / pattern).as_posix()

    def build_report_outputs(self) -> list[str]:
        """Return the paths of all result files, flagged for Snakemake's HTML report."""
        entries = build_report_entries(self.plan)
        return [
            report(str(path), **entries[path]) if path in entries else str(path)
            for path in self.plan.output_paths
        ]

    def select_dependencies(self, rule: str) -> Callable[[Any], list[Path]]:
        """Return a function from a job's wildcards to the artifacts of `rule` that it reads."""
        return lambda wildcards: [
            dependency.output_path
            for dependency in dict.fromkeys(self._get_job(wildcards.digest).dependencies)
            if dependency.rule == rule
        ]

    def build_resources(self, base_minutes: int = 5) -> dict[str, Callable[..., int]]:
        """Return the functions for `mem_mb` and `runtime`, since inputs may not exist yet."""
        return {
            "mem_mb": lambda wildcards, attempt: resources.estimate_memory_mb(
                self._get_job(wildcards.digest), attempt
            ),
            "runtime": lambda wildcards, attempt: resources.estimate_minutes(
                self._get_job(wildcards.digest), attempt, base_minutes
            ),
        }

    # Input functions, which Snakemake calls while it builds the DAG.

    def resolve_fetch_inputs(self, wildcards: Any) -> list[Path]:
        """Return the user's file of source `wildcards.key`, and force `fetch` if it is stale."""
        input_file = self.plan.inputs[wildcards.key]
        if not input_file.is_fetched():
            self.snakemake.force_job(input_file.fetch_path)
        # A declared input, because a rule of an enclosing workflow may write the file.
        return _select_declarable_paths([input_file.path] if input_file.is_user_file else [])

    def resolve_data_inputs(self, wildcards: Any) -> list[Path]:
        """Return the user's files that a `prepare` job reads, and the `fetch` outputs of others."""
        analysis_name = self._get_job(wildcards.digest).analysis_name
        return _select_declarable_paths(
            [
                input_file.path if input_file.is_user_file else input_file.fetch_path
                for input_file in self.plan.inputs_by_analysis[analysis_name]
            ]
        )

    def resolve_publish_inputs(self, fetch_checkpoint: Any) -> dict[str, list[Path]]:
        """Return the inputs of `publish` by the name of their rule, and force the stale jobs."""
        self._configure_run_once()
        input_paths = defaultdict(list)
        for input_file in filter(self._is_checkpoint_source, self.plan.inputs.values()):
            source, _, key = input_file.fetch_path.name.partition(".")
            # Raises until `fetch` has run; Snakemake then calls this function again.
            fetch_checkpoint.get(source=source, key=key)
            input_paths["fetch"].append(input_file.fetch_path)
        for job in dict.fromkeys(self.plan.output_jobs):
            input_paths[job.rule].append(job.output_path)
        if self.snakemake.is_main_process:
            execution.link_renamed_artifacts(self.plan)
            self._is_up_to_date = Publisher(self.plan).is_up_to_date()
            if not self._is_up_to_date:
                self._force_stale_jobs()
        return input_paths

    def _is_checkpoint_source(self, input_file: InputFile) -> bool:
        """Return whether the file's hash, and so the jobs' digests, are unknown until `fetch`."""
        return not input_file.source.path or (self.snakemake.is_module and input_file.is_user_file)

    def _configure_run(self) -> None:
        plan = self.plan
        self.snakemake.override_settings()
        self.snakemake.label_graph_by_names(plan.cache_directory)
        self.snakemake.add_report_callback(self._validate_report)
        if self.snakemake.is_scheduling_jobs:
            self.snakemake.preserve_output_times(plan.output_paths[0])
            table_count = sum(len(settings.estimator_specs) for settings in plan.analyses.values())
            figure_count = sum(map(len, plan.composites.values()))
            self._pool.start_workers(self.snakemake.core_count, table_count + figure_count)
            if not (plan.cache_directory / MANIFEST_FILE).exists():  # no need to wait for digests
                self._pool.preload_renderer(figure_count)

    def _force_stale_jobs(self) -> None:
        """Force `publish` and the jobs whose artifacts are corrupt."""
        self.snakemake.force_job(self.plan.cache_directory / MANIFEST_FILE)
        pending_figure_count = 0
        for job in self.plan.jobs_by_digest.values():
            if job.output_path.exists() and not job.artifact.has_valid_checksum():
                self.snakemake.force_job(job.output_path)
            elif job.rule == "figure" and not job.output_path.exists():
                pending_figure_count += 1
        self._pool.preload_renderer(pending_figure_count)

    def _validate_report(self) -> None:
        if not self._is_up_to_date:
            raise SystemExit(
                f"kdelib: {self.plan.results_directory} was not built here from the current config "
                "and data. Run snakemake without --report first."
            )

    def _get_job(self, digest: str) -> Job:
        """Return the job with `digest`. Exit if the plan has no such job."""
        with suppress(KeyError, FileNotFoundError):
            return self.plan.jobs_by_digest[digest]
        raise SystemExit(STALE_RUN_MESSAGE)

    # The actions of the rules. Each writes what it read and wrote, or its error, to `log_path`.

    def fetch_source(self, key: str, rule_name: str, log_path: str) -> None:
        """Run `fetch` for source `key`. Only `--forcerun` of `rule_name` repeats a download."""
        input_file = self.plan.inputs[key]
        refresh = self.snakemake.is_named_by_forcerun(rule_name, str(input_file.fetch_path))
        with self._wrap_job(log_path, [f"source: {input_file.source.name}"]) as log_lines:
            path = self._pool.run_task(partial(input_file.fetch_source, refresh))
            log_lines.append(f"file: {path}")

    def prepare_groups(self, digest: str, log_path: str) -> None:
        """Run the `prepare` job with `digest`, and precompute those that read the same files."""
        job = self._get_job(digest)
        with self._wrap_job(log_path, _describe_job(job)), self._read_lock:
            batch = [job]
            if self.snakemake.is_main_process:
                batch = execution.find_prepare_batch(self.plan, job)
            worker_batch = [batch_job.copy_for_worker() for batch_job in batch]
            self._pool.run_task(partial(execution.execute_prepare_batch, worker_batch))

    def run_job(self, digest: str, log_path: str) -> None:
        """Validate the limits of the job with `digest`, and run it."""
        job = self._get_job(digest)
        with self._wrap_job(log_path, _describe_job(job)):
            if job.validate_limits:
                self._run_task_once(job.validate_limits)
            task = partial(execution.execute_job, job.copy_for_worker())
            self._pool.run_task(task, is_figure=job.rule == "figure")

    def publish_results(self, log_path: str) -> None:
        """Publish all results, and prune the cache."""
        with self._wrap_job(log_path, [f"output: {self.plan.results_directory}"]) as log_lines:
            messages = Publisher(self.plan).publish_files()
            log_lines += messages
            self._console.add_messages(*messages)
            execution.prune_cache(self.plan)

    @contextmanager
    def _wrap_job(self, log_path: str, log_lines: list[str]) -> Iterator[list[str]]:
        """Write `log_lines` and the outcome to `log_path`, and expected errors to the console."""
        start_time = time.monotonic()
        try:
            if not (CACHE_ROOT / ".gitignore").exists():
                write_text_atomically(CACHE_ROOT / ".gitignore", "*\n")
            yield log_lines
            log_lines.append(f"finished in {time.monotonic() - start_time:.3f} s")
        except (KdelibError, OSError) as error:
            log_lines.append(f"failed: {_describe_error(error)}")
            self._console.add_error(_describe_error(error))
            raise WorkflowError(JOB_FAILED_MESSAGE) from None
        except Exception:
            log_lines.append(traceback.format_exc())
            raise
        finally:
            with suppress(OSError):  # a full disk must not hide the job's own error
                Path(log_path).write_text("\n".join([*log_lines, ""]), "utf-8", "replace")


def _load_workflow_plan(snakemake: SnakemakeAdapter, config: Mapping[str, Any]) -> Plan:
    if snakemake.is_module:
        # kdelib parses the file, because Snakemake's YAML parser reads 010 as 8 and 1.10 as 1.1.
        overrides = dict(config)
        config_path = overrides.pop("configfile", None)
        return load_plan([Path(config_path)] if config_path else [], overrides)
    atexit.register(gc.freeze)  # skips the collection of the libraries' objects at exit
    # Not through `configfile:`, which would merge config.yaml into a `--configfile`.
    plan = load_plan(snakemake.config_paths, snakemake.config_overrides)
    validate_local_inputs(plan)
    return plan


def _select_declarable_paths(paths: list[Path]) -> list[Path]:
    """Drop the paths in which Snakemake would expand wildcards. The digests still cover them."""
    return [path for path in paths if set("{}<>").isdisjoint(str(path))]


def _describe_job(job: Job) -> list[str]:
    input_paths = [dependency.output_path for dependency in job.dependencies]
    input_paths += [fingerprint.path for fingerprint in job.arguments.get("fingerprints", [])]
    input_lines = [f"input: {path}" for path in dict.fromkeys(input_paths)]
    return [*input_lines, f"output: {job.output_path}"]


def _describe_error(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return str(error)
