"""Select the bandwidth along x, by shrinking the differences between fits at successive levels.

A detail is the difference between a fit and the next coarser one. It is kept where it exceeds its
noise. The constants were fitted, for a low integrated squared error with few false peaks, to the
first two sets of densities in scripts/bench/densities.py and to half of the real columns.
"""

import math
from itertools import pairwise

import numpy as np

from kdelib.core.arrays import Floats, compute_ramp
from kdelib.core.estimators.adaptive.local_likelihood import MultiscaleFit
from kdelib.core.estimators.fixed_bandwidth import MIN_BANDWIDTH_IN_STEPS

DETAIL_ROUGHNESS = 0.0449
"""The integral of the squared difference between the fourth-order Gaussian kernels at 1 and √2."""
PSEUDOCOUNT = 0.8
"""Where there is no data, the variance is that of this many rows per bandwidth."""
PSEUDOCOUNT_FRACTION = 0.003
"""Of the rows, in addition: in a large sample, a few rows in a tail need no peak of their own."""
ENERGY_WINDOW_SD = 2.2
"""A detail's square, its energy, is averaged over a Gaussian window of this many bandwidths."""
BASE_THRESHOLD = 1.0
"""A detail has weight 1/2 where its energy is this multiple of its variance."""
THRESHOLD_SLOPE = 1.05
THRESHOLD_ONSET = 1.35
"""A finer level has more chances of a false positive, so below an h of this many standard
deviations the threshold grows with the log of 1/h."""
ISOLATED_SLOPE = 0.6
"""Unless all coarser details are kept too, the threshold grows by a second factor, at this rate."""
SHRINKAGE_SLOPE = 1.1
"""A weight's increase per unit of energy / (threshold × variance)."""
NOISE_RESOLUTION = 30
"""With this many bandwidths to a standard deviation, energy that is high at the typical row comes
from rows in clumps, such as those of a time series. It is noise, as far as it persists."""
NOISE_ONSET = 1.1
"""The typical energy / variance that independent rows may have."""
NOISE_EXPONENT = 2.5
"""Clumps vary in size, so the threshold grows faster than their typical energy."""
MAX_NOISE = 50
"""For clumps and ties together, so that a strong cycle, such as days in a week, is still shown."""
SMALL_SAMPLE_SIZES = (20, 32)
MAX_H_RANGE = (0.7, 1.7)
"""In standard deviations: the largest h at `SMALL_SAMPLE_SIZES`, and in a large sample."""
MISFIT_ONSET = 0.65
"""From this error of the curve, in units of its tolerance, the bandwidth is reduced."""
TIED_MISFIT_DELAY = 0.25
"""Added for heaps and repeated measurements, which a smaller bandwidth would show as spikes."""
MISFIT_RAMP = 0.12
MISFIT_GAIN = 50
"""A detail's weight per unit of the coarser level's mean error beyond `MISFIT_ONSET`."""


def compute_detail_weights(fit: MultiscaleFit) -> Floats:
    """Return each detail's weight in [0, 1], with shape (levels - 1, bins), nondecreasing in h."""
    fitter = fit.fitter
    fits = fit.fits
    h = fitter.h[:-1]
    variances = (fits[1:] + (PSEUDOCOUNT + PSEUDOCOUNT_FRACTION * fit.group.n) / h) * (
        DETAIL_ROUGHNESS / h * fit.compute_end_effects()
    )
    if fit.group.has_design_effects:
        variances *= _estimate_design_effects(fit)
    energies = np.square(fits[1:] - fits[:-1])
    if fit.group.step:  # finer levels would show the rounding intervals
        energies *= (h * (2 / MIN_BANDWIDTH_IN_STEPS / (fit.steps + 1e-9)) - 1).clip(0, 1)
    energies, variances = fitter.smooth_levels(np.array([energies, variances]), ENERGY_WINDOW_SD)
    ratios = np.maximum(energies, 0) / np.maximum(variances, 1e-150)

    resolution = fit.spread / h
    log_resolution = np.log(np.maximum(THRESHOLD_ONSET * resolution, 1))
    noise = _estimate_noise(fit, ratios, resolution)
    scores = ratios / (noise * (BASE_THRESHOLD + THRESHOLD_SLOPE * log_resolution))
    isolated_weights = _shrink(scores / (1 + ISOLATED_SLOPE * log_resolution))
    required = limit_bandwidths(fit, isolated_weights, _get_max_h(fit))
    detail_weights = np.maximum(_shrink(scores), required)
    _accumulate_levels(np.minimum, detail_weights[::-1])
    return _correct_misfit(fit, detail_weights)


def _estimate_noise(fit: MultiscaleFit, ratios: Floats, resolution: Floats) -> Floats:
    """Return the energy / variance that clumps of rows explain at each level, as a column."""
    # A harmonic mean ignores real features, which raise the energy in only some places.
    inverse_means = np.einsum("lb,b", 1 / (ratios + 0.2), fit.histogram[0] / fit.group.n)
    excesses = np.maximum(1 / NOISE_ONSET / inverse_means, 1) ** NOISE_EXPONENT
    resolution_weights = (2 * resolution[:, 0] / NOISE_RESOLUTION - 1).clip(0, 1)
    max_noise = max(MAX_NOISE / fit.group.tie_effect, 1)
    noise = [1.0]
    for excess, resolution_weight in zip(
        excesses.tolist(), resolution_weights.tolist(), strict=True
    ):
        noise.append(min(max(noise[-1], excess**resolution_weight), excess, max_noise))
    return np.array(noise[1:])[:, None]


