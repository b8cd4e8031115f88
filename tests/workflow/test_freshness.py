"""After any edit, the outputs equal those of a clean run, and unaffected jobs do not rerun."""

import contextlib
import hashlib
import json
import os
import re
import shutil

import pandas as pd
import pytest

from kdelib.workflow import inputs
from kdelib.workflow.execution import execute_plan
from kdelib.workflow.plan import load_plan
from kdelib.workflow.publishing import Publisher

from datasets import REPOSITORY_ROOT
from projects import LOW_DPI_FIGURE, MINIMAL_CONFIG, Project

DATA_SECTION = {"source": "a.csv", "column": "x", "group": "g"}
CSV_TEXT = "x,y,g\n1,1,a\n2,3,a\n4,4,b\n"
BASE_CONFIG = {
    "data": DATA_SECTION,
    "estimates": {"kernel": "gaussian", "bandwidth": [1, 2]},
    "figures": [LOW_DPI_FIGURE],
}
GROUP_STYLE = {"title": "G", "names": {"a": "A"}, "colors": {"a": "red"}}
# name: (config changes, expected number of density jobs, expected number of figure jobs)
EDITS = {
    "bandwidth": ({"estimates": {"kernel": "gaussian", "bandwidth": [1, 3]}}, 1, 1),
    "label": ({"data": DATA_SECTION | {"label": "New"}, "groups": {"g": GROUP_STYLE}}, 0, 1),
    "grid": ({"grid": {"points": 50}}, 2, 1),
    "format": ({"figures": [LOW_DPI_FIGURE | {"formats": ["svg"]}]}, 0, 1),
    "analyses": ({"analyses": {"one": {}, "two": {"figures": []}}}, 0, 1),
}


def run_baseline(project, **edit):
    """Build `BASE_CONFIG | edit`, and return `project`. It has no metadata of Snakemake's."""
    project.write_file("a.csv", CSV_TEXT)
    project.write_config(**BASE_CONFIG | edit)
    project.run_in_process()
    return project


def build_reference_outputs(tmp_path, content=CSV_TEXT, **edit):
    """Return the result files of `BASE_CONFIG | edit` on `content` in a new project."""
    project = Project(tmp_path / "clean")
    project.write_file("a.csv", content)
    with contextlib.chdir(project.directory):
        project.build_results(**BASE_CONFIG | edit)
    return project.read_results()


@pytest.mark.slow
@pytest.mark.parametrize("edit", EDITS)
def test_edit_and_revert_rerun_only_affected_jobs(project, tmp_path, edit):
    changes, density_count, figure_count = EDITS[edit]
    before = run_baseline(project).read_results()
    project.write_config(**BASE_CONFIG | changes)
    project.run_snakemake()
    assert [project.job_counts[rule] for rule in ("prepare", "density", "figure")] == [
        0,
        density_count,
        figure_count,
    ]
    assert project.read_results() == build_reference_outputs(tmp_path, **changes)
    project.write_config(**BASE_CONFIG)
    project.run_in_process()
    assert project.read_results() == before
    assert sorted(path.name for path in project.results_directory.iterdir() if path.is_dir()) == [
        "densities",
        "figures",
    ]
    assert len(list(project.directory.glob(".kdelib/*/density/*"))) == 2


@pytest.mark.slow
def test_edit_to_one_analysis_does_not_rerun_others(project):
    run_baseline(project, analyses={"one": {}, "two": {"data": {"label": "Two"}}})
    project.write_config(**BASE_CONFIG, analyses={"one": {}, "two": {"data": {"column": "y"}}})
    stdout = project.run_in_process()
    assert [project.job_counts[rule] for rule in ("prepare", "density", "figure")] == [1, 2, 1]
    assert "results/two/figures/density.png" in stdout
    assert "results/one" not in stdout


