"""Caption sentences on the data and the estimates, and the merging of several panels' captions."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kdelib.analysis.curves import Curve
from kdelib.analysis.groups import GroupKey
from kdelib.analysis.result import Result
from kdelib.config.figures import PlotConfig
from kdelib.core.arrays import Interval
from kdelib.core.estimators.spec import EstimatorSpec
from kdelib.iterables import group_by
from kdelib.text.caveats import MAX_LISTED_CURVES
from kdelib.text.designs import describe_units
from kdelib.text.estimators import (
    describe_bandwidth_meaning,
    describe_modifiers,
    describe_reflection,
    describe_selector,
)
from kdelib.text.formatting import (
    describe_conditions,
    format_significant,
    join_words,
)
from kdelib.text.labels import LabelFormatter
from kdelib.text.notes import describe_choice

# A caption summarizes any list that is longer than its limit.
MAX_LISTED_ITEMS = 12
MAX_LISTED_POSITIONS = 3


@dataclass(frozen=True)
class CaptionContext:
    """What one panel shows, and the formatters that its caption uses."""

    result: Result
    curves: Sequence[Curve]
    plot: PlotConfig
    window: Interval
    """The x range that is drawn."""
    labels: LabelFormatter
    format_position: Callable[[float], str]
    density_unit: str
    free_windows: Mapping[GroupKey, Interval]
    """The x range of each group whose subplot has its own."""
    value_step: float
    """The smallest gap between the discrete values that are drawn as bars, or 0 without bars."""

    @property
    def is_unsmoothed(self) -> bool:
        """Whether all `curves` are the shares of discrete data."""
        return all(curve.shares for curve in self.curves)

    def is_visible(self, x: float) -> bool:
        """Return whether `x` is inside `window`."""
        return self.window[0] <= x <= self.window[1]


@dataclass(frozen=True)
class PanelCaption:
    """The sentences of one panel's caption."""

    letter: str
    lead: str
    details: list[str]
    data_description: str
    """The item of `details` that describes the rows."""
    adjustments: list[str]
    """Noun phrases from `describe_adjustments`."""
    notes: list[str]


def join_panel_captions(title: str | None, panels: Sequence[PanelCaption]) -> str:
    """Return one caption: `panels` in order, then what they have in common. No sentence repeats."""
    adjustments = _join_adjustments(panels)
    if len(panels) == 1:
        return " ".join([panels[0].lead, *panels[0].details, *adjustments, *panels[0].notes])
    letters_by_sentence: dict[str, list[str]] = {}
    for panel in panels:
        for sentence in dict.fromkeys(panel.details + panel.notes):
            letters_by_sentence.setdefault(sentence, []).append(panel.letter)
    common = [
        sentence for sentence, letters in letters_by_sentence.items() if len(letters) == len(panels)
    ]
    sentences = [title.rstrip(".") + "."] if title else []
    for panel in panels:
        sentences += [f"({panel.letter})", panel.lead]
        for sentence in dict.fromkeys(panel.details + panel.notes):
            if sentence in common:
                continue
            first_letter, *other_letters = letters_by_sentence[sentence]
            is_data_description = sentence == panel.data_description
            if first_letter != panel.letter:
                if is_data_description:
                    sentences.append(f"Data as in ({first_letter}).")
            elif other_letters and not is_data_description:
                sentences.append(f"{sentence[:-1]} (also in {join_words(other_letters)}).")
            else:
                sentences.append(sentence)
    common_notes = [sentence for sentence in common if sentence in panels[0].notes]
    if common:
        sentences.append("All panels:")
        sentences += [sentence for sentence in common if sentence not in common_notes]
    return " ".join([*sentences, *adjustments, *common_notes])


