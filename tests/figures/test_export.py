"""Encoding a figure in each format."""

import io
import pickle
import re
import zlib
from concurrent.futures import ThreadPoolExecutor

import matplotlib
import numpy as np
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.t2CharStringPen import T2CharStringPen
from fontTools.ttLib import TTFont
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.textpath import TextPath
from PIL import Image

from kdelib.config.figures import FigureConfig
from kdelib.figures.kinds import KINDS
from kdelib.figures.layout.typography import get_text_measurer
from kdelib.figures.rendering import render_composite
from kdelib.figures.transparency import flatten_transparency

from drawings import analyse_penguins, run_analysis

ALL_FORMATS = ["png", "pdf", "svg", "tiff", "eps"]


@pytest.fixture(scope="module")
def result():
    return analyse_penguins()


def render_files(result, **options):
    return render_composite(FigureConfig(**options).to_composite(""), {"": result}, {})[0]


def decode_pixels(content):
    return np.asarray(Image.open(io.BytesIO(content)).convert("RGB"))


def save_to_bytes(figure, file_format):
    buffer = io.BytesIO()
    figure.savefig(buffer, format=file_format)
    return buffer.getvalue()


def extract_pdf_streams(pdf):
    return [
        zlib.decompress(stream) for stream in re.findall(rb"stream\n(x.*?)\nendstream", pdf, re.S)
    ]


@pytest.mark.slow
def test_files_have_the_exact_size(result):
    contents = render_files(result, width="85mm", height="2in", formats=ALL_FORMATS)
    for file_format in ("png", "tiff"):
        image = Image.open(io.BytesIO(contents[file_format]))
        assert (image.format, image.mode) == (file_format.upper(), "RGB")
        assert (*image.size, *image.info["dpi"]) == pytest.approx(
            (85 / 25.4 * 300, 600, 300, 300), abs=1
        )
    assert np.array_equal(decode_pixels(contents["png"]), decode_pixels(contents["tiff"]))
    for file_format, pattern in (
        ("pdf", rb"MediaBox \[ 0 0 ([\d.]+)"),
        ("svg", rb'width="([\d.]+)pt"'),
    ):
        assert float(re.search(pattern, contents[file_format])[1]) == pytest.approx(85 / 25.4 * 72)


@pytest.mark.slow
def test_saved_figure_is_independent_of_user_rc_params(result):
    expected = decode_pixels(render_files(result, dpi=100, formats="png")["png"])
    user_rc_params = {
        "font.family": "serif",
        "font.style": "italic",
        "xtick.labelsize": 20,
        "savefig.bbox": "tight",
        "savefig.dpi": 30,
        "axes.grid": True,
        "pdf.fonttype": 3,
        "text.antialiased": False,
    }
    with matplotlib.rc_context(user_rc_params):
        figure = result.figure(dpi=100)
        assert matplotlib.rcParams["xtick.labelsize"] == 20
        assert np.array_equal(
            decode_pixels(save_to_bytes(pickle.loads(pickle.dumps(figure)), "png")), expected
        )
        assert np.array_equal(decode_pixels(figure._repr_png_()[0]), expected)
        assert b"/FontFile2" in save_to_bytes(figure, "pdf")


@pytest.mark.slow
def test_bytes_do_not_depend_on_what_was_drawn_before(result, tmp_path, monkeypatch):
    get_text_measurer.cache_clear()
    monkeypatch.setattr(matplotlib, "get_cachedir", lambda: str(tmp_path))
    first = render_files(result, dpi=60, formats=ALL_FORMATS)
    render_files(
        result, kind="violin", title="Ωμέγα", theme="darkgrid", dpi=60, formats=ALL_FORMATS
    )
    assert render_files(result, dpi=60, formats=ALL_FORMATS[::-1]) == first


@pytest.mark.parametrize("title", ["Ωé", "é"], ids=["whole font", "Latin subset"])
def test_pdf_embeds_the_correct_truetype_outlines(result, title):
    pdf = render_files(result, title=title, formats="pdf")["pdf"]
    assert pdf.count(b"/FontFile2") == 1
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf
    streams = extract_pdf_streams(pdf)
    start = next(index for index, stream in enumerate(streams) if stream.startswith(b"\0\1\0\0"))
    subset = TTFont(io.BytesIO(streams[start]))
    glyph_indices = np.frombuffer(streams[start + 1], ">u2")
    with TTFont(fontManager.findfont("DejaVu Sans")) as full_font:
        for letter in "Déy":
            outlines = [
                list(font["glyf"][name].getCoordinates(font["glyf"])[0])
                for font, name in (
                    (full_font, full_font.getBestCmap()[ord(letter)]),
                    (subset, subset.getGlyphName(glyph_indices[ord(letter)])),
                )
            ]
            assert outlines[0] == outlines[1]


