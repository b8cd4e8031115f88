"""Histograms, the empirical cdf alone, pooled and fitted curves, and free axes."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.patches import StepPatch
from scipy import stats

import kdelib
from kdelib import KdelibError

from drawings import (
    MASS_BY_SPECIES,
    PENGUINS,
    analyse_penguins,
    assert_print_ready,
    find_artists,
    get_ticks,
    get_vertices,
    read_legend,
    run_analysis,
)

RANKS = (np.arange(300) + 0.5) / 300
NORMAL = stats.norm.ppf(RANKS)


def get_bars(ax):
    """Return the heights and the edges of each histogram in `ax`."""
    return [patch.get_data()[:2] for patch in ax.patches if isinstance(patch, StepPatch)]


def get_curve(ax, gid="curve"):
    (line,) = find_artists(ax, gid)
    return line.get_data()


@pytest.fixture(scope="module")
def penguins():
    return analyse_penguins()


def test_default_bins_show_both_peaks_at_the_height_of_the_curve():
    x = np.append(2 + 0.25 * NORMAL[::3], 4.3 + 0.4 * NORMAL[::2])
    (ax,) = run_analysis({"x": x}).figure("histogram").axes
    ((heights, edges),) = get_bars(ax)
    assert np.diff(edges) == pytest.approx(0.25)
    assert heights == pytest.approx(np.histogram(x, edges, density=True)[0])
    assert heights.max() == pytest.approx(get_curve(ax)[1].max(), rel=0.15)
    assert ax.get_xlim()[0] <= edges[0] and edges[-1] <= ax.get_xlim()[1]


@pytest.mark.parametrize(
    ("bins", "expected_edges", "expected_counts"),
    [
        (3, [0.1, 0.3, 0.5, 0.7], [2, 6, 4]),
        ({"width": 0.3}, [0, 0.3, 0.6, 0.9], [2, 7, 3]),
        ({"width": 0.1}, np.arange(0.05, 0.8, 0.1), [1, 1, 4, 2, 1, 2, 1]),
    ],
)
def test_chosen_bins_include_their_lower_edge(bins, expected_edges, expected_counts):
    x = np.repeat(np.arange(1, 8) / 10, [1, 1, 4, 2, 1, 2, 1])
    result = run_analysis({"x": x}, bandwidth=0.1)
    (ax,) = result.figure("histogram", bins=bins, estimates=[], scale="count").axes
    ((heights, edges),) = get_bars(ax)
    assert edges == pytest.approx(expected_edges)
    assert heights == pytest.approx(expected_counts)
    assert ax.get_ylabel() == "Count" and not find_artists(ax, "curve")


def test_counts_scale_the_curve_by_the_bin_width():
    result = run_analysis({"x": NORMAL}, bandwidth=0.3)
    options = {"bins": {"width": 0.5}, "scale": "count"}
    x, y = get_curve(result.figure("histogram", **options).axes[0])
    assert np.trapezoid(y, x) == pytest.approx(300 * 0.5, rel=0.005)
    assert "Bars count the rows in bins of width 0.5." in result.caption("histogram", **options)


def test_a_histogram_alone_is_weighted_and_holds_the_point_masses():
    x = np.append(np.zeros(100), np.exp(NORMAL / 2))
    weights = 1 + np.arange(400) % 3
    result = run_analysis({"x": x, "w": weights}, weights="w", weight_type="sampling", band=True)
    options = {"estimates": [], "bins": 8}
    (ax,) = result.figure("histogram", **options).axes
    ((heights, edges),) = get_bars(ax)
    assert heights == pytest.approx(np.histogram(x, edges, weights=weights, density=True)[0])
    assert not find_artists(ax, "stem") and not find_artists(ax, "band")
    caption = result.caption("histogram", **options)
    assert not any(word in caption for word in ("kernel", "Stems", "band", "smoothing"))


@pytest.mark.parametrize("bins", [None, 6, {"width": 90}])
def test_periodic_bins_count_each_row_once(bins):
    result = run_analysis({"x": np.arange(0, 720, 10)}, period=360, bandwidth=20)
    ((heights, edges),) = get_bars(result.figure("histogram", bins=bins).axes[0])
    assert np.diff(np.clip(edges, 0, 360)) @ heights == pytest.approx(1)


@pytest.mark.parametrize(("group_count", "subplot_count"), [(3, 1), (4, 4)])
def test_histograms_of_many_groups_get_a_subplot_each(group_count, subplot_count):
    result = run_analysis({"x": NORMAL, "g": np.arange(300) % group_count}, group="g", bandwidth=1)
    assert len(result.figure("histogram").axes) == subplot_count


def test_plot_draws_the_empirical_cdf_alone():
    ax = kdelib.plot({"x": [1, 2, 2, 4]}, "x", kind="cdf", estimates=[], ax=Figure().subplots())
    assert len(ax.lines) == 1 and ax.get_legend() is None
    heights = np.interp([0.99, 1.01, 1.99, 2.01, 3.99, 4.01], *get_curve(ax))
    assert heights == pytest.approx([0, 0.25, 0.25, 0.75, 0.75, 1])


def test_the_pooled_curve_is_the_estimate_of_all_weighted_rows():
    frame = PENGUINS.assign(w=np.where(PENGUINS.species == "Chinstrap", 9.0, 1.0))
    options = {"weights": "w", "weight_type": "sampling", "bandwidth": 200}
    result = run_analysis(frame, "body_mass_g", group="species", by="sex", **options)
    figure = result.figure("facets", pooled=True)
    assert list(read_legend(figure)[1]) == ["All"]
    for ax in figure.axes:
        rows = frame[frame.sex == ax.get_title("left").split()[-1]]
        x, y = get_vertices(*find_artists(ax, "pooled"))
        kernels = stats.norm.pdf(x[y > 0, None], rows.body_mass_g, 200)
        assert y[y > 0] == pytest.approx(np.average(kernels, 1, rows.w), abs=1e-6)


def test_pooled_counts_and_cdfs_are_those_of_all_rows(penguins):
    options = {"pooled": True, "estimates": []}
    (ax,) = penguins.figure("histogram", scale="count", bins={"width": 500}, **options).axes
    expected_counts = np.histogram(PENGUINS.body_mass_g, get_bars(ax)[0][1])[0]
    heights = get_vertices(*find_artists(ax, "pooled"))[1]
    assert set(heights.round(6)) == {0, *expected_counts}
    x, cdf = get_curve(penguins.figure("cdf", **options).axes[0], "pooled")
    assert cdf[x.searchsorted(4010) - 1] == pytest.approx(np.mean(PENGUINS.body_mass_g < 4010))


@pytest.mark.parametrize("kind", ["histogram", "cdf"])
@pytest.mark.parametrize("name", ["normal", "lognormal"])
def test_the_reference_distribution_has_each_groups_moments(penguins, kind, name):
    (ax,) = penguins.figure(kind, reference_distribution=name).axes
    for line, mass in zip(find_artists(ax, "reference"), MASS_BY_SPECIES.values(), strict=True):
        expected = stats.norm(mass.mean(), mass.std(ddof=1))
        if name == "lognormal":
            expected = stats.lognorm(np.log(mass).std(ddof=1), scale=stats.gmean(mass))
        x, y = line.get_data()
        assert y == pytest.approx(expected.cdf(x) if kind == "cdf" else expected.pdf(x))


def test_a_lognormal_is_normal_on_a_log_axis_and_its_parameters_are_in_the_caption():
    result = run_analysis({"x": np.exp(2 * NORMAL - 1)}, transform="log")
    x, y = get_curve(result.figure(reference_distribution="lognormal").axes[0], "reference")
    assert y == pytest.approx(stats.norm.pdf(np.log(x), -1, 2 * NORMAL.std(ddof=1)))
    caption = result.caption(reference_distribution="lognormal")
    assert "of the natural logarithms (mean −1.00, SD 2.00)." in caption


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bins": 5}, "bins: there is no histogram to bin"),
        ({"kind": "histogram", "bins": 0}, "bins"),
        ({"kind": "histogram", "bins": {"width": 1e-9}}, "more than 1,000 bins"),
        ({"estimates": []}, "estimates: without an estimate there is nothing to draw"),
        ({"kind": "cdf", "estimates": [], "marks": "modes"}, "marks: modes needs a curve"),
        ({"pooled": True}, "pooled: there are no groups to pool"),
        ({"reference_distribution": "lognormal"}, "needs values above 0, and the lowest is -2.9"),
        ({"kind": "cdf", "y": {"free": True}}, "y.free: kind cdf cannot draw y.free"),
        ({"kind": "conditional"}, "Set data.group to the outcome"),
    ],
)
def test_invalid_option_is_rejected(options, message):
    with pytest.raises(KdelibError, match=message):
        run_analysis({"x": NORMAL}, bandwidth=1).figure(**options)


@pytest.mark.slow
def test_facets_of_unlike_ranges_get_free_axes_by_default():
    frame = {"alpha": 150 + 20 * NORMAL, "beta": 0.002 + 0.0004 * NORMAL, "sigma": 3 + NORMAL / 2}
    result = run_analysis(frame, list(frame))
    figure = result.figure("facets", dpi=100)
    assert_print_ready(figure)
    for ax, values in zip(figure.axes, frame.values(), strict=True):
        assert np.ptp(values) > 0.6 * np.ptp(ax.get_xlim())
        assert get_curve(ax)[1].max() > 0.9 * ax.get_ylim()[1]
    assert "Each panel has its own range of x and y." in result.caption("facets")
    shared_axes = result.figure("facets", x={"free": False}).axes
    assert len({(ax.get_xlim(), ax.get_ylim()) for ax in shared_axes}) == 1


@pytest.mark.parametrize(
    ("kind", "options", "expected_counts"),
    [
        ("density", {}, (1, 1)),
        ("density", {"y": {"free": True}}, (1, 2)),
        ("histogram", {"x": {"free": True}}, (2, 2)),
        ("histogram", {"x": {"free": True}, "y": {"free": False}}, (2, 1)),
        ("cdf", {"x": {"free": True}}, (2, 1)),
        ("conditional", {"x": {"free": True}}, (2, 1)),
    ],
)
def test_by_subplots_share_the_axes_that_are_not_free(kind, options, expected_counts):
    axes = analyse_penguins(by="sex").figure(kind, **options).axes
    x_limits = {ax.get_xlim() for ax in axes}
    y_limits = {ax.get_ylim() for ax in axes}
    assert (len(x_limits), len(y_limits)) == expected_counts


def test_probabilities_that_crowd_both_bounds_are_readable():
    x = 1 / (1 + np.exp(-4.5 * NORMAL))
    result = run_analysis({"x": x})
    assert result.notes == ["the odds span over 4 orders of magnitude; try transform: logit"]
    (ax,) = result.figure().axes
    assert np.interp(0.5, *get_curve(ax)) > 0.02 * ax.get_ylim()[1]
    assert {"0.0", "1.0"} <= get_ticks(ax.xaxis).keys()
    assert "Narrow peaks run off the top" in result.caption()


def test_a_wide_range_around_zero_suggests_asinh_and_names_the_group_that_is_cut_off():
    stained = np.append(70 * NORMAL[::2], 13_000 * np.exp(0.6 * NORMAL[::2]))
    frame = {"x": np.append(70 * NORMAL, stained), "g": np.repeat(["blank", "stained"], 300)}
    result = run_analysis(frame, group="g")
    assert result.notes[0].endswith("try transform: asinh")
    percent = 100 * np.mean(stained > result.figure().axes[0].get_xlim()[1])
    assert f"The axis leaves out {percent:.2g}% of stained; the data runs" in result.caption()
    transformed = run_analysis(frame, group="g", transform="asinh")
    (ax,) = transformed.figure().axes
    assert np.interp(13_000, *find_artists(ax, "curve")[1].get_data()) > 0.25 * ax.get_ylim()[1]
    assert "leaves out" not in transformed.caption()
