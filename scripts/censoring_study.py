"""Simulate censored samples, and print the tables of docs/numbers.md.

Usage: python -m scripts.censoring_study coverage speed
"""

import argparse
import resource
import time
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

import kdelib
from kdelib.core.inference.log_rank import compute_censored_rank_p_value
from scripts.design_study import (
    SURVEY_KEYS,
    Case,
    Table,
    contains,
    draw_clusters,
    draw_pairs,
    draw_survey,
    is_rejected,
    print_study,
)

SHARE_THRESHOLD = -0.1
LimitGenerator = Callable[[np.random.Generator, Table], tuple[Any, Any]]
"""Returns each row's lower and upper limit, which are independent of its value."""
LIMIT_GENERATORS: dict[str, LimitGenerator] = {
    "half drop out": lambda rng, table: (-np.inf, rng.normal(size=len(table["x"]))),
    "study ends for half": lambda rng, table: (-np.inf, 0.0),
    "three lower limits, 33%": lambda rng, table: (
        rng.choice([-1, -0.5, 0], len(table["x"])),
        np.inf,
    ),
    "both sides, 47%": lambda rng, table: (-1, 0.5),
    "14% and half drop out": lambda rng, table: (-np.inf, rng.normal(1.5 * table["group"])),
}
DESIGNS = {
    **{
        f"{n:,} rows": Case(partial(draw_pairs, pair_count=n, correlation=0), {"cluster": False})
        for n in (30, 200, 2000)
    },
    "6 clusters": Case(partial(draw_clusters, cluster_count=6)),
    "30 clusters": Case(partial(draw_clusters, cluster_count=30)),
    "8 strata of 2, weighted": Case(draw_survey, SURVEY_KEYS),
    "100 pairs": Case(partial(draw_pairs, pair_count=100)),
}
CASE_NAMES = {
    "half drop out": [
        "30 rows",
        "200 rows",
        "2,000 rows",
        "6 clusters",
        "30 clusters",
        "100 pairs",
    ],
    "study ends for half": ["200 rows"],
    "three lower limits, 33%": ["200 rows"],
    "both sides, 47%": ["30 rows", "2,000 rows", "8 strata of 2, weighted"],
    "14% and half drop out": ["200 rows"],
}
"""The censoring → the designs that it is simulated with."""


def draw_censored(
    rng: np.random.Generator, draw_table: Callable[[np.random.Generator], Table], limits: str
) -> Table:
    """Draw a table, and write its values beyond the `limits` as text such as `<0.5`."""
    table = draw_table(rng)
    lower, upper = LIMIT_GENERATORS[limits](rng, table)
    signs = np.select([table["x"] < lower, table["x"] > upper], ["<", ">"], "")
    return table | {"x": np.char.add(signs, table["x"].clip(lower, upper).astype(str))}


def build_cases() -> dict[str, Case]:
    """Return two equal N(0, 1) groups for each entry of `CASE_NAMES`."""
    return {
        f"{limits}; {design}": Case(
            partial(draw_censored, draw_table=DESIGNS[design].draw_table, limits=limits),
            DESIGNS[design].keys,
        )
        for limits, designs in CASE_NAMES.items()
        for design in designs
    }


def measure_sample(table: Table, keys: dict[str, Any]) -> Iterable[tuple[str, str, float]]:
    """Yield (output table, column, value) for one sample. Blank statistics are not counted."""
    with warnings.catch_warnings(action="ignore"):
        result = kdelib.analyse(
            table, "x", group="group", estimates=["auto", {"bandwidth": "sj"}], band={}, compare={},
            grid={"points": 41}, statistics={"below": SHARE_THRESHOLD}, **keys,
        )  # fmt: skip
    for curve in result.curves:
        truth = stats.norm.pdf(curve.x)
        name = "`auto`" if curve.estimator.is_auto else "`sj`"
        yield "censoring", f"band, {name}", contains(curve.band[0], curve.band[1], truth)
        if curve.estimator.is_auto:
            width = np.average(np.ptp(curve.band, axis=0), weights=truth)
            yield "censoring", "width, % of peak", width / stats.norm.pdf(0)
    for row in result.statistic_rows:
        if row.value is None or row.at is None or row.estimate:
            continue
        if row.statistic == "quantile":
            yield "censoring", "quantile", contains(row.lower, row.upper, stats.norm.ppf(row.at))
        elif row.statistic == "share_below":
            yield "censoring", "share", contains(row.lower, row.upper, stats.norm.cdf(row.at))
    (pair,) = result.comparison_results.pairs
    yield "censoring", "difference's band", contains(pair.lower, pair.upper, 0)
    for effect in result.comparison_results.effects:
        if effect.value is not None:
            yield "censoring", "effects", contains(effect.lower, effect.upper, 0)
    samples: list[Any] = list(result.groups.samples.values())
    yield "censoring", "`distribution`", is_rejected(pair.p_value)
    yield "censoring", "`rank`", is_rejected(compute_censored_rank_p_value(samples))


def print_speed() -> None:
    """Print the processor time and peak memory of analyses in which half the rows drop out."""
    rng = np.random.default_rng(0)
    kdelib.analyse({"x": rng.normal(size=100)}, "x")  # so that no timing includes imports
    keys = {"censored": {"column": "event", "values": 0}, "band": {}, "cluster": False}
    for row_count in (1_000_000, 10_000_000):
        x, limits = rng.normal(size=(2, row_count))
        table = {"x": np.minimum(x, limits), "event": (x < limits).astype(np.int8)}
        del x, limits
        start = time.process_time()
        with warnings.catch_warnings(action="ignore"):
            result = kdelib.analyse(table, "x", **keys)
        outputs = (result.statistic_rows, result.curves[0].band)
        seconds = time.process_time() - start
        megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        del result, outputs
        print(f"{row_count:,} rows: {seconds:.2f} s, {megabytes:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="+", choices=["coverage", "speed"])
    parser.add_argument("--repeats", type=int, default=100)
    parser.add_argument("--only", default="", help="run the cases whose name contains this text")
    arguments = parser.parse_args()
    if "coverage" in arguments.studies:
        print_study(build_cases(), measure_sample, arguments.repeats, arguments.only)
    if "speed" in arguments.studies:
        print_speed()
