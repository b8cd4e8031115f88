"""Draw each group's share of the rows along x."""

from collections.abc import Sequence

import numpy as np

from kdelib.analysis.curves import Curve
from kdelib.config.figures import PlotConfig
from kdelib.config.section import ConfigKeyError
from kdelib.config.settings import BandConfig, Settings
from kdelib.core.inference.shares import GroupShares
from kdelib.errors import KdelibError
from kdelib.figures.drawing import marks
from kdelib.figures.drawing.context import PanelContext, get_first_curves
from kdelib.figures.drawing.geometry import CurveGeometry
from kdelib.figures.drawing.marks import BaselineTransform
from kdelib.figures.drawing.palettes import lighten_color
from kdelib.figures.drawing.shares import draw_dodged_shares
from kdelib.figures.drawing.styles import CurveStyles, DrawResult
from kdelib.figures.drawing.subplots import PanelArea, Subplot
from kdelib.figures.kinds import density
from kdelib.text.discrete import DISCRETE_SHARES_SENTENCE, describe_share_limits
from kdelib.text.marks import RUG_SENTENCE
from kdelib.text.overlays import describe_free_axes, describe_shares

MIN_LABELED_SHARE = 0.12
"""A thinner area has no room for its group's name."""


def validate_groups(panel: PlotConfig, settings: Settings) -> None:
    """Raise unless the analysis has groups whose shares `panel` can show."""
    if not (settings.data.group or settings.data.may_be_stacked):
        raise ConfigKeyError(
            "kind conditional shows each group's share. Set data.group to the outcome.", "kind"
        )


def draw_shares(area: PanelArea, context: PanelContext) -> DrawResult:
    """Draw the shares in `area`: stacked, or as lines with `fill: false` or a band."""
    settings = context.result.settings
    is_stacked = not settings.band if context.plot.fill is None else context.plot.fill
    band = None if is_stacked or settings.data.autocorrelated else settings.band
    context.curves = list(get_first_curves(context.curves).values())
    context.ends_at_data = True
    curves_by_subplot = context.create_facets(area)
    styles = CurveStyles(context, list(curves_by_subplot.values()))
    has_rug = not context.is_discrete if context.plot.rug is None else context.plot.rug
    rug_fraction = density.compute_rug_fraction(curves_by_subplot) if has_rug else 0.01
    y_limits = (-1.01 * rug_fraction / (1 - rug_fraction), 1.01)
    y_label = context.translator.translate("Share")
    all_shares = []
    facets = context.split_by_subplot(curves_by_subplot)
    for subplot, facet in facets.items():
        curves = curves_by_subplot[subplot]
        subplot.x_axis = facet.x_axis
        subplot.y_axis = context.build_y_axis(y_label, y_limits, default_format=".0%")
        if context.is_discrete:
            _draw_discrete_shares(facet, subplot, curves, styles, is_stacked, band)
        else:
            all_shares.append(context.statistics.compute_shares(curves, facet.window))
            if is_stacked:
                _draw_stack(context, subplot, all_shares[-1], curves, styles)
            else:
                _draw_lines(context, subplot, all_shares[-1], curves, styles, band)
        if has_rug:
            density.draw_rugs(facet, subplot, [curve.key for curve in curves], styles, rug_fraction)
    if all_shares and not any(shares.is_supported.any() for shares in all_shares):
        raise KdelibError(
            f"kind conditional needs {all_shares[0].min_row_count} rows within one bandwidth of "
            "some x. Use more rows, or a larger bandwidth."
        )
    if is_stacked:
        styles.legend.entries = [
            (label, {"facecolor": lighten_color(style["color"]), "edgecolor": style["color"]})
            for label, style in styles.legend.entries
        ]
    density.annotate_subplots(context, facets, curves_by_subplot, styles)
    outcome = context.labels.format_title(context.result.groups.group) or "group"
    by_title = context.labels.format_title(context.result.groups.by)
    subject = ", by ".join(
        filter(None, [f"each level of {outcome} along {context.x_label}", by_title])
    )
    sentences = [f"Share of {subject}."]
    if context.is_discrete:
        sentences.append(DISCRETE_SHARES_SENTENCE)
        sentences += [describe_share_limits(band, "share of each group")] if band else []
    else:
        sentences += describe_shares(context.caption_context, all_shares, band is not None)
    sentences += describe_free_axes(context.has_free_x, has_free_y=False)
    if has_rug:
        sentences.append(RUG_SENTENCE)
    return DrawResult(sentences, styles.legend)


def _draw_discrete_shares(
    context: PanelContext,
    subplot: Subplot,
    curves: Sequence[Curve],
    styles: CurveStyles,
    is_stacked: bool,
    band: BandConfig | None,
) -> None:
    """Draw a bar for each group at each value: stacked from the top, or side by side."""
    values, rows_by_group = context.statistics.compute_discrete_shares(curves, band)
    baseline = BaselineTransform(subplot)
    if not is_stacked:
        geometries = (context.build_bars(values, rows) for rows in rows_by_group)
        draw_dodged_shares(context, baseline, dict(zip(curves, geometries, strict=True)), styles)
        return
    tops = np.cumsum(rows_by_group[::-1], axis=0)[::-1]
    for curve, top in zip(curves, tops, strict=True):  # each hides the lower part of the last
        geometry = context.build_bars(values, top)
        baseline.fill_curve(
            geometry, lighten_color(styles.get_line_style(curve)["color"]), 1, "share"
        )
        marks.draw_curve(baseline, geometry, {"color": "0.15", "linewidth": 0.5, "gid": "boundary"})


def _draw_lines(
    context: PanelContext,
    subplot: Subplot,
    shares: GroupShares,
    curves: Sequence[Curve],
    styles: CurveStyles,
    band: BandConfig | None,
) -> None:
    layers = [shares.shares]
    if band:
        layers.extend(shares.compute_limits(band.level, band.type == "simultaneous"))
    for curve, rows in zip(curves, np.stack(layers, axis=1), strict=True):
        geometry = CurveGeometry(context.scale, shares.x, rows, is_density=False)
        marks.draw_curve(BaselineTransform(subplot), geometry, styles.get_line_style(curve))


def _draw_stack(
    context: PanelContext,
    subplot: Subplot,
    shares: GroupShares,
    curves: Sequence[Curve],
    styles: CurveStyles,
) -> None:
    """Stack the areas from the top, like the rugs. Their names identify them in greyscale."""
    upper = np.where(shares.is_supported, 1.0, np.nan)
    for curve, share in zip(curves, shares.shares, strict=True):
        lower = upper - share
        color = lighten_color(styles.get_line_style(curve)["color"])
        subplot.fill_between(shares.x, lower, upper, color=color, gid="share")
        if curve is not curves[-1]:
            subplot.draw_line(shares.x, lower, color="0.15", linewidth=0.8, gid="boundary")
        # The name goes where the area is tallest across a fifth of the axis.
        length = len(share) // 5
        tops = np.lib.stride_tricks.sliding_window_view(upper, length).min(axis=1)
        bottoms = np.lib.stride_tricks.sliding_window_view(lower, length).max(axis=1)
        heights = np.nan_to_num(tops - bottoms)
        candidates = np.flatnonzero(heights >= 0.9 * heights.max())
        if heights.max() >= MIN_LABELED_SHARE:
            index = candidates[len(candidates) // 2]
            name = context.labels.format_heading(curve.key._replace(by=None))
            y = (tops[index] + bottoms[index]) / 2
            subplot.add_point_label(shares.x[index + length // 2], y, name, heights[index], (0, 0))
            subplot.point_labels[-1].annotation.set_bbox(None)
        upper = lower
