"""Tail probabilities and critical values of the t, F and weighted chi-square distributions.

NumPy has none of them, and importing `scipy.special` would double the start-up time.
"""

import math
from functools import lru_cache
from statistics import NormalDist

import numpy as np

from kdelib.core.arrays import MIN_NORMAL_FLOAT, Floats

MIN_ASYMPTOTIC_DEGREES_OF_FREEDOM = 1000
"""From here on, the expansion of the t quantile is within 1e-10 up to a level of 0.9999."""
MAX_DEGREES_OF_FREEDOM = 1e7
"""More would change a tail probability by less than the rounding error of `math.lgamma`."""


@lru_cache(maxsize=1024, typed=True)
def compute_t_critical_value(level: float, degrees_of_freedom: float) -> float:
    """Return the t with P(|T| < t) = `level` for Student's T; the normal z for infinity."""
    nu = degrees_of_freedom
    z = NormalDist().inv_cdf((1 + level) / 2)
    # Fisher's expansion never overestimates, so Newton's method converges from below.
    t = z + (z**3 + z) / (4 * nu)
    if nu >= MIN_ASYMPTOTIC_DEGREES_OF_FREEDOM:
        second_term = (5 * z**5 + 16 * z**3 + 3 * z) / 96
        third_term = (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384
        return t + second_term / nu**2 + third_term / nu**3
    peak_density = math.exp(math.lgamma((nu + 1) / 2) - math.lgamma(nu / 2))
    peak_density /= math.sqrt(nu * math.pi)
    while True:
        density = peak_density * (1 + t * t / nu) ** (-(nu + 1) / 2)
        step = (level - _compute_t_central_probability(t, nu)) / (2 * density)
        t += step
        if step < 1e-9 * t:
            return t


def _compute_t_central_probability(t: float, degrees_of_freedom: float) -> float:
    """Return P(|T| < `t`), which is a finite series for integer `degrees_of_freedom`."""
    if not isinstance(degrees_of_freedom, int):
        return 1 - compute_t_tail(t, degrees_of_freedom)
    angle = math.atan(t / math.sqrt(degrees_of_freedom))
    parity = degrees_of_freedom % 2
    powers = np.arange(2 + parity, degrees_of_freedom - 1, 2)
    terms = np.cumprod((powers - 1) / powers * math.cos(angle) ** 2)
    series = math.sin(angle) * (1 + float(terms.sum())) if degrees_of_freedom > 1 else 0.0
    return 2 / math.pi * (angle + math.cos(angle) * series) if parity else series


def compute_t_tail(t: float, degrees_of_freedom: float) -> float:
    """Return P(|T| > |`t`|) for Student's T; for a standard normal T at infinity."""
    if math.isinf(degrees_of_freedom):
        return 2 * NormalDist().cdf(-abs(t))
    return compute_f_tail(t * t, 1, degrees_of_freedom)


def compute_f_tail(f: float, numerator_degrees: float, denominator_degrees: float) -> float:
    """Return P(F > `f`) for Snedecor's F with these degrees of freedom, which may be fractional."""
    a = min(denominator_degrees, MAX_DEGREES_OF_FREEDOM) / 2
    b = numerator_degrees / 2
    odds = b * f / a
    if odds <= 0 or math.isinf(odds):
        return float(odds <= 0)
    # The tail is the incomplete beta function I_x(a, b) at x = 1 / (1 + odds).
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    factor = math.exp(b * math.log(odds) - (a + b) * math.log1p(odds) - log_beta)
    if odds > (b + 1) / (a + 1):
        return factor / a / _evaluate_beta_fraction(1 / (1 + odds), a, b)
    return 1 - factor / b / _evaluate_beta_fraction(odds / (1 + odds), b, a)


def _evaluate_beta_fraction(x: float, a: float, b: float) -> float:
    """Return the continued fraction 1 + d₁/(1 + d₂/(1 + ...)) of I_x(a, b), by Lentz's method."""
    value = 1.0
    numerator_ratio = 1.0
    denominator_ratio = 0.0
    for index in range(1, 10_000):
        m = index // 2
        term = -(a + m) * (a + b + m) if index % 2 else m * (b - m)
        term *= x / ((a + index - 1) * (a + index))
        denominator_ratio = 1 / (1 + term * denominator_ratio or MIN_NORMAL_FLOAT)
        numerator_ratio = 1 + term / numerator_ratio or MIN_NORMAL_FLOAT
        change = numerator_ratio * denominator_ratio
        value *= change
        if index % 2 and abs(change - 1) < 1e-14:
            break
    return value


def compute_chi_square_tail(weights: Floats, x: float) -> float:
    """Return P(Σ wᵢZᵢ² > `x`) for standard normal Zᵢ and `weights` wᵢ whose maximum is 1.

    This is the saddlepoint approximation (Kuonen 1999), which is accurate far into the tail.
    """
    if x < 1e-9:
        return 1.0
    # The function is convex, so Newton's method converges to the saddlepoint s from above.
    s = max((1 - 1 / x) / 2, 0.0)
    step = 1.0
    second_derivative = 1.0
    while step * math.sqrt(second_derivative) > 1e-10 and step > 1e-15:
        terms = weights / (1 - 2 * s * weights)
        second_derivative = 2 * float(np.square(terms).sum())
        step = (float(terms.sum()) - x) / second_derivative
        s -= step
    u = s * math.sqrt(second_derivative)
    if abs(u) < 1e-3:  # At the mean the formula is 0/0, and its limit is a sixth of the skewness.
        z = u + 8 * float((terms**3).sum()) / second_derivative**1.5 / 6
    else:
        w = math.copysign(math.sqrt(2 * s * x + float(np.log1p(-2 * s * weights).sum())), s)
        z = w + math.log(u / w) / w
    return math.erfc(z / math.sqrt(2)) / 2


def compute_log_binomial(first_count: float, second_count: float) -> float:
    """Return ln of the number of ways to divide rows into groups of these two sizes."""
    log_total = math.lgamma(first_count + second_count + 1)
    return log_total - math.lgamma(first_count + 1) - math.lgamma(second_count + 1)
