"""A descriptive table as columns for a CSV file, as pandoc Markdown and as LaTeX."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from kdelib.io.parsing.chunks import format_ordinal_name
from kdelib.text.citations import GENERATED_FILE_NOTICE
from kdelib.text.formatting import escape_markdown, escape_tex
from kdelib.text.group_tables import GroupTable
from kdelib.text.tables import OutputTable

NO_BREAK_SPACE = "\N{NO-BREAK SPACE}"
MARKDOWN_INDENT = "&nbsp;" * 4
TEX_TEMPLATE = r"""%% %(notice)s In LaTeX: \input{results/tables/NAME}
\begin{table}[htbp]
\providecommand{\toprule}{\hline}\providecommand{\midrule}{\hline}\providecommand{\bottomrule}{\hline}
\centering\small
\caption{%(title)s}\label{tab:%(label)s}\smallskip
\begin{tabular}{@{}l%(alignments)s@{}}
\toprule
%(header)s
\midrule
%(body)s
\bottomrule
\end{tabular}
\par\smallskip{\footnotesize{}%(note)s\par}
\end{table}
"""


class MarkdownTable(NamedTuple):
    """A table in pandoc's Markdown. `body` is the pipe table with its note."""

    caption: str
    body: str

    def format_text(self, caption_prefix: str = "") -> str:
        """Return the whole table, with the Markdown `caption_prefix` before its caption."""
        return f"Table: {caption_prefix}{self.caption}\n\n{self.body}\n"


class _PrintedRow(NamedTuple):
    cells: list[str]
    is_indented: bool = False


def build_table_columns(table: GroupTable) -> OutputTable:
    """Return the columns `variable`, `by` if set, `statistic`, the groups, and `p` if tested."""
    rows = [(block, label, cells) for block in table.blocks for label, cells in block.rows]
    columns = [("variable", [block.variable for block, _, _ in rows])]
    if any(block.by for block in table.blocks):
        columns.append(("by", [block.by for block, _, _ in rows]))
    columns.append(("statistic", [label for _, label, _ in rows]))
    for level in table.headings:
        heading = " ".join(_get_heading_lines(table, level))
        columns.append((heading, [cells.get(level, "") for _, _, cells in rows]))
    if any(block.p_value for block in table.blocks):
        p_values = (
            "" if index else block.p_value
            for block in table.blocks
            for index in range(len(block.rows))
        )
        columns.append(("p", list(p_values)))
    output: OutputTable = {}
    for name, texts in columns:
        names = (name, *(format_ordinal_name(name, n + 2) for n in range(len(output))))
        output[next(name for name in names if name not in output)] = texts
    return output


def _get_heading_lines(table: GroupTable, level: str | None, space: str = " ") -> list[str]:
    """Return the name of the column of `level`, and any total, in which `space` separates words."""
    total = table.totals[level]
    return [table.headings[level], *([f"(N{space}={space}{total})"] if total else [])]


def _iter_printed_rows(table: GroupTable) -> Iterator[_PrintedRow]:
    """Yield the header, then each block: a heading above its rows, or a single line.

    A row `n` that only repeats the header's totals is left out. A heading may have two lines.
    """
    has_p_values = any(block.p_value for block in table.blocks)

    def build_row(label: str, cells: list[str], p_value: str, is_indented: bool) -> _PrintedRow:
        return _PrintedRow([label, *cells, *([p_value] if has_p_values else [])], is_indented)

    translate = table.translator.translate
    headings = [
        "\n".join(_get_heading_lines(table, level, NO_BREAK_SPACE)) for level in table.headings
    ]
    yield build_row(translate("Variable"), headings, translate("p"), False)
    for block in table.blocks:
        heading = ", ".join(filter(None, [block.variable, block.by]))
        rows = [row for row in block.rows if row != (translate("n"), table.totals)] or block.rows
        is_inline = len(rows) == 1
        if not is_inline:
            yield build_row(heading, [""] * len(headings), block.p_value, False)
        for label, cells in rows:
            texts = [_typeset_numbers(cells.get(level, "")) for level in table.headings]
            if is_inline:
                yield build_row(
                    ": ".join(filter(None, [heading, label])), texts, block.p_value, False
                )
            else:
                yield build_row(label, texts, "", True)


def _typeset_numbers(cell: str) -> str:
    """Use a true minus sign, and let the cell wrap only before its parenthesis."""
    cell = re.sub(r"(?<!\d)-(?=\d)", "\N{MINUS SIGN}", cell)
    return re.sub(r" (?!\()", NO_BREAK_SPACE, cell)


def build_markdown_table(table: GroupTable) -> MarkdownTable:
    """Return `table` as a pipe table, in which all text is literal."""
    rows = list(_iter_printed_rows(table))
    # Pandoc takes the relative widths of a wide table's columns from the dashes.
    widths = [
        max(len(word) + 3 for cell in column for word in re.split("[ \n]", cell))
        for column in zip(*(row.cells for row in rows), strict=True)
    ]
    widths[0] = max(widths[0], min(max(len(row.cells[0]) for row in rows) + 2, 24))
    rule = [f":{'-' * widths[0]}", *(f":{'-' * (width - 1)}:" for width in widths[1:])]
    lines = []
    for cells, is_indented in rows:
        label, *texts = map(escape_markdown, cells)
        lines.append([MARKDOWN_INDENT + label if is_indented else label, *texts])
    lines.insert(1, rule)
    pipe_table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    paragraphs = filter(None, [pipe_table, escape_markdown(table.note)])
    return MarkdownTable(escape_markdown(table.title), "\n\n".join(paragraphs))


def format_table_tex(table: GroupTable, name: str) -> str:
    """Return a LaTeX float labelled tab:`name`. It uses booktabs only if that is loaded."""
    header, *rows = _iter_printed_rows(table)
    headings = [
        rf"\begin{{tabular}}[b]{{@{{}}c@{{}}}}{_stack_heading(heading)}\end{{tabular}}"
        for heading in header.cells[1:]
    ]
    lines = [
        # The braces keep a leading [ or * from being an argument of the command before it.
        (r"\quad{}" if is_indented else "{}") + " & ".join(map(escape_tex, cells)) + r" \\"
        for cells, is_indented in rows
    ]
    text = TEX_TEMPLATE % {
        "notice": GENERATED_FILE_NOTICE,
        "title": escape_tex(table.title),
        "label": re.sub(r"[^\w.+-]", "-", name, flags=re.ASCII),
        "alignments": "c" * len(headings),
        "header": "{}" + " & ".join([escape_tex(header.cells[0]), *headings]) + r" \\",
        "body": "\n".join(lines),
        "note": escape_tex(table.note),
    }
    return text.replace(NO_BREAK_SPACE, "~")


def _stack_heading(heading: str) -> str:
    """Escape `heading`, and keep its last line break."""
    return r"\\".join("{}" + escape_tex(line) for line in heading.rsplit("\n", 1))
