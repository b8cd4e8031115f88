"""The inputs of one panel: its result, config, palette, formatters and axis limits."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property

import numpy as np

from kdelib.analysis.curves import Curve
from kdelib.analysis.groups import GroupKey
from kdelib.analysis.histograms import Bins
from kdelib.analysis.result import Result
from kdelib.config.figures import PlotConfig
from kdelib.core.arrays import Floats, Interval
from kdelib.core.preprocessing.tails import Tails
from kdelib.errors import KdelibError
from kdelib.figures.axis.calendars import build_tick_scheme
from kdelib.figures.axis.numeric import PercentTickScheme, TickScheme
from kdelib.figures.drawing import bars
from kdelib.figures.drawing.geometry import CurveGeometry, compute_trimmed_window
from kdelib.figures.drawing.palettes import Palette
from kdelib.figures.drawing.subplots import AxisSpec, PanelArea, Subplot
from kdelib.iterables import group_by
from kdelib.text.captions import CaptionContext
from kdelib.text.labels import LabelFormatter, format_density_label
from kdelib.text.rounding import NumberFormatter
from kdelib.text.translation import Translator

Y_QUANTITIES = {"area": "Density", "count": "Count", "peak": "Relative density"}
"""The quantity on the y axis for each value of the figure key `scale`."""
SHARE_QUANTITIES = {"area": "Share of rows", "count": "Count", "peak": "Relative share"}
"""The same for discrete data."""
MAX_ZERO_GAP_FRACTION = 0.05
"""The x axis is extended to 0 if that adds at most this fraction of its length."""
EDGE_PADDING_FRACTION = 0.025
"""The fraction of the x axis added beyond a stem or line, so that the spine does not hide it."""
MIN_SHARED_AXIS_FRACTION = 0.03
"""By default x is free if a subplot's curves would span under this fraction of a shared axis."""
MIN_MEDIAN_PEAK_FRACTION = 0.2
"""Curves look flat if their median peak is below this fraction of the highest."""
MIN_FREE_AXIS_SAMPLE_SIZE = 20
"""The range of a smaller group may be narrow by chance."""


