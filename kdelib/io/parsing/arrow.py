"""Raw columns backed by Arrow arrays, with vectorised parsing of unambiguous values.

Arrow's `to_numpy` and `array` import pandas, which takes longer than most reads. So arrays
pass between Arrow and NumPy as buffers.
"""

import re
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike
from pyarrow import types

from kdelib.core.arrays import Floats, Indices
from kdelib.core.samples.observations import MAX_EXACT_INTEGER
from kdelib.dates import MICROSECONDS_PER_DAY, MICROSECONDS_PER_HOUR
from kdelib.errors import KdelibError
from kdelib.io.parsing.chunks import (
    ColumnFormat,
    DictionaryColumn,
    Mask,
    RawColumn,
    UnreadableValue,
    ValueType,
)
from kdelib.io.parsing.numbers import NO_UNIT, parse_float_literal
from kdelib.labels import format_label
from kdelib.text.formatting import get_float32_equivalents

MICROSECONDS_PER_UNIT = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}
TEMPORAL_RANGES = {ValueType.DATE: (-719_162, 2_932_897), ValueType.TIME: (-1e8, 1e8)}
"""The valid ranges: the years 1 to 9999 in days, and about 11,000 years in hours."""
OUT_OF_RANGE = UnreadableValue(
    "its date or duration is out of range (years 1 to 9999). Correct it, or leave its row out "
    "with data.where."
)
ISO_PATTERN_TEMPLATE = r"[1-9]\d{3}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?%s)?"
DATE_TIME_PATTERN = r"^(?P<date>\w[\w ./-]*\w) (?P<time>\d\d?:\d\d[\w:. ]*)$"
NUMBER_PATTERNS = {
    None: r"[-+]?\d+",
    ".": r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|[1-9]\d{0,2}(?:,\d{3})+\.\d+)",
    ",": r"[-+]?(?:\d+(?:,\d+)?(?:[eE][-+]?\d+)?|[1-9]\d{0,2}(?:\.\d{3})+,\d+)",
}
"""For each decimal mark, the pattern of the unambiguous numbers."""


def wrap_arrow_array(array: pa.Array | pa.ChunkedArray) -> RawColumn:
    """Wrap an Arrow `array` of any scalar type as a raw column."""
    arrow_type = array.type
    if types.is_nested(arrow_type):
        raise KdelibError(f"It holds {arrow_type} in each cell. Choose a column of single values.")
    if types.is_string(arrow_type) or types.is_string_view(arrow_type):
        array = array.cast(pa.large_string())  # pa.string() holds 2 GB at most
    elif types.is_binary_view(arrow_type):
        array = array.cast(pa.large_binary())
    elif types.is_decimal(arrow_type) and arrow_type.bit_width < 128:  # these lack most kernels
        array = array.cast(pa.decimal128(arrow_type.precision, arrow_type.scale))
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    if types.is_float16(arrow_type):
        return wrap_float_array(_convert_to_floats(array))
    if types.is_null(arrow_type):
        return DictionaryColumn.from_constant(None, len(array))
    if types.is_dictionary(arrow_type):
        codes = _view_buffer(array.indices.cast(pa.int32()), np.int32)
        if array.null_count:
            codes = np.where(_convert_to_mask(array.is_null()), -1, codes)
        return DictionaryColumn.from_categorical(
            ArrowColumn(array.dictionary).to_list(), codes, arrow_type.ordered
        )
    return ArrowColumn(array.storage if isinstance(array, pa.ExtensionArray) else array)


def wrap_float_array(values: Floats) -> RawColumn:
    """Wrap the 1-D NumPy array `values` as a raw column, without copying."""
    return ArrowColumn(_convert_to_arrow(values))


def wrap_microseconds(counts: Floats, unit_seconds: float, arrow_type: pa.DataType) -> RawColumn:
    """Wrap `counts` of `unit_seconds` (NaN if missing) as `arrow_type`, whose unit must be "us"."""
    limit = 1e12 / unit_seconds  # out of range, but no overflow
    microseconds = np.clip(np.nan_to_num(counts), -limit, limit) * (unit_seconds * 1e6)
    validity = np.packbits(~np.isnan(counts), bitorder="little")
    buffers = [pa.py_buffer(validity), pa.py_buffer(np.rint(microseconds).astype(np.int64))]
    return ArrowColumn(pa.Array.from_buffers(arrow_type, len(counts), buffers))


