"""Run the simulations of docs/numbers.md, or only the named ones. `power` needs R's sm."""

import argparse
import subprocess
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats

from kdelib import Sample
from kdelib.analysis.comparisons import Comparison, compare_groups
from kdelib.analysis.designs import UnitSummary
from kdelib.analysis.groups import Grouping, GroupKey, Groups, SampleSize
from kdelib.config.settings import Settings
from kdelib.core.arrays import Floats
from kdelib.core.inference.equality import compute_p_value
from kdelib.core.inference.overlap import estimate_overlap
from kdelib.core.inference.pooled_bins import bin_samples
from kdelib.core.inference.statistics import SampleStatistics
from kdelib.core.scales import Scale
from scripts.bench.measure import print_header, print_row
from scripts.design_study import contains
from scripts.populations import Mixture, Population, build_two_clusters

NORMAL = Population(stats.norm())
SHIFTED_NORMAL = Population(stats.norm(1))
TWO_CLUSTERS = Population(build_two_clusters(0.5, 3, 0.4))
RANDOM_WEIGHTS = Population(stats.norm(), weights="random")
DESIGN_WEIGHTS = Population(stats.norm(), weights="design")
SETTINGS = Settings.model_validate({"data": {"column": "x"}, "compare": {}})
SM_SCRIPT = """suppressMessages(library(sm)); x <- scan(file("stdin"), quiet = TRUE)
result <- sm.density.compare(x, rep(1:2, each = length(x) / 2), display = "none")
cat(sum((result$estimate[1, ] - result$estimate[2, ])^2))"""

NULL_CASES: dict[str, tuple[Population, Population, dict[str, Any]]] = {
    "normal": (NORMAL, NORMAL, {}),
    "Cauchy": (Population(stats.cauchy()), Population(stats.cauchy()), {}),
    "rounded to one sd": (Population(stats.norm(), step=1), Population(stats.norm(), step=1), {}),
    "frequency weights": (
        Population(stats.norm(), step=0.2, weights="counts"),
        Population(stats.norm(), step=0.2),
        {},
    ),
    "40% zeros": (
        Population(stats.expon(), zero_probability=0.4),
        Population(stats.expon(), zero_probability=0.4),
        {},
    ),
    "circular": (
        Population(stats.vonmises(1)),
        Population(stats.vonmises(1)),
        {"period": 2 * np.pi},
    ),
    "random weights": (RANDOM_WEIGHTS, RANDOM_WEIGHTS, {}),
    "weights that go with x": (DESIGN_WEIGHTS, DESIGN_WEIGHTS, {}),
    "the same, in one group": (DESIGN_WEIGHTS, NORMAL, {}),
}
ALTERNATIVE_CASES = {
    "shift of 0.4": (NORMAL, Population(stats.norm(0.4))),
    "sd of 1.45": (NORMAL, Population(stats.norm(0, 1.45))),
    "skew (gamma)": (NORMAL, Population(stats.gamma(2, -(2**0.5), 0.5**0.5))),
    "tails (t₂)": (NORMAL, Population(stats.t(2))),
    "peak (t₃ with sd 1)": (NORMAL, Population(stats.t(3, 0, 3**-0.5))),
    "uniform": (NORMAL, Population(stats.uniform(-(3**0.5), 12**0.5))),
    "two modes": (NORMAL, Population(build_two_clusters(0.5, 3**0.5, 0.5))),
    "a narrow bump": (NORMAL, Population(Mixture((0.8, stats.norm()), (0.2, stats.norm(1, 0.15))))),
    "a bump in the tail": (
        NORMAL,
        Population(Mixture((0.88, stats.norm()), (0.12, stats.norm(3, 0.3)))),
    ),
    "lognormal, scaled": (Population(stats.lognorm(1)), Population(stats.lognorm(1, 0, 1.5))),
    "exponential, gamma": (Population(stats.expon()), Population(stats.gamma(2, 0, 0.5))),
    "clusters' shares": (TWO_CLUSTERS, Population(build_two_clusters(0.33, 3, 0.4))),
    "clusters' widths": (TWO_CLUSTERS, Population(build_two_clusters(0.5, 3, 0.6))),
    # The test's constants were chosen before these were tried.
    "Laplace": (NORMAL, Population(stats.laplace(0, 0.55))),
    "two betas": (Population(stats.beta(2, 5)), Population(stats.beta(3, 5.7))),
    "two Weibulls": (Population(stats.weibull_min(1.5)), Population(stats.weibull_min(2.2))),
    "Cauchy, shifted": (Population(stats.cauchy()), Population(stats.cauchy(0.8))),
    "clusters' distance": (TWO_CLUSTERS, Population(build_two_clusters(0.5, 2.6, 0.4))),
}
COVERAGE_CASES: dict[str, tuple[Population, Population, dict[str, Any]]] = {
    "equal normals": (NORMAL, NORMAL, {}),
    "N(0, 1), N(1, 1)": (NORMAL, SHIFTED_NORMAL, {}),
    "N(0, 1), N(4, 1)": (NORMAL, Population(stats.norm(4)), {}),
    "N(0, 1), N(0, 5²)": (NORMAL, Population(stats.norm(0, 5)), {}),
    "one mode, two": (NORMAL, Population(build_two_clusters(0.5, 2, 0.5)), {}),
    "rounded to 0.25": (
        Population(stats.norm(), step=0.25),
        Population(stats.norm(1), step=0.25),
        {},
    ),
    "sampling weights": (DESIGN_WEIGHTS, Population(stats.norm(1), weights="random"), {}),
    "exponentials": (Population(stats.expon()), Population(stats.expon(0, 2)), {}),
    "with zeros": (
        Population(stats.expon(), zero_probability=0.4),
        Population(stats.expon(0, 2), zero_probability=0.2),
        {},
    ),
    "Cauchy": (Population(stats.cauchy()), Population(stats.cauchy(1)), {}),
    "lognormal, σ = 1": (Population(stats.lognorm(1)), Population(stats.lognorm(1, 0, 2)), {}),
    "lognormal, σ = 2": (Population(stats.lognorm(2)), Population(stats.lognorm(2, 0, 3)), {}),
    "the same, log": (
        Population(stats.lognorm(2)),
        Population(stats.lognorm(2, 0, 3)),
        {"transform": "log"},
    ),
    "beta, logit": (
        Population(stats.beta(2, 5)),
        Population(stats.beta(2, 2)),
        {"transform": "logit"},
    ),
    "circular": (
        Population(stats.vonmises(1)),
        Population(stats.vonmises(3, 2)),
        {"period": 2 * np.pi},
    ),
}


