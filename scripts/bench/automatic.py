"""Estimates whose bandwidth comes from the data, against ArviZ, KDEpy and GetDist."""

import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path

import arviz
import getdist
import numpy as np
import pandas as pd
from KDEpy import FFTKDE

import kdelib
from kdelib.core.arrays import Floats
from scripts.bench import measure

SIZES = (100, 1_000, 10_000, 100_000)
SHAPES = ("normal", "two modes", "skewed", "very skewed", "heavy-tailed", "rounded")
SAMPLE_COUNT = 3
"""Of each size and shape, since a selector's time varies with the sample."""


def estimate_at_sj(values: Floats | kdelib.Sample) -> Floats:
    return kdelib.kde(values, bandwidth="sj").density


def run_kdepy(values: Floats) -> None:
    FFTKDE(bw="ISJ").fit(values).evaluate()


def run_getdist(values: Floats) -> None:
    # By default it would take the values for a Markov chain, and spend as long again on that.
    getdist.MCSamples(samples=values, names=["x"], sampler="uncorrelated").get1DDensity("x")


def time_curves(_directory: Path) -> None:
    """Time raw values to a curve at sj, against the faster of the two peers on each sample."""
    measure.print_header("to a curve at sj: kdelib's time (peer ÷ kdelib)", *SHAPES)
    ratios: dict[tuple[int, str], float] = {}
    for n in (*SIZES, measure.MILLION):
        times = [time_against_faster_peer(shape, n) for shape in SHAPES]
        measure.print_row(
            f"{n:,} values",
            *(f"{measure.format_duration(t)} ({measure.format_ratio(p, t)})" for t, p in times),
        )
        ratios |= {(n, shape): p / t for shape, (t, p) in zip(SHAPES, times, strict=True)}
    for name, sizes in (("100 to 100,000 values", SIZES), ("a million values", (measure.MILLION,))):
        subset = {case: ratio for case, ratio in ratios.items() if case[0] in sizes}
        n, shape = min(subset, key=subset.__getitem__)
        mean, worst = (
            measure.format_ratio(r, 1)
            for r in (statistics.geometric_mean(subset.values()), subset[n, shape])
        )
        print(f"\n{name}: {mean} in geometric mean, and at worst {worst} ({n:,}, {shape}).")


def time_against_faster_peer(shape: str, n: int) -> list[float]:
    """Return the seconds of a curve at sj, and of the faster of ArviZ and KDEpy."""
    kdelib_times = []
    peer_times = []
    for seed in range(SAMPLE_COUNT):
        values, _ = measure.draw_sample(shape, n, seed)
        kdelib_time, *times = measure.time_interleaved(
            [partial(tool, values) for tool in (estimate_at_sj, arviz.kde, run_kdepy)], 5
        )
        kdelib_times.append(kdelib_time)
        peer_times.append(min(times))
    return [statistics.geometric_mean(kdelib_times), statistics.geometric_mean(peer_times)]


def time_tasks(_directory: Path) -> None:
    measure.print_header("work", "kdelib", "peer", "peer's time", "peer ÷ kdelib")
    for n in (10_000, measure.MILLION):
        for shape in ("normal", "very skewed"):
            values, _ = measure.draw_sample(shape, n)
            title = f"`auto`, {n:,} values, {shape}"
            _print_comparison(
                title, partial(kdelib.kde, values), "GetDist", partial(run_getdist, values)
            )
    _time_groups()
    for shape in ("normal", "very skewed"):
        _time_evaluation_at_values(shape)


def _print_comparison(
    title: str, kdelib_call: Callable[[], object], peer: str, peer_call: Callable[[], object]
) -> None:
    kdelib_time, peer_time = measure.time_interleaved([kdelib_call, peer_call], 7)
    measure.print_row(
        title,
        measure.format_duration(kdelib_time),
        peer,
        measure.format_duration(peer_time),
        measure.format_ratio(peer_time, kdelib_time),
    )


def _time_groups() -> None:
    values, _ = measure.draw_sample("normal", measure.MILLION)
    names = np.array([f"site {number}" for number in range(200)])
    frame = pd.DataFrame({"x": values, "site": np.random.default_rng(1).choice(names, len(values))})
    _print_comparison(
        "a million rows in 200 groups, at sj",
        lambda: list(map(estimate_at_sj, kdelib.Sample.by_group(frame.x, frame.site).values())),
        "pandas and ArviZ",
        lambda: [arviz.kde(x.to_numpy()) for _, x in frame.groupby("site").x],
    )


def _time_evaluation_at_values(shape: str) -> None:
    values, _ = measure.draw_sample(shape, measure.MILLION)
    h = kdelib.select_bandwidth(values)
    _print_comparison(
        f"the density at each of a million values, {shape}",
        partial(kdelib.kde, values, "gaussian", h, values),
        "KDEpy and np.interp",
        lambda: np.interp(values, *FFTKDE(bw=h).fit(values).evaluate()),
    )
