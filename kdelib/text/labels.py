"""The display names of groups and estimates, for figures, captions, methods and values."""

import re
from collections.abc import Callable, Hashable, Iterable, Sequence

from kdelib.analysis.comparisons import Comparison, EffectRow
from kdelib.analysis.curves import Curve
from kdelib.analysis.groups import Grouping, GroupKey
from kdelib.analysis.result import Result
from kdelib.config.data import STACKED_COLUMN, GroupStyle
from kdelib.iterables import group_by
from kdelib.text.formatting import format_shortest, format_significant
from kdelib.text.translation import Translator

CURVE_ATTRIBUTES: dict[str, Callable[[Curve], Hashable]] = {
    "group": lambda curve: curve.key.group,
    "kernel": lambda curve: curve.estimator.kernel,
    "bandwidth": lambda curve: curve.estimator.bandwidth_name,
}
"""A getter for each attribute by which a legend can distinguish curves."""
MAX_LABEL_LENGTH = 120
AMBIGUOUS_LABEL = re.compile(r"[\W\d_]*|.{0,2}|yes|true|false|low|medium|high|none", re.IGNORECASE)
"""Matches a value that is meaningless without its column name, such as 0, yes or M."""


def find_varying_attributes(curve_sets: Sequence[Sequence[Curve]]) -> list[str]:
    """Return the keys of CURVE_ATTRIBUTES that vary within at least one of `curve_sets`."""
    return [
        attribute
        for attribute, get_value in CURVE_ATTRIBUTES.items()
        if any(len(set(map(get_value, curves))) > 1 for curves in curve_sets)
    ]


def group_by_attributes(curves: Iterable[Curve], attributes: Sequence[str]) -> list[list[Curve]]:
    """Partition `curves` by their values of `attributes`, in order of first appearance."""
    getters = [CURVE_ATTRIBUTES[attribute] for attribute in attributes]
    partition = group_by(curves, lambda curve: tuple(get_value(curve) for get_value in getters))
    return list(partition.values())


