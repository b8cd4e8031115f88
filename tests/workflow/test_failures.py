"""A run that fails or is interrupted leaves the results unchanged or completely updated."""

import os
import re
import resource
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import psutil
import pytest

from kdelib import KdelibError
from kdelib.workflow.execution import execute_job
from kdelib.workflow.plan import load_plan

from projects import LOW_DPI_FIGURE, MINIMAL_CONFIG, Project

DATA_SECTION = {"source": "a.csv", "column": "x"}
SLOW_SETTINGS = {"estimates": {"bandwidth": list(range(1, 25))}, "grid": {"points": 60_000}}


def run_baseline(project):
    """Run a valid config, and return the result files."""
    project.write_file("a.csv", "x\n1\n2\n4\n")
    project.write_config(data=DATA_SECTION, figures=[LOW_DPI_FIGURE])
    project.run_in_process()
    return project.read_results()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rows", "edit", "cause"),
    [
        (
            "1\n2\n4",
            {"figures": [LOW_DPI_FIGURE | {"font": "Arail"}]},
            "font 'Arail' is not installed",
        ),
        (
            "1\n2\n9",
            {"figures": [LOW_DPI_FIGURE | {"font": "Arail"}]},
            "font 'Arail' is not installed",
        ),
        ("1\n2\n4", {"grid": {"min": 500, "max": 600}}, "holds no mass"),
        ("1\ntwo", {}, "a.csv: column 'x': row 3: 'two'"),
    ],
)
def test_failure_prints_cause_last_and_changes_nothing(project, rows, edit, cause):
    before = run_baseline(project)
    project.write_file("a.csv", f"x\n{rows}\n")
    project.write_config(**{"data": DATA_SECTION, "figures": [LOW_DPI_FIGURE]} | edit)
    stdout = project.run_snakemake(expect_success=False)
    assert cause in stdout.splitlines()[-1]
    assert "Error" not in stdout
    assert project.read_results() == before
    assert run_baseline(project) == before


@pytest.mark.slow
def test_failure_in_job_subprocess_prints_cause_last(project):
    project.write_config(grid={"min": 500, "max": 600})
    assert (
        "holds no mass"
        in project.run_snakemake("--workflow-profile", "none", expect_success=False).splitlines()[
            -1
        ]
    )


@pytest.mark.slow
def test_full_disk_leaves_results_unchanged(project):
    before = run_baseline(project)
    project.write_config(data=DATA_SECTION, figures=[LOW_DPI_FIGURE], grid={"points": 20_000})
    process = subprocess.run(
        project.build_command(),
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000)),
    )
    assert (process.returncode, project.read_results()) == (1, before)
    last_line = process.stderr.splitlines()[-1]
    assert re.fullmatch(
        r"kdelib: \.kdelib/\w+/density/x\.gaussian_2\.\w+: File too large\.", last_line
    )


def test_directory_at_output_path_leaves_results_unchanged(project):
    before = run_baseline(project)
    project.write_file("results/figures/density.svg/mine", "mine")
    project.write_config(
        data=DATA_SECTION, figures=[LOW_DPI_FIGURE | {"formats": "svg"}], grid={"points": 9}
    )
    with pytest.raises(KdelibError, match="results is unchanged"):
        project.run_in_process()
    assert project.read_results() == before | {"figures/density.svg/mine": b"mine"}


def test_subdirectory_may_be_symlink_to_another_file_system(project):
    if not Path("/dev/shm").is_dir():
        pytest.skip("needs a second file system")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as link_target:
        project.results_directory.mkdir()
        (project.results_directory / "densities").symlink_to(link_target)
        for bandwidth in (2, 3):
            project.build_results(estimates={"bandwidth": bandwidth})
        assert [path.name for path in Path(link_target).iterdir()] == ["gaussian_3.csv"]


@pytest.mark.slow
def test_keep_going_computes_valid_analysis_of_shared_file_but_publishes_nothing(project):
    data = project.write_data({"x": [1, 2], "y": [1, "oops"]})
    project.write_config(data=data, analyses={"good": {}, "bad": {"data": {"column": "y"}}})
    assert (
        "analysis 'bad'"
        in project.run_snakemake("--keep-going", expect_success=False).splitlines()[-1]
    )
    assert (project.job_counts["summary"], project.read_results()) == (1, {})
    (log_path,) = project.directory.glob(".kdelib/*/logs/prepare.bad.*.log")
    assert "failed: analysis 'bad': data.csv: column 'y': row 3" in log_path.read_text()


