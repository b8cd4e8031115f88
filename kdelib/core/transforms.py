"""Increasing maps onto the real line, for scales and for the mesh of `auto`."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from kdelib.core.arrays import REAL_LINE, Floats, Interval

MAX_EXPONENT = 700
"""The exponential of a slightly larger number overflows."""


@dataclass(frozen=True)
class Transform:
    """The identity, t = x, and the base class of the other transforms."""

    name: ClassVar[str] = "linear"

    @property
    def poles(self) -> Interval:
        """The x at which t is -inf and +inf."""
        return REAL_LINE

    def apply(self, x: Floats) -> Floats:
        """Map `x` to t, which is infinite at and beyond a pole."""
        return x

    def invert(self, t: Floats, max_exponent: float = MAX_EXPONENT) -> Floats:
        """Map `t` back to x. The argument of an exponential is clipped to ±`max_exponent`."""
        return t

    def get_jacobian(self, x: Floats) -> Floats:
        """Return dx/dt at `x`. It is positive only between the poles."""
        return np.ones_like(x)


@dataclass(frozen=True)
class LogTransform(Transform):
    """t = ln(x - pole) if `direction` is 1, or its mirror image -ln(pole - x) if that is -1."""

    pole: float = 0.0
    direction: int = 1
    name = "logarithmic"

    @property
    def poles(self) -> Interval:
        return (self.pole, math.inf) if self.direction > 0 else (-math.inf, self.pole)

    def apply(self, x: Floats) -> Floats:
        return self.direction * _compute_log(self.get_jacobian(x))

    def invert(self, t: Floats, max_exponent: float = MAX_EXPONENT) -> Floats:
        distance = np.exp(np.clip(self.direction * t, -max_exponent, max_exponent))
        return self.pole + self.direction * distance

    def get_jacobian(self, x: Floats) -> Floats:
        return x - self.pole if self.direction > 0 else self.pole - x


@dataclass(frozen=True)
class LogitTransform(Transform):
    """t = ln((x - lower) / (upper - x))."""

    lower: float
    upper: float
    name = "logit"

    @property
    def poles(self) -> Interval:
        return self.lower, self.upper

    def apply(self, x: Floats) -> Floats:
        return _compute_log(x - self.lower) - _compute_log(self.upper - x)

    def invert(self, t: Floats, max_exponent: float = MAX_EXPONENT) -> Floats:
        # Measuring from the nearer pole keeps the precision if the other one is far away.
        distance = (self.upper - self.lower) / (1 + np.exp(np.minimum(np.abs(t), max_exponent)))
        return np.where(t < 0, self.lower + distance, self.upper - distance)

    def get_jacobian(self, x: Floats) -> Floats:
        return (x - self.lower) * ((self.upper - x) / (self.upper - self.lower))


@dataclass(frozen=True)
class AsinhTransform(Transform):
    """t = asinh((x - centre) / cofactor): linear near `centre`, and logarithmic in both tails."""

    cofactor: float
    centre: float = 0.0
    name = "inverse hyperbolic sine"

    def apply(self, x: Floats) -> Floats:
        return np.asarray(np.arcsinh((x - self.centre) / self.cofactor))

    def invert(self, t: Floats, max_exponent: float = MAX_EXPONENT) -> Floats:
        limit = min(max_exponent, MAX_EXPONENT - math.log(self.cofactor))
        return self.centre + self.cofactor * np.sinh(np.clip(t, -limit, limit))

    def get_jacobian(self, x: Floats) -> Floats:
        return np.hypot(x - self.centre, self.cofactor)


def _compute_log(distance: Floats) -> Floats:
    """Return ln `distance`, or -inf where `distance` is not positive."""
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(np.maximum(distance, 0.0)))
