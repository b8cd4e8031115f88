"""The functions on one sample: agreement with other libraries, and the `Estimate` interface."""

import subprocess
import sys

import numpy as np
import pytest
from KDEpy import NaiveKDE
from matplotlib.figure import Figure
from scipy.stats import gaussian_kde
from seaborn import kdeplot
from sklearn.neighbors import KernelDensity
from statsmodels.nonparametric.kde import KDEUnivariate

import kdelib
from kdelib.core.kernels import KERNELS

from datasets import WAITING_TIMES, geyser

X = np.arange(40.25, 100, 1.5)
H = 3.0


def approximate_density(kernel, x=X):
    return pytest.approx(kdelib.kde(WAITING_TIMES, kernel, H, x).density, abs=1e-9)


@pytest.mark.parametrize("kernel", KERNELS)
def test_kdepy_bandwidth_is_the_kernel_sd(kernel):
    library_kernel = {"epanechnikov": "epa", "uniform": "box", "triangular": "tri"}.get(
        kernel, kernel
    )
    assert NaiveKDE(library_kernel, bw=H * KERNELS[kernel].sd).fit(WAITING_TIMES).evaluate(
        X
    ) == approximate_density(kernel)


@pytest.mark.parametrize(
    ("kernel", "library_kernel"),
    [
        ("gaussian", "gau"),
        ("epanechnikov", "epa"),
        ("biweight", "biw"),
        ("uniform", "uni"),
        ("triangular", "tri"),
        ("triweight", "triw"),
        ("cosine", "cos"),
    ],
)
def test_statsmodels_bandwidth_is_h(kernel, library_kernel):
    model = KDEUnivariate(WAITING_TIMES).fit(kernel=library_kernel, bw=H, fft=False)
    assert model.density == approximate_density(kernel, model.support)


@pytest.mark.parametrize(
    ("kernel", "library_kernel"),
    [
        ("gaussian", "gaussian"),
        ("epanechnikov", "epanechnikov"),
        ("uniform", "tophat"),
        ("triangular", "linear"),
        ("cosine", "cosine"),
        ("exponential", "exponential"),
    ],
)
def test_scikit_learn_bandwidth_is_h(kernel, library_kernel):
    model = KernelDensity(kernel=library_kernel, bandwidth=H).fit(WAITING_TIMES[:, None])
    assert np.exp(model.score_samples(X[:, None])) == approximate_density(kernel)


def test_scipy_and_seaborn_bandwidth_is_a_multiple_of_the_sd():
    factor = H / WAITING_TIMES.std(ddof=1)
    assert gaussian_kde(WAITING_TIMES, factor)(X) == approximate_density("gaussian")
    x, density = (
        kdeplot(WAITING_TIMES, bw_method=factor, ax=Figure().subplots()).lines[0].get_data()
    )
    assert density == approximate_density("gaussian", x)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": "gausian"}, "Did you mean 'gaussian'"),
        ({"kernel": "normal"}, "Did you mean 'gaussian'"),
        ({"bandwidth": "silvermann"}, "Did you mean 'silverman'"),
        *(({"bandwidth": value}, "above 0") for value in (0, -1, np.nan, np.inf, True)),
        ({"adjust": 0}, "adjust"),
        ({"kernel": "auto", "bandwidth": 2}, "chooses its own"),
        ({"weights": WAITING_TIMES}, "need a weight_type"),
        ({"point_masses": [np.nan]}, "point_masses must be finite"),
        ({"x": [1, np.nan]}, "finite"),
    ],
)
def test_invalid_options_raise(options, message):
    with pytest.raises(kdelib.KdelibError, match=message):
        kdelib.kde(WAITING_TIMES, **options)


def test_default_is_auto_and_a_named_kernel_defaults_to_sj():
    assert kdelib.kde(WAITING_TIMES).kernel == kdelib.kde(WAITING_TIMES, "AUTO").kernel == "auto"
    expected_h = kdelib.select_bandwidth(WAITING_TIMES, "SJ") / 2
    for options in ({"kernel": "gaussian"}, {"bandwidth": "sj"}):
        estimate = kdelib.kde(WAITING_TIMES, adjust=0.5, **options)
        assert (estimate.kernel, estimate.h) == ("gaussian", expected_h)


