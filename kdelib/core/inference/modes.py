"""The peaks of an estimate on its drawing scale, their significance, and critical bandwidths.

Peaks are located by evaluating the density function, so they do not depend on a table's grid.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from kdelib.core.arrays import Floats, Indices
from kdelib.core.estimators.density import Density
from kdelib.core.estimators.fixed_bandwidth import FixedBandwidthKDE
from kdelib.core.inference.bands import compute_normal_square
from kdelib.core.kernels import GAUSSIAN
from kdelib.core.preprocessing.rounding import DequantizedSample
from kdelib.core.roots import bisect_bracket
from kdelib.core.samples.sample import Sample
from kdelib.core.samples.spread import estimate_float_tolerance
from kdelib.core.scales import Scale
from kdelib.errors import KdelibError

HEIGHT_TOLERANCE = 1e-12
"""Heights within this fraction of the maximum are equal. It is the accuracy of the kernel sum."""
LOCATION_TOLERANCE = 1e-5
"""Peaks are located to this fraction of the scan's spacing."""
EVALUATION_BATCH_SIZE = 256
"""Evaluating an estimate at this many points takes hardly longer than at one."""
PEAK_INTERVALS = np.outer([1 / 4, 1 / 8, 1 / 16, 1 / 32], [-1, 1])
VALLEY_INTERVALS = np.array([[1, 3], [2, 4], [3, 5], [4, 6], [5, 7], [2, 6], [1, 7]]) / 8
"""Both lists of tested intervals are in fractions of the distance from a peak to a higher one."""
LIKELIHOOD_RATIO_THRESHOLD = 7.5
"""For twice the log likelihood ratio. With it, up to 7% of uniform samples have two modes."""


