"""SiZer: the significant slopes of an estimate at each bandwidth (Chaudhuri and Marron 1999)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from kdelib.core.arrays import Floats
from kdelib.core.bandwidths.selectors import run_selector
from kdelib.core.estimators.fixed_bandwidth import MIN_BANDWIDTH_IN_STEPS, FixedBandwidthKDE
from kdelib.core.inference.bands import compute_critical_value
from kdelib.core.kernels import GAUSSIAN, GAUSSIAN_PEAK
from kdelib.core.samples.sample import Sample
from kdelib.core.samples.spread import estimate_rounding_step
from kdelib.core.scales import Scale
from kdelib.core.validation import validate_level

SIZER_POINT_COUNT = 400
"""The default number of x in a map: about as many as print can resolve."""
MIN_LOCAL_SAMPLE_SIZE = 5
"""A slope is not tested where the kernel covers fewer effective rows."""
SLOPE_PATH_LENGTH_PER_BANDWIDTH = math.sqrt(3 / 2)
"""The tube formula's path length per bandwidth, for the derivative of the Gaussian kernel."""


@dataclass(frozen=True)
class SizerMap:
    """The sign of each significant slope, by bandwidth and x."""

    x: Floats
    bandwidths: Floats
    slopes: Floats
    """A row for each bandwidth: 1 rising, -1 falling, 0 not significant, NaN too little data."""


def build_bandwidth_grid(
    sample: Sample, scale: Scale, selected_bandwidths: Sequence[float] = ()
) -> Floats:
    """Return 49 log-spaced Gaussian bandwidths, from undersmoothing to oversmoothing `sample`.

    They extend to both sides of `selected_bandwidths` and of the `sj` and `scott` bandwidths.
    """
    bandwidths = [
        *selected_bandwidths,
        *(run_selector(sample, name, GAUSSIAN, scale.period).h for name in ("sj", "scott")),
    ]
    lower = max(min(bandwidths) / 4, MIN_BANDWIDTH_IN_STEPS * estimate_rounding_step(sample))
    upper = max(4 * max(*bandwidths, lower), (sample.quantile(0.95) - sample.quantile(0.05)) / 4)
    return np.geomspace(lower, upper, 49)


def compute_sizer_map(
    sample: Sample, scale: Scale, x: Floats, bandwidths: Floats, level: float
) -> SizerMap:
    """Test the slope at all `x` simultaneously at `level`, separately for each of `bandwidths`.

    `sample`, `bandwidths` and the slopes are on the smoothing scale y.
    """
    level = validate_level(level)
    domain_mask = scale.contains(x)
    slopes = np.full((len(bandwidths), len(x)), np.nan)
    if domain_mask.any():
        y = scale.to_y(x[domain_mask])
        for row, h in zip(slopes, bandwidths, strict=True):
            row[domain_mask] = _classify_slopes(
                FixedBandwidthKDE(sample, GAUSSIAN, h, scale), y, level
            )
    return SizerMap(x, bandwidths, slopes)


def _classify_slopes(density: FixedBandwidthKDE, y: Floats, level: float) -> Floats:
    """Return one row of `SizerMap.slopes`."""
    sample = density.sample
    slope = density.compute_kernel_mean(y, 1)
    # φ'(u)² is φ(0) (φ''(v) + φ(v)) / 2 at v = √2 u, so the variance is an exact sum too.
    narrow_density = replace(density, h=density.h / math.sqrt(2))
    narrow_sum = narrow_density.compute_kernel_mean(y, 0, squared_weights=True)
    second_derivative = narrow_density.compute_kernel_mean(y, 2, squared_weights=True)
    has_sampling_weights = sample.variance_tree is not sample.tree
    cross_term = (
        density.compute_kernel_mean(y, 1, squared_weights=True) if has_sampling_weights else slope
    )
    variance = (
        GAUSSIAN_PEAK * (second_derivative + narrow_sum) / 2 - 2 * slope * cross_term + slope**2
    )
    design = sample.design
    if not (degrees_of_freedom := design.design_effect_degrees_of_freedom):
        return np.full(len(y), np.nan)
    design_effects = design.estimate_design_effects(
        density.scale.to_x(y), partial(_compute_window_mass, density)
    )
    standard_error = np.sqrt(np.maximum(variance, 0) * design_effects / sample.n_effective)
    path_length = SLOPE_PATH_LENGTH_PER_BANDWIDTH * np.ptp(y) / density.h
    z = compute_critical_value(level, path_length, degrees_of_freedom)
    signs = np.where(np.abs(slope) > z * standard_error, np.sign(slope), 0.0)
    local_sample_size = density.compute_kernel_mean(y) * sample.n_effective / GAUSSIAN_PEAK
    return np.where(local_sample_size >= MIN_LOCAL_SAMPLE_SIZE, signs, np.nan)


def _compute_window_mass(density: FixedBandwidthKDE, x: Floats) -> Floats:
    """Return the fraction of the rows that the kernel covers at each `x`."""
    masses = np.zeros(len(x))
    domain_mask = density.scale.contains(x)
    y = density.scale.to_y(x[domain_mask])
    masses[domain_mask] = density.compute_kernel_mean(y) / GAUSSIAN_PEAK
    return masses
