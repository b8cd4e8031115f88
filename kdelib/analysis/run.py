"""The estimates and comparisons in one call. The workflow runs them as separate jobs."""

from kdelib.analysis.comparisons import compare_groups, select_pairs
from kdelib.analysis.curves import estimate_curves
from kdelib.analysis.groups import Groups
from kdelib.analysis.result import Result
from kdelib.config.settings import Settings
from kdelib.errors import Limit

TYPICAL_GRID_POINTS = 1000
"""The approximate size of one group's automatic grid."""


def run_analysis(groups: Groups, settings: Settings) -> Result:
    """Estimate the curves of `groups`, and compare them."""
    validate_workload(groups, settings)
    estimates = [
        estimate_curves(groups, estimator, settings) for estimator in settings.estimator_specs
    ]
    return Result(settings, groups, estimates, compare_groups(groups, settings))


def validate_workload(groups: Groups, settings: Settings) -> None:
    """Raise KdelibError, before any estimate, if a table is too large or `compare` is invalid."""
    point_count = settings.grid.points or TYPICAL_GRID_POINTS
    row_count = len(groups.samples) * point_count * len(settings.estimator_specs)
    Limit.TABLE_ROWS.enforce(row_count, "Lower grid.points, or use fewer groups or estimates.")
    if settings.compare:
        row_count = len(select_pairs(groups, settings.compare)) * point_count
        Limit.TABLE_ROWS.enforce(row_count, "Lower grid.points, or compare fewer groups.")
