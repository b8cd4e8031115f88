"""Validation of the numeric parameters that the config and the Python functions share."""

import math
from collections.abc import Sequence
from numbers import Real

from kdelib.core.arrays import REAL_LINE, Interval
from kdelib.errors import KdelibError, quote_value

Bounds = Sequence[float | None]


def validate_positive_number(name: str, value: object) -> float:
    """Return `value` as a float in [1e-150, 1e150], or raise an error for the parameter `name`."""
    if (
        isinstance(value, bool)
        or not isinstance(value, Real)
        or not 1e-150 <= float(value) <= 1e150
    ):
        raise KdelibError(
            f"{quote_value(value)} is not a valid {name}: expected a "
            "number above 0 (1e-150 to 1e150)."
        )
    return float(value)


def parse_bounds(bounds: Bounds | None) -> Interval:
    """Convert `bounds` to an increasing pair of floats. None becomes an infinite end."""
    if bounds is None:
        return REAL_LINE
    try:
        lower, upper = (
            infinity if bound is None else float(bound)
            for bound, infinity in zip(bounds, REAL_LINE, strict=True)
        )
    except (TypeError, ValueError):
        lower = upper = math.nan
    if not lower < upper:
        raise KdelibError(
            f"{quote_value(bounds)} cannot be the bounds: give [low, high] with low below high, "
            "and null (None) for an open end."
        )
    return lower, upper


def validate_level(level: object) -> float:
    """Return the confidence `level` as a float; raise KdelibError unless it is in [0.5, 1)."""
    if not isinstance(level, Real) or not 0.5 <= float(level) < 1:
        raise KdelibError(f"{quote_value(level)} is invalid: level must be a number in [0.5, 1).")
    return float(level)
