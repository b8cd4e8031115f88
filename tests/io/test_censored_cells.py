"""Reading censored cells, `censored_codes` and the status column of `censored`."""

import numpy as np
import pandas as pd
import pytest

from kdelib import KdelibError

from datasets import REPOSITORY_ROOT
from drawings import run_analysis
from tables import convert_to_list, read_columns

PLATE_PATH = REPOSITORY_ROOT / "tests" / "cases" / "plate-over" / "data.csv"


def read_text(tmp_path, text, column="x", **options):
    path = tmp_path / "table.csv"
    path.write_text(text, "utf-8")
    columns = read_columns(path, column, **options)
    return convert_to_list(columns.values), None if columns.sides is None else list(columns.sides)


@pytest.mark.parametrize(
    ("text", "options", "values", "sides"),
    [
        ("x\n<0.5\n1.5\n> 100\n", {}, [0.5, 1.5, 100], [-1, 0, 1]),
        ("g;x\na;≤0,5\na;1,5\na;>=7\n", {}, [0.5, 1.5, 7], [-1, 0, 1]),
        ("x\n2 mg\n<1 mg\n<-3 mg\n", {}, [2, 1, -3], [0, -1, -1]),
        ("x\n1\n2\n>999\n>999\n", {}, [1, 2, 999, 999], [0, 0, 1, 1]),
        ("x\n999\n2\n>999\n", {"missing": [999]}, [None, 2, 999], [0, 0, 1]),
        ("x\n1\n<0.5\n", {"missing": ["<0.5"]}, [1, None], None),
        ("x\nND\n2\nOVER\n", {"censored_codes": {"ND": "<1", "OVER": ">9"}}, [1, 2, 9], [-1, 0, 1]),
        ("x\n2.5\n-1.00\n", {"censored_codes": {-1: "<0.5"}}, [2.5, 0.5], [0, -1]),
        ("x,g\n<1,a\n2,b\n>3,b\n", {"where": {"g": "b"}}, [2, 3], [0, 1]),
        ("x,y\n<1,2\n3,>4\n", {"column": ["x", "y"]}, [1, 3, 2, 4], [-1, 0, 0, 1]),
        ("x,s\n1,0\n2,1\n", {"censored": {"column": "s", "values": 0}}, [1, 2], [1, 0]),
        (
            "x,s\n1,U\n2,\n3,\n4,J\n",
            {"censored": {"column": "s", "values": ["U"], "side": "left"}},
            [1, 2, 3, 4],
            [-1, 0, 0, 0],
        ),
    ],
)
def test_limits_and_sides_are_read(tmp_path, text, options, values, sides):
    assert read_text(tmp_path, text, **options) == (values, sides)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("x\n1\nND\n", {}, r"row 3: 'ND' looks like a censored.*censored_codes.*\"<0.5\""),
        ("x\n1\n", {"censored_codes": {"ND": "0.5"}}, "'0.5' is not a limit"),
        ("x,s\n1,dead\n2,alive\n", {"censored": {"column": "s", "values": "Alive"}}, "no row has"),
        (
            "x,s\n1,0\n2,1\n3,1\n4,NA\n",
            {"censored": {"column": "s", "values": 0}},
            "row 5: 's' is missing",
        ),
        ("x\n1\n<2\n", {"where": {"x": {"above": 0}}}, "row 3: '<2' is a censored value"),
        ("y\n1\n<2\n", {"derived_columns": {"x": "2 * y"}}, "row 3: '<2' is a censored value"),
        ("x,w\n1,<2\n", {"weights": "w", "weight_type": "sampling"}, "only data.column accepts"),
    ],
)
def test_invalid_censoring_raises(tmp_path, text, options, message):
    with pytest.raises(KdelibError, match=message):
        read_text(tmp_path, text, **options)


def test_saturated_wells_get_advice_to_give_their_limit():
    with pytest.raises(KdelibError, match=r"'OVER' looks like.*data\.censored_codes") as error:
        read_columns(PLATE_PATH, "RFU")
    assert "data.missing" not in str(error.value)
    assert "data.where" not in str(error.value)
    columns = read_columns(PLATE_PATH, "RFU", censored_codes={"OVER": ">65000"})
    assert columns.values[columns.sides == 1].tolist() == [65000] * 5


@pytest.mark.parametrize(
    ("extension", "write"),
    [("parquet", "to_parquet"), ("xlsx", "to_excel"), ("dta", "to_stata")],
)
def test_every_format_has_censored_cells_and_statuses(tmp_path, extension, write):
    frame = pd.DataFrame({"x": ["<1", "2", "3"], "s": pd.Categorical(["dead", "dead", "alive"])})
    path = tmp_path / f"table.{extension}"
    getattr(frame, write)(path)
    columns = read_columns(path, censored={"column": "s", "values": "alive"})
    assert columns.values.tolist() == [1, 2, 3]
    assert columns.sides.tolist() == [-1, 0, 1]


def test_status_may_be_the_code_of_a_labelled_value(tmp_path):
    frame = pd.DataFrame({"x": [1.0, 2], "s": np.array([0, 1], np.int8)})
    frame.to_stata(tmp_path / "table.dta", value_labels={"s": {0: "Alive", 1: "Dead"}})
    columns = read_columns(tmp_path / "table.dta", censored={"column": "s", "values": 0})
    assert columns.sides.tolist() == [1, 0]


def test_frame_may_mix_numbers_limits_and_boolean_statuses():
    frame = {"x": ["<1", 2.0, 3, 4.5], "died": [True, True, False, True]}
    result = run_analysis(frame, bandwidth=1, censored={"column": "died", "values": False})
    (sample,) = result.groups.samples.values()
    assert sample.rows.sides.tolist() == [-1, 0, 1, 0]
