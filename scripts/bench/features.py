"""Each further feature from raw values, on small and large inputs. No peer has them all."""

import io
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import kdelib
from kdelib.core.bandwidths.selectors import SELECTORS
from kdelib.figures.kinds import KINDS
from scripts.bench import measure

INPUTS = [("normal", 1_000), ("very skewed", 100_000)] + [
    (shape, measure.MILLION) for shape in ("normal", "Cauchy", "rounded", "weighted")
]
FIGURE_SETTINGS: dict[str, dict[str, Any]] = {"kernels": {"bandwidth": "sj"}, "modes": {}}
"""The other kinds are drawn for three groups, which are compared if the kind needs it."""
Task = Callable[[], object]


def time_features(_directory: Path) -> None:
    _time_input("normal", 100)  # so that no row pays for an import
    columns = [_time_input(shape, n) for shape, n in INPUTS]
    measure.print_header("from raw values", *(f"{n:,}, {shape}" for shape, n in INPUTS))
    for name in columns[0]:
        measure.print_row(name, *(times[name] for times in columns))


def _time_input(shape: str, n: int) -> dict[str, str]:
    values, weights = measure.draw_sample(shape, n)
    row = np.arange(n)
    frame = pd.DataFrame(
        {"x": values, "positive": np.abs(values) + 0.01, "angle": 60 * values % 360}
    )
    frame["day"] = np.datetime64("2020", "s") + (864_000 * values.clip(-5e3, 5e3)).astype("m8[s]")
    frame["share"] = 0.5 + np.arctan(values) / np.pi
    frame["group"] = pd.Categorical.from_codes(row % 3, ["a", "b", "c"])
    frame["by"] = pd.Categorical.from_codes(row % 2, ["d", "e"])
    frame["unit"] = row // 6 % 2000
    frame["status"] = pd.Categorical.from_codes(np.minimum(row % 5, 1), ["alive", "dead"])
    keys: dict[str, Any] = {}
    if weights is not None:
        frame["weight"] = weights
        keys = {"weights": "weight", "weight_type": "sampling"}
    prepare = partial(kdelib.Sample, values, weights, keys.get("weight_type"))
    tasks = _build_function_tasks(prepare) | _build_analysis_tasks(
        partial(kdelib.analyse, frame, **keys)
    )
    return {
        name: measure.format_duration(measure.time_call(task, 1 if n >= measure.MILLION else 3))
        for name, task in tasks.items()
    }


def _build_function_tasks(prepare: Callable[[], kdelib.Sample]) -> dict[str, Task]:
    """Return the calls to time. A sample caches results, so each call prepares a new one."""

    def select(name: str) -> float:
        return kdelib.select_bandwidth(prepare(), name)

    def estimate_at_sj() -> kdelib.Estimate:
        return kdelib.kde(prepare(), bandwidth="sj")

    return {
        "`Sample` alone": prepare,
        **{name: partial(select, name) for name in SELECTORS},
        "`auto`": lambda: kdelib.kde(prepare()),
        "`auto`, with its band": lambda: kdelib.kde(prepare()).band(),
        "a curve at sj": estimate_at_sj,
        "the same, with its band": lambda: estimate_at_sj().band(),
        "the same, with its modes": lambda: estimate_at_sj().modes,
        "the same, with quartiles": lambda: estimate_at_sj().quantile([0.25, 0.5, 0.75]),
        "the same, with a highest-density region": lambda: estimate_at_sj().hdr(0.9),
        "`critical_bandwidth`": lambda: kdelib.critical_bandwidth(prepare()),
        "`sizer`": lambda: kdelib.sizer(prepare()),
    }


def _build_analysis_tasks(analyse: Callable[..., "kdelib.Result"]) -> dict[str, Task]:
    def render_figure(kind: str) -> None:
        comparison_keys: dict[str, Any] = {"compare": {}} if KINDS[kind].needs_comparisons else {}
        result = analyse("x", **FIGURE_SETTINGS.get(kind, {"group": "group", **comparison_keys}))
        result.figure(kind).savefig(io.BytesIO(), format="png")

    censoring_keys = {"censored": {"column": "status", "values": "alive"}}
    return {
        "`analyse`": lambda: analyse("x"),
        "with `where`": lambda: analyse("x", where={"group": ["a", "b"], "x": {"above": -1}}),
        "with `group` and `by`": lambda: analyse("x", group="group", by="by"),
        "with one h for 3 groups": lambda: analyse("x", group="group", bandwidth="sj", shared=True),
        "with bounds": lambda: analyse("positive", bounds=[0, None]),
        "with the log transform": lambda: analyse("positive", transform="log"),
        "with the logit transform": lambda: analyse("share", transform="logit"),
        "with the asinh transform": lambda: analyse("x", transform="asinh"),
        "with a derived column": lambda: analyse("y", derived_columns={"y": "x / positive + x"}),
        "with a period": lambda: analyse("angle", period=360),
        "of dates": lambda: analyse("day"),
        "with statistics": lambda: analyse("x", statistics={"below": [1], "hdr": [0.9]}).statistics,
        "with 3 comparisons": lambda: analyse("x", group="group", compare={}).comparisons,
        "with statistics of clusters": lambda: analyse("x", cluster="unit").statistics,
        "with statistics of a series": lambda: analyse("x", autocorrelated=True).statistics,
        "with statistics of censored rows": lambda: (
            analyse("positive", **censoring_keys).statistics
        ),
        "with a log-rank test": lambda: (
            analyse("positive", group="group", compare={}, **censoring_keys).comparisons
        ),
        "with paired effects": lambda: analyse(["x", "share"], compare={"paired": True}).effects,
        "with the methods and values": lambda: (
            result := analyse("x"),
            result.methods,
            result.values,
        ),
        **{f"with a `{kind}` figure": partial(render_figure, kind) for kind in KINDS},
    }
