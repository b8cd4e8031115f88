import bz2
import gzip
import lzma
import re
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from kdelib import KdelibError
from kdelib.io.sources.location import GEYSER_PATH

from datasets import geyser
from tables import (
    get_group_names,
    get_note_texts,
    get_row_numbers,
    read_columns,
    read_groups,
    read_values,
)

GEYSER_CSV = GEYSER_PATH.read_text()
SEMICOLON_CSV = GEYSER_CSV.replace(",", ";").replace(".", ",")
CSV_VARIANTS = {
    "clean": GEYSER_CSV,
    "semicolons and decimal commas": SEMICOLON_CSV,
    "semicolons and points": GEYSER_CSV.replace(",", ";"),
    "tabs": GEYSER_CSV.replace(",", "\t"),
    "tabs and decimal commas": SEMICOLON_CSV.replace(";", "\t"),
    "aligned with spaces": "  " + GEYSER_CSV.replace(",", "   ").replace("\n", " \n  "),
    "sep line": "sep=;\n" + SEMICOLON_CSV,
    "BOM": "\ufeff" + GEYSER_CSV,
    "CRLF": GEYSER_CSV.replace("\n", "\r\n"),
    "CR": GEYSER_CSV.replace("\n", "\r"),
    "no last newline": GEYSER_CSV.rstrip(),
    "title": 'Old Faithful duration data\n"Park, 1985",,\nDuration\n\n' + GEYSER_CSV,
    "metadata": "variable,duration\nunit,minutes\n" + GEYSER_CSV,
    "metadata with numbers": "variable,duration\nyear,1985\n\n" + GEYSER_CSV,
    "numpy header": "# " + GEYSER_CSV.replace(",", " "),
    "remarks without a header": GEYSER_CSV.replace("\n", ",\n").replace("short,", "short,ok"),
    "blank rows": GEYSER_CSV.replace("short\n", "short\n\n,,\n  \n") + "\n,,\n",
    "trailing separators": GEYSER_CSV.replace("\n", ",,\n"),
    "some trailing separators": GEYSER_CSV.replace("short\n", "short,\n"),
    "spaces": GEYSER_CSV.replace(",", " , "),
    "quotes": re.sub(r"[^,\n]+", r'"\g<0>"', GEYSER_CSV),
    "spaces and quotes": re.sub(r"[^,\n]+", r' "\g<0>" ', GEYSER_CSV),
    "quoted decimal commas": re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', GEYSER_CSV),
    "line break in a cell": GEYSER_CSV.replace("\n", ',"a\nb"\n'),
    "letter case": GEYSER_CSV.replace("duration", "DURATION").replace("kind", "Kind"),
    "comments": GEYSER_CSV.replace("short\n", 'short\n# 1,2,"3\n#\n'),
    "full width": GEYSER_CSV.translate({code: code + 0xFEE0 for code in b"0123456789."}),
}


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_csv_variants_give_identical_columns(write_csv, variant):
    columns = read_columns(write_csv(CSV_VARIANTS[variant]), "duration", group="kind")
    assert np.array_equal(columns.values, geyser.duration)
    assert get_group_names(columns) == list(geyser.kind)


@pytest.mark.parametrize(("suffix", "codec"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_files_are_read_and_truncated_files_rejected(write_file, suffix, codec):
    compressed = codec.compress(GEYSER_CSV.encode())
    for name in (f"data.csv.{suffix}", "123"):
        assert read_values(write_file(compressed, name), "waiting") == list(geyser.waiting)
    with pytest.raises(KdelibError, match="cannot be unpacked"):
        read_columns(write_file(compressed[:-50]), "waiting")


def test_zip_metadata_entries_are_ignored_and_encryption_is_rejected(write_file, tmp_path):
    path = tmp_path / "data.zip"
    with zipfile.ZipFile(path, "w") as archive:
        for name in ("in/data.csv", "in/.DS_Store", "__MACOSX/in/._data.csv", "in/"):
            archive.writestr(name, "x\n1\n2\n")
    assert read_values(path) == [1, 2]
    encrypted = bytearray(path.read_bytes())
    encrypted[encrypted.index(b"PK\x01\x02") + 8] |= 1  # the first entry'sample flag for encryption
    with pytest.raises(KdelibError, match=r"^locked.zip: The archive has a password"):
        read_columns(write_file(bytes(encrypted), "locked.zip"))


@pytest.mark.parametrize(
    ("encoding", "remedy"), [("cp1252", r"data\.encoding"), ("utf-16", "line: encoding: utf-16")]
)
def test_non_utf8_file_requires_encoding_key(write_csv, encoding, remedy):
    path = write_csv("durée\n1\n".encode(encoding))
    assert read_values(path, "durée", encoding=encoding) == [1]
    with pytest.raises(KdelibError, match=remedy):
        read_columns(path, "durée")


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("x\n3,6\n1,234\n", {}, [3.6, 1.234]),
        ("x\n1,234\n", {"decimal": ","}, [1.234]),
        ("x\n1,234\n", {"decimal": "."}, [1234]),
        ("x\n1.234\n", {}, [1.234]),
        ("x;y\n1.234,5;a\n1 000;b\n", {}, [1234.5, 1000]),
        ("x;y\n1,234;0,5\n", {}, [1.234]),
        ('x,y\n"1,234.5",a\n', {}, [1234.5]),
        ("x\n−2\n+1E3\n.5\n1e30\n", {}, [-2, 1000, 0.5, 1e30]),
        ("x\n1.5\n-nan\n.\n.a\nNaN\n2\n", {}, [1.5, None, None, None, None, 2]),
        ("x\n" + "1,234\n" * 200 + "0,5\n", {}, [1.234] * 200 + [0.5]),
        ("x\n1.5\n-999.00\n?\n-999\n", {"missing": [-999, "?"]}, [1.5, None, None, None]),
        ("x\n1.234.567\n2,5\n", {}, [1234567, 2.5]),
        ("X,x\n1,2\n", {}, [2]),
        ("y:x\n1:2\n", {"separator": ":"}, [2]),
    ],
)
def test_number_formats_are_parsed(write_csv, content, options, expected):
    assert read_values(write_csv(content), **options) == expected


