"""The readers' interface: a `ReadRequest` in, `RowChunk`s of unparsed columns out."""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum
from fnmatch import fnmatchcase
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from kdelib.config.data import DataConfig
from kdelib.core.arrays import Floats, Indices
from kdelib.errors import KdelibError, quote_value, suggest_names
from kdelib.io.parsing.datetimes import DatetimeParser
from kdelib.labels import factorize_values, format_label
from kdelib.notes import RowExclusion

Mask = NDArray[np.bool_]
RowNumbers = range | Indices
"""Row numbers as a spreadsheet shows them. Consecutive ones are a range, which takes no memory."""


class ValueType(Enum):
    """The type of a column's values. A member's value is its name in error messages."""

    NUMBER = "a number"
    DATE = "a date"
    """In days since 1970."""
    TIME = "a time"
    """A time of day or a duration, in hours."""


class MissingColumnError(KdelibError):
    """The table has no `column`. `header` is its header, or the best guess at it."""

    column: str
    header: Sequence[str]


class ColumnFormat(NamedTuple):
    """The format inferred from the values of a column that have been parsed so far."""

    value_type: ValueType
    decimal_mark: str | None
    unit: tuple[str, str]
    """The prefix and the suffix of the digits."""
    has_timezone: bool
    use_local_time: bool
    """Whether a timezone-aware value is read as its wall-clock time rather than in UTC."""
    datetime_parser: DatetimeParser | None = None


class LabelledValue(float):
    """A numeric Stata or SPSS code with a value label.

    Its string form is `name`, which differs from `label` if another code has the same label.
    """

    label: str
    name: str

    def __new__(cls, code: float, label: str, name: str | None = None) -> Self:
        instance = super().__new__(cls, code)
        instance.label = label
        instance.name = name or label
        return instance

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Percentage:
    """A workbook's cell that stores 0.23 and shows 23%. `value` is 23, as in its CSV export."""

    value: float

    def __str__(self) -> str:
        return f"{format_label(self.value)}%"


@dataclass(frozen=True)
class UnreadableValue:
    """A placeholder for a value that the file does not store. Parsing it raises `cause`."""

    cause: str

    def __str__(self) -> str:
        return "(no value)"


def get_aliases(raw_value: object) -> set[str]:
    """Return the strings by which a config may refer to `raw_value`."""
    if isinstance(raw_value, LabelledValue):
        return {format_label(raw_value), raw_value.label, format_label(float(raw_value))}
    return {format_label(raw_value)}


