"""Draw a density subplot for each group or estimate, also for histograms of many groups."""

from collections.abc import Sequence

from kdelib.analysis.groups import Groups
from kdelib.config.settings import Settings
from kdelib.core.estimators.spec import EstimatorSpec
from kdelib.figures.drawing.context import PanelContext
from kdelib.figures.drawing.styles import CurveStyles, DrawResult
from kdelib.figures.drawing.subplots import PanelArea
from kdelib.figures.kinds import density
from kdelib.iterables import group_by
from kdelib.text.labels import format_panel_letter

MIN_SUBPLOT_WIDTH_MM = 30
MAX_OVERLAID_HISTOGRAM_COUNT = 3


def count_subplots(groups: Groups, estimators: Sequence[EstimatorSpec], settings: Settings) -> int:
    """Return the number of samples, or of `estimators` if the data is not grouped."""
    return len(groups.samples) if groups.group or groups.by else len(estimators)


def draw_facets(area: PanelArea, context: PanelContext) -> DrawResult:
    """Draw a density subplot in `area` for each group, or for each estimate if ungrouped."""
    groups = context.result.groups
    subject = context.caption_subject
    if groups.group or groups.by:
        curves_by_key = group_by(context.curves, lambda curve: curve.key)
        facets = [
            (context.labels.format_heading(key), curves_by_key[key])
            for key in groups.sizes
            if key in curves_by_key
        ]
    elif not context.draws_smooth_curves and context.is_discrete:
        return density.draw_density(area, context)
    else:
        subject += ", a panel for each estimate"
        facets = [
            (context.labels.format_series([curve], ["kernel", "bandwidth"]), [curve])
            for curve in context.curves
        ]
    column_count = 0
    if groups.group and groups.by:  # a column for each group, if every row is complete and fits
        group_count = len(groups.group.selected_levels)
        is_complete = len(facets) == group_count * len(groups.by.selected_levels)
        if is_complete and area.width >= MIN_SUBPLOT_WIDTH_MM * group_count:
            column_count = group_count
    subplots = area.create_uniform_grid(len(facets), column_count)
    curves_by_subplot = {}
    for index, (title, curves) in enumerate(facets):
        subplot = subplots[index]
        letter = format_panel_letter(index)
        subplot.title = f"({letter}) {title}" if context.is_only_panel else title
        curves_by_subplot[subplot] = curves
    styles = CurveStyles(context, list(curves_by_subplot.values()), groups_are_labeled=True)
    plot = context.plot
    # Over bars or another curve, the groups' dashes would suggest a second kind of line.
    has_overlays = plot.draws_histogram or plot.pooled or plot.reference_distribution
    if has_overlays and not (styles.legend.entries or styles.legend.color_bar):
        styles.remove_dashes()
    sentences = density.draw_density_subplots(context, curves_by_subplot, styles)
    if not (context.has_free_x or context.plot.y.free):
        subject += ", on shared axes"
    return DrawResult([f"Distribution of {subject}.", *sentences], styles.legend)


def count_histogram_subplots(
    groups: Groups, estimators: Sequence[EstimatorSpec], settings: Settings
) -> int:
    """Return the number of subplots that `draw_histograms` creates."""
    count = density.count_subplots if _can_overlay_histograms(groups) else count_subplots
    return count(groups, estimators, settings)


def draw_histograms(area: PanelArea, context: PanelContext) -> DrawResult:
    """Draw the histograms of a few groups overlaid in `area`, and of more groups as facets."""
    draw = density.draw_density if _can_overlay_histograms(context.result.groups) else draw_facets
    return draw(area, context)


def _can_overlay_histograms(groups: Groups) -> bool:
    return not groups.group or len(groups.group.selected_levels) <= MAX_OVERLAID_HISTOGRAM_COUNT
