"""The top-level config, the settings of each analysis, and the sections on what to compute."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from kdelib.config import fields
from kdelib.config.data import DataConfig, GroupStyle, validate_styled_columns
from kdelib.config.fields import allow_boolean, allow_single, require_choice
from kdelib.config.figures import CompositeConfig, FigureConfig
from kdelib.config.section import (
    REQUIRED_KEY_MESSAGE,
    ConfigKeyError,
    ConfigSection,
    Stage,
    add_key_path,
)
from kdelib.config.tables import TableConfig
from kdelib.core.estimators.spec import AUTO, EstimatorSpec
from kdelib.core.inference.bands import BAND_TYPES
from kdelib.core.samples.observations import validate_weight_type
from kdelib.core.validation import validate_level
from kdelib.errors import KdelibError, Limit, suggest_names

TESTS = ("distribution", "mean", "rank")


class GridConfig(ConfigSection):
    """The points at which the density tables are evaluated."""

    min: fields.Coordinate | None = None
    """The first x; by default just below the data."""
    max: fields.Coordinate | None = None
    """The last x; by default just above the data."""
    points: Annotated[int, Field(ge=2, le=Limit.GRID_POINTS.maximum)] | None = None
    """This many evenly spaced points; by default chosen from h, where the data is."""

    @model_validator(mode="after")
    def _validate_range(self) -> Self:
        if self.min is not None and self.max is not None and not 0 < self.max - self.min < 1e300:
            raise KdelibError(f"min ({self.min:g}) must be below max ({self.max:g}).")
        return self


class EstimateConfig(ConfigSection):
    """One entry of `estimates`: `auto`, or the product of kernels and bandwidths."""

    kernel: Annotated[
        list[fields.KernelName], Field(min_length=1), allow_single(fields.KernelName)
    ] = []
    """A kernel, or a list of them; by default `auto`, or `gaussian` if there is a bandwidth."""
    bandwidth: Annotated[
        list[fields.Bandwidth], Field(min_length=1), allow_single(fields.Bandwidth)
    ] = []
    """A number above 0 or a selector, or a list of them; by default `sj`. Lists give every pair."""
    adjust: fields.BandwidthFactor = 1
    """Multiplies the bandwidth."""
    shared: bool = False
    """One h for all groups. The table's name ends in `_shared`."""

    @model_validator(mode="before")
    @classmethod
    def _expand_auto_shorthand(cls, raw_section: Any) -> Any:
        return (
            {}
            if isinstance(raw_section, str) and raw_section.strip().lower() == AUTO
            else raw_section
        )

    @model_validator(mode="after")
    def _reject_auto_with_bandwidth(self) -> Self:
        if self.bandwidth and AUTO in self.kernel:
            raise ConfigKeyError("auto chooses its own. Use adjust, or name a kernel.", "bandwidth")
        return self

    @classmethod
    def from_spec(cls, spec: EstimatorSpec) -> Self:
        """Return the entry that expands to `spec` alone."""
        bandwidth = [] if spec.is_auto else [spec.bandwidth]
        return cls.model_construct(
            kernel=[spec.kernel], bandwidth=bandwidth, adjust=spec.adjust, shared=spec.shared
        )

    def expand_specs(self) -> Iterator[EstimatorSpec]:
        """Yield an estimator spec for every kernel/bandwidth pair, with defaults applied."""
        default_kernel = "gaussian" if self.bandwidth else AUTO
        for kernel in self.kernel or [default_kernel]:
            default_bandwidth = AUTO if kernel == AUTO else "sj"
            for bandwidth in self.bandwidth or [default_bandwidth]:
                yield EstimatorSpec(kernel, bandwidth, self.adjust, self.shared)


class BandConfig(ConfigSection):
    """The confidence band of each estimate."""

    level: Annotated[float, AfterValidator(validate_level)] = 0.95
    """The confidence level, from 0.5 to below 1."""
    type: Annotated[str, require_choice("band type", BAND_TYPES)] = "simultaneous"
    """Whether the band covers the whole curve at once, or each point."""


class StatisticsConfig(ConfigSection):
    """Additional summary statistics."""

    quantiles: Annotated[
        list[fields.Probability], allow_single(fields.Probability), Stage.COMPARISON
    ] = []
    """Additional quantiles, besides the quartiles."""
    below: Annotated[
        list[fields.Coordinate], allow_single(fields.Coordinate), Stage.COMPARISON
    ] = []
    """Thresholds: the share of the rows strictly below each."""
    hdr: Annotated[list[fields.Probability], allow_single(fields.Probability)] = []
    """The levels of highest-density regions."""


