"""Every number of a result as rounded text, under a name made of hyphen-separated slugs."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from hashlib import sha256
from itertools import groupby

from kdelib.analysis.censoring import count_censored
from kdelib.analysis.comparisons import Comparison, EffectRow
from kdelib.analysis.curves import Curve, get_confidence_level
from kdelib.analysis.groups import Grouping, GroupKey, SampleSize
from kdelib.analysis.result import Result
from kdelib.analysis.statistics import Statistic
from kdelib.dates import format_iso_dates
from kdelib.text.estimators import FormatFunction
from kdelib.text.formatting import format_shortest, format_significant
from kdelib.text.labels import LabelFormatter
from kdelib.text.rounding import (
    MARGINS_PER_PRECISION,
    NumberFormatter,
    compute_decimals,
    compute_interval_decimals,
    compute_probability_decimals,
    format_p_statement,
)

NamedValues = Iterable[tuple[str, str]]

QUARTILE_NAMES = {0.25: "q1", 0.5: "median", 0.75: "q3"}
SIGN_NAMES = {"+": "plus", "-": "minus", "<": "under", ">": "over", "≤": "upto", "≥": "from"}
"""These signs distinguish groups, as in A+ and A-, so a slug spells them out."""


def build_named_values(
    result: Result, shaded_tails: Sequence[tuple[float, str]] = ()
) -> dict[str, str]:
    """Return the numbers of `result` as text, by name. docs/manuscript.md lists the names.

    They include the share in each of `shaded_tails`, the (x, side) that figures shade.
    """
    groups = result.groups
    formatter = NumberFormatter(result.settings, groups.scale)
    labels = LabelFormatter(result)
    group_slugs = _build_grouping_slugs(groups.group)
    by_slugs = _build_grouping_slugs(groups.by)
    estimator_slugs = build_unique_slugs(estimate.estimator.name for estimate in result.estimates)
    estimator_slugs["auto"] = ""
    level = formatter.format_level(get_confidence_level(result.settings))
    values = {"variable": result.label, "level": level}

    def add_values(key: GroupKey, entries: NamedValues, *extra_slugs: str) -> None:
        prefix = _join_slugs(group_slugs[key.group], by_slugs[key.by], *extra_slugs)
        values.update((_join_slugs(prefix, name), text) for name, text in entries)

    add_values(GroupKey(), _format_counts(list(groups.sizes.values()), formatter))
    if result.settings.data.cluster or result.settings.data.autocorrelated:
        values["n_clusters"] = formatter.format_fixed(groups.units.unit_count, 0)
    if result.settings.data.strata:
        values["n_strata"] = formatter.format_fixed(groups.units.stratum_count, 0)
    if groups.is_censored:
        censored_count = sum(map(count_censored, groups.samples.values()))
        values["n_censored"] = formatter.format_fixed(censored_count, 0)
    values["n_unselected"] = formatter.format_fixed(groups.n_unselected, 0)
    if groups.group and groups.by:
        for group in groups.group.selected_levels:
            sizes = [size for key, size in groups.sizes.items() if key.group == group]
            add_values(GroupKey(group), _format_counts(sizes, formatter))

    sample_rows = (row for row in result.statistic_rows if row.estimate is None)
    rows_by_group = {
        key: list(rows)
        for key, rows in groupby(sample_rows, lambda row: GroupKey(row.group, row.by))
    }
    for key, precision in compute_group_precisions(rows_by_group, formatter).items():
        format_position = partial(formatter.format_position, precision=precision)
        if key != GroupKey():
            add_values(key, [("name", labels.format_name(key))])
        add_values(key, _format_counts([groups.sizes[key]], formatter))
        add_values(key, format_statistics(rows_by_group[key], precision, formatter))
        for x, side in shaded_tails if key in groups.samples else ():
            share = result.plot_statistics.compute_tail_fraction(key, x, side)
            row = Statistic(f"share_{side}", x, share)
            add_values(key, format_statistics([row], precision, formatter))
        for estimate in result.estimates:
            if curve := estimate.estimated.get(key):
                entries = _format_curve(curve, format_position, formatter)
                add_values(key, entries, estimator_slugs[estimate.estimator.name])

    def add_pair_values(pair: Comparison | EffectRow, entries: NamedValues) -> None:
        pair_name = _join_slugs(group_slugs[pair.group], "vs", group_slugs[pair.reference])
        add_values(GroupKey(), entries, pair_name, by_slugs[pair.by])

    for pair in result.comparison_results.pairs:
        add_pair_values(pair, _format_comparison(pair, formatter))
    for effect in result.comparison_results.effects:
        add_pair_values(effect, _format_effect(effect, formatter))
    for test in result.comparison_results.overall_tests:
        add_values(GroupKey(by=test.by), _format_p_values(formatter, p=test.p_value), "overall")
    return values


def merge_analysis_values(values_by_analysis: Mapping[str, Mapping[str, str]]) -> dict[str, str]:
    """Merge the analyses' values, prefixing each name with its analysis's slug, if any."""
    prefixes = build_unique_slugs(filter(None, values_by_analysis))
    return {
        _join_slugs(prefixes.get(analysis), name): text
        for analysis, values in values_by_analysis.items()
        for name, text in values.items()
    }


def build_slug(text: str) -> str:
    """Reduce `text` to lower-case letters and digits joined by `_`. Latin letters lose accents."""
    text = re.sub(r"(?<=[a-z])[\u0300-\u036f]+", "", unicodedata.normalize("NFKD", text.casefold()))
    text = re.sub(r"(?<=\w)-(?=\w)| - ", " ", text.replace("−", "-"))
    words = "".join(map(_normalize_character, unicodedata.normalize("NFC", text))).split()
    return "_".join(words)


def _normalize_character(character: str) -> str:
    if character in SIGN_NAMES:
        return f" {SIGN_NAMES[character]} "
    # Letters, numbers, and marks, which include the vowel signs of Indic scripts.
    return character if unicodedata.category(character)[0] in "LMN" else " "


def build_unique_slugs(texts: Iterable[str]) -> dict[str, str]:
    """Map each of `texts` to a distinct slug. An empty or colliding one gets a hash of its text."""
    slugs = {text: build_slug(text) for text in texts}
    slug_counts = Counter(slugs.values())
    for text, slug in slugs.items():
        if not slug or slug_counts[slug] > 1:
            slugs[text] = f"{slug or 'group'}_{sha256(text.encode()).hexdigest()[:6]}"
    return slugs


def _join_slugs(*slugs: str | None) -> str:
    return "-".join(filter(None, slugs))


def _build_grouping_slugs(grouping: Grouping | None) -> dict[str | None, str]:
    slugs: dict[str | None, str] = {None: ""}
    if grouping:
        # From all of the column's values, so that no row filter changes a name.
        slugs.update(build_unique_slugs([*grouping.levels, *grouping.selected_levels]).items())
    return slugs


def _build_percent_slug(fraction: float) -> str:
    return build_slug(format_significant(100 * fraction, 12))


def _build_quantile_slug(p: float) -> str:
    return QUARTILE_NAMES.get(p) or f"percentile_{_build_percent_slug(p)}"


def _build_position_slug(x: float, formatter: NumberFormatter) -> str:
    if formatter.scale.calendar == "day":
        return build_slug(formatter.format_exact_position(x))
    if formatter.scale.calendar == "date":
        return build_slug(format_iso_dates(x)[0])
    return build_slug(format_shortest(x + 0.0))  # adding 0.0 turns -0.0 into 0.0


def compute_group_precisions(
    rows_by_group: Mapping[GroupKey, list[Statistic]], formatter: NumberFormatter
) -> dict[GroupKey, float]:
    """Give the groups their median precision, for comparability, unless one differs tenfold."""
    precisions = {key: _compute_precision(rows, formatter) for key, rows in rows_by_group.items()}
    median = sorted(precisions.values())[(len(precisions) - 1) // 2]
    return {
        key: median if 0.1 < precision / median < 10 else precision
        for key, precision in precisions.items()
    }


def _compute_precision(rows: list[Statistic], formatter: NumberFormatter) -> float:
    """Return the precision that one group's narrowest confidence interval supports."""
    scale = formatter.scale
    widths = [
        (row.upper - row.lower) % (scale.period or math.inf)
        for row in rows
        if "value" in row.variable_fields and row.lower is not None and row.upper is not None
    ]
    magnitudes = {row.statistic: abs(row.value or 0) for row in rows}
    if scale.calendar:  # a date that varies by months is quoted as a day, however large n is
        return (magnitudes.get("sd") or scale.period or 20) / 20
    # Values that are all equal have no margin of error, and get four digits.
    fallback = (magnitudes.get("sd") or magnitudes.get("mean", 0) / 100) or 1
    return min((MARGINS_PER_PRECISION * width / 2 for width in widths if width), default=fallback)


