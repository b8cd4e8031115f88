"""Migration of the projects that releases 0.1.0 (format 1) and 0.2.0 (format 2) created and ran."""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile

import pytest

from datasets import REPOSITORY_ROOT
from projects import LOW_DPI_FIGURE

pytestmark = pytest.mark.slow

RELEASE_COMMITS = {"0.1.0": "c54df42", "0.2.0": "e23f0c8"}


def init_with_release(project, version):
    """Run the `kdelib init` of release `version` in `project`; return the environment to run it."""
    command = ["git", "archive", RELEASE_COMMITS[version], "kdelib"]
    archive = subprocess.run(command, cwd=REPOSITORY_ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("needs the repository's history")
    release_directory = project.directory.with_name("release")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
        tar.extractall(release_directory, filter="data")
    shutil.rmtree(project.directory / "profiles")
    for name in ("Snakefile", ".gitignore"):
        (project.directory / name).unlink()
    env = {"PYTHONPATH": str(release_directory)}
    program = "from kdelib.cli import main; main(['init'])"
    subprocess.run([sys.executable, "-c", program], env=os.environ | env, check=True)
    return env


@pytest.mark.parametrize("old_settings", [{}, {"analyses": {"kept": {}, "dropped": {}}}], ids=len)
def test_format_1_project_reuses_download_and_loses_legacy_cache(project, server, old_settings):
    env = init_with_release(project, "0.1.0")
    data = {"source": f"http://{server.address}/g.csv?v=1", "column": "waiting"}
    project.write_config(data=data, figures=[LOW_DPI_FIGURE], **old_settings)
    project.run_snakemake(env=env)
    prefix = "kept/" if old_settings else ""
    table = project.read_table(f"{prefix}densities/gaussian_2.csv")
    assert server.body in project.read_results().values()

    new_settings = {"analyses": {"kept": {}}} if old_settings else {}
    project.write_config(data=data, figures=[LOW_DPI_FIGURE | {"name": "renamed"}], **new_settings)
    stdout = project.run_snakemake()
    assert len(server.requests) == 1
    assert "not as kdelib wrote it" not in stdout
    assert project.read_table(f"{prefix}densities/gaussian_2.csv").equals(table)
    upgraded_files = project.read_results()
    assert not (project.results_directory / ".kdelib").exists()
    assert project.run_in_process() == ""

    shutil.rmtree(project.results_directory)
    project.run_in_process()
    assert (project.read_results(), len(server.requests)) == (upgraded_files, 1)


def test_format_1_migration_backs_up_edits_and_keeps_unused_download(project, server):
    data = {"source": f"http://{server.address}/g.csv", "column": "waiting"}
    project.write_config(data=data)
    project.run_snakemake(env=init_with_release(project, "0.1.0"))
    project.write_file("results/summary.csv", "mine")
    project.write_config()
    assert "results/summary.csv: not as kdelib wrote it" in project.run_in_process()
    (backup_path,) = project.directory.glob(".snakemake/kdelib/replaced/*")
    assert backup_path.read_text() == "mine"
    project.write_config(data=data)
    project.run_in_process()
    assert len(server.requests) == 1


def test_format_2_project_runs_unedited_and_offline(project, server):
    data = {"source": f"http://{server.address}/data/g.csv?v=1", "column": "waiting"}
    project.write_config(analyses={"url": {"data": data, "figures": [LOW_DPI_FIGURE]}, "local": {}})
    project.run_snakemake(env=init_with_release(project, "0.2.0"))
    before = project.read_results()
    assert json.loads(before["provenance.json"])["format"] == 2

    assert "not as kdelib wrote it" not in project.run_snakemake()
    after = project.read_results()
    assert len(server.requests) == 1
    assert after.keys() >= before.keys()
    assert json.loads(after["provenance.json"])["format"] == 3
    for name in ("url/densities/gaussian_2.csv", "local/densities/gaussian_2.csv"):
        assert after[name] == before[name]
    assert "Nothing to be done" in project.run_snakemake()
