"""Parse localised numbers, with decimal marks, thousands separators and units."""

import re
from collections.abc import Iterable

from kdelib.config.data import LIMIT_PREFIX
from kdelib.core.designs.kaplan_meier import ABOVE, BELOW
from kdelib.core.samples.observations import MAX_EXACT_INTEGER, describe_integer_overflow
from kdelib.errors import AmbiguousValueError, KdelibError, quote_value

MISSING_MARKERS = ("", "NA", "N/A", "#N/A", "<NA>", "NaN", "NaT", "null", "None", ".")
NO_UNIT = ("", "")

# C's printf signs a NaN, and Stata and SAS write their extended missing values as .a to .z.
_MISSING_MARKER = re.compile(
    "|".join([*map(re.escape, MISSING_MARKERS), "[-+]nan", r"\.[a-z_]"]), re.IGNORECASE
)
# Only the width is normalised: NFKC would turn 10² into 102.
_ASCII_TRANSLATION = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {0x2212: ord("-")}
_FLOAT_LITERAL = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_GROUPED_NUMBER = re.compile(
    r"[-+]?[1-9]\d{0,2}([., '’\xa0\u2009\u202f])\d{3}(?:\1\d{3})*([.,]\d+)?"
)
_AMBIGUOUS_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_NUMBER_WITH_MARK = re.compile(r"[-+]?[\d.,'’\s]*([.,])\d+([eE][-+]?\d+)?")
_CURRENCY_SYMBOLS = "$¢£¥฿₠-₿￠￡￥￦"
_NUMBER_WITH_UNIT = re.compile(
    rf"([-+]?)([A-Z]{{0,3}}[{_CURRENCY_SYMBOLS}]\s*|[A-Z]{{3}}\s+|)"
    r"([-+]?[.,]?\d(?:[\d.,'’\s]*\d)?(?:[eE][-+]?\d+)?)"
    rf"(\s*(?:[%‰°℃℉{_CURRENCY_SYMBOLS}]|(?![²³¹⁰-₟¼-¾⅐-⅞])[^\W\d_])[^\d\s]*|)"
)
_LIMIT = re.compile(LIMIT_PREFIX + r"(\W?\s?[-+.,]?\d.*)")
_CENSORING_CODE = re.compile(
    r"(?i)[<>≤≥].*|.*[<>]|[\d.,]+\+|n\.?[dq]\.?|[lu]?lo[dq]|[ab]l?[dq]l?|mdl|tntc|oor|undetermined"
    r"|over(flow)?|ovrflw|under(flow)?|sat(urated)?|(below|above|over|under|out of)\b.*"
    r"|(not|non|un)[ -]?detect(ed|able)?"
)


def normalize_text(text: str) -> str:
    """Strip `text`, and convert its full-width characters and minus signs to ASCII."""
    return (text if text.isascii() else text.translate(_ASCII_TRANSLATION)).strip()


def is_missing(text: str) -> bool:
    """Return whether `text` is a standard marker of a missing value, such as NA."""
    return bool(_MISSING_MARKER.fullmatch(normalize_text(text)))


def is_numeric(text: str) -> bool:
    """Return whether `text` has the form of a unitless number with either decimal mark."""
    text = normalize_text(text)
    return bool(_FLOAT_LITERAL.fullmatch(text) or _NUMBER_WITH_MARK.fullmatch(text))


def parse_float_literal(text: str) -> float | None:
    """Parse `text` if it is a literal such as -1.5e3; otherwise return None."""
    return float(text) if _FLOAT_LITERAL.fullmatch(text) else None


def infer_decimal_mark(texts: Iterable[str]) -> str | None:
    """Return the decimal mark of the first unambiguous number in `texts`, or None."""
    for text in map(normalize_text, texts):
        match = _NUMBER_WITH_MARK.fullmatch(text)
        if match and text.count(match[1]) == 1 and not _AMBIGUOUS_NUMBER.fullmatch(text):
            return match[1]
    return None


