"""The difference of two densities at a common bandwidth, with a simultaneous confidence band."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kdelib.core.arrays import REAL_LINE, Floats, sort_unique
from kdelib.core.bandwidths.selectors import run_selector
from kdelib.core.estimators.density import MixedDistribution
from kdelib.core.estimators.fixed_bandwidth import MIN_BANDWIDTH_IN_STEPS, FixedBandwidthKDE
from kdelib.core.estimators.grid import Grid
from kdelib.core.inference.bands import (
    compute_band_limits,
    compute_critical_value,
    compute_path_length,
    compute_window_mass,
)
from kdelib.core.kernels import GAUSSIAN
from kdelib.core.preprocessing.point_masses import PointMassSplit
from kdelib.core.preprocessing.rounding import find_heaps
from kdelib.core.samples.sample import Sample
from kdelib.core.samples.spread import compute_inlier_range, estimate_rounding_step
from kdelib.core.scales import Scale
from kdelib.errors import SelectorError
from kdelib.notes import DifferenceExcludesPointMasses, DifferenceTooSteepAtZero, Note

MARGIN_IN_BANDWIDTHS = 3
"""The table extends this far past the data, where the kernel is at 1% of its peak."""
POINTS_PER_BANDWIDTH = 4
MIN_GRID_POINTS = 256
MAX_GRID_POINTS = 2048
MIN_HEAPED_FRACTION = 0.1
"""Heaps that contain this fraction of the rows would make the difference oscillate."""
STEEP_QUARTILE_RATIO = 7
"""Upper over lower quartile: an exponential has 4.8, and a lognormal with σ = 1.5 has 7.6."""


class Difference(NamedTuple):
    """A density difference and its band, per unit of x. With nothing to smooth, it is empty."""

    h: float = 0.0
    x: Floats = np.empty(0)
    difference: Floats = np.empty(0)
    lower: Floats = np.empty(0)
    upper: Floats = np.empty(0)


def estimate_difference(
    splits: Sequence[PointMassSplit], scale: Scale, grid: Grid, level: float
) -> Difference:
    """Estimate the density of `splits[0]` minus that of `splits[1]`, with a band at `level`.

    The `splits` must have the same window, to which the difference is restricted.
    """
    tails = splits[0].tails
    scale = tails.restrict_scale(scale)
    samples = [
        scale.transform_sample(split.continuous_sample)
        for split in splits
        if split.continuous_sample
    ]
    h = _select_common_bandwidth(samples, scale)
    if not h:
        return Difference()
    h = max(h, MIN_BANDWIDTH_IN_STEPS * max(map(_estimate_coarsest_step, samples)))
    densities = (FixedBandwidthKDE(sample, GAUSSIAN, h, scale) for sample in samples)
    first, second = (
        MixedDistribution(
            scale,
            split.continuous_sample,
            next(densities) if split.continuous_sample else None,
            split.point_masses,
            tails=split.tails,
        )
        for split in splits
    )
    x = _build_grid_points(samples, h, scale, grid)
    x = x[tails.contains(x)]
    band_fits = [_remove_distant_bounds(fit, samples, h) for fit in (first, second)]
    difference = first.compute_density(x) - second.compute_density(x)
    designs = [sample.design for sample in samples]
    # Unpaired samples estimate their variances independently, but either may dominate at any x.
    degrees_of_freedom = min(design.design_effect_degrees_of_freedom for design in designs)
    if not degrees_of_freedom:
        return Difference(h, x, difference, np.full(len(x), np.nan), np.full(len(x), np.nan))
    path_length = max(compute_path_length(fit, x) for fit in band_fits)
    z = compute_critical_value(level, path_length, degrees_of_freedom)
    first_centre, first_lower, first_upper = compute_band_limits(band_fits[0], x, z)
    second_centre, second_lower, second_upper = compute_band_limits(band_fits[1], x, z)
    # On each side, the margins of two independent estimates add in quadrature (Newcombe 1998).
    centre = first_centre - second_centre
    margins = np.hypot(
        [first_centre - first_lower, first_upper - first_centre],
        [second_upper - second_centre, second_centre - second_lower],
    )
    if len(designs) == 2:
        margins *= np.sqrt(
            designs[0].estimate_difference_ratios(
                designs[1], x, lambda x: sum(compute_window_mass(fit, x) for fit in band_fits) / 2
            )
        )
    return Difference(h, x, difference, centre - margins[0], centre + margins[1])


def build_difference_notes(splits: Sequence[PointMassSplit], scale: Scale) -> Iterator[Note]:
    """Yield notes on what the differences between `splits`, or their bands, do not cover."""
    if any(split.point_masses for split in splits):
        yield DifferenceExcludesPointMasses()
    starts_at_zero = scale.is_linear and scale.bounds[0] == 0
    samples = (
        split.continuous_sample
        for split in splits
        if split.continuous_sample and split.continuous_sample.n >= 100
    )
    if starts_at_zero and any(map(_is_steep_near_zero, samples)):
        yield DifferenceTooSteepAtZero()


def _is_steep_near_zero(sample: Sample) -> bool:
    lower_quartile = max(sample.quantile(0.25), estimate_rounding_step(sample) * 3)
    return sample.quantile(0.75) > STEEP_QUARTILE_RATIO * lower_quartile > 0


def _select_common_bandwidth(samples: Sequence[Sample], scale: Scale) -> float:
    """Return the h that balances the summed variance against the summed bias, or 0 if none exists.

    h⁵ = Σ(1/nᵢ) / Σ(1/(nᵢhᵢ⁵)), since a sample's `sj` bandwidth has hᵢ⁵ ∝ 1 / (nᵢ × roughness).
    """
    bandwidths = []
    variances = []
    for sample in samples:
        with suppress(SelectorError):
            bandwidths.append(run_selector(sample, "sj", GAUSSIAN, scale.period).h)
            variances.append(1 / sample.n_effective)
    if not bandwidths:
        return 0.0
    h = np.array(bandwidths)
    return float(h.min() * np.average((h.min() / h) ** 5, weights=variances) ** -0.2)


def _estimate_coarsest_step(sample: Sample) -> float:
    """Return the rounding step, or the spacing of heaps that reach `MIN_HEAPED_FRACTION`."""
    step = estimate_rounding_step(sample)
    counts = sample.tie_counts
    if counts is None or len(heap_indices := find_heaps(counts)) < 3:
        return step
    if counts[heap_indices].sum() < MIN_HEAPED_FRACTION * counts.sum():
        return step
    median_spacing = np.sort(np.diff(sample.values[heap_indices]))[len(heap_indices) // 2 - 1]
    interquartile_range = sample.quantile(0.75) - sample.quantile(0.25)
    return max(step, min(float(median_spacing), interquartile_range / 2))


def _remove_distant_bounds(
    fit: MixedDistribution, samples: Sequence[Sample], h: float
) -> MixedDistribution:
    """Remove each bound that has no data within `h`, since a band widens within `h` of a bound."""
    scale = fit.scale
    if not isinstance(fit.continuous_density, FixedBandwidthKDE) or not scale.reflects_at_bounds:
        return fit
    minimum = min(sample.values[0] for sample in samples)
    maximum = max(sample.values[-1] for sample in samples)
    has_nearby_data = np.abs(np.subtract((minimum, maximum), scale.y_bounds)) < h
    lower, upper = np.where(has_nearby_data, scale.bounds, REAL_LINE).tolist()
    return replace(
        fit,
        continuous_density=replace(
            fit.continuous_density, scale=replace(scale, bounds=(lower, upper))
        ),
    )


def _build_grid_points(samples: Sequence[Sample], h: float, scale: Scale, grid: Grid) -> Floats:
    """Return the increasing x of the table. The settings in `grid` override the defaults."""
    margin = MARGIN_IN_BANDWIDTHS * h
    windows = np.array([compute_inlier_range(sample) for sample in samples])
    windows = np.clip(windows + np.array([-margin, margin]), *scale.y_bounds)
    y_range = scale.y_bounds if scale.period else (windows.min(), windows.max())
    lower, upper = scale.to_x_clipped(np.array(y_range)).tolist()
    if grid.min is not None:
        lower = grid.min
    if grid.max is not None:
        upper = grid.max
    if not lower < upper:
        return np.empty(0)
    if grid.points:
        return np.linspace(lower, upper, grid.points)
    start, stop = np.clip(scale.to_y([lower, upper]), *y_range)
    point_count = POINTS_PER_BANDWIDTH * (stop - start) / h
    if point_count <= MAX_GRID_POINTS:
        y = np.linspace(start, stop, max(int(point_count), MIN_GRID_POINTS))
    else:  # The groups are far apart, or one is much narrower, so each gets a separate grid.
        windows = windows.clip(start, stop)
        y = np.ravel([np.linspace(left, right, MAX_GRID_POINTS // 2) for left, right in windows])
    x = scale.to_x_clipped(y[(y > start) & (y < stop)])
    return sort_unique(np.concatenate([[lower, upper], x.clip(lower, upper)]))
