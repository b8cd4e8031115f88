"""Caption sentences on histograms, pooled and fitted curves, free axes and the groups' shares."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from kdelib.analysis.groups import GroupKey
from kdelib.analysis.histograms import Bins
from kdelib.core.inference.shares import GroupShares
from kdelib.text.captions import MAX_LISTED_ITEMS, CaptionContext, format_range
from kdelib.text.formatting import format_percentage, format_significant, join_truncated, join_words
from kdelib.text.rounding import NumberFormatter, compute_decimals


def describe_bins(context: CaptionContext, all_bins: Sequence[Bins]) -> str:
    """Describe the histograms of subplots that have `all_bins`."""
    widths = _format_lengths(context, [bins.width for bins in all_bins])
    if context.plot.counts_per_bin:
        return f"Bars count the rows in bins of width {widths}."
    scale_phrase = " on the same scale," if context.plot.draws_curves else ""
    return f"The bars are a histogram{scale_phrase} with bins of width {widths}."


def _format_lengths(context: CaptionContext, lengths: Sequence[float]) -> str:
    """Format the range of `lengths`, which are in units of y, with any unit other than x's."""
    scale = context.result.groups.scale
    text = format_range(lengths, lambda length: format_significant(length, 3))
    if scale.is_transformed:
        return f"{text} in units of the {scale.function_name}"
    if scale.calendar:
        return f"{text} {context.density_unit}{'' if text == '1' else 's'}"
    return text


def describe_overlays(context: CaptionContext) -> Iterator[str]:
    """Yield sentences on the figure keys `pooled` and `reference_distribution`."""
    groups = context.result.groups
    if context.plot.pooled:
        scope = ""
        if groups.group and groups.by:
            scope = f" of the same {context.labels.format_title(groups.by)}"
        yield f"Grey shows all groups{scope} together."
    if not (name := context.plot.reference_distribution):
        return
    statistics = context.result.plot_statistics
    formatter = NumberFormatter(context.result.settings, groups.scale)
    parameters = {}
    for key in dict.fromkeys(curve.key for curve in context.curves):
        if fit := statistics.fit_reference_distribution(key, name):
            decimals = compute_decimals(fit.sd, 3)
            mean = formatter.format_fixed(fit.mean, decimals).replace("-", "\N{MINUS SIGN}")
            sd = formatter.format_fixed(fit.sd, decimals)
            if groups.scale.calendar and name == "normal":
                mean = context.format_position(fit.mean)
                sd += f" {context.density_unit}s"
            parameters[key] = f"mean {mean}, SD {sd}"
    moments = "the mean and SD of the natural logarithms"
    if name == "normal":
        moments = "the data's mean and SD"
    values = f" ({'; '.join(_append_group_names(context, parameters))})"
    if not 0 < len(parameters) <= MAX_LISTED_ITEMS:
        values = ""
    subject = "Each thin dashed curve" if len(parameters) > 1 else "The thin dashed curve"
    yield f"{subject} is the {name} distribution with {moments}{values}."


def _append_group_names(context: CaptionContext, texts: Mapping[GroupKey, str]) -> list[str]:
    return [
        " for ".join(filter(None, [text, context.labels.format_inline(key)]))
        for key, text in texts.items()
    ]


def describe_clipped_peaks(context: CaptionContext, peaks: Mapping[GroupKey, float]) -> str:
    """State that the y axis cuts off narrow peaks. `peaks` has the height of each such group."""
    if len(peaks) > MAX_LISTED_ITEMS:
        peaks = {GroupKey(): max(peaks.values())}
    heights = {key: format_significant(peak, 2) for key, peak in peaks.items()}
    listed = join_words(_append_group_names(context, heights))
    return f"Narrow peaks run off the top; the highest reaches {listed}."


def describe_omitted_groups(context: CaptionContext) -> Iterator[str]:
    """Yield a sentence on the groups that have rows but are not drawn."""
    groups = context.result.groups
    drawn_keys = {curve.key for curve in context.curves}
    names = [
        f"{context.labels.format_inline(key)} (n = {sample.n:,})"
        for key, sample in groups.samples.items()
        if key not in drawn_keys
    ]
    if names:
        yield f"Left out, for lack of spread: {join_truncated(names, MAX_LISTED_ITEMS)}."


def describe_free_axes(has_free_x: bool, has_free_y: bool) -> Iterator[str]:
    """Yield a sentence on the axes that the subplots do not share."""
    names = [name for name, is_free in (("x", has_free_x), ("y", has_free_y)) if is_free]
    if names:
        yield f"Each panel has its own range of {join_words(names)}."


def describe_shares(
    context: CaptionContext, all_shares: Collection[GroupShares], has_limits: bool
) -> Iterator[str]:
    """Yield sentences on the method, the gaps and the limits of a `conditional` figure."""
    bandwidths = _format_lengths(context, [shares.h for shares in all_shares])
    yield (
        "Shares reflect the groups' sizes, and are local linear logistic fits with a Gaussian "
        f"kernel of bandwidth {bandwidths}."
    )
    if counts := [shares.min_row_count for shares in all_shares if not shares.is_supported.all()]:
        rows = (
            "effective rows" if context.result.settings.data.weight_type == "sampling" else "rows"
        )
        yield (
            f"No share is drawn where fewer than {format_range(counts, str)} {rows} lie within "
            "one bandwidth."
        )
    settings = context.result.settings
    if settings.band and has_limits:
        yield (
            f"Each shaded band is a {format_percentage(settings.band.level, 6)}% "
            f"{settings.band.type} confidence band for its group's share; it is corrected for "
            "smoothing bias, so it is not centred on the line."
        )
    elif settings.band and settings.data.autocorrelated:
        yield "The shares of a series have no confidence bands."
