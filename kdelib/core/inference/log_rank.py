"""Tests that censored samples have the same distribution.

Each row gets the expected value of some scores of its pooled Kaplan-Meier rank (Peto and Peto
1972). Under the null hypothesis these have mean 0 in every sample, however it is censored.
"""

import math
from collections.abc import Sequence

import numpy as np

from kdelib.core.arrays import Floats, Indices
from kdelib.core.designs.design import Covariance
from kdelib.core.designs.kaplan_meier import KaplanMeier
from kdelib.core.distributions import compute_f_tail
from kdelib.core.inference.contrasts import MeanEstimate, compute_equal_means_p_value
from kdelib.core.inference.pooled_bins import compute_midranks
from kdelib.core.samples.censored import CensoredSample

LEGENDRE_WEIGHTS = (1, 0.8, 0.6, 0.4)
"""The weights of degrees 1 to 4, each of variance 1, in the test of equal distributions."""


def compute_censored_rank_p_value(samples: Sequence[CensoredSample]) -> float:
    """Return the p-value of the log-rank test; NaN if no observed value tells `samples` apart.

    Left censoring reverses the axis. With both sides censored, the scores are Wilcoxon's.
    Dependent or weighted rows get the variance of their design.
    """
    pooled = _pool_rows(samples)
    ties = _number_ties(pooled.values)
    probabilities = np.bincount(ties, pooled.weights).astype(float)
    if len(pooled.sweeps) == 2:
        return _test_scores(samples, pooled, [compute_midranks(probabilities)[ties]])
    side = pooled.sweeps[0].side
    if samples[0].design.has_independent_rows and samples[0].row_weight_type != "sampling":
        return _compute_log_rank_p_value(samples, pooled, side)
    hazards = probabilities[::side] / np.cumsum(probabilities[::-side])[::-1]
    return _test_scores(samples, pooled, [np.cumsum(hazards)[::side][ties]])


def compute_censored_distribution_p_value(samples: Sequence[CensoredSample]) -> float:
    """Return the p-value of a smooth test on the ranks, which also detects crossing cdfs."""
    pooled = _pool_rows(samples)
    ties = _number_ties(pooled.values)
    ranks = compute_midranks(np.bincount(ties, pooled.weights).astype(float))
    polynomials = np.polynomial.legendre.legvander(2 * ranks - 1, len(LEGENDRE_WEIGHTS)).T
    scores = [
        weight * math.sqrt(2 * degree + 1) * polynomials[degree][ties]
        for degree, weight in enumerate(LEGENDRE_WEIGHTS, 1)
    ]
    return _test_scores(samples, pooled, scores)


def _pool_rows(samples: Sequence[CensoredSample]) -> KaplanMeier:
    return KaplanMeier(
        np.concatenate([sample.rows.limits for sample in samples]),
        np.concatenate([sample.rows.sides for sample in samples]),
        np.concatenate([sample.row_weights for sample in samples]),
    )


def _number_ties(sorted_values: Floats) -> Indices:
    return np.append(0, np.cumsum(sorted_values[1:] != sorted_values[:-1]))


def _test_scores(
    samples: Sequence[CensoredSample], pooled: KaplanMeier, scores: list[Floats]
) -> float:
    """Test for equal means of `scores`, each of which has an entry for each row of `pooled`."""
    imputed = np.array([pooled.impute_terms(row) for row in scores])
    imputed -= np.einsum("ik,k", imputed, pooled.leverages)[:, None]
    null_matrix = np.einsum("ik,jk", imputed * pooled.leverages, imputed)
    in_sample_order = np.empty_like(imputed)
    in_sample_order[:, pooled.order] = imputed
    stops = np.cumsum([len(sample.row_weights) for sample in samples])
    estimates = []
    for sample, rows in zip(samples, np.split(in_sample_order, stops[:-1], axis=1), strict=True):
        leverages = sample.rows.leverages
        means = np.einsum("ik,k", rows, leverages)
        covariance = sample.censored_design.sum_influences((rows - means[:, None]) * leverages)
        # A small sample may be all censored, or miss a rare value, and so understate its variance.
        floor = null_matrix * (np.square(leverages) / sample.row_counts).sum()
        estimates.append(MeanEstimate(means, _raise_variance(covariance, floor), sample.design))
    return compute_equal_means_p_value(estimates)


def _raise_variance(covariance: Covariance, floor: Floats) -> Covariance:
    """Add the multiple of `floor` that gives `covariance` at least its trace."""
    shortfall = max(1 - covariance.variance / (floor.trace() or 1), 0)
    return covariance._replace(of_totals=covariance.of_totals + shortfall * floor)


def _compute_log_rank_p_value(
    samples: Sequence[CensoredSample], pooled: KaplanMeier, side: int
) -> float:
    """Return the chi-square test of Mantel (1966), with hypergeometric variances."""
    event_values = np.unique(side * pooled.values[pooled.sides == 0])
    event_counts = np.zeros(len(event_values))
    at_risk = np.empty((len(samples), len(event_values)))
    observed = np.empty(len(samples))
    for index, sample in enumerate(samples):
        values = side * sample.rows.values[::side]
        counts = sample.row_counts[::side]
        is_event = sample.rows.sides[::side] == 0
        later_counts = np.append(np.cumsum(counts[::-1])[::-1], 0)
        at_risk[index] = later_counts[values.searchsorted(event_values)]
        positions = event_values.searchsorted(values[is_event])
        event_counts += np.bincount(positions, counts[is_event], len(event_values))
        observed[index] = counts[is_event].sum()
    totals = at_risk.sum(axis=0)
    fractions = at_risk / totals
    deviations = observed - np.einsum("gk,k", fractions, event_counts)
    terms = fractions * (event_counts * (totals - event_counts) / np.maximum(totals - 1, 1))
    covariance = np.diag(terms.sum(axis=1)) - np.einsum("gk,hk", terms, fractions)
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    is_informative = eigenvalues > 1e-10 * max(eigenvalues.max(), 1)
    if not (dimension := int(is_informative.sum())):
        return math.nan
    components = np.einsum("gi,g", eigenvectors[:, is_informative], deviations)
    statistic = float((np.square(components) / eigenvalues[is_informative]).sum())
    return compute_f_tail(statistic / dimension, dimension, math.inf)
