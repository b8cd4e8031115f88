"""End-to-end runs of Snakemake."""

import base64
import hashlib
import re
import shutil

import numpy as np
import pytest
import yaml

from kdelib import KdelibError
from kdelib.figures.kinds import KINDS
from kdelib.workflow import execution, jobs
from kdelib.workflow.plan import load_plan

import oracle
from datasets import WAITING_TIMES
from projects import LOW_DPI_FIGURE, MINIMAL_CONFIG, Project

SHIPPED_ESTIMATORS = [
    ("gaussian", 0.5),
    ("epanechnikov", 2),
    ("biweight", 1),
    ("uniform", 0.5),
    ("triangular", 1),
]


@pytest.mark.slow
def test_shipped_config_builds_expected_results(project):
    # The progress bar's lines contain "%|".
    lines = [line for line in project.run_snakemake().splitlines() if line and "%|" not in line]
    assert project.job_counts["density"] == 5
    assert len(lines) <= 20
    assert lines[-1] == "kdelib figure: results/figures/kernels.png, .pdf"
    for kernel, h in SHIPPED_ESTIMATORS:
        table = project.read_table(f"densities/{kernel}_{h}.csv")
        assert list(table) == ["x", "density", "cdf"]
        assert np.array_equal(table.x, np.linspace(40, 100, 1000))
        assert np.allclose(
            table.density, oracle.compute_density(WAITING_TIMES, kernel, h, table.x), 0, 1e-14
        )
    summary = project.read_table("summary.csv")
    assert (
        ",".join(summary)
        == "kernel,bandwidth,group,h,kernel_sd,n,n_effective,n_missing,mass,modes,note"
    )
    assert (summary.modes.min(), summary.modes.max(), summary.note.count()) == (16, 40, 0)
    assert {"figures/kernels.png", "figures/kernels.pdf"} < project.read_results().keys()
    assert "Nothing to be done" in project.run_snakemake()


@pytest.mark.slow
def test_outputs_do_not_depend_on_environment(project, tmp_path):
    other_project = Project(tmp_path / "other")
    for current_project in (project, other_project):
        current_project.write_config(
            data={"source": "geyser", "column": "duration", "group": "kind", "label": "Durée"},
            band={},
            compare={},
            figures=[{"kind": kind, "formats": ["png", "pdf", "svg"], "dpi": 60} for kind in KINDS],
        )
    other_project.write_file(
        "matplotlibrc",
        "lines.linewidth: 5\nsavefig.bbox: tight\nfont.family: serif\nsvg.fonttype: none\n",
    )
    project.run_snakemake(env={"TZ": "UTC", "PYTHONHASHSEED": "1"})
    # Without the profile, each job also runs in a separate process.
    other_environment = {
        "TZ": "Asia/Tokyo",
        "LC_ALL": "C",
        "PYTHONHASHSEED": "2",
        "OPENBLAS_NUM_THREADS": "1",
    }
    other_project.run_snakemake("--workflow-profile", "none", "--cores", "1", env=other_environment)
    assert project.read_results() == other_project.read_results()


@pytest.mark.slow
def test_configfile_does_not_inherit_from_default_config(project):
    project.write_config("other.yaml", data={"source": "geyser", "column": "duration"})
    project.run_snakemake("--configfile", "other.yaml", "--config", "output=out")
    assert "Waiting" not in (project.directory / "out/provenance.json").read_text()
    assert project.read_table(project.directory / "out/densities/gaussian_2.csv").x.max() < 20


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"estimates": {"kernel": "gausian", "bandwidth": 1}}, "Did you mean 'gaussian'"),
        ({"analyses": {"Values.tex": {}}}, "is the name of an output"),
        ({"output": "summary.csv"}, "parents is a file"),
        ({"data": {"source": "absent.csv", "column": "x"}}, "there is no file 'absent.csv'"),
        ({"data": {"source": "summary.csv", "column": "x"}, "output": "."}, "would be replaced"),
    ],
)
def test_config_error_stops_run_before_any_job(project, settings, message):
    project.write_file("summary.csv", "x\n1\n")
    project.write_config(**settings)
    with pytest.raises(KdelibError, match=message):
        project.run_in_process()
    assert not project.results_directory.exists()
    assert (project.directory / "summary.csv").read_text() == "x\n1\n"


