"""Parse dates and times. The order of day and month is inferred, never guessed."""

import math
import re
from contextlib import suppress
from datetime import datetime, time, timedelta
from functools import lru_cache

from kdelib.config.data import SERIAL_DATE_FORMAT
from kdelib.dates import EPOCH, MICROSECOND
from kdelib.errors import AmbiguousValueError, KdelibError, quote_value

SERIAL_DATE_EPOCH = datetime(1899, 12, 30)
"""Day 0 of a spreadsheet, for dates from March 1900 on."""
_ISO_DATETIME = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:.*)?")
_TIME = re.compile(
    r"(?i)(\d{1,4}):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?\s*(?:([ap])\.?m\.?)?"
    r"\s*(z|utc|gmt|[-+]\d\d(?::?\d\d)?)?"
)
_SECONDS = r"\d{1,9}(?:[.,]\d+)?"
_ISO_DURATION = re.compile(
    rf"(-?)P(?=T?\d)(?:(\d{{1,6}})D)?(?:T(?:(\d{{1,9}})H)?(?:(\d{{1,9}})M)?(?:({_SECONDS})S)?)?"
)
_CLOCK_DURATION = re.compile(
    rf"(?:(-?\d{{1,6}}) days?(?:,? \+?|$))?(?:(-?)(\d{{1,9}}):([0-5]\d):(?=[0-5]\d\b)({_SECONDS}))?"
)
_TWO_PART_DURATION = re.compile(r"(-?)(\d{1,9}):([0-5]\d(?:\.\d+)?)")
_TWO_PART_UNITS = {"%H:%M": timedelta(hours=1), "%M:%S": timedelta(minutes=1)}
_DATE_TIME_SEPARATOR = re.compile(r"(?:,?\s+|T|(?<=\d{4}):)(?=\d\d?:\d\d)")
_DATE_LIKE = re.compile(r"\d{1,4}[-/. ]\w{1,9}[-/. ]\d{1,4}\b|\d{4}-\d\d$|\w{3,9}[- ]\d\d$")
_WEEKDAY_OR_ORDINAL_SUFFIX = re.compile(
    r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+|(?<=\d)(st|nd|rd|th)\b"
)
_DATE_TOKEN = re.compile(r"\d+|[^\W\d年月日]+")
_YEAR_MONTH = re.compile(r"\d{4}-\d\d|[A-Za-z]+[- ]\d{4}")
_YEAR_MONTH_PATTERNS = ("%Y %m", "%b %Y", "%B %Y")
_UNAMBIGUOUS_PATTERNS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%Y %b %d")
_AMBIGUOUS_PATTERNS = ("%d %m %Y", "%m %d %Y")
_DATE_FORMAT_HINT = "data.date_format, such as '%d/%m/%Y' or '%m/%d/%y %H:%M'"

TemporalValue = datetime | timedelta
"""A time with no date is represented as the duration since midnight."""


@lru_cache(1 << 17)  # strptime is slow, and a column repeats its dates and its times of day
def _try_strptime(text: str, pattern: str) -> datetime | None:
    try:
        return datetime.strptime(text, pattern)
    except ValueError:
        return None


@lru_cache(1 << 17)
def _find_date_candidates(text: str) -> dict[str, datetime]:
    """Map each pattern that `text` matches to the resulting date."""
    tokens = " ".join(_DATE_TOKEN.findall(_WEEKDAY_OR_ORDINAL_SUFFIX.sub("", text)))
    if _YEAR_MONTH.fullmatch(text):
        patterns: tuple[str, ...] = _YEAR_MONTH_PATTERNS
    elif re.search(r"\d{4}", text):
        patterns = _UNAMBIGUOUS_PATTERNS + _AMBIGUOUS_PATTERNS
    else:  # 1 234 567 and 1.234.567 have no year
        patterns = ()
    return {pattern: date for pattern in patterns if (date := _try_strptime(tokens, pattern))}


