"""`kdelib.analyse` and `kdelib.plot` reproduce the workflow's outputs."""

import inspect
import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from PIL import Image

import kdelib
from kdelib.text.formatting import escape_markdown

from datasets import DATA_DIRECTORY, geyser
from projects import read_csv_round_trip

pytestmark = pytest.mark.filterwarnings("ignore::kdelib.KdelibWarning")

PENGUINS = pd.read_csv(DATA_DIRECTORY / "penguins.csv")
DATA_OPTIONS = {
    "group": "species",
    "by": "island",
    "where": {"sex": {"not": None}},
    "label": "Mass",
}
ANALYSIS_OPTIONS = {
    "estimates": ["auto", {"kernel": "biweight", "shared": True}],
    "band": {"level": 0.9},
    "statistics": {"below": [3500], "hdr": [0.5]},
    "compare": {},
    "groups": {"species": {"names": {"Adelie": "Adélie"}}},
}
FIGURES = [
    {"kind": kind, "formats": "png", "dpi": 50, **keys}
    for kind, keys in [("violin", {"estimates": "auto", "marks": "median"}), ("difference", {})]
]


@pytest.mark.slow
def test_tables_notes_figures_and_captions_equal_those_of_the_workflow(project):
    data = {"source": str(DATA_DIRECTORY / "penguins.csv"), "column": "body_mass_g", **DATA_OPTIONS}
    output = project.build_results(data=data, figures=FIGURES, **ANALYSIS_OPTIONS)
    result = kdelib.analyse(PENGUINS, "body_mass_g", **DATA_OPTIONS, **ANALYSIS_OPTIONS)
    assert list(result.densities) == ["auto", "biweight_sj_shared"]
    tables = {f"densities/{name}": table for name, table in result.densities.items()}
    for name in ("summary", "statistics", "comparisons", "differences"):
        tables[name] = getattr(result, name)
    for name, table in tables.items():
        actual = read_csv_round_trip(io.StringIO(table.to_csv(index=False)))
        assert len(table)
        pd.testing.assert_frame_equal(
            actual, project.read_table(f"{name}.csv"), check_dtype=False, check_exact=True
        )
    notes = [line for line in output.splitlines() if line.startswith("kdelib note")]
    assert notes == [f"kdelib note: {note}" for note in result.notes]
    files = project.read_results()
    assert result.methods.encode() == files["methods.md"]
    for keys in FIGURES:
        image = io.BytesIO()
        result.figure(**keys).savefig(image, format="png")
        expected_image = io.BytesIO(files[f"figures/{keys['kind']}.png"])
        assert (
            Image.open(image).convert("RGB").tobytes()
            == Image.open(expected_image).convert("RGB").tobytes()
        )
        caption = files[f"figures/{keys['kind']}.caption.md"].decode()
        assert escape_markdown(result.caption(**keys)) + "\n" == caption


@pytest.mark.parametrize(
    "convert", [pl.from_pandas, pa.Table.from_pandas, lambda frame: frame.to_dict("list")]
)
def test_all_frame_types_give_equal_tables(convert):
    expected = kdelib.analyse(PENGUINS, "body_mass_g", group="sex")
    actual = kdelib.analyse(convert(PENGUINS), "body_mass_g", group="sex")
    assert actual.densities["auto"].equals(expected.densities["auto"])
    assert actual.statistics.equals(expected.statistics)


def test_analyse_emits_notes_as_warnings():
    with pytest.warns(kdelib.KdelibWarning, match="2 rows with missing values"):
        kdelib.analyse(PENGUINS, "body_mass_g")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"gruop": "kind"}, "gruop: unknown key. Did you mean 'group'"),
        ({"hue": "kind"}, "hue: unknown key. Did you mean 'group'"),
        ({"kernel": "normal"}, "Did you mean 'gaussian'"),
        ({"sheet": "a"}, "sheet: unknown key"),
        ({"group": geyser.kind}, "group: give the name"),
        ({"statistics": {"quantiles": np.array([0.5, 2])}}, r"quantiles: 2.0 is not allowed"),
        ({"where": {"waiting": ">60"}}, "above"),
        ({"group": "knid"}, "Did you mean 'kind'"),
        ({"band": {"level": 95}}, "band.level: 95"),
        ({"kernel": "cosine", "estimates": "auto"}, "not both"),
        ({"compare": {}}, "group"),
        ({"grid": {"points": 1_000_000}, "bandwidth": list(range(1, 60))}, "groups × points"),
    ],
)
def test_invalid_options_raise(keys, message):
    with pytest.raises(kdelib.KdelibError, match=message):
        kdelib.analyse(geyser, "waiting", **keys)


