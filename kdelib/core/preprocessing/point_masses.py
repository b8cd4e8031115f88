"""Detect point masses, and split each sample into those and the continuous part to be smoothed."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kdelib.core.arrays import Floats, Indices, Interval
from kdelib.core.preprocessing.discreteness import is_discrete
from kdelib.core.preprocessing.natural_bounds import detect_bounds, find_candidate_bounds
from kdelib.core.preprocessing.rounding import (
    FULL_STEP_RATIO,
    MIN_HEAP_Z_SCORE,
    MIN_TIE_COUNT,
    compute_count_z_scores,
    find_dominant_lattice,
    is_heaped,
)
from kdelib.core.preprocessing.tails import (
    Tails,
    intersect_windows,
    measure_tails,
    restrict_sample,
    split_tails,
)
from kdelib.core.samples.sample import Sample, cache_on_sample
from kdelib.core.samples.spread import (
    estimate_float_tolerance,
    estimate_rounding_step,
)
from kdelib.core.scales import Scale
from kdelib.errors import Limit


class Threshold(NamedTuple):
    """A minimum fraction of the rows, and a minimum ratio of a count to both adjacent counts."""

    fraction: float
    ratio: float


EXTREME_THRESHOLDS = Threshold(0.02, 10), Threshold(0.1, 4), Threshold(0.2, 3)
"""The minimum or maximum must meet one of these."""
INTERIOR_THRESHOLDS = Threshold(0.05, 10), Threshold(0.1, 4)
"""Other values need more: less is common if some rows are rounded more coarsely than others."""
MAX_NEIGHBOUR_STEPS = 10
"""A value that is more rounding steps away than this does not count as adjacent."""
MIN_INTERIOR_COUNT = 32
"""In a smaller sample, the coarser rounding of some rows can tie as many."""
HEAP_THRESHOLD = Threshold(0, 2.5)
"""Below a tenth of the rows, a point mass must have more than all other such values together."""
LARGE_HEAP_FRACTION = 0.12
"""Among evenly spaced heaps, that holds up to this fraction, which no smooth curve can follow."""
MIN_LOWER_BOUND_FRACTION = 0.05
"""The fraction from which the zeros of count data are a point mass."""
MIN_DISTINCT_VALUES = 4
"""With fewer distinct values, each heavily tied, there is no shape to estimate."""
MIN_GROUP_SIZE = 5
"""A group with fewer rows is no evidence about the others, and must not affect them."""


class PointMassSplit(NamedTuple):
    """A sample, split into its continuous part and its point masses."""

    continuous_sample: Sample | None
    """The rows that are in no point mass, or None if there are none."""
    point_masses: dict[float, float]
    """Value → probability."""
    tails: Tails = Tails()
    """The ends that censoring excludes from both."""

    def restrict_to(self, window: Interval, sample: Sample) -> "PointMassSplit":
        """Return this split of `sample`, with all that is outside `window` in its tails."""
        window = intersect_windows([window, self.tails.window])
        if window == self.tails.window:
            return self
        point_masses = {x: p for x, p in self.point_masses.items() if window[0] <= x <= window[1]}
        continuous_sample = restrict_sample(self.continuous_sample, window)
        return PointMassSplit(continuous_sample, point_masses, measure_tails(sample, window))


def preprocess_samples(
    samples: Sequence[Sample],
    scale: Scale,
    point_masses: Sequence[float] | None,
    discrete: bool | None,
    detect: bool,
) -> tuple[Scale, list[PointMassSplit]]:
    """Split `point_masses` from `samples`. Return the scale to smooth on, and each sample's split.

    If `discrete` is true, every value is a point mass. With `detect`, whatever is unspecified of
    discreteness, point masses and bounds is detected. Groups share the result, which is computed
    once for all estimators and the comparisons.
    """
    locations = None if point_masses is None else tuple(point_masses)
    parts = [split_tails(sample, scale) for sample in samples]
    inner_splits: list[PointMassSplit] = []
    if inner_samples := tuple(sample for sample, _ in parts if sample):
        scale, inner_splits = _preprocess_once(
            inner_samples[0], inner_samples[1:], scale, locations, discrete, detect
        )
    remaining_splits = iter(inner_splits)
    splits = []
    for sample, tails in parts:
        split = next(remaining_splits) if sample else PointMassSplit(None, {})
        masses = {x: p * (1 - tails.mass) for x, p in split.point_masses.items()}
        splits.append(PointMassSplit(split.continuous_sample, masses, tails))
    return scale, splits


@cache_on_sample
def _preprocess_once(
    first_sample: Sample,
    other_samples: tuple[Sample, ...],
    scale: Scale,
    point_masses: Sequence[float] | None,
    discrete: bool | None,
    detect: bool,
) -> tuple[Scale, list[PointMassSplit]]:
    samples = [first_sample, *other_samples]
    for sample in samples:
        scale.validate_sample(sample, point_masses)
    samples = [scale.wrap_sample(sample) for sample in samples]
    pooled = samples[0].pool(samples[1:]) if detect or discrete else samples[0]
    if discrete is None:
        discrete = detect and point_masses is None and is_discrete(pooled)
    if discrete:
        Limit.DISCRETE_VALUES.enforce(len(pooled.values), "Round them, or remove discrete.")
        return scale, [split_sample(sample, sample.values.tolist()) for sample in samples]
    if detect and point_masses is None:
        locations = find_point_masses(samples, pooled, scale)
        splits = [split_sample(sample, locations) for sample in samples]
        for index, is_large in enumerate(get_large_group_mask(samples)):
            if is_large and _is_degenerate(splits[index].continuous_sample):
                splits[index] = split_sample(samples[index], samples[index].values.tolist())
    else:
        locations = sorted(set(scale.wrap(np.array(point_masses or [], float)).tolist()))
        splits = [split_sample(sample, locations) for sample in samples]
    if detect:
        scale = _apply_natural_bounds(pooled, scale, splits)
    return scale, splits


def get_large_group_mask(samples: Sequence[Sample | None]) -> list[bool]:
    """Return a mask of the `samples` with n >= `MIN_GROUP_SIZE`; all True if none qualifies."""
    mask = [sample is not None and sample.n >= MIN_GROUP_SIZE for sample in samples]
    return mask if any(mask) else [True] * len(samples)


def has_spread(sample: Sample) -> bool:
    """Test whether floats can divide the range of `sample` into a mesh."""
    return bool(sample.values[-1] - sample.values[0] > 1000 * estimate_float_tolerance(sample))


def _is_degenerate(sample: Sample | None) -> bool:
    """Test whether `sample` is a few heavily tied values, or has no spread."""
    if sample is None:
        return False
    value_count = len(sample.values)
    is_few = value_count < MIN_DISTINCT_VALUES and sample.n >= MIN_TIE_COUNT * value_count
    return is_few or not has_spread(sample)


def split_sample(sample: Sample, locations: list[float]) -> PointMassSplit:
    """Separate the rows of `sample` that equal one of `locations` from the others."""
    starts = np.searchsorted(sample.values, locations, "left").tolist()
    stops = np.searchsorted(sample.values, locations, "right").tolist()
    point_masses = {}
    index_ranges = []
    for value, start, stop in zip(locations, starts, stops, strict=True):
        if stop > start:
            weight = stop - start if sample.weights is None else sample.weights[start:stop].sum()
            point_masses[value] = float(weight / sample.n_effective)
            index_ranges.append(np.arange(start, stop))
    if not point_masses:
        return PointMassSplit(sample, {})
    mass_indices = np.concatenate(index_ranges)
    if len(mass_indices) >= len(sample.values):
        return PointMassSplit(None, point_masses)
    return PointMassSplit(sample.drop_values(mass_indices), point_masses)


def _apply_natural_bounds(pooled: Sample, scale: Scale, splits: list[PointMassSplit]) -> Scale:
    """Return `scale` with the bounds of the continuous part of `pooled`, all groups' rows."""
    continuous_samples = [split.continuous_sample for split in splits if split.continuous_sample]
    mass_locations = {value for split in splits for value in split.point_masses}
    if not continuous_samples:
        return scale
    candidates = list(find_candidate_bounds([pooled], scale))
    if mass_locations:
        pooled = continuous_samples[0].pool(continuous_samples[1:])
    lower, upper = detect_bounds(pooled, candidates, mass_locations, scale)
    if scale.is_linear and lower in mass_locations:
        lower = _inset_bound(lower, 0, pooled)
    if scale.is_linear and upper in mass_locations:
        upper = _inset_bound(upper, -1, pooled)
    return replace(scale, bounds=(lower, upper))


