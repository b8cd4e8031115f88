import pickle

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import kdelib
from kdelib import KdelibError
from kdelib.analysis.comparisons import Comparison
from kdelib.core.inference.equality import adjust_p_values

from datasets import DATA_DIRECTORY, compute_normal_quantiles
from tables import get_note_facts, get_note_texts

pytestmark = pytest.mark.filterwarnings("ignore::kdelib.KdelibWarning")
PENGUINS = pd.read_csv(DATA_DIRECTORY / "penguins.csv")
STATISTIC_NAMES = ["overlap", "overlap_lower", "overlap_upper", "p_value"]


def compare_samples(group, reference, **options) -> Comparison:
    frame = {
        "x": np.concatenate([reference, group]),
        "g": [*"r" * len(reference), *"g" * len(group)],
    }
    frame |= options.pop("columns", {})
    result = kdelib.analyse(frame, "x", group="g", compare={"reference": "r"}, **options)
    return result.comparison_results.pairs[0]


def get_statistics(pair):
    return [getattr(pair, name) for name in STATISTIC_NAMES]


def is_covered(pair, true_difference):
    return bool(np.all((pair.lower <= true_difference) & (true_difference <= pair.upper)))


def test_comparison_of_normals_one_sd_apart_matches_theory():
    values = compute_normal_quantiles(5000)
    pair = compare_samples(values + 1, values)
    assert pair.overlap == approx(0.617, abs=0.001)
    margin = 1.96 * np.sqrt(2 * 0.3085 * 0.6915 / 5000)
    assert (pair.overlap_lower, pair.overlap_upper) == approx(
        (0.617 - margin, 0.617 + margin), abs=1e-3
    )
    assert pair.p_value == pair.p_adjusted < 1e-100
    direct_differences = [
        stats.norm.pdf(x, values + 1, pair.h) - stats.norm.pdf(x, values, pair.h) for x in pair.x
    ]
    assert pair.difference == approx(np.mean(direct_differences, axis=1), abs=1e-12)
    assert pair.h == approx(kdelib.select_bandwidth(values, "sj"))
    # The band covers the true difference, which smoothing attenuates.
    true_difference = stats.norm.pdf(pair.x, 1) - stats.norm.pdf(pair.x)
    assert is_covered(pair, true_difference)
    centre_index = np.abs(pair.x - 0.5).argmin()
    standard_error = np.sqrt(2 * stats.norm.pdf(0.5) * 27 / 32 / np.pi**0.5 / 5000 / pair.h)
    assert (pair.upper - pair.lower)[centre_index] / 2 / standard_error == approx(3.2, abs=0.25)


def test_overlap_is_one_for_identical_groups_and_zero_for_disjoint_groups():
    values = compute_normal_quantiles(200)
    identical = compare_samples(values, values)
    assert (identical.overlap, identical.overlap_upper, identical.p_value) == (1, 1, 1)
    assert not identical.difference.any() and is_covered(identical, 0)
    disjoint = compare_samples(values + 1e6, values)
    assert (disjoint.overlap, disjoint.overlap_lower) == (0, 0) and disjoint.overlap_upper < 0.04
    assert len(disjoint.x) <= 2050
    assert np.trapezoid(
        np.abs(disjoint.difference)[disjoint.x < 9], disjoint.x[disjoint.x < 9]
    ) == approx(1, abs=0.01)


def test_swapping_the_groups_only_negates_the_difference():
    rng = np.random.default_rng(0)
    first = rng.gamma(9, size=80)
    second = rng.gamma(10, size=700)
    forward = compare_samples(first, second)
    swapped = compare_samples(second, first)
    assert get_statistics(forward) == approx(get_statistics(swapped))
    assert forward.lower == approx(-swapped.upper)
    assert forward.difference == approx(-swapped.difference)


def test_common_bandwidth_is_weighted_towards_the_smaller_and_the_narrower_group():
    wide = 3 * compute_normal_quantiles(40)
    narrow = compute_normal_quantiles(4000)
    wide_h = kdelib.select_bandwidth(wide, "sj")
    narrow_h = kdelib.select_bandwidth(narrow, "sj")
    expected = ((1 / 40 + 1 / 4000) / (1 / 40 / wide_h**5 + 1 / 4000 / narrow_h**5)) ** 0.2
    assert compare_samples(wide, narrow).h == approx(expected)


@pytest.mark.slow
def test_overlap_upper_limit_is_one_unless_the_test_rejects():
    rng = np.random.default_rng(4)
    pairs = [compare_samples(*rng.normal(size=(2, 150)), bandwidth=1) for _ in range(40)]
    assert all(pair.overlap_upper == 1 for pair in pairs if pair.p_value > 0.05)


