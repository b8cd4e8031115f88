"""The result of `auto`: a piecewise-linear density with knots at the edges of its mesh."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kdelib.core.arrays import (
    MIN_NORMAL_FLOAT,
    Floats,
    Indices,
    Interval,
    iter_batches,
    sort_unique,
)
from kdelib.core.estimators.adaptive.local_likelihood import estimate_spreads, get_cached_fitter
from kdelib.core.estimators.adaptive.mesh import Mesh
from kdelib.core.estimators.density import LocalSums
from kdelib.core.kernels import GAUSSIAN
from kdelib.core.scales import Scale
from kdelib.notes import BandMissesSteepRise, Note

TRIMMED_TAIL_MASS = 1e-5
"""A table omits this much of each open tail."""
MIN_RELATIVE_DIP = 0.01
"""A dip of less than this fraction of the height does not separate two peaks."""
MIN_BAND_H_IN_STEPS = 0.6
"""In rounding steps. The values are spread over their step, so little ripple remains."""
BAND_H_FRACTION = 0.5
"""A band's bandwidth over the curve's, so that the band's bias is small relative to its width."""
STEEP_PEAK_MASS = 0.15
"""The band cannot cover a peak whose upper half lies within this mass of an end of the data."""
EMPTY_WINDOW_ROW_COUNT = 5
"""About the count that a simultaneous band allows for in a bandwidth with no row."""
BAND_QUADRATURE_EDGES = np.linspace(-5, 5, 81)
"""A band's kernel is summed over the intervals between these, in bandwidths."""


