"""Migration of formats 1 and 2.

Format 1 (release 0.1.0) kept its cache in the results directory. Format 2 (release 0.2.0) kept
one download of each source in the cache directory of each output.
"""

import json
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from kdelib.workflow.artifacts import replace_atomically
from kdelib.workflow.digests import hash_file

LEGACY_CACHE_NAME = ".kdelib"


def find_legacy_cache_paths(results_directory: Path) -> list[Path]:
    """Return the format 1 cache files and directories in `results_directory`."""
    # Matched by name, because with `output: .` the current cache is in the same directory.
    patterns = ("source-*", "outputs", "tidy-*")
    cache_directory = results_directory / LEGACY_CACHE_NAME
    return [path for pattern in patterns for path in cache_directory.glob(pattern)]


def read_legacy_hashes(results_directory: Path) -> dict[str, str]:
    """Return each format 1 output's recorded SHA-256, by path relative to `results_directory`."""
    hashes = {}
    for record_path in (results_directory / LEGACY_CACHE_NAME / "outputs").glob("[!.]*.json"):
        with suppress(ValueError, KeyError, TypeError):
            record = json.loads(record_path.read_bytes())
            hashes[str(record["path"])] = record["sha256"]
    return hashes


def get_legacy_checksum_path(cache_directory: Path, key: str) -> Path:
    """Return the format 2 file that holds the SHA-256 of an output's download of source `key`."""
    return cache_directory / "fetch" / f"{key}.sha256"


def migrate_downloads(results_directory: Path, download_directory: Path, key: str = "*") -> None:
    """Put each intact legacy download of source `key` at `download_directory`/key/SHA-256."""
    for directory in (results_directory / LEGACY_CACHE_NAME).glob(f"source-{key}"):
        source_directory = download_directory / directory.name.removeprefix("source-")
        for path in _select_intact_files(directory.glob("download*"), directory.glob("sha256*")):
            # Copied, because only `publish` may modify the results directory.
            with replace_atomically(source_directory / hash_file(path)) as temporary_path:
                shutil.copy2(path, temporary_path)
    for checksum_path in download_directory.parent.glob(f"*/fetch/{key}.sha256"):
        paths = checksum_path.parent.glob(checksum_path.stem)
        for path in _select_intact_files(paths, [checksum_path]):
            source_directory = download_directory / path.name
            source_directory.mkdir(parents=True, exist_ok=True)
            path.replace(source_directory / hash_file(path))


def _select_intact_files(paths: Iterable[Path], checksum_paths: Iterable[Path]) -> list[Path]:
    recorded_hashes = {path.read_bytes() for path in checksum_paths}
    return [path for path in paths if hash_file(path).encode() in recorded_hashes]
