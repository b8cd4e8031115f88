"""Compare the artists of each figure kind with the result's tables."""

import numpy as np
import pytest
from matplotlib.colors import to_hex

from datasets import WAITING_TIMES
from drawings import (
    MASS_BY_SPECIES,
    PENGUINS,
    analyse_penguins,
    find_artists,
    get_ticks,
    get_vertices,
    get_visible_strings,
    read_legend,
    run_analysis,
)

BANDWIDTH_BY_KERNEL = {
    "gaussian": 0.5,
    "epanechnikov": 2,
    "biweight": 1,
    "uniform": 0.5,
    "triangular": 1,
}
GRID = {"min": 2000, "max": 7000, "points": 501}


@pytest.fixture(scope="module")
def result():
    return analyse_penguins(grid=GRID)


def test_kernels_figure_has_expected_layout_and_data():
    estimates = [{"kernel": kernel, "bandwidth": h} for kernel, h in BANDWIDTH_BY_KERNEL.items()]
    result = run_analysis(
        {"x": WAITING_TIMES}, estimates=estimates, grid={"min": 40, "max": 100, "points": 1000}
    )
    figure = result.figure("kernels")
    left = figure.axes[::2]
    right = figure.axes[1::2]
    assert figure.canvas.get_width_height() == (2007, 2096)
    assert [ax.get_title("left") for ax in left] == [
        f"{name.title()} kernel" for name in BANDWIDTH_BY_KERNEL
    ]
    assert right[0].get_title("left") == "Gaussian KDE with bandwidth 0.5"
    for column, color in ((left, "#E69F00"), (right, "#56B4E9")):
        assert len({(ax.get_xlim(), ax.get_ylim()) for ax in column}) == 1
        assert {ax.lines[0].get_color() for ax in column} == {color}
    for ax, curve in zip(right, result.curves, strict=True):
        assert np.array_equal(ax.lines[0].get_data(), (curve.table.x, curve.table.density))
    u, uniform = left[3].lines[0].get_data()
    assert np.diff(u)[np.diff(uniform) != 0].max() < 1e-12
    assert left[4].lines[0].get_ydata().max() == 1
    positions, heights = (data[1::3] for data in find_artists(right[0], "rug")[0].get_data())
    values, counts = np.unique(WAITING_TIMES, return_counts=True)
    assert positions == pytest.approx(values, abs=1e-12)
    assert np.corrcoef(heights, counts)[0, 1] == pytest.approx(1)


@pytest.mark.parametrize(("count", "legend_count", "axes_count"), [(3, 1, 2), (12, 0, 3)])
def test_multiple_bandwidths_get_legend_or_color_bar(count, legend_count, axes_count):
    figure = run_analysis({"x": WAITING_TIMES}, bandwidth=list(range(1, count + 1))).figure(
        "kernels"
    )
    lines = find_artists(figure.axes[1], "curve")
    assert (len(figure.legends), len(figure.axes)) == (legend_count, axes_count)
    assert len({line.get_color() for line in lines}) == count


@pytest.mark.parametrize("kind", ["density", "facets", "cdf"])
def test_curves_match_tables(result, kind):
    lines = [line for ax in result.figure(kind).axes for line in find_artists(ax, "curve")]
    for line, curve in zip(lines, result.curves, strict=True):
        expected = curve.table.cdf if kind == "cdf" else curve.table.density
        assert np.array_equal(line.get_data(), (curve.table.x, expected))
    assert len({line._unscaled_dash_pattern[1] for line in lines}) == 3


@pytest.mark.parametrize(("scale", "expected"), [("area", [1, 1, 1]), ("count", [146, 119, 68])])
def test_scale_sets_the_areas_of_curves_and_bars(result, scale, expected):
    (ax,) = result.figure(scale=scale, histogram=True).axes
    areas = [np.trapezoid(*line.get_data()[::-1]) for line in find_artists(ax, "curve")]
    bars = [patch.get_data().values @ np.diff(patch.get_data().edges) for patch in ax.patches]
    assert areas == pytest.approx(expected, rel=1e-3)
    assert bars == pytest.approx(expected)


def test_count_scale_with_sampling_weights_uses_the_number_of_rows():
    table = {"x": np.linspace(0, 1, 100), "w": np.resize([1, 9], 100)}
    result = run_analysis(table, weights="w", weight_type="sampling", bandwidth=0.1)
    assert result.summary.n_effective.item() == pytest.approx(2500 / 41)
    (ax,) = result.figure(scale="count", histogram=True).axes
    (line,) = find_artists(ax, "curve")
    (bars,) = (patch.get_data() for patch in ax.patches)
    assert np.trapezoid(*line.get_data()[::-1]) == pytest.approx(100, rel=2e-3)
    assert bars.values @ np.diff(bars.edges) == pytest.approx(100)


