"""Draw the shares of several groups on one baseline, as dodged bars or lollipops."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from kdelib.analysis.curves import Curve
from kdelib.figures.drawing import marks
from kdelib.figures.drawing.bars import BarGeometry
from kdelib.figures.drawing.context import PanelContext
from kdelib.figures.drawing.marks import BaselineTransform
from kdelib.figures.drawing.palettes import darken_color, lighten_color
from kdelib.figures.drawing.styles import CurveStyles
from kdelib.figures.drawing.subplots import Style

MAX_DODGED_BAR_GROUP_COUNT = 3
"""Light, solid and white fills are distinct in greyscale. More groups get lollipops."""
LOLLIPOP_MARKERS = "os^DXP*<>v"
MAX_LARGE_MARKER_COUNT = 40
"""More lollipops than this in a subplot get small markers."""


def draw_dodged_shares(
    context: PanelContext,
    baseline: BaselineTransform,
    geometries: Mapping[Curve, BarGeometry],
    styles: CurveStyles,
) -> None:
    """Draw `geometries` side by side in legend order, with their marks; and restyle the legend."""
    if not geometries:
        return
    series = styles.legend_series if "group" in styles.legend_attributes else []
    legend_indices = {
        curve: index for index, curves in enumerate(styles.legend_series) for curve in curves
    }
    groups = list(dict.fromkeys(curves[0].key.group for curves in series))
    count = max(len(groups), 1)
    plot = context.plot
    # Shading would be taken for another group's fill.
    has_shading = "hdr" in plot.marks or plot.shaded_tails
    has_distinct_fills = count == 1 or (count <= MAX_DODGED_BAR_GROUP_COUNT and not has_shading)
    has_bars = has_distinct_fills and context.bar_width < context.value_step  # none overlap
    for curve, undodged in geometries.items():
        index = groups.index(curve.key.group) if groups else 0
        geometry = undodged.dodge(index, count)
        line_style = styles.get_line_style(curve)
        color = line_style["color"]
        if has_bars:
            fills = [lighten_color(color), color, "white"]
            fill = "none" if plot.fill is False and count == 1 else fills[index]
            legend_style = draw_bars(baseline, geometry, color, fill)
        else:
            legend_style = _draw_lollipops(baseline, geometry, color, index, count)
        marks.draw_statistics(context, baseline, curve, geometry, color)
        if curve in legend_indices:
            label, _ = styles.legend.entries[legend_indices[curve]]
            styles.legend.entries[legend_indices[curve]] = (label, legend_style)


def draw_bars(
    baseline: BaselineTransform, geometry: BarGeometry, color: str, fill: str, **style: object
) -> Style:
    """Draw the bars of `geometry` with their limits, and return the style of their legend patch."""
    behind = replace(baseline, zorder=baseline.zorder - 0.1)  # behind shading, too
    behind.fill_curve(geometry, fill, 0 if fill == "none" else 1, "fill")
    marks.draw_curve(behind, geometry, {"color": color, "linewidth": 0.7, **style})
    return {"facecolor": fill, "edgecolor": color, "linewidth": 0.7}


def _draw_lollipops(
    baseline: BaselineTransform, geometry: BarGeometry, color: str, index: int, count: int
) -> Style:
    """Draw group `index` of `count`, and return the style of its legend marker."""
    x = geometry.locate_x(geometry.values)
    heights = geometry.bar_heights[0]
    stem_color = lighten_color(color) if geometry.has_band else color
    baseline.draw_segments(x, heights, color=stem_color, linewidth=0.7, gid="stem")
    marks.draw_limits(baseline, geometry, darken_color(color), has_caps=False)
    style: Style = {
        "marker": LOLLIPOP_MARKERS[index % len(LOLLIPOP_MARKERS)],
        "markerfacecolor": color,
        "markeredgecolor": darken_color(color),
        "markeredgewidth": 0.4,
    }
    size = 3.4 if count * len(x) <= MAX_LARGE_MARKER_COUNT else 2.4
    y = baseline.compute_y(heights)
    baseline.draw_markers(x, y, color, markersize=size, gid="shares", clip_on=False, **style)
    return style | {"markersize": 4.5, "linestyle": ""}


def select_bar_geometries(
    context: PanelContext, curves: Sequence[Curve]
) -> dict[Curve, BarGeometry]:
    """Return the geometry of each of `curves` that is discrete."""
    geometries = ((curve, context.geometries[curve]) for curve in curves)
    return {curve: geometry for curve, geometry in geometries if isinstance(geometry, BarGeometry)}
