"""Rainclouds and effects; intervals, cluster means, pairs, brackets and `trim`."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import kdelib
from kdelib import KdelibError
from kdelib.text.rounding import format_p_statement

from drawings import assert_print_ready, draw_panels, find_artists, get_vertices, run_analysis


def simulate_cells(group_count=3):
    """Return 10 weighted cells from each of 4 animals per group."""
    rng = np.random.default_rng(0)
    animals = np.arange(4 * group_count).repeat(10)
    x = rng.normal(animals // 4 + rng.normal(0, 0.3, 4 * group_count)[animals])
    groups = [f"g{index}" for index in animals // 4]
    return pd.DataFrame({"x": x, "g": groups, "animal": animals, "w": rng.uniform(1, 3, len(x))})


def analyse_cells(frame=None, **options):
    frame = simulate_cells() if frame is None else frame
    return run_analysis(frame, **{"group": "g", "bandwidth": 0.4} | options)


def draw_panel(result, width="85mm", **panel):
    figure, caption = draw_panels({"": result}, [panel], width=width)
    return figure, figure.axes[0], caption


def test_a_raincloud_has_its_points_box_and_cloud_side_by_side():
    frame = simulate_cells()
    figure, ax, _ = draw_panel(analyse_cells(frame), kind="raincloud")
    artists = (find_artists(ax, gid) for gid in ("points", "box", "fill"))
    for (_, rows), points, box, cloud in zip(frame.groupby("g"), *artists, strict=True):
        assert points.get_ydata() == pytest.approx(np.sort(rows.x), abs=0.01)
        box_x = box.get_window_extent().x0
        cloud_x = ax.transData.transform(get_vertices(cloud).T)[:, 0].min()
        assert points.get_window_extent().x1 < box_x < cloud_x
    assert_print_ready(figure)


@pytest.mark.parametrize(
    ("kind", "trim", "is_trimmed"),
    [
        ("violin", None, True),
        ("raincloud", None, True),
        ("violin", False, False),
        ("density", None, False),
        ("density", True, True),
        ("ridgeline", True, True),
        ("cdf", True, True),
    ],
)
def test_trim_ends_a_curve_at_its_own_group(kind, trim, is_trimmed):
    frame = simulate_cells()
    _, ax, caption = draw_panel(analyse_cells(frame), kind=kind, trim=trim)
    x = find_artists(ax, "curve")[0].get_data()[kind in ("violin", "raincloud")]
    values = frame.x[frame.g == "g0"]
    assert ((x.min(), x.max()) == (values.min(), values.max())) == is_trimmed
    assert ("cut at the lowest and highest" in caption) == is_trimmed


@pytest.mark.parametrize("kind", ["ridgeline", "violin", "raincloud"])
def test_intervals_are_the_quantiles_of_the_statistics_table(kind):
    probabilities = [0.025, 0.25, 0.5, 0.75, 0.975]
    options = {"weights": "w", "weight_type": "sampling"}
    result = analyse_cells(statistics={"quantiles": probabilities}, **options)
    _, ax, _ = draw_panel(result, kind=kind, marks=["interval"])
    gids = ("interval_95", "interval_50", "median")
    drawn = [x for gid in gids for x in find_artists(ax, gid)[0].get_data()[kind != "ridgeline"]]
    expected = result.statistics.query("statistic == 'quantile' and group == 'g0'").value
    assert sorted(drawn) == pytest.approx(sorted(expected))
    assert not find_artists(ax, "box")


def test_cluster_means_are_weighted_and_share_the_color_of_their_rows():
    frame = simulate_cells()
    result = analyse_cells(frame, cluster="animal", weights="w", weight_type="sampling")
    _, ax, caption = draw_panel(result, kind="raincloud", marks=["cluster_means"])
    means = find_artists(ax, "cluster_means")[1]
    points = find_artists(ax, "points")[1]
    assert len({len(path.vertices) for path in means.get_paths()}) > 2  # distinct in greyscale
    for index, (_, rows) in enumerate(frame[frame.g == "g1"].groupby("animal")):
        expected = np.average(rows.x, weights=rows.w)
        assert means.get_offsets()[index, 1] == pytest.approx(expected, abs=0.01)
        has_color = (points.get_facecolors()[:, :3] == means.get_facecolors()[index, :3]).all(1)
        assert points.get_offsets()[has_color, 1].tolist() == pytest.approx(list(rows.x), abs=0.01)
    assert "the mean of one cluster (animal)" in caption


@pytest.mark.parametrize("row_count", [20, 3000])
@pytest.mark.parametrize("is_wide", [True, False])
def test_pairs_join_the_points_of_one_unit(row_count, is_wide):
    before = np.random.default_rng(1).normal(size=row_count)
    frame = pd.DataFrame({"a": before, "b": 2 * before + 1})
    frame.loc[3, "a"] = np.nan
    if is_wide:
        result = run_analysis(frame, ["a", "b"], bandwidth=0.4)
    else:
        frame = frame.reset_index().melt("index", var_name="g", value_name="x")
        frame = frame.sample(frac=1, random_state=0).sort_values("g", kind="stable")
        result = analyse_cells(frame, cluster="index")
    _, ax, caption = draw_panel(result, kind="raincloud", marks=["pairs"])
    (lines,) = find_artists(ax, "pairs")
    starts, ends, _ = lines.get_xydata().reshape(-1, 3, 2).transpose(1, 0, 2)
    assert len(starts) == pytest.approx(min(row_count - 1, 500), rel=0.01)
    assert ends[:, 1] == pytest.approx(2 * starts[:, 1] + 1, abs=0.02)
    points = {tuple(xy) for line in find_artists(ax, "points") for xy in line.get_xydata()}
    assert set(map(tuple, [*starts, *ends])) <= points
    assert ("sampled evenly" in caption) == (row_count > 500)


def test_a_large_raincloud_is_thinned_and_its_caption_says_so():
    result = run_analysis({"x": np.random.default_rng(0).normal(size=5000)}, bandwidth=0.3)
    _, ax, caption = draw_panel(result, kind="raincloud")
    assert len(find_artists(ax, "points")[0].get_xdata()) == 500
    assert "at most 500 of a group" in caption


def assert_brackets_are_clear(figure, data_box):
    """Assert that no bracket or p-value touches another, `data_box` or the page's edge."""
    figure.draw_without_rendering()
    (ax,) = figure.axes
    artists = find_artists(ax, "bracket") + find_artists(ax, "p_value")
    boxes = [artist.get_window_extent() for artist in artists]
    for box in boxes:
        assert figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max)
    assert not any(first.overlaps(second) for first, second in combinations([data_box, *boxes], 2))


