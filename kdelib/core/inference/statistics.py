"""Sample means, quantiles and fractions, with confidence limits from the sample's design."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kdelib.core.arrays import (
    CACHE_BATCH_SIZE,
    REAL_LINE,
    Floats,
    Interval,
    iter_batches,
    sum_weighted,
)
from kdelib.core.designs.design import Covariance
from kdelib.core.distributions import compute_t_critical_value
from kdelib.core.samples.censored import CensoredSample
from kdelib.core.samples.sample import Sample

MIN_RESULTANT_LENGTH = 1e-9
"""A shorter mean vector is rounding error: the directions cancel."""


class IntervalEstimate(NamedTuple):
    """A point estimate with its confidence limits. A field that cannot be estimated is None."""

    value: float | None
    lower: float | None = None
    upper: float | None = None


class SampleStatistics:
    """The statistics of `sample`, with confidence limits at `level`."""

    def __init__(self, sample: Sample, level: float) -> None:
        self.sample = sample
        self.level = level
        self.design = sample.design
        self.total_weight = sample.n_effective
        self.has_limits = self.design.degrees_of_freedom > 0
        self.has_mean = not isinstance(sample, CensoredSample) or sample.reliable_range == REAL_LINE
        """Whether the data determines the mean and the sd, which a censored tail prevents."""

    @cached_property
    def mean(self) -> float:
        """The weighted mean."""
        # Centring on the middle value prevents cancellation.
        origin = float(self.sample.values[len(self.sample.values) // 2])
        total = sum(sum_weighted(x - origin, weights) for x, weights in self._iter_batches())
        return origin + total / self.total_weight

    def estimate_mean_variance(self, unit: float) -> Covariance:
        """Return the variance of the mean of x / `unit`, a scale that prevents overflow."""
        return self.design.estimate_variance(lambda x: (x - self.mean) / unit)

    def compute_sd(self) -> float:
        """Return the standard deviation of at least two rows, with Bessel's correction."""
        n = self.sample.n
        unit = float(self.sample.values[-1] - self.sample.values[0]) or 1.0
        sum_of_squares = sum(
            sum_weighted(np.square((x - self.mean) / unit), weights)
            for x, weights in self._iter_batches()
        )
        return unit * math.sqrt(n / (n - 1) * sum_of_squares / self.total_weight)

    def estimate_mean_and_sd(self) -> tuple[IntervalEstimate, IntervalEstimate]:
        """Return the mean with Student's t limits, and the standard deviation without limits."""
        if not self.has_mean:
            return IntervalEstimate(None), IntervalEstimate(None)
        mean = self.mean
        if self.sample.n < 2:
            return IntervalEstimate(mean), IntervalEstimate(None)
        unit = float(self.sample.values[-1] - self.sample.values[0]) or 1.0
        sd = self.compute_sd()
        if not self.has_limits:
            return IntervalEstimate(mean), IntervalEstimate(sd)
        margin = unit * self.estimate_mean_variance(unit).compute_margin(self.level)
        return IntervalEstimate(mean, mean - margin, mean + margin), IntervalEstimate(sd)

    def estimate_circular_mean_and_sd(
        self, start: float, period: float
    ) -> tuple[IntervalEstimate, IntervalEstimate]:
        """Return the mean direction and √(-2 ln R), for a mean resultant length R (Fisher 1993).

        Both are in the unit of `period`, and directions are in [`start`, `start` + `period`). The
        limits are an arc from `lower` up to `upper`, which may wrap past the end of the period.
        """
        radian = period / math.tau
        resultant = 0j
        for x, weights in self._iter_batches():
            angles = (x - start) / radian
            resultant += complex(*(sum_weighted(f(angles), weights) for f in (np.cos, np.sin)))
        resultant_length = min(abs(resultant) / self.total_weight, 1)
        if resultant_length < MIN_RESULTANT_LENGTH:
            return IntervalEstimate(None), IntervalEstimate(None)
        direction = math.atan2(resultant.imag, resultant.real)

        def rotate_mean(angle: float) -> float:
            return start + period * ((direction + angle) / math.tau % 1 % 1)  # -1e-20 % 1 is 1

        if self.sample.n < 2:
            return IntervalEstimate(rotate_mean(0)), IntervalEstimate(None)
        limits = []
        if self.has_limits:
            variance = self.design.estimate_variance(
                lambda x: np.sin((x - start) / radian - direction)
            )
            if (sine := variance.compute_margin(self.level) / resultant_length) < 1:
                limits = [rotate_mean(sign * math.asin(sine)) for sign in (-1, 1)]
        sd = radian * math.sqrt(2 * math.log(1 / resultant_length))
        return IntervalEstimate(rotate_mean(0), *limits), IntervalEstimate(sd)

    def compute_quantile(self, p: float) -> float:
        """Return the `p` quantile: R's default, or with sampling weights that of R's survey.

        It is infinite if it lies in a censored tail.
        """
        if self.sample.weight_type != "sampling":
            return self.sample.quantile(p)
        # Where the cumulative weight equals the rank, this is halfway to the next value.
        ranks = p * self.total_weight * np.array([1 - 1e-12, 1 + 1e-12])
        lower, upper = self.get_values_at_ranks(ranks).tolist()
        return (lower + upper) / 2

    def estimate_quantile(self, p: float) -> IntervalEstimate:
        """Return the `p` quantile. Its limits invert those of the cdf there (Woodruff 1952)."""
        value = self.compute_quantile(p)
        if not math.isfinite(value):
            return IntervalEstimate(None)
        if not self.has_limits:
            return IntervalEstimate(value)
        margin = self.design.estimate_cdf_variance(p, value).compute_margin(self.level)
        ranks = p * self.total_weight + self.total_weight * np.array([-margin, margin])
        lower, upper = self.get_values_at_ranks(ranks).tolist()
        return IntervalEstimate(
            value,
            min(lower, value) if ranks[0] > 0 and math.isfinite(lower) else None,
            max(upper, value) if ranks[1] < self.total_weight and math.isfinite(upper) else None,
        )

    def estimate_fraction_below(self, x: float) -> IntervalEstimate:
        """Return the fraction of the weight strictly below `x`, with Wilson's limits."""
        return self._estimate_fraction(get_interval_below(x))

    def estimate_fraction_equal(self, x: float) -> IntervalEstimate:
        """Return the fraction of the weight exactly at `x`, with Wilson's limits."""
        return self._estimate_fraction((x, x))

    def estimate_fraction_above(self, x: float) -> IntervalEstimate:
        """Return the fraction of the weight strictly above `x`, with Wilson's limits."""
        return self._estimate_fraction((math.nextafter(x, math.inf), math.inf))

    def compute_fraction(self, interval: Interval) -> float:
        """Return the fraction of the weight in the closed `interval` of x."""
        start = int(self.sample.values.searchsorted(interval[0]))
        stop = int(self.sample.values.searchsorted(interval[1], "right"))
        if self.sample.weights is None:
            return (stop - start) / self.total_weight
        cumulative = self.sample.cumulative_weights
        return float((cumulative[stop] - cumulative[start]) / cumulative[-1])

    def is_identified(self, interval: Interval) -> bool:
        """Return whether the closed `interval` has all or none of each censored tail."""
        start, stop = interval
        lower, upper = self.sample.observed_range
        has_lower_tail = start == -math.inf and math.nextafter(stop, math.inf) >= lower
        has_upper_tail = stop == math.inf and math.nextafter(start, -math.inf) <= upper
        return (start >= lower or has_lower_tail) and (stop <= upper or has_upper_tail)

    def _estimate_fraction(self, interval: Interval) -> IntervalEstimate:
        if not self.is_identified(interval):
            return IntervalEstimate(None)
        p = self.compute_fraction(interval)
        if not (degrees_of_freedom := self.design.design_effect_degrees_of_freedom):
            return IntervalEstimate(p)
        inverse_size = self.design.estimate_inverse_size(p, interval)
        return compute_wilson_interval(p, inverse_size, self.level, degrees_of_freedom)

    def get_values_at_ranks(self, ranks: Floats, step: float = 0) -> Floats:
        """Return the smallest value whose cumulative weight is at least each of `ranks`.

        With a rounding `step`, the rows of each tie are first spread evenly over that width.
        A rank in a censored tail gives an infinite value.
        """
        values = self.sample.values
        if self.sample.weights is None:
            return values[np.ceil(ranks).clip(1, len(values)).astype(np.intp) - 1]
        cumulative = self.sample.cumulative_weights
        indices = cumulative.searchsorted(ranks).clip(1, len(values)) - 1
        lower, upper = self.sample.observed_range
        x = values[indices]
        x = np.where(x < lower, -np.inf, np.where(x > upper, np.inf, x))
        if not step:
            return x
        positions = (ranks - cumulative[indices]) / self.sample.weights[indices]
        return np.asarray(x + step * (positions.clip(0, 1) - 0.5))

    def _iter_batches(self) -> Iterator[tuple[Floats, Floats | None]]:
        """Yield batches of the values and their weights."""
        weights = self.sample.weights
        for batch in iter_batches(0, len(self.sample.values), CACHE_BATCH_SIZE):
            yield self.sample.values[batch], None if weights is None else weights[batch]


