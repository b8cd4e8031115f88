"""Confidence bands for the true density.

The centre is a bias-corrected estimate (Calonico, Cattaneo and Farrell 2018) that uses the
fourth-order Gaussian kernel M(u) = (3 - u²) φ(u) / 2, or the matching boundary kernel near a bound.
The target is the true density, so all kernels at equivalent bandwidths have the same band.
"""

import math
from functools import partial

import numpy as np

from kdelib.core.arrays import Floats
from kdelib.core.distributions import compute_t_tail
from kdelib.core.estimators.density import MixedDistribution
from kdelib.core.kernels import CDF_ORDER, GAUSSIAN
from kdelib.core.preprocessing.rounding import dequantize_sample
from kdelib.core.roots import bisect_bracket
from kdelib.core.validation import validate_level
from kdelib.errors import get_registry_entry
from kdelib.notes import BandExcludesPointMasses, BandForStepMeans, Note

BAND_TYPES = {"simultaneous": True, "pointwise": False}
"""Band type → whether its coverage is simultaneous."""
PATH_LENGTH_PER_BANDWIDTH = math.sqrt(55 / 54)
"""The tube formula's path length per bandwidth for the kernel M: √(R(M') / R(M))."""
PATH_LENGTH_PER_BOUND = 1.5
"""The path length added by each bound in the window, where the kernel changes shape."""
MAX_LIMITED_BANDWIDTH = 0.8
"""In rounding steps: a band's bandwidth below this is at or near the minimum that they allow."""
BOUNDARY_ROUNDING_OFFSET = 0.25
"""In rounding steps: values rounded to a bound span half a step, so this is their mean offset."""
CORRECTED_KERNEL_ROUGHNESS = 27 / 16 * GAUSSIAN.roughness
"""R(M), the integral of M²."""
WINDOW_POOLING_FACTOR = 2
"""A design effect pools many windows, so it has more degrees of freedom than one variance. This
multiple was chosen by simulation."""


def compute_critical_value(
    level: float, path_length: float, degrees_of_freedom: float = math.inf
) -> float:
    """Solve the tube formula 2Φ(-z) + (L/π) exp(-z²/2) = 1 - `level` for z (Sun and Loader 1994).

    A standard Gaussian process stays within ±z along a path of length L = `path_length` with
    probability `level`. L = 0 gives the pointwise critical value. If a design effect is estimated
    with finite `degrees_of_freedom`, the process has Student's t distribution.
    """
    nu = WINDOW_POOLING_FACTOR * degrees_of_freedom

    def is_too_small(z: float) -> bool:
        crossing_rate = math.exp(-compute_normal_square(z * z, degrees_of_freedom) / 2)
        return compute_t_tail(z, nu) + path_length / math.pi * crossing_rate > 1 - level

    _, upper = bisect_bracket(is_too_small, 0, 40 if math.isinf(nu) else 4000, step_count=50)
    return float(upper)


def compute_normal_square(t_squared: Floats | float, degrees_of_freedom: float) -> Floats | float:
    """Return the z² that a Gaussian process exceeds as often as a t process exceeds `t_squared`.

    `degrees_of_freedom` are those of the design effect in the t statistic.
    """
    nu = WINDOW_POOLING_FACTOR * degrees_of_freedom
    return t_squared if math.isinf(nu) else nu * np.log1p(t_squared / nu)


def compute_confidence_band(
    fit: MixedDistribution, x: Floats, level: float, band_type: str
) -> tuple[Floats, Floats]:
    """Return the lower and upper limits of the density at `x`, per unit of x.

    `band_type` is a key of `BAND_TYPES`. A simultaneous band covers min(`x`) to max(`x`).
    The limits are NaN if all rows are in one cluster.
    """
    is_simultaneous = get_registry_entry("band type", band_type, BAND_TYPES)
    level = validate_level(level)
    path_length = compute_path_length(fit, x) if is_simultaneous else 0.0
    if not (degrees_of_freedom := _get_degrees_of_freedom(fit)):
        return np.full(len(x), np.nan), np.full(len(x), np.nan)
    z = compute_critical_value(level, path_length, degrees_of_freedom)
    _, lower, upper = compute_band_limits(fit, x, z)
    if step := _find_limiting_step(fit):
        step_lower, step_upper = _compute_step_limits(fit, x, step, z)
        lower = np.minimum(lower, step_lower)
        upper = np.maximum(upper, step_upper)
    if fit.continuous_density and fit.continuous_density.band_contains_curve:
        density = fit.compute_density(x)
        return np.minimum(lower, density), np.maximum(upper, density)
    return lower, upper