def compare_samples(group: Sample, reference: Sample, scale: Scale) -> Comparison:
    """Compare `group` with `reference` on `scale`, with the default settings."""
    samples = {GroupKey("reference"): reference, GroupKey("group"): group}
    sizes = {key: SampleSize(sample.n, sample.n_effective, 0) for key, sample in samples.items()}
    grouping = Grouping("g", "g", ["reference", "group"], ["reference", "group"])
    return compare_groups(
        Groups(scale, "x", sizes, samples, UnitSummary(group.n + reference.n), grouping), SETTINGS
    ).pairs[0]


def format_rate(events: Any) -> str:
    """Format the percentage of the boolean `events` that are true."""
    return f"{100 * np.mean(events):.1f}"


def print_test_size(repeat_count: int = 3000) -> None:
    """Print the equality test's rejection rate at the 5% level, for equal populations."""
    size_pairs = [(20, 20), (30, 300), (100, 100), (2000, 500)]
    print_header("rejected at 5%", *(f"{m:,} and {n:,}" for m, n in size_pairs))
    for name, (first, second, scale_options) in NULL_CASES.items():
        rng = np.random.default_rng(1)
        scale = Scale.from_options(**scale_options)
        cells = []
        for m, n in size_pairs:
            rejections = []
            for _ in range(repeat_count):
                pair = first.draw_sample(rng, m), second.draw_sample(rng, n)
                if min(sample.n_effective for sample in pair) >= 5:
                    bins = bin_samples(*map(scale.wrap_sample, pair)).map_to_scale(scale)
                    rejections.append(compute_p_value(bins) < 0.05)
            cells.append(format_rate(rejections))
        print_row(name, *cells)


def compute_sm_statistics(pair: list[Floats], rng: np.random.Generator) -> Floats:
    """Return the statistic of `sm.density.compare` for `pair`, then those of 100 permutations.

    Calling R would take 0.1 s per pair.
    """
    x = np.concatenate(pair)
    n = len(pair[0])
    h = np.sqrt(pair[0].std(ddof=1) * pair[1].std(ddof=1)) * (4 / 3 / n) ** 0.2
    grid = np.linspace(x.min() - np.ptp(x) / 4, x.max() + np.ptp(x) / 4, 50)
    contrasts = np.tile(np.repeat([1 / n, -1 / n], n), (101, 1))
    contrasts[1:] = rng.permuted(contrasts[1:], axis=1)
    return np.square(contrasts @ stats.norm.pdf(x[:, None], grid, h)).sum(axis=1)