class ArrowColumn(RawColumn):
    """A raw column backed by one Arrow array."""

    def __init__(self, array: pa.Array) -> None:
        self._array = array
        dtype = array.type
        if types.is_integer(dtype) or types.is_floating(dtype) or types.is_decimal(dtype):
            self.storage_type = ValueType.NUMBER
        elif types.is_timestamp(dtype) or types.is_date(dtype):
            self.storage_type = ValueType.DATE
            self.has_timezone = bool(getattr(dtype, "tz", None))
        elif types.is_time(dtype) or types.is_duration(dtype):
            self.storage_type = ValueType.TIME

    def __len__(self) -> int:
        return len(self._array)

    def take(self, indices: Indices) -> "ArrowColumn":
        """Return the rows at `indices`."""
        return ArrowColumn(self._array.take(_convert_to_arrow(indices)))

    def dictionary_encode(self) -> DictionaryColumn:
        """Return the dictionary-encoded form, which is cached."""
        return self._dictionary_column

    @cached_property
    def _dictionary_column(self) -> DictionaryColumn:
        encoded = self._array.dictionary_encode(null_encoding="encode")
        try:
            dictionary = ArrowColumn(encoded.dictionary).to_list()
            return DictionaryColumn(dictionary, _view_buffer(encoded.indices, np.int32))
        except (OverflowError, ValueError, LookupError) as error:  # such as an unknown time zone
            raise KdelibError(
                f"A column of {self._array.type} cannot be read ({error}). Correct it in the table."
            ) from None

    def to_list(self) -> list[object]:
        """Return the rows as Python values, with `OUT_OF_RANGE` for an invalid date or time."""
        array = self._array
        if self.storage_type not in TEMPORAL_RANGES:
            return array.to_pylist()
        is_nan = np.isnan(_convert_temporal_array(array, self.storage_type))
        is_readable = ~is_nan | _convert_to_mask(array.is_null())
        values = iter(array.take(_convert_to_arrow(np.flatnonzero(is_readable))).to_pylist())
        return [next(values) if flag else OUT_OF_RANGE for flag in is_readable]

    def parse_vectorized(self, column_format: ColumnFormat) -> Floats:
        """Parse typed values, and strings that fit `column_format`; NaN for all others."""
        array = self._array
        if self.storage_type is ValueType.NUMBER:
            return _convert_numeric_array(array)
        if self.storage_type:
            if self.has_timezone and column_format.use_local_time:
                array = pc.local_timestamp(array)
            return _convert_temporal_array(array, self.storage_type)
        if types.is_large_string(array.type):
            with suppress(pa.ArrowInvalid):  # such as 30 February, which ColumnParser reports
                if column_format.value_type is ValueType.DATE:
                    return _parse_date_strings(array, column_format)
                if column_format.value_type is ValueType.NUMBER:
                    return _parse_number_strings(array, column_format)
        return np.full(len(self), np.nan)

    def is_in(self, texts: Collection[str]) -> Mask:
        """Return a mask of the rows whose value has an alias in `texts`."""
        if types.is_large_string(self._array.type):
            trimmed = pc.utf8_trim_whitespace(self._array)
            mask = _convert_to_mask(pc.is_in(trimmed, _build_string_array(texts)))
            return mask | _convert_to_mask(self._array.is_null()) if "" in texts else mask
        if self.storage_type is None or types.is_decimal(self._array.type):
            return super().is_in(texts)
        values = self.parse_vectorized(
            ColumnFormat(self.storage_type, None, NO_UNIT, has_timezone=False, use_local_time=True)
        )
        targets: list[float] = []
        if self.storage_type is ValueType.NUMBER:
            for text in texts:
                number = parse_float_literal(text)
                if number is not None and format_label(number) == text:
                    targets += get_float32_equivalents(number)
        mask = np.isin(values, targets)
        unparsed_indices = np.flatnonzero(np.isnan(values))
        mask[unparsed_indices] = self.take(unparsed_indices).dictionary_encode().is_in(texts)
        return mask


def _view_buffer(array: pa.Array, dtype: DTypeLike) -> np.ndarray:
    """Return a zero-copy view of the data buffer. The value at a null is arbitrary."""
    stop = array.offset + len(array)
    return np.frombuffer(array.buffers()[1] or b"", dtype, stop)[array.offset :]


def _convert_to_mask(array: pa.Array) -> Mask:
    """Convert a boolean array, with False for null."""
    filled = pc.and_kleene(array, array.is_valid()) if array.null_count else array
    return _view_buffer(filled.cast(pa.uint8()), bool)


def _convert_to_arrow(values: np.ndarray) -> pa.Array:
    arrow_type = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(arrow_type, len(values), [None, pa.py_buffer(values)])


def _build_string_array(texts: Collection[str]) -> pa.Array:
    encoded = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.large_string(), len(encoded), buffers)


def _convert_to_floats(array: pa.Array) -> Floats:
    """Convert the stored fixed-width numbers, with NaN for null."""
    if types.is_floating(array.type):
        type_code = "f"
    else:
        type_code = "u" if types.is_unsigned_integer(array.type) else "i"
    with np.errstate(invalid="ignore"):  # R marks a missing value with a signalling NaN
        values = _view_buffer(array, f"{type_code}{array.type.byte_width}").astype(float)
    if array.null_count:
        values[_convert_to_mask(array.is_null())] = np.nan
    return values


