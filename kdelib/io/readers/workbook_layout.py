"""What calamine does not report of a sheet: hidden rows, number formats and stale formulas.

Each workbook format has a function that returns the `SheetLayout` of a named sheet.
"""

import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import Enum, auto
from functools import reduce
from pathlib import Path
from xml.etree import ElementTree

from kdelib.errors import Limit
from kdelib.io.parsing.chunks import Percentage, UnreadableValue
from kdelib.io.parsing.datetimes import SERIAL_DATE_EPOCH, parse_duration

CellIndex = tuple[int, int]
"""The 0-based row and column index of a cell."""

UNCALCULATED_FORMULA = UnreadableValue(
    "its formula has never been calculated, so the file holds no value for it. Open the workbook "
    "in a spreadsheet program, recalculate it and save it."
)
EPOCH_1904 = datetime(1904, 1, 1)
MIN_TIMESTAMP_DAYS = 10_000
"""A cell that shows a time and holds this many days is a timestamp, not a duration."""
SIZE_REMEDY = "Delete stray cells far from the table, or save it as CSV."


@dataclass
class SheetLayout:
    """The properties of one sheet that change how its values are read."""

    hidden_rows: set[int] = field(default_factory=set)
    """0-based row indices."""
    values: dict[CellIndex, object] = field(default_factory=dict)
    """Replacements for the values that calamine reads."""
    merged_ranges: list[tuple[CellIndex, CellIndex]] | None = None
    """The first and last cell of each range; None if calamine reports them."""

    def add_number(
        self, cell: CellIndex, number: float, number_format: "NumberFormat", epoch: datetime
    ) -> None:
        """Record the value of a formatted `number`, if calamine would misread it.

        calamine ignores percentages, reads a time of 30:00 as a date in 1900, and wraps a negative
        time or date to a time of day.
        """
        if number_format is NumberFormat.PERCENTAGE:
            self.values[cell] = Percentage(float(f"{100 * number:.15g}"))
        elif number_format is NumberFormat.TIME and not 0 <= number < 1:
            self.values[cell] = _convert_days(
                number, epoch if number >= MIN_TIMESTAMP_DAYS else None
            )
        elif number_format is NumberFormat.DATE and number < 0:
            self.values[cell] = _convert_days(number, epoch)


class NumberFormat(Enum):
    """The kinds of display format that change the meaning of a stored number."""

    PERCENTAGE = auto()
    TIME = auto()
    DATE = auto()


BUILTIN_FORMATS = {
    **dict.fromkeys([9, 10], NumberFormat.PERCENTAGE),
    **dict.fromkeys([18, 19, 20, 21, 32, 33, 45, 47], NumberFormat.TIME),
    **dict.fromkeys([14, 15, 16, 17, 22], NumberFormat.DATE),
}
"""By format ID, for the formats whose code a workbook does not store."""


def _classify_format(format_id: int, code: str | None) -> NumberFormat | None:
    """Classify a format. Return None for plain numbers, and for durations such as [h]:mm."""
    if not code:
        return BUILTIN_FORMATS.get(format_id)
    code = re.sub(r'"[^"]*"|[\\_*].', "", code.lower())  # literal text and padding
    if re.search(r"\[[hms]+\]", code):
        return None
    code = re.sub(r"\[[^\]]*\]", "", code).split(";")[0]  # colours, locales and other sections
    if "%" in code:
        return NumberFormat.PERCENTAGE
    if re.search("[dy]", code):
        return NumberFormat.DATE
    return NumberFormat.TIME if re.search("[hs]", code) else None


def _convert_days(days: float, epoch: datetime | None) -> object:
    """Return `days` as a duration, to the millisecond, or as a date if there is an `epoch`."""
    try:
        duration = timedelta(milliseconds=round(days * 86_400_000))
        return epoch + duration if epoch else duration
    except OverflowError:
        return UnreadableValue(f"it is formatted as a date or time, but {days:g} is out of range.")


