"""The expected values are from R 4.2 and its survey package 4.1, on the same penguins."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

from kdelib import Sample
from kdelib.core.distributions import compute_t_critical_value
from kdelib.core.inference.statistics import SampleStatistics

from datasets import DATA_DIRECTORY

PENGUINS = pd.read_csv(DATA_DIRECTORY / "penguins.csv")
BILL_LENGTHS = PENGUINS.bill_length_mm
WEIGHTS = (PENGUINS.body_mass_g / 1000) ** 3
PROBABILITIES = (0.1, 0.25, 0.5, 0.75, 0.9)


def build_statistics(*arguments, level=0.95) -> SampleStatistics:
    return SampleStatistics(Sample(*arguments), level)


def compute_all_statistics(statistics: SampleStatistics):
    quantiles = [statistics.estimate_quantile(p) for p in PROBABILITIES]
    moments = [*statistics.estimate_mean_and_sd(), *statistics.estimate_circular_mean_and_sd(0, 50)]
    return np.array([*moments, *quantiles, statistics.estimate_fraction_below(2)], float)


@pytest.mark.parametrize("degrees_of_freedom", [1, 2, 3, 4, 7, 30, 341, 999, 1000, 10**7])
@pytest.mark.parametrize("level", [0.5, 0.95, 0.9999])
def test_t_critical_value_matches_scipy(level, degrees_of_freedom):
    expected = stats.t.ppf((1 + level) / 2, degrees_of_freedom)
    assert compute_t_critical_value(level, degrees_of_freedom) == approx(expected, rel=1e-9)


def test_unweighted_statistics_match_r():
    statistics = build_statistics(BILL_LENGTHS)
    mean, sd = statistics.estimate_mean_and_sd()
    assert mean == approx((43.921929824561, 43.34124734665, 44.50261230247), rel=1e-11)  # t.test
    assert sd.value == approx(5.459583713927, rel=1e-11)
    # prop.test(correct = FALSE)
    assert statistics.estimate_fraction_below(40) == approx(
        (100 / 342, 0.2467089509595, 0.3426982864371)
    )
    value, lower, upper = np.array([statistics.estimate_quantile(p) for p in PROBABILITIES]).T
    assert value == approx([36.6, 39.225, 44.45, 48.5, 50.8])
    # The exact limits: the order statistics at qbinom(0.025) and qbinom(0.975) + 1.
    assert lower.tolist() == [36.0, 38.5, 42.9, 47.5, 50.4]
    assert upper.tolist() == [37.3, 40.2, 45.4, 49.3, 51.3]


def test_sampling_weight_statistics_match_r_survey():
    statistics = build_statistics(BILL_LENGTHS, WEIGHTS, "sampling")
    mean, sd = statistics.estimate_mean_and_sd()
    # svymean with confint(df = degf(design)), and svyvar
    assert mean == approx((45.77799235588, 45.18893287222, 46.36705183954), rel=1e-11)
    assert sd.value == approx(5.096032849736, rel=1e-11)
    value, lower, upper = np.array([statistics.estimate_quantile(p) for p in PROBABILITIES]).T
    assert value.tolist() == [38.2, 42.0, 46.5, 49.6, 51.3]  # svyquantile
    # oldsvyquantile(method = "constant", f = 1), which takes its variance after the tie at 38.2.
    assert lower.tolist() == [37.6, 41.0, 45.7, 49.1, 50.7]
    assert upper[1:].tolist() == [43.2, 47.3, 50.1, 52.2]
    assert upper[0] == approx(39.1, abs=0.11)
    fraction = statistics.estimate_fraction_below(40)
    assert fraction.value == approx(0.1662900882856, rel=1e-11)
    assert fraction[1:] == approx((0.1340652010416, 0.2044321333775), abs=4e-4)  # svyciprop


def test_circular_mean_matches_r_survey():
    """svycontrast of the arctangent of the mean sine over the mean cosine."""
    mean, sd = build_statistics(
        6 * BILL_LENGTHS, WEIGHTS, "sampling"
    ).estimate_circular_mean_and_sd(0, 360)
    assert mean.value == approx(360 - 84.887720715958, rel=1e-11)
    margin = np.degrees(np.arcsin(np.radians(1.829491963515) * stats.t.ppf(0.975, 341)))
    assert mean[1:] == approx((mean.value - margin, mean.value + margin), rel=1e-10)
    _, unweighted_sd = build_statistics(6 * BILL_LENGTHS).estimate_circular_mean_and_sd(0, 360)
    assert unweighted_sd.value == approx(stats.circstd(6 * BILL_LENGTHS.dropna(), high=360))
    assert sd.value < unweighted_sd.value


def test_circular_mean_wraps_past_the_end_of_the_period():
    mean, _ = build_statistics([350, 355, 2, 4, 9, 12]).estimate_circular_mean_and_sd(0, 360)
    assert mean.value == approx(2, abs=0.02)
    assert 350 < mean.lower < 360 and mean.value < mean.upper < 15
    mean, _ = build_statistics([-10, -20]).estimate_circular_mean_and_sd(-180, 360)
    assert mean.value == approx(-15)


def test_directions_that_cancel_have_no_mean_or_no_limits():
    mean, _ = build_statistics([0, 90, 180, 270]).estimate_circular_mean_and_sd(0, 360)
    assert mean == (None, None, None)
    mean, _ = build_statistics([10, 90, 170, 270]).estimate_circular_mean_and_sd(0, 360)
    assert mean == (approx(90), None, None)


value_count_pairs = st.lists(
    st.tuples(st.integers(-9, 9), st.integers(1, 6)), min_size=1, max_size=30
)


@given(value_count_pairs)
def test_frequency_weights_equal_repeated_rows(pairs):
    values, counts = np.array(pairs).T
    repeated = np.repeat(values, counts)
    weighted = compute_all_statistics(build_statistics(values, counts, "frequency"))
    assert weighted == approx(
        compute_all_statistics(build_statistics(repeated)), nan_ok=True, abs=1e-6
    )
    assert weighted[4:9, 0] == approx(np.quantile(repeated, PROBABILITIES))
    assert weighted[9, 0] == approx(np.mean(repeated < 2))


@given(value_count_pairs, st.sampled_from([1e-30, 0.5, 2.0**70]))
def test_statistics_are_invariant_to_scaling_sampling_weights(pairs, unit):
    values, weights = np.array(pairs, float).T
    actual = compute_all_statistics(build_statistics(values, weights * unit, "sampling"))
    expected = compute_all_statistics(build_statistics(values, weights, "sampling"))
    assert actual == approx(expected, nan_ok=True, abs=1e-6)


def test_equal_sampling_weights_give_the_unweighted_median():
    assert build_statistics([1, 2, 4, 9], [0.1] * 4, "sampling").estimate_quantile(0.5).value == 3


def test_tail_fractions_exclude_ties():
    statistics = build_statistics([1, 2, 2, 2, 3, 4, 5, 6])
    assert statistics.estimate_fraction_below(2).value == 1 / 8
    assert statistics.estimate_fraction_equal(2).value == 3 / 8
    assert statistics.estimate_fraction_above(2).value == 4 / 8
    assert statistics.estimate_fraction_below(1) == approx((0, 0, 0.32440756))
    assert statistics.estimate_fraction_below(7) == approx((1, 1 - 0.32440756, 1))


def test_undefined_statistics_are_none():
    assert build_statistics([3]).estimate_mean_and_sd() == ((3, None, None), (None, None, None))
    assert build_statistics([3]).estimate_quantile(0.5) == (3, None, None)
    assert build_statistics(np.arange(20)).estimate_quantile(0.95) == (approx(18.05), 16, None)
    assert build_statistics([3, 3, 3]).estimate_mean_and_sd() == ((3, 3, 3), (0, None, None))


@pytest.mark.parametrize(("offset", "unit"), [(1e12, 1), (0, 1e149), (0, 1e-200)])
def test_mean_and_sd_keep_precision_at_extreme_offsets_and_scales(offset, unit):
    mean, sd = build_statistics(offset + unit * np.array([1.0, 2, 6])).estimate_mean_and_sd()
    assert (mean.value, sd.value) == approx((offset + 3 * unit, 7**0.5 * unit), rel=1e-14, abs=0)


def test_weighted_mean_is_correct_across_batches():
    rng = np.random.default_rng(1)
    values = rng.gamma(2, size=100_000)
    weights = rng.uniform(1, 5, 100_000)
    mean, _ = build_statistics(values, weights, "sampling", level=0.9).estimate_mean_and_sd()
    assert mean.value == approx(np.average(values, weights=weights))
    standard_error = np.linalg.norm(weights * (values - mean.value)) / weights.sum()
    assert mean.upper - mean.value == approx(1.64487 * standard_error, rel=1e-4)


def test_median_limits_have_nominal_coverage_with_ties():
    """The true median is 2, but 48% of the values are below it, so it is nearly 1."""
    rng = np.random.default_rng(2)
    samples = rng.choice(4, (400, 200), p=[0.2, 0.28, 0.3, 0.22])
    limits = np.array([build_statistics(sample).estimate_quantile(0.5)[1:] for sample in samples])
    assert np.mean((limits[:, 0] <= 2) & (limits[:, 1] >= 2)) >= 0.95
