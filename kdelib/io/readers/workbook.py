"""The readers for workbooks: .xlsx, .xls and .ods. calamine reads the values of all three."""

import struct
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    CellError,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from kdelib.errors import KdelibError, quote_value, suggest_names
from kdelib.io.parsing.chunks import (
    ReadRequest,
    RowChunk,
    TableMetadata,
    build_missing_column_error,
    normalize_name,
)
from kdelib.io.readers.header import (
    HEAD_ROWS,
    MAX_HEAD_CELLS,
    MIN_HEAD_ROWS,
    Header,
    TextRows,
    clear_rows,
    find_header,
    guess_header,
    is_blank_row,
)
from kdelib.io.readers.rows import ColumnExtractor, infer_default_decimal
from kdelib.io.readers.workbook_layout import (
    UNCALCULATED_FORMULA,
    CellIndex,
    SheetLayout,
    read_ods_layouts,
    read_xls_layout,
    read_xlsx_layout,
)
from kdelib.labels import format_label
from kdelib.notes import RowExclusion

MALFORMED_FILE_ERRORS: tuple[type[Exception], ...] = (
    CalamineError,
    zipfile.BadZipFile,
    struct.error,
    LookupError,
    SyntaxError,
)


class _Sheet(NamedTuple):
    """A sheet that has the requested column."""

    cells: Any
    """calamine's sheet."""
    layout: SheetLayout
    head: TextRows
    header_stop_index: int


def read_xlsx(path: Path, request: ReadRequest, metadata: TableMetadata) -> Iterator[RowChunk]:
    """Yield the columns of `request` from an Excel workbook, and fill in `metadata`."""
    with _report_malformed_file("xlsx"):
        sheet = _find_sheet(path, partial(read_xlsx_layout, path), request)
    return _read_sheet(sheet, request, metadata)


def read_xls(path: Path, request: ReadRequest, metadata: TableMetadata) -> Iterator[RowChunk]:
    """Yield the columns of `request` from an Excel 97-2003 workbook, and fill in `metadata`."""
    from xlrd import XLRDError
    from xlrd.compdoc import CompDocError

    with _report_malformed_file("xls", XLRDError, CompDocError):
        sheet = _find_sheet(path, partial(read_xls_layout, path), request)
    return _read_sheet(sheet, request, metadata)


def read_ods(path: Path, request: ReadRequest, metadata: TableMetadata) -> Iterator[RowChunk]:
    """Yield the columns of `request` from an OpenDocument spreadsheet, and fill in `metadata`."""
    with _report_malformed_file("ods"):
        sheet = _find_sheet(path, read_ods_layouts(path).__getitem__, request)
    return _read_sheet(sheet, request, metadata)


@contextmanager
def _report_malformed_file(format_name: str, *error_types: type[Exception]) -> Iterator[None]:
    malformed_file_errors = MALFORMED_FILE_ERRORS + error_types
    try:
        yield
    except PasswordError:
        raise KdelibError("The workbook has a password. Save a copy without one.") from None
    except malformed_file_errors:
        raise KdelibError(
            f"The file cannot be read as an {format_name} workbook: it is damaged, has a password "
            "or is in another format. If it is text, set data.format to csv."
        ) from None


def _find_sheet(
    path: Path, read_layout: Callable[[str], SheetLayout], request: ReadRequest
) -> _Sheet:
    """Find `data.sheet`, or else the only sheet with the requested column, if possible visible."""
    column_name = request.numeric_columns[0]
    available_columns: list[str] = []
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
        for sheet_names in _list_sheet_names(workbook, request.data.sheet):
            matches = {}
            for name in sheet_names:
                layout = read_layout(name)  # checks the size before calamine allocates the cells
                needs_merged_ranges = layout.merged_ranges is None
                cells = workbook.get_sheet_by_name(name, load_merged_cells=needs_merged_ranges)
                if needs_merged_ranges:
                    layout.merged_ranges = cells.merged_cell_ranges
                head = clear_rows(_read_head(cells), request.data.skip_rows)
                if header := find_header(head, column_name, request.data.header_rows):
                    matches[name] = _Sheet(cells, layout, head, header.stop_index)
                available_columns += guess_header(head, column_name, request.data.header_rows).names
            if len(matches) > 1:
                raise KdelibError(
                    f"Several sheets have a column {quote_value(column_name)}: "
                    f"{', '.join(matches)}. Set data.sheet."
                )
            if matches:
                return next(iter(matches.values()))
    raise build_missing_column_error(column_name, available_columns)


