"""Validation of the options and the id columns that describe a design, and the units they give."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdelib.core.arrays import Floats, Indices
from kdelib.core.designs.clusters import ClusterDesign, build_cluster_design
from kdelib.core.designs.units import (
    Units,
    assign_blocks,
    count_independent_blocks,
    get_valid_mask,
    renumber_codes,
    select_block_count,
)
from kdelib.errors import KdelibError
from kdelib.labels import factorize_values, format_label


class Identifiers(NamedTuple):
    """A column that identifies each row's cluster or stratum."""

    codes: Indices
    missing_codes: Collection[int]
    """The codes of blank cells."""


def validate_design_options(
    has_cluster: bool, has_strata: bool, is_autocorrelated: bool, weight_type: str | None
) -> None:
    """Raise KdelibError for a combination of options that has no valid method."""
    if is_autocorrelated and has_cluster:
        raise KdelibError(
            "autocorrelated cannot go with cluster, which already allows any correlation within "
            "a unit. Keep cluster for many separate series, or autocorrelated for a few long ones."
        )
    if is_autocorrelated and has_strata:
        raise KdelibError("autocorrelated cannot go with strata: a series has none. Remove one.")
    if has_strata and not has_cluster and weight_type == "frequency":
        raise KdelibError(
            "strata without cluster makes each row one unit, but a frequency weight stands for "
            "several. Give cluster, or use weight_type sampling for survey weights."
        )


def assign_units(
    cluster: Identifiers,
    strata: Identifiers | None,
    is_valid: NDArray[np.bool_],
    locate_row: Callable[[int], str],
) -> tuple[Units, Indices]:
    """Return the units, and the index of each row's unit.

    Raise KdelibError if a row for which `is_valid` holds has no id, or is in a stratum with one
    unit. `locate_row` formats the index of that row for the message.
    """
    columns = {"cluster": cluster} if strata is None else {"cluster": cluster, "strata": strata}
    row_indices: Indices | slice = slice(None)
    has_no_id = np.zeros(len(is_valid), bool)
    for key, column in columns.items():
        if column.missing_codes:
            has_no_id |= np.isin(column.codes, list(column.missing_codes))
            if (is_invalid := has_no_id & is_valid).any():
                raise KdelibError(
                    f"{locate_row(int(is_invalid.argmax()))}: the {key} id is missing, so the "
                    "row's independent unit is unknown. Fill it in, or leave such rows out."
                )
            # A dropped row without an id must not form a unit, so it copies a valid row's.
            row_indices = np.where(has_no_id, is_valid.argmax(), np.arange(len(is_valid)))
    units, row_units = _nest_clusters(
        cluster.codes[row_indices], None if strata is None else strata.codes[row_indices]
    )
    if strata is not None and units.stratum_sizes.min() == 1:
        is_alone = is_valid & (units.stratum_sizes[units.strata] == 1)[row_units]
        if is_alone.any():
            raise KdelibError(
                f"{locate_row(int(is_alone.argmax()))}: this row's stratum has only one sampling "
                "unit, so its variance cannot be estimated. Merge it with a similar stratum, or "
                "remove strata, which widens the limits."
            )
    return units, row_units


def _nest_clusters(clusters: Indices, strata: Indices | None) -> tuple[Units, Indices]:
    """Return the units and each row's unit, from the codes of its cluster and its stratum.

    Equal `clusters` in different `strata` are different units.
    """
    cluster_codes, clusters = renumber_codes(clusters)
    if strata is None:
        return Units.without_strata(len(cluster_codes)), clusters
    _, strata = renumber_codes(strata)
    cluster_strata = np.zeros(len(cluster_codes), np.intp)
    cluster_strata[clusters] = strata
    if np.array_equal(cluster_strata[clusters], strata):
        return Units(cluster_strata), clusters
    pairs = strata.astype(np.intp) * len(cluster_codes) + clusters
    distinct_pairs, unit_indices = np.unique(pairs, return_inverse=True)
    return Units(distinct_pairs // len(cluster_codes)), unit_indices


def build_design_from_labels(
    values: Floats,
    weights: Floats | None,
    weight_type: str | None,
    cluster: Iterable[Any] | Literal[False] | None,
    strata: Iterable[Any] | None,
    is_autocorrelated: bool,
    row_numbers: Sequence[int] | Indices,
) -> ClusterDesign | None:
    """Return the design that these arguments of `Sample` describe; None for independent rows."""
    has_cluster = cluster is not None and cluster is not False
    validate_design_options(has_cluster, strata is not None, is_autocorrelated, weight_type)
    if is_autocorrelated:
        block_count = select_block_count([count_independent_blocks(values)])
        units = Units.without_strata(block_count)
        row_units = assign_blocks(len(values), block_count)
    elif has_cluster or strata is not None:
        row_ids = Identifiers(np.arange(len(values)), ())
        units, row_units = assign_units(
            _encode_labels(cluster, "cluster", len(values)) if has_cluster else row_ids,
            None if strata is None else _encode_labels(strata, "strata", len(values)),
            get_valid_mask(values, weights),
            lambda index: f"row {row_numbers[index]}",
        )
    else:
        return None
    return build_cluster_design(values.copy(), weights, units, row_units, weight_type)


def _encode_labels(labels: Any, name: str, row_count: int) -> Identifiers:
    message = f"{name} must be a 1-D sequence of ids, one for each of the {row_count:,} values."
    try:
        distinct_labels, codes = factorize_values(labels)
    except TypeError:
        raise KdelibError(message) from None
    if len(codes) != row_count or isinstance(labels, str):
        raise KdelibError(message)
    missing_codes = [code for code, label in enumerate(distinct_labels) if not format_label(label)]
    return Identifiers(codes, missing_codes)
