"""Normal and lognormal distributions that are fitted to a group, for comparison with its curve."""

from typing import NamedTuple

import numpy as np

from kdelib.core.arrays import CACHE_BATCH_SIZE, Floats, Interval, iter_batches, sum_weighted
from kdelib.core.kernels import CDF_ORDER, GAUSSIAN
from kdelib.core.samples.sample import Sample, cache_on_sample
from kdelib.core.scales import LogScale, Scale
from kdelib.errors import KdelibError

REFERENCE_SCALES = {"normal": Scale(), "lognormal": LogScale()}
"""The scale on which each distribution is normal."""


class ReferenceFit(NamedTuple):
    """A normal distribution of the y of `scale`."""

    scale: Scale
    mean: float
    sd: float

    def build_grid(self, axis_scale: Scale, window: Interval) -> Floats:
        """Return enough x in `window` to draw the distribution on an axis with `axis_scale`."""
        lower, upper = axis_scale.to_y(window)
        quantiles = self.scale.to_x(self.mean + self.sd * np.linspace(-5, 5, 201))
        x = np.union1d(axis_scale.to_x(np.linspace(lower, upper, 201)), quantiles)
        return x[(x >= window[0]) & (x <= window[1]) & self.scale.contains(x)]

    def compute_density(self, x: Floats) -> Floats:
        """Return the density at `x`, per unit of x."""
        return GAUSSIAN(self._standardize(x)) / (self.sd * self.scale.get_jacobian(x))

    def compute_cdf(self, x: Floats) -> Floats:
        """Return P(X <= x) for each `x`."""
        return GAUSSIAN(self._standardize(x), CDF_ORDER)

    def _standardize(self, x: Floats) -> Floats:
        return (self.scale.to_y(x) - self.mean) / self.sd


@cache_on_sample
def fit_reference_distribution(sample: Sample, name: str) -> ReferenceFit | None:
    """Fit the distribution `name` by the weighted mean and sd; None if there is no spread."""
    scale = REFERENCE_SCALES[name]
    if not scale.contains(sample.values[:1])[0]:
        raise KdelibError(
            f"reference_distribution: {name} needs values above 0, and the lowest is "
            f"{sample.values[0]:g}. Use normal, or select rows with data.where."
        )
    if len(sample.values) < 2:
        return None
    # One pass in batches: a transformed copy of ten million rows would triple the figure's time.
    values = sample.values
    lower, origin, upper = scale.to_y(values[[0, len(values) // 2, -1]])
    unit = (upper - lower) or 1
    sums = np.zeros(2)
    for batch in iter_batches(0, len(values), CACHE_BATCH_SIZE):
        deviations = (scale.to_y(values[batch]) - origin) / unit
        weights = None if sample.weights is None else sample.weights[batch]
        sums += sum_weighted(deviations, weights), sum_weighted(np.square(deviations), weights)
    mean, mean_square = sums / sample.n_effective
    variance = (mean_square - mean**2) * sample.n / (sample.n - 1)
    if variance <= 0:
        return None
    return ReferenceFit(scale, float(origin + unit * mean), float(unit * np.sqrt(variance)))