@pytest.mark.slow
def test_url_is_fetched_once_and_credentials_are_redacted(project, server):
    data = {"source": f"http://me:hunter2@{server.address}/g.csv?token=s3cret", "column": "waiting"}
    project.write_config(data=data, figures=[LOW_DPI_FIGURE])
    stdout = project.run_snakemake("--configfile", "config.yaml")
    assert server.requests == [
        ("/g.csv?token=s3cret", "Basic " + base64.b64encode(b"me:hunter2").decode())
    ]

    data |= {"sha256": hashlib.sha256(server.body).hexdigest(), "column": "duration"}
    project.write_config(data=data, figures=[LOW_DPI_FIGURE])
    stdout += project.run_in_process() + project.run_snakemake(
        "--report", "report.html", "--configfile", "config.yaml"
    )
    assert len(server.requests) == 1

    before = project.read_results()
    project.write_config(data=data | {"sha256": "0" * 64}, figures=[LOW_DPI_FIGURE])
    stdout += project.run_snakemake(expect_success=False)
    assert "but data.sha256 is 0000" in stdout
    assert project.read_results() == before
    project.write_config(data=data | {"sha256": None}, figures=[LOW_DPI_FIGURE])
    stdout += project.run_snakemake()
    assert (len(server.requests), project.job_counts["density"]) == (2, 0)

    written_paths = [
        path
        for path in project.directory.rglob("*")
        if path.is_file() and path.name != "config.yaml"
    ]
    assert not re.search(
        b"hunter2|s3cret",
        b"".join([stdout.encode(), *(path.read_bytes() for path in written_paths)]),
    )


@pytest.mark.slow
def test_forcerun_fetch_downloads_every_url_and_failure_keeps_cache(project, server):
    data = {
        name: {"source": f"http://{server.address}/{name}.csv", "column": "waiting"}
        for name in "ab"
    }
    project.write_config(analyses={name: {"data": section} for name, section in data.items()})
    project.run_snakemake()
    assert "Nothing to be done" in project.run_snakemake()
    server.body = b"waiting\n1\n2\n"
    project.run_snakemake("--forcerun", "fetch")
    assert sorted(path for path, _ in server.requests) == ["/a.csv", "/a.csv", "/b.csv", "/b.csv"]
    assert [project.read_table(f"{name}/summary.csv").n[0] for name in data] == [2, 2]

    urls = [section["source"] for section in data.values()]
    project.write_config(data={"source": urls, "column": "waiting"})
    server.body += b"3\n"
    project.run_snakemake("--forcerun", "fetch")
    assert project.read_table("summary.csv").n[0] == 6

    before = project.read_results()
    server.responses = [404, 404]
    # Without the profile, the job's subprocess must learn of --forcerun.
    arguments = ("--forcerun", "fetch", "--workflow-profile", "none")
    assert "404" in project.run_snakemake(*arguments, expect_success=False).splitlines()[-1]
    request_count = len(server.requests)
    project.run_in_process()
    assert (project.read_results(), len(server.requests)) == (before, request_count)


@pytest.mark.slow
def test_sha256_mismatch_of_local_file_stops_run(project):
    project.write_config(data={"source": "geyser", "column": "waiting", "sha256": "0" * 64})
    assert "but data.sha256 is 0000" in project.run_snakemake(expect_success=False).splitlines()[-1]


def test_source_modified_during_run_is_rejected(project):
    data = project.write_data({"x": [1, 2]})
    job = load_plan([], {"data": data}).get_prepare_job("")
    project.write_data({"x": [1, 3]})
    with pytest.raises(KdelibError, match="changed during the run"):
        job.function()


