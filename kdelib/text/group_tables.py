"""The text of a descriptive table ("Table 1"), rounded as in values.yml and the captions."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from kdelib.analysis.groups import GroupKey
from kdelib.analysis.result import Result
from kdelib.analysis.table_statistics import TableVariable
from kdelib.config.data import STACKED_COLUMN
from kdelib.config.tables import TableConfig
from kdelib.iterables import group_by
from kdelib.labels import BLANK_LABEL, format_label
from kdelib.text.designs import TEST_TITLES, describe_units
from kdelib.text.formatting import describe_conditions, join_words
from kdelib.text.labels import LabelFormatter
from kdelib.text.methods import BANDWIDTH_UNITS
from kdelib.text.rounding import NumberFormatter
from kdelib.text.translation import Translator
from kdelib.text.values import compute_group_precisions, format_statistics

BLANK_NUMBER = "\N{EN DASH}"
ROW_TEMPLATES = {
    "n": {"n": "{n}", "Clusters": "{n_clusters}", "Censored": "{n_censored}"},
    "median": {"Median (IQR)": "{median} ({q1} to {q3})"},
    "mean": {"Mean (SD)": "{mean} ({sd})"},
    "missing": {"Missing": "{n_missing}"},
}
"""An entry of `statistics` → each of its rows' label → the template of a cell."""
ABBREVIATIONS = {"median": "IQR, first to third quartile", "mean": "SD, standard deviation"}

Cells = dict[str | None, str]
"""A level of `group`, or None for all groups → the cell's text."""


class TableBlock(NamedTuple):
    """The rows of one variable, within one value of `by`."""

    variable: str
    by: str
    rows: list[tuple[str, Cells]]
    p_value: str = ""


class GroupTable(NamedTuple):
    """A descriptive table as plain text, which `table_formats` writes."""

    title: str
    headings: Cells
    totals: Cells
    """Each column's number of rows, if all variables agree on it."""
    blocks: list[TableBlock]
    note: str
    translator: Translator


class _Numbers(dict[str, str]):
    """One column's formatted numbers by name, with a dash for those that the data cannot give."""

    def __missing__(self, name: str) -> str:
        return BLANK_NUMBER


def build_group_table(
    config: TableConfig, variables: Sequence[TableVariable], categories: Sequence[Result]
) -> GroupTable:
    """Return the table of `variables`, and of `categories`: results whose `by` is counted."""
    settings = variables[0].settings
    translator = Translator(settings.words, settings.decimal_mark)
    blocks = [
        block
        for variable in variables
        for block in _build_variable_blocks(variable, config.statistics, translator)
    ]
    blocks += [_build_category_block(result, translator) for result in categories]
    titles = (LabelFormatter(item.result).format_title(item.groups.group) for item in variables)
    group_title = next(filter(None, titles), "")
    template = "Summary statistics by {group}" if group_title else "Summary statistics"
    title = config.title or translator.translate(template, group=group_title)
    sentences = list(_describe_variables(variables, config.statistics))
    if any(BLANK_NUMBER in text for text in _iter_cells(blocks)):
        sentences.append("A dash is a number that the data cannot give.")
    headings, totals = _build_headings(variables, translator)
    return GroupTable(title, headings, totals, blocks, " ".join(sentences), translator)


def _iter_cells(blocks: Sequence[TableBlock]) -> Iterator[str]:
    for block in blocks:
        yield block.p_value
        for _, cells in block.rows:
            yield from cells.values()


