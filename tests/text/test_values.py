import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kdelib
from kdelib.config.settings import Settings
from kdelib.core.scales import Scale
from kdelib.text.rounding import NumberFormatter
from kdelib.text.values import build_slug, build_unique_slugs, merge_analysis_values

from datasets import DATA_DIRECTORY

pytestmark = pytest.mark.filterwarnings("ignore::kdelib.KdelibWarning")
PENGUINS = pd.read_csv(DATA_DIRECTORY / "penguins.csv")


def build_formatter(calendar=None, **options):
    return NumberFormatter(Settings(data={"column": "x"}, **options), Scale(calendar=calendar))


def test_penguin_values_match_expected_text():
    values = kdelib.analyse(
        PENGUINS,
        "bill_length_mm",
        group="species",
        label="Bill (mm)",
        bandwidth=1.5,
        statistics={"below": 45.5, "quantiles": 0.025, "hdr": 0.9},
        compare={"reference": "Adelie"},
        groups={"species": {"names": {"Adelie": "Adélie"}}},
    ).values
    expected = {
        "variable": "Bill (mm)",
        "level": "95%",
        "n": "342",
        "n_missing": "2",
        "adelie-name": "Adélie",
        "gentoo-n": "123",
        "gentoo-mean": "47.5",
        "gentoo-mean-lower": "47.0",
        "gentoo-mean-upper": "48.1",
        "gentoo-sd": "3.1",
        "gentoo-q1": "45.3",
        "gentoo-median": "47.3",
        "gentoo-q3-upper": "50.1",
        "gentoo-percentile_2_5": "42.6",
        "gentoo-percentile_2_5-lower": None,
        "gentoo-share_below_45_5": "26.8%",
        "gentoo-gaussian_1_5-h": "1.5",
        "gentoo-gaussian_1_5-n_modes": "1",
        "gentoo-gaussian_1_5-mode": "46.7",
        "gentoo-gaussian_1_5-hdr_90-lower": "41.9",
        "gentoo-vs-adelie-overlap": "0.11",
        "gentoo-vs-adelie-p": "<0.001",
        "gentoo-vs-adelie-p_adjusted-stated": "p < 0.001",
        "gentoo-vs-chinstrap-p": None,
    }
    assert {name: values.get(name) for name in expected} == expected


def test_by_slug_follows_group_slug_and_each_pair_has_values():
    result = kdelib.analyse(PENGUINS.dropna(), "body_mass_g", group="species", by="sex", compare={})
    values = result.values
    assert (values["gentoo-n"], values["gentoo-male-n"]) == ("119", "61")
    assert (values["gentoo-male-mean"], values["gentoo-male-name"]) == ("5485", "Gentoo, male")
    for row in result.comparisons.itertuples():
        prefix = f"{row.group}-vs-{row.reference}-{row.by}".lower()
        for name, number in (("overlap-lower", row.overlap_lower), ("p_adjusted", row.p_adjusted)):
            assert float(values[f"{prefix}-{name}"].lstrip("<")) == pytest.approx(number, abs=0.005)


def test_names_are_stable_under_new_data_display_names_and_estimates():
    def get_value_names(frame, **options):
        return set(kdelib.analyse(frame, "body_mass_g", group="species", **options).values)

    changed_options = {
        "estimates": ["auto", {"bandwidth": "sj"}],
        "groups": {"species": {"names": {"Gentoo": "G"}, "order": "name"}},
    }
    gentoo_names = {
        name for name in get_value_names(PENGUINS) if re.match("gentoo-(?!mode_)", name)
    }
    assert "gentoo-mode" in gentoo_names
    assert gentoo_names <= get_value_names(PENGUINS[100:], **changed_options)


def test_split_hdr_has_only_numbered_names():
    frame = {"x": np.concatenate([np.linspace(0, 1, 300), np.linspace(9, 10, 200)])}
    values = kdelib.analyse(frame, "x", bandwidth=0.5, statistics={"hdr": 0.9}).values
    assert "gaussian_0_5-hdr_90-lower" not in values
    assert 8 < float(values["gaussian_0_5-hdr_90-2-lower"]) < 9
    modes = [float(values[f"gaussian_0_5-{name}"]) for name in ("mode", "mode_1", "mode_2")]
    assert modes == [0.5, 0.5, 9.5]


def test_groups_of_different_magnitude_are_rounded_separately():
    offsets = np.linspace(-1, 1, 50)
    frame = {
        "x": [*(0.0042 + offsets / 1e3), *(52_000 + 1e4 * offsets)],
        "g": [*"a" * 50, *"b" * 50],
    }
    values = kdelib.analyse(frame, "x", group="g").values
    assert (values["a-mean"], values["b-mean"]) == ("0.00420", "52,000")


