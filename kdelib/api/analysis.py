"""`analyse`, `plot` and `Result`: the analysis of a DataFrame, with the config's keys."""

from collections.abc import Sequence, Set
from functools import cached_property
from typing import TYPE_CHECKING, Any

from kdelib.analysis import result, run
from kdelib.analysis.groups import Groups, split_into_groups, validate_group_styles
from kdelib.analysis.independence import needs_independence_check, validate_independence
from kdelib.config.data import ColumnType, DataConfig, validate_styled_columns
from kdelib.config.figures import FigureConfig, PlotConfig
from kdelib.config.loading import format_validation_errors
from kdelib.config.section import Stage
from kdelib.config.settings import EstimateConfig, Settings
from kdelib.errors import KdelibError, emit_warnings, suggest_names
from kdelib.figures.drawing.palettes import build_color_order
from kdelib.figures.validation import validate_figure_size, validate_panel
from kdelib.io.reading import open_frame, read_tables
from kdelib.iterables import group_by
from kdelib.text import tables
from kdelib.text.citations import fill_placeholders, has_placeholders
from kdelib.text.methods import describe_methods
from kdelib.text.notes import format_result_notes
from kdelib.text.values import build_named_values

if TYPE_CHECKING:
    import matplotlib.axes
    import matplotlib.figure
    import pandas as pd

PANEL_KEYS = PlotConfig.model_fields.keys() - {"estimates"} | {"palette", "legend", "title"}
LINE_STYLE_KEYS = {"color", "linewidth", "lw", "linestyle", "ls", "alpha"}
FILE_KEYS = {
    key
    for key, stage in DataConfig.get_declarations(Stage).items()
    if stage in (Stage.SOURCE, Stage.PLAN)
}


class Result(result.Result):
    """The tables, text and figures of one analysis. `analyse` returns it.

    Each table is the workflow's file of that name, as a DataFrame. A result keeps its fits, and
    computes each statistic on first use.
    """

    def __repr__(self) -> str:
        names = [curves.estimator.name for curves in self.estimates]
        return f"Result({self.label!r}, groups={len(self.groups.sizes)}, estimates={names})"

    @cached_property
    def densities(self) -> dict[str, "pd.DataFrame"]:
        """The table of each estimate, by its name, such as `auto` or `gaussian_sj`.

        The columns are `x`, `density` (per unit of x) and `cdf`; then `lower` and `upper` with a
        band, and `group` and `by` if those are set.
        """
        return {
            curves.estimator.name: _build_frame(tables.build_density_table(self.groups, curves))
            for curves in self.estimates
        }

    @cached_property
    def summary(self) -> "pd.DataFrame":
        """One row for each estimate and group: bandwidth, n, mass, modes and notes."""
        return _build_frame(tables.build_summary_table(self))

    @cached_property
    def statistics(self) -> "pd.DataFrame":
        """One row for each statistic of each group, such as a quantile, with its limits."""
        return _build_frame(tables.build_statistics_table(self))

    @cached_property
    def comparisons(self) -> "pd.DataFrame":
        """One row for each compared pair: overlap and p-values. Empty without `compare`."""
        return _build_frame(tables.build_comparisons_table(self))

    @cached_property
    def effects(self) -> "pd.DataFrame":
        """One row for each effect size of each compared pair, with its limits and p-values."""
        return _build_frame(tables.build_effects_table(self))

    @cached_property
    def overall_tests(self) -> "pd.DataFrame":
        """One row for each value of `by`: the test that all of its groups are equal."""
        return _build_frame(tables.build_overall_tests_table(self))

    @cached_property
    def differences(self) -> "pd.DataFrame":
        """Each compared pair's density difference along `x`, with its confidence band."""
        return _build_frame(tables.build_differences_table(self))

    @property
    def notes(self) -> list[str]:
        """The diagnostics and caveats that the workflow prints, one line each."""
        return format_result_notes(self)

    @property
    def methods(self) -> str:
        """The text of methods.md: a paragraph in Markdown, with pandoc citations."""
        return describe_methods(self)[0]

    @property
    def values(self) -> dict[str, str]:
        """The entries of values.yml: each number as rounded text, by name."""
        return build_named_values(self)

    def figure(self, kind: str = "density", **keys: Any) -> "matplotlib.figure.Figure":
        """Draw and return the matplotlib figure that the workflow would save.

        Args:
            kind: Such as "density", "violin" or "ridgeline".
            **keys: The other keys of an entry of `figures`, such as `width` and `marks`.

        >>> result = analyse({"x": [1.2, 1.9, 2.3, 4.1, 4.4, 5.0]}, "x")
        >>> round(float(result.figure("cdf", width="3in").get_figwidth()), 6)
        3.0
        """
        return self._draw_figure(self._parse_figure_config({"kind": kind, **keys}))[0]

    def caption(self, kind: str = "density", **keys: Any) -> str:
        """Return the caption of the figure that `figure` draws, as plain text.

        Args:
            kind: As for `figure`.
            **keys: As for `figure`. In `caption`, `{name}` cites an entry of `values`, or the
                share beyond one of the figure's shaded `lines`.

        >>> result = analyse({"x": [1.2, 1.9, 2.3, 4.1, 4.4, 5.0]}, "x")
        >>> result.caption(caption="All {n} values.")
        'All 6 values.'
        """
        config = self._parse_figure_config({"kind": kind, **keys})
        _, caption = self._draw_figure(config)
        if has_placeholders(config.caption or ""):
            return fill_placeholders(caption, build_named_values(self, config.shaded_tails))
        return caption

    def _draw_figure(self, config: FigureConfig) -> tuple["matplotlib.figure.Figure", str]:
        from kdelib.figures.rendering import draw_composite

        composite = config.to_composite("")
        validate_figure_size(composite, {"": self.settings}, {"": self.groups})
        return draw_composite(composite, {"": self}, build_color_order(self.groups.groupings))

    def _parse_figure_config(self, keys: dict[str, Any]) -> FigureConfig:
        with format_validation_errors(keys):
            figure = FigureConfig.model_validate(keys)
            validate_panel(figure, self.settings)
        return figure


