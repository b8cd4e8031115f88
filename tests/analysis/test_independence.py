"""The stop for correlated rows when `band` or `compare` is set and `cluster` is not."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from scipy import stats

from kdelib import KdelibError
from kdelib.analysis import independence
from kdelib.api.analysis import parse_settings, read_groups
from kdelib.core.designs.correlation import estimate_unit_correlation
from kdelib.io import unit_columns
from kdelib.io.column_names import is_unit_name
from kdelib.workflow import jobs

from drawings import run_analysis

SLEEP = pd.read_csv(Path(__file__).parents[1] / "reference" / "sleep.csv")
MESSAGE = "set cluster: mouse. If the rows are independent, set cluster: false"


def build_cells(unit_sd=1.0, unit_count=12, size=10, seed=0):
    """Return `size` cells of each mouse. Half of the mice are in each group, 3 apart."""
    rng = np.random.default_rng(seed)
    mice = np.repeat(np.arange(unit_count), size)
    x = rng.normal(0, unit_sd, unit_count)[mice] + rng.normal(size=len(mice)) + 3 * (mice % 2)
    return pd.DataFrame({"x": x, "g": np.array(["a", "b"])[mice % 2], "mouse": mice})


def check_frame(frame, column="x", **keys):
    read_groups(frame, parse_settings(column, {"band": True} | keys, frozenset()))


@pytest.mark.parametrize("key", ["band", "compare"])
@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, dict])
def test_correlated_rows_stop_the_analysis(key, convert):
    with pytest.raises(KdelibError, match=MESSAGE):
        run_analysis(convert(build_cells()), group="g", **{key: True})


@pytest.mark.parametrize(
    "keys", [{"cluster": False}, {"cluster": "mouse"}, {"autocorrelated": True}, {"band": None}]
)
def test_nothing_is_checked_with_a_design_or_without_inference(keys, monkeypatch):
    monkeypatch.delattr(independence, "find_unit_columns")
    assert run_analysis(build_cells(), **{"band": True, "bandwidth": 1} | keys).values["n"] == "120"


@pytest.mark.parametrize("role", ["group", "by", "strata"])
def test_differences_between_groups_are_not_correlation(role):
    frame = build_cells(unit_sd=0)
    check_frame(frame, **{role: "g"})
    with pytest.raises(KdelibError, match=MESSAGE):
        check_frame(frame)


def test_long_format_pairs_are_found():
    with pytest.raises(KdelibError, match="set cluster: ID"):
        check_frame(SLEEP, "extra", group="group")


def test_row_of_a_wide_table_counts_once():
    wide = pd.DataFrame({"a": np.arange(40.0), "b": np.arange(40.0) + 1, "id": range(40)})
    check_frame(wide, ["a", "b"], compare={"paired": True})
    with pytest.raises(KdelibError, match="set cluster: school"):
        check_frame(wide.assign(school=wide.id // 8), ["a", "b"], compare={"paired": True})


@pytest.mark.parametrize(
    "mouse",
    [range(120), np.arange(120) // 60, [None] * 120, ["NA"] * 120, [[1]] * 120, [1, 2]],
    ids=["distinct", "two values", "blank", "missing", "lists", "too short"],
)
def test_unusable_identifier_is_ignored(mouse):
    frame = {"x": np.arange(120.0), "mouse": list(mouse)}
    check_frame(frame)
    with pytest.raises(KdelibError, match="set cluster: litter"):
        check_frame(frame | {"litter": np.arange(120) // 10})


def test_only_selected_rows_count():
    frame = pd.concat([build_cells(unit_sd=0).assign(day=1), build_cells(unit_sd=3).assign(day=2)])
    check_frame(frame, group="g", where={"day": 1})
    with pytest.raises(KdelibError, match=MESSAGE):
        check_frame(frame, group="g", where={"day": 2})


def test_message_names_the_largest_design_effect_first():
    frame = build_cells(unit_sd=2).assign(slide=np.arange(120) // 2)
    with pytest.raises(KdelibError, match=f"{MESSAGE}. Rows are also correlated within 'slide'"):
        check_frame(frame, group="g")


@pytest.mark.parametrize("dtype", [int, str])
def test_sampled_ids_find_their_distant_rows(monkeypatch, dtype):
    monkeypatch.setattr(unit_columns, "MAX_SAMPLED_UNIT_COUNT", 70)
    frame = build_cells(unit_sd=2, unit_count=1000, size=2).astype({"mouse": dtype})
    with pytest.raises(KdelibError, match=MESSAGE):
        check_frame(pd.concat([frame[::2], frame[1::2]]), group="g")


def test_one_cell_gives_the_anova_of_ranks():
    frame = build_cells()[7:]
    units = frame.mouse.to_numpy()
    actual = estimate_unit_correlation(frame.x.to_numpy(), np.zeros_like(units), units)
    expected = stats.f_oneway(*(ranks for _, ranks in frame.x.rank().groupby(units)))
    assert actual[:2] == pytest.approx(tuple(expected), rel=1e-6)


@pytest.mark.parametrize("cells", [np.arange(60) % 20, np.arange(60) // 20])
def test_independent_rows_keep_the_test_size(cells):
    rng = np.random.default_rng(0)
    units = np.arange(60) // (20 if cells.max() > 2 else 10)
    tests = [estimate_unit_correlation(rng.normal(cells), cells, units) for _ in range(300)]
    assert 0.04 < np.mean([test.p_value < 0.1 for test in tests]) < 0.16


def test_unit_names():
    names = ["ID", "mouseID", "Subject", "patient_no", "schid", "id_animal", "Study site", "PSU"]
    other_names = ["valid", "lipid", "width", "cost_per_patient", "mpg_city", "first_name", "age"]
    assert list(filter(is_unit_name, names + other_names)) == names


WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "parquet": pd.DataFrame.to_parquet,
    "dta": pd.DataFrame.to_stata,
    "sav": pyreadstat.write_sav,
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_workflow_stops_for_every_format(project, suffix):
    WRITERS[suffix](build_cells(), f"cells.{suffix}")
    with pytest.raises(KdelibError, match=MESSAGE):
        project.build_results(data={"source": f"cells.{suffix}", "column": "x"}, band=True)


def test_partition_column_is_checked(project):
    build_cells().to_parquet("cells", partition_cols=["mouse"])
    with pytest.raises(KdelibError, match=MESSAGE):
        project.build_results(data={"source": "cells", "column": "x", "group": "g"}, band=True)


@pytest.mark.parametrize("key", ["band", "compare"])
def test_key_added_to_a_cached_run_is_checked(project, key):
    data = project.write_data(build_cells(), group="g")
    project.build_results(data=data)
    before = project.read_results()
    assert "independence" not in project.job_counts
    for _ in range(2):
        with pytest.raises(KdelibError, match=MESSAGE):
            project.build_results(data=data, **{key: True})
    assert project.read_results() == before


def test_check_is_cached_and_reads_no_table_without_an_identifier(project, monkeypatch):
    data = project.write_data(build_cells().drop(columns="mouse"), group="g")
    project.build_results(data=data)
    monkeypatch.delattr(jobs, "read_input_files")
    project.build_results(data=data, compare=True)
    assert project.job_counts == {"independence": 1, "compare": 1, "summary": 1, "manuscript": 1}
    project.build_results(data=data, compare=True, band=True)
    assert "independence" not in project.job_counts


@pytest.mark.slow
def test_snakemake_prints_the_message(project):
    project.write_config(data=project.write_data(build_cells()), band=True)
    assert MESSAGE in project.run_snakemake(expect_success=False)
