"""The area of a page that a panel occupies, and the subplots that it is divided into."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kdelib.config.figures import AxisConfig
from kdelib.core.arrays import Interval
from kdelib.figures.axis.numeric import TickScheme

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.text import Annotation

Style = dict[str, Any]
"""Keyword arguments for a matplotlib artist."""
Direction = tuple[int, int]
"""The direction from a point to its label: -1, 0 or 1 along x and along y."""
ANNOTATION_ZORDER = 1000
"""Text inside a subplot is in front of every other artist."""
TEXT_BACKGROUND: Style = {"facecolor": "white", "alpha": 0.75, "linewidth": 0, "pad": 0.5}


def escape_mathtext(text: str) -> str:
    """Escape the dollar signs in `text`, which matplotlib would parse as mathtext."""
    return text.replace("$", r"\$")


@dataclass(frozen=True)
class AxisSpec:
    """One axis of a subplot. Adjacent subplots with equal specs share their labels."""

    label: str = ""
    limits: Interval = (0.0, 1.0)
    tick_scheme: TickScheme = field(default_factory=TickScheme)
    config: AxisConfig = field(default_factory=AxisConfig)
    """The user's `x` or `y` section."""
    categories: tuple[str, ...] = ()
    """The tick labels of a categorical axis, at 0, 1, 2 and so on."""


class TopAnnotation(NamedTuple):
    """Text in a strip above the data, which starts or ends at `x`."""

    x: float
    text: str
    color: str = "black"
    extends_left: bool = False
    is_user_text: bool = False
    """Whether `text` comes from the config, and so may contain mathtext."""


class Bracket(NamedTuple):
    """Text on a line beyond the data, which joins two positions of a categorical y axis."""

    start: float
    end: float
    text: str


class PointLabel(NamedTuple):
    """Text beside a data point, which the layout may move or drop."""

    annotation: Annotation
    priority: float
    """Of two overlapping labels, the one with the lower priority is moved or dropped."""
    directions: Sequence[Direction]
    """The candidate directions, in order of preference."""


@dataclass(eq=False)
class Subplot:
    """One Axes. In every orientation, x is the variable and y is the other coordinate."""

    ax: Axes
    row: int
    column: int
    x_axis: AxisSpec = field(default_factory=AxisSpec)
    y_axis: AxisSpec = field(default_factory=AxisSpec)
    title: str = ""
    is_transposed: bool = False
    """Whether x is the vertical axis."""
    has_categorical_y: bool = False
    """Whether y is a category index, which increases downwards unless `is_transposed`."""
    top_annotations: list[TopAnnotation] = field(default_factory=list)
    point_labels: list[PointLabel] = field(default_factory=list)
    brackets: list[Bracket] = field(default_factory=list)
    has_dropped_labels: bool = False
    """Whether the layout dropped a point label for lack of space."""
    right_margin: float = 0
    """The width in mm that the figure kind draws in beyond the right edge."""

    def orient_xy(self, x: Any, y: Any) -> tuple[Any, Any]:
        """Return `x` and `y` in the order (horizontal, vertical)."""
        return (y, x) if self.is_transposed else (x, y)

    def draw_line(self, x: ArrayLike, y: ArrayLike, **style: Any) -> None:
        """Plot `y` against `x` without autoscaling."""
        self.ax.plot(*self.orient_xy(x, y), scalex=False, scaley=False, **style)

    def fill_between(self, x: ArrayLike, lower: ArrayLike, upper: ArrayLike, **style: Any) -> None:
        """Fill the area between `lower` and `upper` along `x`, with no edge line."""
        fill = self.ax.fill_betweenx if self.is_transposed else self.ax.fill_between
        fill(x, lower, upper, linewidth=0, **style)

    def draw_reference_line(self, x: float, **style: Any) -> None:
        """Draw a line at `x` that spans the y axis."""
        draw_line = self.ax.axhline if self.is_transposed else self.ax.axvline
        draw_line(x, **style)

    def expand_top(self, factor: float) -> None:
        """Multiply the range of the vertical axis by `factor`, if above 1, at its top end."""
        if factor > 1:
            scale = self.orient_xy(self.x_axis, self.y_axis)[1].tick_scheme.scale
            lower, upper = scale.to_y(self.ax.get_ylim())
            self.ax.set_ylim(top=scale.to_x(np.array([lower + factor * (upper - lower)]))[0])

    def add_point_label(
        self, x: float, y: float, text: str, priority: float, *directions: Direction, **style: Any
    ) -> None:
        """Draw `text` beside (`x`, `y`) in the first of `directions`. See `PointLabel`."""
        annotation = self.ax.annotate(
            escape_mathtext(text),
            self.orient_xy(x, y),
            (0, 0),
            textcoords="offset points",
            bbox=TEXT_BACKGROUND,
            zorder=ANNOTATION_ZORDER,
            annotation_clip=False,
            **style,
        )
        self.set_label_direction(annotation, directions[0])
        self.point_labels.append(PointLabel(annotation, priority, directions))

    def set_label_direction(self, annotation: Annotation, direction: Direction) -> None:
        """Offset and align `annotation` so that it lies in `direction` from its point."""
        horizontal, vertical = self.orient_xy(*direction)
        if self.has_categorical_y and not self.is_transposed:
            vertical = -vertical
        annotation.xyann = (2.5 * horizontal, 1.5 * vertical)
        annotation.set_horizontalalignment(("center", "left", "right")[horizontal])
        annotation.set_verticalalignment(("center", "bottom", "top")[vertical])


