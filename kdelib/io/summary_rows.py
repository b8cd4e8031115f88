"""Find the rows of a table that summarise other rows: totals, subtotals and blocks of statistics.

A label alone drops no row, since a film may be called Total Recall. The row's values must also
follow from the rows next to it. Where the evidence is mixed, `data.summary_rows` decides.
"""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from enum import IntEnum
from functools import cache
from typing import NamedTuple

import numpy as np

from kdelib.config.data import DataConfig
from kdelib.core.arrays import Floats, Indices
from kdelib.errors import KdelibError, quote_value
from kdelib.io.parsing.chunks import RowNumbers, TableMetadata, expand_row_numbers, normalize_name
from kdelib.io.parsing.summary_labels import (
    LABEL_ROW_COUNT,
    STRONG_STATISTICS,
    WEAK_STATISTICS,
    Certainty,
    LabelKind,
    Statistic,
    classify_label,
)
from kdelib.text.formatting import format_shortest

RELATIVE_TOLERANCE = 1e-9
"""The fraction by which two sums of the same floats may differ."""
NEAR_FRACTION = 0.05
"""A sum within this fraction, or another statistic within this many sd, is nearly right."""
MIN_DISTINCT_TERMS = 8
"""A sum of fewer distinct terms may be a coincidence."""
MAX_BLOCK_ROWS = 10
"""The most rows that a block of statistics at the end of a table is expected to have."""
MAX_MISMATCHES = 20
"""A label is a category once its mismatched rows outnumber the others by this many."""
MIN_COMPUTED_DIGITS = 10
"""A value with this many significant digits, below values with fewer, was computed."""
UNMISTAKABLE_LABEL = re.compile(r"(?i)\s*(grand |sub[- ]?)total")
REMEDY = (
    "If such rows are summaries, set data.summary_rows to exclude; if they are data, to include."
)


class _Match(IntEnum):
    """How well a labelled row's values agree with the statistics of other rows."""

    NONE = 0
    NEAR = 1
    ROUNDED = 2
    """Equal to the last digit, but with so few digits or rows that it may be a coincidence."""
    EXACT = 3
    SUM = 4
    LONG_SUM = 5
    """Equal to a sum of at least `MIN_DISTINCT_TERMS` distinct terms."""
    BLANK = 6
    """The row has no value to compare."""


EVIDENCE_POINTS = {_Match.EXACT: 1, _Match.SUM: 2, _Match.LONG_SUM: 4}
"""A data row is often near the mean of its neighbours, and seldom equal to their sum."""
REQUIRED_POINTS = {Certainty.STRONG: 2, Certainty.WEAK: 2, Certainty.QUALIFIED: 4}
"""The evidence, over all rows, that drops a label where a summary is not expected."""


class _Candidate(NamedTuple):
    """A row that has a summary label."""

    row_index: int
    label: str
    kind: LabelKind


def find_summary_rows(
    table: TableMetadata,
    row_numbers: Sequence[RowNumbers],
    columns: Sequence[Sequence[Floats]],
    data: DataConfig,
) -> list[int]:
    """Return the numbers of the summary rows among the selected rows of `table`.

    `row_numbers`, and each of the value `columns`, have one non-empty array per chunk. A label that
    `data.where` selects is data. Raises KdelibError if a row may be either a summary or data.
    """
    if data.summary_rows == "include":
        return []
    kinds = filter(None, map(classify_label, set(table.summary_labels.values())))
    has_strong_label = any(kind.certainty > Certainty.WEAK for kind in kinds)
    if has_strong_label or row_numbers[-1][-1] in table.summary_labels:
        all_numbers = np.concatenate(list(map(expand_row_numbers, row_numbers)))
        order = np.argsort(all_numbers, kind="stable")  # blank rows are a chunk of their own
        all_numbers = all_numbers[order]
        values = [np.concatenate(arrays)[order] for arrays in columns]
        if indices := _find_labelled_rows(table, all_numbers, values, data):
            return all_numbers[indices].tolist()
    if all(_is_sum(arrays[0][0], [arrays[0][1:], *arrays[1:]]) for arrays in columns):
        return [int(row_numbers[0][0])]
    if all(_is_sum(arrays[-1][-1], [*arrays[:-1], arrays[-1][:-1]]) for arrays in columns):
        return [int(row_numbers[-1][-1])]
    count = min(map(_count_computed_values, columns))
    return list(map(int, row_numbers[-1][-count:])) if count else []


