"""report.md and the formats of tables, as real pandoc and pdflatex read them."""

import csv
import io
import json
import re
import subprocess
import zipfile
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from programs import require_programs

from kdelib import KdelibError
from kdelib.text.formatting import escape_markdown
from kdelib.text.group_tables import GroupTable, TableBlock
from kdelib.text.report import PANDOC_COMMAND, ReportFigure, format_report
from kdelib.text.table_formats import build_markdown_table, build_table_columns, format_table_tex
from kdelib.text.translation import Translator
from kdelib.workflow.serialization import encode_csv

from projects import LOW_DPI_FIGURE

FRAGMENTS = [
    *"\\`*_{}[]()<>#+-=.:!|&$%^~@'\" \n\t,a1é",
    *("<b>", "<!--", "&amp;", "[@loader1996]", "](x)", "^[n]", r"\input{x}", "$x$", "```", ":::"),
    *("1. ", "a) ", "(i) ", "A.  ", "Table: ", "---", "{{< x >}}", "=1+1", "\n\n", "{.a}", r"\\"),
]
USER_TEXT = (
    st.lists(st.sampled_from(FRAGMENTS), min_size=1, max_size=6).map("".join).filter(str.strip)
)
CONFIG = {
    "data": {"source": "geyser", "column": "waiting", "group": "kind"},
    "compare": {"test": "mean"},
    "analyses": {
        "wait time": {"figures": [LOW_DPI_FIGURE | {"caption": "All {n} waits ≥ 0 of @me."}]},
        "duration": {
            "data": {"column": "duration"},
            "figures": [LOW_DPI_FIGURE | {"formats": ["pdf"], "caption": "Only a PDF."}],
        },
    },
    "tables": [{"title": "Eruptions"}],
}


def build_table(text):
    """Return a table with `text` wherever a user's text can be."""
    blocks = [
        TableBlock(text, "", [(text, {"g": "1"}), (text, {"g": "2"})]),
        TableBlock(text, text, [(text, {"g": "3"})]),
    ]
    return GroupTable(text, {"g": text}, {"g": ""}, blocks, f"For {text}", Translator())


def iter_nodes(node):
    """Yield each element of pandoc's syntax tree."""
    if isinstance(node, dict):
        yield node
        node = list(node.values())
    for child in node if isinstance(node, list) else ():
        yield from iter_nodes(child)


@pytest.mark.slow
@require_programs("pandoc")
@settings(max_examples=4)
@given(st.lists(USER_TEXT, min_size=20, max_size=20))
@example(FRAGMENTS[:22] + FRAGMENTS[25:])
def test_pandoc_reads_user_text_as_text(texts):
    texts = list(filter(str.strip, texts))
    tables = [build_markdown_table(build_table(text)) for text in texts]
    figures = [ReportFigure(["a.png"], 85, escape_markdown(text)) for text in texts]
    markdown = format_report(tables, figures, ["We."]) + "".join(
        f"\n{table.format_text()}" for table in tables
    )
    # Without `smart`, which only curls quotes and joins dots.
    command = ["pandoc", "--from=markdown-smart", "--to=json"]
    output = subprocess.run(command, input=markdown.encode(), capture_output=True, check=True)
    nodes = list(iter_nodes(json.loads(output.stdout)["blocks"]))
    types = [node["t"] for node in nodes if not node["t"].startswith(("Align", "ColWidth"))]
    structure = {"Header", "Table", "Para", "Plain", "Figure", "Image", "Strong", "Span"}
    assert set(types) <= structure | {"Str", "Space"}
    count = len(texts)
    assert [types.count(name) for name in ("Header", "Table", "Image")] == [3, 2 * count, count]
    parsed_tables = [node for node in nodes if node["t"] == "Table"][count:]
    for text, table in zip(texts, parsed_tables, strict=True):
        words = "".join(node["c"] for node in iter_nodes(table) if node["t"] == "Str")
        expected = f"{text} Variable {text} {text} {text} 1 {text} 2 {text}, {text}: {text} 3"
        assert "".join(words.split()) == "".join(expected.split())


