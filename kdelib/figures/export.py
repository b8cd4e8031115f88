"""Encodes a figure as PNG, TIFF, PDF, SVG or EPS, with the same bytes on every run."""

import io
import re
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from threading import RLock
from typing import Any

import matplotlib
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from kdelib.figures.font_subsets import use_latin_subsets
from kdelib.figures.transparency import flatten_transparency

RC_PARAMS_LOCK = RLock()
"""matplotlib has one set of rcParams for all threads, so they draw one figure at a time."""


class PrintFigure(Figure):
    """A figure that is drawn and saved with its own rcParams, whatever the global ones are."""

    _rc_params: dict[Any, Any]
    _is_rc_active = False

    @classmethod
    @contextmanager
    def create_styled(cls, rc_params: dict[Any, Any], dpi: int) -> Iterator["PrintFigure"]:
        """Yield an empty figure at `dpi`, with `rc_params` active until the context exits."""
        with _isolate_rc_params(rc_params):
            # Measuring text needs a canvas, which is cheap while the figure is tiny.
            figure = cls((0.1, 0.1), dpi)
            FigureCanvasAgg(figure)
            figure._rc_params = rc_params
            figure._is_rc_active = True
            yield figure
            figure._is_rc_active = False

    def _activate_rc_params(self) -> AbstractContextManager[None]:
        return nullcontext() if self._is_rc_active else _isolate_rc_params(self._rc_params)

    def draw(self, renderer: RendererBase) -> None:
        """Call `Figure.draw` with this figure's rcParams."""
        with self._activate_rc_params():
            super().draw(renderer)

    def savefig(self, *args: Any, **options: Any) -> None:
        """Call `Figure.savefig` with this figure's rcParams."""
        with self._activate_rc_params():
            super().savefig(*args, **options)

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        """Let a notebook display the figure, although it is not registered with pyplot."""
        return encode_figure(self, "png"), {"width": round(120 * self.get_figwidth())}


@contextmanager
def _isolate_rc_params(rc_params: dict[Any, Any]) -> Iterator[None]:
    with RC_PARAMS_LOCK, matplotlib.rc_context():
        matplotlib.rcdefaults()  # ignore the user's matplotlibrc
        matplotlib.rcParams.update(rc_params)
        yield


def encode_figure(figure: Figure, file_format: str) -> bytes:
    """Return `figure` in `file_format` (png, tiff, pdf, svg or eps), without a timestamp."""
    buffer = io.BytesIO()
    dpi = (figure.dpi, figure.dpi)
    if file_format == "png":
        # Run-length encoding is fast, and suits large areas of one colour.
        _rasterize_figure(figure).save(buffer, "png", compress_type=zlib.Z_RLE, dpi=dpi)
    elif file_format == "tiff":
        _rasterize_figure(figure).save(buffer, "tiff", compression="tiff_lzw", dpi=dpi)
    elif file_format == "pdf":
        with use_latin_subsets(figure):
            figure.savefig(buffer, format="pdf", metadata={"CreationDate": None})
    elif file_format == "eps":
        with flatten_transparency(figure):
            figure.savefig(buffer, format="eps")
        # `metadata` cannot remove the date from PostScript.
        return re.sub(rb"%%CreationDate: .*\n", b"", buffer.getvalue(), count=1)
    else:
        figure.savefig(buffer, format="svg", metadata={"Date": None})
    return buffer.getvalue()


def _rasterize_figure(figure: Figure) -> Image.Image:
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    rgba = canvas.buffer_rgba()
    return Image.frombuffer("RGBX", rgba.shape[1::-1], rgba, "raw", "RGBX", 0, 1).convert("RGB")
