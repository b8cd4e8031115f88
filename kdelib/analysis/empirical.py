"""Summaries of the observations themselves, whose size does not grow with n.

These are box statistics, rugs, point positions and ECDFs. Every `window` is an x range.
"""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from kdelib.core.arrays import Floats, Interval
from kdelib.core.inference.statistics import IntervalEstimate, SampleStatistics
from kdelib.core.preprocessing.tails import Tails
from kdelib.core.samples.sample import Sample
from kdelib.core.scales import Scale

QUARTILES = (0.25, 0.5, 0.75)
WHISKER_IQR_FACTOR = 1.5
"""Tukey's rule: a whisker ends at the last value within this many IQRs of the box."""
AXIS_RESOLUTION = 1000
"""Distinct positions along an axis: 0.15 mm apart on a page, the width of a thin line."""
MAX_RUG_TICK_COUNT = 500
MAX_POINT_COUNT = 500
"""More ticks or points would overlap, and only make a PDF larger."""


class BoxStatistics(NamedTuple):
    """The statistics that a figure marks. Periodic data has no quartiles, and perhaps no mean."""

    n: int
    mean: float | None
    quartiles: tuple[float, ...] | None
    """In a censored tail, the median is NaN and another quartile is the limit."""
    whiskers: Interval | None


def estimate_mean_and_sd(
    statistics: SampleStatistics, scale: Scale
) -> tuple[IntervalEstimate, IntervalEstimate]:
    """Return the mean and standard deviation: the circular ones if `scale` has a period."""
    if scale.period:
        return statistics.estimate_circular_mean_and_sd(scale.bounds[0], scale.period)
    return statistics.estimate_mean_and_sd()


def compute_box_statistics(sample: Sample, scale: Scale) -> BoxStatistics:
    """Return n, the mean and the quartiles as in statistics.csv, and whiskers on `scale`."""
    statistics = SampleStatistics(sample, 0.95)
    mean = estimate_mean_and_sd(statistics, scale)[0].value
    if scale.period:
        return BoxStatistics(sample.n, mean, None, None)
    q1, median, q3 = map(statistics.compute_quantile, QUARTILES)
    if math.isinf(q1) or math.isinf(q3):
        # The box is cut at the censoring limit. Without its length, no value is an outlier.
        ends = np.clip([q1, q3, *sample.values[[0, -1]]], *sample.observed_range).tolist()
        median = median if math.isfinite(median) else math.nan
        return BoxStatistics(sample.n, mean, (ends[0], median, ends[1]), (ends[2], ends[3]))
    # A quartile on a point mass may have no logarithm. The fences then use the linear scale.
    if not np.isfinite(scale.to_y([q1, q3])).all():
        scale = Scale()
    lower, upper = scale.to_y([q1, q3])
    max_length = WHISKER_IQR_FACTOR * (upper - lower)
    fences = scale.to_x(np.array([lower - max_length, upper + max_length]))
    values = sample.values
    inliers = values[values.searchsorted(fences[0]) : values.searchsorted(fences[1], "right")]
    endpoints = [q1, q3, *inliers[:1].tolist(), *inliers[-1:].tolist()]
    return BoxStatistics(sample.n, mean, (q1, median, q3), (min(endpoints), max(endpoints)))


def compute_tail_fraction(sample: Sample, x: float, side: str) -> float | None:
    """Return the fraction strictly on one `side` ("below" or "above") of `x`, if it is known."""
    statistics = SampleStatistics(sample, 0.95)
    if side == "below":
        return statistics.estimate_fraction_below(x).value
    return statistics.estimate_fraction_above(x).value


def compute_fraction_outside(samples: Collection[Sample], window: Interval) -> float:
    """Return the fraction of all rows outside `window`, weighting each sample by its n."""
    inside_count = sum(
        sample.n * sample.sum_weights_by_bin(window)[0] / sample.n_effective for sample in samples
    )
    return float(1 - inside_count / sum(sample.n for sample in samples))


