"""Undo rounding by spreading each tied value over its rounding interval, and detect heaping.

A heap is a value with more rows than its neighbours predict, such as an age that ends in 0. Its
excess counts as noise, so that the bandwidth does not shrink to resolve it.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kdelib.core.arrays import REAL_LINE, Floats, Indices, compute_ramp
from kdelib.core.samples.sample import Sample, cache_on_sample
from kdelib.core.samples.spread import MAX_ROUNDED_VALUE_COUNT, estimate_rounding_step
from kdelib.core.scales import Scale

MIN_HEAP_Z_SCORE = 3
"""A heap's count exceeds its expected count by this many standard errors."""
MIN_ISOLATED_HEAP_RATIO = 3
"""With fewer than three heaps, the count must also be this multiple of the expected count."""
FULL_STEP_RATIO = 0.5**0.5
"""A value on a bound has half its neighbour's count if it was rounded from inside, and an equal
count if it represents a full rounding step. This ratio separates the two cases."""
MIN_TIE_COUNT = 5
"""Fewer equal rows may occur by chance."""
MIN_TIE_FRACTION = 2e-4
"""Of the rows: about twice the noise in one bin of `auto`'s mesh, at 100,000 rows."""
MIN_HEAP_COUNT = 4
JITTER_IN_STEPS = 1e-3
"""Values closer than this are one value, with the error of arithmetic on rounded numbers."""
SPACING_TOLERANCE = 0.1913
"""A value is midway between its neighbours if its two gaps differ by less than this fraction.
It is no ratio of small integers, so float error cannot decide the test."""
MIDWAY_FRACTIONS = (0.3, 0.45)
"""Of the rows. With fewer at midway values, ties are repeated measurements; with more, rounding."""
DOMINANT_LATTICE_FRACTION = 0.9
MIN_DOMINANT_VALUE_COUNT = 5
"""If so many consecutive multiples of a step are common, and its multiples hold that fraction of
the rows, the other rows are rounded to it too."""
MIN_LATTICE_SIZE = 10
COARSE_STEPS_PER_IQR = 10
"""Rounding is reported if the interquartile range has fewer steps than this."""


def compute_count_z_scores(counts: Floats | float, expected: Floats | float) -> Floats:
    """Return the standard errors by which `counts` exceed the counts `expected`.

    The square root of a count has a standard error of 1/2.
    """
    return np.asarray(np.sqrt(2 * counts) - np.sqrt(2 * expected))


def estimate_expected_counts(counts: Floats, indices: Indices) -> Floats:
    """Estimate from their neighbours the largest `counts[indices]` that a smooth density allows."""
    neighbour_indices = indices + np.array([[-2], [-1], [1], [2]])
    in_range = (neighbour_indices >= 0) & (neighbour_indices < len(counts))
    neighbour_counts = np.where(in_range, counts.take(neighbour_indices, mode="clip"), 0.5)
    far_left, left, right, far_right = np.maximum(neighbour_counts, 0.5)
    # A parabola through the logarithms of four neighbours, and at each end a line through two.
    trend = (left * right) ** (2 / 3) / (far_left * far_right) ** (1 / 6)
    from_right = right * np.minimum(right / far_right, MIN_ISOLATED_HEAP_RATIO)
    from_left = left * np.minimum(left / far_left, MIN_ISOLATED_HEAP_RATIO)
    trend = np.where(indices == 0, from_right, trend)
    trend = np.where(indices == len(counts) - 1, from_left, trend)
    return np.asarray(np.maximum(trend, np.maximum(left, right)))


def find_heaps(counts: Floats) -> Indices:
    """Return the indices of the heaps in `counts`, the row counts of sorted distinct values."""
    tied_indices = np.flatnonzero(counts >= MIN_TIE_COUNT)
    observed = counts[tied_indices]
    expected = estimate_expected_counts(counts, tied_indices)
    is_heap = compute_count_z_scores(observed, expected) > MIN_HEAP_Z_SCORE
    if np.count_nonzero(is_heap) <= 2:
        is_heap &= observed >= MIN_ISOLATED_HEAP_RATIO * expected
    return tied_indices[is_heap]


