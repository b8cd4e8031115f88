"""Convert a raw column to floats. Tables of every format and size pass through this module."""

import math
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from kdelib.config.data import DataConfig
from kdelib.core.arrays import Floats, Indices
from kdelib.core.samples.observations import MAX_EXACT_INTEGER, describe_integer_overflow
from kdelib.dates import datetime_to_days, timedelta_to_hours
from kdelib.errors import AmbiguousValueError, KdelibError, quote_value
from kdelib.io.parsing.chunks import (
    ColumnFormat,
    Percentage,
    RawColumn,
    RowChunk,
    RowNumbers,
    TableMetadata,
    UnreadableValue,
    ValueType,
    get_aliases,
    take_row_numbers,
)
from kdelib.io.parsing.datetimes import DatetimeParser, TemporalValue, convert_to_timedelta
from kdelib.io.parsing.numbers import (
    NO_UNIT,
    NumberParser,
    build_invalid_number_error,
    format_unit,
    is_missing,
    normalize_text,
    parse_float_literal,
    split_limit,
    split_unit,
)
from kdelib.labels import format_label
from kdelib.text.formatting import get_float32_equivalents

DOTTED_DATE = re.compile(r"\d+\.\d\d?\.\d+")
"""Matches 31.01.2020, but not 1.234.567."""
NUMBER_TYPES = (int, float, Decimal, np.integer, np.floating)
INFERENCE_ROW_COUNT = 200
"""The number of leading rows of a chunk that are parsed first, to infer the format of the rest."""


@dataclass
class ParserState:
    """Shared by an analysis's parsers: decimal marks by table, day/month orders by column."""

    date_format_columns: Collection[str] = ()
    """The columns that must match `data.date_format`. Others may hold numbers, or other dates."""
    number_parsers: dict[TableMetadata, NumberParser] = field(default_factory=dict)
    datetime_parsers: dict[str, DatetimeParser] = field(default_factory=dict)


class ParsedColumn(NamedTuple):
    """The values of a column, with NaN if missing."""

    values: Floats
    sides: Floats | None = None
    """`BELOW` or `ABOVE` where a value is a censoring limit, and else 0; None if none is."""


