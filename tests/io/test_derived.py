"""`data.derived_columns`: syntax, values against pandas, and the errors."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kdelib import analyse
from kdelib.config.settings import Config
from kdelib.errors import KdelibError
from kdelib.io.readers import csv_reader

from tables import get_group_names, get_note_facts, read_columns, read_groups, read_values

FRAME = {
    "a": [2.0, 8.0, None],
    "b": [4.0, 0.5, 1.0],
    "Sepal.Length": [1, 2, 3],
    "mass (kg)": ["1 kg", "2 kg", "3 kg"],
    "class": [3, 2, 1],
    "text": ["u", "v", "w"],
    "start": ["2024-02-29 23:50:00", "2023-10-01 06:00:00", ""],
    "end": ["2024-03-01 00:02:00", "2023-10-02 12:00:30", "2024-01-01 00:00:00"],
    "day": ["2024-02-29", "2023-10-01", "2024-01-01"],
    "stay": ["30:00:00", "00:45:00", "01:00:00"],
}


def evaluate(expression, source=FRAME, **options):
    return read_values(source, "y", derived_columns={"y": expression}, **options)


def read_labels(definition, source, column="x", **options):
    derived_columns = {"g": definition}
    return get_group_names(
        read_columns(source, column, group="g", derived_columns=derived_columns, **options)
    )


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("a / b", [0.5, 16, None]),
        ("b - 1 - 2 * b", [-5, -1.5, -2]),
        ("b / 2 / 2", [1, 0.125, 0.25]),
        ("-b ** 2", [-16, -0.25, -1]),
        ("2 ** -b * 16", [1, 16 / 2**0.5, 8]),
        ("2 ** class ** 2", [512, 16, 2]),
        ("(b + .5) * 1e1", [45, 10, 15]),
        ("log2(a) ** 2", [1, 9, None]),
        ("a ** 0", [1, 1, None]),
        ("a + log(b - 1 + class - 1)", [2 + np.log(5), 8 + np.log(0.5), None]),
        ("Sepal.Length * `mass (kg)`", [1, 4, 9]),
        ("minutes(end - start)", [12, 1800.5, None]),
        ("days(stay)", [1.25, 1 / 32, 1 / 24]),
        ("seconds(abs(start - end) + stay)", [108_720, 110_730, None]),
        ("end - start", [0.2, 30 + 1 / 120, None]),
        ("hour(day + stay) + 100 * month(day + stay)", [306, 1000, 101]),
        ("year(start) + quarter(start) / 10", [2024.1, 2023.4, None]),
        ("weekday(day)", [4, 7, 1]),
    ],
)
def test_expression_values(expression, expected):
    actual = np.array(evaluate(expression), float)
    np.testing.assert_allclose(actual, np.array(expected, float), rtol=1e-14)


@pytest.mark.parametrize(
    ("definitions", "message"),
    [
        ({"y": "a / bb"}, r"derived_columns\.y: There is no column 'bb'\. Did you mean 'b'"),
        ({"yy": "a"}, "There is no column 'y'. Did you mean 'yy'"),
        ({"y": "__import__('os')"}, "'__import__' is not a function"),
        ({"y": "ln(a)"}, "'ln' is not a function. .*log2"),
        ({"y": "a ^ 2"}, r"'\^' is not allowed here"),
        ({"y": "a // 2"}, "'/' is not allowed here"),
        ({"y": "a / 1e999"}, "'1e999' is not allowed here"),
        ({"y": "a[0]"}, r"'\[' is not allowed here"),
        ({"y": "a > 1"}, "'>' is not allowed here"),
        ({"y": "log(a, 2)"}, "',' is not allowed here"),
        ({"y": "body mass"}, "'mass' is not allowed here.*backticks"),
        ({"y": "log(a"}, "ends too early"),
        ({"y": ""}, "ends too early"),
        ({"y": ["a"]}, "give an expression"),
        ({"y": "2020 - 2019"}, "uses no column"),
        ({"y": "z", "z": "w + 1", "w": "z"}, "cycle: z → w → z"),
        ({"y": "b", "a": "a * 2"}, "'a' uses itself"),
        ({"y": "A", "A": "b * 2"}, r"derived_columns\.A: the table already has"),
        ({"y": "(" * 10_000 + "a"}, "limit is 200"),
        ({"y": "c0"} | {f"c{i}": f"c{i + 1} * c{i + 1}" for i in range(60)}, "limit is 200"),
        ({"y": "c0"} | {f"c{i}": f"c{i + 1}" for i in range(2000)}, "limit is 200"),
        ({"y": "log(start)"}, "log does not apply to a date"),
        ({"y": "a / stay"}, r"/ does not apply to a number and a time\. .*hours"),
        ({"y": "days(a)"}, "days does not apply to a number"),
        ({"y": "year(a)"}, "year does not apply to a number.*date_format"),
        ({"y": "text * 2"}, "column 'text': row 1: 'u' is not a finite number"),
        ({"y": "log(b - 1)"}, r"column 'y': row 2: log\(-0.5\) is not a finite number"),
        ({"y": "1 / (1 / (a - 8))"}, "row 2: 1 / 0 is not a finite number"),
        ({"y": "9 ** 9 ** 9 * a"}, r"row 1: 9 \*\* "),
        ({"y": {"column": "a", "breaks": [0]}}, "bands are not numbers"),
        ({"y": "z", "z": {"column": "a", "breaks": [0]}}, "'z' holds bands"),
        (
            {"y": "a", "z": {"column": "a", "breaks": [1, 1]}},
            r"z\.breaks: each break must be above",
        ),
        ({"y": "a", "z": {"column": "a", "breaks": [1, None, 2]}}, "Only the first and last"),
        ({"y": "a", "z": {"column": "a"}}, r"z\.breaks: this key is required"),
    ],
)
def test_invalid_definition_has_one_message(definitions, message):
    with pytest.raises(KdelibError, match=message):
        read_columns(FRAME, "y", derived_columns=definitions)


def test_derived_columns_use_each_other_in_every_role():
    frame = {"a": [1, 2, 3, 4], "b": [2, 2, 1, 1]}
    columns = read_columns(
        frame,
        ["double", "ratio"],
        derived_columns={
            "double": "2 * ratio",
            "ratio": "a / b",
            "size": {"column": "double", "breaks": [0, 5]},
            "w": "b + 1",
        },
        group="size",
        weights="w",
        weight_type="frequency",
        where={"ratio": {"above": 0.5}},
    )
    assert columns.values.tolist() == [2, 6, 8, 1, 3, 4]
    assert columns.weights.tolist() == [3, 2, 2] * 2
    assert get_group_names(columns) == ["[0, 5)", "5+", "5+"] * 2
    assert columns.n_unselected == 1


@pytest.mark.parametrize(
    "where", [{"b": {"above": 0}}, {"b": {"not": 0}}, {"y": {"below": 9}}, {"c": {"above": 1}}]
)
def test_rows_left_out_may_have_no_finite_result(where):
    definitions = {"y": "a / b", "c": "b + 1"}
    frame = {"a": [1, 2, 3], "b": [2, 0, 1]}
    assert read_values(frame, "y", derived_columns=definitions, where=where) == [0.5, 3]


@pytest.mark.parametrize(("numerator", "condition"), [(0, {"below": 9}), (1, {"above": 0})])
def test_condition_does_not_hide_undefined_or_selected_results(numerator, condition):
    frame = {"a": [1, numerator], "b": [2, 0]}
    options = {"derived_columns": {"y": "a / b"}, "where": {"y": condition}}
    with pytest.raises(KdelibError, match=f"row 2: {numerator} / 0 is not"):
        read_values(frame, "a", **options)
    options["where"]["b"] = {"above": 0}
    assert read_values(frame, "a", **options) == [1]


@pytest.mark.parametrize(
    ("definition", "condition", "expected"),
    [
        ("weekday(day)", ["saturday", "Sunday"], [0.5]),
        ("month(day)", {"not": "February"}, [0.5, 1]),
        ("month(day)", [2, "January"], [4, 1]),
        ("month(day)", {"at_least": 2}, [4, 0.5]),
        ("year(start)", 2024, [4]),
        ("year(start)", None, [1]),
        ("end - start", {"below": "01:00"}, [4]),
        ({"column": "class", "breaks": [2, 3]}, "[2, 3)", [0.5]),
    ],
)
def test_where_on_derived_column(definition, condition, expected):
    options = {"derived_columns": {"y": definition}, "where": {"y": condition}}
    assert read_values(FRAME, "b", **options) == expected


@pytest.mark.parametrize(
    ("definition", "condition", "message"),
    [
        ("weekday(day)", "Mon", r"where\.y: no row has 'Mon'\. Did you mean 'Monday'"),
        ("weekday(day)", 1, "no row has '1'"),
        ("a * 2", "high", "'high' is not a number"),
        ({"column": "b", "breaks": [0]}, {"above": 1}, "bands cannot be compared"),
    ],
)
def test_invalid_where_on_derived_column(definition, condition, message):
    with pytest.raises(KdelibError, match=message):
        read_values(FRAME, "b", derived_columns={"y": definition}, where={"y": condition})


def test_bands_include_their_lower_break():
    frame = {"x": [65, 17.9, 18, None, 0, 120]}
    expected = ["65+", "[0, 18)", "[18, 65)", "(blank)", "[0, 18)", "65+"]
    assert read_labels({"column": "x", "breaks": [0, 18, 65]}, frame) == expected
    for breaks in ([None, 18], [-np.inf, 18, np.inf]):
        assert read_labels({"column": "x", "breaks": breaks}, frame)[:2] == ["18+", "<18"]
    with pytest.raises(KdelibError, match="row 2: the value is below the first break, 18"):
        read_labels({"column": "x", "breaks": [18, 65]}, frame)


def test_bands_of_float32_and_of_dates():
    frame = {"x": np.float32([0.7, 0.69])}
    assert read_labels({"column": "x", "breaks": [0, 0.7]}, frame) == ["0.7+", "[0, 0.7)"]
    labels = read_labels({"column": "day", "breaks": [None, "2024-01-01"]}, FRAME, "b")
    assert labels == ["2024-01-01+", "<2024-01-01", "2024-01-01+"]
    with pytest.raises(KdelibError, match="'2024' is not a date"):
        read_labels({"column": "day", "breaks": [2024]}, FRAME, "b")


@pytest.mark.parametrize(
    ("definition", "expected"),
    [
        ("month(day)", ["January", "February", "October"]),
        ("weekday(day)", ["Monday", "Thursday", "Sunday"]),
        ("class - 2", ["-1", "0", "1"]),
        ({"column": "class", "breaks": [None, 2, 3]}, ["<2", "[2, 3)", "3+"]),
    ],
)
def test_groups_are_in_their_own_order(definition, expected):
    groups = read_groups(FRAME, "b", group="g", derived_columns={"g": definition})
    assert groups.group.selected_levels == expected


@pytest.mark.parametrize(
    ("name", "expression", "expected"),
    [
        ("ratio", "`mass (kg)` / b", "ratio"),
        ("trip", "minutes(end - start)", "trip (minutes)"),
        ("trip_minutes", "minutes(end - start)", "trip_minutes"),
        ("trip", "end - start", "trip (hours)"),
    ],
)
def test_default_label(name, expression, expected):
    assert read_columns(FRAME, name, derived_columns={name: expression}).label == expected


@pytest.mark.parametrize("as_text", [False, True])
def test_parts_use_the_local_clock_and_differences_utc(as_text):
    # Clocks go forward between the two.
    times = pd.DatetimeIndex(["2024-03-09 23:30", "2024-03-10 03:30"], tz="America/New_York")
    frame = pd.DataFrame({"start": times[:1], "end": times[1:]})
    frame = frame.astype(str) if as_text else frame
    definitions = {"y": "end - start", "g": "weekday(start)", "h": "hour(start)"}
    where = {"y": {"below": 3.5}, "h": 23}
    groups = read_groups(frame, "y", derived_columns=definitions, group="g", where=where)
    assert {key.group: sample.values[0] for key, sample in groups.samples.items()} == {
        "Saturday": 3
    }
    assert get_note_facts(groups.notes) == ["times are in their own time zone"]


def test_date_format_applies_to_date_operands():
    frame = {"start": [20200131, 20210131], "end": [20200201, 20210301], "x": [5, 7]}
    options = {"date_format": "%Y%m%d"}
    assert evaluate("days(end - start) + x", frame, **options) == [6, 36]
    assert evaluate("end - start", frame, **options) == [24, 29 * 24]
    assert read_labels("year(start)", frame, **options) == ["2020", "2021"]
    frame = {"start": ["01/02/2020"], "x": [5]}
    assert read_labels("month(start)", frame, date_format="%d/%m/%Y") == ["February"]


def test_missing_codes_belong_to_operands_not_results():
    frame = {"a": [1, 2, -999, 3, -999]}
    with pytest.raises(KdelibError, match="column 'a': row 3: -999 occurs 2 times"):
        evaluate("a / 2", frame)
    with pytest.raises(KdelibError, match="column 'a': row 3: -999 occurs 2 times"):
        read_labels({"column": "a", "breaks": [None, 2]}, frame | {"x": range(5)})
    assert evaluate("a - 1000", frame, missing=[-999]) == [-999, -998, None, -997, None]
    assert evaluate("a * 3", {"a": [1, 2, 333, 333]}) == [3, 6, 999, 999]


def test_summary_row_is_found_from_operands():
    frame = {"name": ["p", "q", "Mean"], "a": [1, 3, 2], "b": [1, 2, 1.5]}
    assert evaluate("a / b", frame) == [1, 1.5]


def test_chunks_agree_and_later_rows_settle_formats(tmp_path, monkeypatch):
    monkeypatch.setattr(csv_reader, "HEAD_ROWS", 2)
    monkeypatch.setattr(csv_reader, "CHUNK_CHARACTERS", 1)
    path = tmp_path / "a.csv"
    rows = ["k,a,d", "1,,", "1,2,01/02/2020", "0,x,", "0,x,", "1,4,13/03/2020", "1,0,"]
    path.write_text("\n".join(rows))
    options = {"derived_columns": {"y": "8 / a", "g": "month(d)"}, "group": "g"}
    with pytest.raises(KdelibError, match=r"a\.csv: column 'y': row 7: 8 / 0"):
        read_columns(path, "y", where={"k": 1}, **options)
    columns = read_columns(path, "y", where={"k": 1, "a": {"not": 0}}, **options)
    np.testing.assert_array_equal(columns.values, [np.nan, 4, 2])
    assert get_group_names(columns) == ["(blank)", "February", "March"]


def test_analysis_adds_to_the_top_level_definitions():
    bands = {"column": "y", "breaks": [0, 2]}
    config = Config(
        data={"source": "a.csv", "column": "y", "derived_columns": {"y": "a / b"}},
        analyses={"one": {"data": {"group": "g", "derived_columns": {"g": bands}}}},
    )
    specs = config.resolve_analyses()["one"].data.parse_derived_columns()
    assert specs["g"].dependencies == ["y", "g"]
    assert specs["g"].breaks == ["0", "2"]


EXPRESSIONS = st.recursive(
    st.sampled_from(["a", "b", "a", "(0 * a + 2.5)"]),
    lambda operands: st.one_of(
        st.tuples(operands, st.sampled_from(["+", "-", "*", "/", "**"]), operands).map(" ".join),
        st.builds(
            "{}({})".format,
            st.sampled_from(["", "-", "abs", "sqrt", "exp", "log", "log2", "log10"]),
            operands,
        ),
    ),
    max_leaves=6,
)


@pytest.mark.slow
@settings(max_examples=80)
@given(EXPRESSIONS, st.lists(st.tuples(st.integers(-3, 9), st.floats(0.1, 4)), min_size=1))
def test_arithmetic_agrees_with_pandas(expression, rows):
    frame = pd.DataFrame(rows, columns=["a", "b"], dtype=float)
    functions = {name: getattr(np, name) for name in ("sqrt", "exp", "log", "log2", "log10")}
    # NumPy flags every operation that makes an infinite or undefined value from finite ones.
    arrays = {name: frame[name].to_numpy() for name in frame}
    try:
        with np.errstate(all="raise", under="ignore"):
            eval(expression, functions | arrays)
    except FloatingPointError:
        with pytest.raises(KdelibError, match="is not a finite number"):
            evaluate(expression, frame)
    else:
        with np.errstate(under="ignore"):
            expected = eval(expression, functions | dict(frame.items()))
        np.testing.assert_allclose(evaluate(expression, frame), expected, rtol=1e-9, atol=1e-9)


SECONDS = st.integers(-9_000_000_000, 9_000_000_000)


@pytest.mark.slow
@settings(max_examples=15)
@given(
    st.lists(st.tuples(SECONDS, st.integers(-(10**8), 10**8)), min_size=1),
    st.sampled_from([None, "UTC", "Asia/Kolkata", "+09:30"]),
)
def test_dates_agree_with_pandas(rows, timezone):
    seconds, offsets = np.transpose(rows)
    start = pd.Series(seconds.view("datetime64[s]"))
    if timezone:
        start = start.dt.tz_localize("UTC").dt.tz_convert(timezone)
    frame = pd.DataFrame({"start": start, "end": start + offsets.view("timedelta64[s]")})
    for part in ("year", "quarter", "month", "hour"):
        assert evaluate(f"{part}(start)", frame) == getattr(start.dt, part).tolist()
    assert read_labels("weekday(start)", frame, "end") == start.dt.day_name().tolist()
    assert read_labels("month(start)", frame, "end") == start.dt.month_name().tolist()
    assert evaluate("seconds(end - start)", frame) == offsets.tolist()


def test_differences_keep_microseconds():
    frame = {"start": ["2024-05-01 10:00:00.000001"], "end": ["2024-05-01 10:00:00.000251"]}
    assert evaluate("seconds(end - start)", frame) == [250 / 1e6]


@settings(max_examples=50)
@given(st.lists(st.integers(0, 20), min_size=1), st.sets(st.integers(1, 20)))
def test_bands_agree_with_pandas(values, inner_breaks):
    breaks = [0, *sorted(inner_breaks)]
    intervals = pd.cut(values, [*breaks, np.inf], right=False)
    expected = [
        f"{band.left:g}+" if band.right == np.inf else f"[{band.left:g}, {band.right:g})"
        for band in intervals
    ]
    assert read_labels({"column": "x", "breaks": breaks}, {"x": values}) == expected


@pytest.mark.filterwarnings("ignore::kdelib.errors.KdelibWarning")
def test_methods_state_the_definitions_in_use():
    definitions = {
        "band": {"column": "y", "breaks": [None, 4, 9.5]},
        "y": "a * b",
        "unused": "a + b",
    }
    frame = {"a": [1.0, 1.5, 3.5, 4.5], "b": [1, 2, 2, 2]}
    methods = analyse(frame, "a", group="band", derived_columns=definitions, bandwidth=1).methods
    assert methods.splitlines()[1:3] == [
        r"The variable “y” was computed as a \* b.",
        "The variable “band” divides “y” into bands at 4 and 9.5, each including its lower limit.",
    ]
    assert "unused" not in methods
