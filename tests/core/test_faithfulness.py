"""Tests that `auto` does not contradict the rows, on data generated like real columns."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import kdelib
from scripts.bench import stability
from scripts.bench.faithfulness import assess_column, get_worst_violation

from datasets import compute_normal_quantiles

pytestmark = pytest.mark.filterwarnings("ignore::kdelib.KdelibWarning")
AWKWARD_GENERATORS = {
    "clusters": lambda rng: rng.normal(rng.lognormal(2, 1.5, 6).repeat(80), 0.05),
    "random walk": lambda rng: rng.normal(size=5000).cumsum(),
    "panel": lambda rng: rng.lognormal(size=50).repeat(rng.integers(5, 60, 50)),
    "many decades": lambda rng: 10 ** rng.normal(-12, 15, 270).round(1),
    "gap": lambda rng: np.append(rng.uniform(0, 4, 30), rng.uniform(9, 24, 90)),
    "missing code": lambda rng: np.append(rng.gamma(2, 8, 900).round(), [-99] * 15),
    "U": lambda rng: stats.logistic.cdf(rng.normal(0, 5, 500)),
}


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def draw_adult_ages(rng, n):
    return np.floor(18 + np.abs(rng.normal(0, 22, n)))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", AWKWARD_GENERATORS)
def test_awkward_columns_are_estimated_faithfully(name, seed):
    values = AWKWARD_GENERATORS[name](np.random.default_rng(seed))
    assert get_worst_violation(assess_column(values)) < 1


def test_the_study_detects_an_unfaithful_estimate():
    assessment = assess_column(np.append(np.arange(200.0), np.arange(200.0) + 5000), "silverman")
    assert min(assessment["cdf"], assessment["gap"], assessment["overshoot"]) > 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("trial", "max_rate"),
    [
        (stability.has_peak_below_data, 0.05),
        (stability.has_erased_mode, 0.3),
        (stability.has_false_peak, 0.38),
        (stability.is_moved_by_outlier, 0.03),
        (stability.is_moved_by_negative_row, 0.15),
    ],
)
def test_small_samples_are_estimated_stably(trial, max_rate):
    assert stability.simulate_rate(trial, 150) < max_rate


def test_small_skewed_sample_has_its_peak_among_the_data():
    values = [856, 949, 1054, 1128, 1656, 2140, 2751, 7279]
    assert 856 < kdelib.kde(values).modes[0] < 2140


def test_one_zero_among_incomes_makes_no_spike():
    incomes = stats.gamma.ppf((np.arange(48) + 0.5) / 48, 3, scale=37)
    estimate = kdelib.kde([0, 0.25, *incomes])
    assert estimate.density.max() == approx(kdelib.kde(incomes).density.max(), rel=0.2)
    assert estimate.modes == approx([75], abs=25)


def test_large_ties_among_scattered_values_are_all_point_masses(rng):
    ages = np.append(
        np.repeat([8, 10, 12, 14], [231, 229, 176, 85]), rng.integers(139, 216, 224) / 12
    )
    masses = kdelib.kde(ages).point_masses
    assert masses == approx({age: np.mean(ages == age) for age in (8, 10, 12, 14)})


def test_repeated_values_at_uneven_gaps_are_not_called_rounded(rng):
    taxes = rng.normal(0.5, 0.15, 40).repeat(rng.integers(2, 90, 40))
    assert not any("round" in choice for choice in kdelib.kde(taxes).choices)


def test_edge_of_counts_is_found():
    counts = np.append(np.repeat([3, 4, 5], [25, 10, 7]), [*range(6, 22), 26, 40, 160, 300])
    estimate = kdelib.kde(counts, x=[2.5, 3.5])
    assert estimate.bounds == (2.5, np.inf)
    assert estimate.cdf == approx([0, 25 / 62], abs=0.1)


def test_edge_of_ages_is_found_for_curves_and_differences(rng):
    ages = draw_adult_ages(rng, 3000)
    result = kdelib.analyse({"x": ages, "g": np.arange(3000) % 2}, "x", group="g", compare=True)
    for curve in result.curves:
        assert curve.bounds == (17.5, np.inf)
        assert np.interp(18, curve.x, curve.density) == approx(
            stats.halfnorm.pdf(0, 0, 22), rel=0.2
        )
    (pair,) = result.comparison_results.pairs
    assert pair.x[0] == 17.5
    assert np.all((pair.lower < 0) & (pair.upper > 0))


def test_curve_stops_at_a_ceiling_on_which_rows_pile_up():
    scores = (680 + 110 * compute_normal_quantiles(700)).round(-1).clip(max=800)
    estimate = kdelib.kde(scores, x=[795, 800, 810])
    assert estimate.bounds[1] == 800
    assert estimate.cdf == approx([np.mean(scores < 800), 1, 1])


def test_half_years_among_whole_ages_do_not_hide_a_feature():
    adults = stats.gamma.ppf((np.arange(930) + 0.5) / 930, 6, 4, 4.7).round()
    ages = np.concatenate([np.arange(1, 6).repeat(12), adults, np.arange(14.5, 46, 2)])
    infants, children = kdelib.kde(ages, x=[2, 9]).density
    assert infants > 2 * children


def test_no_bound_is_claimed_where_the_data_only_happens_to_end():
    scores = (69 + 12 * compute_normal_quantiles(90)).round().clip(max=97)
    assert kdelib.kde(scores).bounds == (-np.inf, np.inf)
    means = np.repeat([25, 27, 38, 50, 61, 70, 75, 72, 64, 52, 40, 29], 61)
    sds = 14 - means / 8
    temperatures = (means + sds * np.tile(compute_normal_quantiles(61), 12)).round().clip(1)
    result = kdelib.analyse({"x": temperatures, "month": np.arange(732) // 61}, "x", group="month")
    assert {curve.bounds for curve in result.curves} == {(-np.inf, np.inf)}


@pytest.mark.parametrize("bounds", [None, (0, None)])
def test_band_does_not_flare_at_a_distant_bound(bounds):
    birth_weights = np.append(709, 2950 + 720 * compute_normal_quantiles(188))
    estimate = kdelib.kde(birth_weights, x=[0, 300, 2950], bounds=bounds)
    _, upper = estimate.band()
    assert upper[0] <= 1.1 * upper[1] < 0.3 * estimate.density[2]


def test_similar_groups_show_the_same_feature():
    def build_ages(n, child_fraction):
        child_count = round(n * child_fraction)
        adults = stats.gamma.ppf((np.arange(n - child_count) + 0.5) / (n - child_count), 6, 2, 5)
        return np.append(np.linspace(0.5, 5, child_count), adults.round())

    groups = [build_ages(261, 0.065), build_ages(453, 0.051)]
    frame = {"x": np.concatenate(groups), "g": np.repeat([0, 1], [261, 453])}
    for curve in kdelib.analyse(frame, "x", group="g").curves:
        infants, children = np.interp([2, 10], curve.x, curve.density)
        assert infants > 1.5 * children


def test_equal_nights_are_drawn_alike(rng):
    hourly_rates = np.array(
        [4, 3, 2, 1, 1, 1, 3, 5, 7, 7, 7, 7, 7, 7, 8, 7, 7, 9, 9, 9, 8, 8, 7, 6]
    )
    hours = rng.choice(24 * 31, 6400, p=np.tile(hourly_rates, 31) / (31 * hourly_rates.sum()))
    times = pd.Timestamp("2019-03-01") + pd.to_timedelta(hours + rng.random(6400), "h")
    (curve,) = kdelib.analyse({"time": times}, "time").curves
    nights = np.interp(17956 + np.arange(1, 30) + 4 / 24, curve.x, curve.density)
    assert nights.max() < 1.5 * nights.min()


def test_median_of_values_over_many_decades_is_near_the_sample_median(rng):
    values = 10 ** rng.normal(-12, 15, 273).round(1)
    lower, upper = np.quantile(values, [0.4, 0.6])
    assert lower < kdelib.kde(values).quantile(0.5) < upper


@pytest.mark.parametrize("seed", range(5))
def test_change_of_unit_gives_the_same_curve(seed):
    days = np.ceil(1530 * np.random.default_rng(seed).beta(0.7, 1.3, 877))
    original = kdelib.kde(days)
    converted = kdelib.kde(days * 2.54, x=original.x[1:-1] * 2.54)
    tolerance = 1e-3 * original.density.max()
    assert converted.density * 2.54 == approx(original.density[1:-1], abs=tolerance)


@pytest.mark.parametrize("shape", [1, 2, 6])
def test_curve_is_continuous_along_a_path_between_shapes(shape):
    probabilities = (np.arange(150) + 0.5) / 150
    skewed = stats.gamma.ppf(probabilities, shape) / shape**0.5
    normal = 3 + compute_normal_quantiles(150)
    x = np.linspace(0.3, 6, 100)
    start = 0.0
    stop = 1.0
    # Refining the path around its largest step would isolate a jump.
    for _ in range(4):
        fractions = np.linspace(start, stop, 11)
        cdfs = [kdelib.kde(skewed + f * (normal - skewed), x=x).cdf for f in fractions]
        steps = np.abs(np.diff(cdfs, axis=0)).max(axis=1)
        start, stop = fractions[steps.argmax() :][:2]
    assert steps.max() < 0.02  # an end moves by whole bins


def test_whole_numbers_among_a_few_decimals_give_one_smooth_peak():
    rng = np.random.default_rng(0)
    values = rng.normal(57, 2.2, 9000)
    values = np.where(rng.random(9000) < 0.02, values.round(1), values.round())
    estimate = kdelib.kde(values)
    assert not estimate.point_masses
    assert estimate.modes == pytest.approx([57], abs=0.3)
    assert estimate.density.max() == pytest.approx(0.18, abs=0.015)
