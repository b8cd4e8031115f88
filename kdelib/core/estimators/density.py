"""The interface of a density estimate, and its mixture with point masses."""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from kdelib.core.arrays import REAL_LINE, Floats, Interval
from kdelib.core.preprocessing.discreteness import find_discrete_peaks
from kdelib.core.preprocessing.tails import Tails
from kdelib.core.samples.sample import Sample
from kdelib.core.scales import Scale
from kdelib.notes import AutoChoice, Note


class LocalSums(NamedTuple):
    """The inputs of a confidence band. u is a value's distance from a point, in bandwidths."""

    moments: Floats
    """Shape (3, points): the weighted means of φ(u), u φ(u) and u² φ(u)."""
    squared_weight_mean: Floats
    """`moments[0]`, computed with the squared weights."""
    lower_u: Floats
    """The u of the lower bound."""
    upper_u: Floats
    """The u of the upper bound."""
    bandwidth: Floats
    """The bandwidth, in units of x."""
    window_length: float
    """The distance from the lowest point to the highest, in bandwidths."""
    n: float
    """The effective sample size."""
    rounding_variance: Floats | float
    """The variance that rounding adds to each value, in squared bandwidths."""


class Density(Protocol):
    """A density of area 1: all that tables, bands, modes and quantiles need of an estimator.

    Bandwidths and windows are in units of the scale's y.
    """

    @property
    def scale(self) -> Scale:
        """The domain, and the map from x to y."""

    @property
    def h(self) -> float:
        """The bandwidth, or a typical one if it varies."""

    @property
    def kernel_sd(self) -> float:
        """The standard deviation of the kernel at `h`."""

    @property
    def plot_radius(self) -> float:
        """The distance from a value up to which its kernel is visible in a plot."""

    @property
    def band_contains_curve(self) -> bool:
        """Whether a band is widened to contain the curve. One at a user's h may lie far outside."""

    def compute_heights(self, y: Floats) -> Floats:
        """Return the density at `y` as it is drawn: per unit of y."""

    def compute_cdf(self, y: Floats) -> Floats:
        """Return the mass below each `y`."""

    def compute_table_range(self, window: Interval) -> Interval:
        """Return the range of y that a table should cover, if at most `window` is requested."""

    def build_grid_points(self, window: Interval, refinement: float) -> Floats:
        """Return enough y to draw the curve in `window`. A larger `refinement` may give more."""

    def build_scan_points(self) -> Floats:
        """Return increasing values of y, so dense that no peak is missed between two."""

    def compute_local_sums(self, x: Floats) -> LocalSums:
        """Return the inputs of a confidence band at the points `x`."""

    def get_band_notes(self) -> list[Note]:
        """Return notes on what the confidence band cannot cover."""


@dataclass(frozen=True, eq=False)
class MixedDistribution:
    """The estimate of one sample: a continuous density plus any point masses."""

    scale: Scale
    """Its bounds are those of the density, whether explicit or detected."""
    continuous_sample: Sample | None
    """The rows that are in no point mass, as values of x."""
    continuous_density: Density | None
    """Their density. Both are None if every row is in a point mass."""
    point_masses: dict[float, float] = field(default_factory=dict)
    """Value → probability."""
    notes: tuple[Note, ...] = ()
    choices: tuple[AutoChoice, ...] = ()
    citations: tuple[str, ...] = ()
    n_effective: float = 0
    """The size of the sample if the data is discrete, and otherwise 0."""
    tails: Tails = field(default_factory=Tails)
    """The probability beyond the range that censoring leaves. Density and cdf end there."""

    @property
    def is_discrete(self) -> bool:
        """Whether nothing is smoothed, in this group or any other that it was fitted with."""
        return self.n_effective > 0

    def get_shares(self, x: Floats) -> Floats:
        """Return the probability of exactly each `x`."""
        return np.array([self.point_masses.get(value, 0.0) for value in x.tolist()])

    def find_discrete_peaks(self) -> dict[float, bool]:
        """Return each local maximum of discrete data's shares → whether it is significant."""
        return find_discrete_peaks(self.point_masses, self.n_effective, bool(self.scale.period))

    @property
    def continuous_mass(self) -> float:
        """The probability of the continuous part: the area under the curve."""
        mass = 1 - sum(self.point_masses.values()) - self.tails.mass
        return max(mass, 1e-300) if self.continuous_density else 0.0

    @property
    def bounds(self) -> Interval:
        """The bounds including point masses. The density's may stop half a step short of one."""
        endpoints = [*self.scale.bounds, *self.point_masses]
        return min(endpoints), max(endpoints)

    @property
    def h(self) -> float:
        """The bandwidth of the continuous part, or 0 if there is none."""
        return self.continuous_density.h if self.continuous_density else 0.0

    def compute_density(self, x: Floats) -> Floats:
        """Return the density at `x`, per unit of x. It excludes the point masses."""
        if self.continuous_density and self.scale.is_linear and self.scale.bounds == REAL_LINE:
            return self.continuous_mass * self.continuous_density.compute_heights(
                x
            )  # the common case needs no masks
        density = np.zeros(len(x))
        if self.continuous_density:
            in_domain = self.scale.contains(x)
            heights = self.continuous_density.compute_heights(self.scale.to_y(x[in_domain]))
            density[in_domain] = (
                self.continuous_mass * heights / self.scale.get_jacobian(x[in_domain])
            )
        return density

    def integrate_density(self, x: Floats) -> Floats:
        """Return the area under the density below each `x`. It excludes the point masses."""
        lower, upper = self.scale.bounds
        area = (x >= upper).astype(float)
        if self.continuous_density:
            is_interior = self.scale.contains(x) & (x > lower) & (x < upper)
            area[is_interior] = self.continuous_density.compute_cdf(self.scale.to_y(x[is_interior]))
        return self.continuous_mass * area

    def compute_cdf(self, x: Floats) -> Floats:
        """Return P(X <= x) for each `x`, including the point masses."""
        cdf = self.tails.below + self.integrate_density(x)
        for value, probability in self.point_masses.items():
            cdf += probability * (x >= value)
        return np.minimum(cdf, 1)

    def compute_mass(self, lower: float, upper: float) -> float:
        """Return P(`lower` <= X <= `upper`), including point masses at the endpoints."""
        lower_cdf, upper_cdf = self.compute_cdf(np.array([lower, upper]))
        return float(upper_cdf - lower_cdf + self.point_masses.get(lower, 0))
