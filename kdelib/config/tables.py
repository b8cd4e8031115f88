"""The `tables` section: descriptive tables of several analyses by group."""

from typing import Annotated

from pydantic import Field

from kdelib.config import fields
from kdelib.config.fields import allow_single, require_choice
from kdelib.config.section import ConfigSection

TABLE_STATISTICS = ("n", "median", "mean", "shares", "missing", "p")
StatisticName = Annotated[str, require_choice("statistic", TABLE_STATISTICS)]


class TableConfig(ConfigSection):
    """One entry of `tables`: a "Table 1", with a column for each group and one for all."""

    name: fields.FileName = "table1"
    """The name of its `.csv`, `.md` and `.tex` files."""
    analyses: Annotated[list[str], allow_single(str)] = []
    """The analyses in its rows, in order; by default all. They must have the same `group`."""
    categories: Annotated[list[fields.Text], allow_single(fields.Text)] = []
    """Columns such as sex, whose values are counted in the rows of the first analysis."""
    statistics: Annotated[list[StatisticName], Field(min_length=1), allow_single(StatisticName)] = (
        list(TABLE_STATISTICS)
    )
    """What to show, in order, wherever it applies. For a discrete analysis, `shares` replaces
    `median` and `mean`. `p` needs `compare`."""
    title: fields.Text | None = None
    """The caption above the table."""
