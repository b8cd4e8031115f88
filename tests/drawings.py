"""Analyses for the figure tests, and functions that read a figure's artists."""

import re
import warnings
from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd
import yaml
from matplotlib.text import Text

import kdelib
from kdelib.config.figures import CompositeConfig
from kdelib.figures.drawing.palettes import build_color_order
from kdelib.figures.rendering import draw_composite

from datasets import DATA_DIRECTORY, REPOSITORY_ROOT

PENGUINS = pd.read_csv(DATA_DIRECTORY / "penguins.csv").dropna()
MASS_BY_SPECIES = {
    species: rows.body_mass_g.to_numpy()
    for species, rows in PENGUINS.groupby("species", sort=False)
}
LONG_LABEL = "Price ($) vs cost ($) in {braces}, with a long account of what was measured and how"


def run_analysis(frame, column="x", **options):
    """Call `kdelib.analyse` with its warnings suppressed."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", kdelib.KdelibWarning)
        return kdelib.analyse(frame, column, **options)


def analyse_penguins(column="body_mass_g", **options):
    """Analyse `column` by species. An option of None removes that default."""
    groups = {"species": {"order": list(MASS_BY_SPECIES)}, "sex": {"order": ["female", "male"]}}
    options = {"group": "species", "bandwidth": "sj", "groups": groups} | options
    options = {key: value for key, value in options.items() if value is not None}
    return run_analysis(PENGUINS, column, **options)


@cache
def analyse_case(name, **options):
    """Run the first analysis of tests/cases/`name`."""
    case_directory = REPOSITORY_ROOT / "tests" / "cases" / name
    data = yaml.safe_load((case_directory / "config.yaml").read_text())["data"]
    frame = pd.read_csv(case_directory / data.pop("source"))
    return run_analysis(frame, **data | {"bandwidth": "sj"} | options)


def draw_panels(results, panels, **options):
    """Return the composite figure of `panels`, and its caption."""
    groupings = [result.groups.group for result in results.values() if result.groups.group]
    config = CompositeConfig(name="f", panels=panels, **{"dpi": 100} | options)
    return draw_composite(config, results, build_color_order(groupings))


def find_artists(parent, gid):
    """Return the children of the Axes or figure `parent` that have `gid`."""
    return [artist for artist in parent.get_children() if artist.get_gid() == gid]


def get_vertices(collection):
    """Return the x and y of the vertices of the filled area `collection`."""
    return np.concatenate([path.vertices for path in collection.get_paths()]).T


def read_legend(figure):
    """Return the title of the only legend in `figure`, and its handles by label."""
    (legend,) = figure.legends
    labels = [text.get_text() for text in legend.get_texts()]
    (title,) = get_legend_titles(figure) or [""]
    return title, dict(zip(labels, legend.legend_handles, strict=True))


def get_legend_titles(figure):
    """Return the non-empty legend titles in `figure`, including those beside a legend."""
    titles = find_artists(figure, "legend title")
    titles += [legend.get_title() for legend in figure.legends]
    return [title.get_text() for title in titles if title.get_text()]


def get_ticks(axis):
    """Return the major tick positions of `axis` by label."""
    labels = axis.get_major_formatter().format_ticks(axis.get_ticklocs())
    return dict(zip(labels, axis.get_ticklocs(), strict=True))


def find_text_artists(figure):
    """Return the visible, non-empty Text artists in `figure`."""
    figure.draw_without_rendering()
    axes = [axis for ax in figure.axes for axis in (ax.xaxis, ax.yaxis)]
    unused = {tick.label1 for axis in axes for tick in axis.majorTicks[len(axis.get_ticklocs()) :]}
    texts = figure.findobj(Text)
    return [text for text in texts if text.get_visible() and text.get_text() and text not in unused]


def get_visible_strings(figure):
    """Return every string that `figure` displays."""
    return [text.get_text() for text in find_text_artists(figure)]


def parse_tick_label(label):
    """Return the value of a typeset number such as "−2×10⁶" or "90°"."""
    label = re.sub("(×?)10(?=[⁻⁰¹²³⁴-⁹])", lambda match: "e" if match[1] else "1e", label)
    return float(label.translate(str.maketrans("−⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "--0123456789", "°")))


def assert_print_ready(figure):
    """Assert that no text is under 7 pt, clipped, or overlapping other text or another Axes."""
    boxes = {text: text.get_window_extent().padded(-0.5) for text in find_text_artists(figure)}
    for text, box in boxes.items():
        assert text.get_fontsize() >= 7
        assert figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max), text
        assert not any(box.overlaps(ax.bbox) for ax in figure.axes if text not in ax.texts), text
    for first, second in combinations(boxes, 2):
        assert not boxes[first].overlaps(boxes[second]), (first, second)
