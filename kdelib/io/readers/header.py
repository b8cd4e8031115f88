"""Locate the header of a CSV file or a sheet, and resolve column names to column indices."""

import re
from collections.abc import Collection, Iterable, Sequence
from itertools import filterfalse, islice, takewhile, zip_longest
from statistics import median_high
from typing import Any, NamedTuple

from kdelib.config.data import MAX_HEADER_ROWS
from kdelib.errors import KdelibError, quote_value
from kdelib.io.parsing.chunks import (
    build_missing_column_error,
    find_matching_columns,
    format_ordinal_name,
    match_pattern,
    normalize_name,
    split_ordinal_name,
)
from kdelib.io.parsing.numbers import is_missing, is_numeric, split_limit, split_unit

HEAD_ROWS = 1000
"""The number of leading rows that are searched for the header."""
MAX_HEAD_CELLS = 100_000
"""Reduces the searched rows of a wide table, but not below `MIN_HEAD_ROWS`."""
MIN_HEAD_ROWS = 20
MAX_METADATA_NUMBERS = 3
"""A header candidate with more numbers than this below it is a header, not a metadata row."""
MIN_REPLICATE_VALUES = 3
"""An unnamed column with fewer values, beside a longer one, holds remarks."""

TextRows = Sequence[Sequence[str]]


class HeaderCandidate(NamedTuple):
    """Rows that contain the requested column name. The most likely header sorts first."""

    is_followed_by_text: bool
    stop_index: int
    """The 0-based index of the row below the header."""


