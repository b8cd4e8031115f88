"""Tick schemes for dates and periodic variables, and the choice of a scheme for a scale."""

import math
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import accumulate, pairwise

import numpy as np

from kdelib.core.arrays import Floats
from kdelib.core.scales import Scale
from kdelib.dates import EPOCH, MONTHS, SECONDS_PER_DAY, WEEKDAYS, format_time_of_day
from kdelib.errors import KdelibError, quote_value
from kdelib.figures.axis.numeric import (
    AsinhTickScheme,
    LogitTickScheme,
    LogTickScheme,
    Positions,
    TickScheme,
)
from kdelib.text.translation import Translator

MONTH_START_DAYS = list(accumulate((0, 31, 28.25, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)))
STEP_SECONDS = (1, 5, 15, 30, 60, 300, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200, 86_400)
STEP_MONTHS = (1, 2, 3, 6, *(12 * years * 10**power for power in range(4) for years in (1, 2, 5)))
DATE_RANGE_DAYS = (-719_162, 2_932_896)
"""The years 1 to 9999, in days since 1970."""


def _generate_multiples(
    lower: float, upper: float, steps: Sequence[int], divisor: int, max_steps: int
) -> Iterator[Positions]:
    """Yield the ticks of each step within `max_steps`. `steps` are in 1/`divisor` axis units."""
    for step in steps:
        if (upper - lower) * divisor / step <= max_steps:
            first = math.floor(lower * divisor / step)
            last = math.ceil(upper * divisor / step)
            yield [index * step / divisor for index in range(first, last + 1)]


def _format_times(seconds_of_day: Sequence[int]) -> list[str]:
    with_seconds = any(seconds % 60 for seconds in seconds_of_day)
    return [format_time_of_day(seconds, with_seconds) for seconds in seconds_of_day]


def _to_seconds_of_day(days: Sequence[float]) -> list[int]:
    return [round(day * SECONDS_PER_DAY) % SECONDS_PER_DAY for day in days]


class DegreeTickScheme(TickScheme):
    """Ticks for angles in degrees."""

    density_unit = "degree"

    def _generate_positions(
        self, lower: float, upper: float, max_steps: int
    ) -> Iterator[Positions]:
        yield from _generate_multiples(lower, upper, (1, 5, 15, 45, 90, 180, 360), 1, max_steps)
        yield from super()._generate_positions(lower, upper, max_steps)

    def format_labels(self, ticks: Sequence[float]) -> list[str]:
        """Label `ticks` with a degree sign."""
        return [f"{label}°" for label in super().format_labels(ticks)]

    def format_position(self, x: float) -> str:
        """Format `x` with a degree sign."""
        return f"{super().format_position(x)}°"


class CalendarTickScheme(TickScheme):
    """The base class for axes whose positions are times, in `seconds_per_unit` since `epoch`."""

    density_unit = "day"
    epoch = EPOCH
    seconds_per_unit = SECONDS_PER_DAY

    def _to_datetime(self, x: float) -> datetime:
        try:
            return self.epoch + timedelta(seconds=round(x * self.seconds_per_unit))
        except OverflowError:
            raise KdelibError("The axis leaves the years 1 to 9999. Set x.min and x.max.") from None

    def _format_month(self, time: datetime) -> str:
        return self.translator.translate(MONTHS[time.month - 1][:3])

    def format_with_pattern(self, ticks: Sequence[float], pattern: str) -> tuple[list[str], Floats]:
        """Return labels in the strftime `pattern`, and errors: infinite if neighbors are equal."""
        if "%" not in pattern or "{" in pattern:
            raise KdelibError(
                f'{quote_value(pattern)} is not a format for dates. Write one like "%b %Y".'
            )
        labels = [
            self.translator.translate(self._to_datetime(tick).strftime(pattern)) for tick in ticks
        ]
        is_too_coarse = any(label == next_label for label, next_label in pairwise(labels))
        return labels, np.full(len(ticks), np.inf if is_too_coarse else 0)

    def format_position(self, x: float) -> str:
        """Format `x` as its tick label, on one line."""
        return self.format_labels([x])[0].replace("\n", " ")


