"""`CensoredSample`: the Kaplan-Meier distribution of rows of which some are only a limit."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from kdelib.core.arrays import Floats, Interval
from kdelib.core.designs.clusters import ClusterDesign
from kdelib.core.designs.design import Design
from kdelib.core.designs.kaplan_meier import (
    ABOVE,
    BELOW,
    CensoredDesign,
    IndependentCensoredDesign,
    KaplanMeier,
)
from kdelib.core.designs.units import get_valid_mask
from kdelib.core.samples.sample import Sample

MIN_AT_RISK_COUNT = 10
MAX_WEIGHT_FACTOR = 2
"""A curve ends where fewer rows than that are at risk, and each stands for more than this many."""


class CensoredSample(Sample):
    """A sample whose weights are Kaplan-Meier jumps, treated as sampling weights.

    Probability that was never observed lies one float beyond `observed_range`. Fractions inside
    that range are therefore right, and `values` must not be read as observations outside it.

    Args:
        sample: The rows as if all were observed. It supplies the counts and any clusters.
        values, weights: The arguments from which `sample` was built.
        sides: For each of `values`, `BELOW` or `ABOVE` if it is a limit, and otherwise 0.
    """

    def __init__(
        self, sample: Sample, values: Floats, sides: Floats, weights: Floats | None
    ) -> None:
        is_valid = get_valid_mask(values, weights)
        weights = np.ones(len(values)) if weights is None else weights
        self.rows = KaplanMeier(values[is_valid], sides[is_valid], weights[is_valid])
        self.name = sample.name
        self.n = sample.n
        self.total_weight = sample.total_weight
        self.n_missing = sample.n_missing
        self.extreme_row_numbers = sample.extreme_row_numbers
        self.weight_type = "sampling"
        self.row_weight_type = sample.weight_type
        self.row_weights = weights[is_valid][self.rows.order]
        is_frequency = sample.weight_type == "frequency"
        self.row_counts = self.row_weights if is_frequency else np.ones(len(self.row_weights))
        lower, upper = (self._find_observed_end(side) for side in (BELOW, ABOVE))
        self.observed_range = (lower, upper)
        self._set_design(sample.design)

    def _find_observed_end(self, side: int) -> float:
        is_censored = self.rows.sides[::side][-1] == side
        return float(self.rows.limits[::side][-1]) if is_censored else side * math.inf

    @cached_property
    def reliable_range(self) -> Interval:
        """The part of `observed_range` in which enough rows are at risk to estimate a density."""
        ends = dict(zip((BELOW, ABOVE), self.observed_range, strict=True))
        for side, estimate in self.rows.sweeps:
            at_risk_counts = np.cumsum(self.row_counts[::-side])[::-1]
            is_sparse = at_risk_counts < MIN_AT_RISK_COUNT
            is_sparse &= estimate.weight_factors > MAX_WEIGHT_FACTOR
            limits = self.rows.limits[::side]
            if is_sparse.any() and (end := limits[is_sparse.argmax() - 1]) != limits[-1]:
                ends[side] = float(end)
        return ends[BELOW], ends[ABOVE]

    def _set_design(self, design: Design) -> None:
        """Adopt the units of `design`, and set the weights, whose squares depend on the units."""
        rows = self.rows
        counts = self.row_counts
        if isinstance(design, ClusterDesign):
            counts = np.ones(len(counts))  # the design effect is relative to independent rows
            row_units = design.row_units[rows.order]
            self.censored_design = CensoredDesign(rows, design.units, row_units)
        else:
            self.censored_design = IndependentCensoredDesign.from_rows(rows, counts)
        self._dependent_design = self.censored_design
        has_jump = rows.weights > 0
        values = rows.values[has_jump]
        jumps = rows.weights[has_jump]
        squares = np.square(jumps) / counts[has_jump]
        # Kish's effective n is that of the smoothed rows. The large last jumps would dominate it.
        is_smoothed = (values >= self.reliable_range[0]) & (values <= self.reliable_range[1])
        is_smoothed |= not is_smoothed.any()
        factor = jumps[is_smoothed].sum() / squares[is_smoothed].sum()
        starts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
        self.values = values[starts]
        self.weights = factor * np.add.reduceat(jumps, starts)
        self._merged_squared_weights = factor**2 * np.add.reduceat(squares, starts)
        self.n_effective = float(self.weights.sum())

    def count_censored(self, side: int) -> int:
        """Return the number of rows that are censored on `side`."""
        return round(self.row_counts.sum(where=self.rows.sides == side))

    @cached_property
    def observed_sample(self) -> Sample | None:
        """The rows that are not censored, with their own weights; None if there are none."""
        is_observed = self.rows.sides == 0
        if not is_observed.any():
            return None
        weights = self.row_weights[is_observed] if self.row_weight_type else None
        return Sample(self.rows.values[is_observed], weights, self.row_weight_type)

    def replace_design(self, design: Design) -> "CensoredSample":
        """Return a copy with the units of `design`, which describes the rows in their own order."""
        copy = object.__new__(CensoredSample)
        cached_names = vars(Sample).keys() - {"observed_range"}
        vars(copy).update(item for item in vars(self).items() if item[0] not in cached_names)
        copy._set_design(design)
        return copy

    def pool(self, others: Sequence[Sample]) -> "CensoredSample":
        """Return the estimate from these rows and those of `others`, as independent rows."""
        samples = [self, *(sample for sample in others if isinstance(sample, CensoredSample))]
        assert len(samples) == len(others) + 1
        limits = np.concatenate([sample.rows.limits for sample in samples])
        sides = np.concatenate([sample.rows.sides for sample in samples], dtype=float)
        weights = np.concatenate([sample.row_weights for sample in samples])
        recorded = Sample(limits, weights if self.row_weight_type else None, self.row_weight_type)
        return CensoredSample(recorded, limits, sides, weights)
