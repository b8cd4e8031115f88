"""A fast Gauss transform with Chebyshev interpolation.

The line is divided into boxes two or three bandwidths wide, each with the moments of its values.
One translation matrix, the same for all boxes, maps the moments of a box's neighbors to a
polynomial on that box. An evaluation point then costs one polynomial evaluation.
"""

import math
from collections.abc import Iterable, Iterator
from functools import cache, cached_property

import numpy as np

from kdelib.core.arrays import (
    MIN_NORMAL_FLOAT,
    Floats,
    Indices,
    expand_ranges,
    find_run_starts,
    iter_batches,
    sort_unique,
)
from kdelib.core.kernels import CDF_ORDER, GAUSSIAN, GAUSSIAN_PEAK, NORMAL_IQR
from kdelib.core.summation.compression import ChebyshevBasis, CompressedSample, WeightedPoints

MAX_BOX_WIDTH = 3
"""In bandwidths. Up to this width, `BOX_BASIS` and `DISTANCE_BASIS` are accurate to 3e-15."""
BOX_MOMENT_COUNT = 24
BOX_BASIS = ChebyshevBasis(BOX_MOMENT_COUNT)
DISTANCE_BASIS = ChebyshevBasis(36)
"""Distances between the points of two boxes span two box widths, and so need more nodes."""
SOURCE_BATCH_SIZE = 8192
BOX_BATCH_SIZE = 192
"""Both keep temporary arrays in the CPU cache. BLAS also keeps products of this size on one
thread, so the core count cannot affect their rounding."""
TARGET_BATCH_SIZE = 65_536
"""Small enough for the CPU cache, and large enough that many evaluation points share a box."""
MAX_BOX_COUNT = 200_000
"""Per box width. Their moments take 38 MB."""
MAX_DENSE_BOX_COUNT = 512
"""Up to this many, copying all boxes is faster than selecting those that are needed."""
MIN_MERGE_SAMPLE_SIZE = 1000
"""With fewer values, merging boxes was measured to be no faster than building them directly."""
MAX_MERGE_DEPTH = 8
"""After this many doublings nearly every block is compressed, so building directly is cheap."""


