"""Caption sentences on what a panel draws: marks, lines, stems, bands, boxes, ridges and maps."""

import math
from collections.abc import Iterator, Mapping, Sequence

from kdelib.analysis.comparisons import Comparison
from kdelib.analysis.empirical import MAX_POINT_COUNT
from kdelib.analysis.groups import GroupKey
from kdelib.analysis.plot_statistics import ModeMap, list_selectors
from kdelib.config.settings import BandConfig
from kdelib.core.bandwidths.selectors import SELECTORS
from kdelib.text.captions import MAX_LISTED_ITEMS, CaptionContext, format_range
from kdelib.text.caveats import BAND_RESOLUTION_SENTENCE, describe_caveats
from kdelib.text.designs import TEST_TITLES
from kdelib.text.discrete import describe_share_limits
from kdelib.text.estimators import describe_mode_scale
from kdelib.text.formatting import format_percentage, format_significant, join_words
from kdelib.text.rounding import compute_probability_decimals, format_p_statement

RUG_SENTENCE = "The rug marks the data, with taller ticks where there is more of it."
DROPPED_LABELS_SENTENCE = "Where labels would overlap, only the larger share is given."
HEIGHT_SCALE_SENTENCES = {
    "area": "Each group's curve has area 1.",
    "count": "Each curve's area is its group's size.",
    "peak": "The curves are scaled to equal heights, so their areas differ.",
}


def describe_marks(context: CaptionContext) -> Iterator[str]:
    """Yield sentences on the figure keys `marks` and `lines`."""
    marks = context.plot.marks
    if "quartiles" in marks:
        yield "Solid lines mark the median, and dotted ones the quartiles."
    elif "median" in marks:
        yield "Solid lines mark the median."
    if "interval" in marks:
        yield "White dots mark the median, and bars the central 50% and 95% of the values."
    has_smooth_curves = context.plot.draws_curves and not context.is_unsmoothed
    if context.plot.trims_curves and has_smooth_curves and not context.result.groups.scale.period:
        yield "Curves are cut at the lowest and highest values."
    if "mean" in marks:
        mean = "circular mean" if context.result.groups.scale.period else "mean"
        yield f"Diamonds mark the {mean}."
    if "modes" in marks:
        yield "Triangles mark the highest peak, and other modes that the data supports."
        if not context.is_unsmoothed:
            yield from describe_mode_scale(context.result.groups.scale)
    if "hdr" in marks:
        levels = [
            f"{format_percentage(level, 6)}%" for level in context.result.plot_statistics.hdr_levels
        ]
        if context.is_unsmoothed:
            yield f"Darker shading marks the fewest values that hold at least {join_words(levels)}."
        else:
            yield f"Darker shading is the {join_words(levels)} highest-density region."
    for line in context.plot.lines:
        if context.is_visible(line.x):
            sentence = f"A dashed line marks {context.format_position(line.x)}"
            if line.label:
                sentence += f" ({line.label})"
            if line.shade:
                sentence += f"; percentages are the share of the data {line.shade} it"
            yield f"{sentence}."


def describe_heights(context: CaptionContext) -> Iterator[str]:
    """Yield sentences on the stems of point masses, and on the scaling of the curves."""
    curves = context.curves if context.plot.draws_curves else []
    visible_mask = [context.is_visible(x) for curve in curves for x in curve.point_masses]
    if any(visible_mask):
        yield (
            "Stems give the share of values that repeat exactly, and are not on the density's "
            "scale; curves hold the rest."
        )
    if not all(visible_mask):
        yield "Values that repeat exactly beyond the axis are labelled with their share."
    if context.plot.counts_per_bin:
        return
    if context.result.groups.is_censored and context.plot.scale != "peak":
        return  # an area omits the censored tails, as `describe_censoring` states
    if context.plot.scale != "area" or (context.result.groups.group and not visible_mask):
        sentence = HEIGHT_SCALE_SENTENCES[context.plot.scale]
        if context.plot.trims_curves and context.plot.scale != "peak":
            sentence = sentence.replace("curve", "uncut curve")
        yield sentence if context.plot.draws_curves else sentence.replace("curve", "histogram")


