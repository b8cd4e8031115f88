"""Recognise the labels of rows that may summarise others, such as Total, Mean or SD."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from enum import IntEnum
from functools import lru_cache, partial
from itertools import islice, zip_longest
from typing import Any, NamedTuple

import numpy as np

from kdelib.core.arrays import Floats
from kdelib.io.parsing.chunks import normalize_name

LABEL_COLUMN_COUNT = 8
LABEL_ROW_COUNT = 50_000
FOOTER_ROW_COUNT = 100
"""Labels are searched in the leading columns of the first rows and of the last rows of a table."""
MAX_LABEL_LENGTH = 80

LabelRow = tuple[int, Iterable[object]]
"""The number of a row, and at least its leading cells."""
Statistic = Callable[[Floats], Any]


def _compute_sample_sd(values: Floats) -> float:
    return float(np.std(values, ddof=1))


TOTAL_PATTERN = (
    r"(?:grand |sub[- ]?)?totals?|sum|(?:zwischen|gesamt)?summe|(?:ins)?gesamt|gesamtergebnis|"
    r"total[ei]|totaal|suma|[合小総][計计]|总计"
)
STRONG_STATISTICS: dict[str, Sequence[Statistic]] = {
    TOTAL_PATTERN: (np.sum, np.mean),  # a totals row gives the mean where a sum makes no sense
    r"mean|average|avg|mittelwert|moyenne|promedio|平均値?": (np.mean,),
    r"median": (np.median,),
}
"""For each label pattern, the statistics that a row with that label may hold."""
WEAK_STATISTICS: dict[str, Sequence[Statistic]] = {
    r"s\.?d\.?|std?\.? ?dev\.?|std\.?|(?:standard|std\.?) deviation": (_compute_sample_sd, np.std),
    r"s\.?e\.?(?:m\.?)?|(?:standard|std?\.?) ?err(?:or|\.)?(?: of (?:the )?mean)?": (
        lambda values: _compute_sample_sd(values) / np.sqrt(len(values)),
    ),
    r"var(?:iance)?": (partial(np.var, ddof=1), np.var),
    r"%? ?(?:cv|rsd) ?(?:%|\(%\))?": (
        lambda values: _compute_sample_sd(values) / np.mean(values),
        lambda values: 100 * _compute_sample_sd(values) / np.mean(values),
    ),
    r"min(?:imum|\.)?": (np.min,),
    r"max(?:imum|\.)?": (np.max,),
    r"range": (np.ptp,),
    r"n|count": (len,),
}
"""The same for labels that are common in data: Max may be a person, and SD a state."""
KEYWORD_PATTERN = "|".join([*STRONG_STATISTICS, *WEAK_STATISTICS])
"""Every label contains a match. The syntax is common to Python and RE2."""


class Certainty(IntEnum):
    """How strongly a label suggests a summary."""

    WEAK = 0
    QUALIFIED = 1
    """A strong label with other words: North total, but also Total Recall."""
    STRONG = 2


class LabelKind(NamedTuple):
    """The meaning of a label."""

    certainty: Certainty
    statistics: Sequence[Statistic]


_LABEL_KINDS = {
    template.format(pattern): LabelKind(certainty, statistics)
    for certainty, template, patterns in (
        (Certainty.STRONG, "{}", STRONG_STATISTICS),
        (Certainty.WEAK, "{}", WEAK_STATISTICS),
        (Certainty.QUALIFIED, "(?:{0}):? .+|.+ (?:{0})", STRONG_STATISTICS),
    )
    for pattern, statistics in patterns.items()
}
_ANY_LABEL = "|".join(_LABEL_KINDS)
"""Compiled on first use, as are its parts: that takes longer than reading a small table."""


@lru_cache(1 << 10)
def classify_label(text: str) -> LabelKind | None:
    """Return the kind of summary that `text` labels, or None."""
    label = normalize_name(text).strip(" :")
    if len(label) > MAX_LABEL_LENGTH or not re.fullmatch(_ANY_LABEL, label):
        return None
    return next(kind for pattern, kind in _LABEL_KINDS.items() if re.fullmatch(pattern, label))


def find_column_labels(
    columns: Iterable[Sequence[object]], row_numbers: Sequence[int]
) -> dict[int, str]:
    """Return the most certain label of each row of `columns` that has one, by row number."""
    labelled_cells = []
    for cells in columns:
        certainties = {
            text: kind.certainty
            for text in {cell for cell in cells if isinstance(cell, str)}
            if text.lower() != text.upper() or not text.isascii()  # most cells are numbers
            if (kind := classify_label(text))
        }
        for row_number, cell in zip(row_numbers, cells, strict=True) if certainties else ():
            if isinstance(cell, str) and cell in certainties:
                labelled_cells.append((certainties[cell], row_number, cell.strip()))
    return {row_number: label for _, row_number, label in sorted(labelled_cells)}


def find_row_labels(rows: Collection[LabelRow]) -> dict[int, str]:
    """Apply `find_column_labels` to `rows`."""
    columns = islice(zip_longest(*(cells for _, cells in rows)), LABEL_COLUMN_COUNT)
    return find_column_labels(columns, [row_number for row_number, _ in rows])
