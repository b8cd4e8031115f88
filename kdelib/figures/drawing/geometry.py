"""Curves in axis coordinates, and the axis limits for curves with long tails."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from kdelib.analysis.curves import Curve
from kdelib.analysis.plot_statistics import PlotStatistics
from kdelib.core.arrays import Floats, Interval
from kdelib.core.estimators.grid import DensityTable
from kdelib.core.scales import Scale

NEGLIGIBLE_PEAK_FRACTION = 0.005
"""A curve below this fraction of its peak is indistinguishable from 0."""
MIN_VISIBLE_PEAK_FRACTION = 0.01
"""This fraction of a curve's peak is half a millimetre in print."""
PIXEL_COLUMN_COUNT = 2000
"""The width of a page at 300 dpi."""
MIN_OCCUPIED_AXIS_FRACTION = 0.2
"""The x axis is trimmed if the curves are visible on less than this fraction of it."""
MAX_TRIMMED_DATA_FRACTION = 0.1
NARROW_PEAK_AXIS_FRACTION = 0.02
"""A peak narrower than this fraction of the x axis looks like a line."""


@dataclass(frozen=True, eq=False)
class CurveGeometry:
    """The vertices of a curve and of its confidence band, if any."""

    scale: Scale
    x: Floats
    y: Floats
    """Shape (1, len(x)) or (3, len(x)): the heights, then the band's lower and upper limits."""
    factor: float = 1
    """The factor by which the density has been multiplied."""
    is_density: bool = True
    """Whether an area under the curve is a probability."""

    @classmethod
    def from_table(cls, table: DensityTable, scale: Scale) -> "CurveGeometry":
        """Build the geometry of the density and band in `table`, on an axis with `scale`."""
        band = [limit for limit in (table.lower, table.upper) if limit is not None]
        return cls.from_densities(scale, table.x, table.density, *band)

    @classmethod
    def from_densities(cls, scale: Scale, x: Floats, *densities: Floats) -> "CurveGeometry":
        """Convert `densities` from per unit of `x` to per unit of the axis, g(x).

        The height is f(x) / g'(x), so that areas on a log or logit axis remain probabilities.
        """
        if np.isnan(densities[-1]).any():  # a band that could not be estimated
            densities = densities[:1]
        finite_mask = np.isfinite(scale.to_y(x))
        x = x[finite_mask]
        return cls(scale, x, np.array(densities)[:, finite_mask] * scale.get_jacobian(x))

    @classmethod
    def from_bars(cls, scale: Scale, edges: Floats, heights: Floats) -> "CurveGeometry":
        """Build the outline of the bars between `edges`, whose `heights` are per unit of y."""
        return cls(scale, edges.repeat(2), np.pad(heights.repeat(2), 1)[None])

    @property
    def heights(self) -> Floats:
        """The curve's height at each x."""
        return self.y[0]

    @property
    def has_band(self) -> bool:
        """Whether `y` includes the limits of a band."""
        return len(self.y) > 1

    @property
    def y_max(self) -> float:
        """The maximum of the curve and its band, at least 0."""
        return float(self.y.max(initial=0))

    def locate_x(self, x: ArrayLike) -> Floats:
        """Return where marks at `x` are drawn, which differs from `x` only for dodged bars."""
        return np.asarray(x, float)

    def interpolate_y(self, x: ArrayLike, row: int = 0) -> Floats:
        """Interpolate `y[row]` at `x`, linearly in axis coordinates. An empty curve gives 0."""
        if not len(self.x):
            return np.zeros(np.shape(x))
        return np.interp(self.scale.to_y(x), self.scale.to_y(self.x), self.y[row])

    def multiply_y(self, factor: float) -> "CurveGeometry":
        """Return a copy with the curve and its band multiplied by `factor`."""
        return replace(self, y=self.y * factor, factor=self.factor * factor)

    def clip_x(self, lower: float, upper: float) -> "CurveGeometry":
        """Return the segment from `lower` to `upper`, which may be empty."""
        lower = max([lower, *self.x[:1]])
        upper = min([upper, *self.x[-1:]])
        if not (lower < upper and len(self.x)):
            return replace(self, x=self.x[:0], y=self.y[:, :0])
        interior_mask = (self.x > lower) & (self.x < upper)
        end_y = np.array([self.interpolate_y([lower, upper], row) for row in range(len(self.y))])
        x = np.concatenate([[lower], self.x[interior_mask], [upper]])
        y = np.hstack([end_y[:, :1], self.y[:, interior_mask], end_y[:, 1:]])
        return replace(self, x=x, y=y)

    def fit_to_window(self, window: Interval, bounds: Interval) -> "CurveGeometry":
        """Clip to `window` and downsample. A negligible tail is extended to it, within `bounds`."""
        x = self.x
        y = self.y
        threshold = NEGLIGIBLE_PEAK_FRACTION * np.abs(self.heights).max()
        is_negligible = np.abs(self.heights[[0, -1]]) <= threshold
        if is_negligible[0] and (lower := max(window[0], bounds[0])) < x[0]:
            x = np.append(lower, x)
            y = np.hstack([y[:, :1], y])
            y[0, 0] = 0
        if is_negligible[1] and (upper := min(window[1], bounds[1])) > x[-1]:
            x = np.append(x, upper)
            y = np.hstack([y, y[:, -1:]])
            y[0, -1] = 0
        return replace(self, x=x, y=y).clip_x(*window)._downsample()

    def trim_tails(self) -> "CurveGeometry":
        """Return a copy without the negligible tails. A curve of zeros becomes empty."""
        visible_x = self.x[self.heights > NEGLIGIBLE_PEAK_FRACTION * self.heights.max(initial=0)]
        return self.clip_x(visible_x[0], visible_x[-1]) if len(visible_x) else self.clip_x(0, 0)

    def _downsample(self) -> "CurveGeometry":
        """Keep the lowest and highest vertex in each pixel column; the others are not visible."""
        if len(self.x) <= 2 * PIXEL_COLUMN_COUNT:
            return self
        positions = self.scale.to_y(self.x)
        fractions = (positions - positions[0]) / np.ptp(positions)
        columns = (fractions * (PIXEL_COLUMN_COUNT - 1)).astype(int)
        order = np.lexsort((self.heights, columns))
        column_ends = np.flatnonzero(np.diff(columns))
        extreme_indices = [order[0], *order[column_ends], *order[column_ends + 1]]
        indices = np.unique([0, len(positions) - 1, *extreme_indices])
        return replace(self, x=self.x[indices], y=self.y[:, indices])


