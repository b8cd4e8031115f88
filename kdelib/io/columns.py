"""The result of reading: the typed columns of one analysis, with its selected rows stacked."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kdelib.config.data import Condition
from kdelib.core.arrays import Floats, Indices
from kdelib.errors import Limit
from kdelib.io.parsing.chunks import RowNumbers, TableMetadata, ValueType
from kdelib.notes import Note


class CategoricalColumn(NamedTuple):
    """A column of categories, with one integer code per row."""

    column: str
    label: str
    codes: Indices
    names: list[str]
    """The category of each code: all values, selected or not, in order of first occurrence."""
    declared_order: list[str]
    """The order that the file declares, if any."""
    is_contiguous: bool
    """Whether the rows of each category are contiguous."""

    def compact_codes(self) -> tuple[Indices, list[str]]:
        """Return the codes and names, without unused categories if all exceed `Limit.GROUPS`."""
        if len(self.names) <= Limit.GROUPS.maximum:
            return self.codes, self.names
        used_codes, codes = np.unique(self.codes, return_inverse=True)
        return codes.astype(np.uint16), [self.names[code] for code in used_codes]


class Origin(NamedTuple):
    """The table, column and rows from which one segment of `Columns.values` was read."""

    table: TableMetadata
    column: str
    row_numbers: RowNumbers


class Rows(NamedTuple):
    """Some rows of a `Columns`, in file order. Those with a missing value are included."""

    values: Floats
    numbers: dict[str, Floats]
    categories: dict[str, CategoricalColumn]
    """By role, without those that split the rows. Codes are comparable across all `Rows`."""
    row_ids: Indices | None
    """If columns or replicates are stacked, an index that the values of one source row share."""


@dataclass(frozen=True)
class Columns:
    """The values of one analysis and its other columns by role, all of the same length.

    A role is a key of `data` that declares a `ColumnType`, such as `weights` or `group`.
    """

    values: Floats
    """NaN where the value is missing."""
    value_type: ValueType
    label: str
    origins: list[Origin]
    numbers: dict[str, Floats]
    groupings: dict[str, CategoricalColumn]
    categories: dict[str, CategoricalColumn]
    """With `numbers` and `groupings`, role → column for each `ColumnType`."""
    n_unselected: int = 0
    """The number of rows that `data.where` excluded."""
    notes: list[Note] = field(default_factory=list)
    public_where: dict[str, Condition] = field(default_factory=dict)
    """`data.where` without the values that could name a person."""

    @property
    def weights(self) -> Floats | None:
        """The column of `data.weights`, if it is set."""
        return self.numbers.get("weights")

    @property
    def header(self) -> list[str]:
        """The names of all columns of the tables, whether they were read or not."""
        tables = dict.fromkeys(origin.table for origin in self.origins)
        return list(dict.fromkeys(name for table in tables for name in table.header))

    @property
    def sides(self) -> Floats | None:
        """`BELOW` or `ABOVE` for each censored value, and else 0; None if none is censored."""
        return self.numbers.get("censored")

    def locate_row(self, index: int) -> str:
        """Return the file and the row number of `values[index]`."""
        origin, segment = next(item for item in self.iter_segments() if index < item[1].stop)
        return f"{origin.table.format_location()}row {origin.row_numbers[index - segment.start]}"

    def take_rows(self, indices: Indices | slice) -> Rows:
        """Return the rows at `indices`."""
        return Rows(
            self.values[indices],
            {role: numbers[indices] for role, numbers in self.numbers.items()},
            {
                role: column._replace(codes=column.codes[indices])
                for role, column in self.categories.items()
            },
            None if self.row_ids is None else self.row_ids[indices],
        )

    @cached_property
    def row_ids(self) -> Indices | None:
        """Each value's index among the source rows; None if each row has one value."""
        if len({origin.column for origin in self.origins}) < 2:
            return None
        row_ids = np.empty(len(self.values), np.intp)
        first_ids: dict[tuple[TableMetadata, int], int] = {}
        row_count = 0
        for origin, segment in self.iter_segments():
            if size := len(origin.row_numbers):
                first_id = first_ids.setdefault((origin.table, origin.row_numbers[0]), row_count)
                row_ids[segment] = np.arange(first_id, first_id + size)
                row_count = max(row_count, first_id + size)
        return row_ids

    def iter_segments(self) -> Iterator[tuple[Origin, slice]]:
        """Yield each origin with its slice of `values`."""
        start = 0
        for origin in self.origins:
            stop = start + len(origin.row_numbers)
            yield origin, slice(start, stop)
            start = stop
