"""The statistics that figures need beyond the tables, so that drawing code computes none."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from kdelib.analysis import empirical, histograms, unit_points
from kdelib.analysis.curves import Curve
from kdelib.analysis.groups import GroupKey, Groups
from kdelib.analysis.reference_fits import ReferenceFit, fit_reference_distribution
from kdelib.config.figures import PlotConfig
from kdelib.config.settings import BandConfig, Settings
from kdelib.core.arrays import Floats, Interval, sort_unique
from kdelib.core.bandwidths.selectors import SELECTORS, run_selector
from kdelib.core.estimators.fixed_bandwidth import FixedBandwidthKDE
from kdelib.core.inference.modes import Peaks
from kdelib.core.inference.shares import (
    GroupShares,
    compute_weight_fractions,
    estimate_discrete_group_shares,
)
from kdelib.core.inference.sizer import (
    SIZER_POINT_COUNT,
    SizerMap,
    build_bandwidth_grid,
    compute_sizer_map,
)
from kdelib.core.inference.statistics import SampleStatistics
from kdelib.core.kernels import GAUSSIAN
from kdelib.core.preprocessing.tails import Tails, intersect_windows, measure_tails, split_tails
from kdelib.core.samples.censored import CensoredSample
from kdelib.core.samples.sample import Sample, cache_on_sample
from kdelib.core.scales import Scale
from kdelib.errors import KdelibError, SelectorError

DEFAULT_HDR_LEVEL = 0.9
"""The level that is marked if `statistics.hdr` is empty."""
INTERVAL_PROBABILITIES = (0.025, 0.25, 0.5, 0.75, 0.975)
SIZER_LEVEL = 0.95
MAX_POOLED_POINT_COUNT = 3000
MAX_SHARE_GROUP_COUNT = 50


@dataclass(frozen=True, eq=False)
class ModeMap:
    """How one group's modes depend on the bandwidth: a mode tree and a SiZer map."""

    selector_bandwidths: dict[str, float]
    """The name of each selector that succeeds → its Gaussian h."""
    mode_segments: Floats
    """Rows (x0, h0, x1, h1): segments that follow a mode from one bandwidth to the next smaller."""
    split_segments: Floats
    """Rows (x0, h0, x1, h1): segments from each new mode to its nearest continuing mode."""
    sizer: SizerMap
    level: float = SIZER_LEVEL