@pytest.mark.parametrize(
    ("cells", "expected", "label"),
    [
        (["$565.08", '"$1,761.26"', "-$3.50", "NA"], [565.08, 1761.26, -3.5, None], "x ($)"),
        (['"12,5 €"', '"1.000,25 €"', "7€"], [12.5, 1000.25, 7], "x (€)"),
        (["12%", "7.5%", "1e1%"], [12, 7.5, 10], "x (%)"),
        (["3 m²", "4.5 m²"], [3, 4.5], "x (m²)"),
    ],
)
def test_common_currency_or_unit_is_appended_to_label(write_csv, cells, expected, label):
    path = write_csv("id,x\n" + "".join(f"a,{cell}\n" for cell in cells))
    assert (read_values(path), read_columns(path).label) == (expected, label)


@pytest.mark.parametrize(
    "content", ["x\n1\n2\n\n4\n7\n\n\n", "x,y\n1,a\n2,a\n,a\n,\n4,a\n7,a\n", "x\n1\n2\nNA\n4\n7\n"]
)
def test_blank_and_na_cells_are_counted_as_missing(write_csv, content):
    [sample] = read_groups(write_csv(content)).samples.values()
    assert (list(sample.values), sample.n_missing) == ([1, 2, 4, 7], 1)


def test_row_numbers_match_spreadsheet_rows(write_csv):
    columns = read_columns(write_csv("Title\nx,y\n" + "1,a\n" * 200 + '\n2,"b\nc"\n3,d\n'))
    assert get_row_numbers(columns) == [*range(3, 203), 204, 205]


def test_quoted_text_is_preserved(write_csv):
    columns = read_columns(write_csv('x,g\n1,"12"" , oak"\n2,"a\n"" ,b" \n3,5" pipe\n'), group="g")
    assert get_group_names(columns) == ['12" , oak', 'a\n" ,b', '5" pipe']


@pytest.mark.parametrize(
    "content",
    [
        '"w" "x" "note"\n"1" 7 1.5 \n"2" 8 2.5 \n',
        '"w" "x" "note"\n"1"  1.5 NA\n"2" 8 2.5 "a b"\n',
        '"w","x","note"\n"1",7,1.5,\n"2",8,2.5,\n',
        '"w"\t"x"\n"Mazda RX4"\t7\t1.5\n"Fiat 128"\t8\t2.5\n',
        '"w";"x"\n"3";7;1,5\n"9";8;2,5\n',
        "w\tx\ngene1\t7\t1.5\ngene2\t8\t2.5\n",
        "x\tnote\ngene1\t1.5\t\ngene2\t2.5\t\n",
        '"x"\n"1" 1.5\n"2" 2.5\n',
        # These have trailing separators, and no row names.
        "id,x,y\n1,1.5,7,\n2,2.5,8,\n",
        "w,x,y\n0.1,1.5,7,\n0.2,2.5,8,\n",
        '"who","x"\n"Ann",1.5,\n"Bob",2.5,\n',
    ],
)
def test_row_names_are_distinguished_from_trailing_separators(write_csv, content):
    assert read_values(write_csv(content)) == [1.5, 2.5]


