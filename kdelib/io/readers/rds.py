"""The reader for an R data frame written by saveRDS."""

import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from rdata import conversion, parser

from kdelib.core.arrays import Floats
from kdelib.dates import SECONDS_PER_DAY
from kdelib.errors import KdelibError, get_registry_entry, prefix_errors, quote_value
from kdelib.io.parsing.chunks import (
    DictionaryColumn,
    RawColumn,
    ReadRequest,
    RowChunk,
    TableMetadata,
    find_column_index,
)
from kdelib.io.parsing.summary_labels import LABEL_COLUMN_COUNT, LABEL_ROW_COUNT, find_column_labels
from kdelib.io.readers.dataframe import convert_array_like
from kdelib.io.readers.display_formats import (
    Converter,
    convert_durations,
    convert_periods,
    convert_timestamps,
)
from kdelib.io.readers.value_labels import apply_value_labels, convert_labelled_numbers
from kdelib.io.sources.formats import open_decompressed

SECONDS_PER_UNIT = {"secs": 1, "mins": 60, "hours": 3600, "days": 86_400, "weeks": 604_800}
"""The units of R's difftime."""
PERIOD_SLOT_SECONDS = {"minute": 60, "hour": 3600, "day": SECONDS_PER_DAY}
"""The attributes in which lubridate's Period stores all but its seconds."""
_convert_days = partial(convert_timestamps, unit_seconds=SECONDS_PER_DAY)
CLASS_CONVERTERS: dict[str, Converter] = {
    "Date": _convert_days,
    "ITime": convert_durations,  # data.table
    "Duration": convert_durations,  # lubridate
    "nanotime": partial(convert_timestamps, unit_seconds=1e-9, time_zone="UTC"),
    "nanoduration": partial(convert_durations, unit_seconds=1e-9),
    # zoo stores fractional years.
    "yearmon": lambda years: convert_periods(np.rint(years * 12), 12, epoch_year=0),
    "yearqtr": lambda years: convert_periods(np.rint(years * 4), 4, epoch_year=0),
    **dict.fromkeys(("yearweek", "yearmonth", "yearquarter"), _convert_days),  # tsibble
    "times": partial(convert_durations, unit_seconds=SECONDS_PER_DAY),  # chron
}
"""The temporal classes whose unit does not depend on an attribute."""


def read_rds(path: Path, request: ReadRequest, metadata: TableMetadata) -> Iterator[RowChunk]:
    """Yield the columns of `request` from the .rds file at `path`, and fill in `metadata`."""
    with open_decompressed(path) as file:
        content = file.read()
    encoding = request.data.encoding
    try:
        with warnings.catch_warnings(action="ignore"):  # rdata warns of each unsupported R class
            parsed = parser.parse_data(content, extension=".rds")
            converter = conversion.SimpleConverter({}, default_encoding=encoding)

            def convert_node(node: parser.RObject | None) -> Any:
                if not node:
                    return {}
                return converter.convert(parser.RData(parsed.versions, parsed.extra, node))

            frame_attributes = convert_node(parsed.object.attributes)
            if "data.frame" not in frame_attributes.get("class", ()):
                raise KdelibError("The file holds no data frame. Save one with saveRDS.")
            header = metadata.header = list(map(str, frame_attributes["names"]))
            # rdata's own data frames drop the column attributes, such as labels and date classes.
            nodes = {
                name: parsed.object.value[find_column_index(name, header)]
                for name in request.column_names
            }
            vectors = {
                name: (convert_node(node), convert_node(node.attributes))
                for name, node in nodes.items()
            }
            texts = [
                np.ravel(convert_node(node)).tolist()
                for node in parsed.object.value[:LABEL_COLUMN_COUNT]
                if node.info.type is parser.RObjectType.STR and len(node.value) <= LABEL_ROW_COUNT
            ]
    except KdelibError:
        raise
    except Exception as error:  # rdata defines no exception type
        raise KdelibError(f"The file cannot be read as .rds ({error}). Save it again.") from None
    columns = {}
    for name, (values, attributes) in vectors.items():
        metadata.column_labels[name] = str(_get_scalar_attribute(attributes, "label"))
        with prefix_errors(f"column {quote_value(name)}"):
            labels = _extract_value_labels(nodes[name], convert_node)
            metadata.value_labels[name] = labels
            columns[name] = _convert_vector(values, attributes, labels)
    row_count = len(columns[request.column_names[0]])
    texts = [cells for cells in texts if len(cells) == row_count]  # not a matrix
    metadata.summary_labels |= find_column_labels(texts, range(1, row_count + 1))
    yield RowChunk(range(1, row_count + 1), columns)


