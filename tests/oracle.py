"""A reference estimator by direct summation, from the formulas. It shares no code with kdelib."""

import numpy as np
from scipy.special import ndtr


def _build_compact_kernel(profile):
    return lambda u: np.where(np.abs(u) <= 1, profile(np.minimum(np.abs(u), 1)), 0.0)


KERNEL_FORMULAS = {
    "gaussian": lambda u: np.exp(-(np.clip(u, -50, 50) ** 2) / 2) / np.sqrt(2 * np.pi),
    "epanechnikov": _build_compact_kernel(lambda u: 3 / 4 * (1 - u**2)),
    "biweight": _build_compact_kernel(lambda u: 15 / 16 * (1 - u**2) ** 2),
    "uniform": _build_compact_kernel(lambda u: 0.5 + 0 * u),
    "triangular": _build_compact_kernel(lambda u: 1 - u),
    "triweight": _build_compact_kernel(lambda u: 35 / 32 * (1 - u**2) ** 3),
    "tricube": _build_compact_kernel(lambda u: 70 / 81 * (1 - u**3) ** 3),
    "cosine": _build_compact_kernel(lambda u: np.pi / 4 * np.cos(np.pi * u / 2)),
    "exponential": lambda u: np.exp(-np.abs(u)) / 2,
}


def integrate_kernel(kernel, u):
    """Return the integral up to `u` of the kernel named `kernel`."""
    if kernel == "gaussian":
        return ndtr(u)
    if kernel == "exponential":
        return 0.5 + np.sign(u) * (1 - np.exp(-np.abs(u))) / 2
    nodes, weights = np.polynomial.legendre.leggauss(10)
    half_width = np.clip(u, -1, 1) / 2
    kernel_values = KERNEL_FORMULAS[kernel](half_width[..., None] * (1 + nodes))
    return 0.5 + half_width * (kernel_values @ weights)


def compute_density(values, kernel, h, x, weights=None):
    """Return Σ w k((X - x) / h) / (h Σ w) at each `x`, over the `values` X."""
    values = np.asarray(values, float)
    formula = KERNEL_FORMULAS[kernel]
    return np.array([np.average(formula((values - point) / h), weights=weights) / h for point in x])


def compute_cdf(values, kernel, h, x, weights=None):
    """Return the integral of `compute_density` up to each `x`."""
    return np.array(
        [np.average(integrate_kernel(kernel, (point - values) / h), weights=weights) for point in x]
    )
