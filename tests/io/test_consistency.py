"""Neither a file's size nor its format may change how a value is parsed."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kdelib import KdelibError
from kdelib.io.parsing import column_parser
from kdelib.io.readers import csv_reader

from datasets import DATA_DIRECTORY, REPOSITORY_ROOT
from tables import (
    convert_to_dict,
    convert_to_list,
    get_group_names,
    get_row_numbers,
    read_columns,
    read_groups,
)

VALUES_BY_FORMAT = [
    ["1", "2.5", "-3e2", " 4 ", '"5"', "+.5", "7.", "1.234", '"1,234.5"', "1e30"],
    ["1", '"2,5"', '"1,234"', '"-1.000,5"', '"3,5e2"'],
    ["$1.5", "$2", '"$1,000.25"', "-$3", "$-4"],
    ["1.5 kg", "2 kg", "3kg"],
    [
        "2020-01-31",
        "2020-02-01 10:30",
        "1969-12-31T23:59:59.123",
        "2020-01-31T10:00Z",
        "3 May 2020",
    ],
    ["01/02/2020", "13/02/2020", "02/02/2020", "1/2/2020 10:30", "13/2/2020 1:05:09 PM"],
    ["2 Jan 2020 10:30", "2020/01/02 24:00", "2020-01-02 10:30:01.5", "2 Jan 2020 3:00 UTC"],
]
MISSING_VALUES = ["", "NA", '""', "-nan", "."]
IRREGULAR_VALUES = [
    *[
        "6,5",
        "a",
        '"',
        '"1"2',
        '"12"" , oak"',
        '"a\nb"',
        '"a" ',
        ' "b"',
        'c"d',
        '""""',
        '" "',
        "\t",
    ],
    *["nan(1)", "0x1", "1e999", "inf", "9007199254740993", "1_0", "# x", "#", "\xa0", "\ufeff1"],
    *["2020-02-30", "02/13/2020", "Total", "１２"],
]


@st.composite
def generate_csv_table(draw):
    values = st.sampled_from(draw(st.sampled_from(VALUES_BY_FORMAT)) * 3 + MISSING_VALUES)
    irregular_values = st.sampled_from(IRREGULAR_VALUES)
    header = draw(st.sampled_from([["x"], ["x", "y"], ["y", "x"], ["y", "x", "z"]]))
    regular_rows = st.tuples(
        *(values if name == "x" else values | irregular_values for name in header)
    )
    rows = draw(st.lists(regular_rows, max_size=8))
    for extra_row in draw(st.lists(st.lists(values | irregular_values, max_size=4), max_size=1)):
        rows.insert(draw(st.integers(0, len(rows))), extra_row)
    separator = draw(st.sampled_from(",;\t "))
    options = {"group": "y"} if "y" in header else {}
    if "y" in header:
        options["where"] = draw(st.sampled_from([{}, {"y": {"not": None}}, {"y": 1}]))
    return "".join(separator.join(row) + "\n" for row in [header, *rows]), options


def read_result_or_error(path, options, arrow_threshold, chunk_size):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(csv_reader, "SMALL_FILE_CHARACTERS", arrow_threshold)
        patch.setattr(csv_reader, "HEAD_ROWS", 3)
        patch.setattr(csv_reader, "CHUNK_CHARACTERS", chunk_size)
        patch.setattr(column_parser, "INFERENCE_ROW_COUNT", 1)
        try:
            columns = read_columns(path, **options)
        except KdelibError as error:
            return str(error)
    group = columns.groupings.get("group")
    names = group and (
        get_group_names(columns),
        group.names,
        group.is_contiguous,
    )
    return (
        dict(zip(get_row_numbers(columns), convert_to_list(columns.values), strict=True)),
        names,
        columns.label,
        columns.notes,
    )


