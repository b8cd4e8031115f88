"""The ticks, labels and title around one subplot: wrapped, measured in mm, and set on its axes."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedFormatter, FixedLocator, NullLocator
from matplotlib.transforms import offset_copy

from kdelib.core.scales import LogScale
from kdelib.errors import MM_PER_INCH
from kdelib.figures.drawing.subplots import AxisSpec, PanelArea, Subplot, TopAnnotation
from kdelib.figures.layout.annotations import (
    PlacedAnnotation,
    draw_margin_annotations,
    stack_top_annotations,
)
from kdelib.figures.layout.brackets import (
    PlacedBracket,
    draw_brackets,
    get_bracket_depth,
    stack_brackets,
)
from kdelib.figures.layout.ticks import Ticks, choose_ticks, to_axis_fraction
from kdelib.figures.layout.typography import (
    LABEL_SIZE,
    MM_PER_POINT,
    TICK_SIZE,
    TextMeasurer,
)

# In points.
TICK_LENGTH = 2.5
TICK_PAD = 2
TEXT_PAD = 3

TICK_LENGTH_MM = TICK_LENGTH * MM_PER_POINT
TEXT_PAD_MM = TEXT_PAD * MM_PER_POINT
TICK_LABEL_OFFSET_MM = (TICK_LENGTH + TICK_PAD) * MM_PER_POINT
MAX_CATEGORY_WIDTH_FRACTION = 0.3
"""The fraction of a panel's width that category labels may take."""


class Margins(NamedTuple):
    """The space in mm on each side of a rectangle."""

    left: float
    right: float
    top: float
    bottom: float


ZERO_MARGINS = Margins(0, 0, 0, 0)


class AxisText(NamedTuple):
    """The ticks and label along the bottom or the left of a subplot."""

    ticks: Ticks
    label: str
    tick_extent: float
    """The distance in mm from the axis line to the far edge of the tick labels."""
    is_visible: bool


@dataclass(frozen=True)
class AxesDecorations:
    """The wrapped text of one subplot, and the margins that it needs."""

    title: str
    bottom: AxisText
    left: AxisText
    top_annotations: list[PlacedAnnotation]
    margin_annotations: list[TopAnnotation]
    brackets: list[PlacedBracket]
    margins: Margins = ZERO_MARGINS


def compute_decorations(
    area: PanelArea,
    subplot: Subplot,
    width: float,
    height: float,
    measurer: TextMeasurer,
    use_math: bool,
) -> AxesDecorations:
    """Compute tick labels, titles and margins for a subplot of `width` x `height` mm in `area`."""
    horizontal, vertical = subplot.orient_xy(subplot.x_axis, subplot.y_axis)
    subplots_by_position = {(other.row, other.column): other for other in area.subplots}
    lower_neighbor = subplots_by_position.get((subplot.row + 1, subplot.column))
    left_neighbor = subplots_by_position.get((subplot.row, subplot.column - 1))
    max_category_width = MAX_CATEGORY_WIDTH_FRACTION * area.width
    measure_width = partial(measurer.measure_width, font_size=TICK_SIZE)

    def measure_tick_label(label: str) -> float:
        return measure_width(measurer.wrap_text(label, math.inf, TICK_SIZE))

    def build_axis_text(
        axis_spec: AxisSpec, ticks: Ticks, max_tick_width: float, length: float, is_visible: bool
    ) -> AxisText:
        if not is_visible:
            positions = [] if axis_spec.categories else ticks.positions
            return AxisText(Ticks(positions, [""] * len(positions)), "", TICK_LENGTH_MM, False)
        labels = [measurer.wrap_text(label, max_tick_width, TICK_SIZE) for label in ticks.labels]
        measure = measurer.measure_height if axis_spec is horizontal else measurer.measure_width
        label_extent = max((measure(label, TICK_SIZE) for label in labels), default=0)
        tick_extent = TICK_LABEL_OFFSET_MM + label_extent
        axis_label = measurer.wrap_text(axis_spec.label, length, LABEL_SIZE, use_math)
        return AxisText(Ticks(ticks.positions, labels), axis_label, tick_extent, True)

    bottom = build_axis_text(
        horizontal,
        choose_ticks(horizontal, width, measure_tick_label),
        width / (len(horizontal.categories) + 0.1) - 0.6 if horizontal.categories else math.inf,
        width,
        is_visible=not (lower_neighbor and lower_neighbor.x_axis == subplot.x_axis),
    )
    left = build_axis_text(
        vertical,
        choose_ticks(vertical, height, None),
        max_category_width if vertical.categories else math.inf,
        max(height + 2, 14),
        is_visible=not (left_neighbor and left_neighbor.y_axis == subplot.y_axis),
    )

    max_width = max_category_width / 2 if subplot.is_transposed else width
    in_margin: list[TopAnnotation] = []
    on_top: list[TopAnnotation] = []
    for annotation in subplot.top_annotations:
        is_math = use_math and annotation.is_user_text
        text = measurer.wrap_text(annotation.text, max_width, TICK_SIZE, is_math)
        if subplot.is_transposed:
            in_margin.append(annotation._replace(text=text))
        else:
            on_top += [annotation._replace(text=line) for line in text.splitlines()]
    stacked = stack_top_annotations(subplot, on_top, width, measure_width)
    title = measurer.wrap_text(subplot.title, width, LABEL_SIZE)
    brackets = stack_brackets(subplot, width if subplot.is_transposed else height, measure_width)
    decorations = AxesDecorations(title, bottom, left, stacked, in_margin, brackets)
    margins = _compute_margins(subplot, decorations, width, height, measurer)
    return replace(decorations, margins=margins)