class CompareConfig(ConfigSection):
    """The comparison of groups."""

    reference: fields.Text | None = None
    """Each group is compared with this one; by default every pair is compared."""
    paired: bool | None = None
    """Whether the columns of a wide table are paired by row. Required when they are compared,
    unless `data.cluster` names the unit."""
    test: Annotated[str, require_choice("test", TESTS)] = "distribution"
    """The test that figures and tables quote: of equal distributions, means or mean ranks."""


class AnalysisConfig(ConfigSection):
    """The keys that an entry of `analyses` may override."""

    data: DataConfig = DataConfig()
    """Required. The values to smooth."""
    grid: Annotated[GridConfig, Stage.DENSITY] = GridConfig()
    """The points of the tables. A window only: it never filters or rescales."""
    estimates: Annotated[list[EstimateConfig], allow_single(EstimateConfig), Stage.DENSITY] = []
    """`auto`, which is the default, or kernels and bandwidths."""
    band: Annotated[BandConfig | None, allow_boolean(BandConfig), Stage.DENSITY] = None
    """A confidence band for the true density. Without the key, there is none."""
    statistics: Annotated[StatisticsConfig, Stage.DENSITY] = StatisticsConfig()
    """Additional rows of statistics.csv."""
    compare: Annotated[CompareConfig | None, allow_boolean(CompareConfig), Stage.COMPARISON] = None
    """Compare the groups, within each value of `by`."""
    figures: Annotated[list[FigureConfig], allow_single(FigureConfig), Stage.PLAN] = []
    """The figures to draw; by default one `density`, or `kernels` if only pairs are estimated."""


class Settings(AnalysisConfig):
    """The resolved settings of one analysis, including the keys that apply to the whole run."""

    groups: Annotated[dict[str, GroupStyle], Stage.SAMPLES] = {}
    """Column → how its groups are ordered, named and coloured."""
    words: Annotated[dict[str, str], Stage.DISPLAY] = {}
    """An English word or phrase that figures write → its replacement."""
    decimal_mark: Annotated[fields.DecimalMark, Stage.DISPLAY] = "."
    """The decimal mark that figures write."""

    @property
    def estimator_specs(self) -> list[EstimatorSpec]:
        """The distinct estimator specs that `estimates` expands to, in order."""
        entries = self.estimates or [EstimateConfig()]
        return list(dict.fromkeys(spec for entry in entries for spec in entry.expand_specs()))

    @property
    def is_paired_by_row(self) -> bool:
        """Whether comparisons pair a wide table's columns by row, where no design does so."""
        return bool(self.compare and self.compare.paired and not self.data.has_design)

    def update_data(self, **keys: Any) -> Self:
        """Return a copy in which `keys` replace those of `data`, without validation."""
        return self.model_copy(update={"data": self.data.model_copy(update=keys)})

    @model_validator(mode="after")
    def _validate_model(self) -> Self:
        self.validate_consistency()
        return self

    def validate_consistency(self) -> None:
        """Raise ConfigKeyError for a missing required key or for conflicting keys."""
        if not self.data.column:
            raise ConfigKeyError(REQUIRED_KEY_MESSAGE, "data", "column")
        try:
            validate_weight_type(self.data.weights is not None, self.data.weight_type)
        except KdelibError as error:
            raise ConfigKeyError(str(error), "data", "weight_type") from None
        with add_key_path("data"):
            self.data.validate_consistency()
        if self.compare:
            with add_key_path("compare"):
                self._validate_comparison(self.compare)
        _validate_unique_names([figure.name or figure.kind for figure in self.figures], "figures")

    def _validate_comparison(self, compare: CompareConfig) -> None:
        data = self.data
        if self.is_paired_by_row and data.weight_type == "frequency":
            raise ConfigKeyError(
                "it makes each row one unit, but a frequency weight stands for several. Give a "
                "row for each subject.",
                "paired",
            )
        if data.period and compare.test != "distribution":
            raise ConfigKeyError(
                f"a circular variable has no {compare.test} test. Use distribution.", "test"
            )


