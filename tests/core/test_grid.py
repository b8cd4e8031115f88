import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kdelib
from kdelib.core.kernels import KERNELS

from datasets import WAITING_TIMES, compute_normal_quantiles

pytestmark = pytest.mark.filterwarnings("ignore:.*of the curve's mass lies")


def compute_area(estimate):
    assert np.all(np.diff(estimate.x) > 0)
    return np.trapezoid(estimate.density, estimate.x)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(
    ("values", "bandwidth"),
    [
        ([*compute_normal_quantiles(500), 9999], "silverman"),
        ([1, 2, 1e12], 1),
        (WAITING_TIMES, 0.02),
        (compute_normal_quantiles(320), 1e-4),
        (kdelib.Sample(*np.random.default_rng(15).lognormal(0, 2.7, (2, 3000)), "sampling"), 0.05),
        (WAITING_TIMES, 0.5),
        (WAITING_TIMES + 1.7e12, "sj"),
        ([5], 1e-3),
        (np.random.default_rng(0).standard_cauchy(20_000), "sj"),
    ],
)
def test_the_automatic_grid_has_area_one(kernel, values, bandwidth):
    assert compute_area(kdelib.kde(values, kernel, bandwidth)) == pytest.approx(1, abs=0.005)


@given(
    values=st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=150),
    kernel=st.sampled_from(sorted(KERNELS)),
    log_h=st.floats(-4, 7),
)
def test_the_automatic_grid_has_area_one_for_any_data(values, kernel, log_h):
    assert compute_area(kdelib.kde(values, kernel, 10**log_h)) == pytest.approx(1, abs=0.005)


def test_a_grid_above_the_point_limit_is_rejected():
    with pytest.raises(kdelib.KdelibError, match=r"too small for an automatic grid.*grid\.points"):
        kdelib.kde(np.arange(100_000), bandwidth=1e-3)