class RawColumn(ABC):
    """The unparsed values of one column in a chunk."""

    storage_type: ValueType | None = None
    """Set if the file stores the column as numbers, dates or times."""
    has_timezone = False
    declared_order: Sequence[object] = ()
    """The column's categories, if the file orders them."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def take(self, indices: Indices) -> "RawColumn":
        """Return the rows at `indices`."""

    @abstractmethod
    def dictionary_encode(self) -> "DictionaryColumn":
        """Return the column in dictionary-encoded form."""

    @abstractmethod
    def parse_vectorized(self, column_format: ColumnFormat) -> Floats:
        """Parse the values that fit `column_format` in bulk; NaN leaves one to `ColumnParser`."""

    def is_in(self, texts: Collection[str]) -> Mask:
        """Return a mask of the rows whose value has an alias in `texts`."""
        encoded = self.dictionary_encode()
        matches = [not get_aliases(raw_value).isdisjoint(texts) for raw_value in encoded.dictionary]
        return np.array(matches, bool)[encoded.codes]


class DictionaryColumn(RawColumn):
    """A `dictionary` of distinct raw values, and `codes` with each row's index into it."""

    def __init__(
        self, dictionary: Sequence[Any], codes: Indices, declared_order: Sequence[object] = ()
    ) -> None:
        self.dictionary = dictionary
        self.codes = codes
        self.declared_order = declared_order

    @classmethod
    def from_values(cls, raw_values: Iterable[Any]) -> "DictionaryColumn":
        """Encode `raw_values`, which must be hashable."""
        return cls(*factorize_values(raw_values))

    @classmethod
    def from_constant(cls, raw_value: object, row_count: int) -> "DictionaryColumn":
        """Build a column that repeats `raw_value` `row_count` times."""
        return cls([raw_value], np.zeros(row_count, np.uint8))

    @classmethod
    def from_categorical(
        cls, categories: Sequence[Any], codes: Indices, ordered: bool
    ) -> "DictionaryColumn":
        """Build a column from `categories` and `codes`, in which -1 is a missing value.

        Unless `ordered`, the categories declare an order only if a person chose it: that is, if
        they are neither alphabetical nor in order of first occurrence.
        """
        column = cls([*categories, None], codes)
        names = list(map(format_label, categories))
        if ordered or names != sorted(names):
            used_codes = [code for code, _ in column.find_first_occurrences() if code < len(names)]
            if ordered or used_codes != sorted(used_codes):
                column.declared_order = categories
        return column

    def __len__(self) -> int:
        return len(self.codes)

    def take(self, indices: Indices) -> "DictionaryColumn":
        """Return the rows at `indices`, with the same dictionary."""
        return DictionaryColumn(self.dictionary, self.codes[indices])

    def dictionary_encode(self) -> "DictionaryColumn":
        """Return this column, which is already encoded."""
        return self

    def parse_vectorized(self, column_format: ColumnFormat) -> Floats:
        """Return the finite floats of a unitless numeric column, and NaN for all other values."""
        if column_format.value_type is not ValueType.NUMBER or any(column_format.unit):
            return np.full(len(self), np.nan)
        values = np.array([value if type(value) is float else np.nan for value in self.dictionary])
        return np.where(np.isinf(values), np.nan, values)[self.codes]

    def find_first_occurrences(self) -> list[tuple[int, int]]:
        """Return (code, first row index) for each code that occurs, sorted by that index."""
        first_indices = np.full(len(self.dictionary), len(self))
        start = 0
        window_size = 1024
        # In most columns every value occurs early, so the window grows geometrically.
        while start < len(self) and (first_indices == len(self)).any():
            codes = self.codes[start : start + window_size]
            np.minimum.at(first_indices, codes, np.arange(start, start + len(codes)))
            start += window_size
            window_size *= 4
        used_codes = np.argsort(first_indices)[: np.count_nonzero(first_indices < len(self))]
        return list(zip(used_codes.tolist(), first_indices[used_codes].tolist(), strict=True))

    def find_used_values(self) -> list[Any]:
        """Return the dictionary's values that occur, in order of first occurrence."""
        return [self.dictionary[code] for code, _ in self.find_first_occurrences()]


class ReadRequest(NamedTuple):
    """The columns that a reader must extract."""

    numeric_columns: tuple[str, ...]
    """The columns of values and weights. The first one is used to detect the header."""
    other_columns: tuple[str, ...]
    """The remaining columns, which group or filter the rows."""
    data: DataConfig
    """The config, for the keys that describe the file's format."""

    @property
    def column_names(self) -> tuple[str, ...]:
        """All requested columns."""
        return self.numeric_columns + self.other_columns


class RowChunk(NamedTuple):
    """A batch of a table's rows: their numbers, and the raw columns by requested name."""

    row_numbers: RowNumbers
    columns: dict[str, RawColumn]


@dataclass(eq=False)
class TableMetadata:
    """What a reader records about a table, apart from its values."""

    name: str = ""
    index: int = 0
    """The table's position among the sources, whose names may repeat."""
    header: Sequence[str] = ()
    """The names of all columns, requested or not."""
    column_labels: dict[str, str] = field(default_factory=dict)
    """The file's label for each column."""
    value_labels: dict[str, dict[Any, str]] = field(default_factory=dict)
    """Code → label, for each column."""
    default_decimal_mark: str | None = "."
    """The decimal mark assumed for an ambiguous value such as 1.234; None if it is in doubt."""
    replicate_names: dict[str, list[str]] = field(default_factory=dict)
    """For a requested name that spans several columns, their names in each `RowChunk`."""
    row_advice: dict[int, str] = field(default_factory=dict)
    """By row number, a sentence to add to the error for a value that cannot be parsed."""
    excluded_rows: dict[RowExclusion, list[int]] = field(default_factory=lambda: defaultdict(list))
    """The ascending numbers of the rows that are not observations, by reason."""
    summary_labels: dict[int, str] = field(default_factory=dict)
    """By row number, labels such as Total that may mark a summary row."""

    def get_stored_names(self, name: str) -> list[str]:
        """Return the keys of `RowChunk.columns` that hold the requested column `name`."""
        return self.replicate_names.get(name, [name])

    def format_location(self, column: str | None = None) -> str:
        """Return the prefix that locates a message in this table and, if given, its `column`."""
        parts = [self.name, column and f"column {quote_value(column)}"]
        return "".join(f"{part}: " for part in parts if part)


