"""Row selection: `where`, `missing`, summary rows, and stacked columns or files."""

import pandas as pd
import pytest

from kdelib import KdelibError
from kdelib.analysis.groups import GroupKey, SampleSize
from kdelib.config.data import DataConfig
from kdelib.text.formatting import describe_conditions

from datasets import DATA_DIRECTORY, REPOSITORY_ROOT
from tables import (
    get_group_names,
    get_note_facts,
    get_note_texts,
    read_columns,
    read_groups,
    read_values,
)

CASES_DIRECTORY = REPOSITORY_ROOT / "tests" / "cases"
CSV_TEXT = """x,g,n,day
1,a,10,2020-01-01 08:00
2,b,20.0,2020-01-31 23:00
3,NA,,2020-02-01 00:00
4,,-999,
5,true,30,2020-03-01 12:00
"""


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({"g": "a"}, [1]),
        ({"G": ["b", "NA"]}, [2, 3]),
        ({"g": None}, [3, 4]),
        ({"g": {"not": None}}, [1, 2, 5]),
        ({"g": {"not": ["a", None]}}, [2, 5]),
        ({"g": True}, [5]),
        ({"n": [10.0, 20]}, [1, 2]),
        ({"n": None}, [3, 4]),
        ({"n": {"above": 10}}, [2, 5]),
        ({"n": {"below": 20}}, [1]),
        ({"n": {"at_least": 10, "at_most": "2e1", "not": 10}}, [2]),
        ({"n": {"above": 0}, "g": {"not": "b"}, "x": {"below": 5}}, [1]),
        ({"day": {"at_most": "2020-01-31"}}, [1, 2]),
        ({"day": {"above": "2020-01-31"}}, [3, 5]),
        ({"day": {"below": "2020-01-31 22:00"}}, [1]),
        ({"day": "2020-01-31"}, [2]),
        ({"day": {"not": ["2020-01-31", None]}}, [1, 3, 5]),
        ({"day": {"at_least": "12:00"}}, [2, 5]),
    ],
)
def test_where_selects_rows(write_csv, where, expected):
    columns = read_columns(write_csv(CSV_TEXT), where=where, missing=[-999])
    assert (list(columns.values), columns.n_unselected) == (expected, 5 - len(expected))


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"g": ["a", "B"]}, r"where\.g: no row has 'B'. Did you mean 'b'.*a, b, NA, true, null"),
        ({"g": {"not": "c"}}, "no row has 'c'"),
        ({"h": 1}, "no column 'h'"),
        ({"g": "a", "x": {"above": 1}}, "no row where g is a, and x is above 1"),
        ({"g": {"above": 1}}, "column 'g': row 2: 'a' is not a finite number"),
        ({"day": {"above": 2020}}, "'2020' is not a date"),
        ({"n": {"above": "2020-01-01"}}, "is not a number"),
        ({"n": {"over": 1}}, r"data\.where\.n\.over: unknown key"),
        ({"n": {"above": "x + 1"}}, r"data\.where\.n\.above: 'x \+ 1' is not a number"),
        ({"n": []}, "Give a value"),
    ],
)
def test_invalid_where_is_rejected(write_file, where, message):
    with pytest.raises(KdelibError, match=message):
        read_columns(write_file(CSV_TEXT), where=where)


def test_invalid_values_in_excluded_rows_are_ignored(write_csv):
    path = write_csv(
        'x,w,age,year,ok\n"2,5",-1,?,1990,y\noops,a,?,?,n\n1.5,1,30,2020,y\n<2,1,5,2020,y\n'
    )
    where = {"age": {"above": 18}, "year": {"above": 2000}, "ok": "y"}
    groups = read_groups(path, where=where, weights="w", weight_type="frequency")
    assert list(groups.samples[GroupKey()].values) == [1.5]


def test_filter_is_described_and_excluded_rows_are_counted():
    where = {"island": ["Biscoe", "Dream"], "body_mass_g": {"above": 3000}, "sex": {"not": None}}
    groups = read_groups(
        DATA_DIRECTORY / "penguins.csv", "body_mass_g", where=where, group="species", by="sex"
    )
    frame = pd.read_csv(DATA_DIRECTORY / "penguins.csv").query(
        "island != 'Torgersen' and body_mass_g > 3000"
    )
    counts = frame.groupby(["species", "sex"]).size()
    assert {key: size.n for key, size in groups.sizes.items()} == counts.to_dict()
    assert groups.n_unselected == 344 - counts.sum()
    assert describe_conditions(DataConfig(where=where).where) == (
        "island is Biscoe or Dream, body_mass_g is above 3000, and sex is not missing"
    )


