"""The bandwidth selectors (`SELECTORS`), and the limits and fallbacks that apply to all of them.

Each selector's function returns a Gaussian h in units of `stats.unit`, or None if its equation has
no root. Its docstring is its entry in docs/reference.md. The constants are the published ones, as
R's `bw.nrd0`, `bw.nrd` and `bw.SJ` round them. `step_ratio` is smaller where roots may be closer.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from kdelib.core.arrays import MIN_NORMAL_FLOAT, Floats
from kdelib.core.bandwidths.functionals import SQRT_2, SelectorStatistics
from kdelib.core.kernels import GAUSSIAN_PEAK, Kernel
from kdelib.core.preprocessing.point_masses import Threshold, find_spikes
from kdelib.core.samples.sample import Sample, cache_on_sample
from kdelib.core.samples.spread import estimate_rounding_step
from kdelib.errors import SelectorError, get_registry_entry
from kdelib.notes import (
    BandwidthRaised,
    Note,
    SelectorFellBack,
    SelectorIgnoredPointMasses,
    SelectorUsedSd,
)

MIN_CONTINUOUS_VALUE_COUNT = 10
"""With fewer values besides its point masses, data is discrete, and the rounding step limits h."""


def _select_silverman(stats: SelectorStatistics) -> float:
    """Silverman's rule of thumb, R's `bw.nrd0`."""
    return float(0.9 * min(stats.sd, stats.iqr / 1.34) * stats.n**-0.2)


def _select_scott(stats: SelectorStatistics) -> float:
    """Scott's rule with a robust scale, R's `bw.nrd`."""
    return 1.06 / 0.9 * _select_silverman(stats)


def _select_sj(stats: SelectorStatistics) -> float | None:
    """Sheather and Jones's solve-the-equation plug-in, R's `bw.SJ`."""
    second_roughness = stats.estimate_functional(2, 1.24 * stats.n ** (-1 / 7))
    pilot_factor = 1.357 * (second_roughness / _estimate_third_roughness(stats)) ** (1 / 7)

    def update_h(h: float) -> float:
        return stats.compute_optimal_h(stats.estimate_functional(2, pilot_factor * h ** (5 / 7)))

    return stats.solve_fixed_point(update_h, step_ratio=2)


def _select_dpi(stats: SelectorStatistics) -> float:
    """The two-stage direct plug-in, R's `bw.SJ(method = "dpi")`."""
    pilot_h = (2.394 / (stats.n * _estimate_third_roughness(stats))) ** (1 / 7)
    return stats.compute_optimal_h(stats.estimate_functional(2, pilot_h))


def _estimate_third_roughness(stats: SelectorStatistics) -> float:
    """Estimate R(f‴) with a normal reference pilot."""
    return stats.estimate_functional(3, 1.23 * stats.n ** (-1 / 9))


def _select_lscv(stats: SelectorStatistics) -> float:
    """Least-squares cross-validation: the largest local minimum."""

    def update_h(h: float) -> float:
        # The derivative of ∫f² - (2/n) Σ f₋ᵢ(Xᵢ) is 0 where h³ times `difference` equals φ(0).
        cross_term = stats.n * stats.compute_roughness(1, h / SQRT_2)
        difference = cross_term - (stats.n - 1) * stats.compute_roughness(1, h)
        return float((GAUSSIAN_PEAK / max(difference, MIN_NORMAL_FLOAT)) ** (1 / 3))

    h = stats.solve_fixed_point(update_h, step_ratio=2**0.25)
    if h is None or h < stats.min_h:
        raise SelectorError(
            "lscv has no local minimum for this data, above any rounding step: its criterion "
            "keeps falling, as it does with many ties",
            "Use sj, or a number",
        )
    return h


def _select_isj(stats: SelectorStatistics) -> float | None:
    """Botev, Grotowski and Kroese's improved Sheather-Jones, with no normal reference."""

    def update_h(h: float) -> float:
        # Each derivative's roughness gives the optimal pilot bandwidth for the next lower order.
        roughness = stats.compute_roughness(7, h)
        for order in range(6, 1, -1):
            moment = math.prod(range(1, 2 * order, 2)) * GAUSSIAN_PEAK
            ratio = 2 / 3 * (1 + 2 ** -(order + 0.5)) * moment / (stats.n * roughness)
            roughness = stats.compute_roughness(order, ratio ** (1 / (2 * order + 3)))
        return stats.compute_optimal_h(roughness)

    return stats.solve_fixed_point(update_h, step_ratio=SQRT_2)


