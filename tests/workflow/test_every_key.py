"""Edit each key of the schema in turn: the results change, and equal those of a clean run."""

import contextlib
import copy
import hashlib
import shutil

import numpy as np
import pandas as pd
import pytest

from scripts.reference import find_config_keys

from projects import Project

FIGURE_OPTIONS = {"formats": ["png"], "dpi": 40, "width": "85mm"}
BASE_CONFIG = {
    "data": {"source": "a.csv", "column": "x", "group": "g"},
    "estimates": [{"kernel": "gaussian", "bandwidth": "sj"}, {"kernel": "cosine", "bandwidth": 2}],
    "band": {"level": 0.95},
    "grid": {"points": 40},
    "figures": [FIGURE_OPTIONS | {"kind": "density", "title": "$x$", "lines": [{"x": 5}]}],
}
WITH_WEIGHTS = {"data.weights": "w", "data.weight_type": "frequency"}
WITH_BANDS = {"data.derived_columns.band": {"column": "x", "breaks": [0, 5]}, "data.by": "band"}
WITH_CENSORING = {"data.censored": {"column": "w", "values": [1]}}
WITH_ANALYSES = {"analyses": {"one": {}, "two": {"data": {"column": "y"}}}, "figures": []}
WITH_TABLE = WITH_ANALYSES | {"tables": [{"name": "table1"}]}
WITH_COMPOSITE = WITH_ANALYSES | {
    "composites": [FIGURE_OPTIONS | {"name": "both", "panels": [{"analysis": "one"}, "two"]}]
}

