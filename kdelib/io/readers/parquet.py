"""The reader for Parquet files, one batch at a time."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from kdelib.errors import KdelibError, prefix_errors, quote_value
from kdelib.io.parsing.arrow import wrap_arrow_array
from kdelib.io.parsing.chunks import (
    RawColumn,
    ReadRequest,
    RowChunk,
    TableMetadata,
    find_column_index,
)
from kdelib.io.parsing.summary_labels import LABEL_COLUMN_COUNT, LABEL_ROW_COUNT, find_column_labels
from kdelib.io.readers.dataframe import convert_array_like
from kdelib.progress import create_progress_bar

BATCH_ROWS = 5_000_000
"""Freed arrays of this many floats are returned to the operating system; smaller may not be."""


def read_parquet(path: Path, request: ReadRequest, metadata: TableMetadata) -> Iterator[RowChunk]:
    """Yield the columns of `request` from the Parquet file at `path`, and fill in `metadata`."""
    try:
        # In the default nanoseconds, Spark's INT96 timestamps overflow outside 1677 to 2262.
        with pq.ParquetFile(
            path, pre_buffer=False, buffer_size=1 << 20, coerce_int96_timestamp_unit="us"
        ) as file:
            yield from _read_batches(file, request, metadata)
    except (pa.ArrowException, OSError) as error:
        raise KdelibError(f"The file cannot be read as Parquet: {error}") from None


def _read_batches(
    file: pq.ParquetFile, request: ReadRequest, metadata: TableMetadata
) -> Iterator[RowChunk]:
    header = metadata.header = file.schema_arrow.names
    row_count = file.metadata.num_rows
    stored_names = {name: header[find_column_index(name, header)] for name in request.column_names}
    selected_names = set(stored_names.values())
    # Text columns may label a totals row. A larger table has none, and reading them costs time.
    if row_count <= LABEL_ROW_COUNT:
        leading_fields = list(file.schema_arrow)[:LABEL_COLUMN_COUNT]
        selected_names |= {field.name for field in leading_fields if _is_text_field(field)}
    row_numbers = range(1)
    with create_progress_bar("reading", row_count, " rows") as progress:
        column_names = sorted(selected_names, key=header.index)
        for batch in file.iter_batches(BATCH_ROWS, columns=column_names):
            row_numbers = range(row_numbers.stop, row_numbers.stop + len(batch))
            yield RowChunk(
                row_numbers,
                {
                    name: _convert_batch_column(batch, stored_name)
                    for name, stored_name in stored_names.items()
                },
            )
            if row_count <= LABEL_ROW_COUNT:
                text_fields = filter(_is_text_field, batch.schema)
                cells = [batch[field.name].to_pylist() for field in text_fields]
                metadata.summary_labels |= find_column_labels(cells, row_numbers)
            progress.update(len(batch))


def _is_text_field(field: pa.Field) -> bool:
    return field.type in (pa.string(), pa.large_string())


def _convert_batch_column(batch: pa.RecordBatch, name: str) -> RawColumn:
    field = batch.schema.field(name)
    with prefix_errors(f"column {quote_value(name)}"):
        if "pandas." in f"{field.type}{field.metadata}":  # periods and intervals, stored as numbers
            frame = pa.Table.from_batches([batch.select([name])]).to_pandas()
            return convert_array_like(frame[name])
        return wrap_arrow_array(batch[name])