def test_missing_markers_apply_to_groups_except_short_codes(write_file):
    columns = read_columns(write_file("x,g\n0,0\n2,?\n3,-999\n"), group="g", missing=[0, "?", -999])
    assert get_group_names(columns) == ["0", "(blank)", "(blank)"]


def test_sentinel_is_rejected_until_missing_is_configured():
    path = CASES_DIRECTORY / "sentinel-999" / "data.csv"
    frame = pd.read_csv(path)
    count = (frame.temp == -999).sum()
    row_number = frame.temp.idxmin() + 2
    with pytest.raises(
        KdelibError, match=rf"row {row_number}: -999 occurs {count} times.*to \[-999\]"
    ):
        read_columns(path, "temp")
    assert read_values(path, "temp", missing=-999).count(None) == count
    assert read_values(path, "temp", missing=[]) == list(frame.temp)


@pytest.mark.parametrize(
    ("values", "is_rejected"),
    [
        ([1, 2, 3, 998, 999, 999], True),
        ([0, 5e5, -99, -99], True),
        ([1, 2, 999.9, 999.9], True),
        ([1, 2, 3, 999], False),
        ([18, 65, 99, 99], False),
        ([1, 2, 9.99, 9.99], False),
    ],
)
def test_only_repeated_outlying_nines_are_sentinels(values, is_rejected):
    if is_rejected:
        with pytest.raises(KdelibError, match="like a code"):
            read_columns({"x": values})
    else:
        assert read_values({"x": values}) == values


def test_totals_row_is_dropped_with_note():
    groups = read_groups(CASES_DIRECTORY / "totals-row" / "data.csv", "pupils")
    assert groups.sizes == {GroupKey(): SampleSize(30, 30, 0)}
    assert list(map(str, get_note_texts(groups.notes))) == [
        "1 row that sums up others was left out; data.csv: see row 32"
    ]


@pytest.mark.parametrize(
    ("footer", "expected_extra_values"),
    [
        ("Mean,5.2\n", []),
        ("\nTOTAL:,47\nAverage,5.22\nSD,3.15\n\n", []),
        (",47\n", []),
        ("Gesamt,47\n", []),
        ("Max,7\n", [7]),
        ("Total,7\nz,8\nTotal,9\n", [7, 8, 9]),
        (",48\n", [48]),
    ],
)
def test_summary_row_detection(write_csv, footer, expected_extra_values):
    values = [1, 2, 3, 4, 5, 6, 7, 8, 11]
    path = write_csv("g,x\n" + "".join(f"g{value},{value}\n" for value in values) + footer)
    assert read_values(path) == values + expected_extra_values


def test_mismatched_total_is_rejected_with_row_number(write_csv):
    path = write_csv("g,x\na,1\nb,2\nTotal,40\n")
    with pytest.raises(KdelibError, match="row 4 is labelled 'Total', but 40 does not"):
        read_columns(path)
    assert read_values(path, where={"g": {"not": "Total"}}) == [1, 2]
    assert read_values(path, where={"g": ["a", "Total"]}) == [1, 40]


def test_censored_cell_is_read_as_its_limit():
    columns = read_columns(CASES_DIRECTORY / "below-lod" / "data.csv", "lead")
    assert columns.values[:3].tolist() == [1.15, 0.58, 0.5]
    assert columns.sides[:3].tolist() == [0, 0, -1]


def test_currency_symbol_is_added_to_label():
    columns = read_columns(CASES_DIRECTORY / "currency-sign" / "data.csv", "rent")
    assert (list(columns.values[:2]), columns.label) == ([565.08, 1761.26], "rent ($)")


def test_wide_table_gives_one_group_per_column():
    path = CASES_DIRECTORY / "wide-table" / "data.csv"
    groups = read_groups(path, ["before", "after"])
    frame = pd.read_csv(path)
    assert (groups.group.column, groups.group.selected_levels) == ("column", ["before", "after"])
    for name in frame:
        assert list(groups.samples[GroupKey(name)].values) == sorted(set(frame[name]))


@pytest.mark.parametrize(
    ("options", "expected_key"),
    [
        ({"group": "g"}, GroupKey("v", "b")),
        ({"by": "g"}, GroupKey("b", "v")),
        ({"group": "column", "by": "g"}, GroupKey("b", "v")),
    ],
)
def test_column_list_fills_unused_grouping_role(options, expected_key):
    groups = read_groups({"a": [1, 2], "b": [3, 4], "g": ["u", "v"]}, ["a", "b"], **options)
    assert (len(groups.sizes), list(groups.samples[expected_key].values)) == (4, [4])


