"""The interface through which every variance is computed, and its case of independent rows.

Each statistic is, to first order, a weighted mean of features of x. A `Design` knows how the rows
were sampled, and returns the `Covariance` of such means, as in R's survey (Lumley 2004).
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from kdelib.core.arrays import (
    CACHE_BATCH_SIZE,
    Floats,
    Indices,
    Interval,
    iter_batches,
    sum_weighted,
)
from kdelib.core.distributions import compute_t_critical_value

Feature = Callable[[Floats], Floats]
"""A function of x, applied to each element."""
WindowMass = Callable[[Floats], Floats | float]
"""x → the probability of the window around each x whose rows a statistic counts."""


class UnitTotals(NamedTuple):
    """The totals of the rows' influence values in each independent unit."""

    unit_indices: Indices
    """The increasing indices of the units that have rows, in the table's `Units`."""
    totals: Floats
    """Shape (features, units), with the correction for few units applied."""
    stratum_totals: Floats
    """Shape (features, strata), scaled so that their products centre each stratum."""

    def compute_covariance(self, other: "UnitTotals") -> Floats:
        """Return the covariance of each of these means with each of those of `other`."""
        indices, other_indices = match_units(self.unit_indices, other.unit_indices)
        # Unlike a matrix product, einsum gives identical bits on any number of threads.
        products = np.einsum("ik,jk", self.totals[:, indices], other.totals[:, other_indices])
        return np.asarray(products - np.einsum("ik,jk", self.stratum_totals, other.stratum_totals))


def match_units(first: Indices, second: Indices) -> tuple[Indices | slice, Indices | slice]:
    """Return the positions in `first` and in `second`, both increasing, of their common units."""
    if np.array_equal(first, second):
        return slice(None), slice(None)
    positions = second.searchsorted(first)
    is_common = second.take(positions, mode="clip") == first
    return np.flatnonzero(is_common), positions[is_common]


class Covariance(NamedTuple):
    """The estimated sampling covariance of one sample's weighted means of some features."""

    of_totals: Floats
    """Shape (features, features), for weights that sum to `total_weight`."""
    degrees_of_freedom: float
    total_weight: float = 1.0
    unit_totals: UnitTotals | None = None
    """None if no other sample can share a unit with this one."""

    @property
    def matrix(self) -> Floats:
        """The covariance of the means."""
        return self.of_totals / self.total_weight**2

    @property
    def variance(self) -> float:
        """The sum of the means' variances."""
        return float(self.matrix.trace())

    def scale(self, factor: float) -> "Covariance":
        """Return the covariance of the means times `factor`."""
        unit_totals = self.unit_totals and self.unit_totals._replace(
            totals=factor * self.unit_totals.totals,
            stratum_totals=factor * self.unit_totals.stratum_totals,
        )
        return self._replace(of_totals=factor**2 * self.of_totals, unit_totals=unit_totals)

    def compute_margin(self, level: float) -> float:
        """Return the half-width of Student's t interval at `level`, for a single feature."""
        t = compute_t_critical_value(level, self.degrees_of_freedom)
        return t * math.sqrt(max(self.of_totals.item(), 0)) / self.total_weight

    def compute_cross_covariance(self, other: "Covariance") -> Floats:
        """Return the covariance of these means with those of another sample of the same table."""
        if self.unit_totals is None or other.unit_totals is None:
            return np.zeros((len(self.of_totals), len(other.of_totals)))
        return self.unit_totals.compute_covariance(other.unit_totals)


class Design(Protocol):
    """How one sample's rows were drawn. All x are values of the variable, before any transform."""

    @property
    def has_independent_rows(self) -> bool:
        """Whether all covariances follow from the values and their weights alone."""

    @property
    def unit_count(self) -> int:
        """The number of independent units."""

    @property
    def degrees_of_freedom(self) -> float:
        """Those of an estimated variance. They are 0 for one unit, which gives no estimate."""

    @property
    def design_effect_degrees_of_freedom(self) -> float:
        """Those of an estimated design effect; infinite if it is known, as for independent rows."""

    def estimate_variance(self, feature: Feature) -> Covariance:
        """Return the variance of the mean of `feature`, which must be centred on that mean."""

    def estimate_cdf_variance(self, p: float, quantile: float) -> Covariance:
        """Return the variance of the empirical cdf at the `p` quantile, which is `quantile`."""

    def estimate_inverse_size(self, p: float, interval: Interval) -> float:
        """Return 1/n, where n unweighted independent rows give a fraction this variance.

        The fraction is `p`, and counts the x in the closed `interval`.
        """

    def estimate_bin_covariance(self, lower_edges: Floats, features: Floats) -> Covariance:
        """Return the covariance of the means of `features`, of shape (features, bins).

        Each bin extends from one of `lower_edges` up to the next larger. The features must be
        centred on their means.
        """

    def estimate_design_effects(self, x: Floats, compute_mass: WindowMass) -> Floats | float:
        """Return the variance of a count near each `x`, over that for independent rows."""

    def estimate_difference_ratios(
        self, other: "Design", x: Floats, compute_mass: WindowMass
    ) -> Floats | float:
        """Return the variance of such a count minus `other`'s, over the sum of their variances."""

    def compute_unit_overlap(self, other: "Design") -> float:
        """Return 0 if no unit has rows in both samples, and up to 1 if all units have."""


