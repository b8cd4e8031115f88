"""Filter, parse and encode chunks of rows, and concatenate them into an analysis's `Columns`."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import chain, groupby
from typing import NamedTuple

import numpy as np

from kdelib.config.data import SERIAL_DATE_FORMAT, STACKED_COLUMN, ColumnType, DataConfig
from kdelib.config.expressions import DATE_FUNCTIONS, DURATION_FUNCTIONS, iter_columns
from kdelib.core.arrays import Floats, Indices
from kdelib.dates import EPOCH
from kdelib.errors import AmbiguousValueError, KdelibError, quote_value
from kdelib.io.categories import CategoryEncoder
from kdelib.io.censoring import add_censoring
from kdelib.io.columns import CategoricalColumn, Columns, Origin
from kdelib.io.derived import DerivedColumn
from kdelib.io.missing_codes import reject_missing_codes
from kdelib.io.parsing.chunks import (
    RowChunk,
    RowNumbers,
    TableMetadata,
    ValueType,
    expand_row_numbers,
    find_matching_columns,
    take_row_numbers,
)
from kdelib.io.parsing.column_parser import ColumnParser, ParserState, RowSelection
from kdelib.io.parsing.numbers import NO_UNIT, format_unit, is_numeric
from kdelib.io.row_filter import RowFilter
from kdelib.io.summary_rows import find_summary_rows
from kdelib.notes import Note, RowExclusion, RowsExcluded, TimeZoneUsed
from kdelib.text.formatting import describe_conditions


@dataclass
class _Batch:
    """The selected rows of a chunk. The raw chunk is kept until it parses unambiguously."""

    table: TableMetadata
    row_numbers: RowNumbers
    codes: dict[str, Indices]
    values: dict[str, Floats]
    unparsed_chunk: RowChunk | None
    sides: dict[str, Floats] = field(default_factory=dict)
    """For each of `values` that has a censored cell."""

    def keep_rows(self, indices: Indices) -> None:
        """Drop all rows but those at `indices`."""
        self.row_numbers = take_row_numbers(self.row_numbers, indices)
        self.codes = {name: codes[indices] for name, codes in self.codes.items()}
        self.values = {name: values[indices] for name, values in self.values.items()}
        self.sides = {name: sides[indices] for name, sides in self.sides.items()}


class _Segment(NamedTuple):
    """One value column of a batch. `stored_name` differs from `name` for a replicate."""

    name: str
    stored_name: str
    batch: _Batch


class ColumnCollector:
    """Builds the `Columns` that `data` asks for from the chunks of one or more tables."""

    def __init__(self, data: DataConfig) -> None:
        self._data = data
        specs = data.parse_derived_columns()
        self._state = ParserState(_find_date_format_columns(data))
        self._row_filter = RowFilter(
            data,
            partial(self._build_parser, use_local_time=True),
            {
                name: DerivedColumn(name, spec, self._build_parser, use_local_time=True).match_rows
                for name, spec in specs.items()
            },
        )
        use_local_time = isinstance(data.period, str) or data.period == 24
        categorical_columns = data.categorical_columns.values()
        get_parser = cache(self._build_parser)
        self._derived = {
            name: DerivedColumn(name, spec, get_parser, use_local_time)
            for name, spec in specs.items()
            if name in data.numeric_columns or name in categorical_columns
        }
        self._parsers = {
            name: ColumnParser(name, data, self._state, use_local_time, name in data.columns)
            for name in data.numeric_columns
            if name not in specs
        }
        self._all_parsers = [
            *(parser for column in self._derived.values() for parser in column.operand_parsers),
            *self._parsers.values(),
        ]
        self._encoders = {
            name: CategoryEncoder(name, () if name in specs else data.missing or ())
            for name in categorical_columns
        }
        self._grouping_columns = data.get_role_columns(ColumnType.GROUP).values()
        self._batches: list[_Batch] = []
        self._unselected_count = 0

    def _build_parser(self, name: str, use_local_time: bool) -> ColumnParser:
        return ColumnParser(name, self._data, self._state, use_local_time)

    def add_chunk(self, chunk: RowChunk, table: TableMetadata) -> None:
        """Encode, filter and parse the next `chunk` of `table`."""
        self._reject_shadowing(table)
        if not len(chunk.row_numbers):
            return
        if table.replicate_names:
            self._validate_replicates(table)
        codes = {
            name: encoder.encode(chunk.columns[name])
            for name, encoder in self._encoders.items()
            if name not in self._derived
        }
        batch = _Batch(table, chunk.row_numbers, codes, {}, chunk)
        self._batches.append(batch)
        self._parse_batch(batch, is_last_attempt=False)

    def _reject_shadowing(self, table: TableMetadata) -> None:
        for name in self._data.derived_columns:
            if find_matching_columns(name, table.header):
                raise KdelibError(
                    f"{table.format_location()}data.derived_columns.{name}: the table already has "
                    "a column of this name. Give the derived column another."
                )

    def _validate_replicates(self, table: TableMetadata) -> None:
        """Raise if a name that spans several columns is used for anything but the values."""
        data = self._data
        specs = data.parse_derived_columns().values()
        operands = (operand for spec in specs for operand, _ in iter_columns(spec.expression))
        for name in (*data.where, *data.get_role_columns(*ColumnType).values(), *operands):
            if names := table.replicate_names.get(name):
                raise KdelibError(
                    f"{table.format_location()}{quote_value(name)} spans {len(names)} columns, "
                    f"which only data.column accepts. Name one, such as {quote_value(names[0])}."
                )

    def _parse_batch(self, batch: _Batch, is_last_attempt: bool) -> None:
        """Filter and parse `batch`, or defer it: a later row may disambiguate one such as 1,234."""
        chunk = batch.unparsed_chunk
        assert chunk is not None
        ambiguity_errors = []
        try:
            indices = self._row_filter.select_rows(chunk, batch.table)
        except AmbiguousValueError as error:
            ambiguity_errors.append(error)
        else:
            rows = RowSelection(chunk, batch.table, indices)
            for parser in self._all_parsers:
                try:
                    for stored_name in batch.table.get_stored_names(parser.column):
                        rows.parse_column(parser, stored_name)
                except AmbiguousValueError as error:
                    ambiguity_errors.append(error)
        if ambiguity_errors:
            if is_last_attempt:
                raise KdelibError(str(ambiguity_errors[0]))
            return
        if indices is not None:
            self._unselected_count += len(chunk.row_numbers) - len(indices)
            batch.keep_rows(indices)
        self._fill_batch(batch, rows)
        batch.unparsed_chunk = None
        for name in self._grouping_columns:
            self._encoders[name].validate_group_count(batch.codes[name])

    def _fill_batch(self, batch: _Batch, rows: RowSelection) -> None:
        """Add the numeric and the derived columns of `rows` to `batch`."""
        for parser in self._all_parsers:
            # An operand is kept to be checked for summary rows and missing codes.
            holds_numbers = parser.value_type in (None, ValueType.NUMBER)
            if holds_numbers or parser is self._parsers.get(parser.column):
                for stored_name in batch.table.get_stored_names(parser.column):
                    batch.values[stored_name], sides = rows.parse_with_sides(parser, stored_name)
                    if sides is not None:
                        batch.sides[stored_name] = sides
        for name, column in self._derived.items():
            if name in self._data.numeric_columns:
                batch.values[name] = column.compute_values(rows)
            if name in self._encoders:
                batch.codes[name] = self._encoders[name].encode(column.compute_categories(rows))

    def build_columns(self) -> Columns:
        """Parse the deferred chunks, drop summary rows and concatenate the rest. Call this once."""
        data = self._data
        for batch in self._batches:
            if batch.unparsed_chunk:
                self._parse_batch(batch, is_last_attempt=True)
        notes = self._row_filter.validate_matches()
        batches = [batch for batch in self._batches if len(batch.row_numbers)]
        if self._unselected_count and not batches:
            raise KdelibError(
                f"data.where: there is no row where {describe_conditions(data.where)}."
            )
        value_type, unit = self._resolve_type_and_unit()
        try:
            for table, table_batches in groupby(batches, lambda batch: batch.table):
                notes += self._drop_excluded_rows(table, list(table_batches))
        except KdelibError:  # an undeclared missing code makes a correct summary row look wrong
            self._reject_stored_codes(data.columns, batches)
            raise
        notes += self._build_timezone_notes()
        if value_type is ValueType.TIME and not data.period:
            unit = "hours"
        segments = _list_segments(data.columns, batches)
        values, origins = _stack_segments(segments)
        numbers = {
            role: _concatenate_floats([batch.values[name] for _, _, batch in segments])
            for role, name in data.get_role_columns(ColumnType.NUMBER).items()
        }
        groupings = {
            role: self._build_categorical(name, segments)
            for role, name in zip(("group", "by"), data.grouping_columns, strict=True)
            if name
        }
        for name in self._grouping_columns:  # earlier chunks were not counted below the limit
            for batch in batches:
                self._encoders[name].validate_group_count(batch.codes[name])
        categories = {
            role: self._build_categorical(name, segments)
            for role, name in data.get_role_columns(ColumnType.CATEGORY).items()
        }
        columns = Columns(
            values,
            value_type,
            self._build_axis_label(unit),
            origins,
            numbers,
            groupings,
            categories,
            self._unselected_count,
            notes,
            self._row_filter.build_public_conditions(),
        )
        columns = add_censoring(columns, _stack_sides(segments), data.censored)
        self._batches.clear()
        self._reject_missing_codes(columns, batches)
        return columns

    def _get_source(self, name: str) -> ColumnParser | DerivedColumn:
        return self._derived.get(name) or self._parsers[name]

    def _find_stored_numbers(self, names: Iterable[str]) -> list[str]:
        """Return the table's columns of numbers that are among `names`, or are their operands."""
        parsers = [
            parser
            for name in names
            for parser in (
                self._derived[name].operand_parsers
                if name in self._derived
                else [self._parsers[name]]
            )
        ]
        return list(
            dict.fromkeys(
                parser.column for parser in parsers if parser.value_type is ValueType.NUMBER
            )
        )

    def _reject_missing_codes(self, columns: Columns, batches: list[_Batch]) -> None:
        """Check what the table stores: arithmetic hides a code, and a result of 99 is not one."""
        names = list(self._derived)
        if self._derived.keys().isdisjoint(self._data.columns):
            reject_missing_codes(columns, self._data.missing)
        else:
            names += self._data.columns
        self._reject_stored_codes(names, batches)

    def _reject_stored_codes(self, names: Iterable[str], batches: list[_Batch]) -> None:
        for name in self._find_stored_numbers(names):
            values, origins = _stack_segments(_list_segments([name], batches))
            operand = Columns(values, ValueType.NUMBER, name, origins, {}, {}, {})
            reject_missing_codes(operand, self._data.missing)

    def _resolve_type_and_unit(self) -> tuple[ValueType, str]:
        """Return the value columns' common type and unit; raise if any column's type is wrong."""
        for role, name in self._data.get_role_columns(ColumnType.NUMBER).items():
            if self._get_source(name).value_type not in (None, ValueType.NUMBER):
                raise KdelibError(f"data.{role}: {quote_value(name)} must hold numbers.")
        columns_by_format = {}
        for name in self._data.columns:
            source = self._get_source(name)
            if source.value_type:
                columns_by_format[source.value_type, format_unit(source.unit or NO_UNIT)] = name
        if len(columns_by_format) > 1:
            first, second, *_ = map(quote_value, columns_by_format.values())
            raise KdelibError(
                f"data.column: {first} and {second} differ in their type or unit. "
                "List columns of one quantity, or give each its own analysis."
            )
        return next(iter(columns_by_format), (ValueType.NUMBER, ""))

    def _drop_excluded_rows(self, table: TableMetadata, batches: list[_Batch]) -> list[Note]:
        """Drop warm-up draws and summary rows, and report them with those the reader dropped."""
        excluded_rows = table.excluded_rows.copy()
        _drop_rows(batches, excluded_rows[RowExclusion.WARMUP])
        if batches := [batch for batch in batches if len(batch.row_numbers)]:
            names = self._find_stored_numbers(self._data.columns) or self._data.columns
            columns = [
                [batch.values[stored_name] for batch in batches]
                for name in names
                for stored_name in table.get_stored_names(name)
            ]
            row_numbers = [batch.row_numbers for batch in batches]
            summary_rows = find_summary_rows(table, row_numbers, columns, self._data)
            excluded_rows[RowExclusion.SUMMARY] = summary_rows
            _drop_rows(batches, summary_rows)
        return [
            RowsExcluded(table.name, reason, len(numbers), numbers[0])
            for reason in RowExclusion
            if (numbers := excluded_rows[reason])
        ]

    def _build_timezone_notes(self) -> list[Note]:
        parsers = self._all_parsers
        if not any(parser.has_timezone for parser in parsers):
            return []
        is_local = any(parser.use_local_time and parser.has_non_utc_timezone for parser in parsers)
        return [TimeZoneUsed(is_utc=not is_local)]

    def _build_categorical(self, column: str, segments: list[_Segment]) -> CategoricalColumn:
        """Build a categorical column: the table's own, or the names of the stacked columns."""
        if column in self._encoders:
            code_arrays = (batch.codes[column] for _, _, batch in segments)
            label = self._get_column_label(column)
            categories = self._encoders[column].build_column(code_arrays, label)
            if column in self._derived:  # the file's order of these is not a person's choice
                return categories._replace(is_contiguous=False)
            return categories
        names = self._data.columns
        segment_codes: Indices = np.array(
            [names.index(name) for name, _, _ in segments], np.min_scalar_type(len(names))
        )
        codes = np.repeat(segment_codes, [len(batch.row_numbers) for _, _, batch in segments])
        return CategoricalColumn(STACKED_COLUMN, STACKED_COLUMN, codes, names, names, True)

    def _get_column_label(self, column: str) -> str:
        """Return the first table's label for `column`, or else its name."""
        if not self._batches:
            return column
        return self._batches[0].table.column_labels.get(column) or column

    def _build_axis_label(self, unit: str) -> str:
        names = self._data.columns
        label = "value" if len(names) > 1 else self._get_column_label(names[0])
        has_unit = f"({unit})" in label or (label in self._derived and unit in label.lower())
        return f"{label} ({unit})" if unit and not has_unit else label


