"""Effect sizes between two samples, and overall tests of several, for any design."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from kdelib.core.arrays import Floats, Interval, sum_weighted
from kdelib.core.designs.design import Covariance, Design
from kdelib.core.distributions import compute_log_binomial, compute_t_critical_value, compute_t_tail
from kdelib.core.inference.contrasts import (
    MeanEstimate,
    compute_degrees_of_freedom,
    compute_equal_means_p_value,
    compute_standard_error,
    fill_zero_variances,
)
from kdelib.core.inference.pooled_bins import PooledBins, bin_samples, compute_midranks
from kdelib.core.inference.statistics import (
    SampleStatistics,
    compute_wilson_interval,
    compute_wilson_limits,
)
from kdelib.core.samples.censored import CensoredSample
from kdelib.core.samples.sample import Sample, cache_on_sample
from kdelib.core.samples.spread import estimate_rounding_step

CRITICAL_VALUES = np.append(np.arange(0, 6, 0.01), np.geomspace(6, 40, 100))
"""A p-value is the tail beyond the largest of these at which the limits still exclude 0."""


class Effect(NamedTuple):
    """An effect size with its limits, and the p-value for no effect. None is not estimable."""

    value: float | None
    lower: float | None = None
    upper: float | None = None
    p_value: float | None = None


def has_variances(*samples: Sample) -> bool:
    """Return whether each of `samples` has enough independent units for a variance."""
    return all(sample.design.degrees_of_freedom > 0 for sample in samples)


def has_means(*samples: Sample) -> bool:
    """Return whether no censored tail hides the mean of any of `samples`."""
    return all(SampleStatistics(sample, 0.95).has_mean for sample in samples)


def estimate_mean_difference(first: Sample, second: Sample, level: float) -> Effect:
    """Return the mean of `first` minus that of `second`, with Welch's or the paired t limits."""
    if not has_means(first, second):
        return Effect(None)
    difference = _estimate_mean(first).means.item() - _estimate_mean(second).means.item()
    if not has_variances(first, second):
        return Effect(difference)
    estimates, unit = _estimate_scaled_means([first, second])
    if not (standard_error := unit * compute_standard_error(*estimates)):
        return Effect(difference)
    degrees_of_freedom = compute_degrees_of_freedom(*estimates)
    margin = compute_t_critical_value(level, degrees_of_freedom) * standard_error
    p_value = compute_t_tail(difference / standard_error, degrees_of_freedom)
    return Effect(difference, difference - margin, difference + margin, p_value)


def compute_mean_p_value(samples: Sequence[Sample]) -> float:
    """Return the p-value for equal means in all `samples`; NaN if there is no such test."""
    if not has_means(*samples):
        return math.nan
    return compute_equal_means_p_value(_estimate_scaled_means(samples)[0])


@cache_on_sample
def _estimate_mean(sample: Sample) -> MeanEstimate:
    """Return the mean of `sample`, with its variance in units of the sample's range."""
    statistics = SampleStatistics(sample, 0.95)
    covariance = statistics.estimate_mean_variance(_get_range(sample) or 1.0)
    return MeanEstimate(np.array([statistics.mean]), covariance, sample.design)


def _estimate_scaled_means(samples: Sequence[Sample]) -> tuple[list[MeanEstimate], float]:
    """Return the means' offsets from the first in one unit, the largest range; and that unit."""
    unit = max(map(_get_range, samples)) or 1.0
    origin = _estimate_mean(samples[0]).means
    estimates = []
    for sample in samples:
        means, covariance, design = _estimate_mean(sample)
        scaled_covariance = covariance.scale(_get_range(sample) / unit)
        estimates.append(MeanEstimate((means - origin) / unit, scaled_covariance, design))
    return fill_zero_variances(estimates), unit


def _get_range(sample: Sample) -> float:
    return float(sample.values[-1] - sample.values[0])


