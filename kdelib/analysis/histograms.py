"""Histograms: bins that are common to several groups, and the heights of their bars."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from kdelib.analysis.curves import Curve
from kdelib.analysis.empirical import compute_data_range
from kdelib.config.figures import MAX_BIN_COUNT, BinWidthConfig
from kdelib.core.arrays import Floats, Interval, sort_unique
from kdelib.core.samples.sample import Sample
from kdelib.core.samples.spread import estimate_rounding_step
from kdelib.core.scales import Scale
from kdelib.errors import KdelibError

MAX_DEFAULT_BIN_COUNT = 120
MAX_REFINEMENT = 3
"""The curve's detail narrows Freedman and Diaconis's bins by at most this factor."""
MAX_ALIGNED_STEP_COUNT = 10
"""A bin of more rounding steps than this need not hold a whole number of them."""
MIN_OBSERVED_BIN_FRACTION = 0.25
"""A bar that a censoring limit cuts counts as at least this much of its bin, to limit noise."""
EDGE_TOLERANCE = 1e-9
"""In bin widths. It puts the value 0.3 in the bin that starts at 3 × 0.1."""


class Bins(NamedTuple):
    """Each bin includes its lower edge, and the last one also its upper edge."""

    edges: Floats
    """In x."""
    width: float
    """In units of y. After `clip_bins`, the end bins may differ."""


def compute_bins(
    samples: Sequence[Sample],
    curves: Sequence[Curve],
    scale: Scale,
    window: Interval,
    requested: int | BinWidthConfig | None,
) -> Bins:
    """Return equal bins for the values of `samples` in `window`. `curves` has one for each sample.

    `requested` is the figure key `bins`. The default width is a round number and a multiple of the
    rounding step, since other widths give uneven counts.
    """
    data_range = compute_data_range(samples)
    lower, upper = scale.to_y(scale.bounds if scale.period else np.clip(data_range, *window))
    window_length = float(np.ptp(scale.to_y(window)))
    if isinstance(requested, int) and lower < upper:
        return Bins(
            scale.to_x(np.linspace(lower, upper, requested + 1)), (upper - lower) / requested
        )
    largest_sample = max(samples, key=lambda sample: sample.n)
    step = 0 if scale.is_transformed else estimate_rounding_step(largest_sample)
    # Half a step below a value that occurs, so that no value is on an edge.
    step_edge = largest_sample.values[len(largest_sample.values) // 2] - step / 2
    origin = lower if scale.period else 0.0
    if isinstance(requested, BinWidthConfig):
        width = requested.width
        if upper - lower > MAX_BIN_COUNT * width:
            raise KdelibError(
                f"bins.width: {width:g} gives more than {MAX_BIN_COUNT:,} bins. Raise it, or "
                "narrow the axis with x.min and x.max."
            )
        if math.isclose(width, step, rel_tol=1e-6):
            origin = step_edge
    else:
        widths = [
            _select_width(sample, curve, scale, window)
            for sample, curve in zip(samples, curves, strict=True)
        ]
        width = max(float(np.median(widths)), (upper - lower) / MAX_DEFAULT_BIN_COUNT)
        width = width or window_length / 10
        if scale.period:  # Quartiles are uninformative on a circle, and the bins must tile it.
            width = scale.period / max(24, 12 * round(scale.period / width / 12))
        else:
            width = _round_width(width)
        if step * MAX_ALIGNED_STEP_COUNT > width:
            width = step * max(1, math.floor(width / step + 0.01))
            origin = step_edge - step * math.ceil((step_edge - origin) / step)
    first_index = math.floor((lower - origin) / width + EDGE_TOLERANCE)
    last_index = math.ceil((upper - origin) / width - EDGE_TOLERANCE)
    indices = np.arange(first_index, max(last_index, first_index + 1) + 1)
    return Bins(scale.to_x(origin + width * indices), width)


def clip_bins(bins: Bins, samples: Sequence[Sample], scale: Scale, bounds: Interval) -> Bins:
    """Return `bins` ending at `bounds`, since a bar that reaches beyond one would be too low."""
    if scale.period:
        return bins
    step = estimate_rounding_step(max(samples, key=lambda sample: sample.n))
    # A rounded value represents half a step on each side, even beyond a bound.
    margin = 0 if scale.is_transformed else step / 2
    minimum, maximum = compute_data_range(samples)
    limits = min(bounds[0], minimum - margin), max(bounds[1], maximum + margin)
    edges = sort_unique(np.clip(bins.edges, *limits))
    if len(edges) <= 3:
        return bins
    # A narrow end bin has a high variance, so it is merged with its neighbour.
    is_narrow = np.diff(scale.to_y(edges))[[0, -1]] < 0.49 * bins.width
    return bins._replace(edges=np.delete(edges, np.array([1, -2])[is_narrow]))


def _select_width(sample: Sample, curve: Curve, scale: Scale, window: Interval) -> float:
    """Return Freedman and Diaconis's width, or a smaller one if `curve` has finer detail.

    The latter is the optimal (6 / (n ∫ f'²))^(1/3) of Scott (1979), with the curve as f.
    """
    quartiles = np.clip([sample.quantile(0.25), sample.quantile(0.75)], *window)
    iqr = float(np.ptp(scale.to_y(quartiles)))
    lower, upper = np.clip(window, *curve.fit.scale.bounds)  # a jump at a bound is not detail
    is_inside = (curve.x > lower) & (curve.x < upper)
    x = curve.x[is_inside]
    # In units of the IQR, which prevents overflow.
    rises = iqr * np.diff(curve.density[is_inside] * scale.get_jacobian(x))
    runs = np.diff(scale.to_y(x))
    roughness = (np.square(rises[runs > 0]) * (iqr / runs[runs > 0])).sum()
    factor = np.clip((6 / (roughness or 1e-9)) ** (1 / 3), 2 / MAX_REFINEMENT, 2)
    return float(factor * iqr / sample.n_effective ** (1 / 3))


def _round_width(width: float) -> float:
    """Return the nearest of 1, 2, 2.5 and 5 times a power of 10."""
    candidates = 10.0 ** math.floor(math.log10(width)) * np.array([1, 2, 2.5, 5, 10])
    return float(candidates[np.abs(np.log(candidates / width)).argmin()])


def compute_histogram(
    sample: Sample, scale: Scale, bins: Bins, point_masses: Collection[float]
) -> Floats:
    """Return the density per unit of y in `bins`, excluding `point_masses` as curves do."""
    y = scale.to_y(bins.edges)
    nudges = np.full(len(y), -EDGE_TOLERANCE * bins.width)
    if not scale.period:
        nudges[-1] *= -1
    cuts = scale.to_x(y + nudges)
    cuts = np.nextafter(cuts, np.copysign(np.inf, nudges))
    lower, upper = sample.observed_range
    cuts = np.clip(cuts, math.nextafter(lower, -math.inf), upper)
    weights = np.zeros(len(y) - 1)
    for shift in (-scale.period, 0, scale.period) if scale.period else (0,):
        weights += np.diff(sample.sum_weights_up_to(cuts + shift))
        for x in point_masses:
            weights -= np.diff(1.0 * (x <= cuts + shift)) * sample.sum_weights_by_bin([x, x])[0]
    widths = np.diff(scale.to_y(np.clip(bins.edges, lower, upper)))
    widths = np.maximum(widths, MIN_OBSERVED_BIN_FRACTION * np.diff(y))
    return np.asarray(np.maximum(weights, 0) / (sample.n_effective * widths))
