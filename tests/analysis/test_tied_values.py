"""Tests of `auto` on heaped, count and discrete data, and on very small groups."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import kdelib
from kdelib.core.scales import Scale
from kdelib.notes import RoundingSmoothed
from kdelib.text.notes import describe_choice

from datasets import compute_normal_quantiles

pytestmark = pytest.mark.filterwarnings("ignore::kdelib.KdelibWarning")
HEIGHTS = 170 + 8 * compute_normal_quantiles(200)


def analyse_groups(groups, **options) -> kdelib.Result:
    names = [name for name, values in groups.items() for _ in values]
    frame = {"x": np.concatenate(list(groups.values())), "g": names}
    return kdelib.analyse(frame, "x", group="g", **options)


def detect_point_masses(groups):
    return [curve.point_masses for curve in analyse_groups(groups).curves]


def test_mixed_rounding_steps_give_no_point_masses():
    rng = np.random.default_rng(1)
    steps = rng.choice([0.1, 0.5], (40, 120))
    spans = ((rng.normal(18, 1.2, steps.shape) / steps).round() * steps).round(1)
    assert detect_point_masses(dict(enumerate(spans))) == [{}] * 40


@pytest.mark.parametrize(
    ("tie_count", "other_count", "is_detected"),
    [(20, 100, False), (80, 1920, False), (40, 160, True)],
)
def test_interior_point_mass_needs_a_large_fraction_and_count(tie_count, other_count, is_detected):
    interior = kdelib.kde(np.append(np.full(tie_count, 0.5), compute_normal_quantiles(other_count)))
    extreme = kdelib.kde(np.append(np.full(tie_count, -4), compute_normal_quantiles(other_count)))
    fraction = approx(tie_count / (tie_count + other_count))
    assert interior.point_masses == ({0.5: fraction} if is_detected else {})
    assert extreme.point_masses == {-4: fraction}


def test_small_fraction_is_a_point_mass_only_without_other_heaps():
    values = np.append(np.full(140, 5), 8 + 2 * compute_normal_quantiles(1860))
    assert kdelib.kde(values).point_masses == {5: 0.07}
    assert kdelib.kde(np.append(values, np.arange(6, 12).repeat(35))).point_masses == {}


def test_group_minimum_inside_the_pooled_range_is_not_a_point_mass():
    tall = np.append([180] * 8, HEIGHTS[HEIGHTS > 180])
    assert detect_point_masses({"all": HEIGHTS, "tall": tall}) == [{}, {}]


def test_point_mass_is_detected_in_pooled_small_groups():
    groups = {shift: np.append([0, 0, 0], shift + np.linspace(1, 2, 9)) for shift in range(4)}
    assert detect_point_masses(groups) == [{0: 0.25}] * 4


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize(
    "small_group", [[172.0], [172.0] * 3, [172.0] * 9, [171.0, 171.5], [150.0, 190]]
)
def test_small_or_constant_group_does_not_affect_other_groups(small_group, shared):
    (expected,) = analyse_groups({"a": HEIGHTS}).curves
    curves = analyse_groups({"a": HEIGHTS, "b": small_group}, shared=shared).curves
    actual_density = np.interp(expected.table.x, curves[0].table.x, curves[0].table.density)
    assert actual_density == approx(expected.table.density, abs=0.002)
    assert curves[0].point_masses == {}
    assert all(135 < end < 205 for curve in curves for end in curve.display_range)


def test_constant_group_needs_five_rows_to_be_a_point_mass():
    (estimate,) = analyse_groups({"a": HEIGHTS, "four": [172] * 4, "five": [172] * 5}).estimates
    assert [key.group for key in estimate.failures] == ["four"]
    large, five = estimate.estimated.values()
    assert five.point_masses == {172: 1}
    assert 125 < five.table.x[0] == large.table.x[0]


@pytest.mark.parametrize("options", [{}, {"bounds": [0, None]}])
def test_zeros_in_count_data_keep_their_fraction_in_every_group(options):
    probabilities = (np.arange(1000) + 0.5) / 1000
    groups = {
        p: stats.nbinom.ppf(probabilities, size, p) for size, p in ((0.5, 0.1), (1, 0.15), (2, 0.2))
    }
    for values, curve in zip(
        groups.values(), analyse_groups(groups, band=True, **options).curves, strict=True
    ):
        table = curve.table
        zero_fraction = np.mean(values == 0)
        one_fraction = np.mean(values == 1)
        assert curve.point_masses == {0: approx(zero_fraction)}
        assert (curve.bounds[0], curve.display_range[0]) == (0, 0)
        assert np.interp(0.5, table.x, table.cdf) == approx(zero_fraction)
        assert np.interp(1.5, table.x, table.cdf) == approx(zero_fraction + one_fraction, abs=0.015)
        assert table.upper.max() < 0.4


def test_rare_zeros_in_count_data_are_smoothed_without_losing_mass():
    values = stats.geom.ppf((np.arange(50_000) + 0.5) / 50_000, 0.04) - 1
    estimate = kdelib.kde(values, x=[2.5, 10.5])
    assert estimate.point_masses == {}
    assert estimate.cdf == approx(stats.geom.cdf([3, 11], 0.04), abs=0.004)


def test_zeros_from_rounding_are_not_a_point_mass():
    values = (np.random.default_rng(2).exponential(size=50_000) * 4).round() / 4
    assert kdelib.kde(values).point_masses == {}


@pytest.mark.parametrize("period", [7, None])
def test_significant_weekday_differences_are_preserved(period):
    counts = np.array([1737, 8476, 4793, 3912, 7220, 1860, 6626])
    estimate = kdelib.kde(np.arange(1, 8).repeat(counts), x=np.arange(1, 8), period=period)
    shares = [estimate.point_masses[day % 7 if period else day] for day in range(1, 8)]
    assert shares == approx(counts / counts.sum())
    assert np.sort(estimate.modes.round() % 7) == approx([0, 2, 5])


def test_large_periodic_heaps_are_point_masses_beside_the_curve():
    hours = np.arange(24)
    estimate = kdelib.kde(hours.repeat(np.where(hours % 6, 40, 2900)), period=24)
    assert estimate.point_masses == approx(dict.fromkeys([0, 6, 12, 18], 2900 / 12_400))
    assert np.trapezoid(estimate.density, estimate.x) == approx(800 / 12_400, rel=1e-3)


def test_heaps_in_a_tail_cause_no_spike():
    rng = np.random.default_rng(3)
    sizes = rng.lognormal(0, 1.6, 20_000)
    round_sizes = np.outer(10.0 ** np.arange(-1, 4), [1, 2, 5]).ravel()
    nearest = round_sizes[np.abs(np.log(sizes[:, None] / round_sizes)).argmin(axis=1)]
    sizes = np.where(rng.random(len(sizes)) < 0.4, nearest, sizes.round(1).clip(0.1))
    x = np.geomspace(3, 60, 200)
    estimate = kdelib.kde(sizes, x=x, transform="log")
    assert estimate.density == approx(stats.lognorm.pdf(x, 1.6), rel=0.1)


def test_dates_are_smoothed_untransformed_with_a_one_day_step():
    days = np.random.default_rng(4).lognormal(1.3, 0.9, 3000).round()
    frame = {"day": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")}
    (curve,) = kdelib.analyse(frame, "day").curves
    assert curve.fit.choices == (RoundingSmoothed(1),)
    assert describe_choice(curve.fit.choices[0], Scale.from_options(None, None, None, True)) == (
        "smoothed across rounding steps of 1 day",
        "rounding",
    )


def test_all_zero_group_beside_count_data_is_a_point_mass():
    counts = np.append(np.arange(5).repeat([40, 20, 10, 6, 4]), np.arange(5, 25))
    assert detect_point_masses({"some": counts, "none": [0] * 20}) == [{0: 0.4}, {0: 1}]
