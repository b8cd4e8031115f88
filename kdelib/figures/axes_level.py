"""Draw on an existing matplotlib Axes, with the caller's rcParams."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes

from kdelib.analysis.empirical import compute_rug
from kdelib.analysis.result import Result
from kdelib.config.figures import PlotConfig
from kdelib.core.arrays import Interval
from kdelib.core.estimators.grid import DensityTable
from kdelib.core.inference.discrete import ShareTable
from kdelib.core.samples.sample import Sample
from kdelib.core.scales import Scale
from kdelib.errors import KdelibError
from kdelib.figures.axis.calendars import build_tick_scheme
from kdelib.figures.axis.numeric import LogTickScheme, PercentTickScheme, TickScheme
from kdelib.figures.drawing import bars, marks, shares
from kdelib.figures.drawing.context import SHARE_QUANTITIES, PanelContext
from kdelib.figures.drawing.geometry import CurveGeometry
from kdelib.figures.drawing.marks import BaselineTransform
from kdelib.figures.drawing.palettes import Palette, build_color_order, lighten_color
from kdelib.figures.drawing.subplots import AxisSpec, PanelArea, Style, Subplot, escape_mathtext
from kdelib.figures.kinds import KINDS
from kdelib.figures.layout.annotations import (
    draw_margin_annotations,
    draw_top_annotations,
    get_strip_height,
    resolve_label_overlaps,
    stack_top_annotations,
)
from kdelib.figures.layout.brackets import draw_brackets, get_bracket_depth, stack_brackets
from kdelib.figures.layout.decorations import set_scale_and_limits, set_ticks
from kdelib.figures.layout.legend import build_legend_handle, measure_artist
from kdelib.figures.layout.ticks import Ticks, choose_ticks
from kdelib.figures.layout.typography import MM_PER_POINT
from kdelib.text.labels import format_density_label
from kdelib.text.translation import Translator


def plot_result(ax: Axes | None, result: Result, panel: PlotConfig, **line_style: Any) -> Axes:
    """Draw `result` as `panel` on `ax` (None for the current Axes), and return the Axes.

    `panel` must need only one subplot. `line_style` holds Line2D properties for the curves.
    """
    groups = result.groups
    kind = KINDS[panel.kind]
    estimators = panel.select_specs(result.settings.estimator_specs)
    subplot_count = kind.count_subplots(groups, estimators, result.settings)
    if subplot_count > 1:
        raise KdelibError(
            f"kind {panel.kind} needs {subplot_count} subplots here, and `plot` draws on one Axes. "
            "Use `analyse`, and its `figure`."
        )
    axes = ax or _get_current_axes()
    previous_limits = _get_limits_if_used(axes)
    user_palette = getattr(panel, "palette", None)
    line_style = matplotlib.cbook.normalize_kwargs(line_style, matplotlib.lines.Line2D)
    if not (user_palette or groups.group or groups.by or len(result.estimates) > 1):
        user_palette = [line_style.pop("color", None) or _advance_color_cycle(axes)]
    color_order = build_color_order([groups.group] if groups.group else [])
    palette = Palette(user_palette, color_order, line_style)
    width, height = measure_artist(axes)
    area = PanelArea(lambda: axes, width, height)
    legend = kind.draw(area, PanelContext(panel, result, palette)).legend
    (subplot,) = area.subplots
    _configure_axes(subplot, previous_limits)
    _draw_top_annotations(subplot, width, height)
    if subplot.brackets:
        _draw_inner_brackets(subplot, width, height)
    resolve_label_overlaps(subplot)
    if subplot.title and not axes.get_title():
        axes.set_title(escape_mathtext(subplot.title))
    if legend.entries and getattr(panel, "legend", None) != "none":
        handles = [build_legend_handle(style) for _, style in legend.entries]
        labels = [escape_mathtext(label) for label, _ in legend.entries]
        axes.legend(handles, labels, title=escape_mathtext(legend.title) or None, frameon=False)
    return axes


def plot_estimate(
    ax: Axes | None,
    table: DensityTable,
    sample: Sample,
    scale: Scale,
    rug: bool,
    line_style: Style,
    point_masses: Mapping[float, float],
) -> Axes:
    """Draw the density in `table` on `ax` (None for the current Axes), and return the Axes.

    `point_masses` maps x to a probability, drawn as a stem. `rug` adds the values of `sample`.
    """
    ax = ax or _get_current_axes()
    previous_limits = _get_limits_if_used(ax)
    translator = Translator()
    tick_scheme = build_tick_scheme(scale, translator)
    geometry = CurveGeometry.from_table(table, scale)
    window = (geometry.x[0], geometry.x[-1])
    y_max = geometry.y_max or 1
    subplot = Subplot(ax, 0, 0)
    baseline = BaselineTransform(subplot)
    marks.draw_curve(baseline, geometry, line_style)
    color = ax.lines[-1].get_color()
    for x, probability in point_masses.items():
        if window[0] <= x <= window[1]:
            height = y_max * probability / max(point_masses.values())
            marks.draw_stem(baseline, x, height, color)
            label = f"{translator.format_percent(probability)} at {tick_scheme.format_position(x)}"
            subplot.add_point_label(x, height, label, probability, (1, 0), (-1, 0))
    if rug and window[0] < window[1]:
        rug_x, weights = compute_rug([scale.wrap_sample(sample)], scale, window)
        rug_baseline = BaselineTransform(subplot, y_scale=0.04)
        marks.draw_rug(rug_baseline, rug_x, weights, color, transform=ax.get_xaxis_transform())
    x_label = ax.get_xlabel() or sample.name
    y_label = format_density_label(translator, "Density", tick_scheme.density_unit, x_label)
    subplot.x_axis = AxisSpec(sample.name, window, tick_scheme)
    subplot.y_axis = AxisSpec(y_label, (-0.05 * y_max, 1.05 * y_max))
    _configure_axes(subplot, previous_limits)
    resolve_label_overlaps(subplot)
    return ax


def plot_shares(
    ax: Axes | None, table: ShareTable, name: str, scale: Scale, line_style: Style
) -> Axes:
    """Draw the shares in `table` of the variable `name` as bars on `ax`, and return the Axes."""
    ax = ax or _get_current_axes()
    previous_limits = _get_limits_if_used(ax)
    values = table.x[np.isfinite(scale.to_y(table.x))]
    if not len(values):
        raise KdelibError(f"No value is in the domain of a {scale.name} axis. Remove transform.")
    width = bars.BAR_WIDTH * bars.compute_slot_width(scale, values)
    geometry = bars.BarGeometry.from_shares(scale, table.x, table.shares_and_limits, width)
    line_style = matplotlib.cbook.normalize_kwargs(line_style, matplotlib.lines.Line2D)
    color = line_style.pop("color", None) or _advance_color_cycle(ax)
    subplot = Subplot(ax, 0, 0)
    # Filled bars would hide those of an earlier call.
    fill = "none" if previous_limits else lighten_color(color)
    shares.draw_bars(BaselineTransform(subplot), geometry, color, fill, **line_style)
    tick_scheme = build_tick_scheme(scale, Translator()).prefer_values(values.tolist())
    subplot.x_axis = AxisSpec(name, bars.compute_bar_window(scale, values), tick_scheme)
    y_limits = (0, 1.05 * geometry.y_max or 1)
    subplot.y_axis = AxisSpec(SHARE_QUANTITIES["area"], y_limits, PercentTickScheme())
    _configure_axes(subplot, previous_limits)
    return ax


def _get_current_axes() -> Axes:
    from matplotlib import pyplot

    return pyplot.gca()


def _get_limits_if_used(ax: Axes) -> tuple[Interval, Interval] | None:
    return (ax.get_xlim(), ax.get_ylim()) if ax.has_data() else None


def _advance_color_cycle(ax: Axes) -> Any:
    """Consume and return the next color in the property cycle of `ax`."""
    (line,) = ax.plot([], [])
    line.remove()
    return line.get_color()


def _draw_top_annotations(subplot: Subplot, width: float, height: float) -> None:
    annotations = [
        annotation._replace(text=escape_mathtext(annotation.text))
        for annotation in subplot.top_annotations
    ]
    if subplot.is_transposed:
        draw_margin_annotations(subplot, annotations)
        return
    placements = stack_top_annotations(subplot, annotations, width, _estimate_text_width)
    row_height = 1.25 * MM_PER_POINT * matplotlib.rcParams["font.size"]
    draw_top_annotations(subplot, placements, width, height, row_height)
    subplot.expand_top(height / max(height - get_strip_height(placements, row_height), height / 2))


def _draw_inner_brackets(subplot: Subplot, width: float, height: float) -> None:
    """Extend the variable's axis to hold the brackets, since the margins are the caller's."""
    x_length, y_length = subplot.orient_xy(width, height)
    brackets = stack_brackets(subplot, y_length, _estimate_text_width)
    text_height = 1.25 * MM_PER_POINT * matplotlib.rcParams["font.size"]
    data_fraction = max(1 - get_bracket_depth(brackets, text_height) / x_length, 0.2)
    axis = subplot.orient_xy(subplot.ax.xaxis, subplot.ax.yaxis)[0]
    scale = subplot.x_axis.tick_scheme.scale
    lower, upper = scale.to_y(axis.get_view_interval())
    limits = scale.to_x(np.array([lower, lower + (upper - lower) / data_fraction]))
    set_scale_and_limits(axis, replace(subplot.x_axis, limits=(limits[0], limits[1])))
    draw_brackets(subplot, brackets, text_height, data_fraction)


def _estimate_text_width(text: str) -> float:
    """Return a width in mm for the caller's font: about 0.6 of the font size per character."""
    max_line_length = max(map(len, text.splitlines()), default=0)
    return float(0.6 * MM_PER_POINT * matplotlib.rcParams["font.size"] * max_line_length)


