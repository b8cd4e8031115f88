"""The numbers of a descriptive table. They come from the rows, so no curve is fitted."""

from dataclasses import dataclass
from functools import cached_property

from kdelib.analysis.comparisons import compute_overall_tests
from kdelib.analysis.groups import GroupKey, Groups
from kdelib.analysis.result import Result
from kdelib.analysis.statistics import Statistic, compute_statistics
from kdelib.config.settings import Settings
from kdelib.core.preprocessing.discreteness import MAX_FEW_VALUES, is_discrete
from kdelib.errors import Limit
from kdelib.iterables import group_by

RowsByKey = dict[GroupKey, list[Statistic]]


def build_pooled_settings(settings: Settings) -> Settings | None:
    """Return `settings` without `group`; None unless that names a column of the table."""
    if "group" not in settings.data.categorical_columns:
        return None
    return settings.update_data(group=None)


@dataclass(frozen=True, eq=False)
class TableVariable:
    """One analysis of a table. `pooled_groups` are those of `build_pooled_settings`."""

    settings: Settings
    groups: Groups
    pooled_groups: Groups | None

    @cached_property
    def result(self) -> Result:
        """The analysis without estimates or comparisons."""
        return Result(self.settings, self.groups, [])

    @cached_property
    def discrete_values(self) -> list[float]:
        """The distinct values, if `data.discrete` is set or they are few and discrete."""
        data = self.settings.data
        if self.groups.is_censored:  # a limit is not a value, so the table gives quantiles
            return []
        first, *others = samples = list(self.groups.samples.values())
        if data.discrete:
            values = first.pool(others).values
            Limit.DISCRETE_VALUES.enforce(len(values), "Round them, or remove discrete.")
            return list(values.tolist())
        has_many_values = any(len(sample.values) > MAX_FEW_VALUES for sample in samples)
        if data.discrete is not None or data.point_masses is not None or has_many_values:
            return []
        pooled = first.pool(others)
        is_listed = len(pooled.values) <= MAX_FEW_VALUES and is_discrete(pooled)
        return pooled.values.tolist() if is_listed else []

    @cached_property
    def group_rows(self) -> RowsByKey:
        """The rows of statistics.csv of each group, with the share of each discrete value."""
        return self._compute_rows(self.groups)

    @cached_property
    def pooled_rows(self) -> RowsByKey:
        """The same for all groups together, by `GroupKey(None, by)`."""
        if self.pooled_groups is None:
            return {}
        # Without `group`, the names of stacked columns move from `by` to `group`.
        rows = self._compute_rows(self.pooled_groups)
        return {GroupKey(by=key.by or key.group): rows[key] for key in rows}

    @cached_property
    def p_values(self) -> dict[str | None, float | None]:
        """The p-value of overall_tests.csv for each value of `by`; none without `compare`."""
        return {test.by: test.p_value for test in compute_overall_tests(self.groups, self.settings)}

    def _compute_rows(self, groups: Groups) -> RowsByKey:
        settings = self.settings.update_data(point_masses=self.discrete_values)
        rows = compute_statistics(groups, [], settings)
        return group_by(rows, lambda row: GroupKey(row.group, row.by))
