"""The entry points that read files or a DataFrame into `Columns`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from kdelib.config.data import ColumnType, DataConfig
from kdelib.config.expressions import iter_columns
from kdelib.config.section import ConfigKeyError, Stage, add_key_path
from kdelib.errors import KdelibError, Limit, quote_value
from kdelib.io.collector import ColumnCollector
from kdelib.io.columns import Columns
from kdelib.io.parsing.chunks import (
    DictionaryColumn,
    MissingColumnError,
    ReadRequest,
    RowChunk,
    TableMetadata,
    build_missing_column_error,
    match_pattern,
    normalize_name,
)
from kdelib.io.sources import formats
from kdelib.io.sources.location import (
    SEABORN_CATEGORY_ORDERS,
    Source,
    build_unique_stems,
    has_file_column,
    resolve_sources,
)

FILE_COLUMN = "file"
"""The column that holds each file's stem, if the source can be several files."""

NamedTable = tuple[str, Callable[[ReadRequest, TableMetadata], Iterable[RowChunk]]]
"""A table's name, and the function that reads it."""


def validate_sources(data: DataConfig) -> None:
    """Raise for the errors in `data` that can be detected without opening a file."""
    with add_key_path("format"):
        if data.format:
            formats.get_format(data.format)
    with add_key_path("source"):
        sources = resolve_sources(data)
        if not data.format:
            for source in sources:
                formats.validate_extension(source.path_component)
    if data.sha256 and has_file_column(data, sources):
        raise ConfigKeyError(
            "it pins one file, and data.source is several. Remove it; provenance.json lists "
            "the digest of each.",
            "sha256",
        )


def open_files(files: Sequence[tuple[Source, Path]], data: DataConfig) -> list[NamedTable]:
    """Return a reader for each of `files` (source, local path), which reads nothing yet."""
    sources = [source for source, _ in files]
    adds_file_column = has_file_column(data, sources)
    tables: list[NamedTable] = []
    for (source, path), stem in zip(files, build_unique_stems(sources), strict=True):
        constants = {**source.partitions, FILE_COLUMN: stem} if adds_file_column else {}
        tables.append((source.name, partial(_read_chunks, source, path, constants=constants)))
    return tables


def open_frame(frame: Any) -> list[NamedTable]:
    """Return the reader of `frame`: a pandas or polars DataFrame, Arrow table or dict."""
    from kdelib.io.readers.dataframe import read_dataframe

    return [("", lambda request, table: [read_dataframe(frame, request, table)])]


def read_files(
    files: Sequence[tuple[Source, Path]], configs: Sequence[DataConfig]
) -> list[Columns]:
    """Read each of `files` (source, local path) once, and return the `Columns` of each config.

    The `configs` must agree up to `Stage.CELLS`.
    """
    return read_tables(open_files(files, configs[0]), configs)


def read_tables(tables: Sequence[NamedTable], configs: Sequence[DataConfig]) -> list[Columns]:
    """Read `tables` once for all `configs`, which must agree up to `Stage.CELLS`."""
    configs = [expand_pattern(data, tables) for data in configs]
    keys = [data.restrict_to_stage(Stage.COLUMNS).model_dump_json() for data in configs]
    collectors = {key: ColumnCollector(data) for key, data in zip(keys, configs, strict=True)}
    request = build_request(configs)
    for index, (name, read_table) in enumerate(tables):
        table = TableMetadata(name, index)
        with _explain_missing_column(configs, table):
            for chunk in read_table(request, table):
                for collector in collectors.values():
                    collector.add_chunk(chunk, table)
    columns_by_key = {key: collector.build_columns() for key, collector in collectors.items()}
    return [columns_by_key[key] for key in keys]


def expand_pattern(data: DataConfig, tables: Sequence[NamedTable]) -> DataConfig:
    """Return `data` with a pattern in `column` replaced by its matches in `tables`.

    A column that has this very name is not a pattern. One that has another role is not a match.
    """
    pattern = data.column
    if not (isinstance(pattern, str) and data.may_be_stacked):
        return data
    other_columns = set(map(normalize_name, data.get_role_columns(*ColumnType).values()))
    names: dict[str, None] = {}
    for table_name, read_table in tables:
        try:
            next(
                iter(read_table(ReadRequest((pattern,), (), data), TableMetadata(table_name))), None
            )
        except MissingColumnError as error:
            matches = match_pattern(pattern, [*error.header, *data.derived_columns])
            matches = [name for name in matches if normalize_name(name) not in other_columns]
            if not matches:
                raise KdelibError(f"data.column: the pattern matches no name. {error}") from None
            names |= dict.fromkeys(matches)
        else:
            return data
    from kdelib.config.loading import format_validation_errors  # builds every config model

    Limit.GROUPS.enforce(len(names), f"Narrow the pattern {quote_value(pattern)} in data.column.")
    data = data.model_copy(update={"column": list(names)})
    with format_validation_errors({}), add_key_path("data"):
        data.validate_consistency()
    return data


