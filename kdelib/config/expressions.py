"""The syntax of `data.derived_columns`. An expression is parsed to a tree, and never executed."""

import math
import re
from collections import deque
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, BeforeValidator, PlainValidator, WithJsonSchema

from kdelib.config import fields
from kdelib.config.section import ConfigSection
from kdelib.errors import KdelibError, Limit, quote_value, suggest_names

NUMBER_FUNCTIONS = ("abs", "sqrt", "exp", "log", "log2", "log10")
DATE_FUNCTIONS = ("year", "quarter", "month", "weekday", "hour")
DURATION_FUNCTIONS = ("days", "hours", "minutes", "seconds")
FUNCTIONS = (*NUMBER_FUNCTIONS, *DATE_FUNCTIONS, *DURATION_FUNCTIONS)
PRECEDENCES = {"+": 1, "-": 1, "*": 2, "/": 2, "**": 4}
SIGN_PRECEDENCE = 3
"""As in mathematics, -x ** 2 is -(x ** 2)."""
NEGATE = "negate"

_NUMBER = re.compile(r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_NAME = re.compile(r"[^\W\d][\w.]*|`[^`]+`")
_TOKEN = re.compile(rf"{_NUMBER.pattern}|{_NAME.pattern}|\*\*|\S")
_SYNTAX_REMEDY = (
    "Use numbers, columns, functions, parentheses and + - * / **. "
    "Put backticks around a column name with spaces or signs."
)


class Operation(NamedTuple):
    """An operator, one of `FUNCTIONS` or `NEGATE`, applied to `operands`."""

    name: str
    operands: tuple[Any, ...]


Expression = Operation | float | str
"""A tree whose leaves are numbers and the names of the table's columns."""


def _parse_break(value: object) -> str | None:
    is_open = value is None or fields.parse_coordinate(value) in (-math.inf, math.inf)
    return None if is_open else fields.parse_threshold(value)


def _validate_breaks(breaks: list[str | None]) -> list[str | None]:
    Limit.GROUPS.enforce(len(breaks), "Give fewer breaks.")
    if None in breaks[1:-1] or not any(breaks):
        raise KdelibError("give at least one finite break. Only the first and last may be null.")
    coordinates: list[Any] = [fields.parse_coordinate(text) for text in breaks if text]
    if any(lower >= upper for lower, upper in pairwise(coordinates)):
        raise KdelibError("each break must be above the one before it. Sort them.")
    return breaks if breaks[-1] else breaks[:-1]  # the last band is always open


_Break = Annotated[
    str | None, PlainValidator(_parse_break), WithJsonSchema({"type": ["number", "string", "null"]})
]


class BandsConfig(ConfigSection):
    """A derived column that names the interval in which each value of another column lies."""

    column: fields.Text
    """The column to divide into bands."""
    breaks: Annotated[list[_Break], AfterValidator(_validate_breaks)]
    """Each band's lower limit, which it includes. The last band is open above, and the first is
    open below if its break is `null`."""


def _parse_definition(value: object) -> str | BandsConfig:
    if isinstance(value, dict | BandsConfig):
        return BandsConfig.model_validate(value)
    if not isinstance(value, str):
        raise KdelibError("give an expression such as length / width, or {column, breaks}.")
    return value.strip()


Definition = Annotated[str | BandsConfig, BeforeValidator(_parse_definition)]


class DerivedColumnSpec(NamedTuple):
    """A parsed derived column, with the derived columns that it uses substituted."""

    expression: Expression
    dependencies: list[str]
    """The names of the substituted columns in the order of evaluation, and then its own."""
    breaks: list[str | None]
    """Empty, unless the column is the band of `expression`."""


def parse_derived_column(name: str, definitions: Mapping[str, Definition]) -> DerivedColumnSpec:
    """Parse `definitions[name]`. Raise for invalid syntax, a cycle or too many tokens."""
    parser = _Parser(definitions)
    definition = definitions[name]
    expression = parser.parse_column(name, ())
    if not any(iter_columns(expression)):
        raise KdelibError("it uses no column. Put backticks around a name such as `2020`.")
    breaks = definition.breaks if isinstance(definition, BandsConfig) else []
    return DerivedColumnSpec(expression, list(parser.dependencies), breaks)


def iter_columns(expression: Expression, function: str = "") -> Iterator[tuple[str, str]]:
    """Yield each column name in `expression`, with the innermost function around it or ""."""
    if isinstance(expression, str):
        yield expression, function
    elif isinstance(expression, Operation):
        inner_function = expression.name if expression.name in FUNCTIONS else function
        for operand in expression.operands:
            yield from iter_columns(operand, inner_function)


class _Parser:
    """A precedence-climbing parser. The limit on tokens also bounds its recursion.

    `path` is the chain of derived columns that are being substituted.
    """

    def __init__(self, definitions: Mapping[str, Definition]) -> None:
        self._definitions = definitions
        self._token_count = 0
        self.dependencies: dict[str, None] = {}

    def parse_column(self, name: str, path: tuple[str, ...]) -> Expression:
        """Return the tree of `name` if it is derived, and otherwise `name`."""
        definition = self._definitions.get(name)
        if definition is None:
            return name
        if path[-1:] == (name,):
            raise KdelibError(
                f"{quote_value(name)} uses itself. A derived column cannot replace a column of "
                "the table: give it another name."
            )
        if name in path:
            cycle = " → ".join([*path[path.index(name) :], name])
            raise KdelibError(
                f"these columns form a cycle: {cycle}. Define one without the others."
            )
        if isinstance(definition, BandsConfig):
            if path:
                raise KdelibError(
                    f"{quote_value(name)} holds bands, not numbers. "
                    f"Use {quote_value(definition.column)}."
                )
            expression = self.parse_column(definition.column, (name,))
        else:
            tokens = deque(_TOKEN.findall(definition))
            self._token_count += len(tokens)
            Limit.EXPRESSION_TOKENS.enforce(self._token_count, "Shorten the expression.")
            expression = self._parse_operations(tokens, (*path, name))
            _consume_token(tokens, "")
        self.dependencies[name] = None
        return expression

    def _parse_operations(
        self, tokens: deque[str], path: tuple[str, ...], min_precedence: int = 1
    ) -> Expression:
        left = self._parse_operand(tokens, path)
        while tokens and (precedence := PRECEDENCES.get(tokens[0], 0)) >= min_precedence:
            operator = tokens.popleft()
            right_precedence = precedence if operator == "**" else precedence + 1
            right = self._parse_operations(tokens, path, right_precedence)
            left = Operation(operator, (left, right))
        return left

    def _parse_operand(self, tokens: deque[str], path: tuple[str, ...]) -> Expression:
        token = tokens.popleft() if tokens else ""
        if token in ("+", "-"):
            operand = self._parse_operations(tokens, path, SIGN_PRECEDENCE)
            return Operation(NEGATE, (operand,)) if token == "-" else operand
        if token == "(":
            expression = self._parse_operations(tokens, path)
            _consume_token(tokens, ")")
            return expression
        if _NUMBER.fullmatch(token) and math.isfinite(float(token)):
            return float(token)
        if not _NAME.fullmatch(token):
            raise _build_syntax_error(token)
        if not tokens or tokens[0] != "(":
            return self.parse_column(token.strip("`"), path)
        if token not in FUNCTIONS:
            suggestion = suggest_names(token, FUNCTIONS)
            raise KdelibError(f"{quote_value(token)} is not a function. {suggestion}")
        return Operation(token, (self._parse_operand(tokens, path),))


def _consume_token(tokens: deque[str], expected: str) -> None:
    """Remove the next token, which must be `expected`. The end of the expression is ""."""
    token = tokens.popleft() if tokens else ""
    if token != expected:
        raise _build_syntax_error(token)


def _build_syntax_error(token: str) -> KdelibError:
    if not token:
        return KdelibError("the expression ends too early. Add the missing operand or parenthesis.")
    return KdelibError(f"{quote_value(token)} is not allowed here. {_SYNTAX_REMEDY}")