@dataclass(frozen=True, eq=False)
class AdaptiveDensity:
    """A `Density` that is linear between the mesh's edges, and 0 beyond them."""

    mesh: Mesh
    edge_heights: Floats
    """The density at each edge, per unit of y."""
    h: float
    """The median bandwidth over the rows."""
    histogram: Floats
    """As `Mesh.compute_histogram` returns it."""
    local_h: Floats
    """The bandwidth at each bin, in bins."""
    local_steps: Floats
    """The rounding step at each bin, in bins."""
    step: float
    """The rounding step, in units of x."""
    is_blended: bool
    """Whether a normal mixture contributes to the curve."""
    band_contains_curve = True

    @property
    def scale(self) -> Scale:
        """The domain, and the map from x to y."""
        return self.mesh.scale

    @property
    def kernel_sd(self) -> float:
        """The standard deviation of the Gaussian weights at `h`."""
        return self.h

    @property
    def plot_radius(self) -> float:
        """The distance from a value up to which a Gaussian at `h` is visible in a plot."""
        return self.h * GAUSSIAN.profile.plot_radius

    @cached_property
    def _edge_cdf(self) -> Floats:
        return np.concatenate([[0.0], compute_bin_areas(self.mesh, self.edge_heights).cumsum()])

    def compute_heights(self, y: Floats) -> Floats:
        """Return the density at `y`, per unit of y."""
        return np.asarray(np.interp(self.scale.wrap(y), self.mesh.edges, self.edge_heights, 0, 0))

    def compute_cdf(self, y: Floats) -> Floats:
        """Return the mass below each `y`."""
        edges = self.mesh.edges
        y = np.clip(y, edges[0], edges[-1])
        indices = np.searchsorted(edges[1:-1], y, "right")
        partial_areas = (
            (y - edges[indices]) * (self.edge_heights[indices] + self.compute_heights(y)) / 2
        )
        return np.asarray(np.minimum(self._edge_cdf[indices] + partial_areas, 1))

    def invert_cdf(self, p: Floats) -> Floats:
        """Return the smallest y below which the mass is `p`. In each bin the cdf is quadratic."""
        indices = self._edge_cdf[1:-1].searchsorted(p)
        left = self.edge_heights[indices]
        right = self.edge_heights[indices + 1]
        widths = self.mesh.widths[indices]
        mean_heights = np.maximum(p - self._edge_cdf[indices], 0) / widths
        heights = np.sqrt(np.maximum(left**2 + 2 * (right - left) * mean_heights, 0))
        fractions = (
            2 * mean_heights / np.maximum(left + heights, 2 * mean_heights + MIN_NORMAL_FLOAT)
        )
        return np.asarray(self.mesh.edges[indices] + fractions * widths)

    def compute_table_range(self, window: Interval) -> Interval:
        """Return the mesh's range less `TRIMMED_TAIL_MASS` at each open end, for any `window`."""
        if self.scale.period:
            return self.scale.bounds
        edges = self.mesh.edges
        start, stop = self._edge_cdf.searchsorted([TRIMMED_TAIL_MASS, 1 - TRIMMED_TAIL_MASS])
        is_lower_closed, is_upper_closed = self.mesh.closed_ends
        lower = edges[0 if is_lower_closed else start - 1]
        upper = edges[-1 if is_upper_closed else stop]
        return float(lower), float(upper)

    def build_grid_points(self, window: Interval, refinement: float) -> Floats:
        """Return the y that divide each bin into `refinement` equal parts, for any `window`."""
        if refinement == 1:
            return self.mesh.edges
        bin_count = self.mesh.bin_count
        positions = np.arange(bin_count * refinement + 1) / refinement
        return np.interp(positions, np.arange(bin_count + 1), self.mesh.edges)

    def build_scan_points(self) -> Floats:
        """Return the y of the local extrema, except those shallower than `MIN_RELATIVE_DIP`."""
        edges = self.mesh.edges
        heights = self.edge_heights
        lower, upper = self.compute_table_range(self.scale.y_bounds)
        indices = np.flatnonzero((edges >= lower) & (edges <= upper))
        if np.ptp(heights[indices]) <= MIN_RELATIVE_DIP * heights.max():
            return np.empty(0)  # a flat curve has no peak
        if self.scale.period:  # start at the minimum, where there is no peak
            indices = np.roll(indices[:-1], -int(heights[:-1].argmin()))
        is_increasing = np.diff(heights[indices]) > 0
        extrema = indices[[0, *(np.flatnonzero(np.diff(is_increasing)) + 1), -1]]
        prominent = [extrema[0]]
        is_rising = True
        for index in extrema[1:]:
            previous, current = heights[[prominent[-1], index]]
            continues_trend = current > previous if is_rising else current < previous
            if continues_trend:
                prominent[-1] = index
            elif abs(current - previous) > MIN_RELATIVE_DIP * max(current, previous):
                prominent.append(index)
                is_rising = not is_rising
        return sort_unique(edges[[extrema[0], *prominent] if self.scale.period else prominent])

    @cached_property
    def band_h(self) -> Floats:
        """The band's bandwidth at each bin, in bins.

        The band assumes no shape, so its h is at most the plug-in bandwidth of a Gaussian kernel.
        """
        mesh = self.mesh
        is_periodic = bool(self.scale.period)
        fitter = get_cached_fitter(
            mesh.bin_count + sum(mesh.padding), (False, False), is_periodic, 1
        )
        n = self.histogram[0].sum()
        fitted = n * compute_bin_areas(mesh, self.edge_heights)
        reference_h = min(estimate_spreads(fitted, is_periodic)) * n**-0.2
        squared_curvature = (np.roll(fitted, 1) - 2 * fitted + np.roll(fitted, -1)) ** 2
        squared_curvature[[0, 1, -2, -1]] *= is_periodic
        local_means = fitter.smooth(np.array([fitted, squared_curvature]), reference_h)
        weights, squared_curvature = np.maximum(local_means, 0)
        variance_term = GAUSSIAN.roughness * (weights + 1 / reference_h)
        plug_in_h = (variance_term / (squared_curvature + 1e-30)) ** 0.2
        h = np.minimum(np.minimum(BAND_H_FRACTION * self.local_h, plug_in_h), reference_h)
        h = np.maximum(h, np.maximum(MIN_BAND_H_IN_STEPS * self.local_steps, 1))
        # Rounding leaves discontinuities in h, which would be visible in the band.
        log_h, normalizer = fitter.smooth(
            np.array([np.log(h), np.ones(mesh.bin_count)]), compute_weighted_median(h, fitted)
        )
        return np.asarray(np.exp(log_h / normalizer))

    def compute_local_sums(self, x: Floats) -> LocalSums:
        """Return the inputs of a confidence band at `x`, with the bandwidths `band_h`."""
        mesh = self.mesh
        period = self.scale.period
        y = self.scale.wrap(self.scale.to_y(x))
        positions = mesh.to_bin_coordinates(y)
        centres = np.arange(mesh.bin_count) + 0.5
        h = np.interp(positions, centres, self.band_h, period=mesh.bin_count if period else None)
        first_bin, last_bin = self.histogram[0].nonzero()[0][[0, -1]]
        lower_u = -self._compute_end_distances(positions, first_bin, 0) / h
        upper_gap = mesh.bin_count - 1 - last_bin
        upper_u = self._compute_end_distances(mesh.bin_count - positions, upper_gap, -1) / h
        sums = self._compute_kernel_sums(positions, h, lower_u, upper_u)
        if not period:
            sums *= (y >= mesh.edges[0]) & (y <= mesh.edges[-1])
        n = float(self.histogram[0].sum())

        bin_widths = mesh.widths
        bandwidths = h * np.interp(positions, centres, bin_widths)
        # Bin widths tend to 0 at a logarithm's pole, where so few rows bound nothing. Among the
        # outermost rows, the kernel is kept wide enough for the band to stay near twice the peak.
        inner_ranks = [EMPTY_WINDOW_ROW_COUNT, n - EMPTY_WINDOW_ROW_COUNT]
        inner_range = np.interp(inner_ranks, np.cumsum(self.histogram[0]), centres)
        inner_positions = np.clip(positions, inner_range.min(), inner_range.max())
        inner_bandwidths = h * np.interp(inner_positions, centres, bin_widths)
        sufficient_bandwidth = EMPTY_WINDOW_ROW_COUNT / (2 * n * self.edge_heights.max())
        bandwidths = np.maximum(bandwidths, np.minimum(inner_bandwidths, sufficient_bandwidth))
        bandwidths *= self.scale.get_jacobian(x)

        if period:
            window_length = min(float(np.ptp(x)) / period, 1) * float((1 / self.band_h).sum())
        else:
            window = [positions.min(), positions.max()]
            window_length = float(np.ptp(np.interp(window, centres, np.cumsum(1 / self.band_h))))
        # Rounding adds a variance of step² / 12, and so does spreading each value over the step.
        rounding_variance = np.minimum(self.step / bandwidths, 1 / MIN_BAND_H_IN_STEPS) ** 2 / 6
        means = sums / n
        return LocalSums(
            means[:3], means[3], lower_u, upper_u, bandwidths, window_length, n, rounding_variance
        )

    def _compute_end_distances(self, distances: Floats, empty_count: int, end: int) -> Floats:
        """Return the distance from each point to where the band's kernel ends, or infinity.

        `distances` are to the mesh's `end` (0 or -1), which has `empty_count` empty bins. A kernel
        that ends widens the band, so it does only near the data, or at the data's possible edge.
        """
        is_bound = self.mesh.edges[end] == self.scale.y_bounds[end]
        if is_bound and not self.scale.period and empty_count < self.band_h[end]:
            return distances
        if self.mesh.edge_weights[end]:
            return np.where(distances >= empty_count, distances - empty_count, np.inf)
        return np.full(len(distances), np.inf)

    def _compute_kernel_sums(
        self, positions: Floats, h: Floats, lower_u: Floats, upper_u: Floats
    ) -> Floats:
        """Return the weighted sums of φ(u), u φ(u) and u² φ(u), and the sum of φ(u) × variance.

        Each point has its own h, so its own intervals. An interval's rows count at their mean.
        """
        padding_cycles = 2 if self.scale.period else 0
        weights, variances = np.tile(self.histogram, 2 * padding_cycles + 1)
        edges = np.arange(len(weights) + 1) - padding_cycles * self.mesh.bin_count
        cumulative_sums = np.cumsum([weights, weights * (edges[1:] - 0.5), variances], axis=1)
        sums = np.empty((4, len(positions)))
        for batch in iter_batches(0, len(positions), 256):
            u_edges = np.clip(BAND_QUADRATURE_EDGES, lower_u[batch, None], upper_u[batch, None])
            edge_positions = positions[batch, None] + h[batch, None] * u_edges
            weight, moment, variance = (
                np.diff(np.interp(edge_positions, edges, np.append(0, row)))
                for row in cumulative_sums
            )
            u = (moment / np.maximum(weight, 1e-9) - positions[batch, None]) / h[batch, None]
            u = np.clip(u, u_edges[:, :-1], u_edges[:, 1:])
            terms = [weight, weight * u, weight * u * u, variance]
            sums[:, batch] = (GAUSSIAN(u) * terms).sum(axis=2)
        return sums

    def get_band_notes(self) -> list[Note]:
        """Return a note if the density rises too steeply at an end for the band to cover it."""
        if self.scale.period:
            return []
        peak_cdf = self._edge_cdf[self.edge_heights >= self.edge_heights.max() / 2]
        if peak_cdf.max() < STEEP_PEAK_MASS:
            return [BandMissesSteepRise("lowest")]
        return [BandMissesSteepRise("highest")] if peak_cdf.min() > 1 - STEEP_PEAK_MASS else []


