"""Variances from the totals of the rows' influence values in each independent unit.

A unit is a cluster, a block of a series or a single row. Strata centre the totals. Samples that
share units are correlated, which covers paired data.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from kdelib.core.arrays import Floats, Indices, Interval, sort_unique
from kdelib.core.designs.design import (
    Covariance,
    Design,
    Feature,
    UnitTotals,
    WindowMass,
    compute_inverse_size,
    match_units,
)
from kdelib.core.designs.units import Units, get_valid_mask, renumber_codes

RANK_BIN_COUNT = 256
"""Design effects are computed on this many bins of about equal probability."""
MAX_EDGE_SAMPLE_SIZE = 65_536
"""The edges of those bins are quantiles of at most this many rows."""
WINDOW_RANKS = (np.arange(32) + 0.5) / 32
"""The centres of the windows in which design effects are estimated, as values of the cdf."""
WINDOW_SMOOTHER = np.exp(-np.square((WINDOW_RANKS - WINDOW_RANKS[:, None]) / 0.06) / 2)
"""Gaussian weights that average a variance over neighbouring windows."""
MAX_LEVERAGE = 1 - 1e-6


class Influence(Protocol):
    """How each row affects an estimated distribution, to first order."""

    @property
    def values(self) -> Floats:
        """The x of each row."""

    @property
    def weights(self) -> Floats:
        """The probability that the estimate puts on each row. They sum to 1."""

    @property
    def leverages(self) -> Floats:
        """Each row's fraction of the sampling weight. They sum to 1."""

    def compute_influence(self, feature: Feature) -> Floats:
        """Return each row's part of the error of the mean of `feature`. The parts sum to 0."""

    def sum_bin_influence(self, bins: Indices, units: Indices, shape: tuple[int, int]) -> Floats:
        """Return each unit's total influence on each bin's probability, of `shape` (bins, units).

        `bins` and `units` hold each row's index. The bins are in the order of x.
        """


class WeightedMeanInfluence(NamedTuple):
    """The `Influence` of fully observed rows: the weight times the deviation from the mean."""

    values: Floats
    weights: Floats

    @property
    def leverages(self) -> Floats:
        """The `weights`."""
        return self.weights

    def compute_influence(self, feature: Feature) -> Floats:
        """Return each row's weight times the deviation of `feature` from its mean."""
        terms = feature(self.values)
        return np.asarray(self.weights * (terms - np.einsum("i,i", terms, self.weights)))

    def sum_bin_influence(self, bins: Indices, units: Indices, shape: tuple[int, int]) -> Floats:
        """Return each unit's weight in each bin, less the expected weight; of this `shape`."""
        cells = np.bincount(bins * shape[1] + units, self.weights, shape[0] * shape[1])
        table = cells.reshape(shape)
        return np.asarray(table - np.outer(table.sum(axis=1), table.sum(axis=0)))


class RankTable(NamedTuple):
    """A sample in bins of about equal probability. Tied values are never split between bins."""

    lower_edges: Floats
    ranks: Floats
    """The cdf before each bin, and then 1."""
    squared_weights: Floats
    influence: Floats
    """Shape (bins, merged units)."""


