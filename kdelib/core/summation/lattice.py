"""Evenly spaced evaluation points that cover the data and skip its gaps."""

import numpy as np

from kdelib.core.arrays import REAL_LINE, Floats, Interval, expand_ranges
from kdelib.core.summation.tree import MomentTree

MAX_FULL_SCAN_SIZE = 100_000
"""With more values, gaps are first located among every `COARSE_SCAN_STRIDE`th value."""
COARSE_SCAN_STRIDE = 256


class Lattice:
    """Points `step` apart that extend `margin` beyond every value of `tree`, within `window`."""

    def __init__(
        self, tree: MomentTree, step: float, margin: float, window: Interval = REAL_LINE
    ) -> None:
        self._step = step
        self._window = window
        lower, upper = window
        self.cluster_minima, self.cluster_maxima = _find_clusters(
            tree.values, 2 * margin + 4 * step
        )
        self._first_steps = np.floor(np.maximum(-margin, lower - self.cluster_minima) / step) - 1
        last_steps = (
            np.ceil((np.minimum(self.cluster_maxima + margin, upper) - self.cluster_minima) / step)
            + 1
        )
        self._cluster_sizes = np.maximum(last_steps - self._first_steps + 1, 0)
        self.point_count = float(self._cluster_sizes.sum())

    def build_points(self, phase: float = 0.0) -> Floats:
        """Return the points, shifted by `phase` steps."""
        sizes = self._cluster_sizes.astype(np.intp)
        steps = np.arange(self.point_count) + (self._first_steps - (sizes.cumsum() - sizes)).repeat(
            sizes
        )
        points = self.cluster_minima.repeat(sizes) + (steps + phase) * self._step
        lower, upper = self._window
        return points[(points >= lower) & (points <= upper)]


def _find_clusters(values: Floats, max_gap: float) -> tuple[Floats, Floats]:
    """Split sorted `values` at gaps above `max_gap`; return each cluster's minimum and maximum."""
    if len(values) > MAX_FULL_SCAN_SIZE:
        # Only a block that is wider than `max_gap` can contain such a gap.
        edges = np.append(np.arange(0, len(values) - 1, COARSE_SCAN_STRIDE), len(values) - 1)
        wide_blocks = np.flatnonzero(np.diff(values[edges]) > max_gap)
        _, candidates = expand_ranges(edges[wide_blocks], edges[wide_blocks + 1])
        gap_indices = candidates[values[candidates + 1] - values[candidates] > max_gap]
    else:
        gap_indices = (values[1:] - values[:-1] > max_gap).nonzero()[0]
    minima = np.concatenate([values[:1], values[gap_indices + 1]])
    return minima, np.concatenate([values[gap_indices], values[-1:]])
