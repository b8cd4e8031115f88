import numpy as np
import pandas as pd
import pytest
from scipy import stats

import kdelib
from kdelib.analysis.curves import Curve
from kdelib.analysis.groups import GroupKey
from kdelib.analysis.plot_statistics import compute_mode_map
from kdelib.core.kernels import KERNELS
from kdelib.notes import BoundsDetected, EmptyGroup

from datasets import (
    GALAXY_VELOCITIES,
    REPOSITORY_ROOT,
    WAITING_TIMES,
    compute_normal_quantiles,
    geyser,
)
from tables import get_note_facts

pytestmark = pytest.mark.filterwarnings("ignore::kdelib.KdelibWarning")


@pytest.fixture
def rng():
    return np.random.default_rng(2027)


def estimate_curve(values, **options) -> Curve:
    return kdelib.analyse({"x": values}, "x", **options).curves[0]


def analyse_groups(groups, **options) -> kdelib.Result:
    names = [name for name, values in groups.items() for _ in values]
    frame = {"x": np.concatenate(list(groups.values())), "g": names}
    return kdelib.analyse(frame, "x", group="g", **options)


def load_case(name):
    return (
        pd.read_csv(REPOSITORY_ROOT / "tests" / "cases" / name / "data.csv")
        .iloc[:, 0]
        .to_numpy(float)
    )


def integrate_density(table):
    return np.trapezoid(table.density, table.x)


def join_notes(curve):
    return " | ".join(get_note_facts(curve.notes))


def test_exponential_values_have_no_mass_below_zero_and_one_mode(rng):
    curve = estimate_curve(rng.exponential(size=2000), band=True, grid={"min": -1})
    is_negative = curve.table.x < 0
    assert not (curve.table.density[is_negative].any() or curve.table.upper[is_negative].any())
    assert list(curve.modes) == pytest.approx([0], abs=0.02)
    assert curve.fit.choices == (BoundsDetected(0, None),)


def test_million_skewed_values_give_a_small_unimodal_table(rng):
    curve = estimate_curve(rng.lognormal(0, 2.5, 1_000_000))
    assert len(curve.table.x) < 2500
    assert curve.peaks.peak_count == 1
    assert curve.table.cdf == pytest.approx(stats.lognorm.cdf(curve.table.x, 2.5), abs=0.002)


def test_zero_tips_are_a_point_mass(rng):
    curve = estimate_curve(np.append(np.zeros(360), rng.gamma(4, 0.8, 640).round(2)))
    assert curve.point_masses == {0: 0.36}
    assert "36% at 0" in join_notes(curve)
    assert integrate_density(curve.table) == pytest.approx(0.64, abs=1e-4)


def test_band_covers_only_the_continuous_part(rng):
    values = np.append(np.full(880, 100.0), 100 * rng.beta(3, 1, 1120))
    curve = estimate_curve(values, bounds=[0, 100], band=True)
    true_density = 0.56 * stats.beta.pdf(curve.table.x / 100, 3, 1) / 100
    assert np.all((curve.table.lower <= true_density) & (true_density <= curve.table.upper))
    assert curve.table.upper.max() < 2 * true_density.max()
    assert "smooth part alone" in join_notes(curve)


@pytest.mark.parametrize(("bandwidth", "text"), [(None, "10% at 5)"), ("sj", "(at 5)")])
def test_heap_note_uses_the_untransformed_unit(rng, bandwidth, text):
    wages = np.append(np.full(200, 5.0), rng.lognormal(1.9, 0.5, 1800))
    options = {"bandwidth": bandwidth} if bandwidth else {}
    assert text in join_notes(estimate_curve(wages, transform="log", **options))


@pytest.mark.parametrize("options", [{}, {"bandwidth": "sj"}])
def test_log_transform_gives_modes_of_the_log_scale_density(options):
    logs = np.concatenate(
        [compute_normal_quantiles(400) * 0.3 + 6, compute_normal_quantiles(600) * 0.3 + 8.3]
    )
    curve = estimate_curve(np.exp(logs), transform="log", **options)
    assert list(curve.modes) == pytest.approx(np.exp([6, 8.3]), rel=0.01)
    highest_x = curve.table.x[np.argmax(curve.table.density * curve.table.x)]
    assert highest_x == pytest.approx(max(curve.modes), rel=0.01)


