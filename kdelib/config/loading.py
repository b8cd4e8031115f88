"""Load YAML files and overrides into a validated `Config`, or raise a one-line error."""

import re
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from kdelib.config.fields import PARTIAL_URL_PATTERN
from kdelib.config.section import REQUIRED_KEY_MESSAGE, ConfigKeyError
from kdelib.config.settings import Config
from kdelib.errors import KdelibError, Limit, prefix_errors, quote_value


def load_config(
    paths: Sequence[Path], overrides: Mapping[str, Any], *validators: Callable[[Config], None]
) -> Config:
    """Merge the YAML files at `paths` and then `overrides`, and validate the result.

    `validators` come from higher layers, and check for example which keys a figure kind supports.
    """
    raw_config: dict[str, Any] = {}
    for layer in (*map(read_yaml, paths), overrides):
        raw_config = _merge_recursively(raw_config, layer)
    location = " + ".join(path.name for path in paths) or "config"
    with prefix_errors(location), format_validation_errors(raw_config):
        config = Config.model_validate(raw_config)
        for validator in validators:
            validator(config)
    return config


def _merge_recursively(base: Any, override: Any) -> Any:
    if not (isinstance(base, Mapping) and isinstance(override, Mapping)):
        return override
    merged = {key: _merge_recursively(base.get(key), value) for key, value in override.items()}
    return {**base, **merged}


@contextmanager
def format_validation_errors(raw_config: object) -> Iterator[None]:
    """Re-raise a validation error in `raw_config` as one line that starts with the key path."""
    try:
        yield
    except ValidationError as error:
        raise KdelibError(_format_pydantic_error(error.errors()[0], raw_config)) from None
    except ConfigKeyError as error:
        key_path = _format_key_path(error.path, raw_config)
        raise KdelibError(f"{key_path}: {error}".removeprefix(": ")) from None


def _format_pydantic_error(error: ErrorDetails, raw_config: object) -> str:
    cause = error.get("ctx", {}).get("error")
    path = (*error["loc"], *(cause.path if isinstance(cause, ConfigKeyError) else ()))
    value = error["input"]
    subject = "this" if PARTIAL_URL_PATTERN.search(str(value)) else quote_value(value)
    if isinstance(cause, KdelibError):
        message = str(cause)
    elif error["type"] == "missing":
        message = REQUIRED_KEY_MESSAGE
    elif error["type"] in ("model_type", "dict_type"):
        message = f"{subject} is not allowed. Give keys with their values, as in {{key: value}}."
    else:
        message = f"{subject} is not allowed. {error['msg'].replace('Input should', 'It must')}."
    return f"{_format_key_path(path, raw_config)}: {message}".removeprefix(": ")


def _format_key_path(path: Sequence[str | int], raw_config: Any) -> str:
    """Format `path` as the user wrote it, with 1-based indices: `estimates[2].kernel`."""
    text = ""
    node = raw_config
    for part in path:
        if isinstance(part, str) and part != "[key]":
            text += f".{part}"
            node = node.get(part) if isinstance(node, dict) else None
        elif isinstance(part, int) and isinstance(node, list):
            text += f"[{part + 1}]"
            node = node[part]
    return text.removeprefix(".")


class _StringLoader(yaml.SafeLoader):
    """A loader that resolves only nulls and merge keys, and rejects duplicate keys."""

    yaml_implicit_resolvers: dict[Any, Any] = {}

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen_keys = set()
        for key, _ in node.value:
            if str(key.value) in seen_keys:
                problem = f"the key {quote_value(key.value)} is given twice. Keep one"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen_keys.add(str(key.value))
        return super().construct_mapping(node, deep)


_StringLoader.add_implicit_resolver(
    "tag:yaml.org,2002:null", re.compile("(~|null|Null|NULL)$"), "~nN"
)
_StringLoader.add_implicit_resolver("tag:yaml.org,2002:merge", re.compile("<<$"), "<")


def read_yaml(path: Path) -> dict[str, Any]:
    """Read the mapping at `path`. `no`, `010` and `1e-3` stay strings until a field parses them."""
    try:
        Limit.CONFIG_BYTES.enforce(path.stat().st_size, "Check that it is the config file.")
        text = path.read_text(encoding="utf-8-sig")
        _validate_yaml_size(text)
        raw_config = yaml.load(text, _StringLoader) or {}
    except OSError as error:
        raise KdelibError(f"{path}: {error.strerror}. `kdelib init` writes a config.") from None
    except (UnicodeError, yaml.reader.ReaderError):
        raise KdelibError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        # PyYAML's own message quotes the line, which may contain a password.
        line_number = error.problem_mark.line + 1 if error.problem_mark else 1
        advice = "" if "twice" in str(error.problem) else " Check the indentation and the quotes."
        raise KdelibError(f"{path}, line {line_number}: {error.problem}.{advice}") from None
    except KdelibError as error:
        raise KdelibError(f"{path}: {error}") from None
    if not isinstance(raw_config, dict):
        raise KdelibError(f"{path} must hold keys, such as data and estimates.")
    return raw_config


def _validate_yaml_size(text: str) -> None:
    """Count the values before they are built, since aliases can expand exponentially."""
    value_count = 0
    anchor_sizes: dict[str | None, int] = {}
    open_collections: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, _StringLoader):
        if isinstance(event, yaml.AliasEvent):
            value_count += anchor_sizes.get(event.anchor, 1)
        elif isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, value_count))
            depth = len(open_collections)
            Limit.CONFIG_DEPTH.enforce(depth, "Check the brackets and the indentation.")
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start_count = open_collections.pop()
            anchor_sizes[anchor] = value_count - start_count
        value_count += 1
        Limit.CONFIG_VALUES.enforce(value_count, "Split the work over several configs.")