def _shrink(scores: Floats) -> Floats:
    return np.asarray((SHRINKAGE_SLOPE * scores + (0.5 - SHRINKAGE_SLOPE)).clip(0, 1))


def _accumulate_levels(operation: np.ufunc, weights: Floats) -> Floats:
    """Apply `operation.accumulate` to the rows of `weights` in place, up to 20 times as fast."""
    for previous, row in pairwise(weights):
        operation(previous, row, out=row)
    return weights


def _get_max_h(fit: MultiscaleFit) -> float:
    """Return the largest h, in bins. Far above the spread all levels give one normal curve.

    A small sample has no power to reject that curve, so its limit is lower, unless it is too small
    to show two modes at all. Between two edges and on a circle, the coarsest level is flat.
    """
    if fit.mesh.scale.period:
        return 1e9
    small, large = MAX_H_RANGE
    small_sample_weight = min(
        fit.group.n / SMALL_SAMPLE_SIZES[0], SMALL_SAMPLE_SIZES[1] / fit.group.n, 1
    )
    # Two modes have short tails, so long ones are no reason for a low limit.
    small_h = small * min(fit.sd, 2 * fit.spread)
    max_h = large * fit.spread + (small_h - large * fit.spread) * small_sample_weight
    return max_h / max(1 - fit.flatness, 1e-6)


def _estimate_design_effects(fit: MultiscaleFit) -> Floats:
    """Return the local variance per unit of weight, but at least its mean over all rows."""
    sums = fit.fitter.smooth_levels(fit.histogram[:, None], math.sqrt(2))
    # The pseudocount gives a ratio of 1 where there is no data.
    weights, variances = np.maximum(sums, 0) + 0.1 / fit.fitter.h[1:]
    return np.asarray(np.maximum(variances / weights, fit.group.tie_effect))


def _correct_misfit(fit: MultiscaleFit, detail_weights: Floats) -> Floats:
    """Return `detail_weights`, raised wherever their curve comes near to contradicting the rows."""
    weights = fit.histogram[0]
    onset = MISFIT_ONSET + TIED_MISFIT_DELAY * compute_ramp(fit.group.tie_effect, (1, 3))
    misfit = _compute_misfits(combine_levels(fit.fits, detail_weights), weights).max()
    if misfit <= onset:
        return detail_weights
    excess = np.maximum(_compute_misfits(fit.fits[1:], weights) - MISFIT_ONSET, 0)
    local_excess = fit.fitter.smooth_levels(excess, 1.5)
    min_weights = (MISFIT_GAIN * local_excess).clip(0, 1) * compute_ramp(
        misfit - onset, (0, MISFIT_RAMP)
    )
    return _accumulate_levels(np.maximum, np.maximum(detail_weights, min_weights))


def _compute_misfits(fits: Floats, weights: Floats) -> Floats:
    """Return the error of `fits` at each bin, in units of what chance or the eye would tolerate.

    It is the larger of the cdf's error, against the 99% Dvoretzky-Kiefer-Wolfowitz bound, and the
    weight in the run of empty bins that it is in, against the longest run in 99% of samples.
    """
    ranks = weights.cumsum()
    n = float(ranks[-1])
    fitted_ranks = fits.cumsum(axis=-1)
    cdf_misfits = np.abs(fitted_ranks - ranks) / max(1.63 * math.sqrt(n), 0.05 * n)
    # A run of empty bins has one rank, so it lies between the first and the last bin of that rank.
    run_starts = ranks.searchsorted(ranks)
    run_ends = ranks.searchsorted(ranks, "right") - 1
    run_weights = fitted_ranks[..., run_ends] - fitted_ranks[..., run_starts]
    is_inside = (ranks > 0) & (ranks < n)
    tolerances = np.where(is_inside, max(math.log(100 * n), 0.1 * n), max(5.3, 0.05 * n))
    return np.asarray(np.maximum(cdf_misfits, run_weights / tolerances))


def limit_bandwidths(fit: MultiscaleFit, detail_weights: Floats, max_h: Floats | float) -> Floats:
    """Return `detail_weights`, raised so that h <= `max_h` and each is at least the finer ones."""
    max_h = np.maximum(max_h, fit.steps) if fit.group.step else max_h
    min_weights = (2 * np.log2(fit.fitter.h[1:] / max_h)).clip(0, 1)
    return _accumulate_levels(np.maximum, np.maximum(detail_weights, min_weights))


def combine_levels(levels: Floats, detail_weights: Floats) -> Floats:
    """Return the coarsest of `levels` (one row each) plus the details times `detail_weights`.

    This is a weighted mean of the levels, so a combination of densities is never negative.
    """
    return np.asarray(levels[-1] - (detail_weights * (levels[1:] - levels[:-1])).sum(axis=0))
