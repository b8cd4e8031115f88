"""Find and read the columns that may identify an independent unit, which the config omits."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np

from kdelib.config.data import ColumnType, DataConfig
from kdelib.core.arrays import Indices
from kdelib.errors import KdelibError
from kdelib.io.column_names import is_unit_name
from kdelib.io.columns import Columns
from kdelib.io.parsing.chunks import (
    RawColumn,
    TableMetadata,
    expand_row_numbers,
    normalize_name,
)
from kdelib.io.parsing.numbers import MISSING_MARKERS
from kdelib.io.reading import NamedTable, build_request, expand_pattern
from kdelib.io.row_filter import expand_spellings
from kdelib.iterables import group_by
from kdelib.labels import format_label

MAX_SAMPLED_UNIT_COUNT = 10_000
"""In a larger table, only the ids of about this many evenly spaced rows are looked up."""
NO_UNIT = -1


def find_unit_columns(header: Iterable[str], data: DataConfig) -> list[str]:
    """Return the names in `header` that are named like an identifier, and have no role."""
    used_names = {*data.columns, *data.get_role_columns(*ColumnType).values()}
    used_names = set(map(normalize_name, used_names))
    return [
        name
        for name in dict.fromkeys(map(str.strip, header))
        if is_unit_name(name) and normalize_name(name) not in used_names
    ]


def read_unit_codes(
    tables: Sequence[NamedTable], columns: Columns, data: DataConfig, names: list[str]
) -> dict[str, Indices]:
    """Return, for each readable column of `names`, a code for the id of each of `columns.values`.

    `tables` are those that `columns` was read from. A missing id, and one that was
    not sampled, has the code `NO_UNIT`.
    """
    with suppress(KdelibError):
        return _read_codes(tables, columns, data, names)
    codes: dict[str, Indices] = {}
    for name in names if len(names) > 1 else ():
        codes |= read_unit_codes(tables, columns, data, [name])
    return codes


class _UnitEncoder:
    """Encodes the ids at every `stride`-th row, and finds the other rows that have those ids.

    The time for a column of distinct ids is therefore that of a vectorised lookup.
    """

    def __init__(self, stride: int, missing: Iterable[str]) -> None:
        self._stride = stride
        self._missing_labels = {"", "nan", *MISSING_MARKERS}.union(*map(expand_spellings, missing))
        self._codes_by_label: dict[str, int] = {}

    def encode(self, raw_column: RawColumn) -> Indices:
        """Return the code of each row of `raw_column`."""
        codes = np.full(len(raw_column), NO_UNIT)
        indices = np.arange(0, len(raw_column), self._stride)
        codes[indices] = self._encode_rows(raw_column.take(indices))
        if self._stride > 1:
            indices = np.flatnonzero(raw_column.is_in(self._codes_by_label.keys()))
            codes[indices] = self._encode_rows(raw_column.take(indices))
        return codes

    def _encode_rows(self, raw_column: RawColumn) -> Indices:
        encoded = raw_column.dictionary_encode()
        code_map = np.full(len(encoded.dictionary), NO_UNIT)
        for index, _ in encoded.find_first_occurrences():
            label = format_label(encoded.dictionary[index])
            if label not in self._missing_labels:
                code_map[index] = self._codes_by_label.setdefault(label, len(self._codes_by_label))
        return code_map[encoded.codes]


def _read_codes(
    tables: Sequence[NamedTable], columns: Columns, data: DataConfig, names: list[str]
) -> dict[str, Indices]:
    request = build_request([expand_pattern(data, tables)])
    other_columns = dict.fromkeys([*request.other_columns, *names])
    request = request._replace(
        other_columns=tuple(name for name in other_columns if name not in request.numeric_columns)
    )
    stride = max(len(columns.values) // MAX_SAMPLED_UNIT_COUNT, 1)
    encoders = {name: _UnitEncoder(stride, data.missing or ()) for name in names}
    codes = {name: np.full(len(columns.values), NO_UNIT) for name in names}
    segments_by_table = group_by(columns.iter_segments(), lambda item: item[0].table)
    for table, segments in segments_by_table.items():
        row_numbers = [expand_row_numbers(origin.row_numbers) for origin, _ in segments]
        is_selected = np.bincount(np.concatenate(row_numbers), minlength=1) > 0
        codes_by_row = {name: np.full(len(is_selected), NO_UNIT, np.int32) for name in names}
        table_name, read_table = tables[table.index]
        for chunk in read_table(request, TableMetadata(table_name)):
            chunk_rows = expand_row_numbers(chunk.row_numbers)
            indices = np.flatnonzero(is_selected[chunk_rows[chunk_rows < len(is_selected)]])
            for name in chunk.columns.keys() & names if len(indices) else ():
                raw_column = chunk.columns[name].take(indices)
                codes_by_row[name][chunk_rows[indices]] = encoders[name].encode(raw_column)
        for (_, segment), segment_rows in zip(segments, row_numbers, strict=True):
            for name in names:
                codes[name][segment] = codes_by_row[name][segment_rows]
    return codes