def print_test_power(repeat_count: int = 2000, n: int = 100) -> None:
    """Print the power of kdelib's test and of sm's, with `n` rows in each group."""
    print_header(f"difference, {n} in each group", "kdelib", "sm")
    for name, populations in ({"none": (NORMAL, NORMAL)} | ALTERNATIVE_CASES).items():
        rng = np.random.default_rng(2)
        pairs = [
            [population.distribution.rvs(n, rng) for population in populations]
            for _ in range(repeat_count)
        ]
        statistics = np.array([compute_sm_statistics(pair, rng) for pair in pairs])
        r_input = " ".join(map(str, np.concatenate(pairs[0])))
        r_output = subprocess.check_output(["Rscript", "-e", SM_SCRIPT], input=r_input, text=True)
        np.testing.assert_allclose(statistics[0, 0], float(r_output), rtol=1e-6)
        kdelib_p_values = np.array(
            [compute_p_value(bin_samples(*map(Sample, pair))) for pair in pairs]
        )
        sm_p_values = (statistics[:, 1:] > statistics[:, :1]).mean(axis=1)
        print_row(name, format_rate(kdelib_p_values < 0.05), format_rate(sm_p_values < 0.05))


def print_comparison_coverage(repeat_count: int = 500) -> None:
    """Print the coverage of the difference's band and of the overlap's confidence interval."""
    size_pairs = [(50, 500), (200, 200), (2000, 2000)]
    print_header("band / overlap", "overlap", *(f"{m:,} and {n:,}" for m, n in size_pairs))
    for name, (first, second, scale_options) in COVERAGE_CASES.items():
        rng = np.random.default_rng(3)
        scale = Scale.from_options(**scale_options)
        x = np.linspace(*scale.bounds, 10**5) if scale.period else np.sinh(np.arange(-15, 15, 1e-4))
        continuous_overlap = float(np.trapezoid(np.minimum(first.pdf(x), second.pdf(x)), x))
        discrete_overlap = min(first.zero_probability, second.zero_probability)
        true_overlap = round(continuous_overlap + discrete_overlap, 4)
        cells = []
        for m, n in size_pairs:
            band_covers = []
            overlap_covers = []
            for _ in range(repeat_count):
                result = compare_samples(
                    first.draw_sample(rng, m), second.draw_sample(rng, n), scale
                )
                true_difference = first.pdf(result.x) - second.pdf(result.x)
                in_band = (result.lower <= true_difference) & (true_difference <= result.upper)
                # A density's value on its bound is a convention: a lognormal's is 0, however steep.
                band_covers.append(np.all(in_band | (result.x == 0)))
                overlap_covers.append(
                    contains(result.overlap_lower, result.overlap_upper, true_overlap)
                )
            cells.append(f"{100 * np.mean(band_covers):.0f} / {100 * np.mean(overlap_covers):.0f}")
        print_row(name, f"{true_overlap:.3f}", *cells)


def print_overlap_bias(repeat_count: int = 500) -> None:
    """Print the mean estimated overlap of two normal populations, by sample size."""
    sizes = (30, 200, 2000)
    rng = np.random.default_rng(5)
    print_header("mean overlap", *(f"{n:,} in each group" for n in sizes))
    for name in ("equal normals", "N(0, 1), N(1, 1)"):
        first, second, _ = COVERAGE_CASES[name]
        cells = []
        for n in sizes:
            overlaps = [
                estimate_overlap(
                    bin_samples(first.draw_sample(rng, n), second.draw_sample(rng, n)), 0.95
                ).value
                for _ in range(repeat_count)
            ]
            cells.append(f"{np.mean(overlaps):.3f}")
        print_row(name, *cells)


def print_statistic_coverage(repeat_count: int = 4000) -> None:
    """Print the coverage of the 95% intervals of a mean, two quantiles and a proportion."""
    print_header("sample", "n", "mean", "median", "90th percentile", "share of 20%")
    populations = {
        "normal": NORMAL,
        "lognormal": Population(stats.lognorm(1)),
        "random weights": RANDOM_WEIGHTS,
        "weights that go with x": DESIGN_WEIGHTS,
    }
    for name, population in populations.items():
        distribution = population.distribution
        rng = np.random.default_rng(4)
        true_values = [distribution.mean(), distribution.median(), distribution.ppf(0.9), 0.2]
        for n in (50, 500):
            covered = []
            for _ in range(repeat_count):
                statistics = SampleStatistics(population.draw_sample(rng, n), 0.95)
                estimates = [
                    statistics.estimate_mean_and_sd()[0],
                    statistics.estimate_quantile(0.5),
                    statistics.estimate_quantile(0.9),
                    statistics.estimate_fraction_below(distribution.ppf(0.2)),
                ]
                _, lower, upper = np.array(estimates, float).T
                # A NaN limit is an open end.
                covered.append(~((lower > true_values) | (upper < true_values)))
            print_row(name, str(n), *map(format_rate, np.transpose(covered)))


if __name__ == "__main__":
    studies: dict[str, Callable[[], None]] = {
        "limits": print_statistic_coverage,
        "size": print_test_size,
        "power": print_test_power,
        "coverage": print_comparison_coverage,
        "bias": print_overlap_bias,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", type=studies.__getitem__, metavar="|".join(studies))
    for run_study in parser.parse_args().studies or studies.values():
        run_study()
