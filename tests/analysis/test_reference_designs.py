"""Clustered, stratified and paired results against R's, in tests/reference."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

from kdelib import KdelibError

from datasets import REPOSITORY_ROOT
from drawings import run_analysis

DIRECTORY = REPOSITORY_ROOT / "tests" / "reference"
EXPECTED = pd.read_csv(DIRECTORY / "expected.csv")
SURVEY_WEIGHTS = {"weights": "pw", "weight_type": "sampling"}
DESIGNS = {
    "apiclus1": {"column": "api00", "cluster": "dnum", **SURVEY_WEIGHTS},
    "apistrat": {"column": "api00", "strata": "stype", **SURVEY_WEIGHTS},
    "nhanes": {
        "column": "HI_CHOL",
        "cluster": "SDMVPSU",
        "strata": "SDMVSTRA",
        "weights": "WTMEC2YR",
        "weight_type": "sampling",
    },
    "orthodont": {"column": "distance", "cluster": "Subject"},
}


def read_table(name):
    return pd.read_csv(DIRECTORY / f"{name}.csv")


@cache
def analyse_table(name):
    keys = {"bandwidth": 1, "grid": {"points": 2}, "statistics": {"below": [24, 600]}}
    return run_analysis(read_table(name), **DESIGNS[name], **keys)


def select_expected(pattern):
    rows = EXPECTED[EXPECTED.what.str.fullmatch(pattern)].itertuples()
    return [pytest.param(row, id=f"{row.data}-{row.what}-{row.at}") for row in rows]


def get_statistic(name, statistic, at=None):
    rows = analyse_table(name).statistic_rows
    return next(row for row in rows if (row.statistic, row.at) == (statistic, at))


def build_feature(expected):
    if expected.what == "mean":
        return lambda x: x
    if expected.what == "share_below":
        return lambda x: (x < expected.at).astype(float)
    return stats.norm(expected.at, float(expected.what.rpartition("_h")[2])).pdf


@pytest.mark.parametrize("expected", select_expected(r"mean|share_below|gaussian_density_h\d+"))
def test_standard_errors_equal_those_of_r_survey(expected):
    (sample,) = analyse_table(expected.data).groups.samples.values()
    feature = build_feature(expected)
    assert np.average(feature(sample.values), weights=sample.weights) == approx(expected.value)
    covariance = sample.design.estimate_variance(feature)
    variance = covariance.variance
    if expected.data == "apiclus1":
        # Its districts have 1 to 37 schools. Undo the bias reduction that R does not make.
        leverages = read_table("apiclus1").groupby("dnum", sort=False).size().to_numpy() / 183
        corrections = np.maximum(1 / (1 - leverages), 15 / 14)
        assert expected.se < np.sqrt(variance) < 1.1 * expected.se
        variance = np.sum(covariance.unit_totals.totals**2 / corrections) * 15 / 14
    assert np.sqrt(variance) == approx(expected.se, rel=1e-8)


@pytest.mark.parametrize(
    ("name", "tolerance"), [("nhanes", 1e-8), ("orthodont", 1e-8), ("apistrat", 1e-4)]
)
def test_mean_limits_equal_those_of_r_survey(name, tolerance):
    (expected,) = EXPECTED.query("data == @name and what == 'mean'").itertuples()
    actual = get_statistic(name, "mean")
    assert (actual.lower, actual.upper) == approx((expected.lower, expected.upper), rel=tolerance)


def test_unequal_clusters_get_bell_and_mccaffrey_degrees_of_freedom():
    table = read_table("apiclus1")
    indicators = pd.get_dummies(table.dnum).to_numpy(float)
    residual_maker = np.eye(183) - 1 / 183
    projections = residual_maker @ indicators / np.sqrt(1 - indicators.mean(axis=0))
    eigenvalues = np.linalg.eigvalsh(projections.T @ projections)
    (sample,) = analyse_table("apiclus1").groups.samples.values()
    assert sample.design.degrees_of_freedom == approx(
        eigenvalues.sum() ** 2 / (eigenvalues**2).sum()
    )
    actual = get_statistic("apiclus1", "mean")
    assert (actual.lower, actual.upper) == approx((585.5, 702.8), abs=0.05)  # R has 593 to 695
    assert get_statistic("apiclus1", "n_clusters").value == 15


@pytest.mark.parametrize("expected", select_expected("quantile_centred_on_p"))
def test_quantiles_match_r_survey(expected):
    actual = get_statistic(expected.data, "quantile", expected.at)
    # Without sampling weights, the quantile interpolates between values, which are 0.5 apart.
    tolerance = 0.5 if expected.data == "orthodont" else 0
    assert actual.value == approx(expected.value, abs=tolerance / 2)
    if expected.data == "apiclus1":
        assert actual.lower <= expected.lower < expected.upper <= actual.upper
        assert actual.upper - actual.lower < 1.5 * (expected.upper - expected.lower)
    else:
        assert (actual.lower, actual.upper) == approx(
            (expected.lower, expected.upper), abs=tolerance
        )


@pytest.mark.parametrize("expected", select_expected("share_below"))
def test_share_limits_are_near_the_logit_limits_of_r_survey(expected):
    actual = get_statistic(expected.data, "share_below", expected.at)
    tolerance = 0.025 if expected.data == "apiclus1" else 0.002
    assert (actual.lower, actual.upper) == approx((expected.lower, expected.upper), abs=tolerance)


def test_mean_difference_has_the_standard_error_of_r_sandwich():
    (expected,) = EXPECTED[EXPECTED.what == "mean_difference_Female_less_Male"].itertuples()
    keys = DESIGNS["orthodont"] | {"group": "Sex", "compare": {"reference": "Male"}}
    table = read_table("orthodont")
    actual = run_analysis(table, bandwidth=1, **keys).effects.iloc[0]
    means = table.groupby(["Sex", "Subject"]).distance.mean()
    welch = stats.ttest_ind(means["Female"], means["Male"], equal_var=False)
    assert actual.value == approx(expected.value)
    assert actual.upper - actual.value == approx(stats.t.ppf(0.975, welch.df) * expected.se)
    assert actual.p_value == approx(welch.pvalue)


def read_wide_sleep():
    return read_table("sleep").pivot(index="ID", columns="group", values="extra").add_prefix("drug")


@pytest.mark.parametrize("is_wide", [False, True])
def test_paired_mean_difference_equals_the_paired_t_test(is_wide):
    (expected,) = EXPECTED[EXPECTED.data == "sleep"].itertuples()
    if is_wide:
        compare = {"paired": True, "test": "mean"}
        result = run_analysis(read_wide_sleep(), ["drug1", "drug2"], compare=compare)
    else:
        keys = {"group": "group", "cluster": "ID", "compare": {"test": "mean"}}
        result = run_analysis(read_table("sleep"), "extra", **keys)
    actual = result.effects.iloc[0]
    assert actual.statistic == "mean_difference"
    assert list(actual[["value", "lower", "upper"]]) == approx(
        [expected.value, expected.lower, expected.upper]
    )
    assert actual.p_value == approx(0.002832890197)
    assert (
        result.comparisons.p_value.item() == result.overall_tests.p_value.item() == actual.p_value
    )
    assert "Comparisons were paired" in result.methods


@pytest.mark.parametrize("column", [["drug1", "drug2"], "drug*"])
def test_comparing_columns_requires_paired(column):
    with pytest.raises(KdelibError, match=r"^compare\.paired: this key is required"):
        run_analysis(read_wide_sleep(), column, compare={})
    result = run_analysis(read_wide_sleep(), column, compare={"paired": False})
    assert result.effects.p_value[0] == approx(0.07939414)  # R's Welch test
    assert "The independent units were the 20 values." in result.methods
