"""The numbers of descriptive tables, in Python and in the workflow."""

import numpy as np
import pandas as pd
import pytest

import kdelib
from kdelib import KdelibError
from kdelib.analysis import comparisons, curves

from drawings import run_analysis

RNG = np.random.default_rng(0)
TRIAL = pd.DataFrame(
    {
        "age": RNG.normal(50, 10, 120).round(1),
        "change": np.where(np.arange(120) < 5, np.nan, RNG.normal(-1, 3, 120)),
        "smoker": RNG.integers(0, 2, 120),
        "sex": [None, *RNG.choice(["female", "male"], 119)],
        "arm": np.resize(["drug", "placebo"], 120),
        "dose": np.resize(["low", "mid", "high"], 120),
        "ward": np.repeat(np.arange(20), 6),
        "w": RNG.integers(1, 5, 120),
    }
)
DESIGNS = [
    {},
    {"weights": "w", "weight_type": "sampling"},
    {"weights": "w", "weight_type": "frequency"},
    {"cluster": "ward"},
    {"autocorrelated": True},
    {"decimal_mark": ",", "band": {"level": 0.5}, "statistics": {"quantiles": [0.1]}},
]


def get_cells(columns, frame=TRIAL, **keys):
    """Return the table's rows by statistic, with each column's name without its total."""
    table = kdelib.build_table(frame, columns, **keys).to_frame()
    return table.rename(columns=lambda name: name.partition(" (N")[0]).set_index("statistic")


@pytest.mark.parametrize("keys", DESIGNS)
@pytest.mark.parametrize("test", ["distribution", "mean", "rank"])
@pytest.mark.parametrize("group", ["arm", "dose"])
def test_cells_equal_the_named_values(keys, test, group):
    level = TRIAL[group][1]
    keys = keys | {"group": group, "compare": {"test": test, "reference": level}}
    values = run_analysis(TRIAL, "change", bandwidth=2, grid={"points": 2}, **keys).values
    cells = get_cells({"change": keys})
    numbers = {
        name.removeprefix(f"{level}-"): text for name, text in values.items() if level in name
    }
    assert cells[level]["n"] == numbers["n"]
    assert cells[level]["Median (IQR)"] == "{median} ({q1} to {q3})".format_map(numbers)
    assert cells[level]["Mean (SD)"] == "{mean} ({sd})".format_map(numbers)
    assert cells[level]["Missing"] == numbers["n_missing"]
    assert cells.p.iloc[0] == values["overall-p"]
    assert cells[level].get("Clusters") == numbers.get("n_clusters")


@pytest.mark.parametrize("test", ["distribution", "mean", "rank"])
def test_censored_cells_equal_the_named_values(test):
    frame = TRIAL.assign(is_alive=(TRIAL.smoker == 1) | (TRIAL.age > 58))
    censored = {"column": "is_alive", "values": [True]}
    keys = {"group": "arm", "censored": censored, "compare": {"test": test}}
    values = run_analysis(frame, "age", bandwidth=5, grid={"points": 2}, **keys).values
    cells = get_cells("age", frame, **keys)
    assert cells.p.iloc[0] == values.get("overall-p", "–")
    assert cells.drug["Censored"] == values["drug-n_censored"]
    assert cells.All["Censored"] == str(frame.is_alive.sum())
    assert cells.drug["Median (IQR)"].endswith(f"({values['drug-q1']} to –)")
    assert "Mean (SD)" not in cells.index


def test_all_column_keeps_the_weights_between_groups():
    frame = TRIAL.assign(
        w=np.where(TRIAL.arm == "drug", 9, 1), age=TRIAL.age + 30 * (TRIAL.arm == "drug")
    )
    cells = get_cells("age", frame, group="arm", weights="w", weight_type="sampling")
    assert cells.All["n"] == "120"
    assert cells.All["Mean (SD)"].split()[0] == f"{np.average(frame.age, weights=frame.w):.1f}"


def test_no_curve_is_fitted(monkeypatch):
    monkeypatch.setattr(curves.Curves, "__init__", None)
    monkeypatch.delattr(comparisons, "estimate_difference")
    assert get_cells("age", group="arm", compare=True).p.iloc[0].startswith("0.")


def test_discrete_variable_and_category_are_counted():
    groups = {"smoker": {"names": {0: "No", 1: "Yes"}}}
    cells = get_cells("smoker", group="arm", categories="sex", groups=groups)
    assert list(cells.index) == ["n", "No", "Yes", "female", "male", "Missing"]
    drug = TRIAL[TRIAL.arm == "drug"]
    assert cells.drug["Yes"] == f"{drug.smoker.sum()} ({drug.smoker.mean():.1%})"
    count = (TRIAL.sex == "male").sum()
    assert cells.All["male"] == f"{count} ({count / 119:.1%})"
    assert cells.loc["Missing", ["drug", "placebo", "All"]].tolist() == ["1", "0", "1"]
    assert "Mean (SD)" in get_cells("smoker", discrete=False).index


def test_sampling_weights_give_shares_without_counts():
    cells = get_cells("smoker", weights="w", weight_type="sampling")
    assert cells.All["1"] == f"{np.average(TRIAL.smoker, weights=TRIAL.w):.1%}"


def test_each_value_of_by_has_its_rows_and_its_test():
    keys = {"group": "arm", "by": "dose", "compare": {"test": "mean"}}
    values = run_analysis(TRIAL, "age", bandwidth=5, **keys).values
    cells = get_cells("age", statistics=["n", "p"], **keys).set_index("by")
    assert cells.All.tolist() == ["40"] * 3
    assert cells.p["mid"] == values["mid-overall-p"]


