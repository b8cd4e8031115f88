"""Detect a variable's bounds: those it has by nature (0, and 1 or 100), and edges in the data.

An edge is an end at which the density falls abruptly to 0, as that of ages from 18 does.
"""

import math
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from kdelib.core.arrays import REAL_LINE, Floats, Interval
from kdelib.core.kernels import NORMAL_IQR
from kdelib.core.preprocessing.rounding import DequantizedSample, dequantize_sample
from kdelib.core.samples.sample import Sample
from kdelib.core.scales import Scale

PILOT_PROBABILITIES = (np.arange(64) + 0.5) / 64
MIN_PILOT_BANDWIDTH = 0.4
"""In standard deviations, so that a large sample has the same bounds as a small one."""
MIN_LEAKAGE = 0.02
"""A natural bound applies if the pilot estimate puts more than this mass beyond it."""
MIN_SKEWED_LEAKAGE = 0.0005
"""At twice the pilot's bandwidth: the mass that suffices at 0 for data skewed away from it."""
MIN_FRACTION_OF_UPPER = 0.9
"""The largest value must also reach this fraction of an upper bound."""
TAIL_FRACTIONS = np.array([0, *(np.arange(16) + 0.5) / 16, 1])
"""Of a tail's rows: its extreme, the midpoints of 16 equal parts, and its inner end."""
HALF_NORMAL_ENTROPY = math.log(math.pi * math.e / 2) / 2
MIN_EDGE_EVIDENCE = 8
"""The log likelihood ratio from which an edge is reported as a bound."""
EDGE_MARGIN = 2
"""In spacings between rows: the distance from the outermost row to an edge."""
MAX_BOUND_DISTANCE = 6
"""In spacings between rows: an edge within this distance of a bound is at the bound."""


def find_candidate_bounds(samples: Sequence[Sample], scale: Scale) -> Iterator[float]:
    """Yield 0 if no value of `samples` is negative, and then 1 or 100 if none exceeds it.

    Yield nothing if `scale` has explicit bounds, a period, a calendar or a transform with a pole.
    """
    if not _allows_detection(scale):
        return
    maximum = max(sample.values[-1] for sample in samples)
    if min(sample.values[0] for sample in samples) >= 0:
        yield 0.0
        if 0 < maximum <= 100:
            yield 1.0 if maximum <= 1 else 100.0


def _allows_detection(scale: Scale) -> bool:
    has_pole = scale.transform.poles != REAL_LINE
    return not (scale.has_explicit_bounds or scale.calendar or scale.period or has_pole)


def get_likely_bounds(scale: Scale) -> Interval:
    """Return the explicit or natural bounds of `scale`, with 0 for an end that has neither.

    Data that ends near 0 is likely bounded there, even if a row or two lie just beyond.
    """
    if not _allows_detection(scale):
        return scale.bounds
    lower, upper = (bound if bound in (1, 100) else 0.0 for bound in scale.bounds)
    return lower, upper


def detect_bounds(
    sample: Sample, candidates: Collection[float], point_masses: Collection[float], scale: Scale
) -> Interval:
    """Return the bounds of the continuous `sample`: its edges, or else those of `candidates`.

    A candidate applies if one of `point_masses` is on it, or if the data comes near it.
    """
    if not _allows_detection(scale):
        return scale.bounds
    group = dequantize_sample(sample, scale)
    tails = compute_tail_quantiles(group)
    evidence, spacings = compute_edge_evidence(group, tails)
    natural_bounds = [0.0 if 0 in candidates else -math.inf, max(candidates, default=0) or math.inf]
    bounds = []
    for end, direction in enumerate((-1, 1)):
        bound = natural_bounds[end]
        extreme = float(group.knots[-end])
        outermost = direction * max((direction * x for x in point_masses), default=-math.inf)
        mass_distance = direction * (outermost - extreme)
        if 0 < mass_distance <= max(MAX_BOUND_DISTANCE * spacings[end], group.step):
            bound = outermost  # rows pile up at a floor or a ceiling
        elif mass_distance <= 0 and evidence[end] >= MIN_EDGE_EVIDENCE:
            bound_distance = direction * (bound - extreme)
            margin = compute_edge_margin(bound_distance, spacings[end])
            if margin < bound_distance:
                bound = extreme + direction * max(margin - group.step, 0)
        elif math.isfinite(bound) and not (
            bound in point_masses or has_mass_near_bound(sample, bound)
        ):
            bound = direction * math.inf
        bounds.append(bound)
    return bounds[0], bounds[1]


