"""The registry of figure kinds. To add one, write a module and an entry in `KINDS`."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from kdelib.analysis.groups import Groups
from kdelib.config.figures import MARKS, UNIT_MARKS, PlotConfig
from kdelib.config.settings import Settings
from kdelib.core.estimators.spec import EstimatorSpec
from kdelib.figures.drawing.context import PanelContext
from kdelib.figures.drawing.styles import DrawResult
from kdelib.figures.drawing.subplots import PanelArea
from kdelib.figures.kinds import (
    cdf,
    conditional,
    density,
    difference,
    effects,
    facets,
    kernels,
    modes,
    ridgeline,
    violin,
)


class FigureKind(NamedTuple):
    """How one value of the figure key `kind` is drawn and validated."""

    description: str
    """What it shows, for the reference page."""
    draw: Callable[[PanelArea, PanelContext], DrawResult]
    supported_options: set[str]
    """The keys and marks that it can draw, besides `x` and `y.label`. Any other is an error."""
    count_subplots: Callable[[Groups, Sequence[EstimatorSpec], Settings], int] = (
        density.count_subplots
    )
    supports_band: bool = False
    needs_comparisons: bool = False
    validate: Callable[[PlotConfig, Settings], None] | None = None
    """Raises `ConfigKeyError` if the analysis lacks something else that the kind needs."""
    has_variable_axis: bool = True
    """Whether x is the variable, on its own scale."""


Y_AXIS_OPTIONS = {"y.min", "y.max", "y.ticks", "y.format"}
CURVE_OPTIONS = {"estimates", "palette", "lines", "shade", "fill", "scale", "rug", "trim", *MARKS}
VIOLIN_OPTIONS = CURVE_OPTIONS | {"horizontal", "brackets", "interval", *UNIT_MARKS}
OVERLAY_OPTIONS = {"pooled", "reference_distribution", "x.free"}
KERNELS_OPTIONS = CURVE_OPTIONS | Y_AXIS_OPTIONS | {"histogram", "bins"}
DENSITY_OPTIONS = KERNELS_OPTIONS | OVERLAY_OPTIONS | {"y.free"}
CDF_OPTIONS = (CURVE_OPTIONS - {"fill", "scale", "rug", "hdr"}) | Y_AXIS_OPTIONS | OVERLAY_OPTIONS
DIFFERENCE_OPTIONS = {"palette", "lines", "fill"} | Y_AXIS_OPTIONS

KINDS = {
    "density": FigureKind(
        "The estimates on one axis, with a rug, an optional histogram and any band.",
        density.draw_density,
        DENSITY_OPTIONS,
        supports_band=True,
    ),
    "facets": FigureKind(
        "A lettered panel for each group, or without groups for each estimate, on shared axes.",
        facets.draw_facets,
        DENSITY_OPTIONS,
        facets.count_subplots,
        supports_band=True,
    ),
    "ridgeline": FigureKind(
        "A ridge for each group, or without groups for each estimate, stacked on one scale.",
        ridgeline.draw_ridgeline,
        CURVE_OPTIONS | {"interval"},
        supports_band=True,
    ),
    "violin": FigureKind(
        "A violin for each group. With `by`, each value has its groups side by side, or two as "
        "halves.",
        violin.draw_violins,
        VIOLIN_OPTIONS,
        lambda *_: 1,
    ),
    "raincloud": FigureKind(
        "A half violin for each group, beside its box or interval and its points.",
        violin.draw_violins,
        VIOLIN_OPTIONS,
        lambda *_: 1,
    ),
    "cdf": FigureKind(
        "The smooth distribution function over the empirical one, or that alone.",
        cdf.draw_cdf,
        CDF_OPTIONS,
    ),
    "histogram": FigureKind(
        "A histogram with the curve, or alone with `estimates: []`. Over three groups get a panel "
        "each.",
        facets.draw_histograms,
        DENSITY_OPTIONS,
        facets.count_histogram_subplots,
        supports_band=True,
    ),
    "conditional": FigureKind(
        "Each group's share of the rows along x: stacked, or as lines with any band.",
        conditional.draw_shares,
        {"palette", "lines", "fill", "rug", "n", "x.free"} | Y_AXIS_OPTIONS,
        validate=conditional.validate_groups,
    ),
    "difference": FigureKind(
        "Each comparison: one group's density less another's, with its band.",
        difference.draw_differences,
        DIFFERENCE_OPTIONS,
        difference.count_subplots,
        needs_comparisons=True,
    ),
    "effects": FigureKind(
        "Each comparison's difference of means and of medians, with confidence limits.",
        effects.draw_effects,
        {"horizontal"},
        lambda *_: 1,
        needs_comparisons=True,
        validate=effects.validate_scale,
        has_variable_axis=False,
    ),
    "kernels": FigureKind(
        "A row for each kernel: its shape on the left, its estimates on the right.",
        kernels.draw_kernels,
        KERNELS_OPTIONS,
        kernels.count_subplots,
        supports_band=True,
        validate=kernels.validate_estimates,
    ),
    "modes": FigureKind(
        "A mode tree above a SiZer map, across bandwidths, with each selector's choice marked.",
        modes.draw_modes,
        {"lines"} | Y_AXIS_OPTIONS,
        modes.count_subplots,
    ),
}
