"""Exact kernel sums on the real line, between reflecting bounds, and on a circle.

The Gaussian uses the fast Gauss transform, and other kernels traverse the moment tree. A narrow
node within one smooth piece of the kernel contributes a Taylor series in its moments; other leaves
are summed directly. Each x has its own summation order, so its result is independent of other x.
"""

import math

import numpy as np

from kdelib.core.arrays import (
    CACHE_BATCH_SIZE,
    EPSILON,
    REAL_LINE,
    Floats,
    Indices,
    Interval,
    expand_ranges,
    iter_batches,
)
from kdelib.core.kernels import CDF_ORDER, GAUSSIAN, Kernel
from kdelib.core.summation.gauss_transform import compute_box_width
from kdelib.core.summation.tree import MAX_MOMENT_COUNT, Blocks, MomentTree

TARGET_BATCH_SIZE = 2048
NODE_BATCH_SIZE = 12_000
"""Both keep temporary arrays in the CPU cache."""
NOISE_THRESHOLD = 1e-13
"""A mean below this may be only the rounding error of a box's polynomial."""
QUADRATURE_NODE_COUNT = 24
"""Many images of the data are summed by Gaussian quadrature with this many nodes."""
MAX_RELATIVE_H = 1e7
"""In domain widths. This h gives a uniform estimate; a larger one only adds rounding error."""


def compute_kernel_mean(
    tree: MomentTree, kernel: Kernel, h: float, x: Floats, order: int = 0
) -> Floats:
    """Return Σ w k((x - X) / h) / Σ w at each `x`, over the values X and weights w of `tree`.

    `order` selects a derivative of k, or its integral if it is `CDF_ORDER`.
    """
    if kernel is GAUSSIAN and tree.leaf_count > 1:
        box_width = compute_box_width(h)
        if not tree.box_hierarchy.exceeds_box_limit(box_width):
            boxes = tree.box_hierarchy.get_boxes(box_width)
            means = boxes.compute_sums(h, x, order) / tree.total_weight
            return means if order == CDF_ORDER else _zero_outside_support(tree, means, x, h)
    sums = np.empty(len(x))
    with np.errstate(over="ignore"):  # an infinite distance is just outside the support
        for batch in iter_batches(0, len(x), TARGET_BATCH_SIZE):
            sums[batch] = _sum_over_tree(tree, kernel, h, x[batch], order)
    return sums / tree.total_weight


def compute_reflected_mean(
    tree: MomentTree, kernel: Kernel, h: float, x: Floats, bounds: Interval, order: int = 0
) -> Floats:
    """Apply `compute_kernel_mean` to the data and all its reflections, for `x` within `bounds`."""
    if bounds == REAL_LINE:
        return compute_kernel_mean(tree, kernel, h, x, order)
    lower, upper = bounds
    max_h = MAX_RELATIVE_H * (upper - lower)
    if h > max_h:
        means = compute_reflected_mean(tree, kernel, max_h, x, bounds, order)
        return means * (h / max_h) ** (order + 1)
    boundary = lower if math.isfinite(lower) else upper
    reflected_x = boundary - (x - boundary)
    total = np.full(len(x), float(order == CDF_ORDER and boundary == upper))
    for shift, weight in _compute_image_shifts(kernel, h, 2 * (upper - lower)):
        direct = compute_kernel_mean(tree, kernel, h, x + shift, order)
        reflected = compute_kernel_mean(tree, kernel, h, reflected_x + shift, order)
        total += weight * (direct - reflected if order % 2 else direct + reflected)
    return total


