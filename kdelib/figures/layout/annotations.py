"""Places the text inside a subplot: the annotation strip above the data, and point labels."""

from typing import NamedTuple

import numpy as np
from matplotlib.transforms import Bbox

from kdelib.figures.drawing.subplots import (
    ANNOTATION_ZORDER,
    TEXT_BACKGROUND,
    Direction,
    Style,
    Subplot,
    TopAnnotation,
)
from kdelib.figures.layout.ticks import WidthFunction, to_axis_fraction

ROW_HEIGHT_MM = 3.1
GAP_MM = 0.9


class PlacedAnnotation(NamedTuple):
    """Text in a `row` of the top strip, from `start` to `end` mm from the left of the subplot."""

    text: str
    color: str
    row: int
    start: float
    end: float


def stack_top_annotations(
    subplot: Subplot,
    annotations: list[TopAnnotation],
    axis_length: float,
    measure_width: WidthFunction,
) -> list[PlacedAnnotation]:
    """Place each annotation beside its x, on the side where it fits, in the highest free row.

    `axis_length` is the width of `subplot` in mm.
    """
    placed: list[PlacedAnnotation] = []
    for annotation in annotations:
        anchor = np.clip(to_axis_fraction(subplot.x_axis, [annotation.x])[0], 0, 1) * axis_length
        width = measure_width(annotation.text)
        # Annotations with the same anchor go on the same side.
        required_width = GAP_MM + max(
            measure_width(other.text)
            for other in annotations
            if (other.x, other.extends_left) == (annotation.x, annotation.extends_left)
        )
        if annotation.extends_left:
            is_leftward = required_width <= anchor
        else:
            is_leftward = required_width > axis_length - anchor
        start = anchor - GAP_MM - width if is_leftward else anchor + GAP_MM
        start = float(np.clip(start, 0, max(axis_length - width, 0)))
        end = start + width
        occupied_rows = {
            other.row
            for other in placed
            if other.start - GAP_MM < end and start < other.end + GAP_MM
        }
        row = min(set(range(len(occupied_rows) + 1)) - occupied_rows)
        placed.append(PlacedAnnotation(annotation.text, annotation.color, row, start, end))
    return placed


def get_strip_height(
    annotations: list[PlacedAnnotation], row_height: float = ROW_HEIGHT_MM
) -> float:
    """Return the height in mm of the strip that holds `annotations`."""
    return row_height * (1 + max((annotation.row for annotation in annotations), default=-1))


def draw_top_annotations(
    subplot: Subplot,
    annotations: list[PlacedAnnotation],
    width: float,
    height: float,
    row_height: float = ROW_HEIGHT_MM,
) -> None:
    """Draw `annotations` at the top of a subplot of `width` x `height` mm."""
    for annotation in annotations:
        x = annotation.start / width
        y = 1 - row_height * annotation.row / height
        style: Style = {
            "color": annotation.color,
            "bbox": TEXT_BACKGROUND,
            "zorder": ANNOTATION_ZORDER,
        }
        subplot.ax.text(x, y, annotation.text, va="top", transform=subplot.ax.transAxes, **style)


def draw_margin_annotations(subplot: Subplot, annotations: list[TopAnnotation]) -> None:
    """Draw `annotations` in the right margin of a subplot whose x axis is vertical."""
    coordinates: Style = {"xycoords": ("axes fraction", "data"), "textcoords": "offset points"}
    for annotation in annotations:
        subplot.ax.annotate(annotation.text, (1, annotation.x), (2, 0), va="center", **coordinates)


def resolve_label_overlaps(subplot: Subplot) -> None:
    """Place the point labels of `subplot` greedily, by priority, once it has its final size.

    A label takes the free direction that overhangs the axes least, or is removed if none is free.
    """
    occupied: list[Bbox] = []
    axes_bbox = subplot.ax.bbox.padded(1)
    for label in sorted(subplot.point_labels, key=lambda label: -label.priority):
        candidates: list[tuple[float, Direction, Bbox]] = []
        for direction in label.directions:
            subplot.set_label_direction(label.annotation, direction)
            bbox = label.annotation.get_window_extent()
            if not bbox.count_overlaps(occupied):
                overhang = max(
                    0, *np.subtract(axes_bbox.min, bbox.min), *np.subtract(bbox.max, axes_bbox.max)
                )
                candidates.append((overhang, direction, bbox))
                if not overhang:
                    break
        if candidates:
            _, direction, bbox = min(candidates, key=lambda candidate: candidate[0])
            subplot.set_label_direction(label.annotation, direction)
            occupied.append(bbox)
        else:
            label.annotation.remove()
            subplot.has_dropped_labels = True