def analyse(frame: Any, column: Any, **keys: Any) -> Result:
    """Estimate, describe and compare the distribution of a column, as the workflow does.

    Args:
        frame: A pandas or polars DataFrame, an Arrow table, or a dict of columns.
        column: The name of the column that holds the values, or a list of columns of one quantity.
        **keys: The config's keys, flat: those of `data` (`group`, `by`, `where`, `weights` and so
            on), `estimates` or the keys of one entry of it (`kernel`, `bandwidth`, `adjust`,
            `shared`), `grid`, `band`, `statistics`, `compare`, `groups`, `words` and
            `decimal_mark`.

    Returns:
        The `Result`. Each of its notes is also issued as a `KdelibWarning`.

    Raises:
        KdelibError: If a key or a row is invalid.

    >>> frame = {"mass": [3.1, 3.4, 3.8, 4.6, 5.0, 5.7], "sex": list("fffmmm")}
    >>> result = analyse(frame, "mass", group="sex", bandwidth=0.5)
    >>> result.summary[["group", "h", "n"]]
      group    h  n
    0     f  0.5  3
    1     m  0.5  3
    """
    analysis = _analyse_frame(frame, column, keys)
    emit_warnings(analysis.notes)
    return analysis


def plot(
    frame: Any, column: Any, *, ax: "matplotlib.axes.Axes | None" = None, **keys: Any
) -> "matplotlib.axes.Axes":
    """Draw a column's distribution on existing axes, in the current matplotlib style.

    Args:
        frame: As for `analyse`.
        column: As for `analyse`.
        ax: The axes to draw on; by default the current ones.
        **keys: Those of `analyse`, and those of a figure's panel, such as `kind`, `fill` and
            `marks`. Also `palette`, `legend`, and the curves' `color`, `linewidth`, `linestyle` and
            `alpha`. `estimates=[]` draws a histogram or an empirical cdf alone.

    Returns:
        The axes. Only what is drawn is computed.

    >>> from matplotlib.figure import Figure
    >>> frame = {"mass": [3.1, 3.4, 3.8, 4.6, 5.0, 5.7], "sex": list("fffmmm")}
    >>> plot(frame, "mass", group="sex", bandwidth=0.5, ax=Figure().subplots()).get_xlabel()
    'mass'
    """
    from kdelib.figures.axes_level import plot_result

    panel_keys = {key: keys.pop(key) for key in list(keys) if key in PANEL_KEYS}
    if isinstance(keys.get("estimates"), list) and not keys["estimates"]:
        panel_keys["estimates"] = keys.pop("estimates")
    line_style = {key: keys.pop(key) for key in list(keys) if key in LINE_STYLE_KEYS}
    analysis = _analyse_frame(frame, column, keys, PANEL_KEYS | LINE_STYLE_KEYS)
    emit_warnings(analysis.notes)
    figure = analysis._parse_figure_config(panel_keys)
    axes = plot_result(ax, analysis, figure, **line_style)
    if figure.title:
        axes.set_title(figure.title, parse_math=False)
    return axes


