"""The layout of composites, legends and text."""

import re

import numpy as np
import pytest
from matplotlib.font_manager import findSystemFonts

from kdelib import KdelibError
from kdelib.figures.kinds import KINDS

from datasets import WAITING_TIMES
from drawings import (
    LONG_LABEL,
    analyse_penguins,
    assert_print_ready,
    draw_panels,
    find_artists,
    get_legend_titles,
    get_visible_strings,
    read_legend,
    run_analysis,
)

GROUP_INDICES = np.arange(len(WAITING_TIMES)) % 2
DIFFICULT_CASES = {
    "long labels": lambda: run_analysis(
        {"x": WAITING_TIMES * 1e5, "g": np.array([LONG_LABEL, "_short"])[GROUP_INDICES]},
        group="g",
        label=LONG_LABEL,
        band=True,
        compare={},
        kernel=["gaussian", "epanechnikov"],
    ),
    "huge offset": lambda: run_analysis(
        {"x": WAITING_TIMES + 1.7e12, "g": GROUP_INDICES}, group="g", compare={}, bandwidth=2
    ),
    "dozens": lambda: run_analysis(
        {"x": WAITING_TIMES, "g": np.arange(len(WAITING_TIMES)) % 24}, group="g", bandwidth=4
    ),
    "by": lambda: analyse_penguins(by="sex", compare={"reference": "Adelie"}),
}


@pytest.fixture(scope="module", params=DIFFICULT_CASES)
def difficult_case(request):
    return request.param, DIFFICULT_CASES[request.param]()


@pytest.fixture(scope="module")
def results():
    return {
        "mass": analyse_penguins(compare={"reference": "Adelie"}),
        "bill": analyse_penguins("bill_length_mm"),
        "sexes": analyse_penguins(group="sex"),
    }


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_nothing_is_clipped_or_collides(difficult_case, kind):
    name, result = difficult_case
    if (name, kind) in {("dozens", "difference"), ("dozens", "effects"), ("dozens", "modes")}:
        return
    needs_full_width = name == "dozens" or (name, kind) == ("by", "kernels")
    for width in ["170mm"] if needs_full_width else ["170mm", "85mm"]:
        title = LONG_LABEL if name == "long labels" else None
        assert_print_ready(result.figure(kind, width=width, title=title, dpi=100))


@pytest.mark.slow
def test_a_composite_has_letters_aligned_axes_one_legend_and_its_width(results):
    panels = [
        "mass",
        {"analysis": "bill", "kind": "cdf", "title": "Bills"},
        {"analysis": "mass", "kind": "ridgeline"},
        {"analysis": "bill", "kind": "violin"},
    ]
    figure, caption = draw_panels(results, panels, width="183mm")
    a, b, c, d = (ax.get_position() for ax in figure.axes)
    assert figure.get_figwidth() == pytest.approx(183 / 25.4)
    assert [text.get_text() for text in figure.texts] == ["a", "b", "Bills", "c", "d", "species"]
    assert (a.x0, a.x1, b.x0, a.y0, a.y1, c.y0, a.width) == pytest.approx(
        (c.x0, c.x1, d.x0, b.y0, b.y1, d.y0, b.width)
    )
    assert a.x1 < b.x0 and c.y1 < a.y0
    assert list(read_legend(figure)[1]) == ["Adelie", "Gentoo", "Chinstrap", "Empirical"]
    assert re.findall(r"\(([a-d])\) \w+", caption) == [*"abcd"]
    assert caption.count("n = 333") == 1
    assert_print_ready(figure)


def test_panels_of_several_subplots_align_at_their_outer_edges(results):
    panels = [{"analysis": "mass", "kind": kind} for kind in ("density", "difference", "facets")]
    figure, _ = draw_panels(results, panels, columns=1)
    density, first, second, *facets = (ax.get_position() for ax in figure.axes)
    assert (first.x0, second.x1, facets[0].x0, facets[-1].x1) == pytest.approx(
        (density.x0, density.x1) * 2
    )
    assert len({ax.get_xlim() for ax in figure.axes}) == 1
    assert_print_ready(figure)


def test_incompatible_legends_list_their_panel_letters(results):
    figure, _ = draw_panels(results, ["mass", "sexes", "bill"])
    assert get_legend_titles(figure) == ["species (a, c)", "sex (b)"]
    assert_print_ready(figure)


