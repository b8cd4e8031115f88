"""One table gives the same result from every file format and in-memory type."""

from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
import xlsxwriter

from kdelib.io.parsing.chunks import ValueType

from tables import get_group_names, read_columns, read_values

FIXTURE_DIRECTORY = Path(__file__).with_name("files")
TABLE = {
    "wage": [10.5, None, 12.25, -3.0],
    "arm": ["low", "high", None, "low"],
    "day": [date(2020, 2, 29), date(1959, 12, 31), None, date(2021, 1, 1)],
    "seen": [
        datetime(2020, 2, 29, 6, 30),
        None,
        datetime(1959, 12, 31, 23, 59, 59),
        datetime(2021, 1, 1),
    ],
    "stay": [timedelta(hours=30.5), timedelta(minutes=15), None, timedelta(hours=100)],
}
EXPECTED = {
    "wage": (ValueType.NUMBER, [10.5, np.nan, 12.25, -3]),
    "day": (ValueType.DATE, [18_321, -3654, np.nan, 18_628]),
    "seen": (ValueType.DATE, [18_321 + 6.5 / 24, np.nan, -3653 - 1 / 86_400, 18_628]),
    "stay": (ValueType.TIME, [30.5, 0.25, np.nan, 100]),
}


def encode_as_numbers(epoch, day_unit, time_unit):
    """Return `TABLE` with its dates, timestamps and durations as counts of the given units."""
    frame = pd.DataFrame(TABLE)
    return frame.assign(
        arm=frame.arm.fillna(""),
        day=[day and (day - epoch.date()) / day_unit for day in TABLE["day"]],
        seen=[seen and (seen - epoch) / time_unit for seen in TABLE["seen"]],
        stay=frame.stay / time_unit,
    )


def build_readstat_writer(write, epoch, day_seconds, time_seconds, display_formats):
    """Return a function that writes `TABLE` to a path with pyreadstat's `write`."""
    frame = encode_as_numbers(
        epoch, timedelta(seconds=day_seconds), timedelta(seconds=time_seconds)
    )
    formats = dict(zip(("DAY", "SEEN", "STAY"), display_formats.split(), strict=True))
    # A portable file has only upper-case names.
    return lambda path: write(frame.rename(columns=str.upper), path, variable_format=formats)


def write_csv(path):
    pd.DataFrame(TABLE | {"stay": ["30:30:00", "0:15:00", None, "100:00:00"]}).to_csv(path)


def write_xlsx(path):
    frame = encode_as_numbers(datetime(1899, 12, 30), timedelta(days=1), timedelta(days=1))
    formats = {"day": "yyyy-mm-dd", "seen": "yyyy-mm-dd hh:mm:ss", "stay": "[h]:mm:ss"}
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, frame.columns)
        for index, name in enumerate(frame):
            cell_format = book.add_format({"num_format": formats.get(name, "General")})
            cells = [None if pd.isna(value) else value for value in frame[name]]
            sheet.write_column(1, index, cells, cell_format)


SPSS_ENCODING = (datetime(1582, 10, 14), 1, 1, "EDATE10 DATETIME20 TIME9")
WRITERS = {
    "csv": write_csv,
    "xlsx": write_xlsx,
    "parquet": lambda path: pq.write_table(pa.table(TABLE), path),
    "dta": build_readstat_writer(
        pyreadstat.write_dta, datetime(1960, 1, 1), 86_400, 1e-3, "%tdDD/NN/CCYY %tc %tcHH:MM"
    ),
    "sav": build_readstat_writer(pyreadstat.write_sav, *SPSS_ENCODING),
    "por": build_readstat_writer(pyreadstat.write_por, *SPSS_ENCODING),
    "xpt": build_readstat_writer(
        pyreadstat.write_xport, datetime(1960, 1, 1), 86_400, 1, "WORDDATE DATETIME20 TIME9"
    ),
}
FRAME_TYPES = {"dict": dict, "pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}
FIXTURE_FORMATS = ("rds", "sas7bdat", "xls", "ods")
"""The formats that no Python dependency writes. files/make.R writes the first two, and LibreOffice
converts the file of `write_xlsx` to the others (`soffice --headless --convert-to xls`)."""


@pytest.mark.parametrize("name", [*WRITERS, *FIXTURE_FORMATS, *FRAME_TYPES])
def test_every_format_gives_the_same_columns(tmp_path, name):
    if name in FRAME_TYPES:
        source = FRAME_TYPES[name](TABLE)
    elif name in FIXTURE_FORMATS:
        source = FIXTURE_DIRECTORY / f"table.{name}"
    else:
        source = tmp_path / f"table.{name}"
        WRITERS[name](source)
    for column, (value_type, values) in EXPECTED.items():
        columns = read_columns(source, column, group="arm")
        assert columns.value_type is value_type
        assert columns.label == ("stay (hours)" if column == "stay" else column)
        np.testing.assert_allclose(columns.values, values, rtol=1e-13)
        assert get_group_names(columns) == ["low", "high", "(blank)", "low"]
    day_names = get_group_names(read_columns(source, "wage", group="day"))
    assert day_names == ["2020-02-29", "1959-12-31", "(blank)", "2021-01-01"]
    where = {"seen": {"at_least": "2020-02-29"}, "stay": {"above": 24}, "day": {"not": None}}
    assert list(read_columns(source, "wage", where=where).values) == [10.5, -3]


def test_total_row_is_dropped_from_statistical_formats(tmp_path):
    frame = pd.DataFrame({"site": ["a", "b", "c", "Total"], "x": [1.0, 2, 4, 7]})
    assert read_values(frame) == read_values(FIXTURE_DIRECTORY / "total.rds") == [1, 2, 4]
    for write in (pyreadstat.write_dta, pyreadstat.write_sav, pyreadstat.write_xport):
        write(frame, tmp_path / "table")
        assert read_values(tmp_path / "table") == [1, 2, 4]
