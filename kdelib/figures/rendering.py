"""Render a composite to a matplotlib figure, or to the bytes of each file format."""

import gc
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from kdelib.analysis.result import Result
from kdelib.config.figures import CompositeConfig
from kdelib.figures.drawing.palettes import ColorOrder
from kdelib.figures.export import PrintFigure, encode_figure
from kdelib.figures.layout.decorations import TEXT_PAD, TICK_LENGTH, TICK_PAD
from kdelib.figures.layout.page import draw_page
from kdelib.figures.layout.typography import LABEL_SIZE, TICK_SIZE, get_text_measurer, load_font

TICK_RC_PARAMS = {"major.size": TICK_LENGTH, "major.width": 0.6, "major.pad": TICK_PAD}
RC_PARAMS: dict[str, Any] = {
    "font.size": TICK_SIZE,
    "axes.labelsize": LABEL_SIZE,
    "axes.titlesize": LABEL_SIZE,
    "axes.titlelocation": "left",
    "axes.titlepad": TEXT_PAD,
    "axes.labelpad": TEXT_PAD,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.linewidth": 0.5,
    "legend.frameon": False,
    "legend.handletextpad": 0.6,
    "legend.columnspacing": 1.5,
    "legend.labelspacing": 0.4,
    "legend.borderaxespad": 0,
    **{f"{axis}tick.{key}": value for axis in "xy" for key, value in TICK_RC_PARAMS.items()},
    "svg.hashsalt": "kdelib",
}


def draw_composite(
    composite: CompositeConfig, results: Mapping[str, Result], color_order: ColorOrder
) -> tuple[PrintFigure, str]:
    """Return the figure of `composite` and its caption.

    `results` is keyed by analysis name. `color_order` is from `build_color_order`, for the run.
    """
    with _open_figure(composite, results, color_order) as (figure, caption):
        return figure, caption


@contextmanager
def _defer_garbage_collection() -> Iterator[None]:
    """Collect once, on exit. Collecting while a figure is built takes a tenth of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.collect(0)
            gc.enable()


@_defer_garbage_collection()
def render_composite(
    composite: CompositeConfig, results: Mapping[str, Result], color_order: ColorOrder
) -> tuple[dict[str, bytes], str]:
    """Return the bytes of each of `composite.formats`, and the caption. See `draw_composite`."""
    with _open_figure(composite, results, color_order) as (figure, caption):
        return {suffix: encode_figure(figure, suffix) for suffix in composite.formats}, caption


@contextmanager
def _open_figure(
    composite: CompositeConfig, results: Mapping[str, Result], color_order: ColorOrder
) -> Iterator[tuple[PrintFigure, str]]:
    """Yield the drawn figure and its caption, while its rcParams are in effect."""
    font = load_font(composite.font)
    svg_params = {"svg.fonttype": "none" if composite.editable_text else "path"}
    rc_params = RC_PARAMS | _load_theme(composite.theme) | font.rc_params | svg_params
    with PrintFigure.create_styled(rc_params, composite.dpi) as figure:
        text_measurer = get_text_measurer(font, composite.dpi)
        caption = draw_page(figure, composite, results, color_order, text_measurer)
        yield figure, caption


def _load_theme(name: str | None) -> dict[str, Any]:
    """Return the rcParams of the seaborn style `name`."""
    if name is None:
        return {}
    import seaborn

    return dict(seaborn.axes_style(name))