def test_ridges_share_y_scale(result):
    (ax,) = result.figure("ridgeline").axes
    top = max(curve.table.density.max() for curve in result.curves)
    assert get_ticks(ax.yaxis) == {"Adelie": 0, "Gentoo": 1, "Chinstrap": 2}
    assert ax.yaxis_inverted()
    for row, (line, curve) in enumerate(zip(find_artists(ax, "curve"), result.curves, strict=True)):
        assert row - line.get_ydata() == pytest.approx(0.95 * curve.table.density / top)
    assert f"is a density of {top / 0.95:.3g}." in result.caption("ridgeline")


def test_ecdf_matches_cumulative_fraction_of_rows(result):
    (ax,) = result.figure("cdf").axes
    for steps, mass in zip(find_artists(ax, "empirical"), MASS_BY_SPECIES.values(), strict=True):
        x, fraction = steps.get_data()
        assert steps.get_drawstyle() == "steps-post"
        assert fraction == pytest.approx([np.mean(mass <= value + 1e-9) for value in x])
        assert (fraction[0], fraction[-1]) == (0, 1)


def test_bands_match_tables():
    result = analyse_penguins(band=True, grid=GRID)
    for band, curve in zip(
        find_artists(result.figure().axes[0], "band"), result.curves, strict=True
    ):
        assert set(get_vertices(band)[1]) == {*curve.table.lower, *curve.table.upper}


@pytest.mark.parametrize("transform", ["log", "logit"])
def test_transformed_axis_preserves_areas(transform):
    x = np.random.default_rng(0).beta(1, 4, 400)
    (ax,) = run_analysis({"x": x}, transform=transform, bandwidth="sj").figure(histogram=True).axes
    to_axis = ax.xaxis.get_transform().transform
    unit = np.log(10) if transform == "log" else 1
    positions, height = find_artists(ax, "curve")[0].get_data()
    bars, edges, _ = ax.patches[0].get_data()
    assert ax.get_ylabel() == f"Density per unit of {'ln' if transform == 'log' else transform}(x)"
    assert unit * np.trapezoid(height, to_axis(positions)) == pytest.approx(1, abs=0.005)
    assert unit * bars @ np.diff(to_axis(edges)) == pytest.approx(1)


def test_histogram_ends_at_bounds():
    result = run_analysis({"x": np.linspace(0, 1, 4000)}, bounds=[0, 1], bandwidth=0.1)
    heights, edges, _ = result.figure(histogram=True).axes[0].patches[0].get_data()
    assert (edges[0], edges[-1]) == (0, 1)
    assert heights == pytest.approx(1, abs=0.05)


def test_periodic_histogram_covers_full_period():
    result = run_analysis({"x": np.arange(-720, 720, 0.5) + 0.1}, period=360, bandwidth=20)
    heights, edges, _ = result.figure(histogram=True).axes[0].patches[0].get_data()
    assert edges[0] <= 0 and edges[-1] >= 360
    assert heights == pytest.approx(1 / 360)


def test_estimates_option_filters_curves():
    result = run_analysis({"x": WAITING_TIMES}, kernel=list(BANDWIDTH_BY_KERNEL), bandwidth=[1, 2])
    figure = result.figure("facets", estimates=["uniform", "gaussian_2"])
    titles = [ax.get_title("left") for ax in figure.axes]
    assert titles == ["(a) Gaussian, h = 2", "(b) Uniform, h = 1", "(c) Uniform, h = 2"]


@pytest.mark.parametrize("kind", ["density", "cdf", "ridgeline"])
def test_by_creates_one_subplot_per_value(kind):
    figure = analyse_penguins(by="sex").figure(kind, marks="median")
    assert [ax.get_title("left") for ax in figure.axes] == ["female", "male"]
    for ax, (_, rows) in zip(figure.axes, PENGUINS.groupby("sex"), strict=True):
        medians = rows.groupby("species").body_mass_g.median()[list(MASS_BY_SPECIES)]
        assert [line.get_xdata()[0] for line in find_artists(ax, "median")] == list(medians)


def test_violins_match_densities_and_tukey_boxes(result):
    (ax,) = result.figure("violin", width="85mm").axes
    top = max(curve.table.density.max() for curve in result.curves)
    assert get_ticks(ax.xaxis) == {"Adelie": 0, "Gentoo": 1, "Chinstrap": 2}
    for index, (curve, mass) in enumerate(
        zip(result.curves, MASS_BY_SPECIES.values(), strict=True)
    ):
        offsets, x = find_artists(ax, "curve")[index].get_data()
        density = np.interp(x, curve.table.x, curve.table.density)
        assert np.abs(offsets - index) == pytest.approx(0.45 * density / top)
        assert offsets.min() + offsets.max() == pytest.approx(2 * index)
        first, median, third = np.quantile(mass, [0.25, 0.5, 0.75])
        inliers = mass[np.abs(mass - (first + third) / 2) <= 2 * (third - first)]
        assert list(find_artists(ax, "box")[index].get_ydata()) == [first, third]
        assert list(find_artists(ax, "median")[index].get_ydata()) == [median]
        assert list(find_artists(ax, "whiskers")[index].get_ydata()) == [
            inliers.min(),
            inliers.max(),
        ]
        outliers = np.sort(mass[~np.isin(mass, inliers)])
        assert find_artists(ax, "outliers")[index].get_ydata() == pytest.approx(outliers)
    assert not find_artists(ax, "points")


