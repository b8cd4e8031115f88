"""The order of the values of a grouping column."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import kdelib
from kdelib import KdelibError

from datasets import REPOSITORY_ROOT
from tables import get_note_facts, read_groups

CASES_DIRECTORY = REPOSITORY_ROOT / "tests" / "cases"


def read_group_order(names, **options):
    return read_groups(
        {"x": np.arange(len(names)), "g": names}, group="g", **options
    ).group.selected_levels


@pytest.mark.parametrize(
    ("case", "column", "group"),
    [("quarter-order", "response", "quarter"), ("negative-bins-order", "v", "bin")],
)
def test_file_order_is_preserved(case, column, group):
    path = CASES_DIRECTORY / case / "data.csv"
    assert read_groups(path, column, group=group).group.selected_levels == list(
        pd.read_csv(path)[group].unique()
    )


@pytest.mark.parametrize(
    "names",
    [
        ["2024", "2023", "2022"],
        ["11", "12", "1", "2"],
        ["80+", "10-19", "0-9"],
        ["Control", "dose 2", "Sham", "dose 5"],
        ["S2 T1", "S1 T1", "S2 T2"],
    ],
)
def test_contiguous_groups_keep_plausible_order(names):
    assert read_group_order([name for name in names for _ in range(2)]) == names


@pytest.mark.parametrize(
    "names",
    [
        ["0-9", "10-19", "80+", "unknown"],
        ["<5", "5-9", "10 to 99", "100+"],
        ["Under $10,000", "$10,000-$19,999", "$20,000-$99,999", "$100,000 or more"],
        ["(-inf, -20]", "(-20, -10]", "(-10, 0]", "(0, 5]"],
        ["(5,100]", "(100,200]", "(200,1e+03]"],
        ["-10", "-2", "0.5", "3"],
        ["dose-2", "dose-10"],
        ["Q3 2023", "Q4 2023", "Q1 2024"],
        ["2023-12", "2024-01"],
    ],
)
def test_shuffled_intervals_and_numbers_are_sorted_numerically(names):
    shuffled = [*names[1:2], *names[::-1], *names]
    assert read_group_order(shuffled) == names


def test_contiguous_intervals_and_lexicographic_order_are_sorted_numerically():
    assert read_group_order(["10-19", "10-19", "80+", "0-9"]) == ["0-9", "10-19", "80+"]
    assert read_group_order(["S1 T1", "S10 T1", "S2 T1"]) == ["S1 T1", "S2 T1", "S10 T1"]


def test_declared_order_is_used():
    path = CASES_DIRECTORY / "categorical-order" / "data.parquet"
    assert read_groups(path, "score", group="arm").group.selected_levels == [
        "Placebo",
        "Low",
        "High",
    ]
    names = ["b", "c", "a"]
    order = ["c", "unused", "a", "b"]
    for column in (pd.Categorical(names, order), pl.Series(names, dtype=pl.Enum(order))):
        grouping = read_groups({"x": [1, 2, 3], "g": column}, group="g").group
        assert (grouping.selected_levels, grouping.levels) == (["c", "a", "b"], order)
    assert read_group_order(pd.Categorical(names)) == names
    assert read_group_order(pd.Categorical(names, ordered=True)) == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("order", "expected", "levels"),
    [
        (None, "b2 b10 C a (blank)", "z b2 b10 C a (blank)"),
        ("file", "b10 C b2 a (blank)", "z b10 C b2 a (blank)"),
        ("name", "a b2 b10 C (blank)", "a b2 b10 C z (blank)"),
        ("median", "a (blank) C b2 b10", "z b2 b10 C a (blank)"),
        (["a", None, "z"], "a (blank) b2 b10 C", "a (blank) z b2 b10 C"),
    ],
)
def test_order_option_and_levels_are_independent_of_filter_and_median(order, expected, levels):
    frame = {"x": [0, 9, 2, 3, 4, 1, 8], "g": ["z", "b10", None, "C", "b2", "a", "b10"]}
    groups = read_groups(
        frame, group="g", groups={"g": {"order": order}}, where={"x": {"above": 0}}
    )
    assert [key.group for key in groups.sizes] == groups.group.selected_levels == expected.split()
    assert groups.group.levels == levels.split()


def test_median_order_is_weighted_and_pooled_over_panels():
    frame = {"x": [1, 9, 5, 5], "w": [1, 9, 1, 1], "g": list("aabb"), "h": list("vuuv")}
    options = {"weights": "w", "weight_type": "sampling", "groups": {"g": {"order": "median"}}}
    groups = read_groups(frame, group="g", by="h", **options)
    assert ["".join(key) for key in groups.sizes] == ["bv", "av", "bu", "au"]


def test_groups_differing_in_letter_case_stay_separate_with_note():
    groups = read_groups({"x": [1, 2, 3], "g": ["Aa", "aa", "b"]}, group="g")
    assert len(groups.samples) == 3
    assert [fact[:27] for fact in get_note_facts(groups.notes)] == ["'Aa' and 'aa' differ only i"]


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ({"sex": {"order": ["F", "m"]}}, r"groups\.sex\.order: no row has 'F'. Did you mean 'f'"),
        ({"sex": {"names": {"x": "X"}}}, r"groups\.sex\.names: no row has 'x'"),
        ({"sex": {"colors": {1: "red"}}}, r"groups\.sex\.colors: no row has '1'"),
        ({"sex": {"order": "mean"}}, r"groups\.sex\.order: .*Did you mean 'median'"),
        ({"Sex": {"title": "S"}}, r"groups\.Sex: no analysis is grouped by it"),
    ],
)
def test_typo_in_groups_config_is_rejected(project, groups, message):
    frame = {"x": [1, 2, 3, 4], "sex": list("ffmm")}
    with pytest.raises(KdelibError, match=message):
        kdelib.analyse(frame, "x", group="sex", bandwidth=1, groups=groups)
    with pytest.raises(KdelibError, match=message):
        project.build_results(
            data=project.write_data(frame, group="sex"), groups=groups, figures=[{"kind": "cdf"}]
        )