@dataclass(eq=False)
class PanelArea:
    """The space of one panel, and its subplots. All lengths are in mm."""

    create_axes: Callable[[], Axes]
    width: float
    max_height: float
    """A soft limit."""
    letter: str = ""
    title: str = ""
    subplots: list[Subplot] = field(default_factory=list)
    width_ratios: Sequence[float] = (1,)
    """The relative width of each column."""
    subplot_height: float = 0

    @property
    def row_count(self) -> int:
        """The number of rows of subplots."""
        return 1 + max(subplot.row for subplot in self.subplots)

    def create_subplots(
        self, positions: Iterable[tuple[int, int]], width_ratios: Sequence[float], height: float
    ) -> list[Subplot]:
        """Create a subplot of about `height` at each (row, column) of `positions`."""
        self.width_ratios = width_ratios
        self.subplot_height = height
        self.subplots = [Subplot(self.create_axes(), *position) for position in positions]
        return self.subplots

    def create_grid(
        self, count: int, width_ratios: Sequence[float], height: float
    ) -> list[Subplot]:
        """Create `count` subplots in row-major order, with a column for each of `width_ratios`."""
        positions = (divmod(index, len(width_ratios)) for index in range(count))
        return self.create_subplots(positions, width_ratios, height)

    def create_uniform_grid(
        self, count: int, column_count: int = 0, height: float = 0
    ) -> list[Subplot]:
        """Create `count` equal subplots. A `column_count` or `height` of 0 means automatic."""
        column_count = column_count or self.compute_column_count(count, 40 if count > 6 else 55)
        row_count = math.ceil(count / column_count)
        height = height or self.compute_subplot_height(row_count, column_count)
        return self.create_grid(count, [1] * column_count, height)

    def compute_column_count(self, count: int, min_width: float) -> int:
        """Return the columns that spread `count` subplots of `min_width` over the fewest rows."""
        max_column_count = max(1, int(self.width // min_width))
        row_count = math.ceil(count / max_column_count)
        return math.ceil(count / row_count)

    def compute_subplot_height(self, row_count: int, column_count: int) -> float:
        """Return the default subplot height in a grid of `row_count` by `column_count`."""
        if row_count == column_count == 1:
            return max(min(20 + 0.33 * self.width, 0.75 * self.width, self.max_height - 12), 16)
        aspect_ratio = 0.6 if column_count > 1 else 0.36
        preferred_height = max(aspect_ratio * self.width / column_count, 16)
        available_height = max(self.max_height / row_count - 6, 16)
        return min(preferred_height, 55, available_height)
