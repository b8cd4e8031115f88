"""Regression tests for inputs that produced misleading figures, and a test of the gallery."""

import numpy as np
import pytest
import yaml

from kdelib import KdelibError
from kdelib.figures.drawing.palettes import BLUE, OKABE_ITO
from scripts.gallery import CONFIGS, DOCS, GALLERY

from datasets import WAITING_TIMES
from drawings import (
    PENGUINS,
    analyse_case,
    analyse_penguins,
    draw_panels,
    find_artists,
    get_legend_titles,
    get_ticks,
    get_vertices,
    get_visible_strings,
    parse_tick_label,
    read_legend,
    run_analysis,
)


@pytest.mark.parametrize("kind", ["density", "cdf", "modes"])
def test_log_axis_has_no_zero_tick_label(kind):
    ax = analyse_case("log-axis-zero-tick").figure(kind, width="85mm").axes[-1]
    assert 1 in get_ticks(ax.xaxis).values()
    assert all(
        parse_tick_label(label) == position
        for axis in (ax.xaxis, ax.yaxis)
        for label, position in get_ticks(axis).items()
    )


def get_group_styles(ax, result):
    lines = zip(result.curves, find_artists(ax, "curve"), strict=True)
    return {
        curve.key.group: (line.get_color(), line._unscaled_dash_pattern) for curve, line in lines
    }


@pytest.mark.slow
def test_group_style_is_stable_when_another_group_is_absent():
    pairs = [
        (analyse_case("colour-shift"), analyse_case("colour-shift", column="week2")),
        (analyse_penguins(), analyse_penguins(where={"species": {"not": "Adelie"}})),
        (
            analyse_penguins(),
            run_analysis(PENGUINS[PENGUINS.species != "Adelie"], "body_mass_g", group="species"),
        ),
    ]
    for full_result, subset_result in pairs:
        figure, _ = draw_panels({"a": full_result, "b": subset_result}, ["a", "b"])
        first, second = map(get_group_styles, figure.axes, (full_result, subset_result))
        assert second.items() < first.items()
        assert len(figure.legends) == 1


def analyse_shifted_groups(names, **options):
    """Analyse one group for each of `names`, each shifted 1 below the previous one."""
    x = np.concatenate([WAITING_TIMES - index for index in range(len(names))])
    return run_analysis(
        {"x": x, "g": np.repeat([*names], len(WAITING_TIMES))}, group="g", bandwidth=3, **options
    )


def get_curve_colors(ax):
    return [line.get_color() for line in find_artists(ax, "curve")]


def test_unrelated_column_lists_restart_palette_and_get_separate_legends():
    results = {
        names: run_analysis(dict.fromkeys(names, WAITING_TIMES), [*names], bandwidth=3)
        for names in ("abcd", "ef", "gh")
    }
    figure, _ = draw_panels(results, list(results))
    assert [get_curve_colors(ax) for ax in figure.axes] == [[*OKABE_ITO[:n]] for n in (4, 2, 2)]
    assert get_legend_titles(figure) == ["(a)", "(b)", "(c)"]


@pytest.mark.slow
def test_small_panels_have_distinct_stable_styles_in_run_with_many_groups():
    results = {
        names: analyse_shifted_groups(names) for names in ("abcd", "defg", "ghia", "abcdefghij")
    }
    figure, _ = draw_panels(results, list(results))
    *small_panels, large_panel = map(get_group_styles, figure.axes, results.values())
    for panel in small_panels:
        assert len({color for color, _ in panel.values()} & {*OKABE_ITO}) == 4
        assert all(
            other.get(name, style) == style
            for name, style in panel.items()
            for other in small_panels
        )
    assert len({color for color, _ in large_panel.values()}) == 10


def test_default_colors_differ_from_user_colors():
    (ax,) = analyse_shifted_groups("abcd", groups={"g": {"colors": {"d": "#00A070"}}}).figure().axes
    assert get_curve_colors(ax) == ["#CC79A7", "#D55E00", "#E69F00", "#00A070"]


@pytest.mark.parametrize("kind", ["ridgeline", "violin"])
def test_many_categories_use_colormap_only_if_order_matches(kind):
    style = {"order": "median", "colors": {"a": "red"}}
    by_median = analyse_shifted_groups("abcdefghi", groups={"g": style}).figure(kind)
    assert get_curve_colors(by_median.axes[0]) == [BLUE] * 8 + ["red"]
    assert len({*get_curve_colors(analyse_shifted_groups("abcdefghi").figure(kind).axes[0])}) == 9


@pytest.mark.parametrize("kind", ["density", "facets", "ridgeline", "violin", "cdf"])
def test_group_column_name_is_displayed(kind):
    assert any(
        "smoker" in text
        for text in get_visible_strings(analyse_case("no-legend-title").figure(kind))
    )


