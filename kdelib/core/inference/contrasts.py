"""Differences between the means of samples that may share units, and the test that they are 0."""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from kdelib.core.arrays import Floats
from kdelib.core.designs.design import Covariance, Design
from kdelib.core.distributions import compute_f_tail

MIN_VARIANCE = 1e-28
"""For features of order 1. A smaller variance is rounding error."""
MIN_VARIANCE_RATIO = 1e-13
"""So is the variance of a paired difference below this fraction of the samples' own."""


class MeanEstimate(NamedTuple):
    """One sample's `means` of some features of order 1, with their `covariance`."""

    means: Floats
    covariance: Covariance
    design: Design

    def compute_difference_covariance(self, other: "MeanEstimate") -> Floats:
        """Return the covariance of these means minus those of `other`."""
        cross = self.covariance.compute_cross_covariance(other.covariance)
        return self.covariance.matrix + other.covariance.matrix - cross - cross.T


def compute_standard_error(first: MeanEstimate, second: MeanEstimate) -> float:
    """Return the standard error of the difference of two single means; 0 if it is negligible."""
    variance = first.compute_difference_covariance(second).item()
    noise = MIN_VARIANCE_RATIO * (first.covariance.variance + second.covariance.variance)
    return math.sqrt(variance) if variance > noise + MIN_VARIANCE else 0.0


def compute_degrees_of_freedom(first: MeanEstimate, second: MeanEstimate) -> float:
    """Return those of the variance of a difference: Welch's, or the number of pairs less 1."""
    return _combine_degrees_of_freedom([first, second], np.ones(2))[0]


def fill_zero_variances(estimates: Sequence[MeanEstimate]) -> list[MeanEstimate]:
    """Give each constant sample the largest variance per unit of the others, unless it is paired.

    Ten zeros do not show that a population has no other value.
    """
    unit_variance = max(item.covariance.variance * item.design.unit_count for item in estimates)
    filled = []
    for estimate in estimates:
        others = (other.design for other in estimates if other is not estimate)
        is_constant = estimate.covariance.variance < MIN_VARIANCE
        if is_constant and not any(map(estimate.design.compute_unit_overlap, others)):
            matrix = np.array([[unit_variance / estimate.design.unit_count]])
            covariance = Covariance(matrix, estimate.covariance.degrees_of_freedom)
            estimate = estimate._replace(covariance=covariance)
        filled.append(estimate)
    return filled


def compute_equal_means_p_value(estimates: Sequence[MeanEstimate]) -> float:
    """Return the p-value for equal means in all samples; NaN if differences have no variance.

    The statistic is the weighted sum of the squared deviations from the overall means, over its
    expected value. It is referred to an F distribution with the same two moments (Brunner, Dette
    and Munk 1997). For two samples and one feature, this is Welch's or the paired t-test.
    """
    weights = np.array([estimate.design.unit_count for estimate in estimates], float)
    weights /= weights.sum()
    means = np.array([estimate.means for estimate in estimates])
    deviations = means - np.einsum("g,gi", weights, means)
    statistic = float(np.einsum("g,gi", weights, np.square(deviations)).sum())
    if statistic < MIN_VARIANCE:
        return 1.0
    # Indexed by (sample, sample, feature, feature), and then centred like the means.
    covariance = np.zeros((len(means), len(means), *estimates[0].covariance.matrix.shape))
    for index, estimate in enumerate(estimates):
        covariance[index, index] = estimate.covariance.matrix
    for (i, first), (j, second) in combinations(enumerate(estimates), 2):
        covariance[i, j] = first.covariance.compute_cross_covariance(second.covariance)
        covariance[j, i] = covariance[i, j].T
    noise = MIN_VARIANCE_RATIO * np.einsum("g,ggii", weights, covariance)
    covariance -= np.einsum("g,ghij->hij", weights, covariance)
    covariance -= np.einsum("h,ghij->gij", weights, covariance)[:, None]
    expected = float(np.einsum("g,ggii", weights, covariance))
    if expected <= noise + MIN_VARIANCE:
        return math.nan
    dimension = 1 / float(np.einsum("g,h,ghij->", weights, weights, (covariance / expected) ** 2))
    degrees_of_freedom, part_count = _combine_degrees_of_freedom(estimates, weights * (1 - weights))
    # Each independent part of the variance is itself a sum over dimension / part_count terms.
    degrees_of_freedom *= max(dimension / part_count, 1)
    return compute_f_tail(statistic / expected, dimension, degrees_of_freedom)


def _combine_degrees_of_freedom(
    estimates: Sequence[MeanEstimate], coefficients: Floats
) -> tuple[float, float]:
    """Return Satterthwaite's degrees of freedom for Σ `coefficients` × variances.

    Also return the effective number of independent terms. Samples that share units are one term.
    """
    overlaps = np.eye(len(estimates))
    for (i, first), (j, second) in combinations(enumerate(estimates), 2):
        overlaps[i, j] = 2 * first.design.compute_unit_overlap(second.design)
    degrees = np.array([estimate.covariance.degrees_of_freedom for estimate in estimates])
    variances = [np.array([estimate.covariance.variance + MIN_VARIANCE for estimate in estimates])]
    if not estimates[0].design.has_independent_rows:
        # A group of few units often understates its variance, and so its part. The result is
        # therefore at most that for equal variances per unit (Bell and McCaffrey 2002).
        variances.append(1 / (degrees + 1))
    parts = coefficients * np.array(variances)
    parts /= parts.sum(axis=1, keepdims=True)
    errors = parts / np.sqrt(degrees)
    inverse = float(np.einsum("kg,gh,kh->k", errors, overlaps, errors).max())
    part_count = 1 / float(np.einsum("g,gh,h", parts[0], overlaps, parts[0]))
    return 1 / inverse if inverse else math.inf, part_count