def test_sizer_finds_one_mode_in_rounded_values(rng):
    for slopes in kdelib.sizer((rng.normal(size=5000) * 4).round() / 4).slopes:
        signs = slopes[np.abs(slopes) == 1]
        assert np.count_nonzero(np.diff(signs) < 0) == 1


def test_uniform_values_give_a_nearly_flat_curve(rng):
    curve = estimate_curve(rng.random(2000), bounds=[0, 1])
    assert curve.table.density == pytest.approx(1, abs=0.1)
    assert (curve.peaks.peak_count, curve.modes) == (0, {})


def test_uniform_rating_scale_has_equal_shares_or_has_a_note():
    values = load_case("rounded-bounds-horns")
    shares = estimate_curve(values, bounds=[0, 100]).point_masses
    assert list(shares.values()) == pytest.approx([1 / 11] * 11)
    assert "rises at 0 and 100" in join_notes(
        estimate_curve(values, bounds=[0, 100], bandwidth="sj")
    )


def test_uniform_values_rounded_to_the_bounds_give_a_flat_curve(rng):
    curve = estimate_curve(rng.random(20_000).round(1), bounds=[0, 1], discrete=False)
    assert curve.table.density == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("options", [{}, {"bandwidth": "sj"}, {"kernel": "biweight"}])
def test_circular_curve_is_periodic_and_rotation_equivariant(options):
    options = options | {"period": 360, "band": True, "grid": {"points": 361}}
    curve = estimate_curve(load_case("circular"), **options)
    rotated = estimate_curve(load_case("circular") + 90, **options)
    assert integrate_density(curve.table) == pytest.approx(1, abs=1e-4)
    assert list(curve.modes) == pytest.approx([20], abs=10)
    assert rotated.h == pytest.approx(curve.h)
    for name in ("density", "lower", "upper"):
        column = getattr(curve.table, name)
        rotated_column = getattr(rotated.table, name)
        assert column[0] == pytest.approx(column[-1])
        assert np.roll(column[:-1], 90) == pytest.approx(rotated_column[:-1], abs=1e-7)


@pytest.mark.parametrize("options", [{}, {"bandwidth": "sj"}])
def test_band_has_the_requested_level_and_type(options):
    for level, band_type in ((0.8, "simultaneous"), (0.99, "simultaneous"), (0.8, "pointwise")):
        table = estimate_curve(
            WAITING_TIMES, band={"level": level, "type": band_type}, **options
        ).table
        estimate = kdelib.kde(WAITING_TIMES, **options)
        assert np.array_equal((table.lower, table.upper), estimate.band(level, band_type))
        assert np.abs(table.upper - estimate.band()[1]).max() > 0.001


def test_kernel_sd_differs_from_h_for_a_compact_kernel():
    curve = estimate_curve(WAITING_TIMES, kernel="epanechnikov", bandwidth=5)
    assert (curve.h, curve.kernel_sd) == pytest.approx((5, 5**0.5))


def test_fixed_bandwidth_note_reports_mass_beyond_natural_bounds():
    values = np.linspace(0, 1, 101)
    leaked_mass = stats.norm.cdf(-values / 0.1).mean()
    assert join_notes(estimate_curve(values, bandwidth=0.1)) == " | ".join(
        f"{leaked_mass:.1%} of the curve's mass lies {side}, where no value does"
        for side in ("below 0", "above 1")
    )
    assert not estimate_curve(values, bandwidth=0.01).notes
    assert not estimate_curve(values, bandwidth=0.1, bounds=[None, None]).notes


@pytest.mark.parametrize("kernel", KERNELS)
def test_geyser_ripples_are_distinguished_from_its_two_modes(kernel):
    curve = estimate_curve(WAITING_TIMES, kernel=kernel, bandwidth=0.6 / KERNELS[kernel].sd)
    assert list(curve.modes) == pytest.approx([54, 80], abs=3.5)
    assert len(curve.peaks.ripples) == curve.peaks.peak_count - 2 > 5
    estimate = kdelib.kde(WAITING_TIMES, kernel, curve.h, list(curve.modes | curve.peaks.ripples))
    assert list((curve.modes | curve.peaks.ripples).values()) == pytest.approx(estimate.density)