class Header:
    """The `row_count` rows of `head`, a table's leading rows, that end before `stop_index`.

    `merged_cells` has the (row, column) indices of cells that are merged with their left neighbour.
    A blank cell with no text above it also continues its left neighbour, as a merged cell does
    after export to CSV.
    """

    def __init__(
        self,
        head: TextRows,
        stop_index: int,
        row_count: int,
        merged_cells: Collection[tuple[int, int]] = (),
    ) -> None:
        self._head = head
        self._row_indices = range(stop_index - row_count, stop_index)
        self._merged_cells = merged_cells
        self.first_data_row_number = stop_index + 1
        rows = ([cell.strip() for cell in head[index]] for index in self._row_indices)
        self._unmerged_cells = list(zip_longest(*rows, fillvalue=""))
        self._cells = self._fill_blank_cells()
        self.names = [" ".join(filter(None, cells)) for cells in self._cells]
        """The full name of each column; "" if it has none."""
        self.named_indices = [
            index for index, cells in enumerate(self._unmerged_cells) if any(cells)
        ]
        """The columns that have header text of their own."""

    def _fill_blank_cells(self) -> list[Sequence[str]]:
        rows_with_merges = {row_index for row_index, _ in self._merged_cells}
        columns: list[Sequence[str]] = list(self._unmerged_cells)
        for index, unmerged_cells in enumerate(self._unmerged_cells):
            if index == 0 or unmerged_cells[0] or not any(columns[index - 1]):
                continue
            if not (any(unmerged_cells) or self._is_merged(index) or self._has_values(index)):
                continue
            cells = list(unmerged_cells)
            for depth, row_index in enumerate(self._row_indices):
                if unmerged_cells[depth]:
                    break
                if row_index not in rows_with_merges or (row_index, index) in self._merged_cells:
                    cells[depth] = columns[index - 1][depth]
            columns[index] = cells
        return columns

    def _is_merged(self, index: int) -> bool:
        return any((row_index, index) in self._merged_cells for row_index in self._row_indices)

    def _get_filled_cells(self, index: int) -> list[str]:
        rows = self._head[self._row_indices.stop :]
        return [cells[index] for cells in rows if index < len(cells) and cells[index].strip()]

    def _has_values(self, index: int) -> bool:
        """Return whether the column at `index` holds a series of values, rather than remarks."""
        cells = [cell for cell in self._get_filled_cells(index) if not is_missing(cell)]
        value_count = sum(map(is_value_like, cells))
        return 2 * value_count > len(cells) and (
            value_count >= min(MIN_REPLICATE_VALUES, len(self._get_filled_cells(index - 1)))
        )

    def match_name(self, name: str) -> list[int]:
        """Return the indices of the columns named `name`, in full or by some of their cells."""
        if indices := find_matching_columns(name, self.names):
            return indices
        return [index for index, cells in enumerate(self._cells) if _is_joined_from(name, cells)]

    def find_columns(self, name: str, replicates: bool | None) -> list[int]:
        """Return the index of the column `name`, or the indices of its replicate columns.

        `replicates` is `data.replicates`. If it is None, only a merged cell implies replicates.
        """
        indices = self.match_name(name)
        if not indices:
            base_name, ordinal = split_ordinal_name(name)
            indices = self.match_name(base_name)[ordinal - 1 : ordinal]
        if not indices:
            raise self._build_missing_error(name)
        # A cell may be merged over empty columns, only to widen it.
        indices[1:] = [
            index
            for index in indices[1:]
            if any(self._unmerged_cells[index]) or self._get_filled_cells(index)
        ]
        if len(indices) == 1 or replicates:
            return indices
        are_unnamed = not any(any(self._unmerged_cells[index]) for index in indices[1:])
        if are_unnamed and replicates is False:
            return indices[:1]
        if are_unnamed and all(map(self._is_merged, indices[1:])):
            return indices
        raise self._build_duplicate_error(name, indices, are_unnamed)

    def reject_replicate_numbers(self, indices: Sequence[int]) -> None:
        """Raise if the row below may be a header row that numbers the columns at `indices`."""
        stop = self._row_indices.stop
        cells = [_get_cell(row, index) for row in self._head[stop : stop + 1] for index in indices]
        if [cell.strip() for cell in cells] == [str(index + 1) for index in range(len(indices))]:
            raise KdelibError(
                f"row {stop + 1} holds 1 to {len(indices)}, which may number the replicates. "
                "If it is part of the header, set data.header_rows to 2; if it is data, to 1."
            )

    def describe_continuation_rows(self, column_index: int) -> dict[int, str]:
        """Map the number of each row of text below the header, such as units, to its remedy."""

        def is_text_row(cells: Sequence[str]) -> bool:
            cell = _get_cell(cells, column_index)
            is_text = not (is_missing(cell) or is_value_like(cell) or re.match(r"\s*[<>≤≥]", cell))
            return is_text and not any(map(is_numeric, cells))

        start = self._row_indices.stop
        rows = self._head[start : self._row_indices.start + MAX_HEADER_ROWS]
        stop = start + len(list(takewhile(is_text_row, rows)))
        advice = _describe_header_rows(range(self._row_indices.start, stop))
        return dict.fromkeys(
            range(start + 1, stop + 1), f"{advice}, which also skips units and descriptions."
        )

    def _extend(self) -> "Header":
        """Return this header with the adjacent rows that hold text alone."""

        def is_text_row(cells: Sequence[str]) -> bool:
            return _count_filled_cells(cells) > 1 and not any(map(is_value_like, cells))

        start = self._row_indices.start
        stop = self._row_indices.stop
        start -= len(list(takewhile(is_text_row, reversed(self._head[:start]))))
        stop += len(list(takewhile(is_text_row, self._head[stop:])))
        if stop - start > MAX_HEADER_ROWS:
            return self
        return Header(self._head, stop, stop - start, self._merged_cells)

    def _build_missing_error(self, name: str) -> KdelibError:
        extended = self._extend()
        if extended.match_name(name):
            return KdelibError(
                f"There is no column {quote_value(name)} in row {self._row_indices.stop}. "
                f"{_describe_header_rows(extended._row_indices)}."
            )
        return build_missing_column_error(name, list(dict.fromkeys(self.names)))

    def _build_duplicate_error(
        self, name: str, indices: Sequence[int], are_unnamed: bool
    ) -> KdelibError:
        cause = (
            f"Columns {indices[0] + 1} and {indices[1] + 1} are both named {quote_value(name)} "
            f"in row {self._row_indices.stop}."
        )
        pooling = f"If the {len(indices)} columns are replicates, set data.replicates to true."
        for header in (self, self._extend()):
            full_names = [header.names[index] for index in indices]
            if len(set(full_names)) == len(indices):
                choice = f"such as {quote_value(full_names[0])} or {quote_value(full_names[1])}"
                if header is self:
                    return KdelibError(f"{cause} Give a full name, {choice}. {pooling}")
                advice = _describe_header_rows(header._row_indices)
                return KdelibError(f"{cause} {advice} and give a full name, {choice}.")
        if are_unnamed:
            return KdelibError(
                f"Column {indices[1] + 1} has values but no name in row {self._row_indices.stop}, "
                f"as if {quote_value(name)} had been merged over it. {pooling} To read column "
                f"{indices[0] + 1} alone, set it to false. If a decimal comma has split the "
                "values, set data.separator."
            )
        ordinal_name = quote_value(format_ordinal_name(name, 2))
        return KdelibError(f"{cause} Name one by its position, such as {ordinal_name}. {pooling}")


def _describe_header_rows(row_indices: range) -> str:
    return (
        f"If the header is rows {row_indices.start + 1} to {row_indices.stop}, "
        f"set data.header_rows to {len(row_indices)}"
    )


def _is_joined_from(name: str, cells: Sequence[str]) -> bool:
    """Return whether `name` is one of `cells`, or several of them in order, joined by spaces."""
    remainders = {normalize_name(name) + " "}
    for cell in filter(None, cells):
        prefix = normalize_name(cell) + " "
        remainders |= {remainder.removeprefix(prefix) for remainder in remainders}
    return "" in remainders


def is_blank_row(cells: Iterable[object]) -> bool:
    """Return whether all `cells` are strings of only spaces and tabs."""
    return not any(cell.strip(" \t") if isinstance(cell, str) else True for cell in cells)


def is_value_like(cell: str) -> bool:
    """Return whether `cell` is a number or limit, with any unit, or starts like a date or time."""
    _, cell = split_limit(cell)
    return is_numeric(cell) or bool(
        split_unit(cell.strip()) or re.match(r"\s*-?\d+([-/.:]\w| days?\b)", cell)
    )


