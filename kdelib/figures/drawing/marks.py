"""The marks that the figure kinds share: curves, bands, statistics, stems, rugs and labels."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kdelib.analysis.curves import Curve
from kdelib.analysis.groups import GroupKey
from kdelib.core.arrays import Floats
from kdelib.figures.drawing.bars import BarGeometry
from kdelib.figures.drawing.context import PanelContext
from kdelib.figures.drawing.geometry import CurveGeometry
from kdelib.figures.drawing.palettes import darken_color
from kdelib.figures.drawing.subplots import (
    ANNOTATION_ZORDER,
    AxisSpec,
    Style,
    Subplot,
    TopAnnotation,
)

REFERENCE_LINE_STYLE: Style = {"color": "0.15", "linewidth": 0.7, "linestyle": (0, (4, 2))}
TAIL_LINE_STYLE: Style = {"linewidth": 0.6, "linestyle": (0, (1, 1.5)), "gid": "tail"}
MARKER_STYLE: Style = {"marker": "o", "markersize": 3.2, "markeredgewidth": 0.6, "linestyle": ""}
CARET_DOWN_MARKER = 7
"""matplotlib's `CARETDOWN`."""
MAX_LABELED_BAR_COUNT = 8
"""In one ridge or violin. More labels would crowd each other."""
MAX_LABELED_VIOLIN_COUNT = 2
END_LABEL_PRIORITY = 2
"""Labels at the ends of the x axis outrank stem labels, whose priority is a probability."""


@dataclass(frozen=True)
class BaselineTransform:
    """Maps a curve's height to y = offset + y_scale * side * height, for each of two `sides`.

    `sides` is (0, 1) for a curve on its baseline, (0, -1) for its reflection, and (-1, 1) for both.
    """

    subplot: Subplot
    offset: float = 0
    y_scale: float = 1
    sides: tuple[int, int] = (0, 1)
    zorder: float = 2

    @property
    def direction(self) -> int:
        """The side of the baseline that the curve is on, or 0 if it is on both."""
        return sum(self.sides)

    def compute_edges(self, heights: ArrayLike) -> list[Floats]:
        """Return y at `heights` for each of the two `sides`."""
        heights = np.asarray(heights, float)
        return [self.offset + self.y_scale * side * heights for side in self.sides]

    def compute_y(self, heights: ArrayLike) -> Floats:
        """Return y at `heights`. A two-sided curve gives its center line."""
        return self.offset + self.y_scale * self.direction * np.asarray(heights, float)

    def fill_curve(self, geometry: CurveGeometry, color: str, alpha: float, gid: str) -> None:
        """Fill the area under `geometry`, behind the lines."""
        style: Style = {"color": color, "alpha": alpha, "zorder": self.zorder - 0.6, "gid": gid}
        self.subplot.fill_between(geometry.x, *self.compute_edges(geometry.heights), **style)

    def draw_segments(self, x: ArrayLike, heights: ArrayLike, **style: Any) -> None:
        """Draw a segment between the edges for `heights` at each `x`, all as one artist."""
        x = np.asarray(x, float)
        y = np.column_stack([*self.compute_edges(heights), np.full(len(x), np.nan)])
        self.subplot.draw_line(
            x.repeat(3), y.ravel(), solid_capstyle="butt", zorder=self.zorder, **style
        )

    def draw_markers(self, x: ArrayLike, y: ArrayLike, color: str, **style: Any) -> None:
        """Draw markers in front of the lines. `y` is in axis coordinates, not a height."""
        self.subplot.draw_line(x, y, color=color, zorder=self.zorder + 0.5, **MARKER_STYLE | style)


def draw_curve(baseline: BaselineTransform, geometry: CurveGeometry, style: Style) -> None:
    """Draw `geometry` as a line in `style`, with its band if it has one."""
    subplot = baseline.subplot
    style = {"zorder": baseline.zorder, "gid": "curve"} | style
    if isinstance(geometry, BarGeometry):
        breaks = np.arange(4, len(geometry.x), 4)
        x = np.insert(geometry.x, breaks, np.nan)
        y = np.insert(baseline.compute_y(geometry.heights), breaks, np.nan)
        subplot.draw_line(x, y, solid_joinstyle="miter", **style)
        draw_limits(baseline, geometry, "0.1", has_caps=True)
        return
    subplot.draw_line(geometry.x, baseline.compute_y(geometry.heights), **style)
    if geometry.has_band:
        color = subplot.ax.lines[-1].get_color()
        lower, upper = map(baseline.compute_y, geometry.y[1:])
        zorder = baseline.zorder - 0.5
        subplot.fill_between(
            geometry.x, lower, upper, color=color, alpha=0.2, zorder=zorder, gid="band"
        )


