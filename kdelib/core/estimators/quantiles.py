"""Quantiles and highest-density regions of an estimate."""

from numbers import Real

import numpy as np

from kdelib.core.arrays import Floats, Interval
from kdelib.core.estimators.adaptive.density import AdaptiveDensity
from kdelib.core.estimators.density import MixedDistribution
from kdelib.core.estimators.grid import Grid
from kdelib.core.roots import bisect_bracket
from kdelib.errors import KdelibError, quote_value

MAX_RADIUS_MULTIPLE = 40
"""Every kernel is 0 beyond this multiple of its plot radius."""
SEARCH_BIT_COUNT = 56
"""This many halvings of a bracket reach the precision of a float."""


def compute_quantiles(fit: MixedDistribution, p: Floats) -> Floats:
    """Return the smallest x at which the cdf of `fit` reaches each probability `p`."""
    is_valid = (p > 0) & (p < 1)
    if not np.all(is_valid):
        raise KdelibError(f"p must be above 0 and below 1; got {p[~is_valid][0]:g}.")
    if isinstance(fit.continuous_density, AdaptiveDensity):
        return _invert_mixed_cdf(fit, fit.continuous_density, p)
    candidates = list(fit.point_masses)
    if fit.continuous_density and fit.continuous_sample:
        values = fit.continuous_sample.values
        margins = MAX_RADIUS_MULTIPLE * fit.continuous_density.plot_radius * np.array([-1, 1])
        y = fit.scale.to_y(values[[0, -1]]) + margins
        candidates += [*fit.scale.to_x_clipped(y), *Grid(points=2).compute_window(fit)]
        # Knots at the data keep the brackets narrow, however far away an outlier lies.
        candidates += values[:: len(values) // 256 + 1].tolist()
    knots = np.sort([np.nextafter(min(candidates), -np.inf), *candidates])
    upper_indices = np.clip(np.searchsorted(fit.compute_cdf(knots), p), 1, len(knots) - 1)
    return _search_cdf(fit, p, knots[upper_indices - 1], knots[upper_indices])


def _search_cdf(fit: MixedDistribution, p: Floats, lower: Floats, upper: Floats) -> Floats:
    """Return the first x in each bracket (`lower`, `upper`] at which the cdf reaches its `p`.

    A call costs as much as about a hundred points, so with few `p` each step makes many parts.
    """
    bits_per_step = max(7 - len(p).bit_length(), 1)
    columns = np.arange(len(p))
    for _ in range(0, SEARCH_BIT_COUNT, bits_per_step):
        x = np.linspace(lower, upper, 2**bits_per_step + 1)
        is_reached = np.ones(x[1:].shape, bool)
        is_reached[:-1] = fit.compute_cdf(x[1:-1].ravel()).reshape(x[1:-1].shape) >= p
        part_indices = is_reached.argmax(axis=0)
        lower = x[part_indices, columns]
        upper = x[part_indices + 1, columns]
    return upper


def _invert_mixed_cdf(fit: MixedDistribution, density: AdaptiveDensity, p: Floats) -> Floats:
    """Return the quantiles of `fit`: the next point mass, unless the curve reaches `p` first."""
    locations = np.array([*fit.point_masses, np.inf])
    indices = fit.compute_cdf(locations[:-1]).searchsorted(p)
    masses_below = np.cumsum([0, *fit.point_masses.values()])[indices]
    continuous_p = (p - masses_below) / fit.continuous_mass
    x = fit.scale.to_x_clipped(density.invert_cdf(continuous_p))
    is_beyond_curve = (continuous_p > 1) & (indices < len(fit.point_masses))
    return np.where(is_beyond_curve, locations[indices], np.minimum(x, locations[indices]))


def compute_highest_density_region(fit: MixedDistribution, level: float) -> list[Interval]:
    """Return the intervals of x, shortest on the axis as drawn, that have probability `level`.

    A point mass is denser than any curve, so those are taken first, as intervals of width 0.
    The result is empty if the region would reach into a censored tail.
    """
    if isinstance(level, bool) or not isinstance(level, Real) or not 0 < level < 1:
        raise KdelibError(f"level must be a number between 0 and 1; got {quote_value(level)}.")
    remaining_mass = float(level)
    mass_locations = []
    for value, probability in sorted(fit.point_masses.items(), key=lambda item: -item[1]):
        if remaining_mass > 0:
            remaining_mass -= probability
            mass_locations.append(value)
    intervals = []
    if remaining_mass > 0 and fit.continuous_density:
        intervals = _find_superlevel_set(fit, remaining_mass)
    tail_ends = [x for _, x, _ in fit.tails.ends]
    reaches_tail = np.isclose(np.reshape(intervals, (-1, 1)), tail_ends, 1e-12, 0).any()
    if reaches_tail or level > 1 - fit.tails.mass:
        return []
    isolated_points = [
        (x, x) for x in mass_locations if not any(lower <= x <= upper for lower, upper in intervals)
    ]
    return sorted(intervals + isolated_points)


def _find_superlevel_set(fit: MixedDistribution, target_mass: float) -> list[Interval]:
    """Return the intervals where the curve exceeds the height that gives them `target_mass`."""
    assert fit.continuous_density
    y_range = fit.continuous_density.compute_table_range((-np.inf, np.inf))
    y = np.sort(
        np.clip(np.append(fit.continuous_density.build_grid_points(y_range, 4), y_range), *y_range)
    )
    # A negative height at both ends closes every interval.
    heights = np.pad(fit.continuous_density.compute_heights(y), 1, constant_values=-1)
    y = np.pad(y, 1, "edge")
    cumulative_area = fit.integrate_density(fit.scale.to_x_clipped(y))

    def interpolate_crossings(column: Floats, threshold: float) -> Floats:
        left = np.flatnonzero(np.diff(heights > threshold))
        fractions = (threshold - heights[left]) / (heights[left + 1] - heights[left])
        return np.reshape(column[left] + fractions * (column[left + 1] - column[left]), (-1, 2))

    def has_target_mass(threshold: float) -> bool:
        return bool(np.diff(interpolate_crossings(cumulative_area, threshold)).sum() >= target_mass)

    threshold, _ = bisect_bracket(has_target_mass, 0, heights.max(), step_count=50)
    crossings = fit.scale.to_x_clipped(interpolate_crossings(y, float(threshold)))
    return [(start, stop) for start, stop in crossings.tolist()]
