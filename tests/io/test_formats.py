import datetime
import re
import sys
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
import xlsxwriter

from kdelib import KdelibError
from kdelib.io.readers import parquet

from datasets import geyser
from tables import (
    convert_to_list,
    get_group_names,
    get_row_numbers,
    read_columns,
    read_groups,
    read_values,
)

FIXTURE_DIRECTORY = Path(__file__).with_name("files")


def write_workbook(directory, merged_ranges=(), **sheets):
    """Write `sheets` (title → rows) to a workbook in `directory`, and return its path."""
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for cell_range in merged_ranges:
            sheet.merge_cells(cell_range)
    book.save(directory / "book.xlsx")
    return directory / "book.xlsx"


def patch_workbook(path, *substitutions):
    """Copy a workbook with (pattern, replacement) `substitutions` applied to its XML."""
    with (
        zipfile.ZipFile(path) as original,
        zipfile.ZipFile(path.with_stem("edited"), "w") as patched,
    ):
        parts = {name: original.read(name).decode() for name in original.namelist()}
        for pattern, replacement in substitutions:
            assert any(re.search(pattern, part) for part in parts.values())
            parts = {name: re.sub(pattern, replacement, part) for name, part in parts.items()}
        for name, part in parts.items():
            patched.writestr(name, part)
    return path.with_stem("edited")


def test_excel_sheet_with_title_blank_rows_and_numeric_strings(tmp_path):
    rows = [["x"], [None, "Report"], ["G", " X "], ["a", 1.5], [], ["b"], [2, "2.5"], ["a", "#N/A"]]
    columns = read_columns(write_workbook(tmp_path, notes=[["hi"]], data=rows), group="g")
    assert convert_to_list(columns.values) == [1.5, None, 2.5, None]
    assert get_row_numbers(columns) == [4, 6, 7, 8]
    assert get_group_names(columns) == ["a", "b", "2", "a"]


def test_excel_table_may_be_offset_but_sheet_size_is_limited(tmp_path):
    assert get_row_numbers(
        read_columns(write_workbook(tmp_path, data=[[], [], [None, "x"], [None, 5]]))
    ) == [4]
    book = openpyxl.Workbook()
    book.active["A1"] = "x"
    book.active["A2"] = 1
    book.active["XFD1048576"] = "stray"
    book.save(tmp_path / "far.xlsx")
    with pytest.raises(KdelibError, match="stray cells"):
        read_columns(tmp_path / "far.xlsx")


def test_sheet_key_is_required_if_several_sheets_have_the_column(tmp_path):
    path = write_workbook(tmp_path, first=[["x"], [1]], second=[["x"], [2]])
    assert read_values(path, sheet="Second") == [2]
    with pytest.raises(KdelibError, match=r"first, second\. Set data\.sheet"):
        read_columns(path)
    with pytest.raises(KdelibError, match="Did you mean 'second'"):
        read_columns(path, sheet="secnd")


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("#DIV/0!", "row 3: '#DIV/0!'"),
        (datetime.date(2020, 1, 1), "row 3: '2020-01-01' is a date, but"),
        (True, "row 3: 'True'"),
        ("=A2*2", "row 3: its formula has never been calculated"),
    ],
)
def test_invalid_excel_cell_is_rejected(tmp_path, cell, message):
    with pytest.raises(KdelibError, match=message):
        read_columns(write_workbook(tmp_path, data=[["x"], [1], [cell]]))


def test_merged_label_applies_to_all_rows_and_merged_value_counts_once(tmp_path):
    rows = [["g", "x"], ["a", 1], [None, 2], [None, 3], ["b", 4], ["b", None], [None, 6]]
    columns = read_columns(write_workbook(tmp_path, ["A2:A4", "B5:B6"], data=rows), group="g")
    assert get_group_names(columns) == ["a", "a", "a", "b", "b", "(blank)"]
    assert convert_to_list(columns.values) == [1, 2, 3, 4, None, 6]


