"""Encode the labels of a categorical column as integers."""

from collections.abc import Iterable
from itertools import repeat

import numpy as np

from kdelib.core.arrays import Indices
from kdelib.errors import Limit, quote_value
from kdelib.io.columns import CategoricalColumn
from kdelib.io.parsing.chunks import DictionaryColumn, RawColumn, get_aliases
from kdelib.io.row_filter import expand_spellings
from kdelib.labels import BLANK_LABEL, GROUP_LIMIT_REMEDY, format_label


class CategoryEncoder:
    """Assigns integer codes to the labels of a categorical column, chunk by chunk.

    Every stored row is encoded, selected or not, so that no filter changes the order or the
    colours. `missing` is `data.missing`.
    """

    def __init__(self, column: str, missing: Iterable[str]) -> None:
        self.column = column
        # A short code such as 0 or 9 may mark a missing measurement, and still be a valid group.
        markers = [text for text in missing if not (text.isdecimal() and len(text) < 3)]
        self._missing_markers = set().union(*map(expand_spellings, markers))
        self._codes_by_label: dict[str, int] = {}
        self._codes_by_text: dict[str, int] = {}
        """By raw text, so that each of many identifiers is formatted once, not once per chunk."""
        self._declared_order: dict[str, None] = {}
        self._selected_codes: set[int] = set()
        self._last_code = -1
        self._run_count = 0
        """The number of runs of equal codes. With one per label, the groups are contiguous."""

    def encode(self, raw_column: RawColumn) -> Indices:
        """Return the code of each row of `raw_column`."""
        if not len(raw_column):
            return np.empty(0, np.uint8)
        self._declared_order |= dict.fromkeys(map(self._get_label, raw_column.declared_order))
        encoded = raw_column.dictionary_encode()
        code_map = self._map_codes(encoded)
        label_count = len(self._codes_by_label)
        codes = code_map.astype(np.min_scalar_type(label_count))[encoded.codes]
        if self._run_count <= label_count:
            self._run_count += int(np.count_nonzero(np.diff(codes)))
            if int(codes[0]) != self._last_code:
                self._run_count += 1
            self._last_code = int(codes[-1])
        else:
            self._run_count += len(codes)  # stays above the label count without counting runs
        return codes

    def _map_codes(self, encoded: DictionaryColumn) -> Indices:
        """Return the code of each dictionary entry that occurs. New labels get the next codes."""
        code_map = np.fromiter(
            map(self._codes_by_text.get, encoded.dictionary, repeat(-1)), np.intp
        )
        is_new = code_map < 0
        if not is_new.any():
            return code_map
        new_rows = encoded if is_new.all() else encoded.take(np.flatnonzero(is_new[encoded.codes]))
        for chunk_code, _ in new_rows.find_first_occurrences():
            raw_value = encoded.dictionary[chunk_code]
            label = self._get_label(raw_value)
            code = self._codes_by_label.setdefault(label, len(self._codes_by_label))
            code_map[chunk_code] = code
            if isinstance(raw_value, str):  # equal numbers may have different value labels
                self._codes_by_text[raw_value] = code
        return code_map

    def _get_label(self, raw_value: object) -> str:
        if self._missing_markers and not self._missing_markers.isdisjoint(get_aliases(raw_value)):
            return BLANK_LABEL
        return format_label(raw_value) or BLANK_LABEL

    def validate_group_count(self, selected_codes: Indices) -> None:
        """Record `selected_codes`, and raise if the selected rows so far exceed `Limit.GROUPS`."""
        if len(self._codes_by_label) > Limit.GROUPS.maximum:
            self._selected_codes.update(np.unique(selected_codes).tolist())
            Limit.GROUPS.enforce(
                len(self._selected_codes),
                f"They are in {quote_value(self.column)}. {GROUP_LIMIT_REMEDY}",
            )

    def build_column(self, code_arrays: Iterable[Indices], label: str) -> CategoricalColumn:
        """Concatenate `code_arrays` into a column with the display `label`."""
        codes = np.concatenate([np.empty(0, np.uint8), *code_arrays])
        names = list(self._codes_by_label)
        is_contiguous = self._run_count == len(names)
        return CategoricalColumn(
            self.column, label, codes, names, list(self._declared_order), is_contiguous
        )