def compute_midway_fraction(values: Floats, counts: Floats) -> float:
    """Return the fraction of the inner values' `counts` that is midway between two `values`."""
    if len(values) < 3:
        return 1.0
    gaps = values[1:] - values[:-1]
    is_midway = np.abs(gaps[1:] - gaps[:-1]) < SPACING_TOLERANCE * gaps[1:]
    return float(counts[1:-1].sum(where=is_midway) / counts[1:-1].sum())


def is_heaped(sample: Sample) -> bool:
    """Test for evenly spaced heaps, which a preference for round numbers leaves."""
    counts = sample.tie_counts
    if counts is None or np.count_nonzero(counts >= 2 * MIN_TIE_COUNT) < MIN_HEAP_COUNT:
        return False
    indices = find_heaps(counts)
    midway_fraction = compute_midway_fraction(sample.values[indices], counts[indices])
    return len(indices) >= MIN_HEAP_COUNT and midway_fraction > 0.5


@dataclass(frozen=True, eq=False)
class DequantizedSample:
    """A sample with each tied value spread uniformly over its rounding interval."""

    sample: Sample
    scale: Scale
    knots: Floats
    """The start and the end of each interval; or the values, if they are not `is_spread`."""
    cumulative_sums: Floats | None
    """Two rows: the weight and its variance up to each knot. None if each knot is one data row."""
    independent_count: float
    """The effective number of rows, if those that repeat a measurement count once."""
    is_spread: bool = False
    step: float = 0
    """The rounding step in units of x, or 0."""

    @property
    def n(self) -> float:
        """The total weight."""
        return self.sample.n_effective

    @property
    def tie_effect(self) -> float:
        """The factor by which heaps and repeated measurements raise the total variance."""
        return 1.0 if self.cumulative_sums is None else float(self.cumulative_sums[1, -1]) / self.n

    @property
    def has_design_effects(self) -> bool:
        """Whether the variance of a weight differs noticeably from that of a count of rows."""
        return self.sample.weight_type == "sampling" or self.tie_effect > 1.02

    def compute_quantiles(self, probabilities: Floats) -> Floats:
        """Return the x at `probabilities`, interpolated so that it is continuous in the data."""
        ranks = probabilities * self.n
        if self.cumulative_sums is not None:
            return np.asarray(np.interp(ranks, self._knot_ranks, self.knots))
        positions = np.maximum(ranks - 0.5, 0)
        indices = positions.astype(np.intp)
        lower = self.knots.take(indices, mode="clip")
        upper = self.knots.take(indices + 1, mode="clip")
        return np.asarray(lower + (positions - indices) * (upper - lower))

    @cached_property
    def _knot_ranks(self) -> Floats:
        assert self.cumulative_sums is not None
        ranks: Floats = self.cumulative_sums[0]
        return ranks if self.is_spread else (ranks[1:] + ranks[:-1]) / 2

    @cached_property
    def is_coarse(self) -> bool:
        """Whether the rounding is coarse enough to be reported."""
        if not self.step or self.independent_count < 2 * len(self.sample.values):
            return False
        lower, upper = self.compute_quantiles(np.array([0.25, 0.75])).tolist()
        return bool(COARSE_STEPS_PER_IQR * self.step > upper - lower)

    def compute_cumulative_weights(self, x: Floats) -> Floats:
        """Return the weight below `x` and its variance, with shape (2, *x.shape).

        On a periodic scale both keep growing with each cycle.
        """
        if not (period := self.scale.period):
            return self._interpolate_sums(x)
        lower = self.scale.bounds[0]
        cycles, remainder = np.divmod(x - lower, period)
        # The values are unrolled from a cut that depends on the data, so they span several cycles.
        shifts = period * np.arange(-1, 3)
        in_cycle = sum(self._interpolate_sums(lower + remainder + shift) for shift in shifts)
        totals = self._interpolate_sums(np.full((1,) * x.ndim, np.inf))
        return np.asarray(in_cycle + cycles * totals)

    def _interpolate_sums(self, x: Floats) -> Floats:
        sums = self.cumulative_sums
        if sums is not None and self.is_spread:
            return np.array([np.interp(x, self.knots, row) for row in sums])
        indices = np.searchsorted(self.knots, x)
        return np.array([indices, indices], float) if sums is None else sums[:, indices]


