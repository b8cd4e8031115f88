"""Validation, filtering and sorting of raw values and weights. Errors name the row."""

from collections.abc import Sequence
from dataclasses import dataclass
from threading import Thread
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kdelib.core.arrays import Floats, Indices
from kdelib.errors import KdelibError, get_registry_entry, quote_value

RowNumbers = Sequence[int] | Indices

WEIGHT_TYPES = {"frequency": "frequency", "sampling": "sampling"}
MAX_ABS_VALUE = 1e150
"""Its square does not overflow."""
MAX_EXACT_INTEGER = 2**53
"""Above this, float64 cannot represent every integer."""
DATE_REMEDY = "Convert dates and times to numbers first, such as days since a start."
TIE_MERGE_THRESHOLD = 100_000
"""Ties are always merged if at most this many values are distinct, as in all rounded data."""
TIE_PROBE_STRIDE = 256
"""Sorted values this many indices apart are compared, which detects any tie twice as long."""
MIN_PARALLEL_SORT_SIZE = 400_000
"""Below this many values, partitioning and starting a thread cost most of the saving."""


def describe_integer_overflow(value: object) -> str:
    """Return the error message for an integer `value` beyond `MAX_EXACT_INTEGER`."""
    return (
        f"{value} is an integer beyond 2^53, where floats merge distinct values. "
        "Subtract a starting value, or use a larger unit."
    )


def convert_to_floats(
    values: ArrayLike, name: str, row_numbers: RowNumbers | None = None
) -> Floats:
    """Convert the 1-D `values` to float64, with NaN for None, pandas' NA and masked entries.

    Error messages call the argument `name`, and use `row_numbers` (by default 1, 2, ...).
    """
    try:
        array = np.asarray(values)
    except ValueError:  # ragged input
        array = np.empty((0, 0))
    if array.ndim != 1:
        raise KdelibError(f"The {name} must be a 1-D sequence of numbers.")
    if array.dtype.kind in "mM":
        raise KdelibError(f"The {name} are dates or times. {DATE_REMEDY}")
    if hasattr(values, "fill_value") and hasattr(values, "mask"):  # a masked array
        array = np.where(
            values.mask, np.nan, array if array.dtype.kind in "biuf" else array.astype(object)
        )
    if row_numbers is None:
        row_numbers = range(1, len(array) + 1)
    # `asarray` converts pandas' nullable integers to floats, so test the original dtype.
    original_kind = getattr(getattr(values, "dtype", None), "kind", array.dtype.kind)
    if original_kind in "iu" and array.dtype.kind in "iuf":
        overflow_mask = (array >= MAX_EXACT_INTEGER) | (array <= -MAX_EXACT_INTEGER)
        if overflow_mask.any():
            index = int(overflow_mask.argmax())
            message = describe_integer_overflow(int(array[index]))
            raise KdelibError(f"row {row_numbers[index]}: {message}")
    # `asarray` rounds huge integers in a list that also has floats, so convert it item by item.
    is_float_list = isinstance(values, list | tuple) and array.dtype.kind == "f"
    may_be_rounded = is_float_list and np.any(abs(array) >= MAX_EXACT_INTEGER)
    if array.dtype.kind not in "biuf" or may_be_rounded:
        items = array if array.dtype == object else np.asarray(values, dtype=object)
        numbered_items = zip(items, row_numbers, strict=True)
        array = np.array([_convert_to_float(*pair) for pair in numbered_items], float)
    return array.astype(float, copy=False)


def _convert_to_float(item: Any, row_number: int) -> float:
    if item is None or str(item) == "<NA>":
        return np.nan
    if isinstance(item, int) and abs(item) > MAX_EXACT_INTEGER:
        raise KdelibError(f"row {row_number}: {describe_integer_overflow(item)}")
    if isinstance(item, str | complex) or not hasattr(item, "__float__"):
        remedy = DATE_REMEDY if hasattr(item, "isoformat") else "Correct it or remove it."
        raise KdelibError(f"row {row_number}: {quote_value(item)} is not a number. {remedy}")
    return float(item)


def validate_weight_type(has_weights: bool, weight_type: str | None) -> str | None:
    """Return the canonical `weight_type`, which must be set if and only if `has_weights`."""
    if has_weights and weight_type is None:
        raise KdelibError(
            "weights need a weight_type: frequency (counts of repeated rows) "
            "or sampling (such as survey weights)."
        )
    if weight_type is not None and not has_weights:
        raise KdelibError("weight_type is set but weights is not. Give weights, or remove it.")
    return (
        None
        if weight_type is None
        else get_registry_entry("weight_type", weight_type, WEIGHT_TYPES)
    )


@dataclass(frozen=True)
class Observations:
    """The valid rows: finite `values`, with positive `weights` if weighted."""

    values: Floats
    weights: Floats | None
    n_missing: int
    extreme_row_numbers: tuple[int, int]
    """The row numbers of the minimum and the maximum."""