def _format_counts(sizes: list[SampleSize], formatter: NumberFormatter) -> NamedValues:
    yield "n", formatter.format_fixed(sum(size.n for size in sizes), 0)
    yield "n_missing", formatter.format_fixed(sum(size.n_missing for size in sizes), 0)
    if len(sizes) == 1 and formatter.settings.data.weight_type == "sampling":
        yield "n_effective", formatter.format_significant(sizes[0].n_effective)


def format_statistics(
    rows: list[Statistic], precision: float, formatter: NumberFormatter
) -> NamedValues:
    """Yield the names and the text of one group's `rows`, whose values have `precision`."""
    for row in rows:
        name = row.statistic
        format_value: FormatFunction = partial(formatter.format_position, precision=precision)
        if name == "sd":
            decimals = max(compute_decimals(precision), compute_decimals(row.value or precision))
            format_value = partial(formatter.format_fixed, decimals=decimals)
        elif name in ("n_clusters", "n_censored"):
            format_value = partial(formatter.format_fixed, decimals=0)
        elif name.startswith("unobserved") and row.at is not None:
            yield _join_slugs(name, "limit"), formatter.format_exact_position(row.at)
            format_value = formatter.format_percent
        elif name == "quantile" and row.at is not None:
            name = _build_quantile_slug(row.at)
        elif row.at is not None:
            name = f"{name}_{_build_position_slug(row.at, formatter)}"
            format_value = formatter.format_percent
        if name != "n":
            yield from _format_interval(name, format_value, row.value, row.lower, row.upper)


