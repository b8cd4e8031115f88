"""The asinh scale: its density, its default cofactor, its ticks and its prose."""

import numpy as np
import pytest
from scipy.stats import norm

import kdelib
from kdelib.errors import KdelibError

from drawings import run_analysis

NOISE = 100 * norm.ppf(np.arange(0.5, 400) / 400)
SIGNAL = 10_000 * np.exp(NOISE / 200)
VALUES = np.concatenate([NOISE, SIGNAL])


def choose_cofactor(values, **options):
    return kdelib.kde(values, "gaussian", 1, [0], transform="asinh", **options).cofactor


def test_density_equals_the_direct_sum():
    x = np.array([-300, 0, 40, 9000])
    estimate = kdelib.kde(VALUES, "gaussian", 0.2, x, transform="asinh", cofactor=150)
    kernels = norm(np.arcsinh(VALUES[:, None] / 150), 0.2)
    y = np.arcsinh(x / 150)
    assert estimate.density == pytest.approx(kernels.pdf(y).mean(axis=0) / np.hypot(x, 150))
    assert estimate.cdf == pytest.approx(kernels.cdf(y).mean(axis=0))


@pytest.mark.filterwarnings("ignore:.*mass lies below 0")
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (VALUES, 200),
        (-VALUES, 200),
        (VALUES / 1e6, 200e-6),
        (SIGNAL, 4400),
        ([-1e9, *SIGNAL], 4400),
        ([0, 0, 0], 1),
    ],
)
def test_default_cofactor_covers_the_noise_around_zero(values, expected):
    assert choose_cofactor(values) == expected


def test_default_cofactor_counts_frequency_weights():
    weights = np.where(VALUES < -100, 5, 1)
    actual = choose_cofactor(VALUES, weights=weights, weight_type="frequency")
    assert actual == choose_cofactor(VALUES.repeat(weights)) > 300


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cofactor": 5}, "only to the asinh"),
        ({"transform": "asinh", "cofactor": 0}, "not a valid cofactor"),
        ({"transform": "asinh", "cofactor": 5, "period": 7}, "period cannot go with the asinh"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(KdelibError, match=message):
        kdelib.kde(VALUES, **options)
    with pytest.raises(KdelibError, match=message):
        run_analysis({"x": VALUES}, **options)


def test_figure_has_decade_ticks_and_the_prose_gives_the_cofactor():
    result = run_analysis({"x": VALUES}, transform="asinh")
    ax = result.figure(dpi=50).axes[0]
    assert ax.get_xticks().tolist() == [-100, 0, 100, 1000, 10_000]
    assert ax.xaxis.get_transform().transform([200]) == pytest.approx(np.arcsinh(1))
    assert "inverse hyperbolic sine (cofactor 200) of the variable" in result.methods
    assert ax.get_ylabel() == "Density per unit of asinh(x/200)"


def test_auto_keeps_positive_values_above_zero():
    values = np.random.default_rng(0).exponential(size=500)
    estimate = kdelib.kde(values, transform="asinh", cofactor=1, x=[-0.01, 0.2])
    assert estimate.density == pytest.approx([0, np.mean(values < 0.4) / 0.4], abs=0.05)


@pytest.mark.parametrize(("signal_factor", "is_suggested"), [(5, True), (0.1, False)])
def test_asinh_is_suggested_for_a_wide_range_with_negative_values(signal_factor, is_suggested):
    notes = run_analysis({"x": np.append(NOISE, signal_factor * SIGNAL)}, bandwidth=500).notes
    assert (
        any("2 orders of magnitude; try transform: asinh" in note for note in notes) == is_suggested
    )
