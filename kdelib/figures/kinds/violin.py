"""Draw violins and rainclouds, which differ only in where their shared marks go."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kdelib.analysis.curves import Curve
from kdelib.analysis.empirical import MAX_POINT_COUNT
from kdelib.analysis.groups import GroupKey
from kdelib.core.arrays import Floats, Interval
from kdelib.figures.drawing import marks
from kdelib.figures.drawing.bars import BarGeometry
from kdelib.figures.drawing.categories import (
    build_brackets,
    create_categorical_subplot,
    fits_upright,
)
from kdelib.figures.drawing.context import PanelContext
from kdelib.figures.drawing.geometry import CurveGeometry
from kdelib.figures.drawing.marks import BaselineTransform
from kdelib.figures.drawing.palettes import GREY, lighten_color
from kdelib.figures.drawing.points import Strip, draw_points, draw_units
from kdelib.figures.drawing.styles import CurveStyles, DrawResult, assign_group_colors
from kdelib.figures.drawing.subplots import PanelArea, Style, Subplot
from kdelib.iterables import group_by
from kdelib.text.comparisons import describe_brackets, describe_unit_marks
from kdelib.text.marks import describe_boxes, describe_points

SMALL_SAMPLE_SIZE = 50
"""A violin's points are drawn by default if no group is larger than this."""
TINY_SAMPLE_SIZE = 10
"""A violin's points are drawn by default in any group that is no larger than this."""
MIN_BOX_SAMPLE_SIZE = 5
"""A box is a five-number summary."""
MAX_HALF_WIDTH = 0.45
"""In units of the spacing between categories."""
MAX_VIOLIN_WIDTH_MM = 30
HORIZONTAL_SPACING_MM = 9
"""The spacing between horizontal violins. Rainclouds take a third more."""
PERCENT_LABEL_WIDTH_MM = 12
"""Approximate, and including padding."""


class Slot(NamedTuple):
    """Where one group is drawn along the categorical axis."""

    baseline: BaselineTransform
    center: float
    """The y that a bracket points to."""
    box_shift: float
    """The distance of the box from the baseline, in points towards greater y."""
    rain: Interval | None = None
    """The y range of a raincloud's points. A violin's are inside its outline."""


def draw_violins(area: PanelArea, context: PanelContext) -> DrawResult:
    """Draw violins or rainclouds in `area` along a categorical axis.

    The categories are the values of `by`, or else of `group`. If both are set, the groups are
    nested in each category side by side, or two as a split violin.
    """
    groups = context.result.groups
    plot = context.plot
    keys_by_category = group_by(groups.samples, lambda key: key.by if groups.by else key.group)
    nested_groups = groups.group.selected_levels if groups.group and groups.by else []
    is_split = len(nested_groups) == 2 and plot.kind == "violin"
    slot_count = len(keys_by_category) * (1 if is_split else max(len(nested_groups), 1))
    subplot = _create_subplot(area, context, keys_by_category, slot_count)

    curves_by_key = group_by(context.curves, lambda curve: curve.key)
    context.ends_at_data = plot.trims_curves
    context.required_x += [
        sample.values[0] for key, sample in groups.samples.items() if key not in curves_by_key
    ]
    if subplot.is_transposed:
        width_per_group = area.width / (len(keys_by_category) * max(len(nested_groups), 1))
        rotation = 90 if width_per_group < PERCENT_LABEL_WIDTH_MM else 0
        label_fraction = 0.13 if rotation else 0.07
        half_width = MAX_HALF_WIDTH * min(1, MAX_VIOLIN_WIDTH_MM * slot_count / area.width)
    else:
        rotation = 0
        label_fraction = 0.75 * PERCENT_LABEL_WIDTH_MM / area.width
        half_width = MAX_HALF_WIDTH
    padding = 0.03 if plot.trims_curves else 0.01
    subplot.x_axis = marks.pad_x_axis_for_labels(context, label_fraction, padding)
    groups_are_labeled = not nested_groups
    styles = CurveStyles(context, list(curves_by_key.values()), groups_are_labeled)
    if "cluster_means" in plot.marks and not (styles.legend_attributes or styles.legend.color_bar):
        styles.set_color(context.curves, GREY)  # color identifies the clusters
    if plot.kind == "raincloud":
        context.equalize_flat_curves()
    max_peak = max(geometry.y_max for geometry in context.geometries.values()) or 1
    slots = {}
    for category_index, keys in enumerate(keys_by_category.values()):
        for key in keys:
            baseline = BaselineTransform(subplot, category_index, half_width / max_peak, (-1, 1))
            index = nested_groups.index(key.group or "") if nested_groups else category_index
            if is_split:
                baseline = replace(baseline, sides=(0, 1 if index else -1))
            elif nested_groups:
                spacing = 2 * half_width / len(nested_groups)
                offset = category_index - half_width + (index + 0.5) * spacing
                baseline = replace(baseline, offset=offset, y_scale=0.46 * spacing / max_peak)
            if plot.kind == "raincloud":
                side = 1 if subplot.is_transposed else -1
                if "pairs" in plot.marks and len(nested_groups or keys_by_category) == 2:
                    side = 1 if index else -1  # the lines then cross no cloud
                slots[key] = _build_raincloud_slot(context, baseline, side, max_peak)
            else:
                center = float(baseline.compute_y(max_peak / 2))
                slots[key] = Slot(baseline, center, 2.2 * baseline.direction)
    strips = {}
    for key, slot in slots.items():
        if curves := curves_by_key.get(key):
            color = styles.get_line_style(curves[0])["color"]
            for curve in curves:
                style = styles.get_outline_style(curve)
                _draw_outline(context, slot.baseline, curve, style, len(curves))
            marks.draw_probability_labels(
                context, slot.baseline, curves[0], color, max_peak, rotation=rotation
            )
            strips[key] = _build_strip(context, slot, context.geometries[curves[0]], color)
        else:
            color = assign_group_colors(context, groups_are_labeled)[key.group]
            strips[key] = _build_strip(context, slot, None, color)
    marks.draw_reference_lines(context, subplot)
    if styles.legend_attributes == ["group"] and plot.fill is not False:
        styles.legend.entries = [
            (label, _build_patch_style(style["color"])) for label, style in styles.legend.entries
        ]
    sentences = [f"Distribution of {context.caption_subject}."]
    sentences += _draw_summaries(context, slots)
    sentences += _draw_rows(context, subplot, strips)
    if plot.brackets:
        positions = {key: slot.center for key, slot in slots.items()}
        subplot.brackets = build_brackets(context, positions)
        sentences += describe_brackets(context.caption_context)
    return DrawResult(sentences, styles.legend, groups.samples)


