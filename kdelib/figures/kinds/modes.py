"""Draw mode trees and SiZer maps."""

import math
from collections.abc import Sequence

import numpy as np

from kdelib.analysis.groups import Groups
from kdelib.analysis.plot_statistics import ModeMap, list_selectors
from kdelib.config.figures import AxisConfig
from kdelib.config.settings import Settings
from kdelib.core.arrays import Floats
from kdelib.core.bandwidths.selectors import SELECTORS
from kdelib.core.estimators.spec import EstimatorSpec
from kdelib.core.scales import LogScale
from kdelib.errors import MM_PER_INCH, KdelibError
from kdelib.figures.axis.calendars import build_tick_scheme
from kdelib.figures.drawing import marks
from kdelib.figures.drawing.context import PanelContext
from kdelib.figures.drawing.palettes import BLUE, ORANGE
from kdelib.figures.drawing.styles import DrawResult, LegendSpec
from kdelib.figures.drawing.subplots import PanelArea, Style, Subplot
from kdelib.figures.kinds import facets
from kdelib.text.formatting import format_significant
from kdelib.text.marks import describe_mode_maps

SLOPE_COLORS = {"Falling": ORANGE, "Not significant": "#DDDDDD", "Rising": BLUE}
SELECTOR_MARKERS = "osD^vP*X"
MARKER_SPACING_MM = 1.6


def count_subplots(groups: Groups, estimators: Sequence[EstimatorSpec], settings: Settings) -> int:
    """Count a mode tree and a SiZer map for each sample."""
    return 2 * len(groups.samples)


def draw_modes(area: PanelArea, context: PanelContext) -> DrawResult:
    """Draw a mode tree above a SiZer map in `area`, for each sample that has any spread.

    Discrete data has no bandwidth to vary, so it gets each sample's shares with their modes.
    """
    if not context.draws_smooth_curves:
        update = {"kind": "facets", "marks": ["modes"], "y": AxisConfig()}
        context.plot = context.plot.model_copy(update=update)
        return facets.draw_facets(area, context)
    context.curves = [curve for curve in context.curves if not curve.shares]
    keys = context.result.groups.samples
    mode_maps = {
        key: mode_map
        for key in keys
        if (mode_map := context.statistics.compute_mode_map(key, context.window))
    }
    if not mode_maps:
        raise KdelibError(
            "The data has no spread, so there are no modes to map. Remove this figure."
        )
    column_count = area.compute_column_count(len(mode_maps), 55)
    height = area.compute_subplot_height(2 * math.ceil(len(mode_maps) / column_count), column_count)
    positions = []
    for index in range(len(mode_maps)):
        row, column = divmod(index, column_count)
        positions += [(2 * row, column), (2 * row + 1, column)]
    subplots = iter(area.create_subplots(positions, [1] * column_count, height))
    translate = context.translator.translate
    for key, mode_map in mode_maps.items():
        tree = next(subplots)
        x, h = _join_segments(mode_map.mode_segments)
        tree.draw_line(x, h, color="black", linewidth=0.9, solid_capstyle="round")
        x, h = _join_segments(mode_map.split_segments)
        tree.draw_line(x, h, color="0.5", linewidth=0.5, linestyle=":")

        sizer = next(subplots)
        h = mode_map.sizer.bandwidths
        slopes = np.ma.masked_invalid(mode_map.sizer.slopes)
        levels = [-1.5, -0.5, 0.5, 1.5]
        sizer.ax.contourf(mode_map.sizer.x, h, slopes, levels, colors=list(SLOPE_COLORS.values()))

        heading = context.labels.format_heading(key)
        for subplot, title in ((tree, "Mode tree"), (sizer, "SiZer map")):
            subplot.title = ": ".join(filter(None, [translate(title), heading]))
            # Without padding, the spine would hide a mode at a bound.
            subplot.x_axis = context.pad_x_axis(context.x_axis, 0.015, 0.015)
            tick_scheme = build_tick_scheme(LogScale(), context.translator)
            subplot.y_axis = context.build_y_axis(
                translate("Bandwidth h"), (h[0], h[-1]), tick_scheme
            )
            _draw_selected_bandwidths(subplot, mode_map.selector_bandwidths)
            marks.draw_reference_lines(context, subplot)
    sentences = [
        f"Modes of {context.caption_subject} across Gaussian bandwidths h.",
        *describe_mode_maps(context.caption_context, mode_maps),
    ]
    return DrawResult(sentences, _build_legend(context, list(mode_maps.values())), mode_maps)


def _join_segments(segments: Floats) -> tuple[Floats, Floats]:
    """Join rows (x0, h0, x1, h1) into one NaN-separated line, which keeps a vector file small."""
    x, h = np.pad(segments, ((0, 0), (0, 2)), constant_values=np.nan).reshape(-1, 2).T
    return x, h


def _get_selector_style(selector: str) -> Style:
    return {
        "marker": SELECTOR_MARKERS[list(SELECTORS).index(selector) % len(SELECTOR_MARKERS)],
        "markersize": 3.5,
        "markerfacecolor": "white",
        "markeredgewidth": 0.6,
        "markeredgecolor": "black",
        "color": "0.35",
        "linewidth": 0.4,
    }


def _draw_selected_bandwidths(subplot: Subplot, bandwidths: dict[str, float]) -> None:
    """Selectors often agree, so each one's marker has a different offset in the right margin."""
    from matplotlib.transforms import offset_copy

    ax = subplot.ax
    subplot.right_margin = MARKER_SPACING_MM * (len(SELECTORS) + 0.5)
    for selector, h in bandwidths.items():
        if subplot.y_axis.limits[0] <= h <= subplot.y_axis.limits[1]:
            style = _get_selector_style(selector)
            ax.axhline(h, color=style["color"], linewidth=style["linewidth"])
            offset_mm = MARKER_SPACING_MM * (1 + list(SELECTORS).index(selector))
            offset = offset_mm / MM_PER_INCH
            transform = offset_copy(ax.get_yaxis_transform(), ax.get_figure(True), offset)
            subplot.draw_line([1], [h], transform=transform, clip_on=False, **style)


def _build_legend(context: PanelContext, mode_maps: list[ModeMap]) -> LegendSpec:
    legend = LegendSpec()
    for label, color in [*reversed(SLOPE_COLORS.items()), ("Too little data", "white")]:
        style = {"facecolor": color, "edgecolor": "0.6", "linewidth": 0.4}
        legend.entries.append((context.translator.translate(label), style))
    for selector in list_selectors(mode_maps):
        label = context.translator.translate(selector)
        if len(mode_maps) == 1:
            h = format_significant(mode_maps[0].selector_bandwidths[selector], 3)
            label += f": {context.translator.localize_number(h)}"
        legend.entries.append((label, _get_selector_style(selector)))
    return legend