def _find_labelled_rows(
    table: TableMetadata, row_numbers: Indices, columns: Sequence[Floats], data: DataConfig
) -> list[int]:
    """Return the indices of the rows whose label and values both show a summary."""
    candidates = _list_candidates(table, row_numbers, data)
    row_count = len(row_numbers)
    ambiguities: list[tuple[_Candidate, str]] = []
    # A category such as "average" distorts the other statistics, so check again without it.
    while candidates:
        matches = _match_candidates(candidates, columns)
        categories, ambiguities = _classify_labels(matches, row_count)
        if data.summary_rows == "exclude":
            categories = [kind for kind in categories if kind.certainty < Certainty.STRONG]
        if not categories:
            break
        category = min(categories, key=lambda kind: kind.certainty)
        candidates = _remove_isolated(
            [candidate for candidate in candidates if candidate.kind != category], row_count
        )
    if not candidates:
        return []
    indices = [candidate.row_index for candidate in candidates]
    location = table.format_location()
    inner_rows = [
        index for index in indices if MAX_BLOCK_ROWS <= index < row_count - MAX_BLOCK_ROWS
    ]
    if inner_rows and row_numbers[-1] > LABEL_ROW_COUNT:
        raise KdelibError(
            f"{location}row {row_numbers[inner_rows[0]]} may be a subtotal, and subtotals are "
            f"found only up to row {LABEL_ROW_COUNT:,}. Set data.summary_rows to include, and "
            "leave out the subtotals with data.where."
        )
    if data.summary_rows == "exclude":
        return indices
    if ambiguities:
        candidate, reason = ambiguities[0]
        values = (column[candidate.row_index] for column in columns)
        cells = ", ".join(format_shortest(value) for value in values if not np.isnan(value))
        raise KdelibError(
            f"{location}row {row_numbers[candidate.row_index]} is labelled "
            f"{quote_value(candidate.label)}, {reason.format(cells)}. {REMEDY}"
        )
    if remainder := _find_block_remainder(indices, columns):
        raise KdelibError(
            f"{location}row {row_numbers[remainder[0]]} follows the summary in row "
            f"{row_numbers[indices[-1]]}, and may be part of it. If so, set data.skip_rows to "
            f"{row_numbers[remainder].tolist()}; if it is data, set data.summary_rows to exclude."
        )
    return indices


def _list_candidates(
    table: TableMetadata, row_numbers: Indices, data: DataConfig
) -> list[_Candidate]:
    selected_labels = {
        normalize_name(value)
        for condition in data.where.values()
        for value in condition.get("is", ())
    }
    labelled_numbers = sorted(table.summary_labels)
    indices = np.searchsorted(row_numbers, labelled_numbers).tolist()
    candidates = []
    for index, row_number in zip(indices, labelled_numbers, strict=True):
        label = table.summary_labels[row_number]
        is_selected = index < len(row_numbers) and row_numbers[index] == row_number
        kind = classify_label(label)
        if is_selected and kind and normalize_name(label) not in selected_labels:
            candidates.append(_Candidate(index, label, kind))
    return _remove_isolated(candidates, len(row_numbers))


def _split_into_runs(candidates: Sequence[_Candidate]) -> list[list[_Candidate]]:
    """Split `candidates` into runs of adjacent rows."""
    runs: list[list[_Candidate]] = []
    for candidate in candidates:
        if not runs or runs[-1][-1].row_index + 1 < candidate.row_index:
            runs.append([])
        runs[-1].append(candidate)
    return runs


def _remove_isolated(candidates: Sequence[_Candidate], row_count: int) -> list[_Candidate]:
    """Keep a weak label only beside a stronger one, or at the end if it occurs nowhere else."""
    runs = _split_into_runs(candidates)
    kept = [run for run in runs if any(row.kind.certainty > Certainty.WEAK for row in run)]
    if runs and runs[-1][-1].row_index == row_count - 1 and runs[-1] not in kept[-1:]:
        kinds = [candidate.kind for candidate in candidates]
        kept.append([row for row in runs[-1] if kinds.count(row.kind) == 1])
    return [candidate for run in kept for candidate in run]


