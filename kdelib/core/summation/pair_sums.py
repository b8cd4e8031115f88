"""Gaussian sums over all pairs of values, from which the bandwidth selectors are computed.

The pairwise distances are compressed once to weighted Chebyshev nodes. A sum then costs a few
hundred terms at any sample size, and a distant outlier costs one box. A small sample has so few
pairs that its distances are used as they are.
"""

import math
from collections.abc import Sequence
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from kdelib.core.arrays import EPSILON, Floats, Indices
from kdelib.core.kernels import GAUSSIAN_PEAK
from kdelib.core.summation.gauss_transform import (
    BOX_MOMENT_COUNT,
    DISTANCE_BASIS,
    MAX_BOX_WIDTH,
    BoxHierarchy,
    compute_box_width,
    get_distance_coefficients,
)
from kdelib.core.summation.tree import MomentTree

MAX_DERIVATIVE_ORDER = 14
"""The order from which isj starts."""
TRUNCATION_RADIUS = 9
"""In bandwidths. There the derivative of `MAX_DERIVATIVE_ORDER` is 1e-10 of its peak."""
OCTAVES_PER_TABLE = 2
"""One distance table serves this many doublings of h. A table for more takes longer to build."""
TABLE_RADIUS = math.ceil(TRUNCATION_RADIUS * 2**OCTAVES_PER_TABLE / MAX_BOX_WIDTH)
"""In boxes: the truncation radius at the largest h that a table serves."""
MAX_DIRECT_VALUE_COUNT = 96
"""Up to this many values, listing all pairs was measured to be faster than compressing them."""
MIN_UNIFORM_H = 1.3
"""In periods. Above it a wrapped Gaussian is uniform to 1e-14; below it a box fits in a period."""


class _DistanceTable(NamedTuple):
    squared_distances: Floats
    """Of the nodes (Chebyshev nodes, or the pairs themselves), in box widths."""
    weighted_powers: Floats
    """Row k holds `squared_distances`^k times each node's fraction of all pairs."""
    node_counts: Sequence[int]
    """Item k is the number of leading nodes that cover the distances up to k boxes."""
    same_box_fraction: float


