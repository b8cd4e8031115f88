"""The registry of file formats, format detection and decompression."""

import bz2
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from importlib import import_module
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from kdelib.errors import KdelibError, get_registry_entry
from kdelib.io.parsing.chunks import ReadRequest, RowChunk, TableMetadata


class FileFormat(NamedTuple):
    """How to recognise and read one file format."""

    reader: str
    """`module.function` under `readers/`. Readers are slow to import, so they load lazily."""
    extensions: tuple[str, ...]
    signature: bytes | None = None
    """A regular expression for the file's magic bytes."""
    optional_package: str | None = None
    """The optional package that the reader needs."""

    def read_chunks(
        self, path: Path, request: ReadRequest, table: TableMetadata
    ) -> Iterator[RowChunk]:
        """Read the columns of `request` from `path`, and fill in `table`."""
        module, function = self.reader.split(".")
        try:
            reader = getattr(import_module(f"kdelib.io.readers.{module}"), function)
        except ModuleNotFoundError as error:
            raise KdelibError(
                f"Reading {self.extensions[0]} files needs the package {error.name}. "
                "Run: pip install 'kdelib[formats]'"
            ) from None
        return reader(path, request, table)


FORMATS = {
    "csv": FileFormat("csv_reader.read_csv", (".csv", ".tsv", ".txt", ".dat", ".tab")),
    "xlsx": FileFormat("workbook.read_xlsx", (".xlsx", ".xlsm")),
    "xls": FileFormat("workbook.read_xls", (".xls",), rb"\xd0\xcf\x11\xe0"),
    "ods": FileFormat("workbook.read_ods", (".ods",)),
    "parquet": FileFormat("parquet.read_parquet", (".parquet", ".pq"), rb"PAR1\x15"),
    "dta": FileFormat(
        "stata_spss_sas.read_stata",
        (".dta",),
        rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01\x00",
        "pyreadstat",
    ),
    "sav": FileFormat("stata_spss_sas.read_spss", (".sav", ".zsav"), rb"\$FL[23]", "pyreadstat"),
    "por": FileFormat(
        "stata_spss_sas.read_spss_portable",
        (".por",),
        rb"(?s).{40}ASCII SPSS PORT FILE",
        "pyreadstat",
    ),
    "sas7bdat": FileFormat(
        "stata_spss_sas.read_sas", (".sas7bdat",), rb"\x00{12}\xc2\xea\x81\x60", "pyreadstat"
    ),
    "xpt": FileFormat(
        "stata_spss_sas.read_sas_transport", (".xpt",), rb"HEADER RECORD\*{7}LIB", "pyreadstat"
    ),
    "rds": FileFormat("rds.read_rds", (".rds",), rb"X\n\x00\x00\x00[\x02\x03]", "rdata"),
}
COMPRESSION_EXTENSIONS = (".gz", ".bz2", ".xz", ".zip")
UNSUPPORTED_EXTENSIONS = (".xlsb", ".numbers", ".feather", ".rda", ".rdata", ".zst")
DECOMPRESSION_ERRORS = (EOFError, OSError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)
ZIP_SIGNATURE = b"PK\x03\x04"
IGNORED_ZIP_ENTRY = re.compile(r"__MACOSX|(^|/)(\.|Thumbs\.db|desktop\.ini|$)")


def get_format(name: str) -> FileFormat:
    """Look up the format `name`, ignoring a compression suffix, which the magic bytes give."""
    return get_registry_entry("format", re.sub(r"(?i)^\.|\.(gz|bz2|xz|zip)$", "", name), FORMATS)


def strip_extensions(name: str) -> str:
    """Remove a known format extension and a compression extension from the file `name`."""
    formats = _build_alternation(
        extension for file_format in FORMATS.values() for extension in file_format.extensions
    )
    compressions = _build_alternation(COMPRESSION_EXTENSIONS)
    return re.sub(f"(?i)(?<=.)({formats})?({compressions})?$", "", name)


def _build_alternation(literals: Iterable[str]) -> str:
    return "|".join(map(re.escape, literals))


def validate_extension(name: str) -> None:
    """Raise if the file `name` has the extension of an unsupported format."""
    extension = PurePosixPath(name).suffix.lower()
    if extension in UNSUPPORTED_EXTENSIONS:
        raise KdelibError(
            f"{extension} files cannot be read. Save the table as CSV, xlsx or Parquet."
        )


def detect_format(path: Path, name: str, configured_format: str | None) -> FileFormat:
    """Choose by `configured_format`, the magic bytes at `path` or `name`'s extension; else CSV."""
    with path.open("rb") as file:
        magic_bytes = file.read(4)
    if configured_format:
        return get_format(configured_format)
    if magic_bytes == ZIP_SIGNATURE and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if "[Content_Types].xml" in archive.namelist():
                return FORMATS["xlsx"]
            if "content.xml" in archive.namelist():
                return FORMATS["ods"]
    with open_decompressed(path) as file:
        magic_bytes = file.read(64)
    for file_format in FORMATS.values():
        if file_format.signature and re.match(file_format.signature, magic_bytes):
            return file_format
    extension = PurePosixPath(name).suffix.lower()
    for file_format in FORMATS.values():
        if extension in file_format.extensions:
            return file_format
    return FORMATS["csv"]


def _open_zip(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        files = [
            entry for entry in archive.infolist() if not IGNORED_ZIP_ENTRY.search(entry.filename)
        ]
        if len(files) != 1:
            raise KdelibError(f"The archive holds {len(files)} files. Unpack the one to read.")
        if files[0].flag_bits & 1:
            raise KdelibError("The archive has a password. Unpack it, and give the file's path.")
        try:
            return archive.open(files[0])
        except NotImplementedError as error:
            raise KdelibError(f"{error}. Unpack the archive, and give the file's path.") from None


_DECOMPRESSORS: dict[bytes, Callable[[Path], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    ZIP_SIGNATURE: _open_zip,
}


def open_decompressed(path: Path) -> IO[bytes]:
    """Open `path`, decompressing by its magic bytes: servers decompress files but keep the name."""
    with path.open("rb") as file:
        magic_bytes = file.read(8)
    for signature, open_file in _DECOMPRESSORS.items():
        if re.match(signature, magic_bytes):
            return open_file(path)
    return path.open("rb")
