"""Compression of blocks of sorted values to their moments, and to weighted Chebyshev nodes.

On a short interval a smooth function equals, to rounding error, its interpolating polynomial at a
few Chebyshev nodes. Its sum over any number of values there is thus a weighted sum over the nodes,
with weights that follow from the values' moments.

With m nodes on a radius of r bandwidths, a Gaussian's error relative to its peak is at most
2 (r / 2)^m / (2 × 4 × ... × m). The node counts and widths in this package follow from that bound.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kdelib.core.arrays import CACHE_BATCH_SIZE, EPSILON, MIN_NORMAL_FLOAT, Floats, iter_batches

MAX_COMPRESSED_RADIUS = 0.11
"""The largest block radius, in box widths, at which `BLOCK_BASIS` is accurate to 1e-14."""
MAX_BLOCK_SIZE = 4096
"""BLAS would split a much longer dot product among threads, whose count would affect rounding."""
MIN_COMPRESSED_SAMPLE_SIZE = 12_000
"""Below this many values, compression was measured to cost more than it saves."""


class ChebyshevBasis:
    """Interpolation at `node_count` Chebyshev nodes on [-1, 1], along the last axis.

    Conversions between node values and powers go through the Chebyshev series, because a single
    matrix would have huge entries that cancel and lose precision.
    """

    def __init__(self, node_count: int) -> None:
        self.node_count = node_count
        angles = np.pi * (np.arange(node_count)[::-1] + 0.5) / node_count
        self.nodes = np.cos(angles)
        self.values_to_series = np.cos(angles[:, None] * np.arange(node_count)) * (2 / node_count)
        """The matrix from a function's values at the nodes to its Chebyshev coefficients."""
        self.values_to_series[:, 0] /= 2
        self._series_to_powers = np.eye(node_count)
        for degree in range(2, node_count):
            second_previous, previous = self._series_to_powers[degree - 2 : degree]
            self._series_to_powers[degree] = 2 * np.roll(previous, 1) - second_previous

    def fit_polynomial(self, node_values: Floats) -> Floats:
        """Return the coefficients, lowest power first, that interpolate `node_values`."""
        return node_values @ self.values_to_series @ self._series_to_powers

    def compute_node_weights(self, moments: Floats) -> Floats:
        """Return the node weights that reproduce `moments`, the sums Σ w t^k."""
        return moments @ self._series_to_powers.T @ self.values_to_series.T


BLOCK_BASIS = ChebyshevBasis(12)


