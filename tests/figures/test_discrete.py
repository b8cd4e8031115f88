"""Discrete data is drawn, tabulated and described as each value's share."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

import kdelib
from kdelib import KdelibError

from drawings import (
    assert_print_ready,
    draw_panels,
    find_artists,
    get_ticks,
    get_vertices,
    read_legend,
    run_analysis,
)

SIZES = np.arange(1.0, 7)
DINNER_COUNTS = np.array([4, 118, 38, 36, 4, 0])
LUNCH_COUNTS = np.array([3, 76, 8, 7, 2, 4])
PARTIES = {
    "x": np.append(SIZES.repeat(DINNER_COUNTS), SIZES.repeat(LUNCH_COUNTS)),
    "time": ["dinner"] * 200 + ["lunch"] * 100,
}
RATINGS = {"x": np.repeat([1, 2, 3, 4, 5], [30, 10, 15, 20, 25])}
RATING_SHARES = np.array([0.3, 0.1, 0.15, 0.2, 0.25])


def get_bars(ax):
    """Return the centres and the heights of each set of bars in `ax`."""
    outlines = (line.get_data() for line in find_artists(ax, "curve"))
    return [((x[1::5] + x[2::5]) / 2, y[1::5]) for x, y in outlines]


def get_error_bars(ax):
    """Return the lower and upper limits of each set of error bars in `ax`."""
    return [line.get_ydata().reshape(-1, 3).T[:2] for line in find_artists(ax, "band")]


def compute_wilson_limits(count, n, level, method="wilson"):
    return stats.binomtest(int(count), n).proportion_ci(level, method)


@pytest.fixture(scope="module")
def parties():
    return run_analysis(PARTIES, group="time", band={}, compare={})


@pytest.fixture(scope="module")
def ratings():
    return run_analysis(RATINGS, bounds=[1, 5])


@pytest.mark.parametrize("kind", ["density", "histogram", "facets", "modes"])
def test_rating_scale_has_each_share_on_a_share_axis(ratings, kind):
    (ax,) = ratings.figure(kind).axes
    ((centres, heights),) = get_bars(ax)
    assert centres == pytest.approx([1, 2, 3, 4, 5])
    assert heights == pytest.approx(RATING_SHARES)
    assert ax.get_ylabel() == "Share of rows"
    assert get_ticks(ax.yaxis)["20%"] == 0.2
    assert list(get_ticks(ax.xaxis)) == ["1", "2", "3", "4", "5"]
    assert "Nothing was smoothed." in ratings.caption(kind)


def test_cdf_of_rating_scale_steps_by_each_share(ratings):
    (line,) = find_artists(ratings.figure("cdf").axes[0], "curve")
    x, cdf = line.get_data()
    steps = np.flatnonzero(np.diff(cdf))
    assert x[steps] == pytest.approx([1, 2, 3, 4, 5])
    assert np.diff(cdf)[steps] == pytest.approx(RATING_SHARES)


@pytest.mark.parametrize(
    ("values", "counts"),
    [
        ([8, 10, 12], [22, 22, 40]),
        ([0.5, 1, 2, 3, 4, 6, 8, 10, 20, 40], [9, 6, 6, 9, 6, 6, 9, 6, 12, 6]),
    ],
    ids=["ages-8-10-12", "ten-values"],
)
def test_few_values_each_have_their_share(values, counts):
    figure = run_analysis({"x": np.repeat(values, counts)}).figure()
    (ax,) = figure.axes
    lollipops = [line.get_data() for line in find_artists(ax, "shares")]
    ((centres, heights),) = get_bars(ax) + lollipops
    assert centres == pytest.approx(values)
    assert heights == pytest.approx(np.divide(counts, sum(counts)))
    assert bool(lollipops) == (len(values) == 10)  # bars at 0.5 and 1 would overlap
    assert ax.get_ylabel() == "Share of rows"
    assert_print_ready(figure)


def test_hdr_of_discrete_posterior_shades_whole_bars():
    frame = {"x": np.repeat([2, 3, 4, 5, 6], [50, 450, 300, 150, 50])}
    result = run_analysis(frame, statistics={"hdr": [0.7]})
    (ax,) = result.figure(marks=["hdr"]).axes
    shaded = [get_vertices(area) for area in find_artists(ax, "hdr")]
    extents = [(x.min(), x.max(), y.max()) for x, y in shaded]
    assert np.array(extents) == pytest.approx(np.array([(2.6, 3.4, 0.45), (3.6, 4.4, 0.3)]))
    assert "fewest values that hold at least 70%" in result.caption(marks=["hdr"])


def test_party_size_violins_are_bars_in_proportion_to_the_shares(parties):
    figure = parties.figure("violin", width="85mm")
    (ax,) = figure.axes
    widths = []
    for area in find_artists(ax, "fill"):
        positions, sizes = get_vertices(area)
        assert 0.5 < sizes.min() < sizes.max() < 6.5
        widths.append([np.ptp(positions[sizes.round() == size]) for size in (2, 3)])
    assert np.array(widths) / widths[0][0] * 0.59 == pytest.approx(
        np.array([[0.59, 0.19], [0.76, 0.08]])
    )
    assert {"59.0%", "76.0%"} <= {text.get_text() for text in ax.texts}
    assert_print_ready(figure)


def test_ridges_of_bars_do_not_overlap(parties):
    (ax,) = parties.figure("ridgeline").axes
    (_, dinner), (_, lunch) = get_bars(ax)
    assert (1 - lunch) / -dinner[1] * 0.59 == pytest.approx(LUNCH_COUNTS / 100)
    assert lunch.min() > 0


def test_groups_are_dodged_with_their_marks_and_distinct_fills(parties):
    figure = parties.figure(marks=["median", "modes"])
    (dinner_x, dinner), (lunch_x, lunch) = get_bars(figure.axes[0])
    assert np.array([dinner_x, lunch_x]) == pytest.approx(SIZES + np.array([[-0.2], [0.2]]))
    assert np.array([dinner * 200, lunch * 100]) == pytest.approx(
        np.array([DINNER_COUNTS, LUNCH_COUNTS])
    )
    for gid in ("median", "modes"):
        positions = [line.get_xdata()[0] for line in find_artists(figure.axes[0], gid)]
        assert positions == pytest.approx([1.8, 2.2])
    light, solid = (sum(patch.get_facecolor()) for patch in read_legend(figure)[1].values())
    assert light > solid + 0.5


def test_many_groups_get_lollipops_with_distinct_markers():
    frame = RATINGS | {"g": np.resize(list("abcde"), 100)}
    lines = find_artists(run_analysis(frame, group="g").figure().axes[0], "shares")
    assert len({line.get_marker() for line in lines}) == 5
    assert lines[2].get_xydata() == pytest.approx(np.column_stack([range(1, 6), RATING_SHARES]))


@pytest.mark.parametrize(
    ("scale", "label", "factor"), [("count", "Count", 100), ("peak", "Relative share", 1 / 0.3)]
)
def test_scale_multiplies_the_shares(ratings, scale, label, factor):
    (ax,) = ratings.figure("histogram", scale=scale).axes
    assert get_bars(ax)[0][1] == pytest.approx(factor * RATING_SHARES)
    assert ax.get_ylabel() == label


def test_shading_excludes_the_bar_at_the_line(ratings):
    (ax,) = ratings.figure(lines=[{"x": 3, "shade": "above"}]).axes
    (area,) = find_artists(ax, "shade")
    assert get_vertices(area)[0].min() == pytest.approx(3.6)


def test_bins_give_a_histogram(ratings):
    (ax,) = ratings.figure("histogram", bins=2, scale="count").axes
    assert ax.patches[0].get_data().values == pytest.approx([40, 60])


def test_words_translate_the_share_axis():
    result = run_analysis(RATINGS, words={"Share of rows": "Anteil"})
    assert result.figure().axes[0].get_ylabel() == "Anteil"


def test_simultaneous_limits_are_in_the_table_and_the_figure(parties):
    table = parties.densities["auto"]
    assert list(table) == ["x", "share", "cdf", "lower", "upper", "group"]
    dinner = table[table.group == "dinner"]
    expected = np.transpose(
        [compute_wilson_limits(count, 200, 1 - 0.05 / 6, "wilsoncc") for count in DINNER_COUNTS]
    )
    assert dinner.cdf.to_numpy() == pytest.approx(DINNER_COUNTS.cumsum() / 200)
    assert pytest.approx(expected) == dinner[["lower", "upper"]].to_numpy().T
    assert get_error_bars(parties.figure().axes[0])[0] == pytest.approx(expected)


def test_simultaneous_lower_limit_of_a_rare_value_is_at_most_the_exact_one():
    counts = [1, 2, 3, 94, 100]
    lower, _ = kdelib.kde(np.repeat([1, 2, 3, 4, 5], counts)).band()
    exact = [compute_wilson_limits(count, 200, 0.99, "exact").low for count in counts[:3]]
    assert np.all(lower[:3] <= exact)
    assert lower[2] == pytest.approx(exact[2], rel=0.15)


def test_pointwise_limits_follow_the_design():
    frame = {"x": RATINGS["x"].repeat(4), "id": np.arange(100).repeat(4), "w": [1, 2] * 200}
    options = {"cluster": "id", "weights": "w", "weight_type": "sampling"}
    result = run_analysis(frame, band={"type": "pointwise"}, **options)
    limits = result.densities["auto"][["lower", "upper"]].to_numpy()
    rows = result.statistics.query("statistic == 'point_mass'")
    assert limits == pytest.approx(rows[["lower", "upper"]].to_numpy())
    assert limits[0] == pytest.approx(compute_wilson_limits(30, 100, 0.95), abs=0.003)


def test_differences_of_shares_have_newcombes_limits(parties):
    level = 1 - 0.05 / 6
    lunch = compute_wilson_limits(76, 100, level)
    dinner = compute_wilson_limits(118, 200, level)
    lower = 0.17 - np.hypot(0.76 - lunch.low, dinner.high - 0.59)
    upper = 0.17 + np.hypot(lunch.high - 0.76, 0.59 - dinner.low)
    row = parties.differences.set_index("x").loc[2]
    assert [row.difference, row.lower, row.upper] == pytest.approx([0.17, lower, upper])
    (ax,) = parties.figure("difference").axes
    assert get_bars(ax)[0][1] == pytest.approx(LUNCH_COUNTS / 100 - DINNER_COUNTS / 200)
    assert get_error_bars(ax)[0][:, 1] == pytest.approx([lower, upper])
    assert ax.get_ylabel() == "Difference in share"


def test_conditional_gives_each_groups_share_at_each_value(parties):
    (ax,) = parties.figure("conditional").axes
    assert get_bars(ax)[1][1] == pytest.approx(LUNCH_COUNTS / (LUNCH_COUNTS + DINNER_COUNTS))
    expected = compute_wilson_limits(76, 194, 1 - 0.05 / 6, "wilsoncc")
    assert get_error_bars(ax)[1][:, 1] == pytest.approx(expected)
    _, lunch = find_artists(parties.figure("conditional", fill=True).axes[0], "boundary")
    assert lunch.get_ydata()[6] == pytest.approx(76 / 194)


def test_conditional_limits_count_clusters():
    frame = {name: np.repeat(column, 5) for name, column in PARTIES.items()}
    frame["id"] = np.arange(300).repeat(5)
    result = run_analysis(frame, group="time", cluster="id", band={"type": "pointwise"})
    limits = get_error_bars(result.figure("conditional").axes[0])[1][:, 1]
    assert limits == pytest.approx(compute_wilson_limits(76, 194, 0.95), abs=0.003)


def test_text_quotes_no_bandwidth_and_shares_are_citable(parties):
    for text in (parties.methods, parties.caption(), parties.caption("difference")):
        assert "smoothed" in text
        assert not any(word in text for word in ("bandwidth", "kernel", "point mass", "Stems"))
    values = parties.values
    assert (values["dinner-mode"], values["dinner-point_mass_2"]) == ("2", "59.0%")
    assert values["lunch-vs-dinner-point_mass_2_difference"] == "17"
    assert not any(name.endswith("-h") for name in values)


def test_named_kernel_beside_auto_is_scaled_to_the_shares():
    estimates = [{"kernel": "auto"}, {"kernel": "gaussian", "bandwidth": 5}]
    result = run_analysis({"x": 10 * RATINGS["x"]}, estimates=estimates)
    (ax,) = result.figure().axes
    x, heights = find_artists(ax, "curve")[1].get_data()
    assert get_bars(ax)[0][1] == pytest.approx(RATING_SHARES)
    assert np.trapezoid(heights, x) == pytest.approx(10, abs=0.05)
    assert "times the smallest step between values, 10." in result.caption()
    assert result.figure(estimates="gaussian").axes[0].get_ylabel() == "Density"


def test_forced_discrete_data_has_one_set_of_bars_and_no_kernels():
    result = run_analysis(RATINGS, discrete=True, kernel="gaussian", bandwidth=[1, 2])
    assert len(get_bars(result.figure().axes[0])) == 1
    with pytest.raises(KdelibError, match="not smoothed"):
        result.figure("kernels")


def test_composite_has_a_share_axis_beside_a_density_axis(ratings):
    results = {"a": ratings, "b": run_analysis({"x": stats.norm.ppf(np.arange(1, 100) / 100)})}
    figure, _ = draw_panels(results, [{"analysis": "a"}, {"analysis": "b"}])
    assert [ax.get_ylabel() for ax in figure.axes] == ["Share of rows", "Density"]


def test_estimate_plots_and_tabulates_the_shares():
    estimate = kdelib.kde(RATINGS["x"])
    ax = estimate.plot(Figure().subplots(), band=estimate.band(type="pointwise"))
    assert get_bars(ax)[0][1] == pytest.approx(RATING_SHARES)
    assert get_error_bars(ax)[0][:, 0] == pytest.approx(compute_wilson_limits(30, 100, 0.95))
    assert ax.get_ylabel() == "Share of rows"
    assert estimate.to_frame().share.to_numpy() == pytest.approx(RATING_SHARES)


def test_plot_function_draws_the_shares():
    ax = kdelib.plot(RATINGS, "x", ax=Figure().subplots())
    assert get_bars(ax)[0][1] == pytest.approx(RATING_SHARES)
    assert list(get_ticks(ax.xaxis)) == ["1", "2", "3", "4", "5"]


def test_stem_label_is_the_citable_share():
    result = run_analysis({"x": np.append(np.zeros(179), np.linspace(1, 30, 321))})
    assert result.values["point_mass_0"] == "35.8%"
    assert [text.get_text() for text in result.figure().axes[0].texts] == ["35.8% at 0"]
