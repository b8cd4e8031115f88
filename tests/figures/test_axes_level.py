"""Test drawing on an existing Axes."""

import matplotlib
import numpy as np
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

import kdelib

from datasets import WAITING_TIMES
from drawings import MASS_BY_SPECIES, PENGUINS, analyse_penguins, find_artists, get_ticks

pytestmark = pytest.mark.filterwarnings("ignore::kdelib.KdelibWarning")


@pytest.fixture
def ax():
    return Figure().subplots()


def test_plot_matches_figure(ax):
    options = {"fill": True, "marks": "median", "lines": {"x": 4000, "shade": "below"}}
    result = analyse_penguins(groups={})
    assert (
        kdelib.plot(PENGUINS, "body_mass_g", group="species", bandwidth="sj", ax=ax, **options)
        is ax
    )
    (expected,) = result.figure(**options).axes
    for actual_line, expected_line in zip(ax.lines, expected.lines, strict=True):
        assert np.array_equal(actual_line.get_xydata(), expected_line.get_xydata(), equal_nan=True)
        assert actual_line.get_color() == expected_line.get_color()
    assert [text.get_text() for text in ax.texts] == [text.get_text() for text in expected.texts]
    assert {text.get_text() for text in ax.get_legend().get_texts()} == {*MASS_BY_SPECIES}
    assert (ax.get_legend().get_title().get_text(), ax.get_xlabel()) == ("species", "body_mass_g")


def test_second_plot_uses_next_color_and_keeps_first_in_view(ax):
    ax.set_xlabel("Mine")
    kdelib.plot({"x": WAITING_TIMES}, "x", bandwidth=1, ax=ax)
    kdelib.kde(WAITING_TIMES + 100, bandwidth=9).plot(ax)
    cycle = matplotlib.rcParams["axes.prop_cycle"].by_key()["color"]
    assert [to_hex(line.get_color()) for line in find_artists(ax, "curve")] == list(
        map(to_hex, cycle[:2])
    )
    assert ax.get_xlim()[0] < 43 and ax.get_xlim()[1] > 196 and ax.get_ylim()[1] > 0.04
    assert ax.get_xlabel() == "Mine"


def test_plot_accepts_violins_and_rejects_facets(ax):
    kdelib.plot(PENGUINS, "body_mass_g", group="sex", by="species", kind="violin", ax=ax)
    assert {*get_ticks(ax.xaxis)} == {*MASS_BY_SPECIES}
    with pytest.raises(kdelib.KdelibError, match="needs 3 subplots"):
        kdelib.plot(PENGUINS, "body_mass_g", group="species", kind="facets", ax=ax)


def test_estimate_plot_draws_density_stems_and_periodic_ticks(ax):
    estimate = kdelib.kde(
        np.append(WAITING_TIMES, np.zeros(68)), bandwidth=20, period=360, point_masses=[0]
    )
    estimate.plot(ax, lw=3, label="Wind")
    (line,) = find_artists(ax, "curve")
    assert np.array_equal(line.get_data(), (estimate.x, estimate.density))
    assert (line.get_linewidth(), line.get_label()) == (3, "Wind")
    assert [text.get_text() for text in ax.texts] == ["20% at 0°"]
    assert get_ticks(ax.xaxis)["180°"] == 180


def test_fixed_limits_and_autoscaling_are_preserved(ax):
    ax.set_ylim(0, 1)
    kdelib.kde(WAITING_TIMES, bandwidth=2).plot(ax)
    ax.plot([500], [5])
    assert ax.get_xlim()[1] > 500 and ax.get_ylim() == (0, 1)
