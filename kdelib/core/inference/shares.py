"""Each group's share of the rows at each x, P(group | x), with confidence limits.

The share is a local linear logistic regression (Fan, Heckman and Wand 1995). All groups use one
kernel: a ratio of densities with separate bandwidths would show the smoothing in the tails.
The limits are Wilson's, around a local quadratic correction of the smoothing bias.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kdelib.core.arrays import Floats, Interval
from kdelib.core.designs.clusters import ClusterDesign, build_cluster_design
from kdelib.core.inference.bands import (
    PATH_LENGTH_PER_BANDWIDTH,
    PATH_LENGTH_PER_BOUND,
    compute_critical_value,
)
from kdelib.core.inference.discrete import compute_score_limits
from kdelib.core.inference.statistics import compute_wilson_limits
from kdelib.core.samples.sample import Sample
from kdelib.core.samples.spread import estimate_rounding_step
from kdelib.core.scales import Scale

BIN_COUNT = 400
POINT_COUNT = 161
MIN_BANDWIDTH_FRACTION = 0.01
"""Of the x range, so that a bandwidth spans several bins and points."""
BANDWIDTH_FACTOR = 1.3
MIN_LOCAL_ROW_COUNTS = (5, 10)
"""A share needs a twentieth of the rows within one bandwidth, but a number in this range."""
NEWTON_STEP_COUNT = 10
SLOPE_PENALTY = 0.05
"""The precision of a normal prior on the slope per bandwidth, which keeps separated fits finite."""
DESIGN_EFFECT_STRIDE = 8
"""Design effects are estimated at every eighth point."""


class BinnedGroups(NamedTuple):
    """The rows of several groups in common bins. The weights of all their rows sum to 1."""

    edges: Floats
    """In x, equally spaced in y. Each bin includes its lower edge."""
    weights: Floats
    """Shape (groups, bins)."""
    squared_weights: Floats
    """The same shape: the sums of the rows' squared weights."""


