"""Combine the censored cells of the value columns with the status column of `data.censored`."""

from dataclasses import replace

import numpy as np

from kdelib.config.data import CensoredConfig
from kdelib.core.arrays import Floats
from kdelib.core.designs.kaplan_meier import ABOVE, BELOW
from kdelib.core.designs.units import get_valid_mask
from kdelib.errors import KdelibError, quote_value, suggest_names
from kdelib.io.columns import CategoricalColumn, Columns
from kdelib.io.parsing.chunks import Mask
from kdelib.io.parsing.numbers import is_missing
from kdelib.io.row_filter import expand_spellings
from kdelib.labels import BLANK_LABEL, format_label


def add_censoring(
    columns: Columns, cell_sides: Floats | None, config: CensoredConfig | None
) -> Columns:
    """Return `columns` with the role `censored` as numbers, if any row with a value is censored.

    `cell_sides` are those of cells such as `<0.5`, and take precedence over the status column.
    """
    if cell_sides is None and config is None:
        return columns
    is_valid = get_valid_mask(columns.values, columns.weights)
    sides = np.zeros(len(is_valid)) if cell_sides is None else cell_sides
    categories = columns.categories.copy()
    if config:
        is_listed = _match_status(columns, categories.pop("censored"), config, is_valid)
        sides = np.where(is_listed & (sides == 0), BELOW if config.side == "left" else ABOVE, sides)
    numbers = {"censored": sides} if sides[is_valid].any() else {}
    return replace(columns, numbers=columns.numbers | numbers, categories=categories)


def _match_status(
    columns: Columns, status: CategoricalColumn, config: CensoredConfig, is_valid: Mask
) -> Mask:
    """Return a mask of the rows whose `status` is one of `config.values`, as a code or a label."""
    labels_by_code = {
        format_label(code): label
        for origin in columns.origins
        for code, label in origin.table.value_labels.get(config.column, {}).items()
    }
    listed_names: set[str] = set()
    for value in config.values:
        names = expand_spellings(value)
        if label := labels_by_code.get(value):
            names |= {label, f"{label} ({value})"}
        if names.isdisjoint(status.names):
            raise KdelibError(
                f"data.censored.values: no row has {quote_value(value)} in "
                f"{quote_value(config.column)}. {suggest_names(value, status.names)}"
            )
        listed_names |= names
    is_listed = np.array([name in listed_names for name in status.names])[status.codes]
    is_blank_name = np.array([name == BLANK_LABEL or is_missing(name) for name in status.names])
    is_blank = is_blank_name[status.codes] & ~is_listed & is_valid
    # A column of flags is blank in most observed rows. Elsewhere a blank is an unknown status.
    if 0 < np.count_nonzero(is_blank) < np.count_nonzero(is_valid & ~is_listed & ~is_blank):
        raise KdelibError(
            f"{columns.locate_row(int(is_blank.argmax()))}: {quote_value(config.column)} is "
            "missing, so it is unknown whether the row is censored. Fill it in, or leave such rows "
            f"out with where: {{{config.column}: {{not: null}}}}."
        )
    return np.asarray(is_listed)