def find_header(head: TextRows, column_name: str, row_count: int | None) -> HeaderCandidate | None:
    """Find the header among the leading rows `head`, where titles may also contain `column_name`.

    `row_count` is `data.header_rows`. Return None if no header has the name. Raise KdelibError if
    two rows are equally plausible.
    """
    for name in dict.fromkeys([column_name, split_ordinal_name(column_name)[0]]):
        if row_count is None or row_count == 1:
            candidate = _find_header_row(head, name, reject_rivals=row_count is None)
        else:
            candidate = _find_header_block(head, name, row_count)
        if candidate:
            return candidate
    return None


def _find_header_row(
    head: TextRows, column_name: str, reject_rivals: bool
) -> HeaderCandidate | None:
    rows = [(index, cells) for index, cells in enumerate(head) if not is_blank_row(cells)]
    header = None
    column_index = 0
    number_count = 0
    for position, (row_index, cells) in enumerate(rows):
        match_index = next(iter(find_matching_columns(column_name, cells)), None)
        header_has_data = header is not None and not header.is_followed_by_text
        if header and header_has_data and is_numeric(_get_cell(cells, column_index)):
            if reject_rivals and match_index == column_index:
                raise KdelibError(
                    f"Rows {header.stop_index} and {row_index + 1} could both be the header of "
                    f"{quote_value(column_name)}. If it is row {row_index + 1}, set data.skip_rows "
                    f"to [{header.stop_index}]; if not, set data.header_rows to 1."
                )
            number_count += 1
            if number_count > MAX_METADATA_NUMBERS:
                break
        elif match_index is not None and (header is None or cells != head[header.stop_index - 1]):
            next_row = rows[position + 1][1] if position + 1 < len(rows) else ()
            next_cell = _get_cell(next_row, match_index)
            has_data = is_value_like(next_cell) or (is_missing(next_cell) and not header_has_data)
            if header is None or has_data:
                header = HeaderCandidate(not has_data, row_index + 1)
                column_index = match_index
                number_count = 0
    return header


def _find_header_block(head: TextRows, column_name: str, row_count: int) -> HeaderCandidate | None:
    """Find the first `row_count` rows that name the column, have data below, and hold no title."""
    normalized_name = normalize_name(column_name)
    has_name_part = [
        any(part and part in normalized_name for part in map(normalize_name, cells))
        for cells in head
    ]
    candidates = []
    for start in range(len(head) - row_count + 1):
        stop = start + row_count
        if not any(has_name_part[start:stop]):
            continue
        if indices := Header(head[start:stop], row_count, row_count).match_name(column_name):
            next_row = next((cells for cells in head[stop:] if not is_blank_row(cells)), ())
            next_cell = _get_cell(next_row, indices[0])
            is_followed_by_text = not (is_value_like(next_cell) or is_missing(next_cell))
            # A lone cell in the first column may be a title, or a name over all columns.
            may_be_title = is_blank_row(head[start][1:]) and not has_name_part[start]
            is_shifted = is_blank_row(head[start]) or any(map(is_numeric, head[stop - 1]))
            candidates.append((is_followed_by_text, is_shifted, may_be_title, stop))
    if not candidates:
        return None
    is_followed_by_text, *_, stop = min(candidates)
    return HeaderCandidate(is_followed_by_text, stop)


def _get_cell(cells: Sequence[str], index: int) -> str:
    """Past the end of the row, return a placeholder that is neither numeric nor missing."""
    return cells[index] if index < len(cells) else "?"


def _count_filled_cells(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


class HeaderGuess(NamedTuple):
    """The likely names of a table that lacks a requested column. The best guess sorts last."""

    match_count: int
    """The number of `names` that match the requested name as a pattern."""
    name_count: int
    names: Sequence[str]


def guess_header(head: TextRows, pattern: str, row_count: int | None) -> HeaderGuess:
    """Guess the names, for an error message or to expand `pattern`.

    Prefer a header with matches that have data below. Otherwise take the first row with at least
    the median count of filled cells.
    """
    if "*" in pattern:
        first_matches = (name for cells in head for name in match_pattern(pattern, cells)[:1])
        for name in islice(filterfalse(is_value_like, first_matches), MIN_HEAD_ROWS):
            candidate = find_header(head, name, row_count or 1)
            if candidate and not candidate.is_followed_by_text:
                names = Header(head, candidate.stop_index, row_count or 1).names
                return HeaderGuess(len(match_pattern(pattern, names)), len(names), names)
    counts = list(map(_count_filled_cells, head))
    median_count = median_high([count for count in counts if count] or [0])
    full_rows = (cells for cells, count in zip(head, counts, strict=True) if count >= median_count)
    first_row = list(next(full_rows, ()))
    return HeaderGuess(0, len(first_row), first_row)


def clear_rows(rows: Iterable[Sequence[Any]], row_numbers: Iterable[int]) -> list[Sequence[Any]]:
    """Return `rows` with no cells in those that have the 1-based `row_numbers`."""
    cleared = set(row_numbers)
    return [() if number in cleared else cells for number, cells in enumerate(rows, 1)]
