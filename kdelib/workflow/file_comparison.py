"""Compare the content of a published file with that of its rebuild."""

import csv
import io
import math
import re
import warnings
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum
from pathlib import PurePath
from typing import NamedTuple

from kdelib.dates import datetime_to_days

CURVE_TOLERANCE = 1e-10
"""Relative to a curve's peak. Another processor differs by up to 4e-14; more if h is optimized."""
SCALAR_TOLERANCE = 1e-6
"""A mode is an argmax, so it amplifies the density's rounding error."""
MEAN_TOLERANCE = 1e-13
"""Relative to the sd. The terms of a mean near 0 cancel, but their rounding errors do not."""
MIN_ROUNDED_DIGITS = 12
"""Rounding error does not turn one shorter number, such as a count, into another."""
LABEL_COLUMNS = ("group", "reference", "by")
RASTER_SUFFIXES = (".png", ".tiff")

Row = dict[str, str]


class Verdict(StrEnum):
    """The outcome of a comparison, as `kdelib verify` prints it."""

    IDENTICAL = "identical"
    WITHIN_ROUNDING = "equal within rounding"
    DIFFERENT = "different"
    NOT_COMPARED = "not compared"


class FileComparison(NamedTuple):
    """The verdict on one file, and the reason for it."""

    verdict: Verdict
    reason: str = ""


class Spread(NamedTuple):
    """The mean and the standard deviation of one group, in days for dates."""

    mean: float
    sd: float


def parse_spreads(statistics_csv: bytes) -> list[Spread]:
    """Return the spread of each group in the content of a statistics.csv."""
    groups: dict[tuple[str, ...], Row] = defaultdict(dict)
    for row in csv.DictReader(_decode_text(statistics_csv)):
        groups[_get_labels(row)][row["statistic"]] = row["value"]
    return [
        Spread(_parse_number(values["mean"]), _parse_number(values.get("sd") or "0"))
        for values in groups.values()
        if values.get("mean")
    ]


def normalize_line_ends(content: bytes) -> bytes:
    """Replace CRLF with LF unless `content` is binary, which for git means that it has a NUL."""
    return content if b"\0" in content else content.replace(b"\r\n", b"\n")


def compare_content(
    name: str, actual: bytes, expected: bytes, spreads: Sequence[Spread] = ()
) -> FileComparison:
    """Compare the `actual` content of the file `name` with its rebuild, `expected`.

    `spreads` describe the data from which the file was computed, and limit the tolerances.
    """
    if actual == expected:
        return FileComparison(Verdict.IDENTICAL)
    if normalize_line_ends(actual) == normalize_line_ends(expected):
        return FileComparison(Verdict.IDENTICAL, "apart from line ends")
    suffix = PurePath(name).suffix
    if suffix == ".csv":
        return _compare_tables(actual, expected, spreads)
    if suffix in RASTER_SUFFIXES and _has_same_pixels(actual, expected):
        return FileComparison(Verdict.WITHIN_ROUNDING, "the same pixels, compressed differently")
    return FileComparison(Verdict.DIFFERENT)


def _has_same_pixels(actual: bytes, expected: bytes) -> bool:
    from PIL import Image

    try:
        with warnings.catch_warnings(action="ignore"):  # about a large or a corrupt image
            images = [Image.open(io.BytesIO(content)) for content in (actual, expected)]
            first, second = (
                (image.format, image.size, image.mode, image.info, getattr(image, "n_frames", 1))
                for image in images
            )
            return first == second and images[0].tobytes() == images[1].tobytes()
    except Exception:  # Pillow's decoders raise many types of exception for a corrupt file
        return False


def _compare_tables(actual: bytes, expected: bytes, spreads: Sequence[Spread]) -> FileComparison:
    expected_records = list(csv.reader(_decode_text(expected)))
    try:
        actual_records = list(csv.reader(_decode_text(actual), strict=True))
    except csv.Error:
        return FileComparison(Verdict.DIFFERENT, "it is not valid CSV")
    header = expected_records[0]
    has_same_shape = list(map(len, actual_records)) == list(map(len, expected_records))
    if not has_same_shape or actual_records[0] != header:
        return FileComparison(Verdict.DIFFERENT, "it has other rows or columns")
    rows = [dict(zip(header, record, strict=True)) for record in expected_records[1:]]
    curve_scales = _compute_curve_scales(rows) if header[0] == "x" else {}
    for row_number, (row, record) in enumerate(zip(rows, actual_records[1:], strict=True), 2):
        for column, text, expected_text in zip(
            header, record, expected_records[row_number - 1], strict=True
        ):
            if text == expected_text:
                continue
            value = _parse_number(expected_text)
            if curve_scales:
                tolerance = CURVE_TOLERANCE * curve_scales[_get_labels(row)].get(column, 0)
            else:
                tolerance = _compute_scalar_tolerance(value, row.get("statistic", ""), spreads)
            is_rounded = max(map(_count_digits, (text, expected_text))) >= MIN_ROUNDED_DIGITS
            is_close = (
                abs(_parse_number(text) - value) <= tolerance + 4 * math.ulp(value) < math.inf
            )
            if column in LABEL_COLUMNS or not (is_close and (is_rounded or curve_scales)):
                return FileComparison(Verdict.DIFFERENT, f"in row {row_number}, column {column}")
    return FileComparison(Verdict.WITHIN_ROUNDING)


def _compute_curve_scales(rows: Sequence[Row]) -> dict[tuple[str, ...], dict[str, float]]:
    """Return, by the labels of each curve, the range of its `x` and the peak of other columns."""
    curves: dict[tuple[str, ...], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        columns = curves[_get_labels(row)]
        for column, text in row.items():
            if column not in LABEL_COLUMNS and math.isfinite(value := _parse_number(text)):
                columns[column].append(value)
    return {
        labels: {
            column: max(values) - min(values) if column == "x" else max(map(abs, values))
            for column, values in columns.items()
        }
        for labels, columns in curves.items()
    }


def _compute_scalar_tolerance(value: float, statistic: str, spreads: Sequence[Spread]) -> float:
    """Return the tolerance for `value`, relative to its distance from 0 or from the data.

    The lesser distance counts, so that an offset in the data does not widen the tolerance.
    """
    distances = [abs(value - spread.mean) + spread.sd for spread in spreads]
    tolerance = SCALAR_TOLERANCE * min([abs(value), *distances])
    if statistic.startswith("mean"):
        tolerance += MEAN_TOLERANCE * min((spread.sd for spread in spreads), default=0)
    return tolerance


def _decode_text(content: bytes) -> io.StringIO:
    return io.StringIO(content.decode(errors="surrogateescape"), newline=None)


def _get_labels(row: Row) -> tuple[str, ...]:
    return tuple(row.get(column, "") for column in LABEL_COLUMNS)


def _count_digits(text: str) -> int:
    """Count the significant digits of the number or timestamp `text`."""
    return len(re.sub(r"\D", "", text.partition("e")[0]).strip("0"))


def _parse_number(text: str) -> float:
    """Parse a number, or an ISO 8601 date to days. Return NaN for other text."""
    try:
        is_date = re.match(r"\d{4}-\d\d-", text)
        return datetime_to_days(datetime.fromisoformat(text)) if is_date else float(text)
    except ValueError:
        return math.nan
