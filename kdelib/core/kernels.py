"""The kernels (`KERNELS`), which validation, the reference page and the property tests read."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count, islice
from typing import Protocol

import numpy as np

from kdelib.core.arrays import Floats
from kdelib.errors import get_registry_entry

GAUSSIAN_PEAK = 1 / math.sqrt(2 * math.pi)
"""φ(0), the maximum of the standard normal density."""
NORMAL_IQR = 1.349
"""The interquartile range of the standard normal distribution."""
CDF_ORDER = -1
"""The derivative order that denotes the integral."""


class KernelProfile(Protocol):
    """The right half of a kernel, as a smooth function of the distance |u| in bandwidths."""

    truncation_radius: float
    """Beyond this distance the kernel is 0, or too small to change a sum."""
    plot_radius: float
    """The distance that contains all the mass that a table or a figure needs."""
    max_block_radius: float
    """The largest radius of a block whose Taylor series is exact to rounding error."""
    degree: float
    """The order of the last nonzero derivative."""

    def iter_derivatives(self, distance: Floats) -> Iterator[Floats]:
        """Yield the value at `distance`, then the first derivative, the second, and so on."""

    def compute_tail_mass(self, distance: Floats) -> Floats:
        """Return the kernel's integral from `distance` to infinity."""


def _evaluate_polynomial(coefficients: Sequence[float], x: Floats) -> Floats:
    """Apply Horner's rule in place, in half of `numpy.polyval`'s time. Lowest power first."""
    total = np.full_like(x, coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total *= x
        if coefficient:
            total += coefficient
    return total


class PolynomialProfile:
    """`scale` times a polynomial. Integer `coefficients` make it exactly 0 at distance 1."""

    truncation_radius = 1.0
    plot_radius = 1.0
    max_block_radius = math.inf

    def __init__(self, scale: float, coefficients: Sequence[int]) -> None:
        self.scale = scale
        self.coefficients = coefficients
        self.degree: float = len(coefficients) - 1

    def iter_derivatives(self, distance: Floats) -> Iterator[Floats]:
        """Yield the derivatives of order 0 to `degree` at `distance`."""
        coefficients = self.coefficients
        while coefficients:
            yield self.scale * _evaluate_polynomial(coefficients, distance)
            coefficients = [power * value for power, value in enumerate(coefficients)][1:]

    def compute_tail_mass(self, distance: Floats) -> Floats:
        """Return 1/2 minus the integral from 0 to `distance`."""
        terms = [-self.scale * value / (power + 1) for power, value in enumerate(self.coefficients)]
        return _evaluate_polynomial([0.5, *terms], distance)


class CosineProfile:
    """π/4 cos(πu/2)."""

    truncation_radius = 1.0
    plot_radius = 1.0
    max_block_radius = 0.5
    degree = math.inf

    def iter_derivatives(self, distance: Floats) -> Iterator[Floats]:
        """Yield the derivatives at `distance`; each is -π²/4 times the one two orders lower."""
        even = math.pi / 4 * np.cos(math.pi / 2 * distance)
        yield even
        odd = -(math.pi**2) / 8 * np.sin(math.pi / 2 * distance)
        while True:
            yield odd
            even = -(math.pi**2) / 4 * even
            odd = -(math.pi**2) / 4 * odd
            yield even

    def compute_tail_mass(self, distance: Floats) -> Floats:
        """Return the integral from `distance` to 1."""
        return (1 - np.sin(math.pi / 2 * distance)) / 2


class ExponentialProfile:
    """exp(-|u|) / 2."""

    truncation_radius = 33.0  # exp(-33) is 5e-15
    plot_radius = 10.0  # excludes 5e-5 of the mass
    max_block_radius = 0.9
    degree = math.inf

    def iter_derivatives(self, distance: Floats) -> Iterator[Floats]:
        """Yield the derivatives at `distance`, which differ only in sign."""
        even = self.compute_tail_mass(distance)
        yield even
        odd = -even
        while True:
            yield odd
            yield even

    def compute_tail_mass(self, distance: Floats) -> Floats:
        """Return the integral beyond `distance`, which equals the profile's value."""
        return np.exp(-distance) * 0.5


class GaussianProfile:
    """φ(u) = exp(-u²/2) / √(2π)."""

    truncation_radius = 8.5  # exp(-8.5² / 2) is 2e-16
    plot_radius = 4.0  # excludes 6e-5 of the mass
    max_block_radius = 0.4
    degree = math.inf
    _TABLE_POINTS_PER_UNIT = 256  # four Taylor terms are then accurate to 1e-15

    def iter_derivatives(self, distance: Floats) -> Iterator[Floats]:
        """Yield the derivatives at `distance`, by the Hermite recurrence."""
        previous = -0.5 * distance  # then in place, since a direct sum's arrays are large
        previous *= distance
        np.exp(previous, out=previous)
        previous *= GAUSSIAN_PEAK
        yield previous
        negated = -distance
        current = negated * previous
        for order in count(1):
            yield current
            following = negated * current - order * previous
            previous = current
            current = following

    def compute_tail_mass(self, distance: Floats) -> Floats:
        """Return Φ(-`distance`). NumPy has no erfc, so expand about a table of `math.erfc`."""
        nearest = np.rint(distance * self._TABLE_POINTS_PER_UNIT)
        offset = distance - nearest / self._TABLE_POINTS_PER_UNIT
        indices = nearest.astype(np.intp)
        total = np.zeros_like(distance)
        for coefficients in self._tail_coefficients[::-1]:
            total *= offset
            total += coefficients.take(indices, mode="clip")
        return total

    @cached_property
    def _tail_coefficients(self) -> list[Floats]:
        """The Taylor coefficients of the tail mass at each table point, lowest power first."""
        point_count = self.truncation_radius * self._TABLE_POINTS_PER_UNIT + 1
        points = np.arange(point_count) / self._TABLE_POINTS_PER_UNIT
        tail_masses = np.array([math.erfc(point / math.sqrt(2)) / 2 for point in points.tolist()])
        derivatives = enumerate(islice(self.iter_derivatives(points), 4), start=1)
        return [tail_masses, *(-values / math.factorial(power) for power, values in derivatives)]


@dataclass(frozen=True, eq=False)
class Kernel:
    """A symmetric probability density k(u), with its constants at h = 1."""

    name: str
    formula: str
    profile: KernelProfile
    variance: float
    roughness: float
    """R(k) = ∫k²."""
    has_kink: bool = False
    """Whether some derivative is discontinuous at u = 0."""

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle by name, since kernels are compared by identity."""
        return get_kernel, (self.name,)

    @property
    def is_compact(self) -> bool:
        """Whether the support is [-1, 1]."""
        return self.profile.truncation_radius == self.profile.plot_radius

    @property
    def sd(self) -> float:
        """The standard deviation at h = 1."""
        return math.sqrt(self.variance)

    @property
    def breakpoints(self) -> Floats:
        """The values of u that bound the kernel's smooth pieces."""
        return self.profile.truncation_radius * np.array(
            [-1.0, 0.0, 1.0] if self.has_kink else [-1.0, 1.0]
        )

    @property
    def canonical_factor(self) -> float:
        """(R(k) / μ₂²)^(1/5) over the Gaussian's: the ratio of equivalent bandwidths.

        Source: Marron and Nolan (1988).
        """
        return float((self.roughness / self.variance**2 / GAUSSIAN.roughness) ** 0.2)

    def iter_derivatives(self, distance: Floats, order: int) -> Iterator[Floats]:
        """Yield the profile's derivatives at `distance`, starting from `order`."""
        derivatives = self.profile.iter_derivatives(distance)
        if order == CDF_ORDER:
            return chain([-self.profile.compute_tail_mass(distance)], derivatives)
        return islice(derivatives, order, None)

    def __call__(self, u: Floats, order: int = 0) -> Floats:
        """Return derivative `order` of k at `u`, or its integral up to `u` for `CDF_ORDER`."""
        distance = np.abs(u)
        radius = self.profile.truncation_radius
        outside_mask = distance >= radius if order == CDF_ORDER else distance > radius
        np.putmask(distance, outside_mask, radius)
        values = next(self.iter_derivatives(distance, order))
        np.putmask(values, outside_mask, 0.0)
        if order % 2:
            values *= np.copysign(1.0, u)
        if order == CDF_ORDER:
            values += ~np.signbit(u)
        return values


GAUSSIAN = Kernel("gaussian", "exp(-u²/2) / √(2π)", GaussianProfile(), 1, 0.5 / math.sqrt(math.pi))

KERNELS = {
    kernel.name: kernel
    for kernel in (
        GAUSSIAN,
        Kernel("epanechnikov", "3/4 (1 - u²)", PolynomialProfile(3 / 4, [1, 0, -1]), 1 / 5, 3 / 5),
        Kernel(
            "biweight",
            "15/16 (1 - u²)²",
            PolynomialProfile(15 / 16, [1, 0, -2, 0, 1]),
            1 / 7,
            5 / 7,
        ),
        Kernel("uniform", "1/2", PolynomialProfile(1 / 2, [1]), 1 / 3, 1 / 2),
        Kernel(
            "triangular", "1 - abs(u)", PolynomialProfile(1, [1, -1]), 1 / 6, 2 / 3, has_kink=True
        ),
        Kernel(
            "triweight",
            "35/32 (1 - u²)³",
            PolynomialProfile(35 / 32, [1, 0, -3, 0, 3, 0, -1]),
            1 / 9,
            350 / 429,
        ),
        Kernel(
            "tricube",
            "70/81 (1 - abs(u)³)³",
            PolynomialProfile(70 / 81, [1, 0, 0, -3, 0, 0, 3, 0, 0, -1]),
            35 / 243,
            175 / 247,
            has_kink=True,
        ),
        Kernel("cosine", "π/4 cos(πu/2)", CosineProfile(), 1 - 8 / math.pi**2, math.pi**2 / 16),
        Kernel("exponential", "exp(-abs(u)) / 2", ExponentialProfile(), 2, 1 / 4, has_kink=True),
    )
}


def get_kernel(name: object) -> Kernel:
    """Return the kernel called `name`, ignoring case; raise `KdelibError` if there is none."""
    return get_registry_entry("kernel", name, KERNELS)