def _match_candidates(
    candidates: Sequence[_Candidate], columns: Sequence[Floats]
) -> dict[_Candidate, _Match]:
    """Compare each candidate with the rows above it, the rows below it and the whole table."""
    row_count = len(columns[0])
    is_data = np.ones(row_count, bool)
    is_data[[candidate.row_index for candidate in candidates]] = False

    @cache
    def summarize(column_index: int, scope: range, statistic: Statistic) -> _Summary:
        values = columns[column_index][scope.start : scope.stop][is_data[scope.start : scope.stop]]
        return _summarize_values(values[~np.isnan(values)], statistic)

    def match_row(candidate: _Candidate, scope: range) -> _Match:
        return min(
            max(
                _compare(column[candidate.row_index], summarize(column_index, scope, statistic))
                for statistic in candidate.kind.statistics
            )
            for column_index, column in enumerate(columns)
        )

    matches = {}
    mismatch_surplus: dict[LabelKind, int] = defaultdict(int)
    for run, scopes in _list_scopes(_split_into_runs(candidates), row_count):
        for candidate in run:
            match = _Match.NONE
            if mismatch_surplus[candidate.kind] < MAX_MISMATCHES:
                match = max(match_row(candidate, scope) for scope in scopes)
            mismatch_surplus[candidate.kind] += 1 if match is _Match.NONE else -1
            matches[candidate] = match
    return matches


def _list_scopes(
    runs: Sequence[list[_Candidate]], row_count: int
) -> Iterator[tuple[list[_Candidate], list[range]]]:
    """Yield each run, with the ranges of rows that it may summarise.

    Where subtotals are nested, an outer level ends in a longer run than the levels inside it.
    """
    stops = [*(run[0].row_index for run in runs[1:]), row_count]
    level_starts = [0] * (MAX_BLOCK_ROWS + 1)
    for run, stop in zip(runs, stops, strict=False):
        start = run[-1].row_index + 1
        levels = slice(min(len(run), MAX_BLOCK_ROWS))
        above = [range(index, run[0].row_index) for index in set(level_starts[levels])]
        yield run, [*above, range(start, stop), range(row_count)]
        level_starts[levels] = [start] * levels.stop


class _Summary(NamedTuple):
    """A statistic of some rows."""

    value: float
    near_tolerance: float
    best_match: _Match
    """The match of a cell that equals `value`."""


def _summarize_values(values: Floats, statistic: Statistic) -> _Summary:
    if not len(values):
        return _Summary(np.nan, 0, _Match.NONE)
    with warnings.catch_warnings(action="ignore"):  # such as the sd of one value, which is NaN
        result = float(statistic(values))
        spread = abs(result) if statistic is np.sum else float(np.std(values))
    if np.count_nonzero(values) < 2 or spread == 0:
        return _Summary(result, 0, _Match.ROUNDED)
    best_match = _Match.EXACT
    if statistic is np.sum:
        is_long = len(np.unique(values[:1000])) >= MIN_DISTINCT_TERMS
        best_match = _Match.LONG_SUM if is_long else _Match.SUM
    return _Summary(result, NEAR_FRACTION * spread, best_match)


def _compare(value: float, summary: _Summary) -> _Match:
    if np.isnan(value):
        return _Match.BLANK
    error = abs(value - summary.value)
    if not np.isfinite(error):
        return _Match.NONE
    resolution = 10.0 ** int(Decimal(format_shortest(value)).as_tuple().exponent)
    is_near = error <= summary.near_tolerance
    if error <= resolution / 2 + RELATIVE_TOLERANCE * abs(value):
        return summary.best_match if is_near else _Match.ROUNDED
    return _Match.NEAR if is_near else _Match.NONE