@dataclass(frozen=True, eq=False)
class ClusterDesign:
    """The `Design` of rows in independent `units`; `row_units` has the index of each row's unit.

    A variance is Σ (unit's total - stratum's mean)² × m / (m - 1), for m units in the stratum. A
    unit with a large fraction h of the weight has the factor 1 / (1 - h) if that is larger. This,
    with its degrees of freedom, is the bias-reduced linearisation of Bell and McCaffrey (2002).
    """

    influence: Influence
    units: Units
    row_units: Indices
    total_frequency: float | None = None
    """The sum of the frequency weights, if the rows have them."""
    has_independent_rows = False

    @property
    def _squared_weights(self) -> Floats:
        """Each row's squared probability. For a frequency weight, the sum over its repeats."""
        weights = self.influence.weights
        return weights / self.total_frequency if self.total_frequency else np.square(weights)

    @cached_property
    def _used_units(self) -> tuple[Indices, Indices]:
        """The indices of the units with rows, and the index among them of each row's unit."""
        return renumber_codes(self.row_units)

    @cached_property
    def _leverages(self) -> Floats:
        """Each used unit's fraction of the weight."""
        return np.minimum(np.bincount(self._used_units[1], self.influence.leverages), MAX_LEVERAGE)

    @property
    def unit_count(self) -> int:
        """The number of units with rows."""
        return len(self._used_units[0])

    @cached_property
    def degrees_of_freedom(self) -> float:
        """Bell and McCaffrey's, and at most the number of units less the number of strata."""
        if self.unit_count < 2:
            return 0.0
        h = self._leverages
        ratios = h**2 / (1 - h)
        satterthwaite = 1 / (np.square(h).sum() + ratios.sum() ** 2 - np.square(ratios).sum())
        sizes = self.units.stratum_sizes
        used_counts = np.bincount(self.units.strata[self._used_units[0]], minlength=len(sizes))
        return max(float(min(satterthwaite, np.minimum(used_counts, sizes - 1).sum())), 1.0)

    @property
    def design_effect_degrees_of_freedom(self) -> float:
        """The `degrees_of_freedom`."""
        return self.degrees_of_freedom

    def estimate_variance(self, feature: Feature) -> Covariance:
        """Return the variance of the mean of `feature`."""
        return self.sum_influences(self.influence.compute_influence(feature)[None])

    def sum_influences(self, influences: Floats) -> Covariance:
        """Return the covariance of the means with these `influences`, of shape (means, rows)."""
        totals = [np.bincount(self._used_units[1], row) for row in influences]
        return self._build_covariance(np.array(totals, float))

    def estimate_cdf_variance(self, p: float, quantile: float) -> Covariance:
        """Return the variance of the fraction at or below `quantile`, or below it if larger."""
        at_or_below = self.estimate_variance(lambda x: (x <= quantile).astype(float))
        below = self.estimate_variance(lambda x: (x < quantile).astype(float))
        return max(at_or_below, below, key=lambda covariance: covariance.variance)

    def estimate_inverse_size(self, p: float, interval: Interval) -> float:
        """Return 1/n for the fraction `p` in `interval`. n is at most that of independent rows."""

        def compute_indicator(x: Floats) -> Floats:
            return ((x >= interval[0]) & (x <= interval[1])).astype(float)

        squares = self._squared_weights
        squares_inside = float(np.einsum("i,i", squares, compute_indicator(self.influence.values)))
        independent = compute_inverse_size(p, squares_inside, float(squares.sum()))
        if not 0 < p < 1:  # No row shows whether the missing values would come in whole units.
            return max(float(np.square(self._leverages).sum()), independent)
        return max(self.estimate_variance(compute_indicator).variance / (p * (1 - p)), independent)

    def estimate_bin_covariance(self, lower_edges: Floats, features: Floats) -> Covariance:
        """Return the covariance of the means of `features`, which are constant in each bin."""
        order = np.argsort(lower_edges, kind="stable")
        influence = self._sum_bin_influence(self._find_bins(lower_edges[order]), len(order))
        return self._merged._build_covariance(np.einsum("jb,bu->ju", features[:, order], influence))

    def estimate_design_effects(self, x: Floats, compute_mass: WindowMass) -> Floats:
        """Return the largest of 1, the design effect near each `x`, and the one over all x.

        With few units a local estimate is often far too low, above all where no unit has rows.
        """
        table = self._rank_table
        centres = self._get_window_centres()
        windows = self._build_windows(WINDOW_RANKS, compute_mass(centres))
        windows -= np.einsum("jb,b", windows, np.diff(table.ranks))[:, None]
        independent = self._estimate_independent_variances(windows)
        variances = self._estimate_window_covariance(windows).matrix.diagonal()
        return np.interp(x, centres, np.maximum(_smooth_ratio(variances, independent), 1))

    def estimate_difference_ratios(
        self, other: Design, x: Floats, compute_mass: WindowMass
    ) -> Floats | float:
        """Return the variance ratio of a paired difference near each `x`, or over all x if larger.

        It is below 1 if the units shift both samples alike.
        """
        if not (isinstance(other, ClusterDesign) and self.compute_unit_overlap(other)):
            return 1.0
        centres = np.sort(np.append(self._get_window_centres(), other._get_window_centres()))[::2]
        masses = compute_mass(centres)
        first, second = (
            design._estimate_window_covariance(
                design._build_windows(design._interpolate_ranks(centres), masses)
            )
            for design in (self, other)
        )
        sums = (first.matrix + second.matrix).diagonal()
        differences = sums - 2 * first.compute_cross_covariance(second).diagonal()
        return np.interp(x, centres, _smooth_ratio(differences, sums))

    def compute_unit_overlap(self, other: Design) -> float:
        """Return the cosine between the two samples' vectors of weight per unit."""
        if not isinstance(other, ClusterDesign):
            return 0.0
        indices, other_indices = match_units(self._used_units[0], other._used_units[0])
        product = (self._leverages[indices] * other._leverages[other_indices]).sum()
        norms = np.square(self._leverages).sum() * np.square(other._leverages).sum()
        return float(product / np.sqrt(norms))

    def _build_covariance(self, totals: Floats) -> Covariance:
        """Return the covariance of the sums of `totals`, of shape (features, used units)."""
        unit_indices = self._used_units[0]
        strata = self.units.strata[unit_indices]
        sizes = self.units.stratum_sizes
        degrees = np.maximum(sizes - 1, 1)
        corrections = np.maximum((sizes / degrees)[strata], 1 / (1 - self._leverages))
        stratum_totals = np.array([np.bincount(strata, row, len(sizes)) for row in totals])
        unit_totals = UnitTotals(
            unit_indices, totals * np.sqrt(corrections), stratum_totals / np.sqrt(degrees)
        )
        matrix = unit_totals.compute_covariance(unit_totals)
        return Covariance(matrix, self.degrees_of_freedom, unit_totals=unit_totals)

    @cached_property
    def _merged(self) -> "ClusterDesign":
        """This design with `Units.merged`, so that a table of bins by units has a bounded size."""
        units, merged_indices = self.units.merged
        return ClusterDesign(self.influence, units, merged_indices[self.row_units])

    def _find_bins(self, lower_edges: Floats) -> Indices:
        return lower_edges[1:].searchsorted(self.influence.values, "right")

    def _sum_bin_influence(self, bins: Indices, bin_count: int) -> Floats:
        shape = (bin_count, self._merged.unit_count)
        return self.influence.sum_bin_influence(bins, self._merged._used_units[1], shape)

    @cached_property
    def _rank_table(self) -> RankTable:
        values = self.influence.values
        weights = self.influence.weights
        stride = 1 + len(values) // MAX_EDGE_SAMPLE_SIZE
        order = np.argsort(values[::stride], kind="stable") * stride
        cumulative = np.cumsum(weights[order])
        positions = cumulative.searchsorted(np.linspace(0, cumulative[-1], RANK_BIN_COUNT))
        edges = values[order[positions]]
        # A large tie gets a bin of its own.
        tie_ends = np.nextafter(edges[1:][edges[1:] == edges[:-1]], np.inf)
        edges = sort_unique(np.append(edges, tie_ends))
        bins = self._find_bins(edges)
        ranks = np.append(0, np.cumsum(np.bincount(bins, weights, len(edges))))
        squared_weights = np.bincount(bins, self._squared_weights, len(edges)).astype(float)
        return RankTable(edges, ranks, squared_weights, self._sum_bin_influence(bins, len(edges)))

    def _get_window_centres(self) -> Floats:
        """Return the x at `WINDOW_RANKS`."""
        table = self._rank_table
        return table.lower_edges[table.ranks[1:-1].searchsorted(WINDOW_RANKS)]

    def _interpolate_ranks(self, x: Floats) -> Floats:
        table = self._rank_table
        return np.interp(x, table.lower_edges, (table.ranks[1:] + table.ranks[:-1]) / 2)

    def _build_windows(self, centre_ranks: Floats, masses: Floats | float) -> Floats:
        """Return each bin's fraction inside each window, with shape (windows, bins)."""
        ranks = self._rank_table.ranks
        masses = np.clip(masses, 1 / RANK_BIN_COUNT, 0.5)
        starts = np.clip(centre_ranks - masses / 2, 0, 1 - masses)
        clipped_ranks = np.clip(ranks, starts[:, None], (starts + masses)[:, None])
        return np.asarray(np.diff(clipped_ranks) / np.maximum(np.diff(ranks), 1e-300))

    def _estimate_independent_variances(self, windows: Floats) -> Floats:
        return np.asarray(np.einsum("jb,b", np.square(windows), self._rank_table.squared_weights))

    def _estimate_window_covariance(self, windows: Floats) -> Covariance:
        totals = np.einsum("jb,bu->ju", windows, self._rank_table.influence)
        return self._merged._build_covariance(totals)


def _smooth_ratio(numerators: Floats, denominators: Floats) -> Floats:
    """Return the ratio of the sums near each window, or of the sums over all if that is larger."""
    local_sums = np.einsum("ij,kj->ki", WINDOW_SMOOTHER, np.array([numerators, denominators]))
    floor = 1e-9 * denominators.sum() + 1e-300
    overall = numerators.sum() / (denominators.sum() + floor)
    return np.asarray(np.maximum(local_sums[0] / (local_sums[1] + floor), overall))


def build_cluster_design(
    values: Floats,
    weights: Floats | None,
    units: Units,
    row_units: Indices,
    weight_type: str | None = None,
) -> ClusterDesign:
    """Return the design of the rows with a value and a positive weight; `row_units` as above."""
    is_valid = get_valid_mask(values, weights)
    if not is_valid.all():
        values = values[is_valid]
        weights = None if weights is None else weights[is_valid]
        row_units = row_units[is_valid]
    total = float(weights.sum()) if weights is not None and weight_type == "frequency" else None
    weights = np.full(len(values), 1 / len(values)) if weights is None else weights / weights.sum()
    return ClusterDesign(WeightedMeanInfluence(values, weights), units, row_units, total)
