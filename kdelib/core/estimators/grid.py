"""The grid on which an estimate is evaluated, and the resulting table."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from kdelib.core.arrays import Floats, Indices, Interval, sort_unique
from kdelib.core.estimators.density import MixedDistribution
from kdelib.errors import EstimationError, KdelibError, Limit
from kdelib.notes import GridTooCoarse, Note, WindowExcludesMass

AREA_TOLERANCE = 0.002
"""An automatic grid is refined until its trapezoidal area is this close to the exact mass."""
MIN_WINDOW_MASS = 1e-15
EXTENSION_POINT_COUNT = 32
"""A widened table gets this many geometrically spaced points at each end."""


class EmptyWindowError(EstimationError):
    """The window lies where the estimate is 0."""


class ArrayTable:
    """The base of a dataclass whose fields are columns, with any that are None last."""

    def get_columns(self) -> dict[str, Floats]:
        """Return the columns that are not None, by name."""
        return {name: column for name, column in vars(self).items() if column is not None}

    def select_rows(self, indices: slice | Indices) -> Self:
        """Return a table of the rows at `indices`."""
        return type(self)(*(column[indices] for column in self.get_columns().values()))


@dataclass(frozen=True)
class DensityTable(ArrayTable):
    """An estimate and its band at `x`, per unit of x. Only the cdf includes point masses."""

    x: Floats
    density: Floats
    cdf: Floats
    lower: Floats | None = None
    upper: Floats | None = None


class GridEvaluation(NamedTuple):
    """A fit, and its density at the grid points `x`."""

    fit: MixedDistribution
    x: Floats
    density: Floats
    mass: float
    """From the first x to the last, to within `AREA_TOLERANCE`."""


@dataclass(frozen=True)
class Grid:
    """A window in x and a number of points. What is None is chosen from the data and h."""

    min: float | None = None
    max: float | None = None
    points: int | None = None

    def compute_window(self, fit: MixedDistribution) -> Interval:
        """Return the first and the last x of the table of `fit`."""
        if self.min is not None and self.max is not None:
            return self.min, self.max
        endpoints = list(fit.point_masses)
        if fit.continuous_density:
            lower = -np.inf if self.min is None else float(fit.scale.to_y(self.min))
            upper = np.inf if self.max is None else float(fit.scale.to_y(self.max))
            # The tails of a wide window may be trimmed, to save points. A uniform grid has a fixed
            # number of those, so it requests an empty window and gets the whole range.
            y_window = (0.0, 0.0) if self.points else (lower, upper)
            y_range = fit.continuous_density.compute_table_range(y_window)
            endpoints += fit.scale.to_x_clipped(np.array(y_range)).tolist()
        elif len(endpoints) == 1:
            centre = endpoints[0]
            half_width = (abs(centre) or 1) / 2
            endpoints = np.clip([centre - half_width, centre + half_width], *fit.bounds).tolist()
        lower = min(endpoints) if self.min is None else self.min
        upper = max(endpoints) if self.max is None else self.max
        if lower < upper:
            return lower, upper
        if self.min is None and self.max is None:
            raise KdelibError(
                f"The bandwidth {fit.h:g} is finer than floats can resolve near {lower:g}. "
                "Raise it, or subtract a starting value from the data."
            )
        raise _build_empty_window_error(fit)

    def tabulate(self, fit: MixedDistribution, window: Interval | None = None) -> GridEvaluation:
        """Evaluate `fit` on this grid, across `window` (by default that of `compute_window`)."""
        window = fit.tails.clip_interval(window or self.compute_window(fit))
        if self.points:
            x = np.linspace(*window, self.points)
            return GridEvaluation(fit, x, fit.compute_density(x), _compute_window_mass(fit, window))
        discrete_mass = _sum_point_masses(fit, window)
        is_open = self.min is None and self.max is None
        for refinement in (1, 4, 16, 64):
            x = _build_automatic_points(fit, window, refinement)
            density = fit.compute_density(x)
            grid_mass = float(np.trapezoid(density, x)) + discrete_mass
            # An open window holds nearly all the mass, so the exact sum is rarely needed.
            is_complete = is_open and abs(grid_mass - 1) <= AREA_TOLERANCE
            mass = 1.0 if is_complete else _compute_window_mass(fit, window)
            if abs(grid_mass - mass) <= AREA_TOLERANCE or 5 * len(x) > Limit.GRID_POINTS.maximum:
                break
        return GridEvaluation(fit, x, density, mass)

    def widen_evaluation(self, evaluation: GridEvaluation, window: Interval) -> GridEvaluation:
        """Extend `evaluation` to a `window` that contains it, with only a few more points."""
        fit = evaluation.fit
        scale = fit.scale
        window = fit.tails.clip_interval(window)
        if tuple(evaluation.x[[0, -1]]) == window:
            return evaluation
        if self.points:
            return self.tabulate(fit, window)
        points = [evaluation.x, np.array(window), _build_discontinuity_points(fit)]
        y = scale.to_y(evaluation.x[scale.contains(evaluation.x)])
        for end_pair, limit in zip((y[:2], y[:-3:-1]), scale.to_y(window), strict=True):
            if len(end_pair) < 2:
                continue
            end, neighbour = end_pair
            if end not in (limit, neighbour) and np.isfinite(limit):
                offset = limit - end
                first_fraction = np.clip(abs(end - neighbour) / abs(offset), 1e-300, 1)
                fractions = np.geomspace(first_fraction, 1, EXTENSION_POINT_COUNT)
                points.append(scale.to_x(end + fractions * offset))
        x = sort_unique(np.clip(np.concatenate(points), *window))
        return GridEvaluation(fit, x, fit.compute_density(x), fit.compute_mass(*window))


def _compute_window_mass(fit: MixedDistribution, window: Interval) -> float:
    if (mass := fit.compute_mass(*window)) < MIN_WINDOW_MASS:
        raise _build_empty_window_error(fit)
    return mass


def _sum_point_masses(fit: MixedDistribution, window: Interval) -> float:
    return sum(mass for x, mass in fit.point_masses.items() if window[0] <= x <= window[1])


def _build_discontinuity_points(fit: MixedDistribution) -> Floats:
    """Return x on both sides of each jump: of the density at a bound, of the cdf at a mass."""
    mass_locations = np.array(list(fit.point_masses))
    points = [mass_locations, np.nextafter(mass_locations, -np.inf)]
    if not fit.scale.period:
        points += [np.array(fit.scale.bounds), np.nextafter(fit.scale.bounds, [-np.inf, np.inf])]
    return np.concatenate(points)


def _build_automatic_points(fit: MixedDistribution, window: Interval, refinement: float) -> Floats:
    scale = fit.scale
    points = [np.array(window), _build_discontinuity_points(fit)]
    if fit.continuous_density:
        lower, upper = scale.to_y(window)
        curve_points = scale.to_x_clipped(
            fit.continuous_density.build_grid_points((lower, upper), refinement)
        )
        if scale.period:
            curve_points = window[0] + (curve_points - window[0]) % scale.period
        points.append(curve_points)
    x = np.concatenate(points)
    return sort_unique(x[(x >= window[0]) & (x <= window[1])])


def _build_empty_window_error(fit: MixedDistribution) -> EmptyWindowError:
    values = [
        *fit.point_masses,
        *(fit.continuous_sample.values[[0, -1]] if fit.continuous_sample else ()),
    ]
    return EmptyWindowError(
        f"The grid's window holds no mass: the data runs from {min(values):g} to {max(values):g}",
        "Move grid.min and grid.max, or leave them out",
    )


def build_window_notes(
    fit: MixedDistribution, x: Floats, density: Floats, mass: float
) -> list[Note]:
    """Return notes if the grid `x` cuts off mass or is too coarse. See `GridEvaluation`."""
    notes: list[Note] = []
    if mass + fit.tails.mass < 0.99:
        notes.append(WindowExcludesMass(x[0], x[-1], 1 - mass - fit.tails.mass))
    if not (fit.continuous_density and fit.continuous_sample):
        return notes
    # Only the spacing at the data matters: an automatic grid skips gaps.
    probes = fit.continuous_sample.values[:: len(fit.continuous_sample.values) // 64 + 1]
    upper_indices = np.searchsorted(x, probes[(probes > x[0]) & (probes <= x[-1])])
    spacing = fit.scale.to_y(x[upper_indices]) - fit.scale.to_y(x[upper_indices - 1])
    area = float(np.trapezoid(density, x))
    exact_area = mass - _sum_point_masses(fit, (x[0], x[-1]))
    if (len(spacing) and spacing.min() > fit.continuous_density.kernel_sd) or abs(
        area - exact_area
    ) > 0.02:
        notes.append(GridTooCoarse(fit.h, area, exact_area))
    return notes