def compute_trimmed_window(curves: Sequence[Curve], statistics: PlotStatistics) -> Interval | None:
    """Return the x interval where `curves` are visible, or None unless it is a small part of them.

    The interval is widened until it excludes at most MAX_TRIMMED_DATA_FRACTION of the data.
    """
    x_min = min(curve.display_range[0] for curve in curves)
    x_max = max(curve.display_range[1] for curve in curves)
    visible_intervals = []
    for curve in curves:
        density = curve.density
        visible_x = curve.x[density >= MIN_VISIBLE_PEAK_FRACTION * density.max()]
        visible_intervals.append(np.clip(visible_x[[0, -1]], *curve.display_range))
    lower = float(np.min(visible_intervals))
    upper = float(np.max(visible_intervals))
    if not 0 < upper - lower < MIN_OCCUPIED_AXIS_FRACTION * (x_max - x_min):
        return None
    margin = (upper - lower) / 10
    while True:
        window = (max(lower - margin, x_min), min(upper + margin, x_max))
        if window == (x_min, x_max):
            return window
        if statistics.compute_fraction_outside(window) <= MAX_TRIMMED_DATA_FRACTION:
            return window
        margin *= 1.5


def compute_trimmed_y_max(geometries: Sequence[CurveGeometry], window: Interval) -> float:
    """Return twice the greatest height of `geometries` in `window`, ignoring narrow peaks.

    Return 0 if that is below a uniform density, since the peaks then are all there is to see.
    """
    scale = geometries[0].scale
    lower, upper = scale.to_y(window)
    x = scale.to_x(np.linspace(lower, upper, 500))
    p = 1 - NARROW_PEAK_AXIS_FRACTION
    y_max = 2 * max(float(np.quantile(geometry.interpolate_y(x), p)) for geometry in geometries)
    min_factor = min(geometry.factor for geometry in geometries)
    return y_max if y_max * (upper - lower) >= min_factor else 0