def test_wide_columns_are_paired_and_not_pooled():
    frame = TRIAL.assign(later=TRIAL.age + TRIAL.smoker)
    columns = {"Age": {"column": ["age", "later"]}}
    cells = get_cells(columns, frame, compare={"paired": True, "test": "mean"})
    assert list(cells) == ["variable", "age", "later", "p"]
    assert cells.p.iloc[0] == "<0.001"
    cells = get_cells(columns, frame, group="arm", statistics="n")
    assert cells[["by", "drug", "All"]].values.tolist() == [
        ["age", "60", "120"],
        ["later", "60", "120"],
    ]


def test_dates_and_circular_variables():
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(101), "D")
    cells = get_cells("day", {"day": days})
    assert cells.All["Median (IQR)"] == "2020-02-20 (2020-01-26 to 2020-03-16)"
    assert cells.All["Mean (SD in days)"] == "2020-02-20 (29.3)"
    cells = get_cells("angle", {"angle": np.arange(-20, 41.0) % 360}, period=360)
    assert list(cells.index) == ["n", "Mean (SD)"]
    assert cells.All["Mean (SD)"] == "10 (18)"


def test_small_groups_have_dashes():
    frame = {"x": [1.0, 2.5, 3.0, 4.0, None], "g": ["All", "All", "All", "one", "none"]}
    table = kdelib.build_table(frame, "x", group="g")
    row = table.to_frame().set_index("statistic").loc["Mean (SD)"]
    assert (row["one (N = 1)"][-3:], row["none (N = 1)"]) == ("(–)", "–")
    assert "A dash is a number that the data cannot give." in table.to_markdown()


def test_totals_need_the_same_rows_and_notes_name_their_variables():
    columns = {"age": {}, "change": {"where": {"arm": "drug"}}}
    table = kdelib.build_table(TRIAL, columns)
    assert list(table.to_frame()) == ["variable", "statistic", "All"]
    assert "For change, rows are used if arm is drug." in table.to_markdown()


def test_printed_table_omits_an_n_that_repeats_the_header():
    lines = kdelib.build_table(TRIAL, ["age", "change"], statistics=["n", "mean"]).to_markdown()
    labels = [line.split(" | ")[0][2:] for line in lines.splitlines() if line.startswith("|")][2:]
    indent = "&nbsp;" * 4
    assert labels == ["age: Mean (SD)", "change", f"{indent}n", f"{indent}Mean (SD)"]


@pytest.mark.parametrize(
    ("columns", "keys", "message"),
    [
        ([], {}, "give a list of names"),
        ("age", {"statistics": ["medain"]}, "Did you mean 'median'"),
        ("age", {"titel": "x"}, "Did you mean 'title'"),
        ({"age": {"group": "arm"}, "change": {"group": "sex"}}, {}, "the same group"),
        ("age", {"categories": "arm", "group": "arm"}, "is the group"),
        ("age", {"categories": "sex", "weights": "w", "weight_type": "sampling"}, "no weights"),
        ("age", {"categories": "gender"}, "no column 'gender'"),
    ],
)
def test_invalid_table_is_an_error(columns, keys, message):
    with pytest.raises(KdelibError, match=message):
        kdelib.build_table(TRIAL, columns, **keys)


def build_config(project, **table):
    return {
        "data": project.write_data(TRIAL, group="arm"),
        "compare": {"test": "rank"},
        "analyses": {"age": {}, "change": {"data": {"column": "change"}}},
        "tables": [table],
    }


def test_workflow_writes_what_python_returns(project):
    assert "tables/table1.csv" in project.build_results(**build_config(project, categories="sex"))
    keys = {"group": "arm", "compare": {"test": "rank"}, "categories": "sex"}
    table = kdelib.build_table(TRIAL, ["age", "change"], **keys)
    files = project.read_results()
    assert files["tables/table1.md"].decode() == table.to_markdown()
    assert files["tables/table1.tex"].decode() == table.to_latex()
    frame = pd.read_csv("results/tables/table1.csv", dtype=str, keep_default_na=False)
    assert frame.replace("^'-", "-", regex=True).to_dict() == table.to_frame().to_dict()


@pytest.mark.slow
def test_edits_rerun_only_what_they_affect(project):
    config = build_config(project, analyses=["age"])
    project.build_results(**config)
    config["estimates"] = {"bandwidth": 3}
    config["grid"] = {"points": 30}
    project.build_results(**config)
    assert project.job_counts.keys().isdisjoint(["table", "prepare"])
    config["tables"][0]["title"] = "Baseline"
    project.build_results(**config)
    assert project.job_counts == {"table": 1}
    assert b"**Table 1.** Baseline\n" in project.read_results()["report.md"]
    project.build_results(**config | {"tables": []})
    assert not (project.results_directory / "tables").exists()


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        ({"tables": {"analyses": "agee"}}, "tables.analyses: no analysis is named 'agee'. Did you"),
        ({"tables": [{}, {}]}, "two are named 'table1'"),
        ({"analyses": {"tables": {}}}, "'tables' is the name of an output"),
        ({"analyses": {"report.md": {}}}, "'report.md' is the name of an output"),
    ],
)
def test_invalid_config_is_an_error(project, edits, message):
    with pytest.raises(KdelibError, match=message):
        project.build_results(**build_config(project) | edits)