@dataclass(frozen=True, eq=False)
class IndependentDesign:
    """The `Design` of independent rows. The fields are those of a `Sample`.

    Frequency weights are equivalent to repeated rows. Sampling weights get the variances of a
    survey without strata or clusters.
    """

    values: Floats
    weights: Floats | None
    squared_weights: Floats | None
    unit_count: int
    total_weight: float
    has_independent_rows = True
    design_effect_degrees_of_freedom = math.inf

    @property
    def degrees_of_freedom(self) -> float:
        """The number of rows, less 1."""
        return self.unit_count - 1

    def estimate_variance(self, feature: Feature) -> Covariance:
        """Return Σ (weight × `feature`)² with Bessel's correction."""
        batches = self._iter_squares()
        return self._build_covariance(
            sum(sum_weighted(np.square(feature(x)), weights) for x, weights in batches)
        )

    def estimate_cdf_variance(self, p: float, quantile: float) -> Covariance:
        """Return the variance of the fraction below the rank `p`, which may divide a tie."""
        squares_below = p * self.total_weight
        if self.squared_weights is not None:
            squares_below = float(
                np.interp(squares_below, self._cumulative_weights, self._cumulative_squares)
            )
        return self._build_covariance(_sum_squared_deviations(p, squares_below, self.total_weight))

    def estimate_inverse_size(self, p: float, interval: Interval) -> float:
        """Return 1/n for the fraction `p` in `interval`: 1/`unit_count` without weights."""
        squares_inside = p / self.total_weight
        if self.squared_weights is not None:
            start = self.values.searchsorted(interval[0])
            stop = self.values.searchsorted(interval[1], "right")
            squares_inside = float(self._cumulative_squares[stop] - self._cumulative_squares[start])
            squares_inside /= self.total_weight**2
        return compute_inverse_size(p, squares_inside, 1 / self.total_weight)

    def estimate_bin_covariance(self, lower_edges: Floats, features: Floats) -> Covariance:
        """Return the sums of the products of `features`, with each bin's squared weights."""
        order = np.argsort(lower_edges, kind="stable")
        edge_indices = np.append(self.values.searchsorted(lower_edges[order]), len(self.values))
        is_unweighted = self.weights is None
        squares = np.diff(edge_indices if is_unweighted else self._cumulative_squares[edge_indices])
        features = features[:, order]
        return self._build_covariance(np.einsum("ik,jk", features * squares, features))

    def estimate_design_effects(self, x: Floats, compute_mass: WindowMass) -> float:
        """Return 1."""
        return 1.0

    def estimate_difference_ratios(
        self, other: Design, x: Floats, compute_mass: WindowMass
    ) -> float:
        """Return 1."""
        return 1.0

    def compute_unit_overlap(self, other: Design) -> float:
        """Return 0."""
        return 0.0

    def _build_covariance(self, sum_of_squares: Floats | float) -> Covariance:
        bessel_correction = self.unit_count / max(self.unit_count - 1, 1)
        of_totals = np.atleast_2d(bessel_correction * sum_of_squares)
        return Covariance(of_totals, self.degrees_of_freedom, self.total_weight)

    @property
    def _squares(self) -> Floats | None:
        """Each value's sum of squared row weights; None if all are 1."""
        return self.weights if self.squared_weights is None else self.squared_weights

    def _iter_squares(self) -> Iterator[tuple[Floats, Floats | None]]:
        """Yield batches of the values and of their `_squares`."""
        for batch in iter_batches(0, len(self.values), CACHE_BATCH_SIZE):
            yield self.values[batch], None if self._squares is None else self._squares[batch]

    @cached_property
    def _cumulative_weights(self) -> Floats:
        return np.append(0.0, np.cumsum(np.asarray(self.weights)))

    @cached_property
    def _cumulative_squares(self) -> Floats:
        return np.append(0.0, np.cumsum(np.asarray(self._squares)))


def compute_inverse_size(p: float, squares_inside: float, squares_total: float) -> float:
    """Return 1/n, where n unweighted rows give the fraction `p` the variance of the weighted ones.

    `squares_inside` and `squares_total` are sums of the squared normalised weights: of the rows
    that `p` counts, and of all rows.
    """
    variance = _sum_squared_deviations(p, squares_inside, squares_total)
    return variance / (p * (1 - p)) if 0 < p < 1 and variance > 0 else squares_total


def _sum_squared_deviations(p: float, squares_inside: float, squares_total: float) -> float:
    """Return Σ wᵢ² (indicatorᵢ - `p`)², from the sums of the squared weights wᵢ²."""
    return squares_inside * (1 - p) ** 2 + max(squares_total - squares_inside, 0) * p**2
