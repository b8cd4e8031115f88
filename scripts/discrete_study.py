"""Simulate the limits, overlap and test for discrete data: `python -m scripts.discrete_study`."""

import argparse

import numpy as np
from numpy.typing import ArrayLike

from kdelib.core.inference.discrete import compute_share_limits, estimate_share_differences
from kdelib.core.inference.equality import compute_p_value
from kdelib.core.inference.overlap import estimate_overlap
from kdelib.core.inference.pooled_bins import bin_samples
from kdelib.core.samples.sample import Sample

LEVEL = 0.95
WEIGHTS_BY_SHAPE: dict[str, tuple[ArrayLike, ArrayLike]] = {
    "rating of 1 to 5": ([1, 2, 4, 8, 5], [2, 4, 6, 5, 3]),
    "geometric, 15 values": (0.6 ** np.arange(15), 0.7 ** np.arange(15)),
    "alternating, 10 values": ([1, 3] * 5, [3, 1] * 5),
}


def simulate_pair(shares: np.ndarray, n: int, generator: np.random.Generator) -> list[ArrayLike]:
    """Return the outcomes, one for each column of the table, of samples of `n` from `shares`."""
    values = np.arange(shares.shape[1], dtype=float)
    first, second, third = (Sample(generator.choice(values, n, p=shares[i])) for i in (0, 1, 0))
    observed = np.union1d(first.values, second.values)
    expected = shares[:, observed.astype(int)]
    lower, upper = compute_share_limits(first, observed, LEVEL, "simultaneous")
    difference = estimate_share_differences(first, second, observed.tolist(), LEVEL)
    expected_difference = expected[0] - expected[1]
    overlap = estimate_overlap(bin_samples(first, second), LEVEL)
    expected_overlap = shares.min(axis=0).sum()
    return [
        np.all((lower <= expected[0]) & (expected[0] <= upper)),
        np.all(
            (difference.lower <= expected_difference) & (expected_difference <= difference.upper)
        ),
        overlap.lower <= expected_overlap <= overlap.upper,
        overlap.value - expected_overlap,
        compute_p_value(bin_samples(first, third)) <= 1 - LEVEL,
    ]


def main() -> None:
    """Print a Markdown table of percentages."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=400)
    sample_count = parser.parse_args().samples
    generator = np.random.default_rng(0)
    print("| data | n | shares | differences | overlap | overlap's bias | false rejections |")
    print("| --- " * 7 + "|")
    for name, weights in WEIGHTS_BY_SHAPE.items():
        shares = np.array(weights) / np.array(weights).sum(axis=1, keepdims=True)
        for n in (30, 300):
            outcomes = [simulate_pair(shares, n, generator) for _ in range(sample_count)]
            cells = " | ".join(
                f"{100 * mean:.1f}" for mean in np.array(outcomes, float).mean(axis=0)
            )
            print(f"| {name} | {n} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
