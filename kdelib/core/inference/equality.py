"""A deterministic test of equal distributions, on bins common to all samples.

The statistic is the sum of the squared differences between the samples' means of some features of
x. Those differences are nearly normal, so the statistic is a weighted sum of chi-square variables.
The constants were chosen for power in simulations; the test's size does not depend on them.
"""

import math
from collections.abc import Sequence

import numpy as np

from kdelib.core.arrays import Floats, hash_integers
from kdelib.core.designs.design import Covariance
from kdelib.core.distributions import compute_chi_square_tail, compute_log_binomial
from kdelib.core.inference.contrasts import MeanEstimate, compute_equal_means_p_value
from kdelib.core.inference.pooled_bins import PooledBins, compute_midranks

LEGENDRE_DEGREES = np.arange(1, 13)
LEGENDRE_WEIGHTS = np.sqrt(2 * LEGENDRE_DEGREES + 1) * np.exp(-((LEGENDRE_DEGREES / 10) ** 2))
"""Scales each Legendre polynomial to variance 1, then damps the higher degrees."""
GAUSSIAN_FEATURE_WIDTH = 0.5
"""In standard deviations of the pooled sample."""
GAUSSIAN_FEATURE_CENTRES = np.arange(-8, 9)[:, None]
"""In feature widths from the pooled median."""
GAUSSIAN_FEATURE_WEIGHT = 1.5
"""The weight of the Gaussian features in the statistic, relative to the Legendre features."""
WINSORIZED_FRACTION = 0.02
"""This fraction of each tail is clipped, so that it cannot inflate the standard deviation."""
MIN_BLOCK_SIZE = 15
"""Sampling weights are averaged in blocks of rank. Blocks of fewer rows understate the variance."""
MAX_BLOCK_COUNT = 10
MAX_SHARED_BIN_COUNT = 200
"""Each bin with rows of both samples at least halves a table's probability, so more make it 0."""
MIN_DOMINANT_TIE_FRACTION = 0.8
MAX_SPARSE_ROW_COUNT = 5
"""Beside such a tie, a sample that expects fewer other rows has means that are far from normal."""
SPARSE_POOL_SIZE = 64
SPARSE_PERMUTATION_COUNT = 1024
"""Then a pool of at most that many of the other rows is put in this many fixed orders."""


def compute_p_value(bins: PooledBins) -> float:
    """Return the p-value for the null hypothesis that all samples have the same distribution."""
    sample_sizes = bins.sample_sizes
    n = float(sample_sizes.sum())
    pooled = bins.pool_fractions(sample_sizes)
    ranks = compute_midranks(pooled)
    legendre = _standardize_features(_build_legendre_features(ranks), pooled)
    gaussian = _standardize_features(
        _build_gaussian_features(bins.midpoints, ranks, pooled), pooled
    )
    features = np.vstack([legendre, gaussian * math.sqrt(GAUSSIAN_FEATURE_WEIGHT)])
    # Without weights, this gives the exact covariance over all permutations of the rows.
    null_weights = [
        pooled * _estimate_row_weights(fractions, squared_weights, ranks) * n / (n - 1)
        for fractions, squared_weights in zip(bins.fractions, bins.squared_weights, strict=True)
    ]
    if len(sample_sizes) > 2:
        return compute_equal_means_p_value(_estimate_means(bins, features, null_weights))
    mean_differences = np.einsum("jk,k", features, bins.fractions[0] - bins.fractions[1])
    statistic = float(np.square(mean_differences).sum())
    if bins.designs[0].has_independent_rows:
        covariance = _compute_covariance(features, null_weights[0] + null_weights[1])
        p = _compute_tail_probability(covariance, statistic, n)
    else:
        first, second = _estimate_means(bins, features, null_weights)
        # The F approximation allows for few units, and the saddlepoint is better in the far tail.
        covariance = first.compute_difference_covariance(second)
        p = _compute_tail_probability(covariance, statistic, math.inf)
        p = max(p, compute_equal_means_p_value([first, second]))
    sparse_p = _compute_sparse_p_value(features, pooled, sample_sizes, statistic)
    return min(max(p, sparse_p, _compute_table_probability(bins)), 1.0)


