"""Simulate clustered, paired and autocorrelated samples, and print the tables of docs/numbers.md.

Usage: python -m scripts.design_study coverage power overall speed
"""

import argparse
import resource
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import signal, stats

import kdelib
from kdelib.analysis.result import Result

Table = dict[str, np.ndarray]
Measure = Callable[[Table, dict[str, Any]], Iterable[tuple[str, str, float]]]
SHARE_THRESHOLD = stats.norm.ppf(0.2)
BAND_GRID = {"min": -3, "max": 3, "points": 61}


def draw_clusters(
    rng: np.random.Generator,
    cluster_count: int,
    correlation: float = 0.3,
    mean_size: float = 30,
    group_count: int = 2,
    is_crossed: bool = False,
) -> Table:
    """Draw N(0, 1) values in `cluster_count` clusters per group, with lognormal sizes (σ = 0.7).

    `correlation` is the intraclass correlation. With `is_crossed`, all groups share the clusters.
    """
    total_count = cluster_count if is_crossed else cluster_count * group_count
    sizes = 1 + rng.lognormal(np.log(mean_size) - 0.245, 0.7, total_count).astype(int)
    clusters = np.repeat(np.arange(total_count), sizes)
    groups = clusters % group_count
    if is_crossed:
        groups = np.repeat(np.arange(group_count), len(clusters))
        clusters = np.tile(clusters, group_count)
    effects = rng.normal(0, np.sqrt(correlation), total_count)[clusters]
    x = effects + rng.normal(0, np.sqrt(1 - correlation), len(clusters))
    return {"x": x, "group": groups, "id": clusters}


def draw_unbalanced_clusters(rng: np.random.Generator) -> Table:
    """Draw 3 clusters in one group and 27 in the other."""
    table = draw_clusters(rng, 15)
    return table | {"group": (table["id"] < 3).astype(int)}


def draw_survey(rng: np.random.Generator) -> Table:
    """Draw 8 strata of 2 crossed clusters, with lognormal weights of clusters and of rows."""
    table = draw_clusters(rng, 16, is_crossed=True)
    weights = rng.lognormal(0, 0.5, 16)[table["id"]] * rng.lognormal(0, 0.5, len(table["x"]))
    return table | {"stratum": table["id"] // 2, "weight": weights}


def draw_chains(rng: np.random.Generator, length: int, correlation: float = 0.9) -> Table:
    """Draw two stationary AR(1) chains of N(0, 1) values, with this lag-1 `correlation`."""
    noise = rng.normal(0, np.sqrt(1 - correlation**2), (2, length))
    noise[:, 0] = rng.normal(size=2)
    x = signal.lfilter([1], [1, -correlation], noise).ravel()
    return {"x": x, "group": np.repeat([0, 1], length)}


def draw_pairs(rng: np.random.Generator, pair_count: int, correlation: float = 0.8) -> Table:
    """Draw `pair_count` pairs of N(0, 1) values with this `correlation`."""
    x = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], pair_count).T
    ids = np.tile(np.arange(pair_count), 2)
    return {"x": x.ravel(), "group": np.repeat([0, 1], pair_count), "id": ids}


class Case(NamedTuple):
    """A generator of equal N(0, 1) groups, and the keys that describe its design."""

    draw_table: Callable[[np.random.Generator], Table]
    keys: dict[str, Any] = {"cluster": "id"}  # noqa: RUF012


SURVEY_KEYS = {"cluster": "id", "strata": "stratum", "weights": "weight", "weight_type": "sampling"}
CASES = {
    "3 clusters": Case(partial(draw_clusters, cluster_count=3)),
    "6 clusters": Case(partial(draw_clusters, cluster_count=6)),
    "12 clusters": Case(partial(draw_clusters, cluster_count=12)),
    "30 clusters": Case(partial(draw_clusters, cluster_count=30)),
    "100 clusters": Case(partial(draw_clusters, cluster_count=100)),
    "6 clusters, correlation 0.7": Case(partial(draw_clusters, cluster_count=6, correlation=0.7)),
    "6 clusters in both groups": Case(partial(draw_clusters, cluster_count=6, is_crossed=True)),
    "3 against 27 clusters": Case(draw_unbalanced_clusters),
    "8 strata of 2, weighted": Case(draw_survey, SURVEY_KEYS),
    "10 pairs": Case(partial(draw_pairs, pair_count=10)),
    "100 pairs": Case(partial(draw_pairs, pair_count=100)),
    "AR(1) at 0.9, 300 rows": Case(partial(draw_chains, length=300), {"autocorrelated": True}),
    "AR(1) at 0.9, 4,000 rows": Case(partial(draw_chains, length=4000), {"autocorrelated": True}),
    "30 independent rows": Case(partial(draw_pairs, pair_count=30, correlation=0), {}),
}


