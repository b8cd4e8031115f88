"""The pyarrow fast path of the CSV reader, used only where it must agree with `split_rows`."""

import io
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from kdelib.core.arrays import Indices
from kdelib.io.parsing.arrow import wrap_arrow_array
from kdelib.io.parsing.chunks import (
    RowChunk,
    RowNumbers,
    compress_row_numbers,
)
from kdelib.io.parsing.summary_labels import (
    FOOTER_ROW_COUNT,
    KEYWORD_PATTERN,
    LABEL_ROW_COUNT,
    LabelRow,
    find_row_labels,
)
from kdelib.io.readers.csv_schema import NO_SEPARATOR, CsvDialect, split_rows
from kdelib.io.readers.header import is_blank_row
from kdelib.io.readers.rows import ColumnExtractor

NEWLINE = ord("\n")
QUOTE = ord('"')
SPACE = ord(" ")
ROW_PREFIX_BYTES = 1000
"""Enough of a row to hold its first cells. Splitting all of a wide row is slow."""


def parse_chunk_with_arrow(
    text: str, first_row_number: int, dialect: CsvDialect, extractor: ColumnExtractor
) -> tuple[RowChunk, int] | None:
    """Return the chunk in `text` and its row count, or None if it must be parsed line by line."""
    if not _is_arrow_compatible(text, dialect):
        return None
    content = (text if text.endswith("\n") else text + "\n").encode()
    byte_array = np.frombuffer(content, np.uint8)
    quote_offsets = (
        np.flatnonzero(byte_array == QUOTE) if QUOTE in content else np.empty(0, np.intp)
    )
    if not _has_standard_quoting(quote_offsets, byte_array, dialect.separator):
        return None
    first_row = _split_row(content[: content.index(NEWLINE)], dialect)
    table = _read_arrow_table(
        content, dialect, extractor, max(len(first_row), extractor.column_count)
    )
    if table is None:
        return None
    row_count = len(table)
    row_numbers: RowNumbers = range(first_row_number, first_row_number + row_count)
    if any(row_number in row_numbers for row_number in extractor.skipped_row_numbers):
        return None
    arrays = {name: table[str(index)] for name, index in extractor.column_indices.items()}
    columns = {name: wrap_arrow_array(array) for name, array in arrays.items()}
    # If some column has no blank cell, no row is blank, and only the last rows must be located.
    has_full_column = any(map(_has_no_blank_cells, arrays.values()))
    is_searched = first_row_number <= LABEL_ROW_COUNT
    tail_count = (
        min(FOOTER_ROW_COUNT, row_count) if has_full_column and not is_searched else row_count
    )
    starts, ends = _find_tail_spans(byte_array, quote_offsets, tail_count, row_count)
    if is_searched:
        indices = _find_keyword_rows(
            content, starts[: LABEL_ROW_COUNT - first_row_number + 1], ends
        )
        rows = _split_prefixes(
            content, first_row_number + indices, starts[indices], ends[indices], dialect
        )
        extractor.metadata.summary_labels |= find_row_labels(rows)
    if not has_full_column and (blank_indices := _find_blank_rows(content, starts, ends, dialect)):
        kept_indices = np.delete(np.arange(row_count), blank_indices)
        columns = {name: column.take(kept_indices) for name, column in columns.items()}
        row_numbers = compress_row_numbers(first_row_number + kept_indices)
        starts = starts[kept_indices]
        ends = ends[kept_indices]
    tail = slice(-FOOTER_ROW_COUNT, None)
    extractor.tail_rows += _split_prefixes(
        content, row_numbers[tail], starts[tail], ends[tail], dialect
    )
    return RowChunk(row_numbers, columns), row_count


def _find_keyword_rows(content: bytes, starts: Indices, ends: Indices) -> Indices:
    """Return the indices of the rows at `starts` that have a word such as Total or SD."""
    offsets = np.append(starts, ends[len(starts) - 1]).astype(np.int64)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(content)]
    rows = pa.Array.from_buffers(pa.large_string(), len(starts), buffers)
    rows = pc.utf8_slice_codeunits(rows, 0, ROW_PREFIX_BYTES)
    pattern = f"(?i)(?:^|[^a-z])(?:{KEYWORD_PATTERN})(?:$|[^a-z])"
    return np.array(
        pc.indices_nonzero(pc.match_substring_regex(rows, pattern)).to_pylist(), np.intp
    )


def _split_prefixes(
    content: bytes, row_numbers: RowNumbers, starts: Indices, ends: Indices, dialect: CsvDialect
) -> list[LabelRow]:
    """Return the number and the leading cells of each row. Few are read, so they split lazily."""

    def split_prefix(prefix: bytes) -> Iterator[str]:
        yield from _split_row(prefix, dialect)

    stops = np.minimum(ends, starts + ROW_PREFIX_BYTES)
    return [
        (int(row_number), split_prefix(content[start:stop]))
        for row_number, start, stop in zip(
            row_numbers, starts.tolist(), stops.tolist(), strict=True
        )
    ]