def test_modifying_x_does_not_affect_lazy_attributes():
    edited = kdelib.kde(WAITING_TIMES, bandwidth=2)
    unedited = kdelib.kde(WAITING_TIMES, bandwidth=2)
    edited.x *= 60
    assert edited.to_frame(band=True).equals(unedited.to_frame(band=True))
    assert edited.mass == unedited.mass


@pytest.mark.parametrize("kernel", ["auto", "gaussian", "uniform"])
def test_quantiles_invert_the_cdf(kernel):
    probabilities = [1e-4, 0.1, 0.5, 0.99]
    estimate = kdelib.kde(WAITING_TIMES, kernel)
    assert kdelib.kde(
        WAITING_TIMES, kernel, x=estimate.quantile(probabilities)
    ).cdf == pytest.approx(probabilities, rel=1e-8)
    with pytest.raises(kdelib.KdelibError, match="below 1"):
        estimate.quantile(90)


@pytest.mark.parametrize("kernel", ["auto", "gaussian"])
def test_hdr_has_its_probability_and_equal_density_at_its_endpoints(kernel):
    intervals = kdelib.kde(WAITING_TIMES, kernel).hdr(0.8)
    endpoint_estimate = kdelib.kde(WAITING_TIMES, kernel, x=np.ravel(intervals))
    assert len(intervals) == 2
    assert np.diff(endpoint_estimate.cdf)[::2].sum() == pytest.approx(0.8, abs=1e-3)
    assert endpoint_estimate.density == pytest.approx([endpoint_estimate.density[0]] * 4, rel=2e-3)


def test_point_masses_count_in_quantiles_and_regions():
    with pytest.warns(kdelib.KdelibWarning, match="60% at 0"):
        estimate = kdelib.kde([0, 0, 0, 10, 10], "uniform", 1, point_masses=[0])
    assert estimate.quantile([0.3, 0.6, 0.9]) == pytest.approx([0, 0, 10.5])
    assert estimate.hdr(0.5) == [(0, 0)]
    assert np.ravel(estimate.hdr(0.99)) == pytest.approx([0, 0, 9, 11], abs=0.01)


def test_point_mass_of_nearly_all_rows_is_not_rounded_to_100_percent():
    with pytest.warns(kdelib.KdelibWarning, match=r"\(99\.97% at 0\)"):
        kdelib.kde([0] * 9997 + [5, 6, 7], "gaussian", 1, point_masses=[0])


def test_sample_copies_its_input():
    values = WAITING_TIMES.copy()
    sample = kdelib.Sample(values)
    assert np.array_equal(values, WAITING_TIMES)
    values[:] = 0
    assert kdelib.kde(sample, bandwidth=H, x=X).density == approximate_density("gaussian")


def test_to_frame_equals_the_workflow_table(project):
    project.build_results(band={})
    estimate = kdelib.kde(WAITING_TIMES, bandwidth=2)
    assert estimate.to_frame(band=True).equals(project.read_table("densities/gaussian_2.csv"))


def test_plot_draws_on_the_given_axes():
    estimate = kdelib.kde(geyser.waiting)
    ax = Figure().subplots()
    assert estimate.plot(ax=ax, band=estimate.band(), color="red") is ax
    assert np.array_equal(ax.lines[0].get_data(), (estimate.x, estimate.density))
    assert (ax.lines[0].get_color(), ax.get_xlabel(), len(ax.collections)) == ("red", "waiting", 1)


def test_the_library_imports_only_numpy():
    program = "import sys, kdelib; kdelib.kde([1, 2, 4]).band(); print(*sys.modules)"
    module_names = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"pandas", "matplotlib", "scipy", "snakemake", "pydantic"} & set(module_names)
