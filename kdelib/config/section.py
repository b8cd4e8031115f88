"""The base model of all config sections, the stages of their keys, and errors with a key path."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum, auto
from functools import cache
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, model_validator

from kdelib.errors import KdelibError, suggest_names

REQUIRED_KEY_MESSAGE = "this key is required, and missing or empty."
TOGGLE_KEYS = ("band", "compare")
"""An empty value enables the feature of these keys. For any other key it means the default."""

T = TypeVar("T")


class Stage(IntEnum):
    """The first stage that a key affects, declared in the `Annotated` type of its field.

    A stage receives the keys of all stages up to it, and is cached by them. A field that declares
    none counts as `CELLS`, so it reruns too much, never too little.
    """

    SOURCE = auto()
    """Locates and opens a file. A DataFrame has no such key."""
    CELLS = auto()
    """Splits a table into cells. Analyses that agree up to here share one pass over a file."""
    ROWS = auto()
    """Selects and groups rows. Analyses that agree up to here have the same groups."""
    COLUMNS = auto()
    """Parses the other columns. Analyses that agree up to here share one column table."""
    SAMPLES = auto()
    """Builds and orders the groups' samples."""
    DENSITY = auto()
    COMPARISON = auto()
    DISPLAY = auto()
    """Changes text and colours, and no number."""
    PLAN = auto()
    """Is used up before any job runs."""


class ConfigKeyError(KdelibError):
    """An error in the key at `path`, which is relative to the section that raises it."""

    def __init__(self, message: str, *path: str | int) -> None:
        super().__init__(message)
        self.path = path


@contextmanager
def add_key_path(*path: str | int) -> Iterator[None]:
    """Prepend `path` to the key path of any KdelibError raised in the block."""
    try:
        yield
    except KdelibError as error:
        raise ConfigKeyError(str(error), *path, *getattr(error, "path", ())) from None


class ConfigSection(BaseModel):
    """An immutable model that rejects unknown keys and treats empty values as unset."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        coerce_numbers_to_str=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _normalize_keys(cls, raw_section: Any) -> Any:
        if not isinstance(raw_section, dict):
            return {} if raw_section == "" else raw_section
        for key in raw_section:
            if re.search("[@=]", str(key)):  # the rest of a URL, which may contain a secret
                raise KdelibError("a URL between { } must be in quotes.")
            if key not in cls.model_fields:
                # Between braces, YAML parses 0,5 as the value 0 and then the key 5.
                hint = "Write numbers with a decimal point. " if str(key).isdecimal() else ""
                suggestion = suggest_names(key, cls.model_fields)
                raise ConfigKeyError(f"unknown key. {hint}{suggestion}", str(key))
        return {
            key: _convert_to_builtin(value)
            for key, value in raw_section.items()
            if not cls._is_unset(key, value)
        }

    @classmethod
    def get_declarations(cls, declaration_type: type[T]) -> dict[str, T]:
        """Return, by key, the instance of `declaration_type` in each field's `Annotated` type."""
        metadata = _list_metadata(cls)
        return {key: item for key, item in metadata if isinstance(item, declaration_type)}

    def restrict_to_stage(self, stage: Stage) -> Self:
        """Return a copy in which the keys of later stages than `stage` are reset, at any depth."""
        stages = self.get_declarations(Stage)
        update = {
            key: _restrict_value(getattr(self, key), stage)
            if stages.get(key, Stage.CELLS) <= stage
            else field.default
            for key, field in type(self).model_fields.items()
        }
        return self.model_copy(
            update={key: value for key, value in update.items() if value is not getattr(self, key)}
        )

    @classmethod
    def _is_unset(cls, key: str, value: object) -> bool:
        if value is None:
            return cls.model_fields[key].default is not None
        return isinstance(value, str) and not value and key not in TOGGLE_KEYS


@cache
def _list_metadata(model: type[BaseModel]) -> list[tuple[str, object]]:
    return [(key, item) for key, field in model.model_fields.items() for item in field.metadata]


def _restrict_value(value: Any, stage: Stage) -> Any:
    """Restrict a section, or those in a mapping. One that is left with only defaults is dropped."""
    if isinstance(value, ConfigSection):
        return value.restrict_to_stage(stage)
    if not isinstance(value, dict):
        return value
    items = {key: _restrict_value(item, stage) for key, item in value.items()}
    return {
        key: item
        for key, item in items.items()
        if not isinstance(item, ConfigSection) or item.model_dump(exclude_defaults=True)
    }


def _convert_to_builtin(value: Any) -> Any:
    """Convert the NumPy arrays and scalars that the Python API may pass."""
    return value.tolist() if hasattr(value, "tolist") else value