def _build_headings(
    variables: Sequence[TableVariable], translator: Translator
) -> tuple[Cells, Cells]:
    """Return `GroupTable.headings` and `GroupTable.totals`."""
    names: Cells = {}
    totals: dict[str | None, set[str]] = {}
    for variable in variables:
        groups = variable.groups
        labels = LabelFormatter(variable.result)
        formatter = NumberFormatter(variable.settings, groups.scale)
        counts = _count_rows(variable.result)
        repeats_rows = groups.by is not None and groups.by.column == STACKED_COLUMN
        has_missing = any(size.n_missing for size in groups.sizes.values())
        # `n` counts frequency weights, and `n_missing` does not.
        has_total = not (
            repeats_rows or (has_missing and variable.settings.data.weight_type == "frequency")
        )
        levels: list[str | None] = [*(groups.group.selected_levels if groups.group else ())]
        for level in [*levels, None] if variable.pooled_groups or not levels else levels:
            names.setdefault(level, labels.format_heading(GroupKey(level)))
            total = formatter.format_fixed(counts[level], 0) if has_total else ""
            totals.setdefault(level, set()).add(total)
    if None in names:
        del names[None]
        names[None] = translator.translate("All")
    return names, {level: texts.pop() if len(texts) == 1 else "" for level, texts in totals.items()}


def _count_rows(result: Result, by_levels: Sequence[str] | None = None) -> Counter[str | None]:
    """Count the rows, with or without a value, in `by_levels`: by group, and under None in all."""
    counts: Counter[str | None] = Counter()
    for key, size in result.groups.sizes.items():
        if by_levels is None or key.by in by_levels:
            counts.update(dict.fromkeys((key.group, None), size.n + size.n_missing))
    return counts


def _build_variable_blocks(
    variable: TableVariable, statistics: Sequence[str], translator: Translator
) -> Iterator[TableBlock]:
    formatter = NumberFormatter(variable.settings, variable.groups.scale)
    labels = LabelFormatter(variable.result)
    numbers = _format_numbers(variable, formatter)
    templates = list(_select_row_templates(variable, statistics, translator, formatter))
    p_values = variable.p_values if "p" in statistics else {}
    for by, keys in group_by(numbers, lambda key: key.by).items():
        rows = []
        for label, template in templates:
            cells = {key.group: _fill_template(template, numbers[key]) for key in keys}
            is_optional = template in ("{n_missing}", "{n_clusters}", "{n_censored}")
            if not set(cells.values()) <= {BLANK_NUMBER, "0" if is_optional else None}:
                rows.append((label, cells))
        p_value = p_values.get(by)
        blank_p_value = BLANK_NUMBER if p_values else ""
        yield TableBlock(
            variable.result.label,
            labels.format_heading(GroupKey(by=by)),
            rows or [("", {})],
            blank_p_value if p_value is None else formatter.format_p_value(p_value),
        )


def _fill_template(template: str, numbers: _Numbers) -> str:
    text = template.format_map(numbers)
    return text if text != template.format_map(_Numbers()) else BLANK_NUMBER


