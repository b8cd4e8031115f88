"""The kernel density estimate with one kernel and one bandwidth, reflected or periodic."""

import math
from dataclasses import dataclass

import numpy as np

from kdelib.core.arrays import EPSILON, REAL_LINE, Floats, Interval, sort_unique
from kdelib.core.bandwidths.selectors import run_selector
from kdelib.core.estimators.density import LocalSums
from kdelib.core.kernels import CDF_ORDER, GAUSSIAN, Kernel
from kdelib.core.samples.sample import Sample
from kdelib.core.samples.spread import estimate_rounding_step
from kdelib.core.scales import Scale
from kdelib.core.summation.kernel_sums import compute_periodic_mean, compute_reflected_mean
from kdelib.core.summation.lattice import Lattice
from kdelib.errors import Limit, SelectorError
from kdelib.notes import BandOversmoothed, BandUninformative, Note

LATTICE_PHASE = (3 - math.sqrt(5)) / 2
"""An irrational offset, so that rounded data never puts a kernel's edge on a grid point."""
MIN_GRID_POINTS = 512
MAX_FINE_GRID_POINTS = 4_000
"""Above this, a Gaussian gets 4 points per h, not 8. A chord is then within 0.8% of a spike."""
MAX_UNTRIMMED_GRID_POINTS = 20_000
TRIMMED_TAIL_FRACTION = 0.001
"""The fraction of the rows that a larger table omits at each end."""
MAX_PIECEWISE_SCAN_VALUES = 1000
"""With more distinct values, peaks much narrower than the bandwidth are not searched for."""
PIECE_SCAN_FRACTIONS = np.array([0.001, 0.01, 0.5, 0.99, 0.999])
"""The relative positions at which each smooth piece of the estimate is scanned."""
MIN_BANDWIDTH_IN_STEPS = 0.75
"""From this many rounding steps up, a Gaussian h leaves no detectable ripple from rounding."""
MAX_SJ_RATIO = 1.6
"""Above this multiple of the sj bandwidth, the remaining bias reduces a band's coverage."""