def test_comments_are_skipped_with_note_but_cells_may_start_with_hash(write_csv):
    columns = read_columns(write_csv("# x,y\n1,2\n# 500,600\n#7,8\n#N/A,3\n3,4\n"), "y")
    assert list(columns.values) == [2, 3, 4]
    assert str(get_note_texts(columns.notes)[0]) == (
        "2 lines that start with # were left out; data.csv: the first is row 3"
    )
    assert read_values(write_csv("# x,y\n1,2\n")) == [1]
    assert read_values(write_csv("# of eggs,y\n1,2\n"), "# of eggs") == [1]
    assert read_values(write_csv("rank,x\n#1,2\n#ff0000,3\n")) == [2, 3]
    assert read_values(write_csv("x\n1\n# remark\n2\n")) == [1, 2]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x\n" + "1\n" * 30 + "abc\n", "row 32: 'abc' is not a finite number"),
        ("x\n1\n#DIV/0!\n", "row 3: '#DIV/0!'"),
        ("x\n1\ninf\n", "row 3: 'inf'"),
        ("x\n1\n10²\n", "row 3: '10²'"),
        ("x;y\n1;a\n0x10;b\n", "row 3: '0x10'"),
        ("x\n1,234\n2,500\n", r"row 2: '1,234'.*data\.decimal"),
        ("x;y\n735;a\n1.459;b\n", r"row 3: '1.459'.*data\.decimal"),
        ("x\n1.5\n2,5\n", "row 3: '2,5' is not a number with the decimal mark"),
        ("x\ty\n1.234\t2,5\n987\t1,25\n", r"'1.234'.*data\.decimal"),
        ("code;x\n1.1;1.234\n1.2;987\n", r"'1.234'.*data\.decimal"),
        ("id,x,\n1,3,5\n", "Column 3 has values but no name.*decimal comma"),
        ("x,y\n1,2\nx,y\n3,4\n", "row 3: 'x'"),
        ("x,y,x\n1,2,3\n", "Columns 1 and 3 are both named"),
        ("x,y\nmin,kg\n1,2\n", "row 2.*units"),
        ("x,y\n1,2\n1,5,2\n", "row 3 has 3 cells but the header has 2"),
        ("x,y\n1,2\n3\n", "row 3 has 1 cells"),
        ('x,y\n1,"open\n2,b\n3,c\n', "row 2 opens a quote"),
        ("Title\nxs;y\n1;2\n3;4\n", "no column 'x'. Did you mean 'xs'.*xs, y"),
        ("x\n1700000000000000001\n", "merge distinct values"),
        ("", "empty"),
        ('x,y\n"1"2,a\n', "row 2 opens a quote"),
        ("x\n1\n1e999\n", "row 3: '1e999'"),
        ("x\n1.5\n<LOD\n", "row 3: '<LOD' looks like a censored value.*bias"),
        ("x\n$1\n€2\n", r"row 3: '€2' does not match.*'\$'"),
        ("x\n1\n2 kg\n", "row 3: '2 kg' does not match.*no sign or unit"),
        ("x\n1 g\n2\n", "row 3: '2' does not match"),
        ("x,y\n1,5,\n2,7,\n", "row names, set data.row_names to true"),
        ("a,x\n1,3,5\n2,4,7\n", "row 2 has 3 cells"),
    ],
)
def test_invalid_or_ambiguous_content_is_rejected(write_csv, content, message):
    with pytest.raises(KdelibError, match=message):
        read_columns(write_csv(content))


def test_numeric_column_name_requires_unique_header_row(write_csv):
    assert read_values(write_csv("country,2020\nA,1\n"), 2020) == [1]
    with pytest.raises(KdelibError, match="Rows 1 and 3 could both be the header"):
        read_columns(write_csv("Updated,2020\nVersion,3\ncountry,2020\nA,1\n"), "2020")


def test_group_limit_applies_after_row_filter(write_csv):
    path = write_csv("x,y\n" + "".join(f"{index},g{index}\n" for index in range(600)))
    with pytest.raises(KdelibError, match="limit is 500 groups"):
        read_columns(path, group="y")
    groups = read_groups(path, group="y", where={"y": ["g599", "g3"]})
    assert {key.group: sample.values[0] for key, sample in groups.samples.items()} == {
        "g3": 3,
        "g599": 599,
    }


@pytest.mark.slow
def test_csv_reader_never_imports_pandas_and_imports_arrow_only_for_large_files(write_file):
    script = """if True:
        import sys
        from kdelib.config.data import DataConfig
        from kdelib.io.sources.location import Source
        from kdelib.io.reading import read_files
        for source in map(Source, sys.argv[1:]):
            where = {"g": "a", "x": {"above": 0}}
            data = DataConfig(source=source.location, column="x", group="g", where=where)
            read_files([(source, source.path)], [data])
            print(*sorted({"pandas", "pyarrow"} & set(sys.modules)), end=";")
    """
    paths = [write_file("x,g\n" + "1.5,a\nNA,b\n" * count, str(count)) for count in (10, 100_000)]
    assert subprocess.check_output([sys.executable, "-c", script, *paths]) == b";pyarrow;"