def _format_numbers(
    variable: TableVariable, formatter: NumberFormatter
) -> dict[GroupKey, _Numbers]:
    """Format each group's numbers, and those of all groups at the median of their precisions."""
    precisions = compute_group_precisions(variable.group_rows, formatter)
    pooled_precision = sorted(precisions.values())[(len(precisions) - 1) // 2]
    sizes = variable.groups.sizes
    missing_counts: Counter[GroupKey] = Counter()
    for key, size in sizes.items():
        missing_counts.update(dict.fromkeys((key, GroupKey(by=key.by)), size.n_missing))
    numbers = {}
    for key, rows in (variable.group_rows | variable.pooled_rows).items():
        texts = _Numbers(format_statistics(rows, precisions.get(key, pooled_precision), formatter))
        n = next(row.value or 0 for row in rows if row.statistic == "n")
        texts["n"] = formatter.format_fixed(n, 0)
        texts["n_missing"] = formatter.format_fixed(missing_counts[key], 0)
        shares = (row.value for row in rows if row.statistic == "point_mass")
        for index, share in enumerate(shares):
            if share is not None:
                texts[f"share_{index}"] = _format_share(share, n, formatter)
        numbers[key] = texts
    return numbers


def _format_share(share: float, total: float, formatter: NumberFormatter) -> str:
    """Format a count with its percentage. Sampling weights give a percentage alone."""
    percentage = formatter.format_percent(share)
    if formatter.settings.data.weight_type == "sampling":
        return percentage
    return f"{formatter.format_fixed(share * total, 0)} ({percentage})"


def _select_row_templates(
    variable: TableVariable,
    statistics: Sequence[str],
    translator: Translator,
    formatter: NumberFormatter,
) -> Iterator[tuple[str, str]]:
    """Yield the label and the cell template of each row that `statistics` asks for."""
    values = variable.discrete_values if "shares" in statistics else []
    style = variable.settings.groups.get(variable.settings.data.columns[0])
    names: Mapping[str, str] = style.names if style else {}
    unit = BANDWIDTH_UNITS.get(variable.groups.scale.calendar or "")
    for statistic in dict.fromkeys(statistics):
        if statistic == "shares":
            for index, x in enumerate(values):
                name = names.get(format_label(x)) or formatter.format_exact_position(x)
                yield name, f"{{share_{index}}}"
        elif not (values and statistic in ("median", "mean")):
            for label, template in ROW_TEMPLATES.get(statistic, {}).items():
                phrase = label.replace("SD", f"SD in{unit}") if unit else label
                separator = translator.translate("to").replace("{", "{{").replace("}", "}}")
                yield translator.translate(phrase), template.replace(" to ", f" {separator} ")


def _build_category_block(result: Result, translator: Translator) -> TableBlock:
    """Count each value of `by`, as a share of the group's rows in which it is not blank."""
    formatter = NumberFormatter(result.settings, result.groups.scale)
    labels = LabelFormatter(result)
    category = result.groups.by
    assert category
    levels = [level for level in category.selected_levels if level != BLANK_LABEL]
    totals = _count_rows(result, levels)
    columns = _count_rows(result)
    rows = []
    for level in levels:
        counts = _count_rows(result, [level])
        cells = dict.fromkeys(columns, BLANK_NUMBER)
        for group, total in (+totals).items():
            cells[group] = _format_share(counts[group] / total, total, formatter)
        rows.append((labels.format_value(category, level), cells))
    if missing_counts := _count_rows(result, [BLANK_LABEL]):
        cells = {group: formatter.format_fixed(missing_counts[group], 0) for group in columns}
        rows.append((translator.translate("Missing"), cells))
    return TableBlock(labels.format_title(category), "", rows)


def _describe_variables(
    variables: Sequence[TableVariable], statistics: Sequence[str]
) -> Iterator[str]:
    """Yield each distinct sentence once, naming its variables unless it holds for all."""
    labels_by_sentence: dict[str, list[str]] = {}
    for variable in variables:
        for sentence in _describe_variable(variable, statistics):
            labels_by_sentence.setdefault(sentence, []).append(variable.result.label)
    for sentence, labels in labels_by_sentence.items():
        if len(labels) == len(variables):
            yield f"{sentence}."
        else:
            yield f"For {join_words(labels)}, {sentence[0].lower()}{sentence[1:]}."
    has_only_shares = "shares" in statistics and all(item.discrete_values for item in variables)
    abbreviations = [text for name, text in ABBREVIATIONS.items() if name in statistics]
    if abbreviations and not has_only_shares:
        yield f"{'; '.join(abbreviations)}."


def _describe_variable(variable: TableVariable, statistics: Sequence[str]) -> Iterator[str]:
    settings = variable.settings
    data = settings.data
    formatter = NumberFormatter(settings, variable.groups.scale)
    if data.where:
        yield f"Rows are used if {describe_conditions(variable.groups.public_where)}"
    if data.weight_type == "sampling":
        yield f"Statistics are weighted by {data.weights}, and counts are not"
    elif data.weights:
        yield f"Each row counts as often as its {data.weights}"
    if variable.groups.is_censored:
        yield "Statistics are Kaplan–Meier estimates, which allow for the censored values"
    if variable.groups.scale.period and "mean" in statistics:
        yield "Means and standard deviations are circular"
    if settings.compare and "p" in statistics:
        pairing = ", paired by row" if settings.is_paired_by_row else ""
        title = TEST_TITLES[settings.compare.test].replace("equality", "equal distributions")
        if variable.groups.is_censored and settings.compare.test == "rank":
            title += " for censored values"
        yield f"The p-value is from a {title} across the groups{pairing}"
    if data.has_design:
        yield describe_units(variable.result, lambda n: formatter.format_fixed(n, 0), "are")
