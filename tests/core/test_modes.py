import numpy as np
import pytest

import kdelib
from kdelib.core.kernels import KERNELS

from datasets import (
    GALAXY_VELOCITIES,
    RIVER_LENGTHS,
    WAITING_TIMES,
    compute_normal_quantiles,
    geyser,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*of the curve's mass lies")


def test_geyser_modes_are_independent_of_the_grid():
    assert kdelib.kde(WAITING_TIMES, "gaussian", x=[0, 1]).modes == pytest.approx(
        [53.22, 80.07], abs=0.005
    )


@pytest.mark.parametrize("kernel", KERNELS)
def test_isolated_values_are_the_modes(kernel):
    assert kdelib.kde([0, 100, 100, 1e4], kernel, 1).modes == pytest.approx([0, 100, 1e4], abs=1e-5)


@pytest.mark.parametrize("kernel", KERNELS)
def test_mode_count_matches_a_fine_grid(kernel):
    estimate = kdelib.kde(WAITING_TIMES, kernel, 1.3, np.linspace(40, 100, 60_007))
    slopes = np.sign(np.diff(estimate.density).round(14))
    assert len(estimate.modes) == np.sum(np.diff(slopes[slopes != 0]) < 0)


@pytest.mark.parametrize(("kernel", "expected"), [("uniform", 0.5), ("triangular", 0.5)])
def test_plateau_is_one_mode_at_its_midpoint(kernel, expected):
    assert kdelib.kde([0, 1], kernel, 2).modes == pytest.approx([expected], abs=1e-5)


def test_mode_can_be_at_a_bound():
    assert kdelib.kde([0.1, 0.2, 0.5], bandwidth=1, bounds=(0, None)).modes == pytest.approx(
        [0], abs=1e-4
    )


def test_log_transform_gives_modes_of_the_log_scale_density():
    estimate = kdelib.kde(
        RIVER_LENGTHS, bandwidth=0.4, x=np.arange(100, 900, 0.01), transform="log"
    )
    log_scale_density = estimate.density * estimate.x
    assert estimate.modes == pytest.approx([estimate.x[log_scale_density.argmax()]], abs=0.01)


def test_critical_bandwidths_of_the_galaxies():
    bandwidths = [kdelib.critical_bandwidth(GALAXY_VELOCITIES, modes) for modes in (1, 2, 3)]
    assert bandwidths == pytest.approx([3046, 2500, 936], abs=0.5)
    assert kdelib.critical_bandwidth([0, 2]) == pytest.approx(1, rel=1e-4)
    with pytest.raises(kdelib.KdelibError, match="distinct values"):
        kdelib.critical_bandwidth([0, 2], 2)
    with pytest.raises(kdelib.KdelibError, match="No bandwidth gives more"):
        kdelib.critical_bandwidth([0.3, 0.1 + 0.2, 1], 2)


def test_sizer_finds_both_geyser_modes():
    (slopes,) = kdelib.sizer(geyser.duration, [0, 1.6, 1.97, 2.4, 4, 4.9], [0.3]).slopes
    assert np.array_equal(slopes, [np.nan, 1, 0, -1, 1, -1], equal_nan=True)


@pytest.mark.slow
def test_sizer_rarely_finds_a_slope_in_uniform_data():
    rng = np.random.default_rng(4)
    maps = [kdelib.sizer(rng.random(1000), bandwidths=0.05, bounds=(0, 1)) for _ in range(150)]
    assert 0.005 <= np.mean([sizer_map.slopes.any() for sizer_map in maps]) <= 0.1


def test_sizer_selects_default_points_and_bandwidths():
    sizer_map = kdelib.sizer([*compute_normal_quantiles(2000), 9999])
    assert sizer_map.x[-1] < 4
    assert sizer_map.slopes.shape == (len(sizer_map.bandwidths), len(sizer_map.x))
    assert np.nanmax(sizer_map.slopes * np.sign(sizer_map.x)) == 0


def test_sizer_returns_positive_zero_for_a_non_significant_slope():
    """The estimated slope is slightly positive at x = -0.05, and slightly negative at 0.05."""
    (slopes,) = kdelib.sizer(compute_normal_quantiles(200), [-0.05, 0.05], [0.5]).slopes
    assert slopes.tolist() == [0, 0]
    assert not np.signbit(slopes).any()
