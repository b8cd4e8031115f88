"""Each independent unit's rows and mean in each group, for the marks that show the units."""

import math
from typing import NamedTuple

import numpy as np

from kdelib.analysis.empirical import AXIS_RESOLUTION, MAX_POINT_COUNT
from kdelib.analysis.groups import GroupKey, Groups
from kdelib.core.arrays import Floats, Indices, Interval
from kdelib.core.designs.clusters import ClusterDesign
from kdelib.core.designs.units import get_valid_mask
from kdelib.core.scales import Scale

INVERSE_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


class UnitPoints(NamedTuple):
    """One group's points and unit means. An x is rounded for print, and is NaN off the axis."""

    x: Floats
    point_units: Indices
    """The unit of each point. An index means the same unit in every group."""
    units: Indices
    """In increasing order."""
    means: Floats
    """The weighted mean of all rows of each of `units`."""
    omits_units: bool
    omits_rows: bool


def compute_jitter(indices: Indices) -> Floats:
    """Return a deterministic fraction in [0, 1) for each index, spread evenly by golden ratio."""
    return np.asarray((0.5 + INVERSE_GOLDEN_RATIO * indices) % 1)


def compute_unit_points(groups: Groups, window: Interval) -> dict[GroupKey, UnitPoints]:
    """Return the points of each group; the units are clusters, or else a wide table's rows.

    Above `MAX_POINT_COUNT` units in a group, all groups are thinned to the same units.
    """
    rows = {key: _get_unit_rows(groups, key) for key in groups.samples}
    unit_count = 1 + max(int(row_units.max()) for _, _, row_units in rows.values())
    max_group_unit_count = max(
        sample.design.unit_count if groups.units.cluster_label else len(rows[key][0])
        for key, sample in groups.samples.items()
    )
    selected_count = MAX_POINT_COUNT * unit_count // max_group_unit_count
    selected_units = _select_evenly(unit_count, selected_count)
    is_selected = np.zeros(unit_count, bool)
    is_selected[selected_units] = True
    points = {}
    for key, (values, weights, row_units) in rows.items():
        row_count = len(values)
        indices: Indices | slice = slice(None)
        if selected_count < unit_count:
            indices = np.flatnonzero(is_selected[row_units])
            row_units = selected_units.searchsorted(row_units[indices])
        values = values[indices]
        weights = np.ones(len(values)) if weights is None else weights[indices]
        totals = np.bincount(row_units, weights)
        units = np.flatnonzero(totals)
        means = np.bincount(row_units, weights * values)[units] / totals[units]
        point_indices = _select_evenly(len(values), MAX_POINT_COUNT)
        points[key] = UnitPoints(
            _round_to_axis(values[point_indices], groups.scale, window),
            row_units[point_indices],
            units,
            _round_to_axis(means, groups.scale, window),
            omits_units=len(values) < row_count,
            omits_rows=len(point_indices) < row_count,
        )
    return points


def _get_unit_rows(groups: Groups, key: GroupKey) -> tuple[Floats, Floats | None, Indices]:
    """Return the value, the weight and the unit of each row that the group's sample keeps."""
    design = groups.samples[key].design
    if groups.units.cluster_label and isinstance(design, ClusterDesign):
        return design.influence.values, design.influence.leverages, design.row_units
    rows = groups.rows[key]
    weights = rows.numbers.get("weights")
    is_valid = get_valid_mask(rows.values, weights)
    indices = slice(None) if is_valid.all() else is_valid
    weights = None if weights is None else weights[indices]
    return rows.values[indices], weights, np.asarray(rows.row_ids)[indices]


def _select_evenly(count: int, max_count: int) -> Indices:
    """Return one index from each of `max_count` equal parts of `range(count)`, or all indices.

    The position within a part varies, so that a table whose rows alternate is not aliased.
    """
    if count <= max_count:
        return np.arange(count)
    edges = np.arange(max_count + 1) * count // max_count
    return edges[:-1] + (np.diff(edges) * compute_jitter(np.arange(max_count))).astype(int)


def _round_to_axis(x: Floats, scale: Scale, window: Interval) -> Floats:
    """Round `x` to print resolution, so that a vector file does not disclose the data."""
    lower, upper = scale.to_y(window)
    step = (upper - lower) / (2 * AXIS_RESOLUTION)
    y = lower + step * np.rint((scale.to_y(x) - lower) / step)
    return np.where((x >= window[0]) & (x <= window[1]), scale.to_x(y), np.nan)
