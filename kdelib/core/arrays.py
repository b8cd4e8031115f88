"""Array types, numeric constants and index utilities."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Interval = tuple[float, float]

REAL_LINE = (-np.inf, np.inf)
EPSILON = float(np.finfo(float).eps)
MIN_NORMAL_FLOAT = float(np.finfo(float).tiny)
CACHE_BATCH_SIZE = 32_768
"""Elements per batch, so that temporary arrays fit in the CPU cache."""


def compute_ramp(x: float, interval: Interval) -> float:
    """Return 0 for `x` below `interval`, 1 above it, and a linear rise between."""
    return float(min(max((x - interval[0]) / (interval[1] - interval[0]), 0), 1))


def iter_batches(start: int, stop: int, batch_size: int) -> Iterator[slice]:
    """Yield consecutive slices of at most `batch_size` indices that cover [`start`, `stop`)."""
    return (slice(first, min(first + batch_size, stop)) for first in range(start, stop, batch_size))


def expand_ranges(starts: Indices, stops: Indices) -> tuple[Indices, Indices]:
    """Return (range index, integer) for every integer of every range [`starts`, `stops`)."""
    lengths = stops - starts
    range_indices = np.arange(len(starts)).repeat(lengths)
    return range_indices, np.arange(len(range_indices)) + (stops - lengths.cumsum())[range_indices]


def find_run_starts(items: NDArray[np.generic]) -> Indices:
    """Return the first index of each run of equal `items`."""
    start_mask = np.empty(len(items), bool)
    start_mask[:1] = True
    np.not_equal(items[1:], items[:-1], out=start_mask[1:])
    return start_mask.nonzero()[0]


def sort_unique(values: Floats) -> Floats:
    """Return the distinct `values`, sorted. `numpy.unique` would import the slow `numpy.ma`."""
    # A stable sort merges presorted runs, which most inputs consist of.
    values = np.sort(values, kind="stable")
    return values[find_run_starts(values)]


def sum_weighted(terms: Floats, weights: Floats | None) -> float:
    """Return the sum of `terms` times `weights`, which are all 1 if None."""
    # Unlike a dot product, einsum adds in the same order on any number of threads.
    return float(terms.sum() if weights is None else np.einsum("i,i", terms, weights))


def hash_integers(integers: Indices) -> Indices:
    """Return a well-mixed 31-bit hash of each of `integers` (SplitMix64), in any NumPy version."""
    bits = (integers.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return (bits >> np.uint64(33)).astype(np.intp)
