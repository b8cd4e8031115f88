"""report.md: every table and figure with its caption, and the methods, in pandoc's Markdown."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple
from urllib.parse import quote

from kdelib.text.citations import GENERATED_FILE_NOTICE
from kdelib.text.formatting import TEX_ESCAPES, escape_markdown
from kdelib.text.table_formats import MarkdownTable

REPORT_FILE = "report.md"
TEXT_WIDTH_MM = 170
"""That of an A4 page with the margins below."""
PANDOC_COMMAND = "pandoc results/report.md --citeproc --resource-path=results -o report.docx"
# The captions have their own numbers, because pandoc numbers none in Word or HTML.
METADATA_TEMPLATE = r"""---
# %(notice)s To convert it:
#   %(command)s
pagetitle: Results
bibliography: references.bib
reference-section-title: References
papersize: a4
geometry: margin=20mm
header-includes: |
  ```{=latex}
  \usepackage{caption, float}
  \captionsetup{labelformat=empty}
  \floatplacement{figure}{H}
  \ifdefined\DeclareUnicodeCharacter
%(characters)s
  \fi
  ```
---"""


class ReportFigure(NamedTuple):
    """A figure's image files, relative to the report, and its caption in Markdown."""

    paths: list[str]
    width_mm: float
    caption: str


def format_report(
    tables: Sequence[MarkdownTable], figures: Sequence[ReportFigure], methods: Sequence[str]
) -> str:
    """Return report.md. `methods` has the methods.md of each analysis."""
    characters = (
        rf"  \DeclareUnicodeCharacter{{{ord(character):04X}}}{{{tex}}}"
        for character, tex in TEX_ESCAPES.items()
        if not character.isascii()
    )
    metadata = METADATA_TEMPLATE % {
        "notice": GENERATED_FILE_NOTICE,
        "command": PANDOC_COMMAND,
        "characters": "\n".join(characters),
    }
    sections = {
        "Tables": [
            table.format_text(f"**Table {number}.** ").rstrip("\n")
            for number, table in enumerate(tables, 1)
        ],
        "Figures": [_format_figure(*item) for item in enumerate(figures, 1)],
        "Methods": list(_merge_methods(methods)),
    }
    blocks = [
        block
        for title, section in sections.items()
        if section
        for block in (f"# {title}", *section)
    ]
    return "\n\n".join([metadata, *blocks]) + "\n"


def _format_figure(number: int, figure: ReportFigure) -> str:
    """Show the PNG, the one format that Word, HTML and LaTeX all show; or else link the file."""
    caption = f"**Figure {number}.** {figure.caption.strip()}"
    for path in figure.paths:
        if path.endswith(".png"):
            return (
                f"![{caption}]({quote(path)}){{width={min(figure.width_mm, TEXT_WIDTH_MM):.4g}mm}}"
            )
    link = f"[{escape_markdown(figure.paths[0])}]({quote(figure.paths[0])})"
    return f"*This figure is in {link}. To show it here, add png to its formats.*\n\n{caption}"


def _merge_methods(methods: Sequence[str]) -> Iterator[str]:
    """Yield a paragraph for each analysis, and then the sentences that all of them share.

    Each line of a methods.md is a sentence, and the first one names the variable.
    """
    paragraphs = [text.rstrip("\n").split("\n") for text in methods]
    first, *others = paragraphs
    shared = [line for line in first[1:] if others and all(line in lines for lines in others)]
    for lead, *lines in paragraphs:
        yield "\n".join([lead, *(line for line in lines if line not in shared)])
    if shared:
        yield "\n".join(["The following holds for every analysis.", *shared])