def analyse_table(table: Table, **keys: Any) -> Result:
    """Analyse `x` by `group`, with a comparison and a share below `SHARE_THRESHOLD`."""
    with warnings.catch_warnings(action="ignore"):
        statistics = {"below": SHARE_THRESHOLD}
        return kdelib.analyse(table, "x", group="group", compare={}, statistics=statistics, **keys)


def contains(lower: Any, upper: Any, truth: Any) -> bool:
    """Return whether the limits contain `truth` everywhere. A blank limit is unbounded."""
    is_above = lower is None or np.all(lower <= truth)
    return bool(is_above and (upper is None or np.all(truth <= upper)))


def is_rejected(p_value: float | None) -> bool:
    """Return whether a test rejects at 5%."""
    return p_value is not None and p_value < 0.05


def measure_sample(table: Table, keys: dict[str, Any]) -> Iterable[tuple[str, str, float]]:
    """Yield (output table, column, value) for one sample of two equal groups."""
    result = analyse_table(
        table, estimates=["auto", {"bandwidth": "sj"}], band={}, grid=BAND_GRID, **keys
    )
    for curve in result.curves:
        name = "`auto`" if curve.estimator.is_auto else "`sj`"
        lower, upper = curve.band
        yield "limits", f"band, {name}", contains(lower, upper, stats.norm.pdf(curve.x))
    curve = result.curves[0]
    independent = kdelib.kde(table["x"][table["group"] == int(str(curve.key.group))], x=curve.x)
    with warnings.catch_warnings(action="ignore"):
        widths = [np.ptp(band, axis=0).mean() for band in (curve.band, independent.band())]
    yield "limits", "width ×", widths[0] / widths[1] / 100
    yield "limits", "one mode", len(curve.modes) == 1
    (pair,) = result.comparison_results.pairs
    yield "differences", "band", contains(pair.lower, pair.upper, 0)
    yield from measure_limits(result)


def measure_sample_limits(table: Table, keys: dict[str, Any]) -> Iterable[tuple[str, str, float]]:
    """Yield the part of `measure_sample` that needs no band, which is several times faster."""
    return measure_limits(analyse_table(table, bandwidth=1, grid=BAND_GRID, **keys))


def measure_limits(result: Result) -> Iterable[tuple[str, str, float]]:
    """Yield whether each statistic's and effect's limits cover, and whether each test rejects."""
    truths = {"mean": 0, "quantile": None, "share_below": 0.2}
    for row in result.statistic_rows:
        if row.statistic in truths:
            truth = stats.norm.ppf(row.at) if row.statistic == "quantile" else truths[row.statistic]
            yield (
                "limits",
                row.statistic.removesuffix("_below"),
                contains(row.lower, row.upper, truth),
            )
    for effect in result.comparison_results.effects:
        is_superiority = effect.statistic == "probability_of_superiority"
        name = "superiority" if is_superiority else effect.statistic.removesuffix("_difference")
        yield (
            "differences",
            name,
            contains(effect.lower, effect.upper, 0.5 if is_superiority else 0),
        )
    yield from measure_tests(result, "differences")


def measure_tests(result: Result, table_name: str) -> Iterable[tuple[str, str, float]]:
    """Yield whether each test rejects the equality of the two groups of `result`."""
    comparisons = result.comparison_results
    yield table_name, "`distribution`", is_rejected(comparisons.pairs[0].p_value)
    yield table_name, "`mean`", is_rejected(comparisons.effects[0].p_value)
    yield table_name, "`rank`", is_rejected(comparisons.effects[-1].p_value)