def draw_limits(
    baseline: BaselineTransform, geometry: BarGeometry, color: str, has_caps: bool
) -> None:
    """Draw an error bar between the limits of each bar of `geometry`, if it has limits."""
    if not geometry.has_band:
        return
    x = geometry.locate_x(geometry.values).repeat(3)
    lower, upper = baseline.compute_y(geometry.bar_heights[1:])
    y = np.column_stack([lower, upper, np.full(len(lower), np.nan)]).ravel()
    style: Style = {"color": color, "linewidth": 0.6, "zorder": baseline.zorder + 0.3}
    if has_caps:
        style |= {"marker": "_", "markersize": 2, "markeredgewidth": 0.6}
    baseline.subplot.draw_line(x, y, gid="band", **style)


def draw_statistics(
    context: PanelContext,
    baseline: BaselineTransform,
    curve: Curve,
    geometry: CurveGeometry,
    color: str,
) -> None:
    """Draw the statistics of `curve` that the figure key `marks` lists, and shade for `lines`."""
    marks = set(context.plot.marks)
    dark_color = darken_color(color)
    for line in context.plot.lines:
        if line.shade and geometry.is_density:
            interval = (-np.inf, line.x) if line.shade == "below" else (line.x, np.inf)
            baseline.fill_curve(geometry.clip_x(*interval), color, 0.35, "shade")
    if "hdr" in marks:
        for interval in context.statistics.compute_hdr_intervals(curve):
            baseline.fill_curve(geometry.clip_x(*interval), color, 0.25, "hdr")
    if "modes" in marks:
        x = list(filter(context.is_visible, curve.modes))
        mode_style: Style = {"marker": "v", "gid": "modes"}
        heights = geometry.interpolate_y(x)
        if isinstance(geometry, BarGeometry) and baseline.direction:
            # Above any error bar, and with its tip at the position, so that nothing hides it.
            heights = geometry.interpolate_y(x, row=-1)
            mode_style |= {"marker": CARET_DOWN_MARKER, "markersize": 4.5, "clip_on": False}
        y = baseline.compute_y(heights)
        baseline.draw_markers(geometry.locate_x(x), y, dark_color, **mode_style)
    if not marks & {"median", "quartiles", "mean"}:
        return
    summary = context.statistics.compute_box_statistics(curve.key)
    if summary.quartiles and marks & {"median", "quartiles"}:
        # A quartile that is cut at a censoring limit, or lies beyond the curve, is not drawn.
        start, stop = context.get_tails(curve).window
        lower, median, upper = (x if start < x < stop else np.nan for x in summary.quartiles)
        heights = geometry.interpolate_y([median])
        x_median = geometry.locate_x([median])
        baseline.draw_segments(x_median, heights, color=dark_color, linewidth=0.9, gid="median")
        if "quartiles" in marks:
            heights = geometry.interpolate_y([lower, upper])
            style = {"linewidth": 0.6, "linestyle": (0, (1.5, 1.5)), "gid": "quartiles"}
            baseline.draw_segments(
                geometry.locate_x([lower, upper]), heights, color=dark_color, **style
            )
    if summary.mean is not None and "mean" in marks and context.is_visible(summary.mean):
        heights = np.zeros(1)
        if baseline.subplot.has_categorical_y:  # half height avoids the box and the next ridge
            heights = geometry.interpolate_y([summary.mean]) / 2
        style = {"marker": "D", "markerfacecolor": "white", "clip_on": False, "gid": "mean"}
        foreground = replace(baseline, zorder=baseline.zorder + 1)
        foreground.draw_markers([summary.mean], baseline.compute_y(heights), dark_color, **style)


def get_stems(curve: Curve) -> dict[float, float]:
    """Return the point masses of `curve` that are drawn as stems. Discrete data has bars."""
    return {} if curve.shares else curve.point_masses