class GroupShares:
    """The shares of `samples` at the points `x`, from their rows in the x range `window`.

    The Gaussian kernel has the sd `bandwidth`, in
    units of y; by default `adjust` × 1.3 s m^(-1/5), where s is the spread of all rows and m is
    their effective number, reduced if the groups are unequal.
    """

    def __init__(
        self,
        samples: Sequence[Sample],
        scale: Scale,
        window: Interval,
        bandwidth: float | None = None,
        adjust: float = 1,
    ) -> None:
        self._samples = samples
        self._group_fractions = compute_weight_fractions(samples)
        lower, upper = scale.to_y(window)
        y_edges = np.linspace(lower, upper, BIN_COUNT + 1)
        edges = np.concatenate([window[:1], scale.to_x(y_edges[1:-1]), window[1:]])
        self._bins = _bin_groups(samples, self._group_fractions, edges)
        self._weights = self._bins.weights.sum(axis=0)
        self._squares = self._bins.squared_weights.sum(axis=0)
        centres = (y_edges[1:] + y_edges[:-1]) / 2
        step = 0 if scale.is_transformed else min(map(estimate_rounding_step, samples))
        bandwidth = bandwidth or max(adjust * self._select_bandwidth(centres, scale), 0.6 * step)
        self.h = float(max(bandwidth, MIN_BANDWIDTH_FRACTION * (upper - lower)))
        y = np.linspace(lower, upper, POINT_COUNT)
        self.x = scale.to_x(y)
        distances = centres - y[:, None]
        if period := scale.period:
            distances = (distances + period / 2) % period - period / 2
        self._u = distances / self.h
        self._kernel = np.exp(-np.square(self._u) / 2)
        self._path_length = PATH_LENGTH_PER_BANDWIDTH * (upper - lower) / self.h
        self._path_length += 0 if period else 2 * PATH_LENGTH_PER_BOUND
        is_near = np.abs(self._u) <= 1
        row_counts = _count_effective_rows(is_near, self._weights, self._squares)
        row_count = sum(sample.n for sample in samples)
        self.min_row_count = int(np.clip(row_count // 20, *MIN_LOCAL_ROW_COUNTS))
        has_rows = row_counts > self.min_row_count - 1e-6
        self.is_supported = _drop_short_runs(has_rows, min(self.h / (y[1] - y[0]), POINT_COUNT / 4))
        """Whether enough rows are near each of `x`. The other points have the value NaN."""
        self._u = self._u[self.is_supported]
        self._kernel = self._kernel[self.is_supported]
        self._fits = [self._fit_logistic(weights) for weights in self._bins.weights]
        shares = np.array([_compute_logistic(intercepts) for intercepts, _ in self._fits])
        self._shares = shares / shares.sum(axis=0)

    @property
    def shares(self) -> Floats:
        """Shape (groups, points). Each column sums to 1."""
        return self._fill_unsupported(self._shares)

    def compute_limits(self, level: float, is_simultaneous: bool) -> Floats:
        """Return the lower and upper limits of `shares`, with shape (2, groups, points).

        A simultaneous band covers one group's share at all x. One cluster gives NaN.
        """
        coefficients = self._compute_quadratic_coefficients()
        design = _pool_cluster_designs(self._samples, self._group_fractions, self._bins.edges)
        degrees_of_freedom = design.degrees_of_freedom if design else math.inf
        if not (degrees_of_freedom and self.is_supported.any()):
            return np.full((2, *self.shares.shape), np.nan)
        path_length = self._path_length if is_simultaneous else 0
        z = compute_critical_value(level, path_length, degrees_of_freedom)
        independent_inverse_sizes = np.einsum("pb,b", np.square(coefficients), self._squares)
        limits = []
        for index, (intercepts, slopes) in enumerate(self._fits):
            fitted = _compute_logistic(intercepts[:, None] + slopes[:, None] * self._u)
            residuals = self._bins.weights[index] - fitted * self._weights
            correction = np.einsum("pb,pb->p", coefficients, residuals)
            centre = np.clip(_compute_logistic(intercepts) + correction, 0, 1)
            inverse_sizes = independent_inverse_sizes.copy()
            if design:
                inverse_sizes *= self._estimate_design_effects(design, index, coefficients, fitted)
            # Without a continuity correction, one row of a rare group often breaks the band.
            continuity = inverse_sizes / 2
            lower = compute_wilson_limits(np.maximum(centre - continuity, 0), inverse_sizes, z)[0]
            upper = compute_wilson_limits(np.minimum(centre + continuity, 1), inverse_sizes, z)[1]
            share = self._shares[index]
            limits.append([np.clip(lower, 0, share), np.clip(upper, share, 1)])
        return self._fill_unsupported(np.swapaxes(limits, 0, 1))

    def _fill_unsupported(self, values: Floats) -> Floats:
        filled = np.full((*values.shape[:-1], POINT_COUNT), np.nan)
        filled[..., self.is_supported] = values
        return filled

    def _select_bandwidth(self, centres: Floats, scale: Scale) -> float:
        total = self._weights.sum()
        if not total:
            return 0.0
        fractions = self._weights / total
        if scale.period:  # half the sd of a uniform variable, which is independent of the origin
            spread = scale.period / math.sqrt(48)
        else:
            deviations = centres - (fractions * centres).sum()
            sd = math.sqrt((fractions * np.square(deviations)).sum())
            iqr = np.ptp(centres[np.cumsum(fractions).searchsorted([0.25, 0.75])])
            spread = min(sd, iqr / 1.349 or sd)
        balance = min(2 * (1 - np.square(self._group_fractions).sum()), 1)
        row_count = max(balance * total**2 / self._squares.sum(), 1)
        return float(BANDWIDTH_FACTOR * spread * row_count**-0.2)

    def _fit_logistic(self, group_weights: Floats) -> tuple[Floats, Floats]:
        """Return the intercept and the slope per bandwidth at each point, by Newton's method."""
        u = self._u
        # The weights are rescaled to count effective rows, the unit of the penalty.
        kernel_totals = np.einsum("pb,b", self._kernel, self._weights)
        row_scale = kernel_totals / np.einsum("pb,b", self._kernel, self._squares)
        kernel = self._kernel * row_scale[:, None]
        totals = kernel * self._weights
        successes = kernel * group_weights
        mean = np.clip(successes.sum(axis=1) / totals.sum(axis=1), 1e-9, 1 - 1e-9)
        intercepts = np.log(mean / (1 - mean))
        slopes = np.zeros(len(u))
        for _ in range(NEWTON_STEP_COUNT):
            p = _compute_logistic(intercepts[:, None] + slopes[:, None] * u)
            residuals = successes - totals * p
            information = totals * p * (1 - p)
            score = residuals.sum(axis=1)
            slope_score = np.einsum("pb,pb->p", residuals, u) - SLOPE_PENALTY * slopes
            a = information.sum(axis=1) + 1e-9
            b = np.einsum("pb,pb->p", information, u)
            c = np.einsum("pb,pb,pb->p", information, u, u) + SLOPE_PENALTY
            steps = np.array([c * score - b * slope_score, a * slope_score - b * score])
            steps /= a * c - b * b
            steps /= np.maximum(np.abs(steps).max(axis=0) / 3, 1)  # a long step can diverge
            intercepts += steps[0]
            slopes += steps[1]
        return intercepts, slopes

    def _compute_quadratic_coefficients(self) -> Floats:
        """Return the local quadratic fit's coefficient of each bin's weighted sum at each point."""
        powers = self._u[:, None, :] ** np.arange(3)[:, None]
        moments = np.einsum("pib,pjb,pb->pij", powers, powers, self._kernel * self._weights)
        # With under three distinct values nearby, the ridge leaves a fit of lower degree.
        moments += 1e-6 * moments[:, :1, :1] * np.diag([0, 1, 1])
        return np.asarray(
            np.einsum("pi,pib->pb", np.linalg.inv(moments)[:, 0], powers) * self._kernel
        )

    def _estimate_design_effects(
        self, design: ClusterDesign, group_index: int, coefficients: Floats, fitted: Floats
    ) -> Floats:
        """Return the largest of 1, the design effect at each point, and the one over all points."""
        indices = np.arange(len(coefficients))
        probes = indices[::DESIGN_EFFECT_STRIDE]
        is_member = np.arange(len(self._samples))[:, None] == group_index
        features = coefficients[probes, None] * (is_member - fitted[probes, None])
        independent = np.einsum("pgb,gb", np.square(features), self._bins.squared_weights)
        # Each group has a further bin on each side, for its rows outside the window.
        features = np.pad(features, ((0, 0), (0, 0), (1, 1))).reshape(len(probes), -1)
        cells = np.arange(features.shape[1], dtype=float)
        variances = design.estimate_bin_covariance(cells, features).matrix.diagonal()
        ratios = variances / (independent + 1e-300)
        overall = np.average(ratios, weights=np.einsum("pb,b", self._kernel[probes], self._weights))
        return np.interp(indices, probes, np.maximum(ratios, max(overall, 1)))


def estimate_discrete_group_shares(
    samples: Sequence[Sample], values: Floats, level: float | None, is_simultaneous: bool
) -> Floats:
    """Return each sample's share of the rows at each of `values`, which are all that occur.

    The shape is (groups, 1, values), or (groups, 3, values) with limits at `level`. Simultaneous
    limits hold for one group at all values.
    """
    fractions = compute_weight_fractions(samples)
    bins = _bin_groups(samples, fractions, np.append(values, values[-1]))
    totals = bins.weights.sum(axis=0)
    shares = bins.weights / totals
    design = _pool_cluster_designs(samples, fractions, bins.edges)
    degrees_of_freedom = design.degrees_of_freedom if design else math.inf
    if not (level and degrees_of_freedom):
        return shares[:, None]
    inverse_sizes = np.tile(bins.squared_weights.sum(axis=0) / totals**2, (len(samples), 1))
    for index, p in enumerate(shares.T if design else ()):
        assert design
        # Each group has a further bin on each side of the values.
        is_at_value = np.arange(-1, len(values) + 1) == index
        features = np.kron((np.eye(len(samples)) - p[:, None]) / totals[index], is_at_value)
        cells = np.arange(features.shape[1], dtype=float)
        variances = design.estimate_bin_covariance(cells, features).matrix.diagonal()
        clustered = variances / np.maximum(p * (1 - p), 1e-12)
        inverse_sizes[:, index] = np.maximum(inverse_sizes[:, index], clustered)
    count = len(values) if is_simultaneous else 1
    limits = compute_score_limits(shares, inverse_sizes, level, degrees_of_freedom, count)
    return np.stack([shares, *limits], axis=1)


def compute_weight_fractions(samples: Sequence[Sample]) -> Floats:
    """Return each sample's fraction of the total weight of `samples`."""
    weights = np.array([sample.total_weight for sample in samples])
    return np.asarray(weights / weights.sum())


def _compute_logistic(logits: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-np.clip(logits, -30, 30))))


