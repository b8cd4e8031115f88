"""`kdelib verify`."""

import hashlib
import io
import json
import re
import shutil
from contextlib import contextmanager

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from kdelib.cli import main
from kdelib.workflow.execution import execute_plan
from kdelib.workflow.plan import load_plan
from kdelib.workflow.provenance import encode_provenance
from kdelib.workflow.publishing import Publisher
from kdelib.workflow.verification import compare_results, get_exit_status

from projects import LOW_DPI_FIGURE, MINIMAL_CONFIG, Project

IMAGE = "figures/density.png"
NUMBER = re.compile(rb"\d+(?:\.\d+)?")


def run_verify(project, capsys):
    """Return the verdict on each file that is not identical, and the exit status."""
    before = project.read_results()
    status = 0
    try:
        main(["verify"])
    except SystemExit as error:
        status = error.code
    assert project.read_results() == before
    lines = re.findall(r"(.+?) +results/(\S+)", capsys.readouterr().out)
    assert len(lines) >= len(before)
    return {name: verdict for verdict, name in lines if verdict != "identical"}, status


def compare_with_plan(project):
    """Return the same as `run_verify`, but reuse the artifacts of the project's build."""
    verdicts = {
        path.relative_to(project.results_directory).as_posix(): comparison.verdict
        for path, comparison in compare_results(project.plan).items()
    }
    unequal = {name: verdict for name, verdict in verdicts.items() if verdict != "identical"}
    return unequal, get_exit_status(verdicts.values())


def write_result(project, name, content):
    (project.results_directory / name).write_bytes(content)


def forge_provenance(project, versions=(), **keys):
    """Record the current hashes in provenance.json, with other `versions` and `keys`."""
    files = project.read_results()
    provenance = json.loads(files["provenance.json"]) | keys
    provenance["versions"].update(versions)
    del provenance["checksum"]
    hashes = {name: hashlib.sha256(files[name]).hexdigest() for name in provenance.pop("outputs")}
    write_result(project, "provenance.json", encode_provenance(provenance, hashes))


@contextmanager
def restore_results(project):
    """Undo the block's changes to the results of `project`."""
    files = project.read_results()
    try:
        yield files
    finally:
        for name in project.read_results().keys() - files.keys():
            (project.results_directory / name).unlink()
        for name, content in files.items():
            write_result(project, name, content)


@pytest.fixture(scope="module")
def shared_project(tmp_path_factory):
    """Return a built project whose data lies far from 0, relative to its spread."""
    project = Project(tmp_path_factory.mktemp("verify") / "project")
    values = 5_400_000 + np.random.default_rng(0).normal(size=60)
    project.build_results(
        data=project.write_data({"x": values, "g": ["a", "b"] * 30}, group="g"),
        estimates=[{"kernel": "gaussian", "bandwidth": 2}],
        compare=True,
        figures=[LOW_DPI_FIGURE | {"formats": ["png", "svg", "pdf"]}],
    )
    return project


@pytest.fixture
def built_project(shared_project):
    with restore_results(shared_project):
        yield shared_project


@pytest.mark.slow
def test_command_reports_verdicts_and_status_and_writes_nothing(project, capsys):
    project.write_config()
    project.build_results()
    shutil.rmtree(project.directory / ".kdelib")
    assert run_verify(project, capsys) == ({}, 0)
    assert not (project.directory / ".kdelib").exists()
    project.write_file("results/figures/extra.png", "mine")
    assert run_verify(project, capsys) == ({"figures/extra.png": "not compared"}, 2)
    project.write_file("results/methods.md", "mine")
    assert run_verify(project, capsys)[1] == 1
    project.build_results(estimates={"bandwidth": [2, 3]})
    assert run_verify(project, capsys)[0]["densities/gaussian_3.csv"] == "different"