def compute_box_width(h: float, octaves: int = 1) -> float:
    """Return the largest power of 2^`octaves` up to `MAX_BOX_WIDTH` times `h`.

    Division by a power of 2 is exact, even for values with a huge offset.
    """
    return math.ldexp(1, (math.frexp(MAX_BOX_WIDTH * h)[1] - 1) // octaves * octaves)


@cache
def get_distance_coefficients() -> Floats:
    """Return one row per Chebyshev polynomial of (t - s) / 2: its flat coefficients of t^j s^k.

    They express a function of the distance between points of two boxes in the boxes' moments.
    """
    angles = np.arccos(np.subtract.outer(BOX_BASIS.nodes, BOX_BASIS.nodes) / 2)
    degrees = np.arange(DISTANCE_BASIS.node_count)
    s_coefficients = BOX_BASIS.fit_polynomial(np.cos(degrees[:, None, None] * angles))
    coefficients = BOX_BASIS.fit_polynomial(s_coefficients.transpose(0, 2, 1))
    return coefficients.transpose(0, 2, 1).reshape(len(degrees), -1)


class GaussTransformBoxes:
    """The non-empty boxes of one `width`. The box with id k covers [k, k + 1) times `width`.

    `ids` are ascending floats, since an outlier's id can overflow every integer type.
    """

    def __init__(self, width: float, ids: Floats, moments: Floats) -> None:
        self.width = width
        self.ids = ids
        self.moments = moments
        """One row per box: the sums Σ w t^k, where t runs from -1 to 1 across the box."""
        self._translation_cache: dict[int, tuple[float, Floats]] = {}
        """For each derivative order, the most recent h and its translation matrix."""

    @classmethod
    def from_points(cls, batches: Iterable[WeightedPoints], width: float) -> "GaussTransformBoxes":
        """Accumulate the moments of all `batches` of points in boxes of `width`."""
        partial_sums = [_compute_box_moments(points, width) for points in batches]
        if len(partial_sums) == 1:
            ids, moments = partial_sums[0]
            return cls(width, ids, np.ascontiguousarray(moments))
        all_ids = sort_unique(np.concatenate([ids for ids, _ in partial_sums]))
        total_moments = np.zeros((len(all_ids), BOX_MOMENT_COUNT))
        for ids, moments in partial_sums:
            total_moments[all_ids.searchsorted(ids)] += moments
        return cls(width, all_ids, total_moments)

    def merge_pairs(self) -> "GaussTransformBoxes":
        """Return the boxes of twice the width for the same values."""
        parent_ids = np.floor(self.ids / 2)
        starts = find_run_starts(parent_ids)
        moments = np.empty((len(starts), BOX_MOMENT_COUNT))
        parents = GaussTransformBoxes(2 * self.width, parent_ids[starts], moments)
        child_moments = np.zeros((len(starts), 2 * BOX_MOMENT_COUNT))
        sides = (self.ids - 2 * parent_ids).astype(np.intp)
        child_indices = 2 * parents.ids.searchsorted(parent_ids) + sides
        child_moments.reshape(-1, BOX_MOMENT_COUNT)[child_indices] = self.moments
        for batch in iter_batches(0, len(starts), BOX_BATCH_SIZE):
            np.matmul(child_moments[batch], _get_merge_matrix(), out=parents.moments[batch])
        return parents

    def compute_sums(self, h: float, x: Floats, order: int) -> Floats:
        """Return Σ w φ((x - X) / h) at each `x`, with derivative `order` of φ or its integral."""
        radius = math.ceil(GAUSSIAN.profile.truncation_radius * h / self.width)  # in boxes
        translation = self._get_translation_matrix(h, radius, order)
        # No kernel extends this far, and a larger x could overflow when divided by the width.
        max_x = 2 * (max(-self.ids[0], self.ids[-1]) + radius + 2) * self.width
        sums = np.empty(len(x))
        for batch in iter_batches(0, len(x), TARGET_BATCH_SIZE):
            positions = np.minimum(np.maximum(x[batch], -max_x), max_x) / self.width
            ids = np.floor(positions)
            sort_order = ids.argsort() if (ids[1:] < ids[:-1]).any() else slice(None)
            t = 2 * (positions - ids)[sort_order] - 1
            ids = ids[sort_order]
            starts = find_run_starts(ids)
            lengths = np.concatenate([starts[1:], [len(t)]]) - starts
            polynomials = self._compute_polynomials(ids[starts], translation, radius)
            if order == CDF_ORDER:
                window_starts, _ = self._find_window_bounds(ids[starts], -radius, 0)
                polynomials[0] += self._cumulative_weights[window_starts]
            total = polynomials[-1].repeat(lengths)
            for coefficients in polynomials[-2::-1]:  # Horner's rule
                total *= t
                total += coefficients.repeat(lengths)
            sums[batch][sort_order] = total
        return sums

    def _get_translation_matrix(self, h: float, radius: int, order: int) -> Floats:
        """Return the matrix from the moments of the boxes within `radius` to a box's polynomial."""
        # Bounds, modes and quantiles evaluate repeatedly at the same h.
        cached = self._translation_cache.get(order)
        if cached and cached[0] == h:
            return cached[1]
        distances = DISTANCE_BASIS.nodes - np.arange(-radius, radius + 1, dtype=np.float64)[:, None]
        kernel_values = GAUSSIAN(distances * (self.width / h), order)
        terms = kernel_values @ DISTANCE_BASIS.values_to_series @ get_distance_coefficients()
        terms = terms.reshape(-1, BOX_MOMENT_COUNT, BOX_MOMENT_COUNT)
        matrix = terms.transpose(1, 0, 2).reshape(BOX_MOMENT_COUNT, -1).T
        self._translation_cache[order] = (h, matrix)
        return matrix

    def _compute_polynomials(self, ids: Floats, translation: Floats, radius: int) -> Floats:
        """Return one column of coefficients per box in `ids`, lowest power first."""
        polynomials = np.empty((len(ids), 1, BOX_MOMENT_COUNT))
        for batch, moments in self.iter_windows(ids, -radius, radius):
            # One product per box: in a single large product, a row's rounding depends on its index.
            np.matmul(moments[:, None], translation, out=polynomials[batch])
        return np.ascontiguousarray(polynomials[:, 0].T)

    def iter_windows(
        self, ids: Floats, min_offset: int, max_offset: int
    ) -> Iterator[tuple[slice, Floats]]:
        """Yield slices of the ascending `ids`, each with a matrix that has one row per id.

        A row concatenates the moments of boxes id + `min_offset` to id + `max_offset`, inclusive.
        """
        window_length = max_offset - min_offset + 1
        for chunk in iter_batches(0, len(ids), 8 * BOX_BATCH_SIZE):
            buffer, window_indices = self._gather_moments(ids[chunk], min_offset, max_offset)
            shape = (len(buffer) - window_length + 1, window_length * BOX_MOMENT_COUNT)
            windows: Floats = np.ndarray(shape, buffer=buffer, strides=buffer.strides)
            for batch in iter_batches(chunk.start, chunk.stop, BOX_BATCH_SIZE):
                yield batch, windows[window_indices[batch.start - chunk.start :][:BOX_BATCH_SIZE]]

    def _gather_moments(
        self, ids: Floats, min_offset: int, max_offset: int
    ) -> tuple[Floats, Indices]:
        """Return a buffer of consecutive boxes' moments, and the first row of each id's window.

        The buffer includes empty boxes. If there are many, it omits those that no window covers.
        """
        first_id = min(ids[0] + min_offset, self.ids[0])
        last_id = max(ids[-1] + max_offset, self.ids[-1])
        if last_id - first_id < MAX_DENSE_BOX_COUNT and abs(first_id) < 2**52:
            buffer = np.zeros((int(last_id - first_id) + 1, BOX_MOMENT_COUNT))
            buffer[(self.ids - first_id).astype(np.intp)] = self.moments
            return buffer, (ids - (first_id - min_offset)).astype(np.intp)
        window_length = max_offset - min_offset + 1
        window_indices = np.zeros(len(ids), np.intp)
        window_indices[1:] = np.minimum(ids[1:] - ids[:-1], window_length).cumsum()
        starts, stops = self._find_window_bounds(ids, min_offset, max_offset)
        np.maximum(starts[1:], stops[:-1], out=starts[1:])  # copy a box in two windows only once
        id_indices, box_indices = expand_ranges(starts, stops)
        offsets = (self.ids[box_indices] - ids[id_indices] - min_offset).astype(np.intp)
        buffer = np.zeros((window_indices[-1] + window_length, BOX_MOMENT_COUNT))
        buffer[window_indices[id_indices] + offsets] = self.moments.take(box_indices, axis=0)
        return buffer, window_indices

    def _find_window_bounds(
        self, ids: Floats, min_offset: int, max_offset: int
    ) -> tuple[Indices, Indices]:
        """Return the start and stop indices of the non-empty boxes in each id's window."""
        lower = ids + min_offset
        upper = ids + max_offset
        if max(-ids[0], ids[-1]) > 2**52:  # at this magnitude the sums can round outwards
            lower = np.where(lower - ids < min_offset, np.nextafter(lower, np.inf), lower)
            upper = np.where(upper - ids > max_offset, np.nextafter(upper, -np.inf), upper)
        return self.ids.searchsorted(lower), self.ids.searchsorted(upper, "right")

    @cached_property
    def _cumulative_weights(self) -> Floats:
        return np.concatenate([[0.0], self.moments[:, 0].cumsum(dtype=np.longdouble)], dtype=float)


def _compute_box_moments(points: WeightedPoints, width: float) -> tuple[Floats, Floats]:
    """Return the ids of the boxes that contain `points`, and one row of moments per box."""
    anchors = points.anchors / width
    offsets = points.offsets / width
    ids = np.floor(anchors + offsets)
    t_power = 2 * (anchors - ids) + (2 * offsets - 1)
    terms = np.empty((BOX_MOMENT_COUNT, len(ids)))
    terms[0] = points.weights
    filled_count = 1
    while filled_count < BOX_MOMENT_COUNT:  # multiplying by t^filled_count doubles the filled rows
        next_terms = terms[filled_count : 2 * filled_count]
        np.multiply(terms[: len(next_terms)], t_power, out=next_terms)
        t_power *= t_power
        filled_count *= 2
    starts = find_run_starts(ids)
    return ids[starts], np.add.reduceat(terms, starts, axis=1).T


@cache
def _get_merge_matrix() -> Floats:
    """Return the matrix from two child boxes' moments to their parent's, where t is (t ∓ 1) / 2."""
    powers = range(BOX_MOMENT_COUNT)
    child_terms = [(side, j) for side in (-1, 1) for j in powers]
    return np.array(
        [[math.comb(k, j) * side ** (k + j) / 2**k for k in powers] for side, j in child_terms]
    )


class BoxHierarchy:
    """The boxes of sorted `values` at every width, built on demand.

    Boxes up to a base width are built from the values, and wider ones by merging. The base width
    depends only on the sample, so no result depends on earlier calls.
    """

    def __init__(self, values: Floats, weights: Floats | None) -> None:
        self.compressed_sample = CompressedSample(values, weights)
        self._base_width = 0.0
        base_h = _estimate_base_h(values) if len(values) >= MIN_MERGE_SAMPLE_SIZE else 0.0
        if base_h and not self.exceeds_box_limit(compute_box_width(base_h)):
            self._base_width = compute_box_width(base_h)
        self._boxes_by_width: dict[float, GaussTransformBoxes] = {}

    def exceeds_box_limit(self, width: float) -> bool:
        """Return whether the values may occupy more than `MAX_BOX_COUNT` boxes of `width`."""
        return self.compressed_sample.exceeds_box_count(MAX_BOX_COUNT, width)

    def get_boxes(self, width: float) -> GaussTransformBoxes:
        """Return the boxes of `width`, a power of 2. Up to `MAX_BOX_COUNT` boxes are cached."""
        if width in self._boxes_by_width:
            return self._boxes_by_width[width]
        if self._base_width < width <= self._base_width * 2**MAX_MERGE_DEPTH:
            boxes = self.get_boxes(width / 2).merge_pairs()
        else:
            batches = self.compressed_sample.iter_points(width, SOURCE_BATCH_SIZE)
            boxes = GaussTransformBoxes.from_points(batches, width)
        if len(boxes.ids) <= MAX_BOX_COUNT:
            self._boxes_by_width[width] = boxes
        return boxes


def _estimate_base_h(values: Floats) -> float:
    """Return an h slightly below the selectors' typical results. It affects only speed.

    It is 0.8 of the optimal h for a normal density as high as the densest 1/32 of `values`. A peak
    that is narrow relative to the IQR needs a smaller h, as trials on lognormal samples showed.
    """
    quantiles = values[np.arange(33) * (len(values) - 1) // 32]
    # Both equal the sd if the sample is normal.
    peak_sd = np.diff(quantiles).min() * 32 * GAUSSIAN_PEAK
    quartile_sd = (quantiles[24] - quantiles[8]) / NORMAL_IQR
    if not peak_sd > MIN_NORMAL_FLOAT:
        return 0.0
    return float(0.8 * 1.06 * peak_sd * max(peak_sd / quartile_sd, 1 / 3) * len(values) ** -0.2)
