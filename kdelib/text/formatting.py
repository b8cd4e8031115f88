"""Word joining, number formatting, and escaping for Markdown and TeX. Any layer may import it."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

MAX_LISTED_VALUES = 8
"""For a condition with more values than this, a caption gives only their count."""
WITHHELD_VALUE = "(withheld)"
"""Stands for a value of `data.where` that could name a person."""
MAX_FLOAT32 = float(np.finfo(np.float32).max)
MARKDOWN_SYNTAX = re.compile(
    r"[\\`*\[\]<>$&~|@^{}]"
    r"|(?<![^\W_])_|_(?![^\W_])"  # an underscore inside a word is literal
    r"|-(?=-)|^[-+](?= )|^#"  # a dash, a list or a heading
)
TEX_ESCAPES = {
    **{character: "\\" + character for character in "{}$&#%_"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "`": r"\textasciigrave{}",
    "|": r"\textbar{}",
    "<": r"\ensuremath{<}",
    ">": r"\ensuremath{>}",
    "≤": r"\ensuremath{\le}",
    "≥": r"\ensuremath{\ge}",
    "−": r"\ensuremath{-}",
}


def join_words(words: Sequence[str], separator: str = ", ", last_separator: str = " and ") -> str:
    """Join `words` with `separator`, and the last two with `last_separator`: "a, b and c"."""
    return last_separator.join(filter(None, [separator.join(words[:-1]), *words[-1:]]))


def join_truncated(words: Sequence[str], max_count: int = 3, last_separator: str = " and ") -> str:
    """Join the first `max_count` of `words` and count the rest: "a, b, c and 4 more"."""
    text = ", ".join(words[:max_count])
    omitted_count = len(words) - max_count
    return f"{text}{last_separator}{omitted_count} more" if omitted_count > 0 else text


def describe_conditions(where: Mapping[str, Mapping[str, Any]]) -> str:
    """Describe `data.where`: "island is Biscoe or Dream, and mass is above 0"."""
    clauses = []
    for column, condition in where.items():
        phrases = [_describe_predicate(key, operand) for key, operand in condition.items()]
        clauses.append(f"{column} is {' and '.join(phrases)}")
    return join_words(clauses, last_separator=", and ")


def _describe_predicate(key: str, operand: Any) -> str:
    if key not in ("is", "not"):
        return f"{key.replace('_', ' ')} {operand}"
    if len(operand) > MAX_LISTED_VALUES:
        text = f"one of {len(operand)} values"
    elif count := operand.count(WITHHELD_VALUE):
        text = "one withheld value" if count == 1 else f"one of {count} withheld values"
        if None in operand:
            text += " or missing"
    else:
        text = join_words([value or "missing" for value in operand], last_separator=" or ")
    return f"not {text}" if key == "not" else text


def format_shortest(number: float) -> str:
    """Return the shortest text that parses back to `number`: 2, 0.5, 1e-05."""
    return repr(float(number)).removesuffix(".0")


def format_significant(number: float, digits: int = 4) -> str:
    """Format `number` to `digits` significant digits, without trailing zeros."""
    return format_shortest(float(f"{number:.{digits}g}"))


def format_percentage(fraction: float, digits: int = 2) -> str:
    """Format 100 × `fraction` without the % sign, adding digits if `digits` would round to 100."""
    candidates = (format_significant(100 * fraction, count) for count in range(digits, 8))
    return next((text for text in candidates if text != "100"), "100")


def format_shortest_float32(number: float | np.floating) -> str | None:
    """Return the shortest text of `number` as a float32: "0.1" for 0.10000000149011612.

    Return None if `number` is an integer or is not exactly representable as a float32.
    """
    number = float(number)
    if number.is_integer() or not abs(number) < MAX_FLOAT32:
        return None
    as_float32 = np.float32(number)
    return format_shortest(float(str(as_float32))) if float(as_float32) == number else None


def get_float32_equivalents(number: float) -> list[float]:
    """Return `number`, and its float32 round trip if that differs but has the same text."""
    round_trip = float(np.float32(number)) if abs(number) < MAX_FLOAT32 else number
    if round_trip != number and format_shortest_float32(round_trip) == format_shortest(number):
        return [number, round_trip]
    return [number]


def escape_markdown(text: str) -> str:
    """Return one line of Markdown that renders `text` literally and executes nothing."""
    text = MARKDOWN_SYNTAX.sub(r"\\\g<0>", _collapse_whitespace(text))
    text = re.sub(r"^(\d+)([.)] )", r"\1\\\2", text)
    # Quarto runs {{< … >}} even when it is escaped, unless empty spans split both pairs of braces.
    return re.sub(r"(\\[{}])(?=\1)", r"\1[]{}", text)


def escape_tex(text: str) -> str:
    """Return one line of TeX that renders `text` literally and executes nothing."""
    text = _collapse_whitespace(text).translate(str.maketrans(TEX_ESCAPES))
    return re.sub("-(?=-)", "-{}", text)


def _collapse_whitespace(text: str) -> str:
    """Also replace control characters, which YAML and TeX reject. Keep no-break spaces."""
    return re.sub(r"[\x00-\x20\x7f-\x9f\u2028\u2029]+", " ", text).strip()
