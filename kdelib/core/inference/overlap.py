"""The overlap coefficient of two densities, ∫ min(f, g).

It equals the sum, over both samples, of the fraction that lies where the other density is higher.
Smoothing only locates those regions, and does so on the pooled ranks, so that no bandwidth, tail or
transform biases the result. The fractions are counted from the rows.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from kdelib.core.arrays import Floats
from kdelib.core.designs.design import compute_inverse_size
from kdelib.core.inference.pooled_bins import PooledBins, compute_midranks
from kdelib.core.inference.statistics import compute_wilson_interval

RANK_BIN_COUNT = 1024
"""The pooled ranks are counted in this many equal bins, which are smoothed by FFT."""
CANDIDATE_BANDWIDTHS = 0.25 / 2.0 ** np.arange(8)
"""As fractions of the pooled sample: from a quarter down to two rank bins."""
REGION_MASS = 0.5
"""The typical probability of a region, for which the design effect is estimated."""
TIE_TOLERANCE = 1e-9
"""A smaller density difference is rounding error of the FFT."""


class Overlap(NamedTuple):
    """An overlap coefficient with its confidence limits."""

    value: float
    lower: float
    upper: float


def estimate_overlap(bins: PooledBins, level: float) -> Overlap:
    """Estimate the overlap of the two samples in `bins`, with confidence limits at `level`.

    The resubstitution estimate is biased low, since each row influences its own region. The
    leave-one-out estimate is biased high, since the regions are imperfect. The result is their
    mean, and each gives one limit. Dependent rows count as fewer rows, by their design effect.
    """
    ranks = compute_midranks(bins.pool_fractions(np.ones(2)))
    bin_indices = np.minimum((ranks * RANK_BIN_COUNT).astype(np.intp), RANK_BIN_COUNT - 1)
    fractions = _sum_by_rank_bin(bin_indices, bins.fractions)
    inflated_squares = bins.squared_weights * _estimate_design_effects(bins)
    squared_weights = _sum_by_rank_bin(bin_indices, inflated_squares)
    degrees_of_freedom = sum(design.design_effect_degrees_of_freedom for design in bins.designs)
    degrees_of_freedom = max(degrees_of_freedom, 1)
    resubstitution, leave_one_out = (
        _estimate_overlap_fraction(
            fractions, squared_weights, differences, level, degrees_of_freedom
        )
        for differences in _compute_density_differences(fractions, squared_weights)
    )
    continuity_correction = float(squared_weights.sum()) / 2
    value = (resubstitution.value + leave_one_out.value) / 2
    lower = resubstitution.lower - continuity_correction
    upper = leave_one_out.upper + continuity_correction
    return Overlap(*np.clip((value, lower, upper), 0, 1).tolist())


def _estimate_design_effects(bins: PooledBins) -> Floats:
    """Return each sample's design effect in each bin, less the part that pairing cancels."""
    first, second = bins.designs
    x = bins.lower_edges
    ratios = first.estimate_difference_ratios(second, x, lambda x: REGION_MASS) * np.ones(len(x))
    effects = [design.estimate_design_effects(x, lambda x: REGION_MASS) for design in bins.designs]
    return np.maximum([ratios * effect for effect in effects], 1.0)


def _sum_by_rank_bin(bin_indices: np.ndarray, weights: Floats) -> Floats:
    return np.array([np.bincount(bin_indices, row, RANK_BIN_COUNT) for row in weights], float)


def _compute_density_differences(
    fractions: Floats, squared_weights: Floats
) -> tuple[Floats, Floats]:
    """Return each sample's density minus the other's: by resubstitution, and by leave-one-out.

    The bandwidth minimises the leave-one-out Brier score of predicting each row's sample.
    """
    row_weights = squared_weights.sum(axis=1)
    bandwidth_count = max(np.count_nonzero(row_weights.max() <= CANDIDATE_BANDWIDTHS), 1)
    spectra = _compute_kernel_spectra()[:bandwidth_count, None]
    densities = np.fft.irfft(np.fft.rfft(fractions, 2 * RANK_BIN_COUNT) * spectra)
    densities = densities[..., :RANK_BIN_COUNT]
    self_weights = np.divide(
        squared_weights, fractions, out=np.zeros_like(fractions), where=fractions > 0
    ).clip(0, 0.5)
    leave_one_out = np.maximum(densities - self_weights, 0) / (1 - self_weights)
    other_densities = densities[:, ::-1]
    prior = row_weights.mean()
    correct_probability = (leave_one_out + prior) / (leave_one_out + other_densities + 2 * prior)
    best_index = (fractions * np.square(1 - correct_probability)).sum(axis=(1, 2)).argmin()
    other_density = other_densities[best_index]
    return densities[best_index] - other_density, leave_one_out[best_index] - other_density


@cache
def _compute_kernel_spectra() -> Floats:
    """Return the FFT of each candidate Gaussian, padded to twice the bins to avoid wrap-around."""
    padded_count = 2 * RANK_BIN_COUNT
    distance = np.minimum(np.arange(padded_count), np.arange(padded_count, 0, -1)) / RANK_BIN_COUNT
    return np.fft.rfft(np.exp(-np.square(distance / CANDIDATE_BANDWIDTHS[:, None]) / 2)).real


def _estimate_overlap_fraction(
    fractions: Floats,
    squared_weights: Floats,
    differences: Floats,
    level: float,
    degrees_of_freedom: float,
) -> Overlap:
    """Sum both samples' fractions where `differences` < 0, and combine limits (Newcombe 1998)."""
    membership = (differences < -TIE_TOLERANCE) + (np.abs(differences) <= TIE_TOLERANCE) / 2
    sums_by_sample = zip(
        (fractions * membership).sum(axis=1).tolist(),
        (squared_weights * membership).sum(axis=1).tolist(),
        squared_weights.sum(axis=1).tolist(),
        strict=True,
    )
    intervals = [
        compute_wilson_interval(sums[0], compute_inverse_size(*sums), level, degrees_of_freedom)
        for sums in sums_by_sample
    ]
    value, lower, upper = np.array(intervals).T
    total = float(value.sum())
    return Overlap(total, total - math.hypot(*value - lower), total + math.hypot(*upper - value))