def _get_scalar_attribute(attributes: dict[str, Any], name: str) -> Any:
    return next(iter(attributes.get(name, ())), "")


def _extract_value_labels(column: parser.RObject, convert_node: Any) -> dict[Any, str]:
    """Return code → label. haven stores these as a named vector in the `labels` attribute."""
    node = column.attributes
    while node and node.info.type is parser.RObjectType.LIST:
        value, next_node = node.value
        if convert_node(node.tag) == "labels" and value.attributes:
            codes = np.asarray(convert_node(value)).tolist()
            return dict(zip(codes, map(str, convert_node(value.attributes)["names"]), strict=True))
        node = next_node
    return {}


def _convert_vector(values: Any, attributes: dict[str, Any], labels: dict[Any, str]) -> RawColumn:
    classes = set(attributes.get("class", ()))
    if hasattr(values, "dims"):  # an xarray DataArray
        values = getattr(values, "values", values)
    if isinstance(values, np.ndarray) and values.shape[1:] == (1,):  # as scale() returns
        values = values[:, 0]
    if not isinstance(values, np.ndarray) or values.ndim != 1:
        raise KdelibError("It is a list or a matrix. Save it as a plain column.")
    if "factor" in classes:
        levels = np.asarray(attributes["levels"]).tolist()
        return DictionaryColumn.from_categorical(
            levels, np.ma.filled(values, 0) - 1, "ordered" in classes
        )
    converter = _find_converter(attributes)
    if classes & {"integer64", "nanotime", "nanoduration"}:  # integers in the bytes of doubles
        integers = np.asarray(values, float).view(np.int64)
        values = np.ma.masked_equal(integers, np.iinfo(np.int64).min)
        if not converter:
            return convert_array_like(values)
    missing_codes = np.asarray(attributes.get("na_values", ())).tolist()
    if values.dtype.kind not in "if":
        texts = convert_array_like(values).dictionary_encode()
        dictionary = [None if text in missing_codes else text for text in texts.dictionary]
        return apply_value_labels(DictionaryColumn(dictionary, texts.codes), labels)
    with np.errstate(invalid="ignore"):
        numbers = np.ma.filled(values.astype(float), np.nan) + 0.0
    lower, upper = attributes.get("na_range", (np.nan, np.nan))
    in_missing_range = (numbers >= lower) & (numbers <= upper)
    numbers[in_missing_range | np.isin(numbers, missing_codes)] = np.nan
    return convert_labelled_numbers(numbers, labels, converter)


def _find_converter(attributes: dict[str, Any]) -> Converter | None:
    """Return the converter for a vector with `attributes`, if its class is temporal."""
    for name in attributes.get("class", ()):
        if name == "POSIXct":
            # Without `tzone`, R uses the local time zone, which the file does not record.
            time_zone = str(_get_scalar_attribute(attributes, "tzone")) or "UTC"
            return partial(convert_timestamps, time_zone=time_zone)
        if name == "difftime":
            unit = str(_get_scalar_attribute(attributes, "units"))
            seconds = get_registry_entry("unit of difftime", unit, SECONDS_PER_UNIT)
            return partial(convert_durations, unit_seconds=seconds)
        if name == "dates":  # chron
            month, day, year = map(int, np.asarray(attributes.get("origin", (1, 1, 1970))))
            return partial(_convert_days, epoch=f"{year:04}-{month:02}-{day:02}")
        if name == "Period":
            return partial(_convert_lubridate_periods, attributes)
        if name in CLASS_CONVERTERS:
            return CLASS_CONVERTERS[name]
    return None


def _convert_lubridate_periods(attributes: dict[str, Any], seconds: Floats) -> RawColumn:
    if any(np.nan_to_num(attributes[slot]).any() for slot in ("month", "year")):
        raise KdelibError(
            "It is a Period with months or years, which have no fixed length. "
            "Convert it with as.duration()."
        )
    with np.errstate(invalid="ignore"):
        slot_seconds = [attributes[slot] * unit for slot, unit in PERIOD_SLOT_SECONDS.items()]
    return convert_durations(seconds + np.sum(slot_seconds, axis=0))
