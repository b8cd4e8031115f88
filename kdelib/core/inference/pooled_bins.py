"""Several samples in common bins, so that the cost of comparing them is independent of n."""

from typing import NamedTuple

import numpy as np

from kdelib.core.arrays import Floats, sort_unique
from kdelib.core.designs.design import Design
from kdelib.core.samples.sample import Sample
from kdelib.core.scales import Scale

MAX_CUT_POINT_COUNT = 1024
"""The samples divide this number equally. One with more values is cut at its quantiles."""


class PooledBins(NamedTuple):
    """Samples in the same ordered bins. Tied values are never split between bins."""

    designs: tuple[Design, ...]
    lower_edges: Floats
    """The smallest x of each bin."""
    midpoints: Floats
    fractions: Floats
    """Shape (samples, bins): the fraction of each sample's weight in each bin."""
    squared_weights: Floats
    """The same shape: the sum of the rows' squared fractions. A sample's total is 1/n_effective."""

    @property
    def sample_sizes(self) -> Floats:
        """The effective n of each sample."""
        return np.asarray(1 / self.squared_weights.sum(axis=1))

    def pool_fractions(self, sample_weights: Floats) -> Floats:
        """Return each bin's fraction of the mixture of the samples with `sample_weights`."""
        return np.asarray(np.einsum("g,gk", sample_weights / sample_weights.sum(), self.fractions))

    def map_to_scale(self, scale: Scale) -> "PooledBins":
        """Map the midpoints to the y of `scale`. An infinite y, like ln 0, takes the nearest."""
        if scale.period:
            return self._unwrap_circle(scale.period)
        y = scale.to_y(self.midpoints)
        finite_y = y[np.isfinite(y)]
        if not len(finite_y):
            return self
        return self._replace(midpoints=y.clip(finite_y[0], finite_y[-1]))

    def _unwrap_circle(self, period: float) -> "PooledBins":
        """Cut the circle opposite the pooled mean direction, so that the origin has no effect."""
        pooled = (self.fractions / self.squared_weights.sum(axis=1, keepdims=True)).sum(axis=0)
        phases = self.midpoints / period
        mean_phase = np.angle((pooled * np.exp(2j * np.pi * phases)).sum()) / (2 * np.pi)
        phases = (phases - mean_phase + 0.5) % 1
        order = np.argsort(phases, kind="stable")
        return self._replace(midpoints=phases * period).select_bins(order)

    def select_bins(self, indices: np.ndarray) -> "PooledBins":
        """Return the bins at `indices`, which may be a mask."""
        return PooledBins(
            self.designs,
            self.lower_edges[indices],
            self.midpoints[indices],
            self.fractions[:, indices],
            self.squared_weights[:, indices],
        )


def compute_midranks(fractions: Floats) -> Floats:
    """Return the cdf at the middle of each bin, from the bins' `fractions` along the last axis."""
    return np.asarray(np.cumsum(fractions, axis=-1) - fractions / 2)


def bin_samples(*samples: Sample) -> PooledBins:
    """Bin `samples` jointly: one bin per cut point, which may be a large tie, and one per gap."""
    max_count = MAX_CUT_POINT_COUNT // len(samples)
    cut_points = sort_unique(
        np.concatenate([_select_cut_points(sample, max_count) for sample in samples])
    )
    sums = [_sum_weights_by_bin(sample, cut_points) for sample in samples]
    fractions, squared_weights = np.stack(sums, axis=1)
    edges = np.repeat(cut_points, 2)
    midpoints = (edges[1:] + edges[:-1]) / 2
    lower_edges = edges[:-1].copy()
    lower_edges[1::2] = np.nextafter(cut_points[:-1], np.inf)
    designs = tuple(sample.design for sample in samples)
    bins = PooledBins(designs, lower_edges, midpoints, fractions, squared_weights)
    return bins.select_bins(fractions.sum(axis=0) > 0)


def _select_cut_points(sample: Sample, max_count: int) -> Floats:
    if len(sample.values) <= max_count:
        return sample.values
    ranks = np.linspace(0, sample.n_effective, max_count + 1)[1:-1]
    if sample.weights is None:
        indices = ranks.astype(np.intp)
    else:
        indices = sample.cumulative_weights.searchsorted(ranks) - 1
    return sample.values[np.concatenate([[0], indices, [-1]])]


def _sum_weights_by_bin(sample: Sample, cut_points: Floats) -> Floats:
    """Return the sums of the normalised weights and of their squares, with shape (2, bin count)."""
    starts = sample.values.searchsorted(cut_points)
    stops = sample.values.searchsorted(cut_points, "right")
    edge_indices = np.column_stack([starts, stops]).ravel()
    weights = np.diff(
        edge_indices if sample.weights is None else sample.cumulative_weights[edge_indices]
    )
    squared_weights = weights
    if sample.squared_weights is not None:
        squared_weights = np.diff(
            np.concatenate([[0.0], np.cumsum(sample.squared_weights)])[edge_indices]
        )
    return np.array([weights / sample.n_effective, squared_weights / sample.n_effective**2])
