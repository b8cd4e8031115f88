"""Validate figure configs before anything is drawn. Only color names need matplotlib."""

import re
from collections.abc import Iterator, Mapping

import numpy as np

from kdelib.analysis.groups import Groups
from kdelib.config.figures import UNIT_MARKS, CompositeConfig, FigureConfig, PlotConfig
from kdelib.config.section import ConfigKeyError, add_key_path
from kdelib.config.settings import Config, Settings
from kdelib.core.scales import Scale
from kdelib.errors import KdelibError, Limit, get_registry_entry, quote_value, suggest_names
from kdelib.figures.axis.numeric import TickScheme
from kdelib.figures.kinds import KINDS
from kdelib.text.formatting import join_words

KeyPath = tuple[str | int, ...]


def validate_figures(config: Config) -> None:
    """Raise, with the key path, if a figure, composite or group color in `config` is invalid."""
    analyses = config.resolve_analyses()
    _validate_group_colors(config)
    for name, settings in analyses.items():
        overrides_figures = name and "figures" in config.analyses[name].model_fields_set
        path_prefix = ("analyses", name) if overrides_figures else ()
        for index, figure in enumerate(settings.figures):
            with add_key_path(*path_prefix, "figures", index):
                validate_panel(figure, settings)
    for index, composite in enumerate(config.composites):
        with add_key_path("composites", index):
            _validate_colors(composite.palette, "palette")
        for panel_index, panel in enumerate(composite.panels):
            with add_key_path("composites", index, "panels", panel_index):
                if panel.analysis not in analyses:
                    advice = (
                        "There is only one: leave the key out."
                        if "" in analyses
                        else suggest_names(panel.analysis, analyses)
                    )
                    raise KdelibError(f"{quote_value(panel.analysis)} is not an analysis. {advice}")
                validate_panel(panel, analyses[panel.analysis])


def validate_panel(panel: PlotConfig, settings: Settings) -> None:
    """Raise if an option of `panel` conflicts with its kind or with the analysis `settings`."""
    with add_key_path("kind"):
        kind = get_registry_entry("kind", panel.kind, KINDS)
    for option, path in _iterate_requested_options(panel):
        if option not in kind.supported_options:
            supporting_kinds = [
                name for name, other in KINDS.items() if option in other.supported_options
            ]
            message = f"kind {panel.kind} cannot draw {option}; {join_words(supporting_kinds)} can."
            if option.startswith("y.") and "horizontal" in kind.supported_options:
                message += " The variable's axis is x."
            raise ConfigKeyError(message, *path)
    _validate_group_colors(settings)
    if isinstance(panel, FigureConfig):
        _validate_colors(panel.palette, "palette")
    _validate_estimates(panel, settings)
    _validate_overlays(panel, settings)
    _validate_unit_marks(panel, settings)
    if kind.validate:
        kind.validate(panel, settings)
    _validate_axes(panel, settings)


def validate_figure_size(
    composite: CompositeConfig, settings: Mapping[str, Settings], groups: Mapping[str, Groups]
) -> None:
    """Raise if `composite` has too many subplots or curves. The mappings are keyed by analysis."""
    subplot_count = 0
    curve_count = 0
    for panel in composite.panels:
        panel_settings = settings[panel.analysis]
        panel_groups = groups[panel.analysis]
        kind = KINDS[panel.kind]
        estimators = panel.select_specs(panel_settings.estimator_specs)
        subplot_count += kind.count_subplots(panel_groups, estimators, panel_settings)
        if "estimates" in kind.supported_options:
            curve_count += len(estimators) * len(panel_groups.samples)
    Limit.PANELS.enforce(subplot_count, "Pick fewer estimates or groups, or use kind ridgeline.")
    Limit.CURVES.enforce(curve_count, "Pick fewer estimates or groups.")


def needs_comparisons(panel: PlotConfig) -> bool:
    """Return whether drawing `panel` requires the comparisons between groups."""
    return KINDS[panel.kind].needs_comparisons or panel.brackets


def _validate_estimates(panel: PlotConfig, settings: Settings) -> None:
    valid_names = dict.fromkeys(
        name
        for estimator in settings.estimator_specs
        for name in (estimator.name, estimator.kernel)
    )
    for name in panel.estimates or ():
        if name.lower() not in valid_names:
            raise ConfigKeyError(
                f"{quote_value(name)} is not estimated. {suggest_names(name, valid_names)}",
                "estimates",
            )
    if panel.brackets and settings.compare is None:
        raise ConfigKeyError("there are no comparisons to mark. Add `compare: {}`.", "brackets")
    if needs_comparisons(panel) and settings.compare is None:
        raise ConfigKeyError(
            f"kind {panel.kind} needs groups to compare. Add `compare: {{}}`.", "kind"
        )