def _find_date_format_columns(data: DataConfig) -> set[str]:
    """Return the columns that must match `data.date_format`.

    These are the value columns and, if the format would pass for a number, the operands of date
    and duration functions. Without any such function, the format is for the values' operands.
    """
    if not data.date_format:
        return set()
    specs = data.parse_derived_columns()
    operands = {name: list(iter_columns(spec.expression)) for name, spec in specs.items()}
    date_operands = {
        operand
        for operand, function in chain(*operands.values())
        if function in (*DATE_FUNCTIONS, *DURATION_FUNCTIONS)
    }
    value_operands = {operand for name in data.columns for operand, _ in operands.get(name, ())}
    resembles_number = data.date_format == SERIAL_DATE_FORMAT or is_numeric(
        EPOCH.strftime(data.date_format)
    )
    if not date_operands:
        return {*data.columns, *(value_operands if resembles_number else ())}
    return date_operands if resembles_number else set()


def _list_segments(names: list[str], batches: list[_Batch]) -> list[_Segment]:
    return [
        _Segment(name, stored_name, batch)
        for name in names
        for batch in batches
        for stored_name in batch.table.get_stored_names(name)
    ]


def _stack_segments(segments: list[_Segment]) -> tuple[Floats, list[Origin]]:
    values = _concatenate_floats([batch.values[name] for _, name, batch in segments])
    return values, [Origin(batch.table, name, batch.row_numbers) for _, name, batch in segments]


def _stack_sides(segments: list[_Segment]) -> Floats | None:
    if not any(batch.sides for _, _, batch in segments):
        return None
    return np.concatenate(
        [batch.sides.get(name, np.zeros(len(batch.row_numbers))) for _, name, batch in segments]
    )


def _drop_rows(batches: list[_Batch], row_numbers: list[int]) -> None:
    """Remove the ascending `row_numbers` from the non-empty `batches`."""
    for batch in batches if row_numbers else ():
        if batch.row_numbers[0] <= row_numbers[-1] and row_numbers[0] <= batch.row_numbers[-1]:
            mask = np.isin(expand_row_numbers(batch.row_numbers), row_numbers, invert=True)
            batch.keep_rows(np.flatnonzero(mask))


def _concatenate_floats(arrays: list[Floats]) -> Floats:
    return arrays[0] if len(arrays) == 1 else np.concatenate([np.empty(0), *arrays])