@pytest.mark.parametrize("horizontal", [False, True])
@pytest.mark.parametrize("group_count", [2, 5])
def test_brackets_join_their_groups_and_never_collide(horizontal, group_count):
    result = analyse_cells(simulate_cells(group_count), cluster="animal", compare={"test": "mean"})
    figure, ax, caption = draw_panel(result, kind="violin", brackets=True, horizontal=horizontal)
    assert_brackets_are_clear(figure, ax.bbox)
    drawn = {}
    for line, text in zip(find_artists(ax, "bracket"), find_artists(ax, "p_value"), strict=True):
        ends = (line.get_transform() - ax.transData).transform(line.get_xydata())[[0, -1]]
        first, second = sorted(np.rint(ends[:, int(horizontal)]).astype(int))
        drawn[f"g{second}", f"g{first}"] = text.get_text()
    rows = result.comparisons.itertuples()
    assert drawn == {(row.group, row.reference): format_p_statement(row.p_adjusted) for row in rows}
    assert "test of equal means" in caption
    assert ("Holm-adjusted for 10 comparisons" in caption) == (group_count == 5)


@pytest.mark.parametrize("horizontal", [False, True])
def test_plot_keeps_brackets_inside_the_axes_and_beyond_the_data(horizontal):
    figure = Figure()
    options = {"kind": "raincloud", "brackets": True, "horizontal": horizontal, "compare": {}}
    ax = figure.subplots()
    kdelib.plot(simulate_cells()[["x", "g"]], "x", group="g", bandwidth=0.4, ax=ax, **options)
    curves = [curve.get_window_extent() for curve in find_artists(ax, "curve")]
    assert_brackets_are_clear(figure, ax.bbox.union(curves))
    texts = find_artists(ax, "p_value")
    assert [ax.bbox.contains(*text.get_window_extent().max) for text in texts] == [True] * 3


