"""`data.column` as a pattern, and what every reader must report of its header."""

import pandas as pd
import pyreadstat
import pytest
import rdata

from kdelib import analyse
from kdelib.errors import KdelibError

from tables import read_columns, read_groups

FRAME = pd.DataFrame(
    {"b_z": [1.5, 2.5], "sd": [3.5, 4.5], "b_10": [5.5, 6.5], "b_2": [7.5, 8.5], "g": ["u", "v"]}
)
WRITERS = {
    "csv": lambda path: FRAME.to_csv(path, index=False),
    "tsv": lambda path: FRAME.to_csv(path, sep="\t"),
    "txt": lambda path: FRAME.to_csv(path, sep=" ", index_label=False),
    "xlsx": lambda path: FRAME.to_excel(path, startrow=2),
    "parquet": FRAME.to_parquet,
    "dta": lambda path: pyreadstat.write_dta(FRAME, str(path)),
    "sav": lambda path: pyreadstat.write_sav(FRAME, str(path)),
    "xpt": lambda path: pyreadstat.write_xport(FRAME, str(path)),
    "rds": lambda path: rdata.write_rds(path, FRAME.astype({"g": object})),
}


@pytest.fixture(params=["frame", *WRITERS])
def source(request, tmp_path):
    if request.param == "frame":
        return FRAME
    path = tmp_path / f"a.{request.param}"
    WRITERS[request.param](path)
    return path


def read_matches(source, pattern, **options):
    return read_groups(source, pattern, **options).group.selected_levels


def test_pattern_gives_columns_in_file_order(source):
    assert read_matches(source, "b_*") == ["b_z", "b_10", "b_2"]
    assert read_columns(source, "b_*").values.tolist() == [1.5, 2.5, 5.5, 6.5, 7.5, 8.5]


def test_derived_column_cannot_shadow(source):
    with pytest.raises(KdelibError, match=r"derived_columns\.sd: the table already has"):
        read_columns(source, "sd", derived_columns={"sd": "b_z * 2"})


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("theta[*]", ["theta[1]", "theta[2,3]"]),
        ("theta[2,*]", ["theta[2,3]"]),
        ("theta.*", ["theta.1"]),
        ("*?", ["ok?"]),
        ("THETA_*", ["theta_raw"]),
        ("l*", ["lp__"]),
    ],
)
@pytest.mark.parametrize("separator", ",;\t")
def test_only_the_asterisk_is_special(tmp_path, separator, pattern, expected):
    names = ["lp__", "theta[1]", "theta[2,3]", "theta.1", "theta_raw", "ok?", "L2"]
    table = pd.DataFrame(dict.fromkeys(names, (1.5, 2.5))).to_csv(index=False, sep=separator)
    path = tmp_path / "a.csv"
    path.write_text("theta.a and theta.b\n" + "# option = 1\n" * 40 + table)
    assert read_matches(path, pattern) == expected


def test_column_of_that_name_is_not_a_pattern():
    frame = {"L*": [1, 2], "Length": [3, 4], "g": ["u", "v"], "h": ["p", "q"]}
    assert read_columns(frame, "L*", group="g", by="h").values.tolist() == [1, 2]


def test_pattern_skips_other_roles_and_includes_derived_columns():
    options = {"group": "column", "by": "g", "weights": "sd", "weight_type": "sampling"}
    names = read_matches(FRAME, "*", derived_columns={"b_sum": "b_z + b_2"}, **options)
    assert names == ["b_z", "b_10", "b_2", "b_sum"]


def test_match_in_only_one_file_is_an_error(tmp_path):
    paths = [tmp_path / "1.csv", tmp_path / "2.csv"]
    FRAME.drop(columns="b_2").to_csv(paths[0])
    FRAME.to_csv(paths[1])
    assert read_columns(paths, "*z", group="file").values.tolist() == [1.5, 2.5] * 2
    with pytest.raises(KdelibError, match=r"1\.csv: There is no column 'b_2'"):
        read_columns(paths, "b_*")


@pytest.mark.parametrize(
    ("frame", "pattern", "options", "message"),
    [
        (FRAME, "c_*", {}, r"the pattern matches no name.*b_z"),
        (FRAME, "b_*", {"group": "g", "by": "sd"}, r"data\.by: a list of columns replaces"),
        ({f"b{i}": [1] for i in range(501)}, "b*", {}, "limit is 500 groups.*Narrow the pattern"),
    ],
)
def test_invalid_pattern(frame, pattern, options, message):
    with pytest.raises(KdelibError, match=message):
        read_columns(frame, pattern, **options)


@pytest.mark.filterwarnings("ignore::kdelib.errors.KdelibWarning")
def test_pattern_gives_the_result_of_its_list():
    actual = analyse(FRAME, "b_*", bandwidth=1)
    expected = analyse(FRAME, ["b_z", "b_10", "b_2"], bandwidth=1)
    assert actual.summary.equals(expected.summary)
    assert actual.methods == expected.methods


@pytest.mark.slow
def test_group_styles_cover_the_matches_of_every_analysis(project):
    FRAME.to_csv(project.directory / "a.csv", index=False)
    settings = {
        "data": {"source": "a.csv"},
        "estimates": {"bandwidth": 1},
        "figures": {"formats": "svg"},
        "analyses": {"one": {"data": {"column": ["sd"]}}, "two": {"data": {"column": "b_*"}}},
    }
    project.build_results(**settings, groups={"column": {"order": ["b_2", "sd"]}})
    assert project.read_table("two/summary.csv").group.tolist() == ["b_2", "b_z", "b_10"]
    del settings["analyses"]["one"]
    with pytest.raises(KdelibError, match=r"groups\.column\.order: no row has 'sd'"):
        project.build_results(**settings, groups={"column": {"order": ["sd"]}})