def measure_shifted_sample(table: Table, keys: dict[str, Any]) -> Iterable[tuple[str, str, float]]:
    """Yield the tests' power and the overlap's coverage, after shifting one group by 0.5."""
    shifted = table | {"x": table["x"] + 0.5 * table["group"]}
    result = analyse_table(shifted, bandwidth=1, grid=BAND_GRID, **keys)
    yield from measure_tests(result, "power")
    (pair,) = result.comparison_results.pairs
    true_overlap = 2 * stats.norm.cdf(-0.25)
    yield "power", "overlap covers", contains(pair.overlap_lower, pair.overlap_upper, true_overlap)
    row = result.comparison_results.effects[-1]
    true_superiority = stats.norm.cdf(0.5 / np.sqrt(2))
    yield "power", "superiority covers", contains(row.lower, row.upper, true_superiority)


def measure_overall_tests(table: Table, keys: dict[str, Any]) -> Iterable[tuple[str, str, float]]:
    """Yield whether each overall test rejects the equality of the groups of `table`."""
    for test in ("distribution", "mean", "rank"):
        with warnings.catch_warnings(action="ignore"):
            compare = {"test": test, "reference": "0"}
            result = kdelib.analyse(table, "x", group="group", bandwidth=1, compare=compare, **keys)
        yield (
            "overall",
            f"`{test}`",
            is_rejected(result.comparison_results.overall_tests[0].p_value),
        )


draw_four_groups = partial(draw_clusters, group_count=4)
OVERALL_CASES = {
    "3 clusters": Case(partial(draw_four_groups, cluster_count=3)),
    "12 clusters": Case(partial(draw_four_groups, cluster_count=12)),
    "6 clusters in all groups": Case(partial(draw_four_groups, cluster_count=6, is_crossed=True)),
    "independent rows": Case(partial(draw_four_groups, cluster_count=1, correlation=0), {}),
}
STUDIES = {
    "coverage": (CASES, measure_sample),
    "limits": (CASES, measure_sample_limits),
    "power": (CASES, measure_shifted_sample),
    "overall": (OVERALL_CASES, measure_overall_tests),
}


def print_study(
    cases: dict[str, Case], measure: Measure, repeat_count: int, name_filter: str
) -> None:
    """Print a study's Markdown tables, in percent, for the cases that contain `name_filter`."""
    lines: dict[str, list[str]] = defaultdict(list)
    for case_name, case in cases.items():
        if name_filter not in case_name:
            continue
        rng = np.random.default_rng(0)
        values: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        for _ in range(repeat_count):
            for table_name, column, value in measure(case.draw_table(rng), case.keys):
                values[table_name][column].append(value)
        for table_name, columns in values.items():
            if table_name not in lines:
                lines[table_name] = [
                    format_row("each group", columns),
                    "| --- " * (len(columns) + 1) + "|",
                ]
            means = (f"{100 * np.mean(column):.1f}" for column in columns.values())
            lines[table_name].append(format_row(case_name, means))
    for table_lines in lines.values():
        print("\n".join(table_lines), end="\n\n")


def format_row(heading: str, cells: Iterable[str]) -> str:
    """Return a row of a Markdown table."""
    return f"| {' | '.join([heading, *cells])} |"


def print_speed() -> None:
    """Print the processor time and peak memory of clustered analyses of two sizes."""
    rng = np.random.default_rng(0)
    kdelib.analyse({"x": rng.normal(size=100)}, "x")  # so that no timing includes imports
    for row_count, cluster_count in ((1_000_000, 2_000), (10_000_000, 100_000)):
        ids = rng.integers(cluster_count, size=row_count)
        x = rng.normal(size=cluster_count)[ids] + rng.normal(size=row_count)
        table = {"x": x, "id": ids, "group": ids % 2}
        comparison = {"group": "group", "band": {}, "compare": {}}
        for task, keys in {"statistics": {}, "bands and a comparison": comparison}.items():
            for cluster in (False, "id"):
                start = time.process_time()
                result = kdelib.analyse(table, "x", cluster=cluster, **keys)
                outputs = (result.statistic_rows, [curve.band for curve in result.curves])
                seconds = time.process_time() - start
                megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
                del result, outputs
                print(
                    f"{row_count:,} rows, {task}, {cluster=}: {seconds:.2f} s, {megabytes:.0f} MB"
                )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="+", choices=[*STUDIES, "speed"])
    parser.add_argument("--repeats", type=int, default=300)
    parser.add_argument("--only", default="", help="run the cases whose name contains this text")
    arguments = parser.parse_args()
    for study in arguments.studies:
        if study == "speed":
            print_speed()
        else:
            print_study(*STUDIES[study], arguments.repeats, arguments.only)
