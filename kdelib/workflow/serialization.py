"""Serialization of tables as CSV, and of captions for `snakemake --report`.

Snakemake reads a caption as a Jinja template of reStructuredText.
"""

import html
import re
from functools import lru_cache

import numpy as np

from kdelib.text.formatting import format_shortest, format_significant
from kdelib.text.tables import OutputTable

MAX_REPORT_ROWS = 500


def encode_csv(table: OutputTable) -> bytes:
    """Return `table` as UTF-8 CSV. Floats round-trip, and no text is a spreadsheet formula."""
    # The csv module takes three times as long on a column of floats.
    columns = (
        _format_floats(column) if isinstance(column, np.ndarray) else map(_format_csv_field, column)
        for column in table.values()
    )
    rows = map(",".join, zip(*columns, strict=True))
    return "\n".join([",".join(map(_format_csv_field, table)), *rows, ""]).encode()


def _format_floats(column: np.ndarray) -> list[str]:
    """Format `column` so that it round-trips. NaN, which could not be estimated, is blank."""
    texts = list(map(repr, column.tolist()))
    for index in np.flatnonzero(np.isnan(column)):
        texts[index] = ""
    return texts


@lru_cache(maxsize=1024, typed=True)
def _format_csv_field(value: object) -> str:
    if isinstance(value, float):
        return format_shortest(value)
    text = "" if value is None else str(value)
    if text.startswith(tuple("=+-@\t\r")) and not re.fullmatch(r"[-+]?[\d.]*", text):
        text = "'" + text  # a spreadsheet would evaluate it as a formula
    return '"' + text.replace('"', '""') + '"' if re.search('[",\r\n]', text) else text


def format_report_paragraph(text: str) -> str:
    """Return a report caption that shows `text` literally."""
    return _format_raw_directive(f"<p>{_escape_report_text(text)}</p>")


def format_report_table(table: OutputTable) -> str:
    """Return a report caption that shows the first `MAX_REPORT_ROWS` rows of `table`."""
    columns = (column[:MAX_REPORT_ROWS] for column in table.values())
    rows = [list(table), *zip(*columns, strict=True)]
    html_rows = (
        "".join(f'<td style="padding:2px 8px">{_format_report_cell(value)}</td>' for value in row)
        for row in rows
    )
    markup = f"<table><tr>{'</tr><tr>'.join(html_rows)}</tr></table>"
    row_count = len(next(iter(table.values())))
    if row_count > MAX_REPORT_ROWS:
        markup += f"<p>These are the first {MAX_REPORT_ROWS} rows.</p>"
    return _format_raw_directive(markup)


def _format_report_cell(value: object) -> str:
    if isinstance(value, float):
        return format_significant(value, 6)
    return "" if value is None else _escape_report_text(str(value))


def _escape_report_text(text: str) -> str:
    """Return `text` as ASCII with no HTML, Jinja or reStructuredText syntax."""
    escaped = html.escape(" ".join(text.split())).replace("{", "&#123;")
    return escaped.encode("ascii", "xmlcharrefreplace").decode()


def _format_raw_directive(markup: str) -> str:
    # docutils rejects a line of more than 10,000 characters.
    wrapped = markup.replace("<tr>", "\n   <tr>").replace("; ", ";\n   ")
    return f".. raw:: html\n\n   {wrapped}\n"
