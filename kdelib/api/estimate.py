"""`Estimate`: one fitted density, evaluated at some points."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from kdelib.core.arrays import Floats
from kdelib.core.estimators.density import MixedDistribution
from kdelib.core.estimators.grid import DensityTable, Grid, build_window_notes
from kdelib.core.estimators.quantiles import compute_highest_density_region, compute_quantiles
from kdelib.core.inference.bands import build_band_notes, compute_confidence_band
from kdelib.core.inference.discrete import ShareTable, compute_share_limits
from kdelib.core.inference.modes import Peaks
from kdelib.core.samples.observations import convert_to_floats
from kdelib.core.samples.sample import Sample
from kdelib.core.scales import AsinhScale
from kdelib.errors import emit_warnings
from kdelib.notes import build_missing_value_notes
from kdelib.text.notes import describe_choice, format_notes

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

BandLimits = tuple[Floats, Floats]


class Estimate:
    """A density estimate, evaluated at the points `x`. `kde` returns it.

    Attributes:
        x (numpy.ndarray): The evaluation points. For discrete data, by default the values.
        density (numpy.ndarray): The density at each point, per unit of x, without point masses.
        kernel (str): The kernel's name, or "auto".
        h (float): The bandwidth, on the smoothed scale. For "auto", whose bandwidth varies along
            x, a typical value.
        bounds (tuple[float, float]): The lower and upper bounds, whether given or detected.
        point_masses (dict[float, float]): The probability of each value that is not smoothed.
        choices (list[str]): The adjustments that "auto" selected, as text.
        notes (list[str]): Diagnostics and caveats, as text.
        sample (Sample): The values that were fitted.
        cofactor (float | None): The c of the "asinh" transform, whether given or chosen.

    >>> import kdelib
    >>> estimate = kdelib.kde([1, 2, 4], "uniform", 1, x=[1.5, 4])
    >>> estimate.density.round(3), estimate.cdf.round(3)
    (array([0.333, 0.167]), array([0.333, 0.833]))
    """

    def __init__(
        self, sample: Sample, kernel: str, fit: MixedDistribution, x: Floats | None
    ) -> None:
        self.sample = sample
        self.kernel = kernel
        self._fit = fit
        self.h = fit.h
        self.bounds = fit.bounds
        self.cofactor = fit.scale.cofactor if isinstance(fit.scale, AsinhScale) else None
        self.point_masses = dict(fit.point_masses)
        self.choices = [describe_choice(choice, fit.scale).description for choice in fit.choices]
        notes = [*build_missing_value_notes(sample.n_missing), *fit.notes]
        if x is None and fit.is_discrete:
            x = np.array(list(fit.point_masses))
        if x is None:
            _, x, self.density, mass = Grid().tabulate(fit)
            notes += build_window_notes(fit, x, self.density, mass)
        else:
            self.density = fit.compute_density(x)
        self.notes = format_notes(notes, fit.scale)
        # Lazy attributes use the private array, so the caller may modify `x` in place.
        self.x = x.copy()
        self._x = x

    def __repr__(self) -> str:
        return f"Estimate({self.kernel}, h={self.h:g}, n={self.sample.n}, points={len(self._x)})"

    @cached_property
    def cdf(self) -> Floats:
        """The probability at or below each of `x`, including point masses.

        >>> import kdelib
        >>> kdelib.kde([5], "gaussian", 1, x=[5]).cdf
        array([0.5])
        """
        return self._fit.compute_cdf(self._x)

    @cached_property
    def mass(self) -> float:
        """The exact probability from the lowest of `x` to the highest.

        >>> import kdelib
        >>> round(kdelib.kde([5], "gaussian", 1, x=[3.04, 6.96]).mass, 3)
        0.95
        """
        return self._fit.compute_mass(self._x.min(), self._x.max())

    @cached_property
    def modes(self) -> Floats:
        """The x of each local maximum on the smoothed scale, in order. It does not depend on `x`.

        For discrete data, they are the values with a larger share than their neighbours.

        >>> import kdelib
        >>> kdelib.kde([5, 6, 13], "gaussian", 1).modes.round(2).tolist()
        [5.5, 13.0]
        """
        if self._fit.is_discrete:
            return np.array(list(self._fit.find_discrete_peaks()))
        if not (density := self._fit.continuous_density):
            return np.empty(0)
        y = Peaks(density, density.build_scan_points()).refine_locations()
        return np.sort(self._fit.scale.to_x_clipped(y))

    def quantile(self, p: ArrayLike) -> Floats | float:
        """Return the lowest x at which the cdf reaches `p`: a float, or an array for a sequence.

        Args:
            p: A probability above 0 and below 1, or a sequence of them.

        >>> import kdelib
        >>> kdelib.kde([5], "gaussian", 1).quantile([0.025, 0.9]).round(2)
        array([3.04, 6.28])
        """
        quantiles = compute_quantiles(
            self._fit, convert_to_floats(np.atleast_1d(p), "probabilities p")
        )
        return quantiles if np.ndim(p) else float(quantiles[0])

    def hdr(self, level: float = 0.95) -> list[tuple[float, float]]:
        """Return the highest-density region on the smoothed scale, as (lower, upper) intervals.

        Args:
            level: The region's probability, between 0 and 1. Point masses are included first.

        >>> import kdelib
        >>> np.round(kdelib.kde([5, 15], "gaussian", 1).hdr(0.95), 2).tolist()
        [[3.04, 6.96], [13.04, 16.96]]
        """
        return compute_highest_density_region(self._fit, level)

    def band(self, level: float = 0.95, type: str = "simultaneous") -> BandLimits:
        """Return the lower and upper confidence limits for the true density, at each of `x`.

        For discrete data, they are the limits of the share of each of `x`.

        Args:
            level: The confidence level, from 0.5 to below 1.
            type: "simultaneous" holds from the lowest x to the highest at once, and "pointwise" at
                each x by itself.

        >>> import kdelib
        >>> lower, upper = kdelib.kde(np.linspace(0, 1, 500), x=[0.5]).band()
        >>> bool(lower[0] < 1 < upper[0])
        True
        """
        if self._fit.is_discrete:
            sample = self._fit.scale.wrap_sample(self.sample)
            return compute_share_limits(sample, self._x, level, type)
        limits = compute_confidence_band(self._fit, self._x, level, type)
        emit_warnings(format_notes(build_band_notes(self._fit), self._fit.scale))
        return limits

    def to_frame(self, band: BandLimits | bool = False) -> "pd.DataFrame":
        """Return the columns `x`, `density` and `cdf`, and with a band `lower` and `upper`.

        For discrete data, `share` replaces `density`.

        Args:
            band: True for a 95% simultaneous band, or the limits that `band()` returned.

        >>> import kdelib
        >>> list(kdelib.kde([1, 2, 4]).to_frame())
        ['x', 'density', 'cdf']
        """
        import pandas as pd

        return pd.DataFrame(self._build_table(band).get_columns())

    def _build_table(self, band: BandLimits | bool) -> DensityTable | ShareTable:
        limits = self.band() if band is True else band
        if self._fit.is_discrete:
            return ShareTable(self._x, self._fit.get_shares(self._x), self.cdf, *(limits or ()))
        return DensityTable(self._x, self.density, self.cdf, *(limits or ()))

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        band: BandLimits | bool = False,
        rug: bool = True,
        **line: object,
    ) -> "Axes":
        """Draw the density or the discrete shares as the workflow does, and return the axes.

        Args:
            ax: The axes to draw on; by default pyplot's current ones.
            band: True for a 95% simultaneous band, or the limits that `band()` returned.
            rug: Whether to mark the values under a curve.
            **line: Keywords for matplotlib's line, such as `color` or `label`.

        >>> import kdelib
        >>> from matplotlib.figure import Figure
        >>> kdelib.kde([1, 2, 4]).plot(Figure().subplots(), color="teal").get_ylabel()
        'Density'
        """
        from kdelib.figures.axes_level import plot_estimate, plot_shares

        table = self._build_table(band).select_rows(np.argsort(self._x))
        if isinstance(table, ShareTable):
            return plot_shares(ax, table, self.sample.name, self._fit.scale, line)
        return plot_estimate(ax, table, self.sample, self._fit.scale, rug, line, self.point_masses)
