"""Tick schemes for linear, log, logit and asinh axes: round positions, and exact labels."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal

import numpy as np

from kdelib.core.arrays import Floats
from kdelib.core.scales import AsinhScale, Scale
from kdelib.errors import KdelibError, quote_value
from kdelib.text.formatting import format_significant
from kdelib.text.translation import Translator

Positions = list[float]
NUMBER_FORMAT = re.compile(r"([^{}]*?)(?:\{x?:?|^)(\+?,?(?:\.\d\d?)?[defg%]?)(?:\}([^{}]*)|$)")
"""Matches a prefix, a format specification and a suffix."""


@dataclass(frozen=True)
class TickScheme:
    """The tick locator and formatter of a linear axis, and the base class of the others."""

    translator: Translator = field(default_factory=Translator)
    scale: Scale = field(default_factory=Scale)
    is_integer: bool = False
    """The variable takes only integer values, as years do."""
    values: tuple[float, ...] = ()
    """The values of discrete data, which are the ticks if their labels fit."""

    max_fixed_point_length = 7
    """A longer label is written in scientific notation, if that is shorter."""
    density_unit = ""
    """The unit that a density on this axis is per, if the axis label does not imply it."""

    def prefer_values(self, values: Sequence[float]) -> "TickScheme":
        """Return a copy with ticks at the discrete `values`, unless their labels would be long."""
        if self.scale.calendar or any(float(f"{x:.6g}") != x for x in values):
            return self
        return replace(self, values=tuple(values), is_integer=all(x % 1 == 0 for x in values))

    def generate_candidates(
        self, lower: float, upper: float, max_steps: int
    ) -> Iterator[Positions]:
        """Yield sets of ticks in [`lower`, `upper`]: the densest first, and a single tick last."""
        # A tick at a limit is kept despite floating-point error.
        start = lower - 4e-16 * abs(lower)
        end = upper + 4e-16 * abs(upper)
        if values := [x for x in self.values if start <= x <= end]:
            yield values
        fallback: Positions = []
        for positions in self._generate_positions(lower, upper, max_steps):
            visible = [x for x in positions if start <= x <= end]
            if len(visible) > 1:
                yield visible
            fallback = visible or fallback
        yield fallback[:1]

    def _generate_positions(
        self, lower: float, upper: float, max_steps: int
    ) -> Iterator[Positions]:
        """Yield multiples of 1, 2 or 5 times a power of ten, within `max_steps` if possible."""
        min_step = (upper - lower) / max_steps
        if self.is_integer and upper - lower >= 1.5:
            min_step = max(min_step, 1)
        power = math.floor(math.log10(min_step))
        steps = [
            Decimal(mantissa).scaleb(exponent)
            for exponent in range(power - 1, power + 3)
            for mantissa in (1, 2, 5)
        ]
        coarse_steps = [step for step in steps if step >= min_step * (1 - 1e-9)]
        fine_steps = [step for step in steps if step not in coarse_steps]
        for step in coarse_steps + fine_steps[-1:]:
            first = math.floor(Decimal(lower) / step)
            last = math.floor(Decimal(upper) / step)
            yield [float(index * step) for index in range(first, last + 2)]

    def format_labels(self, ticks: Sequence[float]) -> list[str]:
        """Return an exact label for each of `ticks`. A common factor would be easy to overlook."""
        numbers = [Decimal(repr(float(tick) + 0.0)).normalize() for tick in ticks]
        fixed = [f"{number:f}" for number in numbers]
        if not self.scale.is_transformed:
            decimals = max((len(label.partition(".")[2]) for label in fixed), default=0)
            fixed = [f"{number:.{decimals}f}" for number in numbers]
        scientific = [f"{number:e}".replace("+", "") if number else "0" for number in numbers]
        max_length = max(self.max_fixed_point_length, max(map(len, scientific), default=0) + 1)
        labels = fixed if max(map(len, fixed), default=0) <= max_length else scientific
        return [self.translator.localize_number(label) for label in labels]

    def format_with_pattern(self, ticks: Sequence[float], pattern: str) -> tuple[list[str], Floats]:
        """Return labels for `ticks` in the user's `pattern`, and each label's rounding error."""
        match = NUMBER_FORMAT.fullmatch(pattern)
        if not match:
            raise KdelibError(
                f"{quote_value(pattern)} is not a format for numbers. "
                'Write one such as .1f, .0%, "," or "${:,.0f}".'
            )
        prefix, spec, suffix = match.groups("")
        if spec in ("", ",", "+", "+,"):
            spec += ".15g"
        spec = re.sub(r"(\.\d+)?d", ".0f", spec)
        texts = [format(tick + 0.0, spec) for tick in ticks]
        parsed = [float(text.replace(",", "").replace("%", "e-2")) for text in texts]
        errors = np.abs(np.subtract(parsed, ticks))
        return [prefix + self.translator.localize_number(text) + suffix for text in texts], errors

    def format_position(self, x: float) -> str:
        """Format the single position `x` for a sentence or an annotation."""
        return self.translator.localize_number(format_significant(x, max(6, len(f"{abs(x):.0f}"))))


class PercentTickScheme(TickScheme):
    """Ticks at fractions, labeled as percentages."""

    def format_labels(self, ticks: Sequence[float]) -> list[str]:
        """Return an exact percentage for each of `ticks`."""
        percentages = [float(100 * Decimal(repr(float(tick)))) for tick in ticks]
        numbers = super().format_labels(percentages)
        return [self.translator.translate("{share}%", share=number) for number in numbers]


class LogTickScheme(TickScheme):
    """Ticks at powers of ten and their multiples, or linear ticks over a short range."""

    max_fixed_point_length = 5
    density_unit = "unit of ln({x})"

    def _generate_positions(
        self, lower: float, upper: float, max_steps: int
    ) -> Iterator[Positions]:
        if upper > 8 * lower:
            powers = range(math.floor(math.log10(lower)), math.ceil(math.log10(upper)) + 1)
            if len(powers) < 7:
                for mantissas in ((1, 2, 5), (1, 3)):
                    yield [
                        float(f"{mantissa}e{power}") for power in powers for mantissa in mantissas
                    ]
            for stride in (1, 2, 3, 5, 10, 20, 50, 100, 200):
                yield [float(f"1e{power}") for power in powers if power % stride == 0]
        yield from super()._generate_positions(lower, upper, max_steps)


class LogitTickScheme(TickScheme):
    """Ticks at fractions such as 0.01, 0.1, 0.5, 0.9 and 0.99 of the scale's bounds."""

    density_unit = "unit of logit({x})"

    def _generate_positions(
        self, lower: float, upper: float, max_steps: int
    ) -> Iterator[Positions]:
        start, end = (Decimal(repr(float(bound))) for bound in self.scale.bounds)
        if np.ptp(self.scale.to_y([lower, upper])) > 3:  # a shorter interval is nearly linear
            for mantissas, stride in (((1, 2, 5), 1), ((1, 5), 1), ((1,), 1), ((1,), 2), ((1,), 4)):
                lower_tail = {
                    Decimal(mantissa).scaleb(-power)
                    for power in range(stride, 14, stride)
                    for mantissa in mantissas
                }
                upper_tail = {1 - fraction for fraction in lower_tail}
                fractions = sorted(lower_tail | upper_tail | {Decimal("0.5")})
                yield [float(start + (end - start) * fraction) for fraction in fractions]
        yield from super()._generate_positions(lower, upper, max_steps)


class AsinhTickScheme(TickScheme):
    """Ticks at 0 and at ± powers of ten, or linear ticks within the nearly linear range."""

    @property
    def density_unit(self) -> str:  # type: ignore[override]
        assert isinstance(self.scale, AsinhScale)
        return f"unit of asinh({{x}}/{self.format_position(self.scale.transform.cofactor)})"

    def _generate_positions(
        self, lower: float, upper: float, max_steps: int
    ) -> Iterator[Positions]:
        if np.ptp(self.scale.to_y([lower, upper])) > 3:
            # A smaller power than this would be crowded against 0.
            first_power = math.ceil(math.log10(self.scale.to_x(np.array(0.4))))
            last_power = math.ceil(math.log10(max(-lower, upper)))
            for stride in (1, 2, 3, 5, 10, 20, 50, 100):
                for start in (first_power, first_power + 1):
                    ticks = [float(f"1e{power}") for power in range(start, last_power + 1, stride)]
                    yield sorted([0.0, *ticks, *(-tick for tick in ticks)])
        yield from super()._generate_positions(lower, upper, max_steps)