def compute_edge_margin(bound_distance: float, spacing: float) -> float:
    """Return the distance from the outermost row to an edge, where rows are `spacing` apart.

    An edge is on a nearby bound. As the bound recedes, the edge returns gradually to the data.
    """
    receding_margin = 2 * MAX_BOUND_DISTANCE * spacing - bound_distance
    return min(bound_distance, max(receding_margin, EDGE_MARGIN * spacing))


def has_mass_near_bound(sample: Sample, bound: float) -> bool:
    """Test whether a pilot estimate of `sample` puts mass beyond the natural `bound`.

    The pilot has a logistic kernel on evenly spaced quantiles, at about Scott's bandwidth.
    """
    if sample.values[0] == bound == 0:
        return True
    if sample.values[-1] < MIN_FRACTION_OF_UPPER * bound:
        return False
    quantiles = dequantize_sample(sample, Scale()).compute_quantiles(PILOT_PROBABILITIES)
    lower_quartile, median, upper_quartile, maximum = quantiles[[16, 32, 48, -1]].tolist()
    spread = (upper_quartile - lower_quartile) / NORMAL_IQR
    if not spread:
        return False
    h = spread * max(sample.n_effective**-0.2, MIN_PILOT_BANDWIDTH)
    min_leakage = MIN_LEAKAGE
    if bound == 0 and maximum - median > 0.8 * median:
        h *= 2
        min_leakage = MIN_SKEWED_LEAKAGE
    # The logistic cdf at 1.7 z is within 0.01 of the normal cdf at z.
    leakages = 1 - np.tanh(np.abs(quantiles - bound) * (0.85 / h))
    return bool(leakages.sum() > 2 * min_leakage * len(quantiles))


def _get_tail_size(group: DequantizedSample) -> float:
    """Return the number of rows at each end that are tested for an edge."""
    return float(min(group.independent_count / 3, 2 * group.independent_count**0.6))


def compute_tail_quantiles(group: DequantizedSample) -> Floats:
    """Return the x at `TAIL_FRACTIONS` of the lower and the upper tail, with shape (2, 18)."""
    probabilities = TAIL_FRACTIONS * (_get_tail_size(group) / group.independent_count)
    return group.compute_quantiles(np.array([probabilities, 1 - probabilities]))


def compute_edge_evidence(
    group: DequantizedSample, tails: Floats
) -> tuple[list[float], list[float]]:
    """Return for each end the evidence of an edge, and the mean spacing between rows there.

    The evidence is the log likelihood ratio of a uniform tail to a half-normal one. `tails` is the
    result of `compute_tail_quantiles`, after any increasing transform.
    """
    tail_size = _get_tail_size(group)
    depths = np.abs(tails[:, :-1] - tails[:, -1:]) + 1e-300
    mean_squares = np.square(depths[:, 1:] / depths[:, :1]).sum(axis=1) / 16 + 1e-300
    evidence = (tail_size * (np.log(mean_squares) / 2 + HALF_NORMAL_ENTROPY)).tolist()
    counts = group.sample.tie_counts
    if group.step and counts is not None and len(counts) > 1:
        # Without an edge, the step beyond the extreme value would have about this many rows.
        for end, (count, inner_count) in enumerate((counts[:2].tolist(), counts[:-3:-1].tolist())):
            missing_count = (count - 1) * min(count / inner_count, 1) / 2
            evidence[end] = max(evidence[end], missing_count * group.independent_count / group.n)
    return evidence, (depths[:, 0] / tail_size).tolist()
