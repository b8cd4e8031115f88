"""Positions subplots within a panel, and panels within the page grid. Lengths are in mm."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from kdelib.errors import MM_PER_INCH, KdelibError
from kdelib.figures.drawing.subplots import PanelArea, Subplot
from kdelib.figures.layout.annotations import draw_top_annotations, get_strip_height
from kdelib.figures.layout.brackets import get_bracket_depth
from kdelib.figures.layout.decorations import (
    AxesDecorations,
    Margins,
    apply_decorations,
    compute_decorations,
)
from kdelib.figures.layout.typography import LABEL_SIZE, TICK_SIZE, TextMeasurer

SUBPLOT_PADDING_MM = 0.04167 * MM_PER_INCH
"""Around a subplot and its text: the default of matplotlib's constrained layout."""
LINE_HEIGHT_MM = 3.5
PANEL_LETTER_MM = 6
PANEL_GAP_MM = 2.5
TYPICAL_Y_AXIS_WIDTH_MM = 12
"""The width of a y axis's ticks and label, as assumed before they are measured."""
MIN_SUBPLOT_SIZE_MM = 6
MAX_LAYOUT_PASSES = 5

Pair = tuple[float, float]


class Box(NamedTuple):
    """A rectangle in mm, measured from the top left of the page."""

    left: float
    top: float
    width: float
    height: float


class PanelLayout:
    """The decorations and margins of one panel, for subplot `sizes` of (width, height) mm."""

    def __init__(
        self, area: PanelArea, sizes: Mapping[Subplot, Pair], measurer: TextMeasurer, use_math: bool
    ) -> None:
        self.area = area
        self._measurer = measurer
        self.decorations: dict[Subplot, AxesDecorations] = {
            subplot: compute_decorations(area, subplot, *sizes[subplot], measurer, use_math)
            for subplot in area.subplots
        }
        self.strip_height = max(
            get_strip_height(decorations.top_annotations)
            for decorations in self.decorations.values()
        )
        padded_margins = {
            (subplot.row, subplot.column): Margins(
                *(margin + SUBPLOT_PADDING_MM for margin in decorations.margins)
            )
            for subplot, decorations in self.decorations.items()
        }
        self._column_margins, self._row_margins = _compute_grid_margins(padded_margins)
        left, first_column_right = self._column_margins[0]
        top, first_row_bottom = self._row_margins[0]
        self.title = measurer.wrap_text(area.title, area.width - left, LABEL_SIZE, use_math)
        self._title_height = LINE_HEIGHT_MM * len(self.title.splitlines())
        if self.title:
            self._title_height += SUBPLOT_PADDING_MM
        letter_size = PANEL_LETTER_MM if area.letter else 0
        left = max(left, letter_size)
        top = max(top + self._title_height, letter_size)
        self._column_margins[0] = (left, first_column_right)
        self._row_margins[0] = (top, first_row_bottom)
        self.margins = Margins(left, self._column_margins[-1][1], top, self._row_margins[-1][1])
        """Around all of the subplots, including the panel's letter and title."""

    @property
    def min_category_axis_height(self) -> float:
        """The subplot height below which the category labels of its rows would overlap."""
        heights = (
            self._measurer.measure_height(label, TICK_SIZE)
            * abs(subplot.y_axis.limits[1] - subplot.y_axis.limits[0])
            for subplot, decorations in self.decorations.items()
            if subplot.y_axis.categories and not subplot.is_transposed
            for label in decorations.left.ticks.labels
        )
        return max(heights, default=0)

    @property
    def preferred_height(self) -> float:
        """The height of the rows with 2 mm gaps, 10 mm for the x axis, and extra lines of text."""
        row_count = len(self._row_margins)
        extra_lines = [0] * row_count
        for subplot, decorations in self.decorations.items():
            extra_lines[subplot.row] = max(
                extra_lines[subplot.row], _count_extra_lines(decorations)
            )
        data_height = max(self.area.subplot_height, 1.25 * self.min_category_axis_height)
        bracket_height = max(
            get_bracket_depth(decorations.brackets) if subplot.is_transposed else 0
            for subplot, decorations in self.decorations.items()
        )
        row_height = data_height + self.strip_height + bracket_height + 2
        return row_count * row_height + 10 + LINE_HEIGHT_MM * sum(extra_lines) + self._title_height

    def compute_boxes(self, bounds: Box) -> dict[Subplot, Box]:
        """Return each subplot's box, such that their outer edges are those of `bounds`."""
        left, right, top, bottom = self.margins
        width = bounds.width + left + right
        height = bounds.height + top + bottom
        height_ratios = [1] * len(self._row_margins)
        x_spans = _divide_length(
            bounds.left - left, width, self._column_margins, self.area.width_ratios
        )
        y_spans = _divide_length(bounds.top - top, height, self._row_margins, height_ratios)
        return {
            subplot: _build_box(x_spans[subplot.column], y_spans[subplot.row])
            for subplot in self.decorations
        }


