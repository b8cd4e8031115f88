"""Unit tests of the code digest, cluster resources, migration and serialization."""

import csv
import hashlib
import io

import pytest

from kdelib.io.sources.location import Source
from kdelib.workflow import digests
from kdelib.workflow.inputs import InputFile
from kdelib.workflow.plan import load_plan
from kdelib.workflow.resources import estimate_memory_mb, estimate_minutes
from kdelib.workflow.serialization import encode_csv, format_report_paragraph, format_report_table

from projects import LOW_DPI_FIGURE, MINIMAL_CONFIG


@pytest.mark.parametrize("include_figures", [False, True])
def test_library_version_changes_code_digest(monkeypatch, include_figures):
    before = digests.compute_code_digest(include_figures)
    upgraded_versions = digests.get_versions() | {"numpy": "99"}
    assert digests.compute_code_digest.__wrapped__(include_figures) == before
    monkeypatch.setattr(digests, "get_versions", lambda: upgraded_versions)
    assert digests.compute_code_digest.__wrapped__(include_figures) != before


def test_resources_scale_with_input_canvas_and_attempt(project):
    project.write_file("a.csv", "x\n" + "1\n" * 12_500_000)
    large_figure = LOW_DPI_FIGURE | {"width": "10in", "height": "5in", "dpi": 1000}
    plan = load_plan(
        [], MINIMAL_CONFIG | {"data": {"source": "a.csv", "column": "x"}, "figures": [large_figure]}
    )

    def get_requested_resources(job, attempt):
        return [estimate_memory_mb(job, attempt), estimate_minutes(job, attempt, base_minutes=5)]

    assert get_requested_resources(plan.get_prepare_job(""), 1) == [600 + 16 * 25, 7]
    assert get_requested_resources(plan.get_prepare_job(""), 2) == [2000, 14]
    assert get_requested_resources(plan.get_output_jobs("")[0], 1) == [600 + 8 * 50, 5]


@pytest.mark.parametrize("format_version", [1, 2])
@pytest.mark.parametrize(
    ("content", "pinned_content", "expected_content"),
    [
        (b"x,whole", None, b"x,whole"),
        (b"x,whole", b"x,whole", b"x,whole"),
        (b"x,who", None, b"x,other"),
        (b"x,whole", b"x,other", b"x,other"),
    ],
)
def test_legacy_download_is_reused_only_if_hashes_match(
    tmp_path, server, format_version, content, pinned_content, expected_content
):
    server.body = b"x,other"
    source = Source(f"http://{server.address}/a.csv")
    key = digests.compute_digest(source.identity)
    download_name, checksum_name = {
        1: (f"results/.kdelib/source-{key}/download.csv", f"results/.kdelib/source-{key}/sha256"),
        2: (f".kdelib/old/fetch/{key}", f".kdelib/old/fetch/{key}.sha256"),
    }[format_version]
    (tmp_path / download_name).parent.mkdir(parents=True)
    (tmp_path / download_name).write_bytes(content)
    (tmp_path / checksum_name).write_text(hashlib.sha256(b"x,whole").hexdigest())
    pinned_hashes = {hashlib.sha256(pinned_content).hexdigest()} if pinned_content else set()
    input_file = InputFile(source, tmp_path / ".kdelib/new", tmp_path / "results", pinned_hashes)
    assert input_file.fetch_source().read_bytes() == expected_content
    assert len(server.requests) == (expected_content == server.body)


def round_trip_csv(values):
    """Encode `values` as a CSV column, and return the parsed fields."""
    text = encode_csv({"name": values, "n": [1] * len(values)}).decode()
    return [row["name"] for row in csv.DictReader(io.StringIO(text, newline=""))]


def test_text_and_signed_numbers_round_trip_through_csv():
    values = ['12" oak', '"a"', "a,b", "a\nb", "a\rb", "é", "-1.5", "+2", "-", "a=b"]
    assert round_trip_csv(values) == values


def test_csv_escapes_formulas():
    values = ["=A1", "+A1", "-A1", "@A1", "\t=A1", "\r=A1", "-1+1"]
    assert round_trip_csv(values) == [f"'{value}" for value in values]


def test_report_escapes_user_text():
    text = "<b>é&{x}"
    escaped = "&lt;b&gt;&#233;&amp;&#123;x}"
    assert format_report_paragraph(text) == f".. raw:: html\n\n   <p>{escaped}</p>\n"
    assert f">{escaped}</td>" in format_report_table({"group": [text]})