def draw_box(
    context: PanelContext,
    baseline: BaselineTransform,
    key: GroupKey,
    shift: float,
    has_outliers: bool,
    has_halo: bool,
) -> None:
    """Draw the box plot of group `key`, `shift` points from `baseline` towards greater y.

    `has_outliers` adds the values beyond the whiskers. `has_halo` sets it off from points behind.
    """
    summary = context.statistics.compute_box_statistics(key)
    assert summary.quartiles and summary.whiskers
    style = _build_bar_style(baseline, shift)
    y = [baseline.offset] * 2
    bars = {"whiskers": (summary.whiskers, 0.6), "box": (summary.quartiles[::2], 3)}
    if has_halo:
        for x, width in bars.values():
            baseline.subplot.draw_line(x, y, color="white", linewidth=width + 1.2, **style)
    for gid, (x, width) in bars.items():
        baseline.subplot.draw_line(x, y, color="0.15", linewidth=width, gid=gid, **style)
    style |= MARKER_STYLE | {"markeredgewidth": 0.4, "markeredgecolor": "0.15", "markersize": 2.6}
    baseline.subplot.draw_line(summary.quartiles[1:2], y[:1], color="white", gid="median", **style)
    if has_outliers:
        outliers = context.statistics.compute_point_positions(key, context.window, summary.whiskers)
        style |= {"color": "0.15", "markersize": 1.4, "gid": "outliers"}
        baseline.subplot.draw_line(outliers, np.full(len(outliers), baseline.offset), **style)


def draw_interval(
    context: PanelContext, baseline: BaselineTransform, key: GroupKey, shift: float = 0
) -> None:
    """Draw the median of group `key` on its central 50% and 95%, placed as in `draw_box`."""
    quantiles = context.statistics.compute_interval_quantiles(key)
    subplot = baseline.subplot
    style = _build_bar_style(baseline, shift) | {"color": "0.15"}
    y = [baseline.offset] * 2
    subplot.draw_line(quantiles[::4], y, linewidth=0.9, gid="interval_95", **style)
    subplot.draw_line(quantiles[1::2], y, linewidth=2.4, gid="interval_50", **style)
    style |= MARKER_STYLE | {"markerfacecolor": "white"}
    subplot.draw_line(quantiles[2:3], y[:1], gid="median", **style)


def _build_bar_style(baseline: BaselineTransform, shift: float) -> Style:
    from matplotlib.transforms import offset_copy

    subplot = baseline.subplot
    offset = subplot.orient_xy(0, shift if subplot.is_transposed else -shift)
    transform = offset_copy(subplot.ax.transData, subplot.ax.get_figure(True), *offset, "points")
    return {"solid_capstyle": "butt", "transform": transform, "zorder": baseline.zorder + 1}


def draw_stem(baseline: BaselineTransform, x: float, height: float, color: Any) -> None:
    """Draw the point mass at `x` as a stem of `height`."""
    color = darken_color(color)  # a curve of the same color often starts beside it
    baseline.draw_segments([x], [height], color=color, linewidth=1.4, gid="stem")
    if baseline.direction:
        baseline.draw_markers([x], baseline.compute_y([height]), color, clip_on=False)


def format_stem_label(context: PanelContext, x: float, probability: float) -> str:
    """Return the label of a point mass of `probability` at `x`, as in "35.8% at 0"."""
    percent = context.format_share(probability)
    return context.translator.translate(
        "{percent} at {x}", percent=percent, x=context.tick_scheme.format_position(x)
    )


def format_tail_label(context: PanelContext, side: str, x: float, probability: float) -> str:
    """Return the label of the `probability` on the `side` of a curve's end, as in "19% < 0.5"."""
    percent = context.translator.format_percent(probability)
    sign = "<" if side == "below" else ">"
    return f"{percent} {sign} {context.tick_scheme.format_position(x)}"


def draw_reference_lines(context: PanelContext, subplot: Subplot) -> None:
    """Draw the visible entries of the figure key `lines` in `subplot`, and add their labels."""
    for line in context.plot.lines:
        if not context.is_visible(line.x):
            continue
        subplot.draw_reference_line(
            line.x, zorder=ANNOTATION_ZORDER - 1, gid="line", **REFERENCE_LINE_STYLE
        )
        if line.label:
            subplot.top_annotations.append(
                TopAnnotation(
                    line.x, line.label, extends_left=line.shade == "below", is_user_text=True
                )
            )


def draw_rug(
    baseline: BaselineTransform, x: Floats, weights: Floats, color: Any, **style: Any
) -> None:
    """Draw a tick at each `x`, whose height increases with `weights` up to 1."""
    if not len(x):
        return
    heights = 0.25 + 0.75 * weights / weights.max() if np.ptp(weights) else np.full(len(x), 0.7)
    baseline.draw_segments(x, heights, color=color, alpha=0.65, linewidth=0.6, gid="rug", **style)


