"""The `data` and `groups` sections: which rows and columns to smooth, and how groups are shown."""

import operator
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import UTC, datetime
from difflib import get_close_matches
from enum import Enum, auto
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, WithJsonSchema

from kdelib.config import fields
from kdelib.config.expressions import (
    BandsConfig,
    Definition,
    DerivedColumnSpec,
    parse_derived_column,
)
from kdelib.config.fields import allow_single, require_choice
from kdelib.config.section import ConfigKeyError, ConfigSection, Stage, add_key_path
from kdelib.core.designs.identifiers import validate_design_options
from kdelib.core.samples.observations import WEIGHT_TYPES
from kdelib.core.scales import TRANSFORMS, Scale
from kdelib.core.validation import parse_bounds
from kdelib.errors import KdelibError, Limit, get_registry_entry, quote_value, suggest_names
from kdelib.labels import BLANK_LABEL, format_label

STACKED_COLUMN = "column"
"""The virtual grouping column that holds the column names when `data.column` is a list."""
GROUP_ORDERS = {name: name for name in ("name", "file", "median")}
MAX_HEADER_ROWS = 10
SERIAL_DATE_FORMAT = "excel"
"""The `date_format` of a spreadsheet's day numbers, such as 43861 for 31 January 2020."""
COMPARISON_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "above": operator.gt,
    "below": operator.lt,
    "at_least": operator.ge,
    "at_most": operator.le,
}
LIMIT_PREFIX = r"([<≤>≥])=?\s*"
"""Starts a censored cell, such as `<0.5`."""
ISO_DATE_PATTERN = re.compile(r"\d{4}-\d\d-\d\d")


class ColumnType(Enum):
    """How to read the column that a key of `data` names. The key is the column's role.

    Declare it in the `Annotated` type of the field, whose value is a name or has a `column`.
    """

    NUMBER = auto()
    GROUP = auto()
    """Categories that split the rows, at most `Limit.GROUPS` in the selected rows."""
    CATEGORY = auto()
    """Any number of categories, such as identifiers."""


def _parse_condition(raw_condition: object) -> dict[str, Any]:
    """Map `is` and `not` to lists of labels (None for a blank), and comparisons to their text."""
    if not isinstance(raw_condition, Mapping):
        return {"is": _parse_condition_values(raw_condition)}
    if not raw_condition:
        raise KdelibError("give a value, a list of values, or a key such as not or above.")
    condition: dict[str, Any] = {}
    for key, operand in raw_condition.items():
        if key not in ("is", "not", *COMPARISON_OPERATORS):
            suggestion = suggest_names(key, ["not", *COMPARISON_OPERATORS])
            raise ConfigKeyError(f"unknown key. {suggestion}", str(key))
        with add_key_path(key):
            if key in COMPARISON_OPERATORS:
                condition[key] = fields.parse_threshold(operand)
            else:
                condition[key] = _parse_condition_values(operand)
    return condition


def _parse_condition_values(operand: Any) -> list[str | None]:
    is_list = isinstance(operand, Iterable) and not isinstance(operand, str | bytes | Mapping)
    values = list(operand) if is_list else [operand]
    if not values or any(isinstance(value, Mapping | list) for value in values):
        raise KdelibError(
            f"{quote_value(operand)} is not allowed. Give a value, or a list of values."
        )
    labels = [format_label(value) or None for value in values]
    return sorted(labels, key=str) if isinstance(operand, set | frozenset) else labels


_VALUE_SCHEMA = {"type": ["string", "number", "boolean", "null"]}
_VALUES_SCHEMA = {"anyOf": [_VALUE_SCHEMA, {"type": "array", "items": _VALUE_SCHEMA}]}
_OPERATORS_SCHEMA = {
    "type": "object",
    "properties": {
        "is": _VALUES_SCHEMA,
        "not": _VALUES_SCHEMA,
        **{key: {"type": ["number", "string"]} for key in COMPARISON_OPERATORS},
    },
    "additionalProperties": False,
}
Condition = Annotated[
    dict[str, Any],
    PlainValidator(_parse_condition),
    WithJsonSchema({"anyOf": [_VALUES_SCHEMA, _OPERATORS_SCHEMA]}),
]
"""One column's entry in `data.where`. It is plain data, and is never evaluated as code."""