class ColumnParser:
    """Parses one column chunk by chunk, and infers its `value_type` and `unit`.

    If `use_local_time`, a timezone-aware value is read as its wall-clock time rather than in UTC.
    If `accepts_limits`, a censored cell is read as its limit; otherwise it is an error.
    """

    def __init__(
        self,
        column: str,
        data: DataConfig,
        state: ParserState,
        use_local_time: bool,
        accepts_limits: bool = False,
    ) -> None:
        self._accepts_limits = accepts_limits
        self._limits_by_code = data.censored_codes if column in data.columns else {}
        self._limits_by_number = {
            number: limit
            for code, limit in self._limits_by_code.items()
            if (number := parse_float_literal(code)) is not None
        }
        self.column = column
        self.use_local_time = use_local_time
        self.value_type: ValueType | None = None
        self.unit: tuple[str, str] | None = None
        self.has_timezone = False
        self.has_non_utc_timezone = False
        self._configured_decimal_mark = data.decimal
        self._number_parsers = state.number_parsers
        self._missing_markers = set(data.missing or ())
        self._requires_date_format = column in state.date_format_columns
        self._datetime_parser = state.datetime_parsers.setdefault(
            column, DatetimeParser(data.date_format, self._requires_date_format)
        )

    def parse(
        self, raw_column: RawColumn, row_numbers: RowNumbers, table: TableMetadata
    ) -> ParsedColumn:
        """Parse `raw_column`. Errors cite `table` and `row_numbers`."""
        if table not in self._number_parsers:
            self._number_parsers[table] = NumberParser(
                self._configured_decimal_mark, table.default_decimal_mark
            )
        # A wide table has short chunks, whose rows would otherwise all be parsed one by one.
        is_format_known = self.unit and self._number_parsers[table].decimal_mark
        if not is_format_known:
            with suppress(AmbiguousValueError):
                leading_indices = np.arange(min(len(raw_column), INFERENCE_ROW_COUNT))
                self._parse_distinct_values(raw_column, leading_indices, row_numbers, table)
        value_type = self.value_type or raw_column.storage_type
        values = self._parse_vectorized(raw_column, value_type, table)
        if numeric_codes := self._limits_by_number:
            values[np.isin(values, list(numeric_codes))] = np.nan
        unparsed_indices = np.flatnonzero(np.isnan(values))
        if len(unparsed_indices) < len(values):
            self.value_type = value_type
            if raw_column.has_timezone and not self.has_timezone:  # the leading rows were missing
                first_valid_index = np.flatnonzero(~np.isnan(values))[:1]
                self._parse_distinct_values(raw_column, first_valid_index, row_numbers, table)
        sides = None
        if len(unparsed_indices):
            parsed = self._parse_distinct_values(raw_column, unparsed_indices, row_numbers, table)
            values[unparsed_indices] = parsed.values
            if parsed.sides is not None:
                sides = np.zeros(len(values))
                sides[unparsed_indices] = parsed.sides
        if self._missing_markers:
            is_marker = np.isin(values, self._parse_missing_markers())
            values[is_marker if sides is None else is_marker & (sides == 0)] = np.nan
        return ParsedColumn(values, sides)

    def _parse_vectorized(
        self, raw_column: RawColumn, value_type: ValueType | None, table: TableMetadata
    ) -> Floats:
        """Run the column's fast path if it applies. NaN marks the values that remain to parse."""
        storage_type = raw_column.storage_type
        # With date_format, a stored number such as 20200131 must be parsed as text.
        is_numeric_date = storage_type is ValueType.NUMBER and self._requires_date_format
        if value_type is None or storage_type not in (None, value_type) or is_numeric_date:
            return np.full(len(raw_column), np.nan)
        column_format = ColumnFormat(
            value_type,
            self._number_parsers[table].decimal_mark,
            self.unit or NO_UNIT,
            self.has_timezone,
            self.use_local_time,
            self._datetime_parser,
        )
        return raw_column.parse_vectorized(column_format)

    def _parse_distinct_values(
        self, raw_column: RawColumn, indices: Indices, row_numbers: RowNumbers, table: TableMetadata
    ) -> ParsedColumn:
        """Parse the rows at `indices`, each distinct value once. Ambiguous ones are retried."""
        if len(indices) != len(raw_column):
            raw_column = raw_column.take(indices)
        encoded = raw_column.dictionary_encode()
        values = np.empty(len(encoded.dictionary))
        sides = np.zeros(len(values))
        number_parser = self._number_parsers[table]
        pending = encoded.find_first_occurrences()
        for is_last_attempt in (False, True):
            deferred = []
            for code, first_index in pending:
                raw_value = encoded.dictionary[code]
                try:
                    sides[code], values[code] = self._parse_cell(raw_value, number_parser)
                except KdelibError as error:
                    if isinstance(error, AmbiguousValueError) and not is_last_attempt:
                        deferred.append((code, first_index))
                        continue
                    row_number = row_numbers[indices[first_index]]
                    message = f"{table.format_location(self.column)}row {row_number}: {error}"
                    if row_number in table.row_advice:
                        message += f" {table.row_advice[row_number]}"
                    raise type(error)(message) from None
            pending = deferred
        return ParsedColumn(values[encoded.codes], sides[encoded.codes] if sides.any() else None)

    def _parse_cell(self, raw_value: object, number_parser: NumberParser) -> tuple[int, float]:
        """Return the side on which `raw_value` is censored, or 0, and its value or limit."""
        if self._limits_by_code and (limit := self._find_coded_limit(raw_value)):
            if not self._accepts_limits:
                raise build_invalid_number_error(limit)
            self._validate_type(ValueType.NUMBER, raw_value)
            side, digits = split_limit(limit)
            return side, float(digits)
        if self._missing_markers and not self._missing_markers.isdisjoint(get_aliases(raw_value)):
            return 0, math.nan
        if self._accepts_limits and isinstance(raw_value, str):
            side, text = split_limit(normalize_text(raw_value))
            return side, self._parse_text(text, number_parser)
        return 0, self._parse_value(raw_value, number_parser)

    def _find_coded_limit(self, raw_value: object) -> str | None:
        """Return the entry of `data.censored_codes` for `raw_value`. -1 also matches -1.00."""
        for alias in sorted(get_aliases(raw_value)):
            number = parse_float_literal(alias.replace(",", "."))
            if alias in self._limits_by_code or number in self._limits_by_number:
                return self._limits_by_code.get(alias) or self._limits_by_number[number or 0]
        return None

    def _parse_value(self, raw_value: object, number_parser: NumberParser) -> float:
        if isinstance(raw_value, str):
            return self._parse_text(normalize_text(raw_value), number_parser)
        if isinstance(raw_value, Percentage):
            return self._validate_number(raw_value.value, ("", "%"), raw_value)
        if isinstance(raw_value, UnreadableValue):
            raise KdelibError(raw_value.cause)
        if not format_label(raw_value):
            return math.nan
        value = getattr(raw_value, "start_time", raw_value)  # of a pandas Period
        if isinstance(value, np.datetime64 | np.timedelta64):
            value = value.astype(f"{value.dtype.kind}8[us]").item()
        if isinstance(value, date | time | timedelta):
            return self._convert_temporal(value, value)
        if (
            isinstance(value, bool)
            or not isinstance(value, NUMBER_TYPES)
            or self._requires_date_format
        ):
            return self._parse_text(format_label(value), number_parser)
        if not isinstance(value, float | np.floating) and abs(float(value)) >= MAX_EXACT_INTEGER:
            raise KdelibError(describe_integer_overflow(value))
        return self._validate_number(float(value), NO_UNIT, value)

    def _parse_text(self, text: str, number_parser: NumberParser) -> float:
        digits_and_unit = None if self._requires_date_format else split_unit(text)
        if digits_and_unit is None and is_missing(text):
            return math.nan
        if digits_and_unit is None or DOTTED_DATE.fullmatch(text):
            temporal = self._datetime_parser.parse(text, assume_hours_minutes=self.use_local_time)
            if temporal is not None:
                return self._convert_temporal(temporal, text)
            if digits_and_unit is None:
                raise build_invalid_number_error(text)
        digits, unit = digits_and_unit
        return self._validate_number(number_parser.parse(digits), unit, text)

    def _validate_number(self, number: float, unit: tuple[str, str], raw_value: object) -> float:
        """Return `number` if it is finite and has the column's unit. The first one sets that."""
        if math.isinf(number):
            raise build_invalid_number_error(format_label(raw_value))
        self._validate_type(ValueType.NUMBER, raw_value)
        self.unit = self.unit or unit
        if unit != self.unit and format_unit(unit) != format_unit(self.unit):
            column_unit = format_unit(self.unit)
            expected = quote_value(column_unit) if column_unit else "no sign or unit"
            raise KdelibError(
                f"{quote_value(format_label(raw_value))} does not match the rows above, which have "
                f"{expected}. Write all values as numbers in one unit."
            )
        return number

    def _convert_temporal(self, value: TemporalValue | date | time, raw_value: object) -> float:
        """Convert a date to days since 1970, and a time or a duration to hours."""
        if not isinstance(value, date):
            self._validate_type(ValueType.TIME, raw_value)
            return timedelta_to_hours(
                convert_to_timedelta(value) if isinstance(value, time) else value
            )
        self._validate_type(ValueType.DATE, raw_value)
        if not isinstance(value, datetime):
            return datetime_to_days(datetime.combine(value, time()))
        if value.tzinfo:
            self.has_timezone = True
            if not self.has_non_utc_timezone:
                self.has_non_utc_timezone = value.tzinfo.utcoffset(None) != timedelta(0)
        if self.use_local_time and self.has_timezone:
            value = value.replace(tzinfo=None)
        return datetime_to_days(value)

    def _validate_type(self, value_type: ValueType, raw_value: object) -> None:
        """Raise unless `value_type` is the column's type. The first value sets that."""
        self.value_type = self.value_type or value_type
        if value_type is not self.value_type:
            raise KdelibError(
                f"{quote_value(format_label(raw_value))} is {value_type.value}, "
                "but a row above holds "
                f"{self.value_type.value}. Correct it, or list it in data.missing."
            )

    def _parse_missing_markers(self) -> list[float]:
        """Parse `data.missing` to values, so that -999 also matches -999.00."""
        values = []
        for marker in self._missing_markers:
            if self.value_type is ValueType.DATE:
                with suppress(ValueError):
                    values.append(datetime_to_days(datetime.fromisoformat(marker)))
            elif self.value_type is ValueType.NUMBER:
                number = parse_float_literal(marker)
                if number is not None:
                    values += get_float32_equivalents(number)
        return values