@given(USER_TEXT)
def test_csv_keeps_user_text_and_has_no_formula(text):
    content = encode_csv(build_table_columns(build_table(text))).decode()
    rows = list(csv.reader(io.StringIO(content, newline="")))
    assert [len(row) for row in rows] == [4] * 4
    for cell in (rows[0][3], *rows[3][:3]):
        assert cell in (text, f"'{text}")
        assert not cell.startswith(tuple("=+-@\t")) or re.fullmatch(r"[-+][\d.]*", cell)


def test_csv_keeps_columns_of_the_same_name():
    table = build_table("statistic")
    assert list(build_table_columns(table))[-2:] == ["statistic", "statistic (2)"]


@pytest.mark.slow
@require_programs("pdflatex", "pdftotext")
@settings(max_examples=2)
@given(st.lists(USER_TEXT, min_size=30, max_size=30))
@example(list(filter(str.strip, FRAGMENTS)))
def test_pdflatex_sets_user_text_as_text(tmp_path_factory, texts):
    directory = tmp_path_factory.mktemp("tex")
    tables = (format_table_tex(build_table(f"{text}Z"), "table 1") for text in texts)
    preamble = r"\documentclass{article}\usepackage[T1]{fontenc}\usepackage{lmodern}"
    page = r"\pdfpagewidth=200cm\textwidth=190cm"
    body = "\\clearpage\n".join(tables)
    document = f"{preamble}{page}\\begin{{document}}\n{body}\\end{{document}}"
    (directory / "a.tex").write_text(document, "utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=batchmode", "-no-shell-escape", "a.tex"]
    subprocess.run(command, cwd=directory, check=True, capture_output=True)
    output = subprocess.check_output(["pdftotext", "-raw", "a.pdf", "-"], cwd=directory)
    for text, page_text in zip(texts, output.decode().split("\f"), strict=False):
        expected = "".join(f"{text}Z".split())
        assert "".join(page_text.replace("’", "'").split()).count(expected) == 9


def test_methods_state_shared_sentences_once():
    report = format_report([], [], ["A.\nShared.\nOwn.\n", "A.\nShared.\n"])
    assert report.endswith("A.\nOwn.\n\nA.\n\nThe following holds for every analysis.\nShared.\n")


def test_users_own_report_is_never_replaced(project):
    project.write_file("results/report.md", "Mine")
    with pytest.raises(KdelibError, match=r"report\.md: kdelib did not write this"):
        project.build_results()
    assert project.read_results() == {"report.md": b"Mine"}


@pytest.mark.slow
@require_programs("pandoc")
def test_documented_command_makes_word_and_html(project):
    assert PANDOC_COMMAND in (Path(__file__).parents[2] / "docs/manuscript.md").read_text("utf-8")
    project.write_config(**CONFIG)
    project.run_snakemake()
    assert project.job_counts["table"] == 1
    subprocess.run([*PANDOC_COMMAND.split(), "--fail-if-warnings"], check=True)
    with zipfile.ZipFile("report.docx") as document:
        images = [document.read(name) for name in document.namelist() if "media/" in name]
        markup = document.read("word/document.xml").decode()
    assert images == [project.read_results()["wait time/figures/density.png"]]
    assert markup.count("<w:tbl>") == 1
    text = re.sub("<.*?>", "", markup)
    for fragment in (
        "Table 1. Eruptions",
        "Figure 1. All 272 waits ≥ 0 of @me.",
        "duration/figures/density.pdf. To show it here, add png",
        "Figure 2. Only a PDF.",
        "(Woodruff 1952)",
        "Confidence Intervals for Medians",
    ):
        assert fragment in text
    command = PANDOC_COMMAND.replace(".docx", ".html").split()
    subprocess.run([*command, "--self-contained"], check=True)
    assert Path("report.html").read_text("utf-8").count("data:image/png") == 1


@pytest.mark.slow
@require_programs("pandoc", "pdflatex", "pdftotext", "kpsewhich")
def test_documented_command_makes_pdf(project):
    if subprocess.run(["kpsewhich", "caption.sty"], capture_output=True).returncode:
        pytest.skip("needs the LaTeX packages that pandoc uses")
    project.build_results(**CONFIG)
    subprocess.run(PANDOC_COMMAND.replace(".docx", ".pdf").split(), check=True)
    text = subprocess.check_output(["pdftotext", "report.pdf", "-"]).decode()
    assert "Figure 1. All 272 waits ≥ 0 of @me." in text
    assert text.count("Table 1") == 1
