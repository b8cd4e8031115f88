"""Captions describe the data and methods that were used, in publishable prose."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from kdelib.notes import RoundingSmoothed, TransformSelected

from datasets import WAITING_TIMES
from drawings import analyse_penguins, draw_panels, run_analysis


def test_caption_reports_the_values_used(project):
    frame = {"x": [*WAITING_TIMES, np.nan], "w": np.resize([1.0, 2.0], 273)}
    project.build_results(
        data=project.write_data(
            frame, weights="w", weight_type="sampling", bounds=[0, None], label="*a* <b>"
        ),
        estimates={"kernel": "biweight", "bandwidth": "sj", "adjust": 2},
        band={"level": 0.9},
        figures={"kind": "density", "formats": "svg"},
    )
    caption = (project.results_directory / "figures/density.caption.md").read_text()
    h = pd.read_csv(project.results_directory / "summary.csv").h[0]
    for phrase in (
        r"\*a\* \<b\>",
        "n = 272, after leaving out 1 row with a missing value",
        f"Biweight kernel with bandwidth {h:.4g} (by the Sheather-Jones method, times 2)",
        "sampling weights (effective n = 244.8)",
        "reflected at 0",
        "90% simultaneous",
        "too large for the band",
    ):
        assert phrase in caption
    assert "csv" not in caption and "sj" not in caption and caption.count("missing") == 1


def test_selector_abbreviation_is_explained():
    caption = run_analysis({"x": WAITING_TIMES}, bandwidth=["sj", 2]).caption()
    assert "2.497 (by the Sheather-Jones method, sj) and 2" in caption


def test_caption_states_the_row_filter_and_excluded_row_count():
    caption = analyse_penguins(where={"island": "Biscoe"}).caption("violin")
    assert "Only rows where island is Biscoe are used, which leaves out 170." in caption
    assert "n = 163 (44 for Adelie and 119 for Gentoo)" in caption


def build_result_with_choices(*choices, **options):
    """Return a result in which only the Gentoo curve has the automatic `choices`."""
    result = analyse_penguins(bandwidth=None, **options)
    (curves,) = result.estimates
    for key, curve in curves.estimated.items():
        group_choices = choices if key.group == "Gentoo" else ()
        curve.fit = replace(curve.fit, choices=group_choices, scale=result.groups.scale)
    return result


def test_automatic_adjustments_are_stated_once():
    rng = np.random.default_rng(0)
    x = rng.lognormal(1, 1.2, 4000) * (rng.random(4000) < 0.9)
    caption = run_analysis(
        {"x": x, "g": np.tile([0, 1], 2000)}, group="g", point_masses=[0]
    ).caption()
    assert caption.endswith(
        "The smoothing allows for a long tail, a bound at 0 and a point mass at 0."
    )
    assert "not on the density's scale" in caption and "(2,000 for g = 0 and" in caption
    assert "allows for rounding" in run_analysis({"x": np.round(rng.normal(0, 3, 4000))}).caption()


def test_composite_caption_describes_panels_in_order():
    results = {
        "all": build_result_with_choices(RoundingSmoothed(50), label="Preis (US$)"),
        "few": build_result_with_choices(
            TransformSelected("logarithmic"), where={"island": "Biscoe"}
        ),
    }
    panels = ["all", {"analysis": "few", "rug": False}, "all"]
    assert draw_panels(results, panels)[1] == (
        "(a) Distribution of Preis (US$) by species. The rug marks the data, with taller ticks "
        "where there is more of it (also in c). "
        "Data: n = 333 (146 for Adelie, 119 for Gentoo and 68 for Chinstrap). "
        "The independent units are the 333 rows. "
        "(b) Distribution of body_mass_g by species. Only rows where island is Biscoe are used, "
        "which leaves out 170. Data: n = 163 (44 for Adelie and 119 for Gentoo). "
        "The independent units are the 163 rows. "
        "(c) Distribution of Preis (US$) by species. Data as in (a). "
        "All panels: Each group's curve has area 1. Curves are kernel density estimates whose "
        "smoothing was chosen from the data. "
        "The smoothing allows for rounding (a, c) and a long tail (b)."
    )


def test_notes_that_differ_only_in_their_numbers_are_given_once():
    caption = analyse_penguins(bandwidth=1000, band=True).caption()
    assert caption.count("too large for the band") == 1
    assert caption.endswith("; likewise for Gentoo and Chinstrap.")


def test_a_kind_without_bands_omits_their_caveats():
    assert "the band" not in analyse_penguins(bandwidth=1000, band=True).caption("violin")


def test_labeled_point_mass_is_not_counted_as_excluded():
    result = run_analysis(
        {"x": [*WAITING_TIMES, *[0] * 68]}, transform="log", point_masses=[0], bandwidth=0.05
    )
    assert [text.get_text() for text in result.figure().axes[0].texts] == ["20.0% at 0"]
    assert "leaves out" not in result.caption() and "Stems" not in result.caption()
    assert "leaves out 20% of" in result.caption("cdf")
    assert f"leaves out {100 * np.sum(WAITING_TIMES > 80.5) / 340:.0f}% of" in result.caption(
        x={"max": 80.5}
    )


@pytest.mark.parametrize("kind", ["density", "ridgeline", "difference"])
def test_caption_states_the_limitation_of_a_band(kind):
    caption = analyse_penguins(band=True, compare={}).caption(kind)
    assert "Features much narrower than the smoothing can escape it." in caption


def test_far_outlier_is_reported_and_does_not_extend_the_axis():
    result = run_analysis({"x": [*WAITING_TIMES, 9999]}, bandwidth=2)
    assert np.allclose(result.figure().axes[0].get_xlim(), (38, 101), atol=4)
    assert "leaves out 0.37% of the data, which runs from 43 to 9999" in result.caption("cdf")


def test_a_group_without_a_curve_is_named():
    result = run_analysis(
        {"x": [*WAITING_TIMES, 70], "g": ["many"] * 272 + ["lone"]}, group="g", bandwidth="sj"
    )
    caption = result.caption()
    assert "Data: n = 272 (272 for many)." in caption
    assert caption.endswith("No density could be estimated for lone (n = 1).")
    assert "n = 273 (272 for many and 1 for lone)" in result.caption("violin")
    assert "no spread" in result.notes[0] and "no spread" not in caption


def test_diagnostics_are_left_to_the_notes():
    result = run_analysis({"x": np.geomspace(1, 3e5, 200), "g": ["a", "A"] * 100}, group="g")
    for phrase in ("orders of magnitude", "letter case"):
        assert phrase in "".join(result.notes)
        assert phrase not in result.caption() + result.methods


def test_methods_state_the_caveats_of_the_captions():
    frame = {"x": [*WAITING_TIMES, 70, 75], "g": ["a", "b"] * 136 + ["*c*"] * 2}
    result = run_analysis(frame, group="g", bandwidth=20, band=True, compare={})
    captions = result.caption() + result.caption("difference")
    for sentence in (
        "Features much narrower than the smoothing can escape it.",
        "times that of the Sheather-Jones method, too large for the band to hold its level",
        "The comparisons leave out *c*, with an effective n below 5.",
    ):
        assert sentence in captions
        assert sentence.replace("*", r"\*") in result.methods


def test_the_scale_of_a_mode_is_stated_under_a_transform():
    result = run_analysis({"x": WAITING_TIMES}, transform="log")
    for text in (result.caption(marks=["modes"]), result.methods):
        assert "Modes are peaks of the density of the natural logarithm" in text


def test_difference_caption_reports_overlap_and_p_value():
    result = analyse_penguins(compare={"reference": "Adelie"})
    pair = result.comparison_results.pairs[1]
    expected = f"overlap {pair.overlap:.2f} ({pair.overlap_lower:.2f} to {pair.overlap_upper:.2f})"
    assert f"{expected}, test of equality p = {pair.p_adjusted:#.2g}" in result.caption(
        "difference"
    )


def test_configured_caption_replaces_the_generated_one():
    assert analyse_penguins().caption(caption="Mine.") == "Mine."


@pytest.mark.parametrize(
    ("kernel", "unit"),
    [
        ("gaussian", "the Gaussian kernel's standard deviation"),
        ("exponential", "the exponential kernel's scale"),
        ("biweight", "a compact kernel's half-width"),
    ],
)
def test_caption_defines_the_bandwidth(kernel, unit):
    assert (
        f"The bandwidth is {unit}."
        in run_analysis({"x": WAITING_TIMES}, kernel=kernel, bandwidth=3).caption()
    )


@pytest.mark.parametrize(
    ("band_type", "coverage"),
    [("simultaneous", "along its whole curve at once"), ("pointwise", "at each point taken alone")],
)
def test_caption_states_the_band_coverage(band_type, coverage):
    caption = run_analysis({"x": WAITING_TIMES}, bandwidth=3, band={"type": band_type}).caption()
    assert f"95% {band_type} confidence band: it covers the true density {coverage}." in caption


@pytest.mark.parametrize("side", ["below", "above"])
def test_cdf_caption_names_the_shaded_side_of_a_line(side):
    result = run_analysis({"x": WAITING_TIMES}, bandwidth=3)
    lines = [{"x": 70, "shade": side}]
    assert f"the share of the data {side} it." in result.caption("cdf", lines=lines)
    (ax,) = result.figure("cdf", lines=lines).axes
    (shade,) = ax.patches
    lower, upper = ax.get_xlim()
    expected = [lower, 70] if side == "below" else [70, upper]
    assert sorted(shade.get_bbox().intervalx) == pytest.approx(expected)


def test_very_long_tail_is_truncated_so_the_curve_is_visible():
    x = np.random.default_rng(0).lognormal(0, 3.5, 200)
    result = run_analysis({"x": x})
    (ax,) = result.figure().axes
    caption = result.caption()
    upper = ax.get_xlim()[1]
    positions, heights = ax.lines[0].get_data()
    assert np.quantile(x, 0.89) < upper < np.quantile(x, 0.95)
    assert np.interp(upper / 10, positions, heights) > 0.05 * ax.get_ylim()[1]
    assert f"leaves out {100 * np.mean(x > upper):.2g}% of the data" in caption
    assert f"the highest reaches {float(f'{heights.max():.2g}'):g}." in caption
    axis_options = {"x": {"max": 1e4}, "y": {"max": 50}}
    (ax,) = result.figure(**axis_options).axes
    assert (ax.get_xlim()[1], ax.get_ylim()[1]) == (1e4, 50)


@pytest.mark.parametrize(
    ("p", "expected"),
    [(0.0496, "p = 0.0496"), (0.0096, "p = 0.0096"), (0.3, "p = 0.30"), (9e-4, "p < 0.001")],
)
def test_caption_and_values_format_a_p_value_alike(p, expected):
    result = analyse_penguins(compare={"reference": "Adelie"})
    pairs = result.comparison_results.pairs
    pairs[0] = replace(pairs[0], p_adjusted=p)
    assert f"{expected} " in result.caption("difference")
    assert result.values["gentoo-vs-adelie-p_adjusted-stated"] == expected


def test_no_reflection_is_claimed_at_zero_on_a_log_scale():
    result = run_analysis({"x": WAITING_TIMES}, bandwidth=0.1, transform="log", bounds=[0, 100])
    for text in (result.caption(), result.methods):
        assert "The kernels were reflected at 100." in text


def test_a_group_has_one_display_name():
    result = analyse_penguins(words={"Adelie": "Adélie"}, compare={"reference": "Adelie"})
    assert "146 for Adélie" in result.caption()
    assert "compared with Adélie." in result.methods
    assert result.values["adelie-name"] == "Adélie"
