"""Columns by role, shared reads, and what a key's declaration implies."""

from typing import Annotated

import numpy as np
import pytest

from kdelib.analysis.groups import GroupKey, split_into_groups
from kdelib.config.data import ColumnType, DataConfig, GroupStyle
from kdelib.config.section import Stage
from kdelib.config.settings import Settings
from kdelib.io.reading import open_frame, read_files, read_tables
from kdelib.io.sources.location import resolve_sources

from tables import read_columns


class ExtendedData(DataConfig):
    site: Annotated[str | None, Stage.COLUMNS, ColumnType.CATEGORY] = None
    exposure: Annotated[str | None, Stage.COLUMNS, ColumnType.NUMBER] = None
    undeclared: int = 0


def split_frame(frame, **keys):
    data = ExtendedData(**keys)
    return split_into_groups(
        read_tables(open_frame(frame), [data])[0], Settings.model_construct(data=data)
    )


def test_shared_read_keeps_each_analysis_weights(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("x,v,w\n1.5,1,4\n2.5,2,5\n")
    keys = [
        {},
        {"weights": "v"},
        {"weights": "w"},
        {"weights": "w", "label": "X", "bounds": [0, 9]},
    ]
    configs = [DataConfig(source=str(path), column="x", **entry) for entry in keys]
    files = [(source, source.path) for source in resolve_sources(configs[0])]
    unweighted, by_v, by_w, relabelled = read_files(files, configs)
    assert unweighted.weights is None
    assert by_v.weights.tolist() == [1, 2]
    assert by_w.weights.tolist() == [4, 5]
    assert relabelled is by_w


def test_undeclared_key_reaches_every_job():
    data = ExtendedData(column="x", undeclared=1)
    for stage in set(Stage) - {Stage.SOURCE}:
        assert data.restrict_to_stage(stage).undeclared == 1


def test_restriction_resets_later_keys_at_any_depth():
    settings = Settings(
        data={"column": "x", "label": "X", "transform": "log"},
        statistics={"quantiles": [0.1], "hdr": [0.5]},
        compare=True,
        groups={"a": {"order": "name", "title": "A"}, "b": {"title": "B"}},
    )
    expected = Settings(
        data={"column": "x", "transform": "log"},
        statistics={"hdr": [0.5]},
        groups={"a": GroupStyle(order="name")},
    )
    assert settings.restrict_to_stage(Stage.DENSITY).model_dump() == expected.model_dump()


def test_groups_keep_their_rows_in_file_order():
    frame = {"x": [3, 9, None, 1], "g": list("abaa"), "s": list("pqqr"), "e": [5, 6, 7, 8]}
    groups = split_frame(frame, column="x", group="g", site="s", exposure="e")
    rows = groups.rows[GroupKey("a")]
    site = rows.categories["site"]
    np.testing.assert_array_equal(rows.values, [3, np.nan, 1])
    assert rows.numbers["exposure"].tolist() == [5, 7, 8]
    assert [site.names[code] for code in site.codes] == ["p", "q", "r"]
    assert rows.row_ids is None
    assert split_frame(frame, column="x", group="g").rows == {}


def test_row_ids_pair_stacked_columns():
    frame = {"a": [1, 2, 3], "b": [4, 5, 6], "g": list("uvu"), "s": list("pqr")}
    groups = split_frame(frame, column=["a", "b"], group="g", site="s")
    row_ids = {key: rows.row_ids.tolist() for key, rows in groups.rows.items()}
    assert row_ids == {("u", "a"): [0, 2], ("u", "b"): [0, 2], ("v", "a"): [1], ("v", "b"): [1]}


def test_row_ids_follow_replicates_across_files(tmp_path):
    (tmp_path / "1.csv").write_text("a,a,b\n10,11,12\n20,21,22\n")
    (tmp_path / "2.csv").write_text("a,b\n30,31\n")
    columns = read_columns(
        sorted(tmp_path.iterdir()), ["a", "c"], replicates=True, derived_columns={"c": "b + 1"}
    )
    rows = columns.take_rows(slice(None))
    assert rows.values.tolist() == [10, 20, 11, 21, 30, 13, 23, 32]
    assert rows.row_ids.tolist() == [0, 1, 0, 1, 2, 0, 1, 2]


def test_only_groups_are_limited():
    frame = {"x": np.arange(1200.0), "s": np.arange(1200) % 600}
    site = split_frame(frame, column="x", site="s").rows[GroupKey()].categories["site"]
    assert [site.names[code] for code in site.codes] == list(map(str, frame["s"]))
    with pytest.raises(ValueError, match="limit is 500 groups"):
        split_frame(frame, column="x", site="s", group="s")


def test_numeric_role_rejects_dates():
    with pytest.raises(ValueError, match=r"data\.exposure: 'e' must hold numbers"):
        split_frame({"x": [1], "e": ["2020-01-01"]}, column="x", exposure="e")