def _drop_short_runs(mask: np.ndarray, min_length: float) -> np.ndarray:
    """Return `mask` without its runs of fewer than `min_length` true values."""
    run_indices = np.cumsum(~mask)
    return np.asarray(mask & (np.bincount(run_indices, mask)[run_indices] >= min_length))


def _count_effective_rows(mask: np.ndarray, weights: Floats, squares: Floats) -> Floats:
    """Return Kish's (Σw)² / Σw² over the bins in each row of `mask`."""
    return np.asarray((mask * weights).sum(axis=1) ** 2 / ((mask * squares).sum(axis=1) + 1e-300))


def _bin_groups(samples: Sequence[Sample], fractions: Floats, edges: Floats) -> BinnedGroups:
    edges = np.append(edges[:-1], np.nextafter(edges[-1], np.inf))
    weights = []
    squares = []
    for sample, fraction in zip(samples, fractions, strict=True):
        factor = fraction / sample.n_effective
        counts = np.diff(sample.sum_weights_up_to(np.nextafter(edges, -np.inf)))
        weights.append(factor * counts)
        if sample.squared_weights is not None:
            cumulative = np.append(0, np.cumsum(sample.squared_weights))
            counts = np.diff(cumulative[sample.values.searchsorted(edges)])
        squares.append(factor**2 * counts)
    return BinnedGroups(edges, np.array(weights), np.array(squares))


def _pool_cluster_designs(
    samples: Sequence[Sample], fractions: Floats, edges: Floats
) -> ClusterDesign | None:
    """Return one design of all rows, whose values index their (group, bin); None if independent.

    The samples' own designs hold each group's size fixed, whereas a share varies with it.
    """
    tables = []
    for sample, fraction in zip(samples, fractions, strict=True):
        design = sample.design
        if not isinstance(design, ClusterDesign):
            return None
        # Variances depend only on each unit's weight in each bin, so those totals replace the rows.
        units, merged_indices = design.units.merged
        shape = (len(edges) + 1, len(units.strata))
        bins = edges.searchsorted(design.influence.values, "right")
        cells = bins * shape[1] + merged_indices[design.row_units]
        table = np.bincount(cells, design.influence.weights, shape[0] * shape[1])
        tables.append(fraction * table.reshape(shape))
    weights = np.concatenate(tables)
    values, row_units = np.nonzero(weights)
    return build_cluster_design(values.astype(float), weights[values, row_units], units, row_units)
