"""Draw stacked ridges."""

import math
from dataclasses import replace

import numpy as np

from kdelib.analysis.curves import Curve
from kdelib.figures.drawing import marks
from kdelib.figures.drawing.context import PanelContext
from kdelib.figures.drawing.marks import BaselineTransform
from kdelib.figures.drawing.palettes import lighten_color
from kdelib.figures.drawing.styles import CurveStyles, DrawResult
from kdelib.figures.drawing.subplots import AxisSpec, PanelArea
from kdelib.iterables import group_by
from kdelib.text.labels import find_varying_attributes
from kdelib.text.marks import describe_ridges

DEFAULT_SPACING_MM = 8
BAR_SPACING_MM = 12
MIN_SPACING_MM = 3.2
MIN_TOTAL_HEIGHT_MM = 45
MIN_SUBPLOT_WIDTH_MM = 65
# These are in units of the spacing between ridges.
MEDIAN_RIDGE_HEIGHT = 1.2
MAX_RIDGE_HEIGHT = 2.4
BAR_RIDGE_HEIGHT = 0.65
BOTTOM_PADDING = 0.3
MAX_STEM_HEIGHT = 0.55
"""This leaves space for the stem's label below the next baseline."""


def draw_ridgeline(area: PanelArea, context: PanelContext) -> DrawResult:
    """Draw stacked ridges in `area`. With both `group` and `by`, each `by` value has a subplot."""
    groups = context.result.groups
    names, ridges = _group_into_ridges(context)
    if groups.groupings:
        context.equalize_flat_curves()
    peaks = np.array([max(context.geometries[curve].y_max for curve in ridge) for ridge in ridges])
    max_peak = peaks.max() or 1
    # A few ridges need not overlap, and overlap would hide labels or intervals.
    has_intervals = "interval" in context.plot.marks
    ridge_height = 0.8 if has_intervals else 0.95
    if context.is_discrete:  # bars must not overlap, and have labels above them
        ridge_height = BAR_RIDGE_HEIGHT
    elif len(ridges) > 3 and not (
        context.plot.lines or has_intervals or context.largest_point_mass
    ):
        median_peak = np.median(peaks) or max_peak
        ridge_height = min(MEDIAN_RIDGE_HEIGHT * max_peak / median_peak, MAX_RIDGE_HEIGHT)
    top_padding = 1.03 * max(*(ridge_height * peaks / max_peak - np.arange(len(ridges))), 0.9)
    y_limits = (len(ridges) - 1 + BOTTOM_PADDING, -top_padding)

    subplot_count = len({curve.key.by for curve in context.curves}) if groups.group else 1
    column_count = area.compute_column_count(subplot_count, MIN_SUBPLOT_WIDTH_MM)
    ridges_per_column = len(ridges) * math.ceil(subplot_count / column_count)
    spacing_mm = min(
        max(
            BAR_SPACING_MM if context.is_discrete else DEFAULT_SPACING_MM,
            MIN_TOTAL_HEIGHT_MM / ridges_per_column,
        ),
        max(area.max_height / ridges_per_column, MIN_SPACING_MM),
    )
    height = spacing_mm * (y_limits[0] - y_limits[1])
    if groups.group and groups.by:
        curves_by_subplot = context.create_facets(area, column_count, height)
    else:
        curves_by_subplot = {area.create_uniform_grid(1, height=height)[0]: context.curves}

    styles = CurveStyles(context, ridges, groups_are_labeled=True)
    if context.palette.user_palette and not (groups.group or styles.legend_attributes):
        for ridge, color in zip(ridges, context.palette.get_colors(len(ridges)), strict=True):
            styles.set_color(ridge, color)
    y_label = context.plot.y.label or context.labels.format_title(groups.group or groups.by)
    for subplot, subplot_curves in curves_by_subplot.items():
        subplot.x_axis = marks.pad_x_axis_for_labels(context, 13 * column_count / area.width, 0)
        subplot.has_categorical_y = True
        categories = []
        for index, (name, ridge) in enumerate(zip(names, ridges, strict=True)):
            curves = [curve for curve in ridge if curve in subplot_curves]
            # The y axis is inverted, and lower ridges are in front.
            y_scale = -ridge_height / max_peak
            baseline = BaselineTransform(subplot, index, y_scale, zorder=3 + 2 * index)
            _draw_ridge(context, baseline, curves, styles, spacing_mm)
            keys = [curve.key for curve in curves[:1]]
            size = context.labels.format_sample_sizes(keys, "n" in context.plot.marks)
            categories.append(f"{name} ({size})" if size else name)
        subplot.y_axis = AxisSpec(y_label, y_limits, categories=tuple(categories))
        marks.draw_reference_lines(context, subplot)
    suffix = "" if groups.group or groups.by else ", a ridge for each estimate"
    sentences = [
        f"Distribution of {context.caption_subject}{suffix}.",
        *describe_ridges(context.caption_context, max_peak / ridge_height),
    ]
    return DrawResult(sentences, styles.legend)


def _group_into_ridges(context: PanelContext) -> tuple[list[str], list[list[Curve]]]:
    """Return the name of each ridge, and its curves."""
    groups = context.result.groups
    if grouping := groups.group or groups.by:
        curves_by_value = group_by(
            context.curves, lambda curve: curve.key.group if groups.group else curve.key.by
        )
        values = [value for value in grouping.selected_levels if value in curves_by_value]
        names = [context.labels.format_value(grouping, value) for value in values]
        return names, [curves_by_value[value] for value in values]
    attributes = find_varying_attributes([context.curves]) or ["bandwidth"]
    ridges = [[curve] for curve in context.curves]
    return [context.labels.format_series(ridge, attributes) for ridge in ridges], ridges


def _draw_ridge(
    context: PanelContext,
    baseline: BaselineTransform,
    curves: list[Curve],
    styles: CurveStyles,
    spacing_mm: float,
) -> None:
    ax = baseline.subplot.ax
    ax.axhline(baseline.offset, color="0.8", linewidth=0.4, zorder=baseline.zorder - 1)
    if not curves:
        return
    for curve in curves:
        geometry = context.geometries[curve]
        style = styles.get_outline_style(curve)
        has_shaded_band = geometry.has_band and not curve.shares
        if len(curves) == 1 and not has_shaded_band and context.plot.fill is not False:
            baseline.fill_curve(geometry, lighten_color(style["color"]), 0.88, "fill")
        elif context.plot.fill:
            baseline.fill_curve(geometry, style["color"], 0.12, "fill")
        marks.draw_curve(baseline, geometry, style)
        marks.draw_statistics(context, baseline, curve, geometry, style["color"])
    color = styles.get_outline_style(curves[0])["color"]
    stem_height = MAX_STEM_HEIGHT / abs(baseline.y_scale)
    marks.draw_probability_labels(context, baseline, curves[0], color, stem_height)
    if "interval" in context.plot.marks:
        marks.draw_interval(context, baseline, curves[0].key)
    if context.plot.rug:
        rug_height = min(0.2, 2 / spacing_mm)
        rug_baseline = replace(baseline, y_scale=rug_height, zorder=baseline.zorder + 2.9)
        x, weights = context.statistics.compute_rug([curves[0].key], context.window)
        marks.draw_rug(rug_baseline, x, weights, color)
