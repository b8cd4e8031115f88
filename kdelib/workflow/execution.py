"""Execution of jobs, in this process or in the worker pool, and upkeep of the cache."""

import gc
import multiprocessing
import os
import shutil
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import nullcontext, suppress
from importlib import import_module
from typing import TypeVar

from kdelib.config.section import Stage
from kdelib.config.settings import Settings
from kdelib.errors import KdelibError, prefix_errors
from kdelib.workflow.artifacts import Artifact, Job
from kdelib.workflow.jobs import build_prepare_output, read_input_files
from kdelib.workflow.manifest import MANIFEST_FILE
from kdelib.workflow.plan import Plan
from kdelib.workflow.report import CAPTION_DIRECTORY

T = TypeVar("T")

MAX_WORKERS = 16
"""Snakemake's scheduler cannot saturate more processes with jobs this short."""
_INTERRUPTED = threading.Event()


def execute_job(job: Job) -> None:
    """Call the function of `job`, and save its output to the job's artifact."""
    with prefix_errors(f"analysis {job.analysis_name!r}") if job.analysis_name else nullcontext():
        job.artifact.save(job.function())


def find_prepare_batch(plan: Plan, job: Job) -> list[Job]:
    """Return `job`, then the pending `prepare` jobs with the same files and reader options."""

    def get_read_key(prepare_job: Job) -> object:
        settings: Settings = prepare_job.arguments["settings"]
        return prepare_job.arguments["fingerprints"], settings.data.restrict_to_stage(Stage.CELLS)

    pending_jobs = (
        other
        for other in plan.jobs_by_digest.values()
        if other.rule == "prepare" and other is not job and not other.output_path.exists()
    )
    return [job, *(other for other in pending_jobs if get_read_key(other) == get_read_key(job))]


def execute_prepare_batch(batch: Sequence[Job]) -> None:
    """Execute the first job of `batch` and precompute the others, so that files are read once."""
    first_job = batch[0]
    is_precomputed = _get_precomputed_artifact(first_job).has_valid_checksum()
    if len(batch) > 1 and not is_precomputed:
        analyses = [job.arguments["settings"] for job in batch]
        # An error may belong to another analysis. Executed alone, a job raises only its own.
        with suppress(KdelibError):
            column_tables = read_input_files(first_job.arguments["fingerprints"], analyses)
            for job, columns, settings in zip(batch, column_tables, analyses, strict=True):
                _get_precomputed_artifact(job).save(build_prepare_output(columns, settings))
                is_precomputed = True  # `first_job` is saved first
    if is_precomputed:
        _get_precomputed_artifact(first_job).path.replace(first_job.output_path)
    else:
        execute_job(first_job)


def _get_precomputed_artifact(job: Job) -> Artifact:
    # Not at the output path, which Snakemake deletes when the job starts.
    return Artifact(job.output_path.with_name(f"{job.output_path.name}.early"))


def execute_plan(plan: Plan) -> list[Job]:
    """Without Snakemake, fetch the inputs of `plan` and run its pending jobs. Return those jobs."""
    for input_file in plan.inputs.values():
        if not input_file.is_fetched():
            input_file.fetch_source()
    link_renamed_artifacts(plan)
    pending_jobs = [
        job for job in plan.jobs_by_digest.values() if not job.artifact.has_valid_checksum()
    ]
    completed_validations = set()
    for job in pending_jobs:
        if job.validate_limits and job.validate_limits not in completed_validations:
            completed_validations.add(job.validate_limits)
            job.validate_limits()
        execute_job(job)
    return pending_jobs


def link_renamed_artifacts(plan: Plan) -> None:
    """Link each missing artifact to one with the same digest, so that a new name costs no job."""
    paths_by_digest = {
        Artifact(path).identity: path for path in plan.cache_directory.glob("*/[!.]*")
    }
    for digest, job in plan.jobs_by_digest.items():
        if digest in paths_by_digest and not job.output_path.exists():
            with suppress(OSError):  # on a file system without hard links, the job runs
                job.output_path.hardlink_to(paths_by_digest[digest])


def prune_cache(plan: Plan) -> None:
    """Delete the artifacts, logs and temporary files in the cache that `plan` does not use."""
    used_paths = {job.output_path for job in plan.jobs_by_digest.values()}
    used_paths |= {input_file.fetch_path for input_file in plan.inputs.values()}
    log_names = ["publish", *(f"{path.parent.name}.{path.name}" for path in used_paths)]
    used_paths |= {plan.cache_directory / "logs" / f"{name}.log" for name in log_names}
    used_paths.add(plan.cache_directory / MANIFEST_FILE)
    for path in set(plan.cache_directory.glob("*/*")) - used_paths:
        # `fetch` records the version of each source, also of one that the config no longer has.
        if path.parent.name in ("fetch", CAPTION_DIRECTORY):
            continue
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)


class WorkerPool:
    """Long-lived processes that execute the jobs, so that `--cores` gives real parallelism.

    A figure goes to the first idle worker, and any other task to the last. Worker 0 takes only
    figures, so its import of matplotlib delays no table. Without workers, tasks run in the caller.
    """

    def __init__(self) -> None:
        self._workers: list[ProcessPoolExecutor] = []
        self._idle_indices: set[int] = set()
        self._idle_changed = threading.Condition()

    def start_workers(self, core_count: int, job_count: int) -> None:
        """Start once, before any job: a fork while a thread starts a subprocess can deadlock."""
        if self._workers:
            return
        worker_count = 1 + min(core_count, job_count, os.cpu_count() or 1, MAX_WORKERS)
        # A fork inherits the imports of Snakemake's process, but is safe only on Linux.
        context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        for index in range(worker_count):
            worker = ProcessPoolExecutor(1, context, initializer=_initialize_worker)
            worker.submit(os.getpid)  # the executor starts its process only on demand
            self._workers.append(worker)
            self._idle_indices.add(index)

    def preload_renderer(self, figure_count: int) -> None:
        """Import the rendering code in the workers that will draw `figure_count` figures."""
        for worker in self._workers[:-1][:figure_count]:
            worker.submit(_import_and_freeze, "kdelib.figures.rendering")

    def run_task(self, task: Callable[[], T], is_figure: bool = False) -> T:
        """Call `task` in a worker, and return its result."""
        with self._idle_changed:
            if not self._workers:
                return task()  # under the lock, because threads share matplotlib's settings
            eligible_indices = self._idle_changed.wait_for(
                lambda: self._idle_indices if is_figure else self._idle_indices - {0}
            )
            index = min(eligible_indices) if is_figure else max(eligible_indices)
            self._idle_indices.remove(index)
        try:
            return self._workers[index].submit(task).result()
        except BrokenProcessPool:
            if _INTERRUPTED.is_set():
                raise KeyboardInterrupt from None
            raise KdelibError(
                "A job's process was killed, most likely for lack of memory. "
                "Run with fewer --cores, or on a larger machine."
            ) from None
        finally:
            with self._idle_changed:
                self._idle_indices.add(index)
                self._idle_changed.notify_all()


def kill_workers() -> None:
    """Kill all workers without waiting, which is safe because jobs write atomically."""
    _INTERRUPTED.set()
    for process in multiprocessing.active_children():
        process.kill()


def _import_and_freeze(module_name: str) -> None:
    import_module(module_name)
    gc.freeze()  # otherwise every garbage collection scans the module's objects


def _initialize_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent calls `kill_workers`
    parent = multiprocessing.parent_process()

    def exit_with_parent() -> None:
        assert parent
        parent.join()
        os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()
