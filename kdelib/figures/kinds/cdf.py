"""Draw estimated and empirical distribution functions."""

from collections.abc import Sequence

import numpy as np

from kdelib.analysis.curves import Curve
from kdelib.figures.drawing import marks, overlays
from kdelib.figures.drawing.context import PanelContext, get_first_curves
from kdelib.figures.drawing.geometry import CurveGeometry
from kdelib.figures.drawing.marks import BaselineTransform
from kdelib.figures.drawing.palettes import GREY
from kdelib.figures.drawing.styles import CurveStyles, DrawResult
from kdelib.figures.drawing.subplots import PanelArea, Style, Subplot
from kdelib.figures.kinds.density import annotate_subplots
from kdelib.text.overlays import describe_free_axes

ECDF_STYLE: Style = {"linewidth": 0.6, "alpha": 0.85, "drawstyle": "steps-post", "gid": "empirical"}
POOLED_STEP_STYLE: Style = {"drawstyle": "steps-post", "zorder": 1, "gid": "pooled"}


def draw_cdf(area: PanelArea, context: PanelContext) -> DrawResult:
    """Draw the estimated and empirical CDFs in `area`, in a subplot for each value of `by`."""
    translate = context.translator.translate
    curves_by_subplot = context.create_facets(area)
    styles = CurveStyles(context, list(curves_by_subplot.values()))
    facets = context.split_by_subplot(curves_by_subplot)
    for subplot, facet in facets.items():
        curves = curves_by_subplot[subplot]
        subplot.x_axis = facet.x_axis
        subplot.y_axis = context.build_y_axis(translate("Cumulative probability"), (-0.02, 1.02))
        if context.plot.pooled:
            keys = [curve.key for curve in overlays.select_pooled_curves(context, curves)]
            x, ecdf = context.statistics.compute_pooled_ecdf(keys, facet.window)
            subplot.draw_line(x, ecdf, **overlays.POOLED_LINE_STYLE, **POOLED_STEP_STYLE)
        _draw_subplot(facet, subplot, curves, styles)
    annotate_subplots(context, facets, curves_by_subplot, styles)
    legend = styles.legend
    summary = f"Empirical distribution function of {context.caption_subject}."
    if context.draws_smooth_curves:
        if not legend.entries and not legend.color_bar:
            legend.entries.append((translate("Smooth"), styles.get_line_style(context.curves[0])))
        legend.entries.append((translate("Empirical"), {"color": GREY, **ECDF_STYLE}))
        subject = context.caption_subject
        summary = f"Smooth distribution function of {subject}, over the empirical one (thin steps)."
    overlays.add_legend_entries(context, styles, overlays.POOLED_LINE_STYLE)
    return DrawResult([summary, *describe_free_axes(context.has_free_x, has_free_y=False)], legend)


def _draw_subplot(
    context: PanelContext, subplot: Subplot, curves: Sequence[Curve], styles: CurveStyles
) -> None:
    baseline = BaselineTransform(subplot)
    first_curves = get_first_curves(curves)
    geometries = {}
    for key, curve in first_curves.items():
        x, ecdf = context.statistics.compute_ecdf(key, context.window)
        color = styles.get_data_color(key.group)
        if context.draws_smooth_curves:
            subplot.draw_line(x, ecdf, color=color, **ECDF_STYLE)
        else:
            heights = ecdf.repeat(2)[None, :-1]
            steps = CurveGeometry(context.scale, x.repeat(2)[1:], heights, is_density=False)
            geometries[curve] = steps
        is_alone = len(first_curves) == 1
        overlays.draw_reference_distribution(context, baseline, curve, None if is_alone else color)
    for curve in curves:
        geometry = geometries.get(curve) or _build_cdf_geometry(context, curve)
        style = styles.get_line_style(curve)
        marks.draw_curve(baseline, geometry, style)
        marks.draw_statistics(context, baseline, curve, geometry, style["color"])
    for line in context.plot.lines:
        if line.shade and context.is_visible(line.x):
            limit = subplot.x_axis.limits[1 if line.shade == "above" else 0]
            subplot.ax.axvspan(limit, line.x, color="0.5", alpha=0.12, linewidth=0)


def _build_cdf_geometry(context: PanelContext, curve: Curve) -> CurveGeometry:
    """Extend the table's CDF to the axis limits, with a vertical step at each point mass."""
    point_masses = curve.point_masses.items()
    step_x = np.array(list(curve.point_masses))
    x = np.sort([*context.window, *curve.x, *np.nextafter(step_x, -np.inf), *step_x])
    x = x[np.isfinite(context.scale.to_y(x))]
    continuous_cdf = curve.cdf - sum(p * (curve.x >= location) for location, p in point_masses)
    discrete_cdf = sum(p * (x >= location) for location, p in point_masses)
    cdf = np.interp(x, curve.x, continuous_cdf) + discrete_cdf
    lower, upper = context.window
    if curve.mass <= 0.99 or curve.tails.ends:  # the CDF beyond a truncated table is unknown
        lower = max(curve.x[0], lower)
        upper = min(curve.x[-1], upper)
    geometry = CurveGeometry(context.scale, x, cdf[None], is_density=False)
    return context.trim_geometry(geometry.clip_x(lower, upper), curve)
