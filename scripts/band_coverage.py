"""Simulate the coverage of the 95% confidence bands, and print the table in docs/methods.md."""

import argparse
import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import stats

import kdelib
from kdelib.core.arrays import Floats
from scripts.bench.densities import HELD_OUT, MARRON_WAND, Mixture, mix_normals, wrap_distribution

GEYSER = HELD_OUT["geyser-like"]
NORMAL = wrap_distribution(stats.norm())
EXPONENTIAL = wrap_distribution(stats.expon())
SMOOTHED = {"discrete": False}
SJ_OPTIONS = {"bandwidth": "sj"}


@dataclass
class Scenario:
    """A true density, how its samples are recorded, and how they are estimated."""

    density: Mixture
    window: tuple[float, float]
    kde_options: dict[str, Any] = field(default_factory=dict)
    step: float = 0
    """The rounding step, or 0."""
    zero_probability: float = 0
    """The probability that a value is exactly 0."""


SCENARIOS = {
    "auto: mixture on 40..95": Scenario(GEYSER, (40, 95)),
    "auto: claw on -2.5..2.5": Scenario(MARRON_WAND["claw"], (-2.5, 2.5)),
    "auto: normal rounded to 0.25, on -3..3": Scenario(NORMAL, (-3, 3), step=0.25),
    "auto: normal rounded to 0.5, on -3..3": Scenario(NORMAL, (-3, 3), SMOOTHED, step=0.5),
    "auto: normal rounded to 0.75, on -3..3": Scenario(NORMAL, (-3, 3), SMOOTHED, step=0.75),
    "auto: exponential on 0..5": Scenario(EXPONENTIAL, (0, 5)),
    "auto: the same, rounded to 0.25": Scenario(EXPONENTIAL, (0, 5), SMOOTHED, step=0.25),
    "auto: the same, rounded to 0.5": Scenario(EXPONENTIAL, (0, 5), SMOOTHED, step=0.5),
    "auto: ages from 18, on 18..70": Scenario(
        wrap_distribution(stats.halfnorm(17.5, 22)), (18, 70), step=1
    ),
    "auto: uniform on 0..1": Scenario(wrap_distribution(stats.uniform()), (0, 1)),
    "auto: gamma 2 with 36% zeros, on 0..7": Scenario(
        wrap_distribution(stats.gamma(2)), (0, 7), zero_probability=0.36
    ),
    "auto: lognormal (σ = 1.5) on 0.03..30": Scenario(
        wrap_distribution(stats.lognorm(1.5)), (0.03, 30)
    ),
    "auto: Cauchy on -30..30": Scenario(wrap_distribution(stats.cauchy()), (-30, 30)),
    "auto: two distant clusters, on -3..3": Scenario(
        mix_normals((0.5, 0, 1), (0.5, 1e4, 1)), (-3, 3)
    ),
    "auto: von Mises on the circle": Scenario(
        wrap_distribution(stats.vonmises(2)), (0, 2 * np.pi), {"period": 2 * np.pi}
    ),
    "sj: mixture on 48..88": Scenario(GEYSER, (48, 88), SJ_OPTIONS),
    "sj: the same, at 1.5 × h": Scenario(GEYSER, (48, 88), SJ_OPTIONS | {"adjust": 1.5}),
    "sj: the same, at 2 × h": Scenario(GEYSER, (48, 88), SJ_OPTIONS | {"adjust": 2}),
    "sj: normal rounded to 0.5, on -3..3": Scenario(NORMAL, (-3, 3), SJ_OPTIONS, step=0.5),
    "sj: exponential rounded to 0.5, bounds": Scenario(
        EXPONENTIAL, (0, 5), SJ_OPTIONS | {"bounds": (0, None)}, step=0.5
    ),
    "sj: lognormal (σ = 0.5) on 0.4..2.7, log": Scenario(
        wrap_distribution(stats.lognorm(0.5)), (0.4, 2.7), SJ_OPTIONS | {"transform": "log"}
    ),
    "sj: exponential on 0..3, bounds": Scenario(
        wrap_distribution(stats.expon()), (0, 3), SJ_OPTIONS | {"bounds": (0, None)}
    ),
}


def compute_step_means(scenario: Scenario, x: Floats, estimate: kdelib.Estimate) -> Floats:
    """Return the true mean density over each rounding step, linear between the steps' centres.

    It is for the smooth part: a point mass on the lower bound takes its own step.
    """
    step = scenario.step
    lower, upper = estimate.bounds
    if lower in estimate.point_masses:
        lower += step / 2
    centres = step * np.arange(np.floor(x[0] / step), np.ceil(x[-1] / step) + 1)
    starts, ends = np.clip([centres - step / 2, centres + step / 2], lower, upper)
    masses = scenario.density.compute_cdf(ends) - scenario.density.compute_cdf(starts)
    is_inside = ends > starts
    means = masses[is_inside] / (ends - starts)[is_inside]
    return np.asarray(np.interp(x, centres[is_inside], means) * (x >= lower))


def simulate_coverage(
    scenario: Scenario, n: int, sample_count: int, level: float = 0.95
) -> tuple[float, float]:
    """Return the simultaneous and mean pointwise coverage in `sample_count` samples of size `n`.

    The target is the true density, or its means over the rounding steps if the band's note says so.
    """
    rng = np.random.default_rng(2027)
    build_grid = np.geomspace if scenario.window[0] > 0 else np.linspace
    x = build_grid(*scenario.window, 161)
    true_density = scenario.density.compute_density(x) * (1 - scenario.zero_probability)
    covered: dict[str, list[np.ndarray]] = {"simultaneous": [], "pointwise": []}
    for _ in range(sample_count):
        values = scenario.density.draw_sample(rng, n) * (rng.random(n) >= scenario.zero_probability)
        if scenario.step:
            values = np.round(values / scenario.step) * scenario.step
        estimate = kdelib.kde(values, x=x, **scenario.kde_options)
        for band_type, masks in covered.items():
            with warnings.catch_warnings(record=True) as notes:
                warnings.simplefilter("always")
                lower, upper = estimate.band(level, band_type)
            target = true_density
            if any("mean density over each rounding step" in str(note.message) for note in notes):
                target = compute_step_means(scenario, x, estimate)
            masks.append((lower <= target) & (target <= upper))
    simultaneous = float(np.all(covered["simultaneous"], axis=1).mean())
    return simultaneous, float(np.mean(covered["pointwise"]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=300)
    sample_count = parser.parse_args().samples
    warnings.simplefilter("ignore", kdelib.KdelibWarning)
    print("| estimate and true density | n = 200 | 2,000 | 50,000 |")
    print("| --- | --- | --- | --- |")
    for name, scenario in SCENARIOS.items():
        coverages = (simulate_coverage(scenario, n, sample_count) for n in (200, 2000, 50_000))
        cells = (f"{simultaneous:.0%} ({pointwise:.0%})" for simultaneous, pointwise in coverages)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