def describe_censoring(context: CaptionContext, has_tail_labels: bool) -> Iterator[str]:
    """Yield sentences on how censored rows are drawn. The caveats give their number."""
    if not context.result.groups.is_censored:
        return
    if has_tail_labels and any(curve.tails.ends for curve in context.curves):
        yield "Percentages with < or > give the share beyond each end that censoring sets."
    if {"mean", "median", "quartiles", "hdr"} & set(context.plot.marks):
        yield "A statistic that censoring hides is not marked."
    if context.plot.kind in ("violin", "raincloud"):
        yield "A box or whisker that reaches a censoring limit is cut there."
    has_points = context.plot.kind not in ("cdf", "difference", "effects", "modes")
    if has_points and context.plot.rug is not False:
        yield "Censored rows have no tick or point."


def describe_excluded_fraction(context: CaptionContext, draws_stems: bool) -> Iterator[str]:
    """State each group's fraction outside the axis, not counting labeled point masses."""
    statistics = context.result.plot_statistics
    samples = context.result.groups.samples
    stems_by_key = {curve.key: curve.point_masses for curve in context.curves if draws_stems}
    tails_by_key = {curve.key: curve.tails for curve in context.curves}
    fractions = {}
    for key in samples:
        lower, upper = context.free_windows.get(key, context.window)
        if (tails := tails_by_key.get(key)) and tails.ends:  # these shares are already stated
            lower = -math.inf if lower <= tails.window[0] else lower
            upper = math.inf if upper >= tails.window[1] else upper
        fraction = statistics.select_groups([key]).compute_fraction_outside((lower, upper))
        fraction -= sum(p for x, p in stems_by_key.get(key, {}).items() if not lower <= x <= upper)
        if fraction > 1e-12:
            fractions[key] = fraction
    if not fractions:
        return
    amounts = [
        f"{format_percentage(fraction)}% of {context.labels.format_inline(key) or 'the data'}"
        for key, fraction in fractions.items()
    ]
    if len(amounts) > MAX_LISTED_ITEMS:
        percentages = format_range([*fractions.values()], format_percentage)
        amounts = [f"{percentages}% of each of {len(amounts)} groups"]
    subject = "; the data" if context.result.groups.groupings else ", which"
    data_range = format_range(statistics.data_range, context.format_position)
    yield f"The axis leaves out {join_words(amounts)}{subject} runs from {data_range}."


def describe_band(context: CaptionContext) -> Iterator[str]:
    """Yield what the curves' confidence bands cover, if there are any."""
    band = context.result.settings.band
    if band and context.value_step:
        yield describe_share_limits(band)
    if band and not context.is_unsmoothed:
        is_simultaneous = band.type == "simultaneous"
        extent = "along its whole curve at once" if is_simultaneous else "at each point taken alone"
        yield (
            f"Each shaded band is a {format_percentage(band.level, 6)}% "
            f"{band.type} confidence band: "
            f"it covers the true density {extent}. It is corrected for smoothing bias, so it is "
            f"not centred on the estimate. {BAND_RESOLUTION_SENTENCE}"
        )


def describe_differences(context: CaptionContext, pairs: Sequence[Comparison]) -> list[str]:
    """Return sentences on the bands, tests and caveats of the density differences of `pairs`."""
    comparisons = context.result.comparison_results
    sentences = [
        f"The shaded band is a {format_percentage(comparisons.level, 6)}% "
        "simultaneous confidence band "
        "for the true difference; it is corrected for smoothing bias, so it is not centred on "
        f"the line. {BAND_RESOLUTION_SENTENCE}",
        "Bars along the axis mark where it excludes 0, in the colour of the denser group.",
    ]
    if pairs[0].is_discrete:
        sentences = [
            "The data is discrete, and nothing was smoothed.",
            describe_share_limits(BandConfig(level=comparisons.level), "true differences"),
            "Strips along the axis mark where they exclude 0, in the colour of the group with the "
            "larger share.",
        ]
    if len(pairs) <= MAX_LISTED_ITEMS:
        sentences += [_describe_test(context, pair, is_adjusted=len(pairs) > 1) for pair in pairs]
    sentences += describe_caveats(context.result, comparisons.notes)
    return sentences


