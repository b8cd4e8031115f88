"""The line style of each curve, and the legend that explains the styles."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from kdelib.analysis.curves import Curve
from kdelib.analysis.groups import GroupKey
from kdelib.figures.drawing.context import PanelContext
from kdelib.figures.drawing.palettes import (
    BLUE,
    GREY,
    OKABE_ITO,
    get_linestyle,
    replace_similar_colors,
)
from kdelib.figures.drawing.subplots import Style
from kdelib.text.labels import find_varying_attributes, group_by_attributes

MAX_BANDWIDTHS_IN_LEGEND = 6


class ColorBarSpec(NamedTuple):
    """A color bar for the bandwidths from `lower` to `upper`."""

    label: str
    colors: list[str]
    lower: float
    upper: float

    @classmethod
    def from_bandwidths(cls, context: PanelContext, bandwidths: list[float]) -> "ColorBarSpec":
        """Build the color bar for `bandwidths`, which are in ascending order."""
        user_palette = context.palette.user_palette
        if isinstance(user_palette, list):
            color_count = len(user_palette)
        else:
            color_count = len(bandwidths) if user_palette else 64
        colors = context.palette.sample_colormap(color_count)
        return cls(
            context.translator.translate("Bandwidth h"), colors, bandwidths[0], bandwidths[-1]
        )

    @property
    def is_log(self) -> bool:
        """Whether the bar has a logarithmic scale."""
        return self.upper > 8 * self.lower

    def get_color(self, h: float) -> str:
        """Return the color of bandwidth `h`."""
        transform = np.log if self.is_log else np.array
        lower, position, upper = transform([self.lower, h, self.upper])
        fraction = (position - lower) / (upper - lower) if upper > lower else 0
        return self.colors[min(int(fraction * len(self.colors)), len(self.colors) - 1)]


@dataclass
class LegendSpec:
    """The contents of a panel's legend. An entry whose style has a `facecolor` is a patch."""

    title: str = ""
    entries: list[tuple[str, Style]] = field(default_factory=list)
    color_bar: ColorBarSpec | None = None


class DrawResult(NamedTuple):
    """What a figure kind returns: the first sentences of the caption, and the legend."""

    sentences: list[str]
    legend: LegendSpec
    keys: Collection[GroupKey] = ()
    """The groups that are drawn, if they are not those that have a curve."""


def assign_group_colors(
    context: PanelContext, groups_are_labeled: bool = False
) -> dict[str | None, str]:
    """Return each group's color. `groups_are_labeled` means that titles or an axis name them."""
    grouping = context.result.groups.group
    palette = context.palette
    if grouping is None:
        return {None: palette.get_colors(1)[0]}
    indices = palette.get_style_indices(grouping)
    colors = palette.get_colors(1 + max(indices.values()))
    config_colors = context.labels.get_group_style(grouping).colors
    user_colors = {value: config_colors[value] for value in indices if value in config_colors}
    defaults = {value: colors[indices[value]] for value in indices if value not in user_colors}
    if not palette.user_palette:
        order = [indices[value] for value in grouping.selected_levels]
        is_colormap = len(colors) > len(OKABE_ITO)
        if is_colormap and groups_are_labeled and order != sorted(order):
            defaults = dict.fromkeys(defaults, BLUE)  # a shuffled colormap conveys nothing
            is_colormap = False
        if not is_colormap:
            defaults = replace_similar_colors(defaults, list(user_colors.values()))
    return {value: user_colors.get(value) or defaults[value] for value in indices}


