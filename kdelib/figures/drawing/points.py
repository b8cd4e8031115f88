"""The marks that show a group's rows across a strip: points, cluster means and pairs."""

from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from kdelib.analysis.groups import GroupKey
from kdelib.analysis.unit_points import UnitPoints, compute_jitter
from kdelib.core.arrays import Floats, Indices
from kdelib.errors import KdelibError
from kdelib.figures.drawing.context import PanelContext
from kdelib.figures.drawing.marks import MARKER_STYLE
from kdelib.figures.drawing.palettes import OKABE_ITO, darken_color
from kdelib.figures.drawing.subplots import Style, Subplot
from kdelib.iterables import group_by

UNIT_MARKERS = "os^Dv"
"""Their number and that of the colors are coprime, which gives 35 distinct combinations."""
POINT_ZORDER = 2.7
"""In front of outlines, and behind boxes."""
MEAN_ZORDER = 4


class Strip(NamedTuple):
    """The band along x over which one group's points are jittered."""

    compute_edges: Callable[[Floats], list[Floats]]
    """Returns the two limits of y at each x."""
    color: str
    point_size: float
    """The diameter in points."""

    def compute_y(self, x: Floats, indices: Indices | None = None) -> Floats:
        """Return the y of points at `x`. The jitter follows `indices`, or else the ranks of `x`."""
        if indices is None:
            indices = x.argsort(kind="stable").argsort()
        lower, upper = self.compute_edges(x)
        return lower + (upper - lower) * compute_jitter(indices)


def draw_points(subplot: Subplot, strip: Strip, x: Floats, indices: Indices | None = None) -> None:
    """Draw a point at each `x`, jittered as in `Strip.compute_y`."""
    style = MARKER_STYLE | {"markeredgecolor": "white", "gid": "points"}
    style["markeredgewidth"] = 0.25 if len(x) <= 100 else 0  # many edges would whiten the strip
    style |= {"markersize": strip.point_size, "color": darken_color(strip.color)}
    subplot.draw_line(x, strip.compute_y(x, indices), zorder=POINT_ZORDER, **style)


def draw_units(
    context: PanelContext,
    subplot: Subplot,
    strips: Mapping[GroupKey, Strip],
    points: Mapping[GroupKey, UnitPoints],
) -> None:
    """Draw the `points` of all groups with the marks `cluster_means` and `pairs`, as requested."""
    has_pairs = "pairs" in context.plot.marks
    all_units = np.concatenate([group.units for group in points.values()])
    distinct_units = np.unique(all_units)
    shares_units = len(distinct_units) < len(all_units)
    mean_y = {}
    for key, group in points.items():
        strip = strips[key]
        # A unit that is in several groups has the same jitter and style in each.
        ranks = (distinct_units if shares_units else group.units).searchsorted(group.units)
        point_ranks = ranks[group.units.searchsorted(group.point_units)]
        mean_y[key] = strip.compute_y(group.means, ranks if has_pairs else None)
        if "cluster_means" in context.plot.marks:
            if context.plot.rug is not False:
                _draw_cluster_points(subplot, strip, group.x, point_ranks)
            _draw_cluster_means(subplot, group.means, mean_y[key], ranks)
        elif context.plot.rug is not False:
            is_one_per_unit = len(group.x) == len(group.units)
            draw_points(subplot, strip, group.x, point_ranks if is_one_per_unit else None)
    if has_pairs:
        _draw_pairs(subplot, points, mean_y)


def _get_unit_colors(ranks: Indices) -> list[str]:
    return [OKABE_ITO[rank % len(OKABE_ITO)] for rank in ranks]


def _draw_cluster_points(subplot: Subplot, strip: Strip, x: Floats, ranks: Indices) -> None:
    colors = _get_unit_colors(ranks)
    style: Style = {"linewidths": 0, "alpha": 0.55, "zorder": POINT_ZORDER, "gid": "points"}
    positions = subplot.orient_xy(x, strip.compute_y(x))
    subplot.ax.scatter(*positions, s=strip.point_size**2, facecolors=colors, **style)


def _draw_cluster_means(subplot: Subplot, x: Floats, y: Floats, ranks: Indices) -> None:
    from matplotlib.markers import MarkerStyle

    markers = map(MarkerStyle, UNIT_MARKERS)
    paths = [marker.get_path().transformed(marker.get_transform()) for marker in markers]
    style: Style = {"edgecolors": "black", "linewidths": 0.5, "zorder": MEAN_ZORDER}
    style |= {"s": 20 if len(x) <= 30 else 7, "facecolors": _get_unit_colors(ranks)}
    collection = subplot.ax.scatter(*subplot.orient_xy(x, y), gid="cluster_means", **style)
    collection.set_paths([paths[rank % len(paths)] for rank in ranks])


def _draw_pairs(
    subplot: Subplot, points: Mapping[GroupKey, UnitPoints], mean_y: Mapping[GroupKey, Floats]
) -> None:
    """Join each unit's means in adjacent groups, within each value of `by` if there are both."""
    segments = []
    for keys in group_by(points, lambda key: None if key.group is None else key.by).values():
        for first, second in pairwise(keys):
            _, first_indices, second_indices = np.intersect1d(
                points[first].units, points[second].units, return_indices=True
            )
            starts = np.column_stack([points[first].means, mean_y[first]])[first_indices]
            ends = np.column_stack([points[second].means, mean_y[second]])[second_indices]
            segments += list(np.stack([starts, ends, np.full_like(ends, np.nan)], axis=1))
    if not segments:
        raise KdelibError(
            "marks: pairs needs units with rows in two adjacent groups, and there are none. "
            "Name the subject's column in data.cluster, or remove the mark."
        )
    x, y = np.concatenate(segments).T
    style: Style = {"color": "0.35", "linewidth": 0.4, "zorder": POINT_ZORDER - 0.1, "gid": "pairs"}
    subplot.draw_line(x, y, alpha=0.6 if len(segments) <= 100 else 0.25, **style)