def _describe_test(context: CaptionContext, pair: Comparison, is_adjusted: bool) -> str:
    name = context.labels.format_pair(pair, "against", " = ")
    decimals = compute_probability_decimals(pair.overlap_lower, pair.overlap_upper)
    sentence = name
    if pair.h:
        sentence += f" (Gaussian kernel, bandwidth {format_significant(pair.h)})"
    if pair.overlap is not None:
        sentence += f": overlap {pair.overlap:.{decimals}f}"
    if pair.overlap_lower is not None:
        sentence += f" ({pair.overlap_lower:.{decimals}f} to {pair.overlap_upper:.{decimals}f})"
    settings = context.result.settings
    if settings.compare and pair.p_adjusted is not None:
        title = TEST_TITLES[settings.compare.test]
        if pair.is_paired and not settings.data.autocorrelated:
            title = f"paired {title}"
        sentence += f", {title} {format_p_statement(pair.p_adjusted)}"
        if is_adjusted:
            sentence += " (Holm-adjusted)"
    return f"{sentence}."


def describe_mode_maps(
    context: CaptionContext, mode_maps: Mapping[GroupKey, ModeMap]
) -> Iterator[str]:
    """Yield sentences on the mode trees and SiZer maps, and on the groups that have none."""
    first_map = next(iter(mode_maps.values()))
    yield (
        "The mode tree follows each local maximum as h falls; a dotted line ties a new one to its "
        "nearest neighbour."
    )
    yield (
        "The SiZer map shows where the smoothed density rises or falls, at the "
        f"{first_map.level:.0%} level simultaneously for each h: a rise followed by a fall is a "
        "mode that the data supports."
    )
    selectors = []
    for name in list_selectors(mode_maps.values()):
        label = name
        if len(mode_maps) == 1:
            label += f": {format_significant(first_map.selector_bandwidths[name])}"
        selectors.append(f"{SELECTORS[name].title} ({label})")
    yield f"Thin lines mark the h that is chosen, where one is found, by {join_words(selectors)}."
    if omitted_keys := [key for key in context.result.groups.samples if key not in mode_maps]:
        names = list(map(context.labels.format_heading, omitted_keys))
        yield f"Not drawn, for lack of spread: {join_words(names)}."


def describe_ridges(context: CaptionContext, density_per_spacing: float) -> Iterator[str]:
    """Yield sentences on the common scale of a ridgeline, and on its rugs."""
    if context.plot.scale != "peak" and not context.value_step:
        quantity = "count" if context.plot.scale == "count" else "density"
        amount = f"a {quantity} of {format_significant(density_per_spacing, 3)}"
        if unit := context.density_unit:
            amount += f" per {unit.format(x='x')}"
        yield f"The ridges share one scale: the step between them is {amount}."
    if context.plot.rug:
        yield "Ticks under each ridge mark its data."


def describe_boxes(has_outliers: bool) -> str:
    """Describe box plots. `has_outliers` means that dots mark the values beyond the whiskers."""
    outliers = ", and dots are those beyond" if has_outliers else ""
    return (
        "Boxes span the quartiles, with a white dot at the median; whiskers reach the last "
        f"values within 1.5 interquartile ranges{outliers}."
    )


def describe_points(sizes: Sequence[int], max_size: int | None) -> str:
    """Describe the points of groups with these `sizes`. Groups above `max_size` have none."""
    if max(sizes) > MAX_POINT_COUNT:
        return f"Points are the data: at most {MAX_POINT_COUNT} of a group, at evenly spaced ranks."
    condition = f", where n is at most {max_size}" if max_size else ""
    return f"Points are the data{condition}."
