"""A binary tree over sorted values, whose nodes hold the centered moments of their block."""

import math
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import as_strided

from kdelib.core.arrays import CACHE_BATCH_SIZE, Floats, Indices, iter_batches
from kdelib.core.summation.compression import compute_block_moments, compute_centers_and_radii
from kdelib.core.summation.gauss_transform import BoxHierarchy

MAX_MOMENT_COUNT = 16
"""The terms in a node's Taylor series. Each profile's `max_block_radius` is matched to it."""
POLYNOMIAL_MOMENT_COUNT = 6
"""The terms that the common polynomial kernels need, up to the biweight's integral."""
MAX_SINGLE_LEAF_SIZE = 96
"""Up to this many values, a direct sum on a typical grid costs no more than building a tree."""
SUBBLOCK_SIZE = 16
"""Selecting a subblock costs as much as summing a few values, so smaller ones gain nothing."""
TAYLOR_TOLERANCE = 4e-15
"""For every kernel, Taylor term k is negligible once (radius / h)^k is this small."""


class Blocks:
    """Sorted `values` and their `weights`, partitioned into `count` blocks of `size` values.

    The last block is padded by overlapping the previous one, with weight 0 on the overlap.
    """

    def __init__(self, values: Floats, weights: Floats | None, size: int) -> None:
        self._values = values
        self._weights = weights
        self.size = size
        self.count = -(-len(values) // size)
        self._overlap_size = -len(values) % size

    def get_bounds(self, indices: Indices) -> tuple[Floats, Floats]:
        """Return the minimum and the maximum of each block in `indices`."""
        starts = self._get_starts(indices)
        return self._values.take(starts), self._values.take(starts + (self.size - 1))

    def get_values(self, indices: Indices | slice) -> Floats:
        """Return one row of values per block in `indices`, or one to broadcast. Do not mutate."""
        return self._get_rows(self._values, indices)

    def get_weights(self, indices: Indices | slice) -> Floats:
        """Return one row of weights per block in `indices`, or one to broadcast. Do not mutate."""
        blocks = np.arange(indices.start, indices.stop) if isinstance(indices, slice) else indices
        padded_rows = np.flatnonzero(blocks == self.count - 1) if self._overlap_size else ()
        if self._weights is None:
            weights = np.ones((len(blocks) if len(padded_rows) else 1, self.size))
        else:
            weights = self._get_rows(self._weights, indices)
        if len(padded_rows):
            weights[padded_rows, : self._overlap_size] = 0
        return weights

    def _get_starts(self, indices: Indices) -> Indices:
        return np.minimum(indices * self.size, len(self._values) - self.size)

    def _get_rows(self, array: Floats, indices: Indices | slice) -> Floats:
        if self.count == 1:
            return array[None]
        if isinstance(indices, slice):
            if indices.stop * self.size <= len(array):  # contiguous blocks need no copy
                view = array[indices.start * self.size : indices.stop * self.size]
                return view.reshape(-1, self.size)
            indices = np.arange(indices.start, indices.stop)
        windows = as_strided(array, (len(array) - self.size + 1, self.size), array.strides * 2)
        return windows[self._get_starts(indices)]


class MomentTree:
    """The tree of sorted `values` with optional `weights`, built lazily.

    Nodes are indexed level by level, leaves first. A level's unpaired last node has no parent.
    """

    def __init__(self, values: Floats, weights: Floats | None) -> None:
        self.values = values
        self.weights = weights
        self.total_weight = float(len(values) if weights is None else weights.sum())
        self._leaf_size = _choose_leaf_size(len(values))
        self.leaf_count = -(-len(values) // self._leaf_size)
        self._moments_by_min_h: dict[float, Floats] = {}

    @cached_property
    def box_hierarchy(self) -> BoxHierarchy:
        """The same values in Gauss transform boxes, which are faster for the Gaussian kernel."""
        return BoxHierarchy(self.values, self.weights)

    @cached_property
    def _leaves(self) -> Blocks:
        return Blocks(self.values, self.weights, self._leaf_size)

    @cached_property
    def subblocks(self) -> Blocks:
        """Subdivisions of the leaves. In sparse data, a kernel may overlap only some of them."""
        size = self._leaf_size if self.leaf_count == 1 else min(self._leaf_size, SUBBLOCK_SIZE)
        return Blocks(self.values, self.weights, size)

    @cached_property
    def leaf_bounds(self) -> tuple[Floats, Floats]:
        """Each leaf's minimum and maximum."""
        return self._leaves.get_bounds(np.arange(self.leaf_count))

    @cached_property
    def _level_starts(self) -> Indices:
        """The index of each level's first node, then the node count."""
        return np.cumsum([0, *(self.leaf_count >> np.arange(self.leaf_count.bit_length()))])

    @cached_property
    def _left_children(self) -> Indices:
        """The index of each node's left child; -1 for a leaf."""
        starts = self._level_starts
        children_by_level = (
            starts[level] + 2 * np.arange(starts[level + 2] - starts[level + 1])
            for level in range(len(starts) - 2)
        )
        return np.concatenate([np.full(self.leaf_count, -1), *children_by_level])

    @cached_property
    def centers_and_radii(self) -> tuple[Floats, Floats]:
        """Each node's center and radius."""
        leaf_lower, leaf_upper = self.leaf_bounds
        spans = [1 << level for level in range(self.leaf_count.bit_length())]
        lower = np.concatenate([leaf_lower[::span][: self.leaf_count // span] for span in spans])
        upper = np.concatenate([leaf_upper[span - 1 :: span] for span in spans])
        return compute_centers_and_radii(lower, upper)

    @cached_property
    def cumulative_leaf_weights(self) -> Floats:
        """The total weight before each leaf, then the grand total."""
        sums = np.cumsum(self.get_moments(1)[0, : self.leaf_count], dtype=np.longdouble)
        return np.concatenate([[0.0], sums[:-1].astype(float), [self.total_weight]])

    def get_moments(self, moment_count: int = MAX_MOMENT_COUNT, h: float = math.inf) -> Floats:
        """Return at least `moment_count` rows; row k has each node's Σ w ((X - center) / radius)^k.

        Moments of narrow nodes that are negligible at `h` may be 0. No row depends on a higher
        one, so results do not depend on earlier calls.
        """
        min_h = self._min_typical_h if h >= self._min_typical_h else 0.0
        if len(self._moments_by_min_h.get(min_h, ())) < moment_count:
            is_low_order = moment_count <= POLYNOMIAL_MOMENT_COUNT
            row_count = POLYNOMIAL_MOMENT_COUNT if is_low_order else MAX_MOMENT_COUNT
            self._moments_by_min_h[min_h] = self._compute_moments(row_count, min_h)
        return self._moments_by_min_h[min_h]

    @cached_property
    def _min_typical_h(self) -> float:
        """64 median leaf widths, which is below nearly every useful h.

        At larger h, narrow nodes need fewer moments. That saves time only with many leaves.
        """
        lower, upper = self.leaf_bounds
        widths = np.sort((upper - lower)[::16])
        return 0.0 if self.leaf_count < 2048 else float(64 * widths[len(widths) // 2])

    def _compute_moments(self, moment_count: int, min_h: float) -> Floats:
        moments = np.zeros((moment_count, self._level_starts[-1]))
        centers, radii = self.centers_and_radii

        def get_required_rows(nodes: slice) -> Floats:
            """Return a view of the rows of `moments` that `nodes` need for any h >= `min_h`."""
            max_radius = radii[nodes].max()
            if max_radius >= min_h / 2:
                return moments
            log_ratio = math.log(max_radius) - math.log(min_h)
            return moments[: max(3, math.ceil(math.log(TAYLOR_TOLERANCE) / log_ratio))]

        for leaves in iter_batches(0, self.leaf_count, CACHE_BATCH_SIZE // self._leaf_size):
            compute_block_moments(
                self._leaves.get_values(leaves),
                self._leaves.get_weights(leaves),
                centers[leaves],
                radii[leaves],
                out=get_required_rows(leaves)[:, leaves],
            )
        for start, stop in pairwise(self._level_starts[1:].tolist()):
            for parents in iter_batches(start, stop, CACHE_BATCH_SIZE // MAX_MOMENT_COUNT // 2):
                first_child = self._left_children[parents.start]
                children = slice(first_child, first_child + 2 * (parents.stop - parents.start))
                self._merge_moments(get_required_rows(parents), children, parents)
        return moments

    def _merge_moments(self, moments: Floats, children: slice, parents: slice) -> None:
        """Translate the moments of `children` to the centers and radii of `parents`, and sum."""
        centers, radii = self.centers_and_radii
        parent_radii = radii[parents].repeat(2)
        shifts = (centers[children] - centers[parents].repeat(2)) / parent_radii
        radius_ratios = radii[children] / parent_radii
        translated = np.empty((len(moments), len(shifts)))
        translated[0] = 1
        for previous_row, row in pairwise(translated):
            np.multiply(previous_row, radius_ratios, out=row)
        translated *= moments[:, children]
        for power in range(1, len(translated)):  # binomial expansion, by Pascal's triangle
            translated[power:] += shifts * translated[power - 1 : -1]
        np.add(translated[:, ::2], translated[:, 1::2], out=moments[:, parents])

    def find_covering_nodes(
        self, starts: Indices, stops: Indices, max_radius: float
    ) -> tuple[Indices, Indices]:
        """Partition each leaf range [`starts`, `stops`) into nodes; return (range index, node).

        Only leaves may exceed `max_radius`.
        """
        # On each level, a range takes an end node only if it excludes that node's sibling.
        levels = np.arange(int((stops - starts).max()).bit_length())[:, None]
        lower = -(-starts >> levels)
        upper = stops >> levels
        nonempty_mask = lower < upper
        left_levels, left_ranges = np.nonzero(nonempty_mask & (lower & 1 == 1))
        right_levels, right_ranges = np.nonzero(nonempty_mask & (upper & 1 == 1))
        left_nodes = self._level_starts[left_levels] + lower[left_levels, left_ranges]
        right_nodes = self._level_starts[right_levels] + upper[right_levels, right_ranges] - 1
        range_indices = np.concatenate([left_ranges, right_ranges])
        nodes = np.concatenate([left_nodes, right_nodes])
        accepted_range_indices = []
        accepted_nodes = []
        wide_mask = self.centers_and_radii[1] > max_radius
        wide_mask[: self.leaf_count] = False
        while True:
            split_mask = wide_mask.take(nodes)
            accepted = np.flatnonzero(~split_mask)
            accepted_range_indices.append(range_indices.take(accepted))
            accepted_nodes.append(nodes.take(accepted))
            if len(accepted) == len(nodes):
                return np.concatenate(accepted_range_indices), np.concatenate(accepted_nodes)
            parents = np.flatnonzero(split_mask)
            parent_ranges = range_indices.take(parents)
            left_children = self._left_children.take(nodes.take(parents))
            range_indices = np.concatenate([parent_ranges, parent_ranges])
            nodes = np.concatenate([left_children, left_children + 1])

    def find_overlapping_subblocks(
        self, leaves: Indices, lower: Floats, upper: Floats
    ) -> tuple[Indices, Indices]:
        """Return (i, subblock) for the subblocks of `leaves[i]` that overlap [lower, upper][i]."""
        count_per_leaf = self._leaf_size // self.subblocks.size
        subblocks = leaves[:, None] * count_per_leaf + np.arange(count_per_leaf)
        minima, maxima = self.subblocks.get_bounds(subblocks)
        overlap_mask = (maxima >= lower[:, None]) & (minima <= upper[:, None])
        flat_indices = np.flatnonzero(overlap_mask & (subblocks < self.subblocks.count))
        return flat_indices // count_per_leaf, subblocks.take(flat_indices)


def _choose_leaf_size(value_count: int) -> int:
    """Return about √n / 8: small leaves speed up evaluation, and large ones construction."""
    if value_count <= MAX_SINGLE_LEAF_SIZE:
        return value_count
    return int(min(max(2 ** round(math.log2(value_count) / 2 - 3), 8), 128))