@lru_cache(1 << 17)
def _parse_time(text: str) -> tuple[timedelta, str] | None:
    """Return the duration since midnight and the ISO 8601 time zone, or None if not a time."""
    match = _TIME.fullmatch(text)
    if not match:
        return None
    hours, minutes, seconds, meridiem, timezone = match.groups("")
    hour = int(hours)
    if meridiem:
        if hour > 12:
            return None
        hour = hour % 12 + (12 if meridiem in "pP" else 0)
    duration = timedelta(
        hours=hour, minutes=int(minutes), seconds=float(seconds.replace(",", ".") or 0)
    )
    return duration, "Z" if timezone.isalpha() else timezone


def parse_duration(text: str) -> timedelta | None:
    """Parse a duration such as -1:30:00, PT30H, or pandas' 1 days 06:00:00; else return None."""
    signed_days = ""
    if match := _ISO_DURATION.fullmatch(text):
        sign, days, hours, minutes, seconds = match.groups("")
    elif text and (match := _CLOCK_DURATION.fullmatch(text)):
        # In -1 days +22:30:00, the sign applies to the days alone.
        signed_days, sign, hours, minutes, seconds = match.groups("")
        days = ""
    else:
        return None
    duration = timedelta(
        days=int(days or 0),
        hours=int(hours or 0),
        minutes=int(minutes or 0),
        seconds=float(seconds.replace(",", ".") or 0),
    )
    return timedelta(int(signed_days or 0)) + (-duration if sign else duration)


def convert_to_timedelta(time_of_day: time) -> timedelta:
    """Return the duration from midnight to `time_of_day`, ignoring its time zone."""
    return datetime.combine(datetime.min, time_of_day, None) - datetime.min


