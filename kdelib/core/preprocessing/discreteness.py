"""Detect discrete data, such as ratings, small counts and doses, and find its modes."""

import numpy as np

from kdelib.core.preprocessing.rounding import (
    MIN_HEAP_Z_SCORE,
    compute_count_z_scores,
    compute_midway_fraction,
    estimate_expected_counts,
    is_heaped,
)
from kdelib.core.samples.sample import Sample
from kdelib.core.samples.spread import estimate_float_tolerance

MIN_ROWS_PER_VALUE = 3
"""With fewer, the values are few because the rows are."""
MAX_FEW_VALUES = 10
"""This many distinct values are discrete, whatever their spacing and counts."""
MAX_SMALL_COUNT = 20
"""Multiples of one step, from 0 up to this many steps, are counts or ratings."""
MAX_IRREGULAR_VALUES = 31
"""Up to this many values, such as the days of a month, are discrete if no curve could show them."""
MIN_IRREGULAR_FRACTION = 0.05
"""The fraction of the rows by which the counts must exceed those of a smooth curve."""
MIN_ROWS_PER_IRREGULAR_VALUE = 10
"""With fewer, uneven gaps are the values that a small sample of rounded data has missed."""


def is_discrete(sample: Sample) -> bool:
    """Test whether `sample` has a few well-tied values. The result is the same in any unit."""
    values = sample.values
    counts = sample.tie_counts
    if counts is None or len(values) > min(MAX_IRREGULAR_VALUES, sample.n / MIN_ROWS_PER_VALUE):
        return False
    gaps = np.diff(values)
    step = gaps.min(initial=np.inf)
    if step <= estimate_float_tolerance(sample):  # one value's share would be split in two
        return False
    if len(values) <= MAX_FEW_VALUES:
        return True
    multiples = values / step
    is_integer = np.abs(multiples - multiples.round()).max() < 1e-6
    if is_integer and values[0] >= 0 and multiples[-1].round() <= MAX_SMALL_COUNT:
        return True
    if sample.n < MIN_ROWS_PER_IRREGULAR_VALUE * len(values) or is_heaped(sample):
        return False
    # A smooth curve explains a count only if the value is midway between its neighbours.
    if compute_midway_fraction(values, counts) < 0.5:
        return True
    expected = estimate_expected_counts(counts, np.arange(len(counts)))
    is_heap = compute_count_z_scores(counts, expected) > MIN_HEAP_Z_SCORE
    return bool((counts - expected)[is_heap].sum() > MIN_IRREGULAR_FRACTION * counts.sum())


def find_discrete_peaks(
    shares: dict[float, float], n: float, is_periodic: bool
) -> dict[float, bool]:
    """Return each value whose share is a local maximum → whether it is a mode and not a ripple.

    `shares` are of `n` rows, by increasing value. A peak is a mode if, towards each higher value,
    some count is significantly lower than its own. Equal shares throughout have no peak.
    """
    counts = n * np.array(list(shares.values()))
    if len(counts) > 1 and counts.min() == counts.max():
        return {}
    peaks = {}
    for index, (value, count) in enumerate(zip(shares, counts, strict=True)):
        sides = [counts[index + 1 :], counts[:index][::-1]]
        if is_periodic:
            sides = [np.roll(counts, -index)[1:], np.roll(counts, -index)[:0:-1]]
        valleys = [
            side[: (side > count).argmax()].min(initial=count)
            for side in sides
            if (side > count).any()
        ]
        if count not in valleys:
            z_scores = compute_count_z_scores(count, np.array(valleys))
            peaks[value] = bool(np.all(z_scores > MIN_HEAP_Z_SCORE))
    return peaks