def test_shared_source_is_read_once(project, monkeypatch):
    analyses = {name: {"data": {"column": name}} for name in ("waiting", "duration")}
    plan = load_plan([], MINIMAL_CONFIG | {"analyses": analyses})
    for input_file in plan.inputs.values():
        input_file.fetch_source()
    read_calls = []
    prepare_jobs = list(map(plan.get_prepare_job, analyses))
    original_read = jobs.read_files

    def record_read(*arguments):
        read_calls.append(arguments)
        return original_read(*arguments)

    monkeypatch.setattr(jobs, original_read.__name__, record_read)
    for job in prepare_jobs:
        execution.execute_prepare_batch(execution.find_prepare_batch(plan, job))
    assert [job.artifact.load().value.label for job in prepare_jobs] == list(analyses)
    assert len(read_calls) == 1


@pytest.mark.slow
def test_report_shows_every_analysis_and_escapes_text(project):
    analyses = {
        "wait": {"data": {"group": "kind"}, "compare": {}},
        "eruption 時間": {"data": {"column": "duration", "label": "<b>{{ 6*7 }}"}},
    }
    composite = {"name": "both", "panels": list(analyses), "formats": "png", "dpi": 50}
    project.write_config(analyses=analyses, figures=[LOW_DPI_FIGURE], composites=[composite])
    project.run_in_process()
    project.run_snakemake("--report", "report.html")
    page = (project.directory / "report.html").read_text()
    assert page.count("data:image/png") >= 3
    assert "&#123;&#123;" in page
    for name in project.read_results():
        assert name.endswith(".caption.md") or name.rpartition("/")[2] in page
    assert "p_adjusted" in page
    assert '"analysis": "wait", "kernel": "gaussian", "bandwidth": "2"' in page


MODULE_SNAKEFILE = """
from kdelib.workflow import SNAKEFILE

module kde:
    snakefile: SNAKEFILE
    config: {"configfile": "config.yaml"}

use rule * from kde as kde_*

rule everything:
    default_target: True
    input: rules.kde_results.input, "copy.csv"

rule make_data:
    input: "raw.txt"
    output: "made.csv"
    shell: "cp {input} {output}"

rule downstream:
    input: "kde/summary.csv"
    output: "copy.csv"
    shell: "cp {input} {output}"
"""


@pytest.mark.slow
def test_module_runs_between_other_rules(project):
    project.write_file("Snakefile", MODULE_SNAKEFILE)
    config = "data: {source: made.csv, column: 1.10}\nestimates: {bandwidth: 010}\n"
    project.write_file("config.yaml", config + "figures: []\noutput: kde\n")
    for n, profile in [(2, "none"), (3, "default")]:
        project.write_file("raw.txt", "1.1,1.10\n" + "x,1\n" * n)
        project.run_snakemake("--workflow-profile", profile)
        table = project.read_table(project.directory / "copy.csv")
        assert table[["n", "h"]].values.tolist() == [[n, 10]]
        assert "Nothing to be done" in project.run_snakemake()
    shutil.rmtree(project.directory / ".snakemake")
    project.write_file("config.yaml", config.replace("010", "3") + "figures: []\noutput: kde\n")
    project.run_snakemake("copy.csv")
    assert project.read_table(project.directory / "copy.csv").h[0] == 3


@pytest.mark.slow
def test_module_accepts_section_of_enclosing_config(project):
    module = MODULE_SNAKEFILE.replace('{"configfile": "config.yaml"}', 'config["kde"]')
    project.write_file("Snakefile", 'configfile: "config.yaml"' + module)
    project.write_file("config.yaml", yaml.safe_dump({"kde": MINIMAL_CONFIG | {"output": "kde"}}))
    project.run_snakemake()
    assert project.read_table(project.directory / "copy.csv").n[0] == 272
    project.write_file(
        "Snakefile", MODULE_SNAKEFILE.replace("    config:", '    prefix: "in"\n    config:')
    )
    assert "prefix is not supported" in project.run_snakemake(expect_success=False)
