"""Draw the density differences of compared groups."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from kdelib.analysis.comparisons import Comparison
from kdelib.analysis.groups import GroupKey, Groups
from kdelib.config.settings import Settings
from kdelib.core.estimators.spec import EstimatorSpec
from kdelib.errors import KdelibError
from kdelib.figures.drawing import marks, shares
from kdelib.figures.drawing.bars import BarGeometry
from kdelib.figures.drawing.context import PanelContext
from kdelib.figures.drawing.geometry import CurveGeometry
from kdelib.figures.drawing.marks import BaselineTransform
from kdelib.figures.drawing.palettes import lighten_color
from kdelib.figures.drawing.styles import DrawResult, LegendSpec, assign_group_colors
from kdelib.figures.drawing.subplots import PanelArea
from kdelib.text.marks import describe_differences


def count_subplots(groups: Groups, estimators: Sequence[EstimatorSpec], settings: Settings) -> int:
    """Return the number of pairs of groups that are compared, over all values of `by`."""
    group_counts = Counter(key.by for key in groups.samples).values()
    if settings.compare and settings.compare.reference:
        return sum(count - 1 for count in group_counts)
    return sum(math.comb(count, 2) for count in group_counts)


def draw_differences(area: PanelArea, context: PanelContext) -> DrawResult:
    """Draw each density difference in `area`, and mark where its band excludes 0."""
    comparisons = context.result.comparison_results
    colors = assign_group_colors(context)
    pairs = [pair for pair in comparisons.pairs if len(pair.x)]
    if not pairs:
        raise KdelibError("No two groups could be compared. Remove this figure.")
    is_discrete = pairs[0].is_discrete
    context.curves = [curve for curve in context.curves if bool(curve.shares) == is_discrete]
    geometries = [_build_difference_geometry(context, pair) for pair in pairs]
    y_min = min(geometry.y.min(initial=0) for geometry in geometries)
    y_max = max(geometry.y_max for geometry in geometries) or 1
    y_limits = (y_min - 0.1 * (y_max - y_min), 1.05 * y_max)
    y_axis = context.build_height_axis(
        y_limits, "Difference in share" if is_discrete else "Difference in density"
    )
    subplots = area.create_uniform_grid(len(pairs))
    for subplot, pair, geometry in zip(subplots, pairs, geometries, strict=True):
        subplot.x_axis = context.x_axis
        subplot.y_axis = y_axis
        subplot.title = context.labels.format_pair(pair, context.translator.minus_sign)
        subplot.ax.axhline(0, color="0.3", linewidth=0.5)
        baseline = BaselineTransform(subplot)
        color = colors[pair.group]
        if isinstance(geometry, BarGeometry):
            fill = "none" if context.plot.fill is False else lighten_color(color)
            shares.draw_bars(baseline, geometry, color, fill)
        else:
            marks.draw_curve(baseline, geometry, {"color": color, "linewidth": 1.2})
            if context.plot.fill:
                baseline.fill_curve(geometry, color, 0.22, "fill")
        lower, upper = geometry.y[1:] if geometry.has_band else (0 * geometry.x, 0 * geometry.x)
        style = {"transform": subplot.ax.get_xaxis_transform(), "gid": "differs"}
        for group, mask in ((pair.group, lower > 0), (pair.reference, upper < 0)):
            subplot.fill_between(geometry.x, 0.02, 0.05, where=mask, color=colors[group], **style)
        marks.draw_reference_lines(context, subplot)
    quantity = "shares at each value" if is_discrete else "densities"
    sentences = [
        f"Differences between the {quantity} of {context.caption_subject}.",
        *describe_differences(context.caption_context, pairs),
    ]
    keys = {GroupKey(group, pair.by) for pair in pairs for group in (pair.group, pair.reference)}
    return DrawResult(sentences, LegendSpec(), keys)


def _build_difference_geometry(context: PanelContext, pair: Comparison) -> CurveGeometry:
    if pair.is_discrete:
        return context.build_bars(pair.x, np.array([pair.difference, pair.lower, pair.upper]))
    scale = context.scale
    geometry = CurveGeometry.from_densities(scale, pair.x, pair.difference, pair.lower, pair.upper)
    return geometry.fit_to_window(context.window, scale.bounds)
