"""The sentence on the independent unit, and the names of the tests, for captions and methods."""

from collections.abc import Callable

from kdelib.analysis.result import Result

TEST_TITLES = {
    "distribution": "test of equality",
    "mean": "test of equal means",
    "rank": "rank test",
}
"""`compare.test` → its name in a caption."""


def describe_units(result: Result, format_count: Callable[[float], str], verb: str) -> str:
    """Return a sentence, without its full stop, on the independent unit and how many there are.

    `verb` is "are" or "were".
    """
    data = result.settings.data
    units = result.groups.units
    count = format_count(units.unit_count)
    strata = f" in {format_count(units.stratum_count)} strata" if units.stratum_count > 1 else ""
    if data.autocorrelated:
        series = "each series" if len(result.groups.samples) > 1 else "the series"
        return f"The independent units {verb} {count} consecutive blocks of {series}"
    if data.cluster:
        noun = "clusters" if units.unit_count > 1 else "cluster"
        return f"The independent units {verb} {count} {noun} ({units.cluster_label}){strata}"
    noun = "observations" if data.weight_type == "frequency" else "rows"
    if units.has_column_groups and result.settings.compare and not result.settings.compare.paired:
        noun = "values"
        count = format_count(sum(size.n for size in result.groups.sizes.values()))
    if units.unit_count == 1 and noun != "values":
        return f"The independent units {verb} the {noun}, of which there is 1"
    return f"The independent units {verb} the {count} {noun}{strata}"
