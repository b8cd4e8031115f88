"""Select a transform under which the data is nearly normal (Wand, Marron and Ruppert 1991).

A candidate is scored by how closely the spacings of the transformed quantiles follow those of a
reference shape. Each parameter is then its posterior mean, so it is continuous in the data.
"""

import math
from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from kdelib.core.arrays import Floats, compute_ramp
from kdelib.core.preprocessing.natural_bounds import get_likely_bounds
from kdelib.core.preprocessing.rounding import DequantizedSample
from kdelib.core.transforms import AsinhTransform, LogitTransform, LogTransform, Transform

MAX_SPACING_COUNT = 24
TRIMMED_ROW_COUNT = 1.5
MIN_TRIMMED_FRACTION = 0.005
"""The quantiles omit this much of each tail, so that an outlier has no influence."""
STRENGTH_FRACTIONS = np.linspace(0, 1, 10) ** 1.5
"""Of a pole's maximum strength, which is the log of the slope at the extreme over the median's."""
MIN_STRENGTH = 1e-3
"""Stands for 0, at which a pole would be infinitely far."""
NEGLIGIBLE_STRENGTH = 0.08
MIN_ROWS_FOR_NEAR_POLE = 20
MAX_RANGE_RATIO = 1e8
"""With outliers this far out on both sides, a logit would leave the other values no precision."""
ASINH_STRENGTHS = np.array([MIN_STRENGTH, 0.3, 0.55, 0.85, 1.2])
"""The interquartile range over the cofactor."""
HEAVY_TAIL_RANGE = (6, 10)
"""In interquartile ranges: asinh comes in over this range of the quantiles' span. Normal data
spans 3.8, and tails up to a Laplace's need no transform."""
MIN_REPORTED_STRENGTH = 0.5
MIN_LOGIT_STRENGTH = 3
"""Weaker transforms are applied, but captions do not name them."""
POLE_PENALTY = 9.0
"""The penalties are log prior odds. This one is for each pole."""
BOUND_BONUS = 9.0
"""Subtracted from that if the data starts at a bound, where a density often vanishes."""
STRENGTH_PENALTY = 2.0
"""Times ln(1 + a pole's strength)."""
ASINH_PENALTIES: Floats = np.where(ASINH_STRENGTHS > MIN_STRENGTH, 7.0, 0.0)
SHAPE_PRIORS = np.exp([0, -2.5, -2.5, -2.5, -2.5, 3])
"""For the reference shapes. A fit has more variance at an edge, unless it is flat."""
EDGE_BONUS = 4.0
EDGE_BONUS_ROW_COUNTS = (200, 1000)
"""The bonus comes in over this range. In a smaller sample one spacing says little."""
EDGE_RATIOS = (0.85, 1.05)
"""Over this range of the next spacings over the outermost, an edge gains that bonus."""
RATIO_POWER = 0.3
"""Spacings are compared at this power, which limits the influence of one long gap."""
MIN_MISFIT = 0.03
"""Added to each misfit: a smaller one would not improve the estimate."""
MISFIT_SCALE = 0.06
"""The evidence is halved if the best misfit exceeds that of noise by this: no shape applies."""
MIN_EVIDENCE_PER_SPACING = 0.2


class TransformSelection(NamedTuple):
    """The `transforms` to apply in turn, and the `name` of the one that matters most."""

    transforms: tuple[Transform, ...] = ()
    name: str = Transform.name


class _Shapes(NamedTuple):
    """The reference shapes: their rows of `_build_reference_spacings`, and their prior weights."""

    references: Floats
    priors: Floats