def _join_adjustments(panels: Sequence[PanelCaption]) -> list[str]:
    """Return one sentence on the adjustments of all `panels`, or none if there are none."""
    letters_by_phrase: dict[str, list[str]] = {}
    for panel in panels:
        for phrase in dict.fromkeys(panel.adjustments):
            letters_by_phrase.setdefault(phrase, []).append(panel.letter)
    phrases = [
        f"{phrase} ({', '.join(letters)})" if len(letters) < len(panels) else phrase
        for phrase, letters in letters_by_phrase.items()
    ]
    return [f"The smoothing allows for {join_words(phrases)}."] if phrases else []


def format_range(values: Sequence[float], format_value: Callable[[Any], str]) -> str:
    """Format the extremes of `values` as "1 to 5", or as "1" if both have the same text."""
    return " to ".join(dict.fromkeys([format_value(min(values)), format_value(max(values))]))


def describe_data(context: CaptionContext, keys: Collection[GroupKey]) -> Iterator[str]:
    """Yield sentences on the row filter, and the sizes and weights of the drawn groups `keys`."""
    groups = context.result.groups
    data = context.result.settings.data
    if data.where:
        yield (
            f"Only rows where {describe_conditions(groups.public_where)} are used, "
            f"which leaves out {groups.n_unselected:,}."
        )
    yield f"Data: {_describe_sample_sizes(context, keys)}."
    units = describe_units(context.result, "{:,}".format, "are")
    yield f"{units}{_describe_unit_counts(context, keys)}."
    if data.weights:
        sentence = f"Weighted by {data.weights}, as {data.weight_type} weights"
        if data.weight_type == "sampling":
            effective_sizes = [groups.sizes[key].n_effective for key in keys]
            sentence += f" (effective n = {format_range(effective_sizes, format_significant)})"
        yield f"{sentence}."


def _describe_unit_counts(context: CaptionContext, keys: Collection[GroupKey]) -> str:
    """Return a clause on the number of clusters in each group, if there are both."""
    samples = context.result.groups.samples
    if not context.result.settings.data.cluster or len(samples) == 1:
        return ""
    counts = {key: sample.design.unit_count for key, sample in samples.items() if key in keys}
    if len(counts) > MAX_LISTED_CURVES or len(set(counts.values())) == 1:
        return f", with {format_range([*counts.values()], '{:,}'.format)} in each group"
    phrases = [
        f"{count:,} for {context.labels.format_inline(key)}" for key, count in counts.items()
    ]
    return f", with {join_words(phrases)}"


def _describe_sample_sizes(context: CaptionContext, keys: Collection[GroupKey]) -> str:
    groups = context.result.groups
    counts = {key: size.n for key, size in groups.sizes.items() if key in keys}
    text = f"n = {sum(counts.values()):,}"
    max_listed_groups = 4 if groups.group and groups.by else 6
    if len(counts) > max_listed_groups:
        text += f", in {len(counts)} groups of {format_range([*counts.values()], '{:,}'.format)}"
    elif len(groups.sizes) > 1:
        group_sizes = [
            f"{n:,} for {context.labels.format_inline(key)}" for key, n in counts.items()
        ]
        text += f" ({join_words(group_sizes)})"
    if missing_count := sum(size.n_missing for size in groups.sizes.values()):
        noun = "rows" if missing_count > 1 else "row"
        text += f", after leaving out {missing_count:,} {noun} with a missing value"
    return text


