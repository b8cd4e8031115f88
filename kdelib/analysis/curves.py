"""One estimator's curve for each group, with its table, band, modes and notes."""

from collections.abc import Collection, Iterable, Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kdelib.analysis.groups import GroupKey, Groups
from kdelib.config.settings import BandConfig, Settings
from kdelib.core.arrays import Floats, Interval
from kdelib.core.estimators.density import MixedDistribution
from kdelib.core.estimators.fitting import fit_groups, replace_sample
from kdelib.core.estimators.grid import (
    DensityTable,
    EmptyWindowError,
    Grid,
    GridEvaluation,
    build_window_notes,
)
from kdelib.core.estimators.quantiles import compute_highest_density_region
from kdelib.core.estimators.spec import EstimatorSpec
from kdelib.core.inference.bands import build_band_notes, compute_confidence_band
from kdelib.core.inference.discrete import ShareTable, compute_share_limits
from kdelib.core.inference.modes import Peaks, compute_significance_mask
from kdelib.core.preprocessing.point_masses import get_large_group_mask
from kdelib.core.preprocessing.rounding import dequantize_sample
from kdelib.core.preprocessing.tails import Tails, measure_tails
from kdelib.core.samples.sample import Sample
from kdelib.core.samples.spread import compute_inlier_range
from kdelib.errors import EstimationError, KdelibError
from kdelib.notes import (
    CurveEndsEarly,
    EmptyGroup,
    EstimationFailed,
    ModesNotCounted,
    Note,
    build_missing_value_notes,
)

MIN_DISPLAYED_HEIGHT = 0.002
"""As a fraction of the curve's peak. Lower tails are outside the display range."""
MAX_RIPPLE_COUNT = 100
"""A long tail has a ripple at each outlier, so only the highest are listed."""


class PeakSummary(NamedTuple):
    """The local maxima of a curve on the drawing scale, or of the shares of discrete data."""

    peak_count: int | None
    """None if there are too many to count."""
    modes: dict[float, float]
    """x → density, for the highest peak and the other significant ones."""
    ripples: dict[float, float]
    """x → density, for the highest non-significant peaks. x is accurate to a fraction of h."""


@dataclass(eq=False)
class Curve:
    """One group's fit and its density at `x`. Each costly part is computed on first use."""

    estimator: EstimatorSpec
    key: GroupKey
    fit: MixedDistribution
    x: Floats
    density: Floats
    display_range: Interval
    """The x range that a figure should show, which excludes flat tails and far outliers."""
    band_config: BandConfig | None
    fit_notes: tuple[Note, ...]
    """The part of `notes` that needs no further computation."""
    shares: ShareTable | None = None
    """For discrete data: the group's share of each value that any group has."""
    _hdr_by_level: dict[float, list[Interval]] = field(default_factory=dict, init=False)

    @property
    def h(self) -> float:
        """The bandwidth, or a typical one if it varies; 0 if nothing is smoothed."""
        return self.fit.h

    @property
    def kernel_sd(self) -> float:
        """The standard deviation of the kernel at `h`."""
        return self.fit.continuous_density.kernel_sd if self.fit.continuous_density else 0.0

    @property
    def bounds(self) -> Interval:
        """The bounds of the estimate, whether configured or detected."""
        return self.fit.bounds

    @property
    def point_masses(self) -> dict[float, float]:
        """Value → probability."""
        return self.fit.point_masses

    @property
    def tails(self) -> Tails:
        """The probability beyond the ends of the curve, if censoring ends it."""
        return self.fit.tails

    @cached_property
    def band(self) -> tuple[Floats, ...]:
        """The lower and upper confidence limits at `x`; empty if no band is configured."""
        if not (config := self.band_config):
            return ()
        return compute_confidence_band(self.fit, self.x, config.level, config.type)

    @cached_property
    def cdf(self) -> Floats:
        """P(X <= x) at each of `x`, including the point masses."""
        return self.fit.compute_cdf(self.x)

    @property
    def mass(self) -> float:
        """The exact probability inside the table's window."""
        return float(self.cdf[-1] - self.cdf[0] + self.point_masses.get(self.x[0], 0))

    @property
    def table(self) -> DensityTable | ShareTable:
        """The columns of the curve's output table."""
        if shares := self.shares:
            is_inside = (shares.x >= self.x[0]) & (shares.x <= self.x[-1])
            return shares.select_rows(np.flatnonzero(is_inside))
        return DensityTable(self.x, self.density, self.cdf, *self.band)

    @cached_property
    def peaks(self) -> PeakSummary:
        """The peak count, the modes and the ripples."""
        if ModesNotCounted() in self.notes:
            return PeakSummary(None, {}, {})
        return _classify_peaks(self.fit)

    @property
    def modes(self) -> dict[float, float]:
        """x → density, for the highest peak and the other significant ones."""
        return self.peaks.modes

    @cached_property
    def notes(self) -> tuple[Note, ...]:
        """The notes on the fit, its table, its band and its modes."""
        notes = list(self.fit_notes)
        if self.band_config:
            notes += build_band_notes(self.fit)
        try:
            if self.fit.continuous_density:
                self.fit.continuous_density.build_scan_points()
        except KdelibError:
            notes.append(ModesNotCounted())
        return tuple(notes)

    def get_hdr(self, level: float) -> list[Interval]:
        """Return the intervals of the highest-density region that has probability `level`."""
        if level not in self._hdr_by_level:
            self._hdr_by_level[level] = compute_highest_density_region(self.fit, level)
        return self._hdr_by_level[level]

    def precompute(self, hdr_levels: Iterable[float]) -> None:
        """Compute every lazy part now, so that a saved copy includes it."""
        for name in ("cdf", "band", "notes", "peaks"):
            getattr(self, name)
        for level in hdr_levels:
            self.get_hdr(level)