def estimate_superiority(first: Sample, second: Sample, level: float) -> Effect:
    """Return P(X > Y) + P(X = Y) / 2 for a random row X of `first` and Y of `second`.

    The variance and the test are those of Brunner and Munzel (2000), and the limits are Wilson's
    at that variance. That test rejects too often with few clusters, so dependent rows get the score
    test instead. The p-value is at least that of the most extreme assignment of the units.
    """
    if isinstance(first, CensoredSample):  # two censored rows have no known order
        return Effect(None)
    value = _compute_superiority(first, second)
    if not has_variances(first, second):
        return Effect(value)
    bins = bin_samples(first, second)
    estimates = _estimate_bin_means(bins, compute_midranks(bins.fractions)[::-1])
    standard_error = compute_standard_error(*estimates)
    degrees_of_freedom = compute_degrees_of_freedom(*estimates)
    if standard_error and 0 < value < 1:
        inverse_size = standard_error**2 / (value * (1 - value))
        if not first.design.has_independent_rows:
            standard_error = math.sqrt(inverse_size) / 2
        p_value = compute_t_tail((value - 0.5) / standard_error, degrees_of_freedom)
    else:  # The samples are constant or fully apart, so use the largest possible variance.
        inverse_size = 1 / min(first.design.unit_count, second.design.unit_count)
        p_value = float(math.isclose(value, 0.5))
    interval = compute_wilson_interval(value, inverse_size, level, degrees_of_freedom)
    return Effect(*interval, max(p_value, _compute_min_rank_p_value(first.design, second.design)))


def _compute_superiority(first: Sample, second: Sample) -> float:
    """Return the mean over `first` of the fraction of `second` below it, with half of its ties."""
    starts = second.values.searchsorted(first.values)
    stops = starts.copy()
    is_tied = second.values.take(starts, mode="clip") == first.values
    stops[is_tied] = second.values.searchsorted(first.values[is_tied], "right")
    if second.weights is None:
        ranks = (starts + stops) / 2
    else:
        ranks = (second.cumulative_weights[starts] + second.cumulative_weights[stops]) / 2
    return min(sum_weighted(ranks, first.weights) / first.n_effective / second.n_effective, 1.0)


def compute_rank_p_value(samples: Sequence[Sample]) -> float:
    """Return the p-value for equal mean ranks in all `samples`; NaN if those have no variance."""
    bins = bin_samples(*samples)
    ranks = compute_midranks(bins.pool_fractions(bins.sample_sizes))
    return compute_equal_means_p_value(_estimate_bin_means(bins, np.tile(ranks, (len(samples), 1))))


def _estimate_bin_means(bins: PooledBins, features: Floats) -> list[MeanEstimate]:
    """Return each sample's mean of its own row of `features`, of shape (samples, bins)."""
    estimates = []
    for design, fractions, feature in zip(bins.designs, bins.fractions, features, strict=True):
        mean = sum_weighted(feature, fractions) / fractions.sum()
        covariance = design.estimate_bin_covariance(bins.lower_edges, feature[None] - mean)
        estimates.append(MeanEstimate(np.array([mean]), covariance, design))
    return fill_zero_variances(estimates)


def _compute_min_rank_p_value(first: Design, second: Design) -> float:
    """Return 2 over the number of ways to assign the units, or to swap within shared ones."""
    counts = (first.unit_count, second.unit_count)
    if first.compute_unit_overlap(second):
        return 2.0 ** (1 - max(counts))
    return 2 * math.exp(-compute_log_binomial(*counts))


class Limits(NamedTuple):
    """One sample's statistic, before it is compared with another's."""

    estimate: MeanEstimate
    """The statistic, with the covariance of the fraction that determines it."""
    compute_limits: Callable[[Floats], Floats]
    """Critical values → the lower and upper limits, with shape (2, critical values)."""


def estimate_quantile_difference(first: Sample, second: Sample, p: float, level: float) -> Effect:
    """Return the `p` quantile of `first` minus that of `second`, from their Woodruff limits.

    For rounded data, the limits also cover the difference before rounding.
    """
    samples = (first, second)
    recorded = [_estimate_quantile(sample, p, 0.0) for sample in samples]
    if not all(np.isfinite(limits.estimate.means).all() for limits in recorded):
        return Effect(None)
    pairs = [recorded]
    if step := max(map(estimate_rounding_step, samples)):
        pairs.append([_estimate_quantile(sample, p, step) for sample in samples])
    return _estimate_difference(pairs, level)


def _estimate_quantile(sample: Sample, p: float, step: float) -> Limits:
    statistics = SampleStatistics(sample, 0.95)
    value, covariance = _estimate_cdf_variance(sample, p)
    if step:
        value = statistics.get_values_at_ranks(np.array([p * sample.n_effective]), step).item()

    def compute_limits(t: Floats) -> Floats:
        margins = t * math.sqrt(max(covariance.variance, 0))
        ranks = np.array([p - margins, p + margins]) * sample.n_effective
        lower, upper = statistics.get_values_at_ranks(ranks, step)
        lower = np.where(ranks[0] > 0, np.minimum(lower, value), -np.inf)
        upper = np.where(ranks[1] < sample.n_effective, np.maximum(upper, value), np.inf)
        return np.array([lower, upper])

    return Limits(MeanEstimate(np.array([value]), covariance, sample.design), compute_limits)