def _validate_overlays(panel: PlotConfig, settings: Settings) -> None:
    data = settings.data
    if panel.bins and not panel.draws_histogram:
        raise ConfigKeyError("there is no histogram to bin. Add `histogram: true`.", "bins")
    if not panel.draws_curves:
        if not (panel.draws_histogram or panel.kind == "cdf") or panel.kind == "kernels":
            raise ConfigKeyError(
                "without an estimate there is nothing to draw. Use kind histogram or cdf.",
                "estimates",
            )
        for mark in sorted({"modes", "hdr"} & set(panel.marks)):
            raise ConfigKeyError(f"{mark} needs a curve. Remove `estimates: []`.", "marks")
    if panel.pooled and not (data.group or data.by or data.may_be_stacked):
        raise ConfigKeyError("there are no groups to pool. Set data.group.", "pooled")
    if panel.reference_distribution and data.period:
        raise ConfigKeyError(
            f"a periodic variable has no {panel.reference_distribution} distribution. Remove it.",
            "reference_distribution",
        )


def _validate_unit_marks(panel: PlotConfig, settings: Settings) -> None:
    data = settings.data
    for mark in panel.marks:
        if data.period and mark in ("interval", *UNIT_MARKS):
            raise ConfigKeyError(f"a periodic variable has no {mark}. Remove the mark.", "marks")
    if data.cluster:
        return
    if "cluster_means" in panel.marks:
        raise ConfigKeyError(
            "cluster_means needs clusters. Name their column in data.cluster.", "marks"
        )
    if "pairs" in panel.marks and settings.compare and settings.compare.paired is False:
        raise ConfigKeyError(
            "pairs needs paired data, and compare.paired is false. Change one of them.", "marks"
        )


def _validate_axes(panel: PlotConfig, settings: Settings) -> None:
    data = settings.data
    if data.period and {"median", "quartiles"} & set(panel.marks):
        raise ConfigKeyError(
            "a periodic variable has no median or quartiles. Use mean or modes.", "marks"
        )
    scale = Scale()
    if KINDS[panel.kind].has_variable_axis:
        scale = Scale.from_options(data.bounds, data.transform, data.period)
    x_values: dict[KeyPath, float | None] = {("x", "min"): panel.x.min, ("x", "max"): panel.x.max}
    x_values |= {("lines", index): line.x for index, line in enumerate(panel.lines)}
    for path, x in x_values.items():
        if x is not None and not np.isfinite(scale.to_y(x)):
            raise ConfigKeyError(
                f"{x:g} is outside the domain of a {scale.name} axis. Choose a value inside it.",
                *path,
            )
    for name, axis in (("x", panel.x), ("y", panel.y)):
        if axis.format and (name == "y" or "%" not in axis.format):  # x may have a date format
            with add_key_path(name, "format"):
                TickScheme().format_with_pattern([], axis.format)


def _validate_group_colors(settings: Settings) -> None:
    for column, style in settings.groups.items():
        _validate_colors(list(style.colors.values()), "groups", column, "colors")


def _validate_colors(colors: str | list[str] | None, *path: str) -> None:
    if not isinstance(colors, list):
        return
    for color in colors:
        if not re.fullmatch("#[0-9a-fA-F]{6}", color):
            from matplotlib.colors import CSS4_COLORS, is_color_like

            if not is_color_like(color):
                advice = (
                    f'Write "#0072B2" in quotes, or a name. {suggest_names(color, CSS4_COLORS)}'
                )
                raise ConfigKeyError(f"{quote_value(color)} is not a colour. {advice}", *path)


def _iterate_requested_options(panel: PlotConfig) -> Iterator[tuple[str, KeyPath]]:
    """Yield each enabled option's name in `FigureKind.supported_options`, and its key path."""
    for key in ("estimates", "rug", "histogram", "fill", "horizontal", "lines"):
        if getattr(panel, key):
            yield key, (key,)
    for key in ("bins", "pooled", "reference_distribution", "trim", "brackets"):
        if getattr(panel, key):
            yield key, (key,)
    for name, axis in (("x", panel.x), ("y", panel.y)):
        if axis.free:
            yield f"{name}.free", (name, "free")
    if isinstance(panel, FigureConfig) and panel.palette:
        yield "palette", ("palette",)
    if panel.scale not in ("auto", "area"):
        yield "scale", ("scale",)
    for index, mark in enumerate(panel.marks):
        yield mark, ("marks", index)
    for index, line in enumerate(panel.lines):
        if line.shade:
            yield "shade", ("lines", index, "shade")
    for key, value in panel.y:
        if value is not None and key not in ("label", "free"):
            yield f"y.{key}", ("y", key)
