"""The types of config fields and their parsers. YAML scalars arrive here as strings."""

import codecs
import math
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date, datetime
from numbers import Real
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, WithJsonSchema

from kdelib.core.bandwidths.selectors import SELECTORS
from kdelib.core.estimators.spec import AUTO
from kdelib.core.kernels import KERNELS
from kdelib.core.scales import PERIODS
from kdelib.core.validation import validate_positive_number
from kdelib.dates import datetime_to_days
from kdelib.errors import MM_PER_INCH, KdelibError, get_registry_entry, quote_value, suggest_names
from kdelib.labels import format_label

MM_PER_UNIT = {"mm": 1.0, "cm": 10.0, "in": MM_PER_INCH}
SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
URL_PATTERN = re.compile("https?://", re.IGNORECASE)
PARTIAL_URL_PATTERN = re.compile(r"://|^(?i:https?):|^[^/\\]+:[^/\\]+@|@[\w.:-]+/.*\?|\?\w+=")
"""Matching text may contain a password or a token, so no message shows it."""
_POSITIVE_NUMBER_SCHEMA = {"type": "number", "exclusiveMinimum": 0}


def require_choice(entry_type: str, names: Iterable[str]) -> BeforeValidator:
    """Return a validator that accepts one of `names`, ignoring case. Errors cite `entry_type`."""
    registry = {name: name for name in names}
    return BeforeValidator(
        lambda name: get_registry_entry(entry_type, name, registry),
        json_schema_input_type=Annotated[str, WithJsonSchema({"enum": list(registry)})],
    )


def allow_boolean(section_type: type) -> BeforeValidator:
    """Return a validator that maps true to a default `section_type`, and false to None."""
    replacements: dict[str, object] = {"true": {}, "false": None, "null": None}
    return BeforeValidator(
        lambda value: replacements.get(str(value).lower(), value),
        json_schema_input_type=section_type | bool | None,
    )


def allow_single(item_type: Any) -> BeforeValidator:
    """Return a validator for a list field that wraps a single `item_type` value in a list."""
    return BeforeValidator(
        lambda value: value if isinstance(value, list | tuple) else [value],
        json_schema_input_type=item_type | list[item_type],
    )


def _require_text_or_list(parse_text: Callable[[str], str]) -> PlainValidator:
    """Unlike `allow_single`, keep a string unwrapped: a list of one has another meaning."""

    def parse_item(value: object) -> str:
        if not isinstance(value, str | Real) or not str(value).strip():
            raise KdelibError("give a name, or a list of names.")
        return parse_text(str(value))

    def parse_field(value: Any) -> str | list[str]:
        is_list = isinstance(value, Iterable) and not isinstance(value, str | dict)
        return list(map(parse_item, value)) if is_list else parse_item(value)

    return PlainValidator(parse_field, json_schema_input_type=str | list[str])