def _find_limiting_step(fit: MixedDistribution) -> float:
    """Return the rounding step if it sets the band's bandwidth at the median, and otherwise 0."""
    if not (fit.continuous_density and fit.continuous_sample):
        return 0.0
    step = dequantize_sample(fit.continuous_sample, fit.scale).step
    if not step:
        return 0.0
    median = np.array([fit.continuous_sample.quantile(0.5)])
    bandwidth = fit.continuous_density.compute_local_sums(median).bandwidth[0]
    return step if bandwidth < MAX_LIMITED_BANDWIDTH * step else 0.0


def _compute_step_limits(fit: MixedDistribution, x: Floats, step: float, z: float) -> Floats:
    """Return limits for the mean density over each rounding `step`, linear between the values.

    The shape within a step is unknown, but a step's mean is a binomial proportion, with no bias.
    """
    sample = fit.continuous_sample
    assert sample
    rows = dequantize_sample(sample, fit.scale)
    origin = sample.values[len(sample.values) // 2]
    lower_bound, upper_bound = fit.scale.support
    first_index = np.floor((lower_bound - origin) / step + 0.501)
    last_index = np.ceil((upper_bound - origin) / step - 0.501)
    indices, fractions = np.divmod((x - origin) / step, 1)
    centres = origin + step * np.concatenate([indices, indices + 1]).clip(first_index, last_index)

    def compute_fractions(centres: Floats) -> Floats:
        below = rows.compute_cumulative_weights(centres - step / 2)
        above = rows.compute_cumulative_weights(centres + step / 2)
        return np.asarray((above - below) / rows.n)

    weights, variances = compute_fractions(centres)
    n = rows.n / sample.design.estimate_design_effects(
        centres, lambda points: fit.continuous_mass * compute_fractions(points)[0]
    )
    design_effect = (variances + 1 / rows.n) / (weights + 1 / rows.n)
    limits = _compute_score_interval(
        fit.continuous_mass * weights, n / fit.continuous_mass, design_effect, z
    )
    widths = np.minimum(centres + step / 2, upper_bound) - np.maximum(
        centres - step / 2, lower_bound
    )
    left, right = np.hsplit(np.array(limits) / np.maximum(widths, step / 1000), 2)
    return np.asarray((left + fractions * (right - left)) * fit.scale.contains(x))


def _get_degrees_of_freedom(fit: MixedDistribution) -> float:
    sample = fit.continuous_sample
    return sample.design.design_effect_degrees_of_freedom if sample else math.inf


def compute_window_mass(fit: MixedDistribution, x: Floats) -> Floats:
    """Return the probability of a window whose count varies as the band's centre does at `x`."""
    masses = np.zeros(len(x))
    domain_mask = fit.scale.contains(x)
    if fit.continuous_density and domain_mask.any():
        means = fit.continuous_density.compute_local_sums(x[domain_mask]).moments[0]
        masses[domain_mask] = fit.continuous_mass * means / CORRECTED_KERNEL_ROUGHNESS
    return masses


def compute_path_length(fit: MixedDistribution, x: Floats) -> float:
    """Return the tube formula's path length L for `fit`, from min(`x`) to max(`x`)."""
    x = x[fit.scale.contains(x)]
    if fit.continuous_density is None or not len(x):
        return 0.0
    sums = fit.continuous_density.compute_local_sums(np.array([x.min(), x.max()]))
    bound_count = int(sums.lower_u.max() > -1) + int(sums.upper_u.min() < 1)
    return PATH_LENGTH_PER_BANDWIDTH * sums.window_length + PATH_LENGTH_PER_BOUND * bound_count


def compute_band_limits(fit: MixedDistribution, x: Floats, z: float) -> Floats:
    """Return the bias-corrected centre, then its lower and upper limits at `z` standard errors.

    The result has shape (3, len(`x`)), is per unit of x, and is 0 outside the scale's domain.
    """
    domain_mask = fit.scale.contains(x)
    limits = np.zeros((3, len(x)))
    if not (fit.continuous_density and fit.continuous_sample and domain_mask.any()):
        return limits
    sums = fit.continuous_density.compute_local_sums(x[domain_mask])
    coefficients, slope_coefficients, roughness = _build_corrected_kernel(
        sums.lower_u, sums.upper_u, sums.rounding_variance
    )
    n = sums.n / fit.continuous_sample.design.estimate_design_effects(
        x[domain_mask], partial(compute_window_mass, fit)
    )
    # One pseudo-observation defines the weights' local design effect where there is no data.
    pseudo_observation = GAUSSIAN.roughness / sums.n
    design_effect = (sums.squared_weight_mean + pseudo_observation) / (
        sums.moments[0] + pseudo_observation
    )
    # The estimate over `roughness` has the mean and variance of a binomial proportion. Rows in a
    # point mass count as failures, so the band includes the error of the continuous fraction too.
    centre = fit.continuous_mass * (coefficients * sums.moments.T).sum(axis=1) / roughness
    lower, upper = _compute_score_interval(centre, n / fit.continuous_mass, design_effect, z)
    # The boundary kernel uses interior rows, whose variance remains even where the density is 0.
    bound_distance = np.minimum(-sums.lower_u, sums.upper_u)
    standard_error = np.sqrt(
        np.maximum(sums.squared_weight_mean, 0) * fit.continuous_mass**2 / roughness / n
    )
    lower = np.where(bound_distance < 1, np.clip(centre - z * standard_error, 0, lower), lower)
    # Rounding hides the slope within the step at a bound. This bias does not decrease with n.
    slope = (
        fit.continuous_mass * np.abs((slope_coefficients * sums.moments.T).sum(axis=1)) / roughness
    )
    proximity = np.maximum(1 - bound_distance / 2, 0)
    rounding_bias = (
        BOUNDARY_ROUNDING_OFFSET * slope * np.sqrt(6 * sums.rounding_variance) * proximity
    )
    lower = np.maximum(lower - rounding_bias, 0)
    upper = upper + rounding_bias
    proportions = np.array([np.maximum(centre, 0), lower, upper])
    limits[:, domain_mask] = proportions * roughness / sums.bandwidth
    return limits


def build_band_notes(fit: MixedDistribution) -> list[Note]:
    """Return notes on the features of `fit` that its band does not cover."""
    if fit.continuous_density is None:
        return []
    notes: list[Note] = [BandExcludesPointMasses()] if fit.point_masses else []
    if step := _find_limiting_step(fit):
        notes.append(BandForStepMeans(step))
    return notes + fit.continuous_density.get_band_notes()


def _build_corrected_kernel(
    lower: Floats, upper: Floats, rounding_variance: Floats | float
) -> tuple[Floats, ...]:
    """Solve for (a + bu + cu²) φ(u) on [`lower`, `upper`] with moments 1, 0, -`rounding_variance`.

    Return (a, b, c) for each point, the same for the kernel that estimates the slope, and the
    first kernel's roughness (the integral of its square).
    """
    powers = np.add.outer(np.arange(3), np.arange(3))
    inverse = np.linalg.inv(_compute_normal_moments(lower, upper)[:, powers]).astype(float)
    coefficients = inverse[:, 0] - np.reshape(rounding_variance, (-1, 1)) * inverse[:, 2]
    sqrt_2 = math.sqrt(2)
    scaled_moments = _compute_normal_moments(sqrt_2 * lower, sqrt_2 * upper)
    squared_kernel_moments = scaled_moments * GAUSSIAN.roughness / sqrt_2 ** np.arange(5)
    roughness = np.einsum(
        "ni,nij,nj->n", coefficients, squared_kernel_moments[:, powers], coefficients
    )
    return coefficients, inverse[:, 1], roughness


def _compute_normal_moments(lower: Floats, upper: Floats) -> Floats:
    """Integrate u^k φ(u) from `lower` to `upper`, with one column for each k from 0 to 4."""
    lower = np.maximum(lower, -10)
    upper = np.minimum(upper, 10)
    lower_density = GAUSSIAN(lower)
    upper_density = GAUSSIAN(upper)
    moments = [
        GAUSSIAN(upper, CDF_ORDER) - GAUSSIAN(lower, CDF_ORDER),
        lower_density - upper_density,
    ]
    for k in (1, 2, 3):
        moments.append(k * moments[k - 1] + lower**k * lower_density - upper**k * upper_density)
    return np.column_stack(moments)


def _compute_score_interval(
    proportion: Floats, sample_size: Floats | float, design_effect: Floats, z: float
) -> tuple[Floats, Floats]:
    """Return Wilson's interval, which uses the variance at the null value and is never negative.

    That variance is p (1 - c p) / n. Without sampling weights, c is 1 and n is `sample_size`.
    """
    n = sample_size / design_effect
    c = 2 - 1 / design_effect
    proportion = np.maximum(proportion, 0)
    # A small count is right-skewed, which shifts both limits (a Cornish-Fisher term).
    p = proportion - (z * z - 1) / 6 * np.maximum(1 - 2 * proportion, 0) / n
    # The floors apply only for a very large h or a very small n, where the variance would vanish.
    variance = p * np.maximum(1 - c * np.maximum(p, 0), 0.25) / n
    midpoint = p + z * z / (2 * n)
    denominator = np.maximum(1 + c * z * z / n, 0.25)
    margin = z * np.sqrt(variance + (z / (2 * n)) ** 2)
    lower = np.where(p > 0, np.maximum(midpoint - margin, 0), 0) / denominator
    return lower, (midpoint + margin) / denominator