def test_dates_and_times_of_day():
    timestamps = pd.DataFrame({"t": pd.date_range("2020-01-01 22:00", periods=61, freq="1443min")})
    values = kdelib.analyse(timestamps, "t", statistics={"below": "2020-01-11"}).values
    assert (values["median"], values["share_below_2020_01_11"]) == ("2020-01-31 23:30", "16.4%")
    values = kdelib.analyse(timestamps, "t", period="day", statistics={"below": "00:30"}).values
    assert (values["mean"], values["share_below_00_30"]) == ("23:30", "16.4%")


def test_merged_names_are_prefixed_by_analysis():
    assert merge_analysis_values({"Body mass": {"n": "1"}, "bill": {"a-n": "2"}}) == {
        "body_mass-n": "1",
        "bill-a-n": "2",
    }
    assert merge_analysis_values({"": {"n": "1"}}) == {"n": "1"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Adélie Penguin", "adelie_penguin"),
        ("A+", "a_plus"),
        ("A-", "a_minus"),
        ("-1.5", "minus_1_5"),
        ("10-19", "10_19"),
        ("<18", "under_18"),
        ("(blank)", "blank"),
        ("東京", "東京"),
        ("हिन्दी", "हिन्दी"),
        ("Йод", "йод"),
    ],
)
def test_build_slug(text, expected):
    assert build_slug(text) == expected


@given(
    st.lists(st.text(max_size=3) | st.sampled_from(["a b", "A B", "a_b", "?", "!"]), unique=True)
)
def test_slugs_are_unique(texts):
    slugs = build_unique_slugs(texts)
    assert len(set(slugs.values())) == len(texts)
    assert slugs == build_unique_slugs(reversed(texts))
    assert not any(re.search(r"^$|[\x00-/:-^`{-\x7f]", name) for name in slugs.values())


@pytest.mark.parametrize(
    ("x", "precision", "with_point", "with_comma"),
    [
        (47.5049, 1.6, "47.5", "47,5"),
        (2019.6, 30, "2020", "2020"),
        (1234567.891, 0.5, "1,234,567.89", "1\xa0234\xa0567,89"),
        (-0.004, 2, "0.0", "0,0"),
        (-3.21789e-9, 4e-11, "-3.218e-09", "-3,218e-09"),
        (6.02214e23, 5e20, "6.0221e+23", "6,0221e+23"),
    ],
)
def test_rounding(x, precision, with_point, with_comma):
    assert build_formatter().format_position(x, precision) == with_point
    assert build_formatter(decimal_mark=",").format_position(x, precision) == with_comma


@given(st.floats(-1e30, 1e30), st.floats(1e-6, 10))
def test_rounded_text_parses_within_its_precision(x, relative_precision):
    precision = max(abs(x) * relative_precision, 1e-40)
    assert (
        abs(float(build_formatter().format_position(x, precision).replace(",", "")) - x)
        <= precision / 10
    )


def test_percentages_and_p_values_never_round_to_a_threshold():
    fractions = [0, 0.00004, 0.3617, 0.99996, 1]
    assert [*map(build_formatter().format_percent, fractions)] == [
        "0%",
        "0.004%",
        "36.2%",
        "99.996%",
        "100%",
    ]
    p_values = [0, 0.0012, 0.0496, 0.04999, 0.0504, 0.234, 1]
    expected = ["<0.001", "0.0012", "0.0496", "0.04999", "0.0504", "0.23", "1.00"]
    assert [*map(build_formatter().format_p_value, p_values)] == expected


def test_positions_on_a_calendar():
    assert build_formatter("date").format_position(18321.75, 5) == "2020-02-29"
    assert build_formatter("date").format_position(18321.75, 0.01) == "2020-02-29 18:00"
    assert build_formatter("date").format_position(18321, 0.01) == "2020-02-29"
    assert build_formatter("day").format_position(23.999, 0.1) == "00:00"
    assert build_formatter("day").format_position(7.5025, 0.001) == "07:30:09"
    assert (
        build_formatter("week", words={"Tuesday": "mardi"}).format_position(1.5, 0.1)
        == "mardi 12:00"
    )
    assert [build_formatter("year").format_position(x, 1) for x in (0.5, 59.1, 59.3, 365.2)] == [
        "1 January",
        "28 February",
        "1 March",
        "31 December",
    ]


@pytest.mark.slow
def test_the_share_of_a_shaded_line_is_in_values_yml(project):
    lines = [{"x": 70, "shade": "below"}, {"x": 80, "shade": "above"}]
    project.build_results(figures={"lines": lines, "formats": "svg", "caption": "{share_above_80}"})
    files = project.read_results()
    assert b"'share_below_70': '37.9%'" in files["values.yml"]  # 103 of 272
    assert files["figures/density.caption.md"] == b"30.9%\n"  # 84 of 272