def _create_subplot(
    area: PanelArea,
    context: PanelContext,
    keys_by_category: dict[str | None, list[GroupKey]],
    slot_count: int,
) -> Subplot:
    """By default, the groups are upright unless a word of a category label would not fit."""
    grouping = context.result.groups.by or context.result.groups.group
    names = [context.labels.format_value(grouping, value) for value in keys_by_category]
    sizes = [
        context.labels.format_sample_sizes(keys, "n" in context.plot.marks)
        for keys in keys_by_category.values()
    ]
    is_horizontal = context.plot.horizontal
    if is_horizontal is None:
        is_horizontal = not fits_upright(area, names + sizes, len(names))
    template = "{} ({})" if is_horizontal else "{}\n{}"
    categories = [
        template.format(name, size).strip() if size else name
        for name, size in zip(names, sizes, strict=True)
    ]
    spacing = HORIZONTAL_SPACING_MM * (4 / 3 if context.plot.kind == "raincloud" else 1)
    height = max(spacing * slot_count, min(16 * slot_count, 60), 25)
    label = context.plot.y.label or context.labels.format_title(grouping)
    return create_categorical_subplot(area, label, categories, is_horizontal, height)


def _build_raincloud_slot(
    context: PanelContext, violin: BaselineTransform, side: int, max_peak: float
) -> Slot:
    """Divide the width of `violin`: the cloud on one `side`, then the box, then the points."""
    extent = side * violin.y_scale * max_peak
    # These are fractions of `extent`. Cluster means need a wide strip, and pairs a narrow one.
    cloud_start = 0.45 if "cluster_means" in context.plot.marks else 0.15
    rain_end = cloud_start - 0.65 if "pairs" in context.plot.marks else -0.9
    offset = violin.offset + cloud_start * extent
    y_scale = (1 - cloud_start) * violin.y_scale
    baseline = replace(violin, offset=offset, y_scale=y_scale, sides=(0, side))
    rain = (offset - 0.4 * extent, violin.offset + rain_end * extent)
    return Slot(baseline, violin.offset, -2.8 * side, (min(rain), max(rain)))


