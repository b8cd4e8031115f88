"""The methods paragraph of a result in pandoc Markdown, describing only what was used."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from kdelib.analysis.censoring import count_censored
from kdelib.analysis.curves import Curve, Curves, get_confidence_level
from kdelib.analysis.groups import Grouping, GroupKey
from kdelib.analysis.result import Result
from kdelib.config.data import DataConfig
from kdelib.core.designs.kaplan_meier import ABOVE, BELOW
from kdelib.core.samples.censored import MIN_AT_RISK_COUNT
from kdelib.text.captions import format_range
from kdelib.text.caveats import BAND_RESOLUTION_SENTENCE, describe_caveats, describe_curve_caveats
from kdelib.text.designs import TEST_TITLES, describe_units
from kdelib.text.estimators import (
    describe_bandwidth_meaning,
    describe_mode_scale,
    describe_modifiers,
    describe_reflection,
    describe_selector,
    describe_transform,
    format_kernel_name,
)
from kdelib.text.formatting import describe_conditions, escape_markdown, join_words
from kdelib.text.labels import LabelFormatter
from kdelib.text.notes import describe_choice
from kdelib.text.rounding import NumberFormatter
from kdelib.version import __version__

MAX_LISTED_ITEMS = 6
BANDWIDTH_UNITS = {"date": " days", "day": " hours", "week": " days", "year": " days"}


@dataclass(frozen=True)
class MethodsFormatter(NumberFormatter):
    """Also formats citations, and records their keys for the bibliography."""

    cited_keys: list[str] = field(default_factory=list)

    def cite(self, *keys: str) -> str:
        """Return " [@a; @b]" for the BibTeX `keys`, or "" if there are none."""
        self.cited_keys.extend(keys)
        return f" [{'; '.join(f'@{key}' for key in dict.fromkeys(keys))}]" if keys else ""


def describe_methods(result: Result) -> tuple[str, list[str]]:
    """Return the methods paragraph of `result`, and the BibTeX keys that it cites."""
    formatter = MethodsFormatter(result.settings, result.groups.scale)
    sentences = [
        *_describe_data(result, formatter),
        *map(escape_markdown, describe_caveats(result, result.groups.notes)),
        *_describe_estimates(result, formatter),
        *_describe_density_inference(result, formatter),
        *map(escape_markdown, describe_curve_caveats(result, result.curves)),
        *_describe_statistics(result, formatter),
        *_describe_comparisons(result, formatter),
        *map(escape_markdown, describe_caveats(result, result.comparison_results.notes)),
        f"The analysis was made with kdelib {__version__}.\n",
    ]
    return "\n".join(sentences), list(dict.fromkeys(formatter.cited_keys))


def _describe_data(result: Result, formatter: MethodsFormatter) -> Iterator[str]:
    groups = result.groups
    data = result.settings.data
    n = sum(size.n for size in groups.sizes.values())
    sentence = (
        f"We analysed {_format_count(n, 'value', formatter)} of “{escape_markdown(result.label)}”"
    )
    if titles := [_format_grouping_title(result, grouping) for grouping in groups.groupings]:
        sentence += f", grouped by {join_words(titles)}"
    if missing_count := sum(size.n_missing for size in groups.sizes.values()):
        sentence += f", after leaving out {formatter.format_fixed(missing_count, 0)} missing"
    yield f"{sentence}."
    yield from _describe_derived_columns(data)
    if data.where:
        excluded_rows = _format_count(groups.n_unselected, "row", formatter)
        yield (
            f"Rows were used if {escape_markdown(describe_conditions(groups.public_where))}, "
            f"which left out {excluded_rows}."
        )
    if data.weights:
        yield (
            f"Rows were weighted by {escape_markdown(data.weights)}, as {data.weight_type} weights."
        )
    units = describe_units(result, lambda count: formatter.format_fixed(count, 0), "were")
    yield f"{escape_markdown(units)}."
    if groups.is_censored:
        yield (
            "Censoring was assumed to be independent of the true value. Each observed value was "
            f"weighted by its jump in the Kaplan–Meier estimate{formatter.cite('kaplan1958')}, and "
            "a curve ends, with a boundary correction, at a limit beyond which no value was "
            f"observed, or where censoring leaves fewer than {MIN_AT_RISK_COUNT} rows at risk."
        )
    scale = groups.scale
    if scale.period:
        period = f"one {scale.calendar}" if scale.calendar else formatter.format_exact(scale.period)
        yield f"The variable was treated as circular, with a period of {period}."


def _describe_derived_columns(data: DataConfig) -> Iterator[str]:
    """Yield the definition of each derived column that is used, after those that it uses."""
    specs = data.parse_derived_columns().values()
    for name in dict.fromkeys(name for spec in specs for name in spec.dependencies):
        definition = data.derived_columns[name]
        subject = f"The variable “{escape_markdown(name)}”"
        if isinstance(definition, str):
            yield f"{subject} was computed as {escape_markdown(definition)}."
        else:
            breaks = join_words([escape_markdown(text) for text in definition.breaks if text])
            yield (
                f"{subject} divides “{escape_markdown(definition.column)}” into bands at {breaks}, "
                "each including its lower limit."
            )


def _describe_estimates(result: Result, formatter: MethodsFormatter) -> Iterator[str]:
    scale = result.groups.scale
    smooth_estimates = [estimate for estimate in result.estimates if not estimate.is_discrete]
    if len(smooth_estimates) < len(result.estimates):
        yield "The variable was treated as discrete: each value's share is reported unsmoothed."
    if not smooth_estimates:
        return
    for estimate in smooth_estimates:
        if estimate.estimator.is_auto:
            yield from _describe_auto_estimate(result, estimate, formatter)
    if estimates := [estimate for estimate in smooth_estimates if not estimate.estimator.is_auto]:
        yield from _describe_fixed_bandwidth_estimates(estimates, formatter)
    yield from describe_transform(scale)
    smooth_curves = (curve for curve in result.curves if not curve.shares)
    if point_masses := sorted({x for curve in smooth_curves for x in curve.point_masses}):
        positions = _join_or_count(
            [formatter.format_exact_position(x) for x in point_masses], "values"
        )
        yield f"Point masses (at {positions}) were reported as shares, and not smoothed."


def _describe_auto_estimate(
    result: Result, estimate: Curves, formatter: MethodsFormatter
) -> Iterator[str]:
    curves = [curve for curve in estimate.estimated.values() if curve.h]
    if not curves:
        return
    sentence = (
        f"Densities were estimated by local likelihood{_cite_fits(curves, formatter)}, with "
        "Gaussian weights whose bandwidth was chosen from the data and varies along the axis"
    )
    sentence += describe_modifiers([estimate.estimator], formatter.format_exact)
    bandwidths = _format_bandwidth_range([curve.h for curve in curves], formatter)
    yield f"{sentence} (typically {bandwidths})."
    keys_by_choice: dict[str, list[GroupKey]] = {}
    for curve in curves:
        for choice in curve.fit.choices:
            description = describe_choice(choice, formatter.scale).description
            keys_by_choice.setdefault(description, []).append(curve.key)
    for description, keys in keys_by_choice.items():
        subject = "The estimate"
        if len(keys) < len(curves):
            names = [escape_markdown(LabelFormatter(result).format_name(key)) for key in keys]
            subject += f" for {_join_or_count(names, 'groups', '; ')}"
        yield f"{subject} was {escape_markdown(description)}."


def _describe_fixed_bandwidth_estimates(
    estimates: list[Curves], formatter: MethodsFormatter
) -> Iterator[str]:
    kernels = list(dict.fromkeys(estimate.estimator.kernel for estimate in estimates))
    curves_by_selector: dict[str, list[Curve]] = {}
    for estimate in estimates:
        selector = describe_selector(estimate.estimator, formatter.format_exact)
        selector = f"chosen {selector}" if selector else "fixed in advance"
        curves_by_selector.setdefault(selector, []).extend(estimate.estimated.values())
    clauses = []
    for selector, curves in curves_by_selector.items():
        bandwidths = _format_bandwidth_range([curve.h for curve in curves], formatter)
        clauses.append(f"{selector}{_cite_fits(curves, formatter)} ({bandwidths})")
    kernel_names = join_words(list(map(format_kernel_name, kernels)))
    noun = "kernels" if len(kernels) > 1 else "kernel"
    yield (
        f"Kernel density estimates used the {kernel_names} {noun}, "
        f"with the bandwidth {join_words(clauses, '; ')}."
    )
    yield f"The bandwidth *h* is {describe_bandwidth_meaning(kernels)}."
    yield from describe_reflection(formatter.scale, formatter.format_exact_position)


def _describe_density_inference(result: Result, formatter: MethodsFormatter) -> Iterator[str]:
    """Yield sentences on the mode test, the confidence bands and the highest-density regions."""
    if discrete_curves := [curve for curve in result.curves if curve.shares]:
        yield from _describe_share_inference(discrete_curves, formatter)
    if len(discrete_curves) == len(result.curves):
        return
    if any(len(curve.modes) + len(curve.peaks.ripples) > 1 for curve in result.curves):
        yield (
            "A peak other than the highest counts as a mode only if a likelihood-ratio test on the "
            "data finds a valley between it and the higher peaks beside it."
        )
    yield from describe_mode_scale(formatter.scale)
    if band := result.settings.band:
        keys = ["calonico2018", "sun1994"] if band.type == "simultaneous" else ["calonico2018"]
        yield (
            f"Each band is a {formatter.format_level(band.level)} {band.type} confidence band "
            f"for the true density, corrected for smoothing bias{formatter.cite(*keys)}."
        )
        yield BAND_RESOLUTION_SENTENCE
    if levels := result.settings.statistics.hdr:
        regions = _join_or_count([formatter.format_level(level) for level in levels], "levels")
        citation = formatter.cite("hyndman1996hdr")
        scale_clause = ", on the smoothed scale" if formatter.scale.is_transformed else ""
        yield (
            f"Highest-density regions ({regions}) are those of the estimate"
            f"{scale_clause}{citation}."
        )


def _describe_share_inference(curves: list[Curve], formatter: MethodsFormatter) -> Iterator[str]:
    """Yield sentences on the modes, limits and highest-density regions of discrete `curves`."""
    if any(len(curve.modes) + len(curve.peaks.ripples) > 1 for curve in curves):
        yield (
            "A value other than the most frequent counts as a mode only if a significantly lower "
            "count separates it from the more frequent values."
        )
    band = formatter.settings.band
    if band and band.type == "simultaneous":
        yield (
            f"The shares' {formatter.format_level(band.level)} simultaneous limits are Wilson's, "
            "corrected for continuity and Bonferroni-adjusted across the values."
        )
    if formatter.settings.statistics.hdr:
        yield "A highest-density region of shares is the fewest values that reach its level."


def _describe_statistics(result: Result, formatter: MethodsFormatter) -> Iterator[str]:
    settings = result.settings
    is_circular = bool(result.groups.scale.period)
    has_sampling_weights = settings.data.weight_type == "sampling"
    interval_methods = ["Student's *t* for means"]
    if is_circular:
        yield f"Means and standard deviations are circular{formatter.cite('fisher1993')}."
    if not is_circular or settings.statistics.quantiles:
        if result.groups.is_censored:
            definition = "invert the Kaplan–Meier estimate"
        elif has_sampling_weights:
            definition = "invert the weighted distribution"
        else:
            definition = f"are of type 7{formatter.cite('hyndman1996')}"
        yield f"Quantiles come from the data, not from the smoothed curve, and {definition}."
        interval_methods.append(f"Woodruff's method for quantiles{formatter.cite('woodruff1952')}")
    has_point_masses = any(curve.point_masses for curve in result.curves)
    if settings.statistics.below or settings.data.point_masses or has_point_masses:
        interval_methods.append(f"Wilson's for shares{formatter.cite('wilson1927')}")
    level = formatter.format_level(get_confidence_level(settings))
    sentence = f"Confidence limits ({level}) use {join_words(interval_methods)}"
    data = settings.data
    if has_sampling_weights and not data.has_design:
        sentence += ", with variances linearised for a sample without strata or clusters"
    yield f"{sentence}."
    if result.groups.is_censored:
        yield (
            "Variances come from the influence values of the Kaplan–Meier estimate, which for "
            "independent rows give Greenwood's formula."
        )
    if data.has_design:
        centring = ", centred within strata" if data.strata else ""
        yield (
            "Variances were linearised, from the total of the influence values in each "
            f"independent unit{centring}, with bias reduction and degrees of freedom for few "
            f"units{formatter.cite('bell2002')}."
        )
    if data.autocorrelated:
        yield (
            "The number of blocks was chosen from the autocorrelation time"
            f"{formatter.cite('geyer1992')}."
        )
    has_curves = not all(curve.shares for curve in result.curves)
    if data.has_design and has_curves and (settings.band or settings.compare):
        yield "Bands were widened by the design effect estimated in the same way."


def _describe_comparisons(result: Result, formatter: MethodsFormatter) -> Iterator[str]:
    pairs = result.comparison_results.pairs
    compare_settings = result.settings.compare
    if not pairs or compare_settings is None:
        return
    if reference := escape_markdown(
        LabelFormatter(result).format_group(compare_settings.reference)
    ):
        sentence = f"Each group was compared with {reference}"
    else:
        sentence = "Every two groups were compared"
    if result.groups.by:
        sentence += f", within each value of {_format_grouping_title(result, result.groups.by)}"
    yield f"{sentence}."
    if not result.settings.data.autocorrelated and any(pair.is_paired for pair in pairs):
        yield "Comparisons were paired wherever an independent unit has values in both groups."
    if bandwidths := [pair.h for pair in pairs if pair.h]:
        yield (
            "Differences are between Gaussian kernel estimates at one bandwidth "
            f"({_format_bandwidth_range(bandwidths, formatter)}), "
            f"derived from the groups' plug-in bandwidths{formatter.cite('sheather1991')}, "
            f"with a bias-corrected {formatter.format_level(result.comparison_results.level)} "
            f"simultaneous band{formatter.cite('calonico2018', 'sun1994', 'newcombe1998')}."
        )
        yield BAND_RESOLUTION_SENTENCE
    if pairs[0].is_discrete:
        yield (
            "Differences between the shares at each value have "
            f"{formatter.format_level(result.comparison_results.level)} score limits"
            f"{formatter.cite('newcombe1998')}, Bonferroni-adjusted across the values."
        )
    if not result.groups.is_censored:
        yield (
            "The overlap is the area that two densities share, estimated as the summed shares of "
            "each group that lie where the other's density is higher."
        )
    yield from _describe_effects(result, formatter)
    yield from _describe_tests(result, compare_settings.test, formatter)


def _describe_effects(result: Result, formatter: MethodsFormatter) -> Iterator[str]:
    comparisons = result.comparison_results
    statistics = {row.statistic for row in comparisons.effects if row.value is not None}
    if "mean_difference" in statistics:
        is_paired = {pair.is_paired for pair in comparisons.pairs}
        methods = ["the paired *t*-test"] if True in is_paired else []
        if False in is_paired:
            methods.append(f"Welch's *t*-test{formatter.cite('welch1947')}")
        is_linearised = result.settings.data.has_design or result.groups.is_censored
        method = "*t*-tests on the linearised variances" if is_linearised else " or ".join(methods)
        yield f"Differences of means, their limits and their *p*-values follow {method}."
    nouns = [noun for noun in ("quantile", "share") if f"{noun}_difference" in statistics]
    if nouns:
        yield (
            f"Limits for differences of {join_words([f'{noun}s' for noun in nouns])} combine "
            f"those of the two groups{formatter.cite('newcombe1998')}."
        )
    if "probability_of_superiority" in statistics:
        is_dependent = result.settings.data.has_design or result.settings.is_paired_by_row
        form = "the score form of " if is_dependent else ""
        yield (
            "The probability of superiority, that a value of the group exceeds one of the "
            f"reference with ties counted as half, was tested by {form}Brunner and Munzel's rank "
            f"test{formatter.cite('brunner2000')}, and has score limits at that test's variance."
        )


def _describe_tests(result: Result, test: str, formatter: MethodsFormatter) -> Iterator[str]:
    comparisons = result.comparison_results
    has_score_test = result.groups.is_censored and test != "mean"
    if has_score_test:
        yield _describe_censored_test(result, test, formatter)
    elif test == "distribution":
        sentence = (
            "Equality of distributions was tested with a smooth two-sample statistic on the pooled "
            "ranks and values, whose *p*-value is a saddlepoint approximation"
            f"{formatter.cite('kuonen1999')}"
        )
        if result.settings.data.has_design or result.settings.is_paired_by_row:
            sentence += f" or, if larger, an *F* approximation{formatter.cite('brunner1997')}"
        yield f"{sentence}."
    else:
        yield f"The *p*-value quoted for each comparison is that of the {TEST_TITLES[test]}."
    if not has_score_test and any(overall.group_count > 2 for overall in comparisons.overall_tests):
        subject = {"distribution": "distributions", "mean": "means", "rank": "mean ranks"}[test]
        yield (
            f"Equality of all groups' {subject} was tested with an ANOVA-type statistic, which "
            f"allows unequal variances{formatter.cite('brunner1997')}."
        )
    test_count = sum(pair.p_value is not None for pair in comparisons.pairs)
    if test_count > 1:
        yield (
            f"Holm's method adjusted the *p*-values for {test_count} comparisons"
            f"{formatter.cite('holm1979')}, separately for each statistic."
        )


def _describe_censored_test(result: Result, test: str, formatter: MethodsFormatter) -> str:
    samples = result.groups.samples.values()
    is_two_sided = all(
        any(count_censored(sample, (side,)) for sample in samples) for side in (BELOW, ABOVE)
    )
    data = result.settings.data
    is_linearised = (
        data.has_design or result.settings.is_paired_by_row or data.weight_type == "sampling"
    )
    if test == "distribution":
        name = "a smooth test on four polynomials of the pooled Kaplan–Meier ranks"
    elif is_two_sided:
        name = "the generalised Wilcoxon test"
    elif is_linearised:
        name = "log-rank scores"
    else:
        return f"Groups were compared by the log-rank test{formatter.cite('mantel1966')}."
    name += formatter.cite("peto1972")
    return (
        f"Groups were compared by {name}, with an *F* approximation{formatter.cite('brunner1997')}."
    )


def _format_grouping_title(result: Result, grouping: Grouping) -> str:
    return escape_markdown(LabelFormatter(result).format_title(grouping) or grouping.label)


def _format_bandwidth_range(bandwidths: Sequence[float], formatter: MethodsFormatter) -> str:
    unit = BANDWIDTH_UNITS.get(formatter.scale.calendar or "", "")
    return f"*h* = {format_range(bandwidths, formatter.format_bandwidth)}{unit}"


def _cite_fits(curves: Iterable[Curve], formatter: MethodsFormatter) -> str:
    return formatter.cite(*(key for curve in curves for key in curve.fit.citations))


def _format_count(count: float, noun: str, formatter: MethodsFormatter) -> str:
    suffix = "" if count == 1 else "s"
    return f"{formatter.format_fixed(count, 0)} {noun}{suffix}"


def _join_or_count(items: list[str], plural: str, separator: str = ", ") -> str:
    return (
        f"{len(items)} {plural}" if len(items) > MAX_LISTED_ITEMS else join_words(items, separator)
    )