def test_placeholder_formula_result_is_distinguished_from_zero(tmp_path):
    path = tmp_path / "formulas.xlsx"
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["x", "twice", "less"])
        for row in (1, 2):
            sheet.write_row(row, 0, [row, f"=2*A{row + 1}"])
            sheet.write_formula(row, 2, f"=A{row + 1}-1", None, row - 1)
    assert (read_values(path), read_values(path, "less")) == ([1, 2], [0, 1])
    for options in ({"column": "twice"}, {"group": "twice"}, {"where": {"twice": {"not": None}}}):
        with pytest.raises(KdelibError, match="'twice': row 2: its formula has never been"):
            read_columns(path, **options)
    assert read_values(patch_workbook(path, (' fullCalcOnLoad="1"', "")), "twice") == [0, 0]


@pytest.mark.parametrize(
    "substitutions",
    [
        [(r"<fill><patternFill\s*/></fill>", "<fill/>")],
        [("<v>2020</v>", "<v>2020.0</v>")],
        [
            ("schemas.openxmlformats.org/spreadsheetml/2006", "purl.oclc.org/ooxml/spreadsheetml"),
            (
                "schemas.openxmlformats.org/officeDocument/2006",
                "purl.oclc.org/ooxml/officeDocument",
            ),
        ],
    ],
)
def test_workbook_xml_variants_are_read(tmp_path, substitutions):
    path = patch_workbook(
        write_workbook(tmp_path, data=[["g", 2020], ["a", 1.5], ["b", 2]]), *substitutions
    )
    assert read_values(path, "2020") == [1.5, 2]


@pytest.fixture
def write_parquet(tmp_path):
    """Return a function that writes columns to a Parquet file and returns its path."""

    def write_parquet(**columns):
        pq.write_table(pa.table(columns), tmp_path / "data.parquet")
        return tmp_path / "data.parquet"

    return write_parquet


def test_parquet_is_read_in_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "BATCH_ROWS", 100)
    geyser.astype({"kind": "category"}).to_parquet(tmp_path / "data.parquet")
    columns = read_columns(tmp_path / "data.parquet", "Waiting", group="kind")
    assert np.array_equal(columns.values, geyser.waiting)
    assert (get_group_names(columns), get_row_numbers(columns)) == (
        list(geyser.kind),
        list(range(1, 273)),
    )


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([None, 2**60], "row 2.*merge distinct values"),
        (pa.array([1, 2**53 + 1], pa.decimal128(38, 0)), "row 2.*merge distinct values"),
        (["1", "two"], "row 2: 'two'"),
        ([[1], [2]], "single values"),
        (pa.array([2**31 - 1], pa.date32()), "row 1: .*out of range"),
    ],
)
def test_invalid_parquet_column_is_rejected(write_parquet, column, message):
    with pytest.raises(KdelibError, match=message):
        read_columns(write_parquet(x=column))


def test_parquet_column_types_are_converted(write_parquet, tmp_path):
    assert read_values(write_parquet(x=[Decimal("1.234"), None]), decimal=",") == [1.234, None]
    float16_values = pa.array(np.array([1.5, 2], np.float16), mask=np.array([False, True]))
    assert read_values(write_parquet(x=float16_values)) == [1.5, None]
    assert get_group_names(read_columns(write_parquet(x=[1], g=[b"x"]), group="g")) == ["x"]
    float32_path = write_parquet(x=[1, 2], g=pa.array([0.1, 0.3], pa.float32()))
    assert get_group_names(read_columns(float32_path, group="g")) == ["0.1", "0.3"]
    assert (
        read_values(float32_path, where={"g": 0.1})
        == read_values(float32_path, where={"g": {"at_most": 0.1}})
        == [1]
    )
    frame = pd.DataFrame({"x": [1], "month": pd.period_range("2020", periods=1, freq="M")})
    path = tmp_path / "a.parquet"
    frame.to_parquet(path)
    assert get_group_names(read_columns(path, group="month")) == ["2020-01"]
    assert read_values(path, "month") == [18262]


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "xls", "dta", "sav", "sas7bdat", "rds"])
def test_wrong_extension_is_rejected_unless_format_is_set(write_file, suffix):
    path = write_file("x\n1\n", f"data.{suffix}")
    with pytest.raises(KdelibError, match=r"xlsx|cannot be read"):
        read_columns(path)
    assert read_values(path, format="csv") == [1]


