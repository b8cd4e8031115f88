"""The Python interface, against KDEpy, SciPy, scikit-learn and R."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from KDEpy import FFTKDE
from scipy.stats import gaussian_kde
from sklearn.neighbors import KernelDensity

import kdelib
from kdelib.core.arrays import Floats
from kdelib.io.sources.location import GEYSER_PATH
from scripts.bench import measure
from scripts.bench.plain.formulas import IN_KDEPY

Pairs = Sequence[tuple[str, float]]


def build_sample(values: Floats, weights: Floats | None) -> kdelib.Sample:
    return kdelib.Sample(values, weights, None if weights is None else "sampling")


def run_kdelib(values: Floats, weights: Floats | None, pairs: Pairs, x: Floats) -> list[Floats]:
    sample = build_sample(values, weights)
    return [kdelib.kde(sample, kernel, h, x).density for kernel, h in pairs]


def run_kdepy(values: Floats, weights: Floats | None, pairs: Pairs, x: Floats) -> list[Floats]:
    settings = [(IN_KDEPY[kernel][0], h * IN_KDEPY[kernel][1]) for kernel, h in pairs]
    return [FFTKDE(name, bw=sd).fit(values, weights).evaluate(x) for name, sd in settings]


def run_scipy(values: Floats, weights: Floats | None, pairs: Pairs, x: Floats) -> list[Floats]:
    return [gaussian_kde(values, h / values.std(ddof=1), weights)(x) for _, h in pairs]


def run_sklearn(values: Floats, weights: Floats | None, pairs: Pairs, x: Floats) -> list[Floats]:
    models = (KernelDensity(kernel=kernel, bandwidth=h) for kernel, h in pairs)
    fitted = (model.fit(values[:, None], sample_weight=weights) for model in models)
    return [np.exp(model.score_samples(x[:, None])) for model in fitted]


PEERS = {"KDEpy": run_kdepy, "SciPy": run_scipy, "scikit-learn": run_sklearn}


def compare_with_peer(
    title: str, data: tuple[Floats, Floats | None], pairs: Pairs, peer: str, repeats: int
) -> None:
    values, weights = data
    x = np.linspace(values.min() - 1, values.max() + 1, 1024)

    def measure_tool(tool: Callable[..., list[Floats]], repeats: int) -> tuple[float, float]:
        results: list[list[Floats]] = []
        time = measure.time_call(lambda: results.append(tool(values, weights, pairs, x)), repeats)
        checked = list(zip(results[0], pairs, strict=True))[::21]
        return time, max(
            measure.compute_error(density, x, values, pair, weights) for density, pair in checked
        )

    measure.print_versus(
        title, measure_tool(run_kdelib, max(repeats, 5)), peer, measure_tool(PEERS[peer], repeats)
    )


def time_estimates(_directory: Path) -> None:
    measure.print_versus_header()
    # An even grid over a Cauchy sample's range would miss all of its mass.
    shapes = ["normal", "skewed", "heavy-tailed", "rounded", "weighted"]
    for shape in ("normal", "heavy-tailed", "weighted"):
        data = measure.draw_sample(shape, 10 * measure.MILLION)
        compare_with_peer(
            f"100 pairs, 10 million, {shape}", data, measure.build_sweep(0.03, 0.6), "KDEpy", 1
        )
    gaussian = [("gaussian", 0.07)]
    epanechnikov = [("epanechnikov", 0.15)]
    million = measure.draw_sample("normal", measure.MILLION)
    compare_with_peer("one Gaussian, a million, normal", million, gaussian, "SciPy", 1)
    compare_with_peer(
        "one Epanechnikov, a million, normal", million, epanechnikov, "scikit-learn", 1
    )
    compare_with_peer("one Epanechnikov, a million, normal", million, epanechnikov, "KDEpy", 31)
    for shape in shapes:
        compare_with_peer(
            f"one Gaussian, a million, {shape}",
            measure.draw_sample(shape, measure.MILLION),
            gaussian,
            "KDEpy",
            31,
        )
    waiting = np.loadtxt(GEYSER_PATH, delimiter=",", skiprows=1, usecols=1), None
    compare_with_peer("one Gaussian, geyser", waiting, [("gaussian", 2.5)], "KDEpy", 301)
    compare_with_peer("one Epanechnikov, geyser", waiting, [("epanechnikov", 5.5)], "KDEpy", 301)


R_PROGRAM = """
x <- readBin(commandArgs(TRUE), "double", 1e7)
times <- replicate(3, system.time(h <<- tryCatch(bw.SJ(x), error = function(e) NaN))[["elapsed"]])
cat(median(times), h)
"""


def time_sj(directory: Path) -> None:
    """Time `sj` against R's bw.SJ, which takes no weights."""
    measure.print_header("sj on 10 million raw points", "kdelib (h)", "R's bw.SJ (h)", "R ÷ kdelib")
    for shape in ("normal", "skewed", "rounded"):
        values, _ = measure.draw_sample(shape, 10 * measure.MILLION)
        if not (r_output := measure.run_r(R_PROGRAM, directory / "values", values.tofile)):
            return
        peer_time, peer_h = r_output
        select = partial(kdelib.select_bandwidth, values, "sj")
        kdelib_time = measure.time_call(select, 5)
        cells = (
            f"{measure.format_duration(t)} ({h:.3g})"
            for t, h in ((kdelib_time, select()), (peer_time, peer_h))
        )
        measure.print_row(shape, *cells, measure.format_ratio(peer_time, kdelib_time))
