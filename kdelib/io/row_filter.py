"""Evaluate `data.where` on chunks of rows."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from kdelib.config.data import COMPARISON_OPERATORS, ISO_DATE_PATTERN, Condition, DataConfig
from kdelib.config.fields import parse_coordinate
from kdelib.core.arrays import Floats, Indices
from kdelib.dates import compute_period_offsets
from kdelib.errors import (
    AmbiguousValueError,
    KdelibError,
    Limit,
    prefix_errors,
    quote_value,
    suggest_names,
)
from kdelib.io.parsing.chunks import (
    Mask,
    RawColumn,
    RowChunk,
    TableMetadata,
    ValueType,
    get_aliases,
    normalize_name,
)
from kdelib.io.parsing.column_parser import ColumnParser, RowSelection
from kdelib.io.parsing.numbers import MISSING_MARKERS, parse_float_literal
from kdelib.io.privacy import is_identifying, withhold_values
from kdelib.labels import BLANK_LABEL, format_label, normalize_label, sort_labels
from kdelib.notes import FilterNearMatch, Note, WithheldNearMatch
from kdelib.text.formatting import get_float32_equivalents

STATA_MISSING_MARKERS = [f".{letter}" for letter in "abcdefghijklmnopqrstuvwxyz_"]


def expand_spellings(value: str) -> set[str]:
    """Return the strings that programs write for the config `value`, such as 1 and 1.0."""
    if integer := re.fullmatch(r"(-?\d+)(\.0)?", value):
        return {integer[1], integer[1] + ".0"}
    if value.lower() in ("true", "false"):
        return _expand_letter_cases([value])
    return {value, unicodedata.normalize("NFD", value)}


def _expand_letter_cases(texts: Iterable[str]) -> set[str]:
    return {case for text in texts for case in (text, text.lower(), text.upper(), text.title())}


class RowFilter:
    """Evaluates `data.where`.

    `build_parser` gives the parser for a column that is compared by value. `derived_conditions`
    has, by name, the function that applies a condition to a derived column.
    """

    def __init__(
        self,
        data: DataConfig,
        build_parser: Callable[[str], ColumnParser],
        derived_conditions: Mapping[str, Callable[[Condition, RowSelection], Mask]],
    ) -> None:
        missing_markers = _expand_letter_cases([*MISSING_MARKERS, *STATA_MISSING_MARKERS])
        missing_markers.update(*map(expand_spellings, data.missing or ()))
        self._where = data.where
        self._cluster_name = normalize_name(data.cluster or "")
        self._row_count = 0
        self._matchers: list[_TextMatcher] = []
        self._comparisons: list[Callable[[RowSelection], Mask]] = []
        for column, condition in data.where.items():
            if column in derived_conditions:
                self._comparisons.append(partial(derived_conditions[column], condition))
                continue
            comparison = dict(condition)
            for operator in ("is", "not"):
                values = condition.get(operator, [])
                # A date matches its whole day, so it is compared as a value, not as text.
                if values and not any(
                    value and ISO_DATE_PATTERN.fullmatch(value) for value in values
                ):
                    self._matchers.append(_TextMatcher(column, values, operator, missing_markers))
                    del comparison[operator]
            if comparison:
                self._comparisons.append(partial(_compare_rows, build_parser(column), comparison))

    def select_rows(self, chunk: RowChunk, table: TableMetadata) -> Indices | None:
        """Return the indices of the matching rows of `chunk`, or None if there is no condition."""
        if not (self._matchers or self._comparisons):
            return None
        mask = np.ones(len(chunk.row_numbers), bool)
        self._row_count += len(mask)
        for matcher in self._matchers:
            mask &= matcher.match_rows(chunk.columns[matcher.column])
        indices = np.flatnonzero(mask)
        # An invalid value is an error only if no other condition excludes its row, so a failed
        # comparison is retried after the others.
        pending = self._comparisons
        while pending:
            failed = []
            errors = []
            for compare_rows in pending:
                try:
                    indices = indices[compare_rows(RowSelection(chunk, table, indices))]
                except KdelibError as error:
                    failed.append(compare_rows)
                    errors.append(error)
            if len(failed) == len(pending):
                raise min(errors, key=lambda error: not isinstance(error, AmbiguousValueError))
            pending = failed
        return indices

    def validate_matches(self) -> list[Note]:
        """Raise if a configured value matched no row; otherwise return notes on near matches."""
        identifying_columns = self._find_identifying_columns()
        notes = (
            WithheldNearMatch(note.column) if note.column in identifying_columns else note
            for matcher in self._matchers
            for note in matcher.validate_matches()
        )
        return list(dict.fromkeys(notes))

    def build_public_conditions(self) -> dict[str, Condition]:
        """Return `data.where` without the values that could name a person. Call this last."""
        return withhold_values(self._where, self._find_identifying_columns())

    def _find_identifying_columns(self) -> set[str]:
        value_counts = {matcher.column: len(matcher.seen_labels) for matcher in self._matchers}
        return {
            column
            for column in self._where
            if normalize_name(column) == self._cluster_name
            or is_identifying(column, value_counts.get(column, 0), self._row_count)
        }


class _TextMatcher:
    """An `is` or `not` condition that compares the raw values as text."""

    def __init__(
        self, column: str, values: list[str | None], operator: str, missing_markers: set[str]
    ) -> None:
        self.column = column
        self._is_negated = operator == "not"
        self._unmatched = {value: expand_spellings(value) for value in values if value is not None}
        self._texts = set().union(*self._unmatched.values())
        if None in values:
            self._texts |= missing_markers
        self._values_by_normalized_label = {
            normalize_label(value): value for value in self._unmatched
        }
        self.seen_labels: dict[str, None] = {}

    def match_rows(self, raw_column: RawColumn) -> Mask:
        """Return the mask of the rows of `raw_column` that satisfy the condition."""
        mask = raw_column.is_in(self._texts)
        if self._unmatched:
            matched_values = (
                raw_column.take(np.flatnonzero(mask)).dictionary_encode().find_used_values()
            )
            aliases = set().union(*map(get_aliases, matched_values))
            self._unmatched = {
                value: spellings
                for value, spellings in self._unmatched.items()
                if not spellings & aliases
            }
        if len(self.seen_labels) < Limit.GROUPS.maximum:
            raw_values = raw_column.dictionary_encode().find_used_values()[: Limit.GROUPS.maximum]
            self.seen_labels |= dict.fromkeys(
                format_label(value) or BLANK_LABEL for value in raw_values
            )
        return mask != self._is_negated

    def validate_matches(self) -> Iterator[FilterNearMatch]:
        """Raise if a configured value matched no row; otherwise yield notes on near matches."""
        for value in self._unmatched:
            labels = sort_labels(self.seen_labels)
            advice = suggest_names(
                value, ["null" if label == BLANK_LABEL else label for label in labels]
            )
            if str(value).startswith(("<", ">")):
                advice = "For a range, write {above: 20}, or use below, at_least or at_most."
            raise KdelibError(
                f"data.where.{self.column}: no row has {quote_value(value)}. {advice}"
            )
        for label in self.seen_labels:
            near_match = self._values_by_normalized_label.get(normalize_label(label))
            if near_match and label not in self._texts:
                yield FilterNearMatch(self.column, label, near_match)


def _compare_rows(parser: ColumnParser, condition: Condition, rows: RowSelection) -> Mask:
    values = rows.parse_column(parser)
    with prefix_errors(f"data.where.{parser.column}"):
        return evaluate_condition(values, parser.value_type, condition)


def evaluate_condition(values: Floats, value_type: ValueType | None, condition: Condition) -> Mask:
    """Return the mask of the `values`, which are of `value_type`, that satisfy `condition`."""
    mask = np.ones(len(values), bool)
    for operator, operand in condition.items():
        if operator in COMPARISON_OPERATORS:
            mask &= COMPARISON_OPERATORS[operator](*_coerce_operands(values, value_type, operand))
            continue
        equal_mask = np.isnan(values) & (None in operand)
        for text in filter(None, operand):
            equal_mask |= np.equal(*_coerce_operands(values, value_type, text))
        mask &= equal_mask != (operator == "not")
    return mask


def _coerce_operands(
    values: Floats, column_type: ValueType | None, text: str
) -> tuple[Floats, Any]:
    """Return `values` and the operand `text` in one unit.

    A date operand matches any time on that day, and a time operand matches on any day.
    """
    number = parse_float_literal(text)
    operand = parse_coordinate(text)
    if number is not None:
        operand_type = ValueType.NUMBER
    else:
        operand_type = ValueType.TIME if ":" in text[:3] else ValueType.DATE
    if column_type is ValueType.DATE and operand_type is ValueType.TIME:
        return compute_period_offsets(values, "day"), operand
    is_hour_count = column_type is ValueType.TIME and operand_type is ValueType.NUMBER
    if isinstance(operand, str) or not (column_type in (operand_type, None) or is_hour_count):
        expected = (column_type or ValueType.DATE).value
        raise KdelibError(
            f"{quote_value(text)} is not {expected}, as the column's cells are. "
            "Write numbers as 2.5, dates as 2020-01-31 and times as 08:30."
        )
    if number is not None and len(equivalents := get_float32_equivalents(number)) > 1:
        return np.where(values == equivalents[1], number, values), number
    return np.floor(values) if ISO_DATE_PATTERN.fullmatch(text) else values, operand
