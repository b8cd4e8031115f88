"""Resolve `data.source` to a list of files and URLs."""

import glob
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

from kdelib.config.data import DataConfig
from kdelib.config.fields import URL_PATTERN
from kdelib.errors import KdelibError
from kdelib.io.sources.formats import FORMATS, strip_extensions

GEYSER_PATH = Path(__file__).with_name("geyser.csv")
SEABORN_PREFIX = "seaborn:"
GLOB_WILDCARD = re.compile(r"[*?[]")
NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
"""The directory name that Spark and Arrow use for a null partition value."""
TABLE_FORMAT_MARKERS = {
    "Delta Lake": "_delta_log",
    "Hudi": ".hoodie",
    "Iceberg": "metadata/[v0-9]*.metadata.json*",
}
"""The glob pattern that marks the root of a table whose Parquet files include obsolete rows."""
PARQUET_EXTENSIONS = FORMATS["parquet"].extensions
MAX_PUBLIC_SEGMENT_LENGTH = 12
"""A longer directory name in a URL may be a token."""

SEABORN_CATEGORY_ORDERS = {
    "diamonds": {
        "cut": "Ideal,Premium,Very Good,Good,Fair",
        "color": "D,E,F,G,H,I,J",
        "clarity": "IF,VVS1,VVS2,VS1,VS2,SI1,SI2,I1",
    },
    "exercise": {"diet": "no fat,low fat", "kind": "rest,walking,running"},
    "tips": {
        "day": "Thur,Fri,Sat,Sun",
        "sex": "Male,Female",
        "smoker": "Yes,No",
        "time": "Lunch,Dinner",
    },
    "titanic": {"class": "First,Second,Third", "deck": "A,B,C,D,E,F,G"},
}
"""The orders that `seaborn.load_dataset` declares, which the cached CSV file cannot store."""


@dataclass(frozen=True, repr=False)
class Source:
    """A path, glob pattern, URL or example dataset.

    `location` may contain a password or a token, so only `name` is ever displayed.
    """

    location: str
    display_depth: int = 1
    """The number of trailing parts of an absolute path that `name` keeps, since the `file` column
    and the partitions are derived from them."""

    @property
    def is_url(self) -> bool:
        """Whether the source is an http(s) URL."""
        return bool(URL_PATTERN.match(self.location))

    @property
    def seaborn_dataset(self) -> str | None:
        """The NAME of `seaborn:NAME`, or None for any other source."""
        if not self.location.startswith(SEABORN_PREFIX):
            return None
        return self.location.removeprefix(SEABORN_PREFIX).strip()

    @property
    def path(self) -> Path | None:
        """The local path, or None if the source must be downloaded."""
        if self.is_url or self.seaborn_dataset is not None:
            return None
        return (
            GEYSER_PATH if self.location.lower() == "geyser" else Path(self.location).expanduser()
        )

    @property
    def name(self) -> str:
        """The display name, which contains no credentials and no absolute path.

        Of a URL's path it keeps only the file name, since a directory name may be a token.
        """
        if self.is_url:
            origin, url_path = self._split_url()
            directory, _, file_name = url_path.partition(";")[0].rstrip("/").rpartition("/")
            return f"{origin}/.../{file_name}" if directory else f"{origin}/{file_name}"
        path = Path(self.location).expanduser()
        return (
            "/".join(path.parts[1:][-self.display_depth :]) if path.is_absolute() else self.location
        )

    @property
    def identity(self) -> str:
        """The cache key, which includes a URL's query but not its password."""
        if not self.is_url:
            return self.location
        return f"{''.join(self._split_url())}?{urlsplit(self.location).query}"

    def _split_url(self) -> tuple[str, str]:
        """Return the URL's origin without credentials, and its path."""
        url = urlsplit(self.location)
        return f"{url.scheme}://{url.netloc.rpartition('@')[2]}", url.path

    @property
    def path_component(self) -> str:
        """The local path, or the decoded path of the URL without the possible tokens in it."""
        if self.path:
            return self.path.as_posix()
        *directories, file_name = urlsplit(self.location).path.partition(";")[0].split("/")
        public_names = [name for name in directories if len(name) <= MAX_PUBLIC_SEGMENT_LENGTH]
        return unquote("/".join([*public_names, file_name]))

    @property
    def is_expandable(self) -> bool:
        """Whether this is a directory or a glob pattern. A file's name may contain brackets."""
        path = self.path
        # Unlike Path's methods, those of os.path do not raise for an invalid name.
        if path is None or os.path.isfile(path):  # noqa: PTH113
            return False
        return os.path.isdir(path) or bool(GLOB_WILDCARD.search(self.location))  # noqa: PTH112

    @property
    def partitions(self) -> dict[str, str | None]:
        """The Hive partition values in the directory names, such as year=2020, by column."""
        path = urlsplit(self.location).path if self.is_url else self.name
        pairs = (part.partition("=") for part in PurePosixPath(path).parts[:-1])
        return {
            unquote(column): None if value == NULL_PARTITION else unquote(value)
            for column, separator, value in pairs
            if separator
        }