@cache_on_sample
def dequantize_sample(sample: Sample, scale: Scale) -> DequantizedSample:
    """Spread the ties of `sample` over their rounding intervals, within the bounds of `scale`."""
    unbounded = _spread_ties(scale.wrap_sample(sample).unwrap_circle(scale.period))
    knots = unbounded.knots
    if unbounded.is_spread:
        lower_pole, upper_pole = scale.transform.poles
        if (lower_pole, upper_pole) != REAL_LINE:
            # y is infinite at a pole of the transform, so an interval stops halfway to it.
            minimum, maximum = unbounded.sample.values[[0, -1]]
            knots = knots.clip((minimum + lower_pole) / 2, (maximum + upper_pole) / 2)
        lower, upper = scale.support
        if knots[0] < lower or knots[-1] > upper:
            knots = knots.clip(lower, upper)
    return replace(unbounded, scale=scale, knots=knots)


@cache_on_sample
def _spread_ties(sample: Sample) -> DequantizedSample:
    values = sample.values
    weights = sample.weights
    counts = sample.tie_counts
    if weights is None:
        return DequantizedSample(sample, Scale(), values, None, sample.n_effective)
    variances = weights if sample.squared_weights is None else sample.squared_weights
    step = 0.0 if counts is None else estimate_rounding_step(sample)
    # Among very many values, ties matter only if one is large enough to be visible.
    is_large = len(values) > MAX_ROUNDED_VALUE_COUNT
    min_tie_count = MIN_TIE_FRACTION * sample.n_effective if is_large else MIN_TIE_COUNT
    if counts is None or len(values) < 2 or not (step or counts.max() >= min_tie_count):
        sums = _accumulate_rows([weights, variances])
        return DequantizedSample(sample, Scale(), values, sums, sample.n_effective)

    if lattice := find_dominant_lattice(values, counts):
        origin, step = lattice
        values = origin + step * np.round((values - origin) / step)
    gaps = values[1:] - values[:-1]
    is_distinct = gaps >= JITTER_IN_STEPS * step
    if not is_distinct.all() and gaps[is_distinct].min() > 100 * JITTER_IN_STEPS * step:
        starts = np.flatnonzero(np.append(True, is_distinct))
        values = values[starts]
        weights, variances, counts = np.add.reduceat([weights, variances, counts], starts, axis=1)
        gaps = values[1:] - values[:-1]
    midway_fraction = compute_midway_fraction(values, counts)
    is_tied = counts >= MIN_TIE_COUNT
    if midway_fraction < MIDWAY_FRACTIONS[1] and np.count_nonzero(is_tied) >= MIN_LATTICE_SIZE:
        # Rare values between the usual steps, such as half years among ages, hide a lattice.
        tied_fraction = compute_midway_fraction(values[is_tied], counts[is_tied])
        midway_fraction = max(midway_fraction, tied_fraction)
    repeat_weight = 1 - compute_ramp(midway_fraction, MIDWAY_FRACTIONS)
    if repeat_weight == 1:  # with no lattice, the median gap is no rounding step
        step = min(step, float(gaps.min()))
    # One repeat may occur by chance, on a step too fine to be detected.
    repeats = np.maximum(repeat_weight * (counts - 1), 1)
    independent_count = sample.n_effective**2 / (variances * repeats).sum()
    variances = variances * np.maximum(_estimate_heap_variance_factors(counts), repeats)
    knots = _build_rounding_intervals(values, gaps, is_tied, step)
    sums = _accumulate_rows([weights, variances]).repeat(2, axis=1)[:, 1:-1]
    return DequantizedSample(sample, Scale(), knots, sums, independent_count, True, step)


