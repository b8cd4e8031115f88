"""The `figures` and `composites` sections. `kdelib.figures` validates kind-specific keys."""

from collections.abc import Iterable
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from kdelib.config import fields
from kdelib.config.fields import allow_single, require_choice
from kdelib.config.section import ConfigSection
from kdelib.core.estimators.spec import EstimatorSpec
from kdelib.errors import KdelibError, Limit, validate_pixel_count

THEMES = ("ticks", "white", "whitegrid", "dark", "darkgrid")
MARKS = ("median", "quartiles", "mean", "modes", "hdr", "n")
UNIT_MARKS = ("cluster_means", "pairs")
MAX_BIN_COUNT = 1000
ImageFormat = Annotated[str, require_choice("format", ("png", "pdf", "svg", "tiff", "eps"))]
Mark = Annotated[str, require_choice("mark", (*MARKS, "interval", *UNIT_MARKS))]
ShadeSide = Annotated[str, require_choice("side", ("below", "above"))]
ReferenceDistribution = Annotated[str, require_choice("distribution", ("normal", "lognormal"))]
LegendPosition = Annotated[
    str, require_choice("legend position", ("below", "right", "inside", "none"))
]


class AxisConfig(ConfigSection):
    """The label, limits and ticks of one axis."""

    label: str | None = None
    """The axis's label."""
    min: fields.Coordinate | None = None
    """Where the axis starts. The tables do not change."""
    max: fields.Coordinate | None = None
    """Where the axis ends."""
    ticks: Annotated[list[fields.Coordinate], Field(max_length=200)] | None = None
    """The tick positions; by default as many round values as fit."""
    format: Annotated[str, Field(min_length=1, max_length=100)] | None = None
    """The format of tick labels: `.1f`, `,`, `.0%` or `"${:,.0f}"`; for dates, `"%b %Y"`."""
    free: bool | None = None
    """Give each facet or `by` panel its own range. By default x is free if a shared axis would
    reduce a panel's curves to a line, and y is free if x is."""

    @model_validator(mode="after")
    def _validate_range(self) -> Self:
        if self.min is not None and self.max is not None and not self.min < self.max:
            raise KdelibError("min must be below max.")
        return self


class LineConfig(ConfigSection):
    """A reference line at one value of the variable."""

    x: fields.Coordinate
    """Required. The value of the variable that the line marks."""
    label: fields.Text | None = None
    """Written beside the line."""
    shade: ShadeSide | None = None
    """Shade this side, and label it with its share of the rows."""

    @model_validator(mode="before")
    @classmethod
    def _expand_x_shorthand(cls, raw_section: Any) -> Any:
        return raw_section if isinstance(raw_section, dict | LineConfig) else {"x": raw_section}


class BinWidthConfig(ConfigSection):
    """Histogram bins of one width."""

    width: Annotated[float, Field(gt=0, allow_inf_nan=False)]
    """Required. In the variable's unit, or on the scale of its `transform`."""


class PlotConfig(ConfigSection):
    """The kind and the options of a plot of one analysis."""

    kind: fields.LowercaseText = "density"
    """`density`, `facets`, `ridgeline`, `violin`, `raincloud`, `cdf`, `histogram`,
    `conditional`, `difference`, `effects`, `kernels` or `modes`."""
    estimates: Annotated[list[str], allow_single(str)] | None = None
    """The estimates to show, by table name (`gaussian_sj`) or kernel; by default all. `[]` leaves
    a histogram or an empirical cdf alone."""
    rug: bool | None = None
    """Mark the data. By default: under overlaid curves, in rainclouds, and in violins of few
    values."""
    histogram: bool = False
    """Draw a histogram behind the curves."""
    bins: Annotated[int, Field(ge=1, le=MAX_BIN_COUNT)] | BinWidthConfig | None = None
    """A histogram's number of bins, or `{width}`; by default as fine as the curve's detail."""
    pooled: bool = False
    """Draw all groups together, in grey behind each."""
    reference_distribution: ReferenceDistribution | None = None
    """A distribution to fit to each group, and draw as a dashed curve."""
    fill: bool | None = None
    """Shade under the curves; by default ridges, violins and rainclouds only."""
    trim: bool | None = None
    """End each curve at its group's lowest and highest values; by default in violins and
    rainclouds only."""
    brackets: bool = False
    """Write the adjusted p-values of `compare.test` on brackets over violins or rainclouds."""
    scale: Annotated[str, require_choice("scale", ("auto", "area", "count", "peak"))] = "auto"
    """Each curve has area 1, an area of its group's size, or height 1. `auto` is `area`,
    or `peak` for ridges and rainclouds of which most would be flat."""
    marks: Annotated[list[Mark], allow_single(Mark)] = []
    """Statistics to mark on each curve."""
    lines: Annotated[
        list[LineConfig], Field(max_length=50), allow_single(LineConfig | float | str)
    ] = []
    """Values to mark with a line."""
    horizontal: bool | None = None
    """Draw violins, rainclouds or effects horizontally; by default if their names would not fit,
    and effects also outside a composite."""
    x: AxisConfig = AxisConfig()
    """The variable's axis, also when it is vertical, as for violins."""
    y: AxisConfig = AxisConfig()
    """The other axis."""

    @property
    def draws_curves(self) -> bool:
        """Whether any smooth curve is drawn."""
        return self.estimates != []

    @property
    def trims_curves(self) -> bool:
        """Whether the key `trim`, or else the kind, ends the curves at their data."""
        return self.kind in ("violin", "raincloud") if self.trim is None else self.trim

    @property
    def draws_units(self) -> bool:
        """Whether a mark shows the independent units."""
        return any(mark in UNIT_MARKS for mark in self.marks)

    @property
    def draws_histogram(self) -> bool:
        """Whether the kind or the key `histogram` asks for bars."""
        return self.histogram or self.kind == "histogram"

    @property
    def counts_per_bin(self) -> bool:
        """Whether heights are counts per bin, not per unit of x."""
        return self.scale == "count" and (self.kind == "histogram" or not self.draws_curves)

    @property
    def shaded_tails(self) -> list[tuple[float, str]]:
        """The x and the shaded side of each line that has one."""
        return [(line.x, line.shade) for line in self.lines if line.shade]

    def select_specs(self, specs: Iterable[EstimatorSpec]) -> list[EstimatorSpec]:
        """Return the `specs` whose name or kernel is in `estimates`, or all if that is unset.

        A plot without curves takes the first, whose range and detail set its axis and its bins.
        """
        if not self.draws_curves:
            return list(specs)[:1]
        requested = {name.lower() for name in self.estimates or ()}
        return [spec for spec in specs if not requested or requested & {spec.name, spec.kernel}]


