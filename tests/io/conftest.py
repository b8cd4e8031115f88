import pytest

from kdelib.io.parsing import column_parser
from kdelib.io.readers import csv_reader


@pytest.fixture
def write_file(tmp_path):
    """Provide a function that writes text or bytes under `tmp_path` and returns the path."""

    def write_file(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_file


@pytest.fixture(params=["line reader", "Arrow reader", "small chunks"])
def write_csv(request, write_file, monkeypatch):
    """Provide `write_file`, and run the test once for each code path of the CSV reader."""
    if request.param != "line reader":
        monkeypatch.setattr(csv_reader, "SMALL_FILE_CHARACTERS", 0)
        monkeypatch.setattr(column_parser, "INFERENCE_ROW_COUNT", 1)
    if request.param == "small chunks":
        monkeypatch.setattr(csv_reader, "HEAD_ROWS", 12)
        monkeypatch.setattr(csv_reader, "CHUNK_CHARACTERS", 400)
    return write_file