def select_transforms(group: DequantizedSample) -> TransformSelection:
    """Select a logarithm or a logit for the skew of `group`, and then asinh for its tails."""
    count = group.independent_count
    spacing_count = min(int(count / 2), MAX_SPACING_COUNT)
    if spacing_count < 3:
        return TransformSelection()
    trimmed_fraction = round(min(max(TRIMMED_ROW_COUNT / count, MIN_TRIMMED_FRACTION), 0.08), 3)
    probabilities, references = _build_reference_spacings(spacing_count, trimmed_fraction)
    quantiles = group.compute_quantiles(probabilities)
    shapes = _Shapes(references, _compute_shape_priors(quantiles, count))
    selection = _select_poles(group, quantiles, shapes)
    for transform in selection.transforms:
        quantiles = transform.apply(quantiles)
    centre = float(quantiles[spacing_count // 2])
    iqr = float(quantiles[-1 - spacing_count // 4] - quantiles[spacing_count // 4])
    asinh_weight = iqr and compute_ramp((quantiles[-1] - quantiles[0]) / iqr, HEAVY_TAIL_RANGE)
    if not asinh_weight:
        return selection
    candidates = np.arcsinh((quantiles - centre) / iqr * ASINH_STRENGTHS[:, None])
    posterior = _compute_posterior(candidates, shapes, ASINH_PENALTIES, count)
    strength = asinh_weight * _estimate_strength(posterior, ASINH_STRENGTHS)
    if not strength:
        return selection
    is_main = strength > MIN_REPORTED_STRENGTH and selection.name == Transform.name
    transforms = (*selection.transforms, AsinhTransform(iqr / strength, centre))
    return TransformSelection(transforms, AsinhTransform.name if is_main else selection.name)


def _compute_shape_priors(quantiles: Floats, row_count: float) -> Floats:
    """Return the shapes' prior weights. Dense outermost rows make an edge likelier."""
    bonus = EDGE_BONUS * compute_ramp(row_count, EDGE_BONUS_ROW_COUNTS)
    lower, upper = (
        math.exp(bonus * compute_ramp((q[3] - q[1]) / 2 / (q[1] - q[0] or 1), EDGE_RATIOS))
        for q in (quantiles[:4].tolist(), quantiles[:-5:-1].tolist())
    )
    return SHAPE_PRIORS * [1, lower, upper, lower, upper, 1]


def _select_poles(
    group: DequantizedSample, quantiles: Floats, shapes: _Shapes
) -> TransformSelection:
    """Select t = ln(x - lower pole) - ln(upper pole - x). Either pole may be absent."""
    extremes = group.knots[[0, -1]]
    offsets = np.abs(quantiles - extremes[:, None])
    lengths = offsets[:, len(quantiles) // 2]
    if not 0 < lengths.min() < MAX_RANGE_RATIO * (quantiles[-1] - quantiles[0]):
        return TransformSelection()
    # The nearest pole is as far from the extreme as the next rows are, and floats can resolve it.
    resolutions = 1e-12 * np.abs(extremes) + 1e-100 * lengths + group.step / 4
    # A few rows cannot show that a pole is near.
    resolutions += lengths * max(1 - group.independent_count / MIN_ROWS_FOR_NEAR_POLE, 0)
    min_distances = np.maximum(offsets[[0, 1], [0, -1]] / 2, resolutions)
    # The density does not vanish at a censoring limit, so a pole is well beyond it, or at 0.
    beyond_limits = np.abs(np.subtract(group.scale.bounds, extremes)) + lengths
    if group.scale.bounds[0] > 0:
        beyond_limits[0] = min(beyond_limits[0], extremes[0])
    min_distances = np.maximum(min_distances, np.where(group.scale.censored_ends, beyond_limits, 0))
    strengths = np.log1p(lengths / min_distances)[:, None] * STRENGTH_FRACTIONS
    distances = lengths[:, None] / np.expm1(strengths + MIN_STRENGTH)
    lower_logs, upper_logs = np.log(offsets[:, None] + distances[..., None])
    proximities = (
        1 - np.minimum(np.abs(get_likely_bounds(group.scale) - extremes) / lengths, 1) ** 2
    )
    penalties = (POLE_PENALTY - BOUND_BONUS * proximities)[:, None] * (STRENGTH_FRACTIONS > 0)
    penalties += STRENGTH_PENALTY * np.log1p(strengths)
    candidates = lower_logs[:, None] - upper_logs
    joint_penalties = np.add.outer(*penalties)
    posterior = _compute_posterior(candidates, shapes, joint_penalties, group.independent_count)

    selected = [_estimate_strength(posterior.sum(axis=1 - end), strengths[end]) for end in (0, 1)]
    logarithms = [
        LogTransform(
            extremes[end] - direction * lengths[end] / math.expm1(selected[end]), direction
        )
        for end, direction in enumerate((1, -1))
        if selected[end]
    ]
    name = (
        LogTransform.name
        if abs(selected[0] - selected[1]) > MIN_REPORTED_STRENGTH
        else Transform.name
    )
    if min(selected) > MIN_LOGIT_STRENGTH:
        name = LogitTransform.name
    if len(logarithms) == 2:
        return TransformSelection((LogitTransform(logarithms[0].pole, logarithms[1].pole),), name)
    return TransformSelection(tuple(logarithms), name)


def _estimate_strength(posterior: Floats, strengths: Floats) -> float:
    """Return the posterior mean of `strengths`, faded to 0 if the first, none, is probable."""
    strength = float((posterior * strengths).sum() * min(2 - 2.5 * posterior[0], 1))
    return strength - NEGLIGIBLE_STRENGTH if strength > NEGLIGIBLE_STRENGTH + MIN_STRENGTH else 0.0


def _compute_posterior(
    candidates: Floats, shapes: _Shapes, penalties: Floats, row_count: float
) -> Floats:
    """Return the probability of each of `candidates`, whose last axis has transformed quantiles.

    A misfit is about the variance of the log ratios of the spacings to those of a reference shape.
    """
    spacings = candidates[..., 1:] - candidates[..., :-1]
    spacings += 1e-9 * (candidates[..., -1:] - candidates[..., :1]) + 1e-300
    spacing_count = spacings.shape[-1]
    log_powers = RATIO_POWER * np.log(spacings)
    ratio_means = np.einsum("...i,ki->k...", np.exp(log_powers), shapes.references) / spacing_count
    log_mean_ratios = np.log(ratio_means) - log_powers.sum(axis=-1) / spacing_count
    misfits = log_mean_ratios * (2 / RATIO_POWER**2) + MIN_MISFIT
    best_misfit = misfits.min()
    excess = max(best_misfit - 1.3 * spacing_count / row_count, 0)
    exponent = spacing_count * max(0.8 / (1 + excess / MISFIT_SCALE), MIN_EVIDENCE_PER_SPACING)
    likelihoods = (best_misfit / misfits) ** exponent
    posterior = np.einsum("k...,k", likelihoods, shapes.priors) * np.exp(-penalties)
    return np.asarray(posterior / posterior.sum())


@lru_cache(maxsize=256)
def _build_reference_spacings(spacing_count: int, trimmed_fraction: float) -> tuple[Floats, Floats]:
    """Return evenly spaced probabilities, and six shapes' spacings to the power -`RATIO_POWER`.

    The shapes are the normal, the half-normal and the exponential in both directions, and the
    uniform. Each row has a geometric mean of 1.
    """
    probabilities = np.linspace(trimmed_fraction, 1 - trimmed_fraction, spacing_count + 1)
    normal, half_normal = (
        np.diff([NormalDist().inv_cdf(p) for p in shape_probabilities.tolist()])
        for shape_probabilities in (probabilities, (1 + probabilities) / 2)
    )
    exponential = -np.diff(np.log1p(-probabilities))
    one_sided = [half_normal, half_normal[::-1], exponential, exponential[::-1]]
    logs = np.log([normal, *one_sided, np.ones(spacing_count)])
    return probabilities, np.exp(-RATIO_POWER * (logs - logs.mean(axis=1, keepdims=True)))