def test_two_nested_groups_form_split_violin():
    figure = analyse_penguins(group="sex", by="species").figure("violin")
    halves = [line.get_xdata() for line in find_artists(figure.axes[0], "curve")]
    assert (
        [half.max() for half in halves[::2]] == [half.min() for half in halves[1::2]] == [0, 1, 2]
    )
    title, entries = read_legend(figure)
    assert (title, list(entries)) == ("sex", ["female", "male"])
    colors = [to_hex(line.get_color()) for line in find_artists(figure.axes[0], "curve")]
    assert colors == [to_hex(patch.get_edgecolor()) for patch in entries.values()] * 3


def test_small_sample_violin_draws_points_even_without_curve():
    result = run_analysis(
        {"x": [1, 2, 2, 2, 5, 7, 40], "g": [*"aaaaaa", "b"]}, group="g", bandwidth="sj"
    )
    (ax,) = result.figure("violin").axes
    first, second = (points.get_data() for points in find_artists(ax, "points"))
    assert first[1] == pytest.approx([1, 2, 2, 2, 5, 7]) and len(set(first[0])) == 6
    assert second[1] == pytest.approx([40]) and ax.get_ylim()[1] > 40


@pytest.mark.slow
def test_violins_are_horizontal_when_labels_do_not_fit():
    frame = {"x": WAITING_TIMES, "g": [f"Department{i % 8}" for i in range(len(WAITING_TIMES))]}
    result = run_analysis(frame, group="g", bandwidth=3)
    assert result.figure("violin", width="85mm").axes[0].get_xlabel() == "x"
    assert result.figure("violin", width="200mm").axes[0].get_ylabel() == "x"
    assert result.figure("violin", width="200mm", horizontal=True).axes[0].get_xlabel() == "x"


def test_difference_matches_table_and_marks_where_band_excludes_zero():
    result = analyse_penguins(compare={"reference": "Adelie"})
    figure = result.figure("difference")
    assert [ax.get_title("left") for ax in figure.axes] == ["Gentoo − Adelie", "Chinstrap − Adelie"]
    ax = figure.axes[0]
    pair = result.comparison_results.pairs[0]
    x, difference = find_artists(ax, "curve")[0].get_data()
    assert difference[1:-1] == pytest.approx(np.interp(x, pair.x, pair.difference)[1:-1])
    assert get_vertices(find_artists(ax, "band")[0])[1].max() == pair.upper.max()
    gentoo, adelie = find_artists(ax, "differs")
    assert set(get_vertices(gentoo)[0]) == set(pair.x[pair.lower > 0])
    assert set(get_vertices(adelie)[0]) == set(pair.x[pair.upper < 0])
    colors = [to_hex(bar.get_facecolor()[0]) for bar in (adelie, gentoo)]
    assert colors == ["#0072b2", "#d55e00"]


def test_sizer_colors_match_legend():
    figure = run_analysis({"x": np.random.default_rng(0).normal(size=3000)}, bandwidth=1).figure(
        "modes"
    )
    figure.canvas.draw()
    pixels = np.asarray(figure.canvas.buffer_rgba())
    tree, sizer = figure.axes
    _, entries = read_legend(figure)
    h = 0.9 * sizer.get_ylim()[1]
    for x, label in ((-1, "Rising"), (1, "Falling")):
        column, row = sizer.transData.transform((x, h)).astype(int)
        assert to_hex(pixels[-row, column] / 255) == to_hex(entries[label].get_facecolor())
    assert to_hex(entries["Rising"].get_facecolor()) == "#0072b2"
    modes, bandwidths = tree.lines[0].get_data()
    assert modes[bandwidths == np.nanmax(bandwidths)] == pytest.approx([0], abs=0.1)
    assert {"Mode tree", "SiZer map"} <= {*get_visible_strings(figure)}


def test_theme_and_palette_accept_seaborn_names():
    (ax,) = (
        run_analysis({"x": WAITING_TIMES}, bandwidth=2)
        .figure(theme="darkgrid", palette="Set2")
        .axes
    )
    assert (ax.lines[0].get_color(), to_hex(ax.get_facecolor())) == ("#66c2a5", "#eaeaf2")
