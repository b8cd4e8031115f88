"""The marks that accompany a density curve: bars, the pooled curve and a fitted distribution."""

from collections.abc import Sequence

import numpy as np

from kdelib.analysis.curves import Curve
from kdelib.core.arrays import Floats
from kdelib.figures.drawing import marks
from kdelib.figures.drawing.bars import BarGeometry
from kdelib.figures.drawing.context import PanelContext
from kdelib.figures.drawing.geometry import CurveGeometry
from kdelib.figures.drawing.marks import BaselineTransform
from kdelib.figures.drawing.palettes import darken_color
from kdelib.figures.drawing.styles import CurveStyles
from kdelib.figures.drawing.subplots import Style

FILLED_BAR_STYLE: Style = {"fill": True, "alpha": 0.2, "linewidth": 0}
OUTLINED_BAR_STYLE: Style = {"fill": False, "alpha": 0.7, "linewidth": 0.5}
POOLED_COLOR = "0.87"
POOLED_BAR_WIDTH_RATIO = 1.2
"""Pooled bars are wider than a group's, which would otherwise hide the lower ones."""
POOLED_LINE_STYLE: Style = {"color": "0.72", "linewidth": 2}
REFERENCE_STYLE: Style = {"color": "0.1", "linewidth": 0.75, "linestyle": (0, (5, 2.5))}


def draw_bars(
    context: PanelContext, baseline: BaselineTransform, curve: Curve, style: Style, is_alone: bool
) -> float:
    """Draw the histogram of the group of `curve`, and return its greatest height.

    `style` is a line's. `is_alone` means that no other group's bars overlap these.
    """
    plot = context.plot
    geometry = context.geometries[curve]
    edges = context.bins.edges.clip(*context.statistics.measure_unobserved_tails(curve.key).window)
    heights = context.compute_bar_heights(curve) * geometry.factor
    # Filled bars would look like a band, or hide each other.
    is_filled = not plot.draws_curves or (is_alone and not (geometry.has_band or plot.fill))
    bar_style = FILLED_BAR_STYLE if is_filled else OUTLINED_BAR_STYLE
    baseline.subplot.ax.stairs(heights, edges, color=style["color"], zorder=1, **bar_style)
    outline = CurveGeometry.from_bars(context.scale, edges, heights)
    if not (plot.draws_curves or is_alone):
        marks.draw_curve(baseline, outline, style | {"linewidth": 0.9, "gid": "bars"})
    elif is_filled and (plot.kind == "histogram" or not plot.draws_curves):
        edge_style = {"color": style["color"], "linewidth": 0.4, "gid": "bars"}
        behind = BaselineTransform(baseline.subplot, zorder=1.2)
        marks.draw_curve(behind, outline, edge_style)
        behind.draw_segments(edges[1:-1], np.minimum(heights[1:], heights[:-1]), **edge_style)
    return float(heights.max(initial=0))


def select_pooled_curves(context: PanelContext, curves: Sequence[Curve]) -> list[Curve]:
    """Return the curves to pool behind `curves`: all groups' within their value of `by`."""
    first = curves[0]
    return [
        curve
        for curve in context.curves
        if curve.estimator == first.estimator
        and (curve.key.by == first.key.by or not context.result.groups.group)
    ]


def draw_pooled_density(
    context: PanelContext, baseline: BaselineTransform, curves: Sequence[Curve]
) -> float:
    """Fill the mixture of `curves`, or of their histograms, in grey; return its greatest height."""
    statistics = context.result.plot_statistics
    keys = [curve.key for curve in curves]
    geometry: CurveGeometry
    if context.is_discrete and (tables := [curve.shares for curve in curves if curve.shares]):
        heights = statistics.pool_values(keys, (table.share for table in tables))
        width = context.bar_width * POOLED_BAR_WIDTH_RATIO
        geometry = BarGeometry.from_shares(context.scale, tables[0].x, heights[None], width)
    elif context.plot.draws_curves:
        x, density = statistics.compute_pooled_density(curves, context.window)
        geometry = CurveGeometry.from_densities(context.scale, x, density)
        geometry = geometry.multiply_y(context.value_step or 1)
    else:
        heights = statistics.pool_values(keys, map(context.compute_bar_heights, curves))
        geometry = CurveGeometry.from_bars(context.scale, context.bins.edges, heights)
    geometry = context.normalize_geometry(geometry, keys)
    BaselineTransform(baseline.subplot, zorder=1).fill_curve(geometry, POOLED_COLOR, 1, "pooled")
    return geometry.y_max


def draw_reference_distribution(
    context: PanelContext, baseline: BaselineTransform, curve: Curve, color: str | None
) -> float:
    """Draw the distribution that is fitted to the group of `curve`; return its greatest height.

    `color` is the group's, or None if the subplot has no other group.
    """
    name = context.plot.reference_distribution
    if not (name and (fit := context.statistics.fit_reference_distribution(curve.key, name))):
        return 0
    x = fit.build_grid(context.scale, context.window)
    if context.plot.kind == "cdf":
        geometry = CurveGeometry(context.scale, x, fit.compute_cdf(x)[None], is_density=False)
    else:
        density: Floats = fit.compute_density(x) * context.geometries[curve].factor
        geometry = CurveGeometry.from_densities(context.scale, x, density)
    style = REFERENCE_STYLE | {"gid": "reference", "zorder": baseline.zorder + 0.1}
    if color:
        style["color"] = darken_color(color)
    marks.draw_curve(baseline, geometry, style)
    return geometry.y_max


def add_legend_entries(context: PanelContext, styles: CurveStyles, pooled_style: Style) -> None:
    """Add the pooled curve and the fitted distribution, if they are drawn, to the legend."""
    translate = context.translator.translate
    entries = styles.legend.entries
    if name := context.plot.reference_distribution:
        if context.draws_smooth_curves and not (entries or context.result.groups.group):
            entries.append((translate("Smooth"), styles.get_line_style(context.curves[0])))
        entries.append((translate(f"{name.title()} fit"), REFERENCE_STYLE))
    if context.plot.pooled:
        entries.append((translate("All"), pooled_style))