class Selector(NamedTuple):
    """A registry entry for a bandwidth selector."""

    name: str
    function: Callable[[SelectorStatistics], float | None]
    title: str
    """Its name in captions and methods text."""
    citation_key: str
    """Its BibTeX key."""
    ignores_point_masses: bool = True


SELECTORS = {
    selector.name: selector
    for selector in (
        Selector(
            "silverman",
            _select_silverman,
            "Silverman's rule of thumb",
            "silverman1986",
            ignores_point_masses=False,
        ),
        Selector(
            "scott", _select_scott, "Scott's rule of thumb", "scott1992", ignores_point_masses=False
        ),
        Selector("sj", _select_sj, "the Sheather-Jones method", "sheather1991"),
        Selector("dpi", _select_dpi, "the direct plug-in method", "sheather1991"),
        Selector("lscv", _select_lscv, "least-squares cross-validation", "bowman1984"),
        Selector("isj", _select_isj, "the improved Sheather-Jones method", "botev2010"),
    )
}


class BandwidthSelection(NamedTuple):
    """A bandwidth `h`, with a note for each fallback that was applied."""

    h: float
    notes: tuple[Note, ...]


def run_selector(
    sample: Sample,
    name: str,
    kernel: Kernel,
    period: float | None = None,
    inverse_transform: Callable[[Floats], Floats] = np.asarray,
) -> BandwidthSelection:
    """Return the bandwidth that selector `name` gives for `kernel`, in the units of `sample`.

    With `period`, the values lie on a circle, in [0, `period`). `inverse_transform` maps them
    back to data units, for the notes. Raise `SelectorError` if no bandwidth can be selected.
    """
    name = get_registry_entry("bandwidth selector", name, SELECTORS).name
    stats, point_masses = _get_selector_inputs(sample, name, period)
    notes: list[Note] = []
    if stats.iqr == math.inf:
        notes.append(SelectorUsedSd(name))
    if len(point_masses):
        locations = tuple(inverse_transform(point_masses).tolist())
        notes.append(SelectorIgnoredPointMasses(name, 1 - stats.n / sample.n_effective, locations))
    gaussian_h = _compute_gaussian_h(sample, name, period)
    if gaussian_h is None:
        gaussian_h = _select_silverman(stats)
        notes.append(SelectorFellBack(name))
    h = min(gaussian_h, stats.max_h) * stats.unit * kernel.canonical_factor
    step = estimate_rounding_step(sample.unwrap_circle(period))
    min_h = step / 2 / kernel.sd
    if h < min_h:
        h = min_h
        notes.append(BandwidthRaised(name, step))
    return BandwidthSelection(h, tuple(notes))


@cache_on_sample
def _compute_gaussian_h(sample: Sample, name: str, period: float | None) -> float | None:
    """Return the Gaussian bandwidth of selector `name`, cached on `sample` for all kernels."""
    stats, _ = _get_selector_inputs(sample, name, period)
    return SELECTORS[name].function(stats)


def _get_selector_inputs(
    sample: Sample, name: str, period: float | None
) -> tuple[SelectorStatistics, Floats]:
    """Return the statistics for selector `name`, and the point masses that they exclude."""
    try:
        full_stats = _compute_full_statistics(sample, period)
    except SelectorError as error:
        raise SelectorError(
            f"{name} cannot choose a bandwidth, because {error}", "Give the bandwidth as a number"
        ) from None
    if SELECTORS[name].ignores_point_masses and (inputs := _exclude_point_masses(sample, period)):
        return inputs
    return full_stats, np.empty(0)


@cache_on_sample
def _compute_full_statistics(sample: Sample, period: float | None) -> SelectorStatistics:
    return SelectorStatistics.from_sample(sample, period)


@cache_on_sample
def _exclude_point_masses(
    sample: Sample, period: float | None
) -> tuple[SelectorStatistics, Floats] | None:
    """Return the continuous part's statistics and the point masses; None if there is no split.

    A selector would otherwise shrink h to resolve the point masses, and undersmooth the rest.
    """
    sample = sample.unwrap_circle(period)
    # Ten rows, and ten times each neighbour, exceed the chance ties of rounded data. Requiring
    # √n rows as well excludes the minor heaping of a large sample.
    indices = find_spikes(sample, [Threshold(0, 10)], max(10, math.sqrt(sample.n_effective)))
    if len(indices) and len(sample.values) - len(indices) >= MIN_CONTINUOUS_VALUE_COUNT:
        with suppress(SelectorError):
            stats = SelectorStatistics.from_sample(sample.drop_values(indices), period)
            point_masses = sample.values[indices]
            return stats, point_masses % period if period else point_masses
    return None