def resolve_sources(data: DataConfig, excluded_paths: Sequence[Path] = ()) -> list[Source]:
    """Expand `data.source` to distinct files: a list in its order, glob matches sorted by path.

    A pattern matches none of `excluded_paths`.
    """
    expanded: list[Source] = []
    for source in map(Source, data.sources):
        expanded += _expand_source(source, excluded_paths) if source.is_expandable else [source]
    distinct = {
        source.path.resolve() if source.path else source.location: source for source in expanded
    }
    sources = list(distinct.values())
    return [
        replace(source, display_depth=max(source.display_depth, stem.count("/") + 1))
        for source, stem in zip(sources, build_unique_stems(sources), strict=True)
    ]


def has_file_column(data: DataConfig, sources: Sequence[Source]) -> bool:
    """Return whether the column `file` exists. It does even if a pattern matches only one file."""
    return len(sources) > 1 or data.source not in (sources[0].location, sources[0].name)


def build_unique_stems(sources: Sequence[Source]) -> list[str]:
    """Return each source's value of the column `file`: its stem, with parents where stems clash."""
    paths = [PurePosixPath(source.path_component).parts for source in sources]
    for depth in range(1, max(map(len, paths), default=0) + 1):
        names = ["/".join(parts[-depth:]) for parts in paths]
        for candidates in (list(map(strip_extensions, names)), names):
            if len(set(candidates)) == len(candidates):
                return candidates
    return [
        f"{strip_extensions(''.join(parts[-1:]))} {number}" for number, parts in enumerate(paths, 1)
    ]


def _expand_source(source: Source, excluded_paths: Sequence[Path]) -> list[Source]:
    """List the Parquet files of a directory, or the files that match a glob pattern."""
    assert source.path is not None
    if source.path.is_dir():
        # Spark and Arrow store metadata under names that start with _ or a dot.
        relative_paths = (path.relative_to(source.path) for path in source.path.rglob("*.*"))
        paths = [
            source.path / path
            for path in relative_paths
            if path.suffix.lower() in PARQUET_EXTENSIONS
            and not any(part[0] in "._" and "=" not in part for part in path.parts)
        ]
        message = f"the directory {source.name!r} has no .parquet file. For others give a pattern"
    else:
        paths = list(map(Path, glob.iglob(str(source.path), recursive=True)))  # noqa: PTH207
        real_excluded_paths = {path.resolve() for path in excluded_paths}
        paths = [path for path in paths if path.resolve() not in real_excluded_paths]
        message = f"no file matches {source.name!r}. Give a path or a pattern"
    # Excel creates a ~$ lock file beside each open workbook.
    files = sorted(path for path in paths if path.is_file() and not path.name.startswith("~$"))
    if not files:
        raise KdelibError(
            f"{message}, such as runs/*.csv, relative to snakemake's working directory."
        )
    _reject_table_formats(source, files)
    prefix = list(takewhile(lambda part: not GLOB_WILDCARD.search(part), source.path.parts))
    return [Source(path.as_posix(), max(len(path.parts) - len(prefix), 1)) for path in files]


def _reject_table_formats(source: Source, files: Sequence[Path]) -> None:
    """Raise if any of `files` is a Parquet file of a Delta Lake, Hudi or Iceberg table."""
    directories = {path.parent for path in files if path.suffix.lower() in PARQUET_EXTENSIONS}
    ancestors = {parent for path in directories for parent in (path.resolve() / "_").parents}
    for format_name, pattern in TABLE_FORMAT_MARKERS.items():
        if any(any(ancestor.glob(pattern)) for ancestor in ancestors):
            raise KdelibError(
                f"{source.name!r} has files of a table in the {format_name} format, which keep "
                "deleted and superseded rows. Export the current rows to a Parquet file "
                "outside the table's directory, and give its path."
            )
