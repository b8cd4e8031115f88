"""A run changes all of the results or none, and only the files that differ and are kdelib's."""

import contextlib
import itertools
import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kdelib import KdelibError
from kdelib.workflow import publishing
from kdelib.workflow.commit import commit_files, recover_commit

from datasets import REPOSITORY_ROOT
from projects import LOW_DPI_FIGURE, Project

DATA_SECTION = {"source": "a.csv", "column": "x"}
TWO_ANALYSES = {"one": {}, "two": {"data": {"column": "y"}}}
CSV_TEXTS = ["x,y\n1,2\n2,3\n4,7\n", "x,y\n1,2\n2,5\n9,7\n"]


class Killed(BaseException):
    """Stands for SIGKILL: from then on, no file is renamed or deleted, even by a handler."""


@contextlib.contextmanager
def inject_fault(fault, operation_index):
    """Make the rename or deletion with `operation_index` raise `fault`: `Killed` or `OSError`."""
    counter = itertools.count()

    def wrap_operation(operation):
        def call_or_fail(*arguments, **options):
            index = next(counter)
            if index == operation_index or (fault is Killed and index > operation_index):
                raise fault("injected")
            return operation(*arguments, **options)

        return call_or_fail

    def commit_in_process(command, input, **_options):
        journal, root, staged, obsolete = json.loads(input)
        staged_paths = {Path(target): Path(source) for target, source in staged}
        commit_files(Path(journal), Path(root), staged_paths, list(map(Path, obsolete)))
        return subprocess.CompletedProcess(command, 0)

    with pytest.MonkeyPatch.context() as patch, contextlib.suppress(fault):
        for name in ("rename", "replace", "unlink", "rmdir"):
            patch.setattr(os, name, wrap_operation(getattr(os, name)))
        patch.setattr(publishing.subprocess, "run", commit_in_process)
        yield


def read_tree(directory):
    """Return the text of each file below `directory`, and None for each directory, by path."""
    return {
        path.relative_to(directory).as_posix(): path.read_text() if path.is_file() else None
        for path in directory.rglob("*")
    }


@pytest.mark.parametrize("recovery_index", [0, 1, 2, 4])
@pytest.mark.parametrize("operation_index", range(10))
def test_commit_is_all_or_none_wherever_it_and_its_recovery_stop(
    tmp_path, operation_index, recovery_index
):
    old_files = {"a": "1", "d/b": "2", "gone/c": "3", "mine": "4"}
    new_files = {"a": "5", "d/b": "6", "e/f": "7"}
    for directory_name, files in (("results", old_files), ("stage", new_files)):
        for name, text in files.items():
            (tmp_path / directory_name / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / directory_name / name).write_text(text)
    root = tmp_path / "results"
    old_tree = read_tree(root)
    new_tree = read_tree(tmp_path / "stage") | {"mine": "4"}
    staged_paths = {root / name: tmp_path / "stage" / name for name in new_files}
    journal_path = tmp_path / "journal"
    with inject_fault(Killed, operation_index):
        commit_files(journal_path, root, staged_paths, [root / "gone/c"])
    rename_count = 9  # three to stage, three outgoing and three incoming
    with inject_fault(Killed, recovery_index):
        recover_commit(journal_path)
    recover_commit(journal_path)
    assert read_tree(root) == (old_tree if operation_index < rename_count else new_tree)
    assert not journal_path.exists()


CONFIGS = [
    {"estimates": {"bandwidth": [1, 2]}},
    {"estimates": {"bandwidth": [2, 3]}, "analyses": TWO_ANALYSES},
    {"analyses": {"two": {}, "three": {"grid": {"points": 9}}}},
    {"analyses": {"one": {}, "two": {"grid": {"min": 500, "max": 600}}}},  # the second one fails
]
RUNS = st.tuples(
    st.integers(0, len(CONFIGS) - 1),
    st.sampled_from(CSV_TEXTS),
    st.sampled_from([Killed, Killed, OSError]),
    st.integers(0, 160),
)


def configure_project(project, config_index, csv_text):
    """Write `csv_text` and the entry of `CONFIGS` at `config_index` to `project`."""
    project.write_file("a.csv", csv_text)
    project.write_config(**{"data": DATA_SECTION, "grid": {"points": 20}} | CONFIGS[config_index])


