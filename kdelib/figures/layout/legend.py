"""Merges, sizes and positions the legends and color bars of a page."""

import math
from collections.abc import Iterator
from functools import partial

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.path import Path
from matplotlib.transforms import Bbox

from kdelib.core.scales import Scale
from kdelib.errors import MM_PER_INCH, KdelibError
from kdelib.figures.axis.calendars import build_tick_scheme
from kdelib.figures.drawing.styles import ColorBarSpec, LegendSpec
from kdelib.figures.drawing.subplots import AxisSpec, PanelArea, Style
from kdelib.figures.layout.decorations import set_ticks
from kdelib.figures.layout.ticks import choose_ticks
from kdelib.figures.layout.typography import LABEL_SIZE, TICK_SIZE, TextMeasurer
from kdelib.text.translation import Translator

HANDLE_WIDTH_MM = 12.7
"""The width of an entry's handle, including the padding on each side."""
ROW_HEIGHT_MM = 3.8
COLOR_BAR_HEIGHT_MM = 13
TITLE_GAP_MM = 2
MAX_COLUMN_WIDTH_FRACTION = 0.35
"""The fraction of the page width that a legend column may take, beside or inside the panels."""


def merge_legend_specs(specs_by_letter: dict[str, LegendSpec]) -> list[LegendSpec]:
    """Merge the panels' compatible legends. If several remain, each title lists its panels."""
    sections: list[tuple[LegendSpec, list[str]]] = []
    for letter, spec in specs_by_letter.items():
        if not spec.entries:
            continue
        section = next((section for section in sections if _can_merge(section[0], spec)), None)
        if section is None:
            section = (LegendSpec(spec.title), [])
            sections.append(section)
        merged, letters = section
        labels = [label for label, _ in merged.entries]
        merged.entries += [entry for entry in spec.entries if entry[0] not in labels]
        letters.append(letter)
    if len(sections) > 1:
        for merged, letters in sections:
            merged.title = f"{merged.title} ({', '.join(letters)})".strip()
    return [merged for merged, _ in sections]


def _can_merge(first: LegendSpec, second: LegendSpec) -> bool:
    """Return whether the titles match, and labels and styles correspond one to one."""
    common_labels = {label for label, _ in first.entries} & {label for label, _ in second.entries}
    # Without a title, only a common entry shows that two legends describe the same variable.
    if first.title != second.title or not (first.title or common_labels):
        return False
    return all(
        (first_label == second_label) == _is_same_style(first_style, second_style)
        for first_label, first_style in first.entries
        for second_label, second_style in second.entries
    )


def _is_same_style(first: Style, second: Style) -> bool:
    """Compare two handle styles. A patch and a line match if their colors do."""
    colors = {style.get("color", style.get("edgecolor")) for style in (first, second)}
    is_patch_and_line = ("facecolor" in first) != ("facecolor" in second)
    return len(colors) == 1 and (is_patch_and_line or first == second)


def build_legend_handle(style: Style) -> Artist:
    """Return a patch if `style` has a face color, and otherwise a line."""
    return Patch(**style) if "facecolor" in style else Line2D([], [], **style)


def measure_artist(artist: Artist) -> tuple[float, float]:
    """Return the (width, height) of `artist` in mm."""
    bbox = artist.get_window_extent()
    mm_per_pixel = MM_PER_INCH / artist.figure.dpi
    return bbox.width * mm_per_pixel, bbox.height * mm_per_pixel


