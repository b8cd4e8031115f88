"""Evaluate `data.derived_columns` over whole columns of a chunk."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from kdelib.config.data import COMPARISON_OPERATORS, Condition
from kdelib.config.expressions import (
    DATE_FUNCTIONS,
    DURATION_FUNCTIONS,
    NEGATE,
    DerivedColumnSpec,
    Expression,
    Operation,
)
from kdelib.core.arrays import Floats
from kdelib.dates import (
    MICROSECONDS_PER_DAY,
    MICROSECONDS_PER_HOUR,
    MONTHS,
    WEEKDAYS,
    compute_date_part,
    days_to_microseconds,
)
from kdelib.errors import KdelibError, prefix_errors, quote_value, suggest_names
from kdelib.io.parsing.chunks import DictionaryColumn, Mask, ValueType
from kdelib.io.parsing.column_parser import ColumnParser, RowSelection
from kdelib.io.row_filter import evaluate_condition
from kdelib.text.formatting import format_significant

NUMBER = ValueType.NUMBER
DATE = ValueType.DATE
TIME = ValueType.TIME

UFUNCS: dict[str, np.ufunc] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "**": np.power,
    NEGATE: np.negative,
    "abs": np.abs,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
}
MICROSECONDS_PER_UNIT = {
    "days": MICROSECONDS_PER_DAY,
    "hours": MICROSECONDS_PER_HOUR,
    "minutes": 60e6,
    "seconds": 1e6,
}
RESULT_TYPES: dict[tuple[object, ...], ValueType] = {
    **{(name, *[NUMBER] * ufunc.nin): NUMBER for name, ufunc in UFUNCS.items()},
    **{(name, DATE): NUMBER for name in DATE_FUNCTIONS},
    **{(name, TIME): NUMBER for name in ("hour", *DURATION_FUNCTIONS)},
    **{(name, TIME): TIME for name in ("abs", NEGATE)},
    **{(name, TIME, TIME): TIME for name in "+-"},
    ("-", DATE, DATE): TIME,
    ("+", DATE, TIME): DATE,
    ("+", TIME, DATE): DATE,
}
"""(operation, the type of each operand) → the type of the result. No other is allowed."""
NAMED_LEVELS = {"month": MONTHS, "weekday": WEEKDAYS}


class _Term(NamedTuple):
    """The value of a subexpression. Dates and times are whole microseconds, to subtract exactly."""

    values: Any
    value_type: ValueType | None
    """None while an operand has had only missing values."""


class _RowError(NamedTuple):
    """The rows in which an operation has no finite result."""

    mask: Mask
    describe_row: Callable[[int], str]


class DerivedColumn:
    """Computes one derived column, in the units that `ColumnParser` gives.

    Args:
        name: The column's name.
        spec: Its parsed definition.
        get_parser: Returns the parser for a column of the table, and `use_local_time`.
        use_local_time: As for `ColumnParser`. It applies if the result is a date.
    """

    def __init__(
        self,
        name: str,
        spec: DerivedColumnSpec,
        get_parser: Callable[[str, bool], ColumnParser],
        use_local_time: bool,
    ) -> None:
        self.name = name
        self.value_type: ValueType | None = None
        self.operand_parsers: list[ColumnParser] = []
        self._get_parser = get_parser
        self._breaks = spec.breaks
        self._tree = self._bind_parsers(spec.expression, use_local_time or bool(spec.breaks))
        function = self._tree.name if isinstance(self._tree, Operation) else ""
        self.unit = ("", function if function in DURATION_FUNCTIONS else "")
        self.levels: Sequence[str] = _format_band_names(spec.breaks) or NAMED_LEVELS.get(
            function, ()
        )
        """The names of the values 1, 2 and so on, if they have any."""

    def _bind_parsers(self, expression: Expression, use_local_time: bool) -> Any:
        """Return `expression` with a parser in place of each column name."""
        if isinstance(expression, str):
            self.operand_parsers.append(self._get_parser(expression, use_local_time))
            return self.operand_parsers[-1]
        if not isinstance(expression, Operation):
            return expression
        if expression.name != "+":  # a date plus a time is a date, on the same clock
            use_local_time = expression.name in DATE_FUNCTIONS
        operands = [self._bind_parsers(operand, use_local_time) for operand in expression.operands]
        return Operation(expression.name, tuple(operands))

    def compute_values(self, rows: RowSelection) -> Floats:
        """Return the column for `rows`, with NaN if an operand is missing. Raise if not finite."""
        values, errors = self._evaluate(rows)
        self._raise_first_error(errors, np.ones(len(values), bool), rows)
        return values

    def compute_categories(self, rows: RowSelection) -> DictionaryColumn:
        """Return `compute_values` as categories, named by `levels` if there are any."""
        values = self.compute_values(rows)
        if self.levels:
            codes = np.nan_to_num(values).astype(np.intp)
            return DictionaryColumn([None, *self.levels], codes, self.levels)
        if self.value_type in (DATE, TIME):
            raise KdelibError(
                f"data.derived_columns.{self.name}: {self.value_type.value} cannot be a group. "
                "Use a function such as year or days, or bands."
            )
        distinct_values = np.unique(values)
        return DictionaryColumn(distinct_values.tolist(), distinct_values.searchsorted(values))

    def match_rows(self, condition: Condition, rows: RowSelection) -> Mask:
        """Return the mask of the `rows` that satisfy the `data.where` entry `condition`."""
        values, errors = self._evaluate(rows)
        with prefix_errors(f"data.where.{self.name}"):
            if self._breaks and not COMPARISON_OPERATORS.keys().isdisjoint(condition):
                raise KdelibError("bands cannot be compared. List them, or compare their column.")
            numeric_condition = {
                operator: list(map(self._get_level_number, operand))
                if isinstance(operand, list)
                else operand
                for operator, operand in condition.items()
            }
            mask = evaluate_condition(values, self.value_type, numeric_condition)
        # The condition can leave out an infinite value, but cannot decide on an undefined one.
        self._raise_first_error(errors, mask | ~np.isinf(values), rows)
        return mask

    def _get_level_number(self, text: str | None) -> str | None:
        """Return the number of the level that `text` names, in any letter case."""
        if text is None or not self.levels:
            return text
        numbers = {level.casefold(): str(index) for index, level in enumerate(self.levels, 1)}
        if self.levels is MONTHS and text in numbers.values():
            return text
        if text.casefold() not in numbers:
            raise KdelibError(f"no row has {quote_value(text)}. {suggest_names(text, self.levels)}")
        return numbers[text.casefold()]

    def _evaluate(self, rows: RowSelection) -> tuple[Floats, list[_RowError]]:
        """Return the values of `rows`, and the errors in rows that have all of their operands."""
        missing_mask = np.zeros(len(rows.row_numbers), bool)
        for parser in self.operand_parsers:
            missing_mask |= np.isnan(rows.parse_column(parser))
        errors: list[_RowError] = []
        with prefix_errors(f"data.derived_columns.{self.name}"), np.errstate(all="ignore"):
            values, self.value_type = _evaluate_tree(self._tree, rows, missing_mask, errors)
            values = np.where(missing_mask, np.nan, values)  # NaN ** 0 is 1
            if self.value_type in (DATE, TIME):
                values /= MICROSECONDS_PER_UNIT["days" if self.value_type is DATE else "hours"]
            if self._breaks:
                values = self._assign_bands(values, errors)
        return values, errors

    def _assign_bands(self, values: Floats, errors: list[_RowError]) -> Floats:
        """Return the number of each value's band, from 1; -inf if it is below the first."""
        numbers = np.where(np.isnan(values), np.nan, float(self._breaks[0] is None))
        for text in filter(None, self._breaks):
            numbers += evaluate_condition(values, self.value_type, {"at_least": text})
        self.value_type = NUMBER
        cause = (
            f"the value is below the first break, {self._breaks[0]}. "
            "Start breaks with a lower one or with null"
        )
        errors.append(_RowError(numbers == 0, lambda _: cause))
        return np.where(numbers == 0, -np.inf, numbers)

    def _raise_first_error(
        self, errors: list[_RowError], used_mask: Mask, rows: RowSelection
    ) -> None:
        """Raise for the first row in `used_mask` that has an error."""
        first_errors = [
            (int(mask.argmax()), order)
            for order, error in enumerate(errors)
            if (mask := error.mask & used_mask).any()
        ]
        if first_errors:
            index, order = min(first_errors)
            raise KdelibError(
                f"{rows.table.format_location(self.name)}row {rows.row_numbers[index]}: "
                f"{errors[order].describe_row(index)}, or leave the row out with data.where."
            )