def get_interval_below(x: float) -> Interval:
    """Return the closed interval of the floats strictly below `x`."""
    return -math.inf, math.nextafter(x, -math.inf)


def compute_wilson_interval(
    p: float, inverse_size: float, level: float, degrees_of_freedom: float
) -> IntervalEstimate:
    """Return the fraction `p` with its score interval at `level`; see `compute_wilson_limits`.

    `degrees_of_freedom` are those of `inverse_size`, and infinite if it is known.
    """
    t = np.array(compute_t_critical_value(level, degrees_of_freedom))
    return IntervalEstimate(p, *compute_wilson_limits(p, inverse_size, t).tolist())


def compute_wilson_limits(
    p: Floats | float, inverse_size: Floats | float, t: Floats | float
) -> Floats:
    """Return the lower and upper score limits of a fraction `p` at each critical value `t`.

    `p` has the variance of a fraction of 1 / `inverse_size` independent rows (Wilson 1927).
    """
    shrinkage = t**2 * inverse_size
    margin = np.sqrt(shrinkage * np.maximum(p * (1 - p), 0) + shrinkage**2 / 4)
    lower = (p + shrinkage / 2 - margin) / (1 + shrinkage)
    upper = (p + shrinkage / 2 + margin) / (1 + shrinkage)
    return np.array([np.where(p > 0, lower, 0.0), np.where(p < 1, upper, 1.0)])