@dataclass(frozen=True)
class Curves:
    """One estimator's curves, by group."""

    estimator: EstimatorSpec
    estimated: dict[GroupKey, Curve]
    failures: dict[GroupKey, Note]
    """The reason for each group that has no curve."""

    @property
    def is_discrete(self) -> bool:
        """Whether the curves are the shares of discrete data."""
        return any(curve.shares for curve in self.estimated.values())

    def get_notes(self, key: GroupKey) -> tuple[Note, ...]:
        """Return the notes on the curve of group `key`, or the reason that it has no curve."""
        return self.estimated[key].notes if key in self.estimated else (self.failures[key],)

    def replace_samples(self, samples: Mapping[GroupKey, Sample]) -> "Curves":
        """Return a copy whose fits refer to `samples`. A group that is absent has no rows.

        Saved without rows, the curves are small at any n. Restoring the rows fits nothing.
        """
        estimated = {key: copy(curve) for key, curve in self.estimated.items()}
        for key, curve in estimated.items():
            curve.fit = replace_sample(curve.fit, samples.get(key))
        return replace(self, estimated=estimated)


def get_grid(settings: Settings) -> Grid:
    """Return `settings.grid` as a core `Grid`."""
    return Grid(settings.grid.min, settings.grid.max, settings.grid.points)


def get_confidence_level(settings: Settings) -> float:
    """Return the level of all the analysis's confidence limits: `band.level`, or its default."""
    return (settings.band or BandConfig()).level


def estimate_curves(groups: Groups, estimator: EstimatorSpec, settings: Settings) -> Curves:
    """Estimate each group with `estimator`, recording failures. Raise the first if all fail."""
    grid = get_grid(settings)
    tabulations: dict[GroupKey, GridEvaluation] = {}
    errors: dict[GroupKey, EstimationError] = {}
    samples = list(groups.samples.values())
    fits = fit_groups(
        samples, estimator, groups.scale, settings.data.point_masses, settings.data.discrete
    )
    for key, fit in zip(groups.samples, fits, strict=True):
        if isinstance(fit, EstimationError):
            errors[key] = fit
            continue
        try:
            tabulations[key] = grid.tabulate(fit)
        except EmptyWindowError as error:
            errors[key] = error
    if not tabulations:
        raise next(iter(errors.values()))
    window = _compute_common_window(tabulations.values())
    large_group_mask = get_large_group_mask(
        [tabulation.fit.continuous_sample for tabulation in tabulations.values()]
    )
    fitted = (fit for fit in fits if isinstance(fit, MixedDistribution))
    values = np.array(sorted({x for fit in fitted for x in fit.point_masses}))
    curves = {}
    for (key, tabulation), is_large in zip(tabulations.items(), large_group_mask, strict=True):
        # Every table covers the common window, so that no curve or band ends early.
        widened = grid.widen_evaluation(tabulation, window)
        display_range = (
            _compute_display_range(tabulation) if is_large else _compute_data_range(tabulation)
        )
        notes = (
            *build_missing_value_notes(groups.sizes[key].n_missing),
            *widened.fit.notes,
            *build_window_notes(*widened),
            *_build_tail_notes(widened.fit.tails, groups.samples[key]),
        )
        fit, x, density, _ = widened
        curves[key] = Curve(estimator, key, fit, x, density, display_range, settings.band, notes)
        if fit.is_discrete:
            curves[key].shares = _tabulate_shares(fit, groups.samples[key], values, settings.band)
    failures = {
        key: _build_failure_note(errors.get(key)) for key in groups.sizes if key not in curves
    }
    return Curves(estimator, curves, failures)


def _tabulate_shares(
    fit: MixedDistribution, sample: Sample, values: Floats, band: BandConfig | None
) -> ShareTable:
    sample = fit.scale.wrap_sample(sample)
    values = values[fit.tails.contains(values)]
    limits = compute_share_limits(sample, values, band.level, band.type) if band else ()
    return ShareTable(values, fit.get_shares(values), fit.compute_cdf(values), *limits)