class LegendLayout:
    """The legends of a page `page_width` mm wide, at `location` below, right, inside or none.

    They are created first, so that the page can reserve `right_margin` and `bottom_margin` mm for
    them, and are moved by `position_legends` once the subplots have their positions.
    """

    def __init__(
        self,
        figure: Figure,
        specs: dict[PanelArea, LegendSpec],
        location: str,
        page_width: float,
        measurer: TextMeasurer,
    ) -> None:
        self._figure = figure
        self._location = location
        self._page_width = page_width
        self._measurer = measurer
        self._first_area = next(iter(specs))
        specs_by_letter = {area.letter: spec for area, spec in specs.items() if location != "none"}
        self._color_bars = {
            letter: spec.color_bar for letter, spec in specs_by_letter.items() if spec.color_bar
        }
        self._inline_titles: dict[Legend, str] = {}
        """Titles that are drawn beside a one-row legend, which saves a line."""
        self._legends = [self._build_legend(spec) for spec in merge_legend_specs(specs_by_letter)]
        self._sizes = [measure_artist(legend) for legend in self._legends]
        self.width = max((width for width, _ in self._sizes), default=0)
        self.height = sum(height for _, height in self._sizes)
        self.right_margin = self.width if location == "right" else 0
        self.bottom_margin = self.height if location == "below" else 0
        self.bottom_margin += COLOR_BAR_HEIGHT_MM * len(self._color_bars)

    def _build_legend(self, spec: LegendSpec) -> Legend:
        """Create a legend with the fewest rows if it goes below, and else the fewest columns."""
        wrap_text = partial(self._measurer.wrap_text, font_size=TICK_SIZE)
        measure_width = partial(self._measurer.measure_width, font_size=TICK_SIZE)
        is_below = self._location == "below"
        max_width = self._page_width
        if not is_below:
            max_width = max(MAX_COLUMN_WIDTH_FRACTION * self._page_width, 35)
        labels = [wrap_text(label, max_width - HANDLE_WIDTH_MM - 4) for label, _ in spec.entries]
        widths = [HANDLE_WIDTH_MM + measure_width(label) for label in labels]
        if not is_below:
            panel_height = self._first_area.subplot_height * self._first_area.row_count
            row_count = max(panel_height // ROW_HEIGHT_MM, 8)
        elif sum(widths) <= max_width:
            row_count = 1
        else:
            max_columns = max(1, int((max_width - 2) // max(widths)))
            row_count = math.ceil(len(labels) / max_columns)
        column_count = math.ceil(len(labels) / row_count)
        title = wrap_text(spec.title, max_width - 4)
        is_inline = is_below and sum(widths) + measure_width(title) + TITLE_GAP_MM <= max_width
        legend = self._figure.legend(
            [build_legend_handle(style) for _, style in spec.entries],
            labels,
            title=title if title and not is_inline else None,
            loc="upper left",
            ncols=column_count,
            alignment="center" if is_below and column_count > 1 else "left",
            handlelength=1.6 if all("facecolor" in style for _, style in spec.entries) else 3,
        )
        if is_inline and title:
            self._inline_titles[legend] = title
        return legend

    def position_legends(self, page_height: float, translator: Translator) -> None:
        """Position the legends and draw the color bars on a page `page_height` mm high."""
        page_width = self._page_width
        left = page_width - self.width
        top = page_height - self.bottom_margin
        if self._location == "right":
            top = max((top - self.height) / 2 - 4, 0)  # centered on the axes, without their labels
        elif self._location == "inside" and self._legends:
            left, distance_from_bottom = self._find_inside_position()
            top = page_height - distance_from_bottom
        for legend, (width, height) in zip(self._legends, self._sizes, strict=True):
            start = (page_width - width) / 2 if self._location == "below" else left
            if title := self._inline_titles.get(legend):
                start += (self._measurer.measure_width(title, TICK_SIZE) + TITLE_GAP_MM) / 2
                x = (start - TITLE_GAP_MM) / page_width
                y = 1 - (top + height / 2) / page_height
                self._figure.text(x, y, title, ha="right", va="center", gid="legend title")
            legend.set_bbox_to_anchor((start / page_width, 1 - top / page_height))
            top += height
        bar_length = min(80, 0.7 * page_width)
        fraction = bar_length / page_width
        for index, (letter, bar) in enumerate(reversed(self._color_bars.items())):
            bottom = COLOR_BAR_HEIGHT_MM * (index + 1) - 3.5
            rectangle = ((1 - fraction) / 2, bottom / page_height, fraction, 2.5 / page_height)
            ax = self._figure.add_axes(rectangle)
            label = f"{bar.label} ({letter})" if letter else bar.label
            self._draw_color_bar(ax, bar._replace(label=label), bar_length, translator)

    def _find_inside_position(self) -> tuple[float, float]:
        """Return the legend's top left, in mm from the bottom left of the page.

        If no corner is free, the first panel's vertical axis is extended until one is.
        """
        pixels_per_mm = self._figure.dpi / MM_PER_INCH
        width = pixels_per_mm * self.width
        height = pixels_per_mm * self.height
        for _ in range(8):
            for ax in self._figure.axes:
                if bbox := _find_free_corner(ax, width, height, pixels_per_mm / 2):
                    return bbox.x0 / pixels_per_mm, bbox.y1 / pixels_per_mm
            for subplot in self._first_area.subplots:
                subplot.expand_top(1.12)
        raise KdelibError("The legend has no room inside the panels. Set legend to below or right.")

    def _draw_color_bar(
        self, ax: Axes, bar: ColorBarSpec, length: float, translator: Translator
    ) -> None:
        norm = (LogNorm if bar.is_log else Normalize)(bar.lower, bar.upper)
        mappable = ScalarMappable(norm, ListedColormap(bar.colors))
        label = self._measurer.wrap_text(bar.label, length, LABEL_SIZE)
        colorbar = self._figure.colorbar(mappable, cax=ax, orientation="horizontal", label=label)
        colorbar.outline.set_linewidth(0.4)
        tick_scheme = build_tick_scheme(Scale.from_options(transform=ax.get_xscale()), translator)
        axis_spec = AxisSpec("", ax.get_xlim(), tick_scheme)
        measure_width = partial(self._measurer.measure_width, font_size=TICK_SIZE)
        set_ticks(ax.xaxis, choose_ticks(axis_spec, length, measure_width))


def _find_free_corner(ax: Axes, width: float, height: float, padding: float) -> Bbox | None:
    """Return a corner box that covers nothing in `ax`, trying the top right first. In pixels."""
    bounds = ax.bbox.padded(-padding)
    if width > bounds.width or height > bounds.height:
        return None
    obstacles = list(_iter_obstacle_paths(ax))
    for bottom in (bounds.y1 - height, bounds.y0):
        for left in (bounds.x1 - width, bounds.x0):
            bbox = Bbox.from_bounds(left, bottom, width, height)
            path_overlaps = (
                path.intersects_bbox(bbox, is_filled) or bbox.count_contains(path.vertices)
                for path, is_filled in obstacles
            )
            text_overlaps = (bbox.overlaps(text.get_window_extent()) for text in ax.texts)
            if not (any(path_overlaps) or any(text_overlaps)):
                return bbox
    return None


def _iter_obstacle_paths(ax: Axes) -> Iterator[tuple[Path, bool]]:
    """Yield (path in pixels, is_filled). Curves count as filled, to keep the legend above them."""
    for line in ax.lines:
        yield line.get_transform().transform_path(line.get_path()), line.get_gid() == "curve"
    for patch in ax.patches:
        yield patch.get_transform().transform_path(patch.get_path()), True
    for collection in ax.collections:
        for path in collection.get_paths():
            yield collection.get_transform().transform_path(path), True
