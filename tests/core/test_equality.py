import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from kdelib import Sample
from kdelib.core.distributions import compute_chi_square_tail
from kdelib.core.inference.equality import (
    adjust_p_values,
    compute_p_value,
)
from kdelib.core.inference.overlap import estimate_overlap
from kdelib.core.inference.pooled_bins import bin_samples
from scripts.comparison_study import ALTERNATIVE_CASES, NULL_CASES, compute_sm_statistics

from datasets import compute_normal_quantiles


def test_holm_adjustment_matches_r():
    assert adjust_p_values([0.01, 0.04, 0.03, 0.005, 0.6]) == approx([0.04, 0.09, 0.09, 0.025, 0.6])
    assert adjust_p_values([0.7, 0.8]) == [1, 1]


def test_chi_square_tail_matches_r_survey_pchisqsum():
    tails = [compute_chi_square_tail(np.array([1, 0.5, 0.2]), x) for x in (2, 10, 60)]
    assert tails == approx(
        [2.930622231580e-01, 2.776175274108e-03, 1.693690938142e-14], rel=1e-5, abs=0
    )


def test_chi_square_tail_is_strictly_decreasing_through_the_mean():
    x = [1e-8, 0.1, *np.linspace(1.69, 1.71, 41), 5, 1e3]
    assert np.all(
        np.diff([compute_chi_square_tail(np.array([1, 0.5, 0.2]), value) for value in x]) < 0
    )
    assert compute_chi_square_tail(np.array([1, 0.5, 0.2]), 1e15) == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "m", "n"),
    [
        ("normal", 8, 8),
        ("rounded to one sd", 20, 200),
        ("random weights", 100, 100),
        ("weights that go with x", 100, 150),
    ],
)
def test_equal_groups_give_uniform_p_values(name, m, n):
    rng = np.random.default_rng(0)
    first, second, _ = NULL_CASES[name]
    pairs = ((first.draw_sample(rng, m), second.draw_sample(rng, n)) for _ in range(1000))
    p = np.array([compute_p_value(bin_samples(*pair)) for pair in pairs])
    assert 0.035 <= np.mean(p < 0.05) <= 0.065
    assert p.mean() == approx(0.5, abs=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["shift of 0.4", "tails (t₂)", "two modes", "clusters' shares"])
def test_power_matches_r_sm_density_compare(name):
    rng = np.random.default_rng(1)
    pairs = [
        [population.distribution.rvs(100, rng) for population in ALTERNATIVE_CASES[name]]
        for _ in range(200)
    ]
    reference_statistics = np.array([compute_sm_statistics(pair, rng) for pair in pairs])
    reference_power = np.mean(
        (reference_statistics[:, 1:] > reference_statistics[:, :1]).mean(axis=1) < 0.05
    )
    power = np.mean([compute_p_value(bin_samples(*map(Sample, pair))) < 0.05 for pair in pairs])
    assert power > reference_power - 0.04


def test_p_value_is_at_least_the_minimum_permutation_p_value():
    assert compute_p_value(bin_samples(Sample(np.arange(5)), Sample(np.arange(5) + 9))) == approx(
        2 / 252
    )


def test_overlap_of_small_samples_is_nearly_unbiased():
    rng = np.random.default_rng(2)
    pairs = (map(Sample, rng.normal(0, [[1], [2]], (2, 50))) for _ in range(600))
    value, lower, upper = np.array([estimate_overlap(bin_samples(*pair), 0.95) for pair in pairs]).T
    assert value.mean() == approx(0.677, abs=0.03)
    assert np.mean((lower < 0.677) & (upper > 0.677)) > 0.95


def test_binning_bounds_the_bin_count_and_preserves_ties():
    values = compute_normal_quantiles(300_000)
    bins = bin_samples(Sample(values), Sample(np.maximum(values + 1, 0)))
    assert len(bins.midpoints) < 2100
    assert bins.fractions.sum(axis=1) == approx([1, 1])
    assert bins.fractions[:, bins.midpoints == 0].ravel() == approx([0, 0.158655], abs=1e-5)
    assert estimate_overlap(bins, 0.95).value == approx(0.617075 - 0.158655, abs=1e-3)


weighted_rows = st.lists(
    st.tuples(st.floats(-1e150, 1e150) | st.integers(0, 3), st.floats(1, 1.5)),
    min_size=6,
    max_size=30,
)


@pytest.mark.slow
@given(weighted_rows, weighted_rows)
def test_overlap_limits_are_ordered_and_p_value_is_in_range(first, second):
    bins = bin_samples(*(Sample(*np.array(rows, float).T, "sampling") for rows in (first, second)))
    value, lower, upper = estimate_overlap(bins, 0.95)
    assert 0 <= lower <= value <= upper <= 1
    assert 0 < compute_p_value(bins) <= 1


@pytest.mark.parametrize(("value", "expected"), [(11, 0.0137), (5.5, 0.0588), (0.5, 0.1042)])
def test_one_rare_value_in_a_small_group_gets_its_permutation_p_value(value, expected):
    # Of 11 non-zero values in 1,010 rows, a group of 10 has one with probability 0.0996 and
    # several with probability 0.0046. Larger values are more extreme.
    small = Sample([0] * 9 + [value])
    large = Sample([0] * 990 + list(range(1, 11)))
    assert compute_p_value(bin_samples(small, large)) == approx(expected, abs=0.003)


def test_p_value_of_tied_samples_is_at_least_the_probability_of_their_table():
    first = Sample([0, 1], [6, 1], "frequency")
    second = Sample([1], [7], "frequency")
    assert compute_p_value(bin_samples(first, second)) == approx(2 * 8 / 3432)
