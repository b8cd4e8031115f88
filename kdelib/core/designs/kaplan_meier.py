"""The Kaplan-Meier estimate of censored rows, its influence values, and the designs that use them.

A row's `side` is `BELOW` or `ABOVE` if its true value lies there from the recorded limit, and 0 if
it was observed. Censoring must be independent of the true value.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdelib.core.arrays import Floats, Indices, Interval
from kdelib.core.designs.clusters import ClusterDesign, Influence
from kdelib.core.designs.design import Covariance, Design, Feature, WindowMass
from kdelib.core.designs.units import Units
from kdelib.errors import KdelibError

BELOW = -1
ABOVE = 1


class ProductLimit:
    """The estimate of Kaplan and Meier (1958), for ordered rows that are censored towards the end.

    `weights` sum to 1. The last row counts as an event, so it holds any unobserved probability.
    """

    def __init__(self, weights: Floats, is_event: NDArray[np.bool_]) -> None:
        self.weights = weights
        self.is_event = is_event
        self.at_risk = np.cumsum(weights[::-1])[::-1]
        ratios = np.where(is_event[:-1], self.at_risk[1:] / self.at_risk[:-1], 1)
        self.survival = np.concatenate([[1], np.cumprod(ratios), [0]])
        """The probability of each row and those after it, and then 0."""

    @property
    def weight_factors(self) -> Floats:
        """The inverse of the probability of being uncensored up to each row."""
        return self.survival[:-1] / self.at_risk

    @cached_property
    def _log_influences(self) -> tuple[Floats, Floats]:
        """The influence on ln `survival`: per unit of weight still at risk, and of earlier rows."""
        inverse_counts = np.append(self.is_event[:-1] / self.at_risk[1:], 0)
        greenwood_sums = np.cumsum(inverse_counts * self.weights / self.at_risk)
        return np.append(0, greenwood_sums), self.weights * (greenwood_sums - inverse_counts)

    def compute_influence(self, terms: Floats) -> Floats:
        """Return each row's part of the error of the mean of `terms`, one for each row.

        That mean is terms[0] + Σ Δterms × survival. The parts' squares sum to Greenwood's variance.
        """
        of_later_rows, of_earlier_rows = self._log_influences
        steps = np.diff(terms, prepend=terms[0]) * self.survival[:-1]
        later_steps = steps.sum() - np.cumsum(steps)
        return of_earlier_rows * later_steps + self.weights * np.cumsum(steps * of_later_rows[:-1])

    def sum_bin_influence(self, bins: Indices, units: Indices, shape: tuple[int, int]) -> Floats:
        """Return each unit's influence on each bin's probability. `bins` must not decrease."""
        of_later_rows, of_earlier_rows = self._log_influences
        cells = bins * shape[1] + units
        earlier_influence, earlier_weights = (
            np.bincount(cells, column, shape[0] * shape[1]).reshape(shape).cumsum(axis=0)
            for column in (of_earlier_rows, self.weights)
        )
        stops = np.cumsum(np.bincount(bins, minlength=shape[0]))[:, None]
        later_influence = of_later_rows[stops] * (earlier_weights[-1] - earlier_weights)
        on_survival = self.survival[stops] * (earlier_influence + later_influence)
        return np.asarray(-np.diff(on_survival, axis=0, prepend=0))

    def impute_terms(self, terms: Floats, probabilities: Floats) -> Floats:
        """Replace each censored row's entry of `terms` by the mean over the rows after it."""
        later_sums = np.cumsum((terms * probabilities)[::-1])[::-1]
        return np.where(self.is_event, terms, later_sums / self.survival[:-1])


class Sweep(NamedTuple):
    """The `ProductLimit` of the rows censored on one `side`, which is also its step over them."""

    side: int
    estimate: ProductLimit


