"""Totals, subtotals and blocks of statistics are dropped wherever they are, and data never is."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kdelib import KdelibError
from kdelib.io import summary_rows
from kdelib.notes import RowExclusion, RowsExcluded

from datasets import REPOSITORY_ROOT
from tables import read_columns, read_values

CASES_DIRECTORY = REPOSITORY_ROOT / "tests" / "cases"
NORTH = [("a", 12.5), ("b", 30), ("c", 7)]
SOUTH = [("d", 20), ("e", 41.5), ("f", 3)]
FILLER = [(f"row {value}", value) for value in range(100, 140, 3)]


def format_csv(rows):
    return "g,x\n" + "".join(f"{label},{value}\n" for label, value in rows)


def build_frame(rows):
    return {"g": [label for label, _ in rows], "x": [value for _, value in rows]}


def get_values(rows):
    return [value for _, value in rows]


def test_summary_block_case_is_dropped():
    columns = read_columns(CASES_DIRECTORY / "xlsx-summary-block-below" / "data.xlsx", "y")
    assert (len(columns.values), round(columns.values.std(ddof=1), 2)) == (30, 1.12)
    assert columns.notes == [RowsExcluded("data.xlsx", RowExclusion.SUMMARY, 4, 33)]


def test_total_on_top_case_is_dropped():
    columns = read_columns(CASES_DIRECTORY / "total-row-on-top" / "data.csv", "count")
    assert round(columns.values.mean(), 1) == 33.8
    assert columns.notes == [RowsExcluded("data.csv", RowExclusion.SUMMARY, 1, 2)]


@pytest.mark.parametrize(
    "rows",
    [
        [*NORTH, ("Subtotal", 49.5), *SOUTH, ("Subtotal", 64.5), ("Total", 114)],
        [*NORTH, ("North Total", 49.5), *SOUTH, ("South Total", 64.5), ("Grand Total", 114)],
        [("Total", 49.5), *NORTH, ("Total", 64.5), *SOUTH],
        [("Total", 114), ("Total North", 49.5), *NORTH, ("Total South", 64.5), *SOUTH],
        [*NORTH, ("Mean", 16.5), ("SD", 12.01), *SOUTH, ("Mean", 21.5), ("SD", 19.29)],
        [("Mean", 19), ("N", 6), *NORTH, *SOUTH],
        [*NORTH, *SOUTH, ("n", 6), ("Min", 3), ("Max", 41.5), ("Median", 16.25), ("CV %", 77)],
        [*NORTH, *SOUTH, ("Min", 3), ("Max", 41.5)],
        [*NORTH, *SOUTH, ("Total", None)],
    ],
)
def test_summaries_are_dropped_anywhere(write_csv, tmp_path, rows):
    pd.DataFrame(build_frame(rows)).to_parquet(tmp_path / "data.parquet")
    for source in (write_csv(format_csv(rows)), build_frame(rows), tmp_path / "data.parquet"):
        assert read_values(source) == get_values(NORTH + SOUTH)
        assert read_values(source, summary_rows="include") == get_values(rows)


def test_nested_subtotals_are_dropped_in_every_chunk(write_csv):
    region = [*NORTH, ("Subtotal", 49.5), *SOUTH, ("Subtotal", 64.5), ("Region total", 114)]
    path = write_csv(format_csv([*region * 20, ("Grand total", 2280)]))
    assert read_values(path) == get_values(NORTH + SOUTH) * 20


def test_label_may_follow_another_text_cell(write_csv):
    path = write_csv("site,g,x\nA,a,1\nA,b,2\nA,Total,3\nB,a,4\nB,b,5\nB,Total,9\n")
    assert read_values(path) == [1, 2, 4, 5]
    assert read_values(path, where={"site": "B"}) == [4, 5]
    assert read_values(path, where={"g": "Total"}) == [3, 9]


@pytest.mark.parametrize(
    "rows",
    [
        [*FILLER, ("Total Recall", 113), *FILLER],
        [*FILLER, ("SD", 12), ("Max", 139), *FILLER],
        [("average", 3), *NORTH, ("average", 25), *SOUTH, ("average", 1)],
        [*NORTH, ("N", 3), *SOUTH, ("N", 7)],
    ],
)
def test_data_with_a_summary_label_is_kept(write_csv, rows):
    assert read_values(write_csv(format_csv(rows))) == get_values(rows)


def test_total_is_dropped_beside_a_person_named_max():
    rows = [*NORTH, ("Max", 8), *SOUTH, ("Max", 2)]
    assert read_values(build_frame([*rows, ("Total", 124)])) == get_values(rows)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("Total", 120), *NORTH, *SOUTH], "row 2 is labelled 'Total', but 120"),
        ([*NORTH, ("Total", 49.5), *SOUTH, ("Total", 60)], "row 9 is labelled 'Total', but 60"),
        ([*NORTH, *SOUTH, ("Mean", 19), ("SD", 19)], "row 9 is labelled 'SD', but 19"),
        ([*NORTH, *SOUTH, ("Max", 41.5)], "row 8 is labelled 'Max', and 41.5 .* by chance"),
    ],
)
def test_doubtful_row_is_settled_by_summary_rows(write_csv, rows, message):
    path = write_csv(format_csv(rows))
    with pytest.raises(KdelibError, match=message + r".*data\.summary_rows"):
        read_columns(path)
    assert read_values(path, summary_rows="exclude") == get_values(NORTH + SOUTH)
    assert read_values(path, summary_rows="include") == get_values(rows)


def test_unknown_statistic_below_a_summary_is_not_read_as_data(write_csv):
    path = write_csv(format_csv([*NORTH, *SOUTH, ("Mean", 19), ("95% CI", 15.3)]))
    with pytest.raises(KdelibError, match=r"row 9 follows the summary.*skip_rows to \[9\]"):
        read_columns(path)
    assert read_values(path, skip_rows=9) == get_values(NORTH + SOUTH)


def test_unlabelled_sum_and_unrounded_statistics_are_dropped():
    values = [*get_values(FILLER), 150.5]
    assert read_values({"x": [sum(values), *values]}) == values
    assert read_values({"x": [*values, np.mean(values), np.std(values, ddof=1), 15]}) == values


@pytest.mark.parametrize("values", [[*range(1, 10), 5], [*range(1, 10), 100 / 3, 100 / 3]])
def test_last_value_that_ties_a_statistic_is_kept(values):
    assert read_values({"x": values}) == values


def test_subtotals_beyond_the_searched_rows_are_rejected(monkeypatch):
    monkeypatch.setattr(summary_rows, "LABEL_ROW_COUNT", 20)
    rows = [*FILLER, ("Subtotal", sum(get_values(FILLER)))] * 2
    with pytest.raises(KdelibError, match="only up to row 20"):
        read_columns(build_frame(rows), summary_rows="exclude")


MEASUREMENTS = st.integers(1, 900).map(lambda value: value / 10)
MISLEADING_LABELS = ["Max", "Min", "SD", "SE", "N", "Total Recall", "below average", "a", "b"]


@pytest.mark.slow
@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.tuples(st.sampled_from(MISLEADING_LABELS), MEASUREMENTS), min_size=1))
def test_data_row_is_never_dropped(rows):
    with suppress(KdelibError):
        assert read_values(build_frame(rows)) == get_values(rows)


@pytest.mark.slow
@settings(derandomize=True, deadline=None, max_examples=100)
@given(
    st.lists(st.lists(MEASUREMENTS, min_size=2, max_size=15, unique=True), min_size=2, max_size=5),
    st.sampled_from([("Total", np.sum), ("Site total", np.sum), ("Mean", np.mean)]),
    st.booleans(),
)
def test_subtotals_leave_exactly_the_data(groups, summary, is_above):
    label, statistic = summary
    rows = []
    for values in groups:
        data_rows = [("a", value) for value in values]
        summary_row = (label, round(float(statistic(values)), 3))
        rows += [summary_row, *data_rows] if is_above else [*data_rows, summary_row]
    assert read_values(build_frame(rows)) == [value for values in groups for value in values]
