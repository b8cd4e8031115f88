"""Stops an analysis that would treat clearly correlated rows as independent."""

from collections.abc import Sequence

import numpy as np

from kdelib.analysis.groups import Groups, wrap_periodic_values
from kdelib.config.data import STACKED_COLUMN, DataConfig
from kdelib.config.settings import Settings
from kdelib.core.arrays import Indices
from kdelib.core.designs.correlation import (
    UnitCorrelation,
    compute_rank_scores,
    estimate_unit_correlation,
)
from kdelib.core.designs.units import get_valid_mask, renumber_codes
from kdelib.errors import KdelibError, quote_value
from kdelib.io.columns import Columns
from kdelib.io.reading import NamedTable
from kdelib.io.unit_columns import NO_UNIT, find_unit_columns, read_unit_codes
from kdelib.text.formatting import join_truncated

MIN_UNIT_COUNT = 3
"""A column with two values is a factor, whatever its name."""
MAX_P_VALUE = 0.01
MIN_F_RATIO = 1.2
"""With a smaller design effect, a 95% interval still covers 92.6%."""
MAX_CHECKED_ROW_COUNT = 500_000


def needs_independence_check(settings: Settings) -> bool:
    """Return whether `band` or `compare` is set, and no key says what is independent."""
    data = settings.data
    is_declared = data.cluster is not None or data.autocorrelated
    return bool(settings.band or settings.compare) and not is_declared


def validate_independence(
    tables: Sequence[NamedTable], columns: Columns, groups: Groups, data: DataConfig
) -> None:
    """Raise KdelibError if rows that share an identifier in `tables` are clearly correlated.

    `columns` and `groups` are what `data` gives for `tables`, which are read again only if a
    column is named like an identifier.
    """
    if not (names := find_unit_columns(groups.header, data)):
        return
    correlations = {
        name: correlation
        for name, units in read_unit_codes(tables, columns, data, names).items()
        if (correlation := find_clear_correlation(columns, groups, units))
    }
    if not correlations:
        return
    name, *other_names = sorted(correlations, key=lambda name: -correlations[name].f_ratio)
    others = join_truncated(list(map(quote_value, other_names)))
    raise KdelibError(
        f"data.cluster: rows with the same {quote_value(name)} are correlated (intraclass "
        f"correlation {correlations[name].intraclass_correlation:.2g}), so limits and p-values for "
        f"independent rows would be wrong. If it identifies the independent unit, set cluster: "
        f"{name}. If the rows are independent, set cluster: false."
        + (f" Rows are also correlated within {others}." if others else "")
    )


def find_clear_correlation(
    columns: Columns, groups: Groups, units: Indices
) -> UnitCorrelation | None:
    """Return the correlation within `units`, one code per value, if it is significant and large.

    Differences between the levels of `group`, `by` and `strata` do not count.
    """
    indices = np.flatnonzero(get_valid_mask(columns.values, columns.weights) & (units != NO_UNIT))
    if len(indices) > MAX_CHECKED_ROW_COUNT:
        indices = np.random.default_rng(0).choice(indices, MAX_CHECKED_ROW_COUNT, replace=False)
    units = units[indices]
    if len(renumber_codes(units)[0]) < MIN_UNIT_COUNT:
        return None
    values = wrap_periodic_values(columns, groups.scale)[indices]
    cells = np.zeros(len(indices), np.intp)
    for column in filter(None, (*columns.groupings.values(), columns.categories.get("strata"))):
        _, cells = np.unique(cells * len(column.names) + column.codes[indices], return_inverse=True)
    is_wide = any(grouping.column == STACKED_COLUMN for grouping in groups.groupings)
    if is_wide and columns.row_ids is not None:
        # `compare.paired` covers the correlation within a row, so each row counts once.
        _, first_indices, rows = np.unique(
            columns.row_ids[indices], return_index=True, return_inverse=True
        )
        values = np.bincount(rows, compute_rank_scores(values, cells)) / np.bincount(rows)
        cells = cells[first_indices]
        units = units[first_indices]
    correlation = estimate_unit_correlation(values, cells, units)
    if correlation and correlation.p_value < MAX_P_VALUE and correlation.f_ratio >= MIN_F_RATIO:
        return correlation
    return None