class Config(Settings):
    """A complete config: top-level settings, named analyses, composites and the output path."""

    analyses: dict[fields.FileName, AnalysisConfig] = {}
    """Name → keys that replace the top-level ones. Each is written to `<output>/<name>/`."""
    composites: Annotated[list[CompositeConfig], allow_single(CompositeConfig)] = []
    """Figures whose panels come from any analyses, written to `<output>/figures/`."""
    tables: Annotated[list[TableConfig], allow_single(TableConfig)] = []
    """Descriptive tables of any analyses by group, written to `<output>/tables/`."""
    output: fields.DirectoryPath = "results"
    """The output directory."""

    def resolve_analyses(self) -> dict[str, Settings]:
        """Return the full settings of each analysis. Without `analyses` there is one, named ""."""
        analyses = self.analyses or {"": AnalysisConfig()}
        return {name: self._resolve_analysis(analysis) for name, analysis in analyses.items()}

    def _resolve_analysis(self, analysis: AnalysisConfig) -> Settings:
        values = {
            key: getattr(analysis if key in analysis.model_fields_set else self, key)
            for key in Settings.model_fields
        }
        values["data"] = analysis.data.inherit_from(self.data)
        settings = Settings.model_construct(**values)
        if "figures" in analysis.model_fields_set | self.model_fields_set:
            return settings
        kind = "density" if any(spec.is_auto for spec in settings.estimator_specs) else "kernels"
        return settings.model_copy(update={"figures": [FigureConfig(kind=kind)]})

    def validate_consistency(self) -> None:
        """Validate every resolved analysis, the total pair count, and the output names."""
        _validate_unique_names(self.analyses, "analyses")
        Limit.PAIRS.enforce(
            self._count_pairs(), "Shorten estimates, or split the work over several runs."
        )
        analyses = self.resolve_analyses()
        for name, settings in analyses.items():
            key_path = ("analyses", name) if name else ()
            with add_key_path(*key_path):
                if not settings.data.source:
                    raise ConfigKeyError(REQUIRED_KEY_MESSAGE, "data", "source")
                settings.validate_consistency()
        validate_styled_columns(self.groups, (settings.data for settings in analyses.values()))
        top_level_figures = analyses[""].figures if "" in analyses else []
        names = [figure.name or figure.kind for figure in top_level_figures]
        names += [composite.name or "" for composite in self.composites]
        _validate_unique_names(names, "composites")
        _validate_unique_names([table.name for table in self.tables], "tables")
        for index, table in enumerate(self.tables):
            with add_key_path("tables", index):
                validate_table(table, analyses)

    def _count_pairs(self) -> int:
        """Count kernel/bandwidth pairs from list lengths, since they may be too many to expand."""
        pair_count = 0
        for analysis in list(self.analyses.values()) or [self]:
            section = analysis if "estimates" in analysis.model_fields_set else self
            for entry in section.estimates:
                pair_count += max(len(entry.kernel), 1) * max(len(entry.bandwidth), 1)
        return pair_count


def validate_table(table: TableConfig, analyses: Mapping[str, Settings]) -> None:
    """Raise ConfigKeyError unless the `analyses` that `table` selects can share its columns."""
    for name in table.analyses:
        if name not in analyses:
            advice = "Remove this key." if "" in analyses else suggest_names(name, analyses)
            raise ConfigKeyError(f"no analysis is named {name!r}. {advice}", "analyses")
    first, *others = (analyses[name].data for name in table.analyses or analyses)
    columns = list(dict.fromkeys(data.group for data in (first, *others) if data.group))
    if len(columns) > 1:
        raise ConfigKeyError(
            f"one is grouped by {columns[0]!r} and another by {columns[1]!r}. List those that have "
            "the same group.",
            "analyses",
        )
    if table.categories and (first.weights or first.may_be_stacked):
        raise ConfigKeyError(
            "the first analysis must have one column and no weights, since its rows are counted. "
            "For weighted shares, analyse a numeric code with discrete: true.",
            "categories",
        )
    if first.group in table.categories:
        raise ConfigKeyError(f"{first.group!r} is the group. Remove it.", "categories")


def _validate_unique_names(names: Iterable[str], key: str) -> None:
    seen_names = set()
    for name in names:
        if name.casefold() in seen_names:  # some file systems are case-insensitive
            raise ConfigKeyError(f"two are named {name!r}. Give each its own name.", key)
        seen_names.add(name.casefold())