class GridLayout:
    """Panels in `column_count` columns, with their edges aligned in each row and column.

    `compute_bounds` maps the grid's preferred height in mm to the box that the grid must fill.
    """

    bounds: Box
    subplot_boxes: dict[Subplot, Box]
    panel_origins: list[Pair]
    """The (left, top) of each panel, including its margins."""

    def __init__(
        self,
        areas: list[PanelArea],
        column_count: int,
        compute_bounds: Callable[[float], Box],
        measurer: TextMeasurer,
        use_math: bool,
    ) -> None:
        self.panels: list[PanelLayout] = []
        sizes = {}
        for area in areas:
            for subplot in area.subplots:
                width = area.width * area.width_ratios[subplot.column] / sum(area.width_ratios)
                sizes[subplot] = _clamp_size(width - TYPICAL_Y_AXIS_WIDTH_MM, area.subplot_height)
        # Text takes space from the subplots, and narrower subplots wrap their text again. After
        # the first pass the sizes only shrink, so the iteration converges.
        for pass_index in range(MAX_LAYOUT_PASSES):
            panels = [PanelLayout(area, sizes, measurer, use_math) for area in areas]
            previous_decorations = [panel.decorations for panel in self.panels]
            if [panel.decorations for panel in panels] == previous_decorations:
                break
            self.panels = panels
            self._position_panels(column_count, compute_bounds)
            for subplot, box in self.subplot_boxes.items():
                width, height = sizes[subplot] if pass_index else (box.width, box.height)
                sizes[subplot] = _clamp_size(min(width, box.width), min(height, box.height))

    def _position_panels(self, column_count: int, compute_bounds: Callable[[float], Box]) -> None:
        grid = {divmod(index, column_count): panel for index, panel in enumerate(self.panels)}
        column_margins, row_margins = _compute_grid_margins(
            {position: panel.margins for position, panel in grid.items()}
        )
        column_margins[:-1] = [(left, right + PANEL_GAP_MM) for left, right in column_margins[:-1]]
        row_heights = [0.0] * len(row_margins)
        for (row, _), panel in grid.items():
            inner_height = panel.preferred_height - panel.margins.top - panel.margins.bottom
            row_heights[row] = max(row_heights[row], inner_height, 1)
        self.bounds = compute_bounds(sum(row_heights) + sum(map(sum, row_margins)))
        width_ratios = [1] * len(column_margins)
        x_spans = _divide_length(self.bounds.left, self.bounds.width, column_margins, width_ratios)
        y_spans = _divide_length(self.bounds.top, self.bounds.height, row_margins, row_heights)
        self.subplot_boxes = {}
        self.panel_origins = []
        for (row, column), panel in grid.items():
            box = _build_box(x_spans[column], y_spans[row])
            self.subplot_boxes |= panel.compute_boxes(box)
            origin = (box.left - column_margins[column][0], box.top - row_margins[row][0])
            self.panel_origins.append(origin)

    def apply_to_axes(self, width: float, height: float) -> None:
        """Position and decorate every subplot's axes on a page of `width` x `height` mm."""
        for panel in self.panels:
            min_height = max(MIN_SUBPLOT_SIZE_MM, panel.min_category_axis_height)
            for subplot, decorations in panel.decorations.items():
                box = self.subplot_boxes[subplot]
                data_height = box.height - panel.strip_height
                if box.width < MIN_SUBPLOT_SIZE_MM or data_height < min_height:
                    raise KdelibError(
                        f"The panels and their text do not fit in {width:g} × {height:.0f} mm. "
                        "Raise width or height, or draw fewer panels."
                    )
                left = box.left / width
                bottom = 1 - (box.top + box.height) / height
                subplot.ax.set_position((left, bottom, box.width / width, box.height / height))
                label_offset = self._compute_y_label_offset(box, decorations.left.tick_extent)
                apply_decorations(subplot, decorations, label_offset)
                draw_top_annotations(subplot, decorations.top_annotations, box.width, box.height)
                subplot.expand_top(box.height / data_height)

    def _compute_y_label_offset(self, box: Box, tick_extent: float) -> float:
        """Return the offset that aligns a column's y labels, within 4 mm of `tick_extent`."""
        extents = (
            decorations.left.tick_extent
            for panel in self.panels
            for subplot, decorations in panel.decorations.items()
            if decorations.left.label and abs(self.subplot_boxes[subplot].left - box.left) < 0.01
        )
        return max((extent for extent in extents if extent < tick_extent + 4), default=0)


def _divide_length(
    start: float, length: float, margins: Sequence[Pair], ratios: Sequence[float]
) -> list[Pair]:
    """Return the (start, length) of items that divide `length`, less `margins`, by `ratios`."""
    unit = (length - sum(before + after for before, after in margins)) / sum(ratios)
    spans = []
    for (before, after), ratio in zip(margins, ratios, strict=True):
        spans.append((start + before, unit * ratio))
        start += before + unit * ratio + after
    return spans


def _compute_grid_margins(
    margins_by_position: Mapping[tuple[int, int], Margins],
) -> tuple[list[Pair], list[Pair]]:
    """Return the largest (left, right) margins per column and (top, bottom) margins per row."""
    columns = [(0.0, 0.0)] * (1 + max(column for _, column in margins_by_position))
    rows = [(0.0, 0.0)] * (1 + max(row for row, _ in margins_by_position))
    for (row, column), (left, right, top, bottom) in margins_by_position.items():
        columns[column] = (max(columns[column][0], left), max(columns[column][1], right))
        rows[row] = (max(rows[row][0], top), max(rows[row][1], bottom))
    return columns, rows


def _build_box(x_span: Pair, y_span: Pair) -> Box:
    return Box(x_span[0], y_span[0], x_span[1], y_span[1])


def _count_extra_lines(decorations: AxesDecorations) -> int:
    bottom = decorations.bottom
    tick_line_breaks = max((label.count("\n") for label in bottom.ticks.labels), default=0)
    return len(decorations.title.splitlines()) + bottom.label.count("\n") + tick_line_breaks


def _clamp_size(width: float, height: float) -> Pair:
    return round(max(width, MIN_SUBPLOT_SIZE_MM), 6), round(max(height, MIN_SUBPLOT_SIZE_MM), 6)
