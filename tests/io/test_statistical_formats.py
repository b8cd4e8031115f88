"""Stata, SPSS, SAS and R files: display formats, classes, labels and declared missing values."""

from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kdelib import KdelibError
from kdelib.dates import format_iso_dates
from kdelib.io.parsing.chunks import ValueType
from kdelib.io.readers import stata_records
from kdelib.io.readers.display_formats import convert_periods

from tables import convert_to_list, get_group_names, read_columns, read_groups, read_values

FIXTURE_DIRECTORY = Path(__file__).with_name("files")
WRITERS = {
    "dta": pyreadstat.write_dta,
    "sav": pyreadstat.write_sav,
    "por": pyreadstat.write_por,
    "xpt": pyreadstat.write_xport,
}
MOMENT = datetime(2020, 2, 29, 18, 30)
SAS_SECONDS = (MOMENT - datetime(1960, 1, 1)).total_seconds()
SAS_DAYS = SAS_SECONDS // 86_400
SPSS_SECONDS = (MOMENT - datetime(1582, 10, 14)).total_seconds()


def write_column(directory, suffix, numbers, display_format=None, labels=None):
    """Write `numbers` as the column X of a file of the format `suffix`, and return its path."""
    options = {"variable_format": {"X": display_format}} if display_format else {}
    if labels:
        options["variable_value_labels"] = {"X": labels}
    path = directory / f"data.{suffix}"
    WRITERS[suffix](pd.DataFrame({"X": numbers, "N": 1.0}, dtype=float), path, **options)
    return path


def describe_first_value(columns):
    """Return the first value as an ISO date, as hours with "h", or as a number."""
    assert np.isnan(columns.values[1])
    if columns.value_type is ValueType.DATE:
        return format_iso_dates(columns.values[0])[0]
    return f"{columns.values[0]:g}h" if columns.value_type is ValueType.TIME else columns.values[0]


DISPLAY_FORMAT_CASES = [
    ("dta", "%td %d %-td %tdDD/NN/CCYY %dD_m_Y %tdMon_dd,_CCYY", SAS_DAYS, "2020-02-29"),
    ("dta", "%td", -1, "1959-12-31"),
    ("dta", "%tc %tcCCYY-NN-DD_HH:MM %-tcDDmonCCYY", SAS_SECONDS * 1000, "2020-02-29T18:30:00"),
    ("dta", "%tC %tCDDmonCCYY_HH:MM", (SAS_SECONDS + 27) * 1000, "2020-02-29T18:30:00"),
    ("dta", "%tC", (365 * 12 + 3 + 182) * 86_400_000 + 1000, "1972-07-01"),
    ("dta", "%tC", (365 * 12 + 3 + 182) * 86_400_000 - 1000, "1972-06-30T23:59:59"),
    ("dta", "%tcHH:MM %tcHH:MM:SS.sss %tchh:MM_am %tCHH:MM", 30.5 * 3_600_000, "30.5h"),
    ("dta", "%tcHH:MM", SAS_SECONDS * 1000, "18.5h"),
    ("dta", "%tcHH:MM", (-21_915 * 24 + 8) * 3_600_000, "8h"),  # imported from Excel, in 1899
    ("dta", "%tw %twCCYY!www", 60 * 52 + 8, "2020-02-26"),
    ("dta", "%tw", -1, "1959-12-24"),
    ("dta", "%tm %tmMon_CCYY", 60 * 12 + 1, "2020-02-01"),
    ("dta", "%tq", -1, "1959-10-01"),
    ("dta", "%th", 121, "2020-07-01"),
    ("dta", "%ty %tg %9.0g %10.0gc", 2020, 2020),
    *[
        (suffix, *case)
        for suffix in ("sav", "por")
        for case in [
            ("DATETIME20 DATETIME23.2 YMDHMS19", SPSS_SECONDS, "2020-02-29T18:30:00"),
            (
                "DATE9 DATE11 ADATE10 EDATE8 JDATE7 SDATE10 MOYR8 QYR8 WKYR10",
                SPSS_SECONDS - 66_600,
                "2020-02-29",
            ),
            ("TIME8 TIME11.2 DTIME23 MTIME8", 109_800, "30.5h"),
            ("TIME8", -5400, "-1.5h"),
            ("F8.2 DOLLAR8 WKDAY9 MONTH9", 3, 3),
        ]
    ],
    (
        "xpt",
        "DATE9 MONYY7 YYQ6 YYQRS YYMM7 MMYYD YYMON YEAR4 QTR MONTH WEEKV WORDDATE JULIAN NLDATE "
        "EURDFDD DEUDFMY E8601DA10 YYMMDDN8",
        SAS_DAYS,
        "2020-02-29",
    ),
    (
        "xpt",
        "DATETIME22.3 DTDATE9 DTMONYY DTYYQC E8601DT19 B8601DZ E8601DN NLDATM EURDFDT MDYAMPM",
        SAS_SECONDS,
        "2020-02-29T18:30:00",
    ),
    ("xpt", "TIME8 HHMM5 HOUR4.1 MMSS8 E8601TM TOD8", 109_800, "30.5h"),
    ("xpt", "TOD8 TIMEAMPM", SAS_SECONDS, "18.5h"),
    ("xpt", "BEST12 COMMA8.2 DOLLAR8 DAYSOFF", 3, 3),
]


