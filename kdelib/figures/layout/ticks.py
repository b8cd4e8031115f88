"""Selects ticks that are legible at print size, do not collide, and have exact labels."""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kdelib.core.arrays import Floats
from kdelib.errors import KdelibError
from kdelib.figures.drawing.subplots import AxisSpec

MIN_LABEL_GAP_MM = 3
MIN_VERTICAL_STEP_MM = 4.5
USER_TICK_TOLERANCE = 0.002
"""The rounding error of a label, as a fraction of the axis length, that is too small to see."""

WidthFunction = Callable[[str], float]
"""Returns the width of a label in mm."""


class Ticks(NamedTuple):
    """Tick positions in data units, and their labels."""

    positions: Sequence[float]
    labels: Sequence[str]


def to_axis_fraction(axis_spec: AxisSpec, x: ArrayLike) -> Floats:
    """Convert the data positions `x` to fractions of the length of `axis_spec`."""
    lower, upper = axis_spec.tick_scheme.scale.to_y(axis_spec.limits)
    return (axis_spec.tick_scheme.scale.to_y(x) - lower) / (upper - lower)


def choose_ticks(axis_spec: AxisSpec, length: float, measure_width: WidthFunction | None) -> Ticks:
    """Return the densest round ticks that fit on an axis of `length` mm, or the configured ones.

    `measure_width` is None for a vertical axis, where label widths do not matter.
    """
    if axis_spec.categories:
        return Ticks(range(len(axis_spec.categories)), axis_spec.categories)
    lower, upper = axis_spec.limits
    if axis_spec.config.ticks is not None:
        requested = sorted({tick for tick in axis_spec.config.ticks if lower <= tick <= upper})
        ticks = _format_ticks(axis_spec, requested, USER_TICK_TOLERANCE)
        if len(ticks.positions) == len(requested):
            return ticks
    else:
        max_steps = 8 if measure_width else int(np.clip(length // 6, 5, 8))
        for positions in axis_spec.tick_scheme.generate_candidates(lower, upper, max_steps):
            ticks = _format_ticks(axis_spec, positions, 1e-12)
            has_enough_ticks = len(ticks.positions) >= min(len(positions), 2)
            if has_enough_ticks and _has_label_spacing(axis_spec, ticks, length, measure_width):
                return ticks
    raise KdelibError(
        f"The format {axis_spec.config.format!r} cannot tell the ticks apart. Give it more detail."
    )


def _format_ticks(axis_spec: AxisSpec, positions: Sequence[float], tolerance: float) -> Ticks:
    """Label `positions`, dropping those that the user's format rounds by more than `tolerance`."""
    if not axis_spec.config.format:
        return Ticks(positions, axis_spec.tick_scheme.format_labels(positions))
    labels, errors = axis_spec.tick_scheme.format_with_pattern(positions, axis_spec.config.format)
    labelled_fractions = to_axis_fraction(axis_spec, np.add(positions, errors))
    exact_mask = np.abs(labelled_fractions - to_axis_fraction(axis_spec, positions)) <= tolerance
    return Ticks(list(compress(positions, exact_mask)), list(compress(labels, exact_mask)))


def _has_label_spacing(
    axis_spec: AxisSpec, ticks: Ticks, length: float, measure_width: WidthFunction | None
) -> bool:
    steps = np.diff(to_axis_fraction(axis_spec, ticks.positions)) * length
    if measure_width is None:
        line_count = 1 + max(label.count("\n") for label in ["", *ticks.labels])
        return bool((steps >= MIN_VERTICAL_STEP_MM * line_count).all())
    widths = np.array([measure_width(label) for label in ticks.labels])
    return bool((steps >= (widths[1:] + widths[:-1]) / 2 + MIN_LABEL_GAP_MM).all())
