"""Tests of the detection of discrete data, and of its shares, modes and quantiles."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import kdelib

from datasets import WAITING_TIMES, compute_normal_quantiles

PROBABILITIES = (np.arange(2000) + 0.5) / 2000
PARTY_SIZES = np.arange(1, 7).repeat([4, 156, 38, 37, 5, 4])
SCHOOLING_COUNTS = [8, 2, 6, 10, 9, 10, 33, 20, 66, 65, 102, 108, 1055, 205, 297, 115, 387, 82, 233]
DISCRETE_SAMPLES = {
    "party sizes": PARTY_SIZES,
    "a rating scale in a small sample": np.arange(1, 6).repeat([2, 3, 4, 4, 2]),
    "a rating scale from 0 to 10": np.arange(11).repeat(20),
    "small counts": stats.poisson.ppf(PROBABILITIES, 6),
    "doses": np.repeat([0, 0.5, 1, 5, 25, 100], 8),
    "ten uneven values": np.geomspace(0.0014, 0.45, 10).repeat(np.arange(1, 11) * 20),
    "posterior draws of an integer": np.arange(4).repeat([60, 287, 56, 197]),
    "years of schooling": np.arange(19).repeat(SCHOOLING_COUNTS),
    "a few uneven values": np.random.default_rng(1).random(25).repeat(40),
    "years with jumps": np.arange(1990, 2015).repeat(np.where(np.arange(25) % 11 == 3, 400, 40)),
}
CONTINUOUS_SAMPLES = {
    "whole minutes": WAITING_TIMES,
    "heights in inches": (66 + 3 * compute_normal_quantiles(500)).round(),
    "few rows": np.array([1, 2, 2, 3, 4, 4, 6]),
    "long-tailed counts": stats.geom.ppf(PROBABILITIES, 0.15),
    "hours of the day": (13 + 3 * compute_normal_quantiles(5000)).round() % 24,
    "float noise": np.repeat([0.1, 0.2, 0.3, 0.1 + 0.2, 0.4, 0.5], 10),
}


@pytest.mark.parametrize("unit_factor", [1, 2.54])
@pytest.mark.parametrize("name", DISCRETE_SAMPLES)
def test_discrete_data_is_reported_as_shares(name, unit_factor):
    values = DISCRETE_SAMPLES[name] * unit_factor
    distinct, counts = np.unique(values, return_counts=True)
    estimate = kdelib.kde(values, x=distinct)
    assert estimate.point_masses == approx(dict(zip(distinct, counts / len(values), strict=True)))
    assert estimate.cdf == approx(counts.cumsum() / len(values))
    assert (estimate.h, estimate.density.max(), estimate.notes) == (0, 0, [])


@pytest.mark.parametrize("name", CONTINUOUS_SAMPLES)
def test_rounded_measurements_are_smoothed(name):
    assert kdelib.kde(CONTINUOUS_SAMPLES[name]).h > 0


def test_mode_and_quantiles_of_discrete_data_are_values():
    estimate = kdelib.kde(PARTY_SIZES)
    assert estimate.modes.tolist() == [2]
    assert estimate.quantile([0.01, 0.5, 0.75, 0.9]).tolist() == [1, 2, 3, 4]
    assert estimate.hdr(0.75) == [(2, 2), (3, 3)]


def test_only_significant_peaks_of_shares_are_modes():
    (curve,) = kdelib.analyse({"x": DISCRETE_SAMPLES["years of schooling"]}, "x").curves
    assert list(curve.modes) == [12, 14, 16, 18]
    assert curve.modes[12] == approx(1055 / sum(SCHOOLING_COUNTS))
    assert list(curve.peaks.ripples) == [0, 3, 6, 8]


def test_peaks_of_periodic_shares_wrap_around():
    weekdays = np.arange(7).repeat([90, 40, 20, 50, 20, 60, 80])
    assert kdelib.kde(weekdays).modes.tolist() == [0, 3, 6]
    assert kdelib.kde(weekdays, period=7).modes.tolist() == [0, 3]


def test_rating_scale_from_bound_to_bound_has_its_shares():
    ratings = np.arange(1, 6).repeat([20, 25, 15, 20, 20])
    assert kdelib.kde(ratings, x=[1, 4, 5], bounds=(1, 5)).cdf == approx([0.2, 0.8, 1])


@pytest.mark.filterwarnings("ignore::kdelib.KdelibWarning")
def test_all_groups_get_one_decision():
    frame = {"x": [*PARTY_SIZES, 2, 3, 5], "g": ["large"] * len(PARTY_SIZES) + ["small"] * 3}
    _, small = kdelib.analyse(frame, "x", group="g").curves
    assert small.point_masses == approx({2: 1 / 3, 3: 1 / 3, 5: 1 / 3})
    frame = {"x": [*PARTY_SIZES % 5 + 70, *WAITING_TIMES]}
    frame["g"] = ["few"] * len(PARTY_SIZES) + ["many"] * len(WAITING_TIMES)
    assert not any(curve.fit.is_discrete for curve in kdelib.analyse(frame, "x", group="g").curves)


def test_shares_are_weighted():
    weights = np.where(PARTY_SIZES == 1, 60.0, 1)
    estimate = kdelib.kde(PARTY_SIZES, weights=weights, weight_type="sampling")
    assert (estimate.point_masses[1], len(estimate.point_masses)) == (approx(0.5), 6)


@pytest.mark.filterwarnings("ignore::kdelib.KdelibWarning")
def test_discrete_option_overrides_the_decision():
    assert kdelib.kde(PARTY_SIZES, discrete=False).h > 0
    assert kdelib.kde(PARTY_SIZES, bandwidth="sj").h > 0
    assert kdelib.kde([1.5, 2.5], "gaussian", discrete=True).point_masses == {1.5: 0.5, 2.5: 0.5}
    (curve,) = kdelib.analyse({"x": WAITING_TIMES}, "x", discrete=True).curves
    assert curve.point_masses[78] == approx(15 / 272)


@pytest.mark.parametrize(
    ("discrete", "message"), [(True, "1,000 distinct values"), ("yes", "True, False or None")]
)
def test_invalid_discrete_option_is_rejected(discrete, message):
    with pytest.raises(kdelib.KdelibError, match=message):
        kdelib.kde(np.arange(1001), discrete=discrete)