def _inset_bound(bound: float, extreme_index: int, sample: Sample) -> float:
    """Leave half a rounding step to the point mass on `bound`: counts above 0 start at 0.5."""
    gap = float(sample.values[extreme_index]) - bound
    return bound + gap / 2 if math.isclose(abs(gap), estimate_rounding_step(sample)) else bound


def find_point_masses(samples: Sequence[Sample], pooled: Sample, scale: Scale) -> list[float]:
    """Return the sorted values that are a point mass in one of `samples`, or in all `pooled`."""
    minimum, maximum = pooled.values[[0, -1]].tolist()
    # Only the pooled extremes are special, and a periodic scale has none.
    extremes = () if scale.period else (minimum, maximum)
    lower_bound = _get_attained_lower_bound(minimum, maximum, scale)
    locations: set[float] = set()
    for sample in dict.fromkeys([*samples, pooled]):
        locations.update(_select_point_masses(sample, extremes, lower_bound))
    return sorted(locations)


def _get_attained_lower_bound(minimum: float, maximum: float, scale: Scale) -> float | None:
    """Return the lower bound if the data starts on it, unless it ends on one too, as ratings do."""
    lower, *upper_bounds = scale.bounds if scale.has_explicit_bounds else (0, 1, 100)
    return lower if minimum == lower and maximum not in upper_bounds and not scale.period else None


