"""The Kaplan-Meier estimate and its influence values, against their definitions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from kdelib import KdelibError
from kdelib.core.designs.kaplan_meier import ABOVE, BELOW, KaplanMeier

SEEDS = st.integers(0, 10_000)
CENSORED_SIDES = st.sampled_from([(), (BELOW,), (ABOVE,), (BELOW, ABOVE)])


def draw_rows(seed, censored_sides):
    """Return tied limits, sides and weights. With both sides, 4 separates their limits."""
    rng = np.random.default_rng(seed)
    limits = rng.integers(0, 9, 14).astype(float)
    sides = np.zeros(len(limits))
    for side in censored_sides:
        is_allowed = (side * (limits - 4) >= 0) | (len(censored_sides) == 1)
        sides[is_allowed & (rng.random(len(limits)) < 0.4)] = side
    return limits, sides, rng.uniform(0.5, 2, len(limits))


def test_censored_weight_moves_to_later_rows_but_not_to_an_equal_value():
    rows = KaplanMeier(np.array([2.0, 2, 1, 3, 4]), np.array([1, 0, 0, 0, 1]), np.ones(5))
    assert rows.order.tolist() == [2, 1, 0, 3, 4]
    assert rows.weights == approx([0.2, 0.2, 0, 0.3, 0.3])


@given(SEEDS, CENSORED_SIDES)
def test_estimate_is_self_consistent(seed, censored_sides):
    """The maximum-likelihood estimate is a fixed point of Turnbull's iteration."""
    rows = KaplanMeier(*draw_rows(seed, censored_sides))
    differences = rows.values - rows.values[:, None]
    sides = rows.sides[:, None]
    shares = np.where(sides, sides * differences >= 0, differences == 0) * rows.weights
    shares /= shares.sum(axis=1, keepdims=True)
    is_below = differences <= 0
    assert is_below @ (rows.leverages @ shares) == approx(is_below @ rows.weights)
    assert rows.impute_terms(np.sin(rows.values)) == approx(shares @ np.sin(rows.values))


@given(SEEDS, CENSORED_SIDES)
def test_influence_is_the_derivative_by_the_log_weight(seed, censored_sides):
    limits, sides, weights = draw_rows(seed, censored_sides)
    rows = KaplanMeier(limits, sides, weights)
    means = []
    for index in rows.order:
        changed = KaplanMeier(limits, sides, weights * (1 + 1e-6 * (np.arange(14) == index)))
        means.append(changed.weights @ np.sin(changed.values))
    derivatives = (np.array(means) - rows.weights @ np.sin(rows.values)) / 1e-6
    assert rows.compute_influence(np.sin) == approx(derivatives, abs=1e-5)


@given(SEEDS, CENSORED_SIDES)
def test_bin_influence_sums_the_influence_on_each_indicator(seed, censored_sides):
    rows = KaplanMeier(*draw_rows(seed, censored_sides))
    edges = np.array([0, 2, 2.5, 5, 8, 20])
    bins = edges.searchsorted(rows.values, "right")
    units = np.arange(14) % 3
    expected = [
        np.bincount(units, rows.compute_influence(lambda _, index=index: 1.0 * (bins == index)))
        for index in range(7)
    ]
    assert rows.sum_bin_influence(bins, units, (7, 3)) == approx(np.array(expected), abs=1e-12)


def test_overlapping_limits_raise():
    with pytest.raises(KdelibError, match="limits <5 and >3 overlap"):
        KaplanMeier(np.array([5.0, 3, 4]), np.array([BELOW, ABOVE, 0]), np.ones(3))
