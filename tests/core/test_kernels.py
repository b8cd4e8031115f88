import numpy as np
import pytest
from scipy.integrate import quad

from kdelib.core.kernels import CDF_ORDER, KERNELS

import oracle


@pytest.mark.slow
@pytest.mark.parametrize("name", KERNELS)
def test_kernel_matches_reference_formula(name):
    u = np.linspace(-40, 40, 8001)
    assert KERNELS[name](u) == pytest.approx(oracle.KERNEL_FORMULAS[name](u), rel=0, abs=4e-15)
    assert KERNELS[name](u, CDF_ORDER) == pytest.approx(
        oracle.integrate_kernel(name, u), rel=0, abs=4e-15
    )


@pytest.mark.parametrize("name", KERNELS)
def test_kernel_constants_match_numerical_integrals(name):
    kernel = KERNELS[name]
    formula = oracle.KERNEL_FORMULAS[name]
    integrands = (formula, lambda u: u**2 * formula(u), lambda u: formula(u) ** 2)
    actual = [
        2 * quad(integrand, 0, kernel.profile.truncation_radius)[0] for integrand in integrands
    ]
    assert actual == pytest.approx([1, kernel.variance, kernel.roughness], rel=1e-10)