class CurveStyles:
    """The styles and legend for `curve_sets`, each of which is drawn on one baseline.

    The curves of a set differ in dash pattern too, so that they are distinct in greyscale.
    `groups_are_labeled` means that titles or an axis name the groups, so the legend need not.
    `single_color` is the default color if there is only one series.
    """

    def __init__(
        self,
        context: PanelContext,
        curve_sets: Sequence[Sequence[Curve]],
        groups_are_labeled: bool = False,
        single_color: str = BLUE,
    ) -> None:
        curves = [curve for curve_set in curve_sets for curve in curve_set]
        grouping = context.result.groups.group
        palette = context.palette
        self.legend = LegendSpec()
        self._overrides = dict(palette.line_overrides)

        attributes = [name for name in find_varying_attributes(curve_sets) if name != "group"]
        bandwidth_count = max(
            len(group_by_attributes(curve_set, ["bandwidth"])) for curve_set in curve_sets
        )
        if bandwidth_count > MAX_BANDWIDTHS_IN_LEGEND:
            attributes.remove("bandwidth")
            bandwidths = sorted({curve.h for curve in curves})
            self.legend.color_bar = ColorBarSpec.from_bandwidths(context, bandwidths)

        is_styled_by_group = bool(grouping) and not (groups_are_labeled and attributes)
        self._group_colors: dict[str | None, str] = {}
        if is_styled_by_group and not self.legend.color_bar:
            self._group_colors = assign_group_colors(context, groups_are_labeled)
        estimates = group_by_attributes(curves, attributes)
        if grouping and is_styled_by_group:
            group_indices = palette.get_style_indices(grouping)
            estimate_colors = [single_color] * len(estimates)
        else:
            group_indices = {}
            estimate_colors = palette.get_colors(len(estimates), single_color)

        # Further estimates take the dash patterns that the groups leave, if there are enough.
        group_count = 1 + max(group_indices.values(), default=0)
        dash_stride = group_count if group_count < 5 else 1
        linewidth = 0.7 if max(map(len, curve_sets)) > 10 else 1.2
        self._line_styles: dict[Curve, Style] = {}
        for index, estimate_curves in enumerate(estimates):
            for curve in estimate_curves:
                if self.legend.color_bar:
                    color = self.legend.color_bar.get_color(curve.h)
                else:
                    color = self._group_colors.get(curve.key.group, estimate_colors[index])
                dash_index = group_indices.get(curve.key.group or "", 0) + index * dash_stride
                self._line_styles[curve] = {
                    "color": color,
                    "linewidth": linewidth,
                    "linestyle": get_linestyle(dash_index),
                }

        if is_styled_by_group and not groups_are_labeled:
            attributes.insert(0, "group")
        self.legend_attributes = attributes
        """The keys of CURVE_ATTRIBUTES that the legend distinguishes."""
        self.legend_series = group_by_attributes(curves, attributes) if attributes else []
        """The curves of each legend entry."""
        self._populate_legend(context)

    def _populate_legend(self, context: PanelContext) -> None:
        grouping = context.result.groups.group
        if grouping and "group" in self.legend_attributes:
            self.legend.title = context.labels.format_title(grouping)
            self.legend_series.sort(
                key=lambda curves: grouping.selected_levels.index(curves[0].key.group or "")
            )
        for curves in self.legend_series:
            style = self.get_line_style(curves[0])
            if self.legend.color_bar:
                style["color"] = "black"
            label = context.labels.format_series(curves, self.legend_attributes)
            self.legend.entries.append((label, style))

    def get_line_style(self, curve: Curve) -> Style:
        """Return a new dict of the Line2D properties of `curve`."""
        return self._line_styles[curve] | self._overrides

    def get_outline_style(self, curve: Curve) -> Style:
        """Return the style of a ridge or violin: thinner, and solid unless estimates overlap."""
        style = self._line_styles[curve] | {"linewidth": 0.8}
        if set(self.legend_attributes) <= {"group"}:
            style["linestyle"] = "-"
        return style | self._overrides

    def remove_dashes(self) -> None:
        """Make all curves solid, for subplots that hold one each."""
        for style in self._line_styles.values():
            style["linestyle"] = "-"

    def set_color(self, curves: Sequence[Curve], color: str) -> None:
        """Replace the line color of `curves`."""
        for curve in curves:
            self._line_styles[curve]["color"] = color

    def get_data_color(self, group: str | None) -> str:
        """Return the color of the rug, histogram or ECDF of `group`."""
        return self._group_colors.get(group, GREY)