def _configure_axes(subplot: Subplot, previous_limits: tuple[Interval, Interval] | None) -> None:
    """Apply the axis specs. Earlier artists stay in view, and later ones can still autoscale."""
    ax = subplot.ax
    autoscale_states = (ax.get_autoscalex_on(), ax.get_autoscaley_on())
    autoscale_setters = (ax.set_autoscalex_on, ax.set_autoscaley_on)
    specs: tuple[AxisSpec, AxisSpec] = subplot.orient_xy(subplot.x_axis, subplot.y_axis)
    for index, axis in enumerate((ax.xaxis, ax.yaxis)):
        spec = specs[index]
        was_autoscaled = autoscale_states[index]
        has_default_limits = (
            not spec.categories and spec.config.min is None and spec.config.max is None
        )
        if has_default_limits and (previous_limits or not was_autoscaled):
            limits = list(previous_limits[index] if previous_limits else axis.get_view_interval())
            if was_autoscaled:
                limits += spec.limits
            limits = [limit for limit in limits if np.isfinite(spec.tick_scheme.scale.to_y(limit))]
            if len(limits) > 1:
                spec = replace(spec, limits=(min(limits), max(limits)))
        set_scale_and_limits(axis, spec)
        autoscale_setters[index](was_autoscaled and has_default_limits)
        if spec.config.label or not axis.get_label_text():
            axis.set_label_text(escape_mathtext(spec.label))
        if _needs_fixed_ticks(spec):
            measure_width = _estimate_text_width if axis is ax.xaxis else None
            positions, labels = choose_ticks(spec, measure_artist(ax)[index], measure_width)
            set_ticks(axis, Ticks(positions, [escape_mathtext(label) for label in labels]))


def _needs_fixed_ticks(spec: AxisSpec) -> bool:
    """matplotlib's default ticks update on zoom, so they are kept wherever they suffice."""
    is_customized = (
        spec.config.format
        or spec.config.ticks is not None
        or spec.tick_scheme.values
        or spec.tick_scheme.translator != Translator()
    )
    return bool(spec.categories or is_customized) or type(spec.tick_scheme) not in (
        TickScheme,
        LogTickScheme,
    )
