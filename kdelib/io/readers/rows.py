"""Column extraction for the row-oriented formats: CSV and workbooks."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from kdelib.errors import KdelibError, quote_value
from kdelib.io.parsing.chunks import (
    DictionaryColumn,
    ReadRequest,
    RowChunk,
    TableMetadata,
    compress_row_numbers,
    format_ordinal_name,
)
from kdelib.io.parsing.numbers import infer_decimal_mark
from kdelib.io.parsing.summary_labels import (
    FOOTER_ROW_COUNT,
    LABEL_COLUMN_COUNT,
    LABEL_ROW_COUNT,
    LabelRow,
    find_column_labels,
    find_row_labels,
)
from kdelib.io.readers.header import Header, TextRows, is_blank_row
from kdelib.notes import RowExclusion

NumberedRow = tuple[int, Sequence[Any]]


def infer_default_decimal(data_rows: TextRows, separator: str | None = None) -> str | None:
    """Return the decimal mark to assume for a cell such as 1.234, or None if it is ambiguous.

    A point in some column may be part of a code or a date, so it is no evidence. A decimal comma
    is evidence against the point. With `separator` ";", 1.000 may be a thousand.
    """
    comma_cells = (cell for cells in data_rows for cell in cells if "," in cell)
    if any(infer_decimal_mark([cell]) == "," for cell in comma_cells):
        return "," if separator == ";" else None
    return None if separator == ";" else "."


class ColumnExtractor:
    """Projects the rows below `header` onto the columns of `request`, and fills in `metadata`."""

    def __init__(self, request: ReadRequest, header: Header, metadata: TableMetadata) -> None:
        self._header = header
        self.metadata = metadata
        metadata.header = header.names
        self.first_row_number = header.first_data_row_number
        self.skipped_row_numbers = set(request.data.skip_rows)
        self.column_indices: dict[str, int] = {}
        for name in request.numeric_columns:
            self._add_numeric_column(name, request)
        for name in request.other_columns:
            [self.column_indices[name]] = header.find_columns(name, replicates=False)
        self.column_count = max(*header.named_indices, *self.column_indices.values()) + 1
        self._allows_unnamed_values = request.data.replicates is not None
        self.tail_rows: deque[LabelRow] = deque(maxlen=FOOTER_ROW_COUNT)

    def _add_numeric_column(self, name: str, request: ReadRequest) -> None:
        indices = self._header.find_columns(name, request.data.replicates)
        names = [name]
        if len(indices) > 1:
            if request.data.header_rows is None:
                self._header.reject_replicate_numbers(indices)
            names = [format_ordinal_name(name, ordinal + 1) for ordinal in range(len(indices))]
            self.metadata.replicate_names[name] = names
        self.column_indices.update(zip(names, indices, strict=True))
        self.metadata.row_advice |= self._header.describe_continuation_rows(indices[0])

    def extract_chunk(self, rows: Iterable[NumberedRow]) -> RowChunk:
        """Return the requested columns of `rows`. Skip blank rows, and reject ragged ones."""
        row_numbers: list[int] = []
        label_count = min(LABEL_COLUMN_COUNT, self.column_count)
        label_cells: list[object] = []  # a list for each row would slow the garbage collector
        columns: dict[int, list[Any]] = {index: [] for index in self.column_indices.values()}
        first_index = min(columns)
        for row_number, cells in rows:
            if row_number in self.skipped_row_numbers:
                self.metadata.excluded_rows[RowExclusion.SKIPPED].append(row_number)
                continue
            # Testing one cell first avoids the full checks for most rows.
            if len(cells) != self.column_count or not str(cells[first_index]).strip():
                if is_blank_row(cells):
                    continue
                self._validate_row_length(row_number, cells)
            row_numbers.append(row_number)
            self.tail_rows.append((row_number, cells))
            if row_number <= LABEL_ROW_COUNT:
                label_cells += cells[:label_count]
            for index, column in columns.items():
                column.append(cells[index])
        self.metadata.summary_labels |= find_column_labels(
            (label_cells[index::label_count] for index in range(label_count)),
            row_numbers[: len(label_cells) // label_count],
        )
        return RowChunk(
            compress_row_numbers(row_numbers),
            {
                name: DictionaryColumn.from_values(columns[index])
                for name, index in self.column_indices.items()
            },
        )

    def _validate_row_length(self, row_number: int, cells: Sequence[object]) -> None:
        # An unnamed column may hold remarks, but digits there are a number split at its comma.
        extra_cell = cells[self.column_count] if len(cells) > self.column_count else None
        has_digits = isinstance(extra_cell, str) and extra_cell.strip().isdecimal()
        has_split_number = has_digits and not self._allows_unnamed_values
        is_short = len(cells) < self.column_count
        if is_short or has_split_number or not is_blank_row(cells[len(self._header.names) :]):
            raise KdelibError(
                f"row {row_number} has {len(cells)} cells but the header has {self.column_count}: "
                f"{quote_value(list(cells))}. Set data.separator or, if the row is not data, "
                f"add {row_number} to data.skip_rows."
            )

    def insert_missing_rows(self, chunks: Iterable[RowChunk]) -> Iterator[RowChunk]:
        """Yield `chunks` and, for a single-column table, its blank rows as missing values.

        Blank rows in a wider table, or after the last value, are not observations. At the end,
        search the table's last rows for summary labels.
        """
        is_single_column = len({*self._header.named_indices, *self.column_indices.values()}) == 1
        start = self.first_row_number
        for chunk in chunks:
            if not len(chunk.row_numbers):
                continue
            stop = chunk.row_numbers[-1] + 1
            if is_single_column and len(chunk.row_numbers) < stop - start:
                filled_rows = np.hstack([chunk.row_numbers, *self.metadata.excluded_rows.values()])
                blank_rows = np.setdiff1d(np.arange(start, stop), filled_rows)
                yield RowChunk(
                    blank_rows,
                    {
                        name: DictionaryColumn.from_constant(None, len(blank_rows))
                        for name in chunk.columns
                    },
                )
            start = stop
            yield chunk
        self.metadata.summary_labels |= find_row_labels(self.tail_rows)