@pytest.mark.slow
def test_command_uses_cached_download(project, server, capsys):
    project.write_config(data={"source": f"http://{server.address}/g.csv", "column": "waiting"})
    project.run_in_process()
    assert (run_verify(project, capsys), len(server.requests)) == (({}, 0), 1)


def test_command_ignores_cached_artifacts(project, capsys):
    project.write_config()
    plan = load_plan([], MINIMAL_CONFIG)
    execute_plan(plan)
    summary = plan.build_summary_job("").artifact
    output = summary.load()
    summary.save(output._replace(files={**output.files, "methods.md": b"forged"}))
    Publisher(plan).publish_files()
    assert run_verify(project, capsys)[0]["methods.md"] == "different"


def test_failed_rebuild_has_status_2(project, capsys):
    project.write_config(data={"source": "absent.csv", "column": "x"})
    with pytest.raises(SystemExit) as error_info:
        main(["verify"])
    assert error_info.value.code == 2
    assert "absent.csv" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("relative_error", "verdict", "status"),
    [(4e-14, "equal within rounding", 0), (1e-8, "different", 1)],
)
def test_rounding_is_distinguished_from_edits(built_project, relative_error, verdict, status):
    name = "densities/gaussian_2.csv"
    table = built_project.read_table(name)
    table.density += relative_error * table.density.max()
    table.to_csv(built_project.results_directory / name, index=False)
    assert compare_with_plan(built_project) == ({name: verdict}, status)


@pytest.mark.parametrize(
    ("edit", "verdict"),
    [
        (lambda table: table.assign(mass=table.mass * (1 - 1e-7)), "equal within rounding"),
        (lambda table: table.assign(mass=table.mass * (1 - 1e-5)), "different"),
        (lambda table: table.assign(n=table.n + 1), "different"),
        (lambda table: table.assign(kernel="uniform"), "different"),
        (lambda table: table.assign(mass=None), "different"),
        (lambda table: table.rename(columns={"h": "width"}), "different"),
    ],
    ids=["rounding", "number", "count", "text", "blank", "header"],
)
def test_each_summary_value_is_compared(built_project, edit, verdict):
    table = edit(built_project.read_table("summary.csv"))
    table.to_csv(built_project.results_directory / "summary.csv", index=False)
    assert compare_with_plan(built_project)[0] == {"summary.csv": verdict}


def test_mean_that_moves_by_a_small_part_of_its_size_is_different(built_project):
    content = built_project.read_results()["statistics.csv"]
    write_result(built_project, "statistics.csv", re.sub(rb"mean,,\d+", b"mean,,5400005", content))
    assert compare_with_plan(built_project) == ({"statistics.csv": "different"}, 1)


def test_missing_and_unexpected_files_are_listed(built_project):
    for name in ("values.tex", "provenance.json"):
        (built_project.results_directory / name).unlink()
    for name in ("figures/extra.png", "other/table.csv", ".DS_Store"):
        built_project.write_file(f"results/{name}", "mine")
    assert compare_with_plan(built_project)[0] == {
        "values.tex": "different",
        "provenance.json": "different",
        "figures/extra.png": "not compared",
        "other/table.csv": "not compared",
    }


@pytest.mark.parametrize(
    ("versions", "keys", "verdict", "status"),
    [
        ({}, {}, "different", 1),
        ({"python": "3.99"}, {}, "different", 1),
        ({"python": "3.99"}, {"format": 1}, "different", 1),
        ({"matplotlib": "0.1"}, {}, "not compared", 2),
        ({"matplotlib": "0.1"}, {"settings": {}}, "different", 1),
    ],
)
def test_swapped_image_is_never_equal(built_project, versions, keys, verdict, status):
    write_result(built_project, IMAGE, b"another figure")
    forge_provenance(built_project, versions, **keys)
    verdicts, actual_status = compare_with_plan(built_project)
    assert (verdicts[IMAGE], actual_status) == (verdict, status)


