"""`build_table` and `Table`: a descriptive table of a DataFrame's columns by group."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from kdelib.analysis.groups import validate_group_styles
from kdelib.analysis.result import Result
from kdelib.analysis.table_statistics import TableVariable, build_pooled_settings
from kdelib.api.analysis import parse_settings, read_all_groups
from kdelib.config.loading import format_validation_errors
from kdelib.config.settings import validate_table
from kdelib.config.tables import TableConfig
from kdelib.errors import KdelibError
from kdelib.text import table_formats
from kdelib.text.group_tables import GroupTable, build_group_table

if TYPE_CHECKING:
    import pandas as pd


class Table:
    """A descriptive table, in the forms that the workflow writes. `build_table` returns it."""

    def __init__(self, table: GroupTable, name: str) -> None:
        self._table = table
        self._name = name

    def __repr__(self) -> str:
        return self.to_frame().to_string(index=False)

    def _repr_html_(self) -> str:
        return self.to_frame().to_html(index=False)

    def to_frame(self) -> "pd.DataFrame":
        """Return the rows of the CSV file, as text.

        >>> build_table({"x": [1.2, 1.9, 2.3, 4.1]}, "x").to_frame().statistic.tolist()
        ['n', 'Median (IQR)', 'Mean (SD)']
        """
        import pandas as pd

        return pd.DataFrame(table_formats.build_table_columns(self._table))

    def to_markdown(self) -> str:
        """Return a pipe table with its caption and note, in pandoc's Markdown.

        >>> build_table({"x": [1.2, 1.9, 2.3, 4.1]}, "x").to_markdown().splitlines()[0]
        'Table: Summary statistics'
        """
        return table_formats.build_markdown_table(self._table).format_text()

    def to_latex(self) -> str:
        """Return a LaTeX float with its caption and note.

        >>> "{tab:baseline}" in build_table({"x": [1.2, 1.9]}, "x", name="baseline").to_latex()
        True
        """
        return table_formats.format_table_tex(self._table, self._name)


def build_table(
    frame: Any, columns: str | Iterable[str] | Mapping[str, Mapping[str, Any]], **keys: Any
) -> Table:
    """Describe `columns` by group, as an entry of the config's `tables` does. No curve is fitted.

    Args:
        frame: As for `analyse`.
        columns: The names of the columns; or each name with the keys of `analyse` that apply to it
            alone, such as `label`. With `column` among those, the name is only a default label.
        **keys: Those of `analyse` that apply to all columns, such as `group` and `compare`; and
            the table's `categories`, `statistics`, `title` and `name`.

    Raises:
        KdelibError: If a key or a row is invalid.

    >>> frame = {"mass": [3.1, 3.4, 3.8, 4.6, 5.0, 5.7], "sex": list("fffmmm")}
    >>> build_table(frame, ["mass"], group="sex", statistics=["mean"])
    variable statistic sex: f (N = 3) sex: m (N = 3) All (N = 6)
        mass Mean (SD)     3.4 (0.35)     5.1 (0.56)   4.3 (1.0)
    """
    table_keys = {key: keys.pop(key) for key in TableConfig.model_fields.keys() & keys.keys()}
    if "analyses" in table_keys:
        raise KdelibError("analyses: unknown key. List the variables in columns.")
    if not isinstance(columns, Mapping):
        columns = {name: {} for name in ([columns] if isinstance(columns, str) else columns)}
    if not columns or not all(isinstance(entry, Mapping) for entry in columns.values()):
        raise KdelibError("columns: give a list of names, or a dict from each name to its keys.")
    analyses = {}
    for name, column_keys in columns.items():
        defaults = {"label": name} if "column" in column_keys else {"column": name}
        all_keys = {**keys, **defaults, **column_keys}
        column = all_keys.pop("column")
        analyses[name] = parse_settings(column, all_keys, TableConfig.model_fields.keys())
    with format_validation_errors(table_keys):
        config = TableConfig.model_validate(table_keys)
        validate_table(config, analyses)

    main_settings = list(analyses.values())
    first_settings = main_settings[0]
    pooled_settings = list(map(build_pooled_settings, main_settings))
    category_settings = [first_settings.update_data(by=name) for name in config.categories]
    # Only the analyses themselves make inferences, so only they are checked for correlated rows.
    variants = [
        settings.model_copy(update={"band": None, "compare": None})
        for settings in (*filter(None, pooled_settings), *category_settings)
    ]
    all_groups = read_all_groups(frame, [*main_settings, *variants])
    variant_groups = iter(all_groups[len(main_settings) :])
    variables = [
        TableVariable(settings, groups, next(variant_groups) if pooled else None)
        for settings, groups, pooled in zip(
            main_settings, all_groups, pooled_settings, strict=False
        )
    ]
    categories = [Result(settings, next(variant_groups), []) for settings in category_settings]
    results = [*(variable.result for variable in variables), *categories]
    groupings = (grouping for result in results for grouping in result.groups.groupings)
    validate_group_styles(first_settings.groups, groupings)
    return Table(build_group_table(config, variables, categories), config.name)