class RowSelection:
    """The rows at the increasing `indices` of `chunk`, or all. Parsed columns are cached."""

    def __init__(
        self, chunk: RowChunk, table: TableMetadata, indices: Indices | None = None
    ) -> None:
        self.table = table
        self.row_numbers = chunk.row_numbers
        self._chunk = chunk
        self._indices = None
        self._values: dict[tuple[ColumnParser, str], ParsedColumn] = {}
        if indices is not None and len(indices) < len(chunk.row_numbers):
            self._indices = indices
            self.row_numbers = take_row_numbers(chunk.row_numbers, indices)

    def parse_column(self, parser: ColumnParser, stored_name: str | None = None) -> Floats:
        """Return the values of the column of `parser`, or of its replicate `stored_name`."""
        return self.parse_with_sides(parser, stored_name).values

    def parse_with_sides(self, parser: ColumnParser, stored_name: str | None) -> ParsedColumn:
        """Return the values of `parse_column`, with the sides of those that are censored."""
        stored_name = stored_name or parser.column
        if (parser, stored_name) not in self._values:
            raw_column = self._chunk.columns[stored_name]
            if self._indices is not None:
                raw_column = raw_column.take(self._indices)
            self._values[parser, stored_name] = parser.parse(
                raw_column, self.row_numbers, self.table
            )
        return self._values[parser, stored_name]
