"""Draws a composite on one page of exact width: its panels, letters, title and legend."""

import math
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

from matplotlib.figure import Figure

from kdelib.analysis.result import Result
from kdelib.config.figures import CompositeConfig
from kdelib.errors import MM_PER_INCH, prefix_errors, validate_pixel_count
from kdelib.figures.captions import build_caption
from kdelib.figures.drawing.context import PanelContext
from kdelib.figures.drawing.palettes import ColorOrder, Palette
from kdelib.figures.drawing.styles import DrawResult, LegendSpec
from kdelib.figures.drawing.subplots import PanelArea
from kdelib.figures.kinds import KINDS
from kdelib.figures.layout.annotations import resolve_label_overlaps
from kdelib.figures.layout.decorations import TEXT_PAD_MM
from kdelib.figures.layout.grid import LINE_HEIGHT_MM, Box, GridLayout
from kdelib.figures.layout.legend import LegendLayout
from kdelib.figures.layout.typography import LABEL_SIZE, TITLE_SIZE, TextMeasurer
from kdelib.text.labels import format_panel_letter
from kdelib.text.marks import DROPPED_LABELS_SENTENCE
from kdelib.text.translation import TYPOGRAPHIC_CHARACTERS

DEFAULT_MAX_HEIGHT_MM = 190
"""The height that a journal page leaves above a caption."""
MIN_PANEL_WIDTH_MM = 55
TYPICAL_LEGEND_WIDTH_MM = 25


def draw_page(
    figure: Figure,
    composite: CompositeConfig,
    results: Mapping[str, Result],
    levels: ColorOrder,
    measurer: TextMeasurer,
) -> str:
    """Draw `composite` in the empty `figure`, set the figure's size, and return the caption.

    `results` is keyed by analysis name, and `levels` gives the color order of the groups.
    """
    panel_count = len(composite.panels)
    column_count = _choose_column_count(composite)
    legend_width = TYPICAL_LEGEND_WIDTH_MM if composite.legend == "right" else 0
    width = (composite.width - legend_width) / column_count
    max_height = (composite.height or DEFAULT_MAX_HEIGHT_MM) / math.ceil(panel_count / column_count)
    palette = Palette(composite.palette, levels)
    missing_characters = measurer.font.find_missing_characters(TYPOGRAPHIC_CHARACTERS)
    create_axes = partial(figure.add_axes, (0, 0, 1, 1))
    legend_specs: dict[PanelArea, LegendSpec] = {}
    drawn_panels: list[tuple[PanelContext, DrawResult]] = []
    for index, panel in enumerate(composite.panels):
        panel_letter = format_panel_letter(index) if panel_count > 1 else ""
        area = PanelArea(create_axes, width, max_height, panel_letter, panel.title or "")
        with prefix_errors(f"panel {panel_letter}") if panel_letter else nullcontext():
            result = results[panel.analysis]
            context = PanelContext(
                panel, result, palette, missing_characters, is_only_panel=panel_count == 1
            )
            draw_result = KINDS[panel.kind].draw(area, context)
        legend_specs[area] = draw_result.legend
        drawn_panels.append((context, draw_result))
    areas = list(legend_specs)
    _remove_repeated_category_labels(areas, column_count)
    for text in (artist.get_text() for ax in figure.axes for artist in ax.texts):
        measurer.font.validate_text(text, "", text)
    legends = LegendLayout(figure, legend_specs, composite.legend, composite.width, measurer)
    _apply_layout(figure, composite, areas, legends, measurer)
    legends.position_legends(figure.get_figheight() * MM_PER_INCH, context.translator)
    for area, (_, draw_result) in zip(areas, drawn_panels, strict=True):
        for subplot in area.subplots:
            resolve_label_overlaps(subplot)
        if any(subplot.has_dropped_labels for subplot in area.subplots):
            draw_result.sentences.append(DROPPED_LABELS_SENTENCE)
    return composite.caption or build_caption(composite.title, drawn_panels)


def _remove_repeated_category_labels(areas: list[PanelArea], column_count: int) -> None:
    """Where violins are above others of the same groups, keep only the lower axis label."""
    for upper_area, lower_area in zip(areas, areas[column_count:], strict=False):
        upper = upper_area.subplots[0]
        lower = lower_area.subplots[0]
        if upper.is_transposed and lower.is_transposed and upper.y_axis == lower.y_axis:
            upper.y_axis = replace(upper.y_axis, label="")


def _choose_column_count(composite: CompositeConfig) -> int:
    panel_count = len(composite.panels)
    max_columns = max(int(composite.width // MIN_PANEL_WIDTH_MM), 1)
    default_columns = min(math.ceil(math.sqrt(panel_count)), max_columns)
    return min(composite.columns or default_columns, panel_count)


def _apply_layout(
    figure: Figure,
    composite: CompositeConfig,
    areas: list[PanelArea],
    legends: LegendLayout,
    measurer: TextMeasurer,
) -> None:
    """Position everything before saving, so that every format has the same layout."""
    width = composite.width
    title = measurer.wrap_text(composite.title or "", width - 4, TITLE_SIZE, composite.math)
    title_height = 1.4 * LINE_HEIGHT_MM * len(title.splitlines())

    def compute_bounds(preferred_height: float) -> Box:
        grid_height = preferred_height
        if composite.height:
            grid_height = composite.height - title_height - legends.bottom_margin
        elif legends.right_margin:
            grid_height = max(preferred_height, legends.height + 2)
        return Box(0, title_height, width - legends.right_margin, grid_height)

    column_count = _choose_column_count(composite)
    grid = GridLayout(areas, column_count, compute_bounds, measurer, composite.math)
    height = title_height + grid.bounds.height + legends.bottom_margin
    validate_pixel_count(width, height, composite.dpi)
    figure.set_size_inches(width / MM_PER_INCH, (composite.height or height) / MM_PER_INCH)
    grid.apply_to_axes(width, height)
    if title:
        figure.suptitle(title, y=1 - TEXT_PAD_MM / height, size=TITLE_SIZE)
    for panel, (left, top) in zip(grid.panels, grid.panel_origins, strict=True):
        y = 1 - (top + TEXT_PAD_MM) / height
        if panel.area.letter:
            x = (left + TEXT_PAD_MM) / width
            weight = measurer.font.bold_weight
            figure.text(x, y, panel.area.letter, va="top", size=TITLE_SIZE, weight=weight)
        if panel.title:
            x = grid.subplot_boxes[panel.area.subplots[0]].left / width
            figure.text(x, y, panel.title, va="top", size=LABEL_SIZE)
