"""CSV tokenizing, and inference of the separator, header, row names and decimal mark."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from kdelib.errors import KdelibError
from kdelib.io.parsing.chunks import (
    ReadRequest,
    build_missing_column_error,
    normalize_name,
)
from kdelib.io.parsing.numbers import infer_decimal_mark
from kdelib.io.readers.header import (
    MIN_HEAD_ROWS,
    Header,
    TextRows,
    clear_rows,
    find_header,
    guess_header,
    is_blank_row,
    is_value_like,
)
from kdelib.io.readers.rows import infer_default_decimal

SEPARATORS = (",", ";", "\t", "|")
SPACE_SEPARATOR = " "
NO_SEPARATOR = "\x1f"
"""A separator that occurs in no table, so that 3,6 in a single column stays one cell."""
COMMENT_PATTERN = r"#(?:[ #]|$)"
"""Excludes #1, #ff0000 and #N/A, which are cells."""
BROAD_COMMENT_PATTERN = r"#(?![A-Z]{3}|N/A)"
"""Used below a header that itself starts with #, where only spreadsheet errors are cells."""
IDENTIFIER_NAME_PATTERN = re.compile(
    r"(.*[ _.])?(id|no|nr|index|row|name|date|time|year|subject|sample)\.?"
)
"""A first column with such a name has distinct values without being row names."""


class CommentRow(list[str]):
    """A comment line. It has no cells, so it equals a blank row."""

    def __init__(self, line: str) -> None:
        self.line = line


class CsvDialect(NamedTuple):
    """How lines are split into cells."""

    separator: str
    is_aligned: bool = False
    """Whether any run of spaces and tabs is one separator."""
    comment_pattern: str = "(?!)"
    """Matches the start of a comment line. The default matches nothing."""


class CsvSchema(NamedTuple):
    """The structure of a CSV file, as inferred from its leading lines."""

    dialect: CsvDialect
    header: Header
    first_line_index: int
    """The 0-based index of the line below the header. A row may span several lines."""
    default_decimal: str | None


def split_rows(
    lines: Iterable[str], dialect: CsvDialect, strict: bool = True
) -> Iterator[list[str]]:
    """Yield the cells of each row in `lines`, or a `CommentRow` for a comment.

    If `strict`, malformed quoting raises csv.Error. `csv_arrow` is a faster equivalent.
    """
    separator = dialect.separator
    comment_pattern = re.compile(dialect.comment_pattern)
    # Spaces after a closing quote are harmless, but the strict reader rejects them.
    padded_cell_pattern = re.compile(f'((?:^|(?<={re.escape(separator)})) *"(?:[^"]|"")*+"?) *')
    in_quoted_cell = False
    comment_line = ""

    def normalize_lines() -> Iterator[str]:
        nonlocal in_quoted_cell, comment_line
        for line in lines:
            comment_line = ""
            if line.startswith("#") and not in_quoted_cell and comment_pattern.match(line):
                comment_line = line
                line = ""
            elif dialect.is_aligned:
                line = line.replace("\t", " ").strip(" \n") + "\n"
            elif separator != SPACE_SEPARATOR:
                if separator == NO_SEPARATOR:
                    line = line.rstrip(",;\t \n") + "\n"
                if '" ' in line:
                    opening_quote = '"' if in_quoted_cell else ""
                    line = padded_cell_pattern.sub(r"\1", opening_quote + line)
                    line = line[len(opening_quote) :]
            in_quoted_cell = True  # stays true if the reader needs another line for this row
            yield line

    skip_spaces = dialect.is_aligned or separator != SPACE_SEPARATOR
    for cells in csv.reader(
        normalize_lines(), delimiter=separator, skipinitialspace=skip_spaces, strict=strict
    ):
        in_quoted_cell = False
        yield CommentRow(comment_line) if comment_line else cells


def infer_csv_schema(lines: Sequence[str], request: ReadRequest) -> CsvSchema:
    """Infer the schema from a file's leading `lines` by locating the first column of `request`."""
    dialect, head, stop_index = _detect_dialect_and_header(lines, request)
    header_rows = head[:stop_index]
    line_iterator = iter(lines)
    # A row may span several lines, so consume the rows up to the header to find where it ends.
    list(islice(split_rows(line_iterator, dialect, strict=False), stop_index))
    data_lines = list(line_iterator)
    first_line_index = len(lines) - len(data_lines)
    header_line = lines[first_line_index - 1]
    dialect = _detect_r_dialect(header_line, data_lines, len(header_rows[-1])) or dialect
    is_commented = re.match(r"#\s*\w", header_line)
    comment_pattern = BROAD_COMMENT_PATTERN if is_commented else COMMENT_PATTERN
    dialect = dialect._replace(comment_pattern=comment_pattern)
    rows = [*header_rows, *split_rows(data_lines, dialect, strict=False)]
    head = clear_rows(rows, request.data.skip_rows)
    data_rows = [cells for cells in head[stop_index:] if not is_blank_row(cells)]
    row_count = request.data.header_rows or 1
    has_row_names = request.data.row_names
    if has_row_names is None:
        header = Header(header_rows, stop_index, row_count)
        has_row_names = _has_row_names(header, data_rows, data_lines, dialect.separator, request)
    if has_row_names:
        head[:stop_index] = [["", *cells] for cells in header_rows]
    default_decimal = infer_default_decimal(data_rows, dialect.separator)
    return CsvSchema(
        dialect, Header(head, stop_index, row_count), first_line_index, default_decimal
    )