# key: (new value, other settings that the key needs in order to have an effect)
EDITS = {
    "data.source": ("b.csv", {}),
    "data.column": ("y", {}),
    "data.derived_columns.<name>.column": ("y", WITH_BANDS),
    "data.derived_columns.<name>.breaks": ([0, 4], WITH_BANDS),
    "data.label": ("Other", {}),
    "data.sheet": (
        "second",
        {"data.source": "a.xlsx", "data.sheet": "first", "data.hidden_rows": "include"},
    ),
    "data.header_rows": (2, {}),
    "data.replicates": (True, {"data.source": "replicates.csv", "data.replicates": False}),
    "data.hidden_rows": (
        "exclude",
        {"data.source": "a.xlsx", "data.sheet": "second", "data.hidden_rows": "include"},
    ),
    "data.skip_rows": ([3], {}),
    "data.summary_rows": ("include", {"data.source": "total.csv"}),
    "data.row_names": (
        True,
        {"data.source": "row names.csv", "data.row_names": False, "data.group": None},
    ),
    "data.separator": (";", {"data.source": "two separators.csv", "data.separator": "|"}),
    "data.decimal": (",", {"data.column": "ambiguous", "data.decimal": "."}),
    "data.encoding": ("cp1252", {}),
    "data.date_format": ("%m/%d/%Y", {"data.column": "day", "data.date_format": "%d/%m/%Y"}),
    "data.where": ({"y": {"above": 3}}, {}),
    "data.missing": (["2"], {"data.column": "y"}),
    "data.weights": ("y", WITH_WEIGHTS),
    "data.weight_type": ("sampling", WITH_WEIGHTS),
    "data.group": ("h", {}),
    "data.by": ("h", {}),
    "data.cluster": ("y", {"compare": {}}),
    "data.strata": ("h", {}),
    "data.autocorrelated": (True, {}),
    "data.censored.column": ("y", WITH_CENSORING),
    "data.censored.values": ([2], WITH_CENSORING),
    "data.censored.side": ("left", WITH_CENSORING),
    "data.censored_codes": ({"8": ">7"}, {"data.column": "y"}),
    "data.period": (10, {}),
    "data.discrete": (True, {"data.column": "y"}),
    "data.point_masses": ([2], {"data.column": "y"}),
    "data.bounds": ([0, None], {}),
    "data.transform": ("log", {}),
    "data.cofactor": (3, {"data.transform": "asinh"}),
    "grid.min": (1, {}),
    "grid.max": (7, {}),
    "grid.points": (50, {}),
    "estimates[].kernel": ("uniform", {}),
    "estimates[].bandwidth": (3, {}),
    "estimates[].adjust": (2, {}),
    "estimates[].shared": (True, {}),
    "band.level": (0.8, {}),
    "band.type": ("pointwise", {}),
    "statistics.quantiles": ([0.1], {}),
    "statistics.below": ([3], {}),
    "statistics.hdr": ([0.5], {}),
    "compare.reference": ("b", {"compare": {"reference": "é"}}),
    "compare.paired": (
        True,
        {"data.column": ["x", "y"], "data.group": None, "compare.paired": False},
    ),
    "compare.test": ("mean", {"compare": {}}),
    "groups.<name>.title": ("Other", {}),
    "groups.<name>.order": (["b", "é"], {}),
    "groups.<name>.names": ({"b": "Other"}, {}),
    "groups.<name>.colors": ({"b": "black"}, {}),
    "words": ({"Density": "Dichte"}, {}),
    "decimal_mark": (",", {}),
    "figures[].name": ("other", {}),
    "figures[].formats": (["svg"], {}),
    "figures[].width": ("100mm", {}),
    "figures[].height": ("100mm", {}),
    "figures[].dpi": (50, {}),
    "figures[].font": ("DejaVu Serif", {}),
    "figures[].title": ("Other", {}),
    "figures[].editable_text": (True, {"figures[].formats": ["svg"]}),
    "figures[].math": (True, {}),
    "figures[].theme": ("darkgrid", {}),
    "figures[].palette": (["red", "green"], {}),
    "figures[].legend": ("none", {}),
    "figures[].caption": ("Of {n} rows.", {}),
    "figures[].kind": ("cdf", {"figures[].name": "same"}),
    "figures[].estimates": (["cosine"], {}),
    "figures[].rug": (False, {}),
    "figures[].histogram": (True, {}),
    "figures[].bins.width": (3, {"figures[].histogram": True}),
    "figures[].pooled": (True, {}),
    "figures[].reference_distribution": ("normal", {}),
    "figures[].x.free": (True, {"data.by": "h"}),
    "figures[].fill": (True, {}),
    "figures[].scale": ("peak", {}),
    "figures[].marks": (["median"], {}),
    "figures[].horizontal": (True, {"figures[].kind": "violin", "figures[].estimates": "cosine"}),
    "figures[].trim": (True, {}),
    "figures[].brackets": (True, {"figures[].kind": "raincloud", "compare": {"test": "mean"}}),
    "figures[].y": ({"max": 2}, {}),
    "figures[].lines[].x": (6, {}),
    "figures[].lines[].label": ("Other", {}),
    "figures[].lines[].shade": ("below", {}),
    "figures[].x.label": ("Other", {}),
    "figures[].x.min": (3, {}),
    "figures[].x.max": (6, {}),
    "figures[].x.ticks": ([4, 5], {}),
    "figures[].x.format": (".3f", {}),
    "analyses": ({"one": {"data": {"column": "y"}}}, WITH_ANALYSES),
    "tables[].name": ("other", WITH_TABLE),
    "tables[].analyses": (["two"], WITH_TABLE),
    "tables[].categories": (["h"], WITH_TABLE),
    "tables[].statistics": (["mean"], WITH_TABLE),
    "tables[].title": ("Other", WITH_TABLE),
    "composites[].name": ("other", WITH_COMPOSITE),
    "composites[].columns": (2, WITH_COMPOSITE | {"composites[].columns": 1}),
    "composites[].panels[].analysis": ("two", WITH_COMPOSITE),
    "composites[].panels[].title": ("Other", WITH_COMPOSITE),
}
# These keys only locate or validate files. The last two appear only in the provenance.
KEYS_WITHOUT_EFFECT = {"output", "data.format", "data.sha256"}


def test_every_key_has_an_edit():
    paths = {path for path, _, _ in find_config_keys()}
    sections = {
        path for path in paths for other in paths if other.startswith((f"{path}.", f"{path}["))
    }
    assert paths - sections == EDITS.keys() | KEYS_WITHOUT_EFFECT