def compute_centers_and_radii(lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    """Return centers and positive radii that cover [`lower`, `upper`] despite rounding error."""
    centers = (lower + upper) / 2
    return centers, np.maximum(np.maximum(upper - centers, centers - lower), MIN_NORMAL_FLOAT)


def compute_block_moments(
    values: Floats, weights: Floats | None, centers: Floats, radii: Floats, out: Floats
) -> None:
    """Set `out[k, i]` to Σ w ((X - `centers[i]`) / `radii[i]`)^k over row i of `values`."""
    block_size = values.shape[1]
    with np.errstate():  # restores the buffer size on exit
        # With a buffer longer than a row, NumPy first copies the columns, at twice the cost.
        np.setbufsize(block_size if block_size >= 128 else np.getbufsize())
        t = values - centers[:, None]
        t *= 1 / radii[:, None]
    t_squared = np.square(t)
    buffer = np.empty_like(t)
    out[0] = block_size if weights is None else weights.sum(axis=1)
    weighted_even_power = np.ones(block_size) if weights is None else weights
    # A dot product multiplies two powers as it sums, which halves the number of passes.
    for power in range(1, len(out)):
        if power == 3 and weights is None:
            weighted_even_power = t_squared
        elif power > 2 and power % 2:
            weighted_even_power = np.multiply(weighted_even_power, t_squared, out=buffer)
        np.vecdot(weighted_even_power, t if power % 2 else t_squared, out=out[power])


class WeightedPoints(NamedTuple):
    """Ascending points `anchors` + `offsets`, kept apart as the sum rounds at huge magnitudes."""

    anchors: Floats
    offsets: Floats | float
    weights: Floats | float


class CompressedSample:
    """Sorted `values` in equal blocks, each with Chebyshev node weights, plus a remainder."""

    def __init__(self, values: Floats, weights: Floats | None) -> None:
        self._values = values
        self._weights = weights
        # Larger blocks give fewer nodes, but more values in blocks too wide to compress. Near
        # √(n / 6), both are a few percent of a normal sample at its typical h.
        self._block_size = min(2 ** round(math.log2(len(values) / 6 + 1) / 2), MAX_BLOCK_SIZE)
        is_large = len(values) >= MIN_COMPRESSED_SAMPLE_SIZE
        self._block_count = len(values) // self._block_size if is_large else 0
        self._remainder = slice(self._block_count * self._block_size, None)
        if self._block_count:
            self._compress_blocks()

    def _reshape_to_blocks(self, array: Floats) -> Floats:
        return array[: self._remainder.start].reshape(self._block_count, self._block_size)

    def _compress_blocks(self) -> None:
        values = self._reshape_to_blocks(self._values)
        self._centers, self._radii = compute_centers_and_radii(values[:, 0], values[:, -1])
        moments = np.empty((BLOCK_BASIS.node_count, self._block_count))
        for batch in iter_batches(0, self._block_count, CACHE_BATCH_SIZE // self._block_size):
            weights = None
            if self._weights is not None:
                weights = self._reshape_to_blocks(self._weights)[batch]
            compute_block_moments(
                values[batch], weights, self._centers[batch], self._radii[batch], moments[:, batch]
            )
        # BLAS keeps products of this size on one thread, whatever the core count.
        batches = iter_batches(0, self._block_count, 1024)
        self._node_weights = np.vstack(
            [BLOCK_BASIS.compute_node_weights(moments.T[batch]) for batch in batches]
        )

    def exceeds_box_count(self, max_count: int, box_width: float) -> bool:
        """Return whether the values may occupy more than `max_count` boxes of `box_width`."""
        if len(self._values) <= max_count:
            return False
        box_counts = np.minimum(2 * self._radii, self._block_size * box_width) / box_width + 1
        return bool(box_counts.sum() > max_count)

    def iter_points(self, box_width: float, batch_size: int) -> Iterator[WeightedPoints]:
        """Yield batches of about `batch_size` points, equivalent to the sample at `box_width`."""
        values = self._values[self._remainder]
        weights = None if self._weights is None else self._weights[self._remainder]
        for batch in iter_batches(0, len(values), batch_size):
            yield WeightedPoints(values[batch], 0.0, 1.0 if weights is None else weights[batch])
        if not self._block_count:
            return
        # In a block only a few hundred ULPs wide, rounding could move a node out of it or its box.
        resolved_mask = self._radii > 1000 * EPSILON * np.abs(self._centers)
        narrow_mask = resolved_mask & (self._radii <= MAX_COMPRESSED_RADIUS * box_width)
        narrow_indices = np.flatnonzero(narrow_mask)
        for batch in iter_batches(0, len(narrow_indices), batch_size // BLOCK_BASIS.node_count):
            indices = narrow_indices[batch]
            offsets = self._radii[indices, None] * BLOCK_BASIS.nodes
            anchors = self._centers[indices].repeat(BLOCK_BASIS.node_count)
            yield WeightedPoints(anchors, offsets.ravel(), self._node_weights[indices].ravel())
        wide_indices = np.flatnonzero(~narrow_mask)
        for batch in iter_batches(0, len(wide_indices), max(batch_size // self._block_size, 1)):
            indices = wide_indices[batch]
            block_values = self._reshape_to_blocks(self._values)[indices].ravel()
            block_weights: Floats | float = 1.0
            if self._weights is not None:
                block_weights = self._reshape_to_blocks(self._weights)[indices].ravel()
            yield WeightedPoints(block_values, 0.0, block_weights)