def _classify_labels(
    matches: dict[_Candidate, _Match], row_count: int
) -> tuple[list[LabelKind], list[tuple[_Candidate, str]]]:
    """Return the kinds of label that are categories, and the doubtful rows with their reasons."""
    rows_by_kind = defaultdict(list)
    for candidate in matches:
        rows_by_kind[candidate.kind].append(candidate)
    # A weak label after a strong one that matches, such as SD after Mean, is part of its block.
    block_rows = set()
    runs = _split_into_runs(list(matches))
    for run in runs:
        if run[0].kind.certainty is Certainty.STRONG and matches[run[0]] >= _Match.ROUNDED:
            block_rows.update(run[1:])
    # Adjacent rows with one label are compared with the same statistic, so they count once.
    points = sum(
        sum({row.kind: EVIDENCE_POINTS.get(matches[row], 0) for row in run}.values())
        for run in runs
    )
    closing_index = max(runs[-1][0].row_index, row_count - MAX_BLOCK_ROWS)
    categories = []
    ambiguities = []
    for kind, rows in rows_by_kind.items():
        is_few = len(rows) == 1 or 2 * len(rows) < row_count
        is_closing = is_few and rows[0].row_index >= closing_index
        is_leading = rows[-1].row_index == 0
        is_last = len(rows) == 1 and rows[0].row_index == row_count - 1
        is_expected = block_rows.issuperset(rows) or (
            kind.certainty is Certainty.STRONG and (is_closing or is_leading)
        )
        row_matches = [matches[row] for row in rows if matches[row] is not _Match.BLANK]
        near_count = sum(match not in (_Match.NONE, _Match.ROUNDED) for match in row_matches)
        mismatches = [row for row in rows if matches[row] < _Match.ROUNDED]
        is_unmistakable = any(UNMISTAKABLE_LABEL.match(row.label) for row in rows)
        if mismatches:
            is_plausible = kind.certainty > Certainty.WEAK and (
                is_last or 2 * near_count >= len(row_matches) > 1
            )
            if is_expected or is_plausible or is_unmistakable:
                ambiguities.append(
                    (mismatches[0], "but {} does not follow from the rows beside it")
                )
            else:
                categories.append(kind)
        elif is_expected or is_unmistakable:
            continue
        elif not row_matches:
            categories.append(kind)
        elif not near_count or points < REQUIRED_POINTS[kind.certainty]:
            ambiguities.append(
                (rows[0], "and {} follows from the rows beside it, perhaps by chance")
            )
    return categories, ambiguities


def _find_block_remainder(summary_indices: Sequence[int], columns: Sequence[Floats]) -> list[int]:
    """Return the few rows below the last summary that it omits, such as one labelled 95% CI."""
    remainder = range(summary_indices[-1] + 1, len(columns[0]))
    if len(remainder) > MAX_BLOCK_ROWS or summary_indices[0] == 0:
        return []
    return [index for index in remainder if any(not np.isnan(column[index]) for column in columns)]


def _is_sum(value: float, arrays: Sequence[Floats]) -> bool:
    """Return whether `value` is the sum of `arrays`, which have no negative term."""
    total = 0.0
    limit = value * (1 + RELATIVE_TOLERANCE)
    for array in arrays:  # a large table usually exits in its first rows
        if np.nansum(array[:1000]) > limit or np.fmin.reduce(array, initial=0) < 0:
            return False
        total += np.nansum(array)
        if not total <= limit < np.inf:
            return False
    if total < value * (1 - RELATIVE_TOLERANCE):
        return False
    terms = np.unique(np.concatenate(arrays))
    return bool(np.count_nonzero(terms > 0) >= MIN_DISTINCT_TERMS)


def _count_computed_values(arrays: Sequence[Floats]) -> int:
    """Count the last values that are unrounded statistics of the rounded values above them."""

    def is_unrounded(value: float) -> bool:
        return not np.isnan(value) and float(f"{value:.{MIN_COMPUTED_DIGITS - 1}g}") != value

    tail = arrays[-1][-MAX_BLOCK_ROWS:]
    if not any(map(is_unrounded, tail)) or any(map(is_unrounded, arrays[0][:MIN_DISTINCT_TERMS])):
        return 0
    values = np.concatenate(arrays)
    statistics = {
        statistic
        for statistics in (STRONG_STATISTICS | WEAK_STATISTICS).values()
        for statistic in statistics
    }
    for count in range(1, min(len(tail), len(values) - MIN_DISTINCT_TERMS) + 1):
        observations = values[:-count][~np.isnan(values[:-count])]
        results = [_summarize_values(observations, statistic).value for statistic in statistics]
        is_equal = np.isclose(tail[-count:, None], results, RELATIVE_TOLERANCE, atol=0)
        new_values = np.setdiff1d(tail[-count:], observations)  # a data row may tie the maximum
        if is_equal.any(axis=1).all() and any(map(is_unrounded, new_values)):
            return count
    return 0