def _analyse_frame(
    frame: Any, column: Any, keys: dict[str, Any], caller_keys: Set[str] = frozenset()
) -> Result:
    settings = parse_settings(column, keys, caller_keys)
    groups = read_groups(frame, settings)
    validate_group_styles(settings.groups, groups.groupings)
    return Result(**vars(run.run_analysis(groups, settings)))


def read_groups(frame: Any, settings: Settings) -> Groups:
    """Split `frame` into groups. Raise KdelibError if `settings` ignores correlated rows."""
    return read_all_groups(frame, [settings])[0]


def read_all_groups(frame: Any, analyses: Sequence[Settings]) -> list[Groups]:
    """Return the `read_groups` of each of `analyses`, in as few passes over `frame` as can be."""
    tables = open_frame(frame)
    all_groups = {}
    for batch in group_by(enumerate(analyses), lambda item: _get_read_key(item[1])).values():
        column_tables = read_tables(tables, [settings.data for _, settings in batch])
        for (index, settings), columns in zip(batch, column_tables, strict=True):
            all_groups[index] = split_into_groups(columns, settings)
            if needs_independence_check(settings):
                validate_independence(tables, columns, all_groups[index], settings.data)
    return [all_groups[index] for index in range(len(analyses))]


def _get_read_key(settings: Settings) -> str:
    return settings.data.restrict_to_stage(Stage.CELLS).model_dump_json()


def parse_settings(column: Any, keys: dict[str, Any], caller_keys: Set[str]) -> Settings:
    """Validate `column` and the flat `keys`. An unknown key's error also lists `caller_keys`."""
    for key, value in {"column": column, **keys}.items():
        if (
            key in ("column", *DataConfig.get_declarations(ColumnType))
            and hasattr(value, "to_frame")
            and hasattr(value, "head")
        ):
            raise KdelibError(
                f"{key}: give the name of one of the frame's columns, not its values."
            )
    section_by_key = {
        **dict.fromkeys(DataConfig.model_fields.keys() - FILE_KEYS, "data"),
        **dict.fromkeys(EstimateConfig.model_fields, "estimates"),
        **dict.fromkeys(Settings.model_fields.keys() - {"data", "figures"}),
    }
    if "estimates" in keys and keys.keys() & EstimateConfig.model_fields.keys():
        raise KdelibError("Give estimates, or the keys of one entry such as kernel, but not both.")
    raw_settings: dict[str, Any] = {"data": {"column": column}}
    for key, value in keys.items():
        if key not in section_by_key:
            raise KdelibError(
                f"{key}: unknown key. {suggest_names(key, sorted({*section_by_key, *caller_keys}))}"
            )
        section = section_by_key[key]
        (raw_settings.setdefault(section, {}) if section else raw_settings)[key] = value
    with format_validation_errors(raw_settings):
        settings = Settings.model_validate(raw_settings)
        validate_styled_columns(settings.groups, [settings.data])
    return settings


def _build_frame(columns: tables.OutputTable) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(columns)
