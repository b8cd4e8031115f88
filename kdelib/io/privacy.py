"""Decide which values of `data.where` could name a person, and must not be published."""

import re
from collections.abc import Collection, Mapping

from kdelib.config.data import Condition
from kdelib.io.column_names import IDENTIFIER_NAME, PERSON_NAME, split_name
from kdelib.text.formatting import WITHHELD_VALUE

ATTRIBUTE_NAME = re.compile(r"\b(year|month|week|day|date|hour|age|country|state|region|species)\b")
"""Columns that may have many values, none of which is a person."""
MAX_CATEGORY_COUNT = 20


def is_identifying(column: str, value_count: int, row_count: int) -> bool:
    """Return whether `column`, with `value_count` distinct values in `row_count` rows, identifies.

    Its name decides if it can. Otherwise it does unless it has few values, which repeat.
    """
    words = split_name(column)
    if PERSON_NAME.search(words):
        return True
    if ATTRIBUTE_NAME.search(words):
        return False
    is_category = value_count <= min(MAX_CATEGORY_COUNT, row_count / 2)
    return bool(IDENTIFIER_NAME.search(words)) or not is_category


def withhold_values(
    where: Mapping[str, Condition], columns: Collection[str]
) -> dict[str, Condition]:
    """Return `where` with `WITHHELD_VALUE` in place of each value that it lists for `columns`."""
    return {
        column: {
            operator: [value and WITHHELD_VALUE for value in operand]
            if column in columns and isinstance(operand, list)
            else operand
            for operator, operand in condition.items()
        }
        for column, condition in where.items()
    }
