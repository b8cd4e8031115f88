"""Parsing of dates, times and time zones, and wrapping them to a period."""

import time
from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kdelib import KdelibError
from kdelib.analysis.groups import GroupKey
from kdelib.dates import compute_period_offsets, datetime_to_days, format_iso_dates

from tables import get_note_facts, read_columns, read_groups, read_values


def build_csv(*raw_values):
    return "g,x\n" + "".join(f'a,"{raw_value}"\n' for raw_value in raw_values)


def read_scaled_values(source, **options):
    sample = read_groups(source, **options).samples[GroupKey()]
    counts = 1 if sample.weights is None else sample.weights.astype(int)
    return np.repeat(sample.values, counts).tolist()


@pytest.mark.parametrize(
    ("raw_value", "expected"),
    [
        *[
            (raw_value, "2020-01-31")
            for raw_value in ("2020-01-31", "2020/1/31", "31.01.2020", "1/31/2020", "2020年1月31日")
        ],
        *[
            (raw_value, "2020-01-31")
            for raw_value in (
                "31 Jan 2020",
                "31JAN2020",
                "January 31, 2020",
                "Fri, 31st January 2020",
            )
        ],
        ("2020-02", "2020-02-01"),
        ("Feb 2020", "2020-02-01"),
        ("2020-01-31T18:30:05.250", "2020-01-31T18:30:05.250"),
        ("2020-01-31 18:30:00+02:00", "2020-01-31T16:30:00"),
        ("2020-01-31 18:30:00 UTC", "2020-01-31T18:30:00"),
        ("31/01/2020 6:30 PM", "2020-01-31T18:30:00"),
        ("1/31/2020 12:05:00 AM", "2020-01-31T00:05:00"),
        ("31JAN2020:18:30:00", "2020-01-31T18:30:00"),
    ],
)
def test_unambiguous_formats_are_parsed(write_csv, raw_value, expected):
    path = write_csv(build_csv(raw_value, raw_value))
    assert format_iso_dates(read_values(path)) == [expected] * 2
    assert read_groups(path).scale.calendar == "date"


def test_last_row_determines_day_month_order(write_csv):
    for last_value, expected in (("13/02/2020", "2020-02-01"), ("02/13/2020", "2020-01-02")):
        path = write_csv(build_csv(*["01/02/2020"] * 100, last_value))
        assert format_iso_dates(read_values(path)) == [expected] * 100 + ["2020-02-13"]
        assert len(read_values(path, where={"x": {"below": "2020-02-13"}})) == 100


@pytest.mark.parametrize(
    ("raw_values", "options", "message"),
    [
        (["01/02/2020", "03/04/2020"], {}, r"row 2: '01/02/2020'.*Set data\.date_format"),
        (["13/02/2020", "02/14/2020"], {}, "row 3.*the opposite order"),
        (["31/01/20"], {}, r"row 2.*data\.date_format"),
        (["2020-01-01", "2020-02-30"], {}, "row 3: '2020-02-30' is not a date"),
        (["2020-01-01", "43831"], {}, "row 3: '43831' is a number, but a row above holds a date"),
        (["12:30"], {}, "hours or minutes"),
        (["2020-01-01"], {"date_format": "%d/%m/%Y"}, "row 2.*does not match"),
        (["2020-01-01"], {"date_format": "DD/MM/YYYY"}, r"data\.date_format: .*not a pattern"),
        (["2020-01-01"], {"period": "day"}, "no time of day"),
        (["2020-01-01"], {"period": 7}, "give day, week or year"),
        (["2020-01-01"], {"transform": "log"}, "dates have no log"),
        (["12:30:00"], {"period": "week"}, "no date"),
    ],
)
def test_ambiguous_or_invalid_dates_are_rejected(write_csv, raw_values, options, message):
    with pytest.raises(KdelibError, match=message):
        read_groups(write_csv(build_csv(*raw_values)), **options)


@pytest.mark.parametrize(
    ("raw_value", "pattern", "expected"),
    [
        ("01/02/20", "%m/%d/%y", "2020-01-02"),
        ("2020-01-02", "%Y-%d-%m", "2020-02-01"),
        ("01/02/20 6:30", "%d/%m/%y %H:%M", "2020-02-01T06:30:00"),
        (20200131, "%Y%m%d", "2020-01-31"),
    ],
)
def test_date_format(write_csv, raw_value, pattern, expected):
    for source in (write_csv(build_csv(raw_value, raw_value)), {"x": np.array([raw_value] * 2)}):
        assert format_iso_dates(read_values(source, date_format=pattern)) == [expected] * 2


