"""Check the coordinates of marks, reference lines and stems in every kind that supports them."""

import numpy as np
import pytest

from datasets import WAITING_TIMES
from drawings import (
    MASS_BY_SPECIES,
    analyse_penguins,
    assert_print_ready,
    find_artists,
    get_vertices,
    get_visible_strings,
    read_legend,
    run_analysis,
)

KINDS = ["density", "facets", "kernels", "ridgeline", "violin", "cdf"]
RNG = np.random.default_rng(0)
ZERO_INFLATED = {
    "x": np.append(np.zeros(180), RNG.gamma(3, size=320)),
    "g": np.tile(["a", "b"], 250),
}


@pytest.fixture(scope="module")
def result():
    return analyse_penguins(statistics={"hdr": [0.5]})


def get_mark_coordinates(figure, gid, kind):
    """Return (x, y) for each artist with `gid`, where x is the variable in every orientation."""
    artists = [artist for ax in figure.axes for artist in find_artists(ax, gid)]
    coordinates = [
        np.array(artist.get_data()) if hasattr(artist, "get_data") else get_vertices(artist)
        for artist in artists
    ]
    return [xy[::-1] for xy in coordinates] if kind == "violin" else coordinates


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_marks_match_statistics(result, kind):
    figure = result.figure(kind, marks=["quartiles", "mean", "modes", "n"])
    for index, (mass, curve) in enumerate(
        zip(MASS_BY_SPECIES.values(), result.curves, strict=True)
    ):
        x, y = get_mark_coordinates(figure, "median", kind)[index]
        assert x[0] == np.median(mass)
        assert list(get_mark_coordinates(figure, "quartiles", kind)[index][0][::3]) == list(
            np.quantile(mass, [0.25, 0.75])
        )
        assert get_mark_coordinates(figure, "mean", kind)[index][0] == pytest.approx([mass.mean()])
        assert list(get_mark_coordinates(figure, "modes", kind)[index][0]) == list(curve.modes)
        assert any(f"n = {len(mass)}" in text for text in get_visible_strings(figure))
        if kind in ("density", "cdf"):
            heights = curve.table.cdf if kind == "cdf" else curve.table.density
            assert y[:2] == pytest.approx([0, np.interp(x[0], curve.table.x, heights)])


@pytest.mark.parametrize("kind", KINDS[:-1])
def test_hdr_is_shaded(result, kind):
    shaded = [
        (x.min(), x.max())
        for x, _ in get_mark_coordinates(result.figure(kind, marks="hdr"), "hdr", kind)
    ]
    assert shaded == [tuple(interval) for curve in result.curves for interval in curve.get_hdr(0.5)]


def test_hdr_level_defaults_to_90_percent():
    figure = analyse_penguins().figure(marks="hdr")
    shaded = [(x.min(), x.max()) for x, _ in get_mark_coordinates(figure, "hdr", "density")]
    curves = analyse_penguins(statistics={"hdr": 0.9}).curves
    assert shaded == [tuple(interval) for curve in curves for interval in curve.get_hdr(0.9)]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("side", ["below", "above"])
def test_shaded_tail_is_labeled_with_fraction_of_rows(result, kind, side):
    figure = result.figure(kind, lines=[{"x": 4000, "shade": side, "label": "Limit"}])
    labels = [text.get_text() for ax in figure.axes for text in ax.texts]
    fractions = [
        np.mean(mass < 4000 if side == "below" else mass > 4000)
        for mass in MASS_BY_SPECIES.values()
    ]
    actual = [float(label.split("%")[0]) for label in labels if "%" in label]
    assert actual == [round(100 * fraction, 1) for fraction in fractions]
    assert "Limit" in labels
    assert {x[0] for x, _ in get_mark_coordinates(figure, "line", kind)} == {4000}
    ends = [
        x.max() if side == "below" else x.min()
        for x, _ in get_mark_coordinates(figure, "shade", kind)[:1]
    ]
    assert ends == ([] if kind == "cdf" else [4000])


def test_annotations_are_above_curves(result):
    figure = result.figure(lines=[{"x": 3700, "shade": "above"}, {"x": 3800, "label": "Next"}])
    (ax,) = figure.axes
    top = max(
        ax.transData.transform(line.get_xydata())[:, 1].max() for line in find_artists(ax, "curve")
    )
    assert min(text.get_window_extent().y0 for text in ax.texts) > top


def test_reference_line_outside_data_extends_axis(result):
    assert result.figure(lines=[9000]).axes[0].get_xlim()[1] > 9000


@pytest.mark.parametrize(
    ("kind", "fill", "count"),
    [("density", None, 0), ("density", True, 3), ("ridgeline", None, 3), ("violin", False, 0)],
)
def test_fill_option_controls_filled_areas(result, kind, fill, count):
    assert len(find_artists(result.figure(kind, fill=fill).axes[0], "fill")) == count