def _find_stored_columns(data: DataConfig, names: Iterable[str]) -> Iterator[str]:
    """Yield `names`, with each derived column replaced by its operands."""
    specs = data.parse_derived_columns()
    for name in names:
        expression = specs[name].expression if name in specs else name
        yield from (operand for operand, _ in iter_columns(expression))


def build_request(configs: Sequence[DataConfig]) -> ReadRequest:
    """Return the request for every stored column that one of `configs` uses."""
    numeric_columns = dict.fromkeys(
        name for data in configs for name in _find_stored_columns(data, data.numeric_columns)
    )
    other_columns = dict.fromkeys(
        name
        for data in configs
        for name in _find_stored_columns(data, (*data.categorical_columns.values(), *data.where))
        if name not in numeric_columns
    )
    return ReadRequest(tuple(numeric_columns), tuple(other_columns), configs[0])


@contextmanager
def _explain_missing_column(configs: Sequence[DataConfig], table: TableMetadata) -> Iterator[None]:
    """Name the derived column that uses a missing one, and suggest derived names as well."""
    try:
        yield
    except MissingColumnError as error:
        derived_names = dict.fromkeys(name for data in configs for name in data.derived_columns)
        if not derived_names:
            raise
        key_paths = (
            f"data.derived_columns.{name}: "
            for data in configs
            for name in data.parse_derived_columns()
            if error.column in _find_stored_columns(data, [name])
        )
        cause = build_missing_column_error(error.column, [*derived_names, *error.header])
        raise KdelibError(f"{table.format_location()}{next(key_paths, '')}{cause}") from None


def _read_chunks(
    source: Source,
    path: Path,
    request: ReadRequest,
    table: TableMetadata,
    constants: dict[str, str | None],
) -> Iterator[RowChunk]:
    """Read one file, and add the requested columns of `constants`, which its path provides."""
    constants = {normalize_name(name): value for name, value in constants.items()}
    try:
        file_format = formats.detect_format(path, source.path_component, request.data.format)
        for chunk in _read_with_constants(file_format, path, request, table, constants):
            _set_seaborn_orders(chunk, source.seaborn_dataset)
            yield chunk
        table.header = [*table.header, *(name for name in constants if name != FILE_COLUMN)]
    except KdelibError as error:
        error.args = (f"{table.format_location()}{error}",)
        raise
    except formats.DECOMPRESSION_ERRORS as error:
        cause = getattr(error, "strerror", None)
        failure = f"read: {cause}." if cause else f"unpacked ({error}). Get it again."
        raise KdelibError(f"{table.format_location()}The file cannot be {failure}") from None


def _read_with_constants(
    file_format: formats.FileFormat,
    path: Path,
    request: ReadRequest,
    table: TableMetadata,
    constants: dict[str, str | None],
) -> Iterator[RowChunk]:
    """Read `request`, using `constants` unless the file stores a numeric column of that name."""
    names = [name for name in request.other_columns if normalize_name(name) in constants]
    stored_names = tuple(name for name in request.other_columns if name not in names)
    stored_request = request._replace(other_columns=stored_names)
    try:
        for chunk in file_format.read_chunks(path, stored_request, table):
            for name in names:
                value = constants[normalize_name(name)]
                chunk.columns[name] = DictionaryColumn.from_constant(value, len(chunk.row_numbers))
            yield chunk
    except MissingColumnError as error:
        numeric_columns = tuple(name for name in request.numeric_columns if name != error.column)
        # The other readers need a numeric column, to find the header or to count the rows.
        is_readable = numeric_columns or file_format is formats.FORMATS["parquet"]
        if not (is_readable and normalize_name(error.column) in constants):
            raise
        request = request._replace(
            numeric_columns=numeric_columns, other_columns=(*request.other_columns, error.column)
        )
        yield from _read_with_constants(file_format, path, request, table, constants)


def _set_seaborn_orders(chunk: RowChunk, dataset: str | None) -> None:
    orders = SEABORN_CATEGORY_ORDERS.get(dataset or "", {})
    for name, raw_column in chunk.columns.items():
        if order := orders.get(normalize_name(name)):
            raw_column.declared_order = order.split(",")