class DateTickScheme(CalendarTickScheme):
    """Ticks for dates, in days since 1970."""

    def _generate_positions(
        self, lower: float, upper: float, max_steps: int
    ) -> Iterator[Positions]:
        lower, upper = np.clip([lower, upper], *DATE_RANGE_DAYS)
        steps = (*STEP_SECONDS, 2 * SECONDS_PER_DAY)
        yield from _generate_multiples(lower, upper, steps, SECONDS_PER_DAY, max_steps + 2)
        first, last = np.array([lower, upper]).astype("M8[D]").astype("M8[M]").astype(int)
        months = np.arange(first - 1, last + 2)
        month_starts = months.astype("M8[M]").astype("M8[D]").astype(float)
        for day_offsets in ((0, 7, 14, 21), (0, 14)):
            if (upper - lower) / 30 * len(day_offsets) <= max_steps + 2:
                yield (month_starts[:, None] + day_offsets).ravel().tolist()
        for step in STEP_MONTHS:
            if (last - first) / step <= max_steps + 4:
                yield month_starts[(months + 1970 * 12) % step == 0].tolist()

    def format_labels(self, ticks: Sequence[float]) -> list[str]:
        """Label `ticks` by their finest field, with the coarser ones below where those change."""
        times = [self._to_datetime(tick) for tick in ticks]
        months = [self._format_month(time) for time in times]
        days = [f"{time.day} {month}" for time, month in zip(times, months, strict=True)]
        major_labels = [str(time.year) for time in times]
        if any(seconds := _to_seconds_of_day(ticks)):
            minor_labels = _format_times(seconds)
            major_labels = [f"{day} {year}" for day, year in zip(days, major_labels, strict=True)]
        elif len(ticks) == 1 or any(time.day > 1 for time in times):
            minor_labels = days
        elif any(time.month > 1 for time in times):
            minor_labels = months
        else:
            return major_labels
        rows = zip(minor_labels, major_labels, ["", *major_labels], strict=False)
        return [
            minor if major == previous else f"{minor}\n{major}" for minor, major, previous in rows
        ]


class TimeOfDayTickScheme(CalendarTickScheme):
    """Ticks for a period of one day, in hours."""

    density_unit = "hour"
    seconds_per_unit = 3600

    def _generate_positions(
        self, lower: float, upper: float, max_steps: int
    ) -> Iterator[Positions]:
        return _generate_multiples(lower, upper, STEP_SECONDS, self.seconds_per_unit, max_steps)

    def format_labels(self, ticks: Sequence[float]) -> list[str]:
        """Label `ticks` as clock times, with 24:00 at the end of the day."""
        times = [round(tick * self.seconds_per_unit) for tick in ticks]
        return _format_times(
            [time if time == SECONDS_PER_DAY else time % SECONDS_PER_DAY for time in times]
        )


class WeekdayTickScheme(CalendarTickScheme):
    """Ticks for a period of one week, in days since Monday."""

    epoch = datetime(2001, 1, 1)  # a Monday

    def _generate_positions(
        self, lower: float, upper: float, max_steps: int
    ) -> Iterator[Positions]:
        steps = (*STEP_SECONDS, 2 * SECONDS_PER_DAY, 3 * SECONDS_PER_DAY)
        return _generate_multiples(lower, upper, steps, SECONDS_PER_DAY, max_steps)

    def format_labels(self, ticks: Sequence[float]) -> list[str]:
        """Label `ticks` by weekday, with the time below unless all are at midnight."""
        days = [
            self.translator.translate(WEEKDAYS[self._to_datetime(tick).weekday()][:3])
            for tick in ticks
        ]
        if not any(seconds := _to_seconds_of_day(ticks)):
            return days
        return [f"{day}\n{time}" for day, time in zip(days, _format_times(seconds), strict=True)]


class DayOfYearTickScheme(CalendarTickScheme):
    """Ticks for a period of one mean year, in days since 1 January."""

    def _to_datetime(self, x: float) -> datetime:
        day = x % MONTH_START_DAYS[-1]
        month = int(np.searchsorted(MONTH_START_DAYS, day, "right"))
        return datetime(2000, month, 1) + timedelta(day - MONTH_START_DAYS[month - 1])

    def _generate_positions(
        self, lower: float, upper: float, max_steps: int
    ) -> Iterator[Positions]:
        for day_offsets in (range(28), (0, 7, 14, 21), (0, 14)):
            if (upper - lower) / 30 * len(day_offsets) <= max_steps:
                yield [start + offset for start in MONTH_START_DAYS for offset in day_offsets]
        for step in (1, 2, 3, 4, 6):
            yield MONTH_START_DAYS[::step]

    def format_labels(self, ticks: Sequence[float]) -> list[str]:
        """Label `ticks` by month, with the day if there is one tick or any is within a month."""
        times = [self._to_datetime(tick) for tick in ticks]
        if len(ticks) == 1 or any(time.day > 1 for time in times):
            return [f"{time.day} {self._format_month(time)}" for time in times]
        return [self._format_month(time) for time in times]


TICK_SCHEMES: dict[object, type[TickScheme]] = {
    "log": LogTickScheme,
    "logit": LogitTickScheme,
    "asinh": AsinhTickScheme,
    "date": DateTickScheme,
    "day": TimeOfDayTickScheme,
    "week": WeekdayTickScheme,
    "year": DayOfYearTickScheme,
    360: DegreeTickScheme,
}


def build_tick_scheme(scale: Scale, translator: Translator, is_integer: bool = False) -> TickScheme:
    """Return the tick scheme for `scale`. `is_integer` avoids ticks between integers."""
    scheme_class = TICK_SCHEMES.get(scale.calendar or scale.period or scale.name, TickScheme)
    return scheme_class(translator, scale, is_integer)