def _detect_dialect_and_header(
    lines: Sequence[str], request: ReadRequest
) -> tuple[CsvDialect, TextRows, int]:
    """Try each separator, and return the best dialect, its rows and the header's stop index."""
    directive = re.fullmatch(r'"?sep=(.)"?[,;\s]*', lines[0], re.IGNORECASE) if lines else None
    explicit_separator = request.data.separator or (directive and directive[1])
    column_name = request.numeric_columns[0]
    # Splitting with six separators is slow, so stop soon after the name's last occurrence.
    longest_word = max(re.findall(r"\w+", normalize_name(column_name)), key=len, default="")
    match_indices = (
        index for index, line in enumerate(lines) if longest_word in normalize_name(line)
    )
    lines = lines[: max(match_indices, default=len(lines)) + MIN_HEAD_ROWS]
    separators = [NO_SEPARATOR, *SEPARATORS, SPACE_SEPARATOR]
    if explicit_separator:
        separators = [explicit_separator]
    candidates = []
    guessed_headers = []
    for preference, separator in enumerate(separators):
        dialect = CsvDialect(separator, is_aligned=separator == SPACE_SEPARATOR)
        # numpy.savetxt writes "# x y", where the # is not a cell.
        head_lines = [line.removeprefix("# ") for line in lines] if dialect.is_aligned else lines
        head = clear_rows(split_rows(head_lines, dialect, strict=False), request.data.skip_rows)
        # A title's words can resemble a header only when split at spaces.
        may_be_title = dialect.is_aligned and not explicit_separator
        if candidate := find_header(head, column_name, request.data.header_rows):
            # Below the header "x,,", the row 1,2,3 has three cells.
            header_line = lines[candidate.stop_index - (request.data.header_rows or 1)].rstrip(
                " \n"
            )
            ignores_cells = separator == NO_SEPARATOR and header_line.endswith(SEPARATORS)
            rank = (
                candidate.is_followed_by_text,
                may_be_title,
                candidate.stop_index,
                ignores_cells,
                preference,
            )
            candidates.append((rank, dialect, head, candidate.stop_index))
        else:
            guess = guess_header(head, column_name, request.data.header_rows)
            if guess.match_count or not may_be_title:
                guessed_headers.append(guess)
    if not candidates:
        raise build_missing_column_error(column_name, max(guessed_headers).names)
    _, dialect, head, stop_index = min(candidates)
    return dialect, head, stop_index


def _detect_r_dialect(
    header_line: str, data_lines: Sequence[str], column_count: int
) -> CsvDialect | None:
    """Detect R's write.table: quoted row and column names, and maybe empty cells between spaces."""
    matches = (re.match(r'"[^"]*"([ ,;\t|])', line) for line in data_lines if line.strip())
    separators = {match and match[1] for match in matches}
    if header_line.startswith('"') and len(separators) == 1 and (separator := separators.pop()):
        rows = split_rows(data_lines, CsvDialect(separator), strict=False)
        if all(len(cells) == column_count + 1 for cells in rows if cells):
            return CsvDialect(separator)
    return None


def _has_row_names(
    header: Header,
    rows: TextRows,
    lines: Sequence[str],
    separator: str,
    request: ReadRequest,
) -> bool:
    """Return whether row names explain why all `rows` are one cell longer than `header`.

    R's write.table writes row names without a header cell. A trailing separator, or a decimal
    comma in a comma-separated file, has the same effect. A wrong guess would read the adjacent
    column, so an ambiguous case raises KdelibError.
    """
    names = header.names
    if not rows or not names[-1] or any(len(row) != len(names) + 1 for row in rows):
        return False
    first_cells = [row[0].strip() for row in rows]
    last_cells = [row[-1].strip() for row in rows]
    if len(set(first_cells)) < len(rows) or not all(first_cells) or infer_decimal_mark(first_cells):
        return False
    is_quoted = all(line.startswith('"') for line in lines if line.strip())
    has_identifier_column = IDENTIFIER_NAME_PATTERN.fullmatch(normalize_name(names[0]))
    if any(last_cells):
        has_split_number = separator == "," and all(cell.isdecimal() for cell in last_cells if cell)
        return is_quoted or not (has_split_number or has_identifier_column)
    # Only R quotes integer row names while it leaves other numbers unquoted.
    unquoted_number = re.compile(rf"{re.escape(separator)}[-\d]")
    has_integer_names = all(map(str.isdecimal, first_cells))
    if is_quoted and has_integer_names and any(map(unquoted_number.search, lines)):
        return True
    numeric_indices = [header.find_columns(name, True)[0] for name in request.numeric_columns]

    def has_values(shift: int) -> bool:
        return all(
            any(is_value_like(row[index + shift]) for row in rows) for index in numeric_indices
        )

    is_valid_unshifted = has_values(shift=0)
    is_valid_shifted = has_values(shift=1)
    if is_valid_unshifted and is_valid_shifted and not has_identifier_column:
        raise KdelibError(
            "Every row has one cell more than the header, and ends in an empty one. If the first "
            "cells are row names, set data.row_names to true; if not, to false."
        )
    return is_valid_shifted and not is_valid_unshifted