@pytest.mark.slow
@pytest.mark.parametrize("has_metadata", [True, False])
def test_source_replaced_by_older_file_triggers_rerun(project, tmp_path, has_metadata):
    run_baseline(project)
    if has_metadata:
        project.run_snakemake("--forceall")
    project.write_file("a.csv", CSV_TEXT + "5,5,b\n")
    os.utime(project.directory / "a.csv", (0, 0))
    project.run_snakemake()
    assert project.read_results() == build_reference_outputs(tmp_path, CSV_TEXT + "5,5,b\n")
    os.utime(project.directory / "a.csv")
    assert "Nothing to be done" in project.run_snakemake()


def test_change_to_any_glob_match_triggers_rerun(project):
    project.write_config(data={"source": "runs/*.csv", "column": "x"})
    actual = []
    for name, content in [("a", "x\n1\n"), ("b", "x\n2\n3\n"), ("a", "x\n1\n4\n"), ("b", None)]:
        file = project.directory / f"runs/{name}.csv"
        if content:
            project.write_file(file, content)
        else:
            file.unlink()
        project.run_in_process()
        provenance = json.loads(project.read_results()["provenance.json"])
        names = [source["name"] for source in provenance.get("sources") or [provenance["source"]]]
        actual.append((project.read_table("summary.csv").n[0], names))
    both_names = ["runs/a.csv", "runs/b.csv"]
    assert actual == [(1, both_names[:1]), (3, both_names), (4, both_names), (2, both_names[:1])]


@pytest.mark.slow
def test_named_target_updates_all_results(project, tmp_path):
    analyses = {"one": {}, "two": {"data": {"column": "y"}}}
    before = run_baseline(project, analyses=analyses).read_results()
    target = "results/one/densities/gaussian_1.csv"
    edit = {"analyses": analyses, "grid": {"points": 50}}
    project.write_config(**BASE_CONFIG | edit)
    project.run_snakemake(target)
    assert project.read_results() == build_reference_outputs(tmp_path, **edit) != before
    assert "Nothing to be done" in project.run_snakemake(target)
    project.write_config(**BASE_CONFIG, analyses=analyses)
    project.run_in_process()
    assert project.read_results() == before


@pytest.mark.slow
def test_code_edit_reruns_dependent_jobs(project, tmp_path):
    package = shutil.copytree(REPOSITORY_ROOT / "kdelib", tmp_path / "code" / "kdelib")
    env = {"PYTHONPATH": str(package.parent)}
    run_baseline(project)
    for file, density_count in [("figures/rendering.py", 0), ("core/arrays.py", 2)]:
        shutil.rmtree(project.directory / ".snakemake", ignore_errors=True)
        (package / file).write_text((package / file).read_text() + "# edited\n")
        project.run_snakemake(env=env)
        assert (project.job_counts["density"], project.job_counts["figure"]) == (density_count, 1)


@pytest.mark.slow
def test_edited_output_is_backed_up_and_rebuilt_except_in_dry_run(project):
    before = run_baseline(project).read_results()
    edits = {"densities/gaussian_1.csv": b"mine", "figures/density.caption.md": b"my own"}
    edits["provenance.json"] = before["provenance.json"].replace(b'"a.csv"', b'"b.csv"')
    for name, content in edits.items():
        (project.results_directory / name).write_bytes(content)
        os.utime(project.results_directory / name, (0, 0))
    stdout = project.run_snakemake("--dry-run")
    assert "publish" in stdout
    assert "made again" not in stdout
    assert project.read_results() == before | edits
    assert not (project.directory / ".snakemake/kdelib").exists()

    assert "not as kdelib wrote it" in project.run_snakemake()
    assert (project.read_results(), project.job_counts["density"]) == (before, 0)
    backup_paths = project.directory.glob(".snakemake/kdelib/replaced/*")
    assert {path.read_bytes() for path in backup_paths} == {*edits.values()}


def test_unmanaged_files_are_kept(project):
    project.build_results(estimates={"bandwidth": [1, 2, 3]}, analyses={"old": {}})
    project.write_file("results/old/densities/mine.csv", "mine")
    project.write_file("results/old/densities/gaussian_2.csv", "edited")
    project.write_file("results/other/provenance.json", '{"analysis": "", "outputs": {}}')
    source = {"source": "results/old/densities/gaussian_3.csv", "column": "x"}
    stdout = project.build_results(data=source)
    assert [name for name in sorted(project.read_results()) if name.startswith("o")] == [
        "old/densities/gaussian_2.csv",
        "old/densities/gaussian_3.csv",
        "old/densities/mine.csv",
        "other/provenance.json",
    ]
    assert re.search("removed: .*gaussian_1.csv", stdout)


