"""The files that the jobs write, built without Snakemake."""

import hashlib
import json
import re

import numpy as np
import pytest

from kdelib import KdelibError

import oracle
from datasets import WAITING_TIMES
from projects import LOW_DPI_FIGURE


def build_gaussian_estimates(bandwidth):
    """Return an `estimates` section for the Gaussian kernel with `bandwidth`."""
    return [{"kernel": "gaussian", "bandwidth": bandwidth}]


def test_grid_window_neither_filters_nor_rescales(project):
    stdout = project.build_results(
        estimates=build_gaussian_estimates(4), grid={"min": 60, "max": 80, "points": 21}
    )
    assert project.read_table("densities/gaussian_4.csv").density[10] == pytest.approx(
        0.01492049, abs=1e-8
    )
    (row,) = project.read_table("summary.csv").itertuples()
    assert row.mass == pytest.approx(0.399107, abs=1e-6)
    assert "cuts off 60.1% of the mass" in row.note
    assert row.note in stdout


@pytest.mark.parametrize(
    "grid", [{"min": 500, "max": 600}, {"min": 500}, {"max": -50, "points": 9}]
)
def test_grid_window_without_mass_is_rejected(project, grid):
    with pytest.raises(KdelibError, match="holds no mass: the data runs from 43 to 96"):
        project.build_results(grid=grid)


def test_coarse_grid_gives_exact_values_and_note(project):
    project.build_results(
        estimates=build_gaussian_estimates(0.02), grid={"min": 40, "max": 100, "points": 121}
    )
    table = project.read_table("densities/gaussian_0.02.csv")
    assert np.allclose(
        table.density, oracle.compute_density(WAITING_TIMES, "gaussian", 0.02, table.x), 0, 1e-13
    )
    assert "too coarse" in project.read_table("summary.csv").note[0]


def test_automatic_grid_gives_no_note(project):
    kernels = ["gaussian", "uniform", "exponential"]
    project.build_results(
        data=project.write_data({"x": [*WAITING_TIMES, 9999]}),
        estimates={"kernel": kernels, "bandwidth": [0.02, "sj"]},
    )
    assert project.read_table("summary.csv").note.isna().all()


def test_missing_values_are_counted_and_reported(project):
    project.write_file("a.csv", "x\n1\n2\n\n4\n7\n")
    stdout = project.build_results(
        data={"source": "a.csv", "column": "x"}, figures=[LOW_DPI_FIGURE]
    )
    assert project.read_table("summary.csv")[["n", "n_missing"]].values.tolist() == [[4, 1]]
    assert "1 row with a missing value was left out" in stdout
    assert (
        "leaving out 1 row"
        in (project.results_directory / "figures/density.caption.md").read_text()
    )


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"transform": "log"}, "a.csv: column 'x': row 6: 0 has no natural logarithm"),
        ({"bounds": [0, 4], "group": "g"}, "row 5: 5.0 is outside the bounds"),
        ({"weights": "w", "weight_type": "sampling", "group": "g"}, "row 6: the weight is -1"),
    ],
)
def test_errors_name_the_source_row(project, keys, message):
    project.write_file("a.csv", "Title\nx,w,g\n1,1,a\n\n5,1,b\n0,-1,a\n")
    with pytest.raises(KdelibError, match=message):
        project.build_results(data={"source": "a.csv", "column": "x", **keys})