def _build_strip(
    context: PanelContext, slot: Slot, geometry: CurveGeometry | None, color: str
) -> Strip:
    """A violin's points span its local width, or a narrow band if it has no curve."""

    def compute_edges(x: Floats) -> list[Floats]:
        if slot.rain:
            return [np.full(len(x), y) for y in slot.rain]
        if geometry:
            return slot.baseline.compute_edges(0.8 * geometry.interpolate_y(x))
        return slot.baseline.compute_edges(np.full(len(x), 0.05 / slot.baseline.y_scale))

    max_size = max(size.n for size in context.result.groups.sizes.values())
    is_crowded = max_size > 2 * SMALL_SAMPLE_SIZE
    return Strip(compute_edges, color, point_size=1.9 if is_crowded else 2.6)


def _build_patch_style(color: str) -> Style:
    return {"facecolor": lighten_color(color), "edgecolor": color, "linewidth": 0.8}


def _has_points(context: PanelContext, key: GroupKey) -> bool:
    if context.plot.rug is not None:
        return context.plot.rug
    if context.plot.kind == "raincloud" or context.plot.draws_units:
        return True
    sizes = context.result.groups.sizes
    max_size = max(size.n for size in sizes.values())
    return sizes[key].n <= TINY_SAMPLE_SIZE or max_size <= SMALL_SAMPLE_SIZE


def _draw_outline(
    context: PanelContext, baseline: BaselineTransform, curve: Curve, style: Style, curve_count: int
) -> None:
    """Draw one of the `curve_count` overlaid estimates of a violin."""
    geometry = context.geometries[curve]
    if curve.shares or not (context.plot.trims_curves and geometry.y_max):
        geometry = geometry.trim_tails()
    if context.plot.fill or (context.plot.fill is None and curve_count == 1):
        baseline.fill_curve(geometry, lighten_color(style["color"]), 1 / curve_count, "fill")
    x = geometry.x
    first_edge, second_edge = baseline.compute_edges(geometry.heights)
    if isinstance(geometry, BarGeometry):  # a line between the bars would look like a whisker
        outline_x = np.c_[x.reshape(-1, 4), x.reshape(-1, 4)[:, ::-1], x[::4]].ravel()
        edges = [second_edge.reshape(-1, 4), first_edge.reshape(-1, 4)[:, ::-1]]
        outline_y = np.column_stack([*edges, np.full(len(x) // 4, np.nan)]).ravel()
    elif baseline.direction:  # the baseline of a half violin is not drawn
        outline_x = np.r_[x[:1], x, x[-1:]]
        outline_y = np.r_[first_edge[:1], second_edge, first_edge[-1:]]
    else:
        outline_x = np.r_[x, x[::-1], x[:1]]
        outline_y = np.r_[second_edge, first_edge[::-1], second_edge[:1]]
    baseline.subplot.draw_line(outline_x, outline_y, gid="curve", **style)
    marks.draw_statistics(context, baseline, curve, geometry, style["color"])


def _draw_summaries(context: PanelContext, slots: dict[GroupKey, Slot]) -> list[str]:
    """Draw each group's interval or box, and return any sentence that the boxes need."""
    if "interval" in context.plot.marks:
        for key, slot in slots.items():
            marks.draw_interval(context, slot.baseline, key, slot.box_shift)
        return []
    if context.scale.period or {"median", "quartiles"} & set(context.plot.marks):
        return []
    sizes = context.result.groups.sizes
    keys = [key for key in slots if sizes[key].n >= MIN_BOX_SAMPLE_SIZE]
    sizes_without_points = [sizes[key].n for key in keys if not _has_points(context, key)]
    # One rule for the whole panel, since a group without dots would seem to have no outliers.
    has_outliers = 0 < max(sizes_without_points, default=0) <= MAX_POINT_COUNT
    for key in keys:
        slot = slots[key]
        has_points = _has_points(context, key)
        marks.draw_box(
            context,
            slot.baseline,
            key,
            slot.box_shift,
            has_outliers=has_outliers and not has_points,
            has_halo=has_points and not slot.rain,
        )
    return [describe_boxes(has_outliers)] if keys else []


def _draw_rows(context: PanelContext, subplot: Subplot, strips: dict[GroupKey, Strip]) -> list[str]:
    """Draw the groups' points and any marks of their units, and return the caption's sentences."""
    if context.plot.draws_units:
        points = context.statistics.compute_unit_points(context.window)
        draw_units(context, subplot, strips, points)
        return list(describe_unit_marks(context.caption_context, points.values()))
    keys = [key for key in strips if _has_points(context, key)]
    for key in keys:
        x = context.statistics.compute_point_positions(key, context.window)
        draw_points(subplot, strips[key], x)
    sizes = [context.result.groups.sizes[key].n for key in keys]
    max_size = TINY_SAMPLE_SIZE if len(keys) < len(strips) else None
    return [describe_points(sizes, max_size)] if keys else []
