"""The reader for in-memory tables: pandas and polars DataFrames, Arrow tables, and dicts."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from kdelib.errors import KdelibError, prefix_errors, quote_value
from kdelib.io.parsing.arrow import wrap_arrow_array
from kdelib.io.parsing.chunks import (
    DictionaryColumn,
    RawColumn,
    ReadRequest,
    RowChunk,
    TableMetadata,
    find_column_index,
)
from kdelib.io.parsing.summary_labels import (
    FOOTER_ROW_COUNT,
    LABEL_COLUMN_COUNT,
    LABEL_ROW_COUNT,
    find_column_labels,
)

POLARS_ONLY_TYPES = ("Int128", "UInt128", "Object")
"""The polars data types that Arrow cannot represent."""


def read_dataframe(frame: Any, request: ReadRequest, metadata: TableMetadata) -> RowChunk:
    """Return the columns of `request` as one chunk, and fill in `metadata`.

    Rows are numbered from 1, regardless of the index of `frame`.
    """
    column_names, get_column = _get_column_accessor(frame)
    header = metadata.header = list(map(str, column_names))
    columns = {}
    for name in request.column_names:
        column_index = find_column_index(name, header)
        with prefix_errors(f"column {quote_value(name)}"):
            columns[name] = convert_array_like(get_column(column_index))
    lengths = {len(column) for column in columns.values()}
    if len(lengths) > 1:
        raise KdelibError(f"The columns must be equally long, not {sorted(lengths)}.")
    [row_count] = lengths
    leading_columns = [get_column(index) for index in range(min(len(header), LABEL_COLUMN_COUNT))]
    if hasattr(frame, "iloc"):
        leading_columns.append(frame.index)
    text_columns = [column for column in leading_columns if _may_hold_text(column, row_count)]
    head = range(min(row_count, LABEL_ROW_COUNT))
    for rows in (head, range(max(head.stop, row_count - FOOTER_ROW_COUNT), row_count)):
        cells = [_slice_to_list(column, rows) for column in text_columns if rows]
        metadata.summary_labels |= find_column_labels(cells, range(rows.start + 1, rows.stop + 1))
    return RowChunk(range(1, row_count + 1), columns)


def _get_column_accessor(frame: Any) -> tuple[list[Any], Callable[[int], Any]]:
    """Return the column names of `frame`, and a function from a column index to the column."""
    if isinstance(frame, Mapping):
        return list(frame), list(frame.values()).__getitem__
    if hasattr(frame, "iloc") and hasattr(frame, "columns"):  # pandas: include named index levels
        levels = [name for name in frame.index.names if name is not None and name not in frame]
        column_count = len(frame.columns)

        def get_column(index: int) -> Any:
            if index < column_count:
                return frame.iloc[:, index]
            return frame.index.get_level_values(levels[index - column_count])

        return [*frame.columns, *levels], get_column
    if hasattr(frame, "to_series") and hasattr(frame, "columns"):  # polars
        return frame.columns, frame.to_series
    if hasattr(frame, "__arrow_c_stream__"):
        with suppress(pa.ArrowException):
            table = pa.table(frame)
            return table.column_names, table.column
    raise KdelibError(
        f"A {type(frame).__name__} is not a table. Give a DataFrame of pandas or polars, an Arrow "
        "table, or a dict of columns. For values alone, use kdelib.kde."
    )


def convert_array_like(column: Any) -> RawColumn:
    """Convert a 1-D Series, NumPy array, Arrow array or sequence to a raw column."""
    if hasattr(column, "to_arrow"):
        is_polars_only = str(getattr(column, "dtype", "")) in POLARS_ONLY_TYPES
        column = column.to_list() if is_polars_only else column.to_arrow()
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return wrap_arrow_array(column)
    if not hasattr(column, "__len__") or isinstance(column, str) or getattr(column, "ndim", 1) != 1:
        raise KdelibError("It must be a 1-D sequence.")
    dtype = getattr(column, "dtype", np.dtype(object))
    if dtype.name == "category":
        values = getattr(column, "array", column)
        return DictionaryColumn.from_categorical(
            list(values.categories), values.codes, values.ordered
        )
    if dtype.kind in "biufmM" or dtype.name in ("str", "string"):
        with suppress(pa.ArrowException, TypeError):
            return wrap_arrow_array(pa.array(column, from_pandas=True))
    try:
        is_masked = isinstance(column, np.ma.MaskedArray)
        return DictionaryColumn.from_values(column.tolist() if is_masked else column)
    except TypeError:
        raise KdelibError("Each cell must be a single number, date or text.") from None


def _may_hold_text(column: Any, row_count: int) -> bool:
    dtype = getattr(column, "dtype", None)
    return (
        getattr(dtype, "kind", "O") in "OUT"
        and not (hasattr(dtype, "is_numeric") and column.dtype.is_numeric())  # polars
        and not (
            isinstance(column, pa.Array | pa.ChunkedArray) and "string" not in str(column.type)
        )
        and hasattr(column, "__getitem__")
        and not isinstance(column, Mapping)
        and len(column) == row_count
    )


def _slice_to_list(column: Any, rows: range) -> Sequence[object]:
    cells = getattr(column, "iloc", column)[rows.start : rows.stop]
    for method in ("to_pylist", "tolist"):
        if hasattr(cells, method):
            return getattr(cells, method)()
    return list(cells)
