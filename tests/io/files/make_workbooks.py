"""Write sheets.xlsx, and convert it to sheets.xls and sheets.ods. Needs LibreOffice's soffice."""

import subprocess
from datetime import datetime
from pathlib import Path

import xlsxwriter

DIRECTORY = Path(__file__).parent
FORMATTED_COLUMNS = {
    "share": ("0%", [0.23, 0.07, 1.5]),
    "precise": ("0.0%;[Red]-0.0%", [0.235, -0.07, 0]),
    "literal": ('0"%"', [23, 7, 150]),
    "stay": ("[h]:mm:ss", [1.25, -0.0625, 0.25]),
    "clock": ("h:mm", [1.25, -0.0625, 0.25]),
    "stamp": ("h:mm", [43861.5, 43862.25, 43863.75]),
    "day": ("yyyy-mm-dd hh:mm", [43861.5, -400, 36526]),
}


def add_sheet(book, name, rows, merged_ranges=()):
    sheet = book.add_worksheet(name)
    for cell_range in merged_ranges:
        sheet.merge_range(cell_range, "")
    for row_index, cells in enumerate(rows):
        sheet.write_row(row_index, 0, cells)
    return sheet


def add_sheets(book):
    sheet = add_sheet(book, "formats", [FORMATTED_COLUMNS])
    for column_index, (code, values) in enumerate(FORMATTED_COLUMNS.values()):
        sheet.write_column(1, column_index, values, book.add_format({"num_format": code}))
    rows = [["litter", "Control", None, None, "Drug"], ["a", 11, 12, 13, 21, 22]]
    rows += [[None, 14, 15, 16, 23, 24], ["Mean", 12.5, 13.5, 14.5, 22, 23]]
    add_sheet(book, "replicates", rows, ["B1:D1", "E1:F1", "A2:A3"])
    rows = [["Trial"], ["id", "Weight"], [None, "before", "after"], ["a", 70, 68], ["b", 80, 77]]
    add_sheet(book, "two rows", rows, ["A2:A3", "B2:C2"])
    sheet = add_sheet(book, "filtered", [["y"], [1], [50], [50], [2], [None], [3]])
    for row_index in (2, 3, 20):
        sheet.set_row(row_index, options={"hidden": True})
    add_sheet(book, "old", [["y", "z"], [9, 8]]).hide()


def write_workbooks():
    with xlsxwriter.Workbook(DIRECTORY / "sheets.xlsx") as book:
        book.set_properties({"created": datetime(2000, 1, 1)})
        add_sheets(book)
    for suffix in ("xls", "ods"):
        command = ["soffice", "--headless", "--convert-to", suffix, "sheets.xlsx"]
        subprocess.run(command, cwd=DIRECTORY, check=True)


if __name__ == "__main__":
    write_workbooks()
