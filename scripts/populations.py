"""Known distributions for simulations, with the rounding, zeros and weights of real samples."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from kdelib import Sample
from kdelib.core.arrays import Floats


class Mixture:
    """A mixture with SciPy's interface. `components` are (probability, SciPy distribution)."""

    def __init__(self, *components: tuple[float, Any]) -> None:
        self.components = components

    def pdf(self, x: Floats) -> Floats:
        """Return the density at `x`."""
        return np.sum([p * distribution.pdf(x) for p, distribution in self.components], axis=0)

    def rvs(self, size: int, random_state: np.random.Generator) -> Floats:
        """Draw `size` values, ordered by component."""
        counts = random_state.multinomial(size, [p for p, _ in self.components])
        values = [
            distribution.rvs(count, random_state)
            for (_, distribution), count in zip(self.components, counts, strict=True)
        ]
        return np.concatenate(values)


def build_two_clusters(left_probability: float, distance: float, sd: float) -> Mixture:
    """Return a mixture of two normals of this `sd`, with means at ±`distance` / 2."""
    return Mixture(
        (left_probability, stats.norm(-distance / 2, sd)),
        (1 - left_probability, stats.norm(distance / 2, sd)),
    )


@dataclass(frozen=True)
class Population:
    """A SciPy distribution or a `Mixture`, and how its samples are recorded."""

    distribution: Any
    step: float = 0
    """The rounding step, or 0."""
    zero_probability: float = 0
    """The probability that a row is exactly 0."""
    weights: str | None = None
    """`random` (lognormal, σ = 1), `counts`, or `design`: values above 0.8 are oversampled."""

    def pdf(self, x: Floats) -> Floats:
        """Return the density of the continuous part at `x`."""
        return (1 - self.zero_probability) * self.distribution.pdf(x)

    def draw_sample(self, rng: np.random.Generator, n: int) -> Sample:
        """Draw a sample of `n` rows."""
        values = self.distribution.rvs(n * (10 if self.weights == "design" else 1), rng)
        if self.step:
            values = self.step * np.round(values / self.step)
        if self.zero_probability:
            values[rng.random(len(values)) < self.zero_probability] = 0
        if self.weights == "design":
            inclusion_probabilities = np.where(values > 0.8, 1, 0.15)
            indices = np.flatnonzero(rng.random(len(values)) < inclusion_probabilities)[:n]
            return Sample(values[indices], 1 / inclusion_probabilities[indices], "sampling")
        if self.weights == "counts":
            return Sample(*np.unique(values, return_counts=True), "frequency")
        if self.weights == "random":
            return Sample(values, rng.lognormal(size=n), "sampling")
        return Sample(values)