def test_each_group_has_unit_area_or_is_reported_as_not_estimated(project):
    values = [*WAITING_TIMES[:100], 5, 5, 7, np.nan]
    groups = ["big"] * 90 + ["=1+1"] * 10 + ["constant", "constant", "single", "empty"]
    stdout = project.build_results(
        data=project.write_data({"x": values, "g": groups}, group="g"),
        estimates=build_gaussian_estimates("sj"),
        band={},
        figures=[LOW_DPI_FIGURE],
    )
    table, summary = (
        project.read_table("densities/gaussian_sj.csv"),
        project.read_table("summary.csv"),
    )
    assert list(table) == ["x", "density", "cdf", "lower", "upper", "group"]
    areas = {name: np.trapezoid(rows.density, rows.x) for name, rows in table.groupby("group")}
    assert areas == pytest.approx({"big": 1, "'=1+1": 1}, abs=0.005)
    assert list(summary.n) == [90, 10, 2, 1, 0]
    assert summary.h.nunique() == 2
    caption = (project.results_directory / "figures/density.caption.md").read_text()
    assert "could be estimated for constant (n = 2), single (n = 1) and empty (n = 0)" in caption
    for name in ("constant", "single", "empty"):
        assert "not estimated" in summary.set_index("group").note[name]
        assert f"group {name}: not estimated" in stdout


def test_groups_that_differ_only_in_case_stay_separate_with_note(project):
    project.build_results(
        data=project.write_data({"x": [1, 2, 3], "g": ["Aa", "aa", "b"]}, group="g")
    )
    summary = project.read_table("summary.csv")
    assert list(summary.group) == ["Aa", "aa", "b"]
    assert re.search("Aa.*aa.*letter case", summary.note[0])


def test_provenance_lists_every_output_and_no_absolute_path(project):
    project.build_results(data=project.write_data({"x": WAITING_TIMES}), figures=[LOW_DPI_FIGURE])
    text = (project.results_directory / "provenance.json").read_text()
    files = {
        name: content
        for name, content in project.read_results().items()
        if not name.startswith((".", "prov"))
    }
    provenance = json.loads(text)
    assert provenance["outputs"] == {
        name: hashlib.sha256(content).hexdigest() for name, content in files.items()
    }
    assert provenance["source"] == {
        "name": "data.csv",
        "sha256": hashlib.sha256((project.directory / "data.csv").read_bytes()).hexdigest(),
    }
    assert provenance["versions"]["numpy"] == np.__version__
    assert str(project.directory.parent) not in text


def test_summary_reports_h_and_kernel_sd(project):
    project.build_results(
        estimates={"kernel": ["gaussian", "epanechnikov", "uniform"], "bandwidth": 3}
    )
    summary = project.read_table("summary.csv")
    assert list(summary.h) == [3, 3, 3]
    assert list(summary.kernel_sd) == pytest.approx([3, 3 / 5**0.5, 3 / 3**0.5])


def test_note_names_its_estimates_unless_it_applies_to_all(project):
    stdout = project.build_results(
        data=project.write_data({"x": [70, np.nan, *WAITING_TIMES]}),
        estimates=build_gaussian_estimates([0.02, 2]),
        grid={"min": 20, "max": 120, "points": 201},
    )
    assert "kdelib note: 1 row with a missing value" in stdout
    assert "kdelib note: gaussian_0.02: the grid is too coarse" in stdout


def test_notes_beyond_limit_are_counted(project):
    frame = {"x": [-1, np.nan, 1] * 15, "g": np.repeat(range(15), 3)}
    stdout = project.build_results(data=project.write_data(frame, group="g"))
    assert stdout.count("1 row with a missing value") == 12
    assert f"kdelib note: 3 more are in {project.results_directory}/summary.csv" in stdout


def test_density_table_of_dates_contains_dates(project):
    data = project.write_data({"day": ["2020-03-01", "2020-03-04", "2020-03-09"]})
    project.build_results(data=data, grid={"min": "2020-03-01", "max": "2020-03-09", "points": 3})
    days = [x[:10] for x in project.read_table("densities/gaussian_2.csv").x]
    assert days == ["2020-03-01", "2020-03-05", "2020-03-09"]


def test_caption_may_omit_analysis_prefix_of_value_name(project):
    analyses = {
        "all": {},
        "few": {
            "data": project.write_data({"x": [1, 2, 4]}),
            "figures": [LOW_DPI_FIGURE | {"caption": "Of {n} rows."}],
        },
    }
    project.build_results(analyses=analyses)
    assert project.read_results()["few/figures/density.caption.md"] == b"Of 3 rows.\n"
