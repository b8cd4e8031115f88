"""Known densities to measure estimates against."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from kdelib.core.arrays import Floats

POSITIVE = (0, None)
UNIT = (0, 1)


@dataclass
class Mixture:
    """A mixture of (probability, frozen SciPy distribution) components."""

    components: list[tuple[float, Any]]
    bounds: tuple[float | None, float | None] | None = None

    def draw_sample(self, rng: np.random.Generator, n: int) -> Floats:
        probabilities = np.array([probability for probability, _ in self.components])
        sizes = rng.multinomial(n, probabilities / probabilities.sum())
        draws = (
            component.rvs(k, random_state=rng)
            for k, (_, component) in zip(sizes, self.components, strict=True)
        )
        return np.concatenate(list(draws))

    def compute_density(self, x: Floats) -> Floats:
        return np.asarray(
            sum(probability * component.pdf(x) for probability, component in self.components)
        )

    def compute_cdf(self, x: Floats) -> Floats:
        return np.asarray(
            sum(probability * component.cdf(x) for probability, component in self.components)
        )

    def build_grid(self) -> Floats:
        """Return points that are dense where the mass is, and extend well into the tails."""
        probabilities = np.linspace(0.0005, 0.9995, 1000)
        x = np.concatenate([component.ppf(probabilities) for _, component in self.components])
        low, high = np.quantile(x, [0.002, 0.998])
        margin = (high - low) / 2
        low -= margin
        high += margin
        bounds = [np.nan if end is None else end for end in self.bounds or (None, None)]
        even = np.linspace(np.fmax(low, bounds[0] + 1e-6), np.fmin(high, bounds[1] - 1e-6), 3000)
        return np.unique(np.concatenate([x[:: len(self.components)], even]))


def mix_normals(*components: tuple[float, float, float]) -> Mixture:
    return Mixture([(probability, stats.norm(mean, sd)) for probability, mean, sd in components])


def wrap_distribution(
    distribution: Any, bounds: tuple[float | None, float | None] | None = None
) -> Mixture:
    return Mixture([(1, distribution)], bounds)


# Marron and Wand (1992), Exact mean integrated squared error, table 1.
MARRON_WAND = {
    "Gaussian": mix_normals((1, 0, 1)),
    "skewed unimodal": mix_normals((0.2, 0, 1), (0.2, 1 / 2, 2 / 3), (0.6, 13 / 12, 5 / 9)),
    "strongly skewed": mix_normals(
        *((1 / 8, 3 * ((2 / 3) ** i - 1), (2 / 3) ** i) for i in range(8))
    ),
    "kurtotic unimodal": mix_normals((2 / 3, 0, 1), (1 / 3, 0, 0.1)),
    "outlier": mix_normals((0.1, 0, 1), (0.9, 0, 0.1)),
    "bimodal": mix_normals((0.5, -1, 2 / 3), (0.5, 1, 2 / 3)),
    "separated bimodal": mix_normals((0.5, -1.5, 0.5), (0.5, 1.5, 0.5)),
    "skewed bimodal": mix_normals((0.75, 0, 1), (0.25, 1.5, 1 / 3)),
    "trimodal": mix_normals((0.45, -1.2, 0.6), (0.45, 1.2, 0.6), (0.1, 0, 0.25)),
    "claw": mix_normals((0.5, 0, 1), *((0.1, i / 2 - 1, 0.1) for i in range(5))),
    "double claw": mix_normals(
        (0.49, -1, 2 / 3), (0.49, 1, 2 / 3), *((1 / 350, (i - 3) / 2, 0.01) for i in range(7))
    ),
    "asymmetric claw": mix_normals(
        (0.5, 0, 1), *((2 ** (1 - i) / 31, i + 0.5, 2**-i / 10) for i in range(-2, 3))
    ),
    "asymmetric double claw": mix_normals(
        *((0.46, side, 2 / 3) for side in (-1, 1)),
        *((1 / 300, -i / 2, 0.01) for i in (1, 2, 3)),
        *((7 / 300, i / 2, 0.07) for i in (1, 2, 3)),
    ),
    "smooth comb": mix_normals(
        *((2 ** (5 - i) / 63, (65 - 96 / 2**i) / 21, 32 / 63 / 2**i) for i in range(6))
    ),
    "discrete comb": mix_normals(
        *((2 / 7, (12 * i - 15) / 7, 2 / 7) for i in range(3)),
        *((1 / 21, 2 * i / 7, 1 / 21) for i in (8, 9, 10)),
    ),
}

SKEWED_OR_BOUNDED = {
    "lognormal": wrap_distribution(stats.lognorm(1), POSITIVE),
    "exponential": wrap_distribution(stats.expon(), POSITIVE),
    "gamma 2": wrap_distribution(stats.gamma(2), POSITIVE),
    "half-normal": wrap_distribution(stats.halfnorm(), POSITIVE),
    "Student 3": wrap_distribution(stats.t(3)),
    "Cauchy": wrap_distribution(stats.cauchy()),
    "uniform": wrap_distribution(stats.uniform(), UNIT),
    "beta 2, 5": wrap_distribution(stats.beta(2, 5), UNIT),
    "beta 1, 3": wrap_distribution(stats.beta(1, 3), UNIT),
}

# No constant of `auto` was fitted to these.
HELD_OUT = {
    "Laplace": wrap_distribution(stats.laplace()),
    "logistic": wrap_distribution(stats.logistic()),
    "Gumbel": wrap_distribution(stats.gumbel_r()),
    "triangular": wrap_distribution(stats.triang(0.3, -1, 3)),
    "Weibull 1.5": wrap_distribution(stats.weibull_min(1.5), POSITIVE),
    "Lomax 2": wrap_distribution(stats.lomax(2), POSITIVE),
    "lognormal 1.5": wrap_distribution(stats.lognorm(1.5), POSITIVE),
    "F 5, 8": wrap_distribution(stats.f(5, 8), POSITIVE),
    "beta 4, 1.5": wrap_distribution(stats.beta(4, 1.5), UNIT),
    "two betas": Mixture([(0.6, stats.beta(2, 8)), (0.4, stats.beta(9, 3))], UNIT),
    "steps": Mixture([(0.5, stats.uniform()), (0.5, stats.uniform(0.2, 0.3))], UNIT),
    "exponential and a hump": Mixture([(0.7, stats.expon()), (0.3, stats.norm(4, 0.5))], POSITIVE),
    "two lognormals": Mixture(
        [(0.5, stats.lognorm(0.4)), (0.5, stats.lognorm(0.4, 0, 8))], POSITIVE
    ),
    "geyser-like": mix_normals((0.36, 54.6, 5.9), (0.64, 80.1, 5.9)),
    "three Students": Mixture(
        [(1 / 3, stats.t(4, location, sd)) for location, sd in ((-4, 1), (0, 0.4), (5, 2))]
    ),
}