@pytest.mark.parametrize("absolute", [False, True])
def test_provenance_cannot_delete_file_outside_its_directory(project, absolute):
    project.build_results()
    project.write_file("mine.txt", "mine")
    name = str(project.directory / "mine.txt") if absolute else "../mine.txt"
    sha256 = hashlib.sha256(b"mine").hexdigest()
    project.write_file("results/provenance.json", json.dumps({"outputs": {name: sha256}}))
    project.write_file(
        "results/.kdelib/outputs/a.json", json.dumps({"path": name, "sha256": sha256})
    )
    project.build_results()
    assert (project.directory / "mine.txt").read_text() == "mine"


def test_each_edit_of_an_output_gets_separate_backup(project):
    project.build_results()
    for text in ("first", "second"):
        project.write_file("results/methods.md", text)
        project.build_results()
    backup_paths = project.directory.glob(".snakemake/kdelib/replaced/*methods.md")
    assert sorted(path.read_text() for path in backup_paths) == ["first", "second"]


def test_figure_colors_depend_on_groups_of_other_analyses(project):
    project.write_file("few.csv", "x,g\n1,b\n2,b\n")
    analyses = {
        "all": {"data": DATA_SECTION, "figures": []},
        "few": {
            "data": DATA_SECTION | {"source": "few.csv"},
            "figures": [LOW_DPI_FIGURE | {"formats": "svg"}],
        },
    }
    actual = []
    for first_group in "ab":
        project.write_file("a.csv", f"x,g\n1,{first_group}\n2,b\n")
        project.build_results(analyses=analyses)
        svg = project.read_results()["few/figures/density.svg"].decode()
        actual.append([color for color in ("#0072b2", "#d55e00") if color in svg])
    assert actual == [["#d55e00"], ["#0072b2"]]


def test_provenance_records_hash_of_data_as_read(project):
    plan = load_plan([], MINIMAL_CONFIG | {"data": project.write_data({"x": [1, 2]})})
    expected_sha256 = hashlib.sha256((project.directory / "data.csv").read_bytes()).hexdigest()
    execute_plan(plan)
    project.write_data({"x": [1, 2, 3]})
    Publisher(plan).publish_files()
    assert (
        json.loads(project.read_results()["provenance.json"])["source"]["sha256"] == expected_sha256
    )


def test_edited_provenance_of_removed_analysis_does_not_force_reruns(project):
    project.build_results(analyses={"a": {}, "b": {}})
    provenance = json.loads(project.read_results()["b/provenance.json"])
    project.write_file("results/b/provenance.json", json.dumps(provenance | {"mine": 1}))
    project.build_results(analyses={"a": {}})
    assert Publisher(project.plan).is_up_to_date()


def test_urls_that_differ_after_semicolon_are_separate_downloads(project, server):
    data = {
        name: {"source": f"http://{server.address}/d.csv;y={name}", "column": "waiting"}
        for name in "ab"
    }
    project.build_results(analyses={name: {"data": section} for name, section in data.items()})
    assert [path for path, _ in server.requests] == ["/d.csv;y=a", "/d.csv;y=b"]


@pytest.mark.parametrize(("file", "is_reread"), [("a.dta", True), ("a.csv", False)])
def test_optional_reader_upgrade_reruns_only_its_formats(project, monkeypatch, file, is_reread):
    project.write_file("a.csv", "x\n1\n")
    pd.DataFrame({"x": [1.0]}).to_stata("a.dta")
    settings = {"data": {"source": file, "column": "x"}}
    before = load_plan([], settings).get_prepare_job("").output_path
    monkeypatch.setattr(inputs, "version", lambda _name: "99")
    assert (load_plan([], settings).get_prepare_job("").output_path != before) == is_reread
