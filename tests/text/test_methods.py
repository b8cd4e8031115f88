import re

import numpy as np
import pandas as pd
import pytest

import kdelib
from kdelib.core.bandwidths.selectors import SELECTORS
from kdelib.text.citations import build_bibliography, load_bibtex_entries
from kdelib.text.methods import describe_methods

from datasets import DATA_DIRECTORY, REPOSITORY_ROOT

pytestmark = pytest.mark.filterwarnings("ignore::kdelib.KdelibWarning")
PENGUINS = pd.read_csv(DATA_DIRECTORY / "penguins.csv")


def describe_analysis(frame=PENGUINS, column="body_mass_g", **options):
    text, cited_keys = describe_methods(kdelib.analyse(frame, column, **options))
    assert set(re.findall(r"(?<!\\)@(\w+)", text)) == set(cited_keys)
    return text, set(cited_keys)


def test_the_code_and_the_bibliography_have_the_same_keys():
    code = "".join(path.read_text("utf-8") for path in (REPOSITORY_ROOT / "kdelib").rglob("*.py"))
    assert set(re.findall(r"['\"](?!date1904)([a-z]{3,}(?:19|20)\d\d[a-z]*)\b", code)) == set(
        load_bibtex_entries()
    )
    assert all(
        selector.title and selector.citation_key in load_bibtex_entries()
        for selector in SELECTORS.values()
    )


def test_a_bibliography_has_each_cited_work_once():
    text = build_bibliography(["wilson1927", "holm1979", "wilson1927"])
    assert re.findall(r"@\w+\{(\w+),", text) == ["holm1979", "wilson1927"]
    for key, entry in load_bibtex_entries().items():
        assert entry.count("{") == entry.count("}")
        assert f"year = {{{re.search('[0-9]+', key)[0]}}}" in entry


def test_only_what_was_used_is_described():
    text, cited_keys = describe_analysis(kernel="epanechnikov", bandwidth=400)
    assert text.splitlines()[:4] == [
        "We analysed 342 values of “body_mass_g”, after leaving out 2 missing.",
        "The independent units were the 342 rows.",
        "Kernel density estimates used the Epanechnikov kernel, "
        "with the bandwidth fixed in advance (*h* = 400).",
        "The bandwidth *h* is a compact kernel's half-width.",
    ]
    assert cited_keys == {"hyndman1996", "woodruff1952"}
    assert text.endswith(f"kdelib {kdelib.__version__}.\n")


@pytest.mark.parametrize(
    ("options", "phrase", "expected_keys"),
    [
        ({}, "by local likelihood", {"loader1996"}),
        (
            {"bandwidth": "sj", "adjust": 0.5},
            "chosen by the Sheather-Jones method, times 0.5",
            {"sheather1991"},
        ),
        ({"bandwidth": "isj"}, "the improved Sheather-Jones method", {"botev2010"}),
        ({"bandwidth": 99, "bounds": [0, None]}, "reflected at 0", set()),
        ({"bandwidth": 0.1, "transform": "log", "decimal_mark": ","}, "*h* = 0,1", set()),
        ({"period": 9000}, "circular, with a period of 9000", {"fisher1993"}),
        ({"band": {"level": 0.9}}, "90% simultaneous", {"calonico2018", "sun1994"}),
        (
            {"statistics": {"hdr": 0.8, "below": 1}},
            "regions (80%)",
            {"hyndman1996hdr", "wilson1927"},
        ),
        (
            {"weights": "bill_depth_mm", "weight_type": "sampling"},
            "without strata or clusters",
            set(),
        ),
        ({"where": {"island": "Dream"}}, "island is Dream, which left out 220 rows", set()),
        ({"group": "species", "compare": {}}, "for 3 comparisons", {"holm1979", "kuonen1999"}),
    ],
)
def test_each_method_is_named_and_cited(options, phrase, expected_keys):
    text, cited_keys = describe_analysis(**options)
    assert phrase in text
    assert expected_keys <= cited_keys <= set(load_bibtex_entries())


def test_automatic_choices_are_described():
    tips = np.random.default_rng(0).exponential(size=1000)
    tips[:360] = 0
    text, _ = describe_analysis({"tip": tips}, "tip")
    assert "Point masses (at 0)" in text
    assert "The estimate was bounded below at 0." in text


def test_user_text_is_escaped_and_never_cited():
    names = {"species": {"names": {"Adelie": "[@a]"}}}
    options = {"group": "species", "compare": {"reference": "Adelie"}, "groups": names}
    text, cited_keys = describe_analysis(label=r"\@b *c*", **options)
    assert r"“\\\@b \*c\*”" in text and r"compared with \[\@a\]." in text
    assert cited_keys <= set(load_bibtex_entries())


def test_methods_state_a_normal_mixture_only_where_one_is_used():
    normal = np.random.default_rng(1).normal(size=400)
    two_peaks = normal + np.resize([0, 7], 400)
    assert "normal mixture" in kdelib.analyse({"x": two_peaks}, "x").methods
    assert "normal mixture" not in kdelib.analyse({"x": normal}, "x").methods
