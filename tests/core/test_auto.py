import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import kdelib
from scripts.bench.accuracy import compute_error_ratios, estimate_with_kdelib
from scripts.bench.densities import HELD_OUT, MARRON_WAND, SKEWED_OR_BOUNDED

from datasets import DATA_DIRECTORY, RIVER_LENGTHS, WAITING_TIMES, compute_normal_quantiles

pytestmark = pytest.mark.filterwarnings("ignore::kdelib.KdelibWarning")
GENERATORS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "lognormal": lambda rng, n: rng.lognormal(0, 2, n),
    "Cauchy": lambda rng, n: rng.standard_cauchy(n),
    "counts": lambda rng, n: rng.poisson(2, n).astype(float),
    "rounded": lambda rng, n: rng.gamma(3, size=n).round(1),
    "zeros": lambda rng, n: rng.exponential(size=n) * (rng.random(n) < 0.6),
    "U": lambda rng, n: rng.beta(0.4, 0.4, n),
    "clusters": lambda rng, n: rng.normal(size=n) + 1e6 * rng.integers(3, size=n),
}
sample_strategy = st.builds(
    lambda distribution, n, seed: GENERATORS[distribution](np.random.default_rng(seed), n),
    st.sampled_from(sorted(GENERATORS)),
    st.sampled_from([1, 2, 3, 8, 30, 400, 3000]),
    st.integers(0, 1000),
)


def compute_area(estimate):
    return np.trapezoid(estimate.density, estimate.x)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("densities", "max_mean_ratio"),
    [(MARRON_WAND, 0.6), (SKEWED_OR_BOUNDED, 0.4), (HELD_OUT, 0.65)],
)
def test_auto_is_more_accurate_than_sj(densities, max_mean_ratio):
    ratios = [
        compute_error_ratios(density, 2000, 8, [estimate_with_kdelib])[0]
        for density in densities.values()
    ]
    assert stats.gmean(ratios) < max_mean_ratio
    assert max(ratios) < 1.4


@pytest.mark.slow
@given(sample_strategy, st.sampled_from([1, 0.3, 5]))
def test_auto_is_a_probability_distribution(values, adjust):
    estimate = pickle.loads(pickle.dumps(kdelib.kde(values, adjust=adjust)))
    assert estimate.density.min() >= 0
    assert compute_area(estimate) + sum(estimate.point_masses.values()) == pytest.approx(
        1, abs=1e-4
    )
    bin_areas = np.diff(estimate.x) * (estimate.density[1:] + estimate.density[:-1]) / 2
    masses = sum(mass * (estimate.x[1:] >= value) for value, mass in estimate.point_masses.items())
    assert np.cumsum(bin_areas) + masses == pytest.approx(estimate.cdf[1:], abs=1e-4)
    lower, upper = estimate.band()
    table = estimate.to_frame()
    heights = table["share" if "share" in table else "density"]
    assert np.all((lower >= 0) & (lower <= heights) & (heights <= upper))


@pytest.mark.slow
@given(sample_strategy, st.sampled_from([1 / 2.54, 1e-9, 1e12]))
def test_auto_is_affine_equivariant_and_order_invariant(values, unit_factor):
    baseline = kdelib.kde(values, bounds=(None, None))
    rescaled = kdelib.kde(
        (values[::-1] + 32) * unit_factor, x=(baseline.x + 32) * unit_factor, bounds=(None, None)
    )
    # An end may be a jump, which rounding error can cross.
    assert rescaled.density[1:-1] * unit_factor == pytest.approx(
        baseline.density[1:-1], abs=1e-4 * baseline.density.max()
    )
    assert rescaled.h == pytest.approx(baseline.h * unit_factor, rel=1e-4)


@given(sample_strategy, st.booleans())
def test_quantiles_invert_the_cdf(values, is_capped):
    if is_capped:
        values = np.minimum(values, np.quantile(values, 0.8))
    p = np.linspace(0.01, 0.99, 23)
    quantiles = kdelib.kde(values).quantile(p)
    offsets = 1e-12 * np.abs(quantiles) + 1e-300
    assert np.all(kdelib.kde(values, x=quantiles + offsets).cdf >= p - 1e-9)
    assert np.all(kdelib.kde(values, x=quantiles - offsets).cdf <= p + 1e-9)


def test_frequency_weights_equal_repeated_rows():
    values, counts = np.unique(WAITING_TIMES, return_counts=True)
    weighted = kdelib.kde(values, weights=counts, weight_type="frequency")
    assert weighted.to_frame(band=True).equals(kdelib.kde(WAITING_TIMES).to_frame(band=True))


def test_sampling_weights_correct_a_biased_sample():
    values = np.random.default_rng(1).normal(0.7, 1, 20_000)
    x = np.linspace(-2, 2, 9)
    estimate = kdelib.kde(values, x=x, weights=np.exp(-0.7 * values), weight_type="sampling")
    assert estimate.density == pytest.approx(stats.norm.pdf(x), abs=0.01)


@pytest.mark.parametrize(
    ("values", "bounds"),
    [
        (stats.expon.ppf(np.linspace(0.001, 0.999, 300)), (0, np.inf)),
        (np.linspace(0.001, 0.999, 300), (0, 1)),
        (np.linspace(0.1, 99.9, 300), (0, 100)),
        (WAITING_TIMES, (-np.inf, np.inf)),
        (0.5 + compute_normal_quantiles(300) / 5.8, (-np.inf, np.inf)),
    ],
)
def test_natural_bounds_are_detected_where_mass_is_near_them(values, bounds):
    assert kdelib.kde(values).bounds == bounds
    assert kdelib.kde(values, bounds=(None, None)).bounds == (-np.inf, np.inf)