@dataclass(frozen=True)
class PlotStatistics:
    """On-demand statistics of `groups`. A `key` selects a group, and a `window` is an x range."""

    groups: Groups
    settings: Settings

    def _get_sample(self, key: GroupKey) -> Sample:
        return self.groups.scale.wrap_sample(self.groups.samples[key])

    def _get_samples(self, keys: Iterable[GroupKey] | None = None) -> list[Sample]:
        return [self._get_sample(key) for key in keys or self.groups.samples]

    def _get_observed_samples(self, keys: Iterable[GroupKey] | None = None) -> list[Sample]:
        """Return the groups' rows without the censored ones, whose limits are not values."""
        samples = (
            sample.observed_sample if isinstance(sample, CensoredSample) else sample
            for sample in self._get_samples(keys)
        )
        return list(filter(None, samples))

    def _reject_censoring(self, subject: str) -> None:
        if self.groups.is_censored:
            raise KdelibError(f"{subject} has no method for censored rows. Remove it.")

    def measure_unobserved_tails(self, key: GroupKey) -> Tails:
        """Return the range in which the group's values were observed, and the fractions beyond."""
        sample = self._get_sample(key)
        return measure_tails(sample, sample.observed_range)

    @property
    def has_integer_values(self) -> bool:
        """Whether the values of all groups are integers."""
        return empirical.has_integer_values(self._get_observed_samples())

    @cached_property
    def data_range(self) -> Interval:
        """The minimum and maximum over all groups."""
        return empirical.compute_data_range(self._get_samples())

    @property
    def hdr_levels(self) -> list[float]:
        """The increasing levels of the highest-density regions that figures mark."""
        return sorted(set(self.settings.statistics.hdr)) or [DEFAULT_HDR_LEVEL]

    def compute_box_statistics(self, key: GroupKey) -> empirical.BoxStatistics:
        """Return the group's n, mean, quartiles and whiskers."""
        return empirical.compute_box_statistics(self._get_sample(key), self.groups.scale)

    def compute_interval_quantiles(self, key: GroupKey) -> list[float]:
        """Return the group's quantiles at `INTERVAL_PROBABILITIES`, as statistics.csv would."""
        self._reject_censoring("the mark interval")
        statistics = SampleStatistics(self._get_sample(key), 0.95)
        return [statistics.compute_quantile(p) for p in INTERVAL_PROBABILITIES]

    def compute_unit_points(self, window: Interval) -> dict[GroupKey, unit_points.UnitPoints]:
        """Return each group's points with their units, and the units' means."""
        self._reject_censoring("a mark of pairs or cluster_means")
        if not (self.groups.units.cluster_label or self.groups.units.has_column_groups):
            raise KdelibError(
                "marks: pairs needs paired data. Name the subject's column in data.cluster, or "
                "list a wide table's columns in data.column."
            )
        return unit_points.compute_unit_points(self.groups, window)

    def compute_tail_fraction(self, key: GroupKey, x: float, side: str) -> float | None:
        """Return the fraction strictly on one `side` ("below" or "above") of `x`, if known."""
        return empirical.compute_tail_fraction(self._get_sample(key), x, side)

    def compute_fraction_outside(self, window: Interval) -> float:
        """Return the fraction of all rows outside `window`."""
        return empirical.compute_fraction_outside(self._get_samples(), window)

    def compute_rug(self, keys: Sequence[GroupKey], window: Interval) -> tuple[Floats, Floats]:
        """Return the x and the weights of the rug ticks of the pooled groups `keys`."""
        if not (samples := self._get_observed_samples(keys)):
            return np.empty(0), np.empty(0)
        return empirical.compute_rug(samples, self.groups.scale, window)

    def compute_point_positions(
        self, key: GroupKey, window: Interval, outside: Interval | None = None
    ) -> Floats:
        """Return the x of the group's points, optionally only those `outside` an interval."""
        if not (samples := self._get_observed_samples([key])):
            return np.empty(0)
        return empirical.compute_point_positions(samples[0], self.groups.scale, window, outside)

    def compute_ecdf(self, key: GroupKey, window: Interval) -> tuple[Floats, Floats]:
        """Return the x of the steps of the group's empirical cdf, and the cdf there."""
        return empirical.compute_ecdf(self._get_sample(key), self.groups.scale, window)

    def compute_bins(
        self, curves: Sequence[Curve], window: Interval, plot: PlotConfig
    ) -> histograms.Bins:
        """Return the bins that `plot` specifies, common to the groups of `curves`."""
        scale = self.groups.scale
        samples = self._get_samples([curve.key for curve in curves])
        bins = histograms.compute_bins(samples, curves, scale, window, plot.bins)
        if plot.bins or plot.counts_per_bin:
            return bins
        bounds = [bound for curve in curves for bound in curve.bounds]
        return histograms.clip_bins(bins, samples, scale, (min(bounds), max(bounds)))

    def compute_histogram(
        self, key: GroupKey, bins: histograms.Bins, point_masses: Collection[float]
    ) -> Floats:
        """Return the group's bar heights, per unit of y, without `point_masses`."""
        sample = self._get_sample(key)
        return histograms.compute_histogram(sample, self.groups.scale, bins, point_masses)

    def pool_values(self, keys: Sequence[GroupKey], values: Iterable[Floats]) -> Floats:
        """Return the mean of the groups' `values`, weighted by the groups' total weights."""
        fractions = compute_weight_fractions(self._get_samples(keys))
        return np.asarray(sum(p * row for p, row in zip(fractions, values, strict=True)))

    def compute_pooled_density(
        self, curves: Sequence[Curve], window: Interval
    ) -> tuple[Floats, Floats]:
        """Return x in `window`, and the density there of the mixture of `curves`."""
        lower, upper = intersect_windows([window, *(curve.tails.window for curve in curves)])
        window = (lower, max(lower, upper))
        x = sort_unique(np.concatenate([curve.x for curve in curves]))
        x = x[(x > window[0]) & (x < window[1])]
        x = np.concatenate([window[:1], x[:: 1 + len(x) // MAX_POOLED_POINT_COUNT], window[1:]])
        densities = (np.interp(x, curve.x, curve.density, 0, 0) for curve in curves)
        return x, self.pool_values([curve.key for curve in curves], densities)

    def compute_pooled_ecdf(
        self, keys: Sequence[GroupKey], window: Interval
    ) -> tuple[Floats, Floats]:
        """Return the steps of the empirical cdf of the groups `keys` together."""
        observed_ranges = (sample.observed_range for sample in self._get_samples(keys))
        window = intersect_windows([window, *observed_ranges])
        if window[0] >= window[1]:
            return np.empty(0), np.empty(0)
        x = np.concatenate([window[:1], self.compute_rug(keys, window)[0], window[1:]])
        steps = (self.compute_ecdf(key, window) for key in keys)
        cdfs = (cdf[step_x.searchsorted(x, "right") - 1] for step_x, cdf in steps)
        return x, self.pool_values(keys, cdfs)

    def fit_reference_distribution(self, key: GroupKey, name: str) -> ReferenceFit | None:
        """Return the distribution `name` fitted to the group, or None if that has no spread."""
        self._reject_censoring("reference_distribution")
        return fit_reference_distribution(self.groups.samples[key], name)

    def compute_shares(self, curves: Sequence[Curve], window: Interval) -> GroupShares:
        """Return the shares of the groups of `curves`, at their bandwidth if that is a number."""
        self._reject_censoring("kind conditional")
        _validate_share_group_count(len(curves))
        estimator = curves[0].estimator
        bandwidth = None if isinstance(estimator.bandwidth, str) else curves[0].kernel_sd
        samples = self._get_samples([curve.key for curve in curves])
        return GroupShares(samples, self.groups.scale, window, bandwidth, estimator.adjust)

    def compute_discrete_shares(
        self, curves: Sequence[Curve], band: BandConfig | None
    ) -> tuple[Floats, Floats]:
        """Return the values of discrete `curves`, and `estimate_discrete_group_shares` there."""
        self._reject_censoring("kind conditional")
        _validate_share_group_count(len(curves))
        values = np.array(sorted({x for curve in curves for x in curve.point_masses}))
        samples = self._get_samples([curve.key for curve in curves])
        level = band.level if band else None
        is_simultaneous = band is not None and band.type == "simultaneous"
        return values, estimate_discrete_group_shares(samples, values, level, is_simultaneous)

    def select_groups(self, keys: Iterable[GroupKey]) -> "PlotStatistics":
        """Return the statistics of the groups `keys` alone."""
        samples = {key: self.groups.samples[key] for key in keys}
        return PlotStatistics(replace(self.groups, samples=samples), self.settings)

    def compute_hdr_intervals(self, curve: Curve) -> list[Interval]:
        """Return the intervals of the highest-density regions of `curve`, for all `hdr_levels`."""
        return [interval for level in self.hdr_levels for interval in curve.get_hdr(level)]

    def compute_mode_map(self, key: GroupKey, window: Interval) -> ModeMap | None:
        """Return the group's mode tree and SiZer map, or None if it has no spread."""
        sample, tails = split_tails(self.groups.samples[key], self.groups.scale)
        window = tails.clip_interval(window)
        if sample is None or window[0] == window[1]:
            return None
        return compute_mode_map(sample, tails.restrict_scale(self.groups.scale), window)


def _validate_share_group_count(group_count: int) -> None:
    if group_count > MAX_SHARE_GROUP_COUNT:
        raise KdelibError(
            f"kind conditional shows at most {MAX_SHARE_GROUP_COUNT} groups, and there are "
            f"{group_count}. Select some with data.where."
        )


def list_selectors(mode_maps: Iterable[ModeMap]) -> list[str]:
    """Return the selectors that found a bandwidth for any of `mode_maps`, in registry order."""
    names = {name for mode_map in mode_maps for name in mode_map.selector_bandwidths}
    return [name for name in SELECTORS if name in names]


@cache_on_sample
def compute_mode_map(sample: Sample, scale: Scale, window: Interval) -> ModeMap | None:
    """Return the mode tree and SiZer map over the x range `window`; None if there is no spread."""
    outside_indices = np.flatnonzero(~scale.contains(sample.values))  # Point masses, such as ln 0.
    if len(outside_indices) == len(sample.values):
        return None
    if len(outside_indices):
        sample = sample.drop_values(outside_indices)
    sample = scale.transform_sample(sample)
    selector_bandwidths = {}
    for name in SELECTORS:
        with suppress(SelectorError):
            selector_bandwidths[name] = run_selector(sample, name, GAUSSIAN, scale.period).h
    if not selector_bandwidths:
        return None
    bandwidths = build_bandwidth_grid(sample, scale, list(selector_bandwidths.values()))
    lower, upper = scale.to_y(window)
    x = scale.to_x_clipped(np.linspace(lower, upper, SIZER_POINT_COUNT))
    mode_segments, split_segments = _build_mode_tree(sample, scale, (lower, upper), bandwidths)
    sizer_map = compute_sizer_map(sample, scale, x, bandwidths, SIZER_LEVEL)
    return ModeMap(selector_bandwidths, mode_segments, split_segments, sizer_map)


def _build_mode_tree(
    sample: Sample, scale: Scale, y_window: Interval, bandwidths: Floats
) -> tuple[Floats, Floats]:
    """Return the mode segments and the split segments of a `ModeMap`."""
    lower, upper = y_window
    peaks_by_bandwidth = []
    for h in bandwidths:
        density = FixedBandwidthKDE(sample, GAUSSIAN, h, scale)
        # The scan is as fine as a panel can resolve, or as a small h requires.
        refinement = np.clip(200 * h / (upper - lower), 0.4, 2)
        y = np.sort(Peaks(density, density.build_scan_points(refinement, y_window)).y)
        peaks_by_bandwidth.append((y[(y >= lower) & (y <= upper)], h))

    def build_segments(y0: Floats, h0: float, y1: Floats, h1: float) -> Floats:
        return np.column_stack(np.broadcast_arrays(scale.to_x(y0), h0, scale.to_x(y1), h1))

    mode_segments = [np.empty((0, 4))]
    split_segments = [np.empty((0, 4))]
    for (fine_y, fine_h), (coarse_y, coarse_h) in pairwise(peaks_by_bandwidth):
        if not (len(fine_y) and len(coarse_y)):
            continue
        child_indices = empirical.find_nearest_indices(fine_y, coarse_y)
        child_y = fine_y[child_indices]
        # A mode moves by less than h per step. A larger jump means that it has left the window.
        continues = np.abs(coarse_y - child_y) <= coarse_h
        mode_segments.append(
            build_segments(coarse_y[continues], coarse_h, child_y[continues], fine_h)
        )
        new_y = np.delete(fine_y, child_indices)
        neighbour_y = child_y[empirical.find_nearest_indices(child_y, new_y)]
        split_segments.append(build_segments(new_y, fine_h, neighbour_y, fine_h))
    return np.concatenate(mode_segments), np.concatenate(split_segments)
