import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kdelib
from kdelib.core.kernels import KERNELS

import oracle
from datasets import RIVER_LENGTHS

parametrize_kernels = pytest.mark.parametrize("kernel", KERNELS)
VALUES = np.array([2, 2.03, 2.4, 2.41, 3.1])


@pytest.mark.slow
@parametrize_kernels
@pytest.mark.parametrize("h", [0.05, 0.937, 7.313, 111.717])
def test_reflection_is_the_sum_over_all_mirror_images(kernel, h):
    shifts = 2.6 * np.arange(-np.ceil(16 * h) - 2, np.ceil(16 * h) + 3)[:, None]
    images = np.append(VALUES + shifts, 4 - VALUES + shifts)
    x = np.linspace(2, 3.3, 8)
    copy_count = len(images) / len(VALUES)
    estimate = kdelib.kde(VALUES, kernel, h, x, bounds=(2, 3.3))
    expected = copy_count * oracle.compute_density(images, kernel, h, x)
    expected_cdf = copy_count * oracle.compute_cdf(images, kernel, h, x)
    assert estimate.density == pytest.approx(expected, rel=0, abs=1e-12 * expected.max())
    assert estimate.cdf == pytest.approx(expected_cdf - expected_cdf[0], abs=1e-10)


@parametrize_kernels
@pytest.mark.parametrize("h", [0.1, 1, 1e4, 1e100])
def test_evenly_spaced_values_between_bounds_give_a_flat_density(kernel, h):
    x = [-0.1, 0, 0.3, 1, 1.1]
    estimate = kdelib.kde((np.arange(200) + 0.5) / 200, kernel, h, x, bounds=(0, 1))
    assert estimate.density == pytest.approx([0, 1, 1, 1, 0], abs=5e-4)
    assert estimate.cdf == pytest.approx([0, 0, 0.3, 1, 1], abs=5e-4)


@pytest.mark.filterwarnings("ignore::kdelib.KdelibWarning")
@given(
    kernel=st.sampled_from(sorted(KERNELS)),
    log_h=st.floats(-2, 0.3),
    bounds=st.sampled_from([None, (2, None), (None, 3.1), (1.5, 3.2), (0, 4)]),
    transform=st.sampled_from([None, "log"]),
)
def test_the_cdf_is_the_integral_of_the_density(kernel, log_h, bounds, transform):
    estimate = kdelib.kde(VALUES, kernel, 10**log_h, bounds=bounds, transform=transform)
    bin_areas = np.diff(estimate.x) * (estimate.density[1:] + estimate.density[:-1]) / 2
    assert np.cumsum(bin_areas) == pytest.approx(estimate.cdf[1:], abs=0.02)
    assert bin_areas.sum() == pytest.approx(1, abs=0.005)


def test_the_log_transform_has_its_jacobian():
    x = np.array([200, 500, 3000])
    estimate = kdelib.kde(RIVER_LENGTHS, bandwidth=0.2, x=x, transform="log")
    assert estimate.density == pytest.approx(
        oracle.compute_density(np.log(RIVER_LENGTHS), "gaussian", 0.2, np.log(x)) / x
    )
    assert kdelib.kde(RIVER_LENGTHS, "gaussian", transform="log").h == kdelib.select_bandwidth(
        np.log(RIVER_LENGTHS)
    )


@pytest.mark.parametrize("options", [{"bounds": (0, None)}, {"transform": "log"}])
def test_rivers_have_no_mass_below_zero(options):
    estimate = kdelib.kde(RIVER_LENGTHS, bandwidth="scott", x=[-100, -1e-9, 0, 1e7], **options)
    assert list(estimate.cdf) == [0, 0, 0, 1]
    assert not estimate.density[:2].any()
    assert not kdelib.kde(RIVER_LENGTHS, "gaussian", x=estimate.x, **options).band()[1][:2].any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"transform": "log"}, "row 3: 0 has no natural logarithm"),
        ({"bounds": (0, 4)}, "row 4: 5.0 is outside"),
        ({"bounds": (4, 0)}, "low below high"),
        ({"transform": "sqrt"}, "not a transform"),
        ({"transform": "logit", "bounds": (-1, 5)}, "row 4: 5 has no logit"),
        ({"transform": "logit"}, r"row 3: 0 has no logit"),
        ({"transform": "logit", "bounds": (0, None)}, "needs two bounds"),
        ({"period": 6, "transform": "log"}, "cannot go with"),
        ({"period": 6, "bounds": (0, 5)}, "that far apart"),
        ({"period": 0}, "0 is not a valid period"),
    ],
)
def test_data_outside_the_scale_is_rejected(options, message):
    with pytest.raises(kdelib.KdelibError, match=message):
        kdelib.kde(kdelib.Sample([1, None, 0, 5, 2]), bandwidth=1, **options)


def test_logit_smooths_the_log_odds_between_the_bounds():
    x = np.array([1.2, 2.4, 3.9])
    log_odds = np.log((VALUES - 1) / (4 - VALUES))
    y = np.log((x - 1) / (4 - x))
    estimate = kdelib.kde(VALUES, bandwidth=0.7, x=x, bounds=(1, 4), transform="logit")
    jacobian = 1 / (x - 1) + 1 / (4 - x)
    assert estimate.density == pytest.approx(
        oracle.compute_density(log_odds, "gaussian", 0.7, y) * jacobian
    )
    assert estimate.cdf == pytest.approx(oracle.compute_cdf(log_odds, "gaussian", 0.7, y))


@pytest.mark.slow
@parametrize_kernels
@pytest.mark.parametrize("h", [0.05, 0.937, 7.313, 111.717])
def test_a_period_sums_over_all_cycles(kernel, h):
    shifts = 1.3 * np.arange(-np.ceil(32 * h) - 4, np.ceil(32 * h) + 5)[:, None]
    x = np.linspace(0, 1.3, 8)
    images = (VALUES + shifts).ravel()
    estimate = kdelib.kde(VALUES, kernel, h, x, period=1.3)
    expected = len(shifts) * oracle.compute_density(images, kernel, h, x)
    expected_cdf = len(shifts) * oracle.compute_cdf(images, kernel, h, x)
    assert estimate.density == pytest.approx(expected, rel=0, abs=1e-11 * expected.max())
    assert estimate.cdf == pytest.approx(expected_cdf - expected_cdf[0], abs=1e-9)


@parametrize_kernels
def test_a_peak_across_the_period_boundary_counts_once(kernel):
    estimate = kdelib.kde([359.5], kernel, 4, period=360)
    assert estimate.modes == pytest.approx([359.5], abs=1e-4)
    assert np.trapezoid(estimate.density, estimate.x) == pytest.approx(1, abs=0.003)


def test_bounds_select_the_tabulated_cycle():
    estimate = kdelib.kde([350, 355, 0], bandwidth=10, period=360, bounds=(-180, 180))
    assert (estimate.x[0], estimate.x[-1]) == (-180, 180)
    assert estimate.modes == pytest.approx([-5], abs=1e-3)


def test_a_point_mass_may_lie_outside_the_domain_of_the_log():
    with pytest.warns(kdelib.KdelibWarning, match="25% at 0"):
        estimate = kdelib.kde(
            [0, 1, 2, 4], "gaussian", 0.5, [0, 2], transform="log", point_masses=0
        )
    assert estimate.cdf == pytest.approx([0.25, 0.625])
