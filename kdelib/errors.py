"""Exceptions, warnings, input size limits, and helpers for error messages."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from enum import Enum
from typing import TypeVar

from kdelib.text.formatting import join_truncated

T = TypeVar("T")
MM_PER_INCH = 25.4

SYNONYMS = {
    "normal": "gaussian",
    "box": "uniform",
    "rectangular": "uniform",
    "tophat": "uniform",
    "quartic": "biweight",
    "hue": "group",
    "col": "by",
    "bw": "bandwidth",
    "bw_method": "bandwidth",
    "bw_adjust": "adjust",
    "log_scale": "transform",
}
"""A name that other software uses → kdelib's, which spelling alone would not suggest."""


class KdelibError(ValueError):
    """Invalid input. The message gives the cause, the location and the remedy."""


class EstimationError(KdelibError):
    """One sample has no estimate. Both arguments are sentences without their full stop."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(cause, remedy)  # pickle rebuilds an exception from these arguments
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.cause}. {self.remedy}." if self.remedy else self.cause


class SelectorError(EstimationError):
    """The bandwidth selector has no solution for this sample."""


class AmbiguousValueError(KdelibError):
    """A raw value has two possible parses. A later row may resolve the ambiguity."""


class KdelibWarning(UserWarning):
    """A caveat about a valid result."""


class Limit(Enum):
    """Maximum input sizes, enforced before the work starts. The reference page lists them."""

    CONFIG_BYTES = 1_000_000, "bytes in a config file"
    CONFIG_DEPTH = 20, "levels of nesting in a config"
    CONFIG_VALUES = 100_000, "values in a config, with its aliases expanded"
    EXPRESSION_TOKENS = 200, "names, numbers and signs in a derived column and those that it uses"
    PAIRS = 5_000, "kernel/bandwidth pairs in a run"
    GRID_POINTS = 1_000_000, "grid points"
    TABLE_ROWS = 50_000_000, "rows in an analysis's tables (groups × points × estimates)"
    GROUPS = 500, "groups"
    DISCRETE_VALUES = 1_000, "distinct values in discrete data"
    COMPARISONS = 1_000, "pairs of groups compared in an analysis"
    PANELS = 100, "panels in a figure"
    CURVES = 5_000, "curves in a figure"
    FIGURE_PIXELS = 200_000_000, "pixels in a figure"
    DOWNLOAD_BYTES = 20_000_000_000, "bytes in a download"
    SHEET_CELLS = 100_000_000, "cells in a sheet, from A1 to its last filled row and column"
    LINE_CHARACTERS = 10_000_000, "characters in one line of a text table"

    def __init__(self, maximum: int, description: str) -> None:
        self.maximum = maximum
        self.description = description

    def enforce(self, count: float, remedy: str) -> None:
        """Raise a KdelibError that ends in `remedy` if `count` exceeds the maximum or is NaN."""
        if not count <= self.maximum:
            raise KdelibError(
                f"The limit is {self.maximum:,} {self.description}, "
                f"and this takes at least {count:,.0f}. {remedy}"
            )


def compute_pixel_count(width_mm: float, height_mm: float, dpi: int) -> float:
    """Return the number of pixels in a figure of `width_mm` × `height_mm` at `dpi`."""
    return width_mm * height_mm * (dpi / MM_PER_INCH) ** 2


def validate_pixel_count(width_mm: float, height_mm: float, dpi: int) -> None:
    """Raise if a figure of `width_mm` × `height_mm` at `dpi` exceeds `Limit.FIGURE_PIXELS`."""
    pixel_count = compute_pixel_count(width_mm, height_mm, dpi)
    Limit.FIGURE_PIXELS.enforce(pixel_count, "Lower the dpi, width or height.")


def emit_warnings(notes: Iterable[str]) -> None:
    """Emit a KdelibWarning for each of `notes`, attributed to the caller's caller."""
    for note in notes:
        warnings.warn(note, KdelibWarning, stacklevel=3)


@contextmanager
def prefix_errors(location: object) -> Iterator[None]:
    """Prefix `location` to the message of any KdelibError raised in the block."""
    try:
        yield
    except KdelibError as error:
        raise KdelibError(f"{location}: {error}") from None


def quote_value(value: object) -> str:
    """Return the repr of `value` for an error message, truncated to 80 characters."""
    text = repr(value)
    return text if len(text) <= 80 else text[:77] + "..."


def suggest_names(invalid_name: object, valid_names: Iterable[str]) -> str:
    """Return sentences that give the closest match to `invalid_name` and list `valid_names`."""
    valid_names = list(valid_names)
    names_by_casefold = {name.casefold(): name for name in valid_names}
    query = str(invalid_name).casefold()
    if SYNONYMS.get(query) in names_by_casefold:
        query = SYNONYMS[query]
    matches = get_close_matches(query, names_by_casefold, n=1)
    hint = f"Did you mean {names_by_casefold[matches[0]]!r}? " if matches else ""
    return f"{hint}Choose from: {join_truncated(valid_names, 30)}."


def get_registry_entry(entry_type: str, name: object, registry: Mapping[str, T]) -> T:
    """Return `registry[name]`, ignoring case. The error for an unknown name cites `entry_type`."""
    key = str(name).strip().lower()
    if key not in registry:
        suggestion = suggest_names(name, registry)
        raise KdelibError(f"{quote_value(name)} is not a {entry_type}. {suggestion}")
    return registry[key]