def _split_row(row: bytes, dialect: CsvDialect) -> list[str]:
    text = row.decode(errors="ignore")  # `row` may be truncated inside a character
    if '"' not in text:
        return text.split(dialect.separator)
    return next(split_rows(io.StringIO(text), dialect, strict=False))


def _has_no_blank_cells(column: pa.ChunkedArray) -> bool:
    """Return whether every cell is non-empty and starts with a byte other than whitespace."""
    for array in filter(len, column.chunks):
        _, offset_buffer, data_buffer = array.buffers()
        offsets = np.frombuffer(offset_buffer, np.int64, len(array) + 1)
        if (offsets[1:] == offsets[:-1]).any() or np.frombuffer(data_buffer, np.uint8).take(
            offsets[:-1]
        ).min() <= SPACE:
            return False
    return True


def _is_arrow_compatible(text: str, dialect: CsvDialect) -> bool:
    """Return whether `text` has no comment, byte order mark or padding that Arrow would misread."""
    if not dialect.separator.isascii() or text.startswith("\ufeff"):
        return False
    if "#" in text and re.search(f"(?m)\n{dialect.comment_pattern}", "\n" + text):
        return False
    if dialect.is_aligned:
        paddings = ["  ", "\t", "\n ", " \n"]
    elif dialect.separator == NO_SEPARATOR:
        paddings = [f"{character}\n" for character in ",;\t " if character in text]
    else:
        return True
    return not any(padding in f"\n{text}\n" for padding in paddings)


def _has_standard_quoting(quote_offsets: Indices, byte_array: np.ndarray, separator: str) -> bool:
    """Return whether every quote opens or closes a cell, or is doubled."""
    # Offset -1 wraps to the last byte, which is a newline.
    adjacent_bytes = byte_array[np.append(quote_offsets[::2] - 1, quote_offsets[1::2] + 1)]
    is_delimiter = _build_byte_mask(separator + '"\n')
    return len(quote_offsets) % 2 == 0 and bool(is_delimiter[adjacent_bytes].all())


def _find_tail_spans(
    byte_array: np.ndarray, quote_offsets: Indices, tail_count: int, row_count: int
) -> tuple[Indices, Indices]:
    """Return the start and end offsets of the last `tail_count` of `row_count` rows."""
    estimated_start = max(len(byte_array) - 2 * tail_count * len(byte_array) // row_count, 0)
    for start in (estimated_start, 0):
        ends = start + np.flatnonzero(byte_array[start:] == NEWLINE)
        if len(quote_offsets):  # a newline inside quotes does not end a row
            ends = ends[np.searchsorted(quote_offsets, ends) % 2 == 0]
        if len(ends) > tail_count or start == 0:
            break
    return np.append(0, ends + 1)[-tail_count - 1 : -1], ends[-tail_count:]


def _find_blank_rows(
    content: bytes, starts: Indices, ends: Indices, dialect: CsvDialect
) -> list[int]:
    """Return the indices of blank rows. Only rows that start with four filler bytes are split."""
    byte_array = np.frombuffer(content, np.uint8)
    filler = dialect.separator + ' \t"'
    is_filler = _build_byte_mask(filler + "\n")
    indices = np.flatnonzero(is_filler[byte_array[starts]])
    for step in range(1, 4):
        offsets = np.minimum(starts[indices] + step, ends[indices])
        indices = indices[is_filler[byte_array[offsets]]]
    filler_bytes = filler.encode()
    lines = {index: content[starts[index] : ends[index]] for index in indices.tolist()}
    return [
        index
        for index, line in lines.items()
        if not line.strip(filler_bytes) and is_blank_row(_split_row(line, dialect))
    ]


def _build_byte_mask(characters: str) -> np.ndarray:
    """Return a lookup table of 256 booleans that is true for the bytes of `characters`."""
    return np.isin(np.arange(256), list(characters.encode()))


def _read_arrow_table(
    content: bytes, dialect: CsvDialect, extractor: ColumnExtractor, column_count: int
) -> pa.Table | None:
    """Read the requested columns as strings, named by index. Return None for a ragged table."""
    names = [str(index) for index in range(column_count)]
    types = {str(index): pa.large_string() for index in extractor.column_indices.values()}
    types |= {str(index): pa.null() for index in range(extractor.column_count, column_count)}
    try:
        return csv.read_csv(
            pa.py_buffer(content),
            # A single block avoids Arrow's search for row boundaries, and a later copy.
            csv.ReadOptions(column_names=names, use_threads=False, block_size=len(content) + 1),
            csv.ParseOptions(
                delimiter=dialect.separator,
                newlines_in_values=QUOTE in content,
                ignore_empty_lines=False,
            ),
            csv.ConvertOptions(column_types=types, include_columns=list(types), null_values=[""]),
        )
    except pa.ArrowInvalid:
        return None
