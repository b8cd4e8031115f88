"""Fit `auto`: build a mesh, fit on it at every bandwidth level, and combine the fits."""

import math
from collections.abc import Sequence
from itertools import compress

import numpy as np

from kdelib.core.arrays import Floats, compute_ramp
from kdelib.core.estimators.adaptive.bandwidth_weights import (
    combine_levels,
    compute_detail_weights,
    limit_bandwidths,
)
from kdelib.core.estimators.adaptive.density import (
    AdaptiveDensity,
    compute_edge_heights,
    compute_weighted_median,
)
from kdelib.core.estimators.adaptive.local_likelihood import MultiscaleFit
from kdelib.core.estimators.adaptive.mesh import build_mesh
from kdelib.core.estimators.adaptive.mixture import blend_with_mixture
from kdelib.core.preprocessing.point_masses import get_large_group_mask
from kdelib.core.preprocessing.rounding import dequantize_sample
from kdelib.core.samples.sample import Sample
from kdelib.core.scales import Scale

SIMILAR_CDF_DISTANCES = (0.1, 0.2)
"""Over this range of its cdf's distance from all groups', a group ceases to follow their detail."""


def fit_adaptive_densities(
    samples: Sequence[Sample], scale: Scale, adjust: float, shared: bool
) -> list[AdaptiveDensity]:
    """Fit each of `samples` on `scale`, with every bandwidth multiplied by `adjust`.

    With `shared`, all have one mesh, and one bandwidth at each x. Otherwise a group that resembles
    all groups pooled shows at least their detail, so that chance does not hide a feature in one.
    """
    groups = [dequantize_sample(sample, scale) for sample in samples]
    pooled = (
        groups[0] if len(groups) == 1 else dequantize_sample(samples[0].pool(samples[1:]), scale)
    )
    mesh = build_mesh(pooled)
    if shared:
        return _fit_shared([MultiscaleFit(group, mesh) for group in groups], samples, adjust)
    pooled_fit = MultiscaleFit(pooled, mesh)
    pooled_weights = compute_detail_weights(pooled_fit)
    if len(groups) == 1:
        return [_build_density(pooled_fit, pooled_weights, adjust)]
    pooled_h = _compute_local_h(pooled_fit, pooled_weights) * mesh.widths
    densities = []
    for group in groups:
        fit = MultiscaleFit(group, build_mesh(group))
        weights = _compute_group_weights(fit, pooled_fit, pooled_h)
        densities.append(_build_density(fit, weights, adjust))
    return densities


def _fit_shared(
    group_fits: list[MultiscaleFit], samples: Sequence[Sample], adjust: float
) -> list[AdaptiveDensity]:
    """Give all `group_fits` the mean of their detail weights, weighted by their local densities."""
    large = list(compress(group_fits, get_large_group_mask(samples)))
    local_densities = [fit.fits[1:] + 1e-9 for fit in large]
    weights = np.average([compute_detail_weights(fit) for fit in large], 0, local_densities)
    row_weights = np.sum([fit.histogram[0] for fit in large], axis=0)
    return [_build_density(fit, weights, adjust, row_weights) for fit in group_fits]


def _compute_local_h(fit: MultiscaleFit, detail_weights: Floats) -> Floats:
    """Return the bandwidth at each bin, in bins."""
    return np.asarray(np.exp(combine_levels(np.log(fit.fitter.h), detail_weights)))


def _compute_group_weights(fit: MultiscaleFit, pooled: MultiscaleFit, pooled_h: Floats) -> Floats:
    """Return the detail weights of `fit`, with h at most `pooled_h` scaled to the group's n."""
    group_weights = compute_detail_weights(fit)
    y = fit.mesh.edges[1:]
    pooled_y = pooled.mesh.edges[1:]
    pooled_cdf = np.interp(y, pooled_y, pooled.histogram[0].cumsum()) / pooled.group.n
    distance = np.abs(fit.histogram[0].cumsum() / fit.group.n - pooled_cdf).max()
    similarity = 1 - compute_ramp(distance, SIMILAR_CDF_DISTANCES)
    # The optimal bandwidth of a local parabola is proportional to n^(-1/9).
    size_factor = (pooled.group.n / fit.group.n) ** (1 / 9)
    max_h = size_factor * np.interp(y, pooled_y, pooled_h) / fit.mesh.widths
    limited_weights = limit_bandwidths(fit, group_weights, max_h)
    return np.asarray(group_weights + similarity * (limited_weights - group_weights))


def _build_density(
    fit: MultiscaleFit, detail_weights: Floats, adjust: float, row_weights: Floats | None = None
) -> AdaptiveDensity:
    """Combine the fits of `fit`. The reported h is the median over `row_weights`."""
    mesh = fit.mesh
    weights = fit.histogram[0]
    fits = fit.fits if adjust == 1 else MultiscaleFit(fit.group, mesh, adjust).fits
    fitted = np.maximum(combine_levels(fits, detail_weights), 0)
    mixture_term = np.zeros_like(fitted)
    # A mixture has no period, and no bandwidth to share or adjust.
    if row_weights is None and not mesh.scale.period:
        blended = blend_with_mixture(fitted, weights, mesh.edge_weights)
        mixture_term = max(1 - abs(math.log2(adjust)), 0) * (blended - fitted)
    heights = compute_edge_heights(mesh, fitted + mixture_term, weights.nonzero()[0])
    local_h = _compute_local_h(fit, detail_weights)
    h = compute_weighted_median(
        local_h * mesh.widths, weights if row_weights is None else row_weights
    )
    step = fit.group.step
    return AdaptiveDensity(
        mesh, heights, adjust * h, fit.histogram, local_h, fit.steps, step, bool(mixture_term.any())
    )
