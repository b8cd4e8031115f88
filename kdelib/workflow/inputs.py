"""The input files of a run: local files and kept downloads."""

import shutil
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from kdelib.errors import KdelibError, prefix_errors
from kdelib.io.sources.formats import DECOMPRESSION_ERRORS, detect_format, strip_extensions
from kdelib.io.sources.location import GEYSER_PATH, Source
from kdelib.workflow.artifacts import replace_atomically, sanitize_wildcard, write_text_atomically
from kdelib.workflow.digests import compute_digest, hash_file
from kdelib.workflow.migration import get_legacy_checksum_path, migrate_downloads


def get_download_directory(cache_directory: Path) -> Path:
    """Return the directory of kept downloads, which all outputs share and no run prunes.

    It holds every version of each source that was downloaded, at `InputFile.key`/SHA-256.
    """
    return cache_directory.parent / "downloads"


@dataclass(frozen=True)
class SourceFingerprint:
    """The state of an input file when the run was planned."""

    source: Source
    path: Path
    sha256: str
    reader_version: str | None
    """The version of the optional package that reads the file, which the code digest omits."""

    @property
    def identity(self) -> tuple[object, ...]:
        """The value that represents this file in a digest."""
        source = self.source
        # The name of a URL omits the directories, which give the partitions and the column `file`.
        url_parts = (source.path_component, source.partitions) if source.is_url else ()
        return source.name, self.sha256, self.reader_version, *url_parts


@dataclass(eq=False)
class InputFile:
    """A source, and its files in the cache."""

    source: Source
    cache_directory: Path
    results_directory: Path
    expected_hashes: set[str] = field(default_factory=set)
    """Every `data.sha256` that the config sets for this source."""

    @property
    def key(self) -> str:
        """The digest of the source's location, and a wildcard of the `fetch` rule."""
        return compute_digest(self.source.identity)

    @property
    def is_user_file(self) -> bool:
        """Whether jobs read the file in place. Otherwise they read the copy that `fetch` keeps."""
        return self.source.path not in (None, GEYSER_PATH)

    @property
    def fetch_path(self) -> Path:
        """The output of `fetch`, which holds the SHA-256 of the version that this output uses."""
        name = strip_extensions(Path(self.source.path_component).name)
        return self.cache_directory / "fetch" / f"{sanitize_wildcard(name)}.{self.key}"

    @property
    def versions_directory(self) -> Path:
        """The directory of the kept versions of the source, each named by its SHA-256."""
        return get_download_directory(self.cache_directory) / self.key

    @property
    def sha256(self) -> str:
        """The SHA-256 of the content. That of a download is known once `fetch` has run."""
        return hash_file(self.source.path) if self.source.path else self._read_recorded_hash()

    @property
    def path(self) -> Path:
        """The file to read: the user's file or the kept copy."""
        if self.source.path and self.is_user_file:
            return self.source.path
        return self.versions_directory / self.sha256

    def compute_fingerprint(self, format_name: str | None) -> SourceFingerprint:
        """Return the file's current fingerprint. `format_name` is `data.format`."""
        reader_version = None
        # The `prepare` job reports an invalid file or a missing package.
        with suppress(KdelibError, PackageNotFoundError, *DECOMPRESSION_ERRORS):
            package_name = detect_format(
                self.source.path or self.path, self.source.path_component, format_name
            ).optional_package
            reader_version = package_name and version(package_name)
        return SourceFingerprint(self.source, self.path, self.sha256, reader_version)

    def is_fetched(self) -> bool:
        """Return whether `fetch` has recorded a file that is intact and has the expected hashes."""
        if not (self.fetch_path.is_file() and self.path.is_file()):
            return False
        return self.expected_hashes | {self._read_recorded_hash()} == {hash_file(self.path)}

    def fetch_source(self, refresh: bool = False) -> Path:
        """Record which file to read, and return it. Download if none is kept, or if `refresh`."""
        if self.is_user_file:
            path = self.path
        else:
            migrate_downloads(self.results_directory, self.versions_directory.parent, self.key)
            kept_path = None if refresh else self._find_kept_version()
            path = kept_path or self._download_version()
        self.validate_hash(path)
        write_text_atomically(self.fetch_path, hash_file(path))
        return path

    def _read_recorded_hash(self) -> str:
        for path in (self.fetch_path, get_legacy_checksum_path(self.cache_directory, self.key)):
            if path.is_file():
                text = path.read_text("ascii", "replace")
                return text if len(text) == 64 and text.isalnum() else ""
        return ""

    def _find_kept_version(self) -> Path | None:
        """Return the pinned, else the recorded, else the newest version, unless it is corrupt."""
        pinned_hashes = {self.sha256} if self.source.path else self.expected_hashes
        recorded_hash = self._read_recorded_hash()
        path = max(
            (
                path
                for path in self.versions_directory.glob("[!.]*")
                if pinned_hashes <= {path.name}
            ),
            key=lambda path: (path.name == recorded_hash, path.stat().st_mtime_ns),
            default=None,
        )
        return path if path and hash_file(path) == path.name else None

    def _download_version(self) -> Path:
        # In the pruned part of the cache, so that a killed download does not stay.
        incoming_path = self.cache_directory / "incoming" / self.key
        with replace_atomically(incoming_path) as temporary_path:
            if self.source.path:
                shutil.copyfile(self.source.path, temporary_path)
            else:
                from kdelib.io.sources.download import download_source

                with prefix_errors(self.source.name):
                    download_source(self.source, temporary_path)
            self.validate_hash(temporary_path)
        self.versions_directory.mkdir(parents=True, exist_ok=True)
        return incoming_path.replace(self.versions_directory / hash_file(incoming_path))

    def validate_hash(self, path: Path) -> None:
        """Raise `KdelibError` unless the file at `path` matches all of `expected_hashes`."""
        if self.expected_hashes and (mismatches := self.expected_hashes - {hash_file(path)}):
            raise KdelibError(
                f"{self.source.name}: its sha256 is {hash_file(path)}, but data.sha256 is "
                f"{min(mismatches)}. If the data was meant to change, update data.sha256."
            )
