import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.polynomial.hermite_e import hermeval

import kdelib
from kdelib.core.kernels import GAUSSIAN, KERNELS
from kdelib.core.summation.gauss_transform import compute_box_width
from kdelib.core.summation.kernel_sums import compute_kernel_mean

import oracle
from datasets import WAITING_TIMES

pytestmark = pytest.mark.filterwarnings("ignore:.*of the curve's mass lies")
parametrize_kernels = pytest.mark.parametrize("kernel", KERNELS)
SAMPLE_GENERATORS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "ties": lambda rng, n: rng.normal(size=n).round(2),
    "outliers": lambda rng, n: np.append(rng.standard_cauchy(n), [1e9, -1e30]),
    "offset": lambda rng, n: 1.7e12 + rng.normal(size=n),
    "near_ties": lambda rng, n: rng.integers(3, size=n) + 1e-9 * rng.normal(size=n),
    "point_mass": lambda rng, n: np.maximum(rng.normal(0.5, size=n), 0),
}


def assert_matches_oracle(values, weights, kernel, h, x, check_cdf=True):
    """Assert that the estimate at `x` matches the expected sum to 1e-12 of its peak."""
    sample = kdelib.Sample(values, weights, None if weights is None else "sampling")
    estimate = kdelib.kde(sample, kernel, h, x)
    expected = oracle.compute_density(values, kernel, h, x, weights)
    assert np.abs(estimate.density - expected).max() <= 1e-12 * expected.max()
    assert estimate.density.min() >= 0
    if KERNELS[kernel].is_compact:
        outside_support = [np.abs((values - point) / h).min() > 1 for point in x]
        assert not estimate.density[outside_support].any()
    if check_cdf:
        assert (
            np.abs(estimate.cdf - oracle.compute_cdf(values, kernel, h, x, weights)).max() <= 1e-12
        )


@pytest.mark.parametrize(
    ("kernel", "h", "expected"),
    [
        ("gaussian", 0.5, [0.029940901415516558, 0.045131895509039434]),
        ("epanechnikov", 2, [0.026496438419117647, 0.04437614889705882]),
        ("biweight", 1, [0.03122217514935662, 0.04846909466911765]),
        ("uniform", 0.5, [0.03308823529411765, 0.09191176470588236]),
        ("triangular", 1, [0.030330882352941176, 0.04595588235294118]),
    ],
)
def test_known_values(kernel, h, expected):
    assert kdelib.kde(WAITING_TIMES, kernel, h, [54.25, 78.5]).density == pytest.approx(
        expected, rel=1e-14
    )


def test_density_outside_support_is_zero_and_not_nan():
    density = kdelib.kde(WAITING_TIMES, "epanechnikov", 2, [70, 80, 120]).density
    assert density[:2] == pytest.approx([0.01275276, 0.03481158], abs=1e-8)
    assert density[2] == 0