def read_xls_layout(path: Path, sheet_name: str) -> SheetLayout:
    """Return the layout of a sheet of an Excel 97-2003 workbook."""
    import xlrd

    layout = SheetLayout()
    with xlrd.open_workbook(
        file_contents=path.read_bytes(),
        formatting_info=True,
        on_demand=True,
        ragged_rows=True,
        logfile=io.StringIO(),
    ) as book:
        sheet = book.sheet_by_name(sheet_name)
        codes = {key: entry.format_str for key, entry in book.format_map.items()}
        formats = [
            _classify_format(style.format_key, codes.get(style.format_key))
            for style in book.xf_list
        ]
        epoch = EPOCH_1904 if book.datemode else SERIAL_DATE_EPOCH
        layout.hidden_rows = {index for index, row in sheet.rowinfo_map.items() if row.hidden}
        for row_index, cells in enumerate(sheet.get_rows()):
            for column_index, cell in enumerate(cells):
                if isinstance(cell.value, float) and (number_format := formats[cell.xf_index]):
                    layout.add_number((row_index, column_index), cell.value, number_format, epoch)
    return layout


_ODF_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_ODF_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"


def read_ods_layouts(path: Path) -> dict[str, SheetLayout]:
    """Return the layout of each sheet of an OpenDocument spreadsheet, by name."""
    layouts = {}
    epoch = SERIAL_DATE_EPOCH
    row_index = 0
    with zipfile.ZipFile(path) as archive, archive.open("content.xml") as file:
        for event, element in ElementTree.iterparse(file, ("start", "end")):
            if event == "start" and element.tag == f"{_ODF_TABLE}table":
                layout = SheetLayout(merged_ranges=[])
                layouts[element.attrib[f"{_ODF_TABLE}name"]] = layout
                row_index = 0
            elif event == "end" and element.tag == f"{_ODF_TABLE}table-row":
                rows = range(row_index, row_index + _get_ods_count(element, "rows-repeated"))
                _add_ods_rows(layout, element, rows, epoch)
                row_index = rows.stop
                element.clear()
            elif element.tag == f"{_ODF_TABLE}null-date":
                epoch = datetime.fromisoformat(element.get(f"{_ODF_TABLE}date-value", "1899-12-30"))
    return layouts


def _get_ods_count(element: ElementTree.Element, name: str) -> int:
    return int(element.get(f"{_ODF_TABLE}number-{name}", 1))


def _add_ods_rows(
    layout: SheetLayout, row: ElementTree.Element, rows: range, epoch: datetime
) -> None:
    """Add the element `row`, which stands for the identical `rows`, to `layout`."""
    columns = range(0)
    for cell in row:
        columns = range(columns.stop, columns.stop + _get_ods_count(cell, "columns-repeated"))
        value_type = cell.get(f"{_ODF_OFFICE}value-type")
        if not (value_type or f"{_ODF_TABLE}formula" in cell.attrib):
            continue
        Limit.SHEET_CELLS.enforce(rows.stop * columns.stop, SIZE_REMEDY)
        if row.get(f"{_ODF_TABLE}visibility") in ("collapse", "filter"):
            layout.hidden_rows.update(rows)
        first_cell = (rows.start, columns.start)
        last_cell = (
            rows.start + _get_ods_count(cell, "rows-spanned") - 1,
            columns.start + _get_ods_count(cell, "columns-spanned") - 1,
        )
        if layout.merged_ranges is not None and last_cell != first_cell:
            layout.merged_ranges.append((first_cell, last_cell))
        cell_indices = ((row_index, index) for row_index in rows for index in columns)
        if value_type is None and not len(cell):
            layout.values |= dict.fromkeys(cell_indices, UNCALCULATED_FORMULA)
        elif value_type == "percentage":
            fraction = float(cell.attrib[f"{_ODF_OFFICE}value"])
            for cell_index in cell_indices:
                layout.add_number(cell_index, fraction, NumberFormat.PERCENTAGE, epoch)
        elif value_type == "time" and (
            duration := parse_duration(cell.attrib[f"{_ODF_OFFICE}time-value"])
        ):
            for cell_index in cell_indices:
                layout.add_number(cell_index, duration / timedelta(1), NumberFormat.TIME, epoch)


