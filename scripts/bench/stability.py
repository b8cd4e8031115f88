"""How `auto` behaves on small samples, and when one row is added. Prints a table of methods.md."""

import argparse
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np

import kdelib
from kdelib.core.arrays import Floats
from scripts.bench.measure import print_header, print_row

Trial = Callable[[np.random.Generator, str | None], bool]
MAX_RELATIVE_CHANGE = 0.2


def has_peak_below_data(rng: np.random.Generator, bandwidth: str | None) -> bool:
    """Test whether the peak of 12 lognormal values is below half of their minimum."""
    values = rng.lognormal(size=12)
    estimate = kdelib.kde(values, bandwidth=bandwidth)
    return bool(estimate.x[estimate.density.argmax()] < values.min() / 2)


def has_erased_mode(rng: np.random.Generator, bandwidth: str | None, n: int = 24) -> bool:
    """Test whether `n` values from two equal normals, 4 sd apart, get one peak."""
    values = rng.normal(size=n) + 4 * (rng.random(n) < 0.5)
    return len(kdelib.kde(values, bandwidth=bandwidth).modes) < 2


def has_false_peak(rng: np.random.Generator, bandwidth: str | None, n: int = 24) -> bool:
    """Test whether `n` normal values get several peaks."""
    return len(kdelib.kde(rng.normal(size=n), bandwidth=bandwidth).modes) > 1


def is_moved_by_outlier(rng: np.random.Generator, bandwidth: str | None) -> bool:
    """Test whether a row 5 to 1,000 sd from the mean moves the curve of 80 normal values."""
    outlier = rng.choice([-1, 1]) * 5 * 200 ** rng.random()
    return _is_moved_by_row(rng.normal(size=80), outlier, bandwidth)


def is_moved_by_negative_row(rng: np.random.Generator, bandwidth: str | None) -> bool:
    """Test whether a row at -0.01 moves the curve of 80 gamma(1.5) values."""
    return _is_moved_by_row(rng.gamma(1.5, size=80), -0.01, bandwidth)


def _is_moved_by_row(values: Floats, row: float, bandwidth: str | None) -> bool:
    """Test whether `row` changes the curve, within the range of `values`, by 20% of its peak."""
    x = np.linspace(values.min(), values.max(), 400)
    before = kdelib.kde(values, bandwidth=bandwidth, x=x).density
    after = kdelib.kde(np.append(values, row), bandwidth=bandwidth, x=x).density
    return bool(np.abs(after - before).max() > MAX_RELATIVE_CHANGE * before.max())


TRIALS: dict[str, Trial] = {
    "the peak is far below all of the data: lognormal, n = 12": has_peak_below_data,
    "one of two modes 4 sd apart is erased, n = 20": partial(has_erased_mode, n=20),
    "the same, n = 24": has_erased_mode,
    "the same, n = 30": partial(has_erased_mode, n=30),
    "a normal sample has a second peak, n = 24": has_false_peak,
    "the same, n = 200": partial(has_false_peak, n=200),
    "one far outlier moves the curve by over 20% of its peak, n = 80": is_moved_by_outlier,
    "one row at -0.01 does so: gamma(1.5), n = 80": is_moved_by_negative_row,
}


def simulate_rate(trial: Trial, sample_count: int, bandwidth: str | None = None) -> float:
    """Return the fraction of `sample_count` seeded samples for which `trial` is true."""
    rng = np.random.default_rng(2027)
    return float(np.mean([trial(rng, bandwidth) for _ in range(sample_count)]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=1000)
    sample_count = parser.parse_args().samples
    warnings.simplefilter("ignore", kdelib.KdelibWarning)
    print_header("share of samples in which", "`auto`", "`sj`")
    for title, trial in TRIALS.items():
        rates = (simulate_rate(trial, sample_count, bandwidth) for bandwidth in (None, "sj"))
        print_row(title, *(f"{rate:.1%}" for rate in rates))
