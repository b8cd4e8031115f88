"""The numeric columns of a Stata file, read as NumPy records.

pyreadstat creates a Python object for each value, which takes many times as long. The layouts
are those of Stata's `help dta` for releases 113 to 119.
"""

import struct
from collections.abc import Collection
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from kdelib.core.arrays import Floats

NUMERIC_TYPES = {"i1": 101, "i2": 32_741, "i4": 2_147_483_621, "f4": 2.0**127, "f8": 2.0**1023}
"""NumPy type → the lowest value that encodes a missing value: `.`, followed by `.a` to `.z`."""
BINARY_TYPE_CODES = dict(zip(range(251, 256), NUMERIC_TYPES, strict=True))
TAGGED_TYPE_CODES = dict(zip(range(65_530, 65_525, -1), NUMERIC_TYPES, strict=True)) | {
    32_768: "V8"
}
"""Type code → NumPy type. Any other code is the width of a string."""
BLOCK_BYTES = 1 << 24


class _Layout(NamedTuple):
    byte_order: str
    field_types: list[str]
    data_offset: int


def read_numeric_columns(
    path: Path, header: list[str], row_count: int, names: Collection[str]
) -> dict[str, Floats]:
    """Return those of the columns `names` that are numeric, with NaN for a missing value.

    `header` and `row_count` are the file's. The result is empty for a release before 113.
    """
    with path.open("rb") as file:
        first_byte = file.read(1)[0]
        if first_byte == ord("<"):
            layout = _read_tagged_layout(file, len(header))
        elif first_byte >= 113:
            layout = _read_binary_layout(file, len(header), release=first_byte)
        else:
            return {}
        record_type = np.dtype([("", layout.byte_order + name) for name in layout.field_types])
        if layout.data_offset + row_count * record_type.itemsize > path.stat().st_size:
            raise EOFError("it ends before its last row")
        indices = {name: header.index(name) for name in names}
        columns = {
            name: np.empty(row_count)
            for name, index in indices.items()
            if layout.field_types[index] in NUMERIC_TYPES
        }
        file.seek(layout.data_offset)
        block_rows = BLOCK_BYTES // record_type.itemsize + 1
        for start in range(0, row_count, block_rows):
            records = np.fromfile(file, record_type, min(block_rows, row_count - start))
            for name, values in columns.items():
                values[start : start + block_rows] = records[f"f{indices[name]}"]
    for name, values in columns.items():
        values[values >= NUMERIC_TYPES[layout.field_types[indices[name]]]] = np.nan
    return columns


def _read_binary_layout(file: BinaryIO, column_count: int, release: int) -> _Layout:
    """Read the layout of releases 113 to 115. `file` is positioned after its first byte."""
    byte_order = ">" if file.read(1) == b"\x01" else "<"
    file.seek(109)
    field_types = [BINARY_TYPE_CODES.get(code, f"V{code}") for code in file.read(column_count)]
    format_width = 12 if release == 113 else 49
    # Each column has a name, a sort index, a format, the name of its value labels and a label.
    file.seek(column_count * (33 + 2 + format_width + 33 + 81) + 2, 1)
    while (expansion_field := struct.unpack(f"{byte_order}BI", file.read(5))) != (0, 0):
        file.seek(expansion_field[1], 1)
    return _Layout(byte_order, field_types, file.tell())


def _read_tagged_layout(file: BinaryIO, column_count: int) -> _Layout:
    """Read the layout of releases 117 to 119, whose <map> holds the offset of each section."""
    head = file.read(1024)
    byte_order = ">" if b"<byteorder>MSF" in head[:64] else "<"
    offsets = struct.unpack_from(f"{byte_order}14Q", head.partition(b"</header><map>")[2])
    file.seek(offsets[2] + len("<variable_types>"))
    codes = struct.unpack(f"{byte_order}{column_count}H", file.read(2 * column_count))
    field_types = [TAGGED_TYPE_CODES.get(code, f"V{code}") for code in codes]
    return _Layout(byte_order, field_types, offsets[9] + len("<data>"))
