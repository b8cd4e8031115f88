import subprocess

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from programs import require_programs

from kdelib import KdelibError
from kdelib.text.citations import (
    fill_placeholders,
    format_values_tex,
    format_values_yaml,
    has_placeholders,
)
from kdelib.text.formatting import escape_markdown

SPECIAL_CHARACTERS = r"\input{x} 5% $a$ & #1 _b_ *c* <i> [d](e) @f x^2 a--b {{< meta n >}} it's"
VALUES = {
    "n": "1.50",
    "a-q1": "-12,345.6",
    "東京-p": "<0.001",
    "2020-name": SPECIAL_CHARACTERS,
    "no": "no",
}


def test_placeholders_are_filled():
    text = "{n} of {東京-p}, { a-q1 }; {{n}}, {a, b} and {{< meta n >}}"
    assert (
        fill_placeholders(text, VALUES)
        == "1.50 of <0.001, -12,345.6; {n}, {a, b} and {{< meta n >}}"
    )
    assert fill_placeholders("{a}", {"a": "{b}", "b": "1"}) == "{b}"
    assert [has_placeholders(fragment) for fragment in ("{n}", "{{n}}", "n {a, b}")] == [
        True,
        True,
        False,
    ]


def test_an_unknown_name_is_an_error():
    with pytest.raises(KdelibError, match=r"cites \{a\.q1\}.*Did you mean 'a-q1'"):
        fill_placeholders("{a.q1}", VALUES)


def test_yaml_keeps_every_value_as_text():
    parsed = yaml.safe_load(format_values_yaml(VALUES))
    assert list(parsed) == list(VALUES)
    assert (parsed["n"], parsed["no"], parsed["東京-p"]) == ("1.50", "no", r"\<0.001")
    assert r"\{[]{}\{\< meta n \>\}[]{}\}" in parsed["2020-name"]


@given(st.text())
def test_any_text_makes_valid_yaml_and_one_line_of_tex(text):
    assert yaml.safe_load(format_values_yaml({"a-name": text})) == {"a-name": escape_markdown(text)}
    assert (
        len(format_values_tex({"a-name": text}).splitlines())
        == len(format_values_tex({}).splitlines()) + 1
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("36,2%", r"36{,}2\%"),
        ("12\xa0345", r"12\,345"),
        ("-1.5e-07", r"\ensuremath{-1.5\times10^{-7}}"),
        ("p < 0.001", r"\ensuremath{p < 0.001}"),
        ("2020-01-02", "2020-01-02"),
        (r"\def\x{} a_b", r"\textbackslash{}def\textbackslash{}x\{\} a\_b"),
    ],
)
def test_values_are_escaped_for_tex(text, expected):
    assert format_values_tex({"a": text}).endswith(rf"\kdelibdefine{{a}}{{{expected}}}%" + "\n")


@require_programs("pandoc")
@pytest.mark.parametrize(
    "text", [SPECIAL_CHARACTERS.replace("'", ""), "1. a", "- a", "# a", "a &amp; b~c~"]
)
def test_pandoc_reads_values_as_literal_text(tmp_path, text):
    (tmp_path / "values.yml").write_text(format_values_yaml({"a-name": text}), "utf-8")
    (tmp_path / "template.txt").write_text("$a-name$")
    command = "pandoc --metadata-file values.yml --template template.txt -t plain --wrap none"
    process = subprocess.run(
        command.split(), cwd=tmp_path, input="", capture_output=True, text=True
    )
    assert process.stdout.strip() == text


def run_pdflatex(directory, body):
    (directory / "values.tex").write_text(format_values_tex(VALUES), "utf-8")
    preamble = r"\documentclass{article}\input{values}\pdfpagewidth=60cm\textwidth=50cm"
    (directory / "a.tex").write_text(
        rf"{preamble}\begin{{document}}{body}\end{{document}}", "utf-8"
    )
    command = ["pdflatex", "-interaction=batchmode", "a.tex"]
    return subprocess.run(command, cwd=directory, capture_output=True).returncode


@require_programs("pdflatex", "pdftotext")
def test_latex_prints_values_and_stops_at_an_unknown_name(tmp_path):
    body = r"\tableofcontents\section{\kdevalue{東京-p}}$\kdevalue{a-q1}$\par\kdevalue{2020-name}"
    assert run_pdflatex(tmp_path, body) == 0
    text = subprocess.check_output(["pdftotext", "a.pdf", "-"], cwd=tmp_path, encoding="utf-8")
    assert all(
        fragment in text for fragment in ("<0.001", "−12,345.6", r"\input{x} 5% $a$ & #1", "a--b")
    )
    assert run_pdflatex(tmp_path, r"\kdevalue{a_typo}") != 0
    assert "no value named a_typo" in (tmp_path / "a.log").read_text("latin-1")
