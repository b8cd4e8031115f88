"""Headers of several rows, replicate columns, and the keys that settle an ambiguous layout."""

import pandas as pd
import pytest

from kdelib import KdelibError
from kdelib.notes import RowExclusion, RowsExcluded

from datasets import REPOSITORY_ROOT
from tables import get_group_names, get_row_numbers, read_columns, read_values

CASES_DIRECTORY = REPOSITORY_ROOT / "tests" / "cases"


def test_qualtrics_export_is_read_with_the_suggested_header_rows():
    path = CASES_DIRECTORY / "qualtrics-three-headers" / "data.csv"
    with pytest.raises(KdelibError, match=r"row 2: .*rows 1 to 3, set data\.header_rows to 3"):
        read_columns(path, "Q2_1", group="Q1")
    expected = pd.read_csv(path, skiprows=[1, 2])
    for name in ("Q2_1", "How warm do you feel? - 0 to 100"):
        columns = read_columns(path, name, group="Q1", header_rows=3)
        assert list(columns.values) == list(expected.Q2_1)
        assert get_group_names(columns) == list(expected.Q1)


def test_cellprofiler_export_is_read_with_the_suggested_header_rows():
    path = CASES_DIRECTORY / "cellprofiler-two-headers" / "data.csv"
    with pytest.raises(KdelibError, match=r"data\.header_rows to 2 .*'Nuclei AreaShape_Area'"):
        read_columns(path, "AreaShape_Area")
    expected = pd.read_csv(path, skiprows=[1])
    assert read_values(path, "Nuclei AreaShape_Area", header_rows=2) == list(expected.Nuclei)
    assert read_values(path, "Cells", header_rows=2) == list(expected.Cells)


def test_stan_warmup_draws_are_dropped():
    columns = read_columns(CASES_DIRECTORY / "cmdstan-warmup" / "data.csv", "mu")
    assert (len(columns.values), round(columns.values.std(ddof=1), 2)) == (200, 0.97)
    assert RowsExcluded("data.csv", RowExclusion.WARMUP, 100, 8) in columns.notes


@pytest.mark.parametrize("warmup_count", [0, 300])
def test_stan_warmup_may_span_chunks_or_be_absent(write_csv, warmup_count):
    path = write_csv("lp__,x\n" + "-7,9\n" * warmup_count + "# Adaptation terminated\n-7,1\n-7,2\n")
    assert read_values(path) == [1, 2]


@pytest.mark.parametrize("title", ["", "Trial 7\n", "Trial 7,,\n\n"])
@pytest.mark.parametrize(
    ("header", "name"),
    [
        ("id,x,y\n,kg,m\n", "x"),
        ("id,x,y\n,kg,m\n", "X  kg"),
        ("id,x,y\n,,m\n", "x"),
        (",size,\nid,x,y\n", "x"),
        (",size,\nid,x,y\n", "size x"),
        ("size,,\nid,x,y\n", "size x"),
        ("size,,\nid,x,y\n", "x"),
        ("id,size,\n,1,2\n", "size 1"),
    ],
)
def test_column_is_named_by_any_of_its_header_cells(write_csv, title, header, name):
    path = write_csv(title + header + "a,,7\nb,5,8\nc,6,9\n")
    columns = read_columns(path, name, header_rows=2, group="id")
    assert get_group_names(columns) == ["a", "b", "c"]
    assert list(columns.values[1:]) == [5, 6]


def test_column_in_another_header_row_suggests_header_rows(write_csv):
    with pytest.raises(KdelibError, match=r"no column 'Q1' in row 2.*data\.header_rows to 2"):
        read_columns(write_csv("x,Q1\nx,Which arm?\n1,a\n"), group="Q1")