@pytest.mark.parametrize(
    ("column", "options", "message"),
    [
        (["a", "b"], {"group": "g", "by": "h"}, r"data\.by: a list of columns"),
        (["a", "a"], {}, "listed twice"),
        (["a", "b"], {}, "'a' and 'b' differ in their type or unit"),
        ("a", {"group": "b", "by": "b"}, "same column"),
    ],
)
def test_incompatible_columns_are_rejected(column, options, message):
    with pytest.raises(KdelibError, match=message):
        read_columns({"a": ["1 kg"], "b": ["2 g"]}, column, **options)


def test_files_with_different_dialects_are_stacked(write_file, tmp_path):
    write_file("x;g\n2,5;a\n", "runs/run10.csv")
    write_file("g,x\nb,1.5\n", "runs/run2.csv")
    for ignored_name in ("._run2.csv", "~$run2.csv"):
        write_file("\0", f"runs/{ignored_name}")
    groups = read_groups(tmp_path / "runs" / "*.csv", group="file")
    assert [(key.group, *sample.values) for key, sample in groups.samples.items()] == [
        ("run2", 1.5),
        ("run10", 2.5),
    ]
    assert read_values(tmp_path / "runs" / "*.csv", where={"file": "run2"}) == [1.5]
    assert get_group_names(read_columns(tmp_path / "runs" / "run2*", group="file")) == ["run2"]
    assert read_values(write_file("x,file\n7,a\n", "odd[1].csv"), where={"file": "a"}) == [7]


def test_file_list_keeps_order_and_disambiguates_stems(write_file):
    paths = [write_file("x\n1\n", name) for name in ("b/data.csv", "a/data.csv", "b/data.csv")]
    assert get_group_names(read_columns(paths, group="file")) == ["b/data", "a/data"]


def test_parquet_directory_partitions_become_columns(tmp_path, write_file):
    frame = pd.DataFrame({"x": [1, 2, 3], "site": ["St Ives", "Ayr", None]})
    frame.to_parquet(tmp_path / "set", partition_cols=["site"])
    write_file("", "set/_temporary/a.parquet")
    groups = read_groups(tmp_path / "set", group="site")
    assert {key.group: sample.values[0] for key, sample in groups.samples.items()} == {
        "Ayr": 2,
        "St Ives": 1,
        "(blank)": 3,
    }


@pytest.mark.parametrize(
    ("second_content", "options", "message"),
    [
        ("x,w\n1,1\nno,1\n", {}, "^b.csv: column 'x': row 3: 'no'"),
        ("y\n1\n", {}, "^b.csv: There is no column 'x'"),
        ("t\nx,w\n1,1\n\n-2,1\n", {"bounds": [0, 9]}, "^b.csv: column 'x': row 5: -2.0 is outside"),
        ("x,w\n1,1\n0,1\n", {"transform": "log", "group": "w"}, "^b.csv: .*row 3: 0 has no .*log"),
        ("x,w\n1,-1\n", {"weights": "w", "weight_type": "sampling"}, "^b.csv: .*row 2: the weight"),
        ("x,w\n1,1\n", {"sha256": "0" * 64}, "pins one file"),
    ],
)
def test_error_in_stacked_files_names_file_and_row(write_file, second_content, options, message):
    with pytest.raises(KdelibError, match=message):
        read_groups(
            [write_file("x,w\n1,1\n2,1\n", "a.csv"), write_file(second_content, "b.csv")], **options
        )


def test_empty_pattern_or_directory_is_rejected(tmp_path):
    with pytest.raises(KdelibError, match=r"no file matches '\*\.csv'"):
        read_columns(tmp_path / "*.csv")
    with pytest.raises(KdelibError, match=r"has no \.parquet file"):
        read_columns(tmp_path)


def test_near_match_is_noted_and_unicode_forms_match(write_csv):
    path = write_csv("x,g\n1,Caf\u00e9\n2,Cafe\u0301\n" + "3,CAF\u00c9.\n" * 4)
    columns = read_columns(path, where={"g": "Café"}, group="g")
    assert (list(columns.values), get_group_names(columns)) == ([1, 2], ["Café", "Café"])
    assert get_note_facts(columns.notes) == ["in g, 'CAFÉ.' is not counted as 'Café'"]


def test_workflow_reads_partitions_under_absolute_path(project, tmp_path):
    pd.DataFrame({"x": [1, 2], "site": "a"}).to_parquet(tmp_path / "set", partition_cols=["site"])
    data = {"source": str(tmp_path / "set"), "column": "x", "group": "site"}
    for site in "ab":
        (tmp_path / "set" / "site=a").rename(tmp_path / "set" / f"site={site}")
        project.build_results(data=data)
        assert list(pd.read_csv(project.results_directory / "summary.csv").group) == [site]
    assert str(tmp_path) not in (project.results_directory / "provenance.json").read_text()
