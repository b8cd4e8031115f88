"""The readers for Stata, SPSS and SAS files, which have labels and display formats."""

import re
import struct
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyreadstat

from kdelib.dates import MONTHS, WEEKDAYS
from kdelib.errors import KdelibError, prefix_errors, quote_value
from kdelib.io.parsing.chunks import (
    DictionaryColumn,
    ReadRequest,
    RowChunk,
    TableMetadata,
    find_column_index,
)
from kdelib.io.parsing.summary_labels import LABEL_COLUMN_COUNT, LABEL_ROW_COUNT, find_column_labels
from kdelib.io.readers.display_formats import (
    SAS_FORMATS,
    SPSS_FORMATS,
    STATA_FORMATS,
    Converter,
    find_converter,
)
from kdelib.io.readers.stata_records import read_numeric_columns
from kdelib.io.readers.value_labels import apply_value_labels, convert_labelled_numbers

CALENDAR_LABELS = {
    "WKDAY": dict(enumerate((WEEKDAYS[-1], *WEEKDAYS[:-1]), 1)),
    "MONTH": dict(enumerate(MONTHS, 1)),
}
"""The SPSS formats that display a code as a name. SAS's MONTH displays a date."""
READ_ERRORS = (
    pyreadstat.ReadstatError,
    pyreadstat.PyreadstatError,
    UnicodeError,
    EOFError,
    struct.error,
)


def _read_with_pyreadstat(
    read_file: Callable[..., Any],
    formats: Mapping[str, Converter],
    path: Path,
    request: ReadRequest,
    metadata: TableMetadata,
) -> Iterator[RowChunk]:
    """Yield the columns of `request` as one chunk. Values declared missing become NaN."""
    # pyreadstat's own conversion omits many formats, and wraps durations at 24 hours.
    options: dict[str, Any] = {"output_format": "dict", "disable_datetime_conversion": True}
    # These files declare their encoding, though old ones may declare the wrong one.
    if request.data.encoding != "utf-8" and read_file is not pyreadstat.read_por:
        options["encoding"] = request.data.encoding
    try:
        schema = read_file(str(path), metadataonly=True, **options)[1]
        header = metadata.header = schema.column_names
        stored_names = {
            name: header[find_column_index(name, header)] for name in request.column_names
        }
        values: dict[str, Any] = {}
        if read_file is pyreadstat.read_dta:
            values = read_numeric_columns(path, header, schema.number_rows, stored_names.values())
        if remaining_names := sorted(set(stored_names.values()) - set(values)):
            values |= read_file(str(path), usecols=remaining_names, **options)[0]
    except READ_ERRORS as error:
        raise KdelibError(
            f"The file cannot be read: {error}. Check data.format and data.encoding, or get the "
            "file again. If it is compressed, decompress it."
        ) from None
    columns = {}
    for name, stored_name in stored_names.items():
        column_label = schema.column_names_to_labels.get(stored_name) or ""
        metadata.column_labels[name] = column_label.strip()
        labels = schema.variable_value_labels.get(stored_name, {})
        if schema.readstat_variable_types[stored_name] == "string":
            texts = DictionaryColumn.from_values(values[stored_name])
            columns[name] = apply_value_labels(texts, labels)
            continue
        metadata.value_labels[name] = labels
        display_format = schema.original_variable_types[stored_name] or ""
        converter = find_converter(display_format, formats)
        if not (converter or labels):
            labels = CALENDAR_LABELS.get(re.sub(r"\d", "", display_format), {})
        with prefix_errors(f"column {quote_value(name)}"):
            numbers = np.asarray(values[stored_name], float)
            columns[name] = convert_labelled_numbers(numbers, labels, converter)
    row_count = len(columns[request.column_names[0]])
    types = schema.readstat_variable_types
    text_names = [name for name in header[:LABEL_COLUMN_COUNT] if types[name] == "string"]
    if text_names and row_count <= LABEL_ROW_COUNT:  # a larger table has no summary row
        with suppress(*READ_ERRORS):  # a column that is not requested must not stop the run
            texts = read_file(str(path), usecols=text_names, **options)[0]
            metadata.summary_labels |= find_column_labels(texts.values(), range(1, row_count + 1))
    yield RowChunk(range(1, row_count + 1), columns)


read_stata = partial(_read_with_pyreadstat, pyreadstat.read_dta, STATA_FORMATS)
read_spss = partial(_read_with_pyreadstat, pyreadstat.read_sav, SPSS_FORMATS)
read_spss_portable = partial(_read_with_pyreadstat, pyreadstat.read_por, SPSS_FORMATS)
read_sas = partial(_read_with_pyreadstat, pyreadstat.read_sas7bdat, SAS_FORMATS)
read_sas_transport = partial(_read_with_pyreadstat, pyreadstat.read_xport, SAS_FORMATS)
