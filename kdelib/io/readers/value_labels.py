"""Value labels, as Stata, SPSS and R's haven store them."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from kdelib.core.arrays import Floats
from kdelib.io.parsing.arrow import wrap_float_array
from kdelib.io.parsing.chunks import DictionaryColumn, LabelledValue, RawColumn
from kdelib.io.parsing.numbers import parse_float_literal
from kdelib.io.readers.display_formats import Converter
from kdelib.labels import format_label


def convert_labelled_numbers(
    numbers: Floats, labels: Mapping[Any, str], converter: Converter | None
) -> RawColumn:
    """Convert stored `numbers` with `labels` (code → text) and, if temporal, their `converter`."""
    # Stata also labels its missing values .a to .z, which pyreadstat returns as letters.
    labels = {
        float(code): label
        for code, label in labels.items()
        if isinstance(code, int | float) and code == code  # not NaN
    }
    if converter is None:
        return apply_value_labels(wrap_float_array(numbers), labels)
    column = converter(numbers)
    if not np.isin(numbers, list(labels)).any():
        return column
    # A labelled code such as -9 is not a date. As a number, it is an error unless in data.missing.
    encoded = column.dictionary_encode()
    return DictionaryColumn.from_values(
        LabelledValue(number, labels[number]) if number in labels else encoded.dictionary[code]
        for number, code in zip(numbers.tolist(), encoded.codes, strict=True)
    )


def apply_value_labels(column: RawColumn, labels: Mapping[Any, str]) -> RawColumn:
    """Attach `labels` (code → text) to `column`, and declare the categories in code order.

    A code without a label keeps its position in the order, and serves as its own label. Codes
    that share a label stay distinct: each is named "label (code)".
    """
    labels = {code: label for code, label in labels.items() if label.strip()}
    if not labels:
        return column
    encoded = column.dictionary_encode()
    codes = {code for code in (*labels, *encoded.dictionary) if code is not None and code == code}
    unlabelled_codes = codes - labels.keys()
    name_counts = Counter(map(format_label, labels.values()))
    # The label "2" also clashes with an unlabelled code 2.
    name_counts.update(
        name for name in list(name_counts) if parse_float_literal(name) in unlabelled_codes
    )

    def apply_label(code: Any) -> object:
        if code not in labels:
            return code
        name = label = format_label(labels[code])
        if name_counts[label] > 1:
            name = f"{label} ({format_label(code)})"
        return name if isinstance(code, str) else LabelledValue(code, label, name)

    categories = list(map(apply_label, sorted(codes)))
    return DictionaryColumn(list(map(apply_label, encoded.dictionary)), encoded.codes, categories)