def _convert_numeric_array(array: pa.Array) -> Floats:
    """Convert numbers, with NaN for an integer or decimal that is too large to be exact."""
    if types.is_floating(array.type):
        return _convert_to_floats(array)
    if types.is_decimal(array.type):
        # Arrow's direct cast can miss the nearest float, which would break ties.
        array = array.cast(pa.string()).cast(pa.float64())
    values = _convert_to_floats(array)
    values[np.abs(values) >= MAX_EXACT_INTEGER] = np.nan
    return values


def _convert_temporal_array(array: pa.Array, value_type: ValueType) -> Floats:
    """Convert dates to days since 1970 and times to hours, with NaN if out of range."""
    values = _convert_to_floats(array)
    if not types.is_date32(array.type):
        values *= MICROSECONDS_PER_UNIT[getattr(array.type, "unit", "ms")]
        np.rint(values, out=values)
        values /= MICROSECONDS_PER_DAY if value_type is ValueType.DATE else MICROSECONDS_PER_HOUR
    lower, upper = TEMPORAL_RANGES[value_type]
    values[(values < lower) | (values > upper)] = np.nan
    return values


def _filter_by_pattern(strings: pa.Array, pattern: str) -> tuple[Mask, pa.Array]:
    """Return the mask of the trimmed `strings` that fully match `pattern`, and those strings."""
    strings = pc.ascii_trim_whitespace(strings)
    matches = pc.match_substring_regex(strings, f"^(?:{pattern})$")
    return _convert_to_mask(matches), strings.filter(matches)


def _scatter_values(values: Floats, mask: Mask) -> Floats:
    """Return an array with `values` where `mask` is true, and NaN elsewhere."""
    scattered = np.full(len(mask), np.nan)
    scattered[mask] = values
    return scattered


def _parse_date_strings(strings: pa.Array, column_format: ColumnFormat) -> Floats:
    parser = column_format.datetime_parser
    assert parser is not None
    if parser.pattern is None:
        timezone_pattern = "Z?" if column_format.has_timezone else ""
        mask, iso_strings = _filter_by_pattern(strings, ISO_PATTERN_TEMPLATE % timezone_pattern)
        if mask.any():
            if column_format.has_timezone:
                iso_strings = pc.ascii_rtrim(iso_strings, "Z")
            days = _convert_temporal_array(iso_strings.cast(pa.timestamp("us")), ValueType.DATE)
            return _scatter_values(days, mask)
    # A column has far fewer distinct dates, and times of day, than pairs of the two.
    parts = pc.extract_regex(strings, DATE_TIME_PATTERN)
    matches = parts.is_valid()
    parts = parts.filter(matches)
    microseconds = np.zeros(1)
    for name, parse_part in (("date", parser.parse_date_part), ("time", parser.parse_time_part)):
        encoded = ArrowColumn(parts.field(name)).dictionary_encode()
        distinct_microseconds = np.array(list(map(parse_part, encoded.dictionary)), float)
        microseconds = microseconds + distinct_microseconds[encoded.codes]
    return _scatter_values(microseconds / MICROSECONDS_PER_DAY, _convert_to_mask(matches))


def _parse_number_strings(strings: pa.Array, column_format: ColumnFormat) -> Floats:
    decimal_mark = column_format.decimal_mark
    if decimal_mark == "." and column_format.unit == NO_UNIT:
        with suppress(pa.ArrowInvalid):
            strings[:1000].cast(pa.float64())  # a failing cast is slow, so try a prefix first
            return _cast_strings(strings)
    prefix, suffix = column_format.unit
    escaped_affixes = (re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", affix) for affix in (prefix, suffix))
    mask, strings = _filter_by_pattern(strings, NUMBER_PATTERNS[decimal_mark].join(escaped_affixes))
    if prefix or suffix:
        strings = pc.utf8_slice_codeunits(strings, len(prefix), -len(suffix) if suffix else 1 << 30)
    if decimal_mark == ",":
        strings = pc.replace_substring(pc.replace_substring(strings, ".", ""), ",", ".")
    elif pc.any(pc.match_substring(strings, ",")).as_py():
        strings = pc.replace_substring(strings, ",", "")
    return _scatter_values(_cast_strings(strings), mask)


def _cast_strings(strings: pa.Array) -> Floats:
    """Cast to floats, with NaN for an infinity or an integer that is too large to be exact."""
    values = _convert_to_floats(strings.cast(pa.float64()))
    large_indices = np.flatnonzero(np.abs(values) >= MAX_EXACT_INTEGER)
    if len(large_indices):
        large_strings = strings.take(_convert_to_arrow(large_indices))
        integer_mask = _convert_to_mask(pc.match_substring_regex(large_strings, "^[^.eE]*$"))
        values[large_indices[integer_mask | np.isinf(values[large_indices])]] = np.nan
    return values