def take_row_numbers(row_numbers: RowNumbers, indices: Indices) -> Indices:
    """Return `row_numbers[indices]` without expanding a range."""
    return row_numbers.start + indices if isinstance(row_numbers, range) else row_numbers[indices]


def expand_row_numbers(row_numbers: RowNumbers) -> Indices:
    """Return `row_numbers` as an array."""
    if isinstance(row_numbers, range):
        return np.arange(row_numbers.start, row_numbers.stop)
    return row_numbers


def compress_row_numbers(row_numbers: Sequence[int] | Indices) -> RowNumbers:
    """Return the increasing `row_numbers` as a range if they are consecutive, else as an array."""
    if len(row_numbers) and row_numbers[-1] - row_numbers[0] == len(row_numbers) - 1:
        return range(row_numbers[0], row_numbers[-1] + 1)
    return np.array(row_numbers, np.intp)


def normalize_name(name: object) -> str:
    """Normalise the letter case, whitespace and character width of `name`."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def find_matching_columns(name: str, header: Sequence[str]) -> list[int]:
    """Return the indices of `name` in `header`: exact, else normalised, else after a leading #."""
    stripped = name.strip()
    normalized = normalize_name(name)
    return (
        [index for index, cell in enumerate(header) if cell.strip() == stripped]
        or [index for index, cell in enumerate(header) if normalize_name(cell) == normalized]
        or [0 for cell in header[:1] if normalize_name(cell.lstrip("# ")) == normalized]
    )


def match_pattern(pattern: str, header: Sequence[str]) -> list[str]:
    """Return the names in `header` that match `pattern`: exactly, or else normalised.

    Only `*` is special, so that `theta[*]` matches `theta[1]`.
    """
    names = [cell.strip() for cell in header if cell.strip()]
    for normalize in (str.strip, normalize_name):
        glob = re.sub(r"[?[]", r"[\g<0>]", normalize(pattern))
        if matches := [name for name in names if fnmatchcase(normalize(name), glob)]:
            return matches
    return []


def format_ordinal_name(name: str, ordinal: int) -> str:
    """Return the name of one of several columns that are called `name`. `ordinal` is 1-based."""
    return f"{name} ({ordinal})"


def split_ordinal_name(name: str) -> tuple[str, int]:
    """Invert `format_ordinal_name`. A plain name has the ordinal 1."""
    match = re.fullmatch(r"(.+) \(([1-9]\d{0,4})\)", name)
    return (match[1], int(match[2])) if match else (name, 1)


def find_column_index(name: str, header: Sequence[str]) -> int:
    """Return the index of `name` in `header`; raise if it is absent or duplicated."""
    indices = find_matching_columns(name, header)
    if not indices:
        base_name, ordinal = split_ordinal_name(name)
        indices = find_matching_columns(base_name, header)[ordinal - 1 : ordinal]
    if not indices:
        raise build_missing_column_error(name, header)
    if len(indices) > 1:
        raise KdelibError(
            f"Columns {indices[0] + 1} and {indices[1] + 1} are both named {quote_value(name)}. "
            f"Name one by its position, such as {quote_value(format_ordinal_name(name, 2))}."
        )
    return indices[0]


def build_missing_column_error(name: str, header: Sequence[str]) -> KdelibError:
    """Build the error for the absent column `name`, with suggestions from `header`."""
    names = [cell.strip()[:60] for cell in header if cell.strip()]
    advice = suggest_names(name, names) if names else "The table is empty."
    error = MissingColumnError(f"There is no column {quote_value(name)}. {advice}")
    error.column = name
    error.header = header
    return error
