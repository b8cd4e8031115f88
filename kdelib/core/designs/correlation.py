"""A test of whether rows that share an identifier are correlated."""

from typing import NamedTuple

import numpy as np

from kdelib.core.arrays import Floats, Indices
from kdelib.core.designs.units import renumber_codes
from kdelib.core.distributions import compute_f_tail


class UnitCorrelation(NamedTuple):
    """An analysis of variance between units. `f_ratio` estimates the design effect of a mean."""

    f_ratio: float
    p_value: float
    intraclass_correlation: float


def compute_rank_scores(values: Floats, cells: Indices) -> Floats:
    """Return the midrank of each of `values` within its cell, with mean 0 and variance 1 there.

    So no difference between cells remains, and no outlier dominates. A constant cell gets 0.
    """
    _, value_codes = np.unique(values, return_inverse=True)
    keys = cells.astype(np.intp) * len(values) + value_codes
    _, indices, counts = np.unique(keys, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(counts) - counts / 2)[indices]
    _, cells = renumber_codes(cells)
    sizes = np.bincount(cells)
    deviations = ranks - (np.bincount(cells, ranks) / sizes)[cells]
    variances = np.bincount(cells, deviations**2) / np.maximum(sizes - 1, 1)
    return np.asarray(deviations / np.sqrt(np.where(variances > 0, variances, 1))[cells])


def estimate_unit_correlation(
    values: Floats, cells: Indices, units: Indices
) -> UnitCorrelation | None:
    """Compare the variance of `compute_rank_scores` between `units` with that within them.

    The degrees of freedom between units are the expected sum of squares over all permutations
    within `cells`: Σ m (1 − m / N) / n, for m of a unit's n rows in a cell of N. That holds for
    units that are nested in cells, and for units that cross them. Return None if either variance
    has less than one degree of freedom.
    """
    scores = compute_rank_scores(values, cells)
    is_varying = (np.bincount(cells, scores**2) > 0)[cells]
    if not is_varying.any():
        return None
    scores = scores[is_varying]
    _, cells = renumber_codes(cells[is_varying])
    _, units = renumber_codes(units[is_varying])
    cell_sizes = np.bincount(cells)
    unit_sizes = np.bincount(units)
    keys, counts = np.unique(units.astype(np.intp) * len(cell_sizes) + cells, return_counts=True)
    key_units, key_cells = np.divmod(keys, len(cell_sizes))
    shares = counts / unit_sizes[key_units]
    between_degrees = float(np.sum(shares * (1 - counts / cell_sizes[key_cells])))
    within_degrees = len(scores) - len(cell_sizes) - between_degrees
    if min(between_degrees, within_degrees) < 1 or len(unit_sizes) == len(scores):
        return None
    means = np.bincount(units, scores) / unit_sizes
    between = float(np.sum(unit_sizes * means**2)) / between_degrees
    within = float(np.sum((scores - means[units]) ** 2)) / within_degrees
    f_ratio = between / max(within, 1e-9)
    typical_size = (len(scores) - np.sum(unit_sizes**2.0) / len(scores)) / (len(unit_sizes) - 1)
    return UnitCorrelation(
        f_ratio,
        compute_f_tail(max(f_ratio, 1e-9), between_degrees, within_degrees),
        float((f_ratio - 1) / (f_ratio - 1 + typical_size + 1e-9)),
    )