@pytest.mark.parametrize(("test", "count"), [("mean", 2), ("distribution", 4)])
def test_effects_are_the_rows_of_the_effects_table(test, count):
    frame = simulate_cells().assign(x=lambda frame: frame.x + 100).drop(columns="animal")
    result = analyse_cells(frame, transform="log", compare={"reference": "g0", "test": test})
    figure, ax, caption = draw_panel(result, kind="effects", x={"min": -1})
    effects = result.effects
    medians = effects[(effects.statistic == "quantile_difference") & (effects["at"] == 0.5)]
    rows = pd.concat([effects[effects.statistic == "mean_difference"], medians])[:count]
    assert [line.get_xdata()[0] for line in find_artists(ax, "effect")] == list(rows.value)
    limits = [list(line.get_xdata()) for line in find_artists(ax, "limits")]
    assert limits == rows[["lower", "upper"]].to_numpy().tolist()
    assert [label.get_text() for label in ax.get_yticklabels()] == ["g: g1 − g0", "g: g2 − g0"]
    assert (ax.get_xscale(), ax.get_xlim()[0]) == ("linear", -1)
    assert "95% confidence intervals, not adjusted" in caption
    assert "leaves out" not in caption and "logarithm" not in caption
    assert_print_ready(figure)


@pytest.mark.parametrize(
    ("options", "panel", "message"),
    [
        ({}, {"marks": ["pairs"]}, "pairs needs paired data"),
        ({"cluster": "animal"}, {"marks": ["pairs"]}, "rows in two adjacent groups"),
        ({}, {"marks": ["cluster_means"]}, "cluster_means needs clusters"),
        ({}, {"brackets": True}, "no comparisons to mark"),
        ({}, {"kind": "effects"}, "needs groups to compare"),
        ({"period": 360}, {"marks": ["interval"]}, "periodic variable has no interval"),
        ({}, {"kind": "density", "marks": ["pairs"]}, "violin and raincloud can"),
    ],
)
def test_a_mark_that_the_data_cannot_give_is_an_error(options, panel, message):
    with pytest.raises(KdelibError, match=message):
        analyse_cells(**options).figure(**{"kind": "raincloud"} | panel)


def analyse_samples(samples, **options):
    frame = pd.concat([pd.DataFrame({"x": x, "g": f"g{index}"}) for index, x in enumerate(samples)])
    return run_analysis(frame, group="g", **options)


@pytest.mark.parametrize(("size", "expected_count"), [(400, 2), (800, 0)])
def test_outlier_dots_are_drawn_for_all_groups_or_none(size, expected_count):
    rng = np.random.default_rng(0)
    result = analyse_samples([rng.lognormal(size=100), rng.lognormal(size=size)], bandwidth=0.3)
    _, ax, caption = draw_panel(result, kind="violin")
    assert len(find_artists(ax, "outliers")) == expected_count
    assert ("dots are those beyond" in caption) == bool(expected_count)


def test_points_do_not_hide_the_box():
    _, ax, _ = draw_panel(analyse_cells(), kind="violin", rug=True)
    points, box, median = (find_artists(ax, gid)[0] for gid in ("points", "box", "median"))
    assert points.get_zorder() < box.get_zorder() <= median.get_zorder()


def test_a_stem_label_stays_on_its_own_ridge():
    rng = np.random.default_rng(0)
    samples = [np.r_[rng.normal(size=300), [1.5] * count] for count in (10, 90, 0, 30)]
    result = analyse_samples(samples, bandwidth=0.3, point_masses=[1.5])
    figure, ax, _ = draw_panel(result, kind="ridgeline")
    figure.draw_without_rendering()
    for index, text in zip((0, 1, 3), ax.texts, strict=True):
        lower, upper = text.get_window_extent().transformed(ax.transData.inverted()).intervaly
        assert index - 1 < upper < lower < index


@pytest.mark.parametrize(("scale", "min_fraction"), [("auto", 1), ("area", 0.02)])
def test_a_narrow_ridge_does_not_flatten_the_others(scale, min_fraction):
    x = np.random.default_rng(0).normal(size=200)
    result = analyse_samples([0.02 * x, x, x + 1], bandwidth="scott")
    _, ax, caption = draw_panel(result, kind="ridgeline", scale=scale)
    heights = [np.ptp(curve.get_ydata()) for curve in find_artists(ax, "curve")]
    assert min(heights) / max(heights) == pytest.approx(min_fraction, rel=0.05)
    assert ("scaled to equal heights" in caption) == (scale == "auto")


@pytest.mark.parametrize("trim", [True, False])
def test_a_group_of_zeros_has_only_its_bar_at_zero(trim):
    expressed = np.r_[np.zeros(60), np.random.default_rng(0).uniform(1, 4, 90)]
    _, ax, _ = draw_panel(analyse_samples([expressed, np.zeros(150)]), kind="violin", trim=trim)
    vertices = np.concatenate([line.get_xydata() for line in ax.lines])
    assert np.nanmax(np.abs(vertices[vertices[:, 0] > 0.5, 1])) == 0
