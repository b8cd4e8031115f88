"""The bins on which `auto` fits: uniform after a transform that shortens the data's tails."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from kdelib.core.arrays import Floats, compute_ramp
from kdelib.core.estimators.adaptive.transform_selection import (
    TransformSelection,
    select_transforms,
)
from kdelib.core.preprocessing.natural_bounds import (
    EDGE_MARGIN,
    compute_edge_evidence,
    compute_edge_margin,
    compute_tail_quantiles,
    get_likely_bounds,
)
from kdelib.core.preprocessing.rounding import DequantizedSample
from kdelib.core.scales import Scale

BIN_COUNTS = {400: 256, 1_500: 512, 40_000: 1024, math.inf: 2048}
"""Exclusive limit on n → number of bins, with padding. A larger sample can show finer detail."""
MAX_ROWS_PER_VALUE = 10
"""More ties than this show no finer detail, and do not count towards that n."""
MAX_EXPONENT = 350
"""Its exponential exceeds any value, and is far from overflow."""
EDGE_EVIDENCE_RANGE = (3, 7)
"""Over this range of the log likelihood ratio, an end changes gradually from a tail to an edge."""
BOUND_EVIDENCE = 3.0
"""Added if the outermost row is on a bound or on 0, which would be a coincidence for a tail."""
MAX_LONG_GAP_COUNT = 8
GAP_KNOT_COUNT = 128


@dataclass(frozen=True, eq=False)
class Mesh:
    """Contiguous bins that cover the data."""

    scale: Scale
    edges: Floats
    """Increasing values of y."""
    closed_ends: tuple[bool, bool] = (False, False)
    """Whether the density may be above 0 at the first and the last edge."""
    edge_weights: tuple[float, float] = (0, 0)
    """For each end, from 0 if the data has a tail there, to 1 if it has an edge."""
    padding: tuple[int, int] = (0, 0)
    """The number of bins that the bounds cut off at each end. The fit treats them as empty."""
    margin: float = 0
    """The number of bins beyond the data at an open end."""
    transform_name: str = "linear"

    @property
    def bin_count(self) -> int:
        """The number of bins."""
        return len(self.edges) - 1

    @cached_property
    def widths(self) -> Floats:
        """The width of each bin, in units of y."""
        return self.edges[1:] - self.edges[:-1]

    def compute_histogram(self, group: DequantizedSample) -> Floats:
        """Return the weight of `group` in each bin and its variance, with shape (2, bins)."""
        x = self.scale.to_x(self.edges)
        if not self.scale.period:
            x = np.concatenate([[-np.inf], x[1:-1], [np.inf]])
        sums = group.compute_cumulative_weights(x)
        return np.maximum(sums[:, 1:] - sums[:, :-1], 0)

    def to_bin_coordinates(self, y: Floats) -> Floats:
        """Map `y` to its distance from the first edge, in bins."""
        return np.asarray(np.interp(y, self.edges, np.arange(self.bin_count + 1)))

    def compute_local_steps(self, group: DequantizedSample) -> Floats:
        """Return the width of the rounding intervals of `group` at each bin, in bins."""
        if not group.step:
            return np.zeros(self.bin_count)
        if self.scale.period:
            return np.full(self.bin_count, group.step / self.scale.period * self.bin_count)
        knots = self.to_bin_coordinates(self.scale.to_y(group.knots))
        centres = (knots[::2] + knots[1::2]) / 2
        widths = knots[1::2] - knots[::2]
        return np.asarray(np.interp(np.arange(0.5, self.bin_count), centres, widths))


class _End(NamedTuple):
    """One end of the mesh, on the transformed scale."""

    fit_position: float
    """Where the fit ends."""
    position: float
    """Where the mesh ends: there, or on a bound before it."""
    is_bound: bool
    edge_weight: float


def build_mesh(group: DequantizedSample) -> Mesh:
    """Return the mesh for `group`: transform it, compress its long gaps, and select its ends."""
    size = min(group.n, MAX_ROWS_PER_VALUE * len(group.sample.values))
    bin_count = next(count for limit, count in BIN_COUNTS.items() if size < limit)
    scale = group.scale
    if scale.period:
        return Mesh(scale, np.linspace(*scale.bounds, bin_count + 1))
    is_scale_fixed = scale.has_explicit_transform or scale.calendar
    selection = TransformSelection() if is_scale_fixed else select_transforms(group)
    # For each end: its bound, its likely bound, and its tail's quantiles from the outside in.
    bounds = np.array([scale.bounds, get_likely_bounds(scale)]).T
    end_points = np.concatenate([bounds, compute_tail_quantiles(group)], axis=1)
    t = scale.to_y(np.concatenate([end_points.ravel(), _subsample_values(group.sample.values)]))
    for transform in selection.transforms:
        t = transform.apply(t)
    gap_knots, compressed_knots = _compress_gaps(t[end_points.size :])
    t = _map_piecewise_linear(t[: end_points.size], gap_knots, compressed_knots)
    lower, upper, open_margin = _select_ends(group, t.reshape(end_points.shape))

    bin_width = (upper.fit_position - lower.fit_position) / bin_count
    lower_padding = round((lower.position - lower.fit_position) / bin_width)
    upper_padding = round((upper.fit_position - upper.position) / bin_width)
    inner_count = bin_count - lower_padding - upper_padding
    fractions = np.arange(inner_count + 1) / inner_count
    edges = lower.position + (upper.position - lower.position) * fractions
    edges = _map_piecewise_linear(edges, compressed_knots, gap_knots)
    for transform in reversed(selection.transforms):
        edges = transform.invert(edges, MAX_EXPONENT)
    for index, end in ((0, lower), (-1, upper)):
        if end.is_bound:
            edges[index] = scale.y_bounds[index]
    return Mesh(
        scale,
        _separate_edges(edges, keep_last=upper.is_bound),
        (lower.is_bound or lower.edge_weight > 0, upper.is_bound or upper.edge_weight > 0),
        (lower.edge_weight, upper.edge_weight),
        (lower_padding, upper_padding),
        open_margin / bin_width,
        selection.name,
    )


def _select_ends(group: DequantizedSample, end_points: Floats) -> tuple[_End, _End, float]:
    """Return the lower and the upper end, and the margin beyond the data of an end with a tail.

    As the evidence of an edge grows, the margin shrinks to the edge's, so nothing jumps.
    """
    evidence, spacings = compute_edge_evidence(group, end_points[:, 2:])
    # The fewer the rows, the further the density may extend beyond them.
    data_range = float(end_points[1, 2] - end_points[0, 2])
    open_margin = (0.1 + 2.5 * max(group.n, 2) ** -0.6) * data_range
    ends = []
    for index, direction in enumerate((-1, 1)):
        bound, likely_bound, extreme = end_points[index, :3].tolist()
        spacing = spacings[index]
        bound_distance = abs(bound - extreme)
        if group.scale.censored_ends[index] and bound_distance < 2 * open_margin:
            ends.append(_End(bound, bound, True, 1.0))  # a censoring limit is known to be an edge
            continue
        nearest_distance = min(bound_distance, abs(likely_bound - extreme))
        proximity = math.exp(-nearest_distance / (EDGE_MARGIN * spacing))
        weight = compute_ramp(evidence[index] + BOUND_EVIDENCE * proximity, EDGE_EVIDENCE_RANGE)
        edge_margin = min(compute_edge_margin(bound_distance, spacing), open_margin)
        margin = edge_margin + (1 - weight) ** 2 * (open_margin - edge_margin)
        fit_position = extreme + direction * margin
        is_bound = margin >= bound_distance
        ends.append(_End(fit_position, bound if is_bound else fit_position, is_bound, weight))
    return ends[0], ends[1], open_margin


def _subsample_values(values: Floats) -> Floats:
    """Return about `GAP_KNOT_COUNT` of the sorted `values`, and more from the sparse tails."""
    stride = len(values) // GAP_KNOT_COUNT + 1
    if stride == 1:
        return values
    offsets = 2 ** np.arange(stride.bit_length()) - 1
    return np.concatenate(
        [values[offsets], values[stride:-stride:stride], values[-1 - offsets[::-1]]]
    )


def _separate_edges(edges: Floats, keep_last: bool) -> Floats:
    """Move equal `edges` one float apart. Near a huge value, floats may not resolve the bins."""
    if (edges[1:] > edges[:-1]).all():
        return edges
    increasing = accumulate(
        edges, lambda previous, edge: max(edge, math.nextafter(previous, math.inf))
    )
    separated = np.array(list(increasing))
    if not keep_last:
        return separated
    mirrored = -np.append(separated[:-1], edges[-1])[::-1]
    return -_separate_edges(mirrored, keep_last=False)[::-1]


def _compress_gaps(t: Floats) -> tuple[Floats, Floats]:
    """Return knots at both ends of the long gaps in sorted `t`, before and after compression.

    The spread is the total of all gaps but the longest few. No gap keeps more than twice that.
    """
    gaps = t[1:] - t[:-1]
    short_count = len(gaps) - min(MAX_LONG_GAP_COUNT, len(gaps) // 4)
    sorted_gaps = np.sort(gaps)
    spread = sorted_gaps[:short_count].sum()
    if not 0 < 2 * spread < sorted_gaps[-1]:
        return np.empty(0), np.empty(0)
    gap_indices = np.flatnonzero(gaps > 2 * spread)
    knots = np.column_stack(
        [t[gap_indices] + 0.9 * spread, t[gap_indices + 1] - 0.9 * spread]
    ).ravel()
    lengths = np.diff(knots)
    lengths[::2] = 0.2 * spread
    compressed = np.concatenate([[0], np.cumsum(lengths)])
    # The values nearest to 0 are not shifted, since they would lose precision.
    anchor_index = np.abs(knots).argmin()
    return knots, compressed - compressed[anchor_index] + knots[anchor_index]


def _map_piecewise_linear(y: Floats, source: Floats, target: Floats) -> Floats:
    """Apply the map that takes `source` to `target`, is linear between, and a shift beyond."""
    if not len(source):
        return y
    mapped = np.interp(y, source, target) + (y - np.clip(y, source[0], source[-1]))
    return np.where(np.interp(y, source, source - target) == 0, y, mapped)
