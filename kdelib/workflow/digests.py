"""Digests of files, of settings, and of the code and libraries that outputs depend on."""

import hashlib
import json
import platform
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from kdelib.version import __version__

LIBRARIES = (
    "numpy",
    "pandas",
    "pyarrow",
    "python-calamine",
    "matplotlib",
    "pillow",
    "fonttools",
    "seaborn",
    "snakemake",
)


def compute_digest(*values: object) -> str:
    """Hash `values` to 20 hex digits: JSON types, pydantic models or objects with an `identity`."""
    return hashlib.sha256(json.dumps(values, default=_to_json_value).encode()).hexdigest()[:20]


def _to_json_value(value: Any) -> object:
    return value.model_dump(mode="json") if isinstance(value, BaseModel) else value.identity


def hash_bytes(content: bytes) -> str:
    """Return the hex SHA-256 of `content`."""
    return hashlib.sha256(content).hexdigest()


def hash_file(path: Path) -> str:
    """Return the hex SHA-256 of the file at `path`, cached until the file changes."""
    status = path.stat()
    # Unlike the mtime, the ctime cannot be set back.
    stat_key = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return _hash_file_cached(path, stat_key)


@cache
def _hash_file_cached(path: Path, _stat_key: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def get_versions() -> dict[str, str]:
    """Return the versions of kdelib, Python and `LIBRARIES`, by name."""
    versions = {"kdelib": __version__, "python": platform.python_version()}
    return versions | {name: version(name) for name in LIBRARIES}


@cache
def compute_code_digest(include_figures: bool) -> str:
    """Hash kdelib's source files and the library versions.

    Tables do not depend on `figures/`, so their jobs pass `include_figures=False`.
    """
    file_hashes = [
        (name, sha256)
        for name, sha256 in _hash_source_files()
        if include_figures or not name.startswith("figures/")
    ]
    return compute_digest(file_hashes, get_versions())


@cache
def _hash_source_files() -> list[tuple[str, str]]:
    package_directory = Path(__file__).parents[1]
    return sorted(
        (path.relative_to(package_directory).as_posix(), hash_bytes(path.read_bytes()))
        for path in package_directory.rglob("[!.]*")
        if path.suffix in (".py", ".bib")
    )