def _compute_margins(
    subplot: Subplot,
    decorations: AxesDecorations,
    width: float,
    height: float,
    measurer: TextMeasurer,
) -> Margins:
    """Return the margins that hold `decorations`, whose end tick labels may overhang the axis."""
    horizontal, vertical = subplot.orient_xy(subplot.x_axis, subplot.y_axis)
    bracket_width, bracket_height = subplot.orient_xy(get_bracket_depth(decorations.brackets), 0)
    x_edges = [0.0, width + subplot.right_margin + bracket_width]
    for annotation in decorations.margin_annotations:
        x_edges.append(width + 1 + measurer.measure_width(annotation.text, TICK_SIZE))
    positions, labels = decorations.bottom.ticks
    for x, label in zip(to_axis_fraction(horizontal, positions) * width, labels, strict=True):
        half_width = measurer.measure_width(label, TICK_SIZE) / 2
        x_edges += [x - half_width, x + half_width]

    y_edges = [0.0, height + bracket_height]
    positions, labels = decorations.left.ticks
    for y, label in zip(to_axis_fraction(vertical, positions) * height, labels, strict=True):
        if label:
            y_edges.extend(y + measurer.measure_bbox(label, TICK_SIZE, "center_baseline").intervaly)
    if decorations.title:
        title_top = measurer.measure_bbox(decorations.title, LABEL_SIZE).y1
        y_edges.append(height + TEXT_PAD_MM + title_top)

    def measure_extent(text: AxisText) -> float:
        if not text.label:
            return text.tick_extent
        return text.tick_extent + (TEXT_PAD_MM + measurer.measure_height(text.label, LABEL_SIZE))

    return Margins(
        left=max(measure_extent(decorations.left), -min(x_edges)),
        right=max(x_edges) - width,
        top=max(y_edges) - height,
        bottom=max(measure_extent(decorations.bottom), -min(y_edges)),
    )


def apply_decorations(
    subplot: Subplot, decorations: AxesDecorations, y_label_offset: float
) -> None:
    """Set `decorations` on the axes of `subplot`.

    `y_label_offset` (mm) is the left axis's `tick_extent`, or a neighbor's to align the label with.
    """
    ax = subplot.ax
    horizontal, vertical = subplot.orient_xy(subplot.x_axis, subplot.y_axis)
    ax.set_title(decorations.title, y=1)
    for axis, axis_spec, text in (
        (ax.xaxis, horizontal, decorations.bottom),
        (ax.yaxis, vertical, decorations.left),
    ):
        set_scale_and_limits(axis, axis_spec)
        if text.is_visible or rcParams["axes.grid"] or not rcParams["xtick.bottom"]:
            set_ticks(axis, text.ticks)
        else:
            _draw_unlabeled_ticks(ax, axis, text.ticks)
        axis.set_label_text(text.label)
    draw_margin_annotations(subplot, decorations.margin_annotations)
    draw_brackets(subplot, decorations.brackets)
    if vertical.categories:
        ax.tick_params(axis="y", length=0, pad=TICK_LENGTH + TICK_PAD)
        ax.spines["left"].set_visible(False)
    figure = ax.get_figure(True)
    y_shift = -(decorations.bottom.tick_extent + TEXT_PAD_MM) / MM_PER_INCH
    x_shift = -(y_label_offset + TEXT_PAD_MM) / MM_PER_INCH
    ax.xaxis.set_label_coords(0.5, 0, offset_copy(ax.transAxes, figure, y=y_shift))
    ax.yaxis.set_label_coords(0, 0.5, offset_copy(ax.transAxes, figure, x=x_shift))


def set_scale_and_limits(axis: Axis, axis_spec: AxisSpec) -> None:
    """Give the matplotlib `axis` the scale and limits of `axis_spec`."""
    scale = axis_spec.tick_scheme.scale
    ax = axis.axes
    assert ax
    set_scale = ax.set_xscale if axis is ax.xaxis else ax.set_yscale
    set_limits = ax.set_xlim if axis is ax.xaxis else ax.set_ylim
    set_limits(axis_spec.limits)  # first, since the old limits may be outside the scale's domain
    if isinstance(scale, LogScale):
        set_scale("log")
    elif scale.is_transformed:
        set_scale("function", functions=(scale.to_y, scale.to_x))


def set_ticks(axis: Axis, ticks: Ticks) -> None:
    """Fix the major ticks of `axis` to `ticks`, and remove its minor ticks."""
    axis.set_major_locator(FixedLocator(list(ticks.positions)))
    axis.set_major_formatter(FixedFormatter(ticks.labels))
    axis.set_minor_locator(NullLocator())


def _draw_unlabeled_ticks(ax: Axes, axis: Axis, ticks: Ticks) -> None:
    """Draw `ticks` as one line of markers, since matplotlib creates five artists per tick."""
    axis.set_visible(False)
    zeros = [0] * len(ticks.positions)
    is_horizontal = axis is ax.xaxis
    line = Line2D(
        ticks.positions if is_horizontal else zeros,
        zeros if is_horizontal else ticks.positions,
        transform=ax.get_xaxis_transform() if is_horizontal else ax.get_yaxis_transform(),
        marker=3 if is_horizontal else 0,  # TICKDOWN or TICKLEFT
        markersize=TICK_LENGTH,
        markeredgewidth=rcParams["xtick.major.width"],
        color=rcParams["xtick.color"],
        linestyle="",
        clip_on=False,
        gid="ticks",
    )
    ax.add_artist(line)
