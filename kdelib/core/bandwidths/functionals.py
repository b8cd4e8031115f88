"""The inputs of the bandwidth selectors: sample size, scale estimates and density functionals."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from kdelib.core.kernels import GAUSSIAN, NORMAL_IQR
from kdelib.core.roots import find_largest_fixed_point
from kdelib.core.samples.sample import Sample
from kdelib.core.samples.spread import (
    compute_standard_deviation,
    estimate_float_tolerance,
    estimate_rounding_step,
)
from kdelib.core.summation.pair_sums import PairSums
from kdelib.errors import SelectorError

SQRT_2 = math.sqrt(2)
MIN_EFFECTIVE_N = 1.9
"""Admits two rows with slightly unequal sampling weights."""
SEARCH_START_FACTOR = 4.5
"""A root search starts at this times n^(-1/5), about four times the optimal h for normal data."""
SEARCH_STOP_FRACTION = 1e-8
"""It stops at this fraction of its start, far below the h at which all values are isolated."""
MAX_SEARCH_BOX_COUNT = 600_000
"""It also stops when the data covers this many bandwidths, because each step becomes slow."""


@dataclass(frozen=True)
class SelectorStatistics:
    """A sample's statistics. Lengths are in units of `unit` = min(sd, IQR / 1.349)."""

    n: float
    unit: float
    sd: float
    iqr: float
    """Infinite if the quartiles coincide, so that the sd is used."""
    min_h: float
    """Half the rounding step."""
    max_h: float
    """Half the period, at which a circular estimate is uniform to within 2%."""
    pair_sums: PairSums

    @classmethod
    def from_sample(cls, sample: Sample, period: float | None = None) -> "SelectorStatistics":
        """Compute the statistics of `sample`, on a circle if `period` is set.

        Raise `SelectorError` if it is constant or its effective n is below `MIN_EFFECTIVE_N`.
        """
        sample = sample.unwrap_circle(period)
        tolerance = estimate_float_tolerance(sample)
        if sample.values[-1] - sample.values[0] <= tolerance:
            raise SelectorError(f"the data has no spread (every value is {sample.quantile(0.5):g})")
        if sample.n_effective < MIN_EFFECTIVE_N:
            raise SelectorError(
                f"one row has most of the weight (the effective n is {sample.n_effective:.2f})"
            )
        sd = compute_standard_deviation(sample)
        iqr = sample.quantile(0.75) - sample.quantile(0.25)
        iqr = iqr if iqr > tolerance else math.inf
        unit = min(sd, iqr / NORMAL_IQR)
        return cls(
            n=sample.n_effective,
            unit=unit,
            sd=sd / unit,
            iqr=iqr / unit,
            min_h=estimate_rounding_step(sample) / 2 / unit,
            max_h=(period or math.inf) / 2 / unit,
            pair_sums=PairSums(sample.tree, period),
        )

    def compute_roughness(self, order: int, h: float) -> float:
        """Return R(g) = ∫g², where g is derivative `order` of the Gaussian estimate at `h`."""
        # The convolution of two Gaussian kernels is a Gaussian that is √2 times as wide.
        convolved_h = SQRT_2 * h
        pair_mean = self.pair_sums.compute_mean(convolved_h * self.unit, 2 * order)
        return abs(pair_mean) / convolved_h ** (2 * order + 1)

    def estimate_functional(self, order: int, pilot_h: float) -> float:
        """Estimate the roughness of the true density's derivative (Sheather and Jones 1991)."""
        return self.compute_roughness(order, pilot_h / SQRT_2) * self.n / (self.n - 1)

    def compute_optimal_h(self, roughness: float) -> float:
        """Return the AMISE-optimal h = (2√π n R(f″))^(-1/5), given `roughness` = R(f″)."""
        return float((GAUSSIAN.roughness / (self.n * roughness)) ** 0.2)

    def solve_fixed_point(
        self, update: Callable[[float], float], step_ratio: float
    ) -> float | None:
        """Return the largest stable solution of h = `update`(h), searching in `step_ratio` steps.

        Without one, return `update`(`min_h`) if that is below `min_h`, or `max_h` if `update`
        exceeds it there, or else None.
        """
        root = find_largest_fixed_point(update, self._iter_candidates(step_ratio))
        if root is None and self.min_h and (updated_h := update(self.min_h)) < self.min_h:
            return updated_h
        if root is None and self.max_h < math.inf and update(self.max_h) > self.max_h:
            return self.max_h
        return root

    def _iter_candidates(self, step_ratio: float) -> Iterator[float]:
        """Yield bandwidths that descend from well above the normal reference h."""
        h = max(SEARCH_START_FACTOR * self.n**-0.2, 2 * self.min_h)
        final_h = max(self.min_h, SEARCH_STOP_FRACTION * h)
        while h > final_h:
            yield h
            h /= step_ratio
            if self.pair_sums.exceeds_box_count(MAX_SEARCH_BOX_COUNT, h * self.unit):
                return
        yield final_h
