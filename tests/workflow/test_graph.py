"""The workflow shows what it does: in the dry run, the graph, the logs and the report."""

import re
import shutil
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest

from kdelib import KdelibError
from kdelib.workflow.artifacts import sanitize_wildcard
from kdelib.workflow.snakemake_adapter import SnakemakeAdapter

from projects import LOW_DPI_FIGURE


@pytest.mark.slow
def test_dry_run_names_each_job_of_shipped_config(project):
    messages = re.findall(r"Job \d+: (.*)", project.run_snakemake("--dry-run"))
    assert {
        "fetch geyser",
        "density of waiting: kernel gaussian, bandwidth 0.5",
        "density of waiting: kernel epanechnikov, bandwidth 2",
        "density of waiting: kernel biweight, bandwidth 1",
        "density of waiting: kernel uniform, bandwidth 0.5",
        "density of waiting: kernel triangular, bandwidth 1",
        "figure kernels of waiting",
    } < set(messages)
    assert not (project.directory / ".kdelib").exists()


@pytest.mark.slow
def test_graph_and_logs_name_each_job_whatever_the_users_text(project):
    project.write_file("my data.csv", "x\n1\n2\n")
    project.write_file("{b} <c>.csv", "x\n1\n3\n")
    estimates = {"bandwidth": 0.5, "adjust": 2}
    analyses = {
        "v1.2 é": {"data": {"source": "my data.csv", "column": "x"}, "estimates": estimates},
        "braces": {"data": {"source": "{b} <c>.csv", "column": "x"}, "estimates": "auto"},
    }
    composite = {"name": "fig. 1", "panels": list(analyses), "formats": "png", "dpi": 50}
    project.write_config(analyses=analyses, composites=[composite])
    labels = re.findall(r'label = "(.*?)"', project.run_snakemake("--dag"))
    assert {
        r"prepare\nanalysis: v1_2_é",
        r"density\nanalysis: v1_2_é\nbandwidth: 0.5_x2\nkernel: gaussian",
        r"density\nanalysis: braces\nbandwidth: auto\nkernel: auto",
        r"figure\nanalysis: v1_2_é+braces\nfigure: fig_1",
    } < set(labels)

    project.run_snakemake()
    run_log = "".join(path.read_text() for path in project.directory.glob(".snakemake/log/*"))
    assert "prepare v1_2_é from my data.csv" in run_log
    assert "density of v1_2_é: kernel gaussian, bandwidth 0.5_x2" in run_log
    (log_path,) = project.directory.glob(".kdelib/*/logs/prepare.braces.*.log")
    assert re.fullmatch(
        r"input: {b} <c>\.csv\noutput: .*/prepare/braces\.\w+\nfinished in .* s\n",
        log_path.read_text(),
    )
    assert len(list(log_path.parent.iterdir())) == 9


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Height (cm)", "Height_cm"),
        ("../../a/b", "a_b"),
        ('-{x}; $(y) "z",k=v\n', "x_y_z_k_v"),
        ("時" * 60, "時" * 20),
        ("%", "data"),
    ],
)
def test_wildcards_have_no_special_characters(text, expected):
    assert sanitize_wildcard(text) == expected


def test_renamed_analysis_reuses_its_artifacts(project):
    project.build_results(analyses={"old": {}})
    project.build_results(analyses={"new": {}})
    assert project.job_counts == {"manuscript": 1}
    (path,) = project.directory.glob(".kdelib/*/density/*")
    assert path.name.startswith("new.gaussian_2.")


@pytest.mark.slow
@pytest.mark.parametrize("is_module", [False, True])
def test_lint_passes(project, is_module):
    if is_module:
        project.write_file(
            "Snakefile",
            "from kdelib.workflow import SNAKEFILE\n"
            'module kde:\n    snakefile: SNAKEFILE\n    config: {"configfile": "config.yaml"}\n'
            "use rule * from kde as kde_*\n",
        )
    assert "in a good condition" in project.run_snakemake("--lint")


@pytest.mark.slow
@pytest.mark.parametrize("change", ["edited data", "fresh clone"])
def test_report_of_stale_results_is_refused(project, change):
    project.write_config(data=project.write_data({"x": [1, 2]}), figures=[LOW_DPI_FIGURE])
    project.run_in_process()
    if change == "edited data":
        project.write_data({"x": [1, 3]})
    else:
        shutil.rmtree(".kdelib")
    stdout = project.run_snakemake("--report", "report.html", expect_success=False)
    assert stdout.splitlines()[-1].endswith("Run snakemake without --report first.")
    assert not (project.directory / "report.html").exists()


def test_default_storage_provider_is_refused():
    workflow = MagicMock(modifier=SimpleNamespace(skip_configfile=False))
    workflow.storage_settings.default_storage_provider = "s3"
    with pytest.raises(KdelibError, match="--default-storage-provider is not supported"):
        SnakemakeAdapter(workflow)
