"""Group labels: formatting, integer encoding and natural sort order."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from datetime import datetime, time
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from kdelib.errors import Limit
from kdelib.text.formatting import format_shortest, format_shortest_float32

Key = TypeVar("Key")

BLANK_LABEL = "(blank)"
GROUP_LIMIT_REMEDY = "Group by a column with fewer distinct values."
MISSING_VALUE_STRINGS = ("None", "nan", "NaN", "NaT", "<NA>")
"""`str()` of the missing values of Python, NumPy and pandas."""
# A dash is a minus sign unless it follows a word or a number, as in dose-5 and 10-19.
NUMBER_PATTERN = re.compile(r"(?:(?<![\w ])-|(?<=\D )-)?(?:\d+(?:\.\d+)?(?:e[-+]\d\d)?|\b[Ii]nf\b)")
RANGE_PATTERN = re.compile(r"^[\[(]0, ?0[\])]$|0 ?(-|–|to) ?\W?0|0 ?\+|[<>≤≥]=? ?\W?0")
"""Matches the template of a range label, such as (0, 0], 0-0, 0+ or <0."""
LESS_THAN_PATTERN = re.compile(r"(?i)[<≤]|under|below|less than|up to")
THOUSANDS_COMMA_PATTERN = re.compile(r"(?<=\d),(?=\d{3}\b)")
TRAILING_YEAR_PATTERN = re.compile(r"\D(19|20)\d\d$")


def format_label(value: object) -> str:
    """Format `value` identically for every file format (2020, not 2020.0); "" if it is missing."""
    if type(value) is float or isinstance(value, np.floating):
        if value != value:  # NaN
            return ""
        return format_shortest_float32(value) or format_shortest(float(value))
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace").strip()
    text = str(value).strip()
    if isinstance(value, str | float):  # a float here is a labelled code, whose label may be "None"
        # macOS may store é as e plus a combining accent.
        return text if text.isascii() else unicodedata.normalize("NFC", text)
    if text in MISSING_VALUE_STRINGS:
        return ""
    return text[:10] if isinstance(value, datetime) and value.time() == time() else text


def normalize_label(label: str) -> str:
    """Return a key for `label` that ignores case, character width, spaces and a final period."""
    folded = unicodedata.normalize("NFKC", label).casefold()
    return "".join(char for char in folded if char.isprintable() and char != " ").removesuffix(".")


def factorize_values(values: Iterable[Any]) -> tuple[list[Any], NDArray[np.intp]]:
    """Return the distinct `values` in order of appearance, and each row's index into them."""
    if hasattr(values, "factorize"):  # a pandas Series
        codes, distinct_values = values.factorize(use_na_sentinel=False)
        return list(distinct_values), codes
    items = values if isinstance(values, np.ndarray) else list(values)
    # Python scalars hash several times faster than NumPy scalars.
    keys = items.tolist() if isinstance(items, np.ndarray) else items
    first_index_by_key: dict[Any, int] = {}
    first_index_by_row = np.fromiter(
        map(first_index_by_key.setdefault, keys, range(len(keys))), np.intp, len(keys)
    )
    first_indices = list(first_index_by_key.values())
    code_by_first_index = np.empty(len(keys), np.intp)
    code_by_first_index[first_indices] = np.arange(len(first_indices))
    return [items[index] for index in first_indices], code_by_first_index[first_index_by_row]


def group_indices_by_key(
    codes: NDArray[np.intp], keys: Sequence[Key]
) -> dict[Key, NDArray[np.intp]]:
    """Return the ascending row indices of each of `keys` that occurs. `codes` index `keys`."""
    code_count = len(keys)
    # NumPy's stable sort is a radix sort for 8- and 16-bit integers: one pass per byte.
    order = np.argsort(codes.astype(np.min_scalar_type(code_count)), kind="stable")
    stops = np.cumsum(np.bincount(codes, minlength=code_count)).tolist()
    ranges = zip(keys, pairwise([0, *stops]), strict=True)
    return {key: order[start:stop] for key, (start, stop) in ranges if start < stop}


