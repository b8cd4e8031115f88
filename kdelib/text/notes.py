"""The wording of each record in `kdelib.notes`."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from kdelib import notes
from kdelib.core.bandwidths.selectors import SELECTORS
from kdelib.core.scales import Scale
from kdelib.errors import quote_value
from kdelib.text.formatting import format_percentage, format_significant, join_truncated

if TYPE_CHECKING:  # `kdelib.kde` words its notes too, and needs NumPy alone
    from kdelib.analysis.groups import GroupKey
    from kdelib.analysis.result import Result

EXCLUDED_ROW_NOUNS = {
    notes.RowExclusion.COMMENT: ("line that starts with #", "lines that start with #"),
    notes.RowExclusion.SKIPPED: ("row chosen by its number", "rows chosen by their numbers"),
    notes.RowExclusion.HIDDEN: ("hidden row", "hidden rows"),
    notes.RowExclusion.WARMUP: ("warm-up draw", "warm-up draws"),
    notes.RowExclusion.SUMMARY: ("row that sums up others", "rows that sum up others"),
}


class NoteText(NamedTuple):
    """The wording of a note, as clauses."""

    fact: str
    advice: str = ""
    statement: str = ""
    """A caveat in the terms of a paper, if `fact` is in those of the config."""

    def __str__(self) -> str:
        return f"{self.fact}; {self.advice}" if self.advice else self.fact


class ChoiceText(NamedTuple):
    """The wording of a choice of `auto`."""

    description: str
    """Completes the sentence "The estimate was ..."."""
    reason: str = ""
    """Completes "The smoothing allows for ...". Empty if captions state the choice otherwise."""


def _format_raw_key(key: tuple[str | None, str | None]) -> str:
    group, by = key
    return f"{group} ({by})" if group and by else str(group or by)


def describe_note(
    note: notes.Note, scale: Scale, format_group: Callable[[Any], str] = _format_raw_key
) -> NoteText:
    """Return the wording of `note`. `scale` formats values, and `format_group` a `GroupKey`."""
    match note:
        # Reading and grouping
        case notes.MissingRowsDropped(1):
            return NoteText("1 row with a missing value was left out")
        case notes.MissingRowsDropped(row_count):
            return NoteText(f"{row_count:,} rows with missing values were left out")
        case notes.RowsExcluded(table_name, exclusion, row_count, first_row_number):
            singular, plural = EXCLUDED_ROW_NOUNS[exclusion]
            subject = f"1 {singular} was" if row_count == 1 else f"{row_count:,} {plural} were"
            advice = f"{'see' if row_count == 1 else 'the first is'} row {first_row_number}"
            return NoteText(
                f"{subject} left out", f"{table_name}: {advice}" if table_name else advice
            )
        case notes.TimeZoneUsed(is_utc):
            return NoteText("times are in UTC" if is_utc else "times are in their own time zone")
        case notes.FilterNearMatch(column, label, value):
            return NoteText(
                f"in {column}, {quote_value(label)} is not counted as {quote_value(value)}",
                "if they are the same, list both in data.where",
            )
        case notes.WithheldNearMatch(column):
            return NoteText(
                f"in {column}, a value that differs from a listed one only in letter case, "
                "spacing or a full stop is not counted as it",
                "if they are the same, list both in data.where",
            )
        case notes.SimilarLevels(levels):
            return NoteText(
                f"{' and '.join(map(quote_value, levels))} differ only in letter case, spacing or "
                "a full stop, and are kept apart",
                "if they are one group, write them alike in the data",
            )
        case notes.WideRange(orders, transform):
            noun = "odds" if transform == "logit" else "values"
            return NoteText(
                f"the {noun} span over {orders} orders of magnitude", f"try transform: {transform}"
            )

        # Study designs
        case notes.SingleUnit(keys):
            subject = (
                f" for {join_truncated(list(map(format_group, keys)))}" if any(keys[0]) else ""
            )
            return NoteText(
                f"there are no limits, bands or tests{subject}, as one cluster gives no variance",
                "check that data.cluster names the independent unit",
            )
        case notes.SeriesTooShort():
            return NoteText(
                "the series is short for its autocorrelation, so limits may be too narrow and "
                "p-values too small",
                "use a longer series, or remove its trend",
            )
        case notes.QuantileLimitsBlank():
            return NoteText(
                "a quantile's limit is blank where too few independent units put it beyond the data"
            )

        # Censoring
        case notes.RowsCensored(below_count, above_count, total_count):
            counts = {"left": below_count, "right": above_count}
            phrases = [
                f"{count:,} {'is' if count == 1 else 'are'} {side}-censored"
                for side, count in counts.items()
                if count
            ]
            return NoteText(
                f"of the {total_count:,} values, {' and '.join(phrases)}, so the results are "
                "Kaplan–Meier estimates"
            )
        case notes.MassUnobserved(tails):
            shares = [
                f"{format_percentage(p)}% {side} {scale.format_value(x)}"
                + (f" for {format_group(key)}" if any(key) else "")
                for key, side, x, p in tails
            ]
            return NoteText(
                "no curve is rescaled for the share that was never observed "
                f"({join_truncated(shares, last_separator=' and ')})"
            )
        case notes.CurveEndsEarly(tail_side, x, fraction):
            return NoteText(
                f"the curve leaves out the {format_percentage(fraction)}% {tail_side} "
                f"{scale.format_value(x)}, where too few rows are at risk"
            )
        case notes.StatisticsNotIdentified(statistics) | notes.EffectsNotIdentified(statistics):
            return NoteText(
                f"blank where they depend on values that censoring hides: {', '.join(statistics)}",
                "compare quantiles or shares, and use the distribution or rank test"
                if "mean_difference" in statistics
                else "",
            )

        # Bandwidth selection
        case notes.SelectorUsedSd(selector):
            return NoteText(
                f"the interquartile range is 0, so {selector} used the sd",
                statement="the bandwidth is based on the standard deviation, since the "
                "interquartile range is 0",
            )
        case notes.SelectorIgnoredPointMasses(selector, fraction, locations):
            positions = ", ".join(f"{x:g}" for x in locations[:3])
            if len(locations) > 3:
                positions += ", ..."
            fact = f"{fraction:.1%} of the data is a point mass (at {positions}), which"
            return NoteText(
                f"{fact} {selector} ignored", statement=f"{fact} the choice of bandwidth ignored"
            )
        case notes.SelectorFellBack(selector):
            return NoteText(
                f"{selector} has no solution, so silverman was used",
                statement=f"{SELECTORS[selector].title} has no solution, so "
                f"{SELECTORS['silverman'].title} was used",
            )
        case notes.BandwidthRaised(selector, step):
            fact = f"was raised to a kernel sd of half the data's rounding step of {step:.4g}"
            return NoteText(f"{selector} {fact}", statement=f"the bandwidth {fact}")

        # Curves
        case notes.EmptyGroup():
            return NoteText("not estimated: it has no values")
        case notes.EstimationFailed(cause, remedy):
            return NoteText(f"not estimated: {cause}", remedy[:1].lower() + remedy[1:])
        case notes.PointMassesSeparated(point_masses):
            shares = [
                f"{format_percentage(p, 3 if p > 0.99 else 2)}% at {scale.format_value(x)}"
                for x, p in point_masses
            ]
            return NoteText(
                f"point masses are not smoothed ({join_truncated(shares, last_separator=', and ')})"
            )
        case notes.MassBeyondBound(fraction, side, bound):
            return NoteText(
                f"{fraction:.1%} of the curve's mass lies {side} {bound:g}, where no value does",
                "set bounds, or use auto",
            )
        case notes.ReflectionDoublesRows(bounds):
            return NoteText(
                f"the curve rises at {_format_positions(bounds, scale)} because reflection doubles "
                "the rows that lie on a bound",
                "use auto, or widen the bounds by half a rounding step",
            )
        case notes.WindowExcludesMass(lower, upper, fraction):
            return NoteText(
                f"the window {lower:g} to {upper:g} cuts off {fraction:.1%} of the mass"
            )
        case notes.GridTooCoarse(h, area, mass):
            return NoteText(
                f"the grid is too coarse for h = {h:.4g}: its values are exact, but the curve "
                f"through them has area {area:.3g} for a mass of {mass:.3g}",
                "use more grid.points",
            )
        case notes.ModesNotCounted():
            return NoteText("h is too small to count the modes")

        # Confidence bands
        case notes.BandExcludesPointMasses():
            return NoteText("the band is for the smooth part alone")
        case notes.BandUninformative():
            return NoteText("there is too little data or spread for the band to say much")
        case notes.BandOversmoothed(sj_ratio):
            return NoteText(
                f"h is {sj_ratio:.1f} times Sheather and Jones's, too large for the band to hold "
                "its level",
                "use auto or sj for the band",
                f"the bandwidth is {sj_ratio:.1f} times that of {SELECTORS['sj'].title}, too "
                "large for the band to hold its level",
            )
        case notes.BandForStepMeans(step):
            return NoteText(
                "the band is for the mean density over each rounding step of "
                + _format_step(step, scale)
            )
        case notes.BandMissesSteepRise(end):
            return NoteText(f"the band cannot cover the density's steep rise at the {end} values")

        # Comparisons
        case notes.PairsTestedByDistribution():
            return NoteText(
                "units with rows in both groups are paired, and the test of distributions has "
                "little power for few pairs",
                "set compare.test to mean or rank to test a shift",
            )
        case notes.GroupsNotCompared(keys, min_n):
            reason = f"an effective n below {min_n}" if min_n else "no group to compare with"
            names = join_truncated(list(map(format_group, keys)))
            return NoteText(
                f"not compared, having {reason}: {names}",
                statement=f"the comparisons leave out {names}, with {reason}",
            )
        case notes.DifferenceHasNoVariance(pairs):
            names = join_truncated(
                [_format_raw_key((f"{a} against {b}", by)) for a, b, by in pairs]
            )
            return NoteText(
                f"the mean difference has no limits or p-value, as it does not vary: {names}"
            )
        case notes.CircularEffectsOmitted():
            return NoteText(
                "a circular variable has no mean difference or probability of superiority"
            )
        case notes.TooManyGroupsToTest(max_count):
            return NoteText(f"the overall test is blank for more than {max_count} groups")
        case notes.DifferenceExcludesPointMasses():
            return NoteText(
                "the overlap and the test count point masses, and the difference does not"
            )
        case notes.DifferenceTooSteepAtZero():
            return NoteText(
                "the densities are too steep near 0 for the difference's band to hold at 0 itself",
                "try transform: log",
            )
    raise NotImplementedError(f"{type(note).__name__} has no wording.")


def describe_choice(choice: notes.AutoChoice, scale: Scale) -> ChoiceText:
    """Return the wording of `choice`. `scale` formats values of the variable."""
    match choice:
        case notes.ValuesNotSmoothed():
            return ChoiceText("not smoothed, since the values are discrete")
        case notes.BoundsDetected(lower, upper):
            bounds = {"below": lower, "above": upper}
            phrases = [f"{side} at {x:g}" for side, x in bounds.items() if x is not None]
            return ChoiceText(f"bounded {' and '.join(phrases)}")
        case notes.TransformSelected(name):
            article = "an" if name.startswith("i") else "a"
            reason = "crowding near the bounds" if name == "logit" else "a long tail"
            return ChoiceText(f"smoothed on {article} {name} scale", reason)
        case notes.PeaksBlended():
            return ChoiceText("blended with a normal mixture at well-separated peaks")
        case notes.HeapsSmoothed():
            return ChoiceText("smoothed across heaps of rounded values", "rounding")
        case notes.RoundingSmoothed(step):
            step_text = _format_step(step, scale)
            return ChoiceText(f"smoothed across rounding steps of {step_text}", "rounding")
    raise NotImplementedError(f"{type(choice).__name__} has no wording.")


def _format_step(step: float, scale: Scale) -> str:
    text = format_significant(step, 3)
    if scale.calendar not in ("date", "week", "year"):
        return text
    return f"{text} day" if text == "1" else f"{text} days"


def _format_positions(positions: Iterable[float], scale: Scale) -> str:
    return " and ".join(map(scale.format_value, positions))


def format_notes(records: Iterable[notes.Note], scale: Scale) -> list[str]:
    """Return each of `records` as one line, with its advice."""
    return [str(describe_note(note, scale)) for note in records]


def format_result_notes(result: "Result") -> list[str]:
    """Format each distinct note once, prefixed by the group and the estimates it applies to."""
    scale = result.groups.scale
    estimate_names_by_note: dict[tuple[GroupKey, str], list[str]] = {}
    for curves in result.estimates:
        for key in result.groups.sizes:
            for text in format_notes(curves.get_notes(key), scale):
                estimate_names_by_note.setdefault((key, text), []).append(curves.estimator.name)
    lines = format_notes(result.groups.notes, scale)
    for (key, text), estimate_names in estimate_names_by_note.items():
        subjects = [f"{role} {name}" for role, name in key._asdict().items() if name is not None]
        if len(estimate_names) < len(result.estimates):
            subjects.append(join_truncated(estimate_names, last_separator=", and "))
        lines.append(f"{', '.join(subjects)}: {text}" if subjects else text)
    return lines + format_notes([*result.statistic_notes, *result.comparison_results.notes], scale)