def describe_estimates(context: CaptionContext) -> Iterator[str]:
    """Yield sentences on the kernels, bandwidths and boundary reflection of the curves."""
    if context.is_unsmoothed:
        yield "Nothing was smoothed."
    smooth_curves = [curve for curve in context.curves if not curve.shares]
    if auto_curves := [curve for curve in smooth_curves if curve.estimator.is_auto]:
        modifiers = describe_modifiers([curve.estimator for curve in auto_curves])
        yield (
            "Curves are kernel density estimates whose smoothing was chosen from the data"
            f"{modifiers}."
        )
    fixed_curves = [curve for curve in smooth_curves if not curve.estimator.is_auto]
    if not fixed_curves:
        return
    curves_by_kernel = group_by(fixed_curves, lambda curve: curve.estimator.kernel)
    # A selector that several kernels use is named once.
    selectors = {_describe_selector(context, curve.estimator) for curve in fixed_curves}
    common_selector = selectors.pop() if len(selectors) == 1 and len(curves_by_kernel) > 1 else ""
    kernels = "; ".join(
        _describe_kernel(context, curves, common_selector) for curves in curves_by_kernel.values()
    )
    yield f"{kernels} (all {common_selector})." if common_selector else f"{kernels}."
    scale = context.result.groups.scale
    unit = f", in {context.density_unit}s" if scale.calendar else ""
    yield f"The bandwidth is {describe_bandwidth_meaning(curves_by_kernel)}{unit}."
    yield from describe_reflection(scale, context.format_position)


def _describe_kernel(context: CaptionContext, curves: list[Curve], common_selector: str) -> str:
    bandwidths = [
        _describe_bandwidth(context, estimator_curves, common_selector)
        for estimator_curves in group_by(curves, lambda curve: curve.estimator).values()
    ]
    if len(bandwidths) > MAX_LISTED_CURVES:
        bandwidth_range = format_range([curve.h for curve in curves], format_significant)
        text = f"{len(bandwidths)} bandwidths from {bandwidth_range}"
    else:
        noun = "bandwidths" if len(bandwidths) > 1 else "bandwidth"
        text = f"{noun} {join_words(bandwidths)}"
    return f"{curves[0].estimator.kernel.title()} kernel with {text}"


def _describe_bandwidth(context: CaptionContext, curves: list[Curve], common_selector: str) -> str:
    if len({curve.h for curve in curves}) > 1 and len(curves) <= MAX_LISTED_CURVES:
        text = join_words(
            [
                f"{format_significant(curve.h)} for {context.labels.format_inline(curve.key)}"
                for curve in curves
            ]
        )
    else:
        text = format_range([curve.h for curve in curves], format_significant)
    selector = _describe_selector(context, curves[0].estimator)
    return text if selector == common_selector else f"{text} ({selector})"


def _describe_selector(context: CaptionContext, estimator: EstimatorSpec) -> str:
    return describe_selector(estimator, abbreviations=context.labels.abbreviations)


def describe_adjustments(context: CaptionContext) -> Iterator[str]:
    """Yield a noun phrase for each thing that the smoothing allows for, such as "a bound at 0"."""
    scale = context.result.groups.scale
    curves = [curve for curve in context.curves if not curve.shares]
    auto_curves = [curve for curve in curves if curve.estimator.is_auto]
    reasons = {
        describe_choice(choice, scale).reason
        for curve in auto_curves
        for choice in curve.fit.choices
    } - {""}
    # Beside a named kernel, these hold for only some of the curves.
    qualifier = " in the automatic estimate" if len(auto_curves) < len(curves) else ""
    for reason in sorted(reasons, reverse=True):
        yield reason + qualifier
    all_bounds = {bound for curve in auto_curves for bound in curve.bounds if not scale.period}
    all_bounds -= {x for curve in auto_curves for x in curve.tails.window}
    if bounds := {bound for bound in all_bounds if math.isfinite(scale.to_y(bound))}:
        yield _describe_positions(context, bounds, "a bound", "bounds") + qualifier
    if point_masses := {x for curve in curves for x in curve.point_masses}:
        yield _describe_positions(context, point_masses, "a point mass", "point masses")


def _describe_positions(
    context: CaptionContext, positions: set[float], singular: str, plural: str
) -> str:
    if len(positions) > MAX_LISTED_POSITIONS:
        return f"{plural} at {len(positions)} values"
    noun = plural if len(positions) > 1 else singular
    return f"{noun} at {join_words([context.format_position(x) for x in sorted(positions)])}"