def test_date_format_applies_only_to_value_columns(write_csv):
    path = write_csv("x,w,end\n01/02/20,2,2020-03-01\n02/02/20,3,2020-04-01\n")
    where = {"w": {"above": 1}, "end": {"below": "2020-04-01"}}
    options = {"weights": "w", "weight_type": "frequency", "where": where}
    assert list(read_columns(path, date_format="%d/%m/%y", **options).weights) == [2]


def test_typed_dates_and_times():
    day = date(2020, 1, 31)
    for arrow_type in (pa.date32(), pa.date64(), pa.timestamp("s"), pa.timestamp("ns")):
        assert read_values({"x": pa.array([day, None]).cast(arrow_type)}) == [18292, None]
    assert read_values({"x": [day, date(9999, 12, 31)]}, missing="9999-12-31") == [18292, None]
    for raw_values in (
        pa.array([timedelta(minutes=90)]),
        [datetime(1, 1, 1, 1, 30).time()],
        ["1:30:00"],
    ):
        columns = read_columns({"x": raw_values})
        assert (list(columns.values), columns.label) == ([1.5], "x (hours)")


def test_timezones_convert_to_utc_unless_periodic_and_ignore_system_timezone(
    write_csv, monkeypatch
):
    timestamps = pd.to_datetime(["2020-01-31 06:00", "2020-07-01 18:30"]).tz_localize("Europe/Oslo")
    monkeypatch.setenv("TZ", "Pacific/Auckland")
    time.tzset()
    try:
        for source in (pd.DataFrame({"x": timestamps}), write_csv(build_csv(*timestamps))):
            assert format_iso_dates(read_values(source)) == [
                "2020-01-31T05:00:00",
                "2020-07-01T16:30:00",
            ]
            assert get_note_facts(read_columns(source).notes)[0] == "times are in UTC"
            assert read_scaled_values(source, period="day") == [6, 18.5]
    finally:
        monkeypatch.undo()
        time.tzset()


def test_periods():
    days = {"x": ["2024-01-01 06:00", "2024-02-29 12:00", "2024-03-01", "2023-03-01", "1969-12-28"]}
    assert read_scaled_values(days, period="day") == [0, 0, 0, 6, 12]
    assert read_scaled_values(days, period="week") == [0.25, 2, 3.5, 4, 6]
    assert read_scaled_values(days, period="year") == [0.25, 59.125, 59.25, 59.25, 361.25]
    assert read_scaled_values({"x": ["8:30", "24:00", "1:00 pm"]}, period="day") == [0, 8.5, 13]
    assert read_scaled_values({"x": [10.1, 370.1, -349.9, 360, -1e-20]}, period=360) == [
        0,
        0,
        *[10.1] * 3,
    ]
    assert read_scaled_values({"x": [270, 90]}, period=360, bounds=[-180, 180]) == [-90, 90]


@given(st.datetimes(datetime(1600, 1, 1), datetime(2400, 1, 1)), st.integers(-300, 300))
def test_periodic_wrapping_preserves_ties(timestamp, period_count):
    timestamp = timestamp.replace(microsecond=0, day=min(timestamp.day, 28))
    shifted = {
        "day": timestamp + timedelta(period_count),
        "week": timestamp + timedelta(weeks=period_count),
        "year": timestamp.replace(year=timestamp.year + period_count),
    }
    for period, length in {"day": 24, "week": 7, "year": 365.25}.items():
        first, second = compute_period_offsets(
            np.array([datetime_to_days(timestamp), datetime_to_days(shifted[period])]), period
        )
        assert 0 <= first == second < length
    hours = timestamp.hour + timestamp.minute / 60 + timestamp.second / 3600
    assert compute_period_offsets(np.array([datetime_to_days(timestamp)]), "day") == pytest.approx(
        [hours]
    )


def test_date_format_restores_leading_zeros():
    assert read_values({"x": [130, 30, 1300]}, date_format="%H%M") == [1.5, 0.5, 13]
    assert format_iso_dates(read_values({"x": [1122020]}, date_format="%d%m%Y")) == ["2020-12-01"]
    with pytest.raises(KdelibError, match="'2020111' does not match"):
        read_columns({"x": [2020111]}, date_format="%Y%m%d")


def test_note_distinguishes_utc_from_local_time():
    for timezone, expected_fact in (
        ("UTC", "times are in UTC"),
        ("Europe/London", "times are in their own time zone"),
    ):
        frame = pd.DataFrame(
            {"x": pd.DatetimeIndex([None] * 300 + ["2020-01-01 08:00"], tz=timezone)}
        )
        assert get_note_facts(read_groups(frame, period="day").notes) == [expected_fact]