def test_seven_galaxies_are_a_mode_and_three_a_ripple():
    curve = estimate_curve(GALAXY_VELOCITIES)
    assert list(curve.modes) == pytest.approx([9700, 20_000], abs=700)
    assert max(curve.peaks.ripples) == pytest.approx(33_000, abs=700)


@pytest.mark.slow
def test_uniform_data_rarely_has_a_second_mode(rng):
    curves = [estimate_curve(rng.random(500), bounds=[0, 1], bandwidth=0.01) for _ in range(100)]
    assert np.mean([len(curve.modes) > 1 for curve in curves]) <= 0.08


def test_groups_have_common_bounds_and_point_masses(rng):
    zeros = np.append(np.zeros(100), rng.exponential(size=100))
    first, second = analyse_groups({"a": zeros, "b": np.append(0, rng.normal(50, 5, 199))}).curves
    assert first.bounds == second.bounds == (0, np.inf)
    assert (first.point_masses, second.point_masses) == ({0: 0.5}, {0: 0.005})


def test_shared_option_gives_one_bandwidth_for_all_groups():
    groups = {"a": compute_normal_quantiles(100), "b": 3 * compute_normal_quantiles(400)}
    separate_bandwidths = [curve.h for curve in analyse_groups(groups, bandwidth="sj").curves]
    shared_bandwidths = [
        curve.h for curve in analyse_groups(groups, bandwidth="sj", shared=True).curves
    ]
    assert shared_bandwidths == pytest.approx([stats.gmean(separate_bandwidths)] * 2)
    first, second = analyse_groups(groups, shared=True).curves
    assert first.h == second.h
    assert second.table.density == pytest.approx(stats.norm.pdf(second.table.x, 0, 3), abs=0.005)


@pytest.mark.parametrize("options", [{}, {"bandwidth": "sj"}, {"transform": "log"}])
def test_all_tables_cover_the_common_window(options):
    groups = {"a": compute_normal_quantiles(200) + 9, "b": compute_normal_quantiles(200) + 5000}
    first, second = analyse_groups(groups, band=True, **options).curves
    assert np.array_equal(first.table.x[[0, -1]], second.table.x[[0, -1]])
    assert len(first.table.x) < 1000
    assert [integrate_density(first.table), integrate_density(second.table)] == pytest.approx(
        [1, 1], abs=0.002
    )
    assert first.display_range == pytest.approx((5.3, 12.7), abs=1.5)


def test_failed_group_does_not_fail_the_other_groups():
    (estimate,) = analyse_groups(
        {"a": WAITING_TIMES, "b": [3, 3], "c": [np.nan]}, bandwidth="sj"
    ).estimates
    assert list(estimate.estimated) == [GroupKey("a")]
    assert "no spread" in estimate.failures[GroupKey("b")].cause
    assert estimate.failures[GroupKey("c")] == EmptyGroup()
    with pytest.raises(kdelib.KdelibError, match="holds no mass"):
        estimate_curve(WAITING_TIMES, grid={"min": 500, "max": 600})


def test_on_demand_hdr_equals_configured_hdr():
    result = kdelib.analyse({"x": WAITING_TIMES}, "x")
    actual = result.curves[0].get_hdr(0.8)
    assert (
        actual
        == estimate_curve(WAITING_TIMES, statistics={"hdr": 0.8}).get_hdr(0.8)
        == kdelib.kde(WAITING_TIMES).hdr(0.8)
    )


def test_mode_tree_matches_modes_and_critical_bandwidth():
    groups = kdelib.analyse(geyser, "waiting").groups
    mode_map = compute_mode_map(groups.samples[GroupKey()], groups.scale, (40, 100))
    assert mode_map.selector_bandwidths["sj"] == kdelib.select_bandwidth(WAITING_TIMES)
    h = mode_map.sizer.bandwidths[20]
    modes_at_h = mode_map.mode_segments[mode_map.mode_segments[:, 1] == h, 0]
    assert modes_at_h == pytest.approx(kdelib.kde(WAITING_TIMES, bandwidth=h).modes, abs=0.2)
    first_split_h = mode_map.split_segments[mode_map.split_segments[:, 1].argmax(), 1]
    assert first_split_h == pytest.approx(kdelib.critical_bandwidth(WAITING_TIMES), rel=0.07)
    constant = kdelib.analyse({"x": [3, 3]}, "x").groups
    assert compute_mode_map(constant.samples[GroupKey()], constant.scale, (2, 4)) is None