@pytest.mark.parametrize(("suffix", "display_formats", "number", "expected"), DISPLAY_FORMAT_CASES)
def test_display_format_gives_type_and_value(tmp_path, suffix, display_formats, number, expected):
    for display_format in display_formats.split():
        path = write_column(tmp_path, suffix, [number, None], display_format)
        assert describe_first_value(read_columns(path)) == expected, display_format


@given(st.integers(-2000, 9000))
def test_stata_week_starts_a_whole_number_of_weeks_after_new_year(week):
    [start] = convert_periods(np.array([week], float), 52, 1960).dictionary_encode().dictionary
    assert start == datetime(1960 + week // 52, 1, 1) + timedelta(weeks=week % 52)


def test_business_calendar_is_rejected(tmp_path):
    with pytest.raises(KdelibError, match=r"column 'x': .*business calendar.*dofb"):
        read_columns(write_column(tmp_path, "dta", [1], "%tbnyse"))


def test_spss_weekday_and_month_codes_are_named_groups(tmp_path):
    for display_format, names in [
        ("WKDAY9", ["Monday", "Sunday"]),
        ("MONTH3", ["February", "January"]),
    ]:
        path = write_column(tmp_path, "sav", [2, 1], display_format)
        assert get_group_names(read_columns(path, "n", group="x")) == names


@pytest.mark.parametrize(
    ("suffix", "display_format", "number"),
    [("dta", "%td", 1e7), ("dta", "%tm", -1e300), ("sav", "TIME8", 1e300), ("xpt", "DATE9", 1e20)],
)
def test_out_of_range_value_is_located_and_can_be_filtered(
    tmp_path, suffix, display_format, number
):
    path = tmp_path / f"data.{suffix}"
    frame = pd.DataFrame({"x": [1.0] * 300 + [number], "n": range(301)})
    WRITERS[suffix](frame, path, variable_format={"x": display_format})
    with pytest.raises(KdelibError, match=r"column 'x': row 301: .*out of range"):
        read_columns(path)
    assert len(read_values(path, where={"n": {"below": 300}})) == 300


def test_spss_duration_exceeds_a_day():
    columns = read_columns(FIXTURE_DIRECTORY / "spss-duration-over-24h.sav", "stay")
    assert columns.values.mean() == pytest.approx(30.72, abs=0.005)
    assert columns.label == "stay (hours)"


def test_spss_date_overflow_names_column_and_row():
    with pytest.raises(KdelibError, match=r"column 'when': row 4: .*out of range"):
        read_columns(FIXTURE_DIRECTORY / "spss-date-overflow.sav", "when")


def test_spss_portable_file_is_detected_without_extension(write_file):
    path = write_file((FIXTURE_DIRECTORY / "spss-por.por").read_bytes(), "data")
    assert read_values(path, "Y", encoding="cp1252")[:3] == pytest.approx([4.54, 6.51, 3.75])


def test_stata_date_with_custom_format():
    columns = read_columns(FIXTURE_DIRECTORY / "stata-date-format.dta", "visit")
    assert format_iso_dates(np.floor(columns.values.mean())) == ["2020-12-30"]


def test_codes_with_one_label_stay_distinct():
    path = FIXTURE_DIRECTORY / "stata-duplicate-labels.dta"
    names = get_group_names(read_columns(path, "y", group="g"))
    assert names == ["Northside"] * 40 + ["Springfield (2)"] * 40 + ["Springfield (3)"] * 40
    for condition, row_count in [("Springfield", 80), ("Springfield (3)", 40), (2, 40)]:
        assert len(read_values(path, "y", where={"g": condition})) == row_count


def test_label_is_distinct_from_unlabelled_code_and_blank_label_is_ignored(tmp_path):
    path = write_column(tmp_path, "sav", [1, 2, 3], labels={1: "2", 3: " "})
    assert get_group_names(read_columns(path, "n", group="x")) == ["2 (1)", "2", "3"]


def test_label_that_spells_a_missing_value_is_data(tmp_path):
    path = write_column(tmp_path, "dta", [0, 1], labels={0: "None", 1: "NaN"})
    assert read_values(path) == [0, 1]
    assert get_group_names(read_columns(path, "n", group="x")) == ["None", "NaN"]


def test_labelled_missing_codes_stop_the_run_until_listed():
    path = FIXTURE_DIRECTORY / "stata-labelled-missing-codes.dta"
    with pytest.raises(KdelibError, match=r"'satisf': row \d+: .*labelled.*to \[-5, -2, -1\]"):
        read_columns(path, "satisf")
    with pytest.raises(KdelibError, match=r"-2 is labelled 'No answer'.*to \[-5, -1, -2\]"):
        read_columns(path, "satisf", missing=[-5, -1])
    values = read_columns(path, "satisf", missing=[-5, "No answer", -1]).values
    assert np.count_nonzero(~np.isnan(values)) == 176
    assert np.nanmean(values) == pytest.approx(5.60, abs=0.005)
    assert None not in read_values(path, "satisf", missing=[])


@pytest.mark.parametrize(
    ("numbers", "labels", "suspect"),
    [
        ([1, 2, 3, 4, 5, 8], {1: "low", 5: "high", 8: "Don’t know"}, 8),
        ([0, 20, 35, 50], {0: "IAP"}, 0),
        ([-2, 900, 1500, 4000], {-2: "ei sovellu"}, -2),
        ([0, 3, 10, 88], {88: "ei osaa sanoa"}, 88),
        ([-2, -1, 0, 1, 2], {-2: "low", -1: "lower", 0: "none", 1: "higher", 2: "high"}, None),
        ([-3, -1, 0, 2, 3], {-3: "left", 3: "right"}, None),
        ([-1, 0, 0.5, 1], {-1: "against", 1: "for"}, None),
        ([0, 1, 2, 7], {0: "None", 7: "Every day", 99: "Refused"}, None),
        ([18, 40, 75, 89], {89: "89 or older"}, None),
        ([1, 2, 3], {1: "Never missing school", 3: "Nadir"}, None),
    ],
)
def test_labelled_code_is_suspect_by_label_or_position(tmp_path, numbers, labels, suspect):
    path = write_column(tmp_path, "sav", numbers, labels=labels)
    if suspect is None:
        assert read_values(path) == numbers
    else:
        with pytest.raises(KdelibError, match=rf"data.missing to \[{suspect}\]"):
            read_columns(path)


def test_labelled_code_among_dates_is_not_a_date(tmp_path):
    path = write_column(tmp_path, "sav", [SPSS_SECONDS, -9], "DATETIME20", {-9: "Lost"})
    with pytest.raises(KdelibError, match=r"row 2: 'Lost' is a number.*data\.missing"):
        read_columns(path)
    assert describe_first_value(read_columns(path, missing=[-9])) == "2020-02-29T18:30:00"


def test_declared_missing_text_is_blank_in_sav_and_rds(tmp_path):
    pyreadstat.write_sav(
        pd.DataFrame({"seq": range(6), "lab": list("abxabx")}),
        tmp_path / "a.sav",
        variable_value_labels={"lab": {"a": "A", "b": "B", "x": "Refused"}},
        missing_ranges={"lab": ["x"]},
    )
    for path in (tmp_path / "a.sav", FIXTURE_DIRECTORY / "rds-missing-text.rds"):
        assert get_group_names(read_columns(path, "seq", group="lab")) == ["A", "B", "(blank)"] * 2


def test_rds_missing_ranges_tags_levels_and_scaled_columns():
    path = FIXTURE_DIRECTORY / "rds-missing-text.rds"
    assert read_values(path, "num") == [1, 2, 3, None, None, 4]
    assert read_values(path, "tag") == [1, 2, None, 3, 4, 5]
    assert read_values(path, "sc")[2:4] == pytest.approx([-(0.125**0.5), 0])
    assert get_group_names(read_columns(path, "seq", group="fna"))[:3] == ["a", "(blank)", "b"]
    assert get_group_names(read_columns(path, "seq", group="ilab"))[:3] == ["M", "F", "(blank)"]


def test_difftimes_in_different_units_are_stacked_in_hours():
    paths = [FIXTURE_DIRECTORY / f"rds-difftime-{unit}.rds" for unit in ("minutes", "hours")]
    groups = read_groups(paths, "t", group="file")
    medians = [np.median(sample.values) for sample in groups.samples.values()]
    assert medians == pytest.approx([45 / 60, 75 / 60])
    assert groups.label == "t (hours)"


def test_itime_is_a_time_of_day():
    columns = read_columns(FIXTURE_DIRECTORY / "rds-itime.rds", "it")
    assert columns.value_type is ValueType.TIME
    assert columns.values[0] == pytest.approx(36_962 / 3600)


def test_temporal_classes_of_r_packages():
    path = FIXTURE_DIRECTORY / "classes.rds"
    expected = {
        "idate": "2020-02-29",
        "yearmon": "2020-02-01",
        "yearqtr": "2020-10-01",
        "yearmonth": "2020-02-01",
        "chron": "2020-02-29T12:00:00",
        "nanotime": "2020-02-29T06:00:00",
        "weeks": "-168h",
        "times": "6h",
        "period": "26.51h",
    }
    assert {name: describe_first_value(read_columns(path, name)) for name in expected} == expected
    with pytest.raises(KdelibError, match="no fixed length"):
        read_columns(path, "months")


STATA_FRAME = pd.DataFrame(
    {
        "text": ["a", "bcd", "", "a"],
        "int8": pd.array([-127, 100, None, 0], "Int8"),
        "int16": pd.array([-32_767, 32_740, None, 0], "Int16"),
        "long_text": ["x" * 200, "", "y", "z"],
        "int32": pd.array([-2_147_483_647, 2_147_483_620, None, 0], "Int32"),
        "float32": np.array([-1e38, 1e38, np.nan, 0.1], np.float32),
        "float64": [-1e308, 8e307, np.nan, 0.1],
    }
)


@pytest.mark.parametrize("byteorder", ["<", ">"])
@pytest.mark.parametrize("version", [114, 117, 118, 119])
def test_stata_records_equal_written_values(tmp_path, monkeypatch, version, byteorder):
    monkeypatch.setattr(stata_records, "BLOCK_BYTES", 100)
    path = tmp_path / "a.dta"
    # The big-endian strL that pandas 2.2 writes is unreadable.
    has_strl = version > 114 and (byteorder == "<" or pd.__version__ >= "3")
    strl_names = ["long_text"] if has_strl else None
    STATA_FRAME.to_stata(path, version=version, byteorder=byteorder, convert_strl=strl_names)
    for name in ("int8", "int16", "int32", "float32", "float64"):
        columns = read_columns(path, name, group="text")
        expected = STATA_FRAME[name].to_numpy(float, na_value=np.nan)
        assert convert_to_list(columns.values) == convert_to_list(expected)
        assert get_group_names(columns) == ["a", "bcd", "(blank)", "a"]


@pytest.mark.parametrize("stata_version", [8, 10, 12, 13, 14, 15])
def test_every_stata_version_is_read_and_truncation_is_detected(tmp_path, stata_version):
    path = tmp_path / "a.dta"
    frame = pd.DataFrame({"t": "text", "x": pd.Series([1.5, "z", -2.0] * 100, dtype=object)})
    pyreadstat.write_dta(frame, path, version=stata_version, missing_user_values={"x": ["z"]})
    assert read_values(path) == [1.5, None, -2] * 100
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(KdelibError, match="cannot be read"):
        read_columns(path)


def test_stata_notes_before_the_data_are_skipped(tmp_path):
    path = tmp_path / "a.dta"
    pd.DataFrame({"x": [1.5]}).to_stata(path, version=114, write_index=False)
    content = path.read_bytes()
    note = b"_dta".ljust(33, b"\0") + b"note1".ljust(33, b"\0") + b"text\0"
    path.write_bytes(content[:-13] + b"\1" + len(note).to_bytes(4, "little") + note + content[-13:])
    assert read_values(path) == [1.5]
