"""Dates and times as numbers: days since 1970, with no time zone."""

from datetime import UTC, datetime, timedelta

import numpy as np
from numpy.typing import ArrayLike, NDArray

MICROSECONDS_PER_HOUR = 3600e6
MICROSECONDS_PER_DAY = 24 * MICROSECONDS_PER_HOUR
MILLISECONDS_PER_DAY = 86_400_000
SECONDS_PER_DAY = 86_400
EPOCH = datetime(1970, 1, 1)
EPOCH_WEEKDAY = 3
"""1 January 1970 was a Thursday; Monday is 0."""
MICROSECOND = timedelta(microseconds=1)
# Not from the `calendar` module, whose names follow the locale.
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
MONTHS = (
    *("January", "February", "March", "April", "May", "June", "July"),
    *("August", "September", "October", "November", "December"),
)


def datetime_to_days(timestamp: datetime) -> float:
    """Return the days from 1970 to `timestamp`, counted in UTC if it has a time zone."""
    epoch = EPOCH.replace(tzinfo=UTC) if timestamp.tzinfo else EPOCH
    return (timestamp - epoch) / MICROSECOND / MICROSECONDS_PER_DAY


def timedelta_to_hours(duration: timedelta) -> float:
    """Return `duration` in hours."""
    return duration / MICROSECOND / MICROSECONDS_PER_HOUR


def days_to_microseconds(days: NDArray[np.float64]) -> NDArray[np.float64]:
    """Convert `days` since 1970 to whole microseconds.

    Before 1880 and after 2059 a float of days is too coarse, and gives whole milliseconds.
    """
    microseconds = np.rint(days * MICROSECONDS_PER_DAY)
    is_coarse = np.abs(days) >= 2**15
    microseconds[is_coarse] = np.rint(days[is_coarse] * MILLISECONDS_PER_DAY) * 1000
    return microseconds


def compute_date_part(microseconds: NDArray[np.float64], part: str) -> NDArray[np.float64]:
    """Return the year, quarter, month, weekday (Monday is 1) or hour of `microseconds` since 1970.

    The result for NaN is arbitrary.
    """
    hours = np.nan_to_num(microseconds).astype(np.int64) // int(MICROSECONDS_PER_HOUR)
    days = hours // 24
    if part == "hour":
        numbers = hours % 24
    elif part == "weekday":
        numbers = (days + EPOCH_WEEKDAY) % 7 + 1
    else:
        months = days.view("datetime64[D]").astype("datetime64[M]").view(np.int64)
        if part == "year":
            numbers = months // 12 + EPOCH.year
        else:
            numbers = months % 12 // (3 if part == "quarter" else 1) + 1
    return numbers.astype(float)


def compute_period_offsets(days: NDArray[np.float64], period: str) -> NDArray[np.float64]:
    """Convert `days` since 1970 to offsets within a `period` of "day", "week" or "year".

    The result is in hours since midnight, days since Monday, or days since 1 January.
    Arithmetic is in whole milliseconds, so that the same time on different days gives one number.
    For the same reason 29 February counts as a quarter of a day, and 1 March is always 59.25.
    """
    day_length = MILLISECONDS_PER_DAY
    milliseconds = np.rint(days * day_length)
    if period == "day":
        return milliseconds % day_length / (day_length / 24)
    if period == "week":
        return (milliseconds + EPOCH_WEEKDAY * day_length) % (7 * day_length) / day_length
    timestamps = np.nan_to_num(milliseconds).astype(np.int64).view("datetime64[ms]")
    years = timestamps.astype("datetime64[Y]")
    year_offsets = milliseconds - years.astype("datetime64[ms]").view(np.int64)
    is_leap_year = (years + 1).astype("datetime64[D]") - years == np.timedelta64(366, "D")
    leap_day_offsets = year_offsets - 59 * day_length
    shifts = np.where(
        is_leap_year,
        -0.75 * np.clip(leap_day_offsets, 0, day_length),
        (leap_day_offsets >= 0) * day_length / 4,
    )
    return (year_offsets + shifts) / day_length


def format_time_of_day(seconds: int, with_seconds: bool) -> str:
    """Format `seconds` since midnight as HH:MM, or as HH:MM:SS if `with_seconds`."""
    text = f"{seconds // 3600:02}:{seconds // 60 % 60:02}"
    return f"{text}:{seconds % 60:02}" if with_seconds else text


def format_iso_dates(days: ArrayLike) -> list[str]:
    """Format `days` since 1970 as ISO 8601, all in the coarsest lossless unit: day, s or ms."""
    milliseconds = np.rint(np.atleast_1d(days) * MILLISECONDS_PER_DAY).astype(np.int64)
    timestamps = milliseconds.view("datetime64[ms]")
    if not (milliseconds % MILLISECONDS_PER_DAY).any():
        return np.datetime_as_string(timestamps, "D").tolist()
    return np.datetime_as_string(timestamps, "ms" if (milliseconds % 1000).any() else "s").tolist()
