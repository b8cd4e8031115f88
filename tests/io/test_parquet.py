"""Parquet datasets, and Arrow and polars types that need a conversion."""

from datetime import datetime
from decimal import Decimal
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kdelib import KdelibError
from kdelib.dates import format_iso_dates

from tables import get_group_names, read_columns, read_values


def write_dataset(directory):
    """Write a table that is partitioned by `dose`, and return `directory`."""
    table = pa.table({"x": [1.0, 2.0, 3.0, 4.0], "dose": [0.5, 0.5, 2.0, None]})
    pq.write_to_dataset(table, directory, ["dose"])
    return directory


def test_int96_timestamps_keep_their_years():
    columns = read_columns(Path(__file__).with_name("files") / "parquet-int96.parquet", "t")
    expected = ["1500-01-01", "1650-01-01", "2020-01-01", "9999-12-31"]
    assert format_iso_dates(columns.values) == expected


def test_last_microsecond_of_year_9999_is_in_range():
    assert read_values(pa.table({"x": [datetime.max]})) == pytest.approx([2_932_897])


def test_out_of_range_date_in_a_dictionary_is_located():
    dates = pa.array([0, 2**31 - 1], pa.date32()).dictionary_encode()
    with pytest.raises(KdelibError, match=r"row 2: .*out of range"):
        read_columns(pa.table({"x": dates}))


def test_partition_column_serves_as_values_and_weights(tmp_path):
    directory = write_dataset(tmp_path)
    assert read_values(directory, "dose") == [0.5, 0.5, 2, None]
    assert read_values(directory, "dose", where={"x": {"above": 1}}) == [0.5, 2, None]
    columns = read_columns(directory, weights="dose", weight_type="sampling", where={"x": [2, 3]})
    assert list(columns.values) == [2, 3]
    assert list(columns.weights) == [0.5, 2]


@pytest.mark.parametrize(
    ("marker", "format_name"),
    [
        ("_delta_log/00000000000000000000.json", "Delta Lake"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("metadata/00001-9c12.metadata.json", "Iceberg"),
        ("metadata/v2.gz.metadata.json", "Iceberg"),
    ],
)
def test_table_with_a_transaction_log_is_rejected(tmp_path, write_file, marker, format_name):
    write_dataset(tmp_path / "table" / "data")
    write_file("{}", f"table/{marker}")
    for source in (".", "table", "table/data/dose=2", "table/**/*.parquet"):
        with pytest.raises(KdelibError, match=f"{format_name} format.*deleted and superseded"):
            read_columns(tmp_path / source)


def test_unrelated_metadata_directory_is_ignored(tmp_path, write_file):
    write_file("{}", "metadata/study.metadata.json")
    assert read_values(write_dataset(tmp_path)) == [1, 2, 3, 4]


@pytest.mark.skipif(not hasattr(pa, "decimal32"), reason="pyarrow 19 added the type")
@pytest.mark.parametrize("type_name", ["decimal32", "decimal64", "decimal256"])
def test_decimal_with_null_is_read(tmp_path, type_name):
    table = pa.table({"x": pa.array([Decimal("1.25"), None], getattr(pa, type_name)(5, 2))})
    pq.write_table(table, tmp_path / "a.parquet")
    for source in (table, tmp_path / "a.parquet"):
        columns = read_columns(source, group="x")
        assert read_values(source) == [1.25, None]
        assert get_group_names(columns) == ["1.25", "(blank)"]


@pytest.mark.parametrize("dtype", [pl.Int128, pl.Object])
def test_polars_type_without_arrow_equivalent_is_read(dtype):
    assert read_values(pl.DataFrame({"x": pl.Series([1, None, 3], dtype=dtype)})) == [1, None, 3]
    with pytest.raises(KdelibError, match=r"row 1.*merge distinct values"):
        read_columns(pl.DataFrame({"x": pl.Series([2**100], dtype=dtype)}))


def test_parquet_int128_is_rejected_in_one_line(tmp_path):
    pl.DataFrame({"x": pl.Series([1, None], dtype=pl.Int128)}).write_parquet(tmp_path / "a.parquet")
    with pytest.raises(KdelibError, match=r"^a\.parquet: [^\n]*$"):
        read_columns(tmp_path / "a.parquet")
