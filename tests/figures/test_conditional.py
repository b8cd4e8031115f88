"""Each group's share along x, and its limits."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

from kdelib import KdelibError

from drawings import find_artists, get_vertices, get_visible_strings, run_analysis


def simulate_outcomes(n, seed=0):
    """Return rows whose group is "a" with probability expit(2x - 1)."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, n).round(2)
    is_a = rng.random(n) < special.expit(2 * x - 1)
    return pd.DataFrame({"x": x, "g": np.where(is_a, "a", "b")}).sort_values("g")


def analyse_outcomes(frame, **options):
    return run_analysis(frame, group="g", **{"bandwidth": 0.4} | options)


def compute_shares(frame, **options):
    result = analyse_outcomes(frame, **options)
    return result.plot_statistics.compute_shares(result.curves, (-2, 2))


def compute_band_widths(frame, **options):
    lower, upper = compute_shares(frame, **options).compute_limits(0.95, is_simultaneous=False)
    return (upper - lower)[0]


def test_lines_equal_a_direct_local_logistic_fit():
    frame = simulate_outcomes(2000)
    (ax,) = analyse_outcomes(frame).figure("conditional", fill=False).axes
    first, second = find_artists(ax, "curve")
    assert first.get_ydata() + second.get_ydata() == pytest.approx(1)
    signs = np.where(frame.g == "a", 1, -1)
    for x, share in first.get_xydata()[::40]:
        u = (frame.x.to_numpy() - x) / 0.4

        def compute_loss(beta, u=u):
            return -np.exp(-u * u / 2) @ special.log_expit(signs * (beta[0] + beta[1] * u))

        intercept = optimize.minimize(compute_loss, [0, 0]).x[0]
        assert share == pytest.approx(special.expit(intercept), abs=0.003)


@pytest.mark.parametrize("weight_type", ["frequency", "sampling"])
def test_shares_follow_the_groups_total_weights(weight_type):
    x = np.linspace(-2, 2, 100)
    frame = {"x": np.tile(x, 3), "g": np.repeat(list("abc"), 100), "w": np.repeat([1, 2, 5], 100)}
    shares = compute_shares(frame, weights="w", weight_type=weight_type).shares
    assert shares[:, 80] == pytest.approx([1 / 8, 2 / 8, 5 / 8])


def test_stacked_areas_are_named_and_omit_a_range_with_few_rows():
    x = np.concatenate([np.linspace(0, 1, 100), [2, 2.1], np.linspace(3, 4, 100)])
    result = analyse_outcomes({"x": x, "g": np.resize(["left", "right"], 202)}, bandwidth=0.2)
    figure = result.figure("conditional", legend="none")
    for area in find_artists(figure.axes[0], "share"):
        area_x = get_vertices(area)[0]
        assert (area_x.min(), area_x.max()) == (0, 4)
        assert not ((area_x > 1.2) & (area_x < 2.8)).any()
    assert {"left", "right", "100%"} <= set(get_visible_strings(figure))
    assert "fewer than 10 rows lie within one bandwidth" in result.caption("conditional")


def test_too_few_rows_are_rejected():
    with pytest.raises(KdelibError, match="needs 5 rows within one bandwidth"):
        analyse_outcomes({"x": [1, 2, 3, 4], "g": list("abab")}).figure("conditional")


def test_limits_have_the_width_of_the_local_quadratic_standard_error():
    # The kernel (3 - u²) φ(u) / 2 has the roughness 27 / (32 √π).
    expected_se = np.sqrt(0.25 * 27 / (32 * np.sqrt(np.pi)) / (20_000 / 4 * 0.4))
    width_at_even_odds = compute_band_widths(simulate_outcomes(20_000))[100]
    assert width_at_even_odds == pytest.approx(2 * 1.96 * expected_se, rel=0.05)


def test_copies_within_clusters_do_not_narrow_the_limits():
    frame = simulate_outcomes(400).assign(unit=np.arange(400))
    copies = pd.concat([frame] * 9)
    widths = compute_band_widths(frame)[60:140].mean()
    assert compute_band_widths(copies)[60:140].mean() < 0.4 * widths
    clustered_widths = compute_band_widths(copies, cluster="unit")[60:140].mean()
    assert clustered_widths == pytest.approx(widths, rel=0.2)


def test_the_band_covers_the_true_share_but_a_series_has_none():
    frame = simulate_outcomes(1000)
    (ax,) = analyse_outcomes(frame, band=True).figure("conditional").axes
    (path,) = find_artists(ax, "band")[0].get_paths()
    x = np.linspace(-1.9, 1.9, 50)
    assert path.contains_points(np.column_stack([x, special.expit(2 * x - 1)])).all()
    series = analyse_outcomes(frame, band=True, autocorrelated=True)
    assert not find_artists(series.figure("conditional").axes[0], "band")
    assert "have no confidence bands" in series.caption("conditional")


def test_periodic_shares_join_at_the_ends_of_the_period():
    frame = simulate_outcomes(500)
    result = analyse_outcomes(frame, period=4, bounds=[-2, 2])
    shares = result.plot_statistics.compute_shares(result.curves, (-2, 2)).shares
    assert shares[:, 0] == pytest.approx(shares[:, -1])
