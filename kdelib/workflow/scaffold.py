"""`kdelib init`: the files of a new project."""

import glob
import os
from pathlib import Path

import yaml

from kdelib.errors import KdelibError
from kdelib.io.sources.location import Source

TEMPLATE_DIRECTORY = Path(__file__).with_name("template")
CONFIG_FOOTER = """\
  # label: Height (cm) # the axis label
  # where: {year: {at_least: 2020}} # which rows to use

# band: {level: 0.95} # a confidence band for the true density

# Other kinds: violin, ridgeline, facets, cdf, modes. Add `width: 85mm` for one column.
figures:
  - {kind: density}
"""


def build_project_files(config_text: str | None = None) -> dict[str, bytes]:
    """Return a new project's files by relative path, with `config_text` as config.yaml if set."""
    files = {
        path.relative_to(TEMPLATE_DIRECTORY).as_posix(): path.read_bytes()
        for path in sorted(TEMPLATE_DIRECTORY.rglob("[!.]*"))
        if path.is_file()
    }
    files[".gitignore"] = b".snakemake/\n.kdelib/\n"
    if config_text:
        files["config.yaml"] = config_text.encode()
    return files


def build_config_text(project_directory: Path, source: str, column: str, group: str | None) -> str:
    """Return a config.yaml for `project_directory` that reads `column` and `group` of `source`."""
    data = {"source": _rebase_source(project_directory, source), "column": column, "group": group}
    config = {"data": {key: value for key, value in data.items() if value}}
    template = (TEMPLATE_DIRECTORY / "config.yaml").read_text(encoding="utf-8")
    header = template.partition("data:")[0]
    body = yaml.safe_dump(config, allow_unicode=True, sort_keys=False, width=10_000)
    return header + body + CONFIG_FOOTER


def _rebase_source(project_directory: Path, source: str) -> str:
    """Make a relative `source` relative to `project_directory`, since the file is not copied."""
    path = Source(source).path
    if path is None or (path.is_absolute() and _has_matching_path(path)):
        return source
    if _has_matching_path(path):
        absolute_path = path.parent.resolve() / path.name
        return Path(os.path.relpath(absolute_path, project_directory.resolve())).as_posix()
    if _has_matching_path(project_directory / path):
        return source
    raise KdelibError(f"There is no file {source!r}. Check --source.")


def _has_matching_path(pattern: Path) -> bool:
    return pattern.exists() or any(glob.iglob(str(pattern), recursive=True))  # noqa: PTH207