def test_comparison_limits_use_the_band_level():
    values = compute_normal_quantiles(300)
    default = compare_samples(values + 1, values)
    narrow = compare_samples(values + 1, values, band={"level": 0.5})
    assert np.all(narrow.upper - narrow.lower < default.upper - default.lower)
    assert (
        default.overlap_lower < narrow.overlap_lower < narrow.overlap_upper < default.overlap_upper
    )


def test_frequency_weights_equal_repeated_rows():
    values = np.arange(12.0)
    counts = np.random.default_rng(1).integers(5, 12, (2, 12))
    options = {"weights": "w", "weight_type": "frequency", "columns": {"w": counts.ravel()}}
    weighted = compare_samples(values, values, **options)
    repeated = compare_samples(np.repeat(values, counts[1]), np.repeat(values, counts[0]))
    assert get_statistics(weighted) == approx(get_statistics(repeated))
    assert weighted.upper == approx(repeated.upper)


def test_sampling_weights_correct_a_biased_sample():
    unbiased = compute_normal_quantiles(1000)
    biased = 1.3 * compute_normal_quantiles(1000) + 0.7
    weights = np.concatenate(
        [np.ones(1000), stats.norm.pdf(biased) / stats.norm.pdf(biased, 0.7, 1.3)]
    )
    pair = compare_samples(
        biased, unbiased, weights="w", weight_type="sampling", columns={"w": 50 * weights}
    )
    assert pair.overlap > 0.98 and pair.p_value > 0.9 and is_covered(pair, 0)
    assert compare_samples(biased, unbiased).p_value < 1e-20


@pytest.mark.parametrize(("transform", "inverse"), [("log", np.exp), ("logit", stats.logistic.cdf)])
def test_transformed_groups_are_compared_on_the_transformed_scale(transform, inverse):
    rng = np.random.default_rng(2)
    first = rng.normal(0.3, 1, 150)
    second = rng.normal(0, 1.2, 200)
    linear = compare_samples(first, second)
    pair = compare_samples(inverse(first), inverse(second), transform=transform)
    assert [pair.h, *get_statistics(pair)] == approx([linear.h, *get_statistics(linear)])
    assert pair.x == approx(inverse(linear.x))
    jacobian = pair.x * (1 if transform == "log" else 1 - pair.x)
    assert pair.upper * jacobian == approx(linear.upper)


def test_long_tails_do_not_bias_the_overlap():
    values = compute_normal_quantiles(3000)
    pair = compare_samples(np.exp(2.5 * (values + 1)), np.exp(2.5 * values))
    assert pair.overlap == approx(0.617, abs=0.002)
    assert len(pair.x) <= 2050


def test_steep_density_at_zero_and_point_masses_get_notes():
    values = np.concatenate([np.zeros(100), np.exp(2 * compute_normal_quantiles(300))])
    frame = {"x": np.tile(values, 2), "g": np.repeat(["a", "b"], 400)}
    point_mass_note, steepness_note = kdelib.analyse(
        frame, "x", group="g", compare={}
    ).comparison_results.notes
    assert (
        "count point masses" in get_note_facts([point_mass_note])[0]
        and get_note_texts([steepness_note])[0].advice == "try transform: log"
    )
    log_result = kdelib.analyse(frame, "x", group="g", compare={}, transform="log", point_masses=0)
    assert log_result.comparison_results.notes == [point_mass_note]


def test_heaping_does_not_make_the_difference_oscillate():
    """A third of the ages are rounded to the nearest five years."""
    ages = np.round(40 + 10 * compute_normal_quantiles(30_000))
    heaped = [np.where(np.arange(30_000) % 3, x, 5 * np.round(x / 5)) for x in (ages + 4, ages)]
    pair = compare_samples(*heaped, bounds=[None, None])
    assert pair.h == approx(0.75 * 5)
    is_rising = np.diff(pair.difference[np.abs(pair.x - 42) < 25]) > 0
    assert np.count_nonzero(np.diff(is_rising)) == 2


def test_band_reaches_a_distant_bound_without_widening():
    values = 2.5 + compute_normal_quantiles(10)
    pair = compare_samples(values, values, bounds=[0, None], grid={"min": 0})
    unbounded = compare_samples(values, values, bounds=[None, None], grid={"min": 0})
    assert compare_samples(values, values, bounds=[0, None]).x[0] == 0
    assert pair.upper == approx(unbounded.upper)


def test_periodic_comparison_is_rotation_invariant():
    rng = np.random.default_rng(3)
    first = np.degrees(rng.vonmises(0.3, 2, 120))
    second = np.degrees(rng.vonmises(0, 2, 90))
    pair = compare_samples(first, second, period=360)
    rotated = compare_samples(first + 170, second + 170, period=360)
    assert [pair.h, *get_statistics(pair)] == approx(
        [rotated.h, *get_statistics(rotated)], rel=1e-5
    )
    assert (pair.x[0], pair.x[-1]) == (0, 360)
    assert pair.difference[0] == approx(pair.difference[-1])


