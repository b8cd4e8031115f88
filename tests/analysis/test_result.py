"""A result keeps its fits: it computes each part on first use, and only once."""

import pickle
from unittest.mock import Mock

import numpy as np
import pytest
from matplotlib.figure import Figure

import kdelib
from kdelib.analysis import curves, plot_statistics
from kdelib.core.estimators.density import MixedDistribution
from kdelib.core.preprocessing import point_masses

from datasets import WAITING_TIMES, geyser

pytestmark = pytest.mark.filterwarnings("ignore::kdelib.KdelibWarning")


@pytest.fixture
def spy_on(monkeypatch):
    def replace_with_spy(module, name):
        spy = Mock(wraps=getattr(module, name))
        monkeypatch.setattr(module, name, spy)
        return spy

    return replace_with_spy


def test_hdr_mark_and_comparisons_reuse_the_fits(spy_on):
    fit = spy_on(curves, "fit_groups")
    detect = spy_on(point_masses, "find_point_masses")
    compute_hdr = spy_on(curves, "compute_highest_density_region")
    result = kdelib.analyse(geyser, "waiting", group="kind", compare={})
    result.figure(marks=["hdr"])
    result.caption(marks=["hdr"])
    assert (fit.call_count, detect.call_count, compute_hdr.call_count) == (1, 1, 2)


@pytest.mark.slow
def test_caption_reuses_the_mode_map_of_the_figure(spy_on):
    compute_map = spy_on(plot_statistics, "compute_sizer_map")
    result = kdelib.analyse({"x": WAITING_TIMES[:40]}, "x")
    result.figure("modes")
    result.caption("modes")
    assert compute_map.call_count == 1


def test_plot_computes_no_cdf_and_no_modes(monkeypatch):
    monkeypatch.setattr(MixedDistribution, "compute_cdf", Mock(side_effect=AssertionError))
    monkeypatch.setattr(curves, "Peaks", Mock(side_effect=AssertionError))
    assert kdelib.plot(geyser, "waiting", bandwidth=3, ax=Figure().subplots()).lines


@pytest.mark.parametrize("estimate", ["auto", {"kernel": "gaussian"}, {"kernel": "biweight"}])
@pytest.mark.parametrize("options", [{"transform": "log", "point_masses": [0]}, {"period": 2}])
def test_curves_are_saved_without_rows_and_restored_exactly(estimate, options):
    values = np.append(np.random.default_rng(0).gamma(3, size=60_000), np.zeros(5000))
    result = kdelib.analyse({"x": values}, "x", estimates=estimate, **options)
    saved = pickle.dumps(result.estimates[0].replace_samples({}))
    assert len(saved) < values.nbytes / 2
    (restored,) = pickle.loads(saved).replace_samples(result.groups.samples).estimated.values()
    (expected,) = result.curves
    assert restored.get_hdr(0.9) == expected.get_hdr(0.9)
    assert restored.peaks == expected.peaks