def _evaluate_tree(
    node: Any, rows: RowSelection, missing_mask: Mask, errors: list[_RowError]
) -> _Term:
    """Return the value of `node` for `rows`, and record non-finite results in `errors`."""
    if isinstance(node, float):
        return _Term(np.broadcast_to(node, len(missing_mask)), NUMBER)
    if isinstance(node, ColumnParser):
        values = rows.parse_column(node)
        if node.value_type is DATE:
            values = days_to_microseconds(values)
        elif node.value_type is TIME:
            values = np.rint(values * MICROSECONDS_PER_HOUR)
        return _Term(values, node.value_type)
    terms = [_evaluate_tree(operand, rows, missing_mask, errors) for operand in node.operands]
    operands = [term.values for term in terms]
    value_types = [term.value_type for term in terms]
    if None in value_types:
        return _Term(np.full(len(missing_mask), np.nan), None)
    result_type = RESULT_TYPES.get((node.name, *value_types))
    if result_type is None:
        raise _build_type_error(node.name, value_types)
    if node.name in DATE_FUNCTIONS:
        values = compute_date_part(operands[0], node.name)
    elif node.name in DURATION_FUNCTIONS:
        values = operands[0] / MICROSECONDS_PER_UNIT[node.name]
    else:
        values = UFUNCS[node.name](*operands)
    error_mask = ~(np.isfinite(values) | missing_mask)
    if error_mask.any():
        errors.append(
            _RowError(error_mask, lambda index: _describe_non_finite(node.name, operands, index))
        )
    return _Term(values, result_type)


