"""Assembles a figure's caption from the sentences that apply to the kind of each panel."""

from collections.abc import Sequence

from kdelib.figures.drawing.context import PanelContext
from kdelib.figures.drawing.styles import DrawResult
from kdelib.figures.kinds import KINDS
from kdelib.text.captions import (
    PanelCaption,
    describe_adjustments,
    describe_data,
    describe_estimates,
    join_panel_captions,
)
from kdelib.text.caveats import describe_caveats, describe_curve_caveats
from kdelib.text.discrete import describe_longest_bar, describe_share_heights
from kdelib.text.estimators import describe_transform
from kdelib.text.labels import format_panel_letter
from kdelib.text.marks import (
    describe_band,
    describe_censoring,
    describe_excluded_fraction,
    describe_heights,
    describe_marks,
)
from kdelib.text.overlays import describe_omitted_groups, describe_overlays


def build_caption(title: str | None, panels: Sequence[tuple[PanelContext, DrawResult]]) -> str:
    """Return the caption of the drawn `panels`. `title` is used only if there are several."""
    captions = [
        _build_panel_caption(format_panel_letter(index), context, draw_result)
        for index, (context, draw_result) in enumerate(panels)
    ]
    return join_panel_captions(title, captions)


def _build_panel_caption(
    panel_letter: str, context: PanelContext, draw_result: DrawResult
) -> PanelCaption:
    caption_context = context.caption_context
    kind = KINDS[context.plot.kind]
    draws_stems = "scale" in kind.supported_options and context.draws_smooth_curves
    lead, *details = draw_result.sentences
    keys = draw_result.keys or {curve.key for curve in context.curves}
    data_description = " ".join(describe_data(caption_context, keys))
    details += describe_marks(caption_context)
    details += describe_overlays(caption_context)
    if "scale" in kind.supported_options and context.is_discrete:
        details += describe_share_heights(caption_context)
        if "y.min" not in kind.supported_options:
            details += describe_longest_bar(caption_context)
    elif "scale" in kind.supported_options:
        details += describe_heights(caption_context)
    details += describe_censoring(caption_context, "estimates" in kind.supported_options)
    details.append(data_description)
    if kind.has_variable_axis:
        details += describe_excluded_fraction(caption_context, draws_stems)
    if kind.has_variable_axis and not caption_context.is_unsmoothed:
        details += describe_transform(context.scale)
    if kind.supports_band and context.plot.draws_curves:
        details += describe_band(caption_context)
    notes = describe_caveats(context.result, context.result.groups.notes)
    adjustments: list[str] = []
    if "estimates" in kind.supported_options and context.plot.draws_curves:
        details += describe_estimates(caption_context)
        notes += describe_curve_caveats(context.result, context.curves, kind.supports_band)
        adjustments += describe_adjustments(caption_context)
    elif context.plot.kind == "conditional" or not context.plot.draws_curves:
        notes += describe_omitted_groups(caption_context)
    return PanelCaption(panel_letter, lead, details, data_description, adjustments, notes)