@pytest.mark.parametrize("kind", ["density", "cdf"])
def test_legend_is_at_the_requested_location_and_covers_nothing(results, kind):
    def measure_layout(location):
        figure = results["mass"].figure(kind, legend=location, width="85mm")
        figure.draw_without_rendering()
        return figure.axes[0], figure.axes[0].bbox, figure.legends[0].get_window_extent()

    _, panel, legend = measure_layout("below")
    assert legend.y0 + 1e-6 >= 0 and legend.y1 < panel.y0
    _, panel, legend = measure_layout("right")
    assert legend.x0 > panel.x1
    ax, panel, legend = measure_layout("inside")
    assert panel.contains(*legend.min) and panel.contains(*legend.max)
    assert not any(
        legend.count_contains(ax.transData.transform(line.get_xydata()))
        for line in find_artists(ax, "curve")
    )
    assert not results["mass"].figure(kind, legend="none").legends


def test_axis_is_extended_if_no_corner_is_free():
    result = run_analysis(
        {"x": np.linspace(0, 1, 500), "g": np.arange(500) % 2},
        group="g",
        bounds=[0, 1],
        bandwidth=0.1,
    )
    figure = result.figure(legend="inside", histogram=True, width="85mm", y={"min": 0.6})
    (ax,) = figure.axes
    assert not figure.legends[0].get_window_extent().containsy(ax.transData.transform((0, 1))[1])


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_every_word_can_be_replaced(kind):
    """With each English word replaced by a sign, no letter and no decimal point is left."""
    frame = {"x": np.append(WAITING_TIMES / 7, np.zeros(100)), "g": np.resize([0.5, 1.5], 372)}
    analysis_options = {
        "group": "g",
        "compare": {},
        "point_masses": [0],
        "bandwidth": ["sj", 0.5],
        "shared": True,
    }
    line = {"x": 9.5, "shade": "below"} if "shade" in KINDS[kind].supported_options else 9.5
    figure_options = {"lines": [line]} if "lines" in KINDS[kind].supported_options else {}
    if "n" in KINDS[kind].supported_options:
        figure_options["marks"] = "n"
    english_words = re.findall(
        "[A-Za-z]+",
        " ".join(
            get_visible_strings(
                run_analysis(frame, **analysis_options).figure(kind, **figure_options)
            )
        ),
    )
    result = run_analysis(
        frame, **analysis_options, words=dict.fromkeys(english_words, "{§}"), decimal_mark=","
    )
    text = " ".join(get_visible_strings(result.figure(kind, **figure_options)))
    assert "{§}" in text and "," in text
    assert not re.search(r"[A-Za-z.]", re.sub(r"\([ab]\)", "", text))


def test_phrase_takes_precedence_over_its_words_and_user_text_is_unchanged():
    words = {"Cumulative probability": "Verteilung", "probability": "?", "at": "bei"}
    figure = run_analysis(
        {"x": WAITING_TIMES}, bandwidth=2, words=words, label="Wait at gate"
    ).figure("cdf")
    assert (figure.axes[0].get_ylabel(), figure.axes[0].get_xlabel()) == (
        "Verteilung",
        "Wait at gate",
    )


@pytest.mark.parametrize(
    ("math", "expected"), [(False, r"Price (\$) vs cost (\$)"), (True, "Price ($) vs cost ($)")]
)
def test_dollar_signs_delimit_math_only_if_enabled(math, expected):
    result = run_analysis({"x": WAITING_TIMES}, bandwidth=2, label="Price ($) vs cost ($)")
    assert result.figure("cdf", math=math).axes[0].get_xlabel() == expected


@pytest.mark.slow
@pytest.mark.skipif(
    not any("ipaexg" in file for file in findSystemFonts()), reason="needs IPAexGothic"
)
def test_japanese_with_math(caplog):
    result = run_analysis({"x": WAITING_TIMES}, bandwidth=2, label=r"待ち時間 $\sqrt{x}$（分）")
    assert result.label in get_visible_strings(result.figure(font="IPAexGothic", math=True))
    assert not caplog.records
    with pytest.raises(KdelibError, match="IPAexGothic"):
        result.figure()