def _describe_non_finite(operation: str, operands: list[Floats], index: int) -> str:
    texts = [format_significant(values[index], 6) for values in operands]
    formula = f" {operation} ".join(texts) if len(texts) > 1 else f"{operation}({texts[0]})"
    return f"{formula} is not a finite number. Correct the cell, list it in data.missing"


def _build_type_error(operation: str, value_types: list[Any]) -> KdelibError:
    if operation in DATE_FUNCTIONS:
        remedy = "Give it a date. For dates such as 20200131, set data.date_format."
    elif operation in DURATION_FUNCTIONS:
        remedy = f"Give it a duration or a difference of dates, as in {operation}(end - start)."
    else:
        remedy = "Convert to numbers first, as in year(start) or hours(end - start)."
    operands = " and ".join(value_type.value for value_type in value_types)
    symbol = "-" if operation == NEGATE else operation
    return KdelibError(f"{symbol} does not apply to {operands}. {remedy}")


def _format_band_names(breaks: Sequence[str | None]) -> list[str]:
    """Return a name for each of `breaks`, such as "<0", "[0, 18)" and "18+"."""
    names = [f"[{lower}, {upper})" if lower else f"<{upper}" for lower, upper in pairwise(breaks)]
    return [*names, f"{breaks[-1]}+"] if breaks else []