@pytest.fixture(scope="module")
def clean_results(tmp_path_factory):
    """Return the files of a clean run, or None if it fails, by (config index, CSV text)."""
    results = {}
    for key in itertools.product(range(len(CONFIGS)), CSV_TEXTS):
        project = Project(tmp_path_factory.mktemp("clean") / "project")
        configure_project(project, *key)
        with contextlib.suppress(KdelibError):
            project.run_in_process()
        results[key] = project.read_results() or None
    assert sum(files is None for files in results.values()) == len(CSV_TEXTS)
    return results


@pytest.mark.slow
@settings(max_examples=20)
@given(runs=st.lists(RUNS, min_size=2, max_size=5))
def test_results_equal_a_clean_run_after_any_edits_failures_and_kills(
    tmp_path_factory, clean_results, runs
):
    project = Project(tmp_path_factory.mktemp("property") / "project")
    before = {}
    for config_index, csv_text, fault, operation_index in runs:
        configure_project(project, config_index, csv_text)
        with inject_fault(fault, operation_index), contextlib.suppress(KdelibError):
            project.run_in_process()
        project.write_file("config.yaml", "invalid: config")
        with pytest.raises(KdelibError):
            project.run_in_process()
        assert project.read_results() in (before, clean_results[config_index, csv_text])
        before = project.read_results()
    configure_project(project, 1, CSV_TEXTS[0])
    project.run_in_process()
    assert project.read_results() == clean_results[1, CSV_TEXTS[0]]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("signal_number", "reaches_commit", "is_committed"),
    [(signal.SIGKILL, False, True), (signal.SIGTERM, True, True), (signal.SIGKILL, True, False)],
    ids=["kill the run", "terminate every process", "kill every process"],
)
def test_signal_between_renames_leaves_whole_results(
    project, tmp_path, signal_number, reaches_commit, is_committed
):
    configure_project(project, 1, CSV_TEXTS[0])
    project.run_in_process()
    before = project.read_results()
    package = shutil.copytree(REPOSITORY_ROOT / "kdelib", tmp_path / "code" / "kdelib")
    commit_path = package / "workflow/commit.py"
    statement = 'path.replace(_get_temporary_path(path, "old"))'
    groups = "[run_group, 0]" if reaches_commit else "[run_group]"
    kill_statement = f"[os.killpg(group, {signal_number:d}) for group in {groups}]"
    commit_path.write_text(
        "import os\nrun_group = os.getpgid(os.getppid())\n"
        + commit_path.read_text().replace(
            statement, f"{statement}; path == outgoing_paths[2] and {kill_statement}"
        )
    )
    configure_project(project, 2, CSV_TEXTS[1])
    env = os.environ | {"PYTHONPATH": str(package.parent)}
    process = subprocess.run(
        project.build_command(), env=env, capture_output=True, start_new_session=True
    )
    assert process.returncode != 0
    if not is_committed:
        assert project.read_results() != before
        project.write_file("config.yaml", "invalid: config")
        project.run_snakemake(expect_success=False)
        assert project.read_results() == before
        return
    wait_until(lambda: not any(project.directory.glob(".kdelib/*/publish/journal")))
    reference = Project(tmp_path / "clean")
    configure_project(reference, 2, CSV_TEXTS[1])
    reference.run_in_process()

    def read_comparable_results(project):
        # The provenances differ in their code digests.
        return {
            name: json.loads(content)["outputs"] if "provenance" in name else content
            for name, content in project.read_results().items()
        }

    assert read_comparable_results(project) == read_comparable_results(reference)


def wait_until(predicate, timeout_seconds=60):
    """Poll until `predicate()` is true."""
    deadline = time.monotonic() + timeout_seconds
    while not predicate():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_files_of_a_commit_without_journal_are_removed(project):
    project.build_results()
    before = project.read_results()
    project.write_file("results/densities/.gaussian_1.csv.kdelib-old", "left by release 0.2.0")
    project.build_results()
    assert project.read_results() == before


