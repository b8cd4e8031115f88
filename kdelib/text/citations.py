"""Citing values by name from a caption, Quarto, pandoc or LaTeX, and the BibTeX bibliography."""

import re
from collections.abc import Iterable, Mapping
from importlib.resources import files

from kdelib.errors import KdelibError, suggest_names
from kdelib.text.formatting import escape_markdown, escape_tex

PLACEHOLDER_PATTERN = re.compile(r"\{(\{[^{}]*\})\}(?<!>\}\})|\{ ?([^{}\s]+) ?\}")
"""Matches `{name}`, or `{{text}}`, which escapes `{text}` unless it is a Quarto shortcode."""
NUMBER_PATTERN = re.compile(r"(p [<=] |<)?-?\d[\d.,\xa0]*(e[-+]\d+)?%?")
GENERATED_FILE_NOTICE = "Written by kdelib, and replaced by each run."
# \kdevalue is fully expandable, so it works in captions, headings and math.
TEX_MACROS = r"""\def\kdevalue#1{\ifcsname kdelib/\detokenize{#1}\endcsname
  \csname kdelib/\detokenize{#1}\expandafter\endcsname\else
  \PackageError{kdelib}{values.tex has no value named \detokenize{#1}}{values.yml lists them.}\fi}%
\def\kdelibdefine#1{\expandafter\def\csname kdelib/\detokenize{#1}\endcsname}%
"""


def has_placeholders(text: str) -> bool:
    """Return whether `text` has anything for `fill_placeholders` to replace."""
    return PLACEHOLDER_PATTERN.search(text) is not None


def fill_placeholders(text: str, values: Mapping[str, str]) -> str:
    """Replace each `{name}` in `text` from `values`. Raise KdelibError for an unknown name."""

    def substitute_match(match: re.Match[str]) -> str:
        escaped_text, name = match.groups()
        if name and name not in values:
            raise KdelibError(
                f"the caption cites {{{name}}}, and no value has that name. For braces that are "
                f"only text, write {{{{{name}}}}}. {suggest_names(name, values)}"
            )
        return escaped_text or values[name]

    return PLACEHOLDER_PATTERN.sub(substitute_match, text)


def format_values_yaml(values: Mapping[str, str]) -> str:
    """Return the content of values.yml, whose `values` Quarto and pandoc read as Markdown."""
    lines = [f"# {GENERATED_FILE_NOTICE} In Quarto: {{{{< meta NAME >}}}}"]
    for name, text in values.items():
        # Quotes keep 1.50 and `no` as strings.
        key = name if "-" in name and name[0].isalpha() else f"'{name}'"
        escaped_text = escape_markdown(text).replace("'", "''")
        lines.append(f"{key}: '{escaped_text}'")
    return "\n".join(lines) + "\n"


def format_values_tex(values: Mapping[str, str]) -> str:
    r"""Return the content of values.tex, which defines `\kdevalue{name}` for each of `values`."""
    definitions = "".join(
        f"\\kdelibdefine{{{name}}}{{{_format_tex_value(text)}}}%\n" for name, text in values.items()
    )
    return f"% {GENERATED_FILE_NOTICE} In LaTeX: \\kdevalue{{NAME}}\n{TEX_MACROS}{definitions}"


def _format_tex_value(text: str) -> str:
    """Escape `text`. In text and math mode alike, a number has a true minus and unspaced commas."""
    if not NUMBER_PATTERN.fullmatch(text):
        return escape_tex(text)
    text = re.sub("^<", "{<}", text)
    text = re.sub(r"e\+?(-?)0*(\d+)", r"\\times10^{\1\2}", text)
    for character, tex in ((",", "{,}"), ("\xa0", r"\,"), ("%", r"\%")):
        text = text.replace(character, tex)
    return rf"\ensuremath{{{text}}}" if re.search(r"[-<=^]", text) else text


def load_bibtex_entries() -> dict[str, str]:
    """Return the entries of the packaged references.bib, by citation key."""
    text = files(__package__).joinpath("references.bib").read_text("utf-8")
    return {match[1]: match[0] for match in re.finditer(r"(?ms)^@\w+\{(\w+),.*?^\}\n", text)}


def build_bibliography(citation_keys: Iterable[str]) -> str:
    """Return the BibTeX entries of `citation_keys`, sorted by key and without duplicates."""
    entries = load_bibtex_entries()
    return "\n".join(entries[key] for key in sorted(set(citation_keys)))