@cache_on_sample
def _estimate_cdf_variance(sample: Sample, p: float) -> tuple[float, Covariance]:
    """Return the `p` quantile, and the variance of the cdf there."""
    quantile = SampleStatistics(sample, 0.95).compute_quantile(p)
    return quantile, sample.design.estimate_cdf_variance(p, quantile)


def estimate_fraction_difference(
    first: Sample, second: Sample, interval: Interval, level: float
) -> Effect:
    """Return the fraction of `first` in the closed `interval` minus that of `second`.

    The limits combine the two fractions' Wilson limits.
    """
    pair = []
    for sample in (first, second):
        if not SampleStatistics(sample, level).is_identified(interval):
            return Effect(None)
        estimate, inverse_size = _estimate_fraction(sample, interval)
        compute_limits = partial(compute_wilson_limits, estimate.means.item(), inverse_size)
        pair.append(Limits(estimate, compute_limits))
    return _estimate_difference([pair], level)


@cache_on_sample
def _estimate_fraction(sample: Sample, interval: Interval) -> tuple[MeanEstimate, float]:
    """Return the fraction of `sample` in the closed `interval`, and its inverse effective size."""
    design = sample.design
    lower, upper = interval
    p = SampleStatistics(sample, 0.95).compute_fraction(interval)
    covariance = design.estimate_variance(
        lambda x: np.where((x >= lower) & (x <= upper), 1 - p, -p)
    )
    covariance = covariance._replace(degrees_of_freedom=design.design_effect_degrees_of_freedom)
    return MeanEstimate(np.array([p]), covariance, design), design.estimate_inverse_size(
        p, interval
    )


def _estimate_difference(pairs: list[list[Limits]], level: float) -> Effect:
    """Return the difference within `pairs[0]`, with limits that span those of all `pairs`."""
    first, second = (limits.estimate for limits in pairs[0])
    difference = (first.means - second.means).item()
    if not (first.design.degrees_of_freedom and second.design.degrees_of_freedom):
        return Effect(difference)
    degrees_of_freedom = compute_degrees_of_freedom(first, second)
    t = np.append(compute_t_critical_value(level, degrees_of_freedom), CRITICAL_VALUES)
    correlation = _estimate_correlation(first, second)
    limits = np.array([_join_limits(pair[0], pair[1], correlation, t) for pair in pairs])
    lower = limits[:, 0].min(axis=0)
    upper = limits[:, 1].max(axis=0)
    excludes_zero = (lower > 0) | (upper < 0)
    max_t = t[t < t[~excludes_zero].min(initial=np.inf)].max(initial=0)
    # An unbounded limit is blank. The factor keeps p below 1 - `level` if the limits exclude 0.
    return Effect(
        difference,
        float(lower[0]) if np.isfinite(lower[0]) else None,
        float(upper[0]) if np.isfinite(upper[0]) else None,
        compute_t_tail(float(max_t) * (1 + 1e-6), degrees_of_freedom),
    )


def _estimate_correlation(first: MeanEstimate, second: MeanEstimate) -> float:
    """Return the correlation of two means, less 2 / units if positive, since it is an estimate."""
    product = first.covariance.variance * second.covariance.variance
    if product <= 0:
        return 0.0
    cross = first.covariance.compute_cross_covariance(second.covariance).item()
    correlation = min(max(cross / math.sqrt(product), -1), 1)
    correction = 2 / min(first.design.unit_count, second.design.unit_count)
    return min(correlation, max(correlation - correction, 0))


def _join_limits(first: Limits, second: Limits, correlation: float, t: Floats) -> Floats:
    """Return the limits of `first` minus `second`: margins add like errors (Newcombe 1998)."""
    a = np.abs(first.compute_limits(t) - first.estimate.means)
    b = np.abs(second.compute_limits(t) - second.estimate.means)[::-1]
    with np.errstate(invalid="ignore"):  # an unbounded limit gives ∞ - ∞
        margins = np.hypot(a - correlation * b, math.sqrt(1 - correlation**2) * b)
    margins[np.isnan(margins)] = np.inf
    return np.asarray(first.estimate.means - second.estimate.means + margins * [[-1], [1]])