def test_font_with_postscript_outlines_is_embedded_as_type_3(result, tmp_path, monkeypatch):
    pen = T2CharStringPen(500, None)
    pen.moveTo((50, 0))
    pen.lineTo((450, 0))
    pen.lineTo((250, 700))
    pen.closePath()
    names = [".notdef", "peak"]
    font = FontBuilder(1000, isTTF=False)
    font.setupGlyphOrder(names)
    font.setupCharacterMap(dict.fromkeys(range(32, 127), "peak"))
    font.setupCFF("Peaks", {}, dict.fromkeys(names, pen.getCharString()), {})
    font.setupHorizontalMetrics(dict.fromkeys(names, (500, 50)))
    font.setupHorizontalHeader(ascent=800, descent=-200)
    font.setupNameTable({"familyName": "Peaks", "styleName": "Regular"})
    font.setupOS2(sTypoAscender=800, sTypoDescender=-200)
    font.setupPost()
    font.save(tmp_path / "peaks.otf")
    monkeypatch.setattr(fontManager, "ttflist", list(fontManager.ttflist))
    fontManager.addfont(tmp_path / "peaks.otf")
    pdf = render_files(result, font="Peaks", formats="pdf")["pdf"]
    assert b"/Type3" in pdf and b"/FontFile2" not in pdf


def test_hebrew_runs_from_right_to_left():
    """The tall lamed is typed first, so it is on the right."""
    x, y = TextPath((0, 0), "לססס", prop="DejaVu Sans", size=10).vertices.T
    assert x[y.argmax()] > 0.7 * x.max()


@pytest.mark.slow
def test_pdf_size_is_bounded_for_many_rows_and_points():
    result = run_analysis(
        {"x": np.random.default_rng(0).normal(size=100_000)}, bandwidth=0.1, grid={"points": 50_000}
    )
    for kind in KINDS.keys() - {"difference", "effects", "modes"}:
        options = {
            key: True
            for key in ("histogram", "fill", "rug")
            if key in KINDS[kind].supported_options
        }
        assert len(render_files(result, kind=kind, formats="pdf", **options)["pdf"]) < 120_000, kind


@pytest.mark.slow
def test_figures_drawn_in_threads_equal_those_drawn_in_series(result):
    def draw_pixels(theme):
        return save_to_bytes(result.figure(theme=theme, dpi=40), "raw")

    themes = ["darkgrid", None] * 4
    expected = [draw_pixels(theme) for theme in themes[:2]] * 4
    rc_params = dict(matplotlib.rcParams.copy())
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(draw_pixels, themes)) == expected
    assert dict(matplotlib.rcParams.copy()) == rc_params


def test_maths_is_set_in_the_font_of_the_figure(result):
    options = {"font": "DejaVu Serif", "math": True, "title": r"$x_1 + \alpha$", "formats": "pdf"}
    font_names = re.findall(rb"/FontName /\w+\+([\w-]+)", render_files(result, **options)["pdf"])
    assert set(font_names) == {b"DejaVuSerif", b"DejaVuSerif-Italic"}


@pytest.mark.parametrize("editable_text", [False, True])
def test_editable_text_stays_text_in_an_svg(result, editable_text):
    svg = render_files(result, title="a < b", formats="svg", editable_text=editable_text)["svg"]
    assert (b">a &lt; b</text>" in svg) == editable_text


@pytest.mark.slow
@pytest.mark.parametrize(("group", "image_count"), [("sex", 0), ("species", 1)])
def test_eps_has_no_date_and_an_image_only_for_three_overlapping_fills(group, image_count, caplog):
    eps = render_files(analyse_penguins(group=group), fill=True, formats="eps", dpi=50)["eps"]
    assert eps.startswith(b"%!PS-Adobe-3.0 EPSF-3.0") and b"/FontType 42" in eps
    assert b"CreationDate" not in eps and eps.count(b"colorimage") == image_count
    assert "transparency" not in caplog.text


@pytest.mark.slow
def test_flattened_fills_keep_their_colours_and_show_what_is_below():
    figure = Figure((1, 1), 50)
    ax = figure.add_axes((0, 0, 1, 1), facecolor="0.9", xlim=(0, 5), ylim=(0, 5))
    ax.axvline(0.5, color="black", linewidth=8, zorder=0)
    ax.fill_between([0, 3], 0, 4, color="red", alpha=0.3, linewidth=0)
    ax.axvspan(2, 4, color="blue", alpha=0.5, linewidth=0)
    expected = decode_pixels(save_to_bytes(figure, "png"))[5::10, 5::10].astype(int)
    with flatten_transparency(figure):
        actual = decode_pixels(save_to_bytes(figure, "png"))[5::10, 5::10]
        assert b"opacity" not in save_to_bytes(figure, "svg")
    assert len(np.unique(expected.reshape(-1, 3), axis=0)) == 6
    assert np.abs(actual - expected).max() <= 2