def filter_observations(
    values: Floats, weights: Floats | None, is_frequency: bool, row_numbers: RowNumbers
) -> Observations:
    """Drop missing and zero-weight rows; raise `KdelibError` for invalid `values` or `weights`.

    If `is_frequency`, the weights must be integers.
    """
    valid_mask: NDArray[np.bool_] | None = None
    n_missing = 0
    if weights is not None:
        _validate_weights(weights, is_frequency, row_numbers)
    extreme_indices = _find_extreme_indices(values)  # argmin and argmax also locate a NaN
    has_missing_value = np.isnan(values[extreme_indices]).any()
    if has_missing_value or (weights is not None and not weights.min(initial=1) > 0):
        missing_mask = np.isnan(values)
        if weights is None:
            valid_mask = ~missing_mask
        else:
            missing_mask = (missing_mask | np.isnan(weights)) & (weights != 0)
            valid_mask = ~missing_mask & (weights > 0)
            weights = weights[valid_mask]
        n_missing = int(missing_mask.sum())
        values = values[valid_mask]
        extreme_indices = _find_extreme_indices(values)

    input_indices = (
        extreme_indices if valid_mask is None else np.flatnonzero(valid_mask)[extreme_indices]
    )
    extreme_row_numbers = [int(row_numbers[index]) for index in input_indices]
    for index, row_number in zip(extreme_indices, extreme_row_numbers, strict=True):
        if abs(values[index]) > MAX_ABS_VALUE:
            raise KdelibError(
                f"row {row_number}: {values[index]} is not a finite number within "
                f"±{MAX_ABS_VALUE}. Correct it or leave it blank."
            )
    min_row_number, max_row_number = extreme_row_numbers or (0, 0)
    return Observations(values, weights, n_missing, (min_row_number, max_row_number))


def _find_extreme_indices(values: Floats) -> list[int]:
    return [int(values.argmin()), int(values.argmax())] if len(values) else []


def _validate_weights(weights: Floats, is_frequency: bool, row_numbers: RowNumbers) -> None:
    if len(weights) != len(row_numbers):
        raise KdelibError(f"There are {len(row_numbers)} values but {len(weights)} weights.")
    invalid_masks = {
        "Weights must be finite and not negative.": (weights < 0) | (weights > MAX_ABS_VALUE)
    }
    if is_frequency:
        remedy = "Frequency weights are whole counts; for others use weight_type sampling."
        invalid_masks[remedy] = weights > np.floor(weights)
    for remedy, invalid_mask in invalid_masks.items():
        if invalid_mask.any():
            index = int(invalid_mask.argmax())
            raise KdelibError(f"row {row_numbers[index]}: the weight is {weights[index]}. {remedy}")
    if is_frequency and weights.sum(where=weights > 0) >= MAX_EXACT_INTEGER:
        raise KdelibError("The frequency weights sum to 2^53 or more. Use weight_type sampling.")


def sort_and_merge_ties(
    values: Floats, weights: Floats | None = None, *, sum_squares: bool = False
) -> tuple[Floats, Floats | None, Floats | None]:
    """Sort `values` and merge their ties, which is most of the cost of building a `Sample`.

    Return the values, their weights (None if all are 1) and each tie's sum of squared `weights`
    (None unless `sum_squares` is set and ties were merged).
    """
    if weights is None:
        values = _sort_values(values)
    else:
        order, values = _argsort_values(values)
        weights = weights.take(order)

    change_mask = values[1:] != values[:-1]
    distinct_count = 1 + np.count_nonzero(change_mask)
    # A few short ties in a large sample do not justify a copy of it and an array of counts.
    is_mostly_distinct = distinct_count > max(TIE_MERGE_THRESHOLD, len(values) // 2)
    has_few_ties = is_mostly_distinct and np.diff(values[::TIE_PROBE_STRIDE]).all()
    if distinct_count == len(values) or has_few_ties:
        return values, weights, None
    edges = np.concatenate([[0], np.flatnonzero(change_mask) + 1, [len(values)]])
    starts = edges[:-1]
    if weights is None:
        return values[starts], (edges[1:] - starts).astype(float), None
    squared_weights = np.add.reduceat(np.square(weights), starts) if sum_squares else None
    return values[starts], np.add.reduceat(weights, starts), squared_weights


def _sort_values(values: Floats) -> Floats:
    """Return a sorted copy. The two halves of a large array are sorted in parallel."""
    if len(values) < MIN_PARALLEL_SORT_SIZE:
        return np.sort(values)
    middle_index = len(values) // 2
    values = np.partition(values, middle_index)
    thread = Thread(target=values[:middle_index].sort)
    thread.start()
    values[middle_index:].sort()
    thread.join()
    return values


def _argsort_values(values: Floats) -> tuple[Indices, Floats]:
    """Return the sort order and the sorted values, in half of `argsort`'s time on large arrays.

    Each sort key's low bits are replaced by its index, so a plain sort also yields the order.
    """
    index_mask = (1 << len(values).bit_length()) - 1
    # Subtracting one of the values keeps their differences in the high bits, at any offset.
    keys = (values - values[len(values) // 2]).view(np.int64)
    keys &= ~index_mask
    keys |= np.arange(len(values))
    keys = _sort_values(keys.view(float)).view(np.int64)
    order = keys & index_mask
    sorted_values = values.take(order)
    if np.any(sorted_values[1:] < sorted_values[:-1]):  # some values differ only in the low bits
        keys &= ~index_mask
        equal_mask = keys.view(float)[1:] == keys.view(float)[:-1]
        collisions = np.flatnonzero(np.append(equal_mask, False) | np.append(False, equal_mask))
        sorted_collisions = collisions[np.argsort(sorted_values[collisions])]
        order[collisions] = order[sorted_collisions]
        sorted_values[collisions] = sorted_values[sorted_collisions]
    return order, sorted_values