@pytest.mark.slow
@parametrize_kernels
@example(shape="offset", n=1000, log_h=-4, weighted=False, seed=1)
@given(
    shape=st.sampled_from(sorted(SAMPLE_GENERATORS)),
    n=st.sampled_from([1, 2, 50, 97, 129, 1000, 3001]),
    log_h=st.floats(-11, 9) | st.floats(-2, 1),
    weighted=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_estimate_matches_direct_sum(kernel, shape, n, log_h, weighted, seed):
    rng = np.random.default_rng(seed)
    h = 10**log_h
    values = SAMPLE_GENERATORS[shape](rng, n)
    weights = rng.lognormal(0, 2, len(values)) if weighted else None
    breakpoints = rng.choice(values, (3, 4)) + h * np.array([[-1], [0], [1]])
    x = np.append(breakpoints, rng.choice(values, 8) + h * rng.normal(0, 3, 8))
    assert_matches_oracle(values, weights, kernel, h, x)


@pytest.mark.slow
@pytest.mark.parametrize("shape", ["normal", "outliers", "point_mass", "offset"])
@pytest.mark.parametrize("weighted", [False, True])
def test_large_sample_is_exact_above_and_below_min_typical_h(shape, weighted):
    rng = np.random.default_rng(1)
    values = SAMPLE_GENERATORS[shape](rng, 450_001)
    weights = rng.random(len(values)) if weighted else None
    typical_h = kdelib.Sample(values).tree._min_typical_h or 0.1
    for kernel, factor in [
        ("gaussian", 1),
        ("gaussian", 0.05),
        ("tricube", 1),
        ("cosine", 1.5),
        ("exponential", 0.05),
    ]:
        h = typical_h * factor
        x = np.median(values) + np.array([-3, -0.5, 0, h, 1, 2.2])
        assert_matches_oracle(values, weights, kernel, h, x, check_cdf=kernel == "gaussian")


@pytest.mark.slow
def test_long_tie_on_breakpoint_is_exact():
    values = np.append(np.zeros(1_600_000), np.random.default_rng(0).lognormal(size=2_400_000))
    assert_matches_oracle(values, None, "tricube", 0.1, np.array([0.0]), check_cdf=False)


def test_uniform_kernel_endpoints_match_direct_sum():
    values = np.arange(2000) / 10
    assert_matches_oracle(values, None, "uniform", 0.3, values[::7])


@parametrize_kernels
def test_a_value_does_not_depend_on_other_points_or_earlier_calls(kernel):
    values = np.random.default_rng(2).standard_t(2, 300_000)
    x = np.linspace(-30, 30, 2500)
    reused_sample = kdelib.Sample(values)
    kdelib.kde(reused_sample, "uniform", 1e-3, x)
    kdelib.select_bandwidth(reused_sample)
    batch_estimate = kdelib.kde(reused_sample, kernel, 0.3, x)
    for index in (0, 1234, 2499):
        single_estimate = kdelib.kde(values, kernel, 0.3, x[index])
        assert (*single_estimate.density, *single_estimate.cdf) == (
            batch_estimate.density[index],
            batch_estimate.cdf[index],
        )


@parametrize_kernels
@pytest.mark.parametrize(("scale", "shift"), [(60000, 0), (1 / 60, 0), (1, 1.7e12)])
def test_density_is_affine_equivariant(kernel, scale, shift):
    x = np.arange(40.25, 100)
    transformed = kdelib.kde(WAITING_TIMES * scale + shift, kernel, 2.5 * scale, x * scale + shift)
    assert transformed.density * scale == pytest.approx(
        kdelib.kde(WAITING_TIMES, kernel, 2.5, x).density, abs=1e-13
    )


@pytest.mark.parametrize("shape", SAMPLE_GENERATORS)
@pytest.mark.parametrize("n", [1500, 20_011])
def test_gauss_transform_is_exact_at_every_box_width(shape, n):
    rng = np.random.default_rng(3)
    values = SAMPLE_GENERATORS[shape](rng, n)
    weights = rng.lognormal(0, 1, len(values)) if n > 1500 else None
    # Bandwidths on both sides of a change of box width, with merged and directly built boxes.
    for h in [1e-5, 0.004, 0.0416, 0.0417, 0.5, 7, 3e3]:
        x = rng.choice(values, 12) + h * rng.normal(0, 2, 12) * (np.arange(12) > 3)
        assert_matches_oracle(values, weights, "gaussian", h, x)


@pytest.mark.parametrize("order", [1, 2, 3])
def test_a_gaussian_sum_has_exact_derivatives(order):
    values = np.random.default_rng(4).standard_t(3, 15_000)
    x = np.linspace(-9, 9, 61)
    u = (x[:, None] - values) / 0.084
    expected = (hermeval(-u, [0] * order + [1]) * oracle.KERNEL_FORMULAS["gaussian"](u)).mean(
        axis=1
    )
    actual = compute_kernel_mean(kdelib.Sample(values).tree, GAUSSIAN, 0.084, x, order)
    assert actual == pytest.approx(expected, rel=0, abs=1e-14)


def test_gaussian_falls_back_to_tree_above_box_limit():
    values = np.random.default_rng(5).normal(size=300_000)
    assert kdelib.Sample(values).tree.box_hierarchy.exceeds_box_limit(compute_box_width(2e-6))
    assert_matches_oracle(values, None, "gaussian", 2e-6, values[:6] + 1e-6)


def test_gaussian_is_zero_beyond_truncation_radius():
    values = np.append(np.linspace(-1, 0, 200), 1e30)
    estimate = kdelib.kde(values, "gaussian", 1, [-1e308, 7, *np.arange(8.6, 14, 0.1), 1e308])
    expected = oracle.compute_density(values, "gaussian", 1, [7])
    assert estimate.density[1] == pytest.approx(expected[0], rel=1e-3, abs=0)
    assert np.flatnonzero(estimate.density).tolist() == [1]
    assert estimate.cdf[[0, -2, -1]] == pytest.approx([0, 200 / 201, 1], abs=1e-15)


def test_result_is_independent_of_point_order():
    values = np.random.default_rng(6).standard_cauchy(60_000)
    sample = kdelib.Sample(values)
    order = values.argsort()
    shuffled = kdelib.kde(sample, "gaussian", 0.02, values)
    ascending = kdelib.kde(sample, "gaussian", 0.02, values[order])
    assert np.array_equal(shuffled.density[order], ascending.density)
    expected = oracle.compute_density(values, "gaussian", 0.02, values[::2000])
    assert shuffled.density[::2000] == pytest.approx(expected, rel=1e-11)


@pytest.mark.slow
def test_result_is_bit_identical_for_any_thread_count():
    program = (
        "import hashlib, numpy, kdelib;"
        "e = kdelib.kde(numpy.random.default_rng(0).lognormal(0, 1.5, 2_000_000), 'gaussian');"
        "print(e.h.hex(), hashlib.sha256(e.density.tobytes() + e.cdf.tobytes()).hexdigest())"
    )
    single_threaded, multi_threaded = (
        subprocess.check_output(
            [sys.executable, "-c", program], env=os.environ | {"OPENBLAS_NUM_THREADS": thread_count}
        )
        for thread_count in "12"
    )
    assert single_threaded == multi_threaded


def test_blocks_only_a_few_ulps_wide_are_exact():
    rng = np.random.default_rng(7)
    values = 1.7e12 + np.append(rng.normal(0, 500, 150_000), rng.normal(0, 0.1, 140_000))
    assert kdelib.Sample(values).weights is None  # so the ties are not merged
    assert_matches_oracle(
        values, None, "gaussian", 0.005, 1.7e12 + np.linspace(-0.1, 0.1, 5), check_cdf=False
    )
