import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import kdelib
from kdelib.core.estimators.fitting import fit_groups
from kdelib.core.estimators.spec import EstimatorSpec
from kdelib.core.inference.bands import compute_band_limits, compute_path_length
from kdelib.core.kernels import KERNELS
from kdelib.core.scales import Scale
from scripts.band_coverage import SCENARIOS, Scenario, simulate_coverage
from scripts.bench.densities import wrap_distribution

from datasets import SETOSA_PETAL_WIDTHS, WAITING_TIMES

ignore_notes = pytest.mark.filterwarnings("ignore::kdelib.KdelibWarning")


@pytest.mark.slow
@ignore_notes
@pytest.mark.parametrize("name", ["sj: mixture on 48..88", "sj: exponential on 0..3, bounds"])
def test_bands_have_nominal_coverage(name):
    simultaneous, pointwise = simulate_coverage(SCENARIOS[name], 272, sample_count=200)
    assert 0.92 <= simultaneous <= 0.995
    assert 0.93 <= pointwise <= 0.97


@pytest.mark.slow
@ignore_notes
@pytest.mark.parametrize(
    ("name", "n"),
    [
        ("auto: normal rounded to 0.25, on -3..3", 50_000),
        ("auto: normal rounded to 0.5, on -3..3", 2000),
        ("auto: exponential on 0..5", 2000),
        ("auto: gamma 2 with 36% zeros, on 0..7", 2000),
        ("auto: lognormal (σ = 1.5) on 0.03..30", 2000),
        ("auto: two distant clusters, on -3..3", 2000),
    ],
)
def test_default_band_covers_rounded_skewed_and_clustered_data(name, n):
    simultaneous, pointwise = simulate_coverage(SCENARIOS[name], n, sample_count=150)
    assert simultaneous >= 0.9
    # On rounded data the band is the union of two, for the density and for its mean in each step.
    assert 0.92 <= pointwise <= (0.995 if "rounded" in name else 0.985)


@pytest.mark.slow
@ignore_notes
@pytest.mark.parametrize("bandwidth", [None, "sj"])
def test_bands_have_nominal_coverage_with_informative_sampling_weights(bandwidth):
    rng = np.random.default_rng(3)
    x = np.linspace(-2, 2, 41)
    true_density = np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi)
    coverage_masks = []
    for _ in range(200):
        values = rng.normal(size=1500)
        inclusion_probability = 0.1 + 0.9 / (1 + np.exp(-3 * values))
        is_sampled = rng.random(1500) < inclusion_probability
        sample = kdelib.Sample(
            values[is_sampled], 1 / inclusion_probability[is_sampled], "sampling"
        )
        lower, upper = kdelib.kde(sample, None, bandwidth, x).band(type="pointwise")
        coverage_masks.append((lower <= true_density) & (true_density <= upper))
    assert 0.93 <= np.mean(coverage_masks) <= 0.98
    assert np.mean(coverage_masks, axis=0).min() >= 0.88


@pytest.mark.slow
@ignore_notes
@given(
    kernel=st.sampled_from(sorted(KERNELS)),
    log_h=st.floats(-1.5, 2),
    bounds=st.sampled_from([None, (43, None), (43, 96)]),
    transform=st.sampled_from([None, "log"]),
)
def test_bands_are_nested_and_never_negative(kernel, log_h, bounds, transform):
    estimate = kdelib.kde(
        WAITING_TIMES, kernel, 10**log_h, np.arange(-5, 120), bounds=bounds, transform=transform
    )
    lower, upper = estimate.band()
    pointwise_lower, pointwise_upper = estimate.band(type="pointwise")
    assert np.all((lower >= 0) & (lower <= pointwise_lower))
    assert np.all((pointwise_lower <= pointwise_upper) & (pointwise_upper <= upper))
    assert np.array_equal(estimate.band(), (lower, upper))


@pytest.mark.parametrize(
    ("values", "h", "message"),
    [(WAITING_TIMES, 10, "too large for the band"), (SETOSA_PETAL_WIDTHS, 0.01, "rounding step")],
)
def test_band_warns_when_coverage_is_unreliable(values, h, message):
    with pytest.warns(kdelib.KdelibWarning, match=message):
        kdelib.kde(values, bandwidth=h).band()


@pytest.mark.slow
@ignore_notes
@pytest.mark.parametrize("density", [stats.expon(), stats.halfnorm()])
def test_auto_band_covers_rounded_data_at_a_bound(density):
    truth = Scenario(wrap_distribution(density), (0, 3), {"discrete": False}, step=0.25)
    assert simulate_coverage(truth, 50_000, sample_count=20)[0] >= 0.9


@ignore_notes
def test_each_bound_in_the_window_lengthens_the_path():
    values = np.linspace(0, 1, 200)

    def compute_length(bounds):
        (fit,) = fit_groups(
            [kdelib.Sample(values)],
            EstimatorSpec("gaussian", 0.1),
            Scale.from_options(bounds, None, None),
        )
        return compute_path_length(fit, np.array([0.0, 1.0]))

    lengths = [compute_length(bounds) for bounds in (None, (0, None), (0, 1), (-1, 2))]
    assert lengths == pytest.approx(10 * np.sqrt(55 / 54) + np.array([0, 1.5, 3, 0]))


def test_band_of_rounded_data_widens_by_the_slope_at_a_bound():
    step = 0.25
    values = step * np.arange(80)
    counts = np.round(1e9 * np.diff(stats.expon.cdf([0, *(values + step / 2)])))
    sample = kdelib.Sample(values, counts, "frequency")
    scale = Scale.from_options((0, None), None, None)
    (fit,) = fit_groups([sample], EstimatorSpec("gaussian", 0.4), scale, point_masses=[])
    # At z = 0 standard errors, only the allowance for rounding has a width.
    centre, lower, upper = compute_band_limits(fit, np.array([0.0, 1.0]), z=0)
    assert upper[0] - centre[0] == pytest.approx(centre[0] - lower[0], rel=1e-4)
    # A quarter of a step times a slope of 1 to 2, and nothing from 2 bandwidths inside.
    assert step / 4 < upper[0] - centre[0] < step / 2
    assert upper[1] - lower[1] < 1e-6


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "auto: normal rounded to 0.75, on -3..3",
        "auto: the same, rounded to 0.5",
        "sj: normal rounded to 0.5, on -3..3",
        "sj: exponential rounded to 0.5, bounds",
    ],
)
@ignore_notes
def test_band_covers_the_step_means_of_coarsely_rounded_data(name):
    assert simulate_coverage(SCENARIOS[name], 50_000, sample_count=20)[0] >= 0.9


@ignore_notes
@pytest.mark.parametrize("bandwidth", [None, "sj"])
def test_band_of_coarsely_rounded_data_states_its_target(bandwidth):
    steps = np.arange(-6, 7)
    shares = np.diff(stats.norm.cdf(0.75 * np.arange(-6.5, 7)))
    counts = np.ceil(1e6 * shares)
    estimate = kdelib.kde(
        0.75 * steps, None, bandwidth, 0.75 * steps, weights=counts, weight_type="frequency"
    )
    with pytest.warns(kdelib.KdelibWarning, match="mean density over each rounding step of 0.75"):
        lower, upper = estimate.band()
    assert np.all((lower <= shares / 0.75) & (shares / 0.75 <= upper))
    assert np.max(upper - lower) < 0.05
