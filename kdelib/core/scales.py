"""The domain of a variable, and the scale on which it is smoothed and drawn."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kdelib.core.arrays import REAL_LINE, Floats, Interval
from kdelib.core.samples.sample import Sample
from kdelib.core.transforms import AsinhTransform, LogitTransform, LogTransform, Transform
from kdelib.core.validation import Bounds, parse_bounds, validate_positive_number
from kdelib.dates import format_iso_dates
from kdelib.errors import KdelibError, get_registry_entry
from kdelib.text.formatting import format_significant

PERIODS = {"day": 24.0, "week": 7.0, "year": 365.25}
"""A day is in hours from midnight, a week in days from Monday, a year in days from 1 January."""
MIN_NOISE_ROWS = 5
"""Fewer rows, or under 1% of them, on one side of 0 are outliers, and do not set a cofactor."""


@dataclass(frozen=True)
class Scale:
    """The domain of x, the variable in its original unit, and its map to y, which is smoothed.

    This class is the linear scale, y = x, and the base class of the others.
    """

    bounds: Interval = REAL_LINE
    """In units of x."""
    has_explicit_bounds: bool = False
    """If False, `auto` detects natural bounds."""
    has_explicit_transform: bool = False
    """If False, `auto` may transform a long tail before it smooths."""
    calendar: str | None = None
    """The unit of x, on any scale: `date` for days since 1970, or one of `PERIODS`."""
    period: float | None = field(default=None, init=False)
    """Set only on a `PeriodicScale`."""
    censored_ends: tuple[bool, bool] = field(default=(False, False), kw_only=True)
    """Whether each bound is a censoring limit, across which the true density continues."""

    name: ClassVar[str] = "linear"
    """The key in `TRANSFORMS`."""
    is_transformed: ClassVar[bool] = False
    """Whether y differs from x."""
    is_linear: ClassVar[bool] = True
    """Whether the scale is neither transformed nor periodic."""
    reflects_at_bounds: ClassVar[bool] = True
    """Whether mass that a kernel puts beyond a finite bound is reflected."""

    @staticmethod
    def from_options(
        bounds: Bounds | None = None,
        transform: str | None = None,
        period: float | str | None = None,
        is_date: bool = False,
        cofactor: float | None = None,
    ) -> "Scale":
        """Validate the options `bounds`, `transform`, `period` and `cofactor`, and build a scale.

        `is_date` means that x is in days since 1970.
        """
        scale_class = (
            Scale if transform is None else get_registry_entry("transform", transform, TRANSFORMS)
        )
        calendar = "date" if is_date else None
        if isinstance(period, str):
            calendar = period
            period = get_registry_entry("period", period, PERIODS)
        domain = parse_bounds(bounds)
        is_explicit = (bounds is not None, transform is not None)
        if cofactor is not None and scale_class is not AsinhScale:
            raise KdelibError(
                "cofactor applies only to the asinh transform. Set that, or remove it."
            )
        if period is None and cofactor is not None:
            cofactor = validate_positive_number("cofactor", cofactor)
            return AsinhScale(domain, *is_explicit, calendar, cofactor)
        if period is None:
            return scale_class(scale_class._resolve_bounds(bounds), *is_explicit, calendar)
        period = validate_positive_number("period", period)
        if scale_class.is_transformed:
            raise KdelibError(f"A period cannot go with the {transform} transform. Remove one.")
        return PeriodicScale(_resolve_cycle(domain, period), *is_explicit, calendar, period)

    @staticmethod
    def _resolve_bounds(bounds: Bounds | None) -> Interval:
        return parse_bounds(bounds)

    def fit_to_samples(self, samples: Iterable[Sample]) -> "Scale":
        """Return this scale, with any parameter that is unset estimated from `samples`."""
        return self

    @property
    def function_name(self) -> str:
        """The function that maps x to y, as a noun."""
        return self.name

    @property
    def transform(self) -> Transform:
        """The map from x to y."""
        return Transform()

    def to_y(self, x: ArrayLike) -> Floats:
        """Map `x` to y, which is ±inf where the transform is undefined."""
        return self.transform.apply(np.asarray(x, float))

    def to_x(self, y: Floats) -> Floats:
        """Map `y` back to x: the inverse of `to_y`."""
        return self.transform.invert(y)

    def to_x_clipped(self, y: Floats) -> Floats:
        """Map `y` back to x, clipped so that rounding error cannot cross a bound."""
        return np.clip(self.to_x(y), *self.bounds)

    def get_jacobian(self, x: Floats) -> Floats:
        """Return dx/dy at `x`. A density per unit of x, times this, is per unit of y."""
        return self.transform.get_jacobian(x)

    @property
    def y_bounds(self) -> Interval:
        """The bounds in units of y."""
        lower, upper = self.to_y(self.bounds).tolist()
        return lower, upper

    @property
    def support(self) -> Interval:
        """The interval that values must lie in: the bounds, or the real line on a circle."""
        return self.bounds

    def contains(self, x: Floats) -> NDArray[np.bool_]:
        """Return a mask of the `x` that are within the bounds and where the transform is finite."""
        return (x >= self.bounds[0]) & (x <= self.bounds[1])

    def format_value(self, x: float) -> str:
        """Format `x` as an ISO date, or as a number with 6 significant digits."""
        return format_iso_dates(x)[0] if self.calendar == "date" else format_significant(x, 6)

    def wrap(self, x: Floats) -> Floats:
        """Reduce `x` modulo the period into [lower, upper). Without a period, return `x`."""
        return x

    def wrap_sample(self, sample: Sample) -> Sample:
        """Return `sample` with `wrap` applied to its values."""
        return sample

    def validate_sample(self, sample: Sample, point_masses: Sequence[float] | None = None) -> None:
        """Raise if `sample` leaves the domain. `point_masses` need only be within the bounds."""
        for value, row_number in zip(
            sample.values[[0, -1]], sample.extreme_row_numbers, strict=True
        ):
            if not self.support[0] <= value <= self.support[1]:
                raise KdelibError(
                    f"row {row_number}: {value} is outside the bounds {list(self.bounds)}. "
                    "Correct the value, or widen the bounds."
                )
            if not self.contains(value) and value not in (point_masses or ()):
                raise KdelibError(
                    f"row {row_number}: {value:g} has no {self.function_name}. Remove the row, "
                    "list the value in point_masses, or use bounds in place of the "
                    f"{self.name} transform."
                )

    def transform_sample(self, sample: Sample) -> Sample:
        """Validate `sample`, and return it with its values mapped to y."""
        self.validate_sample(sample)
        return self.wrap_sample(sample)


@dataclass(frozen=True)
class PeriodicScale(Scale):
    """A circle of circumference `period`. `bounds` is the cycle that tables and figures show."""

    period: float = math.tau
    is_linear = False
    reflects_at_bounds = False

    @property
    def support(self) -> Interval:
        return REAL_LINE

    def contains(self, x: Floats) -> NDArray[np.bool_]:
        return np.ones(np.shape(x), bool)

    def wrap(self, x: Floats) -> Floats:
        lower, upper = self.bounds
        reduced = np.where((x >= lower) & (x < upper), x, lower + (x - lower) % self.period)
        return np.where(reduced < upper, reduced, lower)

    def wrap_sample(self, sample: Sample) -> Sample:
        lower, upper = self.bounds
        is_wrapped = lower <= sample.values[0] and sample.values[-1] < upper
        return sample if is_wrapped else sample.map_values(self.wrap)


class TransformedScale(Scale):
    """The base class of the scales on which y is a nonlinear function of x."""

    is_transformed = True
    is_linear = False

    def contains(self, x: Floats) -> NDArray[np.bool_]:
        return super().contains(x) & (self.get_jacobian(x) > 0)

    def transform_sample(self, sample: Sample) -> Sample:
        return super().transform_sample(sample).map_values(self.to_y)


class LogScale(TransformedScale):
    """y = ln x."""

    name = "log"

    @property
    def function_name(self) -> str:
        return "natural logarithm"

    @property
    def transform(self) -> Transform:
        return LogTransform()


class LogitScale(TransformedScale):
    """y = ln((x - lower) / (upper - x)), where `bounds` is (lower, upper)."""

    name = "logit"
    reflects_at_bounds = False

    @staticmethod
    def _resolve_bounds(bounds: Bounds | None) -> Interval:
        lower, upper = (0.0, 1.0) if bounds is None else parse_bounds(bounds)
        if math.isinf(upper - lower):
            raise KdelibError("logit needs two bounds. Give both, or none for 0 and 1.")
        return lower, upper

    @property
    def transform(self) -> Transform:
        return LogitTransform(*self.bounds)


@dataclass(frozen=True)
class AsinhScale(TransformedScale):
    """y = asinh(x / `cofactor`): linear near 0, and logarithmic far from it on both sides."""

    cofactor: float | None = None
    """In units of x. None until `fit_to_samples` estimates it."""
    name = "asinh"

    def fit_to_samples(self, samples: Iterable[Sample]) -> Scale:
        return self if self.cofactor else replace(self, cofactor=estimate_cofactor(samples))

    @property
    def function_name(self) -> str:
        return f"{self.transform.name} (cofactor {format_significant(self.cofactor or 1, 12)})"

    @property
    def transform(self) -> AsinhTransform:
        return AsinhTransform(self.cofactor or 1.0)


def estimate_cofactor(samples: Iterable[Sample]) -> float:
    """Return an asinh cofactor above the noise around 0, since a smaller one splits that peak."""
    noise_widths, small_magnitudes = zip(*map(_measure_values_near_zero, samples), strict=True)
    cofactor = max(*noise_widths, min(filter(None, small_magnitudes), default=1))
    return float(f"{cofactor:.2g}")


def _measure_values_near_zero(sample: Sample) -> tuple[float, float]:
    """Return the width of the noise around 0, and the 5th percentile of |x| for the commoner sign.

    The width is 3 times the median |x| for the rarer sign: 2 sd, if the noise is centred on 0.
    """
    below, up_to = sample.sum_weights_up_to(np.array([-math.ulp(0), 0])) / sample.n_effective
    above = 1 - up_to
    if below <= above:
        noise_probability = below / 2
        small_probability = up_to + 0.05 * above
    else:
        noise_probability = 1 - above / 2
        small_probability = 0.95 * below
    has_noise = min(below, above) >= max(0.01, MIN_NOISE_ROWS / sample.n)
    noise_width = 3 * abs(sample.quantile(noise_probability)) if has_noise else 0.0
    return noise_width, abs(sample.quantile(small_probability))


TRANSFORMS: dict[str, type[Scale]] = {
    scale_class.name: scale_class for scale_class in (LogScale, LogitScale, AsinhScale, Scale)
}


def _resolve_cycle(bounds: Interval, period: float) -> Interval:
    """Return bounds that are one `period` apart: `bounds`, or (0, period) if those are open."""
    if bounds == REAL_LINE:
        return 0.0, period
    if not math.isclose(bounds[1] - bounds[0], period):
        raise KdelibError(
            f"With a period of {period:g} the bounds must be that far apart, such as "
            f"[{-period / 2:g}, {period / 2:g}]. Correct them, or leave them out."
        )
    return bounds
