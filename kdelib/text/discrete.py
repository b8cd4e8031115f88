"""Caption sentences on the shares of discrete data."""

from collections.abc import Iterator

from kdelib.config.settings import BandConfig
from kdelib.text.captions import CaptionContext
from kdelib.text.formatting import format_percentage, format_significant
from kdelib.text.rounding import NumberFormatter

DISCRETE_SHARES_SENTENCE = (
    "The data is discrete: shown is each group's share of the rows at each value, which reflects "
    "the groups' sizes. Nothing was smoothed."
)
HEIGHT_PHRASES = {
    "area": "the share of {rows} at each value",
    "count": "the number of {rows} at each value",
    "peak": "the share of {rows} at each value, relative to the largest",
}


def describe_share_heights(context: CaptionContext) -> Iterator[str]:
    """Yield what the bars show, and how any smooth curves are scaled to match them."""
    rows = "each group's rows" if context.result.groups.groupings else "the rows"
    yield f"The data is discrete: shown is {HEIGHT_PHRASES[context.plot.scale].format(rows=rows)}."
    has_curves = context.plot.reference_distribution or not context.is_unsmoothed
    if has_curves and context.plot.scale != "peak":
        step = format_significant(context.value_step, 3)
        yield f"Curves are densities times the smallest step between values, {step}."


def describe_share_limits(band: BandConfig, subject: str = "shares") -> str:
    """Describe the error bars of `subject` under `band`."""
    extent = "at all values at once" if band.type == "simultaneous" else "at each value taken alone"
    return (
        f"Error bars are {format_percentage(band.level, 6)}% {band.type} confidence limits for "
        f"the {subject}: they hold {extent}."
    )


def describe_longest_bar(context: CaptionContext) -> Iterator[str]:
    """Yield the common scale of bars that have no axis, as in ridges and violins."""
    if context.plot.scale == "peak":
        return
    sizes = context.result.groups.sizes
    shares = [
        (p, sizes[curve.key].n) for curve in context.curves for p in curve.point_masses.values()
    ]
    if context.plot.scale == "count":
        amount = f"{max(p * n for p, n in shares):,.0f} rows"
    else:
        formatter = NumberFormatter(context.result.settings, context.result.groups.scale)
        amount = formatter.format_percent(max(shares)[0])
    yield f"The bars are on one scale, and the longest is {amount}."