def _normalize_bounds(bounds: list[float | None]) -> list[float | None]:
    return [None if abs(bound) == float("inf") else bound for bound in parse_bounds(bounds)]


def _validate_date_format(pattern: str) -> str:
    if pattern == SERIAL_DATE_FORMAT:
        return pattern
    try:
        datetime.strptime(datetime(2000, 1, 2, tzinfo=UTC).strftime(pattern), pattern)
        is_complete = re.search("%[YyGcx]", pattern) or not re.search("%[djmbB]", pattern)
        if "%" in pattern and is_complete:
            return pattern
    except (ValueError, re.error):
        pass
    raise KdelibError(
        f"{quote_value(pattern)} is not a pattern for a complete date or a time. Write one such as "
        "'%d/%m/%Y', '%m/%d/%y %H:%M' or '%H%M', in quotes."
    )


def _parse_cluster(value: object) -> str | Literal[False] | None:
    if value is None or str(value).lower() == "false":
        return None if value is None else False
    if not isinstance(value, str | int) or str(value).lower() == "true":
        raise KdelibError("give the name of the independent unit's column, or false.")
    return str(value)


def _validate_censoring_limit(limit: str) -> str:
    if not re.fullmatch(LIMIT_PREFIX + r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?", limit):
        raise KdelibError(
            f"{quote_value(limit)} is not a limit. Write < or > and a number with a decimal point, "
            'in quotes, such as "<0.5".'
        )
    return limit


def _parse_group_order(order: Any) -> str | list[str]:
    if isinstance(order, str) or not isinstance(order, Iterable):
        return get_registry_entry("kind of order", order, GROUP_ORDERS)
    names = [format_label(value) or BLANK_LABEL for value in order]
    if len(set(names)) < len(names):
        raise KdelibError("a value is listed twice. Keep one.")
    return names


ColumnValue = Annotated[
    str,
    BeforeValidator(lambda value: value if isinstance(value, dict | list) else format_label(value)),
    WithJsonSchema({"type": ["string", "number", "boolean"]}),
]
"""A value of a column. The Python API may pass it as a number or a date."""
CensoringLimit = Annotated[fields.Text, AfterValidator(_validate_censoring_limit)]
ClusterColumn = Annotated[
    str | Literal[False] | None,
    BeforeValidator(_parse_cluster),
]
GroupOrder = Annotated[
    str | list[str],
    PlainValidator(
        _parse_group_order,
        json_schema_input_type=Annotated[str, WithJsonSchema({"enum": list(GROUP_ORDERS)})]
        | list[ColumnValue],
    ),
]


class CensoredConfig(ConfigSection):
    """The rows whose value is only a limit, as a column of statuses marks them."""

    column: fields.Text
    """Required. The column of statuses."""
    values: Annotated[list[ColumnValue], Field(min_length=1), allow_single(ColumnValue)]
    """Required. The statuses that mean censored, such as `0` or `alive`."""
    side: Literal["right", "left"] = "right"
    """`right` if the true value is above the recorded one, and `left` if it is below."""


class DataConfig(ConfigSection):
    """The source, the columns to read from it, and the scale of the variable."""

    source: Annotated[fields.Sources, Stage.SOURCE] = Field(default="", repr=False)
    """Required. `geyser`, a path, a pattern, a Parquet directory, an http(s) URL or
    `seaborn:NAME`; or a list of these. Rows are stacked, and the column `file` holds each file's
    stem."""
    derived_columns: Annotated[dict[fields.Text, Definition], Stage.ROWS] = {}
    """Name → an expression such as `length / width` or `minutes(end - start)`, or bands. It can be
    used wherever a column is."""
    column: Annotated[fields.ColumnNames, Stage.COLUMNS] = ""
    """Required. The column that holds the values, or columns of one quantity, as a list or a
    pattern such as `b_*`. Their names are the groups, or the `by` if `group` is taken."""
    where: Annotated[dict[ColumnValue, Condition], Stage.ROWS] = {}
    """Column → a value, a list, `{not: …}`, or any of `above`, `below`, `at_least` and `at_most`.
    `null` is a blank or NA cell. All must hold."""
    missing: Annotated[
        Annotated[list[ColumnValue], allow_single(ColumnValue)] | None, Stage.ROWS
    ] = None
    """Additional values that mean missing, such as `[-999, "?"]`. `[]` says that there are none."""
    label: Annotated[fields.Text | None, Stage.DISPLAY] = None
    """The axis label; by default the column's label or name."""
    sha256: Annotated[fields.Sha256 | None, Stage.PLAN] = None
    """The run stops if the source's bytes differ."""
    format: Annotated[fields.LowercaseText | None, Stage.SOURCE] = None
    """`csv`, `csv.gz`, `xlsx`, `xls`, `ods`, `parquet`, `dta`, `sav`, `por`, `sas7bdat`, `xpt` or
    `rds`; by default detected from the file's first bytes or its extension."""
    sheet: Annotated[fields.Text | None, Stage.SOURCE] = None
    """The name of a workbook's sheet; by default the one that has the column."""
    header_rows: Annotated[Annotated[int, Field(ge=1, le=MAX_HEADER_ROWS)] | None, Stage.SOURCE] = (
        None
    )
    """The number of rows in the header; by default 1. A column is named by any of its header
    cells, or by several joined with a space."""
    replicates: Annotated[bool | None, Stage.SOURCE] = None
    """Whether columns under one name, or unnamed ones to the right of it, are pooled. By default
    they are if a merged cell spans them."""
    hidden_rows: Annotated[Literal["include", "exclude"] | None, Stage.SOURCE] = None
    """Required if the sheet has hidden or filtered rows."""
    skip_rows: Annotated[list[Annotated[int, Field(ge=1)]], allow_single(int), Stage.SOURCE] = []
    """The numbers of the rows of a text file or a sheet that are not part of the table."""
    summary_rows: Annotated[Literal["include", "exclude"] | None, Stage.ROWS] = None
    """Whether rows such as `Total` and `Mean` are data. By default their values decide."""
    row_names: Annotated[bool | None, Stage.SOURCE] = None
    """Whether each row of a text file starts with a name that has no header cell, as R writes it;
    by default detected."""
    separator: Annotated[fields.Separator | None, Stage.SOURCE] = None
    """One character, `tab` or `space`; by default detected from the header."""
    decimal: Annotated[fields.DecimalMark | None, Stage.CELLS] = None
    """The decimal mark; by default detected from the values."""
    encoding: Annotated[fields.Encoding, Stage.SOURCE] = "utf-8"
    """A text file's encoding, such as `cp1252`, `utf-16` or `shift_jis`."""
    date_format: Annotated[
        Annotated[fields.Text, AfterValidator(_validate_date_format)] | None, Stage.ROWS
    ] = None
    """A `strftime` pattern, for dates that are ambiguous or unusual; or `excel`, for a
    spreadsheet's day numbers."""
    weights: Annotated[fields.Text | None, Stage.COLUMNS, ColumnType.NUMBER] = None
    """A column of weights."""
    weight_type: Annotated[
        Annotated[str, require_choice("weight_type", WEIGHT_TYPES)] | None, Stage.SAMPLES
    ] = None
    """Required with `weights`."""
    group: Annotated[fields.Text | None, Stage.ROWS, ColumnType.GROUP] = None
    """A column: each of its values gets a curve of area 1, with its own h."""
    by: Annotated[fields.Text | None, Stage.ROWS, ColumnType.GROUP] = None
    """A second grouping column: a panel for each of its values, with the groups inside."""
    cluster: Annotated[ClusterColumn, Stage.COLUMNS, ColumnType.CATEGORY] = None
    """The column of the independent unit, such as a subject, a school or a sampling unit. A unit
    in two groups makes their comparison paired. `false` states that the rows are independent."""
    strata: Annotated[fields.Text | None, Stage.COLUMNS, ColumnType.CATEGORY] = None
    """The column of a survey's strata. Clusters are nested in them."""
    autocorrelated: Annotated[bool, Stage.SAMPLES] = False
    """Whether each group's rows are a series or MCMC draws, in order."""
    censored: Annotated[CensoredConfig | None, Stage.COLUMNS, ColumnType.CATEGORY] = None
    """Marks rows as censored, such as subjects who left a study before their event."""
    censored_codes: Annotated[dict[ColumnValue, CensoringLimit], Stage.COLUMNS] = {}
    """Cell → its limit, such as `{ND: "<0.5", OVER: ">65000"}`. Cells such as `<0.5` need no
    key."""
    period: Annotated[fields.Period | None, Stage.COLUMNS] = None
    """The period of a circular variable: a number, or for dates and times `day`, `week` or
    `year`."""
    discrete: Annotated[bool | None, Stage.SAMPLES] = None
    """`true` reports each value's share, and smooths nothing. By default `auto` decides."""
    point_masses: Annotated[
        Annotated[list[fields.Coordinate], allow_single(fields.Coordinate)] | None, Stage.SAMPLES
    ] = None
    """Values that are reported as shares and not smoothed. By default `auto` detects them."""
    bounds: Annotated[
        Annotated[list[fields.Bound], AfterValidator(_normalize_bounds)] | None, Stage.SAMPLES
    ] = None
    """`[low, high]` that the variable cannot exceed; either may be `null`."""
    transform: Annotated[
        Annotated[str, require_choice("transform", TRANSFORMS)] | None, Stage.SAMPLES
    ] = None
    """Smooth the natural log, the logit between the bounds, or asinh(x / `cofactor`), which allows
    zeros and negative values. h is in that unit; the table is still per unit of x. `linear` keeps
    `auto` from choosing one."""
    cofactor: Annotated[fields.Cofactor | None, Stage.SAMPLES] = None
    """The asinh scale is nearly linear within this distance of 0; by default chosen from the
    data."""

    @property
    def sources(self) -> list[str]:
        """`source` as a list."""
        return [self.source] if isinstance(self.source, str) else self.source

    @property
    def columns(self) -> list[str]:
        """`column` as a list."""
        return [self.column] if isinstance(self.column, str) else self.column

    @property
    def is_stacked(self) -> bool:
        """Whether `column` is a list, whose names are groups."""
        return not isinstance(self.column, str)

    @property
    def may_be_stacked(self) -> bool:
        """Whether `column` is a list or has a `*`. Only the table tells a pattern from a name."""
        return self.is_stacked or ("*" in self.column and self.column not in self.derived_columns)

    @property
    def numeric_columns(self) -> list[str]:
        """The value columns, followed by the columns of the other numeric roles."""
        return [*self.columns, *self.get_role_columns(ColumnType.NUMBER).values()]

    @property
    def grouping_columns(self) -> tuple[str | None, str | None]:
        """`group` and `by`. For a list of columns, `STACKED_COLUMN` fills the first unset one."""
        if not self.is_stacked or STACKED_COLUMN in (self.group, self.by):
            return self.group, self.by
        return (self.group, STACKED_COLUMN) if self.group else (STACKED_COLUMN, self.by)

    @property
    def has_design(self) -> bool:
        """Whether a key describes rows that are not a simple independent sample."""
        return bool(self.cluster or self.strata or self.autocorrelated)

    @property
    def categorical_columns(self) -> dict[str, str]:
        """Role → name of each column of the table that is read as categories."""
        return self.get_role_columns(ColumnType.GROUP, ColumnType.CATEGORY)

    def parse_derived_columns(self) -> dict[str, DerivedColumnSpec]:
        """Return, by name, the derived columns that the other keys refer to."""
        return {
            name: parse_derived_column(name, self.derived_columns)
            for name in (*self.numeric_columns, *self.categorical_columns.values(), *self.where)
            if name in self.derived_columns
        }

    def get_role_columns(self, *column_types: ColumnType) -> dict[str, str]:
        """Return role → column name for the keys that are set and declare one of `column_types`."""
        virtual_column = (ColumnType.GROUP, STACKED_COLUMN) if self.is_stacked else None
        return {
            role: getattr(value, "column", value)
            for role, column_type in self.get_declarations(ColumnType).items()
            if column_type in column_types
            and (value := getattr(self, role))
            and (column_type, value) != virtual_column
        }

    def validate_consistency(self) -> None:
        """Raise ConfigKeyError for conflicting keys. Call it after inherited keys are merged."""
        if self.group and self.group == self.by:
            raise ConfigKeyError("it is the same column as group. Remove one.", "by")
        if self.by and self.by not in self.grouping_columns:
            raise ConfigKeyError(
                "a list of columns replaces group or by. Remove one of the two, or "
                "give each column its own analysis.",
                "by",
            )
        for name, definition in self.derived_columns.items():
            with add_key_path("derived_columns", name):
                if isinstance(definition, BandsConfig) and name in self.numeric_columns:
                    raise KdelibError(
                        "bands are not numbers. Use them as group or by, or in where."
                    )
                parse_derived_column(name, self.derived_columns)
        with add_key_path("column"):
            Limit.GROUPS.enforce(len(self.columns), "List fewer columns.")
            if len(set(self.columns)) < len(self.columns):
                raise KdelibError("a column is listed twice. Keep one.")
        with add_key_path("autocorrelated" if self.autocorrelated else "strata"):
            validate_design_options(
                bool(self.cluster), bool(self.strata), self.autocorrelated, self.weight_type
            )
        with add_key_path("transform" if self.transform else "bounds"):
            Scale.from_options(self.bounds, self.transform, self.period)
        with add_key_path("cofactor"):
            Scale.from_options(transform=self.transform, cofactor=self.cofactor)

    def inherit_from(self, base: "DataConfig | None") -> "DataConfig":
        """Return `base` updated with this section's keys, or this section if it has a source."""
        if self.source or base is None:
            return self
        overrides = {key: getattr(self, key) for key in self.model_fields_set}
        overrides["derived_columns"] = base.derived_columns | self.derived_columns
        if self.column:
            overrides = {"label": None} | overrides
        if overrides.get("transform", "asinh") != "asinh":
            overrides = {"cofactor": None} | overrides
        return base.model_copy(update=overrides)


class GroupStyle(ConfigSection):
    """The title, order, display names and colours of one grouping column."""

    title: Annotated[fields.Text | None, Stage.DISPLAY] = None
    """The heading of the legend; by default the column's label or name."""
    order: Annotated[GroupOrder | None, Stage.SAMPLES] = None
    """A list of the values that come first, or `name`, `file` or `median`; by default the order
    that the file declares or has."""
    names: Annotated[dict[ColumnValue, fields.Text], Stage.DISPLAY] = {}
    """Value → the text that figures show. Tables keep the values as typed."""
    colors: Annotated[dict[ColumnValue, fields.Color], Stage.DISPLAY] = {}
    """Value → colour."""


def validate_styled_columns(
    styled_columns: Collection[str], data_configs: Iterable[DataConfig]
) -> None:
    """Raise if one of `styled_columns` looks like a typo for an unstyled grouping column."""
    used_columns = {name for data in data_configs for name in data.grouping_columns if name}
    unstyled = {name.casefold(): name for name in sorted(used_columns.difference(styled_columns))}
    for column in styled_columns:
        if column in used_columns:
            continue
        if matches := get_close_matches(column.casefold(), unstyled, n=1, cutoff=0.8):
            message = f"no analysis is grouped by it. Did you mean {unstyled[matches[0]]!r}?"
            raise ConfigKeyError(message, "groups", column)