class PairSums:
    """Sums over pairs of the values in `tree`. With `period`, periodic images are paired too."""

    def __init__(self, tree: MomentTree, period: float | None = None) -> None:
        self._tree = tree
        self._period = period
        self._tables_by_width: dict[float, _DistanceTable] = {}

    @cached_property
    def _box_hierarchy(self) -> BoxHierarchy:
        if not self._period:
            return self._tree.box_hierarchy
        # In units of the period, an integer number of boxes covers the circle.
        return BoxHierarchy(self._tree.values / self._period, self._tree.weights)

    def compute_mean(self, h: float, order: int) -> float:
        """Return the weighted mean over all i, j of even derivative `order` of φ((Xi - Xj) / h)."""
        if self._period:
            h = h / self._period
            if h > MIN_UNIFORM_H:
                return h if order == 0 else self._compute_first_harmonic(h, order)
        width = compute_box_width(h, OCTAVES_PER_TABLE)
        if width not in self._tables_by_width:
            is_small = len(self._tree.values) <= MAX_DIRECT_VALUE_COUNT and not self._period
            build_table = self._build_direct_table if is_small else self._build_compressed_table
            self._tables_by_width[width] = build_table(width)
        table = self._tables_by_width[width]
        node_count = table.node_counts[min(math.ceil(TRUNCATION_RADIUS * h / width), TABLE_RADIUS)]
        hermite = _get_hermite_coefficients(order)
        factor = -0.5 * (width / h) ** 2
        exponentials = np.exp(factor * table.squared_distances[:node_count])
        sums = np.vecdot(table.weighted_powers[: len(hermite), :node_count], exponentials).tolist()
        mean = sum(hermite[power] * factor**power * total for power, total in enumerate(sums))
        # Up to its sign this is the integral of a square, so rounding must not change the sign.
        return (
            GAUSSIAN_PEAK * hermite[0] * max(mean / hermite[0], EPSILON * table.same_box_fraction)
        )

    def _compute_first_harmonic(self, h: float, order: int) -> float:
        """Return the first Fourier term of `compute_mean`, for `h` in periods and `order` > 0."""
        phasors = np.exp(1j * math.tau / (self._period or 1) * self._tree.values)
        resultant = abs(np.average(phasors, weights=self._tree.weights))
        frequency = math.tau * h
        magnitude = 2 * h * resultant**2 * math.exp(order * math.log(frequency) - frequency**2 / 2)
        return (-1) ** (order // 2) * max(float(magnitude), EPSILON)

    def exceeds_box_count(self, max_count: int, h: float) -> bool:
        """Return whether the values may occupy more than `max_count` boxes of width `h`."""
        width = h / (self._period or 1)
        return self._box_hierarchy.compressed_sample.exceeds_box_count(max_count, width)

    @cached_property
    def _sorted_pairs(self) -> tuple[Floats, Floats]:
        """The ascending distances and their fractions of all pairs. The first is that of i = j."""
        values = self._tree.values
        weights = np.ones(len(values)) if self._tree.weights is None else self._tree.weights
        weights = weights / self._tree.total_weight
        first, second = _get_pair_indices(len(values))
        distances = values[second] - values[first]
        order = distances.argsort()
        fractions = (2 * weights[first] * weights[second])[order]
        return np.append(0.0, distances[order]), np.append(weights @ weights, fractions)

    def _build_direct_table(self, width: float) -> _DistanceTable:
        distances, fractions = self._sorted_pairs
        node_counts = distances.searchsorted(width * np.arange(TABLE_RADIUS + 1), "right").tolist()
        squared_distances = np.square(distances[: node_counts[-1]] / width)
        powers = np.empty((MAX_DERIVATIVE_ORDER // 2 + 1, len(squared_distances)))
        powers[0] = fractions[: node_counts[-1]]
        for power in range(1, len(powers)):
            np.multiply(powers[power - 1], squared_distances, out=powers[power])
        return _DistanceTable(squared_distances, powers, node_counts, float(fractions[0]))

    def _build_compressed_table(self, width: float) -> _DistanceTable:
        boxes = self._box_hierarchy.get_boxes(width)
        radius = TABLE_RADIUS
        # The values span less than a period, so images at lower shifts precede every box.
        period_shifts = range(-2, math.ceil(radius * width) + 2) if self._period else [0]
        products = np.zeros((radius + 1, BOX_MOMENT_COUNT, BOX_MOMENT_COUNT))
        for shift in period_shifts:  # pair each box with itself and the next `radius` boxes
            ids = boxes.ids - shift / width
            start = int(ids.searchsorted(boxes.ids[0] - radius))
            stop = int(ids.searchsorted(boxes.ids[-1], "right"))
            for batch, windows in boxes.iter_windows(ids[start:stop], 0, radius):
                moments_by_offset = windows.T.reshape(radius + 1, BOX_MOMENT_COUNT, -1)
                products += moments_by_offset @ boxes.moments[start:stop][batch]
        products[1:] *= 2  # count (j, i) as well as (i, j)
        products /= self._tree.total_weight**2
        chebyshev_moments = products.reshape(radius + 1, -1) @ get_distance_coefficients().T
        pair_fractions = chebyshev_moments @ DISTANCE_BASIS.values_to_series.T
        powers = _get_squared_distance_powers(radius)
        node_counts = range(
            DISTANCE_BASIS.node_count, powers.shape[1] + 1, DISTANCE_BASIS.node_count
        )
        weighted_powers = powers * pair_fractions.ravel()
        return _DistanceTable(powers[1], weighted_powers, node_counts, float(products[0, 0, 0]))


@cache
def _get_pair_indices(value_count: int) -> tuple[Indices, ...]:
    return np.triu_indices(value_count, 1)


@cache
def _get_squared_distance_powers(radius: int) -> Floats:
    """Return a matrix whose row k is the kth power of each node's squared distance, in boxes."""
    squared_distances = np.square(np.arange(radius + 1)[:, None] + DISTANCE_BASIS.nodes).ravel()
    return squared_distances ** np.arange(MAX_DERIVATIVE_ORDER // 2 + 1)[:, None]


@cache
def _get_hermite_coefficients(order: int) -> list[float]:
    """Return even derivative `order` of φ, over φ, as a polynomial in -u²/2; lowest power first."""
    degree = order // 2
    return [
        (-1.0) ** degree * math.comb(degree, k) * 2**k * math.prod(range(2 * k + 1, order, 2))
        for k in range(degree + 1)
    ]
