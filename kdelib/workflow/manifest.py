"""The records of which files kdelib wrote: provenance.json, and the manifest in the cache."""

import json
from collections.abc import Collection, Mapping
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from kdelib.workflow.digests import compute_digest, hash_file
from kdelib.workflow.migration import read_legacy_hashes

PROVENANCE_FILE = "provenance.json"
MANIFEST_FILE = "publish/manifest.json"
"""Relative to the cache directory."""


class Manifest(NamedTuple):
    """What the last `publish` job wrote. Unlike the provenance, it is never shared."""

    output: str
    """The results directory."""
    digest: str
    """A digest of everything that the files were built from."""
    hashes: dict[str, str]
    """The SHA-256 of each file, by path relative to `output`."""

    def encode(self) -> bytes:
        """Return the content of `MANIFEST_FILE`."""
        return json.dumps(self._asdict(), indent=2).encode()


def read_manifest(cache_directory: Path) -> Manifest:
    """Return the manifest in `cache_directory`, or an empty one if it is missing or corrupt."""
    try:
        return Manifest(**json.loads((cache_directory / MANIFEST_FILE).read_bytes()))
    except (OSError, ValueError, TypeError):
        return Manifest("", "", {})


def read_provenance(directory: Path) -> dict[str, Any]:
    """Return the provenance in `directory`, or an empty dict if it is missing or corrupt."""
    try:
        provenance = json.loads((directory / PROVENANCE_FILE).read_bytes())
    except (OSError, ValueError):
        return {}
    is_valid = isinstance(provenance, dict) and isinstance(provenance.get("outputs"), dict)
    return provenance if is_valid else {}


def read_output_hashes(directory: Path) -> dict[str, str]:
    """Return the SHA-256 that the provenance in `directory` records, by path within it.

    The hash of provenance.json itself is empty if it was edited.
    """
    provenance = read_provenance(directory)
    if not provenance:
        return {}
    checksum = provenance.pop("checksum", "")
    is_unedited = provenance.get("format") == 1 or checksum == compute_digest(provenance)
    provenance_hash = hash_file(directory / PROVENANCE_FILE) if is_unedited else ""
    return _drop_unsafe_paths(provenance["outputs"]) | {PROVENANCE_FILE: provenance_hash}


def find_recorded_files(
    results_directory: Path, cache_directory: Path, analysis_names: Collection[str]
) -> list[tuple[Path, str]]:
    """Return (path, SHA-256) for each record of a file that kdelib wrote in `results_directory`.

    This includes the directories of analyses that are no longer among `analysis_names`.
    """
    directories = [results_directory]
    for provenance_path in results_directory.glob(f"*/{PROVENANCE_FILE}"):
        directory = provenance_path.parent
        name = directory.name
        if name in analysis_names or read_provenance(directory).get("analysis") == name:
            directories.append(directory)
    hashes_by_directory = [(directory, read_output_hashes(directory)) for directory in directories]
    legacy_hashes = _drop_unsafe_paths(read_legacy_hashes(results_directory))
    hashes_by_directory.append((results_directory, legacy_hashes))
    # The manifest outlives a deleted results directory, and then says nothing of a new one.
    manifest_hashes = read_manifest(cache_directory).hashes
    if any(has_hash(results_directory / name, sha256) for name, sha256 in manifest_hashes.items()):
        hashes_by_directory.append((results_directory, manifest_hashes))
    return [
        (directory / name, sha256)
        for directory, hashes in hashes_by_directory
        for name, sha256 in hashes.items()
    ]


def find_published_paths(cache_root: Path) -> list[Path]:
    """Return the files that the manifests of all outputs in `cache_root` list."""
    manifests = map(read_manifest, cache_root.glob("*"))
    return [Path(manifest.output, name) for manifest in manifests for name in manifest.hashes]


def has_hash(path: Path, sha256: str) -> bool:
    """Return whether `path` is a file whose SHA-256 is `sha256`."""
    return path.is_file() and hash_file(path) == sha256


def _drop_unsafe_paths(hashes: Mapping[str, str]) -> dict[str, str]:
    """Drop the keys of `hashes` that are absolute or contain "..": results are untrusted input."""
    return {
        name: sha256
        for name, sha256 in hashes.items()
        if not (Path(name).anchor or ".." in PurePosixPath(name.replace("\\", "/")).parts)
    }