def group_indices_by_label(
    distinct_values: Iterable[Any], value_indices: NDArray[np.intp]
) -> dict[str, NDArray[np.intp]]:
    """Return each label's row indices, in natural order, given a result of `factorize_values`."""
    code_by_label: dict[str, int] = {}

    def encode_value(value: object) -> int:
        label = str(value).strip() if format_label(value) else BLANK_LABEL
        if label not in code_by_label:
            Limit.GROUPS.enforce(len(code_by_label) + 1, GROUP_LIMIT_REMEDY)
        return code_by_label.setdefault(label, len(code_by_label))

    codes = np.fromiter(map(encode_value, distinct_values), np.intp)[value_indices]
    row_indices = group_indices_by_key(codes, list(code_by_label))
    return {label: row_indices[label] for label in sort_labels(code_by_label)}


def sort_labels(labels: Iterable[str], is_contiguous: bool = False) -> list[str]:
    """Sort ranges, and `labels` that differ only in numbers, numerically; keep others in order.

    `is_contiguous` means that each label's rows are adjacent, so the input order may be intended.

    >>> sort_labels(["80+", "0-9", "unknown", "10-19"])
    ['0-9', '10-19', '80+', 'unknown']
    """
    labels = sorted(labels, key=lambda label: label == BLANK_LABEL)
    # A label's template has 0 for each number, so "week 9" and "week 10" have the same template.
    templates = {}
    numbers = {}
    for label in labels:
        # The comma is a thousands separator in 10,000, but not in (10,200].
        text = label if label[:1] in "[(" else THOUSANDS_COMMA_PATTERN.sub("", label)
        templates[label] = NUMBER_PATTERN.sub("0", text)
        numbers[label] = list(map(float, NUMBER_PATTERN.findall(text)))
    numeric_labels = [label for label in labels if numbers[label]]
    are_ranges = _are_disjoint_ranges(
        [templates[label] for label in numeric_labels], [numbers[label] for label in numeric_labels]
    )
    if are_ranges:
        for label in numeric_labels:
            templates[label] = "0"
            numbers[label] = [numbers[label][0], not LESS_THAN_PATTERN.search(label)]
    # Lexicographic order comes from a program's sort, so it shows no intent.
    is_lexicographic = all(left < right for left, right in pairwise(labels) if right != BLANK_LABEL)
    if is_contiguous and numeric_labels and not is_lexicographic:
        keys = [numbers[label] for label in numeric_labels]
        template_count = len({templates[label] for label in numeric_labels})
        is_compound = template_count > 1 or max(map(len, keys)) > 1
        if (is_compound and not are_ranges) or _is_monotonic(keys, allow_wrap=not are_ranges):
            return labels
    ranks = {template: rank for rank, template in enumerate(dict.fromkeys(templates.values()))}

    def get_sort_key(label: str) -> tuple[int, list[float]]:
        label_numbers = numbers[label]
        if not are_ranges and len(label_numbers) == 2 and TRAILING_YEAR_PATTERN.search(label):
            label_numbers = label_numbers[::-1]
        return ranks[templates[label]], label_numbers

    return sorted(labels, key=get_sort_key)


def _are_disjoint_ranges(templates: list[str], numbers: list[list[float]]) -> bool:
    """Return whether the labels are non-overlapping ranges; open-ended ranges are allowed."""
    ranges = sorted(
        bounds
        for template, bounds in zip(templates, numbers, strict=True)
        if len(bounds) == 2 and RANGE_PATTERN.search(template)
    )
    are_disjoint = all(
        left[0] <= left[1] <= right[0] <= right[1] for left, right in pairwise(ranges)
    )
    single_number_count = sum(len(bounds) == 1 for bounds in numbers)
    return (
        any(map(RANGE_PATTERN.search, templates))
        and are_disjoint
        and len(ranges) + single_number_count == len(templates)
    )


def _is_monotonic(keys: list[list[float]], allow_wrap: bool) -> bool:
    """Return whether `keys` ascend, descend or, with `allow_wrap`, cycle as in 11, 12, 1, 2."""
    descent_count = sum(left > right for left, right in pairwise(keys))
    is_cyclic = allow_wrap and len(keys) > 3 and descent_count == 1 and keys[-1] < keys[0]
    return descent_count == 0 or descent_count == len(keys) - 1 > 1 or is_cyclic
