"""Pairwise comparisons of groups: density difference, overlap, effect sizes and tests."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import combinations
from typing import NamedTuple

from kdelib.analysis.curves import get_confidence_level, get_grid
from kdelib.analysis.designs import pair_by_row
from kdelib.analysis.empirical import QUARTILES
from kdelib.analysis.groups import GroupKey, Groups, SampleSize
from kdelib.config.settings import CompareConfig, Settings
from kdelib.core.arrays import Floats
from kdelib.core.inference import effects
from kdelib.core.inference.difference import build_difference_notes, estimate_difference
from kdelib.core.inference.discrete import estimate_share_differences
from kdelib.core.inference.equality import adjust_p_values, compute_p_value
from kdelib.core.inference.log_rank import (
    compute_censored_distribution_p_value,
    compute_censored_rank_p_value,
)
from kdelib.core.inference.overlap import estimate_overlap
from kdelib.core.inference.pooled_bins import bin_samples
from kdelib.core.inference.statistics import get_interval_below
from kdelib.core.preprocessing.point_masses import preprocess_samples
from kdelib.core.preprocessing.tails import intersect_windows
from kdelib.core.samples.censored import CensoredSample
from kdelib.core.samples.sample import Sample
from kdelib.core.scales import Scale
from kdelib.errors import KdelibError, Limit, quote_value, suggest_names
from kdelib.iterables import group_by
from kdelib.notes import (
    CircularEffectsOmitted,
    DifferenceHasNoVariance,
    EffectsNotIdentified,
    GroupsNotCompared,
    Note,
    PairsTestedByDistribution,
    TooManyGroupsToTest,
)

MIN_EFFECTIVE_N = 5
"""For a compared group. Two groups of 3 have only 20 partitions, too few for any test."""
MAX_OVERALL_GROUP_COUNT = 100
"""The overall test needs the covariance of every pair of groups."""
TESTED_EFFECTS = {"mean": "mean_difference", "rank": "probability_of_superiority"}
"""`compare.test` → the effect whose p-value it quotes."""

GroupPair = tuple[GroupKey, GroupKey]
"""A group and its reference."""


@dataclass(frozen=True, eq=False)
class Comparison:
    """One pair's results. `difference` is the group's density minus the reference's, per unit x.

    For discrete data it is the difference of the shares at each value `x`, and `h` is 0.
    """

    group: str
    reference: str
    by: str | None
    h: float
    overlap: float | None
    """Blank if any row is censored."""
    overlap_lower: float | None
    overlap_upper: float | None
    p_value: float | None
    """Of `compare.test`. It and all limits are blank if a group is a single cluster."""
    p_adjusted: float | None
    is_paired: bool
    """Whether an independent unit has rows in both groups."""
    x: Floats
    difference: Floats
    lower: Floats
    upper: Floats

    @property
    def is_discrete(self) -> bool:
        """Whether `difference` is between shares."""
        return not self.h and len(self.x) > 0


class EffectRow(NamedTuple):
    """A row of effects.csv: an effect size of `group` against `reference`. None is blank."""

    statistic: str
    at: float | None
    value: float | None
    lower: float | None
    upper: float | None
    p_value: float | None
    p_adjusted: float | None
    """Adjusted over all pairs, separately for each `statistic` and `at`."""
    group: str
    reference: str
    by: str | None


class OverallTest(NamedTuple):
    """A row of overall_tests.csv: the test that all groups within one `by` value are equal."""

    by: str | None
    group_count: int
    test: str
    p_value: float | None


@dataclass(frozen=True)
class Comparisons:
    """All comparisons of an analysis, with their confidence level and notes."""

    pairs: list[Comparison] = field(default_factory=list)
    level: float = 0.95
    notes: list[Note] = field(default_factory=list)
    effects: list[EffectRow] = field(default_factory=list)
    """Ordered by pair."""
    overall_tests: list[OverallTest] = field(default_factory=list)


def compare_groups(groups: Groups, settings: Settings) -> Comparisons:
    """Compute the comparisons that `settings.compare` requests; none if it is None."""
    if (options := settings.compare) is None:
        return Comparisons()
    pairs = select_pairs(groups, options)
    level = get_confidence_level(settings)
    samples = _build_compared_samples(groups, settings)
    effect_rows = _estimate_effects(samples, pairs, groups.scale, settings)
    overlaps = [
        _estimate_overlap(samples[key], samples[reference], groups.scale, level)
        for key, reference in pairs
    ]
    p_values = [overlap.p_value for overlap in overlaps]
    if groups.is_censored and options.test != "mean":
        p_values = [
            _compute_overall_p_value([samples[a], samples[b]], groups.scale, options.test)
            if effects.has_variances(samples[a], samples[b])
            else None
            for a, b in pairs
        ]
    elif statistic := TESTED_EFFECTS.get(options.test):
        p_values = [row.p_value for row in effect_rows if row.statistic == statistic]
    # The differences use the same point masses and natural bounds as the groups' curves.
    uses_auto = any(estimator.is_auto for estimator in settings.estimator_specs)
    scale, splits = preprocess_samples(
        list(samples.values()),
        groups.scale,
        settings.data.point_masses,
        settings.data.discrete,
        detect=uses_auto,
    )
    splits_by_key = dict(zip(samples, splits, strict=True))
    is_discrete = not any(split.continuous_sample for split in splits)
    values = sorted({x for split in splits for x in split.point_masses})
    grid = get_grid(settings)
    comparisons = []
    for (key, reference), overlap, p_value, p_adjusted in zip(
        pairs, overlaps, p_values, adjust_p_values(p_values), strict=True
    ):
        window = intersect_windows(splits_by_key[item].tails.window for item in (key, reference))
        pair_splits = [
            splits_by_key[item].restrict_to(window, samples[item]) for item in (key, reference)
        ]
        pair_values = [x for x in values if window[0] <= x <= window[1]]
        if is_discrete and pair_values:
            difference = estimate_share_differences(
                samples[key], samples[reference], pair_values, level
            )
        else:
            difference = estimate_difference(pair_splits, scale, grid, level)
        comparisons.append(
            Comparison(
                group=str(key.group),
                reference=str(reference.group),
                by=key.by,
                overlap=overlap.value,
                overlap_lower=overlap.lower,
                overlap_upper=overlap.upper,
                p_value=p_value,
                p_adjusted=p_adjusted,
                is_paired=samples[key].design.compute_unit_overlap(samples[reference].design) > 0,
                **difference._asdict(),
            )
        )
    overall_tests = list(
        _test_all_groups(groups, samples, dict(zip(pairs, p_values, strict=True)).get, options)
    )
    notes = [
        *_build_exclusion_notes(groups, pairs),
        *(() if is_discrete else build_difference_notes(splits, scale)),
        *_build_blank_notes(samples, effect_rows, overall_tests, groups.scale),
    ]
    is_paired = any(comparison.is_paired for comparison in comparisons)
    if is_paired and options.test == "distribution" and not settings.data.autocorrelated:
        notes.append(PairsTestedByDistribution())
    return Comparisons(comparisons, level, notes, effect_rows, overall_tests)


def compute_overall_tests(groups: Groups, settings: Settings) -> list[OverallTest]:
    """Return the `overall_tests` of `compare_groups`, without its curves and effect sizes."""
    if (options := settings.compare) is None:
        return []
    pairs = select_pairs(groups, options)
    level = get_confidence_level(settings)
    samples = _build_compared_samples(groups, settings)
    estimate_effect: Callable[..., effects.Effect] = partial(_estimate_overlap, scale=groups.scale)
    if options.test == "mean":
        estimate_effect = effects.estimate_mean_difference
    elif options.test == "rank":
        estimate_effect = effects.estimate_superiority

    def compute_pair_p_value(pair: GroupPair) -> float | None:
        # Censored pairs have the same test as any number of groups.
        if pair not in pairs or (groups.is_censored and options.test != "mean"):
            return None
        return estimate_effect(samples[pair[0]], samples[pair[1]], level=level).p_value

    return list(_test_all_groups(groups, samples, compute_pair_p_value, options))


def _build_compared_samples(groups: Groups, settings: Settings) -> dict[GroupKey, Sample]:
    samples = {key: groups.scale.wrap_sample(sample) for key, sample in groups.samples.items()}
    return pair_by_row(samples, groups.rows) if settings.is_paired_by_row else samples


def select_pairs(groups: Groups, options: CompareConfig) -> list[GroupPair]:
    """Pair each group with its reference within each `by` value, without estimating anything.

    Raise KdelibError if `options` gives no pairs, or too many.
    """
    if groups.group is None:
        raise KdelibError("compare needs groups. Set data.group, or remove compare.")
    if options.reference is not None and options.reference not in groups.group.selected_levels:
        raise KdelibError(
            f"compare.reference: no row is in the group {quote_value(options.reference)}. "
            + suggest_names(options.reference, groups.group.selected_levels)
        )
    _validate_pairing(groups, options)
    eligible_keys = (key for key, size in groups.sizes.items() if not _is_too_small(size))
    pairs = []
    for by, keys in group_by(eligible_keys, lambda key: key.by).items():
        if options.reference is None:
            pairs += [(key, earlier_key) for earlier_key, key in combinations(keys, 2)]
        elif (reference := GroupKey(options.reference, by)) in keys:
            pairs += [(key, reference) for key in keys if key != reference]
    Limit.COMPARISONS.enforce(len(pairs), "Set compare.reference, or use fewer groups.")
    if not pairs:
        reference_clause = ", one of them the reference" if options.reference else ""
        by_clause = ", within one value of data.by" if groups.by else ""
        raise KdelibError(
            f"compare needs two groups of at least {MIN_EFFECTIVE_N} values each (an effective n, "
            f"with weights){reference_clause}{by_clause}. Merge groups, or remove compare."
        )
    return pairs


def _validate_pairing(groups: Groups, options: CompareConfig) -> None:
    """Raise KdelibError unless `paired` is set where only the user can know it."""
    if groups.units.cluster_label:
        return
    if options.paired is None and groups.units.has_column_groups:
        raise KdelibError(
            "compare.paired: this key is required to compare columns. Set it to true if each row "
            "is one subject measured in every column, or to false if they are unrelated lists."
        )
    if options.paired and not groups.units.has_column_groups:
        raise KdelibError(
            "compare.paired: it pairs the columns of a wide table. To pair groups of rows, name "
            "the subject's column in data.cluster."
        )


def _is_too_small(size: SampleSize) -> bool:
    return round(size.n_effective, 9) < MIN_EFFECTIVE_N  # Weights may sum to 4.999...


def _estimate_overlap(first: Sample, second: Sample, scale: Scale, level: float) -> effects.Effect:
    """Return the overlap, with the p-value of the test of equal distributions."""
    if isinstance(first, CensoredSample):
        return effects.Effect(None)
    bins = bin_samples(first, second).map_to_scale(scale)
    value, lower, upper = estimate_overlap(bins, level)
    if not effects.has_variances(first, second):
        return effects.Effect(value)
    p_value = compute_p_value(bins)
    # Equal distributions have overlap 1, so the interval excludes 1 only if the test rejects.
    return effects.Effect(value, lower, 1.0 if p_value > 1 - level else upper, p_value)


def _estimate_effects(
    samples: Mapping[GroupKey, Sample], pairs: list[GroupPair], scale: Scale, settings: Settings
) -> list[EffectRow]:
    """Return the rows of effects.csv. A circle has no order, so it gets only the requested ones."""
    probabilities = {*settings.statistics.quantiles, *(() if scale.period else QUARTILES)}
    estimators: dict[tuple[str, float | None], Callable[..., effects.Effect]] = {}
    if not scale.period:
        estimators["mean_difference", None] = effects.estimate_mean_difference
    for p in sorted(probabilities):
        estimators["quantile_difference", p] = partial(effects.estimate_quantile_difference, p=p)
    for x in sorted(set(settings.statistics.below)):
        estimators["share_difference", x] = partial(
            effects.estimate_fraction_difference, interval=get_interval_below(x)
        )
    if not scale.period:
        estimators["probability_of_superiority", None] = effects.estimate_superiority
    level = get_confidence_level(settings)
    rows_by_pair: dict[GroupPair, list[EffectRow]] = {pair: [] for pair in pairs}
    for (statistic, at), estimate_effect in estimators.items():
        estimates = [estimate_effect(samples[a], samples[b], level=level) for a, b in pairs]
        adjusted = adjust_p_values([estimate.p_value for estimate in estimates])
        for (key, reference), estimate, p_adjusted in zip(pairs, estimates, adjusted, strict=True):
            names = (str(key.group), str(reference.group), key.by)
            row = EffectRow(statistic, at, *estimate, p_adjusted, *names)
            rows_by_pair[key, reference].append(row)
    return [row for rows in rows_by_pair.values() for row in rows]


def _test_all_groups(
    groups: Groups,
    samples: Mapping[GroupKey, Sample],
    get_pair_p_value: Callable[[GroupPair], float | None],
    options: CompareConfig,
) -> Iterator[OverallTest]:
    """Yield the test for each `by` value, across its groups that are large enough to compare."""
    test = options.test
    for by, keys in group_by(samples, lambda key: key.by).items():
        large_keys = (key for key in keys if not _is_too_small(groups.sizes[key]))
        tested_keys = [key for key in large_keys if effects.has_variances(samples[key])]
        tested = [samples[key] for key in tested_keys]
        p_value = None
        if len(tested) == 2:
            reference, key = sorted(tested_keys, key=lambda key: key.group != options.reference)
            p_value = get_pair_p_value((key, reference))
        if p_value is None and 2 <= len(tested) <= MAX_OVERALL_GROUP_COUNT:
            p_value = _compute_overall_p_value(tested, groups.scale, test)
        yield OverallTest(by, len(tested), test, p_value)


def _compute_overall_p_value(samples: Sequence[Sample], scale: Scale, test: str) -> float | None:
    censored_samples = [sample for sample in samples if isinstance(sample, CensoredSample)]
    if test == "mean":
        p_value = effects.compute_mean_p_value(samples)
    elif censored_samples and test == "rank":
        p_value = compute_censored_rank_p_value(censored_samples)
    elif censored_samples:
        p_value = compute_censored_distribution_p_value(censored_samples)
    elif test == "rank":
        p_value = effects.compute_rank_p_value(samples)
    else:
        p_value = compute_p_value(bin_samples(*samples).map_to_scale(scale))
    return None if math.isnan(p_value) else p_value


def _build_blank_notes(
    samples: Mapping[GroupKey, Sample],
    effect_rows: list[EffectRow],
    overall_tests: list[OverallTest],
    scale: Scale,
) -> Iterator[Note]:
    """Yield the reasons for blank results, other than those that the groups' notes give."""
    if scale.period:
        yield CircularEffectsOmitted()
    if blank_names := dict.fromkeys(row.statistic for row in effect_rows if row.value is None):
        yield EffectsNotIdentified(("overlap", *blank_names))
    constant_pairs = [
        (row.group, row.reference, row.by)
        for row in effect_rows
        if row.statistic == "mean_difference" and row.p_value is None and row.value is not None
        if effects.has_variances(
            *(samples[GroupKey(name, row.by)] for name in (row.group, row.reference))
        )
    ]
    if constant_pairs:
        yield DifferenceHasNoVariance(tuple(constant_pairs))
    if any(test.group_count > MAX_OVERALL_GROUP_COUNT for test in overall_tests):
        yield TooManyGroupsToTest(MAX_OVERALL_GROUP_COUNT)


def _build_exclusion_notes(groups: Groups, pairs: list[GroupPair]) -> Iterator[Note]:
    """Yield one note for each reason that groups are in none of `pairs`."""
    paired_keys = {key for pair in pairs for key in pair}
    unpaired_keys = (key for key in groups.sizes if key not in paired_keys)
    keys_by_reason = group_by(unpaired_keys, lambda key: _is_too_small(groups.sizes[key]))
    for is_too_small, keys in keys_by_reason.items():
        yield GroupsNotCompared(tuple(keys), MIN_EFFECTIVE_N if is_too_small else None)