def compute_data_range(samples: Collection[Sample]) -> Interval:
    """Return the minimum and maximum over all `samples`."""
    minimum = min(sample.values[0] for sample in samples)
    maximum = max(sample.values[-1] for sample in samples)
    return minimum, maximum


def has_integer_values(samples: Collection[Sample]) -> bool:
    """Return whether the values are integers, checking about 100 of each sample."""
    subsamples = (sample.values[:: 1 + len(sample.values) // 100] for sample in samples)
    return not any((values % 1).any() for values in subsamples)


def compute_rug(samples: Sequence[Sample], scale: Scale, window: Interval) -> tuple[Floats, Floats]:
    """Return the distinct x of the values in `window`, and the total weight at each.

    The x are rounded to print resolution, so that a vector file does not disclose the data.
    """
    lower, upper = scale.to_y(window)
    resolution = (upper - lower) / AXIS_RESOLUTION
    decade = 10.0 ** math.floor(math.log10(resolution))
    mantissa = max(factor for factor in (0, 1, 2, 5) if factor * decade <= resolution)
    fine_step = decade * mantissa or decade
    start = round(lower / fine_step) * fine_step
    for step in (fine_step, (upper - lower) / (MAX_RUG_TICK_COUNT - 1)):
        y = start + step * np.arange(round((upper - start) / step) + 1)
        edges = np.concatenate([window[:1], scale.to_x(y[:-1] + step / 2), window[1:]])
        weights = np.sum([sample.sum_weights_by_bin(edges) for sample in samples], axis=0)
        if np.count_nonzero(weights) <= MAX_RUG_TICK_COUNT:
            break
    return np.clip(scale.to_x(y), *window)[weights > 0], weights[weights > 0]


def compute_point_positions(
    sample: Sample, scale: Scale, window: Interval, outside: Interval | None
) -> Floats:
    """Return the x of each row in `window`, rounded as in `compute_rug`.

    Above `MAX_POINT_COUNT` rows, take evenly spaced ranks. If the interval `outside` is given, keep
    only the points outside it.
    """
    if sample.tie_counts is None:
        cumulative_counts = np.arange(1.0, len(sample.values) + 1)
    else:
        cumulative_counts = np.cumsum(np.maximum(np.rint(sample.tie_counts), 1))
    point_count = int(min(cumulative_counts[-1], MAX_POINT_COUNT))
    ranks = (np.arange(point_count) + 0.5) * cumulative_counts[-1] / point_count
    x = sample.values[np.searchsorted(cumulative_counts, ranks)]
    if outside:
        x = x[(x < outside[0]) | (x > outside[1])]
    x = x[(x >= window[0]) & (x <= window[1])]
    rug_x, _ = compute_rug([sample], scale, window)
    return rug_x[find_nearest_indices(rug_x, x)]


def find_nearest_indices(sorted_values: Floats, targets: Floats) -> np.ndarray:
    """Return the index of the nearest of the increasing `sorted_values` for each of `targets`."""
    return np.searchsorted((sorted_values[1:] + sorted_values[:-1]) / 2, targets)


def compute_ecdf(sample: Sample, scale: Scale, window: Interval) -> tuple[Floats, Floats]:
    """Return the x of the empirical cdf's steps and of the ends of `window`, and the cdf there.

    The cdf ends at a limit beyond which no value was observed.
    """
    window = Tails(sample.observed_range).clip_interval(window)
    if window[0] == window[1]:
        return np.array(window), np.full(2, np.nan)
    x, weights = compute_rug([sample], scale, window)
    weight_below = sample.sum_weights_up_to(np.nextafter(window[:1], -np.inf))
    cdf = np.cumsum(np.concatenate([weight_below, weights, [0]])) / sample.n_effective
    return np.concatenate([window[:1], x, window[1:]]), cdf