def format_panel_letter(index: int) -> str:
    """Return the letter for the zero-based `index`: a to z, then aa, ab and so on."""
    prefix = format_panel_letter(index // 26 - 1) if index >= 26 else ""
    return prefix + chr(ord("a") + index % 26)


def format_density_label(translator: Translator, quantity: str, unit: str, x_label: str) -> str:
    """Return "`quantity` per `unit`". "{x}" in `unit` becomes `x_label`, or x if that is long."""
    template = f"{quantity} per {unit}" if unit else quantity
    return translator.translate(template, x=x_label if len(x_label) <= 12 else "x")


class LabelFormatter:
    """Formats the names of the groups and estimates in `result`.

    The default `translator` applies the result's `words` and `decimal_mark`.
    """

    def __init__(self, result: Result, translator: Translator | None = None) -> None:
        settings = result.settings
        self._group_styles = settings.groups
        self._groups = result.groups
        self._translator = translator or Translator(settings.words, settings.decimal_mark)
        self._is_stacked = result.settings.data.may_be_stacked
        self.abbreviations: set[str] = set()
        """The selector names that the figure shows, for the caption to explain."""

    def get_group_style(self, grouping: Grouping) -> GroupStyle:
        """Return the config's `groups` entry for the column of `grouping`, or the defaults."""
        return self._group_styles.get(grouping.column) or GroupStyle()

    def format_title(self, grouping: Grouping | None) -> str:
        """Return the legend or axis title for `grouping`, or "" if it has none."""
        if grouping is None:
            return ""
        if title := self.get_group_style(grouping).title:
            return title
        if self._is_stacked and grouping.column == STACKED_COLUMN:
            return ""  # column names need no title, and "column" would be uninformative
        return self._translator.translate_name(grouping.label)

    def format_value(self, grouping: Grouping | None, value: str | None) -> str:
        """Return the display name of `value` of `grouping`, truncated to MAX_LABEL_LENGTH."""
        if grouping is None or value is None:
            return ""
        name = self.get_group_style(grouping).names.get(value) or self._translator.translate_name(
            value
        )
        if re.fullmatch(r"-?\d+\.\d+", name):
            name = name.replace(".", self._translator.decimal_mark)
        return name if len(name) <= MAX_LABEL_LENGTH else name[: MAX_LABEL_LENGTH - 3] + "..."

    def format_group(self, value: str | None) -> str:
        """Return the display name of `value` of the `group` column."""
        return self.format_value(self._groups.group, value)

    def format_name(self, key: GroupKey) -> str:
        """Return the display names of the `group` and `by` values of `key`, joined by a comma."""
        names = [self.format_group(key.group), self.format_value(self._groups.by, key.by)]
        return ", ".join(filter(None, names))

    def format_heading(self, key: GroupKey, separator: str = ": ") -> str:
        """Format `key` for use without a legend or axis title, as in "Adelie, smoker: 1"."""
        parts = []
        for grouping, value in ((self._groups.group, key.group), (self._groups.by, key.by)):
            if grouping and value is not None:
                names = (self.format_value(grouping, level) for level in grouping.selected_levels)
                is_ambiguous = all(map(AMBIGUOUS_LABEL.fullmatch, names))
                title = self.format_title(grouping) if is_ambiguous else ""
                name = self.format_value(grouping, value)
                parts.append(separator.join(filter(None, [title, name])))
        return ", ".join(parts)

    def format_inline(self, key: GroupKey) -> str:
        """Format `key` for a list in a sentence, where a comma or colon would be ambiguous."""
        group = self.format_heading(GroupKey(key.group), " = ")
        by = self.format_heading(GroupKey(by=key.by), " = ")
        return " / ".join(filter(None, [group, by]))

    def format_pair(
        self, pair: Comparison | EffectRow, operator: str, separator: str = ": "
    ) -> str:
        """Format the groups of `pair` around `operator`, as in "Gentoo against Adelie, female"."""
        group = self.format_heading(GroupKey(pair.group), separator)
        text = f"{group} {operator} {self.format_group(pair.reference)}"
        if pair.by is not None:
            text += f", {self.format_heading(GroupKey(by=pair.by), separator)}"
        return text

    def format_series(self, curves: Sequence[Curve], attributes: Sequence[str]) -> str:
        """Format the `attributes` that `curves` share, as in "setosa, Gaussian, h = 0.5"."""
        estimator = curves[0].estimator
        translate = self._translator.translate
        parts = []
        if "group" in attributes:
            parts.append(self.format_group(curves[0].key.group))
        if curves[0].shares:
            if "kernel" in attributes or "bandwidth" in attributes:
                parts.append(translate("Shares"))
        elif estimator.is_auto:
            if "kernel" in attributes or "bandwidth" in attributes:
                parts.append(translate("Automatic") + self._format_modifiers(curves[0]))
        else:
            if "kernel" in attributes:
                parts.append(translate(estimator.kernel.title()))
            if "bandwidth" in attributes:
                parts.append(translate("h = {h}", h=self._format_bandwidth(curves)))
        return ", ".join(parts)

    def format_bandwidths(self, curves: Sequence[Curve]) -> str:
        """Return "bandwidth 0.5", "bandwidths 1 and 2" or "12 bandwidths from 0.5 to 6"."""
        curve_sets = group_by_attributes(curves, ["bandwidth"])
        translator = self._translator
        if len(curve_sets) > 4:
            return translator.translate(
                "{n} bandwidths from {lower} to {upper}",
                n=len(curve_sets),
                lower=translator.localize_number(
                    format_significant(min(curve.h for curve in curves))
                ),
                upper=translator.localize_number(
                    format_significant(max(curve.h for curve in curves))
                ),
            )
        *others, last = map(self._format_bandwidth, curve_sets)
        template = "bandwidths {others} and {last}" if others else "bandwidth {last}"
        separator = "; " if translator.decimal_mark == "," else ", "
        return translator.translate(template, others=separator.join(others), last=last)

    def format_sample_sizes(self, keys: Iterable[GroupKey], is_requested: bool) -> str:
        """Return "n = 4" for `keys` if `is_requested` or one is unreliably small; otherwise ""."""
        sizes = self._groups.sizes
        counts = [sizes[key].n for key in keys]
        max_count = max(size.n for size in sizes.values())
        is_small = len(sizes) > 1 and any(n < 10 or n < min(30, max_count / 10) for n in counts)
        if not (is_small or (is_requested and counts)):
            return ""
        return self._translator.translate("n = {n}", n=", ".join(map(str, counts)))

    def _format_bandwidth(self, curves: Sequence[Curve]) -> str:
        """Format the bandwidth setting that `curves` share, with h if they share that too."""
        bandwidth = curves[0].estimator.bandwidth
        h = curves[0].h
        if isinstance(bandwidth, str):
            self.abbreviations.add(bandwidth)
            setting = self._translator.translate(bandwidth)
        else:
            setting = self._format_number(bandwidth)
        setting += self._format_modifiers(curves[0])
        if h == bandwidth or any(curve.h != h for curve in curves):
            return setting
        return f"{self._translator.localize_number(format_significant(h))} ({setting})"

    def _format_modifiers(self, curve: Curve) -> str:
        text = ""
        if curve.estimator.adjust != 1:
            text += f" × {self._format_number(curve.estimator.adjust)}"
        if curve.estimator.shared:
            text += self._translator.translate(", shared")
        return text

    def _format_number(self, number: float) -> str:
        return self._translator.localize_number(format_shortest(number))