def test_difference_respects_bounds_and_grid():
    uniform = (np.arange(1000) + 0.5) / 1000
    pair = compare_samples(np.sqrt(uniform), uniform, bounds=[0, 1])
    assert (pair.x[0], pair.x[-1]) == (0, 1)
    assert pair.overlap == approx(0.75, abs=0.004) and is_covered(pair, 2 * pair.x - 1)
    assert compare_samples(
        uniform**2, uniform, grid={"min": 0.2, "max": 0.6, "points": 3}
    ).x == approx([0.2, 0.4, 0.6])


@pytest.mark.parametrize("options", [{}, {"transform": "log", "point_masses": 0}])
def test_point_masses_count_but_are_not_smoothed(options):
    def build_tips(zero_count):
        positive_tips = stats.gamma(5).ppf(
            (np.arange(1000 - zero_count) + 0.5) / (1000 - zero_count)
        )
        return np.concatenate([np.zeros(zero_count), positive_tips])

    pair = compare_samples(build_tips(400), build_tips(100), **options)
    assert pair.overlap == approx(0.7, abs=0.005) and pair.p_value < 1e-20
    assert np.trapezoid(pair.difference, pair.x) == approx(-0.3, abs=0.002)
    assert is_covered(pair, -0.3 * stats.gamma(5).pdf(pair.x))


def test_groups_of_only_point_masses_have_a_test_and_differences_of_shares():
    """With two distinct values, the statistic is Pearson's times the permutation (n - 1) / n."""
    pair = compare_samples(np.repeat([0, 1], [300, 200]), np.repeat([0, 1], [260, 240]))
    assert (pair.h, pair.x.tolist(), pair.overlap) == (0, [0, 1], approx(0.92))
    assert np.abs(pair.difference) == approx([0.08, 0.08])
    pearson = stats.chi2_contingency([[300, 200], [260, 240]], correction=False).pvalue
    assert pair.p_value == approx(pearson, rel=0.05)
    assert get_statistics(compare_samples(np.ones(9), np.ones(9)))[::3] == [1, 1]


def get_pair_initials(result: kdelib.Result):
    return [(pair.group[0], pair.reference[0], pair.by) for pair in result.comparison_results.pairs]


def test_pairs_stay_within_by_and_are_adjusted_together():
    options = {"group": "species", "by": "sex", "groups": {"species": {"order": "name"}}}
    all_pairs = kdelib.analyse(PENGUINS.dropna(), "bill_depth_mm", compare={}, **options)
    assert sorted(get_pair_initials(all_pairs)) == [
        (*initials, sex) for initials in ("CA", "GA", "GC") for sex in ("female", "male")
    ]
    table = all_pairs.comparisons
    assert (
        ",".join(table)
        == "group,reference,by,h,overlap,overlap_lower,overlap_upper,p_value,p_adjusted"
    )
    assert table.p_adjusted.tolist() == adjust_p_values(table.p_value.tolist())
    assert table.p_adjusted.min() == 6 * table.p_value.min()
    with_reference = kdelib.analyse(
        PENGUINS.dropna(), "bill_depth_mm", compare={"reference": "Gentoo"}, **options
    )
    assert sorted(get_pair_initials(with_reference)) == [
        (name, "G", sex) for name in "AC" for sex in ("female", "male")
    ]
    rerun = kdelib.analyse(PENGUINS.dropna(), "bill_depth_mm", compare={}, **options)
    assert pickle.dumps(rerun.comparison_results) == pickle.dumps(all_pairs.comparison_results)


def test_excluded_groups_are_named_in_notes():
    frame = {"x": np.arange(26.0), "g": [*"ab" * 8, *"ccc", *"b" * 7], "by": [*"u" * 19, *"v" * 7]}
    result = kdelib.analyse(frame, "x", group="g", by="by", compare={"reference": "a"})
    assert get_pair_initials(result) == [("b", "a", "u")]
    assert get_note_facts(result.comparison_results.notes) == [
        "not compared, having an effective n below 5: c (u)",
        "not compared, having no group to compare with: b (v)",
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"compare": {}}, "compare needs groups"),
        ({"group": "g", "compare": {"reference": "g1"}}, "no row is in the group 'g1'"),
        ({"group": "one", "compare": {}}, "two groups of at least 5 values"),
        ({"group": "g", "compare": {}}, "limit is 1,000 pairs.* 1,225. Set compare.reference"),
        ({"group": "few", "compare": {}, "grid": {"points": 10**6}}, "limit is 50,000,000 rows"),
    ],
)
def test_invalid_comparisons_raise(options, message):
    rows = np.arange(500)
    with pytest.raises(KdelibError, match=message):
        kdelib.analyse(
            {"x": rows, "g": rows % 50, "few": rows % 20, "one": rows * 0}, "x", **options
        )
