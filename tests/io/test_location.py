"""The display name and the cache key of a URL."""

import pytest

from kdelib.io.sources.location import Source, build_unique_stems


@pytest.mark.parametrize(
    "url",
    [
        "https://me:secret@example.org/a.csv",
        "https://example.org/a.csv?token=secret",
        "https://example.org/a.csv;jsessionid=secret",
        "https://example.org/a.csv#secret",
    ],
)
def test_name_and_repr_hide_credentials(url):
    assert Source(url).name == "https://example.org/a.csv"
    assert "secret" not in repr(Source(url))


def test_identity_includes_query_and_excludes_password():
    original, other_password, other_query = (
        Source(f"https://me:{password}@example.org/a.csv?year={year}").identity
        for password, year in [("old", 2020), ("new", 2020), ("old", 2021)]
    )
    assert original == other_password != other_query


@pytest.mark.parametrize("path", ["s/secret1234567/a.csv", "secret1234567/2020/a.csv/"])
def test_name_keeps_only_host_and_file_name(path):
    source = Source(f"https://example.org/{path}")
    assert source.name == Source(source.name).name == "https://example.org/.../a.csv"
    assert source.identity == f"https://example.org/{path}?"


def test_file_column_and_partitions_of_urls_hold_no_token():
    sources = [
        Source(f"https://example.org/secret1234567{year}/year={year}/a.csv") for year in (1, 2)
    ]
    assert build_unique_stems(sources) == ["year=1/a", "year=2/a"]
    assert sources[0].partitions == {"year": "1"}
    sources = [Source(f"https://example.org/secret1234567{index}/a.csv") for index in (1, 2)]
    assert build_unique_stems(sources) == ["a 1", "a 2"]