def _estimate_means(
    bins: PooledBins, features: Floats, null_weights: list[Floats]
) -> list[MeanEstimate]:
    """Return each sample's means of `features`, with at least the variance of independent rows.

    That variance is the null hypothesis's, from each sample's `null_weights` of the bins. A small
    sample's own rows may miss a rare value, and so understate it.
    """
    estimates = []
    for design, fractions, weights in zip(bins.designs, bins.fractions, null_weights, strict=True):
        means = np.einsum("jk,k", features, fractions)
        matrix = _compute_covariance(features, weights)
        if design.has_independent_rows:
            covariance = Covariance(matrix, math.inf)
        else:
            covariance = design.estimate_bin_covariance(bins.lower_edges, features - means[:, None])
            deficit = max(1 - covariance.variance / (matrix.trace() or 1.0), 0)
            covariance = covariance._replace(of_totals=covariance.of_totals + deficit * matrix)
        estimates.append(MeanEstimate(means, covariance, design))
    return estimates


def _compute_table_probability(bins: PooledBins) -> float:
    """Return the fraction of the permutations of the rows that give exactly the observed bins.

    With equal sizes, exchanging the two samples gives the same statistic, and counts too. No
    permutation p-value is smaller.
    """
    sizes = bins.sample_sizes
    counts = bins.fractions * sizes[:, None]
    log_partition_count = compute_log_binomial(*sizes.tolist())
    shared_counts = counts[:, counts.all(axis=0)].tolist()
    if len(shared_counts[0]) > MAX_SHARED_BIN_COUNT:
        return 0.0
    log_table_count = sum(map(compute_log_binomial, *shared_counts))
    table_count = 2 if math.isclose(*sizes) else 1
    return table_count * math.exp(min(log_table_count - log_partition_count, 0))


def _compute_sparse_p_value(
    features: Floats, pooled: Floats, sample_sizes: Floats, statistic: float
) -> float:
    """Return the permutation p-value if the smaller sample is nearly all one tie, and else 0.

    The number k of its other rows is hypergeometric. For each k, fixed permutations select them.
    """
    tie_index = int(pooled.argmax())
    n = round(sample_sizes.sum())
    size = round(sample_sizes.min())
    other_count = round(n * (1 - pooled[tie_index]))
    is_sparse = 0 < size * other_count < MAX_SPARSE_ROW_COUNT * n
    if pooled[tie_index] < MIN_DOMINANT_TIE_FRACTION or not is_sparse:
        return 0.0
    pool_size = min(other_count, SPARSE_POOL_SIZE)
    cumulative = np.cumsum(np.where(np.arange(len(pooled)) == tie_index, 0, pooled))
    pool = cumulative.searchsorted((np.arange(pool_size) + 0.5) / pool_size * cumulative[-1])
    changes = (features[:, pool] - features[:, [tie_index]]) / size
    keys = hash_integers(np.arange(SPARSE_PERMUTATION_COUNT * pool_size)).reshape(pool_size, -1)
    orders = np.argsort(keys, axis=0, kind="stable")
    # The first rows cycle through the pool, which makes the most frequent case, k = 1, exact.
    orders = (orders - orders[0] + np.arange(SPARSE_PERMUTATION_COUNT)) % pool_size
    # The features' pooled mean is 0, so the smaller sample's mean determines the statistic.
    threshold = statistic * (sample_sizes.max() / sample_sizes.sum()) ** 2 * (1 - 1e-6)
    means = features[:, [tie_index]]
    p = 0.0
    for k in range(min(size, pool_size, 4 * MAX_SPARSE_ROW_COUNT) + 1):
        if k:
            means = means + changes[:, orders[k - 1]]
        log_count = compute_log_binomial(k, other_count - k)
        log_count += compute_log_binomial(size - k, n - other_count - size + k)
        probability = math.exp(log_count - compute_log_binomial(size, n - size))
        p += probability * float(np.mean(np.square(means).sum(axis=0) >= threshold))
    return p