def _list_sheet_names(workbook: CalamineWorkbook, requested_name: str | None) -> list[list[str]]:
    """Return the names of the visible sheets and of the hidden ones; or `requested_name` alone."""
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    if requested_name is None:
        visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
        return [visible, [name for name in names if name not in visible]]
    matches = [name for name in names if normalize_name(name) == normalize_name(requested_name)]
    if not matches:
        suggestion = suggest_names(requested_name, names)
        raise KdelibError(
            f"data.sheet: there is no sheet {quote_value(requested_name)}. {suggestion}"
        )
    return [matches]


def _read_head(cells: Any) -> TextRows:
    row_count = min(HEAD_ROWS, max(MAX_HEAD_CELLS // (cells.total_width + 1), MIN_HEAD_ROWS))
    rows = cells.to_python(skip_empty_area=False, nrows=row_count, preserve_errors=True)
    return [list(map(_format_cell, row)) for row in rows]


def _format_cell(cell: object) -> str:
    return cell.value if isinstance(cell, CellError) else format_label(cell)


def _read_sheet(sheet: _Sheet, request: ReadRequest, metadata: TableMetadata) -> Iterator[RowChunk]:
    start = sheet.header_stop_index
    extractor = ColumnExtractor(request, _build_header(sheet, request.data.header_rows), metadata)
    metadata.default_decimal_mark = infer_default_decimal(sheet.head[start:])
    rows = sheet.cells.to_python(skip_empty_area=False, preserve_errors=True)
    _replace_values(rows, sheet.layout.values)
    for column_index in extractor.column_indices.values():
        for cells in rows:
            # As text, an error is rejected by the parser, and True does not compare equal to 1.
            if isinstance(cells[column_index], CellError | bool):
                cells[column_index] = _format_cell(cells[column_index])
    label_columns = {extractor.column_indices[name]: name for name in request.other_columns}
    # A label merged across rows applies to all of them. A merged value counts once.
    for (top, left), (bottom, _) in sheet.layout.merged_ranges or ():
        if left in label_columns and top >= start:
            for cells in rows[top + 1 : bottom + 1]:
                cells[left] = rows[top][left]
    hidden_indices = [
        index
        for index in sorted(sheet.layout.hidden_rows)
        if start <= index < len(rows) and not is_blank_row(rows[index])
    ]
    if hidden_indices and request.data.hidden_rows is None:
        raise KdelibError(
            f"The sheet has hidden or filtered rows: {len(hidden_indices):,} in all, the first "
            f"being row {hidden_indices[0] + 1}. Set data.hidden_rows to include or exclude."
        )
    if request.data.hidden_rows == "exclude":
        metadata.excluded_rows[RowExclusion.HIDDEN] = [index + 1 for index in hidden_indices]
        rows = clear_rows(rows, metadata.excluded_rows[RowExclusion.HIDDEN])
    for (row_index, column_index), value in sheet.layout.values.items():
        is_label = column_index in label_columns and row_index >= start
        if is_label and value is UNCALCULATED_FORMULA and rows[row_index]:
            raise KdelibError(
                f"column {quote_value(label_columns[column_index])}: row {row_index + 1}: "
                f"{UNCALCULATED_FORMULA.cause}"
            )
    chunk = extractor.extract_chunk(enumerate(rows[start:], start + 1))
    return extractor.insert_missing_rows([chunk])


def _build_header(sheet: _Sheet, row_count: int | None) -> Header:
    stop = sheet.header_stop_index
    merged_cells = set()
    for (top, left), (bottom, right) in sheet.layout.merged_ranges or ():
        covers_filled_rows = top < stop and not all(
            map(is_blank_row, sheet.head[stop : bottom + 1])
        )
        if covers_filled_rows and row_count is None:
            raise KdelibError(
                f"A header cell is merged over rows {top + 1} to {bottom + 1}. If all are header "
                f"rows, set data.header_rows to {bottom - top + 1}; if not, to 1."
            )
        if top < stop:
            last_index = min(right, len(sheet.head[0]))
            merged_cells |= {(top, index + 1) for index in range(left, last_index)}
    return Header(sheet.head, stop, row_count or 1, merged_cells)


def _replace_values(rows: list[list[Any]], values: dict[CellIndex, object]) -> None:
    """Write `values` into `rows`, adding the rows that hold only uncalculated formulas."""
    width = len(rows[0])
    for (row_index, column_index), value in values.items():
        rows += ([""] * width for _ in range(len(rows), row_index + 1))
        if column_index < width:
            rows[row_index][column_index] = value
