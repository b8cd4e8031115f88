"""The ends of a censored sample that are reported as shares, and not smoothed."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kdelib.core.arrays import Floats, Interval
from kdelib.core.samples.censored import CensoredSample
from kdelib.core.samples.sample import Sample, cache_on_sample
from kdelib.core.samples.spread import estimate_rounding_step
from kdelib.core.scales import Scale


class Tails(NamedTuple):
    """The probabilities `below` and `above` the `window` of x in which a density is estimated."""

    window: Interval = (-math.inf, math.inf)
    below: float = 0.0
    above: float = 0.0
    recorded_window: Interval | None = None
    """`window` without the half rounding step that it may include at each end."""

    def get_limit(self, side: str) -> float:
        """Return the x that labels and notes quote for the end on `side`."""
        return (self.recorded_window or self.window)[side == "above"]

    @property
    def mass(self) -> float:
        """The probability outside `window`."""
        return self.below + self.above

    @property
    def ends(self) -> list[tuple[str, float, float]]:
        """The side ("below" or "above"), x and probability of each finite end of `window`."""
        ends = zip(("below", "above"), self.window, (self.below, self.above), strict=True)
        return [(side, x, probability) for side, x, probability in ends if math.isfinite(x)]

    def contains(self, x: Floats) -> np.ndarray:
        """Return a mask of the `x` inside `window`."""
        return (x >= self.window[0]) & (x <= self.window[1])

    def clip_interval(self, interval: Interval) -> Interval:
        """Return the part of `interval` inside `window`; one of its ends if there is none."""
        lower, upper = np.clip(interval, *self.window).tolist()
        return lower, upper

    def restrict_scale(self, scale: Scale) -> Scale:
        """Return `scale` with a bound at each finite end of `window`, for a boundary correction."""
        if not self.ends:
            return scale
        lower, upper = np.where(np.isfinite(self.window), self.window, scale.bounds).tolist()
        censored_ends = (math.isfinite(self.window[0]), math.isfinite(self.window[1]))
        return replace(scale, bounds=(lower, upper), censored_ends=censored_ends)


def intersect_windows(windows: Iterable[Interval]) -> Interval:
    """Return the interval that all `windows` share. If there is none, its ends are reversed."""
    lower_ends, upper_ends = zip(*windows, strict=True)
    return max(lower_ends), min(upper_ends)


def restrict_sample(sample: Sample | None, window: Interval) -> Sample | None:
    """Return the part of `sample` inside `window`, or None if that is empty."""
    if sample is None or (window[0] <= sample.values[0] and sample.values[-1] <= window[1]):
        return sample
    indices = np.flatnonzero(~Tails(window).contains(sample.values))
    return sample.drop_values(indices) if len(indices) < len(sample.values) else None


def measure_tails(sample: Sample, window: Interval) -> Tails:
    """Return the fractions of `sample` on each side of `window`."""
    cuts = np.array([math.nextafter(window[0], -math.inf), window[1], math.inf])
    below, up_to, total = sample.sum_weights_up_to(cuts).tolist()
    return Tails(window, below / total, (total - up_to) / total)


@cache_on_sample
def split_tails(sample: Sample, scale: Scale) -> tuple[Sample | None, Tails]:
    """Return the rows of `sample` that a density on `scale` can describe, and the other ends."""
    if not isinstance(sample, CensoredSample):
        return sample, Tails()
    window = np.array(sample.reliable_range)
    tails = measure_tails(sample, sample.reliable_range)
    inner = restrict_sample(sample, tails.window)
    if inner is None:
        return None, tails
    if inner is sample:  # a plain copy, which pools with the other groups' inner rows
        inner = sample.drop_values(np.empty(0, np.intp))
    # A rounded value stands for half a step on each side, so the window must not cut through it.
    margins = estimate_rounding_step(inner) * np.array([-0.5, 0.5])
    extents = inner.values[[0, -1]] + margins
    is_cut = ~tails.contains(extents) & scale.contains(extents)
    lower, upper = np.where(is_cut, extents, window).tolist()
    return inner, tails._replace(window=(lower, upper), recorded_window=tails.window)