def test_each_choice_can_be_overridden():
    values = np.append(np.zeros(300), np.random.default_rng(2).lognormal(0, 1.5, 700))
    automatic = kdelib.kde(values)
    assert automatic.choices == ["bounded below at 0", "smoothed on a logarithmic scale"]
    assert automatic.point_masses == {0: 0.3}
    overridden = kdelib.kde(values, bounds=(None, None), transform="linear", point_masses=[])
    assert (overridden.choices, overridden.point_masses) == ([], {})
    assert compute_area(overridden) == pytest.approx(1, abs=1e-4)
    assert overridden.x[0] < 0


def test_adjust_multiplies_the_bandwidth():
    baseline = kdelib.kde(WAITING_TIMES)
    finer = kdelib.kde(WAITING_TIMES, adjust=0.25)
    assert finer.h == pytest.approx(baseline.h / 4)
    assert len(baseline.modes) == 2 < len(finer.modes)


@pytest.mark.parametrize("n", [2000, 200_000])
@pytest.mark.parametrize("distribution", ["lognormal", "Cauchy"])
def test_long_tails_have_no_spurious_modes(distribution, n):
    assert len(kdelib.kde(GENERATORS[distribution](np.random.default_rng(3), n)).modes) == 1


def test_heaped_ages_give_a_unimodal_estimate():
    rng = np.random.default_rng(4)
    steps = rng.choice([1, 5, 10], 50_000, p=[0.6, 0.25, 0.15])
    estimate = kdelib.kde((rng.normal(60, 12, 50_000) / steps).round() * steps)
    assert estimate.choices == ["smoothed across heaps of rounded values"]
    assert (len(estimate.modes), estimate.point_masses) == (1, {})
    assert estimate.density == pytest.approx(stats.norm.pdf(estimate.x, 60, 12), abs=0.001)


def test_repeated_measurements_give_a_unimodal_estimate():
    rng = np.random.default_rng(5)
    assert len(kdelib.kde(rng.normal(size=200).repeat(rng.integers(3, 15, 200))).modes) == 1


@pytest.mark.parametrize("outlier", [1e4, 1e12, 1e30])
def test_an_outlier_does_not_oversmooth_the_other_values(outlier):
    x = np.linspace(-3, 3, 13)
    estimate = kdelib.kde([*compute_normal_quantiles(2000), outlier], x=x)
    assert estimate.density == pytest.approx(stats.norm.pdf(x), abs=0.004)


@pytest.mark.parametrize(
    ("values", "masses"),
    [([7], {7: 1}), ([7] * 9, {7: 1}), ([0] * 30 + [1] * 10, {0: 0.75, 1: 0.25})],
)
def test_degenerate_data_is_all_point_masses(values, masses):
    estimate = kdelib.kde(values)
    assert (estimate.point_masses, estimate.h, list(estimate.modes)) == (masses, 0, values[:1])
    assert (estimate.density.max(), estimate.cdf[-1], estimate.quantile(0.5)) == (0, 1, values[0])


def test_a_constant_is_rejected_if_point_masses_is_empty():
    with pytest.raises(kdelib.KdelibError, match="every value is 7"):
        kdelib.kde([7, 7], point_masses=[])


def test_log_transform_equals_auto_on_the_logarithms():
    log_estimate = kdelib.kde(
        np.log(RIVER_LENGTHS + np.linspace(0, 0.5, len(RIVER_LENGTHS))), transform="linear"
    )
    estimate = kdelib.kde(
        RIVER_LENGTHS + np.linspace(0, 0.5, len(RIVER_LENGTHS)),
        x=np.exp(log_estimate.x),
        transform="log",
    )
    assert estimate.density * estimate.x == pytest.approx(log_estimate.density, abs=1e-9)


def test_real_samples_have_no_spurious_spikes():
    departure_times = pd.to_datetime(
        pd.read_csv(DATA_DIRECTORY / "flights.csv").departure, format="%H:%M"
    ).dt
    hours = kdelib.kde(departure_times.hour + departure_times.minute / 60, period=24)
    assert hours.modes[hours.modes > 6.5] == pytest.approx([7.7, 16.4], abs=0.5)
    assert hours.density.max() < 0.085
    small_group = pd.read_csv(DATA_DIRECTORY / "penguins.csv").query(
        "species == 'Chinstrap' and sex == 'female'"
    )
    (bills,) = kdelib.analyse(small_group, "bill_length_mm").curves
    assert (bills.fit.choices, list(bills.modes)) == ((), [pytest.approx(46.2, abs=0.5)])
    assert max(bills.peaks.ripples.values()) < bills.density.max() / 3


def test_heaped_hours_are_not_spread_into_empty_hours():
    hourly_rates = [0] * 6 + [550, 350, 450] + [300] * 8 + [500] + [300] * 4 + [0] * 2
    counts = np.random.default_rng(6).poisson(hourly_rates * 7)
    estimate = kdelib.kde((np.arange(168) / 24).repeat(counts), period=7, x=np.arange(7) + 2 / 24)
    assert estimate.density.max() < 0.03