class Peaks:
    """The local maxima of `density` among the increasing points `y`.

    A plateau counts once, and a maximum at a bound counts.
    """

    def __init__(self, density: Density, y: Floats) -> None:
        self._density = density
        heights = density.compute_heights(y)
        if (period := density.scale.period) and len(y):
            # Cut the circle at its minimum, which cannot be a peak.
            cut_index = int(heights.argmin())
            y = np.concatenate([y[cut_index:], y[: cut_index + 1] + period])
            heights = np.concatenate([heights[cut_index:], heights[: cut_index + 1]])
        steps = np.diff(heights, prepend=-np.inf, append=-np.inf) if len(y) else y
        change_indices = np.flatnonzero(np.abs(steps) > HEIGHT_TOLERANCE * heights.max(initial=0))
        is_peak = (steps[change_indices[:-1]] > 0) & (steps[change_indices[1:]] < 0)
        self._scan_points = y
        self._left_indices = change_indices[:-1][is_peak]
        self._right_indices = change_indices[1:][is_peak] - 1
        self.y = density.scale.wrap((y[self._left_indices] + y[self._right_indices]) / 2)
        """The locations, accurate to a fraction of the bandwidth."""
        self.heights = heights[self._left_indices]

    def __len__(self) -> int:
        return len(self._left_indices)

    def refine_locations(self, peak_indices: Indices | slice = slice(None)) -> Floats:
        """Return the precise y of the peaks at `peak_indices`; for a plateau, its midpoint."""
        left_indices = self._left_indices[peak_indices]
        right_indices = self._right_indices[peak_indices]
        peak_count = len(left_indices)
        is_right_edge = np.arange(2 * peak_count) >= peak_count
        edges = self._locate_plateau_edges(np.append(left_indices, right_indices), is_right_edge)
        return self._density.scale.wrap((edges[:peak_count] + edges[peak_count:]) / 2)

    def _locate_plateau_edges(self, scan_indices: Indices, is_right_edge: np.ndarray) -> Floats:
        """Narrow a bracket around each scan point to its leftmost or rightmost maximum."""
        lower, best, upper = (
            self._scan_points.take(scan_indices + offset, mode="clip") for offset in (-1, 0, 1)
        )
        section_count = max(3, EVALUATION_BATCH_SIZE // (2 * len(scan_indices) or 1))
        row_indices = np.arange(len(scan_indices))
        fractions = np.arange(section_count + 1) / section_count
        last_index = 2 * section_count
        for _ in range(math.ceil(math.log(LOCATION_TOLERANCE, 1 / section_count))):
            # The best point so far remains a candidate, so a narrow maximum cannot be lost.
            left_offsets = np.outer(lower - best, fractions[::-1])
            right_offsets = np.outer(upper - best, fractions[1:])
            y = best[:, None] + np.hstack([left_offsets, right_offsets])
            y = np.clip(y, lower[:, None], upper[:, None])
            heights = self._density.compute_heights(y.ravel()).reshape(y.shape)
            is_maximum = heights >= heights.max(axis=1, keepdims=True) * (1 - HEIGHT_TOLERANCE)
            leftmost = is_maximum.argmax(axis=1)
            rightmost = last_index - is_maximum[:, ::-1].argmax(axis=1)
            best_indices = np.where(is_right_edge, rightmost, leftmost)
            lower, best, upper = (
                y[row_indices, np.clip(best_indices + offset, 0, last_index)]
                for offset in (-1, 0, 1)
            )
        return best


def compute_significance_mask(
    sample: DequantizedSample, y: Floats, heights: Floats
) -> NDArray[np.bool_]:
    """Return a mask of the peaks, at increasing `y`, that are modes and not ripples.

    The highest peak is a mode. Another is one if, towards the next higher peak on each side, some
    interval has significantly fewer rows per unit length than an interval around the peak. The
    test only counts the rows of `sample`, so it applies to any estimator.
    """
    peak_count = len(y)
    ranks = np.argsort(np.argsort(heights, kind="stable"))
    extended_y = y
    original_slice = slice(None)
    if period := sample.scale.period:
        extended_y = np.concatenate([y - period, y, y + period])
        ranks = np.tile(ranks, 3)
        original_slice = slice(peak_count, 2 * peak_count)
    right_higher_y = _find_next_higher_peaks(extended_y, ranks)[original_slice]
    left_higher_y = _find_next_higher_peaks(extended_y[::-1], ranks[::-1])[::-1][original_slice]
    is_significant = np.ones(peak_count, bool)
    for higher_y in (right_higher_y, left_higher_y):
        indices = np.flatnonzero(is_significant & ~np.isnan(higher_y))
        if len(indices):
            statistics = _compute_valley_statistics(sample, y[indices], higher_y[indices])
            is_significant[indices] = statistics > LIKELIHOOD_RATIO_THRESHOLD
    return is_significant


def _find_next_higher_peaks(y: Floats, ranks: NDArray[np.intp]) -> Floats:
    """Return, for each peak, the `y` of the first later peak with a higher rank, or NaN."""
    higher_y = np.full(len(y), np.nan)
    rank_list = ranks.tolist()
    stack: list[int] = []
    for index, rank in enumerate(rank_list):
        while stack and rank_list[stack[-1]] < rank:
            higher_y[stack.pop()] = y[index]
        stack.append(index)
    return higher_y


def _compute_valley_statistics(
    sample: DequantizedSample, peak_y: Floats, higher_y: Floats
) -> Floats:
    """Return twice the binomial log likelihood ratio for a valley between each pair of peaks.

    It is the maximum over the pairs of intervals, after a multiple-testing penalty of
    2 ln(n / the rows in the two intervals). Dependent rows divide it by their design effect.
    """
    scale = sample.scale
    intervals = np.concatenate([PEAK_INTERVALS, VALLEY_INTERVALS])
    edges = peak_y + intervals[..., None] * (higher_y - peak_y)
    if not scale.period:
        edges = np.clip(edges, *scale.y_bounds)
    cumulative = sample.compute_cumulative_weights(scale.to_x(edges))
    lengths = edges[:, 1] - edges[:, 0]
    interval_sums = np.abs([*(cumulative[:, :, 1] - cumulative[:, :, 0]), lengths]) + 1e-300
    peak_weight, peak_variance, peak_length = interval_sums[:, : len(PEAK_INTERVALS), None]
    valley_weight, valley_variance, valley_length = interval_sums[:, None, len(PEAK_INTERVALS) :]
    total = peak_weight + valley_weight
    null_fraction = np.clip(peak_length / (peak_length + valley_length), 1e-9, 1 - 1e-9)
    peak_term = peak_weight * np.log(peak_weight / total / null_fraction)
    valley_term = valley_weight * np.log(valley_weight / total / (1 - null_fraction))
    statistic = 2 * (peak_term + valley_term) * total / (peak_variance + valley_variance)
    is_peak_denser = peak_weight > null_fraction * total
    penalty = 2 * (np.log(sample.n) - np.log(total))
    statistic *= is_peak_denser
    design = sample.sample.design
    if not (degrees_of_freedom := design.design_effect_degrees_of_freedom):
        return np.zeros(len(peak_y))
    # A design effect is at least 1, so only the peaks that would otherwise pass need one.
    scores = (statistic - penalty).reshape(-1, len(peak_y))
    masses = total.reshape(scores.shape) / (2 * sample.n)
    for index in np.flatnonzero(scores.max(axis=0) > LIKELIHOOD_RATIO_THRESHOLD):
        x = scale.to_x(scale.wrap(edges[..., index].ravel()))
        mass = masses[scores[:, index].argmax(), index]
        statistic[..., index] /= np.max(
            design.estimate_design_effects(x, partial(np.full_like, fill_value=mass))
        )
    statistic = np.asarray(compute_normal_square(np.maximum(statistic, 0), degrees_of_freedom))
    return np.asarray((statistic - penalty).max(axis=(0, 1)))


def compute_critical_bandwidth(sample: Sample, max_modes: int, scale: Scale) -> float:
    """Return the smallest Gaussian h that gives at most `max_modes` modes (Silverman 1981).

    `sample` and h are in units of y. The number of modes is monotone in h only for this kernel.
    """
    values = sample.values
    gap_count = np.count_nonzero(np.diff(values))
    if not isinstance(max_modes, int | np.integer) or not 1 <= max_modes <= gap_count:
        raise KdelibError(
            "modes must be an integer from 1 to below the number of distinct values "
            f"({gap_count + 1}); got {max_modes!r}."
        )
    widest_density = FixedBandwidthKDE(sample, GAUSSIAN, values[-1] - values[0], scale)

    def has_excess_modes(h: float, refinement: float) -> bool:
        density = replace(widest_density, h=h)
        return len(Peaks(density, density.build_scan_points(refinement))) > max_modes

    lower = widest_density.h / 2
    while not has_excess_modes(lower, 1):
        lower /= 2
        if lower < max(estimate_float_tolerance(sample), 1e-15 * widest_density.h):
            raise KdelibError(f"No bandwidth gives more than {max_modes} modes. Ask for fewer.")
    # The search is in log2(h / lower). Its 18 steps give h to 1 part in 100,000.
    _, exponent = bisect_bracket(lambda t: has_excess_modes(lower * 2**t, 4), 0, 2, step_count=18)
    return float(lower * 2**exponent)
