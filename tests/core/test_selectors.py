import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.polynomial.hermite_e import hermeval

import kdelib
from kdelib import select_bandwidth
from kdelib.core.bandwidths.selectors import SELECTORS, run_selector
from kdelib.core.kernels import GAUSSIAN, KERNELS
from kdelib.core.summation.pair_sums import PairSums

from datasets import (
    GALAXY_VELOCITIES,
    RIVER_LENGTHS,
    SETOSA_PETAL_WIDTHS,
    WAITING_TIMES,
    compute_normal_quantiles,
    geyser,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*of the curve's mass lies")
parametrize_selectors = pytest.mark.parametrize("selector", SELECTORS)
TOLERANCES = {"silverman": 2e-6, "scott": 2e-6, "sj": 1e-4, "dpi": 1e-4, "lscv": 0.02}


@pytest.mark.parametrize(
    ("values", "r_bandwidths"),
    [
        (WAITING_TIMES, [3.987559, 4.696458, 2.49684, 2.63299, 2.65817]),
        (geyser.duration, [0.334777, 0.394293, 0.139684, 0.165348, 0.103186]),
        (GALAXY_VELOCITIES, [1001.8393, 1179.9441, 638.262, 812.827, 623.425]),
        (RIVER_LENGTHS, [92.362486, 108.782483, 53.6301, 61.5848, 54.4982]),
    ],
)
def test_selectors_match_r(values, r_bandwidths):
    for (selector, tolerance), expected in zip(TOLERANCES.items(), r_bandwidths, strict=True):
        assert select_bandwidth(values, selector) == pytest.approx(expected, rel=tolerance)


def test_isj_skips_spurious_root():
    assert select_bandwidth(WAITING_TIMES, "isj") == pytest.approx(2.65, abs=0.01)


def test_lscv_minimises_the_textbook_criterion():
    differences = GALAXY_VELOCITIES[:, None] - GALAXY_VELOCITIES
    n = len(GALAXY_VELOCITIES)

    def compute_criterion(h):
        def sum_over_pairs(sd):
            return np.exp(-((differences / sd) ** 2) / 2).sum() / (sd * np.sqrt(2 * np.pi))

        off_diagonal_sum = sum_over_pairs(h) - n / (h * np.sqrt(2 * np.pi))
        return sum_over_pairs(np.sqrt(2) * h) / n**2 - 2 * off_diagonal_sum / (n * (n - 1))

    h = select_bandwidth(GALAXY_VELOCITIES, "lscv")
    assert compute_criterion(h) < min(compute_criterion(h * 0.999), compute_criterion(h * 1.001))


@parametrize_selectors
def test_other_kernels_scale_by_the_canonical_factor(selector):
    ratio = select_bandwidth(WAITING_TIMES, selector, "epanechnikov") / select_bandwidth(
        WAITING_TIMES, selector
    )
    assert ratio == pytest.approx(2.213804, rel=1e-6)


@parametrize_selectors
@pytest.mark.parametrize(("scale", "shift"), [(60000, 0), (1 / 60, 0), (1, 1.7e12), (-1e-90, 0)])
def test_bandwidth_is_affine_equivariant(selector, scale, shift):
    transformed_h = select_bandwidth(WAITING_TIMES * scale + shift, selector)
    assert transformed_h / abs(scale) == pytest.approx(
        select_bandwidth(WAITING_TIMES, selector), rel=1e-6
    )


@pytest.mark.parametrize("outlier", [9999, 1e9, 9.97e36])
def test_default_selector_is_robust_to_an_outlier(outlier):
    assert select_bandwidth([*WAITING_TIMES, outlier]) == pytest.approx(2.57, abs=0.02)


def test_silverman_with_an_outlier():
    estimate = kdelib.kde([*compute_normal_quantiles(500), 9999], bandwidth="silverman", x=[0])
    assert (estimate.h, *estimate.density) == pytest.approx((0.261323, 0.385210), abs=1e-6)


@pytest.mark.parametrize("tied_values", [[0] * 80, [0.3] * 40 + [0.1 + 0.2] * 40])
def test_zero_iqr_falls_back_to_sd(tied_values):
    values = [*tied_values, *range(1, 21)]
    with pytest.warns(kdelib.KdelibWarning, match="used the sd"):
        h = select_bandwidth(values, "silverman")
    assert h == pytest.approx(0.9 * np.std(values, ddof=1) * 100**-0.2)
    with pytest.warns(kdelib.KdelibWarning, match="which sj ignored|sj used the sd|sj was raised"):
        assert select_bandwidth(values, "sj") >= 0.35


@parametrize_selectors
@pytest.mark.parametrize("values", [[0.1] * 7, [3], [0.3, 0.1 + 0.2]])
def test_constant_data_requires_numeric_bandwidth(selector, values):
    assert kdelib.kde(values, bandwidth=0.5, x=values[0]).density == pytest.approx(
        0.79788, abs=1e-5
    )
    with pytest.raises(kdelib.KdelibError, match="no spread"):
        select_bandwidth(values, selector)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("selector", sorted(SELECTORS.keys() - {"lscv"}))
@pytest.mark.filterwarnings("ignore:.*rounding step")
def test_kernel_sd_is_at_least_half_the_rounding_step(selector, kernel):
    estimate = kdelib.kde(SETOSA_PETAL_WIDTHS, kernel, selector)
    sd = estimate.h * KERNELS[kernel].sd
    assert sd >= 0.05 * (1 - 1e-12)
    assert ("rounding step" in "".join(estimate.notes)) == (sd == pytest.approx(0.05))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("selector", ["sj", "isj"])
@pytest.mark.filterwarnings("ignore:.*rounding step")
def test_differences_of_rounded_data_keep_their_step(selector, dtype):
    rng = np.random.default_rng(2)
    before = rng.normal(70, 10, 2000).round(1)
    after = (before + rng.normal(0, 0.2, 2000)).round(1)
    change = after.astype(dtype) - before.astype(dtype)
    expected = select_bandwidth(change.astype(float).round(1), selector)
    assert select_bandwidth(change, selector) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("selector", ["sj", "dpi", "lscv", "isj"])
@pytest.mark.parametrize("n", [1400, 140_000])
def test_point_mass_is_ignored_and_reported(selector, n):
    continuous_values = np.random.default_rng(5).gamma(4, size=n)
    with pytest.warns(kdelib.KdelibWarning, match=r"30.0% of the data is a point mass \(at 0\)"):
        h = select_bandwidth(np.append(continuous_values, np.zeros(n * 3 // 7)), selector)
    assert h == pytest.approx(select_bandwidth(continuous_values, selector), rel=1e-5)


def test_dominant_weight_raises():
    with pytest.raises(kdelib.KdelibError, match="most of the weight"):
        select_bandwidth(kdelib.Sample([1, 2, 3], [100, 1, 1], "sampling"))


def test_lscv_without_minimum_raises():
    with pytest.raises(kdelib.KdelibError, match="lscv has no local minimum"):
        select_bandwidth(SETOSA_PETAL_WIDTHS, "lscv")


@parametrize_selectors
def test_a_large_normal_sample_gives_the_known_optimum(selector):
    expected = (4 / 3 / 300_000) ** 0.2
    if selector == "silverman":
        expected *= 0.85
    assert select_bandwidth(compute_normal_quantiles(300_000), selector) == pytest.approx(
        expected, rel=0.3 if selector == "lscv" else 0.1
    )


def compute_direct_pair_mean(values, weights, h, order, period):
    image_shifts = np.arange(-20, 21)[:, None, None] * period if period else np.zeros((1, 1, 1))
    u = np.clip((values[:, None] - values + image_shifts) / h, -40, 40)
    terms = hermeval(u, [0] * order + [1]) * np.exp(-(u**2) / 2) / np.sqrt(2 * np.pi)
    return weights @ terms.sum(axis=0) @ weights / weights.sum() ** 2


@given(
    seed=st.integers(0, 1000),
    log_h=st.floats(-3, 1.2),
    order=st.sampled_from([0, 2, 4, 6, 14]),
    scenario=st.sampled_from(["line", "offset", "outlier", "circle"]),
    value_count=st.sampled_from([2, 40, 120]),
)
@example(seed=0, log_h=0.984375, order=6, scenario="circle", value_count=120)
def test_pair_sums_match_direct_sum(seed, log_h, order, scenario, value_count):
    rng = np.random.default_rng(seed)
    h = 10**log_h
    values = rng.standard_t(2, value_count)
    weights = rng.integers(1, 9, value_count)
    period = 7.3 if scenario == "circle" else None
    if scenario == "offset":
        values = values + 1.7e12
    elif scenario == "outlier":
        values = np.append(values[1:], 1e30)
    elif scenario == "circle":
        values = values % period
    sample = kdelib.Sample(values, weights, "frequency").unwrap_circle(period)
    expected = compute_direct_pair_mean(values, weights, h, order, period)
    magnitude = compute_direct_pair_mean(values, weights, h, 0, period) * abs(
        hermeval(0, [0] * order + [1])
    )
    actual = PairSums(sample.tree, period).compute_mean(h, order)
    assert actual == pytest.approx(
        expected, rel=0, abs=(1e-9 if order == 14 else 1e-11) * magnitude
    )


CIRCULAR_GENERATORS = {
    "one mode": lambda rng: np.degrees(rng.vonmises(0.3, 2, 300)),
    "opposite modes": lambda rng: rng.normal(0, 25, 400) + 180 * (np.arange(400) % 2),
    "uniform": lambda rng: rng.uniform(0, 360, 500),
    "whole degrees": lambda rng: rng.normal(0, 50, 900).round(),
    "point mass at 0": lambda rng: np.append(np.zeros(200), rng.normal(170, 70, 400)),
    "even": lambda rng: np.arange(360.0),
}


@parametrize_selectors
@pytest.mark.parametrize("shape", CIRCULAR_GENERATORS)
def test_circular_bandwidth_is_rotation_invariant(selector, shape):
    angles = CIRCULAR_GENERATORS[shape](np.random.default_rng(3))
    samples = [kdelib.Sample((angles + rotation) % 360) for rotation in (0, 90, 181, 333.25)]
    actual = [run_selector(sample, selector, GAUSSIAN, 360).h for sample in samples]
    assert actual == pytest.approx([actual[0]] * 4, rel=1e-6)
    assert actual[0] <= 180


@parametrize_selectors
def test_narrow_cluster_across_period_boundary_matches_linear_bandwidth(selector):
    circular_selection = run_selector(
        kdelib.Sample((WAITING_TIMES - 70) % 360), selector, GAUSSIAN, 360
    )
    assert circular_selection.h == pytest.approx(
        select_bandwidth(WAITING_TIMES, selector), rel=1e-6
    )


@pytest.mark.parametrize("selector", ["sj", "dpi", "lscv", "isj"])
def test_uniform_angles_give_half_period_bandwidth(selector):
    sample = kdelib.Sample(np.arange(360.0))
    assert run_selector(sample, selector, GAUSSIAN, 360) == (pytest.approx(180), ())


def test_point_mass_is_reported_in_data_units():
    wages = np.append(np.random.default_rng(0).lognormal(2, 0.5, 700), np.full(300, 5.0))
    with pytest.warns(kdelib.KdelibWarning, match=r"point mass \(at 5\)"):
        select_bandwidth(wages, transform="log")


def test_a_bandwidth_does_not_depend_on_earlier_calls():
    values = np.random.default_rng(4).standard_t(2, 30_000)
    reused_sample = kdelib.Sample(values)
    kdelib.kde(reused_sample, "gaussian", 0.01)
    actual = {name: select_bandwidth(reused_sample, name) for name in reversed(SELECTORS)}
    assert actual == {name: select_bandwidth(values, name) for name in SELECTORS}
