"""Draw densities on one axis, with their rugs, histograms, stems and annotations."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product

from kdelib.analysis.curves import Curve
from kdelib.analysis.groups import GroupKey, Groups
from kdelib.config.settings import Settings
from kdelib.core.estimators.spec import EstimatorSpec
from kdelib.figures.drawing import marks, overlays, shares
from kdelib.figures.drawing.context import PanelContext, get_first_curves
from kdelib.figures.drawing.geometry import CurveGeometry, compute_trimmed_y_max
from kdelib.figures.drawing.marks import BaselineTransform
from kdelib.figures.drawing.palettes import GREY, darken_color
from kdelib.figures.drawing.styles import CurveStyles, DrawResult
from kdelib.figures.drawing.subplots import PanelArea, Subplot, TopAnnotation
from kdelib.text.marks import RUG_SENTENCE
from kdelib.text.overlays import describe_bins, describe_clipped_peaks, describe_free_axes

MAX_RUG_COUNT = 4
"""More groups than this share one grey rug."""
MIN_CLIPPED_PEAK_RATIO = 5
"""On an untrimmed x axis, narrow peaks are cut off if they would lengthen y by this factor."""
CurvesBySubplot = Mapping[Subplot, Sequence[Curve]]


def count_subplots(groups: Groups, estimators: Sequence[EstimatorSpec], settings: Settings) -> int:
    """Return the number of values of `by`, or 1 without it."""
    return len(groups.by.selected_levels) if groups.by else 1


def draw_density(area: PanelArea, context: PanelContext) -> DrawResult:
    """Draw overlaid densities in `area`, in a subplot for each value of `by`."""
    curves_by_subplot = context.create_facets(area)
    styles = CurveStyles(context, list(curves_by_subplot.values()))
    sentences = draw_density_subplots(context, curves_by_subplot, styles)
    return DrawResult([f"Distribution of {context.caption_subject}.", *sentences], styles.legend)


def draw_density_subplots(
    context: PanelContext, curves_by_subplot: CurvesBySubplot, styles: CurveStyles
) -> list[str]:
    """Draw the curves and data of each subplot, and set its axes; return caption sentences."""
    plot = context.plot
    facets = context.split_by_subplot(curves_by_subplot)
    has_free_y = len(facets) > 1 and (context.has_free_x if plot.y.free is None else plot.y.free)
    has_bars = context.is_discrete or plot.kind == "histogram" or not plot.draws_curves
    has_rug = not has_bars if plot.rug is None else plot.rug
    rug_fraction = compute_rug_fraction(curves_by_subplot) if has_rug else 0.01
    if (plot.draws_histogram or context.is_discrete) and not has_rug:
        rug_fraction = 0
    clipped_peaks: dict[GroupKey, float] = {}
    for subplots in [[subplot] for subplot in facets] if has_free_y else [list(facets)]:
        overlay_max = 0.0
        geometries: dict[Curve, CurveGeometry] = {}
        for subplot in subplots:
            facet = facets[subplot]
            curves = curves_by_subplot[subplot]
            geometries |= {curve: facet.geometries[curve] for curve in curves}
            overlay_max = max(overlay_max, _draw_overlays(context, facet, subplot, curves, styles))
            _draw_curves(facet, subplot, curves, styles)
            if has_rug:
                draw_rugs(facet, subplot, list(get_first_curves(curves)), styles, rug_fraction)
        curve_max = _compute_curve_max(facets[subplots[0]], list(geometries.values()))
        y_max = plot.y.max or 1.05 * max(curve_max, overlay_max) or 1
        for curve, geometry in geometries.items():
            if not plot.y.max and (peak := geometry.heights.max(initial=0)) > y_max:
                clipped_peaks[curve.key] = max(peak, clipped_peaks.get(curve.key, 0))
        y_limits = (-y_max * rug_fraction / (1 - rug_fraction), y_max)
        for subplot in subplots:
            subplot.x_axis = facets[subplot].x_axis
            subplot.y_axis = context.build_height_axis(y_limits)
            if has_free_y and subplot.column:
                subplot.y_axis = replace(subplot.y_axis, label="")
            if plot.draws_curves:
                _draw_stems(facets[subplot], subplot, curves_by_subplot[subplot], styles, y_max)
    annotate_subplots(context, facets, curves_by_subplot, styles)
    overlays.add_legend_entries(context, styles, {"facecolor": overlays.POOLED_COLOR})
    caption_context = context.caption_context
    sentences = [RUG_SENTENCE] if has_rug else []
    if context.draws_histogram:
        sentences.append(describe_bins(caption_context, [facet.bins for facet in facets.values()]))
    if clipped_peaks:
        sentences.append(describe_clipped_peaks(caption_context, clipped_peaks))
    return [*sentences, *describe_free_axes(context.has_free_x, has_free_y)]


def _draw_curves(
    context: PanelContext, subplot: Subplot, curves: Sequence[Curve], styles: CurveStyles
) -> None:
    baseline = BaselineTransform(subplot)
    bar_geometries = shares.select_bar_geometries(context, curves)
    shares.draw_dodged_shares(context, baseline, bar_geometries, styles)
    for curve in curves:
        if curve in bar_geometries:
            continue
        geometry = context.geometries[curve]
        style = styles.get_line_style(curve)
        if context.plot.draws_curves:
            marks.draw_curve(baseline, geometry, style)
        if context.plot.fill:
            baseline.fill_curve(
                geometry, style["color"], 0.1 if geometry.has_band else 0.22, "fill"
            )
        marks.draw_statistics(context, baseline, curve, geometry, style["color"])


def _draw_overlays(
    context: PanelContext,
    facet: PanelContext,
    subplot: Subplot,
    curves: Sequence[Curve],
    styles: CurveStyles,
) -> float:
    """Draw the bars, and the pooled and fitted curves; return the greatest height among them."""
    baseline = BaselineTransform(subplot)
    first_curves = get_first_curves(curves)
    is_alone = len(first_curves) == 1
    heights = [0.0]
    if context.plot.pooled:
        pooled_curves = overlays.select_pooled_curves(context, curves)
        heights.append(overlays.draw_pooled_density(facet, baseline, pooled_curves))
    for key, curve in first_curves.items():
        style = styles.get_line_style(curve)
        if context.plot.draws_curves:
            style["color"] = styles.get_data_color(key.group)
        if context.draws_histogram:
            heights.append(overlays.draw_bars(facet, baseline, curve, style, is_alone))
        color = None if is_alone else style["color"]
        heights.append(overlays.draw_reference_distribution(facet, baseline, curve, color))
    return max(heights)


def _compute_curve_max(context: PanelContext, geometries: Sequence[CurveGeometry]) -> float:
    """Return the height that the y axis needs. A narrow peak that flattens the rest is cut off."""
    y_max = max(geometry.y_max for geometry in geometries)
    if context.plot.scale == "peak" or context.is_discrete or not context.plot.draws_curves:
        return y_max
    trimmed_y_max = compute_trimmed_y_max(geometries, context.window)
    min_ratio = 2 if context.trimmed_window else MIN_CLIPPED_PEAK_RATIO
    return trimmed_y_max if 0 < min_ratio * trimmed_y_max < y_max else y_max


def annotate_subplots(
    context: PanelContext,
    facets: Mapping[Subplot, PanelContext],
    curves_by_subplot: CurvesBySubplot,
    styles: CurveStyles,
) -> None:
    """Draw the reference lines with their percentages, and add sample sizes to titles or legend."""
    sizes_requested = "n" in context.plot.marks
    sizes_in_legend = (
        "group" in styles.legend_attributes
        and not context.result.groups.by
        and context.is_only_panel
    )
    for subplot, curves in curves_by_subplot.items():
        marks.draw_reference_lines(facets[subplot], subplot)
        first_curves = get_first_curves(curves)
        for curve in first_curves.values():
            _mark_tails(facets[subplot], subplot, curve, styles)
        for line, key in product(context.plot.lines, first_curves):
            if line.shade and facets[subplot].is_visible(line.x):
                percent = context.format_shaded_share(key, line.x, line.shade)
                text = context.translator.translate(f"{{percent}} {line.shade}", percent=percent)
                extends_left = line.shade == "below"
                annotation = _build_annotation(context, styles, key, line.x, text, extends_left)
                subplot.top_annotations.append(annotation)
        if sizes_in_legend:
            continue
        if sizes := _format_title_sizes(context, list(first_curves), sizes_requested):
            subplot.title = f"{subplot.title} ({sizes})" if subplot.title else sizes
    if sizes_in_legend:
        for index, curves in enumerate(styles.legend_series):
            if size := context.labels.format_sample_sizes([curves[0].key], sizes_requested):
                label, style = styles.legend.entries[index]
                styles.legend.entries[index] = (f"{label} ({size})", style)


def _mark_tails(context: PanelContext, subplot: Subplot, curve: Curve, styles: CurveStyles) -> None:
    """Draw a line at each end that censoring sets to `curve`, labeled with the share beyond it."""
    tails = context.get_tails(curve)
    for side, x, probability in tails.ends:
        text = marks.format_tail_label(context, side, tails.get_limit(side), probability)
        annotation = _build_annotation(context, styles, curve.key, x, text, side == "above")
        subplot.top_annotations.append(annotation)
        if context.is_visible(x):
            subplot.draw_reference_line(x, color=annotation.color, **marks.TAIL_LINE_STYLE)


def _format_title_sizes(context: PanelContext, keys: list[GroupKey], is_requested: bool) -> str:
    """List the sizes in legend order if requested and no group is absent; otherwise by name."""
    grouping = context.result.groups.group
    labels = context.labels
    if len(keys) == 1 or (is_requested and grouping and len(keys) == len(grouping.selected_levels)):
        return labels.format_sample_sizes(keys, is_requested)
    sizes = {
        labels.format_group(key.group): labels.format_sample_sizes([key], is_requested)
        for key in keys
    }
    return ", ".join(f"{name}: {size}" for name, size in sizes.items() if size)


def _build_annotation(
    context: PanelContext,
    styles: CurveStyles,
    key: GroupKey,
    x: float,
    text: str,
    extends_left: bool,
) -> TopAnnotation:
    """Add the name and color of group `key` if the legend distinguishes groups."""
    color = "black"
    if "group" in styles.legend_attributes:
        text = f"{text} ({context.labels.format_heading(GroupKey(key.group))})"
        color = darken_color(styles.get_data_color(key.group))
    return TopAnnotation(x, text, color, extends_left)


def _draw_stems(
    context: PanelContext,
    subplot: Subplot,
    curves: Sequence[Curve],
    styles: CurveStyles,
    y_max: float,
) -> None:
    """A probability is not a density, so the largest stem reaches `y_max` and all are labeled."""
    stems = {
        (curve.key, x): (probability, x, curve)
        for curve in reversed(curves)
        for x, probability in marks.get_stems(curve).items()
    }
    for probability, x, curve in sorted(stems.values(), key=lambda stem: -stem[0]):
        if context.is_visible(x):
            height = y_max * probability / context.largest_point_mass
            color = styles.get_line_style(curve)["color"]
            marks.draw_stem(BaselineTransform(subplot), x, height, color)
        text = marks.format_stem_label(context, x, probability)
        annotation = _build_annotation(context, styles, curve.key, x, text, extends_left=False)
        subplot.top_annotations.append(annotation)


def compute_rug_fraction(curves_by_subplot: CurvesBySubplot) -> float:
    """Return the fraction of a subplot's height that its rugs take."""
    group_count = max(len(get_first_curves(curves)) for curves in curves_by_subplot.values())
    rug_count = group_count if group_count <= MAX_RUG_COUNT else 1
    return min(0.05 + 0.025 * rug_count, 0.12)


def draw_rugs(
    context: PanelContext,
    subplot: Subplot,
    keys: list[GroupKey],
    styles: CurveStyles,
    height_fraction: float,
) -> None:
    """Stack the rugs of groups `keys` in the bottom `height_fraction` of `subplot`."""
    if len(keys) <= MAX_RUG_COUNT:
        rugs = [([key], styles.get_data_color(key.group)) for key in keys]
    else:
        rugs = [(keys, GREY)]
    rug_height = 0.88 * height_fraction / len(rugs)
    for index, (rug_keys, color) in enumerate(reversed(rugs)):
        x, weights = context.statistics.compute_rug(rug_keys, context.window)
        baseline = BaselineTransform(subplot, index * rug_height, rug_height)
        marks.draw_rug(baseline, x, weights, color, transform=subplot.ax.get_xaxis_transform())
