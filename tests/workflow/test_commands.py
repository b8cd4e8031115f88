"""`kdelib init`."""

import re
import shutil
import subprocess

import pytest

from kdelib.cli import main
from kdelib.workflow.scaffold import TEMPLATE_DIRECTORY

from datasets import DATA_DIRECTORY, REPOSITORY_ROOT
from projects import Project


def test_checkout_matches_template():
    names = (
        "Snakefile",
        "config.yaml",
        "profiles/default/config.yaml",
        "profiles/slurm/config.yaml",
    )
    for name in names:
        actual = re.sub(r"schema=.*", "", (REPOSITORY_ROOT / name).read_text())
        expected = re.sub(r"schema=.*", "", (TEMPLATE_DIRECTORY / name).read_text())
        assert actual == expected


def test_init_overwrites_nothing(tmp_path, capsys):
    (tmp_path / "config.yaml").write_text("mine")
    main(["init", str(tmp_path)])
    assert (tmp_path / "Snakefile").read_text() == (TEMPLATE_DIRECTORY / "Snakefile").read_text()
    assert "kept" in capsys.readouterr().out
    with pytest.raises(SystemExit, match=r"config\.yaml exists"):
        main(["init", str(tmp_path), "--source", "geyser", "--column", "waiting"])
    assert (tmp_path / "config.yaml").read_text() == "mine"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--source", "a.csv", "--column", "x"], "no file 'a.csv'"), (["--column", "x"], "Give both")],
)
def test_init_with_invalid_arguments_writes_nothing(tmp_path, arguments, message):
    with pytest.raises(SystemExit, match=message):
        main(["init", str(tmp_path / "study"), *arguments])
    assert not (tmp_path / "study").exists()


@pytest.mark.slow
def test_init_with_source_gives_runnable_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(DATA_DIRECTORY / "penguins.csv", "my: birds.csv")
    main(
        ["init", "study", "--source", "my: birds.csv", "--column", "body_mass_g", "--group", "sex"]
    )
    assert "geyser" not in (tmp_path / "study/config.yaml").read_text()
    project = Project(tmp_path / "study")
    assert "results/figures/density.png" in project.run_snakemake()
    summary = project.read_table("summary.csv")
    assert (set(summary.kernel), summary.n.sum()) == ({"auto"}, 342)
    assert "densities/auto.csv" in project.read_results()


@pytest.mark.slow
@pytest.mark.parametrize("ignores_cache", [True, False])
def test_downloads_stay_out_of_git_and_results(project, server, ignores_cache):
    if not ignores_cache:
        project.write_file(".gitignore", ".snakemake/\n")
    project.write_config(data={"source": f"http://{server.address}/g.csv", "column": "waiting"})
    project.run_snakemake()
    subprocess.run("git init -q && git add .", shell=True, check=True)
    tracked_files = subprocess.check_output(["git", "ls-files"], text=True).splitlines()
    assert not [name for name in tracked_files if ".kdelib" in name or ".snakemake" in name]
    assert {*project.read_results()} == {
        "densities/gaussian_2.csv",
        "summary.csv",
        "statistics.csv",
        "methods.md",
        "values.yml",
        "values.tex",
        "references.bib",
        "report.md",
        "provenance.json",
    }