class KaplanMeier:
    """The `Influence` of rows with recorded `limits`, `sides` and positive sampling `weights`.

    If every lower limit is below every upper one, the likelihood factorises, and each side has its
    own product-limit estimate. Otherwise this raises KdelibError. All arrays are in order of x.
    """

    def __init__(self, limits: Floats, sides: Floats, weights: Floats) -> None:
        # One float beyond its limit, a censored row is ordered correctly against an equal value.
        values = np.nextafter(limits, np.where(sides, np.copysign(np.inf, sides), limits))
        self.order = np.argsort(values, kind="stable")
        """The index in the arguments of each row."""
        self.values = values[self.order]
        self.limits = limits[self.order]
        self.sides = sides[self.order].astype(np.int8)
        self.total_weight = float(weights.sum())
        self.leverages = weights[self.order] / self.total_weight
        self._validate_sides()
        self.sweeps = [self._build_sweep(side) for side in (BELOW, ABOVE) if side in self.sides]
        self.sweeps = self.sweeps or [self._build_sweep(ABOVE)]
        self.weights = self.leverages.copy()
        for side, estimate in self.sweeps:
            self.weights *= (estimate.weight_factors * estimate.is_event)[::side]

    def _validate_sides(self) -> None:
        lower_limit = self.limits.max(where=self.sides == BELOW, initial=-np.inf)
        upper_limit = self.limits.min(where=self.sides == ABOVE, initial=np.inf)
        if lower_limit > upper_limit:
            raise KdelibError(
                f"The censoring limits <{lower_limit:g} and >{upper_limit:g} overlap. Both sides "
                "can be censored only if no lower limit exceeds an upper one. Analyse the rows of "
                "each measuring range separately, with data.where."
            )

    def _build_sweep(self, side: int) -> Sweep:
        values = self.values[::side]
        is_event = (self.sides[::side] != side) | (values == values[-1])
        return Sweep(side, ProductLimit(self.leverages[::side], is_event))

    @cached_property
    def _signed_sweeps(self) -> list[tuple[int, Sweep]]:
        """Two sweeps each correct one end of the empirical distribution, and both include it."""
        signed_sweeps = [(1, sweep) for sweep in self.sweeps]
        if len(self.sweeps) == 2:
            empirical = ProductLimit(self.leverages, np.ones(len(self.values), bool))
            signed_sweeps.append((-1, Sweep(ABOVE, empirical)))
        return signed_sweeps

    def compute_influence(self, feature: Feature) -> Floats:
        """Return each row's part of the error of the mean of `feature`."""
        terms = feature(self.values)
        parts = (
            sign * estimate.compute_influence(terms[::side])[::side]
            for sign, (side, estimate) in self._signed_sweeps
        )
        return np.asarray(sum(parts))

    def sum_bin_influence(self, bins: Indices, units: Indices, shape: tuple[int, int]) -> Floats:
        """Return each unit's total influence on each bin's probability, of this `shape`."""
        table = np.zeros(shape)
        for sign, (side, estimate) in self._signed_sweeps:
            ordered_bins = bins if side == ABOVE else shape[0] - 1 - bins[::-1]
            table += sign * estimate.sum_bin_influence(ordered_bins, units[::side], shape)[::side]
        return table

    def impute_terms(self, terms: Floats) -> Floats:
        """Return each row's expected entry of `terms`, given what is known of its value."""
        for side, estimate in self.sweeps:
            terms = estimate.impute_terms(terms[::side], self.weights[::side])[::side]
        return terms


@dataclass(frozen=True, eq=False)
class CensoredDesign(ClusterDesign):
    """The `Design` of censored rows in clusters, whose `influence` is a `KaplanMeier`.

    The last rows at risk have large jumps, whose squares overstate the variance of independent
    rows. That variance therefore comes from the influence values too.
    """

    @cached_property
    def _independent(self) -> "IndependentCensoredDesign":
        return IndependentCensoredDesign.from_rows(self.influence, np.ones(len(self.row_units)))

    def estimate_inverse_size(self, p: float, interval: Interval) -> float:
        """Return 1/n for the fraction `p` in `interval`. n is at most that of independent rows."""
        if not 0 < p < 1:
            return self._estimate_min_inverse_size()
        variances = (
            design.estimate_variance(lambda x: (x.clip(*interval) == x).astype(float))
            for design in dict.fromkeys([self, self._independent])
        )
        return max(covariance.variance for covariance in variances) / (p * (1 - p))

    def _estimate_min_inverse_size(self) -> float:
        return float(np.square(self._leverages).sum())

    def _estimate_independent_variances(self, windows: Floats) -> Floats:
        return self._independent._estimate_window_covariance(windows).matrix.diagonal()


@dataclass(frozen=True, eq=False)
class IndependentCensoredDesign(CensoredDesign):
    """The `Design` of independent censored rows, each repeated by its entry of `counts`."""

    counts: Floats = field(kw_only=True)
    has_independent_rows = True

    @classmethod
    def from_rows(cls, influence: Influence, counts: Floats) -> "IndependentCensoredDesign":
        """Return the design in which each row of `influence` is its own unit."""
        return cls(
            influence, Units.without_strata(len(counts)), np.arange(len(counts)), counts=counts
        )

    @property
    def _independent(self) -> "IndependentCensoredDesign":
        return self

    @cached_property
    def unit_count(self) -> int:
        """The number of rows, with their repeats."""
        return round(self.counts.sum())

    @property
    def degrees_of_freedom(self) -> float:
        """The number of rows, less 1."""
        return self.unit_count - 1

    @property
    def design_effect_degrees_of_freedom(self) -> float:
        """Infinite, since the design effect is known."""
        return math.inf

    def sum_influences(self, influences: Floats) -> Covariance:
        """Return the sums of the products of `influences`: Greenwood's formula, for a fraction."""
        matrix = np.einsum("ik,jk", influences / self.counts, influences)
        return Covariance(matrix, self.degrees_of_freedom)

    def estimate_design_effects(self, x: Floats, compute_mass: WindowMass) -> Floats:
        """Return 1: a local count's variance is, to first order, the sum of its squared jumps."""
        return np.ones(len(x))

    def compute_unit_overlap(self, other: Design) -> float:
        """Return 0."""
        return 0.0

    def _estimate_min_inverse_size(self) -> float:
        return float((np.square(self.influence.leverages) / self.counts).sum())