def find_spikes(
    sample: Sample, thresholds: Sequence[Threshold], min_count: float, max_gap: float = math.inf
) -> Indices:
    """Return the indices of the values in `min_count` rows or more that meet one of `thresholds`.

    Values further apart than `max_gap` are not adjacent.
    """
    counts = sample.tie_counts
    if counts is None or sample.weights is None or counts.max() < min_count:
        return np.empty(0, np.intp)
    neighbour_counts = _compute_neighbour_counts(sample.values, counts, max_gap)
    is_spike = np.zeros(len(counts), bool)
    for fraction, ratio in thresholds:
        is_large = sample.weights >= fraction * sample.n_effective
        is_spike |= is_large & (counts >= ratio * neighbour_counts)
    return np.flatnonzero(is_spike & (counts >= min_count))


def _compute_neighbour_counts(values: Floats, counts: Floats, max_gap: float) -> Floats:
    """Return the larger of each value's two adjacent counts. One beyond `max_gap` is 1."""
    is_near = values[1:] - values[:-1] <= max_gap
    left_counts = np.concatenate([[0], np.where(is_near, counts[:-1], 1)])
    right_counts = np.concatenate([np.where(is_near, counts[1:], 1), [0]])
    return np.asarray(np.maximum(left_counts, right_counts))


def _select_point_masses(
    sample: Sample, extremes: tuple[float, ...], lower_bound: float | None
) -> Iterator[float]:
    """Yield the values of `sample` that meet a rule of docs/methods.md, "Point masses"."""
    values = sample.values
    counts = sample.tie_counts
    if counts is None or sample.weights is None or len(values) < 2 or counts.max() < MIN_TIE_COUNT:
        return
    is_common = sample.weights[0] >= MIN_LOWER_BOUND_FRACTION * sample.n_effective
    if values[0] == lower_bound and is_common and _exceeds_half_step(*counts[:2]):
        yield float(values[0])
    spike_values = values[find_spikes(sample, EXTREME_THRESHOLDS, MIN_TIE_COUNT)].tolist()
    yield from (value for value in spike_values if value in extremes)
    if counts.max() < MIN_INTERIOR_COUNT or find_dominant_lattice(values, counts):
        return
    max_gap = MAX_NEIGHBOUR_STEPS * estimate_rounding_step(sample) or math.inf
    indices = find_spikes(sample, INTERIOR_THRESHOLDS, MIN_INTERIOR_COUNT, max_gap)
    if not len(indices):
        return
    heap_indices = find_spikes(sample, [HEAP_THRESHOLD], MIN_TIE_COUNT, max_gap)
    heap_total = counts[heap_indices[(heap_indices > 0) & (heap_indices < len(values) - 1)]].sum()
    large_fraction = LARGE_HEAP_FRACTION if is_heaped(sample) else INTERIOR_THRESHOLDS[-1].fraction
    is_large = sample.weights[indices].max() >= large_fraction * sample.n_effective
    # A preference for round numbers leaves many small heaps, which are not point masses.
    if is_large or 2 * counts[indices].max() >= heap_total:
        # Beside one point mass, the curve should not show the smaller ones as peaks.
        thresholds = [*INTERIOR_THRESHOLDS, EXTREME_THRESHOLDS[0]]
        yield from values[find_spikes(sample, thresholds, MIN_INTERIOR_COUNT, max_gap)].tolist()


def _exceeds_half_step(count: float, neighbour_count: float) -> bool:
    """Test whether `count` would make a spike on a bound, where the curve has only half a step."""
    return bool(
        count > FULL_STEP_RATIO * neighbour_count
        and compute_count_z_scores(count, neighbour_count / 2) > MIN_HEAP_Z_SCORE
    )