@pytest.mark.parametrize("edited_name", ["summary.csv", IMAGE])
def test_image_from_other_software_is_different_after_an_edit(built_project, edited_name):
    write_result(built_project, IMAGE, b"older")
    forge_provenance(built_project, {"matplotlib": "0.1"})
    write_result(built_project, edited_name, b"mine")
    assert compare_with_plan(built_project)[0][IMAGE] == "different"


def test_other_python_version_with_the_same_files_agrees(built_project):
    forge_provenance(built_project, {"python": "3.99"})
    assert compare_with_plan(built_project) == ({"provenance.json": "equal within rounding"}, 0)


@pytest.mark.parametrize(
    "content", [b"", b"[]", b'{"outputs": {"summary.csv": []}, "versions": 1}', b"\xff"]
)
def test_malformed_provenance_is_different(built_project, content):
    write_result(built_project, "provenance.json", content)
    assert compare_with_plan(built_project) == ({"provenance.json": "different"}, 1)


@pytest.mark.slow
def test_clone_with_crlf_line_ends_agrees(project, capsys):
    project.write_file("data.csv", "x\n1\n2\n4\n")
    config = {
        "data": {"source": "data.csv", "column": "x"},
        "figures": [LOW_DPI_FIGURE | {"formats": ["png", "svg"]}],
    }
    project.write_config(**config)
    project.run_snakemake()
    for name in (
        "config.yaml",
        "data.csv",
        *(f"results/{name}" for name in project.read_results()),
    ):
        content = (project.directory / name).read_bytes()
        if b"\0" not in content:  # as git's core.autocrlf does
            (project.directory / name).write_bytes(content.replace(b"\n", b"\r\n"))
    assert run_verify(project, capsys) == ({"provenance.json": "equal within rounding"}, 0)


def edit_number(name, content, data):
    """Change one number of the text `content` by at least one part in 10,000 of its spread."""
    matches = list(NUMBER.finditer(content))
    match = matches[data.draw(st.integers(0, len(matches) - 1))]
    increment = data.draw(st.sampled_from([1, 10, *([1e-3, 0.5] if b"." in match[0] else [])]))
    if name.startswith(("densities/", "differences")):
        # A curve is compared relative to its peak, so the exponent of a tail must not absorb it.
        start = max(content.rfind(mark, 0, match.start()) for mark in (b",", b"\n")) + 1
        match = re.compile(rb"[^,\n]*").match(content, start)
    number = float(match[0]) if re.search(rb"[.e]", match[0]) else int(match[0])
    return content[: match.start()] + repr(number + increment).encode() + content[match.end() :]


def edit_pixel(content, data):
    """Change one channel of one pixel of the PNG `content`."""
    image = Image.open(io.BytesIO(content))
    position = tuple(data.draw(st.integers(0, size - 1)) for size in image.size)
    red, *others = image.getpixel(position)
    image.putpixel(position, (red ^ data.draw(st.integers(1, 255)), *others))
    buffer = io.BytesIO()
    image.save(buffer, "png", dpi=image.info["dpi"])
    return buffer.getvalue()


@pytest.mark.slow
@settings(max_examples=150)
@given(st.data())
def test_any_change_to_a_number_or_figure_fails(shared_project, data):
    with restore_results(shared_project) as files:
        name = data.draw(st.sampled_from(sorted(files.keys() - {"provenance.json"})))
        content = files[name]
        edited = edit_pixel(content, data) if name == IMAGE else edit_number(name, content, data)
        write_result(shared_project, name, edited)
        if data.draw(st.booleans()):
            package = data.draw(st.sampled_from(["python", "matplotlib", "kdelib"]))
            format_keys = data.draw(st.sampled_from([{}, {"format": 1}]))
            forge_provenance(shared_project, {package: "0.1"}, **format_keys)
        verdicts, status = compare_with_plan(shared_project)
    assert status != 0
    assert verdicts[name] in ("different", "not compared")