class PageConfig(ConfigSection):
    """The size, formats and style of a figure file."""

    name: fields.FileName | None = None
    """The file's name; by default the kind."""
    formats: Annotated[list[ImageFormat], Field(min_length=1), allow_single(ImageFormat)] = [
        "png",
        "pdf",
    ]
    """One format, or a list."""
    width: fields.Length = Field(default="170mm", validate_default=True)
    """The exact width, in `mm`, `cm` or `in`."""
    height: fields.Length | None = None
    """The exact height; by default what the panels and the legend need."""
    dpi: Annotated[int, Field(ge=30, le=2400)] = 300
    """The resolution of a PNG or TIFF, and of overlapping fills in an EPS."""
    font: fields.Text = "DejaVu Sans"
    """An installed font family. The default comes with matplotlib."""
    editable_text: bool = False
    """Keep an SVG's text as text, in place of outlines. Whoever opens it needs the font."""
    title: fields.Text | None = None
    """A title above the figure."""
    math: bool = False
    """Set `$...$` in titles and labels as maths."""
    theme: Annotated[str, require_choice("theme", THEMES)] | None = None
    """A seaborn style."""
    palette: fields.Palette | None = None
    """A seaborn palette or a list of colours, instead of the Okabe-Ito colours."""
    legend: LegendPosition = "below"
    """The legend's position. `inside` uses a corner without data."""
    caption: str | None = None
    """Your own caption, in which `{name}` stands for that entry of values.yml."""

    @model_validator(mode="after")
    def _validate_size(self) -> Self:
        validate_pixel_count(self.width, self.height or self.width / 2, self.dpi)
        return self


class PanelConfig(PlotConfig):
    """One plot in a composite."""

    analysis: str = ""
    """The name of the analysis to draw."""
    title: fields.Text | None = None
    """A title above the panel."""

    @model_validator(mode="before")
    @classmethod
    def _expand_name_shorthand(cls, raw_section: Any) -> Any:
        return {"analysis": raw_section} if isinstance(raw_section, str) else raw_section


class CompositeConfig(PageConfig):
    """A figure with one or more panels. Every figure is rendered as a composite."""

    name: fields.FileName
    """Required. The file's name."""
    panels: Annotated[
        list[PanelConfig],
        Field(min_length=1, max_length=Limit.PANELS.maximum),
        allow_single(PanelConfig | str),
    ]
    """Required. Each is an analysis's name, or `analysis` with a kind and its keys."""
    columns: Annotated[int, Field(ge=1)] | None = None
    """Panels in each row; by default as near a square as the width allows."""


class FigureConfig(PlotConfig, PageConfig):
    """One entry of `figures`: a single plot on its own page."""

    def to_composite(self, analysis: str) -> CompositeConfig:
        """Return the equivalent composite, whose single panel shows `analysis`."""
        plot_values = {key: getattr(self, key) for key in PlotConfig.model_fields}
        page_values = {key: getattr(self, key) for key in PageConfig.model_fields}
        page_values["name"] = self.name or self.kind
        panel = PanelConfig.model_construct(
            self.model_fields_set & set(plot_values), **plot_values, analysis=analysis
        )
        return CompositeConfig.model_construct(
            self.model_fields_set & set(page_values), **page_values, panels=[panel]
        )