def apply_edits(settings, edits):
    """Return a copy of `settings` with `edits`, a mapping from key path to value."""
    settings = copy.deepcopy(settings)
    for path, value in edits.items():
        name = "band" if path.startswith("data.") else "g"
        *parent_keys, leaf_key = path.replace("[]", ".0").replace("<name>", name).split(".")
        section = settings
        for parent_key in parent_keys:
            section = section[0] if parent_key == "0" else section.setdefault(parent_key, {})
        section[leaf_key] = copy.deepcopy(value)
    return settings


@pytest.fixture(scope="module")
def base_directory(tmp_path_factory):
    """Return the directory of a project built from `BASE_CONFIG`."""
    project = Project(tmp_path_factory.mktemp("keys") / "base")
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "x": rng.uniform(0.5, 9, 60).round(3),
            "y": rng.integers(1, 9, 60),
            "w": rng.integers(1, 4, 60),
            "g": np.resize(["é", "b"], 60),
            "h": np.repeat(["c", "d"], 30),
            "day": [f"{day:02}/{month:02}/2020" for day, month in rng.integers(1, 13, (60, 2))],
        }
    )
    table["ambiguous"] = (
        table.x.add(1).map("{:.3f}".format).str[-5:].str.replace(r"^0", "1", regex=True)
    )
    table.to_csv(project.directory / "a.csv", index=False)
    table[5:].to_csv(project.directory / "b.csv", index=False)
    with pd.ExcelWriter(project.directory / "a.xlsx", engine="openpyxl") as workbook:
        table.to_excel(workbook, sheet_name="first", index=False)
        table[5:].to_excel(workbook, sheet_name="second", index=False)
        workbook.sheets["second"].row_dimensions[3].hidden = True
    numbers = table[["x", "y", "w"]]
    project.write_file("replicates.csv", "x,,g\n" + numbers.to_csv(header=False, index=False))
    lines = numbers.to_csv(header=False, index=False, lineterminator=",\n")
    project.write_file("row names.csv", "x,g,w\n" + lines)
    lines = table[["h", "g", "x"]].to_csv(index=False)
    project.write_file("total.csv", f"{lines}Mean,b,{table.x.mean()}\n")
    rows = [f"{x}|{g}|_;{y};{h}" for x, y, g, h in table[["x", "y", "g", "h"]].values]
    project.write_file("two separators.csv", "\n".join(["x|g|_;x;g", *rows]))
    with contextlib.chdir(project.directory):
        project.build_results(**BASE_CONFIG)
    return project.directory


def read_outputs(project):
    """Return the bytes of each result except the provenance, by relative path."""
    return {name: data for name, data in project.read_results().items() if "provenance" not in name}


@pytest.mark.slow
@pytest.mark.parametrize("key", EDITS)
def test_edit_matches_clean_run(base_directory, tmp_path, monkeypatch, key):
    value, prerequisites = EDITS[key]
    project = Project(shutil.copytree(base_directory, tmp_path / "edited"))
    monkeypatch.chdir(project.directory)
    settings = apply_edits(BASE_CONFIG, prerequisites)
    project.build_results(**settings)
    before = read_outputs(project)
    project.build_results(**apply_edits(settings, {key: value}))
    reference = Project(tmp_path / "clean")
    reference.build_results(**apply_edits(settings, {key: value}))
    assert project.read_results() == reference.read_results()
    assert read_outputs(project) != before


def test_sha256_key_changes_only_provenance(base_directory, tmp_path, monkeypatch):
    project = Project(shutil.copytree(base_directory, tmp_path / "edited"))
    monkeypatch.chdir(project.directory)
    before = read_outputs(project)
    artifact_paths = set(project.directory.glob(".kdelib/*/*/*"))
    sha256 = hashlib.sha256((base_directory / "a.csv").read_bytes()).hexdigest()
    project.build_results(**apply_edits(BASE_CONFIG, {"data.sha256": sha256}))
    assert (read_outputs(project), set(project.directory.glob(".kdelib/*/*/*"))) == (
        before,
        artifact_paths,
    )
    assert f'"sha256": "{sha256}",' in project.read_results()["provenance.json"].decode()
