"""Draw the differences between the compared groups' means and medians, with their limits."""

from collections.abc import Sequence

import numpy as np

from kdelib.analysis.comparisons import EffectRow
from kdelib.analysis.groups import GroupKey
from kdelib.config.figures import PlotConfig
from kdelib.config.section import ConfigKeyError
from kdelib.config.settings import Settings
from kdelib.errors import KdelibError
from kdelib.figures.axis.numeric import TickScheme
from kdelib.figures.drawing.categories import create_categorical_subplot, fits_upright
from kdelib.figures.drawing.context import PanelContext
from kdelib.figures.drawing.marks import MARKER_STYLE, REFERENCE_LINE_STYLE
from kdelib.figures.drawing.styles import DrawResult, LegendSpec
from kdelib.figures.drawing.subplots import AxisSpec, PanelArea, Style
from kdelib.text.comparisons import describe_effects

COLOR = "0.15"
"""A difference belongs to two groups, and so takes the color of neither."""
STATISTIC_NAMES = {("mean_difference", None): "Mean", ("quantile_difference", 0.5): "Median"}
STATISTIC_STYLES: dict[str, Style] = {
    "Mean": MARKER_STYLE | {"color": COLOR, "markersize": 4.5},
    "Median": MARKER_STYLE
    | {"color": COLOR, "markersize": 4, "marker": "s", "markerfacecolor": "white"},
}
LIMITS_STYLE: Style = {"color": COLOR, "linewidth": 1.1, "solid_capstyle": "butt"}
ROW_SPACING_MM = 8


def validate_scale(panel: PlotConfig, settings: Settings) -> None:
    """Raise if the variable has no mean or median to subtract."""
    if settings.data.period:
        raise ConfigKeyError(
            "a periodic variable has no difference of means. Use kind difference.", "kind"
        )


def draw_effects(area: PanelArea, context: PanelContext) -> DrawResult:
    """Draw each comparison's difference in `area`, on a linear axis with a line at 0."""
    pairs = context.result.comparison_results.pairs
    rows_by_name = _select_effects(context)
    translator = context.translator
    labels = [context.labels.format_pair(pair, translator.minus_sign) for pair in pairs]
    is_horizontal = context.plot.horizontal
    if is_horizontal is None:  # beside other panels, upright intervals use the row's height
        is_horizontal = context.is_only_panel or not fits_upright(area, labels, len(pairs))
    height = ROW_SPACING_MM * max(len(pairs), 2)
    y_label = context.plot.y.label or ""
    subplot = create_categorical_subplot(area, y_label, labels, is_horizontal, height)
    subplot.x_axis = _build_difference_axis(context, rows_by_name)
    context.window = subplot.x_axis.limits
    subplot.draw_reference_line(0, gid="line", **REFERENCE_LINE_STYLE)
    indices = {(pair.group, pair.reference, pair.by): index for index, pair in enumerate(pairs)}
    legend = LegendSpec()
    for name_index, (name, rows) in enumerate(rows_by_name.items()):
        offset = 0.3 * (name_index - (len(rows_by_name) - 1) / 2)
        style = STATISTIC_STYLES[name]
        for row in rows:
            y = indices[row.group, row.reference, row.by] + offset
            limits = np.array([row.lower, row.upper], float)
            subplot.draw_line(limits, [y, y], gid="limits", **LIMITS_STYLE)
            subplot.draw_line(np.array([row.value], float), [y], gid="effect", **style)
        if len(rows_by_name) > 1:
            legend.entries.append((translator.translate(name), style))
    keys = {GroupKey(group, pair.by) for pair in pairs for group in (pair.group, pair.reference)}
    sentences = [
        f"Differences in {context.caption_subject}.",
        *describe_effects(context.caption_context, rows_by_name),
    ]
    return DrawResult(sentences, legend, keys)


def _select_effects(context: PanelContext) -> dict[str, list[EffectRow]]:
    """Return the known differences of means, and of medians unless the test is of the means."""
    rows_by_name: dict[str, list[EffectRow]] = {name: [] for name in STATISTIC_STYLES}
    for row in context.result.comparison_results.effects:
        if row.value is not None and (name := STATISTIC_NAMES.get((row.statistic, row.at))):
            rows_by_name[name].append(row)
    compare = context.result.settings.compare
    if compare and compare.test == "mean" and rows_by_name["Mean"]:
        del rows_by_name["Median"]
    if not any(rows_by_name.values()):
        raise KdelibError("No difference of means or medians is known. Remove this figure.")
    return {name: rows for name, rows in rows_by_name.items() if rows}


def _build_difference_axis(
    context: PanelContext, rows_by_name: dict[str, list[EffectRow]]
) -> AxisSpec:
    rows: Sequence[EffectRow] = [row for rows in rows_by_name.values() for row in rows]
    x = [0, *(x for row in rows for x in (row.value, row.lower, row.upper) if x is not None)]
    padding = 0.08 * (max(x) - min(x)) or 1
    config = context.plot.x
    lower = min(x) - padding if config.min is None else config.min
    upper = max(x) + padding if config.max is None else config.max
    if not lower < upper:
        raise KdelibError(f"x cannot run from {lower:g} to {upper:g}. Change x.min or x.max.")
    translate = context.translator.translate
    quantity = "Difference" if len(rows_by_name) > 1 else f"{next(iter(rows_by_name))} difference"
    unit = context.tick_scheme.density_unit
    subject = translate(f"{unit}s") if context.scale.calendar else context.x_label
    label = config.label or translate(f"{quantity} in {{x}}", x=subject)
    return AxisSpec(label, (lower, upper), TickScheme(context.translator), config)