def compute_bin_areas(mesh: Mesh, edge_heights: Floats) -> Floats:
    """Return the trapezoidal area of each bin of `mesh` under `edge_heights`."""
    return np.asarray(mesh.widths * (edge_heights[1:] + edge_heights[:-1]) / 2)


def compute_edge_heights(mesh: Mesh, weights: Floats, occupied_bins: Indices) -> Floats:
    """Convert fitted `weights` per bin to a density of area 1 at the edges of `mesh`.

    `occupied_bins` are the increasing indices of the bins that contain data.
    """
    widths = mesh.widths
    # Pooling two bins bounds the area beside an edge, even where one bin spans a compressed gap.
    heights = np.empty(mesh.bin_count + 1)
    heights[1:-1] = (weights[1:] + weights[:-1]) / (widths[1:] + widths[:-1])
    if mesh.scale.period:
        heights[[0, -1]] = (weights[0] + weights[-1]) / (widths[0] + widths[-1])
        # Two cycles contain every gap in one piece.
        cycles = np.concatenate([heights[:-1], heights])
        _flatten_gaps(
            cycles, np.append(occupied_bins, occupied_bins[0] + mesh.bin_count), mesh.bin_count
        )
        heights[:-1] = np.minimum(*np.split(cycles[:-1], 2))
        heights[-1] = heights[0]
    else:
        heights[0] = max(2 * weights[0] / widths[0] - heights[1], 0)
        heights[-1] = max(2 * weights[-1] / widths[-1] - heights[-2], 0)
        # Beyond the outermost value the curve only decreases, and it reaches 0 at an open end.
        tails = heights[occupied_bins[0] :: -1], heights[occupied_bins[-1] + 1 :]
        for is_closed, tail in zip(mesh.closed_ends, tails, strict=True):
            np.minimum.accumulate(tail, out=tail)
            if not is_closed:
                taper = np.minimum(np.arange(len(tail) - 1, -1, -1) / (0.75 * mesh.margin), 1)
                tail *= np.sin(np.pi / 2 * taper) ** 2
        _flatten_gaps(heights, occupied_bins, mesh.bin_count)
    return np.asarray(heights / compute_bin_areas(mesh, heights).sum())


def _flatten_gaps(heights: Floats, occupied_bins: Indices, bin_count: int) -> None:
    """Make `heights` decrease into each long gap, where coarse fits leave small spurious peaks."""
    for index in (occupied_bins[1:] - occupied_bins[:-1] > bin_count // 16).nonzero()[0]:
        gap = heights[occupied_bins[index] : occupied_bins[index + 1] + 2]
        minimum_index = gap.argmin()
        for side in (gap[: minimum_index + 1], gap[minimum_index:][::-1]):
            decreasing = side[side.argmax() :]
            np.minimum.accumulate(decreasing, out=decreasing)


def compute_weighted_median(values: Floats, weights: Floats) -> float:
    """Return the median of `values`, interpolated in their cumulative `weights`."""
    order = values.argsort()
    cumulative_weights = weights[order].cumsum()
    return float(np.interp(cumulative_weights[-1] / 2, cumulative_weights, values[order]))
