"""Results do not name a person from `data.where`."""

import json

import numpy as np
import pandas as pd
import pytest

import kdelib
from kdelib.io.privacy import is_identifying
from kdelib.text.formatting import describe_conditions

from projects import LOW_DPI_FIGURE
from tables import read_columns

TABLE = pd.DataFrame(
    {
        "x": np.random.default_rng(0).normal(size=120),
        "who": ["Zelda Quill", "zelda quill", *(f"person {index}" for index in range(118))],
        "patient": ["Yorick Vane", "Xanthe Orr", None] * 40,
        "species": ["adelie", "gentoo", "emperor"] * 40,
        "record": range(7000, 7120),
    }
)


@pytest.mark.parametrize(
    "column",
    ["name", "Last Name", "PatientID", "subject_no", "USUBJID", "e-mail", "birth_date", "ID"],
)
def test_column_is_identifying_by_name(column):
    assert is_identifying(column, 3, 1000)


@pytest.mark.parametrize("column", ["species", "patient_group", "lipid", "arm", "species_name"])
def test_category_is_not_identifying(column):
    assert not is_identifying(column, 3, 1000)


def test_other_column_is_identifying_unless_it_has_few_repeated_values():
    assert not is_identifying("who", 20, 40)
    assert is_identifying("who", 21, 1000)
    assert is_identifying("who", 6, 11)
    assert not is_identifying("country", 150, 150)


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({"who": {"not": "person 3"}}, "who is not one withheld value"),
        ({"record": [7001, 7002]}, "record is one of 2 withheld values"),
        ({"patient": ["Xanthe Orr", None]}, "patient is one withheld value or missing"),
        ({"patient": {"not": None}}, "patient is not missing"),
        (
            {"record": {"not": 7003, "below": 7100}},
            "record is not one withheld value and below 7100",
        ),
        ({"species": ["adelie", "gentoo"]}, "species is adelie or gentoo"),
    ],
)
def test_identifying_values_are_counted(where, expected):
    assert describe_conditions(read_columns(TABLE, where=where).public_where) == expected


def test_cluster_column_is_identifying():
    columns = read_columns(TABLE, where={"species": {"not": "gentoo"}}, cluster="Species")
    assert describe_conditions(columns.public_where) == "species is not one withheld value"


@pytest.mark.slow
def test_caption_methods_and_notes_name_no_person():
    where = {"who": {"not": "Zelda Quill"}, "species": ["adelie", "gentoo"]}
    with pytest.warns(kdelib.KdelibWarning, match="in who, a value that differs") as records:
        result = kdelib.analyse(TABLE, "x", where=where, bandwidth=0.5)
    for text in (result.caption(), result.methods):
        assert "who is not one withheld value, and species is adelie or gentoo" in text
    texts = [result.caption(), result.methods, result.summary.to_csv(), *map(str, records)]
    assert "quill" not in " ".join(texts).lower()


@pytest.mark.slow
def test_published_files_do_not_depend_on_the_person_or_the_token(project, server):
    duplicates = pd.DataFrame({"x": 0.5, "who": ["Wilma Ash", "Vera Birch"], "species": "adelie"})
    server.body = pd.concat([TABLE, duplicates]).to_csv(index=False).encode()
    results = []
    for name in duplicates.who:
        url = f"http://{server.address}/s/{name.replace(' ', '-')}-token/data.csv"
        where = {"who": {"not": name}, "species": ["adelie", "gentoo"]}
        data = {"source": url, "column": "x", "where": where}
        project.build_results(data=data, figures=[LOW_DPI_FIGURE])
        results.append(project.read_results())
    assert results[0] == results[1]
    provenance = json.loads(results[0]["provenance.json"])
    assert provenance["source"]["name"] == f"http://{server.address}/.../data.csv"
    assert provenance["settings"]["data"]["where"] == {
        "who": {"not": ["(withheld)"]},
        "species": {"is": ["adelie", "gentoo"]},
    }
