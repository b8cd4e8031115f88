"""Effect sizes and overall tests, against SciPy and direct formulas."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

from kdelib import Sample
from kdelib.core.distributions import compute_f_tail, compute_t_critical_value
from kdelib.core.inference import effects
from scripts.design_study import draw_clusters

from drawings import run_analysis

RNG = np.random.default_rng(0)
GROUPS = {"a": RNG.normal(0, 1, 40), "b": RNG.normal(0.8, 2, 25), "c": RNG.gamma(2, size=30)}
TABLE = {"x": np.concatenate([*GROUPS.values()]), "g": np.repeat([*GROUPS], [40, 25, 30])}
FAST = {"bandwidth": 1, "grid": {"points": 5}}


def compare_groups(test="distribution"):
    return run_analysis(TABLE, group="g", compare={"test": test}, statistics={"below": 0}, **FAST)


@pytest.mark.parametrize("degrees", [(1, 1), (1, 7.5), (2.3, 11.2), (40, 3), (5.5, 1e6)])
def test_f_tail_matches_scipy(degrees):
    for f in (1e-3, 0.7, 1.3, 6, 200):
        assert compute_f_tail(f, *degrees) == approx(stats.f.sf(f, *degrees), rel=1e-6, abs=0)
    assert compute_t_critical_value(0.99, degrees[1] + 0.1) == approx(
        stats.t.ppf(0.995, degrees[1] + 0.1)
    )


def test_effects_match_scipy():
    result = compare_groups()
    assert (
        ",".join(result.effects)
        == "statistic,at,value,lower,upper,p_value,p_adjusted,group,reference,by"
    )
    rows = result.effects.query("group == 'b'").set_index("statistic")
    a, b, _ = GROUPS.values()
    welch = stats.ttest_ind(b, a, equal_var=False)
    actual = rows.loc["mean_difference", ["value", "lower", "upper", "p_value"]]
    assert list(actual) == approx([b.mean() - a.mean(), *welch.confidence_interval(), welch.pvalue])
    quartiles = [0.25, 0.5, 0.75]
    expected = np.quantile(b, quartiles) - np.quantile(a, quartiles)
    assert rows.value["quantile_difference"].tolist() == approx(expected)
    assert rows.value["share_difference"] == approx(np.mean(b < 0) - np.mean(a < 0))
    assert rows.value["probability_of_superiority"] == approx(np.mean(b[:, None] > a))
    assert rows.p_value["probability_of_superiority"] == approx(stats.brunnermunzel(a, b).pvalue)


def test_superiority_counts_ties_as_half():
    first, second = np.random.default_rng(1).poisson([[3], [2]], (2, 40))
    actual = effects.estimate_superiority(Sample(first), Sample(second), 0.95)
    assert actual.value == approx(stats.mannwhitneyu(first, second).statistic / 1600)
    assert actual.p_value == approx(stats.brunnermunzel(first, second).pvalue)


def test_share_difference_matches_newcombe_example():
    first = Sample([0, 1], [56, 14], "frequency")
    second = Sample([0, 1], [48, 32], "frequency")
    actual = effects.estimate_fraction_difference(first, second, (0, 0), 0.95)
    assert actual[:3] == approx((0.2, 0.0524, 0.3339), abs=5e-5)
    at_p_value = effects.estimate_fraction_difference(first, second, (0, 0), 1 - actual.p_value)
    assert at_p_value.lower == approx(0, abs=1e-3)


def test_quantile_difference_of_rounded_data_covers_the_unrounded_one():
    values = stats.norm.ppf((np.arange(5000) + 0.5) / 5000)
    first, second = (Sample(np.round(2 * (values + shift)) / 2) for shift in (0.2, 0))
    actual = effects.estimate_quantile_difference(first, second, 0.5, 0.95)
    assert actual.value == 0 == actual.lower
    assert 0.2 < actual.upper < 0.3


@pytest.mark.parametrize(
    ("test", "statistic"), [("mean", "mean_difference"), ("rank", "probability_of_superiority")]
)
def test_compare_test_selects_the_quoted_p_value(test, statistic):
    result = compare_groups(test)
    rows = result.effects.query("statistic == @statistic")
    assert result.comparisons.p_value.tolist() == rows.p_value.tolist()
    assert result.comparisons.p_adjusted.tolist() == rows.p_adjusted.tolist()
    assert rows.p_adjusted.min() == approx(3 * rows.p_value.min())
    assert result.overall_tests.iloc[0].tolist()[:3] == [None, 3, test]


@pytest.mark.parametrize("test", ["mean", "rank"])
def test_overall_test_is_the_brown_forsythe_anova(test):
    x = pd.Series(TABLE["x"] if test == "mean" else stats.rankdata(TABLE["x"]))
    n, means, variances = x.groupby(TABLE["g"]).agg(["size", "mean", "var"]).to_numpy().T
    fractions = n / n.sum()
    parts = (1 - fractions) * variances
    f = (n * (means - x.mean()) ** 2).sum() / parts.sum()
    # The numerator's degrees of freedom are Box's.
    squares = ((1 - 2 * fractions) * variances**2).sum() + (fractions * variances).sum() ** 2
    expected = stats.f.sf(
        f, parts.sum() ** 2 / squares, parts.sum() ** 2 / (parts**2 / (n - 1)).sum()
    )
    assert compare_groups(test).overall_tests.p_value.item() == approx(expected)


def test_overall_test_of_paired_columns_is_the_greenhouse_geisser_anova():
    rng = np.random.default_rng(2)
    x = rng.normal(size=(12, 1)) + rng.normal([0, 0.3, 0.6], [0.3, 0.5, 1], (12, 3))
    deviations = x - x.mean(axis=1, keepdims=True)
    covariance = np.cov(deviations.T)
    f = 12 * (deviations.mean(axis=0) ** 2).sum() / covariance.trace()
    dimension = covariance.trace() ** 2 / (covariance**2).sum()
    compare = {"paired": True, "test": "mean"}
    result = run_analysis(dict(zip("abc", x.T, strict=True)), list("abc"), compare=compare, **FAST)
    assert result.overall_tests.p_value.item() == approx(stats.f.sf(f, dimension, 11 * dimension))


def test_overall_test_of_distributions_detects_a_difference_in_spread():
    x = stats.norm.ppf((np.arange(100) + 0.5) / 100)
    table = {"x": np.concatenate([x, x, 2 * x, x, x, x]), "g": np.tile(np.repeat([*"abc"], 100), 2)}
    table["panel"] = np.repeat(["unequal", "equal"], 300)
    tests = run_analysis(table, group="g", by="panel", compare={}, **FAST).overall_tests
    p_values = tests.set_index("by").p_value
    assert p_values["unequal"] < 1e-4
    assert p_values["equal"] == 1


def test_effects_and_overall_test_are_citable():
    result = compare_groups("mean")
    row = result.effects.iloc[0]
    values = result.values
    assert float(values["b-vs-a-mean_difference"]) == approx(row.value, abs=0.05)
    assert float(values["b-vs-a-mean_difference-upper"]) == approx(row.upper, abs=0.05)
    assert values["b-vs-a-mean_difference-p"] == values["b-vs-a-p"]
    assert values["b-vs-a-share_below_0_difference"] == f"{100 * result.effects.value[4]:.0f}"
    assert values["c-vs-a-probability_of_superiority"] == f"{result.effects.value[11]:.2f}"
    assert {"c-vs-b-median_difference-lower", "overall-p-stated"} <= values.keys()


def test_constant_small_group_does_not_make_a_rare_value_significant():
    zeros = Sample(np.zeros(10))
    mostly_zeros = Sample(np.arange(1000) < 10)
    assert effects.estimate_mean_difference(zeros, mostly_zeros, 0.95).p_value > 0.5
    assert effects.estimate_superiority(zeros, mostly_zeros, 0.95).p_value > 0.5


def test_constant_paired_difference_is_blank_with_its_reason():
    x = np.arange(8) * 1.1
    result = run_analysis({"a": x, "b": x + 1}, ["a", "b"], compare={"paired": True}, **FAST)
    row = result.comparison_results.effects[0]
    assert row[2:6] == (approx(1), None, None, None)
    assert any("does not vary: b against a" in note for note in result.notes)


def test_rank_p_value_is_at_least_that_of_the_most_extreme_assignment():
    actual = effects.estimate_superiority(Sample(np.arange(5) + 9), Sample(np.arange(5)), 0.95)
    assert (actual.value, actual.upper, actual.p_value) == approx((1, 1, 2 / 252))


rows = st.tuples(
    st.floats(-1e9, 1e9).map(lambda x: round(x, 6)) | st.integers(0, 3),
    st.integers(0, 5),
    st.booleans(),
)


@pytest.mark.slow
@given(st.lists(rows, max_size=20), st.sampled_from([False, "id"]))
def test_limits_are_ordered_and_p_values_are_in_range(rows, cluster):
    rows = [*rows, *((0, index % 3, index < 5) for index in range(10))]
    table = pd.DataFrame(rows, columns=["x", "id", "g"]).astype({"x": float})
    keys = {"group": "g", "cluster": cluster, "compare": {}, "statistics": {"below": 1}}
    result = run_analysis(table, missing=[], **keys, **FAST)
    for row in result.comparison_results.effects:
        assert row.lower is None or row.lower <= row.value + 1e-12
        assert row.upper is None or row.upper >= row.value - 1e-12
        assert row.p_value is None or 0 <= row.p_value <= row.p_adjusted <= 1
    assert 0 <= result.comparisons.p_value.item() <= 1


def test_rank_test_of_clusters_agrees_with_the_limits():
    table = draw_clusters(np.random.default_rng(3), 8)
    table["x"] += table["group"]
    keys = {"group": "group", "cluster": "id", "compare": {}, **FAST}
    p_value = run_analysis(table, **keys).effects.p_value.iloc[-1]
    at_p_value = run_analysis(table, band={"level": 1 - p_value}, **keys).effects.iloc[-1]
    assert at_p_value.lower == approx(0.5, abs=1e-5)


def test_group_of_three_clusters_gets_few_degrees_of_freedom_even_if_they_agree():
    x = np.append([0.9, 1, 1.1], np.linspace(-2, 2, 30))
    table = {"x": x.repeat(2), "id": np.arange(33).repeat(2), "g": np.repeat([1, 0], [6, 60])}
    row = run_analysis(table, group="g", cluster="id", compare={}, **FAST).effects.iloc[0]
    degrees_of_freedom = (1 / 3 + 1 / 30) ** 2 / (1 / 18 + 1 / (900 * 29))
    standard_error = np.hypot(stats.sem(x[:3]), stats.sem(x[3:]))
    assert row.upper - row.value == approx(stats.t.ppf(0.975, degrees_of_freedom) * standard_error)