def adjust_p_values(p_values: Sequence[float | None]) -> list[float | None]:
    """Adjust `p_values` to control the family-wise error rate (Holm 1979), keeping their order.

    None is a test that could not be made. It stays None, and does not count.
    """
    tested = sorted((p, index) for index, p in enumerate(p_values) if p is not None)
    adjusted: list[float | None] = [None] * len(p_values)
    maximum = 0.0
    for rank, (p, index) in enumerate(tested):
        maximum = max(maximum, p * (len(tested) - rank))
        adjusted[index] = min(maximum, 1.0)
    return adjusted


def _build_legendre_features(ranks: Floats) -> Floats:
    """Evaluate polynomials of `ranks`: they detect shift, spread, skew and tails on any scale."""
    polynomials = [np.ones(len(ranks)), 2 * ranks - 1]
    for k in LEGENDRE_DEGREES[:-1].tolist():
        numerator = (2 * k + 1) * polynomials[1] * polynomials[k] - k * polynomials[k - 1]
        polynomials.append(numerator / (k + 1))
    return LEGENDRE_WEIGHTS[:, None] * polynomials[1:]


def _build_gaussian_features(x: Floats, ranks: Floats, pooled: Floats) -> Floats:
    """Evaluate Gaussian kernels along `x`: they detect clusters, whose gaps ranks remove."""
    lower, median, upper = np.interp([WINSORIZED_FRACTION, 0.5, 1 - WINSORIZED_FRACTION], ranks, x)
    unit = upper - lower or 1.0
    offsets = (np.clip(x, lower, upper) - median) / unit
    sd = math.sqrt((pooled * np.square(offsets - (pooled * offsets).sum())).sum()) or 1.0
    width = GAUSSIAN_FEATURE_WIDTH * sd * unit or 1.0
    u = np.clip(x - median, -20 * width, 20 * width) / width
    return np.exp(-np.square(u - GAUSSIAN_FEATURE_CENTRES) / 2)


def _standardize_features(features: Floats, pooled: Floats) -> Floats:
    """Centre a family of `features`, and scale it so that each family adds equal variance."""
    features = features - np.einsum("jk,k", features, pooled)[:, None]
    return features / (np.square(_compute_covariance(features, pooled)).sum() ** 0.25 or 1.0)


def _compute_covariance(features: Floats, weights: Floats) -> Floats:
    # Unlike a matrix product, einsum gives identical bits on any number of threads.
    return np.einsum("ik,jk", features * weights, features)


def _estimate_row_weights(fractions: Floats, squared_weights: Floats, ranks: Floats) -> Floats:
    """Return one row's normalised weight near each bin: 1/n, unless the weights depend on x."""
    mean_weight = float(squared_weights.sum())
    block_count = min(max(int(1 / mean_weight / MIN_BLOCK_SIZE), 1), MAX_BLOCK_COUNT)
    block_indices = np.minimum((ranks * block_count).astype(np.intp), block_count - 1)
    # One pseudo-observation of the mean weight defines the ratio in an empty block.
    block_squares = np.bincount(block_indices, squared_weights) + mean_weight**2
    block_weights = np.bincount(block_indices, fractions) + mean_weight
    return (block_squares / block_weights)[block_indices]


def _compute_tail_probability(covariance: Floats, statistic: float, n: float) -> float:
    """Return the null probability of exceeding `statistic`, corrected for a pooled size of `n`."""
    eigenvalues = np.linalg.eigvalsh(covariance).astype(float)
    max_eigenvalue = eigenvalues.max()
    if not statistic > 1e-9 * max_eigenvalue > 0:
        return 1.0
    statistic = statistic / max_eigenvalue
    weights = np.maximum(eigenvalues, 0) / max_eigenvalue
    mean = float(weights.sum())
    # A small n bounds the statistic, so its variance is below the asymptotic one by this ratio.
    variance_ratio = 1 - (2 + mean**2 / float(np.square(weights).sum())) / (n + 1)
    corrected_statistic = mean + (statistic - mean) / math.sqrt(max(variance_ratio, 0.25))
    return compute_chi_square_tail(weights, corrected_statistic)