@dataclass(frozen=True)
class FixedBandwidthKDE:
    """The `Density` f(y) = Σ wᵢ k((Yᵢ - y) / h) / (h Σ wᵢ)."""

    sample: Sample
    """In units of y, as `Scale.transform_sample` returns it."""
    kernel: Kernel
    h: float
    scale: Scale
    band_contains_curve = False

    @property
    def kernel_sd(self) -> float:
        """The standard deviation of the kernel at `h`."""
        return self.h * self.kernel.sd

    @property
    def plot_radius(self) -> float:
        """The distance from a value up to which its kernel is visible in a plot."""
        return self.h * self.kernel.profile.plot_radius

    def compute_kernel_mean(
        self, y: Floats, order: int = 0, squared_weights: bool = False
    ) -> Floats:
        """Return the weighted mean at `y` of the kernel's derivative of this `order`, or its `CDF`.

        The data is reflected or wrapped. With `squared_weights`, each row's weight is squared.
        """
        tree = self.sample.variance_tree if squared_weights else self.sample.tree
        compute_mean = compute_periodic_mean if self.scale.period else compute_reflected_mean
        y = self.scale.wrap(y)
        return compute_mean(tree, self.kernel, self.h, y, self.scale.y_bounds, order)

    def compute_heights(self, y: Floats) -> Floats:
        """Return the density at `y`, per unit of y."""
        return np.maximum(self.compute_kernel_mean(y), 0) / self.h

    def compute_cdf(self, y: Floats) -> Floats:
        """Return the mass below each `y`."""
        return self.compute_kernel_mean(y, CDF_ORDER).clip(0, 1)

    def compute_table_range(self, window: Interval) -> Interval:
        """Return the range of y to tabulate, less its tails if `window` needs too many points."""
        # Slightly beyond a compact kernel's edge, so that the curve reaches 0.
        full_range = self._get_padded_range(
            1.05 * self.h if self.kernel.is_compact else self.plot_radius
        )
        if self.scale.period:
            return full_range
        lower = full_range[0] if math.isinf(window[0]) else window[0]
        upper = full_range[1] if math.isinf(window[1]) else window[1]
        width = upper - lower
        is_small = 2 * width / self._compute_grid_step(width) < MAX_UNTRIMMED_GRID_POINTS
        if (
            is_small
            or self._build_lattice((lower, upper), 1).point_count <= MAX_UNTRIMMED_GRID_POINTS
        ):
            return full_range
        # Heavy tails would fill the table with a spike for each outlier.
        lower, upper = self.sample.get_trimmed_range(TRIMMED_TAIL_FRACTION)
        return max(full_range[0], lower - self.plot_radius), min(
            full_range[1], upper + self.plot_radius
        )

    def build_grid_points(self, window: Interval, refinement: float) -> Floats:
        """Return evenly spaced y near the data in `window`. `refinement` divides the spacing."""
        lattice = self._build_lattice(window, refinement)
        if self.kernel is GAUSSIAN and lattice.point_count > MAX_FINE_GRID_POINTS * refinement:
            lattice = self._build_lattice(window, refinement / 2)
        Limit.GRID_POINTS.enforce(
            lattice.point_count,
            f"The bandwidth {self.h:g} is too small for an automatic grid over this data: "
            "raise it, or set grid.points (x in Python).",
        )
        points = [lattice.build_points(LATTICE_PHASE)]
        if not self.kernel.is_compact:
            # The estimate must be exactly 0 on both sides of a long gap, or its trapezoid has area.
            radius = 1.001 * self.kernel.profile.truncation_radius * self.h
            points += [lattice.cluster_minima - radius, lattice.cluster_maxima + radius]
        return self.scale.wrap(np.concatenate(points))

    def build_scan_points(self, refinement: float = 1, window: Interval = REAL_LINE) -> Floats:
        """Return increasing y that resolve every peak in `window`. `refinement` adds points."""
        h = self.h
        values = self.sample.values
        lower, upper = self._get_padded_range(1.1 * h)
        # Slightly beyond `window`, so that a slope that is cut off there is not a mode inside it.
        lower = max(lower, window[0] - h)
        upper = min(upper, window[1] + h)
        # A peak lies within one h of a value.
        lattice = self._build_lattice((lower, upper), refinement, margin=1.25 * h)
        Limit.GRID_POINTS.enforce(
            lattice.point_count, f"The bandwidth {h:g} is too small to find the modes."
        )
        finite_bounds = [bound for bound in self.scale.y_bounds if math.isfinite(bound)]
        points = [lattice.build_points(LATTICE_PHASE), np.array(finite_bounds)]
        if self.kernel is not GAUSSIAN and len(values) <= MAX_PIECEWISE_SCAN_VALUES:
            # The slope can change sign at each breakpoint. The breakpoints themselves are omitted:
            # where two uniform kernels touch, both count, which makes a spike of width 0.
            knots = self.scale.wrap((values + h * self.kernel.breakpoints[:, None]).ravel())
            reflected = [] if self.scale.period else [2 * bound - knots for bound in finite_bounds]
            knots = sort_unique(np.concatenate([knots, finite_bounds, *reflected]))
            widths = np.diff(knots)
            is_resolved = widths > 1e-9 * h + 64 * EPSILON * np.abs(knots[1:])
            offsets = widths[is_resolved, None] * PIECE_SCAN_FRACTIONS
            points.append((knots[:-1][is_resolved, None] + offsets).ravel())
        y = self.scale.wrap(np.concatenate(points))
        return sort_unique(y[(y >= lower) & (y <= upper)])

    def _get_padded_range(self, margin: float) -> Interval:
        """Return the data's range plus `margin` on each side, within the bounds; or one period."""
        lower, upper = self.scale.y_bounds
        if self.scale.period:
            return lower, upper
        values = self.sample.values
        return max(lower, values[0] - margin), min(upper, values[-1] + margin)

    def _compute_grid_step(self, width: float) -> float:
        # An integer number of steps per h makes the uniform kernel's area exact.
        min_steps_per_h = np.ceil(MIN_GRID_POINTS * self.h / (width if width > 0 else self.h))
        return float(self.h / max(16 if self.kernel.is_compact else 8, min_steps_per_h))

    def _build_lattice(self, window: Interval, refinement: float, margin: float = 0) -> Lattice:
        margin = margin or self.plot_radius
        support = self._get_padded_range((self.kernel.profile.truncation_radius + 1) * self.h)
        lower, upper = (min(max(end, support[0]), support[1]) for end in window)
        step = self._compute_grid_step(upper - lower) / refinement
        if period := self.scale.period:
            # Mass beyond one end of the cycle wraps around to the other.
            minimum, maximum = self.sample.values[[0, -1]]
            lower = minimum - min(margin + 2 * step, (period - (maximum - minimum)) / 2)
            upper = lower + period
        return Lattice(self.sample.tree, step, margin, (lower, upper))

    def compute_local_sums(self, x: Floats) -> LocalSums:
        """Return a band's inputs at `x`, from the equivalent Gaussian: all kernels share a band."""
        y = self.scale.to_y(x)
        lower, upper = self.scale.y_bounds
        step = estimate_rounding_step(self.sample)
        h = max(self.h / self.kernel.canonical_factor, MIN_BANDWIDTH_IN_STEPS * step)
        h = min(h, upper - lower)
        if self.scale.period:
            lower, upper = REAL_LINE
        # The band uses a boundary kernel, so nothing is reflected.
        unbounded_scale = self.scale if self.scale.period else Scale()
        gaussian = FixedBandwidthKDE(self.sample, GAUSSIAN, h, unbounded_scale)
        mean, derivative, second_derivative = (
            gaussian.compute_kernel_mean(y, order) for order in range(3)
        )
        has_sampling_weights = self.sample.weight_type == "sampling"
        return LocalSums(
            np.array([mean, derivative, second_derivative + mean]),
            gaussian.compute_kernel_mean(y, squared_weights=True) if has_sampling_weights else mean,
            (lower - y) / h,
            (upper - y) / h,
            h * self.scale.get_jacobian(x),
            float(np.ptp(y)) / h,
            self.sample.n_effective,
            min(step / h, 1 / MIN_BANDWIDTH_IN_STEPS) ** 2 / 12,
        )

    def get_band_notes(self) -> list[Note]:
        """Return a note if too little data or a large h limits the band's coverage."""
        try:
            ratio = self.h / run_selector(self.sample, "sj", self.kernel, self.scale.period).h
        except SelectorError:
            return [BandUninformative()]
        if ratio > MAX_SJ_RATIO:
            return [BandOversmoothed(ratio)]
        return []