_ROW_OR_CELL_PATTERN = re.compile(rb"<(?:\w+:)?(row|c)\b([^>]*)>")
_UNREFERENCED_PATTERN = re.compile(rb"[<:](?:row|c)(?:>| (?![^>]*\br=))")
_REFERENCE_PATTERN = re.compile(rb"""\br=["']([A-Z]*)(\d+)""")
_HIDDEN_PATTERN = re.compile(rb""" h(?:idden=["'](?:1|true)|t=["']0["'])""")
_FILLED_CELL_PATTERN = re.compile(rb'<(?:\w+:)?c r="([A-Z]+)(\d+)"[^>]*(?<!/)>')
_FORMULA_TAG_PATTERN = re.compile(rb"[<:]f[ >]")
_FORMULA = rb"<(?:\w+:)?f\b(?:[^>]*/>|[^>]*>[^<]*<[^>]*>)\s*"
_FORMULA_CELL_PATTERN = re.compile(
    rb"<(?:\w+:)?c ([^>]*)>\s*" + _FORMULA + rb"(?:<(?:\w+:)?v>([^<]*))?"
)
"""Captures the attributes of a cell that has a formula, and its cached result."""
_DIMENSION_PATTERN = re.compile(rb'dimension ref="\w+:([A-Z]+)(\d+)"')


def read_xlsx_layout(path: Path, sheet_name: str) -> SheetLayout:
    """Return the layout of a sheet of an Office Open XML workbook.

    The sheet's XML is searched with regular expressions: a parser takes longer than calamine.
    """
    with zipfile.ZipFile(path) as archive:
        workbook = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        xml = _read_sheet_xml(archive, workbook, sheet_name)
        formats = _read_cell_formats(archive)
    _validate_sheet_size(xml)
    layout = SheetLayout()
    has_hidden_rows = bool(_HIDDEN_PATTERN.search(xml))
    has_formulas = bool(_FORMULA_TAG_PATTERN.search(xml))
    if has_hidden_rows or has_formulas or formats:
        xml = _add_references(xml)
    if has_hidden_rows:
        for attributes in re.findall(rb"<(?:\w+:)?row( [^>]*)>", xml):
            if _HIDDEN_PATTERN.search(attributes):
                layout.hidden_rows.add(_parse_reference(attributes)[0])
    epoch = EPOCH_1904 if _has_flag(workbook, "workbookPr", "date1904") else SERIAL_DATE_EPOCH
    for number_format, style_ids in formats.items():
        prefix = b"-" if number_format is NumberFormat.DATE else b""
        for cell, number in _find_styled_numbers(xml, style_ids, prefix):
            layout.add_number(cell, number, number_format, epoch)
    if has_formulas:
        cells = _find_uncalculated_formulas(xml, _has_flag(workbook, "calcPr", "fullCalcOnLoad"))
        layout.values |= dict.fromkeys(cells, UNCALCULATED_FORMULA)
    return layout


def _has_flag(workbook: ElementTree.Element, tag: str, name: str) -> bool:
    return any(element.get(name) in ("1", "true") for element in workbook.iterfind("{*}" + tag))


def _read_sheet_xml(archive: zipfile.ZipFile, workbook: ElementTree.Element, name: str) -> bytes:
    relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    sheets = {element.get("name"): element for element in workbook.iterfind(".//{*}sheet")}
    attributes = {key.rpartition("}")[2]: value for key, value in sheets[name].items()}
    targets = {element.get("Id"): element.attrib["Target"] for element in relationships}
    target = targets[attributes["id"]]
    return archive.read(target[1:] if target.startswith("/") else f"xl/{target}")


def _read_cell_formats(archive: zipfile.ZipFile) -> dict[NumberFormat, list[int]]:
    """Return the IDs of the cell styles that have each kind of number format."""
    style_ids = defaultdict(list)
    if "xl/styles.xml" in archive.namelist():
        styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
        codes = {
            element.get("numFmtId"): element.get("formatCode")
            for element in styles.iterfind("{*}numFmts/{*}numFmt")
        }
        for style_id, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf")):
            format_id = style.get("numFmtId", "0")
            if number_format := _classify_format(int(format_id), codes.get(format_id)):
                style_ids[number_format].append(style_id)
    return style_ids