def test_unknown_format_suggests_closest_name(write_file):
    with pytest.raises(KdelibError, match="Did you mean 'parquet'"):
        read_columns(write_file("x\n1\n"), format="parqet")


def write_labelled_file(path):
    """Write a file with labels and declared missing values, in the format of `path`."""
    frame = pd.DataFrame({"wage": [10.5, 99, 12, np.nan], "dose": [3, 1, 2, 1]})
    labels = {
        "column_labels": ["Hourly wage", "Dose given"],
        "variable_value_labels": {"dose": {3: "High", 1: "Placebo", 2: "Low"}},
    }
    if path.suffix == ".sav":
        pyreadstat.write_sav(frame, path, missing_ranges={"wage": [99]}, **labels)
    elif path.suffix == ".dta":
        frame["wage"] = pd.Series([10.5, "a", 12.0, np.nan], dtype=object)
        pyreadstat.write_dta(frame, path, missing_user_values={"wage": ["a"]}, **labels)
    else:
        path.write_bytes((FIXTURE_DIRECTORY / "visits.rds").read_bytes())
    return path


@pytest.mark.parametrize("suffix", ["dta", "sav", "rds"])
def test_labels_and_declared_missing_values_are_applied(tmp_path, suffix):
    path = write_labelled_file(tmp_path / f"a.{suffix}").rename(tmp_path / "123")
    assert read_values(path, "wage") == [10.5, None, 12, None]
    groups = read_groups(path, "WAGE", group="dose")
    assert (groups.label, groups.group.label) == ("Hourly wage", "Dose given")
    assert groups.group.selected_levels == ["Placebo", "Low", "High"]
    for condition in (["Low", "High"], [2, 3], {"above": 1}):
        assert read_values(path, "wage", where={"dose": condition}) == [10.5, 12]
    assert read_values(path, "dose") == [3, 1, 2, 1]


def test_sas_files_are_read(tmp_path):
    columns = read_columns(FIXTURE_DIRECTORY / "visits.sas7bdat", "wage")
    assert (convert_to_list(columns.values), columns.label) == ([10.5, None, 12], "Hourly wage")
    assert read_values(FIXTURE_DIRECTORY / "visits.sas7bdat", "day") == [18292, None, -1]
    pyreadstat.write_xport(pd.DataFrame({"x": [1.5, None, 0]}), tmp_path / "a.xpt")
    assert read_values(tmp_path / "a.xpt") == [1.5, None, 0]


def test_rds_column_types_are_converted():
    path = FIXTURE_DIRECTORY / "visits.rds"
    assert read_values(path, "count") == [1, None, 3, 4]
    assert read_values(path, "day") == [18292, None, -1, 18322]
    assert read_groups(path, "dose", group="arm").group.selected_levels == [
        "Placebo",
        "Low",
        "High",
        "(blank)",
    ]
    assert get_group_names(read_columns(path, "dose", group="town")) == [
        "Köln",
        "(blank)",
        "Oslo",
        "Köln",
    ]
    [sample] = read_groups(path, "seen", period="day").samples.values()
    assert list(sample.values) == [6, 18.5]
    with pytest.raises(KdelibError, match="holds no data frame"):
        read_columns(FIXTURE_DIRECTORY / "vector.rds")


def test_error_names_missing_optional_dependency(monkeypatch):

    monkeypatch.delitem(sys.modules, "kdelib.io.readers.rds", raising=False)
    monkeypatch.setitem(sys.modules, "rdata", None)
    with pytest.raises(KdelibError, match=r"package rdata.*kdelib\[formats\]"):
        read_columns(FIXTURE_DIRECTORY / "visits.rds")
