"""How close `auto` and its peers come to known densities. Prints the tables in docs/methods.md."""

import argparse
import contextlib
import io
import logging
import subprocess
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import kdelib
from kdelib.core.arrays import Floats
from scripts.bench.densities import HELD_OUT, MARRON_WAND, SKEWED_OR_BOUNDED, Mixture
from scripts.bench.measure import print_header, print_row

Bounds = tuple[float | None, float | None] | None
Estimator = Callable[[Floats, Bounds, Floats], Floats]

SETS = {
    "the 15 Marron-Wand densities": MARRON_WAND,
    "9 skewed, heavy-tailed or bounded ones": SKEWED_OR_BOUNDED,
    "15 others, held out": HELD_OUT,
}
ALL_DENSITIES = MARRON_WAND | SKEWED_OR_BOUNDED | HELD_OUT
SEPARATED_MODES = ("separated bimodal", "geyser-like", "two betas", "two lognormals")
VANISHING_AT_BOUND = ("lognormal", "gamma 2", "beta 2, 5", "Weibull 1.5", "F 5, 8")
KDE1D_PROGRAM = """
arguments <- commandArgs(TRUE)
read <- function(name) readBin(file.path(arguments[1], name), "double", 1e8)
x <- read("x")
samples <- matrix(read("samples"), as.integer(arguments[2]))
fit <- function(values) kde1d::kde1d(values, xmin = 0, xmax = as.numeric(arguments[3]))
densities <- apply(samples, 2, function(values) kde1d::dkde1d(x, fit(values)))
writeBin(c(densities), file.path(arguments[1], "densities"))
"""


def estimate_with_kdelib(
    values: Floats, bounds: Bounds, x: Floats, bandwidth: str | None = None
) -> Floats:
    return kdelib.kde(values, None, bandwidth, x, bounds=bounds).density


def estimate_with_getdist(values: Floats, bounds: Bounds, x: Floats) -> Floats:
    from getdist import MCSamples

    with contextlib.redirect_stdout(io.StringIO()):
        # By default it takes the values for a Markov chain, and their order for correlation.
        samples = MCSamples(
            sampler="uncorrelated",
            samples=values,
            names=["x"],
            ranges={"x": bounds or (None, None)},
        )
        result = samples.get1DDensity("x")
    return _interpolate(x, result.x, result.P / np.trapezoid(result.P, result.x))


def estimate_with_arviz(values: Floats, bounds: Bounds, x: Floats) -> Floats:
    import arviz

    if bounds is None:
        return _interpolate(x, *arviz.kde(values)[:2])
    ends = [
        extreme if end is None else end
        for end, extreme in zip(bounds, (values.min(), values.max()), strict=True)
    ]
    return _interpolate(x, *arviz.kde(values, custom_lims=ends)[:2])


def _interpolate(x: Floats, grid: Floats, density: Floats) -> Floats:
    """Interpolate at `x`. A peer's grid may hold bin centres, so it is extended by half a step."""
    half = (grid[1] - grid[0]) / 2
    return np.asarray(np.interp(x, grid, density) * (x >= grid[0] - half) * (x <= grid[-1] + half))


ESTIMATORS: dict[str, Estimator] = {
    "auto": estimate_with_kdelib,
    "GetDist": estimate_with_getdist,
    "ArviZ": estimate_with_arviz,
}


def compute_error_ratios(
    truth: Mixture, n: int, samples: int, estimators: list[Estimator]
) -> Floats:
    """Return each estimator's mean integrated squared error over `sj`'s, on the same samples."""
    rng = np.random.default_rng(2027)
    x = truth.build_grid()
    true_density = truth.compute_density(x)
    all_estimators: list[Estimator] = [partial(estimate_with_kdelib, bandwidth="sj"), *estimators]
    errors = np.zeros(len(all_estimators))
    for _ in range(samples):
        values = truth.draw_sample(rng, n)
        errors += [
            np.trapezoid((estimator(values, truth.bounds, x) - true_density) ** 2, x)
            for estimator in all_estimators
        ]
    return np.asarray(errors[1:] / errors[0])