def _validate_sheet_size(xml: bytes) -> None:
    """calamine allocates all cells up to the last filled one, which can exhaust the memory."""
    if dimension := _DIMENSION_PATTERN.search(xml, 0, 10_000):
        declared_cell_count = _parse_column_letters(dimension[1]) * int(dimension[2])
        if declared_cell_count <= Limit.SHEET_CELLS.maximum:
            return
    references = _FILLED_CELL_PATTERN.findall(xml) or [(b"A", b"1")]
    column_count = max(map(_parse_column_letters, {letters for letters, _ in references}))
    Limit.SHEET_CELLS.enforce(column_count * int(references[-1][1]), SIZE_REMEDY)


def _add_references(xml: bytes) -> bytes:
    """Add the optional attribute `r` to each row and cell that follows its predecessor."""
    row_index = -1
    column_index = -1

    def add_reference(match: re.Match[bytes]) -> bytes:
        nonlocal row_index, column_index
        if _REFERENCE_PATTERN.search(match[2]):
            row_index, column_index = _parse_reference(match[2])
            return match[0]
        if match[1] == b"row":
            row_index += 1
            column_index = -1
        else:
            column_index += 1
        reference = b"%s%d" % (_format_column_letters(column_index + 1), row_index + 1)
        return b'<%s r="%s"%s>' % (match[1], reference, match[2])

    return (
        _ROW_OR_CELL_PATTERN.sub(add_reference, xml) if _UNREFERENCED_PATTERN.search(xml) else xml
    )


def _find_styled_numbers(
    xml: bytes, style_ids: list[int], prefix: bytes
) -> Iterator[tuple[CellIndex, float]]:
    """Yield the cells with one of `style_ids` whose stored number starts with `prefix`."""
    styles = "|".join(map(str, style_ids)).encode()
    pattern = rb""" s=["'](?:%s)["'][^>]*>\s*(?:%s)?<(?:\w+:)?v>(%s[^<]+)"""
    for match in re.finditer(pattern % (styles, _FORMULA, prefix), xml):
        tag = xml[xml.rindex(b"<", 0, match.start()) : xml.index(b">", match.start())]
        if not re.search(rb"""\bt=["'][^n]""", tag):
            yield _parse_reference(tag), float(match[1])


def _find_uncalculated_formulas(xml: bytes, recalculates_on_load: bool) -> Iterator[CellIndex]:
    """Yield each cell that has a formula but no cached result.

    XlsxWriter stores 0 as every result, and requests a recalculation when the file is opened.
    """
    results_by_column: dict[int, dict[int, bytes]] = defaultdict(dict)
    for attributes, result in _FORMULA_CELL_PATTERN.findall(xml):
        if result or b't="str"' not in attributes:  # a string may be empty
            row_index, column_index = _parse_reference(attributes)
            results_by_column[column_index][row_index] = result
    for column_index, results in results_by_column.items():
        has_placeholders = recalculates_on_load and set(results.values()) == {b"0"}
        for row_index, result in results.items():
            if has_placeholders or not result:
                yield row_index, column_index


def _parse_reference(attributes: bytes) -> CellIndex:
    """Parse the attribute `r`. The column index of a row is -1."""
    [(letters, row_number)] = _REFERENCE_PATTERN.findall(attributes)
    return int(row_number) - 1, _parse_column_letters(letters) - 1


def _parse_column_letters(letters: bytes) -> int:
    """Return the 1-based column number: 1 for A, 27 for AA."""
    return reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters, 0)


def _format_column_letters(number: int) -> bytes:
    """Invert `_parse_column_letters`."""
    if number == 0:
        return b""
    quotient, remainder = divmod(number - 1, 26)
    return _format_column_letters(quotient) + bytes([ord("A") + remainder])
