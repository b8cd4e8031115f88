"""Stacks brackets in rows beyond the data: above an upright subplot, or right of another."""

from itertools import count
from typing import NamedTuple

import numpy as np
from matplotlib.transforms import (
    Affine2D,
    BboxTransformTo,
    ScaledTranslation,
    blended_transform_factory,
)

from kdelib.errors import MM_PER_INCH
from kdelib.figures.drawing.subplots import Style, Subplot
from kdelib.figures.layout.annotations import GAP_MM, ROW_HEIGHT_MM
from kdelib.figures.layout.ticks import WidthFunction, to_axis_fraction

LEG_LENGTH_MM = 0.9
TEXT_GAP_MM = 0.45
BRACKET_STYLE: Style = {"color": "0.15", "linewidth": 0.6, "clip_on": False, "gid": "bracket"}


class PlacedBracket(NamedTuple):
    """A bracket in a `row`. Its positions are fractions of the categorical axis."""

    text: str
    row: int
    start: float
    end: float
    text_start: float
    text_end: float


def stack_brackets(
    subplot: Subplot, axis_length: float, measure_width: WidthFunction
) -> list[PlacedBracket]:
    """Place each bracket, shortest first, in the first free row beyond those that it spans.

    `axis_length` is the length of the categorical axis in mm.
    """
    placed: list[PlacedBracket] = []
    gap = GAP_MM / max(axis_length, 1)
    for bracket in sorted(subplot.brackets, key=lambda item: round(item.end - item.start, 9)):
        start, end = sorted(to_axis_fraction(subplot.y_axis, [bracket.start, bracket.end]))
        inset = min(0.6 * gap, (end - start) / 4)  # brackets that meet at a group can share a row
        start += inset
        end -= inset
        width = measure_width(bracket.text) / max(axis_length, 1)
        text_start = float(np.clip((start + end - width) / 2, 0, max(1 - width, 0)))
        text_end = text_start + width
        spanned_rows = [other.row for other in placed if other.start < end and start < other.end]
        occupied_rows = {
            other.row
            for other in placed
            if min(other.start, other.text_start) - gap < max(end, text_end)
            and min(start, text_start) < max(other.end, other.text_end) + gap
        }
        rows = count(1 + max(spanned_rows, default=-1))
        row = next(row for row in rows if row not in occupied_rows)
        placed.append(PlacedBracket(bracket.text, row, start, end, text_start, text_end))
    return placed


def get_bracket_depth(brackets: list[PlacedBracket], text_height: float = ROW_HEIGHT_MM) -> float:
    """Return the depth in mm of the rows that hold `brackets`."""
    row_count = 1 + max((bracket.row for bracket in brackets), default=-1)
    return row_count * (text_height + LEG_LENGTH_MM + TEXT_GAP_MM)


def draw_brackets(
    subplot: Subplot,
    brackets: list[PlacedBracket],
    text_height: float = ROW_HEIGHT_MM,
    origin: float = 1,
) -> None:
    """Draw `brackets` outwards from `origin`, a fraction of the variable's axis."""
    ax = subplot.ax
    millimetres = Affine2D().scale(1 / MM_PER_INCH) + ax.figure.dpi_scale_trans
    outwards = millimetres + ScaledTranslation(origin, origin, BboxTransformTo(ax.bbox))
    transform = blended_transform_factory(*subplot.orient_xy(outwards, ax.transAxes))
    for bracket in brackets:
        base = TEXT_GAP_MM + bracket.row * (text_height + LEG_LENGTH_MM + TEXT_GAP_MM)
        top = base + LEG_LENGTH_MM
        y = [bracket.start, bracket.start, bracket.end, bracket.end]
        subplot.draw_line([base, top, top, base], y, transform=transform, **BRACKET_STYLE)
        anchor = subplot.orient_xy(top + TEXT_GAP_MM, (bracket.text_start + bracket.text_end) / 2)
        style: Style = {"ha": "center", "va": "bottom", "rotation_mode": "anchor", "gid": "p_value"}
        rotation = 0 if subplot.is_transposed else -90
        ax.text(*anchor, bracket.text, transform=transform, rotation=rotation, **style)