def test_point_mass_is_drawn_as_labeled_stem():
    (ax,) = run_analysis(ZERO_INFLATED).figure(histogram=True).axes
    x, density = find_artists(ax, "curve")[0].get_data()
    bars, edges, _ = ax.patches[0].get_data()
    assert [text.get_text() for text in ax.texts] == ["36.0% at 0"]
    assert find_artists(ax, "stem")[0].get_xdata()[0] == 0 > ax.get_xlim()[0]
    assert (np.trapezoid(density, x), bars @ np.diff(edges)) == pytest.approx(
        (0.64, 0.64), abs=0.01
    )


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["density", "ridgeline", "violin"])
def test_stem_heights_are_proportional_to_probabilities(kind):
    frame = ZERO_INFLATED | {
        "g": np.where(np.arange(500) % 4 < np.where(ZERO_INFLATED["x"], 2, 3), "a", "b")
    }
    figure = run_analysis(frame, group="g", point_masses=[0], bandwidth=1).figure(kind)
    first, second = (abs(y[1] - y[0]) for _, y in get_mark_coordinates(figure, "stem", kind))
    assert first / second == pytest.approx((135 / 295) / (45 / 205))
    assert all(
        any(fraction in text for text in get_visible_strings(figure))
        for fraction in ("45.8%", "22.0%")
    )


def test_cdf_has_step_at_point_mass():
    frame = {"x": np.append(WAITING_TIMES, np.full(68, 70.5))}
    (ax,) = run_analysis(frame, point_masses=[70.5], bandwidth=2).figure("cdf").axes
    x, cdf = find_artists(ax, "curve")[0].get_data()
    step = np.diff(cdf).argmax()
    assert (x[step], x[step + 1], cdf[step + 1] - cdf[step]) == pytest.approx((70.5, 70.5, 0.2))


@pytest.mark.parametrize("kind", ["density", "ridgeline", "violin", "cdf"])
def test_column_with_one_or_two_distinct_values_is_drawn(kind):
    for values, fraction in (([5.0] * 30, "100%"), ([0.0] * 30 + [1.0] * 10, "75.0%")):
        figure = run_analysis({"x": values}, point_masses=sorted(set(values))).figure(kind)
        expected = {"cdf": "Cumulative probability", "density": "Share of rows"}.get(kind, fraction)
        assert expected in get_visible_strings(figure)


def test_group_config_sets_names_colors_and_title():
    style = {"title": "Art", "names": {"Adelie": "_Adélie $1 $2"}, "colors": {"Gentoo": "teal"}}
    figure = analyse_penguins(groups={"species": style | {"order": list(MASS_BY_SPECIES)}}).figure(
        palette=["red", "green", "blue"]
    )
    title, entries = read_legend(figure)
    assert (title, list(entries)) == ("Art", [r"_Adélie \$1 \$2", "Gentoo", "Chinstrap"])
    colors = [line.get_color() for line in find_artists(figure.axes[0], "curve")]
    assert colors == [line.get_color() for line in entries.values()]
    assert colors[:2] == ["#ff0000", "teal"]


@pytest.mark.parametrize(
    ("kind", "options"), [("ridgeline", {}), ("violin", {}), ("violin", {"horizontal": True})]
)
def test_overlapping_stem_labels_are_dropped_except_largest(kind, options):
    masses = {0: 10, 0.01: 30, 0.02: 400, 0.03: 20, 0.04: 40}
    x = np.append(np.repeat([*masses], [*masses.values()]), np.linspace(1, 30, 500))
    result = run_analysis({"x": x}, point_masses=[*masses], bandwidth=2)
    figure = result.figure(kind, **options)
    labels = {text.get_text(): text.xy for text in figure.axes[0].texts}
    assert 0.02 in labels["40.0%"] and len(labels) < 5
    assert "only the larger share is given" in result.caption(kind, **options)
    assert_print_ready(figure)


def test_stem_label_of_top_ridge_is_not_clipped():
    frame = {
        "x": [*np.resize(WAITING_TIMES, 3000), *[70.5] * 20],
        "g": [*np.arange(3000) // 75, *[0] * 20],
    }
    figure = run_analysis(frame, group="g", point_masses=[70.5], bandwidth=3).figure("ridgeline")
    assert "21.1%" in get_visible_strings(figure)
    assert_print_ready(figure)


def test_translation_ignores_case_except_for_uppercase_codes():
    words = {"density": "Dichte", "AT": "bei", "wait": "Pause", "de": "von"}
    frame = {"Wait": ZERO_INFLATED["x"], "g": np.tile(["DE", "FR"], 250)}
    result = run_analysis(frame, "Wait", group="g", point_masses=[0], bandwidth=1, words=words)
    assert {"Dichte", "Pause", "DE", "36.0% bei 0 (g: DE)"} <= {
        *get_visible_strings(result.figure())
    }