def find_dominant_lattice(values: Floats, counts: Floats) -> tuple[float, float] | None:
    """Return the origin and step of a coarse rounding that nearly all rows have, or None.

    Such are whole numbers among which a few rows have a decimal. `counts` are of the `values`.
    """
    mode_index = int(counts.argmax())
    around_mode = counts[max(mode_index - 1, 0) : mode_index + 2]
    if counts[mode_index] < DOMINANT_LATTICE_FRACTION * around_mode.sum():
        return None
    common_values = values[counts >= counts[mode_index] / 10]
    if len(common_values) < MIN_DOMINANT_VALUE_COUNT:
        return None
    origin = float(values[mode_index])
    step = float(np.diff(common_values).min())
    if np.ptp(common_values) > step * (len(common_values) - 0.5):  # they are not consecutive
        return None
    multiples = (values - origin) / step
    fraction = counts[np.abs(multiples - multiples.round()) < 1e-6].sum() / counts.sum()
    return (origin, step) if DOMINANT_LATTICE_FRACTION <= fraction < 1 else None


def _estimate_heap_variance_factors(counts: Floats) -> Floats:
    """Return each count's squared excess over the nearby counts, relative to a Poisson variance."""
    factors = np.ones(len(counts))
    indices = (counts >= MIN_TIE_COUNT).nonzero()[0]
    if not len(indices):
        return factors
    expected = estimate_expected_counts(counts, indices)
    # The adjacent values may be rare ones between the usual steps, such as half years among ages.
    padded = np.concatenate([[0, 0], counts, [0, 0]])
    expected = np.maximum(expected, np.minimum(padded[indices], padded[indices + 4]))
    factors[indices] = np.maximum(counts[indices] - expected, 0) ** 2 / counts[indices]
    return factors


def _build_rounding_intervals(
    values: Floats, gaps: Floats, is_tied: np.ndarray, step: float
) -> Floats:
    """Return the start and the end of each value's interval, in one nondecreasing array."""
    # Each extreme has one gap, so the next one inwards stands for its other.
    outer_gaps = np.minimum(gaps[[0, -1]], gaps.take([1, len(gaps) - 2], mode="clip"))
    half_gaps = np.concatenate([outer_gaps[:1], gaps, outer_gaps[1:]]) / 2
    # People round large values more coarsely, so a tied value extends to its nearer neighbour.
    radii = np.maximum(np.minimum(half_gaps[:-1], half_gaps[1:]) * is_tied, step / 2)
    radii = np.maximum(radii, 1e-6 * np.minimum(half_gaps[:-1], half_gaps[1:]))
    half_gaps[[0, -1]] = np.inf
    knots = np.empty(2 * len(values))
    knots[::2] = values - np.minimum(radii, half_gaps[:-1])
    knots[1::2] = values + np.minimum(radii, half_gaps[1:])
    return np.maximum.accumulate(knots)


def find_full_step_bounds(sample: Sample, scale: Scale) -> tuple[float, ...]:
    """Return the bounds of `scale` with about the adjacent value's weight, in half the width."""
    weights = sample.weights
    if weights is None or len(sample.values) < 2 or scale.period:
        return ()
    return tuple(
        bound
        for index, neighbour_index, bound in zip((0, -1), (1, -2), scale.bounds, strict=True)
        if sample.values[index] == bound
        and weights[index] >= MIN_TIE_COUNT
        and FULL_STEP_RATIO < weights[index] / weights[neighbour_index] < 2
    )


def _accumulate_rows(rows: Floats | list[Floats]) -> Floats:
    """Return each row's cumulative sum from 0, with no copy: a row may be as long as the sample."""
    sums = np.zeros((len(rows), len(rows[0]) + 1))
    for row, output in zip(rows, sums, strict=True):
        np.cumsum(row, out=output[1:])
    return sums