def split_unit(text: str) -> tuple[str, tuple[str, str]] | None:
    """Split `text` into its signed digits and its unit (prefix, suffix); None if not a number."""
    if _FLOAT_LITERAL.fullmatch(text):
        return text, NO_UNIT
    match = _NUMBER_WITH_UNIT.fullmatch(text)
    if not match:
        return None
    sign, prefix, digits, suffix = match.groups()
    return sign + digits, (prefix, suffix)


def format_unit(unit: tuple[str, str]) -> str:
    """Join the prefix and suffix of `unit`, with whitespace collapsed."""
    return " ".join(" ".join(unit).split())


def split_limit(text: str) -> tuple[int, str]:
    """Split a censored cell such as `<0.5` into its side and its limit. Other text has side 0."""
    match = _LIMIT.fullmatch(text)
    if not match:
        return 0, text
    return BELOW if match[1] in "<≤" else ABOVE, match[2]


def build_invalid_number_error(text: str) -> KdelibError:
    """Build the error for `text`, which is a censored value or not a finite number."""
    if _LIMIT.fullmatch(text):
        return KdelibError(
            f"{quote_value(text)} is a censored value, which only data.column accepts. A weight, "
            "a derived column and a comparison in data.where need exact numbers."
        )
    if _CENSORING_CODE.fullmatch(text):
        is_above = re.search(r"(?i)[>≥+]|^(ov|a|ul|sat|tntc|undetermined)", text)
        limit = ">65000" if is_above else "<0.5"
        return KdelibError(
            f"{quote_value(text)} looks like a censored value, beyond what could be measured. "
            "Give its limit in data.censored_codes, such as "
            f'{{{quote_value(text)}: "{limit}"}}. Without such rows the curve would be biased.'
        )
    return KdelibError(
        f"{quote_value(text)} is not a finite number. Correct it, list it in data.missing, "
        "or leave its row out with data.where."
    )


class NumberParser:
    """Parses one table's numbers. `decimal_mark` is None until the config or a value sets it."""

    def __init__(self, configured_mark: str | None, default_mark: str | None) -> None:
        self.decimal_mark = configured_mark
        self._is_mark_configured = configured_mark is not None
        self._default_mark = default_mark

    def parse(self, text: str) -> float:
        """Parse `text`, which has no unit. An ambiguous value raises `AmbiguousValueError`."""
        literal = text if self.decimal_mark == "." else self._normalize_decimal_mark(text)
        if not _FLOAT_LITERAL.fullmatch(literal):
            literal = self._remove_thousands_separators(text)
        number = float(literal)
        if abs(number) >= MAX_EXACT_INTEGER and literal.lstrip("+-").isdecimal():
            raise KdelibError(describe_integer_overflow(text))
        return number

    def _normalize_decimal_mark(self, text: str) -> str:
        """Return `text` with a decimal point, or "" if it has a mark other than the decimal one."""
        if self.decimal_mark is None:
            self.decimal_mark = infer_decimal_mark([text])
        if self.decimal_mark is None and self._default_mark and text.count(self._default_mark) == 1:
            self.decimal_mark = self._default_mark
        if ("." in text and self.decimal_mark != ".") or ("," in text and self.decimal_mark != ","):
            return ""
        return text.replace(",", ".")

    def _remove_thousands_separators(self, text: str) -> str:
        mark = self.decimal_mark
        is_ambiguous = bool(_AMBIGUOUS_NUMBER.fullmatch(text))
        if match := _GROUPED_NUMBER.fullmatch(text):
            separator, fraction = match.groups("")
            is_certain = self._is_mark_configured or not is_ambiguous
            if is_certain and separator != mark and fraction[:1] in ("", mark):
                return text.replace(separator, "").replace(",", ".")
        if is_ambiguous:
            error_type = KdelibError if mark else AmbiguousValueError
            raise error_type(
                f"{quote_value(text)} could have a decimal mark or a thousands mark. "
                "Set data.decimal to '.' or ','."
            )
        if mark and _NUMBER_WITH_MARK.fullmatch(text):
            raise KdelibError(
                f"{quote_value(text)} is not a number with the decimal mark {mark!r}. "
                "Correct it, or set data.decimal."
            )
        raise build_invalid_number_error(text)
