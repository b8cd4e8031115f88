"""Replaces transparency, which PostScript lacks, with opaque shapes or images of the same look."""

from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backend_bases import GraphicsContextBase, RendererBase
from matplotlib.collections import LineCollection, PathCollection, PolyCollection
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.path import Path
from matplotlib.patheffects import AbstractPathEffect
from matplotlib.spines import Spine
from matplotlib.text import Text
from matplotlib.transforms import Bbox, IdentityTransform, Transform, TransformedPath

SHAPE_TYPES = (Line2D, Patch, LineCollection, PathCollection, PolyCollection)
ZORDER_STEP = 0.01
MAX_LAYERED_ALPHA = 0.8
"""Through a fill that is more opaque than this, a third layer cannot be seen."""
MAX_UNDERLYING_SHAPES = 40
"""The number of earlier shapes that show through a fill. It keeps the file's size linear."""

Color = Any
"""An RGB or RGBA tuple."""


class _Shape(NamedTuple):
    """A path in display coordinates, with an opaque stroke in `context` and an opaque `fill`."""

    path: Path
    context: GraphicsContextBase
    fill: Color
    bbox: Bbox


class _OpaqueEffect(AbstractPathEffect):
    """Draws a translucent fill as an opaque one, then the shapes below it, tinted and clipped.

    That is exact for two layers over `background`.
    """

    def __init__(self, background: Color) -> None:
        super().__init__()
        self._background = background
        self._shapes: deque[_Shape] = deque(maxlen=MAX_UNDERLYING_SHAPES)

    def draw_path(
        self,
        renderer: RendererBase,
        gc: GraphicsContextBase,
        tpath: Path,
        affine: Transform,
        rgbFace: Color = None,
    ) -> None:
        path = affine.transform_path(tpath)
        fill = None if rgbFace is None else (*rgbFace, 1.0)[:4]
        if fill and fill[3] and gc.get_forced_alpha():
            fill = (*fill[:3], gc.get_alpha())
        context = _copy_context(renderer, gc, _blend_colors(gc.get_rgb(), self._background))
        if not gc.get_rgb()[3]:
            context.set_linewidth(0)
        opaque_fill = _blend_colors(fill, self._background) if fill and fill[3] else None
        bbox = Bbox.null()
        bbox.update_from_path(path)
        shape = _Shape(path, context, opaque_fill, bbox.padded(gc.get_linewidth()))
        renderer.draw_path(context, path, IdentityTransform(), opaque_fill)
        if fill and 0 < fill[3] < 1:
            self._draw_underlying_shapes(renderer, shape, fill)
            renderer.draw_path(context, path, IdentityTransform())  # they cover half of the stroke
        self._shapes.append(shape)

    def _draw_underlying_shapes(self, renderer: RendererBase, top: _Shape, tint: Color) -> None:
        clip_path = TransformedPath(top.path, IdentityTransform())
        for shape in self._shapes:
            if shape.bbox.overlaps(top.bbox):
                stroke = _blend_colors(tint, shape.context.get_rgb())
                context = _copy_context(renderer, shape.context, stroke)
                context.set_clip_rectangle(top.context.get_clip_rectangle())
                context.set_clip_path(clip_path)
                fill = shape.fill and _blend_colors(tint, shape.fill)
                renderer.draw_path(context, shape.path, IdentityTransform(), fill)


def _blend_colors(rgba: Color, background: Color) -> Color:
    """Return the RGB of `rgba` painted over the opaque `background`."""
    return tuple(np.average([rgba[:3], background[:3]], 0, [rgba[3], 1 - rgba[3]]).tolist())


def _copy_context(
    renderer: RendererBase, context: GraphicsContextBase, stroke: Color
) -> GraphicsContextBase:
    copy = renderer.new_gc()
    copy.copy_properties(context)
    copy.set_alpha(1)
    copy.set_foreground(stroke)
    return copy


@contextmanager
def flatten_transparency(figure: Figure) -> Iterator[None]:
    """Draw `figure` without transparency until the context exits.

    Where three fills overlap, the fills of that Axes become one image at the figure's dpi.
    """
    with ExitStack() as stack:
        for legend in figure.legends:
            _apply_effect(stack, legend, _OpaqueEffect(to_rgb(figure.get_facecolor())))
        for ax in figure.axes:
            vector_artists = ax.get_children()
            if layered_fills := _find_layered_fills(ax):
                zorder = max(fill.get_zorder() for fill in layered_fills) + ZORDER_STEP
                vector_artists = _rasterize_below(stack, ax, zorder)
            effect = _OpaqueEffect(to_rgb(ax.get_facecolor()))
            for artist in vector_artists:
                _apply_effect(stack, artist, effect)
        yield


def _apply_effect(stack: ExitStack, parent: Artist, effect: _OpaqueEffect) -> None:
    shapes = parent.findobj(lambda artist: isinstance(artist, SHAPE_TYPES))
    text_boxes = [text.get_bbox_patch() for text in parent.findobj(Text)]
    for shape in filter(None, [*shapes, *text_boxes]):
        stack.callback(shape.set_path_effects, shape.get_path_effects())
        shape.set_path_effects([effect])


def _find_layered_fills(ax: Axes) -> list[Artist]:
    """Return the translucent fills of `ax` whose bounding boxes overlap those of two others."""
    bboxes: dict[Artist, Bbox] = {
        patch: patch.get_window_extent() for patch in ax.patches if patch.get_fill()
    }
    for collection in ax.collections:
        if isinstance(collection, PolyCollection):
            bboxes[collection] = collection.get_datalim(ax.transData).transformed(ax.transData)
    bboxes = {
        fill: bbox for fill, bbox in bboxes.items() if (fill.get_alpha() or 1) < MAX_LAYERED_ALPHA
    }
    return [fill for fill, bbox in bboxes.items() if bbox.count_overlaps([*bboxes.values()]) > 2]


def _rasterize_below(stack: ExitStack, ax: Axes, zorder: float) -> list[Artist]:
    """Rasterize the data of `ax` below `zorder`, and return the children that remain vectors."""
    stack.callback(ax.set_rasterization_zorder, ax.get_rasterization_zorder())
    ax.set_rasterization_zorder(zorder)
    # A fill can reach a pixel beyond the background, where it would lose its alpha.
    stack.callback(
        ax.patch.set, edgecolor=ax.patch.get_edgecolor(), linewidth=ax.patch.get_linewidth()
    )
    ax.patch.set(edgecolor=ax.get_facecolor(), linewidth=2 * 72 / ax.figure.dpi)
    for artist in ax.get_children():
        # The image is opaque, so it must not extend beyond the Axes.
        if isinstance(artist, Axis | Spine | Text) or not artist.get_clip_on():
            stack.callback(artist.set_zorder, artist.get_zorder())
            artist.set_zorder(max(artist.get_zorder(), zorder + ZORDER_STEP))
    children = [artist for artist in ax.get_children() if artist is not ax.patch]
    return [artist for artist in children if artist.get_zorder() > zorder]