def test_peak_scale_equalizes_heights_despite_spike():
    (ax,) = analyse_case("spike-flattens-groups").figure(scale="peak").axes
    assert [line.get_ydata().max() for line in find_artists(ax, "curve")] == pytest.approx([1] * 4)


def test_small_group_size_is_displayed_by_default():
    result = analyse_case("unequal-groups")
    assert {*read_legend(result.figure())[1]} == {"cases (n = 4)", "controls"}
    for kind in ("facets", "ridgeline", "violin", "cdf"):
        assert sum("n = 4" in text for text in get_visible_strings(result.figure(kind))) == 1


def test_ridges_use_palette_colors():
    for result in (analyse_penguins(), run_analysis({"x": WAITING_TIMES}, bandwidth=[1, 2, 3])):
        lines = find_artists(result.figure("ridgeline", palette="viridis").axes[0], "curve")
        assert {line.get_color() for line in lines} == {"#3b528b", "#21918c", "#5ec962"}


def test_curves_and_bands_span_axis_and_bin_edges_are_shared():
    (ax,) = analyse_penguins(band=True).figure(histogram=True).axes
    spans = [line.get_xdata() for line in find_artists(ax, "curve")]
    spans += [get_vertices(band)[0] for band in find_artists(ax, "band")]
    assert {(x.min(), x.max()) for x in spans} == {ax.get_xlim()}
    assert len({tuple(bars.get_data().edges) for bars in ax.patches}) == 1


def test_histogram_of_rounded_values_is_flat_at_bounds():
    (ax,) = analyse_case("rounded-bounds-horns").figure(histogram=True).axes
    assert ax.patches[0].get_data().values == pytest.approx(1 / 110)


@pytest.mark.parametrize(
    ("kind", "gid"), [("density", "rug"), ("cdf", "empirical"), ("violin", "points")]
)
def test_drawn_data_values_are_quantized_to_print_resolution(kind, gid):
    values = np.random.default_rng(0).normal(size=30)
    options = {"horizontal": True} if kind == "violin" else {}
    (ax,) = run_analysis({"x": values}, bandwidth=0.5).figure(kind, **options).axes
    errors = np.abs(find_artists(ax, gid)[0].get_xdata() - values[:, None]).min(axis=1) / np.ptp(
        ax.get_xlim()
    )
    assert np.median(errors) > 5e-5 and errors.max() <= 5e-4


@pytest.mark.slow
def test_100_facets_fit_with_incomplete_last_row():
    result = run_analysis(
        {"x": np.resize(WAITING_TIMES, 1000), "g": np.arange(1000) // 10}, group="g", bandwidth=5
    )
    assert len(result.figure("facets", width="140mm", rug=False).axes) == 100


def test_too_many_facets_are_rejected_before_estimation(project, monkeypatch):
    monkeypatch.setattr("kdelib.analysis.curves.fit_groups", None)
    data = project.write_data(
        {"x": np.resize(WAITING_TIMES, 1010), "g": np.arange(1010) // 10}, group="g"
    )
    with pytest.raises(KdelibError, match="100 panels in a figure, and this takes at least 101"):
        project.build_results(
            data=data, estimates={"bandwidth": list(range(1, 21))}, figures={"kind": "facets"}
        )


@pytest.mark.slow
@pytest.mark.parametrize("config", CONFIGS, ids=lambda config: config.stem)
def test_gallery_config_builds_and_is_documented(project, config, monkeypatch):
    monkeypatch.chdir(GALLERY)
    text = config.read_text(encoding="utf-8")
    settings = {"estimates": "auto"} | yaml.safe_load(text)
    for figure in settings["figures"] + settings.get("composites", []):
        figure |= {"formats": "png", "dpi": 50}
    project.build_results(**settings)
    page = (DOCS / "gallery.md").read_text(encoding="utf-8")
    image_names = [
        f"{config.stem}-{path.name}" for path in project.results_directory.glob("figures/*.png")
    ]
    assert image_names and text.partition("\n")[2] in page
    assert all(name in page and (GALLERY / name).exists() for name in image_names)


def test_ridgeline_is_drawn_when_one_facet_has_a_single_row():
    frame = {"x": np.sqrt(np.arange(41)), "g": ["a", "b"] * 20 + ["a"], "b": ["u"] * 40 + ["v"]}
    result = run_analysis(frame, group="g", by="b", bandwidth="sj")
    (ax,) = result.figure(kind="ridgeline", dpi=50).axes
    assert [label.get_text() for label in ax.get_yticklabels()] == ["a", "b"]


@pytest.mark.parametrize(
    ("start", "options", "has_zero_tick"),
    [(3, {}, True), (-103, {}, True), (30, {}, False), (3, {"x": {"min": 2}}, False)],
)
def test_axis_that_ends_near_zero_has_a_tick_at_zero(start, options, has_zero_tick):
    result = run_analysis({"x": start + np.arange(101.0)}, kernel="triangular", bandwidth=2)
    assert (0 in result.figure(dpi=50, **options).axes[0].get_xticks()) == has_zero_tick
