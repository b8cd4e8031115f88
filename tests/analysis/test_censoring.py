"""Estimates, tests, text and figures of censored rows, with R's results for `lung`."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

from kdelib import KdelibError

from datasets import REPOSITORY_ROOT, compute_normal_quantiles
from drawings import find_artists, get_visible_strings, run_analysis

DIRECTORY = REPOSITORY_ROOT / "tests" / "reference"
EXPECTED = pd.read_csv(DIRECTORY / "expected.csv").query("data == 'lung'")
LUNG = pd.read_csv(DIRECTORY / "lung.csv")
LUNG_KEYS = {"column": "time", "censored": {"column": "event", "values": 0}, "bandwidth": 60}
LOG_RANK_KEYS = {"group": "sex", "compare": {"test": "rank"}}


def select_expected(what):
    return list(EXPECTED[EXPECTED.what == what].itertuples())


def get_row(result, statistic, at=None):
    return next(row for row in result.statistic_rows if (row.statistic, row.at) == (statistic, at))


def get_sample(result):
    return next(iter(result.groups.samples.values()))


@cache
def analyse_lung():
    return run_analysis(LUNG, **LUNG_KEYS, statistics={"below": [180.5, 365.5, 730.5, 1100]})


def build_plate(n=400, lower=-1, upper=0.5):
    """Return normal quantiles, as text that is censored outside `lower` to `upper`."""
    x = compute_normal_quantiles(n)
    return {"x": np.where(x < lower, f"<{lower}", np.where(x > upper, f">{upper}", x.astype(str)))}


@cache
def analyse_plate():
    return run_analysis(build_plate(), bandwidth=0.2, statistics={"hdr": [0.05, 0.5]})


@pytest.mark.parametrize("expected", select_expected("km_quantile"))
def test_quantiles_and_limits_equal_those_of_r(expected):
    row = get_row(analyse_lung(), "quantile", expected.at)
    assert (row.value, row.lower, row.upper) == (expected.value, expected.lower, expected.upper)


@pytest.mark.parametrize("expected", select_expected("share_at_or_below"))
def test_shares_and_standard_errors_equal_those_of_r(expected):
    row = get_row(analyse_lung(), "share_below", expected.at + 0.5)
    covariance = get_sample(analyse_lung()).design.estimate_variance(lambda x: 1.0 * (x < row.at))
    assert (row.value, covariance.variance**0.5) == approx((expected.value, expected.se))
    assert (row.lower, row.upper) == approx((expected.lower, expected.upper), abs=0.006)


def test_restricted_mean_and_its_standard_error_equal_those_of_r():
    (expected,) = select_expected("restricted_mean")
    sample = get_sample(analyse_lung())
    covariance = sample.design.estimate_variance(lambda x: np.minimum(x, 730))
    assert np.average(np.minimum(sample.values, 730), 0, sample.weights) == approx(expected.value)
    assert covariance.variance**0.5 == approx(expected.se)


@pytest.mark.parametrize("expected", select_expected("km_gaussian_density_h60"))
def test_density_equals_that_of_r_away_from_the_end_of_the_curve(expected):
    density = analyse_lung().curves[0].fit.compute_density(np.array([expected.at]))
    assert density == approx(expected.value, rel=1e-6 if expected.at < 600 else 0.01)


def test_unobserved_mass_is_reported_and_blanks_what_depends_on_it():
    result = analyse_lung()
    (expected,) = select_expected("mass_beyond_last_event")
    assert get_row(result, "unobserved_above", 1022).value == approx(expected.value)
    assert get_row(result, "n_censored").value == 63
    assert get_row(result, "share_below", 1100).value is None
    assert get_row(result, "mean").value is get_row(result, "sd").value is None
    assert "censoring hides: mean, sd, share_below" in result.notes[-1]
    assert result.values["unobserved_above"] == "5.0%"
    assert result.values["unobserved_above-limit"].replace(",", "") == "1022"
    assert "mean" not in result.values
    assert "63 are right-censored" in result.methods
    assert "@kaplan1958" in result.methods


def test_curve_ends_where_few_rows_are_at_risk():
    curve = analyse_lung().curves[0]
    assert (LUNG.time > curve.x[-1]).sum() == 9
    assert curve.mass == approx(1 - curve.tails.above, abs=1e-4)
    assert 0.0504 < curve.tails.above < 0.1


@pytest.mark.parametrize("estimator", [{}, {"kernel": "epanechnikov", "bandwidth": 0.2}])
def test_curve_between_two_limits_is_not_rescaled(estimator):
    curve = run_analysis(build_plate(4000), band={}, **estimator).curves[0]
    truth = stats.norm.pdf(curve.x)
    assert curve.x[[0, -1]].tolist() == [-1, 0.5]
    assert curve.density == approx(truth, rel=0.15)
    assert curve.cdf == approx(stats.norm.cdf(curve.x), abs=0.01)
    assert np.all((curve.band[0] < truth) & (truth < curve.band[1]))


def test_automatic_curve_does_not_fall_to_zero_at_a_detection_limit():
    x = np.exp(compute_normal_quantiles(100))
    curve = run_analysis({"x": np.where(x < 0.5, "<0.5", x.astype(str))}).curves[0]
    assert curve.density[0] == approx(stats.lognorm.pdf(0.5, 1), rel=0.3)


def test_region_or_mode_at_a_limit_is_not_reported():
    curve = analyse_plate().curves[0]
    assert np.ravel(curve.get_hdr(0.05)) == approx([-0.063, 0.063], abs=0.02)
    assert curve.get_hdr(0.5) == []
    assert list(curve.modes) == approx([0], abs=0.02)
    assert run_analysis(build_plate(upper=-0.3), bandwidth=0.2).curves[0].modes == {}


def test_mean_is_reported_if_the_tail_was_observed():
    frame = {"x": [1, ">1", 2, 3, 6]}
    assert get_row(run_analysis(frame, bandwidth=1), "mean").value == approx(0.2 + 0.8 * 11 / 3)


def test_log_rank_test_equals_that_of_r_also_on_a_reversed_axis():
    (expected,) = select_expected("logrank_p_sex")
    mirrored = LUNG.assign(time=-LUNG.time)
    left_keys = LUNG_KEYS | {"censored": {"column": "event", "values": 0, "side": "left"}}
    for frame, keys in ((LUNG, LUNG_KEYS), (mirrored, left_keys)):
        result = run_analysis(frame, **keys, **LOG_RANK_KEYS)
        assert result.comparisons.p_value.item() == approx(expected.value, rel=1e-5)
        assert result.overall_tests.p_value.item() == approx(expected.value, rel=1e-5)


def test_comparison_is_blank_where_it_would_ignore_the_censoring():
    result = run_analysis(LUNG, **LUNG_KEYS, group="sex", compare={"test": "mean"})
    effects = {(row.statistic, row.at): row for row in result.comparison_results.effects}
    (pair,) = result.comparison_results.pairs
    assert effects["quantile_difference", 0.5].value == 426 - 270
    assert effects["mean_difference", None].value is None
    assert effects["probability_of_superiority", None].value is None
    assert pair.overlap is pair.p_value is None
    assert "overlap, mean_difference, probability_of_superiority" in result.notes[-1]
    assert pair.x[-1] <= min(curve.x[-1] for curve in result.curves)


@pytest.mark.parametrize("test", ["rank", "distribution"])
def test_groups_that_differ_only_in_their_limit_are_equal(test):
    x = np.concatenate([build_plate(200, limit, 9)["x"] for limit in (-1, 0)])
    frame = {"x": x, "g": np.repeat(["a", "b"], 200)}
    result = run_analysis(frame, group="g", bandwidth=0.3, compare={"test": test})
    assert result.comparisons.p_value.item() > 0.9


def test_frequency_weights_equal_repeated_rows():
    counts = 1 + np.arange(len(LUNG)) % 3
    keys = LUNG_KEYS | LOG_RANK_KEYS | {"statistics": {"below": [365]}}
    weighted = run_analysis(LUNG.assign(w=counts), weights="w", weight_type="frequency", **keys)
    repeated = run_analysis(LUNG.loc[LUNG.index.repeat(counts)], **keys)
    for name in ("statistics", "effects", "comparisons"):
        pd.testing.assert_frame_equal(getattr(weighted, name), getattr(repeated, name), rtol=1e-4)


def test_copies_within_a_cluster_add_no_information():
    copies = LUNG.loc[LUNG.index.repeat(4)].reset_index(names="id")
    keys = LUNG_KEYS | {"cluster": "id", "statistics": {"below": [365.5]}}
    row = get_row(run_analysis(copies, **keys), "share_below", 365.5)
    expected = get_row(analyse_lung(), "share_below", 365.5)
    assert (row.lower, row.upper) == approx((expected.lower, expected.upper), abs=0.002)
    p_value = run_analysis(copies, **keys, **LOG_RANK_KEYS).comparisons.p_value.item()
    assert 0.0005 < p_value < 0.003


def test_pairing_detects_a_small_shift_of_censored_columns():
    x = compute_normal_quantiles(40)
    columns = {"a": x, "b": x + 0.2}
    frame = {name: np.where(x > 1, ">1", x.astype(str)) for name, x in columns.items()}
    paired, unpaired = (
        run_analysis(frame, ["a", "b"], bandwidth=1, compare={"paired": paired, "test": "rank"})
        for paired in (True, False)
    )
    assert paired.comparisons.p_value.item() < 0.01 < 0.2 < unpaired.comparisons.p_value.item()


def test_fully_censored_group_has_a_share_and_no_curve():
    frame = {"x": ["<1"] * 8 + [*range(2, 10)], "g": np.repeat(["a", "b"], 8)}
    result = run_analysis(frame, group="g", compare={"test": "rank"})
    assert [curve.key.group for curve in result.curves] == ["b"]
    assert get_row(result, "unobserved_below", 1).value == 1
    assert result.comparisons.p_value.item() < 0.001


def test_point_mass_is_a_share_of_all_rows():
    frame = {"x": [0] * 20 + [*np.linspace(1, 9, 50)] + [">10"] * 30}
    curve = run_analysis(frame, point_masses=[0], bandwidth=1).curves[0]
    assert curve.point_masses == approx({0: 0.2})
    assert curve.cdf[-1] == approx(0.7)


def test_discrete_shares_end_at_the_limit():
    cells = np.repeat(["0", "1", "2", "3", ">3"], [20, 60, 50, 30, 40])
    curve = run_analysis({"x": cells}, discrete=True).curves[0]
    assert curve.point_masses == approx({0: 0.1, 1: 0.3, 2: 0.25, 3: 0.15})
    assert (curve.tails.get_limit("above"), curve.tails.above) == approx((3, 0.2))


def test_saved_curves_restore_only_the_smoothed_rows():
    result = analyse_lung()
    saved, samples = pickle.loads(
        pickle.dumps((result.estimates[0].replace_samples({}), result.groups.samples))
    )
    (curve,) = saved.replace_samples(samples).estimated.values()
    assert curve.fit.compute_density(curve.x) == approx(result.curves[0].density)


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"period": 360}, "on a circle"), ({"transform": "logit"}, "logit curve cannot end")],
)
def test_scale_without_a_method_raises(keys, message):
    with pytest.raises(KdelibError, match=message):
        run_analysis({"x": ["<0.1", 0.2, 0.3]}, **keys)


@pytest.mark.slow
def test_figure_labels_the_tails_and_draws_no_limit_as_a_value():
    result = analyse_plate()
    figure = result.figure("density", histogram=True)
    assert {"16% < −1", "31% > 0.5"} <= set(get_visible_strings(figure))
    statistics = result.plot_statistics
    (key,) = result.groups.samples
    assert statistics.compute_rug([key], (-2, 2))[1].sum() == 400 - 63 - 123
    assert len(find_artists(figure.axes[0], "tail")) == 2
    heights, edges, _ = figure.axes[0].patches[0].get_data()
    assert heights @ np.diff(edges) == approx(1 - (63 + 123) / 400)
    x, cdf = statistics.compute_ecdf(key, (-2, 2))
    assert (x[0], cdf[0], x[-1], cdf[-1]) == approx((-1, 63 / 400, 0.5, 1 - 123 / 400))
    assert statistics.compute_box_statistics(key).quartiles == approx((-0.674, 0, 0.5), abs=0.01)
    assert "16% below -1" in result.caption("density").replace("−", "-")


def test_fitted_normal_curve_is_refused():
    with pytest.raises(KdelibError, match="reference_distribution has no method for censored"):
        analyse_plate().figure("density", reference_distribution="normal")
