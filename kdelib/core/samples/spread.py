"""A sample's spread and the resolution at which it was recorded."""

import math

import numpy as np

from kdelib.core.arrays import CACHE_BATCH_SIZE, EPSILON, Floats
from kdelib.core.samples.sample import Sample, cache_on_sample

MAX_ROUNDED_VALUE_COUNT = 100_000
"""With more distinct values, any rounding step is far below a useful bandwidth."""
TRIM_FRACTION = 0.1
"""The weight that the trimmed range excludes at each end."""
MIN_TIE_FRACTION = 0.1
"""Data counts as rounded if at least this fraction of its rows repeat another row's value."""
MIN_CLUSTER_GAP_RATIO = 1000
"""The ratio of gaps between clusters to gaps within them; continuous data rarely reaches it."""
MIN_OUTLIER_IQRS = 12
MAX_OUTLIER_FRACTION = 0.02


def compute_standard_deviation(sample: Sample) -> float:
    """Return the weighted sd of `sample`, with `n_effective` - 1 degrees of freedom.

    It uses the compressed sample, which saves a pass over the values of a large one.
    """
    # Centering on the median avoids cancellation, since the mean is within one sd of it.
    median = sample.quantile(0.5)
    value_range = sample.values[-1] - sample.values[0]
    first_moment = 0.0
    second_moment = 0.0
    compressed_sample = sample.tree.box_hierarchy.compressed_sample
    for anchors, offsets, weights in compressed_sample.iter_points(math.inf, CACHE_BATCH_SIZE):
        deviations = (anchors - median + offsets) / value_range
        weighted_deviations = weights * deviations
        first_moment += weighted_deviations.sum()
        second_moment += (weighted_deviations * deviations).sum()
    sum_of_squares = second_moment - first_moment**2 / sample.tree.total_weight
    return float(value_range * math.sqrt(max(sum_of_squares, 0) / (sample.n_effective - 1)))


def compute_inlier_range(sample: Sample) -> tuple[float, float]:
    """Return the minimum and maximum of `sample`, without outliers that would dominate an axis.

    An outlier is over `MIN_OUTLIER_IQRS` interquartile ranges beyond its quartile, and within
    the outermost `MAX_OUTLIER_FRACTION` of the weight at its end.
    """
    lower, upper = sample.get_trimmed_range(MAX_OUTLIER_FRACTION)
    lower_quartile = sample.quantile(0.25)
    upper_quartile = sample.quantile(0.75)
    margin = MIN_OUTLIER_IQRS * (upper_quartile - lower_quartile) or np.inf
    start = np.searchsorted(sample.values, min(lower, lower_quartile - margin))
    stop = np.searchsorted(sample.values, max(upper, upper_quartile + margin), "right")
    return sample.values[start], sample.values[stop - 1]


@cache_on_sample
def estimate_float_tolerance(sample: Sample) -> float:
    """Return the largest difference in `sample` due to float error, as in 0.1 + 0.2 against 0.3.

    It is 1e-12 of the values' magnitude or spread, or less if only their last digits vary.
    """
    values = sample.values
    lower, upper = sample.get_trimmed_range(TRIM_FRACTION)
    magnitude = max(abs(values[len(values) // 2]), abs(sample.quantile(0.5)))
    magnitude_tolerance = min(1e-12 * magnitude, 1e-9 * (values[-1] - values[0]))
    return float(max(4 * EPSILON * magnitude, magnitude_tolerance, 1e-12 * (upper - lower)))


@cache_on_sample
def estimate_rounding_step(sample: Sample) -> float:
    """Return the median gap between distinct values in the trimmed range; 0 if ties are rare."""
    values = sample.values
    if len(values) > MAX_ROUNDED_VALUE_COUNT:
        return 0.0
    gaps = values[1:] - values[:-1]
    trimmed_range = sample.get_trimmed_range(TRIM_FRACTION)
    start, stop = values.searchsorted(trimmed_range)
    step_mask = gaps > max(estimate_float_tolerance(sample), _estimate_jitter(gaps[start:stop]))
    if not 0 < np.count_nonzero(step_mask) <= (1 - MIN_TIE_FRACTION) * sample.n - 1:
        return 0.0
    start, stop = values[1:][step_mask].searchsorted(trimmed_range)
    # Include the adjacent gaps, in case the trimmed range is a single value.
    central_gaps = np.sort(gaps[step_mask][max(start - 1, 0) : stop + 3])
    return float(central_gaps[(len(central_gaps) - 1) // 2])


def _estimate_jitter(gaps: Floats) -> float:
    """Return the largest gap within the tight clusters that arithmetic on rounded data leaves.

    Clusters appear as a jump in the sorted `gaps` with at least three gaps above it; 0 if none.
    """
    if len(gaps) < 4:
        return 0.0
    # A jump among all gaps is also one in any subset with both extremes, which avoids most sorts.
    subset = np.sort(np.concatenate([gaps[::16], [gaps.min(), gaps.max()]]))
    if not (MIN_CLUSTER_GAP_RATIO * subset[:-1] < subset[1:]).any():
        return 0.0
    gaps = np.sort(gaps)
    jump_indices = np.flatnonzero(MIN_CLUSTER_GAP_RATIO * gaps[:-3] < gaps[1:-2])
    width_within = gaps.cumsum()[jump_indices]
    min_width_between = gaps[jump_indices + 1] * (len(gaps) - 1 - jump_indices)
    tight_mask = MIN_CLUSTER_GAP_RATIO * width_within < min_width_between
    return float(gaps[jump_indices[tight_mask]].max(initial=0))
