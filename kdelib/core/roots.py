"""Root finding."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kdelib.core.arrays import Floats

LOG_TOLERANCE = 1e-8
"""The tolerance in ln h. The selectors' pair sums are at least this accurate."""
MAX_ITERATIONS = 60
"""About five are typical."""


def bisect_bracket(
    is_below_root: Callable[[Any], ArrayLike], lower: ArrayLike, upper: ArrayLike, step_count: int
) -> tuple[Floats, Floats]:
    """Halve the bracket [`lower`, `upper`] of a root `step_count` times, and return its ends.

    The ends are numbers, or arrays of one shape with a root for each element.

    >>> lower, upper = bisect_bracket(lambda x: x * x < 2, 0, 2, step_count=3)
    >>> float(lower), float(upper)
    (1.25, 1.5)
    """
    lower = np.asarray(lower, float)
    upper = np.asarray(upper, float)
    for _ in range(step_count):
        midpoint = (lower + upper) / 2
        is_below = is_below_root(midpoint)
        lower = np.where(is_below, midpoint, lower)
        upper = np.where(is_below, upper, midpoint)
    return lower, upper


def find_largest_fixed_point(
    update: Callable[[float], float], candidates: Iterable[float]
) -> float | None:
    """Return the largest stable solution of h = `update`(h) that the `candidates` bracket, or None.

    `candidates` must descend. The search is in ln h, where selectors' equations are nearly linear.
    """

    def compute_residual(log_h: float) -> float:
        return log_h - math.log(update(math.exp(log_h)))

    upper_end = None
    for log_h in map(math.log, candidates):
        residual = compute_residual(log_h)
        if residual > 0:
            upper_end = (log_h, residual)
        elif upper_end:
            return math.exp(_solve_false_position(compute_residual, log_h, residual, *upper_end))
    return None


def _solve_false_position(
    f: Callable[[float], float], a: float, f_a: float, b: float, f_b: float
) -> float:
    """Find a root of `f` between `a` and `b`. Anderson and Björck's variant moves both ends."""
    for _ in range(MAX_ITERATIONS):
        c = b - f_b * (b - a) / (f_b - f_a)
        if abs(c - b) < LOG_TOLERANCE:
            break
        f_c = f(c)
        if f_c * f_b < 0:
            a = b
            f_a = f_b
        else:
            f_a *= 1 - f_c / f_b if abs(f_c) < abs(f_b) else 0.5
        b = c
        f_b = f_c
    return c
