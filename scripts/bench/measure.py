"""Test data, timing, errors and the rows of the printed tables."""

import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

from kdelib.core.arrays import Floats
from kdelib.text.formatting import format_significant
from scripts.bench.plain.formulas import FORMULAS

MILLION = 1_000_000
SHAPES: dict[str, Callable[[np.random.Generator, int], Floats]] = {
    "normal": lambda rng, n: rng.normal(size=n),
    "two modes": lambda rng, n: rng.normal(size=n) + 4 * (rng.random(n) < 0.4),
    "skewed": lambda rng, n: rng.lognormal(0, 0.75, n),
    "very skewed": lambda rng, n: rng.lognormal(0, 1.5, n),
    "heavy-tailed": lambda rng, n: rng.standard_t(3, n),
    "Cauchy": lambda rng, n: rng.standard_cauchy(n),
    "rounded": lambda rng, n: rng.normal(size=n).round(2),
    "weighted": lambda rng, n: rng.normal(size=n),
}


def draw_sample(shape: str, n: int, seed: int = 0) -> tuple[Floats, Floats | None]:
    """Return `n` values of `shape`, and sampling weights for the weighted shape."""
    rng = np.random.default_rng(2027 + seed)
    return SHAPES[shape](rng, n), rng.uniform(0.2, 3, n) if shape == "weighted" else None


def write_csv(frame: pd.DataFrame, path: Path, date_format: str = "%Y-%m-%d %H:%M:%S") -> None:
    """Write `frame` as `to_csv` would without its index, in a tenth of the time."""
    pl.from_pandas(frame).write_csv(path, datetime_format=date_format)


def build_sweep(lowest: float, highest: float, count: int = 100) -> list[tuple[str, float]]:
    """Return `count` kernel/bandwidth pairs, with h from `lowest` to `highest`."""
    bandwidths = np.geomspace(lowest, highest, count // len(FORMULAS)).round(5).tolist()
    return [(kernel, h) for kernel in FORMULAS for h in bandwidths]


def time_call(function: Callable[[], object], repeats: int) -> float:
    """Return the median time of `repeats` calls, in seconds."""
    return time_interleaved([function], repeats)[0]


def time_interleaved(functions: Sequence[Callable[[], object]], repeats: int) -> list[float]:
    """Return each function's median seconds. Interleaving spreads any background load evenly."""
    times: list[list[float]] = [[] for _ in functions]
    for _ in range(repeats):
        for function, function_times in zip(functions, times, strict=True):
            start = time.perf_counter()
            function()
            function_times.append(time.perf_counter() - start)
    return [statistics.median(function_times) for function_times in times]


def run_r(program: str, file: Path, write: Callable[[Path], object]) -> list[float]:
    """Return the numbers that the R `program` prints for `file`; empty if R cannot run it."""
    write(file)
    try:
        stdout = subprocess.check_output(["Rscript", "-e", program, str(file)], text=True)
    except (FileNotFoundError, subprocess.CalledProcessError):
        print("A row is left out: it needs R, sm and survey (Debian: r-cran-sm, r-cran-survey).")
        return []
    return [float(number) for number in stdout.split()]


def compute_error(
    density: Floats,
    x: Floats,
    values: Floats,
    pair: tuple[str, float],
    weights: Floats | None = None,
) -> float:
    """Return the maximum error against the direct sum at 8 points, relative to the peak."""
    kernel, h = pair
    indices = np.clip(density.argmax() + np.arange(-21, 29, 7), 0, len(x) - 1)
    direct = [
        np.average(FORMULAS[kernel]((p - values) / h), weights=weights) / h for p in x[indices]
    ]
    return float(np.abs(density[indices] - direct).max() / max(direct))


def format_duration(time: float) -> str:
    return f"{time:.3g} s" if time >= 1 else f"{1000 * time:.3g} ms"


def format_ratio(peer_time: float, kdelib_time: float) -> str:
    return f"{format_significant(peer_time / kdelib_time, 3)}×"


def print_header(*columns: str) -> None:
    print()
    print_row(*columns)
    print_row(*["---"] * len(columns))


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_versus_header() -> None:
    print_header("work", "kdelib (error)", "peer", "peer's time (error)", "peer ÷ kdelib")


def print_versus(
    name: str, kdelib_result: tuple[float, float], peer: str, peer_result: tuple[float, float]
) -> None:
    """Print one comparison. Each result is (seconds, relative error)."""
    kdelib_cell, peer_cell = (
        f"{format_duration(time)} ({error:.0e})" for time, error in (kdelib_result, peer_result)
    )
    print_row(name, kdelib_cell, peer, peer_cell, format_ratio(peer_result[0], kdelib_result[0]))
