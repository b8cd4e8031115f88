"""The reader for CSV and other delimited text, plain or compressed, one chunk at a time."""

import codecs
import csv
import io
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import IO

import numpy as np

from kdelib.errors import KdelibError, Limit
from kdelib.io.parsing.chunks import ReadRequest, RowChunk, TableMetadata
from kdelib.io.readers.csv_schema import CommentRow, CsvDialect, infer_csv_schema, split_rows
from kdelib.io.readers.header import HEAD_ROWS, MAX_HEAD_CELLS, MIN_HEAD_ROWS
from kdelib.io.readers.rows import ColumnExtractor, NumberedRow
from kdelib.io.sources.formats import open_decompressed
from kdelib.notes import RowExclusion
from kdelib.progress import create_progress_bar

CHUNK_CHARACTERS = 2_000_000
SMALL_FILE_CHARACTERS = 500_000
"""Up to this size, parsing line by line is faster than importing Arrow."""
MAX_CONTINUATION_LINES = 200
"""A chunk is extended by at most this many lines, so that it does not end inside quotes."""
TYPICAL_CELL_CHARACTERS = 5
"""Used to estimate a line's cell count before the separator is known."""
WARMUP_END_COMMENT = "# Adaptation terminated"
"""Stan writes this line below its warm-up draws, or below the header if it saves none."""


def read_csv(path: Path, request: ReadRequest, metadata: TableMetadata) -> Iterator[RowChunk]:
    """Yield the columns of `request` from the text file at `path`, and fill in `metadata`."""
    csv.field_size_limit(Limit.LINE_CHARACTERS.maximum)
    encoding = request.data.encoding
    try:
        with io.TextIOWrapper(open_decompressed(path), encoding=encoding) as file:
            head = _read_head(file)
            schema = infer_csv_schema(head, request)
            metadata.default_decimal_mark = schema.default_decimal
            extractor = ColumnExtractor(request, schema.header, metadata)
            buffered_text = "".join(head[schema.first_line_index :])
            chunks = _read_chunks(buffered_text, file, schema.dialect, extractor)
            yield from extractor.insert_missing_rows(chunks)
    except UnicodeError as error:
        if getattr(error, "object", b"")[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
            remedy = (
                "It looks like Excel's Unicode text. Under data, add the line: encoding: utf-16"
            )
        else:
            remedy = (
                "Set data.encoding to the one that it was saved in, such as cp1252, utf-16 or "
                "shift_jis. If it is not text, set data.format."
            )
        raise KdelibError(f"The file is not {encoding} text. {remedy}") from None


def _read_head(file: IO[str]) -> list[str]:
    """Read the leading lines that the schema is inferred from, without a byte order mark."""
    lines = []
    character_count = 0
    max_characters = MAX_HEAD_CELLS * TYPICAL_CELL_CHARACTERS
    for line in islice(_read_lines(file), HEAD_ROWS):
        lines.append(line)
        character_count += len(line)
        if character_count > max_characters and len(lines) >= MIN_HEAD_ROWS:
            break
    lines += _read_continuation_lines("".join(lines), file)
    if lines:
        lines[0] = lines[0].removeprefix("\ufeff")
    return lines


def _read_lines(file: IO[str]) -> Iterator[str]:
    while line := file.readline(Limit.LINE_CHARACTERS.maximum + 1):
        Limit.LINE_CHARACTERS.enforce(len(line), "Check that data.source is a table.")
        yield line


def _read_continuation_lines(text: str, file: IO[str]) -> Iterator[str]:
    """If `text` ends inside quotes, yield the lines of `file` up to the closing quote."""
    if '"' in text and text.count('"') % 2:
        for line in islice(_read_lines(file), MAX_CONTINUATION_LINES):
            yield line
            if line.count('"') % 2:
                return


def _read_chunks(
    text: str, file: IO[str], dialect: CsvDialect, extractor: ColumnExtractor
) -> Iterator[RowChunk]:
    """Parse the already buffered `text`, and then the rest of `file`."""
    row_number = extractor.first_row_number
    character_count = 0
    # Once a block this large has been freed, glibc reuses the smaller buffers of each chunk and
    # does not map new ones (mallopt(3), M_MMAP_THRESHOLD). That avoids 70% of the page faults.
    np.empty(12 * CHUNK_CHARACTERS, np.uint8)
    with create_progress_bar("reading", None, " rows") as progress:
        while text := "".join([text, file.read(CHUNK_CHARACTERS), next(_read_lines(file), "")]):
            text += "".join(_read_continuation_lines(text, file))
            character_count += len(text)
            parsed = None
            if character_count > SMALL_FILE_CHARACTERS:
                from kdelib.io.readers.csv_arrow import parse_chunk_with_arrow

                parsed = parse_chunk_with_arrow(text, row_number, dialect, extractor)
            if parsed is None:
                parsed = _parse_chunk_by_line(text, file, row_number, dialect, extractor)
            chunk, row_count = parsed
            yield chunk
            row_number += row_count
            text = ""
            progress.update(row_count)


def _parse_chunk_by_line(
    text: str,
    file: IO[str],
    first_row_number: int,
    dialect: CsvDialect,
    extractor: ColumnExtractor,
) -> tuple[RowChunk, int]:
    """Return the chunk and its row count. Read on in `file` if a quoted cell runs past `text`."""
    lines = io.StringIO(text)
    row_number = first_row_number
    excluded_rows = extractor.metadata.excluded_rows

    def enumerate_rows() -> Iterator[NumberedRow]:
        nonlocal row_number
        for cells in split_rows(chain(lines, _read_lines(file)), dialect):
            if isinstance(cells, CommentRow):
                if (
                    cells.line.startswith(WARMUP_END_COMMENT)
                    and not excluded_rows[RowExclusion.COMMENT]
                ):
                    excluded_rows[RowExclusion.WARMUP] += range(
                        extractor.first_row_number, row_number
                    )
                excluded_rows[RowExclusion.COMMENT].append(row_number)
            yield row_number, cells
            row_number += 1
            if lines.tell() == len(text):
                return

    try:
        chunk = extractor.extract_chunk(enumerate_rows())
    except csv.Error:
        raise KdelibError(
            f"row {row_number} opens a quote that is not closed at the end of its cell. "
            "Fix the row, or set data.separator."
        ) from None
    return chunk, row_number - first_row_number