def pad_x_axis_for_labels(
    context: PanelContext, label_fraction: float, min_fraction: float
) -> AxisSpec:
    """Return the x axis with space at its ends for the labels of `draw_probability_labels`.

    Each end gains `min_fraction` of the axis length, plus `label_fraction` for each label there.
    """
    shaded_ends = {line.shade == "above" for line in context.plot.lines if line.shade}
    stem_ends = {
        _is_in_upper_half(context, x)
        for curve in context.curves
        for x in get_stems(curve)
        if _is_extreme_value(context, x)
    }
    tail_ends = {side == "above" for curve in context.curves for side, _, _ in curve.tails.ends}
    padding = []
    for is_upper in (False, True):
        label_count = sum(is_upper in ends for ends in (shaded_ends, stem_ends, tail_ends))
        padding.append(min_fraction + label_fraction * label_count)
    return context.pad_x_axis(context.x_axis, *padding)


def draw_probability_labels(
    context: PanelContext,
    baseline: BaselineTransform,
    curve: Curve,
    color: str,
    max_stem_height: float,
    **text_style: Any,
) -> None:
    """Draw the labeled stems of a ridge or violin, and label its shaded tails at the axis ends."""
    subplot = baseline.subplot
    y_direction = baseline.direction * int(np.sign(baseline.y_scale))
    text_style["color"] = darken_color(color)
    lower_labels: list[str] = []
    upper_labels: list[str] = []
    if isinstance(geometry := context.geometries[curve], BarGeometry):
        _label_bars(context, baseline, curve, geometry, text_style["color"])
    for x, probability in get_stems(curve).items():
        is_upper = _is_in_upper_half(context, x)
        if not context.is_visible(x):
            labels = upper_labels if is_upper else lower_labels
            labels.append(format_stem_label(context, x, probability))
            continue
        height = max_stem_height * probability / context.largest_point_mass
        draw_stem(baseline, x, height, color)
        x_direction = 1 if is_upper else -1
        if _is_extreme_value(context, x) or not y_direction:
            # The outer side is reserved for the label of any stem further out.
            if any(x_direction * (other_x - x) > 0 for other_x in curve.point_masses):
                x_direction = -x_direction
            y = baseline.offset
            directions = [(x_direction, y_direction), (-x_direction, y_direction)]
        else:
            y = float(baseline.compute_edges(height)[1])
            directions = [
                (0, y_direction),
                (-x_direction, -y_direction),
                (x_direction, -y_direction),
            ]
        text = context.format_share(probability)
        subplot.add_point_label(x, y, text, probability, *directions, **text_style)
    for side, _, probability in curve.tails.ends:
        labels = upper_labels if side == "above" else lower_labels
        labels.append(format_tail_label(context, side, curve.tails.get_limit(side), probability))
    for line in context.plot.lines:
        if line.shade and context.is_visible(line.x):
            labels = upper_labels if line.shade == "above" else lower_labels
            labels.append(context.format_shaded_share(curve.key, line.x, line.shade))
    lower, upper = subplot.x_axis.limits
    for x, x_direction, labels in ((lower, 1, lower_labels), (upper, -1, upper_labels)):
        if labels:
            text = " / ".join(labels)
            direction = (x_direction, y_direction)
            subplot.add_point_label(
                x, baseline.offset, text, END_LABEL_PRIORITY, direction, **text_style
            )


def _label_bars(
    context: PanelContext,
    baseline: BaselineTransform,
    curve: Curve,
    geometry: BarGeometry,
    color: str,
) -> None:
    """Label the end of each bar of a ridge or violin with its share, if there is room."""
    is_ridge = baseline.y_scale < 0
    fits_labels = is_ridge or len(context.curves) <= MAX_LABELED_VIOLIN_COUNT
    if (
        not fits_labels
        or "modes" in context.plot.marks
        or len(geometry.values) > MAX_LABELED_BAR_COUNT
    ):
        return
    direction = (0, (baseline.direction or 1) * int(np.sign(baseline.y_scale)))
    # Only ridges draw limits.
    ends = geometry.bar_heights.max(axis=0) if is_ridge else geometry.bar_heights[0]
    for x, y in zip(geometry.values, baseline.compute_edges(ends)[1], strict=True):
        if share := curve.point_masses.get(x):
            text = context.format_share(share)
            baseline.subplot.add_point_label(x, y, text, share, direction, color=color)


def _is_in_upper_half(context: PanelContext, x: float) -> bool:
    return bool(context.scale.to_y(x) > np.mean(context.scale.to_y(context.window)))


def _is_extreme_value(context: PanelContext, x: float) -> bool:
    """Return whether no data lies beyond `x`, so that a label there hides none."""
    return not context.statistics.data_range[0] < x < context.statistics.data_range[1]