def _build_tail_notes(tails: Tails, sample: Sample) -> list[Note]:
    """Return a note for each end at which the curve omits observed values."""
    unobserved = measure_tails(sample, sample.observed_range) if tails.ends else tails
    return [
        CurveEndsEarly(side, tails.get_limit(side), probability)
        for side, _, probability in tails.ends
        if probability > getattr(unobserved, side) + 1e-12
    ]


def _build_failure_note(error: EstimationError | None) -> Note:
    return EstimationFailed(error.cause, error.remedy) if error else EmptyGroup()


def _classify_peaks(fit: MixedDistribution) -> PeakSummary:
    if fit.is_discrete:
        significance = fit.find_discrete_peaks()
        modes = {x: fit.point_masses[x] for x in significance if significance[x]}
        ripples = {x: fit.point_masses[x] for x in significance if not significance[x]}
        return PeakSummary(len(significance), modes, ripples)
    if not (fit.continuous_density and fit.continuous_sample):
        return PeakSummary(0, {}, {})
    peaks = Peaks(fit.continuous_density, fit.continuous_density.build_scan_points())
    if not len(peaks):
        return PeakSummary(0, {}, {})
    order = np.argsort(peaks.y)
    sample = dequantize_sample(fit.continuous_sample, fit.scale)
    is_mode = compute_significance_mask(sample, peaks.y[order], peaks.heights[order])
    # A density that rises towards a censored tail may have its peak anywhere in that tail.
    end_y = fit.scale.to_y([x for _, x, _ in fit.tails.ends])
    is_inside = (np.abs(peaks.y[order, None] - end_y) > fit.continuous_density.kernel_sd / 4).all(1)
    order = order[is_inside]
    is_mode = is_mode[is_inside]
    ripple_indices = order[~is_mode]
    height_order = np.argsort(-peaks.heights[ripple_indices], kind="stable")
    ripple_y = np.sort(peaks.y[ripple_indices[height_order[:MAX_RIPPLE_COUNT]]])
    mode_y = np.sort(peaks.refine_locations(order[is_mode]))
    x = fit.scale.to_x_clipped(np.append(mode_y, ripple_y))
    points = list(zip(x.tolist(), fit.compute_density(x).tolist(), strict=True))
    return PeakSummary(len(order), dict(points[: len(mode_y)]), dict(points[len(mode_y) :]))


def _compute_common_window(tabulations: Collection[GridEvaluation]) -> Interval:
    """Return the x range that covers all of `tabulations`."""
    has_continuous_part = any(tabulation.fit.continuous_density for tabulation in tabulations)
    endpoints: list[float] = []
    for tabulation in tabulations:
        # Beside a continuous curve, a group that has only point masses needs no margin.
        if has_continuous_part and not tabulation.fit.continuous_density:
            endpoints.extend(_compute_data_range(tabulation))
        else:
            endpoints.extend(tabulation.x[[0, -1]])
    return min(endpoints), max(endpoints)


def _compute_data_range(tabulation: GridEvaluation) -> Interval:
    """Return the group's minimum and maximum, clipped to the table's window."""
    sample = tabulation.fit.continuous_sample
    values = [*tabulation.fit.point_masses, *(sample.values[[0, -1]] if sample else ())]
    lower, upper = np.clip([min(values), max(values)], tabulation.x[0], tabulation.x[-1]).tolist()
    return lower, upper


def _compute_display_range(tabulation: GridEvaluation) -> Interval:
    """Return the x range of the point masses and of the curve without flat tails or outliers."""
    fit = tabulation.fit
    scale = fit.scale
    domain_mask = replace(scale, bounds=fit.bounds).contains(tabulation.x)
    x = tabulation.x[domain_mask]
    if len(x) < 2:
        return tabulation.x[0], tabulation.x[-1]
    if scale.period or not (fit.continuous_density and fit.continuous_sample):
        return x[0], x[-1]
    y = scale.to_y(x)
    heights = tabulation.density[domain_mask] * scale.get_jacobian(x)
    data_lower, data_upper = compute_inlier_range(scale.transform_sample(fit.continuous_sample))
    is_near_data = (y >= data_lower - fit.continuous_density.plot_radius) & (
        y <= data_upper + fit.continuous_density.plot_radius
    )
    is_inside_data = (y > data_lower) & (y < data_upper)
    is_high = heights >= MIN_DISPLAYED_HEIGHT * heights.max()
    is_point_mass = (x[:, None] == list(fit.point_masses)).any(axis=1)
    displayed_y = y[(is_near_data & (is_high | is_inside_data)) | is_point_mass]
    if len(displayed_y) < 2:
        return x[0], x[-1]
    margin = 0.03 * (displayed_y[-1] - displayed_y[0])
    endpoints = scale.to_x(np.array([displayed_y[0] - margin, displayed_y[-1] + margin]))
    lower, upper = np.clip(endpoints, x[0], x[-1]).tolist()
    return lower, upper
