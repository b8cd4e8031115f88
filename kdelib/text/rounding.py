"""Rounds and formats numbers for a manuscript, with the digits that their precision supports."""

import math
from dataclasses import dataclass

from kdelib.config.settings import Settings
from kdelib.core.scales import Scale
from kdelib.dates import MONTHS, SECONDS_PER_DAY, WEEKDAYS, format_iso_dates, format_time_of_day
from kdelib.text.formatting import format_significant

MIN_GROUPED_NUMBER = 10_000
"""As in SI style, four digits get no thousands separator. That also leaves years unchanged."""
MIN_P_VALUE = 0.001
MARGINS_PER_PRECISION = 3
"""Numbers are rounded where this many margins of error have two digits: ±0.4, ±0.25, ±1.2."""


def compute_decimals(magnitude: float, significant_digits: int = 2) -> int:
    """Return the decimal places, possibly negative, for `significant_digits` of `magnitude`."""
    exponent = int(f"{magnitude:.{significant_digits - 1}e}".partition("e")[2])
    return significant_digits - 1 - exponent


def compute_interval_decimals(value: float | None, lower: float | None, upper: float | None) -> int:
    """Return the decimals that the limits of `value` support; without them, for three digits."""
    if lower is None or upper is None or lower == upper:
        return compute_decimals(value or 1, 3)
    return compute_decimals(MARGINS_PER_PRECISION * (upper - lower) / 2)


def compute_probability_decimals(lower: float | None, upper: float | None) -> int:
    """Return the decimal places, 2 to 4, for an overlap or a probability with these limits."""
    return min(max(compute_interval_decimals(1, lower, upper), 2), 4)


def format_p_value(p: float, decimal_mark: str = ".") -> str:
    """Format `p` to two significant digits, or more where it would round to 0.05; or "<0.001"."""
    if p < MIN_P_VALUE:
        return f"<{MIN_P_VALUE}".replace(".", decimal_mark)
    min_decimals = max(compute_decimals(p), 2)
    candidates = (decimals for decimals in range(min_decimals, 7) if round(p, decimals) != 0.05)
    return f"{p:.{next(candidates, min_decimals)}f}".replace(".", decimal_mark)


def format_p_statement(p: float, decimal_mark: str = ".") -> str:
    """Return "p = 0.032" or "p < 0.001"."""
    if p < MIN_P_VALUE:
        return f"p < {MIN_P_VALUE}".replace(".", decimal_mark)
    return f"p = {format_p_value(p, decimal_mark)}"


@dataclass(frozen=True)
class NumberFormatter:
    """Formats numbers with the decimal mark and words of `settings`, and positions on `scale`."""

    settings: Settings
    scale: Scale

    def format_fixed(self, number: float, decimals: int) -> str:
        """Round `number` to `decimals`. Integer digits are kept, except in scientific notation."""
        if number and not 1e-6 <= abs(number) < 1e15 and not 0 <= decimals <= 9:
            mantissa_decimals = min(max(decimals - compute_decimals(number, 1), 1), 15)
            text = f"{number:.{mantissa_decimals}e}"
        else:
            separator = "," if abs(number) >= MIN_GROUPED_NUMBER else ""
            text = f"{number:z{separator}.{max(decimals, 0)}f}"
        if self.settings.decimal_mark == ",":
            return text.replace(",", "\N{NO-BREAK SPACE}").replace(".", ",")
        return text

    def format_significant(self, number: float, significant_digits: int = 3) -> str:
        """Round `number` to `significant_digits`, keeping its integer digits."""
        return self.format_fixed(number, compute_decimals(number, significant_digits))

    def format_exact(self, number: float) -> str:
        """Format a `number` from the config in full, to 12 significant digits."""
        return format_significant(number, 12).replace(".", self.settings.decimal_mark)

    def format_level(self, level: float) -> str:
        """Format a confidence or coverage `level`, in (0, 1), as an exact percentage."""
        return self.format_exact(100 * level) + "%"

    def format_bandwidth(self, h: float) -> str:
        """Format `h` to three significant digits, or exactly if it is short, such as 0.5."""
        return (
            self.format_exact(h)
            if float(format_significant(h)) == h
            else self.format_significant(h)
        )

    def format_percent(self, fraction: float) -> str:
        """Return `format_percent_number(fraction)` with a % sign."""
        return self.format_percent_number(fraction) + "%"

    def format_percent_number(self, fraction: float) -> str:
        """Format 100 × `fraction` with one decimal, or more to avoid 0 and 100."""
        distance_to_limit = 100 * min(fraction, 1 - fraction)
        decimals = max(compute_decimals(distance_to_limit, 1), 1) if distance_to_limit > 0 else 0
        return self.format_fixed(100 * fraction, decimals)

    def format_p_value(self, p: float) -> str:
        """Format `p` as `format_p_value` does, with the configured decimal mark."""
        return format_p_value(p, self.settings.decimal_mark)

    def format_position(self, x: float, precision: float) -> str:
        """Format a value `x` of the variable that is known to about `precision`, in its units."""
        calendar = self.scale.calendar
        if calendar is None:
            return self.format_fixed(x, compute_decimals(precision))
        units_per_day = 24 if calendar == "day" else 1
        days = x / units_per_day
        precision_days = precision / units_per_day
        if calendar == "year":  # its February has 28.25 days, and that of 1970 has 28
            days -= min(max(days - 58.5, 0), 0.25)
        if calendar == "year" or (calendar == "date" and precision_days >= 1):
            date = format_iso_dates(math.floor(days))[0]
            time = ""
        else:
            step = 60 if precision_days * SECONDS_PER_DAY >= 60 else 1
            days, seconds = divmod(step * round(days * SECONDS_PER_DAY / step), SECONDS_PER_DAY)
            date = format_iso_dates(days)[0]
            time = format_time_of_day(seconds, with_seconds=step == 1)
        if calendar == "year":
            date = f"{int(date[8:])} {self._translate_word(MONTHS[int(date[5:7]) - 1])}"
        elif calendar == "week":
            date = self._translate_word(WEEKDAYS[int(days) % 7])
        elif calendar == "day":
            date = ""
        elif time == "00:00":
            time = ""
        return f"{date} {time}".strip()

    def format_exact_position(self, x: float) -> str:
        """Format a value `x` of the variable in full, omitting zero seconds and midnight."""
        if self.scale.calendar is None:
            return self.format_exact(x)
        return self.format_position(x, precision=0).removesuffix(":00").removesuffix(" 00:00")

    def _translate_word(self, word: str) -> str:
        return self.settings.words.get(word, word)