class PanelContext:
    """Everything that a figure kind needs to draw `result` as `plot` specifies.

    `missing_glyphs` are characters that the font lacks. `is_only_panel` is false in a composite of
    several panels.
    """

    def __init__(
        self,
        plot: PlotConfig,
        result: Result,
        palette: Palette,
        missing_glyphs: Iterable[str] = (),
        is_only_panel: bool = True,
    ) -> None:
        settings = result.settings
        self._has_auto_scale = plot.scale == "auto"
        self.plot = plot.model_copy(update={"scale": "area"}) if self._has_auto_scale else plot
        self.result = result
        self.palette = palette
        self.is_only_panel = is_only_panel
        self.scale = result.groups.scale
        self.statistics = result.plot_statistics
        self.translator = Translator(
            settings.words, settings.decimal_mark, frozenset(missing_glyphs)
        )
        self.labels = LabelFormatter(result, self.translator)
        self.x_label = plot.x.label or self.translator.translate_name(result.label)
        self.tick_scheme = build_tick_scheme(
            self.scale, self.translator, self.statistics.has_integer_values
        )
        estimators = plot.select_specs(settings.estimator_specs)
        curves = [curve for curve in result.curves if curve.estimator in estimators]
        # All estimators give discrete data the same shares, so each group's are drawn once.
        discrete_curves = get_first_curves([curve for curve in curves if curve.shares])
        self.curves = [
            curve for curve in curves if not curve.shares or discrete_curves[curve.key] is curve
        ]
        if discrete_curves and all(curve.shares for curve in curves):
            # With `bins`, the histogram is all that is drawn. Otherwise the shares are its bars.
            self.plot = self.plot.model_copy(update={"estimates": [] if plot.bins else None})
        self.required_x = [x for curve in self.curves for x in curve.point_masses]
        """Values that the x axis must include. A figure kind may append to it before drawing."""
        self.required_x += [line.x for line in plot.lines]
        self.required_x += [x for curve in self.curves for _, x, _ in self.get_tails(curve).ends]
        self.ends_at_data = False
        """Whether the x axis omits the curves' tails. A figure kind may set it before drawing."""
        self._free_windows: dict[GroupKey, Interval] = {}

    def get_tails(self, curve: Curve) -> Tails:
        """Return the ends that censoring sets to what is drawn for the group of `curve`."""
        if self.plot.draws_curves:
            return curve.tails
        return self.statistics.measure_unobserved_tails(curve.key)

    @property
    def discrete_values(self) -> Floats:
        """The values whose shares are drawn as bars; empty unless the data is discrete."""
        curves = [curve for curve in self.curves if curve.shares and self.plot.draws_curves]
        values = np.array(sorted({x for curve in curves for x in curve.point_masses}))
        return np.asarray(values[np.isfinite(self.scale.to_y(values))])

    @cached_property
    def is_discrete(self) -> bool:
        """Whether heights are shares at `discrete_values`. Smooth curves are scaled to match."""
        return len(self.discrete_values) > 0

    @property
    def draws_smooth_curves(self) -> bool:
        """Whether any curve that is drawn was smoothed."""
        return self.plot.draws_curves and not all(curve.shares for curve in self.curves)

    @property
    def draws_histogram(self) -> bool:
        """Whether rows are counted in bins. The bars of discrete data take their place."""
        return self.plot.draws_histogram and not self.is_discrete

    @cached_property
    def value_step(self) -> float:
        """The smallest gap between `discrete_values` in units of y, or 0 if there are none."""
        return bars.compute_step(self.scale, self.discrete_values) if self.is_discrete else 0

    @cached_property
    def bar_width(self) -> float:
        """The width of a bar of discrete data, in units of y."""
        return bars.BAR_WIDTH * bars.compute_slot_width(self.scale, self.discrete_values)

    def build_bars(self, values: Floats, rows: Floats) -> bars.BarGeometry:
        """Return the bars at `values` inside `window`. `rows` are the heights and any limits."""
        geometry = bars.BarGeometry.from_shares(self.scale, values, rows, self.bar_width)
        # A share is comparable to a density times the step.
        geometry = replace(geometry, factor=self.value_step)
        return geometry.fit_to_window(self.window, self.scale.bounds)

    @property
    def caption_subject(self) -> str:
        """As in "Body mass (g) by species and sex". Case is kept, since any word may be a name."""
        titles = [self.labels.format_title(grouping) for grouping in self.result.groups.groupings]
        columns = " and ".join(filter(None, titles))
        return " by ".join(filter(None, [self.x_label, columns]))

    @property
    def caption_context(self) -> CaptionContext:
        """The inputs of the caption, whose numbers are not localized."""
        format_position = build_tick_scheme(self.scale, Translator()).format_position
        unit = self.tick_scheme.density_unit
        return CaptionContext(
            self.result,
            self.curves,
            self.plot,
            self.window,
            self.labels,
            format_position,
            unit,
            self._free_windows,
            self.value_step,
        )

    @cached_property
    def largest_point_mass(self) -> float:
        """The largest probability of a point mass in `curves`, or 0."""
        probabilities = (p for curve in self.curves for p in curve.point_masses.values())
        return max(probabilities, default=0)

    @cached_property
    def window(self) -> Interval:
        """The x interval that is drawn. It holds whole bars, if there are any."""
        if not self.draws_histogram or self.scale.period:
            return self._curve_window
        return self._build_window([*self._curve_window, *self.bins.edges[[0, -1]]])

    @cached_property
    def _curve_window(self) -> Interval:
        if self.is_discrete:
            ranges = [x for curve in self.curves if not curve.shares for x in curve.display_range]
            bar_window = bars.compute_bar_window(self.scale, self.discrete_values)
            return self._build_window([*bar_window, *ranges])
        limits = self.trimmed_window or [x for curve in self.curves for x in curve.display_range]
        minimum, maximum = self.statistics.data_range
        if self.ends_at_data and minimum < maximum and not self.scale.period:
            return self._build_window(np.clip(limits, minimum, maximum).tolist())
        return self._build_window(limits)

    def _build_window(self, limits: Sequence[float]) -> Interval:
        """Span `limits` and `required_x`. The figure's limits take precedence, then the grid's."""
        grid = self.result.settings.grid
        axis = self.plot.x
        x_values = list(filter(self._is_in_domain, [*limits, *self.required_x]))
        x_min = min(x_values)
        x_max = max(x_values)
        lower = next(filter(self._is_in_domain, (axis.min, grid.min, x_min)))
        upper = next(filter(self._is_in_domain, (axis.max, grid.max, x_max)))
        assert lower is not None and upper is not None
        if not lower < upper:
            raise KdelibError(
                "The x axis excludes every curve; they run from "
                f"{self.tick_scheme.format_position(x_min)} "
                f"to {self.tick_scheme.format_position(x_max)}. Change x.min or x.max."
            )
        return float(lower), float(upper)

    @cached_property
    def trimmed_window(self) -> Interval | None:
        """The x interval without long tails, or None if the axis is not trimmed."""
        if self.is_discrete or not self.scale.is_linear:
            return None
        return compute_trimmed_window(self.curves, self.statistics)

    def _is_in_domain(self, x: float | None) -> bool:
        return x is not None and bool(np.isfinite(self.scale.to_y(x)))

    def is_visible(self, x: float) -> bool:
        """Return whether `x` is inside `window`."""
        return self.window[0] <= x <= self.window[1]

    @cached_property
    def x_axis(self) -> AxisSpec:
        """The variable's axis: `window`, padded where a stem or line is at a limit."""
        axis = AxisSpec(self.x_label, self.window, self.tick_scheme, self.plot.x)
        if self.is_discrete:
            tick_scheme = self.tick_scheme.prefer_values(self.discrete_values.tolist())
            # A limit that the user set at a value would cut its bar in half.
            is_at_value = np.isin(self.window, self.discrete_values)
            fraction = self.bar_width * 0.75 / np.ptp(self.scale.to_y(self.window))
            axis = replace(axis, tick_scheme=tick_scheme)
            return self.pad_x_axis(axis, *(fraction * is_at_value))
        padding = [EDGE_PADDING_FRACTION if x in self.required_x else 0 for x in self.window]
        return self._extend_to_round_limits(self.pad_x_axis(axis, *padding))

    def _extend_to_round_limits(self, axis: AxisSpec) -> AxisSpec:
        """Move a default limit that is just short of 0 or the upper bound there, for its tick."""
        if self.scale.calendar or not self.scale.is_linear:
            return axis
        lower, upper = axis.limits
        max_gap = MAX_ZERO_GAP_FRACTION * (upper - lower)
        grid = self.result.settings.grid
        if 0 < lower <= max_gap and self.plot.x.min is None and grid.min is None:
            lower = 0.0
        if self.plot.x.max is None and grid.max is None:
            targets = (0.0, max(curve.bounds[1] for curve in self.curves))
            upper = next((x for x in targets if 0 < x - upper <= max_gap), upper)
        return replace(axis, limits=(lower, upper))

    def pad_x_axis(self, axis: AxisSpec, lower_fraction: float, upper_fraction: float) -> AxisSpec:
        """Return `axis` extended at its two ends by these fractions of its length."""
        if not (lower_fraction or upper_fraction):
            return axis
        positions = self.scale.to_y(axis.limits)
        padding = np.ptp(positions) * np.array([-lower_fraction, upper_fraction])
        lower, upper = self.scale.to_x(positions + padding).tolist()
        return replace(axis, limits=(lower, upper))

    def build_y_axis(
        self,
        label: str,
        limits: Interval,
        tick_scheme: TickScheme | None = None,
        default_format: str | None = None,
    ) -> AxisSpec:
        """Build the y axis. The user's `y` section overrides the default `label` and `limits`."""
        config = self.plot.y.model_copy(update={"format": self.plot.y.format or default_format})
        lower = limits[0] if config.min is None else config.min
        upper = limits[1] if config.max is None else config.max
        tick_scheme = tick_scheme or TickScheme(self.translator)
        if not -np.inf < tick_scheme.scale.to_y(lower) < tick_scheme.scale.to_y(upper):
            raise KdelibError(f"y cannot run from {lower:g} to {upper:g}. Change y.min or y.max.")
        return AxisSpec(config.label or label, (lower, upper), tick_scheme, config)

    def build_height_axis(self, limits: Interval, quantity: str = "") -> AxisSpec:
        """Build the y axis of `geometries`, labeled with `quantity` or that of `plot.scale`."""
        if not self.is_discrete:
            return self.build_y_axis(self._format_density_label(quantity), limits)
        label = self.translator.translate(quantity or SHARE_QUANTITIES[self.plot.scale])
        scheme_class = PercentTickScheme if self.plot.scale == "area" else TickScheme
        is_integer = self.plot.scale == "count"
        return self.build_y_axis(
            label, limits, scheme_class(self.translator, is_integer=is_integer)
        )

    def format_share(self, fraction: float | None) -> str:
        """Return `fraction` as a percentage, rounded as in values.yml."""
        if fraction is None:
            return self.translator.translate("unknown")
        number = NumberFormatter(self.result.settings, self.scale).format_percent_number(fraction)
        return self.translator.translate("{share}%", share=number)

    def format_shaded_share(self, key: GroupKey, x: float, side: str) -> str:
        """Return the percentage of group `key` on one `side` of `x`, rounded as in values.yml."""
        fraction = self.statistics.compute_tail_fraction(key, x, side)
        return self.format_share(fraction)

    def _format_density_label(self, quantity: str) -> str:
        """Return `quantity` with its unit. The default quantity depends on `plot.scale`."""
        unit = "" if self.plot.scale == "peak" else self.tick_scheme.density_unit
        if not unit and self.plot.scale == "count":
            unit = "unit"
        if self.plot.counts_per_bin:
            unit = ""
        quantity = quantity or Y_QUANTITIES[self.plot.scale]
        return format_density_label(self.translator, quantity, unit, self.x_label)

    @cached_property
    def geometries(self) -> dict[Curve, CurveGeometry]:
        """The geometry of each curve, clipped to `window` and normalised by `plot.scale`."""
        return {curve: self._build_geometry(curve) for curve in self.curves}

    def _build_geometry(self, curve: Curve) -> CurveGeometry:
        geometry: CurveGeometry
        if curve.shares and self.is_discrete:
            geometry = self.build_bars(curve.shares.x, curve.shares.shares_and_limits)
        elif self.plot.draws_curves:
            geometry = CurveGeometry.from_densities(self.scale, curve.x, curve.density, *curve.band)
            geometry = self.trim_geometry(geometry.fit_to_window(self.window, curve.bounds), curve)
            geometry = geometry.multiply_y(self.value_step or 1)
        else:
            heights = self.compute_bar_heights(curve)
            geometry = CurveGeometry.from_bars(self.scale, self.bins.edges, heights)
        return self.normalize_geometry(geometry, [curve.key])

    def trim_geometry(self, geometry: CurveGeometry, curve: Curve) -> CurveGeometry:
        """Return `geometry` within the values of the group of `curve`, if the plot trims curves."""
        if not self.plot.trims_curves or self.scale.period or curve.shares:
            return geometry
        return geometry.clip_x(*self.statistics.select_groups([curve.key]).data_range)

    def equalize_flat_curves(self) -> None:
        """Resolve `scale: auto` to `peak` if a narrow curve would flatten most of the others."""
        peaks = [self.geometries[curve].y_max for curve in self.curves if not curve.point_masses]
        if not (self._has_auto_scale and peaks):
            return
        if np.quantile(peaks, 0.5, method="lower") < MIN_MEDIAN_PEAK_FRACTION * max(peaks):
            self.plot = self.plot.model_copy(update={"scale": "peak"})
            del self.geometries

    def normalize_geometry(
        self, geometry: CurveGeometry, keys: Sequence[GroupKey]
    ) -> CurveGeometry:
        """Return `geometry`, the density of the groups `keys`, normalised by `plot.scale`."""
        if self.plot.scale == "count":
            n = sum(self.result.groups.sizes[key].n for key in keys)
            is_per_bin = self.plot.counts_per_bin and not self.is_discrete
            return geometry.multiply_y(n * self.bins.width if is_per_bin else n)
        if self.plot.scale == "peak":
            return geometry.multiply_y(1 / (geometry.heights.max(initial=0) or 1))
        return geometry

    @cached_property
    def bins(self) -> Bins:
        """The bins that the histograms of `curves` share."""
        curves = list(get_first_curves(self.curves).values())
        return self.statistics.compute_bins(curves, self._curve_window, self.plot)

    def compute_bar_heights(self, curve: Curve) -> Floats:
        """Return the histogram of the group of `curve` in `bins`, without any stems' rows."""
        point_masses = curve.point_masses if self.plot.draws_curves else {}
        return self.result.plot_statistics.compute_histogram(curve.key, self.bins, point_masses)

    @property
    def has_free_x(self) -> bool:
        """Whether `split_by_subplot` has given the subplots their own x axes."""
        return bool(self._free_windows)

    def split_by_subplot(
        self, curves_by_subplot: Mapping[Subplot, Sequence[Curve]]
    ) -> dict[Subplot, "PanelContext"]:
        """Return each subplot's context: this one, or with a free x axis one for its curves."""
        contexts = dict.fromkeys(curves_by_subplot, self)
        is_free = self.plot.x.free
        if is_free is None and self.plot.x.min is None and self.plot.x.max is None:
            is_free = any(map(self._is_too_narrow, curves_by_subplot.values()))
        if is_free and len(contexts) > 1:
            for subplot, curves in curves_by_subplot.items():
                if len({x for curve in curves for x in curve.display_range}) > 1:
                    contexts[subplot] = self._select_curves(curves)
                self._free_windows |= {curve.key: contexts[subplot].window for curve in curves}
        return contexts

    def _is_too_narrow(self, curves: Sequence[Curve]) -> bool:
        """Return whether the shared x axis would reduce `curves` to a line."""
        n = sum(self.result.groups.sizes[key].n for key in get_first_curves(curves))
        if n < MIN_FREE_AXIS_SAMPLE_SIZE or not any(curve.h for curve in curves):
            return False
        span = np.ptp(self.scale.to_y([curve.display_range for curve in curves]))
        return bool(span < MIN_SHARED_AXIS_FRACTION * np.ptp(self.scale.to_y(self._curve_window)))

    def _select_curves(self, curves: Sequence[Curve]) -> "PanelContext":
        context = copy(self)
        for name, attribute in vars(PanelContext).items():
            if isinstance(attribute, cached_property):
                vars(context).pop(name, None)
        context.curves = list(curves)
        context.statistics = self.statistics.select_groups(curve.key for curve in curves)
        context.tick_scheme = build_tick_scheme(
            self.scale, self.translator, context.statistics.has_integer_values
        )
        context.required_x = [x for curve in curves for x in curve.point_masses]
        context.required_x += [line.x for line in self.plot.lines]
        return context

    def create_facets(
        self, area: PanelArea, column_count: int = 0, height: float = 0
    ) -> dict[Subplot, list[Curve]]:
        """Create a titled subplot in `area` for each value of `by`, and map it to its curves."""
        curves = group_by(self.curves, lambda curve: curve.key.by)
        by_values = dict.fromkeys(key.by for key in self.result.groups.sizes if key.by in curves)
        subplots = area.create_uniform_grid(len(by_values), column_count, height)
        curves_by_subplot = {}
        for by, subplot in zip(by_values, subplots, strict=True):
            subplot.title = self.labels.format_heading(GroupKey(by=by))
            curves_by_subplot[subplot] = curves[by]
        return curves_by_subplot


def get_first_curves(curves: Sequence[Curve]) -> dict[GroupKey, Curve]:
    """Return the first of `curves` for each group."""
    curves_by_key = group_by(curves, lambda curve: curve.key)
    return {key: group_curves[0] for key, group_curves in curves_by_key.items()}