class DatetimeParser:
    """Parses one column's dates and times, and infers whether the day or the month comes first.

    `pattern` is `data.date_format`. If `strict`, every value must match it.
    """

    def __init__(self, pattern: str | None, strict: bool) -> None:
        self.pattern = pattern
        self._strict = strict
        self._inferred_pattern: str | None = None
        self._pattern_parts = re.split(r" (?=%[HI]:)", pattern or "", maxsplit=1)
        example = EPOCH.strftime(pattern or "")
        self._digit_count = len(example) if example.isdecimal() else None
        self._pattern_has_date = bool(re.search("%[YyGmdjbBcx]", pattern or ""))

    def parse(self, text: str, assume_hours_minutes: bool) -> TemporalValue | None:
        """Parse `text`, or return None if it does not resemble a date or a time.

        Unless `assume_hours_minutes`, a time such as 12:30 is rejected as ambiguous.
        """
        if self.pattern and (value := self._parse_with_pattern(text, self.pattern)) is not None:
            return value
        if self._strict:
            raise KdelibError(
                f"{quote_value(text)} does not match data.date_format {self.pattern!r}. "
                "Correct one of them."
            )
        if _ISO_DATETIME.fullmatch(text):
            with suppress(ValueError):
                return datetime.fromisoformat(text)
        if (duration := parse_duration(text)) is not None:
            return duration
        parsed_time = _parse_time(text)
        if parsed_time and (assume_hours_minutes or re.search(r"(?i):.*:|m", text)):
            return parsed_time[0]
        if parsed_time or _TWO_PART_DURATION.fullmatch(text):
            raise KdelibError(
                f"{quote_value(text)} could be hours or minutes. For a time of day set data.period "
                "to day; otherwise set data.date_format to '%H:%M' or '%M:%S'."
            )
        date_text, *time_texts = _DATE_TIME_SEPARATOR.split(text, maxsplit=1)
        parsed_time = _parse_time(time_texts[0]) if time_texts else (timedelta(), "")
        date = self._parse_date(date_text, text)
        if date and parsed_time and parsed_time[0] <= timedelta(days=1):
            duration, utc_offset = parsed_time
            with suppress(ValueError, OverflowError):
                timezone = time.fromisoformat(f"00:00{utc_offset}").tzinfo
                return (date + duration).replace(tzinfo=timezone)
        if date or _DATE_LIKE.match(text):
            raise KdelibError(
                f"{quote_value(text)} is not a date that can be parsed unambiguously. "
                f"If it is not a typo, set {_DATE_FORMAT_HINT}."
            )
        return None

    def parse_date_part(self, text: str) -> float:
        """Parse the date `text` to microseconds since 1970; NaN if it needs the full `parse`."""
        date = None
        if self.pattern is None:
            with suppress(KdelibError):
                date = self._parse_date(text, text)
        elif len(self._pattern_parts) == 2:
            date = _try_strptime(text, self._pattern_parts[0])
        return (date - EPOCH) / MICROSECOND if date and not date.tzinfo else math.nan

    def parse_time_part(self, text: str) -> float:
        """Parse the time `text` that follows a date to microseconds; NaN if it needs `parse`."""
        if self.pattern is None:
            duration, timezone = _parse_time(text) or (timedelta.max, "")
            if timezone or duration >= timedelta(days=1):
                return math.nan
            return duration / MICROSECOND
        parsed = _try_strptime(text, self._pattern_parts[-1])
        if not parsed or parsed.tzinfo:
            return math.nan
        return convert_to_timedelta(parsed.time()) / MICROSECOND

    def _parse_date(self, date_text: str, full_text: str) -> datetime | None:
        candidates = _find_date_candidates(date_text)
        if not candidates or next(iter(candidates)) not in _AMBIGUOUS_PATTERNS:
            return next(iter(candidates.values()), None)
        if self._inferred_pattern is None and len(candidates) == 1:
            [self._inferred_pattern] = candidates
        if self._inferred_pattern in candidates:
            return candidates[self._inferred_pattern]
        if self._inferred_pattern:
            raise KdelibError(
                f"{quote_value(full_text)} has its day and month in the "
                "opposite order to other rows. "
                "Write all dates in one format."
            )
        if len(set(candidates.values())) == 1:
            return next(iter(candidates.values()))
        raise AmbiguousValueError(
            f"{quote_value(full_text)} could have the day or the month "
            f"first. Set {_DATE_FORMAT_HINT}."
        )

    def _parse_with_pattern(self, text: str, pattern: str) -> TemporalValue | None:
        if pattern == SERIAL_DATE_FORMAT:
            if not re.fullmatch(r"\d{1,6}([.,]\d+)?", text):
                return None
            milliseconds = round(float(text.replace(",", ".")) * 86_400_000)
            return SERIAL_DATE_EPOCH + timedelta(milliseconds=milliseconds)
        # strptime accepts neither a sign, nor 24 hours or 60 minutes and more.
        if pattern == "%H:%M:%S" and _CLOCK_DURATION.fullmatch(text):
            return parse_duration(text)
        if pattern in _TWO_PART_UNITS and (match := _TWO_PART_DURATION.fullmatch(text)):
            duration = _TWO_PART_UNITS[pattern] * (int(match[2]) + float(match[3]) / 60)
            return -duration if match[1] else duration
        if text.isdecimal() and self._digit_count:
            # Stored as a number, 01:30 is 130, which strptime would parse as 13:00.
            if not pattern.startswith("%Y"):
                text = text.zfill(self._digit_count)
            if len(text) != self._digit_count:
                return None
        parsed = None
        if len(self._pattern_parts) == 2:
            parts = _DATE_TIME_SEPARATOR.split(text, maxsplit=1)
            if len(parts) == 2:
                date_part, time_part = map(_try_strptime, parts, self._pattern_parts)
                if date_part and time_part:
                    parsed = datetime.combine(date_part, time_part.timetz())
        parsed = parsed or _try_strptime(text, pattern)
        if parsed and not self._pattern_has_date:
            return convert_to_timedelta(parsed.time())
        return parsed
