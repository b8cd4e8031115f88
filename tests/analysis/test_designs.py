"""Clusters, strata and series: coverage, blank results, errors and wording."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import kdelib
from kdelib import KdelibError
from kdelib.core.designs import units
from kdelib.workflow.serialization import encode_csv
from scripts import design_study

from datasets import REPOSITORY_ROOT
from drawings import run_analysis

pytestmark = pytest.mark.filterwarnings("ignore::kdelib.KdelibWarning")
CLUSTERS = pd.DataFrame(design_study.draw_clusters(np.random.default_rng(0), 6))
FAST = {"bandwidth": 0.5, "grid": {"points": 20}}


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["6 clusters", "8 strata of 2, weighted", "AR(1) at 0.9, 4,000 rows"]
)
def test_limits_cover_and_equal_groups_are_rarely_rejected(name):
    draw_table, keys = design_study.CASES[name]
    rng = np.random.default_rng(1)
    rows = [row for _ in range(40) for row in design_study.measure_sample(draw_table(rng), keys)]
    rates = pd.DataFrame(rows).groupby([0, 1])[2].mean()
    is_test = rates.index.get_level_values(1).str.startswith("`")
    # Ignoring the design covers about 50% and rejects 55% to 85%.
    assert rates[is_test].max() <= 0.15
    assert rates[~is_test].drop(("limits", "width ×")).min() >= 0.85
    assert 1.2 < 100 * rates["limits", "width ×"] < 3.5


@pytest.mark.parametrize("bandwidth", [None, "sj"])
def test_copies_of_each_row_in_one_cluster_add_no_precision(bandwidth):
    values = np.random.default_rng(2).normal(size=400)
    table = {"x": np.repeat(values, 5), "id": np.repeat(np.arange(400), 5)}
    actual = run_analysis(table, cluster="id", **FAST).statistics.set_index("statistic")
    expected = run_analysis({"x": values}, **FAST).statistics.set_index("statistic")
    limits = ["lower", "upper"]
    assert list(actual.loc["mean", limits]) == approx(list(expected.loc["mean", limits]))
    x = np.linspace(-1, 1, 9)
    h = bandwidth and 0.4
    clustered = kdelib.kde(table["x"], bandwidth=h, x=x, cluster=table["id"]).band()
    naive = kdelib.kde(table["x"], bandwidth=h, x=x).band()
    assert np.ptp(clustered, axis=0) / np.ptp(naive, axis=0) == approx(np.sqrt(5), rel=0.15)


def test_clusters_of_one_row_give_the_limits_of_independent_rows():
    rng = np.random.default_rng(3)
    table = {"x": rng.normal(size=200), "id": np.arange(200), "g": np.arange(200) % 2}
    keys = {"group": "g", "band": {}, "compare": {}, **FAST}
    actual = run_analysis(table, cluster="id", **keys)
    expected = run_analysis(table, cluster=False, **keys)
    for column, rows in {"lower": [0, 4], "upper": [0, 4], "p_value": [0]}.items():
        assert list(actual.effects[column][rows]) == approx(list(expected.effects[column][rows]))
    assert np.array(actual.curves[0].band) == approx(
        np.array(expected.curves[0].band), rel=0.08, abs=0.005
    )


def test_frequency_weights_equal_repeated_rows_of_a_cluster():
    counts = np.arange(len(CLUSTERS)) % 3 + 1
    keys = {"group": "group", "cluster": "id", "compare": {}, "band": {}, **FAST}
    actual = run_analysis(CLUSTERS.assign(w=counts), weights="w", weight_type="frequency", **keys)
    expected = run_analysis(CLUSTERS.loc[CLUSTERS.index.repeat(counts)], **keys)
    pd.testing.assert_frame_equal(actual.effects, expected.effects)
    assert np.array(actual.curves[0].band) == approx(np.array(expected.curves[0].band), rel=0.05)


def test_modes_and_slopes_of_single_clusters_are_not_significant():
    rng = np.random.default_rng(4)
    ids = np.repeat(np.arange(8), 200)
    x = np.array([-3, -1.5, -0.2, 0, 0.1, 0.3, 1.5, 3])[ids] + rng.normal(0, 0.2, len(ids))
    table = {"x": x, "id": ids}
    assert len(run_analysis(table, bandwidth=0.2).curves[0].modes) == 5
    assert len(run_analysis(table, bandwidth=0.2, cluster="id").curves[0].modes) == 1
    arguments = ([-3.2, -2.8, 2.8, 3.2], [0.2])
    assert kdelib.sizer(x, *arguments).slopes.tolist() == [[1, -1, 1, -1]]
    assert kdelib.sizer(kdelib.Sample(x, cluster=ids), *arguments).slopes.tolist() == [[0, 0, 0, 0]]


def test_two_modes_in_every_cluster_are_significant():
    rng = np.random.default_rng(5)
    table = {"x": rng.normal(rng.choice([0, 5], 600)), "id": np.arange(600) % 6}
    assert len(run_analysis(table, cluster="id").curves[0].modes) == 2


def test_pairing_narrows_the_band_of_the_difference():
    table = pd.DataFrame(
        design_study.draw_clusters(np.random.default_rng(6), 30, 0.6, is_crossed=True)
    )
    keys = {"group": "group", "cluster": "id", "compare": {}, **FAST}
    paired = run_analysis(table, **keys)
    unpaired = run_analysis(table.assign(id=2 * table.id + table.group), **keys)
    widths = [
        (result.differences.upper - result.differences.lower).mean()
        for result in (paired, unpaired)
    ]
    assert 0.2 < widths[0] / widths[1] < 0.7


def test_merged_units_give_nearly_the_same_design_effect(monkeypatch):
    table = design_study.draw_clusters(np.random.default_rng(7), 3000, mean_size=10, group_count=1)

    def estimate_design_effect():
        design = kdelib.Sample(table["x"], cluster=table["id"]).design
        return design.estimate_design_effects(np.zeros(1), lambda x: 0.5).item()

    merged = estimate_design_effect()
    monkeypatch.setattr(units, "MAX_MERGED_UNIT_COUNT", 3000)
    assert 2 < merged == approx(estimate_design_effect(), rel=0.15)


@pytest.mark.parametrize(("length", "correlation", "expected"), [(4000, 0, 30), (100, 0.9, 5)])
def test_block_count_follows_the_autocorrelation_time(length, correlation, expected):
    table = design_study.draw_chains(np.random.default_rng(8), length, correlation)
    result = run_analysis(table, group="group", autocorrelated=True, **FAST)
    assert result.statistics.query("statistic == 'n_clusters'").value.tolist() == [expected] * 2
    assert f"{expected} consecutive blocks of each series" in result.methods
    assert any("series is short" in note for note in result.notes) == (length == 100)


def test_autocorrelation_time_of_an_ar1_series():
    series = design_study.draw_chains(np.random.default_rng(9), 2000, 0.5)["x"]
    assert units.count_independent_blocks(series) == approx(4000 / (10 * 3), rel=0.15)


def test_group_of_one_cluster_is_blank_with_its_reason():
    table = CLUSTERS.assign(id=CLUSTERS.id.where(CLUSTERS.group == 0, 99))
    result = run_analysis(table, group="group", cluster="id", band={}, compare={}, **FAST)
    assert "no limits, bands or tests for 1, as one cluster gives no variance" in result.notes[0]
    assert result.effects.value.notna().all()
    assert result.effects[["lower", "upper", "p_value", "p_adjusted"]].isna().all(axis=None)
    assert result.comparisons[["overlap_lower", "p_value"]].isna().all(axis=None)
    assert result.overall_tests.p_value.isna().all()
    assert result.differences.lower.isna().all()
    means = result.statistics.query("statistic == 'mean'")
    assert means.lower.isna().tolist() == [False, True]
    (densities,) = result.densities.values()
    assert densities.lower.isna().tolist() == [False] * 20 + [True] * 20
    assert encode_csv({"x": np.array([1.5, np.nan]), "y": np.ones(2)}) == b"x,y\n1.5,1.0\n,1.0\n"
    assert "1-vs-0-p" not in result.values
    assert "one cluster gives no variance" in result.caption("difference")


@pytest.mark.parametrize("missing_id", [None, "NA"])
def test_missing_cluster_id_is_an_error_unless_the_value_is_missing(missing_id):
    table = {"x": [1.0, 2.5, 3.0, 4.5, 6.0], "id": ["a", "a", missing_id, "b", "b"]}
    with pytest.raises(KdelibError, match="row 3: the cluster id is missing"):
        run_analysis(table, cluster="id", **FAST)
    table["x"][2] = None
    assert run_analysis(table, cluster="id", **FAST).values["n_clusters"] == "2"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"cluster": "id", "autocorrelated": True}, "autocorrelated cannot go with cluster"),
        ({"strata": "id", "autocorrelated": True}, "autocorrelated cannot go with strata"),
        ({"strata": "group", "weights": "id", "weight_type": "frequency"}, "Give cluster"),
        ({"cluster": "id", "strata": "id"}, "row 1: this row's stratum has only one sampling unit"),
        ({"cluster": True}, "cluster: give the name of the independent unit's column"),
        (
            {"group": "group", "cluster": False, "compare": {"paired": True}},
            "name the subject's column",
        ),
        ({"group": "group", "period": 9, "compare": {"test": "rank"}}, "circular variable has no"),
    ],
)
def test_design_without_a_valid_method_is_an_error(keys, message):
    with pytest.raises(KdelibError, match=message):
        run_analysis(CLUSTERS, **keys)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"cluster": [1, 2]}, "one for each of the 3 values"),
        ({"cluster": "abc"}, "1-D sequence of ids"),
        ({"cluster": [1, np.nan, 2]}, "row 2: the cluster id is missing"),
        ({"cluster": [1, 1, 2], "autocorrelated": True}, "cannot go with cluster"),
    ],
)
def test_sample_validates_its_design(keys, message):
    with pytest.raises(KdelibError, match=message):
        kdelib.Sample([1, 2, 4], **keys)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, f"the {len(CLUSTERS)} rows"),
        ({"cluster": False}, f"the {len(CLUSTERS)} rows"),
        ({"cluster": "id"}, "12 clusters (id)"),
        ({"cluster": "id", "strata": "group"}, "12 clusters (id) in 2 strata"),
    ],
)
def test_caption_and_methods_state_the_independent_unit(keys, expected):
    result = run_analysis(CLUSTERS, **keys, **FAST)
    assert f"The independent units were {expected}." in result.methods
    assert f"The independent units are {expected}." in result.caption(dpi=30)


@pytest.mark.slow
def test_real_subjects_dealt_to_two_groups_rarely_differ():
    table = pd.read_csv(REPOSITORY_ROOT / "tests" / "reference" / "orthodont.csv")
    subjects = pd.factorize(table.Subject)[0]
    rng = np.random.default_rng(10)
    keys = {"group": "arm", "cluster": "Subject", "compare": {}, "bandwidth": 1}
    p_values = []
    for _ in range(60):
        table["arm"] = rng.permutation(27)[subjects] % 2
        result = run_analysis(table, "distance", grid={"points": 2}, **keys)
        p_values.append([result.comparisons.p_value.item(), *result.effects.p_value[[0, 4]]])
    assert np.mean(np.less(p_values, 0.05), axis=0).max() <= 0.1
    assert np.mean(p_values, axis=0) == approx([0.5] * 3, abs=0.1)


def test_overlap_of_paired_clusters_ignores_the_variance_that_they_share():
    table = design_study.draw_clusters(np.random.default_rng(11), 10, 0.6, 100, is_crossed=True)
    table["x"] += 0.5 * table["group"]
    paired, independent = (
        run_analysis(table, group="group", cluster=cluster, compare={}, **FAST).comparisons
        for cluster in ("id", False)
    )
    assert paired.overlap.item() == approx(independent.overlap.item(), abs=0.015)


@pytest.mark.parametrize(("test", "is_noted"), [("distribution", True), ("mean", False)])
def test_pairs_get_advice_on_a_test_with_more_power(test, is_noted):
    before = np.random.default_rng(0).normal(size=12)
    table = {"before": before, "after": 0.9 * before + 0.3}
    result = kdelib.analyse(table, list(table), compare={"paired": True, "test": test})
    assert any("set compare.test to mean" in note for note in result.notes) == is_noted