def test_figure_validates_its_options():
    with pytest.raises(kdelib.KdelibError, match="histogram: kind cdf cannot"):
        kdelib.analyse(geyser, "waiting").figure("cdf", histogram=True)


def test_plot_draws_the_tables_on_the_given_axes():
    ax = Figure().subplots()
    assert kdelib.plot(geyser, "waiting", group="kind", fill=True, rug=False, lw=3, ax=ax) is ax
    table = kdelib.analyse(geyser, "waiting", group="kind").densities["auto"]
    peaks = table.groupby("group", sort=False).density.max()
    assert [line.get_ydata().max() for line in ax.lines] == pytest.approx(list(peaks))
    assert {line.get_linewidth() for line in ax.lines} == {3}
    assert [text.get_text() for text in ax.get_legend().texts] == list(peaks.index)


def test_plot_sets_a_literal_title_and_suggests_panel_keys():
    ax = kdelib.plot(geyser, "waiting", title="$5 to $6", ax=Figure().subplots())
    assert (ax.get_title(), ax.title.get_parse_math()) == ("$5 to $6", False)
    with pytest.raises(kdelib.KdelibError, match="Did you mean 'marks'"):
        kdelib.plot(geyser, "waiting", mark="mean")


def iter_public_functions():
    for name in kdelib.__all__:
        public_object = getattr(kdelib, name)
        if inspect.isfunction(public_object):
            yield public_object
        elif not issubclass(public_object, Exception):
            members = (
                getattr(public_object, member_name)
                for member_name in vars(public_object)
                if not member_name.startswith("_")
            )
            yield from filter(inspect.isroutine, members)


@pytest.mark.parametrize("function", list(filter(callable, iter_public_functions())))
def test_a_public_function_names_its_parameters_and_has_an_example(function):
    description, _, example = function.__doc__.partition(">>>")
    assert example
    assert [
        name for name in inspect.signature(function).parameters if name not in description + "self"
    ] == []


@pytest.mark.parametrize("public_class", [kdelib.Result, kdelib.Estimate])
def test_every_public_attribute_has_a_docstring(public_class):
    members = {name: value for name, value in vars(public_class).items() if name[0] != "_"}
    assert [name for name, value in members.items() if not value.__doc__] == []


def test_caption_cites_the_share_that_labels_a_shaded_line():
    result = kdelib.analyse(geyser, "waiting")
    lines = [{"x": 80.5, "shade": "above"}]
    expected = f"{np.mean(geyser.waiting > 80.5):.1%}"
    assert result.caption(lines=lines, caption="{share_above_80_5}") == expected
    assert [text.get_text() for text in result.figure(lines=lines).axes[0].texts] == [
        f"{expected} above"
    ]


def test_plot_emits_notes_as_warnings():
    with pytest.warns(kdelib.KdelibWarning, match="2 rows with missing values"):
        kdelib.plot(PENGUINS, "body_mass_g", ax=Figure().subplots())


def test_the_notes_name_a_group_that_was_not_compared():
    frame = {"x": range(61), "g": ["a", "b"] * 30 + ["lone"]}
    notes = kdelib.analyse(frame, "x", group="g", bandwidth=3, compare={}).notes
    assert notes[-1].startswith("not compared") and notes[-1].endswith(": lone")


def test_difference_table_size_is_validated_before_estimation(monkeypatch):
    monkeypatch.setattr(
        "kdelib.analysis.run.estimate_curves", lambda *_: pytest.fail("estimation started")
    )
    frame = {"x": range(600), "g": list(range(20)) * 30}
    with pytest.raises(kdelib.KdelibError, match="compare fewer groups"):
        kdelib.analyse(frame, "x", group="g", compare={}, grid={"points": 1_000_000})


@pytest.mark.parametrize(("keys", "count"), [({}, 1), ({"transform": "log"}, 0)])
def test_wide_range_note_suggests_a_log_transform(keys, count):
    notes = kdelib.analyse({"x": np.geomspace(1, 3e5, 200)}, "x", **keys).notes
    assert notes.count("the values span over 4 orders of magnitude; try transform: log") == count
