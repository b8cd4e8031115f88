"""Draw kernel shapes beside their estimates."""

from collections.abc import Sequence

import numpy as np

from kdelib.analysis.groups import GroupKey, Groups
from kdelib.config.figures import PlotConfig
from kdelib.config.section import ConfigKeyError
from kdelib.config.settings import Settings
from kdelib.core.estimators.spec import EstimatorSpec
from kdelib.core.kernels import KERNELS
from kdelib.errors import KdelibError
from kdelib.figures.axis.numeric import TickScheme
from kdelib.figures.drawing.context import PanelContext
from kdelib.figures.drawing.palettes import ORANGE, SKY_BLUE
from kdelib.figures.drawing.styles import CurveStyles, DrawResult
from kdelib.figures.drawing.subplots import AxisSpec, PanelArea
from kdelib.figures.kinds import density
from kdelib.iterables import group_by

MIN_PANEL_WIDTH_MM = 75


def count_subplots(groups: Groups, estimators: Sequence[EstimatorSpec], settings: Settings) -> int:
    """Count, for each kernel in `estimators`, a subplot for its shape and one per value of `by`."""
    column_count = 1 + density.count_subplots(groups, estimators, settings)
    return column_count * len({estimator.kernel for estimator in estimators})


def validate_estimates(panel: PlotConfig, settings: Settings) -> None:
    """Raise unless `panel` selects an estimate with a named kernel."""
    if settings.data.discrete:
        raise ConfigKeyError("discrete data is not smoothed. Use kind density.", "kind")
    if all(estimator.is_auto for estimator in panel.select_specs(settings.estimator_specs)):
        raise ConfigKeyError(
            "auto has no single kernel to show. Name a kernel in estimates.", "kind"
        )


def draw_kernels(area: PanelArea, context: PanelContext) -> DrawResult:
    """Draw each kernel k(u) in `area`, beside its estimates. `auto` estimates are omitted."""
    if area.width < MIN_PANEL_WIDTH_MM:
        raise KdelibError(
            f"Two columns need {MIN_PANEL_WIDTH_MM} mm, and the panel has {area.width:.0f}. "
            "Raise width, or use kind facets."
        )
    context.curves = [curve for curve in context.curves if not curve.estimator.is_auto]
    if not context.draws_smooth_curves:
        raise KdelibError("Every value is a point mass, so no kernel is used. Use kind density.")
    curves_by_kernel = group_by(context.curves, lambda curve: KERNELS[curve.estimator.kernel])
    by_values = list(dict.fromkeys(curve.key.by for curve in context.curves))
    row_count = len(curves_by_kernel)
    height = min(0.3 * area.width, max(170 / row_count - 6, 15), 20 + 0.12 * area.width)
    width_ratios = [1] + [1.7 if area.width > 120 else 1.15] * len(by_values)
    subplots = iter(area.create_grid(row_count * len(width_ratios), width_ratios, height))
    translate = context.translator.translate
    y_max = 1.05 * max(kernel(np.zeros(1))[0] for kernel in curves_by_kernel)
    # The range below 0 equals that of the rug in the adjacent subplots, so the baselines align.
    y_min = -0.081 * y_max
    # A point just outside each end of the support makes the uniform kernel's edges vertical.
    u = np.sort(np.append(np.arange(-300, 301) / 100, np.nextafter([-1, 1], [-2, 2])))
    curves_by_subplot = {}
    for kernel, kernel_curves in curves_by_kernel.items():
        name = kernel.name.title()
        subplot = next(subplots)
        subplot.title = translate(f"{name} kernel")
        subplot.x_axis = AxisSpec(translate("u"), (-3, 3), TickScheme(context.translator))
        subplot.y_axis = AxisSpec(translate("k(u)"), (y_min, y_max), TickScheme(context.translator))
        subplot.draw_line(u, kernel(u), color=ORANGE, linewidth=1.2)
        for by in by_values:
            subplot = next(subplots)
            curves = [curve for curve in kernel_curves if curve.key.by == by]
            curves_by_subplot[subplot] = curves
            bandwidths = context.labels.format_bandwidths(curves or kernel_curves)
            title = translate(f"{name} KDE with {{h}}", h=bandwidths)
            heading = context.labels.format_heading(GroupKey(by=by))
            subplot.title = ": ".join(filter(None, [heading, title]))
    styles = CurveStyles(context, list(curves_by_subplot.values()), single_color=SKY_BLUE)
    sentences = density.draw_density_subplots(context, curves_by_subplot, styles)
    subject = context.caption_subject
    summary = f"Kernels (left) and the density estimates of {subject} that they give (right)."
    return DrawResult([summary, *sentences], styles.legend)
