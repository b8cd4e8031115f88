"""Reading a column against pandas. Each side runs in a process of its own, imports included."""

import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from scripts.bench.measure import (
    MILLION,
    format_duration,
    format_ratio,
    print_header,
    print_row,
    write_csv,
)

REPEATS = 3
KDELIB_SCRIPT = """
from kdelib.config.data import DataConfig
from kdelib.io.sources.location import Source
from kdelib.io.reading import read_files
source = Source(path)
x = read_files([(source, source.path)], [DataConfig(source=path, column="x", **{keys!r})])[0].values
"""
PANDAS_SCRIPT = """
import pandas as pd
x = ({expression}).to_numpy()
"""
# The peak that the kernel reports for a child starts from its parent's, and this one does not.
REPORT = """
import numpy as np
status = open("/proc/self/status").read()
print(len(x), np.nansum(x), status.split("VmHWM:")[1].split()[0])
"""


class Case(NamedTuple):
    name: str
    file: str
    table: Callable[[], pd.DataFrame]
    keys: dict[str, Any]
    pandas: str
    write_options: dict[str, Any] | None = None


def build_survey(rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(2027)
    site = pd.Categorical.from_codes(rng.integers(0, 5, rows), [f"site {c}" for c in "ABCDE"])
    x = rng.lognormal(3, 0.5, rows).round(3)
    return pd.DataFrame({"x": x, "site": site, "age": rng.integers(0, 90, rows)})


def build_remarks() -> pd.DataFrame:
    return build_survey(5 * MILLION).assign(note=np.resize(["ok"] * 99_999 + ["a\nb"], 5 * MILLION))


def build_wide_table() -> pd.DataFrame:
    cells = np.random.default_rng(2027).normal(size=(5000, 2000)).round(4)
    return pd.DataFrame(cells).rename(columns=lambda index: "x" if index == 1000 else str(index))


def build_timestamps() -> pd.DataFrame:
    seconds = np.random.default_rng(2027).integers(1600 * MILLION, 1700 * MILLION, MILLION)
    return pd.DataFrame({"x": pd.to_datetime(seconds, unit="s"), "n": 1})


def build_floats() -> pd.DataFrame:
    return pd.DataFrame({"x": np.random.default_rng(2027).normal(size=100 * MILLION)})


COLUMN = "pd.read_csv(path, usecols=['x']).x"
DAYS = "(pd.to_datetime(" + COLUMN + ", format={!r}) - pd.Timestamp(0)) / pd.Timedelta(days=1)"
WHERE = {"where": {"site": ["site A", "site B"], "age": {"at_least": 18}}}
QUERY = """.query("site in ['site A', 'site B'] and age >= 18").x"""
DAY_FIRST = "%d/%m/%Y %H:%M:%S"
LARGE_CSV_CASE = Case(
    "CSV, 10 million rows", "large.csv", partial(build_survey, 10 * MILLION), {}, COLUMN
)
STATA_CASE = Case(
    "Stata, a million rows",
    "survey.dta",
    partial(build_survey, MILLION),
    {},
    "pd.read_stata(path, columns=['x']).x",
)


def list_cases() -> list[Case]:
    large = LARGE_CSV_CASE.table
    return [
        Case("CSV, 1,000 rows", "small.csv", lambda: build_survey(1000), {}, COLUMN),
        LARGE_CSV_CASE,
        Case(
            "the same, filtered on two columns",
            "large.csv",
            large,
            WHERE,
            "pd.read_csv(path)" + QUERY,
        ),
        Case(
            "CSV, 5 million rows, a line break in one cell of 100,000",
            "remarks.csv",
            build_remarks,
            {},
            COLUMN,
        ),
        Case("CSV, one column of 5,000 × 2,000", "wide.csv", build_wide_table, {}, COLUMN),
        Case("CSV, a million ISO times", "iso.csv", build_timestamps, {}, DAYS.format("ISO8601")),
        Case(
            "CSV, a million times, day first",
            "days.csv",
            build_timestamps,
            {},
            DAYS.format(DAY_FIRST),
            {"date_format": DAY_FIRST},
        ),
        Case(
            "xlsx, 100,000 rows",
            "book.xlsx",
            lambda: build_survey(100_000),
            {},
            "pd.read_excel(path, engine='calamine').x",
        ),
        STATA_CASE,
        Case(
            "Parquet, 10 million rows, filtered",
            "large.parquet",
            large,
            WHERE,
            "pd.read_parquet(path)" + QUERY,
        ),
        Case(
            "Parquet, 100 million rows",
            "floats.parquet",
            build_floats,
            {},
            "pd.read_parquet(path).x",
        ),
    ]


def save_table(case: Case, path: Path) -> None:
    table = case.table()
    if path.suffix == ".csv":
        write_csv(table, path, **case.write_options or {})
    elif path.suffix == ".dta":
        table.to_stata(path, write_index=False)
    else:
        write = table.to_excel if path.suffix == ".xlsx" else table.to_parquet
        write(path, index=False)


def run_script(code: str, path: Path) -> tuple[float, float, list[float]]:
    """Return CPU seconds on all cores, peak megabytes, and the count and sum of the values."""
    before = os.times()
    script = f"path = {str(path)!r}\n{code}{REPORT}"
    *checksums, kilobytes = map(
        float, subprocess.check_output([sys.executable, "-c", script]).split()
    )
    after = os.times()
    return sum(after[2:4]) - sum(before[2:4]), kilobytes / 1000, checksums


def measure_case(case: Case, directory: Path) -> list[tuple[float, float, list[float]]]:
    """Return the median `run_script` of kdelib and of pandas, which must read the same values."""
    if not (path := directory / case.file).exists():
        save_table(case, path)
    codes = KDELIB_SCRIPT.format(keys=case.keys), PANDAS_SCRIPT.format(expression=case.pandas)
    runs = [[run_script(code, path) for code in codes] for _ in range(REPEATS)]
    kdelib_run, pandas_run = (sorted(side)[REPEATS // 2] for side in zip(*runs, strict=True))
    np.testing.assert_allclose(kdelib_run[2], pandas_run[2], rtol=1e-9)
    return [kdelib_run, pandas_run]


def time_reading(directory: Path) -> None:
    print_header("reading", "kdelib: CPU, memory", "pandas: CPU, memory", "pandas ÷ kdelib")
    for case in list_cases():
        kdelib_run, pandas_run = measure_case(case, directory)
        cells = (
            f"{format_duration(time)}, {memory:,.0f} MB"
            for time, memory, _ in (kdelib_run, pandas_run)
        )
        ratios = map(format_ratio, pandas_run[:2], kdelib_run[:2])
        print_row(case.name, *cells, ", ".join(ratios))
