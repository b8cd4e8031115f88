"""A result's output tables, as columns by name. CSV files and DataFrames are built from these."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from kdelib.analysis.comparisons import EffectRow, OverallTest
from kdelib.analysis.curves import Curves
from kdelib.analysis.groups import GroupKey, Groups
from kdelib.analysis.result import Result
from kdelib.analysis.statistics import Statistic
from kdelib.core.arrays import Floats
from kdelib.dates import format_iso_dates
from kdelib.text.notes import format_notes

OutputTable = dict[str, Any]
"""Column name → an array of floats, or a list in which None is a blank value."""


def build_density_table(groups: Groups, curves: Curves) -> OutputTable:
    """Return one estimator's table: the curves of all groups, concatenated."""
    blocks = [
        (curve.table.get_columns(), _get_group_labels(groups, key))
        for key, curve in curves.estimated.items()
    ]
    return _concatenate_blocks(groups, blocks)


def build_summary_table(result: Result) -> OutputTable:
    """Return summary.csv, which has one row for each estimator and group."""
    rows = []
    for curves in result.estimates:
        for key, size in result.groups.sizes.items():
            curve = curves.estimated.get(key)
            notes = [*result.groups.notes, *curves.get_notes(key)]
            row = {
                "kernel": curves.estimator.kernel,
                "bandwidth": curves.estimator.bandwidth_name,
                "group": key.group,
                **_get_group_labels(result.groups, key),
                "h": curve and curve.h,
                "kernel_sd": curve and curve.kernel_sd,
                **size._asdict(),
                "mass": curve and curve.mass,
                "modes": curve and curve.peaks.peak_count,
                "note": "; ".join(format_notes(notes, result.groups.scale)) or None,
            }
            rows.append(row)
    return _transpose_rows(rows[0], rows)


def build_statistics_table(result: Result) -> OutputTable:
    """Return statistics.csv, with dates as ISO 8601 text."""
    rows = []
    for statistic in result.statistic_rows:
        row = statistic._asdict()
        if result.groups.scale.calendar == "date":
            for name in statistic.variable_fields:
                row[name] = None if row[name] is None else format_iso_dates(row[name])[0]
        rows.append(row)
    return _transpose_rows(Statistic._fields, rows)


def build_comparisons_table(result: Result) -> OutputTable:
    """Return comparisons.csv, which has one row for each pair of groups."""
    column_names = "group reference by h overlap overlap_lower overlap_upper p_value p_adjusted"
    return _transpose_rows(column_names.split(), list(map(vars, result.comparison_results.pairs)))


def build_effects_table(result: Result) -> OutputTable:
    """Return effects.csv. For dates, differences are in days and a share's `at` is ISO 8601."""
    rows = [row._asdict() for row in result.comparison_results.effects]
    for row in rows:
        if row["statistic"] == "share_difference" and result.groups.scale.calendar == "date":
            row["at"] = format_iso_dates(row["at"])[0]
    return _transpose_rows(EffectRow._fields, rows)


def build_overall_tests_table(result: Result) -> OutputTable:
    """Return overall_tests.csv, which has one row for each value of `by`."""
    rows = [test._asdict() for test in result.comparison_results.overall_tests]
    return _transpose_rows(OverallTest._fields, rows)


def build_differences_table(result: Result) -> OutputTable:
    """Return differences.csv: the difference curves of all pairs, concatenated."""
    numeric_names = ("x", "difference", "lower", "upper")
    label_names = ("group", "reference", "by")
    blocks = [
        ({name: pair[name] for name in numeric_names}, {name: pair[name] for name in label_names})
        for pair in map(vars, result.comparison_results.pairs)
    ]
    if not blocks:
        return _transpose_rows(numeric_names + label_names, [])
    return _concatenate_blocks(result.groups, blocks)


def _get_group_labels(groups: Groups, key: GroupKey) -> dict[str, str | None]:
    """Return the `group` and `by` levels of `key`, for the roles that are set."""
    return {role: level for role, level in key._asdict().items() if getattr(groups, role)}


def _transpose_rows(column_names: Iterable[str], rows: Sequence[Mapping[str, Any]]) -> OutputTable:
    return {name: [row[name] for row in rows] for name in column_names}


def _concatenate_blocks(
    groups: Groups, blocks: Sequence[tuple[Mapping[str, Floats], Mapping[str, str | None]]]
) -> OutputTable:
    """Concatenate `blocks`: each is a curve's numeric columns, and the labels for all its rows."""
    numeric_names, label_names = blocks[0]
    table: OutputTable = {
        name: np.concatenate([columns[name] for columns, _ in blocks]) for name in numeric_names
    }
    for name in label_names:
        table[name] = []
        for columns, labels in blocks:
            table[name] += [labels[name]] * len(columns["x"])
    if groups.scale.calendar == "date":
        table["x"] = format_iso_dates(table["x"])
    return table