def _require_pattern(pattern: str, description: str) -> AfterValidator:
    def validate_text(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise KdelibError(f"{quote_value(text)} is not allowed. Use {description}.")
        return text

    return AfterValidator(validate_text)


def _coerce_number(value: object) -> object:
    """Convert a numeric string to a number, and return any other `value` unchanged."""
    with suppress(ValueError):
        if isinstance(value, str):
            number = float(re.sub(r"(?i)\.(inf|nan)", r"\1", value))
            return int(number) if number.is_integer() and abs(number) < 1e15 else number
    return value


def _parse_bandwidth(value: object) -> float | str:
    value = _coerce_number(value)
    if not isinstance(value, str):
        return validate_positive_number("bandwidth", value)
    if value.strip().lower() not in SELECTORS:
        raise KdelibError(
            f"{quote_value(value)} is neither a number above 0 nor a selector. "
            + suggest_names(value, SELECTORS)
        )
    return value.strip().lower()


def parse_coordinate(value: object) -> object:
    """Parse a number, a date (to days since 1970) or a time of day (to hours).

    Return any other `value` unchanged.
    """
    value = _coerce_number(value)
    if time_match := re.fullmatch(r"(\d\d?):([0-5]\d)(?::([0-5]\d))?", str(value)):
        return sum(int(part or 0) / 60**index for index, part in enumerate(time_match.groups()))
    if isinstance(value, str | date):
        with suppress(ValueError):
            return datetime_to_days(datetime.fromisoformat(str(value)))
    return value


def parse_threshold(operand: object) -> str:
    """Return the text of `operand`, which must be a finite number, a date or a time."""
    text = format_label(operand)
    threshold = parse_coordinate(text)
    if not isinstance(threshold, int | float) or not math.isfinite(threshold):
        raise KdelibError(
            f"{quote_value(operand)} is not a number, a date such as 2020-01-31 "
            "or a time such as 08:30."
        )
    return text


def _parse_period(value: object) -> float | str:
    value = _coerce_number(value)
    if isinstance(value, str):
        return get_registry_entry("period", value, {name: name for name in PERIODS})
    return validate_positive_number("period", value)


def _parse_length_mm(value: object) -> float:
    match = re.fullmatch(r"(\d+\.?\d*)\s*(mm|cm|in)", str(value).strip().lower())
    length = float(match[1]) * MM_PER_UNIT[match[2]] if match else 0
    if not 20 <= length <= 5000:
        raise KdelibError(
            f"{quote_value(value)} is not a length from 20mm to 5000mm. Write 85mm, 8.5cm or 3.5in."
        )
    return length


def _parse_source(text: str) -> str:
    text = text.strip()
    with suppress(ValueError):  # raised by a port that is not a number
        if URL_PATTERN.match(text):
            url = urlsplit(text)
            if url.port != 0 and "@" not in url.fragment:
                return text
        if not PARTIAL_URL_PATTERN.search(text):
            return text
    raise KdelibError(
        "this is not a valid http(s) URL. Check the scheme, host and port, and percent-encode "
        "any / ? # or @ in a password."
    )


def _normalize_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise KdelibError(
            f"{quote_value(name)} is not a text encoding. "
            "Use one such as utf-8, cp1252 or shift_jis."
        ) from None
    return codecs.lookup(name).name


def _validate_palette(palette: object) -> object:
    """Validate a palette name. The figures package validates a list of colours."""
    if not isinstance(palette, str):
        return palette
    import seaborn

    try:
        seaborn.color_palette(palette)
    except (ValueError, TypeError):
        names = [*seaborn.palettes.SEABORN_PALETTES, "viridis", "Set2", "tab10"]
        raise KdelibError(
            f"{quote_value(palette)} is not a seaborn palette. {suggest_names(palette, names)}"
        ) from None
    return palette


Text = Annotated[str, Field(min_length=1, max_length=1000)]
FiniteFloat = Annotated[float, Field(allow_inf_nan=False)]
Coordinate = Annotated[
    FiniteFloat, BeforeValidator(parse_coordinate, json_schema_input_type=float | str)
]
Bound = Annotated[
    float | None, BeforeValidator(parse_coordinate, json_schema_input_type=float | str | None)
]
Probability = Annotated[float, Field(gt=0, lt=1)]
LowercaseText = Annotated[str, AfterValidator(lambda text: text.strip().lower())]
KernelName = Annotated[str, require_choice("kernel", [AUTO, *KERNELS])]
DecimalMark = Annotated[str, require_choice("decimal mark", ".,")]
Period = Annotated[
    float | str,
    PlainValidator(_parse_period),
    WithJsonSchema({"anyOf": [_POSITIVE_NUMBER_SCHEMA, {"enum": list(PERIODS)}]}),
]
Bandwidth = Annotated[
    float | str,
    PlainValidator(_parse_bandwidth),
    WithJsonSchema({"anyOf": [_POSITIVE_NUMBER_SCHEMA, {"enum": list(SELECTORS)}]}),
]
BandwidthFactor = Annotated[
    float,
    BeforeValidator(lambda value: validate_positive_number("adjust", _coerce_number(value))),
    WithJsonSchema(_POSITIVE_NUMBER_SCHEMA),
]
Cofactor = Annotated[
    float,
    BeforeValidator(lambda value: validate_positive_number("cofactor", _coerce_number(value))),
    WithJsonSchema(_POSITIVE_NUMBER_SCHEMA),
]
Length = Annotated[
    float,
    BeforeValidator(_parse_length_mm),
    WithJsonSchema({"type": "string", "pattern": r"^[0-9.]+ ?(mm|cm|in)$"}),
]
FileName = Annotated[
    str, _require_pattern(r"\w([\w .+-]{0,58}\w)?", "up to 60 letters, digits, spaces and _.+-")
]
DirectoryPath = Annotated[Text, _require_pattern(r"[^{}<>\n\0]+", "a path without { } < or >")]
Sha256 = Annotated[
    str, _require_pattern(r"[0-9a-fA-F]{64}", "64 hexadecimal digits"), AfterValidator(str.lower)
]
Separator = Annotated[
    str,
    AfterValidator(lambda text: SEPARATOR_NAMES.get(text.lower(), text)),
    _require_pattern(r'[^"\r\n]', "one character, or tab or space"),
]
Sources = Annotated[str | list[str], _require_text_or_list(_parse_source)]
ColumnNames = Annotated[str | list[str], _require_text_or_list(str)]
Encoding = Annotated[str, AfterValidator(_normalize_encoding)]
Color = Text
Palette = Annotated[
    Text | Annotated[list[Color], Field(min_length=1)], AfterValidator(_validate_palette)
]
