"""Exact kernel density estimates, and a Snakemake workflow that turns them into figures."""

from typing import TYPE_CHECKING, Any

from kdelib.api.estimate import Estimate
from kdelib.api.functions import critical_bandwidth, kde, select_bandwidth, sizer
from kdelib.core.samples.sample import Sample
from kdelib.errors import KdelibError, KdelibWarning
from kdelib.version import __version__ as __version__

if TYPE_CHECKING:
    from kdelib.api.analysis import Result, analyse, plot
    from kdelib.api.tables import Table, build_table

__all__ = [
    "Estimate",
    "KdelibError",
    "KdelibWarning",
    "Result",
    "Sample",
    "Table",
    "analyse",
    "build_table",
    "critical_bandwidth",
    "kde",
    "plot",
    "select_bandwidth",
    "sizer",
]


def __getattr__(name: str) -> Any:
    """Import the functions of DataFrames on first use, so that `kde` needs NumPy alone."""
    if name not in __all__:
        raise AttributeError(f"module 'kdelib' has no attribute {name!r}")
    from kdelib.api import analysis, tables

    return getattr(tables if name in ("Table", "build_table") else analysis, name)