@pytest.mark.slow
@settings(max_examples=250)
@given(generate_csv_table())
def test_arrow_and_line_readers_agree_at_any_chunk_size(tmp_path_factory, table):
    content, options = table
    path = tmp_path_factory.getbasetemp() / "agree.csv"
    path.write_text(content, encoding="utf-8")
    expected = read_result_or_error(path, options, 10**9, 10**6)
    assert read_result_or_error(path, options, 0, 10**6) == expected
    chunked = read_result_or_error(path, options, 0, 1)
    # With several invalid values, the chunk size determines which one is reported.
    assert chunked == expected or (isinstance(chunked, str) and isinstance(expected, str))


def load_penguins():
    frame = pd.read_csv(DATA_DIRECTORY / "penguins.csv")
    frame["laid"] = pd.Timestamp("2007-11-11") + pd.to_timedelta(np.arange(344) * 7, "h")
    frame["heavy"] = frame.body_mass_g > 4000
    return frame


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"column": "body_mass_g", "group": "species", "by": "sex"},
        {"column": "laid", "group": "heavy", "where": {"laid": {"below": "2008-01-01"}}},
        {"column": "laid", "period": "day", "group": "island", "where": {"heavy": True}},
        {
            "column": ["bill_length_mm", "bill_depth_mm"],
            "group": "sex",
            "where": {"sex": {"not": None}, "body_mass_g": {"not": 3750, "above": 3000}},
            "weights": "flipper_length_mm",
            "weight_type": "sampling",
        },
    ],
)
def test_all_formats_and_frame_types_give_equal_groups(tmp_path, options):
    frame = load_penguins()
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_excel(tmp_path / "a.xlsx", index=False)
    expected = convert_to_dict(read_groups(frame, **options))
    assert sum(size.n for size in expected["sizes"].values()) > 100
    sources = [
        *tmp_path.iterdir(),
        pl.from_pandas(frame),
        pa.Table.from_pandas(frame),
        frame.convert_dtypes(),
        frame.astype(object),
        frame.set_index("laid"),
        frame.to_dict("list"),
        {name: column.to_numpy() for name, column in frame.items()},
    ]
    for source in sources:
        assert convert_to_dict(read_groups(source, **options)) == expected, source


@pytest.mark.parametrize(
    "options",
    [
        {"case": "totals-row", "column": "pupils"},
        {"case": "currency-sign", "column": "rent"},
        {"case": "quarter-order", "column": "response", "group": "quarter"},
    ],
)
def test_frame_of_strings_is_parsed_like_its_file(options):
    options = dict(options)
    path = REPOSITORY_ROOT / "tests" / "cases" / options.pop("case") / "data.csv"
    assert convert_to_dict(read_groups(pd.read_csv(path), **options)) == convert_to_dict(
        read_groups(path, **options)
    )


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        ((1.0, 2.0), "A tuple is not a table"),
        (pd.Series([1.0]), "A Series is not a table"),
        ({"x": [1, 2], "g": ["a"]}, "equally long"),
        ({"x": 1, "g": "a"}, "column 'x': It must be a 1-D"),
        ({"x": [[1], [2]], "g": "ab"}, "single number"),
        ({"x": [1, "two"], "g": ["a", "b"]}, "^column 'x': row 2: 'two'"),
        ({"x": np.array([1, np.inf]), "g": ["a", "b"]}, "row 2: '?inf"),
        ({"x": [1, 2**60], "g": ["a", "b"]}, "row 2.*merge distinct"),
        ({"y": [1]}, "no column 'x'. Choose from: y"),
        (pd.DataFrame({"x": [], "g": []}), "no values"),
    ],
)
def test_invalid_frame_is_rejected(frame, message):
    with pytest.raises(KdelibError, match=message):
        read_groups(frame, group="g")


def test_masked_entry_is_missing_and_input_is_not_modified():
    values = np.array([1.0, -5, 3])
    for masked in (values, values.astype(object)):
        frame = {"x": np.ma.array(masked, mask=[0, 0, 1])}
        assert convert_to_list(read_columns(frame, missing=[-5]).values) == [1, None, None]
    assert list(values) == [1, -5, 3]
