"""Dates, times and durations that a file stores as numbers, marked by a display format or class.

A converter takes the stored numbers, with NaN for a missing one, and returns a raw column.
"""

import re
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import pyarrow as pa

from kdelib.core.arrays import Floats
from kdelib.dates import SECONDS_PER_DAY
from kdelib.errors import KdelibError
from kdelib.io.parsing.arrow import wrap_microseconds
from kdelib.io.parsing.chunks import RawColumn

Converter = Callable[[Floats], RawColumn]

STATA_SAS_EPOCH = "1960-01-01"
SPSS_EPOCH = "1582-10-14"
MAX_CLOCK_SECONDS = 365 * SECONDS_PER_DAY
"""Under a time-of-day format, a larger value is a timestamp whose date is hidden."""
LEAP_SECOND_MONTHS = (
    "1972-07 1973-01 1974-01 1975-01 1976-01 1977-01 1978-01 1979-01 1980-01 1981-07 1982-07 "
    "1983-07 1985-07 1988-01 1990-01 1991-01 1992-07 1993-07 1994-07 1996-01 1997-07 1999-01 "
    "2006-01 2009-01 2012-07 2015-07 2017-01"
)
"""The months that directly follow a leap second."""


def convert_timestamps(
    counts: Floats, unit_seconds: float = 1, epoch: str = "1970-01-01", time_zone: str | None = None
) -> RawColumn:
    """Convert `counts` of `unit_seconds` since the date `epoch` to timestamps."""
    epoch_counts = np.datetime64(epoch, "s").astype(float) / unit_seconds
    return wrap_microseconds(counts + epoch_counts, unit_seconds, pa.timestamp("us", time_zone))


def convert_durations(counts: Floats, unit_seconds: float = 1) -> RawColumn:
    """Convert `counts` of `unit_seconds` to durations, which may be negative or exceed a day."""
    return wrap_microseconds(counts, unit_seconds, pa.duration("us"))


def convert_periods(counts: Floats, periods_per_year: int, epoch_year: int) -> RawColumn:
    """Convert `counts` of calendar periods since `epoch_year` to the first day of each.

    `periods_per_year` is a divisor of 12, or 52 for Stata's weeks, which restart on 1 January.
    """
    # The limit is past the year 9999, which the parser rejects, and prevents an overflow.
    periods = np.floor(np.clip(np.nan_to_num(counts), -1e7, 1e7)).astype(np.int64)
    years, period_indices = np.divmod(periods, periods_per_year)
    months = (years + epoch_year - 1970) * 12
    day_offsets = np.zeros_like(months)
    if periods_per_year == 52:
        day_offsets = 7 * period_indices
    else:
        months += period_indices * (12 // periods_per_year)
    days = months.view("datetime64[M]").astype("datetime64[D]").view(np.int64) + day_offsets
    return convert_timestamps(np.where(np.isnan(counts), np.nan, days), SECONDS_PER_DAY)


def _convert_clock_times(counts: Floats, unit_seconds: float = 1) -> RawColumn:
    """Convert `counts` to durations, or to their times of day if they are timestamps."""
    if np.any(np.abs(counts) > MAX_CLOCK_SECONDS / unit_seconds):
        counts = counts % round(SECONDS_PER_DAY / unit_seconds)
    return convert_durations(counts, unit_seconds)


def _remove_leap_seconds(milliseconds: Floats) -> Floats:
    """Convert Stata's %tC, which counts leap seconds, to its %tc, which does not."""
    month_starts = np.array(LEAP_SECOND_MONTHS.split(), "datetime64[ms]")
    leap_starts = (month_starts - np.datetime64(STATA_SAS_EPOCH)).astype(float)
    leap_starts += 1000 * np.arange(len(leap_starts))
    return milliseconds - 1000 * np.searchsorted(leap_starts, milliseconds, side="right")


def _reject_business_dates(_counts: Floats) -> RawColumn:
    raise KdelibError(
        "It has a %tb format, whose business calendar is not in the file. "
        "Convert it with Stata's dofb()."
    )


_convert_1960_days = partial(
    convert_timestamps, unit_seconds=SECONDS_PER_DAY, epoch=STATA_SAS_EPOCH
)
_convert_stata_timestamps = partial(convert_timestamps, unit_seconds=1e-3, epoch=STATA_SAS_EPOCH)
_convert_stata_clock_times = partial(_convert_clock_times, unit_seconds=1e-3)
_STATA_TIME_CODES = r"(?:[Hh][Hh]|MM|mm|SS|ss|\.s+|[ap]\.?m\.?|[AP]\.?M\.?|!.|[.,:_/\\+-])+"
_ISO_8601 = "(B|E|IS|ND)8601"

STATA_FORMATS: dict[str, Converter] = {
    f"%-?tc{_STATA_TIME_CODES}": _convert_stata_clock_times,
    f"%-?tC{_STATA_TIME_CODES}": lambda ms: _convert_stata_clock_times(_remove_leap_seconds(ms)),
    "%-?tc.*": _convert_stata_timestamps,
    "%-?tC.*": lambda ms: _convert_stata_timestamps(_remove_leap_seconds(ms)),
    "%-?t?d.*": _convert_1960_days,
    "%-?tw.*": partial(convert_periods, periods_per_year=52, epoch_year=1960),
    "%-?tm.*": partial(convert_periods, periods_per_year=12, epoch_year=1960),
    "%-?tq.*": partial(convert_periods, periods_per_year=4, epoch_year=1960),
    "%-?th.*": partial(convert_periods, periods_per_year=2, epoch_year=1960),
    "%-?tb.*": _reject_business_dates,
}
"""%ty stores the year itself and %tg has no unit, so both stay numbers."""
SPSS_FORMATS: dict[str, Converter] = {
    "[AEJS]?DATE|DATETIME|YMDHMS|MOYR|QYR|WKYR": partial(convert_timestamps, epoch=SPSS_EPOCH),
    "[DM]?TIME": convert_durations,
}
SAS_FORMATS: dict[str, Converter] = {
    "DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WEEKV|WKDATX|YEAR|YYQC)|NLDATM[A-Z]*|[A-Z]{3}DFDT"
    f"|{_ISO_8601}(D[NTXZ]|LX)": partial(convert_timestamps, epoch=STATA_SAS_EPOCH),
    "DATE|DAY|DOWNAME|JULDAY|JULIAN|PDJUL[GI]|MONNAME|MONTH|MONYY|YYMON|QTRR?|YEAR|YYQZ"
    "|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|(YY)?WEEK[UVW]|WEEKDAY|(WEEK|WORD)DAT[EX]"
    "|J?NENGO|MINGUO|H(EB)?DATE|NLDATE[A-Z]*|[A-Z]{3}DF(DD|DE|DN|DWN|MN|MY|WDX|WKX)"
    f"|{_ISO_8601}DA": _convert_1960_days,
    f"TIME|HHMM|HOUR|MMSS|{_ISO_8601}(T[MXZ]|LZ)": convert_durations,
    "TOD|TIMEAMPM|NLTIME|NLTIMAP": _convert_clock_times,
}


def find_converter(display_format: str, formats: Mapping[str, Converter]) -> Converter | None:
    """Return the converter of the first pattern in `formats` that matches, ignoring the width."""
    for pattern, converter in formats.items():
        if re.fullmatch(rf"(?:{pattern})[\d.]*", display_format):
            return converter
    return None
