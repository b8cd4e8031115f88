"""The shares of discrete values, and their differences, with confidence limits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kdelib.core.arrays import Floats
from kdelib.core.distributions import compute_t_critical_value
from kdelib.core.estimators.grid import ArrayTable
from kdelib.core.inference.bands import BAND_TYPES
from kdelib.core.inference.difference import Difference
from kdelib.core.inference.effects import estimate_fraction_difference
from kdelib.core.inference.statistics import SampleStatistics, compute_wilson_limits
from kdelib.core.samples.sample import Sample
from kdelib.core.validation import validate_level
from kdelib.errors import get_registry_entry

MAX_RARE_COUNT = 3.5
"""A value is rare with up to three effective rows."""


@dataclass(frozen=True)
class ShareTable(ArrayTable):
    """The share of the rows at each value `x`, the share at or below it, and the share's limits."""

    x: Floats
    share: Floats
    cdf: Floats
    lower: Floats | None = None
    upper: Floats | None = None

    @property
    def shares_and_limits(self) -> Floats:
        """Shape (1, len(x)), or (3, len(x)) with `lower` and `upper`."""
        return np.array([row for row in (self.share, self.lower, self.upper) if row is not None])


def compute_share_limits(
    sample: Sample, values: Floats, level: float, band_type: str
) -> tuple[Floats, Floats]:
    """Return the lower and upper limits of the share of `sample` at each of `values`.

    `band_type` is a key of `BAND_TYPES`. The limits are NaN if all rows are in one cluster.
    """
    is_simultaneous = get_registry_entry("band type", band_type, BAND_TYPES)
    level = validate_level(level)
    design = sample.design
    if not (degrees_of_freedom := design.design_effect_degrees_of_freedom):
        return np.full(len(values), np.nan), np.full(len(values), np.nan)
    statistics = SampleStatistics(sample, level)
    shares = np.array([statistics.compute_fraction((x, x)) for x in values])
    inverse_sizes = np.array(
        [design.estimate_inverse_size(p, (x, x)) for p, x in zip(shares, values, strict=True)]
    )
    lower, upper = compute_score_limits(
        shares, inverse_sizes, level, degrees_of_freedom, len(values) if is_simultaneous else 1
    )
    return lower, upper


def compute_score_limits(
    shares: Floats, inverse_sizes: Floats, level: float, degrees_of_freedom: float, count: int
) -> Floats:
    """Return Wilson's lower and upper limits, of which any `count` pairs hold at once at `level`.

    Several pairs get Bonferroni's level (Goodman 1965), and a correction for few rows.
    """
    t = compute_t_critical_value(1 - (1 - level) / count, degrees_of_freedom)
    if count == 1:
        return compute_wilson_limits(shares, inverse_sizes, t)
    lower = _compute_corrected_lower_limits(shares, inverse_sizes, t)
    upper = 1 - _compute_corrected_lower_limits(1 - shares, inverse_sizes, t)
    return np.array([lower, upper])


def _compute_corrected_lower_limits(shares: Floats, inverse_sizes: Floats, t: float) -> Floats:
    """Return Wilson's limits with continuity correction, or for a rare value Poisson's.

    Without the latter, a single row of one of many rare values would often break the limits. It is
    k (1 - 1/(9k) - t/(3√k))³ for k rows, by Wilson and Hilferty's approximation.
    """
    lower = compute_wilson_limits(np.maximum(shares - inverse_sizes / 2, 0), inverse_sizes, t)[0]
    counts = np.maximum(shares / inverse_sizes, 1e-9)
    poisson = shares * np.maximum(1 - 1 / (9 * counts) - t / (3 * np.sqrt(counts)), 0) ** 3
    return np.where(counts < MAX_RARE_COUNT, np.minimum(lower, poisson), lower)


def estimate_share_differences(
    first: Sample, second: Sample, values: Sequence[float], level: float
) -> Difference:
    """Return the share of `first` minus that of `second` at each of `values`.

    The limits are Newcombe's at Bonferroni's level, so that all hold at once at `level`.
    """
    adjusted_level = 1 - (1 - level) / len(values)
    effects = [estimate_fraction_difference(first, second, (x, x), adjusted_level) for x in values]
    columns = np.array([effect[:3] for effect in effects], float).T
    return Difference(0.0, np.array(values), *columns)
