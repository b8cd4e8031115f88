"""The independent units of a table: clusters, nested in strata, or blocks of a series."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from kdelib.core.arrays import Floats, Indices, hash_integers

MAX_MERGED_UNIT_COUNT = 512
"""A table of units by bins has about this many units, which gives variances within 6%."""
MIN_MERGED_STRATUM_SIZE = 32
"""A stratum keeps at least this many units, so that a merged one still has a variance."""
MIN_BLOCK_COUNT = 5
MAX_BLOCK_COUNT = 30
BLOCK_LENGTH_FACTOR = 10
"""In autocorrelation times. Such blocks understate an AR(1) series' variance by 5%."""
MAX_AUTOCORRELATION_LENGTH = 4096
"""A longer series is averaged down to this length before its autocorrelation is estimated."""


@dataclass(frozen=True, eq=False)
class Units:
    """The independent units of one table, numbered from 0. All its groups share them."""

    strata: Indices
    """The stratum of each unit, numbered from 0."""

    @classmethod
    def without_strata(cls, unit_count: int) -> "Units":
        """Return `unit_count` units in one stratum."""
        return cls(np.zeros(unit_count, np.intp))

    @cached_property
    def stratum_sizes(self) -> Indices:
        """The number of units in each stratum."""
        return np.bincount(self.strata)

    @cached_property
    def merged(self) -> tuple["Units", Indices]:
        """Fewer, larger units, and the index among them of each of these units.

        Unions of independent units are independent too. A hash selects them within each stratum,
        so that sorted units are not merged with similar ones (random groups; Wolter 2007).
        """
        indices = np.arange(len(self.strata))
        size = max(MAX_MERGED_UNIT_COUNT // len(self.stratum_sizes), MIN_MERGED_STRATUM_SIZE)
        is_merged = self.stratum_sizes[self.strata] > 2 * size
        hashed = len(indices) + self.strata * size + hash_integers(indices) % size
        _, merged_indices = renumber_codes(np.where(is_merged, hashed, indices))
        strata = np.zeros(merged_indices.max() + 1, np.intp)
        strata[merged_indices] = self.strata
        return Units(strata), merged_indices


def renumber_codes(codes: Indices) -> tuple[Indices, Indices]:
    """Return the distinct `codes` (≥ 0) in order, and each code's index among them.

    Unlike `numpy.unique`, this takes linear time.
    """
    is_used = np.bincount(codes) > 0
    return np.flatnonzero(is_used), codes if is_used.all() else (np.cumsum(is_used) - 1)[codes]


def get_valid_mask(values: Floats, weights: Floats | None) -> NDArray[np.bool_]:
    """Return a mask of the rows that a sample keeps: with a value, and a weight above 0."""
    is_valid = ~np.isnan(values)
    return is_valid if weights is None else is_valid & (weights > 0)


def count_independent_blocks(series: Floats) -> float:
    """Return how many blocks of `BLOCK_LENGTH_FACTOR` autocorrelation times fit in `series`.

    The time is the initial positive sequence estimate (Geyer 1992). NaN values are skipped.
    """
    series = series[np.isfinite(series)]
    if len(series) < 2:
        return np.inf
    # Clipping keeps one outlier from hiding the correlation of all other values.
    subsample = np.sort(series[:: 1 + len(series) // MAX_AUTOCORRELATION_LENGTH])
    tail_count = len(subsample) // 50
    lower, upper = subsample[[tail_count, -1 - tail_count]]
    if lower == upper:
        lower = series.min()
        upper = series.max()
    if lower == upper:
        return np.inf
    series = (series.clip(lower, upper) - lower) / (upper - lower)
    length = min(len(series), MAX_AUTOCORRELATION_LENGTH)
    indices = assign_blocks(len(series), length)
    means = np.bincount(indices, series) / np.bincount(indices)
    spectrum = np.abs(np.fft.rfft(means - means.mean(), 2 * length)) ** 2
    autocovariances = np.fft.irfft(spectrum)[: length // 2 * 2]
    pair_sums = autocovariances[::2] + autocovariances[1::2]
    variance = 2 * pair_sums[np.logical_and.accumulate(pair_sums > 0)].sum() - autocovariances[0]
    autocorrelation_time = max(variance / (autocovariances[0] or 1.0), 1)
    return float(length / (BLOCK_LENGTH_FACTOR * autocorrelation_time))


def select_block_count(independent_block_counts: Iterable[float]) -> int:
    """Return one block count for several series, from `count_independent_blocks` of each."""
    return int(np.clip(min(independent_block_counts), MIN_BLOCK_COUNT, MAX_BLOCK_COUNT))


def assign_blocks(row_count: int, block_count: int) -> Indices:
    """Return the index of each row's block, among `block_count` consecutive and equal blocks."""
    return np.arange(row_count) * block_count // max(row_count, 1)
