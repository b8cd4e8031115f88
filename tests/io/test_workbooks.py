"""Merged cells, hidden rows and number formats mean the same in every workbook format."""

import re
import zipfile
from datetime import date
from pathlib import Path

import numpy as np
import pytest
import xlsxwriter

from kdelib import KdelibError
from kdelib.notes import RowExclusion, RowsExcluded

from datasets import REPOSITORY_ROOT
from tables import get_group_names, get_row_numbers, read_columns, read_values

CASES_DIRECTORY = REPOSITORY_ROOT / "tests" / "cases"
FIXTURE_DIRECTORY = Path(__file__).with_name("files")
EXPORTED_CSV = """share,precise,stay,day
23%,23.5%,30:00:00,2020-01-31 12:00
7%,-7.0%,-1:30:00,1898-11-25 00:00
150%,0.0%,6:00:00,2000-01-01 00:00
"""


@pytest.fixture(params=["xlsx", "xls", "ods"])
def workbook(request):
    """Provide the workbook of files/make_workbooks.py in each format."""
    return FIXTURE_DIRECTORY / f"sheets.{request.param}"


@pytest.mark.parametrize(
    ("column", "expected", "label"),
    [
        ("share", [23, 7, 150], "share (%)"),
        ("precise", [23.5, -7, 0], "precise (%)"),
        ("stay", [30, -1.5, 6], "stay (hours)"),
        ("day", [18292.5, (date(1898, 11, 25) - date(1970, 1, 1)).days, 10957], "day"),
    ],
)
def test_formatted_cells_equal_their_csv_export(workbook, write_file, column, expected, label):
    for path in (workbook, write_file(EXPORTED_CSV)):
        columns = read_columns(path, column)
        assert (list(columns.values), columns.label) == (expected, label)


def test_time_format_neither_wraps_nor_becomes_a_date(workbook):
    assert read_values(workbook, "clock") == [30, -1.5, 6]
    assert read_values(workbook, "stamp") == [18292.5, 18293.25, 18294.75]


def test_literal_percent_sign_does_not_scale(workbook):
    assert read_values(workbook, "literal") == [23, 7, 150]


def test_percentages_filter_and_name_groups_as_shown(workbook):
    columns = read_columns(workbook, "literal", group="share", where={"share": {"above": 20}})
    assert get_group_names(columns) == ["23%", "150%"]


def test_merged_header_pools_replicates(workbook):
    columns = read_columns(workbook, ["Control", "Drug"])
    assert list(columns.values) == [11, 14, 12, 15, 13, 16, 21, 23, 22, 24]
    assert get_group_names(columns) == ["Control"] * 6 + ["Drug"] * 4
    assert columns.notes == [RowsExcluded(workbook.name, RowExclusion.SUMMARY, 1, 4)]
    assert get_group_names(read_columns(workbook, "Drug", group="litter")) == ["a"] * 4
    assert read_values(workbook, "Control", replicates=False) == [11, 14]
    assert read_values(workbook, "Control (3)") == [13, 16]
    with pytest.raises(KdelibError, match=r"'Drug' spans 2 columns.*'Drug \(1\)'"):
        read_columns(workbook, "Drug", where={"Drug": {"above": 0}})


def test_merged_header_over_different_names_is_not_pooled(workbook):
    with pytest.raises(KdelibError, match=r"rows 2 to 3.*data\.header_rows to 2"):
        read_columns(workbook, "Weight")
    with pytest.raises(KdelibError, match="'Weight before' or 'Weight after'"):
        read_columns(workbook, "Weight", header_rows=2)
    columns = read_columns(workbook, "Weight after", header_rows=2, group="id")
    assert (list(columns.values), get_group_names(columns)) == ([68, 77], ["a", "b"])


def test_hidden_rows_require_a_choice(workbook):
    with pytest.raises(KdelibError, match=r"2 in all, the first being row 3.*data\.hidden_rows"):
        read_columns(workbook, "y")
    assert np.nansum(read_columns(workbook, "y", hidden_rows="include").values) == 106
    columns = read_columns(workbook, "y", hidden_rows="exclude")
    assert sorted(get_row_numbers(columns)) == [2, 5, 6, 7]
    assert np.nansum(columns.values) == 6
    assert columns.notes == [RowsExcluded(workbook.name, RowExclusion.HIDDEN, 2, 3)]


def test_hidden_sheet_is_read_only_if_named_or_without_rival(workbook):
    assert read_values(workbook, "y", sheet="old") == [9]
    assert read_values(workbook, "z") == [8]


def test_format_is_detected_without_extension(workbook, write_file):
    assert read_values(write_file(workbook.read_bytes(), "download"), "z") == [8]


def test_truncated_workbook_is_rejected(workbook, write_file):
    with pytest.raises(KdelibError, match="cannot be"):
        read_columns(write_file(workbook.read_bytes()[:3000], workbook.name), "z")


def test_rows_and_cells_without_references_are_located(tmp_path):
    path = tmp_path / "unreferenced.xlsx"
    with (
        zipfile.ZipFile(FIXTURE_DIRECTORY / "sheets.xlsx") as original,
        zipfile.ZipFile(path, "w") as patched,
    ):
        for name in original.namelist():
            patched.writestr(name, re.sub(rb' r="[A-Z]?[1-5]"', b"", original.read(name)))
    assert read_values(path, "precise") == [23.5, -7, 0]
    assert np.nansum(read_columns(path, "y", hidden_rows="exclude").values) == 6


def test_1904_date_system_is_respected(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "mac.xlsx", {"date_1904": True}) as book:
        sheet = book.add_worksheet()
        sheet.write(0, 0, "x")
        sheet.write_column(1, 0, [-1, 100], book.add_format({"num_format": 14}))
    epoch = (date(1904, 1, 1) - date(1970, 1, 1)).days
    assert read_values(tmp_path / "mac.xlsx") == [epoch - 1, epoch + 100]


def test_replicate_case_uses_every_column():
    path = CASES_DIRECTORY / "xlsx-merged-header-replicates" / "data.xlsx"
    values = read_columns(path, "Control").values
    assert (len(values), round(values.mean(), 2)) == (36, 12.13)


def test_filtered_case_excludes_hidden_rows():
    path = CASES_DIRECTORY / "xlsx-filtered-rows" / "data.xlsx"
    with pytest.raises(KdelibError, match=r"data\.hidden_rows"):
        read_columns(path, "y")
    values = read_columns(path, "y", hidden_rows="exclude").values
    assert (len(values), round(values.mean(), 2)) == (48, 10.27)
