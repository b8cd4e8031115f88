"""The public functions on one sample. Each takes raw values or a prepared `Sample`."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kdelib.api.estimate import Estimate
from kdelib.core.arrays import Floats
from kdelib.core.bandwidths.selectors import run_selector
from kdelib.core.estimators.fitting import fit_groups
from kdelib.core.estimators.spec import AUTO, EstimatorSpec
from kdelib.core.inference.modes import compute_critical_bandwidth
from kdelib.core.inference.sizer import (
    SIZER_POINT_COUNT,
    SizerMap,
    build_bandwidth_grid,
    compute_sizer_map,
)
from kdelib.core.kernels import get_kernel
from kdelib.core.samples.observations import convert_to_floats
from kdelib.core.samples.sample import Sample
from kdelib.core.samples.spread import compute_inlier_range
from kdelib.core.scales import Scale
from kdelib.core.validation import Bounds, validate_positive_number
from kdelib.errors import KdelibError, emit_warnings, quote_value
from kdelib.notes import build_missing_value_notes
from kdelib.text.notes import format_notes


def kde(
    values: ArrayLike | Sample,
    kernel: str | None = None,
    bandwidth: float | str | None = None,
    x: ArrayLike | None = None,
    *,
    adjust: float = 1,
    bounds: Bounds | None = None,
    transform: str | None = None,
    cofactor: float | None = None,
    period: float | None = None,
    weights: ArrayLike | None = None,
    weight_type: str | None = None,
    cluster: Iterable[Any] | None = None,
    strata: Iterable[Any] | None = None,
    autocorrelated: bool = False,
    point_masses: ArrayLike | None = None,
    discrete: bool | None = None,
) -> Estimate:
    """Estimate a density: with `auto`, or the exact kernel sum if a kernel or bandwidth is named.

    Args:
        values: A 1-D sequence of numbers, or a `Sample`. Missing values are left out.
        kernel: A kernel's name; "gaussian" if only the bandwidth is given.
        bandwidth: h (the Gaussian's sd, a compact kernel's half-width) or a selector's name; "sj"
            if only the kernel is given.
        x: The points to evaluate at; by default chosen from the data.
        adjust: Multiplies the bandwidth.
        bounds: The variable's (lower, upper) bounds, with None for an open end. By default
            `auto` detects natural bounds.
        transform: Smooth the "log", the "logit" between the bounds, the "asinh" or the "linear"
            values themselves. h is on that scale, and the density is still per unit of x.
        cofactor: The c of asinh(x / c); by default chosen from the data.
        period: The length after which the variable wraps, such as 360.
        weights: A weight for each value.
        weight_type: "frequency" or "sampling". Required with weights.
        cluster, strata, autocorrelated: As for `Sample`. They widen the band.
        point_masses: Values to report as shares, and not smooth. By default `auto` finds them.
        discrete: True reports each value's share as `point_masses`, and smooths nothing. By default
            `auto` decides.

    Returns:
        The `Estimate`. Each of its notes is also issued as a `KdelibWarning`.

    >>> kde(np.random.default_rng(1).exponential(size=500)).choices
    ['bounded below at 0']
    >>> kde([3, 4, 6], "triangular", 2, x=[4]).density
    array([0.25])
    """
    points = None if x is None else _convert_finite_numbers(x, "points x", min_count=1)
    masses = (
        None
        if point_masses is None
        else _convert_finite_numbers(point_masses, "point_masses").tolist()
    )
    estimator = _build_estimator_spec(kernel, bandwidth, adjust)
    sample = _prepare_sample(
        values,
        weights=weights,
        weight_type=weight_type,
        cluster=cluster,
        strata=strata,
        autocorrelated=autocorrelated,
    )
    scale = _build_scale(sample, bounds, transform, cofactor, period)
    if discrete not in (None, True, False):
        raise KdelibError(f"discrete must be True, False or None; got {quote_value(discrete)}.")
    (fit,) = fit_groups([sample], estimator, scale, masses, discrete)
    if isinstance(fit, KdelibError):
        raise fit
    estimate = Estimate(sample, estimator.kernel, fit, points)
    emit_warnings(estimate.notes)
    return estimate


def select_bandwidth(
    values: ArrayLike | Sample,
    selector: str = "sj",
    kernel: str = "gaussian",
    *,
    transform: str | None = None,
    cofactor: float | None = None,
    period: float | None = None,
) -> float:
    """Return the bandwidth h that `selector` gives for `kernel`, on the smoothed scale.

    Args:
        values: A 1-D sequence of numbers, or a `Sample`.
        selector: "silverman", "scott", "sj", "dpi", "lscv" or "isj".
        kernel: The kernel's name.
        transform: As for `kde`.
        cofactor: As for `kde`.
        period: As for `kde`.

    >>> round(select_bandwidth([1, 2, 4, 8, 9.5], "silverman"), 3)
    2.423
    """
    sample = _prepare_sample(values)
    scale = _build_scale(sample, None, transform, cofactor, period)
    h, notes = run_selector(
        scale.transform_sample(sample), selector, get_kernel(kernel), scale.period, scale.to_x
    )
    emit_warnings(format_notes([*build_missing_value_notes(sample.n_missing), *notes], scale))
    return h


def critical_bandwidth(
    values: ArrayLike | Sample,
    modes: int = 1,
    *,
    bounds: Bounds | None = None,
    transform: str | None = None,
    cofactor: float | None = None,
    period: float | None = None,
) -> float:
    """Return the smallest Gaussian bandwidth whose estimate has at most `modes` modes.

    Args:
        values: A 1-D sequence of numbers, or a `Sample`.
        modes: The maximum number of modes, at least 1.
        bounds: As for `kde`.
        transform: As for `kde`.
        cofactor: As for `kde`.
        period: As for `kde`.

    >>> round(critical_bandwidth([0, 2]), 2)
    1.0
    """
    sample = _prepare_sample(values)
    scale = _build_scale(sample, bounds, transform, cofactor, period)
    emit_warnings(format_notes(build_missing_value_notes(sample.n_missing), scale))
    return compute_critical_bandwidth(scale.transform_sample(sample), modes, scale)


def sizer(
    values: ArrayLike | Sample,
    x: ArrayLike | None = None,
    bandwidths: ArrayLike | None = None,
    *,
    level: float = 0.95,
    bounds: Bounds | None = None,
    transform: str | None = None,
    cofactor: float | None = None,
    period: float | None = None,
) -> SizerMap:
    """Test where the Gaussian estimate rises or falls, at each bandwidth: a SiZer map.

    Args:
        values: A 1-D sequence of numbers, or a `Sample`.
        x: The points to test at; by default they span the data.
        bandwidths: The values of h; by default from clearly too small to clearly too large.
        level: The confidence level, which holds along all of x for each h.
        bounds: As for `kde`.
        transform: As for `kde`.
        cofactor: As for `kde`.
        period: As for `kde`.

    Returns:
        An object with the arrays `x`, `bandwidths` and `slopes`. `slopes` has a row for each
        bandwidth and a column for each x, and is 1 where the estimate rises, -1 where it falls, 0
        where neither is significant, and NaN where there is too little data.

    >>> sizer(np.linspace(0, 1, 200), x=[0, 0.5, 1], bandwidths=[0.1]).slopes.tolist()
    [[1.0, 0.0, -1.0]]
    """
    sample = _prepare_sample(values)
    scale = _build_scale(sample, bounds, transform, cofactor, period)
    emit_warnings(format_notes(build_missing_value_notes(sample.n_missing), scale))
    y_sample = scale.transform_sample(sample)
    if x is None:
        lower, upper = scale.bounds if scale.period else compute_inlier_range(y_sample)
        points = scale.to_x_clipped(np.linspace(lower, upper, SIZER_POINT_COUNT))
    else:
        points = _convert_finite_numbers(x, "points x", min_count=1)
    if bandwidths is None:
        bandwidth_grid = build_bandwidth_grid(y_sample, scale)
    else:
        bandwidth_grid = np.array(
            [validate_positive_number("bandwidth", h) for h in np.ravel(bandwidths).tolist()]
        )
    return compute_sizer_map(y_sample, scale, points, bandwidth_grid, level)


def _build_estimator_spec(
    kernel: str | None, bandwidth: float | str | None, adjust: float
) -> EstimatorSpec:
    is_auto = kernel is not None and str(kernel).strip().lower() == AUTO
    if bandwidth is None and (is_auto or kernel is None):
        return EstimatorSpec(adjust=adjust)
    if is_auto:
        raise KdelibError("auto chooses its own bandwidth. Use adjust, or name a kernel.")
    name = get_kernel("gaussian" if kernel is None else kernel).name
    return EstimatorSpec(name, "sj" if bandwidth is None else bandwidth, adjust)


def _build_scale(
    sample: Sample,
    bounds: Bounds | None,
    transform: str | None,
    cofactor: float | None,
    period: float | None,
) -> Scale:
    if period is not None:
        validate_positive_number("period", period)
    return Scale.from_options(bounds, transform, period, cofactor=cofactor).fit_to_samples([sample])


def _prepare_sample(values: ArrayLike | Sample, **options: Any) -> Sample:
    if not isinstance(values, Sample):
        return Sample(values, **options)
    if any(option is not None and option is not False for option in options.values()):
        raise KdelibError(
            "A Sample has its own weights and design. Give them to Sample, or give raw values."
        )
    return values


def _convert_finite_numbers(numbers: ArrayLike, description: str, min_count: int = 0) -> Floats:
    floats = convert_to_floats(np.atleast_1d(numbers), description).copy()
    if len(floats) < min_count or not np.isfinite(floats).all():
        expected = f"{min_count} or more finite numbers" if min_count else "finite numbers"
        raise KdelibError(f"The {description} must be {expected}.")
    return floats
