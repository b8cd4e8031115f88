"""Phrase substitution and number localization for the text in a figure."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from kdelib.text.formatting import format_percentage

SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
TYPOGRAPHIC_CHARACTERS = "−×" + "-0123456789".translate(SUPERSCRIPTS)


@dataclass(frozen=True)
class Translator:
    """Applies the config's `words` (as `replacements`) and `decimal_mark` to English text."""

    replacements: Mapping[str, str] = field(default_factory=dict)
    decimal_mark: str = "."
    missing_characters: frozenset[str] = frozenset()
    """The `TYPOGRAPHIC_CHARACTERS` that the font has no glyph for."""

    def translate(self, phrase: str, **values: object) -> str:
        """Translate `phrase`, and fill each `{name}` from `values` without translating those."""

        def substitute_match(match: re.Match[str]) -> str:
            return str(values[match[1]]) if match[1] else self._get_replacement(match[0])

        terms = sorted(filter(None, self.replacements), key=len, reverse=True)
        patterns = [r"\{(\w+)\}", *(rf"(?<!\w){re.escape(term)}(?!\w)" for term in terms)]
        return re.sub("|".join(patterns), substitute_match, phrase, flags=re.IGNORECASE)

    def translate_name(self, text: str) -> str:
        """Translate a name from the data, only as a whole. A code such as AT is not "at"."""
        return self.replacements.get(text, text) if text.isupper() else self._get_replacement(text)

    def _get_replacement(self, text: str) -> str:
        """Look up `text`, preferring an exact match to a case-insensitive one."""
        matches = (new for old, new in self.replacements.items() if old.lower() == text.lower())
        return self.replacements.get(text, next(matches, text))

    @property
    def minus_sign(self) -> str:
        """The typographic minus sign, or a hyphen if the font has none."""
        return "-" if "−" in self.missing_characters else "−"

    def localize_number(self, text: str) -> str:
        """Convert the Python-formatted number `text` to its printed form, such as −1.5 or 2×10⁶."""
        if self.decimal_mark == ",":
            text = text.translate(str.maketrans(".,", ",."))
        if match := re.fullmatch(r"(-?)([\d.,]+)e([-+]?\d+)", text):
            sign, mantissa, exponent = match.groups()
            exponent = str(int(exponent))
            if self.missing_characters & set(TYPOGRAPHIC_CHARACTERS):
                text = f"{sign}{mantissa}e{exponent}"
            else:
                factor = "" if mantissa == "1" else f"{mantissa}×"
                text = f"{sign}{factor}10{exponent.translate(SUPERSCRIPTS)}"
        return text.replace("-", self.minus_sign)

    def format_percent(self, fraction: float) -> str:
        """Format `fraction`, in [0, 1], as a localized percentage."""
        return self.translate("{share}%", share=self.localize_number(format_percentage(fraction)))