def _format_curve(
    curve: Curve, format_position: FormatFunction, formatter: NumberFormatter
) -> NamedValues:
    if curve.shares:  # its modes and regions are exact values
        format_position = formatter.format_exact_position
    else:
        yield "h", formatter.format_bandwidth(curve.h)
    yield "n_modes", str(len(curve.modes))
    if curve.modes:
        yield "mode", format_position(max(curve.modes, key=curve.modes.__getitem__))
    if len(curve.modes) > 1:
        for number, x in enumerate(sorted(curve.modes), 1):
            yield f"mode_{number}", format_position(x)
    for level in formatter.settings.statistics.hdr:
        intervals = curve.get_hdr(level)
        for number, interval in enumerate(intervals, 1):
            name = f"hdr_{_build_percent_slug(level)}"
            # A region that splits loses its unnumbered name, so a text citing it fails to build.
            if len(intervals) > 1:
                name = _join_slugs(name, str(number))
            yield from _format_interval(name, format_position, None, *interval)


def _format_comparison(pair: Comparison, formatter: NumberFormatter) -> NamedValues:
    if pair.is_discrete:
        yield from _format_share_differences(pair, formatter)
    else:
        yield "h", formatter.format_significant(pair.h)
    overlap = (pair.overlap, pair.overlap_lower, pair.overlap_upper)
    decimals = compute_probability_decimals(pair.overlap_lower, pair.overlap_upper)
    yield from _format_interval(
        "overlap", partial(formatter.format_fixed, decimals=decimals), *overlap
    )
    yield from _format_p_values(formatter, p=pair.p_value, p_adjusted=pair.p_adjusted)


def _format_share_differences(pair: Comparison, formatter: NumberFormatter) -> NamedValues:
    """Yield the difference of the shares at each value, in percentage points, with its limits."""
    intervals = zip(pair.difference, pair.lower, pair.upper, strict=True)
    for x, fractions in zip(pair.x.tolist(), intervals, strict=True):
        interval = [None if math.isnan(p) else 100 * float(p) for p in fractions]
        format_value = partial(
            formatter.format_fixed, decimals=compute_interval_decimals(*interval)
        )
        name = f"point_mass_{_build_position_slug(x, formatter)}_difference"
        yield from _format_interval(name, format_value, *interval)


def _format_effect(row: EffectRow, formatter: NumberFormatter) -> NamedValues:
    """Yield an effect with its limits and p-values. A share's is in percentage points."""
    name = row.statistic
    interval = [row.value, row.lower, row.upper]
    if name == "quantile_difference" and row.at is not None:
        name = f"{_build_quantile_slug(row.at)}_difference"
    elif row.at is not None:
        name = f"share_below_{_build_position_slug(row.at, formatter)}_difference"
        interval = [None if number is None else 100 * number for number in interval]
    decimals = compute_interval_decimals(*interval)
    if name == "probability_of_superiority":
        decimals = compute_probability_decimals(row.lower, row.upper)
    yield from _format_interval(name, partial(formatter.format_fixed, decimals=decimals), *interval)
    for suffix, text in _format_p_values(formatter, p=row.p_value, p_adjusted=row.p_adjusted):
        yield _join_slugs(name, suffix), text


def _format_p_values(formatter: NumberFormatter, **p_values: float | None) -> NamedValues:
    for name, p in p_values.items():
        if p is not None:
            yield name, formatter.format_p_value(p)
            yield (
                _join_slugs(name, "stated"),
                format_p_statement(p, formatter.settings.decimal_mark),
            )


def _format_interval(
    name: str,
    format_value: FormatFunction,
    value: float | None,
    lower: float | None,
    upper: float | None,
) -> NamedValues:
    for suffix, number in (("", value), ("lower", lower), ("upper", upper)):
        if number is not None:
            yield _join_slugs(name, suffix), format_value(number)
