"""The result of an analysis."""

from dataclasses import dataclass, field
from functools import cached_property

from kdelib.analysis.comparisons import Comparisons
from kdelib.analysis.curves import Curve, Curves
from kdelib.analysis.groups import Groups
from kdelib.analysis.plot_statistics import PlotStatistics
from kdelib.analysis.statistics import Statistic, compute_statistics
from kdelib.config.settings import Settings
from kdelib.notes import Note, QuantileLimitsBlank, SingleUnit, StatisticsNotIdentified


@dataclass(frozen=True, eq=False)
class Result:
    """An analysis's settings and groups, with the curves of each estimator and the comparisons."""

    settings: Settings
    groups: Groups
    estimates: list[Curves]
    comparison_results: Comparisons = field(default_factory=Comparisons)

    @property
    def label(self) -> str:
        """The variable's label: `data.label`, or else the one from the source."""
        return self.settings.data.label or self.groups.label

    @property
    def curves(self) -> list[Curve]:
        """All curves, ordered by estimator and then by group."""
        return [curve for curves in self.estimates for curve in curves.estimated.values()]

    @cached_property
    def statistic_rows(self) -> list[Statistic]:
        """The rows of statistics.csv, computed on first use."""
        return compute_statistics(self.groups, self.estimates, self.settings)

    @property
    def statistic_notes(self) -> list[Note]:
        """The reason for blank limits in `statistic_rows`, if the design causes any."""
        if self.groups.is_censored:
            blank_rows = (row for row in self.statistic_rows if row.value is row.lower is None)
            names = dict.fromkeys(row.statistic for row in blank_rows)
            rows = (row for row in self.statistic_rows if row.statistic == "quantile")
            if any(row.value is not None and None in (row.lower, row.upper) for row in rows):
                names["quantile limit"] = None
            return [StatisticsNotIdentified(tuple(names))] if names else []
        has_single_unit = any(isinstance(note, SingleUnit) for note in self.groups.notes)
        if has_single_unit or not self.settings.data.has_design:
            return []
        rows = (row for row in self.statistic_rows if row.statistic == "quantile")
        has_blank_limit = any(None in (row.lower, row.upper) for row in rows)
        return [QuantileLimitsBlank()] if has_blank_limit else []

    @cached_property
    def plot_statistics(self) -> PlotStatistics:
        """The statistics that only figures need, computed on demand."""
        return PlotStatistics(self.groups, self.settings)
