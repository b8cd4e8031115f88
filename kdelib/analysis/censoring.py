"""Turns each group's sample into a Kaplan-Meier estimate, and says what censoring hides."""

import math
from collections.abc import Iterator, Mapping
from typing import TypeVar

from kdelib.core.arrays import Indices
from kdelib.core.designs.kaplan_meier import ABOVE, BELOW
from kdelib.core.inference.statistics import IntervalEstimate, SampleStatistics
from kdelib.core.samples.censored import CensoredSample
from kdelib.core.samples.sample import Sample
from kdelib.core.scales import LogitScale, Scale
from kdelib.errors import KdelibError
from kdelib.io.columns import Columns
from kdelib.notes import MassUnobserved, Note, RowsCensored

Key = TypeVar("Key", bound=tuple[str | None, str | None])


def validate_censored_scale(scale: Scale) -> None:
    """Raise KdelibError if a curve on `scale` cannot end at a censoring limit."""
    if scale.period:
        raise KdelibError(
            "data.period: some rows are censored, but on a circle no value is below or above a "
            "limit. Remove the period."
        )
    if isinstance(scale, LogitScale):
        raise KdelibError(
            "data.transform: some rows are censored, and a logit curve cannot end at their limit. "
            "Remove the transform, and give bounds."
        )


def apply_censoring(sample: Sample, columns: Columns, row_indices: Indices | slice) -> Sample:
    """Return `sample`, of these rows of `columns`, as a `CensoredSample` if any row is censored.

    That refers to all of `columns`, so that every group gets the same methods.
    """
    if columns.sides is None:
        return sample
    weights = None if columns.weights is None else columns.weights[row_indices]
    return CensoredSample(sample, columns.values[row_indices], columns.sides[row_indices], weights)


def count_censored(sample: Sample | None, sides: tuple[int, ...] = (BELOW, ABOVE)) -> int:
    """Return the number of rows of `sample` that are censored on one of `sides`."""
    return sum(map(sample.count_censored, sides)) if isinstance(sample, CensoredSample) else 0


def estimate_unobserved_fractions(
    statistics: SampleStatistics,
) -> Iterator[tuple[str, float, IntervalEstimate]]:
    """Yield the side, the limit and the fraction of each tail in which no value was observed."""
    lower, upper = statistics.sample.observed_range
    if math.isfinite(lower):
        yield "below", lower, statistics.estimate_fraction_below(lower)
    if math.isfinite(upper):
        yield "above", upper, statistics.estimate_fraction_above(upper)


def build_censoring_notes(samples: Mapping[Key, Sample]) -> Iterator[Note]:
    """Yield notes on the numbers of censored rows, and on the mass that was never observed."""
    below_count, above_count = (
        sum(count_censored(sample, (side,)) for sample in samples.values())
        for side in (BELOW, ABOVE)
    )
    if not below_count + above_count:
        return
    yield RowsCensored(below_count, above_count, sum(sample.n for sample in samples.values()))
    tails = tuple(
        (key, side, x, fraction.value or 0.0)
        for key, sample in samples.items()
        for side, x, fraction in estimate_unobserved_fractions(SampleStatistics(sample, 0.95))
    )
    if tails:
        yield MassUnobserved(tails)
