"""The rows of statistics.csv: statistics of each group's sample, and of its curves."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kdelib.analysis.censoring import count_censored, estimate_unobserved_fractions
from kdelib.analysis.curves import Curve, Curves, get_confidence_level
from kdelib.analysis.empirical import QUARTILES, estimate_mean_and_sd
from kdelib.analysis.groups import Groups
from kdelib.config.settings import Settings
from kdelib.core.inference.statistics import SampleStatistics
from kdelib.core.scales import Scale
from kdelib.errors import KdelibError

VARIABLE_FIELDS = {
    "mean": ("value", "lower", "upper"),
    "quantile": ("value", "lower", "upper"),
    "share_below": ("at",),
    "point_mass": ("at",),
    "unobserved_below": ("at",),
    "unobserved_above": ("at",),
    "mode": ("at",),
    "ripple": ("at",),
    "hdr": ("lower", "upper"),
}
"""Statistic → the fields of its row that are values of the variable."""


class Statistic(NamedTuple):
    """A row of statistics.csv. `estimate` is None for a statistic of the sample itself."""

    statistic: str
    at: float | None
    value: float | None
    lower: float | None = None
    upper: float | None = None
    estimate: str | None = None
    group: str | None = None
    by: str | None = None

    @property
    def variable_fields(self) -> tuple[str, ...]:
        """The fields that are values of the variable, and therefore dates if it is a date."""
        return VARIABLE_FIELDS.get(self.statistic, ())


def compute_statistics(
    groups: Groups, estimates: Sequence[Curves], settings: Settings
) -> list[Statistic]:
    """Return the rows of statistics.csv, ordered by group."""
    level = get_confidence_level(settings)
    configured_masses = groups.scale.wrap(np.array(settings.data.point_masses or [], float))
    all_curves = (curve for curves in estimates for curve in curves.estimated.values())
    fitted_masses = (x for curve in all_curves for x in curve.point_masses)
    # Any group's point mass gets a row in every group, since a fraction of 0 is a result too.
    point_masses = sorted({*configured_masses.tolist(), *fitted_masses})
    rows = []
    for key, size in groups.sizes.items():
        group_rows = [Statistic("n", None, size.n)]
        if settings.data.cluster or settings.data.autocorrelated:
            unit_count = groups.samples[key].design.unit_count if key in groups.samples else 0
            group_rows.append(Statistic("n_clusters", None, unit_count))
        if settings.data.censored or settings.data.censored_codes or groups.is_censored:
            group_rows.append(
                Statistic("n_censored", None, count_censored(groups.samples.get(key)))
            )
        if key in groups.samples:
            statistics = SampleStatistics(groups.scale.wrap_sample(groups.samples[key]), level)
            group_rows += _build_sample_rows(statistics, groups.scale, settings)
            for x in point_masses:
                fraction = statistics.estimate_fraction_equal(x)
                group_rows.append(Statistic("point_mass", x, *fraction))
        for curves in estimates:
            if key in curves.estimated:
                group_rows += _build_curve_rows(curves.estimated[key], settings.statistics.hdr)
        rows += [row._replace(group=key.group, by=key.by) for row in group_rows]
    return rows


def _build_sample_rows(
    statistics: SampleStatistics, scale: Scale, settings: Settings
) -> Iterator[Statistic]:
    mean, sd = estimate_mean_and_sd(statistics, scale)
    yield Statistic("mean", None, *mean)
    yield Statistic("sd", None, *sd)
    # Periodic quantiles depend on the origin, so only the requested ones are reported.
    default_probabilities = () if scale.period else QUARTILES
    for p in sorted({*settings.statistics.quantiles, *default_probabilities}):
        yield Statistic("quantile", p, *statistics.estimate_quantile(p))
    for x in sorted(set(settings.statistics.below)):
        if scale.period and not scale.bounds[0] <= x <= scale.bounds[1]:
            raise KdelibError(
                f"statistics.below: {x:g} is outside the period. Give a number from "
                f"{scale.bounds[0]:g} to {scale.bounds[1]:g}."
            )
        yield Statistic("share_below", x, *statistics.estimate_fraction_below(x))
    for side, x, fraction in estimate_unobserved_fractions(statistics):
        yield Statistic(f"unobserved_{side}", x, *fraction)


def _build_curve_rows(curve: Curve, hdr_levels: Sequence[float]) -> Iterator[Statistic]:
    for name, peaks in (("mode", curve.modes), ("ripple", curve.peaks.ripples)):
        for x, density in sorted(peaks.items()):
            yield Statistic(name, x, density, estimate=curve.estimator.name)
    for level in dict.fromkeys(hdr_levels):
        if not curve.get_hdr(level):
            yield Statistic("hdr", level, None, estimate=curve.estimator.name)
        for lower, upper in curve.get_hdr(level):
            yield Statistic("hdr", level, None, lower, upper, estimate=curve.estimator.name)