@pytest.mark.slow
def test_failed_figure_of_second_analysis_leaves_first_unchanged(project):
    project.write_file("a.csv", CSV_TEXTS[0])
    project.write_config(data=DATA_SECTION, analyses=TWO_ANALYSES)
    project.run_in_process()
    before = project.read_results()
    project.write_file("a.csv", CSV_TEXTS[1])
    second = TWO_ANALYSES["two"] | {"figures": [LOW_DPI_FIGURE | {"font": "Arail"}]}
    project.write_config(data=DATA_SECTION, analyses=TWO_ANALYSES | {"two": second})
    stdout = project.run_snakemake("--keep-going", expect_success=False)
    assert "font 'Arail' is not installed" in stdout.splitlines()[-1]
    assert (project.job_counts["manuscript"], project.read_results()) == (1, before)


DOWNSTREAM_RULES = """
rule paper:
    input: rules.results.input, "table.2", "summary.2"

rule copy_table:
    input: "results/densities/gaussian_2.csv"
    output: "table.1"
    shell: "cp {input} {output}"

rule copy_summary:
    input: "results/summary.csv"
    output: "summary.1"
    shell: "cp {input} {output}"

rule copy_again:
    input: "{name}.1"
    output: "{name}.2"
    shell: "cp {input} {output}"
"""


@pytest.mark.slow
def test_unchanged_files_keep_their_times_and_their_downstream_rules_do_not_run(project):
    def read_times():
        paths = {name: project.results_directory / name for name in project.read_results()}
        return {name: path.stat().st_mtime_ns for name, path in paths.items()}

    project.write_file("Snakefile", Path("Snakefile").read_text() + DOWNSTREAM_RULES)
    project.write_config()
    project.run_snakemake("paper")
    before = project.read_results()
    times = read_times()
    project.write_config(estimates={"bandwidth": [2, 3]})
    project.run_snakemake("paper")
    after = project.read_results()
    unchanged_names = {name for name in before if before[name] == after[name]}
    assert {"densities/gaussian_2.csv", "references.bib"} <= unchanged_names
    assert {name for name, _ in times.items() & read_times().items()} == unchanged_names
    rules = ("copy_table", "copy_summary", "copy_again")
    assert [project.job_counts[rule] for rule in rules] == [0, 1, 1]
    assert Path("summary.2").read_bytes() == after["summary.csv"]
    assert "Nothing to be done" in project.run_snakemake("paper")


@pytest.mark.parametrize("name", ["references.bib", "provenance.json", "densities/gaussian_2.csv"])
@pytest.mark.parametrize("had_results", [False, True])
def test_file_that_kdelib_never_wrote_stops_the_run(project, name, had_results):
    if had_results:
        project.build_results()
        shutil.rmtree(project.results_directory)
    project.write_file(f"results/{name}", "mine")
    with pytest.raises(KdelibError, match=f"{name}: kdelib did not write this.* is unchanged"):
        project.build_results()
    assert project.read_results() == {name: b"mine"}


def test_new_output_does_not_replace_file_beside_earlier_results(project):
    project.build_results()
    project.write_file("results/densities/gaussian_3.csv", "mine")
    before = project.read_results()
    with pytest.raises(KdelibError, match="kdelib did not write this"):
        project.build_results(estimates={"bandwidth": 3})
    assert project.read_results() == before


@pytest.mark.slow
@pytest.mark.parametrize(
    "lost_record", ["results/provenance.json", ".kdelib/work/publish/manifest.json"]
)
def test_either_record_identifies_earlier_results(project, tmp_path, lost_record):
    project.build_results()
    project.write_file(lost_record, "<<<<<<< HEAD")
    project.build_results(estimates={"bandwidth": 3})
    reference = Project(tmp_path / "clean")
    reference.build_results(estimates={"bandwidth": 3})
    assert project.read_results() == reference.read_results()


@pytest.mark.slow
@pytest.mark.parametrize("output", ["results", "."])
def test_recursive_pattern_does_not_match_results(project, output):
    project.write_file("runs/a.csv", "x\n1\n2\n")
    project.write_file("b.csv", "x\n4\n")
    data = {"source": "**/*.csv", "column": "x"}
    project.write_config(data=data, output=output)
    project.run_in_process()
    assert project.run_in_process() == ""
    shutil.rmtree(".kdelib")
    project.run_in_process()
    project.write_config(data=data, output="other")
    project.run_in_process()
    for directory in (output, "other"):
        assert project.read_table(project.directory / directory / "summary.csv").n[0] == 3