def compute_periodic_mean(
    tree: MomentTree, kernel: Kernel, h: float, x: Floats, bounds: Interval, order: int = 0
) -> Floats:
    """Apply `compute_kernel_mean` to the periodically repeated data; `bounds` is `x`'s period."""
    lower, upper = bounds
    period = upper - lower
    max_h = MAX_RELATIVE_H * period
    if h > max_h:
        means = compute_periodic_mean(tree, kernel, max_h, x, bounds, order)
        return means * (h / max_h) ** (order + 1)
    total = np.zeros(len(x))
    points = np.append(x, lower)  # the CDF is measured from `lower`
    for shift, weight in _compute_image_shifts(kernel, h, period):
        means = compute_kernel_mean(tree, kernel, h, points + shift, order)
        total += weight * (means[:-1] - means[-1] if order == CDF_ORDER else means[:-1])
    return total


def _compute_image_shifts(kernel: Kernel, h: float, period: float) -> list[tuple[float, float]]:
    """Return (shift, weight) for the images, `period` apart, within the kernel's support."""
    if math.isinf(period):
        return [(0.0, 1.0)]
    image_count = math.floor(kernel.profile.truncation_radius * h / period) + 1
    if image_count > QUADRATURE_NODE_COUNT + 4:
        # Only the nearest and the farthest images can straddle a breakpoint of the kernel.
        images = [(float(k), 1.0) for k in (1, image_count - 1, image_count)]
        images += _compute_discrete_quadrature(2, image_count - 2)
    else:
        images = [(float(k), 1.0) for k in range(1, image_count + 1)]
    return [(0.0, 1.0)] + [(sign * k * period, weight) for k, weight in images for sign in (-1, 1)]


def _compute_discrete_quadrature(first: int, last: int) -> list[tuple[float, float]]:
    """Return (node, weight) pairs that sum a smooth function over the integers `first`..`last`.

    This is Gaussian quadrature for the Gram polynomials, by the Golub-Welsch algorithm.
    """
    n = last - first + 1
    j = np.arange(1.0, QUADRATURE_NODE_COUNT)
    nodes, eigenvectors = np.linalg.eigh(np.diag(j * np.sqrt((n**2 - j**2) / (16 * j**2 - 4)), -1))
    return list(zip((first + last) / 2 + nodes, n * eigenvectors[0] ** 2, strict=True))


def _zero_outside_support(tree: MomentTree, means: Floats, x: Floats, h: float) -> Floats:
    """Zero the `means` with no value in range; across a long gap their noise would have area."""
    indices = (np.abs(means) < NOISE_THRESHOLD).nonzero()[0]
    if len(indices):
        radius = GAUSSIAN.profile.truncation_radius * h
        starts = tree.values.searchsorted(x[indices] - radius)
        stops = tree.values.searchsorted(x[indices] + radius, "right")
        means[indices[starts == stops]] = 0
    return means


def _sum_over_tree(tree: MomentTree, kernel: Kernel, h: float, x: Floats, order: int) -> Floats:
    if tree.leaf_count == 1:
        return _sum_directly(tree.subblocks, kernel, h, x, np.zeros(len(x), np.intp), order)
    breakpoints = x + h * kernel.breakpoints[:, None]
    # Values within rounding error of a breakpoint are summed directly, to match the direct sum.
    tolerance = 4 * EPSILON * (np.abs(x) + h * kernel.profile.truncation_radius)
    lower = breakpoints - tolerance
    upper = breakpoints + tolerance
    starts, stops = _find_breakpoint_leaves(tree, kernel, lower, upper)

    # The kernel is smooth between breakpoints. With a kink there are two such pieces per x.
    max_radius = kernel.profile.max_block_radius * h
    piece_indices, nodes = tree.find_covering_nodes(
        stops[:-1].ravel(), starts[1:].ravel(), max_radius
    )
    node_x_indices = piece_indices % len(x) if kernel.has_kink else piece_indices
    narrow_mask = tree.centers_and_radii[1][nodes] <= max_radius
    series_x_indices = node_x_indices[narrow_mask]
    series_sums = _sum_taylor_series(
        tree, kernel, h, x[series_x_indices], nodes[narrow_mask], order
    )

    breakpoint_indices, breakpoint_leaves = expand_ranges(starts.ravel(), stops.ravel())
    leaves = np.concatenate([breakpoint_leaves, nodes[~narrow_mask]])
    leaf_x_indices = np.concatenate([breakpoint_indices % len(x), node_x_indices[~narrow_mask]])
    min_values = np.full(len(leaves), -np.inf) if order == CDF_ORDER else lower[0][leaf_x_indices]
    max_values = upper[-1][leaf_x_indices]
    leaf_indices, subblocks = tree.find_overlapping_subblocks(leaves, min_values, max_values)
    direct_x_indices = leaf_x_indices[leaf_indices]
    direct_sums = _sum_directly(tree.subblocks, kernel, h, x[direct_x_indices], subblocks, order)

    series_totals = np.bincount(series_x_indices, series_sums, len(x))
    sums = series_totals + np.bincount(direct_x_indices, direct_sums, len(x))
    if order == CDF_ORDER:
        return np.asarray(sums + tree.cumulative_leaf_weights[starts[0]], float)
    return np.asarray(sums, float)


