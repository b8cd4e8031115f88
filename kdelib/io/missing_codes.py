"""Detect undeclared codes for a missing value: sentinels such as -999, and labelled codes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from kdelib.core.arrays import Floats
from kdelib.errors import KdelibError, quote_value
from kdelib.io.columns import Columns
from kdelib.io.parsing.chunks import Mask, ValueType, normalize_name
from kdelib.labels import format_label

SENTINEL_PATTERN = re.compile(r"-?9{2,}(\.9+)?|-9\.99+")
SENTINEL_RADIUS = 3
"""Surveys also use the adjacent codes, such as 997 for a refusal."""
NONRESPONSE_LABEL = re.compile(
    r"[\W\d]*(?:"
    r"(?:(?:do|does|did) ?n.?t know|refus(?:ed|al|é)?|declined|missing|unknown|inapplicable"
    r"|no (?:answer|response|data)|not (?:applicable|answered|ascertained|asked|known|stated)"
    r"|prefer not to|can.?t (?:choose|say)|keine angabe|weiss nicht|trifft nicht zu"
    r"|ne sait pas|no (?:sabe|contesta))\b.*"
    r"|(?:(?:dk|n/?a|iap|niu)\b\W*)+)"
)
"""Matches a whole label, in the form that `normalize_name` gives."""


def reject_missing_codes(columns: Columns, missing: list[str] | None) -> None:
    """Raise if the values of `columns` seem to include missing codes, unless `missing` is []."""
    if missing == [] or columns.value_type is not ValueType.NUMBER or not len(columns.values):
        return
    if columns.sides is not None:  # a limit such as >999 is not a code
        columns = replace(columns, values=np.where(columns.sides, np.nan, columns.values))
    if labels := _find_labelled_codes(columns):
        mask = np.isin(columns.values, list(labels))
        first_code = float(columns.values[mask.argmax()])
        evidence = f"{format_label(first_code)} is labelled {quote_value(labels[first_code])}"
        raise _build_error(columns, mask, evidence, [*(missing or ()), *sorted(labels)])
    if sentinel := _find_sentinel(columns.values):
        code, evidence = sentinel
        raise _build_error(columns, columns.values == code, evidence, [*(missing or ()), code])


def _find_labelled_codes(columns: Columns) -> dict[float, str]:
    """Return code → label for the labelled values that seem to be missing codes."""
    labels = {
        code: label
        for origin in columns.origins
        for code, label in origin.table.value_labels.get(origin.column, {}).items()
        if isinstance(code, int | float)
    }
    if not labels:
        return {}
    values = np.unique(columns.values[~np.isnan(columns.values)])
    is_labelled = np.isin(values, list(labels))
    return {
        code: labels[code]
        for code in values[is_labelled].tolist()
        if NONRESPONSE_LABEL.fullmatch(normalize_name(labels[code]))
        or _is_outside_scale(code, values[~is_labelled], labels)
    }


def _is_outside_scale(code: float, unlabelled_values: Floats, labels: Mapping[float, str]) -> bool:
    """Return whether `code` is set apart from the sorted, distinct `unlabelled_values`."""
    if len(unlabelled_values) < 2:
        return False
    lower, upper = unlabelled_values[[0, -1]]
    # A bipolar scale labels both of its ends, and has no value above the upper one.
    is_scale_end = -code in labels and upper < -code
    if code < 0 <= lower:
        return not is_scale_end
    # The end of a scale may be far from the values that occur, but it does not repeat a digit.
    is_repeated_digit = re.fullmatch(r"([6-9])\1+|9+[5-8]", format_label(abs(code)))
    return bool(is_repeated_digit and max(lower - code, code - upper) > upper - lower)


def _find_sentinel(values: Floats) -> tuple[float, str] | None:
    """Return a repeated outlier such as -999 and a description of it, if `values` have one."""
    extremes = {float(np.fmin.reduce(values)), float(np.fmax.reduce(values))}
    sentinels = [
        value for value in sorted(extremes) if SENTINEL_PATTERN.fullmatch(format_label(value))
    ]
    if not sentinels:
        return None
    distant_masks = [np.abs(values - sentinel) > SENTINEL_RADIUS for sentinel in sentinels]
    observations = values[np.all(distant_masks, axis=0)]
    if not len(observations) or observations.min() == observations.max():
        return None
    lower = observations.min()
    upper = observations.max()
    for sentinel in sentinels:
        count = np.count_nonzero(values == sentinel)
        is_outlier = (
            max(lower - sentinel, sentinel - upper) > upper - lower or sentinel < 0 <= lower
        )
        if is_outlier and count > 1:
            return sentinel, (
                f"{format_label(sentinel)} occurs {count:,} times, "
                f"far from the other values ({lower:g} to {upper:g})"
            )
    return None


def _build_error(
    columns: Columns, mask: Mask, evidence: str, codes: Sequence[object]
) -> KdelibError:
    """Build the error for the first row of `mask`, which suggests `codes` for `data.missing`."""
    origin, segment = next(pair for pair in columns.iter_segments() if mask[pair[1]].any())
    return KdelibError(
        f"{origin.table.format_location(origin.column)}row "
        f"{origin.row_numbers[mask[segment].argmax()]}: {evidence}, like a code for a missing "
        f"value. If it is one, set data.missing to [{', '.join(map(format_label, codes))}]. "
        "If it is data, set data.missing to []."
    )