def test_exported_merged_header_requires_replicates_key(write_csv):
    path = write_csv("Control,,,Drug,\n" + "11,12,13,21,22\n" * 40)
    with pytest.raises(KdelibError, match=r"Column 2 has values but no name in row 1.*replicates"):
        read_columns(path, ["Control", "Drug"])
    columns = read_columns(path, ["Control", "Drug"], replicates=True)
    pairs = list(zip(get_group_names(columns), columns.values, strict=True))
    expected = [("Control", 11), ("Control", 12), ("Control", 13), ("Drug", 21), ("Drug", 22)]
    assert sorted(pairs) == sorted(expected * 40)
    assert read_values(path, ["Control", "Drug"], replicates=False) == [11] * 40 + [21] * 40


def test_numbered_replicates_require_header_rows(write_csv):
    path = write_csv("x,,\n1,2,3\n7,8,9\n")
    with pytest.raises(KdelibError, match=r"row 2 holds 1 to 3.*data\.header_rows to 2"):
        read_columns(path, replicates=True)
    assert read_values(path, replicates=True, header_rows=2) == [7, 8, 9]
    assert read_values(path, replicates=True, header_rows=1) == [1, 7, 2, 8, 3, 9]


def test_unnamed_remarks_are_not_replicates(write_csv):
    assert read_values(write_csv("x,\n1,2.5\n2,\n3,redo\n4,\n")) == [1, 2, 3, 4]


def test_columns_of_one_name_are_selected_by_position_or_pooled(write_csv):
    path = write_csv("x,y,x\n5,6,7\n")
    frame = pd.DataFrame([[5, 6, 7]], columns=["x", "y", "x"])
    for source in (path, frame):
        with pytest.raises(KdelibError, match=r"'x \(2\)'"):
            read_columns(source)
        assert read_values(source, "x (2)") == [7]
    assert read_values(path, replicates=True) == [5, 7]


def test_skip_rows_settles_ragged_rows(write_csv):
    path = write_csv("x,y\n" + "1,a\n" * 200 + "9,b\n2,c\nSource: a survey\n")
    with pytest.raises(KdelibError, match=r"add 204 to data\.skip_rows"):
        read_columns(path)
    columns = read_columns(path, skip_rows=[202, 204])
    assert get_row_numbers(columns) == [*range(2, 202), 203]
    assert columns.notes == [RowsExcluded("data.csv", RowExclusion.SKIPPED, 2, 202)]
    assert read_values(write_csv("x\n1\n9\n2\n"), skip_rows=3) == [1, 2]


def test_rival_header_rows_are_settled_by_either_key(write_csv):
    path = write_csv("Updated,2020\nVersion,3\ncountry,2020\nA,1\n")
    with pytest.raises(KdelibError, match=r"data\.skip_rows to \[1\].*data\.header_rows to 1"):
        read_columns(path, "2020")
    assert read_values(path, "2020", skip_rows=[1]) == [1]
    assert read_values(path, "2020", header_rows=1) == [3, 2020, 1]


def test_row_names_key_settles_an_extra_cell(write_csv):
    path = write_csv("x,y\n1,5,\n2,7,\n")
    assert read_values(path, row_names=True) == [5, 7]
    assert read_values(path, row_names=False) == [1, 2]


@pytest.mark.parametrize(
    ("cells", "date_format"),
    [
        (["30:00:00", "-1:30:00"], None),
        (["30:00:00", "-01:30:00"], "%H:%M:%S"),
        (["30:00", "-1:30"], "%H:%M"),
        (["1800:00", "-90:00"], "%M:%S"),
        (["1 days 06:00:00", "-1 days +22:30:00"], None),
        (['"1 day, 6:00:00"', '"-1 day, 22:30:00"'], None),
        (["P1DT6H", "-PT1H30M"], None),
    ],
)
def test_text_durations_may_be_long_or_negative(write_csv, cells, date_format):
    path = write_csv("id,x\n" + "".join(f"a,{cell}\n" for cell in cells))
    assert read_values(path, date_format=date_format) == [30, -1.5]


def test_day_numbers_are_dates_with_the_excel_format(write_csv):
    for source in (write_csv("x\n43861\n43862.25\n"), {"x": [43861, 43862.25]}):
        assert read_values(source, date_format="excel") == [18292, 18293.25]
