"""An invalid figure config raises one clear error, as early as possible."""

import subprocess
import sys

import numpy as np
import pytest

from kdelib import KdelibError

from datasets import WAITING_TIMES
from drawings import analyse_penguins, run_analysis


@pytest.fixture(scope="module")
def result():
    return analyse_penguins(kernel=["gaussian", "uniform", "cosine"], compare={}, transform="log")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "violins"}, "Did you mean 'violin'"),
        (
            {"kind": "cdf", "histogram": True},
            "histogram: kind cdf cannot draw histogram; density, facets, histogram and kernels",
        ),
        ({"kind": "cdf", "scale": "peak"}, "cannot draw scale"),
        ({"kind": "cdf", "marks": ["n", "hdr"]}, "cannot draw hdr"),
        ({"kind": "modes", "estimates": "uniform"}, "cannot draw estimates"),
        ({"kind": "modes", "palette": ["red"]}, "cannot draw palette"),
        ({"kind": "difference", "lines": {"x": 1, "shade": "below"}}, "cannot draw shade"),
        ({"kind": "violin", "y": {"min": 0}}, "The variable's axis is x"),
        ({"horizontal": True}, "violin, raincloud and effects can"),
        ({"estimates": "gausian"}, "Did you mean 'gaussian'"),
        ({"x": {"min": 0}}, "0 is outside the domain of a log axis"),
        ({"x": {"min": 2, "max": 1}}, "min must be below max"),
        ({"x": {"min": 1e6}}, "excludes every curve"),
        ({"y": {"min": 1e6}}, "Change y.min"),
        ({"x": {"format": "{x.__class__}"}}, "not a format for numbers"),
        ({"x": {"format": "%Y"}}, "not a format for numbers"),
        ({"palette": ["red", "teel"]}, "Did you mean 'teal'"),
        ({"palette": ["red", "teal"]}, "palette has 2 colours, and 3 are needed"),
        ({"title": "⨌ ⧜"}, "DejaVu Sans has no '⧜'.*STIXGeneral"),
        ({"lines": {"x": 4000, "label": "⧜"}}, "has no '⧜'"),
        ({"title": "שלום $x$", "math": True}, "would run backwards"),
        ({"title": "$x 時$", "math": True}, "時"),
        ({"title": r"$\nonsense$", "math": True}, "maths in"),
        ({"font": "DejaVu Snas"}, "Did you mean 'DejaVu Sans'"),
        ({"kind": "kernels", "height": "25mm"}, "do not fit"),
        ({"legend": "inside", "width": "40mm"}, "no room inside"),
    ],
)
def test_invalid_option_is_rejected(result, options, message):
    with pytest.raises(KdelibError, match=message):
        result.figure(**options)


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        ({}, {"kind": "kernels"}, "auto has no single kernel"),
        ({}, {"kind": "difference"}, "Add `compare"),
        ({"groups": {"g": {"colors": {"a": "rde"}}}}, {}, "groups.g.colors: 'rde' is not a colour"),
        ({"period": 360}, {"marks": "median"}, "periodic variable has no median"),
        (
            {"group": "g", "groups": {"g": {"colors": {"Gento": "red"}}}},
            {},
            "Did you mean 'Gentoo'",
        ),
    ],
)
def test_option_incompatible_with_analysis_is_rejected(settings, options, message):
    with pytest.raises(KdelibError, match=message):
        run_analysis(
            {"x": WAITING_TIMES, "g": np.resize(["Adelie", "Gentoo"], len(WAITING_TIMES))},
            **settings,
        ).figure(**options)


def test_disabling_unsupported_option_is_allowed(result):
    assert len(result.figure("cdf", rug=False, histogram=False).axes) == 1


def test_composite_error_names_invalid_panel(project):
    analyses = {"wait": {}}
    with pytest.raises(KdelibError, match=r"composites.*panels.*Did you mean 'wait'"):
        project.build_results(
            analyses=analyses, composites={"name": "f", "panels": ["wait", "weit"]}
        )


@pytest.mark.slow
def test_validation_does_not_import_matplotlib():
    code = "import sys, kdelib.figures.validation; print('matplotlib' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
