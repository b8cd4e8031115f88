"""Gives each group's sample the design that `cluster`, `strata` or `autocorrelated` describe."""

from collections.abc import Mapping
from typing import NamedTuple, TypeVar

import numpy as np

from kdelib.config.data import STACKED_COLUMN, DataConfig
from kdelib.core.arrays import Indices
from kdelib.core.designs.clusters import build_cluster_design
from kdelib.core.designs.identifiers import Identifiers, assign_units
from kdelib.core.designs.units import (
    Units,
    assign_blocks,
    count_independent_blocks,
    get_valid_mask,
    select_block_count,
)
from kdelib.core.samples.sample import Sample
from kdelib.io.columns import CategoricalColumn, Columns, Rows
from kdelib.io.parsing.numbers import MISSING_MARKERS
from kdelib.labels import BLANK_LABEL

Key = TypeVar("Key")

MIN_INDEPENDENT_BLOCK_COUNT = 1
"""With fewer, the minimum number of blocks are each shorter than two autocorrelation times."""


class UnitSummary(NamedTuple):
    """The independent units of a whole table."""

    unit_count: int
    """The clusters, the blocks of each series, or else the source's rows, that have a value."""
    has_column_groups: bool = False
    """Whether the groups are the columns of a wide table."""
    stratum_count: int = 0
    cluster_label: str = ""
    """The label or name of the column `data.cluster`."""
    has_short_series: bool = False
    """Whether a series is too short for its blocks to be nearly independent."""


def has_column_groups(columns: Columns) -> bool:
    """Return whether the groups are several value columns, which may be paired by row."""
    group = columns.groupings.get("group")
    return bool(group and group.column == STACKED_COLUMN and columns.row_ids is not None)


def apply_design(
    samples: Mapping[Key, Sample],
    rows: Mapping[Key, Rows],
    row_indices: Mapping[Key, Indices | slice],
    columns: Columns,
    data: DataConfig,
) -> tuple[dict[Key, Sample], UnitSummary]:
    """Return `samples` with the design of `data`, and a summary of its units.

    `rows` and `row_indices` hold each sample's rows of `columns`. Raise KdelibError, with the
    source location, for a missing id or a stratum with one unit.
    """
    is_wide = has_column_groups(columns)
    if data.autocorrelated:
        block_counts = [count_independent_blocks(rows[key].values) for key in samples]
        block_count = select_block_count(block_counts)
        # Equal indices pair the groups' blocks, in case the groups were observed side by side.
        row_units = {key: assign_blocks(len(rows[key].values), block_count) for key in samples}
        samples = _replace_designs(samples, rows, Units.without_strata(block_count), row_units)
        unit_count = max(sample.design.unit_count for sample in samples.values())
        is_short = min(block_counts) < MIN_INDEPENDENT_BLOCK_COUNT
        return samples, UnitSummary(unit_count, is_wide, has_short_series=is_short)
    if not (data.cluster or data.strata):
        return dict(samples), UnitSummary(_count_source_rows(samples, columns, data), is_wide)
    cluster = columns.categories.get("cluster")
    strata = columns.categories.get("strata")
    is_valid = get_valid_mask(columns.values, columns.weights)
    units, all_row_units = assign_units(
        _get_identifiers(cluster, data) if cluster else _get_row_identifiers(columns),
        _get_identifiers(strata, data) if strata else None,
        is_valid,
        columns.locate_row,
    )
    used_units = np.flatnonzero(np.bincount(all_row_units[is_valid]))
    stratum_count = int(np.count_nonzero(np.bincount(units.strata[used_units]))) if strata else 0
    row_units = {key: all_row_units[row_indices[key]] for key in samples}
    summary = UnitSummary(len(used_units), is_wide, stratum_count, cluster.label if cluster else "")
    return _replace_designs(samples, rows, units, row_units), summary


def pair_by_row(samples: Mapping[Key, Sample], rows: Mapping[Key, Rows]) -> dict[Key, Sample]:
    """Return the `samples` of a wide table's columns, with each source row as one unit."""
    row_units = {key: np.asarray(rows[key].row_ids) for key in samples}
    units = Units.without_strata(1 + max(int(ids.max()) for ids in row_units.values()))
    return _replace_designs(samples, rows, units, row_units)


def _replace_designs(
    samples: Mapping[Key, Sample],
    rows: Mapping[Key, Rows],
    units: Units,
    row_units: Mapping[Key, Indices],
) -> dict[Key, Sample]:
    replaced = {}
    for key, sample in samples.items():
        weights = rows[key].numbers.get("weights")
        design = build_cluster_design(
            rows[key].values, weights, units, row_units[key], sample.weight_type
        )
        replaced[key] = sample.replace_design(design)
    return replaced


def _count_source_rows(samples: Mapping[Key, Sample], columns: Columns, data: DataConfig) -> int:
    """Count the rows with a value in any column. A frequency weight counts as that many."""
    if columns.row_ids is None:
        return sum(sample.n for sample in samples.values())
    is_valid = get_valid_mask(columns.values, columns.weights)
    weights = columns.weights if data.weight_type == "frequency" else None
    counts = np.zeros(len(is_valid))
    counts[columns.row_ids[is_valid]] = 1 if weights is None else weights[is_valid]
    return round(counts.sum())


def _get_identifiers(column: CategoricalColumn, data: DataConfig) -> Identifiers:
    """Treat a blank id as missing, and also a marker such as NA unless `data.missing` is empty."""
    markers = {BLANK_LABEL} if data.missing == [] else {BLANK_LABEL, "nan", *MISSING_MARKERS}
    missing_codes = [code for code, name in enumerate(column.names) if name in markers]
    return Identifiers(column.codes, missing_codes)


def _get_row_identifiers(columns: Columns) -> Identifiers:
    row_ids = np.arange(len(columns.values)) if columns.row_ids is None else columns.row_ids
    return Identifiers(row_ids, ())