def compute_kde1d_ratio(truth: Mixture, n: int, sample_count: int, rscript: str) -> float:
    """Return `auto`'s mean integrated squared error over that of R's kde1d, for a bound at 0."""
    assert truth.bounds
    rng = np.random.default_rng(2027)
    x = truth.build_grid()
    samples = np.array([truth.draw_sample(rng, n) for _ in range(sample_count)])
    with tempfile.TemporaryDirectory() as directory:
        x.tofile(Path(directory, "x"))
        samples.tofile(Path(directory, "samples"))
        Path(directory, "fit.R").write_text(KDE1D_PROGRAM)
        arguments = [directory, str(n), str(truth.bounds[1] or "NaN")]
        subprocess.run([rscript, Path(directory, "fit.R"), *arguments], check=True)
        peer = np.fromfile(Path(directory, "densities")).reshape(sample_count, -1)
    auto = np.array([estimate_with_kdelib(values, truth.bounds, x) for values in samples])
    errors = np.trapezoid((np.array([auto, peer]) - truth.compute_density(x)) ** 2, x).sum(axis=1)
    return float(errors[0] / errors[1])


def print_specialist_ratios(sample_count: int, rscript: str | None) -> None:
    """Print `auto`'s error over that of the best peer, on the densities that suit that peer."""
    print_header("density", "peer", "n = 200", "2,000")
    for name in SEPARATED_MODES:
        estimators: list[Estimator] = [estimate_with_kdelib, estimate_with_getdist]
        pairs = (
            compute_error_ratios(ALL_DENSITIES[name], n, sample_count, estimators)
            for n in (200, 2000)
        )
        print_row(name, "GetDist", *(f"{auto / peer:.2f}" for auto, peer in pairs))
    if rscript:
        for name in VANISHING_AT_BOUND:
            ratios = (
                compute_kde1d_ratio(ALL_DENSITIES[name], n, sample_count, rscript)
                for n in (200, 2000)
            )
            print_row(name, "kde1d", *(f"{ratio:.2f}" for ratio in ratios))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--samples", type=int, default=50, help="for each density; a fifth at 50,000"
    )
    parser.add_argument(
        "--each-density", action="store_true", help="also print a row for each density"
    )
    parser.add_argument("--alone", action="store_true", help="leave out the peers")
    parser.add_argument("--rscript", help="the path of an Rscript that has the package kde1d")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    estimators = {"auto": ESTIMATORS["auto"]} if arguments.alone else ESTIMATORS
    print_header("densities", "n", *(f"{name} (worst)" for name in estimators))
    for title, truths in SETS.items():
        for n, samples in (
            (200, arguments.samples),
            (2000, arguments.samples),
            (50_000, arguments.samples // 5),
        ):
            ratios = {
                name: compute_error_ratios(truth, n, max(samples, 1), list(estimators.values()))
                for name, truth in truths.items()
            }
            for name, row in ratios.items() if arguments.each_density else ():
                print_row(name, f"{n:,}", *(f"{ratio:.2f}" for ratio in row))
            columns = np.array(list(ratios.values())).T
            cells = (f"{np.exp(np.log(c).mean()):.2f} ({c.max():.2f})" for c in columns)
            print_row(title, f"{n:,}", *cells)
    if not arguments.alone:
        print_specialist_ratios(arguments.samples, arguments.rscript)
    draws = np.random.default_rng(2027).lognormal(size=(arguments.samples, 2000))
    for name, bandwidth in (("auto", None), ("sj", "sj")):
        peaks = [len(kdelib.kde(values, bandwidth=bandwidth).modes) for values in draws]
        print(f"\n{name}, peaks on a lognormal: mean {np.mean(peaks):.1f}, maximum {max(peaks)}")


if __name__ == "__main__":
    main()
