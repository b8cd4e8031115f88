"""Downloads from a loopback server, and seaborn's example datasets."""

import base64
import gzip
import io
import shutil
import threading

import pandas as pd
import pytest
import seaborn

from kdelib import KdelibError
from kdelib.io.sources import download
from kdelib.io.sources.location import GEYSER_PATH, SEABORN_CATEGORY_ORDERS, Source

from datasets import geyser

GZIPPED_GEYSER = gzip.compress(GEYSER_PATH.read_bytes())


@pytest.fixture
def download_bytes(server, tmp_path, monkeypatch):
    monkeypatch.setattr(download, "RETRY_DELAYS_SECONDS", (0, 0))
    monkeypatch.setattr(download, "TIMEOUT_SECONDS", 0.3)

    def download_bytes(*responses):
        server.responses += responses
        download.download_source(
            Source(f"http://me:secret@{server.address}/a.csv?t=secret"), tmp_path / "a"
        )
        return (tmp_path / "a").read_bytes()

    return download_bytes


def test_transient_failures_are_retried(download_bytes, server):
    assert download_bytes(503, "cut") == server.body


@pytest.mark.slow
@pytest.mark.parametrize(
    ("responses", "message", "request_count"),
    [
        ([404], "404 Not Found", 1),
        ([202] * 3, "202 Accepted", 3),
        ([204], "204 No Content", 1),
        ([206], "206 Partial Content", 1),
        ([300], "300 Multiple Choices", 1),
        ([302], "302 Found", 1),
        (["cut"] * 3, "truncated", 3),
        (["silence"] * 3, "timed out", 3),
        (["huge"], "limit is 20,000,000,000 bytes", 1),
        ([(200, {"Content-Encoding": "gzip"}, GZIPPED_GEYSER[:-500])] * 3, "truncated", 3),
        ([(200, {}, b"\n<!DOCTYPE html>\n<p>Busy")], "a web page", 1),
        ([(200, {}, b"")], "an empty file", 1),
        ([(429, {"Retry-After": "3600"}, b"")], "a wait of 60 minutes", 1),
    ],
)
def test_failure_reports_cause_hides_credentials_and_keeps_existing_file(
    download_bytes, server, tmp_path, responses, message, request_count
):
    (tmp_path / "a").write_text("existing")
    with pytest.raises(KdelibError, match=message) as error_info:
        download_bytes(*responses)
    assert "secret" not in str(error_info.value)
    assert len(server.requests) == request_count
    assert [path.read_text() for path in tmp_path.iterdir()] == ["existing"]


def test_file_that_is_not_ready_is_requested_again(download_bytes, server):
    assert download_bytes((202, {}, b"x\n1\n")) == server.body


@pytest.mark.parametrize(
    ("user_info", "expected"),
    [
        ("me:secret@", b"me:secret"),
        ("me:пароль€@", "me:пароль€".encode()),
        ("m%40e:%E2%82%AC@", "m@e:€".encode()),
        ("me:caf%E9@", "me:café".encode("latin-1")),
        ("", b"anonymous:fallback"),
    ],
)
def test_url_credentials_precede_netrc_across_a_redirect(
    server, tmp_path, monkeypatch, user_info, expected
):
    (tmp_path / "netrc").write_text("default login anonymous password fallback\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    server.responses.append((302, {"Location": f"http://{server.address}/b.csv"}, b""))
    download.download_source(Source(f"http://{user_info}{server.address}/a.csv"), tmp_path / "a")
    header = f"Basic {base64.b64encode(expected).decode()}"
    assert server.requests == [("/a.csv", header), ("/b.csv", header)]


def test_credentials_are_not_sent_to_another_origin(download_bytes, server, tmp_path, monkeypatch):
    monkeypatch.setenv("NETRC", str(tmp_path / "absent"))
    with type(server)() as other_server:
        threading.Thread(target=other_server.handle_request).start()
        download_bytes((302, {"Location": f"http://{other_server.address}/b.csv"}, b""))
    assert other_server.requests == [("/b.csv", None)]


def test_retry_after_header_is_respected(download_bytes, server, monkeypatch):
    delays = []
    monkeypatch.setattr(download.time, "sleep", delays.append)
    assert download_bytes((503, {"Retry-After": "7"}, b"")) == server.body
    assert delays == [7]


def test_csv_with_html_content_type_is_accepted(download_bytes):
    assert download_bytes((200, {"Content-Type": "text/html"}, b"<b>,x\n1,2\n")) == b"<b>,x\n1,2\n"


def serialize_frame(write_frame):
    buffer = io.BytesIO()
    write_frame(buffer)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("path", "headers", "build_body"),
    [
        ("files/123", {}, lambda: serialize_frame(geyser.to_parquet)),
        ("data.parquet/content", {}, lambda: serialize_frame(geyser.to_parquet)),
        ("files/123", {}, lambda: serialize_frame(geyser.to_excel)),
        ("files/123", {}, lambda: serialize_frame(geyser.to_stata)),
        ("files/123", {}, lambda: GZIPPED_GEYSER),
        ("data.csv.gz", {"Content-Encoding": "gzip"}, lambda: GZIPPED_GEYSER),
        ("data.csv.gz", {"Content-Encoding": "gzip"}, lambda: gzip.compress(GZIPPED_GEYSER)),
    ],
)
def test_download_format_is_detected_from_content(project, server, path, headers, build_body):
    server.responses.append((200, headers, build_body()))
    project.build_results(data={"source": f"http://{server.address}/{path}", "column": "waiting"})
    assert list(pd.read_csv(project.results_directory / "summary.csv").n) == [272]


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("SEABORN_DATA", str(tmp_path / "cache"))
    (tmp_path / "cache").mkdir()
    return tmp_path / "cache"


def test_seaborn_dataset_is_read_from_cache(project, cache_directory):
    shutil.copy(GEYSER_PATH, cache_directory)
    project.build_results(data={"source": "seaborn:geyser", "column": "waiting"})
    assert list(pd.read_csv(project.results_directory / "summary.csv").n) == [272]


@pytest.mark.parametrize("name", SEABORN_CATEGORY_ORDERS)
def test_seaborn_dataset_keeps_declared_category_order(project, cache_directory, name):
    orders = {column: order.split(",") for column, order in SEABORN_CATEGORY_ORDERS[name].items()}
    columns = {column: (order[::-1] * 8)[:8] for column, order in orders.items()}
    pd.DataFrame({"x": range(8), "time": "1 min", **columns}).to_csv(
        cache_directory / f"{name}.csv"
    )
    loaded = seaborn.load_dataset(name)
    assert {column: list(loaded[column].cat.categories) for column in orders} == orders
    column, order = next(iter(orders.items()))
    project.build_results(data={"source": f"seaborn:{name}", "column": "x", "group": column})
    assert list(pd.read_csv(project.results_directory / "summary.csv").group) == order


def test_truncated_download_is_not_written_to_seaborn_cache(
    server, cache_directory, tmp_path, monkeypatch
):
    monkeypatch.setattr(download, "RETRY_DELAYS_SECONDS", ())
    monkeypatch.setattr(seaborn.utils, "DATASET_SOURCE", f"http://{server.address}")
    server.responses.append("cut")
    with pytest.raises(KdelibError, match="truncated"):
        download.download_source(Source("seaborn:geyser"), tmp_path / "a")
    assert list(cache_directory.iterdir()) == []
    download.download_source(Source("seaborn:geyser"), tmp_path / "a")
    assert pd.read_csv(tmp_path / "a").equals(geyser)
