"""Caption sentences on brackets, effect sizes, and the marks that show independent units."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from kdelib.analysis.comparisons import EffectRow
from kdelib.analysis.empirical import MAX_POINT_COUNT
from kdelib.analysis.unit_points import UnitPoints
from kdelib.text.captions import CaptionContext
from kdelib.text.designs import TEST_TITLES
from kdelib.text.formatting import format_percentage, join_words
from kdelib.text.rounding import compute_interval_decimals

MAX_LISTED_EFFECTS = 6


def describe_brackets(context: CaptionContext) -> Iterator[str]:
    """Yield sentences on the test whose p-values the brackets give, and on pairs without one."""
    settings = context.result.settings
    assert settings.compare
    all_pairs = context.result.comparison_results.pairs
    pairs = [pair for pair in all_pairs if pair.p_adjusted is not None]
    title = TEST_TITLES[settings.compare.test]
    if all(pair.is_paired for pair in pairs) and not settings.data.autocorrelated:
        title = f"paired {title}"
    if len(pairs) > 1:
        yield f"Brackets give p-values of the {title}, Holm-adjusted for {len(pairs)} comparisons."
    elif pairs:
        yield f"The bracket gives the p-value of the {title}."
    if len(pairs) < len(all_pairs):
        yield "A comparison without a p-value has no bracket."


def describe_effects(
    context: CaptionContext, rows_by_name: Mapping[str, Sequence[EffectRow]]
) -> Iterator[str]:
    """Yield sentences on the drawn differences. `rows_by_name` is keyed by "Mean" or "Median"."""
    comparisons = context.result.comparison_results
    rows = [row for rows in rows_by_name.values() for row in rows]
    symbols = {"Mean": "circles are differences of means", "Median": "squares are those of medians"}
    if "Mean" not in rows_by_name:
        symbols["Median"] = "squares are differences of medians"
    pairing = ""
    if all(pair.is_paired for pair in comparisons.pairs):
        pairing = "" if context.result.settings.data.autocorrelated else " for paired data"
    adjustment = ", not adjusted for multiple comparisons" if len(comparisons.pairs) > 1 else ""
    yield (
        f"{join_words([symbols[name] for name in rows_by_name]).capitalize()}; bars are "
        f"{format_percentage(comparisons.level, 6)}% confidence intervals{pairing}{adjustment}."
    )
    if any(None in (row.lower, row.upper) for row in rows):
        yield "A difference has no bar where the data cannot give both limits."
    if len(rows) < len(rows_by_name) * len(comparisons.pairs):
        yield "A difference that the data does not determine is not drawn."
    if len(rows) <= MAX_LISTED_EFFECTS:
        for name, named_rows in rows_by_name.items():
            phrases = "; ".join(_format_effect(context, row) for row in named_rows)
            yield f"{name} difference, {phrases}."


def _format_effect(context: CaptionContext, row: EffectRow) -> str:
    decimals = compute_interval_decimals(row.value, row.lower, row.upper)
    value, *limits = (
        f"{round(x, decimals) + 0.0:,.{max(decimals, 0)}f}".replace("-", "−")
        for x in (row.value, row.lower, row.upper)
        if x is not None
    )
    interval = f" ({limits[0]} to {limits[1]})" if len(limits) == 2 else ""
    return f"{context.labels.format_pair(row, 'minus', ' = ')}: {value}{interval}"


def describe_unit_marks(context: CaptionContext, points: Collection[UnitPoints]) -> Iterator[str]:
    """Yield sentences on the marks `cluster_means` and `pairs`, and on any thinning of `points`."""
    marks = context.plot.marks
    label = context.result.groups.units.cluster_label
    unit = f"cluster ({label})" if label else "row"
    has_points = context.plot.rug is not False
    if "cluster_means" in marks:
        rows = ", and small points of the same colour are its rows" if has_points else ""
        yield f"Each outlined symbol is the mean of one {unit}{rows}."
    elif has_points:
        yield "Points are the data."
    if "pairs" in marks:
        has_means = any(len(group.x) > len(group.units) for group in points)
        yield f"Each grey line joins the {'means' if has_means else 'values'} of one {unit}."
    if any(group.omits_units for group in points):
        yield (
            f"At most about {MAX_POINT_COUNT} {'clusters' if label else 'rows'} of a group are "
            "drawn, sampled evenly through the table."
        )
    if has_points and any(group.omits_rows and len(group.x) > len(group.units) for group in points):
        yield f"At most {MAX_POINT_COUNT} points of a group are drawn, sampled evenly."
