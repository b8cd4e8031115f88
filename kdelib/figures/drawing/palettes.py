"""Colors and dash patterns. A group has the same ones in every figure of a run."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kdelib.analysis.groups import Grouping
from kdelib.errors import KdelibError
from kdelib.iterables import group_by

ORANGE = "#E69F00"
SKY_BLUE = "#56B4E9"
BLUE = "#0072B2"
GREY = "#666666"
# Okabe and Ito's yellow is omitted: as a line on white it is not visible.
OKABE_ITO = (BLUE, "#D55E00", "#009E73", "#CC79A7", ORANGE, SKY_BLUE, "#000000")
DASH_PATTERNS = (
    (),
    (4, 1.5),
    (1, 1.2),
    (5, 1.2, 1, 1.2),
    (8, 2),
    (4, 1, 1, 1, 1, 1),
    (2, 2),
    (8, 1.5, 2.5, 1.5),
    (1, 3),
)
MIN_RGB_DISTANCE = 0.4
"""Okabe and Ito's blue is 0.2 from teal, and 0.49 from their sky blue."""
StyleIndices = dict[str, int]
"""Each group value's index into the colors and the dash patterns."""
ColorOrder = Mapping[str, list[StyleIndices]]
"""For each grouping column, the style indices of each set of related values."""


@dataclass(frozen=True)
class Palette:
    """The colors of one figure."""

    user_palette: str | list[str] | None
    """The figure key `palette`: a seaborn palette name or a list of colors."""
    color_order: ColorOrder
    line_overrides: Mapping[str, Any] = field(default_factory=dict)
    """Line2D properties that a Python caller sets on every curve."""

    def get_colors(self, count: int, single_color: str = BLUE) -> list[str]:
        """Return `count` categorical colors. `single_color` is the default if `count` is 1."""
        if self.user_palette or count > len(OKABE_ITO):
            return self.sample_colormap(count)
        return [single_color] if count == 1 else list(OKABE_ITO[:count])

    def sample_colormap(self, count: int) -> list[str]:
        """Return `count` hex colors from `user_palette`, or from viridis if there is none."""
        from matplotlib import colormaps
        from matplotlib.colors import to_hex

        colors: Any
        if isinstance(self.user_palette, list):
            colors = self.user_palette[:count]
            if len(colors) < count:
                raise KdelibError(f"palette has {len(colors)} colours, and {count} are needed.")
        elif self.user_palette:
            import seaborn

            colors = seaborn.color_palette(self.user_palette, count)
        else:  # Viridis stays ordered in greyscale. Its upper end is too light for a line.
            colors = colormaps["viridis"](np.linspace(0, 0.88, count))
        return [to_hex(color) for color in colors]

    def get_style_indices(self, grouping: Grouping) -> StyleIndices:
        """Return the first entry of `color_order` that distinguishes all groups of `grouping`."""
        for indices in self.color_order.get(grouping.column, ()):
            # A list of colors need not have entries for values that are filtered out.
            colors = self.user_palette
            if isinstance(colors, list) and len(colors) <= max(indices.values()):
                continue
            distinct_indices = {
                indices[value] for value in grouping.selected_levels if value in indices
            }
            if len(distinct_indices) == len(grouping.selected_levels):
                return indices
        return {value: index for index, value in enumerate(grouping.selected_levels)}


def build_color_order(groupings: Iterable[Grouping]) -> ColorOrder:
    """Assign style indices for all `groupings` of a run.

    Each set of related values gets indices for the panels that OKABE_ITO can color, followed by
    indices for the panels that need a colormap.
    """
    color_order: dict[str, list[StyleIndices]] = {}
    for column, column_groupings in group_by(groupings, lambda grouping: grouping.column).items():
        for component in _find_connected_components(column_groupings):
            values = list(dict.fromkeys(value for member in component for value in member.levels))
            # A value that is filtered out keeps its index only if there are spare colors.
            value_sets = [
                set(
                    member.levels
                    if len(member.levels) <= len(OKABE_ITO)
                    else member.selected_levels
                )
                for member in component
                if len(member.selected_levels) <= len(OKABE_ITO)
            ]
            categorical_indices = _assign_distinct_indices(values, value_sets)
            visible_set = {value for member in component for value in member.selected_levels}
            visible_values = [value for value in values if value in visible_set]
            colormap_indices = {value: index for index, value in enumerate(visible_values)}
            candidates = filter(None, [categorical_indices, colormap_indices])
            color_order.setdefault(column, []).extend(candidates)
    return color_order


def _find_connected_components(groupings: list[Grouping]) -> list[list[Grouping]]:
    """Partition `groupings`: columns of one name are related only through shared values."""
    components: list[set[str]] = []
    for grouping in groupings:
        overlapping = [values for values in components if not values.isdisjoint(grouping.levels)]
        components = [values for values in components if values not in overlapping]
        components.append(set(grouping.levels).union(*overlapping))
    return [
        [grouping for grouping in groupings if values >= set(grouping.levels)]
        for values in components
    ]


def _assign_distinct_indices(values: list[str], value_sets: list[set[str]]) -> StyleIndices:
    """Greedy graph coloring: a value takes the least used index that is free in all its sets."""
    indices: StyleIndices = {}
    use_counts: Counter[int] = Counter()
    for value in values:
        neighbors = {other for members in value_sets if value in members for other in members}
        if neighbors:
            used_indices = {indices.get(neighbor) for neighbor in neighbors}
            indices[value] = min(
                range(len(OKABE_ITO)), key=lambda index: (index in used_indices, use_counts[index])
            )
            use_counts[indices[value]] += 1
    return indices


def replace_similar_colors(defaults: dict[str, str], user_colors: list[str]) -> dict[str, str]:
    """Return `defaults` with an unused color for each one that resembles any of `user_colors`."""
    from matplotlib.colors import to_rgb

    def is_distinct(color: str) -> bool:
        distances = (math.dist(to_rgb(color), to_rgb(other)) for other in user_colors)
        return all(distance > MIN_RGB_DISTANCE for distance in distances)

    unused = (color for color in OKABE_ITO if is_distinct(color) and color not in defaults.values())
    replacements = {
        color: next(unused, color)
        for color in dict.fromkeys(defaults.values())
        if not is_distinct(color)
    }
    return {value: replacements.get(color, color) for value, color in defaults.items()}


def get_linestyle(index: int) -> Any:
    """Return the matplotlib linestyle for the style `index`, cycling through DASH_PATTERNS."""
    pattern = DASH_PATTERNS[index % len(DASH_PATTERNS)]
    return (0, pattern) if pattern else "-"


def darken_color(color: str) -> str:
    """Return `color` dark enough for small text."""
    return _blend_colors(color, "black", 0.3)


def lighten_color(color: str) -> str:
    """Return `color` light enough for a fill behind lines."""
    return _blend_colors(color, "white", 0.63)


def _blend_colors(color: str, other: str, other_fraction: float) -> str:
    from matplotlib.colors import to_hex, to_rgb

    weights = [1 - other_fraction, other_fraction]
    red, green, blue = np.average([to_rgb(color), to_rgb(other)], 0, weights)
    return to_hex((red, green, blue))
