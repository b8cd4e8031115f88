"""Generate the config's JSON Schema and docs/reference.md from the code that defines them."""

import ast
import inspect
import json
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, get_args, get_origin

from kdelib.config.section import ConfigSection
from kdelib.config.settings import Config
from kdelib.core.bandwidths.selectors import SELECTORS
from kdelib.core.kernels import KERNELS
from kdelib.errors import Limit
from kdelib.figures.kinds import KINDS
from kdelib.workflow.scaffold import TEMPLATE_DIRECTORY

PATH_SEPARATORS: dict[object, str] = {list: "[].", dict: ".<name>."}
INTRODUCTION = """\
# Config reference

`make docs` makes this page from the code. `kdelib init` also writes `config.schema.json`, which gives an editor completion and checks.

A wrong setting stops the run before any job. Values may be in any letter case, and `1e-3` is a number. Messages count list items from 1.

An entry of `analyses` takes the keys from `data` to `figures`. A composite takes the keys of `figures[]` from `name` to `caption`, and its panels those from `kind` on.
"""  # noqa: E501


def format_table(title: str, header: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    """Return a Markdown section with the heading `title` and a table of `header` and `rows`."""
    header = list(header)
    lines = [header, ["---"] * len(header), *rows]
    return f"## {title}\n\n" + "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def find_enum_values(schema: dict[str, Any]) -> Iterator[str]:
    """Yield the enum values of a JSON `schema`, of its alternatives and of its items."""
    yield from schema.get("enum", ())
    for subschema in [*schema.get("anyOf", ()), *filter(None, [schema.get("items")])]:
        yield from find_enum_values(subschema)


def find_section_types(annotation: Any) -> Iterator[type[ConfigSection]]:
    """Yield the config sections that occur in a type `annotation`."""
    if isinstance(annotation, type) and issubclass(annotation, ConfigSection):
        yield annotation
    for argument in get_args(annotation):
        yield from find_section_types(argument)


def find_subclasses(base: type) -> Iterator[type]:
    """Yield `base` and all of its direct and indirect subclasses."""
    yield base
    subclasses: list[type] = base.__subclasses__()
    for subclass in subclasses:
        yield from find_subclasses(subclass)


def find_config_keys() -> Iterator[tuple[str, type, str]]:
    """Yield every config key as its path, the class that defines it, and its field name.

    A key that is reachable by several paths, as in `figures` and `composites`, is yielded once.
    """
    key_paths: dict[tuple[type, str], str] = {}

    def visit_section(section: type[ConfigSection], prefix: str) -> None:
        children = []
        for name, field in section.model_fields.items():
            owner = next(
                base for base in section.__mro__ if name in vars(base).get("__annotations__", ())
            )
            if (owner, name) not in key_paths:
                key_paths[owner, name] = prefix + name
                separator = PATH_SEPARATORS.get(get_origin(field.annotation), ".")
                for child in find_section_types(field.annotation):
                    children.append((child, prefix + name + separator))
        for child, child_prefix in children:
            visit_section(child, child_prefix)

    visit_section(Config, "")
    return ((path, owner, name) for (owner, name), path in key_paths.items())


@cache
def parse_field_docstrings(section: type) -> dict[str, str]:
    """Return field name → docstring. pydantic could parse these, but would do so on every run."""
    docstrings = {}
    for base in reversed(section.__mro__):
        if not issubclass(base, ConfigSection):
            continue
        (definition,) = ast.parse(inspect.getsource(base)).body
        for field, docstring in pairwise(getattr(definition, "body", ())):
            if isinstance(field, ast.AnnAssign) and isinstance(docstring, ast.Expr):
                text = ast.literal_eval(docstring.value)
                docstrings[ast.unparse(field.target)] = " ".join(text.split())
    return docstrings


def build_key_rows() -> Iterator[tuple[str, ...]]:
    """Yield the path, the default and the description of each key, as Markdown."""
    get_properties = cache(lambda section: section.model_json_schema()["properties"])
    for path, section, name in find_config_keys():
        field_schema = get_properties(section)[name]
        default = field_schema.get("default")
        has_default = default not in (None, "", []) and not isinstance(default, dict)
        description = parse_field_docstrings(section)[name]
        if choices := dict.fromkeys(find_enum_values(field_schema)):
            names = ", ".join(f"`{choice}`" for choice in choices)
            description += f" Names: {names}."
        yield f"`{path}`", f"`{json.dumps(default)}`" if has_default else "", description


def build_json_schema() -> dict[str, Any]:
    """Return the JSON Schema of the config, with the field docstrings as descriptions."""
    schema = Config.model_json_schema()
    sections = {section.__name__: section for section in find_subclasses(ConfigSection)}
    for name, definition in [("Config", schema), *schema["$defs"].items()]:
        for key, field_schema in definition["properties"].items():
            field_schema["description"] = parse_field_docstrings(sections[name])[key]
    # The config layer is below the figures layer, so it cannot import the kinds.
    for name in ("FigureConfig", "PanelConfig"):
        schema["$defs"][name]["properties"]["kind"]["enum"] = list(KINDS)
    return schema


def build_reference_page() -> str:
    """Return the Markdown of docs/reference.md."""
    kernel_rows = (
        (
            kernel.name,
            kernel.formula,
            "abs(u) ≤ 1" if kernel.is_compact else "all u",
            f"{kernel.sd:.6f}",
            f"{kernel.canonical_factor:.6f}",
        )
        for kernel in KERNELS.values()
    )
    kernel_header = ["kernel", "k(u)", "support", "sd", "canonical factor"]
    selector_rows = ((name, selector.function.__doc__) for name, selector in SELECTORS.items())
    kind_rows = ((name, kind.description) for name, kind in KINDS.items())
    limit_rows = ((f"{limit.maximum:,}", limit.description) for limit in Limit)
    sections = [
        INTRODUCTION,
        format_table("Keys", ["key", "default", "meaning"], build_key_rows()),
        format_table("Kernels", kernel_header, kernel_rows),
        format_table("Selectors", ["selector", "method"], selector_rows),
        format_table("Figure kinds", ["kind", "shows"], kind_rows),
        format_table("Limits", ["at most", "of"], limit_rows),
    ]
    return "\n".join(sections)


def generate_files() -> dict[Path, str]:
    """Return the path and the content of each generated file."""
    schema_text = json.dumps(build_json_schema(), indent=2, ensure_ascii=False) + "\n"
    return {
        TEMPLATE_DIRECTORY / "config.schema.json": schema_text,
        Path(__file__).parents[1] / "docs" / "reference.md": build_reference_page(),
    }


if __name__ == "__main__":
    for path, text in generate_files().items():
        path.write_text(text, encoding="utf-8")