def _find_breakpoint_leaves(
    tree: MomentTree, kernel: Kernel, lower: Floats, upper: Floats
) -> tuple[Indices, Indices]:
    """Return the leaf ranges that may overlap [`lower`, `upper`], of shape (breakpoints, x)."""
    leaf_minima, leaf_maxima = tree.leaf_bounds
    starts = np.searchsorted(leaf_maxima, lower, "left")
    stops = np.searchsorted(leaf_minima, upper, "right")
    if not kernel.is_compact:
        # A tail decays smoothly, so the range may be widened. Aligning its ends to a power of 2,
        # about 1/16 of its length, lets fewer nodes cover it.
        bit_count = np.maximum(np.frexp(stops[-1] - starts[0])[1] - 4, 0)
        starts[0] = stops[0] = starts[0] >> bit_count << bit_count
        starts[-1] = stops[-1] = np.minimum(
            -(-stops[-1] >> bit_count << bit_count), tree.leaf_count
        )
    starts[1:] = np.maximum(starts[1:], stops[:-1])
    return starts, stops


def _sum_taylor_series(
    tree: MomentTree, kernel: Kernel, h: float, x: Floats, nodes: Indices, order: int
) -> Floats:
    """Return the kernel sum of `nodes[i]` at `x[i]`, by a Taylor series about the node's center."""
    centers, radii = tree.centers_and_radii
    moments = tree.get_moments(int(min(MAX_MOMENT_COUNT, kernel.profile.degree + 2)), h)
    sums = np.empty(len(x))
    for batch in iter_batches(0, len(x), NODE_BATCH_SIZE):
        batch_nodes = nodes[batch]
        u = (x[batch] - centers[batch_nodes]) / h
        sign = np.copysign(1.0, u)
        step = radii[batch_nodes] / h * -sign
        total = np.zeros(len(u))
        factor = sign.copy() if order % 2 else np.ones(len(u))
        terms = zip(moments, kernel.iter_derivatives(np.abs(u), order), strict=False)
        for power, (moment, derivative) in enumerate(terms, start=1):
            term = moment.take(batch_nodes, mode="clip")
            term *= derivative
            term *= factor
            total += term
            factor *= step
            factor *= 1 / power
        sums[batch] = total + moments[0, batch_nodes] * (sign > 0) if order == CDF_ORDER else total
    return sums


def _sum_directly(
    blocks: Blocks, kernel: Kernel, h: float, x: Floats, block_indices: Indices, order: int
) -> Floats:
    """Return the kernel sum of block `block_indices[i]` at `x[i]`, value by value."""
    sums = np.empty(len(x))
    for batch in iter_batches(0, len(x), CACHE_BATCH_SIZE // 2 // blocks.size):
        u = x[batch, None] - blocks.get_values(block_indices[batch])
        u /= h
        np.vecdot(kernel(u, order), blocks.get_weights(block_indices[batch]), out=sums[batch])
    return sums
