"""The geometry of discrete data: a bar at each value, which marks treat as any other curve."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from kdelib.analysis.empirical import find_nearest_indices
from kdelib.core.arrays import Floats, Interval
from kdelib.core.scales import Scale
from kdelib.figures.drawing.geometry import CurveGeometry

BAR_WIDTH = 0.8
"""As a fraction of the step between values. Dodged bars share it."""
MIN_STEP_FRACTION = 0.03
"""Of the range of a few values. A bar for a smaller step would be a line."""
SIDE_MARGIN = 0.7
"""In steps, from the first and last values to the ends of the axis."""


def compute_step(scale: Scale, values: Floats) -> float:
    """Return the smallest gap between the increasing `values` in units of y, or 1 for one value."""
    y = scale.to_y(values)
    return float(np.diff(y).min()) if len(y) > 1 else max(1.0, 1e-6 * np.abs(y).sum())


def compute_slot_width(scale: Scale, values: Floats) -> float:
    """Return the width in y that each of `values` has for its bars: the step, if visible."""
    fraction = min(MIN_STEP_FRACTION, 0.5 / len(values))
    return max(compute_step(scale, values), fraction * float(np.ptp(scale.to_y(values))))


def compute_bar_window(scale: Scale, values: Floats) -> Interval:
    """Return the x interval that holds the bars of the increasing `values`."""
    margin = SIDE_MARGIN * compute_slot_width(scale, values)
    lower, upper = scale.to_x(scale.to_y(values[[0, -1]]) + np.array([-margin, margin])).tolist()
    return lower, upper


@dataclass(frozen=True, eq=False)
class BarGeometry(CurveGeometry):
    """The outline of the bars at `values`: four vertices each, the outer two on the baseline."""

    values: Floats = field(default_factory=lambda: np.empty(0))
    width: float = 0
    """Of each bar, in units of y."""
    offset: float = 0
    """From a value to the centre of its bar, in units of y."""

    @classmethod
    def from_shares(
        cls, scale: Scale, values: Floats, rows: Floats, width: float, offset: float = 0
    ) -> "BarGeometry":
        """Build bars of `width` from `rows`: the heights at `values`, then any limits."""
        if np.isnan(rows[1:]).all():  # limits that could not be estimated
            rows = rows[:1]
        is_finite = np.isfinite(scale.to_y(values))
        values = values[is_finite]
        corners = scale.to_y(values)[:, None] + offset + width * np.array([-0.5, -0.5, 0.5, 0.5])
        y = (rows[:, is_finite, None] * [0, 1, 1, 0]).reshape(len(rows), -1)
        return cls(scale, scale.to_x(corners.ravel()), y, values=values, width=width, offset=offset)

    @property
    def bar_heights(self) -> Floats:
        """Shape (1 or 3, bars): the heights, then any lower and upper limits."""
        return self.y[:, 1::4]

    def dodge(self, index: int, count: int) -> "BarGeometry":
        """Return these bars narrowed to position `index` of `count` side by side."""
        width = self.width / count
        offset = (index - (count - 1) / 2) * width
        bars = self.from_shares(self.scale, self.values, self.bar_heights, width, offset)
        return replace(bars, factor=self.factor)

    def locate_x(self, x: ArrayLike) -> Floats:
        """Return where the bars of the values `x` are centred."""
        return self.scale.to_x(self.scale.to_y(x) + self.offset)

    def interpolate_y(self, x: ArrayLike, row: int = 0) -> Floats:
        """Return `y[row]` of the bar nearest to each `x`."""
        if not len(self.values):
            return np.zeros(np.shape(x))
        return self.bar_heights[row][find_nearest_indices(self.values, np.asarray(x, float))]

    def clip_x(self, lower: float, upper: float) -> "BarGeometry":
        """Return the whole bars strictly between `lower` and `upper`, or at them if equal."""
        values = self.values
        mask = values == lower if lower == upper else (values > lower) & (values < upper)
        vertex_mask = mask.repeat(4)
        return replace(self, x=self.x[vertex_mask], y=self.y[:, vertex_mask], values=values[mask])

    def fit_to_window(self, window: Interval, bounds: Interval) -> "BarGeometry":
        """Return the bars of the values in `window`, including its limits."""
        return self.clip_x(*np.nextafter(window, [-np.inf, np.inf]))

    def trim_tails(self) -> "BarGeometry":
        """Return a copy without the empty bars at both ends."""
        values = self.values[self.bar_heights[0] > 0]
        return (
            self.fit_to_window((values[0], values[-1]), self.scale.bounds) if len(values) else self
        )