def test_figure_job_validates_limits_when_tables_exist(project):
    data = project.write_data({"x": range(202), "g": 2 * list(range(101))}, group="g")
    plan = load_plan([], MINIMAL_CONFIG | {"data": data, "figures": [{"kind": "facets"}]})
    with pytest.raises(KdelibError, match="100 panels"):
        for job in plan.jobs_by_digest.values():
            execute_job(job)


def interrupt_run(project, is_ready, signal_number):
    """Start a run, signal its process group once `is_ready()`, and return its child processes.

    If `signal_number` is None, kill only the main process.
    """
    with subprocess.Popen(
        project.build_command(), stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        while not is_ready():
            assert process.poll() is None, "the run exited before the signal"
        children = psutil.Process(process.pid).children(recursive=True)
        if signal_number:
            os.killpg(process.pid, signal_number)
        else:
            process.kill()
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode != 0
    while any(child.is_running() and child.status() != "zombie" for child in children):
        time.sleep(0.01)
    return children


@pytest.mark.slow
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL, None], ids=str)
def test_interrupted_run_leaves_no_process_and_next_run_resumes(project, tmp_path, signal_number):
    before = run_baseline(project)
    project.write_config(**SLOW_SETTINGS)

    def count_density_artifacts():
        return len(list(project.directory.glob(".kdelib/*/density/[!.]*")))

    assert interrupt_run(project, lambda: count_density_artifacts() > 2, signal_number)
    assert project.read_results() == before
    finished_count = count_density_artifacts()
    assert finished_count < 20
    if signal_number != signal.SIGINT:
        project.run_snakemake("--unlock")
    project.run_snakemake()
    assert project.job_counts["density"] >= 24 - finished_count
    reference = Project(tmp_path / "clean")
    reference.build_results(**SLOW_SETTINGS)
    assert project.read_results() == reference.read_results()


@pytest.mark.slow
@pytest.mark.parametrize(
    "corrupt",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: b"<<<<<<< HEAD\n" + content + b"=======\n>>>>>>> theirs\n",
    ],
    ids=["empty", "truncated", "conflicted"],
)
def test_corrupt_cache_files_are_rebuilt(project, server, corrupt):
    data = {"source": f"http://{server.address}/g.csv", "column": "waiting"}
    project.write_config(data=data, figures=[LOW_DPI_FIGURE])
    project.run_in_process()
    before = project.read_results()
    for path in [path for path in project.directory.glob(".kdelib/*/*/*") if path.is_file()]:
        if path.suffix != ".sha256":
            path.write_bytes(corrupt(path.read_bytes()))
        path.with_name("._" + path.name).write_bytes(b"\0\5\26\7")
    (project.results_directory / "summary.csv").unlink()
    project.run_snakemake()
    assert (project.read_results(), len(server.requests)) == (before, 2)


def test_checksum_detects_single_bit_flip(project):
    project.build_results()
    (job,) = project.plan.get_density_jobs("").values()
    content = bytearray(job.output_path.read_bytes())
    assert job.artifact.has_valid_checksum()
    content[len(content) // 2] ^= 1
    job.output_path.write_bytes(content)
    assert not job.artifact.has_valid_checksum()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("group_count", "settings", "limit"),
    [
        (500, {"grid": {"points": 1_000_000}}, "groups × points × estimates"),
        (
            101,
            {"estimates": {"bandwidth": list(range(1, 21))}, "figures": [{"kind": "facets"}]},
            "100 panels",
        ),
    ],
)
def test_size_limit_is_validated_before_density_jobs(project, group_count, settings, limit):
    data = project.write_data(
        {"x": range(2 * group_count), "g": 2 * list(range(group_count))}, group="g"
    )
    project.write_config(data=data, **settings)
    assert limit in project.run_snakemake(expect_success=False).splitlines()[-1]
    assert not list(project.directory.glob(".kdelib/*/density/*"))
